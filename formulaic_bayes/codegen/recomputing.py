"""Goes as soon as its callers have moved to `queries`."""

from formulaic_bayes.codegen.queries import derived, log_densities, log_prior

__all__ = ["derived", "log_densities", "log_prior"]
