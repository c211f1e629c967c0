"""A term that is a weighted sum of basis functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulaic_bayes.graph.expressions import (
    Data,
    Expression,
    Method,
    Operation,
    Ref,
    Structured,
    call,
)
from formulaic_bayes.graph.nodes import BlockPrior, Latent


@dataclass(frozen=True, eq=False)
class Basis(Structured):
    """A matrix times weights whose prior scales are themselves unknown.

    `blocks` are the lengths of the runs of columns that the planner should treat jointly.
    For a large basis, `likely_scales`, curves by weights, come from a pilot fit that can stand for
    the scales. `likely_fit` is that fit's weights and a row's precision.
    """

    matrix: Data
    weights: Ref
    blocks: tuple[int, ...]
    likely_scales: np.ndarray | None = None
    likely_fit: tuple[np.ndarray, float] | None = None

    @property
    def by_row(self) -> Data:
        return self.matrix

    @property
    def expression(self) -> Expression:
        return Operation("@", (self.matrix, self.weights))


def scaled_weights(name: str, sds: Expression, size: int, **fields: Any) -> Latent:
    """The block of a basis's weights, which are independent and normal with these sds."""
    plain = Method(call("dist.Normal", 0, sds), "to_event", (1,))
    prior = BlockPrior(call("terms.groups.effects.Weights", sds), in_plain_numpyro=plain)
    return Latent(name, prior, Data(f"{name}.fitted", np.arange(size)), is_weights=True, **fields)
