"""The whole pipeline: text → syntax tree → graph → planned graph → NumPyro source → fit."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Never

import numpy as np
import pandas as pd

from formulaic_bayes import conventions, limits
from formulaic_bayes import plan as planner
from formulaic_bayes.binding import bind
from formulaic_bayes.codegen.emit import Emitted, emit
from formulaic_bayes.data.reading import Source
from formulaic_bayes.data.table import Table
from formulaic_bayes.display.showing import ModelDisplay
from formulaic_bayes.errors import FitWarning, PriorError, UsageError, suggest, warn
from formulaic_bayes.graph import text
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Graph, Latent, Parameter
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
        self.formula, self.plan, self.conventions = formula, plan, conventions.in_force()
        self.program = parse(formula)
        table = Table.read(
            data, tables, functions, sheet=sheet, encoding=encoding, program=self.program
        )
        self.bound = bind(self.program, table)
        self.graph = self.bound.graph
        self.planned = planner.plan(self.graph) if plan else self.graph

    @cached_property
    def emitted(self) -> Emitted:
        """The source that the sampler runs."""
        return emit(self.planned)

    @cached_property
    def forward(self) -> Emitted:
        """The source that predicts, scores and simulates."""
        return emit(self.graph)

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
        if not self.graph.of_kind(Latent) and not any(
            len(node.free) for node in self.graph.of_kind(Parameter)
        ):
            raise PriorError(
                "The model has no unknowns to estimate.", remedy="Add a term, or unfix one."
            )
        size = sum(node.report.size for node in self.planned.reported if node.report)
        limits.enforce(
            size * chains * draws, limits.RESULT_CELLS, "values to keep", "Take fewer draws."
        )

        from formulaic_bayes.codegen.own_families import guarded
        from formulaic_bayes.fitted import Fit
        from formulaic_bayes.inference.reflection import upright
        from formulaic_bayes.inference.sampler import sample
        from formulaic_bayes.results.verdict import thinning_wanted

        shows_progress = False if quiet and progress is None else progress

        def judge(values: Mapping[str, np.ndarray]) -> int:
            return thinning_wanted(self.graph, upright(self.graph, values))

        if method == "laplace":
            from formulaic_bayes.inference.laplace import approximate

            # In a model's own coordinates, the mode has every group sd at zero.
            planned = self.planned if self.plan else planner.plan(self.planned)
            sampled = approximate(planned, emit(planned), settings)
        else:
            sampled = sample(self.planned, settings, judge, cores, shows_progress)
        fitted = Fit(guarded(self), replace(sampled, values=upright(self.graph, sampled.values)))
        if not fitted.verdict.healthy:
            warn(str(fitted.verdict), FitWarning)
        elif not quiet:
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

    def with_graph(self, graph: Graph) -> Model:
        """This formula and table, with a graph that differs only in its priors."""
        other = copy(self)
        other.bound, other.graph = replace(self.bound, graph=graph), graph
        other.planned = planner.plan(graph) if self.plan else graph
        other.emitted, other.forward = emit(other.planned), emit(graph)
        return other

    def without_rows(self, held_out: np.ndarray) -> Model:
        """The same model, blind to a share of each row. One compilation serves every choice."""
        kept = Data("rows kept", 1.0 - held_out, by_row=True)
        graph = self.graph.weighted_by(kept)
        blind = copy(self)
        blind.planned = planner.plan(graph) if self.plan else graph
        blind.emitted = emit(blind.planned)
        return blind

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
