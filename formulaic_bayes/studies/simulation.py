"""A simulation study: draw many tables, fit rival models to each, and keep their estimates."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.graph.labels import Entry, Labels
from formulaic_bayes.model import Fit, Model
from formulaic_bayes.results.diagnostics.verdict import Verdict
from formulaic_bayes.results.draws.posterior import find
from formulaic_bayes.studies.estimands import at_the_truth, by_label
from formulaic_bayes.studies.generating import Generator, Setting, Simulated, read_grid
from formulaic_bayes.studies.journal import Record
from formulaic_bayes.studies.replicating import Work, fit_options, rehearse
from formulaic_bayes.studies.results import ESTIMATES, Study, check_setting_names
from formulaic_bayes.studies.running import run
from formulaic_bayes.validation import check_share, one_or_several

type Rival = str | Callable[[pd.DataFrame, int], Fit | pd.DataFrame] | None
type Measure = tuple[str, ...] | Callable[[Fit, pd.DataFrame], pd.DataFrame]


def study(
    generator: Model | Callable[..., Any],
    models: Any = None,
    *,
    truth: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
    grid: Any = None,
    replications: int = 100,
    measure: str | Iterable[str] | Callable[[Fit, pd.DataFrame], pd.DataFrame] | None = None,
    schedule: Any = None,
    prob: float = 0.95,
    seed: int | None = None,
    path: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """Simulate `replications` tables under each setting of `grid`, and fit every model to each.

    `generator` is a model, simulated with the values in `truth`; or a function of `seed` and the
    settings that returns a table or a model. `models` names formulas, or functions of (table, seed)
    that return a fit or estimates; by default it is the generating model. `measure` picks labels,
    or is a function of (fit, table) that returns estimates. Results go to `path` as they come, and
    the same call resumes from there. The other keywords are those of `fit`.
    """
    settings = read_grid(grid)
    check_setting_names(settings[0])
    check_share("prob", prob, 0.95)
    source = Generator(generator, {} if truth is None else truth, schedule)
    rivals = _read_models(models)
    analysis = _Analysis(_read_measure(measure), prob, *fit_options(options))
    rehearse(partial(analysis.check, rivals, source, settings[0]))
    design = {
        "generator": generator,
        "truth": source.truth,
        "schedule": schedule,
        "grid": settings,
        "models": rivals,
        "measure": (analysis.measure, prob),
        "options": sorted(options.items()),
    }
    attempts = {name: partial(analysis.estimate, rival) for name, rival in rivals.items()}
    work = Work(source, settings, attempts, design)
    seed, records = run(work, replications, seed, path, executor, workers, progress)
    return Study(work, records, seed, prob)


@dataclass(frozen=True)
class _Analysis:
    """How every rival is built, fitted and measured."""

    measure: Measure
    prob: float
    building: Mapping[str, Any]
    sampling: Mapping[str, Any]

    def check(
        self, rivals: Mapping[str, Rival], source: Generator, first: Setting, seed: int
    ) -> None:
        """Build every model for one table, and look for every label."""
        simulated = source.checked(first, seed)
        formulas = [each for each in rivals.values() if not callable(each)]
        graphs = [self._model(each, simulated).graph for each in formulas]
        if callable(self.measure) or len(formulas) < len(rivals):
            return
        stated = () if simulated.model or callable(source.truth) else dict(source.truth)
        for name in (*self.measure, *stated):
            if not any(graph.all_labels.find(name) for graph in graphs):
                find(graphs[0], name)

    def _model(self, formula: str | None, simulated: Simulated) -> Model:
        """The generating model lends its side tables and functions."""
        source, lent = simulated.model, dict[str, Any]()
        if source:
            formula, whole = formula or source.formula, source.bound.whole_table
            lent = {"tables": whole.tables, "functions": whole.functions, "plan": source.plan}
        if formula is None:
            cause = "The generator returns tables, and there is no model to fit to them."
            raise UsageError(cause, remedy='Give one, as in `fb.study(generator, "y ~ x")`.')
        return Model(formula, simulated.table, **lent | dict(self.building))

    def estimate(
        self, rival: Rival, simulated: Simulated, seed: int
    ) -> tuple[Verdict | None, Record]:
        # No function of the user's can then change what the next model sees.
        table = simulated.table.copy()
        if callable(rival):
            found = rival(table, seed)
        else:
            found = self._model(rival, simulated).fit(seed=seed, **self.sampling)
        if not isinstance(found, Fit):
            return None, _as_record(_checked(found), by_label(found, None, simulated))
        estimates = _checked(self._measured(found, table))
        truth = by_label(estimates, found, simulated)
        if callable(self.measure) and estimates.reindex(columns=["truth"]).isna().any(axis=None):
            truth |= at_the_truth(self.measure, estimates, found, simulated)
        return found.verdict, _as_record(estimates, truth)

    def _measured(self, fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
        if callable(self.measure):
            return self.measure(fit, table)
        present = [name for name in self.measure if fit.model.graph.all_labels.find(name)]
        if self.measure and not present:
            raise UsageError(f"This model has no {listing(self.measure)} to measure.")
        return fit.summary(present or None, prob=self.prob)


def _read_models(models: Any) -> dict[str, Rival]:
    if models is None or isinstance(models, str | Model) or callable(models):
        models = {"model": models}
    elif isinstance(models, list | tuple):
        formulas = [each.formula if isinstance(each, Model) else each for each in models]
        models = {getattr(each, "__name__", str(each)): each for each in formulas}
        models = models if len(models) == len(formulas) else {}
    named = models.items() if isinstance(models, Mapping) else ()
    rivals = {str(k): each.formula if isinstance(each, Model) else each for k, each in named}
    if not rivals or not all(isinstance(x, str | None) or callable(x) for x in rivals.values()):
        remedy = 'Name each formula or function, as in `{"full": "y ~ x + z", "simple": "y ~ x"}`.'
        raise UsageError("`models` does not give one or more distinct models.", remedy=remedy)
    return rivals


def _read_measure(measure: Any) -> Measure:
    if callable(measure):
        return measure
    names = () if measure is None else tuple(one_or_several(measure))
    if not all(isinstance(name, str) for name in names):
        remedy = "Give labels, or a function of a fit and its table that returns estimates."
        raise UsageError(f"`measure` cannot be {measure!r}.", remedy=remedy)
    return names


def _checked(estimates: Any) -> pd.DataFrame:
    if not isinstance(estimates, pd.DataFrame) or "mean" not in estimates or not len(estimates):
        raise UsageError(
            "Estimates must be a table with a row for each label, as `fit.summary()` is.",
            remedy="Give it the column `mean`, and any of `sd`, `lower`, `upper` and `truth`.",
        )
    if estimates.index.has_duplicates:
        raise UsageError("Two estimates have the same label.", remedy="Rename one.")
    return estimates


def _as_record(estimates: pd.DataFrame, truth: Mapping[str, Any]) -> Record:
    """Estimates by label, as lists of plain numbers. Their own `truth` comes before the study's."""
    labels = list(map(str, estimates.index))
    table = pd.DataFrame(estimates).reindex(columns=ESTIMATES).astype(float).set_axis(labels)
    table["truth"] = table["truth"].fillna(pd.Series(_true_values(labels, truth), labels))
    return {"labels": labels, "estimates": table.to_numpy().tolist()}


def _true_values(labels: list[str], truth: Mapping[str, Any]) -> np.ndarray:
    """NaN where unknown. A single label overrides a pattern or a quantity that covers it."""
    known = Labels(Entry("", at, name, name.partition("[")[0]) for at, name in enumerate(labels))
    values = np.full(len(labels), np.nan)
    found = ((known.find(name), value) for name, value in truth.items())
    for entries, value in sorted(found, key=lambda pair: -len(pair[0])):
        if entries:
            values[[entry.index for entry in entries]] = np.ravel(value)
    return values
