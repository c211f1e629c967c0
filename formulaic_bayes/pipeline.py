"""The pipeline: text → syntax tree → graph → planned graph → NumPyro source → draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from formulaic_bayes import conventions, limits
from formulaic_bayes import plan as planner
from formulaic_bayes.binding import bind
from formulaic_bayes.codegen.emit import Emitted, emit
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import PriorError
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter

# In a notebook, this must load tqdm before NumPyro does.
from formulaic_bayes.inference import progress as _  # noqa: F401
from formulaic_bayes.inference.draws import Draws, Settings
from formulaic_bayes.plan.blocks import update_by_level
from formulaic_bayes.syntax.parser import parse


class CompiledModel:
    """Each stage's output, for one formula and one table.

    The posterior is that of `target`, which is the `graph` unless some rows are held out.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        sheet: str | int | None = None,
        encoding: str | None = None,
        plan: bool = True,
    ) -> None:
        self.formula, self.plan, self.conventions = formula, plan, conventions.in_force()
        self.program = parse(formula)
        table = Table.read(
            data, tables, functions, sheet=sheet, encoding=encoding, program=self.program
        )
        self.bound = bind(self.program, table)
        self.graph = self.bound.graph
        self._sample_from(self.graph)

    def _sample_from(self, target: Graph) -> None:
        self.target, self.planned = (
            target,
            planner.plan(target) if self.plan else planner.spell_out(target),
        )
        vars(self).pop("emitted", None)

    @cached_property
    def emitted(self) -> Emitted:
        """The source that the sampler runs."""
        return emit(self.planned)

    @cached_property
    def forward(self) -> Emitted:
        """The source that predicts, scores and simulates."""
        return emit(self.graph)

    def with_graph(self, graph: Graph) -> Self:
        """This formula and table, with a graph that differs only in its priors."""
        other = copy(self)
        other.bound, other.graph = replace(self.bound, graph=graph), graph
        other.forward = emit(graph)
        other._sample_from(graph)
        return other

    def without_rows(self, held_out: np.ndarray) -> Self:
        """The same model, blind to a share of each row. One compilation serves every choice."""
        blind = copy(self)
        blind._sample_from(self.graph.weighted_by(Data("rows kept", 1.0 - held_out, by_row=True)))
        return blind

    def sample[Fit](
        self,
        settings: Settings,
        fitted: Callable[[Draws], Fit],
        thinning_wanted: Callable[[Fit], int],
        cores: int | None,
        progress: bool | None,
    ) -> Fit:
        """The fit that was judged is the one returned, so its diagnostics are computed once."""
        if not self.graph.of_kind(Latent) and not any(
            len(node.free) for node in self.graph.of_kind(Parameter)
        ):
            raise PriorError(
                "The model has no unknowns to estimate.", remedy="Add a term, or unfix one."
            )
        size = sum(node.report.size for node in self.planned.reported if node.report)
        limits.enforce(
            size * settings.chains * settings.draws,
            limits.RESULT_CELLS,
            "values to keep",
            "Take fewer draws.",
        )

        from formulaic_bayes.inference.reflection import upright
        from formulaic_bayes.inference.sampler import sample

        @lru_cache(maxsize=1)
        def fit_of(sampled: Draws) -> Fit:
            own = {x: sampled.values[x] for x in self.graph.stored if x in sampled.values}
            return fitted(replace(sampled, values=upright(self.graph, own)))

        def judge(sampled: Draws) -> int:
            return thinning_wanted(fit_of(sampled))

        if settings.method == "laplace":
            from formulaic_bayes.inference.laplace import approximate

            # In a model's own or in centred coordinates, the mode has every group sd at zero.
            is_suitable = self.plan and update_by_level(self.target) is self.target
            passes = planner.PASSES_FOR_GRADIENTS
            planned = self.planned if is_suitable else planner.plan(self.target, passes)
            sampled = approximate(planned, settings)
        else:
            sampled = sample(self.planned, settings, judge, cores, progress)
        return fit_of(sampled)
