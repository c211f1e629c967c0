"""Estimates of how well a model predicts new units: LOO, WAIC, DIC and cross-validation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from formulaic_bayes.errors import FitWarning, UsageError, counted, warn
from formulaic_bayes.inference.draws import HIGHEST_PARETO_K
from formulaic_bayes.inference.pareto import smoothed_tail, tail_length
from formulaic_bayes.results.comparison.pointwise import Units
from formulaic_bayes.results.draws.rendering import render
from formulaic_bayes.results.prediction.predictions import in_strips
from formulaic_bayes.validation import check_whole

_HIGHEST_WAIC_PENALTY = 0.4
# A tail that adds less than this share to the ratios' sum does no harm, whatever its shape.
_SLIGHT_TAIL = 0.005
# Ratios that vary less than this, as a share of their mean, gain nothing from integration.
_STEADY_RATIOS = 0.5
# A held-out density is not trusted if, in effect, fewer draws than this make it up.
_FEWEST_DRAWS = 5
_TOO_FEW_DRAWS = (
    "They lie so far from what the other units predict that a few draws decide their scores. "
    "Take more draws, or try a model with heavier tails."
)
_MOST_SHUFFLED = 10**7


@dataclass(frozen=True)
class Criterion:
    """`pointwise` has each unit's `elpd`, its penalty `p`, and whether it is `reliable`.

    A weighted row is `count` units, and has their sums. `scores` has the `elpd` of one unit and the
    `count` of units that score it, by the unit's number and by fold.
    """

    name: str
    pointwise: pd.DataFrame
    scores: pd.DataFrame
    remedy: str = ""

    @classmethod
    def of(cls, name: str, units: Units, scores: pd.DataFrame, remedy: str) -> Criterion:
        sums = scores.assign(**{x: scores[x] * scores["count"] for x in ("elpd", "p")})
        if scores.index.nlevels > 1:
            by_unit = sums.groupby(level=0)
            sums = by_unit.sum().assign(reliable=by_unit["reliable"].all())
        pointwise = sums.set_axis(units.index[sums.index])
        return cls(name, pointwise, scores[["elpd", "count"]], remedy)

    @property
    def units(self) -> int:
        return round(self.pointwise["count"].sum())

    @property
    def elpd(self) -> float:
        """The expected log predictive density; higher is better."""
        return float(self.pointwise["elpd"].sum(skipna=False))

    @property
    def se(self) -> float:
        return float(error_of_sum(self.scores["elpd"].to_numpy(), self.scores["count"].to_numpy()))

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].sum())

    @property
    def deviance(self) -> float:
        """−2 elpd, the scale on which WAIC and DIC are usually quoted; lower is better."""
        return -2 * self.elpd

    @property
    def pareto_k(self) -> pd.Series:
        """NaN for a criterion that uses no importance sampling."""
        return self.pointwise.reindex(columns=["pareto_k"])["pareto_k"]

    @property
    def reliable(self) -> bool:
        return bool(self.pointwise["reliable"].all())

    def __str__(self) -> str:
        units = counted(self.units, "unit")
        if not self.reliable:
            doubtful = math.ceil(self.pointwise["count"] @ ~self.pointwise["reliable"])
            return f"{self.name} cannot be trusted for {doubtful:,} of {units}. {self.remedy}"
        return (
            f"{self.name} over {units}: elpd {self.elpd:.1f} (se {self.se:.1f}), "
            f"deviance {self.deviance:.1f}, effective parameters {self.p:.1f}"
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return render("criterion.html", criterion=self)


def error_of_sum(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The standard error of a sum over the last axis, in which each value occurs so many times."""
    return np.sqrt((values - (values @ counts / counts.sum())[..., None]) ** 2 @ counts)


def loo(units: Units, refit: bool) -> Criterion:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

    The effects that a unit has to itself are integrated out first (Vehtari et al. 2016).
    """
    fit = units.fit
    effective = fit.verdict.ess if fit.approximate else fit.summary()["ess_bulk"].mean()
    measure = partial(_smoothed_importance, effective=np.nan_to_num(effective, nan=np.inf))
    table = units.table(measure)
    fitted, own = table["elpd"] + table["p"], units.own_effects
    alone = table[(table["count"] == 1) & (own.sizes[table.index] > 0)]
    if not ((alone["variation"] < _STEADY_RATIOS) & alone["reliable"]).all():
        for some, block in own.log_likelihoods(alone.index.to_numpy(), units.draws, seen=True):
            found = pd.concat(pd.DataFrame(measure(strip.T)) for strip in in_strips(block))
            table.loc[some, found.columns] = found.set_axis(some)
    doubtful = table.index[~table["reliable"]]
    remedy = (
        f"Pareto k reaches {table['pareto_k'].max():.2f}. Use `refit=True` for "
        f"{counted(len(doubtful), 'exact refit')}, or `kfold()` for 10."
    )
    for unit in doubtful if refit else ():
        found = _held_out(units, pd.Series(min(units.counts[unit], 1), [unit]))
        table.loc[found.index, ["elpd", "reliable"]] = found[["elpd", "reliable"]]
    table = table.assign(p=fitted - table["elpd"]).drop(columns="variation")
    return Criterion.of("LOO", units, table, _TOO_FEW_DRAWS if refit else remedy)


def waic(units: Units) -> Criterion:
    """Each unit's log of its mean likelihood, less the variance of its log likelihood."""

    def measure(block: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        penalty = block.var(axis=0, ddof=1) * np.minimum(counts, 1)
        reliable = penalty <= _HIGHEST_WAIC_PENALTY
        return {"elpd": _log_mean_exp(block) - penalty, "p": penalty, "reliable": reliable}

    remedy = f"Their penalties exceed {_HIGHEST_WAIC_PENALTY}; use `loo()` or `kfold()`."
    return Criterion.of("WAIC", units, units.table(measure), remedy)


def dic(units: Units) -> Criterion:
    """The deviance at the posterior mean, plus twice the excess of the mean deviance over that."""
    means = {name: each.mean(axis=0)[None] for name, each in units.draws.items()}
    table, at_mean = (
        units.table(lambda block, _: {"elpd": block.mean(axis=0)}, each) for each in (None, means)
    )
    penalty = 2 * (at_mean["elpd"] - table["elpd"])
    reliable = penalty @ table["count"] > 0
    table = table.assign(elpd=at_mean["elpd"] - penalty, p=penalty, reliable=reliable)
    name = "Conditional DIC" if units.conditional else "DIC"
    return Criterion.of(name, units, table, "Its penalty is negative; use `loo()`.")


def kfold(units: Units, folds: int, seed: int) -> Criterion:
    check_whole("folds", folds, 2)
    table = units.table(lambda block, _: {"fitted": _log_mean_exp(block)})
    scores = {}
    for fold, counts in enumerate(_dealt(table["count"], folds, np.random.default_rng(seed))):
        found = _held_out(units, counts[counts > 0])
        scores[fold] = found.assign(p=table["fitted"] - found["elpd"])
    table = pd.concat(scores).swaplevel().sort_index()[["elpd", "p", "reliable", "count"]]
    return Criterion.of(f"{folds}-fold cross-validation", units, table, _TOO_FEW_DRAWS)


def warn_unless_reliable(criterion: Criterion) -> Criterion:
    if not criterion.reliable:
        warn(str(criterion), FitWarning)
    return criterion


def _dealt(counts: pd.Series, folds: int, rng: np.random.Generator) -> Iterator[pd.Series]:
    """How much of each row's count falls in each fold. A count of 2.5 is three equal pieces."""
    pieces = np.ceil(counts.to_numpy()).astype(np.int64)
    if folds > pieces.sum():
        cause = f"{folds} folds cannot be made of {counted(pieces.sum(), 'unit')}."
        raise UsageError(cause, remedy="Ask for fewer.")
    if pieces.sum() > _MOST_SHUFFLED:
        dealt = iter(rng.multinomial(pieces, np.full(folds, 1 / folds)).T)
    else:
        shuffled = rng.permutation(np.repeat(np.arange(len(pieces)), pieces))
        dealt = (np.bincount(x, minlength=len(pieces)) for x in np.array_split(shuffled, folds))
    return (each / pieces * counts for each in dealt)


def _held_out(units: Units, counts: pd.Series) -> pd.DataFrame:
    """Some units' log predictive densities, under a fit that lacks so much of their counts."""
    shares = np.zeros(len(units.counts))
    shares[counts.index] = counts / units.counts[counts.index]
    fit = units.fit
    draws = fit.refitted(fit.model.without_rows(shares[units.of_row])).posterior.pooled()
    table = units.table(_averaged, draws).loc[counts.index]
    for some, block in units.own_effects.log_likelihoods(np.flatnonzero(shares == 1), draws, False):
        table.loc[some, ["elpd", "reliable"]] = pd.DataFrame(_averaged(block), some)
    return table.assign(count=counts)


def _averaged(block: np.ndarray, counts: np.ndarray | None = None) -> dict[str, np.ndarray]:
    elpd = _log_mean_exp(block)
    with np.errstate(all="ignore"):
        effective = len(block) / np.exp(2 * (block - elpd)).mean(axis=0)
    return {"elpd": elpd, "reliable": effective >= min(_FEWEST_DRAWS, len(block) / 2)}


def _log_mean_exp(block: np.ndarray) -> np.ndarray:
    highest = block.max(axis=0)
    highest = np.where(np.isfinite(highest), highest, 0)
    with np.errstate(divide="ignore"):
        return highest + np.log(np.exp(block - highest).mean(axis=0))


def _smoothed_importance(
    block: np.ndarray, counts: np.ndarray | float = 1.0, effective: float = np.inf
) -> dict[str, np.ndarray]:
    """A draw's ratio is 1/likelihood, to the power of the unit's count where that is under 1.

    The draws are worth `effective` independent ones.
    """
    count, effective = len(block), float(np.clip(effective, 2, len(block)))
    tail, power = tail_length(count, effective / count), np.minimum(counts, 1)
    by_unit = np.partition(block.T, tail, axis=1)
    by_unit[:, :tail].sort(axis=1)
    lowest = by_unit.min(axis=1)
    with np.errstate(all="ignore"):
        ratios = lowest[:, None] - by_unit
        if is_fractional := np.any(power != 1):
            ratios *= np.reshape(power, (-1, 1))
        np.exp(ratios, out=ratios)
        raw, rest = ratios[:, tail::-1], ratios[:, tail:]
        smoothed, pareto_k = smoothed_tail(raw)
        changes = np.where(smoothed == raw[:, 1:], 1, smoothed / raw[:, 1:])
        total = rest.sum(axis=1) + smoothed.sum(axis=1)
        # Outside the tail each ratio times its likelihood is alike, unless the power differs.
        weighted = np.log(count - tail + changes.sum(axis=1))
        if is_fractional:
            left = (by_unit - lowest[:, None]) * (1 - np.reshape(power, (-1, 1)))
            left[:, :tail] += np.log(changes[:, ::-1])
            weighted = _log_mean_exp(left.T) + np.log(count)
        elpd = lowest + weighted - np.log(total)
        variation = np.sqrt(np.maximum(count * np.vecdot(ratios, ratios) / total**2 - 1, 0))
        fitted = lowest + np.log(np.reciprocal(ratios).mean(axis=1))
        is_slight = (raw - raw[:, :1]).sum(axis=1) < _SLIGHT_TAIL * total
    if is_fractional or not np.isfinite(fitted).all():
        fitted = _log_mean_exp(block)
    highest_k = min(HIGHEST_PARETO_K, 1 - 1 / np.log10(count))
    pareto_k[is_slight & (pareto_k > highest_k)] = np.nan
    return {
        "elpd": elpd,
        "p": fitted - elpd,
        "pareto_k": pareto_k,
        "reliable": ~(pareto_k > highest_k) & ~np.isnan(elpd),
        "variation": variation,
    }
