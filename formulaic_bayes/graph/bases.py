"""A term that is a weighted sum of basis functions."""

from __future__ import annotations

from dataclasses import dataclass

from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, Structured


@dataclass(frozen=True, eq=False)
class Basis(Structured):
    """A matrix times weights whose prior scales are themselves unknown.

    `blocks` are the lengths of the runs of columns that the planner should treat jointly.
    """

    matrix: Data
    weights: Ref
    blocks: tuple[int, ...]

    @property
    def expression(self) -> Expression:
        return Operation("@", (self.matrix, self.weights))
