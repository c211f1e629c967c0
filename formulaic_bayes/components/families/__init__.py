"""Response families. Importing a family's module registers it."""

from formulaic_bayes.components.families import (
    bernoulli,
    gamma,
    gaussian,
    hurdle,
    lognormal,
    negbinomial,
    poisson,
    zero_inflated,
)

__all__ = [
    "bernoulli",
    "gamma",
    "gaussian",
    "hurdle",
    "lognormal",
    "negbinomial",
    "poisson",
    "zero_inflated",
]
