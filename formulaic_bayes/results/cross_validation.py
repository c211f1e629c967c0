"""A fit's criteria, each with a warning if it cannot be trusted."""

from __future__ import annotations

from formulaic_bayes.inference.draws import chosen_seed
from formulaic_bayes.results import criteria
from formulaic_bayes.results.criteria import Criterion, warn_unless_reliable
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.units import Units


def loo(fit: Fitted, *, by: str | None = None, refit: bool = False) -> Criterion:
    """Leave-one-out cross-validation. `refit` does exactly the units with a high Pareto k."""
    return warn_unless_reliable(criteria.loo(Units(fit, by), refit))


def waic(fit: Fitted, *, by: str | None = None) -> Criterion:
    return warn_unless_reliable(criteria.waic(Units(fit, by)))


def dic(fit: Fitted, *, conditional: bool = False) -> Criterion:
    """With `conditional`, given the persons' scores, as BUGS computes it."""
    return warn_unless_reliable(criteria.dic(Units(fit, None, conditional)))


def kfold(fit: Fitted, folds: int = 10, *, by: str | None = None, seed: int = 0) -> Criterion:
    """Cross-validation by refitting without each fold of rows, or of the levels of `by`."""
    return warn_unless_reliable(criteria.kfold(Units(fit, by), folds, chosen_seed(seed)))
