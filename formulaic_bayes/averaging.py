"""A mixture of several fits of the same outcomes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.errors import UsageError
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.model import Fit
from formulaic_bayes.results.comparison.ranking import Fits, comparable, compare
from formulaic_bayes.results.draws.estimates import Estimates


def average(fits: Fits[Fit], weights: Any = None, *, seed: int = 0) -> Average:
    """A mixture of the fits, by stacking on LOO unless `weights` gives one number for each."""
    named = comparable(fits)
    outcomes = {
        tuple(each.outcome.node for each in fit.model.bound.responses) for fit in named.values()
    }
    if len(outcomes) > 1:
        remedy = "Let the family do the transforming: write `y ~ lognormal()` for `log(y) ~`."
        raise UsageError("These fits predict on different scales.", remedy=remedy)
    if len({tuple(map(bool, _categories(fit.model.bound))) for fit in named.values()}) > 1:
        cause = "Some of these fits predict each category's probability, and others a mean."
        raise UsageError(cause, remedy="Use `fb.compare`, or average those of one kind.")
    if weights is None:
        weights = compare(named)["weight"]
    if isinstance(weights, Mapping | pd.Series):
        weights = [weights.get(name, np.nan) for name in named]
    shares = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy(float)
    if shares.shape != (len(named),) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        remedy = f"Give {len(named)} numbers, none negative and not all zero."
        raise UsageError("These weights do not suit the fits.", remedy=remedy)
    return Average(named, shares / shares.sum(), seed)


class Average:
    """Each draw comes from one of the fits, in proportion to its weight."""

    def __init__(self, fits: Mapping[Hashable, Fit], weights: np.ndarray, seed: int) -> None:
        self.fits, self.weights = fits, pd.Series(weights, index=list(fits), name="weight")
        chains, draws = np.min([fit.posterior.shape for fit in fits.values()], axis=0)
        evenly = (np.random.default_rng(seed).permutation(chains * draws) + 0.5) / (chains * draws)
        self._source = np.searchsorted(np.cumsum(weights), evenly).reshape(chains, draws)

    def draws(self, label: str) -> xr.DataArray:
        families = {_families(fit.model.bound) for fit in self.fits.values()}
        if len(families) > 1:
            cause = (
                "These fits differ in family, link or categories, so a label's meaning differs too."
            )
            raise UsageError(cause, remedy="Average their predictions or effects instead.")
        return self._mix([fit.draws(label) for fit in self.fits.values()])

    def predict(self, data: Any = None, kind: str = "mean", **options: Any) -> xr.DataArray:
        """As `Fit.predict`."""
        if kind == "response" and len({_categories(x.model.bound) for x in self.fits.values()}) > 1:
            cause = "These fits number the categories differently."
            raise UsageError(cause, remedy="Predict their probabilities, or give them one order.")
        return self._mix([fit.predict(data, kind, **options) for fit in self.fits.values()])

    def effect(self, column: str, *, prob: float = 0.95, **options: Any) -> Estimates:
        """As `Fit.effect`."""
        effects = [fit.effect(column, **options) for fit in self.fits.values()]
        notes = [note for each in effects for note in each.notes]
        mixed = self._mix([each.draws for each in effects])
        return Estimates.of(
            np.moveaxis(mixed.values, -1, 0), list(mixed["label"].values), prob, notes
        )

    def summary(self, *, prob: float = 0.95) -> Estimates:
        """The labels that all the fits have."""
        first, *rest = (fit.summary().index for fit in self.fits.values())
        shared = [label for label in first if all(label in other for other in rest)]
        return Estimates.of(np.array([self.draws(label) for label in shared]), shared, prob)

    def _mix(self, arrays: list[xr.DataArray]) -> xr.DataArray:
        """Aligning keeps the draws, and the labels or rows, that every array has."""
        aligned = xr.align(*arrays, join="inner")
        mixed = aligned[0].copy()
        for number, array in enumerate(aligned):
            mixed.values[self._source == number] = array.values[self._source == number]
        return mixed

    def __repr__(self) -> str:
        return self.weights.round(3).to_frame().to_string()


def _families(bound: Bound) -> tuple[str, ...]:
    families = (response.outcome.family for response in bound.responses)
    return tuple(
        f"{each} {each.describe_links()} {each.levels if isinstance(each, Categories) else ''}"
        for each in families
    )


def _categories(bound: Bound) -> tuple[frozenset[tuple[str, float]], ...]:
    """For each response, any categories that it has, with the numbers that stand for them."""
    families = (response.outcome.family for response in bound.responses)
    return tuple(
        frozenset(zip(x.levels, x.scores, strict=True) if isinstance(x, Categories) else ())
        for x in families
    )
