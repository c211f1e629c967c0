"""A fitted model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pandas as pd

from formulaic_bayes.display.showing import FitDisplay
from formulaic_bayes.errors import counted
from formulaic_bayes.inference.draws import chosen_seed
from formulaic_bayes.lazy import xr
from formulaic_bayes.model import Model, split_options
from formulaic_bayes.results import criteria, marginal_effects, pointwise, sensitivity
from formulaic_bayes.results.criteria import Criterion
from formulaic_bayes.results.estimates import Estimates
from formulaic_bayes.results.hypotheses import test
from formulaic_bayes.results.learning import LearningResults
from formulaic_bayes.results.predictions import Query
from formulaic_bayes.results.summary import as_text
from formulaic_bayes.results.traits import TraitResults
from formulaic_bayes.validation import listed


class Fit(LearningResults, TraitResults, FitDisplay):
    """A model's posterior draws, and what follows from them."""

    model: Model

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
        queries = [self._query(response, each, groups, seed) for each in listed(kind)]
        return marginal_effects.effect(
            self.posterior,
            queries,
            column,
            data,
            values,
            at or {},
            listed(by) if by else [],
            members,
            prob,
        )

    def hypothesis(self, hypotheses: str | Sequence[str], *, prob: float = 0.95) -> Estimates:
        """For text such as `"a > 2 * b"`: the left side less the right, and its probability."""
        return test(self.posterior, listed(hypotheses), prob)

    def update(self, change: str, data: Any = None, **options: Any) -> Fit:
        """Fit a changed formula, as in `". ~ . + age"`, with the same sampler settings."""
        building, sampling = split_options(options)
        model = self.model.update(change, data, **building)
        return model.fit(**asdict(self.sampled.settings) | sampling)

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
