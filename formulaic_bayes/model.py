"""The whole pipeline: text → syntax tree → graph → planned graph → NumPyro source → fit."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Never

import numpy as np
import pandas as pd

from formulaic_bayes.data.reading import Source
from formulaic_bayes.display.showing import ModelDisplay
from formulaic_bayes.errors import UsageError, suggest
from formulaic_bayes.graph import text
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.inference.draws import Settings, check_whole, chosen_seed
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.parser import parse
from formulaic_bayes.syntax.revising import built, revise

if TYPE_CHECKING:
    from formulaic_bayes.fitted import Fit


class Model(ModelDisplay):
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
        return self.emitted.source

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
        """Sample the posterior with NUTS, or take a fast, approximate look with "laplace".

        The progress bar shows in a terminal or notebook unless `progress` says otherwise. `quiet`
        silences it and a healthy verdict; an unhealthy verdict is always a `FitWarning`.
        """
        refuse_options(unknown)
        settings = Settings(chosen_seed(seed), chains, draws, warmup, target_accept, method)
        check_whole("cores", 1 if cores is None else cores, 1)
        from formulaic_bayes.fitted import Fit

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
        if self.bound.measurement and len(self.bound.measurement.items) < len(self.bound.responses):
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

    def simulate(
        self,
        values: Mapping[str, Any] | None = None,
        *,
        schedule: Any = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The rows used, with new responses. `values` sets labels; the rest come from the prior.

        A response that predicts another is drawn first, and its new values are used.
        The table's `attrs["parameters"]` holds every population-level value used, and
        `attrs["values"]` each pooled subject's. A learning rule needs a `schedule` of payoffs.
        """
        from formulaic_bayes.results.simulation import simulate

        return simulate(self, {} if values is None else values, chosen_seed(seed), schedule)

    def __str__(self) -> str:
        sections = {
            "Model": text.equations(self.graph),
            "Priors": text.priors(self.graph),
            "Data": [*self.bound.notes, text.units(self.graph)],
            "Sampling": self.planned.remarks or ["In the model's own coordinates."],
        }
        return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())

    __repr__ = __str__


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
