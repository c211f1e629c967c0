"""Several fits of the same outcomes: ranking them, and averaging over them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import softmax

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.arithmetic import columns_of, numbers
from formulaic_bayes.data.levels import NUMBER
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FitWarning, UsageError, warn
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.fitted import Fit
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.results import criteria
from formulaic_bayes.results.estimates import Estimates
from formulaic_bayes.results.pointwise import by_response
from formulaic_bayes.validation import choose
from formulaic_bayes.variations import Variants

type Fits = Mapping[Any, Fit] | Iterable[Fit]


def compare(
    fits: Fits, criterion: str = "loo", *, by: str | None = None, refit: bool = False
) -> pd.DataFrame:
    """Fits from best to worst, by "loo", "waic", "dic" or "kfold".

    `elpd_diff` is each one's distance from the best, and `diff_se` that distance's standard error.
    `weight` is its share in the best predictive mixture (stacking; Yao et al. 2018).
    """
    named = _comparable(fits)
    measures: dict[str, Callable[[criteria.Units], criteria.Criterion]] = {
        "loo": lambda units: criteria.loo(units, refit),
        "waic": criteria.waic,
        "dic": criteria.dic,
        "kfold": lambda units: criteria.kfold(units, 10, seed=0),
    }
    choose("criterion", criterion, list(measures))
    scores = {name: measures[criterion](criteria.Units(fit, by)) for name, fit in named.items()}
    if doubts := [f"{name}: {score}" for name, score in scores.items() if not score.reliable]:
        warn("\n".join(doubts), FitWarning)
    # A unit that a fit is certain of scores 0 there, like one that observes nothing.
    aligned = pd.concat(dict(enumerate(x.scores for x in scores.values())), axis=1)
    counts = aligned.xs("count", axis=1, level=1).max(axis=1).to_numpy()
    pointwise = np.array(
        [x.scores["elpd"].reindex(aligned.index, fill_value=0) for x in scores.values()]
    )
    behind = pointwise - pointwise[(pointwise @ counts).argmax()]
    index = pd.Index(list(scores))
    index = index.set_names(fits.names) if isinstance(fits, Variants) else index
    table = pd.DataFrame(
        {
            column: [getattr(score, column) for score in scores.values()]
            for column in ("elpd", "se", "p", "deviance")
        },
        index=index,
    ).assign(
        elpd_diff=behind @ counts,
        diff_se=criteria.error_of_sum(behind, counts),
        weight=_stacking(pointwise, counts),
        reliable=[score.reliable for score in scores.values()],
    )
    if any(approximate := [fit.approximate for fit in named.values()]):
        failed = [fit.approximate and not fit.verdict.healthy for fit in named.values()]
        table = table.assign(
            reliable=table["reliable"] & ~np.array(failed), approximate=approximate
        )
    return table.sort_values("elpd", ascending=False)


def average(fits: Fits, weights: Any = None, *, seed: int = 0) -> Average:
    """A mixture of the fits, by stacking on LOO unless `weights` gives one number for each."""
    named = _comparable(fits)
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


def _comparable(fits: Fits) -> dict[Hashable, Fit]:
    named = dict(
        fits if isinstance(fits, Mapping) else enumerate(fits if isinstance(fits, Iterable) else ())
    )
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise UsageError(
            "These are not fits.", remedy="Pass a list of fits, or a dict of them by name."
        )
    (first, reference), *others = ((name, fit.model.bound) for name, fit in named.items())
    for name, bound in others:
        if not bound.table.frame.index.equals(reference.table.frame.index):
            raise UsageError(
                f"Fits {first} and {name} use different rows "
                f"({len(reference.table):,} and {len(bound.table):,}).",
                remedy="Drop the rows that either lacks a value for, and fit both again.",
            )
        ours, theirs = _scored(bound), _scored(reference)
        if (
            ours.shape == theirs.shape
            and (differ := ((ours[0] > 0) != (theirs[0] > 0)).any(axis=0)).any()
        ):
            raise UsageError(
                f"Fits {first} and {name} use different rows for one of their responses, as at "
                f"{bound.table.place(int(differ.argmax()))}.",
                remedy="Blank that response wherever either fit lacks one of its predictors, and "
                "fit both again.",
            )
        if not np.array_equal(ours, theirs, equal_nan=True):
            raise UsageError(
                f"Fits {first} and {name} do not score the same outcomes in the same way.",
                remedy="They need the same responses, and a probability, such as a hurdle's for "
                "zero, cannot be compared with a density.",
            )
    return named


def _scored(bound: Bound) -> np.ndarray:
    """For each response, each row's weight, its value, and whether that has a probability."""
    columns = [sorted(map(str, columns_of(x.outcome.node, bound.table))) for x in bound.responses]
    facts = (
        Outcome.weights,
        Outcome.is_bound,
        _values,
        lambda outcome, table: outcome.family.point_masses(_events(outcome, table)),
    )
    order = sorted(range(len(columns)), key=columns.__getitem__)
    return np.array([by_response(bound, read)[order] for read in facts])


def _values(outcome: Outcome, table: Table) -> np.ndarray:
    """The likelihood of log(y), say, is reported for y."""
    y, columns = _events(outcome, table), set(columns_of(outcome.node, table))
    is_mass = outcome.family.point_masses(y)
    transforms_a_column = len(columns) == 1 and not is_mass.all()
    return np.where(is_mass, y, numbers(columns.pop(), table)) if transforms_a_column else y


def _events(outcome: Outcome, table: Table) -> np.ndarray:
    """The responses, with named categories numbered alike whatever a family's order for them."""
    family = outcome.family
    if not isinstance(family, Categories) or all(map(NUMBER.fullmatch, family.levels)):
        return outcome(table)
    return np.unique(np.array(family.levels)[outcome.values(table)], return_inverse=True)[1]


def _stacking(pointwise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights w that maximise Σᵢ counts[i] log Σₖ wₖ exp(elpd[k, i])."""
    densities = np.exp(pointwise - pointwise.max(axis=0))

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixture = weights @ densities
        return -np.log(mixture) @ counts, -weights * ((densities / mixture - 1) @ counts)

    return softmax(minimize(loss, np.zeros(len(pointwise)), jac=True).x)
