"""`Model` and `Fit`: the public faces of the pipeline, the results, storage and display."""

from __future__ import annotations

import io
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never

import numpy as np
import pandas as pd

from formulaic_bayes.data.reading import Source
from formulaic_bayes.display.plots import checks, conditional, draws, groups, items
from formulaic_bayes.display.plots.canvas import showing
from formulaic_bayes.display.plots.learning import plot_choices, plot_subjects
from formulaic_bayes.errors import FileError, UsageError, counted, suggest
from formulaic_bayes.graph import text
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.inference.draws import Settings
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.comparison import criteria, pointwise
from formulaic_bayes.results.comparison.criteria import Criterion
from formulaic_bayes.results.comparison.ranking import Variants
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.results.draws.hypotheses import test
from formulaic_bayes.results.draws.rendering import render
from formulaic_bayes.results.draws.summary import as_text
from formulaic_bayes.results.estimands import contrasts, marginal_effects
from formulaic_bayes.results.estimands.conditional_effects import conditional_effects
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.items import item_checks, item_tables, traits
from formulaic_bayes.results.prediction import predictions
from formulaic_bayes.results.sensitivity import power_scale
from formulaic_bayes.results.simulation import learning, tables
from formulaic_bayes.storage import fits
from formulaic_bayes.storage.writing import as_path
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.parser import parse
from formulaic_bayes.syntax.revising import built, revise
from formulaic_bayes.validation import Names, check_whole, chosen_seed, listed, one_or_several

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ABOUT_A_PLAN = (
    "Any QR basis, padding and Metropolis steps belong to our sampler, and are not in this source.",
    "`plan=False` shows the model as it is written.",
)
_AS_FITTED = "as fitted"


class Model(CompiledModel):
    """A formula bound to data. Building one checks and compiles the formula, and samples nothing.

    `data` is a table or the path of one. `tables` holds the further tables that `mm(table=)` and
    `levels=` name, and `functions` the functions of your own that the formula may call.
    `sheet` and `encoding` say how to read a file, as in `read_table`.
    `plan=False` keeps the sampler in the model's own coordinates.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        sheet: str | int | None = None,
        encoding: str | None = None,
        plan: bool = True,
        **unknown: Never,
    ) -> None:
        refuse_options(unknown)
        super().__init__(formula, data, tables, functions, sheet, encoding, plan)

    def code(self) -> str:
        """The source of a NumPyro function `model(data)`; `arguments()` gives its data."""
        docstring, rest = self.emitted.source.split("\n", 1)
        # These change with the table, so they are no part of the source that is compiled.
        remarks = [*self.planned.remarks, *_ABOUT_A_PLAN] if self.planned.remarks else []
        comments = (
            f"# {line}" for each in remarks for line in textwrap.wrap(ascii(each)[1:-1], 98)
        )
        return "\n".join([docstring, *comments, rest])

    def arguments(self) -> dict[str, np.ndarray]:
        return {name: value.copy() for name, value in self.emitted.data.items()}

    def fit(
        self,
        *,
        method: str = Settings.method,
        seed: int | None = None,
        chains: int = Settings.chains,
        draws: int = Settings.draws,
        warmup: int = Settings.warmup,
        target_accept: float | None = None,
        cores: int | None = None,
        progress: bool | None = None,
        quiet: bool = False,
        **unknown: Never,
    ) -> Fit:
        """Sample the posterior, or take a fast, approximate look with "laplace".

        The progress bar shows in a terminal or notebook unless `progress` says otherwise. `quiet`
        silences it and a healthy verdict; an unhealthy verdict is always a `FitWarning`.
        """
        refuse_options(unknown)
        settings = Settings(chosen_seed(seed), chains, draws, warmup, target_accept, method)
        check_whole("cores", 1 if cores is None else cores, 1)
        fitted = Fit.of(self, settings, cores, False if quiet and progress is None else progress)
        if fitted.verdict.healthy and not quiet:
            print(fitted.verdict, file=sys.stderr)
        return fitted

    def update(self, change: str, data: Any = None, **building: Any) -> Model:
        """A model with a changed formula, as in `". ~ . + age"` or `"prior coef ~ flat"`."""
        parameters = [
            spelling
            for response in self.bound.responses
            for name in response.parameters
            for spelling in (name, f"{response.name}.{name}")
        ]
        if any(each.unit is not Unit.PERSON for each in self.bound.responses):
            # Beside a response, `.` on the left means that, and a trait's statements add up.
            parameters += [each.owner for each in self.graph.of_kind(Trait)]
        formula = revise(self.program, parse(change), parameters, self.bound.family_names)
        table = self.bound.whole_table
        if data is None:
            data = Source(table.frame, table.lines) if building else table
        kept: dict[str, Any] = {
            "tables": table.tables,
            "functions": table.functions,
            "plan": self.plan,
        }
        return built(formula, self.program, lambda revised: Model(revised, data, **kept | building))

    simulate = tables.simulate
    prior_predict = tables.prior_predict
    plot_prior_check = showing(checks.plot_prior_check)
    plot_attendance = showing(groups.plot_attendance)

    @showing
    def plot(self) -> Figure:
        """The plate diagram."""
        from formulaic_bayes.display.plots.diagram import diagram

        return diagram(self.graph, len(self.bound.table))

    def _repr_html_(self) -> str:
        return render("model.html", model=self)

    def __str__(self) -> str:
        sections = {
            "Model": text.equations(self.graph),
            "Priors": text.priors(self.graph),
            "Data": [*self.bound.notes, text.units(self.graph)],
            "Sampling": self.planned.remarks or ["In the model's own coordinates."],
        }
        return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())

    __repr__ = __str__


class Fit(Fitted):
    """A model's posterior draws, and what follows from them.

    `labels` picks labels, quantities or patterns, as in `summary`.
    """

    model: Model

    predict = predictions.predict
    predict_summary = predictions.predict_summary
    effect = marginal_effects.effect
    conditional_effects = conditional_effects
    log_likelihood = pointwise.log_likelihood
    contrast = contrasts.contrast
    power_scale = power_scale
    save = fits.save

    states = learning.states
    simulate = learning.simulate

    scores = traits.scores
    reliability = traits.reliability
    item_table = item_tables.item_table
    information = item_tables.information
    item_fit = item_checks.item_fit
    local_dependence = item_checks.local_dependence

    plot_posterior = showing(draws.plot_posterior)
    plot_trace = showing(draws.plot_trace)
    plot_forest = showing(draws.plot_forest)
    plot_check = showing(checks.plot_check)
    plot_conditional = showing(conditional.plot_conditional)
    plot_effects = showing(groups.plot_effects)
    plot_subjects = showing(plot_subjects)
    plot_choices = showing(plot_choices)
    plot_items = showing(items.plot_items)
    plot_information = showing(items.plot_information)
    plot_person_item = showing(items.plot_person_item)
    plot_trait = showing(items.plot_trait)

    def plot_attendance(self, grouping: str | None = None) -> Figure:
        """Which levels of an `mm` term each row belongs to."""
        return self.model.plot_attendance(grouping)

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write one self-contained web page on the model, its diagnostics and its results."""
        from formulaic_bayes.display.pages.report import write_report

        return write_report(self, path, title)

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

    def hypothesis(self, hypotheses: str | Sequence[str], *, prob: float = 0.95) -> Estimates:
        """For text such as `"a > 2 * b"`: the left side less the right, and its probability."""
        return test(self.posterior, listed(hypotheses), prob)

    def update(self, change: str, data: Any = None, **options: Any) -> Fit:
        """Fit a changed formula, as in `". ~ . + age"`, with the same sampler settings."""
        building, sampling = split_options(options)
        model = self.model.update(change, data, **building)
        return model.fit(**asdict(self.sampled.settings) | sampling)

    def sensitivity(
        self, priors: Mapping[str, str] | Iterable[str], labels: Names = None
    ) -> pd.DataFrame:
        """One summary of this fit and of a refit under each text of `prior` statements."""
        named = priors if isinstance(priors, Mapping) else {x: x for x in one_or_several(priors)}
        if _AS_FITTED in named:
            raise UsageError(f"The name {_AS_FITTED!r} is taken.", remedy="Choose another.")
        models = {name: self.model.update(change) for name, change in named.items()}
        refits = {name: self.refitted(model) for name, model in models.items()}
        return Variants({_AS_FITTED: self, **refits}, ["priors"]).summary(labels)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ reads it. Arrays of draws by rows are computed on first use."""
        from formulaic_bayes.results.inference_data import inference_data

        return inference_data(self)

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

    def _repr_html_(self) -> str:
        return render("fit.html", fit=self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (fits.encoded(self, "all"), fits.functions_of(self))

    def __copy__(self) -> Fit:
        return Fit(self.model, self.sampled, self.conditions)


def _unpickled(content: bytes, functions: fits.Functions) -> Fit:
    return Fit(*fits.read(Model, io.BytesIO(content), "the pickled fit", functions))


def load(path: Any, *, functions: fits.Functions | None = None, data: Any = None) -> Fit:
    """Open a fit that `Fit.save` wrote.

    `functions` are those that the formula calls, which no file can hold. `data` is the table that
    was fitted, for the sake of columns that were not saved.
    """
    try:
        with as_path(path).open("rb") as file:
            return Fit(*fits.read(Model, file, str(path), functions or {}, data))
    except OSError as failure:
        cause = f"`{path}` cannot be opened: {failure.strerror}."
        raise FileError(cause, remedy="Check the path.") from None


def fit(formula: str, data: Any, **options: Any) -> Fit:
    """Build a `Model` and fit it, with the options of `Model` and of `Model.fit`."""
    building, sampling = split_options(options)
    return Model(formula, data, **building).fit(**sampling)


def refuse_options(misplaced: Mapping[str, Any]) -> None:
    """Each is no option at all, or belongs to the other of building and fitting."""
    building, _ = split_options(misplaced)
    for name in misplaced:
        remedy = f"Give it to `{'fb.Model' if name in building else 'model.fit'}`."
        raise UsageError(f"`{name}` is not an option here.", remedy=remedy)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for building a model, and those for fitting it."""
    building, sampling = Model.__init__.__kwdefaults__ or {}, Model.fit.__kwdefaults__ or {}
    for name in options.keys() - building - sampling.keys():
        remedy = dialects.OPTIONS.get(name) or suggest(name, [*sampling, *building], "options")
        raise UsageError(f"There is no option `{name}`.", remedy=remedy)
    return (
        {name: value for name, value in options.items() if name in building},
        {name: value for name, value in options.items() if name in sampling},
    )
