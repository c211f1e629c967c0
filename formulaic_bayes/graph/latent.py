"""Latent blocks: group effects, pools, traits and the weights of smooths."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from formulaic_bayes.graph.expressions import (
    Data,
    Expression,
    Method,
    Structured,
    call,
)
from formulaic_bayes.graph.nodes import Node


@dataclass(frozen=True, eq=False)
class BlockPrior(Structured):
    """A block's distribution: a `kernel` that makes a `terms.groups.effects.Effects`, and facts.

    `memory` is how many earlier levels an effect depends on, so the precision is banded, or at 0
    is by level. `may_explode` says that a process need not be stationary. `is_normal` says that
    what reaches the predictors is normal, and `is_student` that a level's innovations share a
    random scale.
    """

    kernel: Expression
    _: KW_ONLY
    memory: int = 0
    may_explode: bool = False
    is_normal: bool = True
    is_student: bool = False
    in_plain_numpyro: Expression = None

    @property
    def expression(self) -> Expression:
        return self.kernel

    @property
    def ordinary(self) -> Expression:
        return self.in_plain_numpyro


@dataclass(frozen=True, eq=False)
class Latent(Node):
    """A block of unknowns whose distribution depends on parameters.

    These are effects, levels by terms, unless the block `is_weights`: a vector that multiplies a
    basis, and is the same for every table. `fitted` gives each level's place among the fitted
    levels, or -1 for a new one. `coordinates`, set by the planner, reparameterizes the block. One
    that can take further levels lists its arrays `by_level`, in which zeros describe such a level.
    """

    distribution: BlockPrior
    fitted: Data
    coordinates: Expression = None
    by_level: tuple[Data, ...] = ()
    is_weights: bool = False

    @property
    def definition(self) -> Expression:
        return self.coordinates or self.distribution

    @property
    def memory(self) -> int:
        return self.distribution.memory

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.fitted.value), *(self.report.shape[1:] if self.report else ())

    @property
    def grouping(self) -> str:
        return self.report.quantity.removesuffix(".effect") if self.report else ""

    @property
    def is_personal(self) -> bool:
        """Whether each row of any table is a new level. Such effects are not kept."""
        return self.fitted.by_row


def scaled_weights(name: str, sds: Expression, size: int, **fields: Any) -> Latent:
    """The block of a basis's weights, which are independent and normal with these sds."""
    plain = Method(call("dist.Normal", 0, sds), "to_event", (1,))
    prior = BlockPrior(call("terms.groups.effects.Weights", sds), in_plain_numpyro=plain)
    return Latent(name, prior, Data(f"{name}.fitted", np.arange(size)), is_weights=True, **fields)
