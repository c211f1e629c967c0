"""What cross-validation leaves out: a row, one count of a weighted row, or a group of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.levels import Coded, crossed
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.own_effects import OwnEffects
from formulaic_bayes.results.pointwise import by_response, unit_likelihoods
from formulaic_bayes.results.predictions import in_strips

type Measure = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
"""Some columns, from log likelihoods, draws by units, and those units' counts."""


class Units:
    """A fit's log likelihood by unit: each row, or the sum within each level of a column.

    A row of weight w stands for w units, which is its `counts`. A person's likelihood is given the
    scores if `conditional`, and otherwise has them integrated out.
    """

    def __init__(self, fit: Fitted, by: str | None, conditional: bool = False) -> None:
        self.fit, self.conditional, table = fit, conditional, fit.model.bound.table
        self.of_row, self.index = np.arange(len(table)), table.frame.index
        self.summed = by is not None
        if by is not None:
            columns = [
                table.column_named(x) for x in ([by] if str(by) in table else str(by).split(":"))
            ]
            for each in columns:
                cause = f"`{by}` must give each row's unit"
                table.refuse(each.isna(), each, cause, None, "Fill it in.")
            coded = crossed([Coded.of(each) for each in columns])
            self.of_row, self.index = coded.codes, pd.Index(coded.labels, name=by)
        self.counts = np.ones(len(self.index)) if self.summed else _counts(fit.model.bound)
        self._observes = np.zeros(len(table), dtype=bool)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        posterior = self.fit.posterior
        traits = self.fit.model.graph.of_kind(Trait) if self.conditional else []
        scores = {each.name: np.concatenate(posterior.values[each.name]) for each in traits}
        return posterior.pooled() | scores

    def blocks(self, draws: Mapping[str, np.ndarray] | None = None) -> Iterator[np.ndarray]:
        """Draws by units, a block of units at a time, each times its count."""
        model, draws = self.fit.model, draws or self.draws
        by_row = unit_likelihoods(model, model.bound.table, draws, self.fit.seed, self.conditional)
        count = len(next(iter(draws.values())))
        sums = np.zeros((len(self.index) * self.summed, count))
        for rows, block in by_row:
            self._observes[rows] |= block[:: -(-count // 16)].any(axis=0)
            if not self.summed:
                yield block
                continue
            units, places = np.unique(self.of_row[rows], return_inverse=True)
            ones = (np.ones(len(places)), (places, np.arange(len(places))))
            sums[units] += sparse.csr_array(ones) @ block.T
        if self.summed:
            yield sums.T

    def table(
        self, measure: Measure, draws: Mapping[str, np.ndarray] | None = None
    ) -> pd.DataFrame:
        """A measure of one count of each unit that observes anything, indexed by its number."""
        parts, start = [], 0
        for strip in (each for block in self.blocks(draws) for each in in_strips(block)):
            counts, start = self.counts[start : start + len(strip)], start + len(strip)
            if (counts != 1).any():
                strip /= counts[:, None]
            parts.append(measure(strip.T, counts) | {"count": counts})
        columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        return pd.DataFrame(columns).iloc[np.unique(self.of_row[self._observes])]

    @cached_property
    def own_effects(self) -> OwnEffects:
        """Ask after `table`, which finds the rows that observe nothing."""
        of_row = np.where(self._observes, self.of_row, -1)
        return OwnEffects(self.fit, of_row, 1 / self.counts[self.of_row])


def _counts(bound: Bound) -> np.ndarray:
    """A row whose responses differ in weight is not so many copies of any one row, and is one."""
    if not any(each.outcome.additions for each in bound.responses):
        return np.ones(len(bound.table))
    weights = by_response(bound, Outcome.weights)
    lowest, highest = weights.min(axis=0, where=weights > 0, initial=np.inf), weights.max(axis=0)
    return np.where(lowest == highest, highest, 1.0)
