"""A fitted model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from formulaic_bayes.backend.draws import Draws, chosen_seed
from formulaic_bayes.results.posterior import Posterior, by_draw, find, safe_name
from formulaic_bayes.results.predictions import Query, response_named
from formulaic_bayes.results.summary import describe, summarise
from formulaic_bayes.results.verdict import Verdict

if TYPE_CHECKING:
    from formulaic_bayes.model import Model


class Fit:
    """A model's posterior draws, and what follows from them."""

    def __init__(self, model: Model, sampled: Draws) -> None:
        self.model, self.sampled = model, sampled
        self.posterior = Posterior(model.graph, sampled.values)

    @property
    def seed(self) -> int:
        return self.sampled.settings.seed

    @cached_property
    def verdict(self) -> Verdict:
        """Whether R-hat, effective sample size and divergences give cause for doubt."""
        return Verdict.of(self._summary, self.sampled.attempts)

    def summary(
        self, labels: str | Iterable[str] | None = None, *, prob: float = 0.95, units: bool = False
    ) -> pd.DataFrame:
        """Mean, sd, central interval, ESS and R-hat for each label.

        `labels` picks labels, quantities or patterns. Without it, per-unit rows such as each
        group's effect are left out unless `units` is true.
        """
        graph = self.model.graph
        if labels is None and prob == 0.95 and not units:
            return self._summary.copy()
        if labels is None:
            entries = (graph.all_labels if units else graph.population_labels).entries
        else:
            names = [labels] if isinstance(labels, str) else labels
            entries = list(dict.fromkeys(entry for name in names for entry in find(graph, name)))
        return summarise(self.posterior.stacked(entries), [entry.label for entry in entries], prob)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        entries = self.model.graph.population_labels.entries
        return summarise(self.posterior.stacked(entries), [entry.label for entry in entries])

    def draws(self, label: str) -> xr.DataArray:
        """One label's draws by chain and draw; several labels' draws have a third axis, `label`."""
        return self.posterior.labelled(label)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ reads it: `posterior`, `sample_stats` and `observed_data`."""
        bound = self.model.bound
        units = bound.table.frame.index.to_flat_index()
        observed = {
            safe_name(each.name): ("unit", each.outcome(bound.table)) for each in bound.responses
        }
        groups = {
            "posterior": self.posterior.dataset(),
            "sample_stats": xr.Dataset({k: by_draw(v) for k, v in self.sampled.statistics.items()}),
            "observed_data": xr.Dataset(observed, {"unit": np.asarray(units)}),
        }
        return xr.DataTree.from_dict(groups)

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        groups: str = "keep",
        seed: int | None = None,
        response: str | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> xr.DataArray:
        """Predictions by chain, draw and row, for new data or else the fitted rows.

        `kind` is "mean", "response" (a simulated outcome) or a parameter's name. `groups` is
        "keep" (fitted levels keep their effects, and new ones are drawn), "zero" or "new".
        """
        query = self._query(response, kind, groups, seed)
        return query.whole(query.rows_of(data, tables), self.posterior, "row")

    def predict_summary(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        prob: float = 0.95,
        groups: str = "keep",
        seed: int | None = None,
        response: str | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Each row's mean, median, sd and interval under `predict`, without holding all its draws."""
        query = self._query(response, kind, groups, seed)
        table = query.rows_of(data, tables)
        blocks = query.blocks(table, self.posterior.pooled())
        described = pd.concat(describe(block.T, [""] * block.shape[1], prob) for _, block in blocks)
        return described.set_axis(table.frame.index)

    def log_likelihood(
        self,
        data: Any = None,
        *,
        response: str | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> xr.DataArray:
        """The normalised log density of each unit, by chain and draw, on the data's own scale."""
        query = Query(
            self.model, response_named(self.model, response), "log_likelihood", seed=self.seed
        )
        return query.whole(query.rows_of(data, tables), self.posterior, "unit")

    def _query(self, response: str | None, kind: str, groups: str, seed: int | None) -> Query:
        return Query.of(
            self.model, response, kind, groups, self.seed if seed is None else chosen_seed(seed)
        )

    def __str__(self) -> str:
        chains, draws = self.posterior.shape
        heading = (
            f"{self.model.bound.notes[0]} {chains} chains of {draws:,} draws, seed {self.seed}."
        )
        return "\n\n".join(
            [f"{self.model.program}\n{heading}", as_text(self._summary), str(self.verdict)]
        )

    __repr__ = __str__


def as_text(summary: pd.DataFrame) -> str:
    """A summary with each row's estimates shown to the precision that its sd warrants."""
    estimates = summary.columns.drop(["ess_bulk", "ess_tail", "r_hat"])
    shown = summary.astype(object)
    for label, row in summary.iterrows():
        decimals = 2 - int(np.floor(np.log10(row["sd"]))) if 0 < row["sd"] < np.inf else 99
        style = f".{max(decimals, 0)}f" if -6 < decimals < 8 else ".4g"
        shown.loc[label, estimates] = [format(value, style) for value in row[estimates]]
    for column, style in (("ess_bulk", ".0f"), ("ess_tail", ".0f"), ("r_hat", ".3f")):
        shown[column] = [
            "" if np.isnan(value) else format(value, style) for value in summary[column]
        ]
    return shown.to_string(index_names=False)
