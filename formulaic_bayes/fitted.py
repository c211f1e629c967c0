"""A fitted model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.display.showing import FitDisplay
from formulaic_bayes.errors import UsageError, counted
from formulaic_bayes.inference.draws import Draws, Weighing, chosen_seed
from formulaic_bayes.lazy import xr
from formulaic_bayes.model import Model, split_options
from formulaic_bayes.results import criteria, marginal_effects, pointwise, sensitivity
from formulaic_bayes.results.criteria import Criterion
from formulaic_bayes.results.estimates import Estimates
from formulaic_bayes.results.hypotheses import satisfied, test
from formulaic_bayes.results.learning import LearningResults
from formulaic_bayes.results.persons import WithScores
from formulaic_bayes.results.posterior import Posterior, find
from formulaic_bayes.results.predictions import Query
from formulaic_bayes.results.smooth_residuals import doubts_about_smooths
from formulaic_bayes.results.summary import as_text, summarise
from formulaic_bayes.results.traits import TraitResults
from formulaic_bayes.results.verdict import Verdict
from formulaic_bayes.several import one_or_several


class Fit(LearningResults, TraitResults, FitDisplay):
    """A model's posterior draws, and what follows from them."""

    def __init__(self, model: Model, sampled: Draws, conditions: tuple[str, ...] = ()) -> None:
        self.model, self.sampled, self.conditions = model, sampled, conditions
        self.posterior = Posterior(model.graph, WithScores(model, sampled.values, self.seed))

    @property
    def seed(self) -> int:
        return self.sampled.settings.seed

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
        posterior = Posterior(self.model.graph, self.sampled.values)
        missed = doubts_about_smooths(self.model, posterior)
        return Verdict.of(posterior, self.sampled, self._summary, missed)

    def summary(
        self,
        labels: str | Iterable[str] | None = None,
        *,
        prob: float = 0.95,
        units: bool = False,
        extra: bool | str | Iterable[str] = False,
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
            names = _listed(labels)
            entries = list(dict.fromkeys(entry for name in names for entry in find(graph, name)))
        draws, labels = self.posterior.stacked(entries), [entry.label for entry in entries]
        return summarise(draws, labels, prob, extra, self._weighing)

    @property
    def _weighing(self) -> Weighing | None:
        weighing = self.sampled.weighing
        return weighing and weighing._replace(ess=weighing.ess * self.share)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        entries = self.model.graph.population_labels.entries
        labels = [entry.label for entry in entries]
        return summarise(self.posterior.stacked(entries), labels, weighing=self._weighing)

    def draws(self, label: str) -> xr.DataArray:
        """One label's draws by chain and draw; several labels' draws have a third axis, `label`."""
        return self.posterior.labelled(label)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ reads it. Arrays of draws by rows are computed on first use."""
        from formulaic_bayes.results.inference_data import inference_data

        return inference_data(self)

    def save(self, path: Any, *, columns: str | Iterable[str] | None = None) -> None:
        """Write one netCDF file, for `fb.load`.

        It holds the columns that the formula names, and any further `columns`, or "all".
        """
        from formulaic_bayes.storage.fits import save

        save(self, path, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        from formulaic_bayes.storage.fits import reduced

        return reduced(self)

    def __copy__(self) -> Fit:
        return Fit(self.model, self.sampled, self.conditions)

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
        "keep" (fitted levels keep their effects, and new ones are drawn), "population"
        (exchangeable effects are integrated out), "zero" or "new". The mean of an ordinal or
        categorical response is each category's probability, along a further axis.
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
        """Each row's mean, median, sd and interval under `predict`, in bounded memory."""
        query = self._query(response, kind, groups, seed)
        return query.described(query.rows_of(data, tables), self.posterior, prob)

    def log_likelihood(
        self,
        data: Any = None,
        *,
        response: str | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> xr.DataArray:
        """The normalised log density of each unit, by chain and draw, on the data's own scale."""
        return pointwise.whole(self, data, response, tables)

    def effect(
        self,
        column: str,
        *,
        kind: str | Sequence[str] = "mean",
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        groups: str = "population",
        members: Any = None,
        data: Any = None,
        prob: float = 0.95,
        seed: int | None = None,
        response: str | None = None,
    ) -> Estimates:
        """The average marginal effect of a column on the mean outcome, or on the parts in `kind`.

        That is each level against the reference, the higher of two values against the lower, the
        slope of a continuous column, or the later `values` against the first. `at` fixes other
        columns, `by` averages within strata, and `members` says what the rows would attend.
        Exchangeable groups' effects are integrated out, unless `groups` is another of `predict`'s.
        """
        queries = [self._query(response, each, groups, seed) for each in _listed(kind)]
        return marginal_effects.effect(
            self.posterior,
            queries,
            column,
            data,
            values,
            at or {},
            _listed(by) if by else [],
            members,
            prob,
        )

    def hypothesis(self, hypotheses: str | Sequence[str], *, prob: float = 0.95) -> Estimates:
        """For text such as `"a > 2 * b"`: the left side less the right, and its probability."""
        return test(self.posterior, _listed(hypotheses), prob)

    def where(self, condition: str) -> Fit:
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
        return Fit(self.model, sampled, (*self.conditions, condition))

    @property
    def share(self) -> float:
        """The share of the sampler's draws that this fit holds: 1, unless it came from `where`."""
        settings = self.sampled.settings
        return math.prod(self.posterior.shape) / (settings.chains * settings.draws)

    def update(self, change: str, data: Any = None, **options: Any) -> Fit:
        """Fit a changed formula, as in `". ~ . + age"`, with the same sampler settings."""
        building, sampling = split_options(options)
        model = self.model.update(change, data, **building)
        return model.fit(**asdict(self.sampled.settings) | sampling)

    def refitted(self, model: Model) -> Fit:
        """Another model, quietly, under this fit's settings and conditions."""
        return reduce(
            Fit.where, self.conditions, model.fit(**asdict(self.sampled.settings), quiet=True)
        )

    def loo(self, *, by: str | None = None, refit: bool = False) -> Criterion:
        """Leave-one-out cross-validation. `refit` does exactly the units with a high Pareto k."""
        return criteria.warn_unless_reliable(criteria.loo(criteria.Units(self, by), refit))

    def waic(self, *, by: str | None = None) -> Criterion:
        return criteria.warn_unless_reliable(criteria.waic(criteria.Units(self, by)))

    def dic(self, *, conditional: bool = False) -> Criterion:
        """With `conditional`, given the persons' scores, as BUGS computes it."""
        return criteria.warn_unless_reliable(criteria.dic(criteria.Units(self, None, conditional)))

    def kfold(self, folds: int = 10, *, by: str | None = None, seed: int = 0) -> Criterion:
        """Cross-validation by refitting without each fold of rows, or of the levels of `by`."""
        found = criteria.kfold(criteria.Units(self, by), folds, chosen_seed(seed))
        return criteria.warn_unless_reliable(found)

    def sensitivity(
        self, priors: Mapping[str, str] | Iterable[str], labels: str | Iterable[str] | None = None
    ) -> pd.DataFrame:
        """One summary of this fit and of a refit under each text of `prior` statements."""
        return sensitivity.refits(self, priors).summary(labels)

    def power_scale(self, labels: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Each label's sensitivity to the prior and to the likelihood, without refitting."""
        return sensitivity.power_scale(self, list(self.summary(labels).index))

    def _query(self, response: str | None, kind: str, groups: str, seed: int | None) -> Query:
        return Query.of(
            self.model, response, kind, groups, self.seed if seed is None else chosen_seed(seed)
        )

    @property
    def heading(self) -> str:
        """The formula, the rows used, and where the draws came from."""
        settings = self.sampled.settings
        size = f"{counted(settings.chains, 'chain')} of {settings.draws:,} draws, seed {self.seed}."
        if self.approximate:
            count = settings.chains * settings.draws
            size = f"Approximate: {count:,} draws by Laplace's method, seed {self.seed}."
        if self.conditions:
            size += f" Only the {self.share:.1%} with {' & '.join(self.conditions)} are used."
        return "\n".join([str(self.model.program), *self.model.bound.notes, size])

    def __str__(self) -> str:
        return "\n\n".join([self.heading, as_text(self._summary), str(self.verdict)])

    __repr__ = __str__


def _listed(names: str | Iterable[str]) -> list[str]:
    listed = one_or_several(names)
    if not listed:
        raise UsageError("This list is empty.", remedy="Name at least one.")
    return listed
