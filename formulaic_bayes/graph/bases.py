"""A term that is a weighted sum of basis functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, Structured


@dataclass(frozen=True, eq=False)
class Basis(Structured):
    """A matrix times weights whose prior scales are themselves unknown.

    `blocks` are the lengths of the runs of columns that the planner should treat jointly.
    `doubt` reads each row's score, the log likelihood's derivative by its predictor, and says
    what the term has missed, if anything. `likely_scales`, curves by weights, are given where a
    rough fit can stand for the scales. `likely_fit` is that fit's weights and a row's precision.
    """

    matrix: Data
    weights: Ref
    blocks: tuple[int, ...]
    doubt: Callable[[np.ndarray], str] | None = None
    likely_scales: np.ndarray | None = None
    likely_fit: tuple[np.ndarray, float] | None = None

    @property
    def expression(self) -> Expression:
        return Operation("@", (self.matrix, self.weights))
