"""Response families. Importing a link's or a family's module registers it; links come first."""

import formulaic_bayes.families.cloglog  # noqa: F401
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
