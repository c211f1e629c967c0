"""Estimates of how well a model predicts new units: LOO, WAIC, DIC and cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from formulaic_bayes.backend.draws import HIGHEST_PARETO_K, check_whole
from formulaic_bayes.backend.pareto import smoothed_tail, tail_length
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.errors import FitWarning, UsageError, counted, warn
from formulaic_bayes.graph.traits import Trait
from formulaic_bayes.results.likelihoods import unit_likelihoods
from formulaic_bayes.results.predictions import in_strips

if TYPE_CHECKING:
    from formulaic_bayes.results.fit import Fit

_HIGHEST_WAIC_PENALTY = 0.4


@dataclass(frozen=True)
class Criterion:
    """`pointwise` has each unit's `elpd`, its penalty `p`, and whether it is `reliable`."""

    name: str
    pointwise: pd.DataFrame
    remedy: str = ""

    @property
    def elpd(self) -> float:
        """The expected log predictive density; higher is better."""
        return float(self.pointwise["elpd"].sum(skipna=False))

    @property
    def se(self) -> float:
        return float(self.pointwise["elpd"].std(ddof=0) * np.sqrt(len(self.pointwise)))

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
        units = counted(len(self.pointwise), "unit")
        if not self.reliable:
            doubtful = (~self.pointwise["reliable"]).sum()
            return f"{self.name} cannot be trusted for {doubtful:,} of {units}. {self.remedy}"
        return (
            f"{self.name} over {units}: elpd {self.elpd:.1f} (se {self.se:.1f}), "
            f"deviance {self.deviance:.1f}, effective parameters {self.p:.1f}"
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from formulaic_bayes.results.pages.rendering import render

        return render("criterion.html", criterion=self)


class Units:
    """A fit's log likelihood by unit: each row, or the sum within each level of a column.

    A person's is given the scores if `conditional`, and otherwise has them integrated out.
    """

    def __init__(self, fit: Fit, by: str | None, conditional: bool = False) -> None:
        self.fit, self.conditional, table = fit, conditional, fit.model.bound.table
        self.of_row, self.index = np.arange(len(table)), table.frame.index
        self.summed = by is not None
        if by is not None:
            column = table.column_named(by)
            table.refuse(
                column.isna(), column, f"`{by}` must give each row's unit", None, "Fill it in."
            )
            coded = Coded.of(column)
            self.of_row, self.index = coded.codes, pd.Index(coded.labels, name=by)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        posterior = self.fit.posterior
        traits = self.fit.model.graph.of_kind(Trait) if self.conditional else []
        scores = {each.name: np.concatenate(posterior.values[each.name]) for each in traits}
        return posterior.pooled() | scores

    def blocks(self, draws: Mapping[str, np.ndarray] | None = None) -> Iterator[np.ndarray]:
        """Draws by units, a block of units at a time."""
        model, draws = self.fit.model, draws or self.draws
        by_row = unit_likelihoods(model, model.bound.table, draws, self.fit.seed, self.conditional)
        if not self.summed:
            return (block for _, block in by_row)
        count = len(self.of_row)
        membership = sparse.csr_array((np.ones(count), (np.arange(count), self.of_row)))
        return iter([reduce(np.add, (block @ membership[rows] for rows, block in by_row))])

    def table(self, measure: Callable[[np.ndarray], dict[str, np.ndarray]]) -> pd.DataFrame:
        parts = [measure(strip.T) for block in self.blocks() for strip in in_strips(block)]
        columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        return pd.DataFrame(columns, self.index)

    def held_out(self, units: np.ndarray) -> np.ndarray:
        """These units' log predictive densities, under a fit that has not seen them."""
        refit = self.fit.refitted(self.fit.model.without_rows(np.isin(self.of_row, units)))
        return np.concatenate(
            [_log_mean_exp(each) for each in self.blocks(refit.posterior.pooled())]
        )[units]


def loo(units: Units, refit: bool) -> Criterion:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""
    table = units.table(_smoothed_importance)
    count = np.prod(units.fit.posterior.shape)
    table["reliable"] = ~(table["pareto_k"] > min(HIGHEST_PARETO_K, 1 - 1 / np.log10(count)))
    doubtful = np.flatnonzero(~table["reliable"])
    if refit and len(doubtful):
        exact = table["elpd"].to_numpy(copy=True)
        exact[doubtful] = [units.held_out(np.array([unit]))[0] for unit in doubtful]
        table = table.assign(p=table["p"] + table["elpd"] - exact, elpd=exact, reliable=True)
    remedy = (
        f"Pareto k reaches {table['pareto_k'].max():.2f}. Use `refit=True` for "
        f"{counted(len(doubtful), 'exact refit')}, or `kfold()` for 10."
    )
    return Criterion("LOO", table, remedy)


def waic(units: Units) -> Criterion:
    """Each unit's log of its mean likelihood, less the variance of its log likelihood."""

    def measure(block: np.ndarray) -> dict[str, np.ndarray]:
        penalty = block.var(axis=0, ddof=1)
        reliable = penalty <= _HIGHEST_WAIC_PENALTY
        return {"elpd": _log_mean_exp(block) - penalty, "p": penalty, "reliable": reliable}

    remedy = f"Their penalties exceed {_HIGHEST_WAIC_PENALTY}; use `loo()` or `kfold()`."
    return Criterion("WAIC", units.table(measure), remedy)


def dic(units: Units) -> Criterion:
    """The deviance at the posterior mean, plus twice the excess of the mean deviance over that."""
    means = {name: each.mean(axis=0)[None] for name, each in units.draws.items()}
    at_mean = np.concatenate([block[0] for block in units.blocks(means)])
    penalty = 2 * (at_mean - units.table(lambda block: {"mean": block.mean(axis=0)})["mean"])
    table = pd.DataFrame({"elpd": at_mean - penalty, "p": penalty, "reliable": penalty.sum() > 0})
    return Criterion(
        "Conditional DIC" if units.conditional else "DIC",
        table,
        "Its penalty is negative; use `loo()`.",
    )


def kfold(units: Units, folds: int, seed: int) -> Criterion:
    check_whole("folds", folds, 2)
    if folds > len(units.index):
        cause = f"{folds} folds cannot be made of {counted(len(units.index), 'unit')}."
        raise UsageError(cause, remedy="Ask for fewer.")
    table = units.table(lambda block: {"p": _log_mean_exp(block)})
    elpd = np.empty(len(table))
    for fold in np.array_split(np.random.default_rng(seed).permutation(len(table)), folds):
        elpd[fold] = units.held_out(fold)
    table = table.assign(elpd=elpd, p=table["p"] - elpd, reliable=True)
    return Criterion(f"{folds}-fold cross-validation", table)


def warn_unless_reliable(criterion: Criterion) -> Criterion:
    if not criterion.reliable:
        warn(str(criterion), FitWarning)
    return criterion


def _log_mean_exp(block: np.ndarray) -> np.ndarray:
    highest = block.max(axis=0)
    highest = np.where(np.isfinite(highest), highest, 0)
    with np.errstate(divide="ignore"):
        return highest + np.log(np.exp(block - highest).mean(axis=0))


def _smoothed_importance(block: np.ndarray) -> dict[str, np.ndarray]:
    """A draw's ratio is 1/likelihood, so outside the tail each ratio times likelihood is alike."""
    count, tail = len(block), tail_length(len(block))
    by_unit = np.partition(block.T, tail, axis=1)
    by_unit[:, :tail].sort(axis=1)
    lowest = by_unit.min(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        ratios = np.exp(lowest - by_unit)
        raw = ratios[:, tail::-1]
        smoothed, pareto_k = smoothed_tail(raw)
        changes = np.where(smoothed == raw[:, 1:], 1, smoothed / raw[:, 1:])
        total = ratios[:, tail:].sum(axis=1) + smoothed.sum(axis=1)
        elpd = lowest[:, 0] + np.log((count - tail + changes.sum(axis=1)) / total)
    # A unit that no unknown affects needs no weights, however few the draws.
    pareto_k[np.ptp(by_unit, axis=1) == 0] = np.nan
    return {"elpd": elpd, "p": _log_mean_exp(by_unit.T) - elpd, "pareto_k": pareto_k}
