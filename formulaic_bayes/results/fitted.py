"""A model with its draws: what every function of results reads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np
import pandas as pd

from formulaic_bayes.errors import FitWarning, UsageError, warn
from formulaic_bayes.graph.labels import Entry
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import Draws, Settings
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.diagnostics.verdict import Mixing, Verdict
from formulaic_bayes.results.draws.hypotheses import satisfied
from formulaic_bayes.results.draws.persons import WithScores
from formulaic_bayes.results.draws.posterior import Posterior, find_all
from formulaic_bayes.results.draws.summary import Extra, summarise
from formulaic_bayes.results.own_families import guarded
from formulaic_bayes.validation import Names, chosen_seed, listed


class Fitted:
    """`conditions` are those of `where` that the draws were chosen by."""

    def __init__(
        self, model: CompiledModel, sampled: Draws, conditions: tuple[str, ...] = ()
    ) -> None:
        self.model, self.sampled, self.conditions = model, sampled, conditions
        self.posterior = Posterior(model.graph, WithScores(model, sampled.values, self.seed))

    @classmethod
    def of(
        cls, model: CompiledModel, settings: Settings, cores: int | None, progress: bool | None
    ) -> Self:
        fitted = partial(cls, guarded(model))
        fit = model.sample(settings, fitted, lambda each: each._mixing.thinning(), cores, progress)
        if not fit.verdict.healthy:
            warn(str(fit.verdict), FitWarning)
        return fit

    @property
    def seed(self) -> int:
        return self.sampled.settings.seed

    def seed_or(self, seed: int | None) -> int:
        """The seed given, or else the fit's own."""
        return self.seed if seed is None else chosen_seed(seed)

    @property
    def approximate(self) -> bool:
        return self.sampled.weighing is not None

    @property
    def versions(self) -> dict[str, str]:
        """The software that made the draws."""
        return dict(self.sampled.versions)

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the chains, a default prior, a cap or an approximation raise doubts."""
        return Verdict.of(self.model, self._mixing)

    @cached_property
    def _mixing(self) -> Mixing:
        """Where the whole population is fixed, the units' values are what was sampled."""
        is_fixed = not any(len(node.free) for node in self.model.graph.of_kind(Parameter))
        summary = self.summary(units=True) if is_fixed else self._summary
        return Mixing(self.posterior, self.sampled, summary)

    def summary(
        self, labels: Names = None, *, prob: float = 0.95, units: bool = False, extra: Extra = False
    ) -> pd.DataFrame:
        """Mean, sd, central interval, ESS and R-hat for each label.

        `labels` picks labels, quantities or patterns. Without it, per-unit rows such as each
        group's effect are left out unless `units` is true. `extra` adds any of the columns
        "median", "mcse" and "geweke", or if true all three.
        """
        graph = self.model.graph
        if labels is None and prob == 0.95 and not units and extra is False:
            return self._summary.copy()
        if labels is None:
            entries = (graph.all_labels if units else graph.population_labels).entries
        else:
            entries = find_all(graph, listed(labels))
        return self._summarised(entries, prob, extra)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return self._summarised(self.model.graph.population_labels.entries, 0.95, False)

    def _summarised(self, entries: Sequence[Entry], prob: float, extra: Extra) -> pd.DataFrame:
        weighing, labels = self.sampled.weighing, [entry.label for entry in entries]
        ess = weighing.ess * self.share if weighing else None
        return summarise(self.posterior.stacked(entries), labels, prob, extra, ess)

    def draws(self, label: str) -> xr.DataArray:
        """One label's draws by chain and draw; several labels' draws have a third axis, `label`."""
        return self.posterior.labelled(label)

    def where(self, condition: str) -> Self:
        """The draws that satisfy a condition, as a fit of one chain; `share` says how many did."""
        kept = satisfied(self.posterior, condition)
        if kept.sum() < 4:
            cause = f"Only {kept.sum()} of {kept.size:,} draws satisfy `{condition}`."
            raise UsageError(cause, remedy="Loosen the condition, or take more draws.")

        def restrict(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: each[kept.reshape(each.shape[:2])][None] for name, each in arrays.items()}

        sampled = self.sampled
        sampled = replace(
            sampled, values=restrict(sampled.values), statistics=restrict(sampled.statistics)
        )
        return type(self)(self.model, sampled, (*self.conditions, condition))

    @property
    def share(self) -> float:
        """The share of the sampler's draws that this fit holds: 1, unless it came from `where`."""
        settings = self.sampled.settings
        return math.prod(self.posterior.shape) / (settings.chains * settings.draws)

    def refitted(self, model: CompiledModel) -> Self:
        """Another model, quietly, under this fit's settings and conditions."""
        fit = self.of(model, self.sampled.settings, None, False)
        return reduce(type(self).where, self.conditions, fit)
