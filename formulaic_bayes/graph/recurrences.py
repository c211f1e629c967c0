"""States that are carried from trial to trial, and the choices that follow from them."""

from __future__ import annotations

from dataclasses import dataclass

from formulaic_bayes.graph.expressions import Data, Expression, Function, Ref, Structured, call
from formulaic_bayes.graph.nodes import Node


@dataclass(frozen=True, eq=False)
class Recurrence(Node):
    """`step` runs one trial, and reads the rest by name. `trials` has `rules.learner.Trials`."""

    step: Function
    trials: tuple[tuple[str, Data], ...]
    parameters: tuple[tuple[str, Expression], ...]
    arguments: tuple[tuple[str, Expression], ...]
    constants: tuple[tuple[str, Expression], ...]

    @property
    def definition(self) -> Expression:
        return call(
            "rules.learner.Learner",
            self.step,
            call("rules.learner.Trials", **dict(self.trials)),
            parameters=self.parameters,
            arguments=self.arguments,
            constants=self.constants,
        )


@dataclass(frozen=True, eq=False)
class Choices(Structured):
    """The distribution of a recurrence's choices. `traced` has each state's columns in results."""

    recurrence: Ref
    traced: tuple[tuple[str, tuple[str, ...]], ...]

    @property
    def expression(self) -> Expression:
        return call("rules.learner.Choices", self.recurrence, traced=self.traced)
