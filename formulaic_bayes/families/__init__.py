"""Response families. Importing a family's module registers it."""

from formulaic_bayes.families import (  # noqa: F401
    bernoulli,
    beta,
    binomial,
    categorical,
    exgaussian,
    gamma,
    gaussian,
    hurdle,
    lognormal,
    negbinomial,
    ordinal,
    poisson,
    skew_normal,
    student,
    weibull,
    zero_inflated,
)
