"""A node of the graph, and its two simplest kinds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from formulaic_bayes.errors import Error, UsageError
from formulaic_bayes.graph.expressions import (
    Expression,
)
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.priors import INF, Joint, Prior


class Doubt(NamedTuple):
    """A check of a fit: `judge` says why it cannot be trusted, or returns "".

    It is given its node's draws. If it `reads_scores`, it is given instead the log likelihood's
    derivative, row by row, with respect to the predictor that the node enters.
    """

    judge: Callable[[np.ndarray], str]
    reads_scores: bool = False


@dataclass(frozen=True, eq=False)
class Node:
    """`equation` is the node's line in the printed model, if it has one."""

    name: str
    report: Report | None = field(default=None, kw_only=True)
    equation: str = field(default="", kw_only=True)
    doubt: Doubt | None = field(default=None, kw_only=True)

    @property
    def definition(self) -> Expression:
        return None


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    """Unknowns with a prior each, within bounds.

    `labels` names the elements for `prior` statements, whether or not results report them.
    `near` is a plausible value, and `spread` a plausible distance from it, which only an unbounded
    element needs; the planner may replace `spread` by a matrix. Neither changes the posterior.
    With `centre`, the first element's prior applies to `value[0] + centre @ value[1:]`.
    `needs_prior` holds, by element, the error to raise unless the user gives a proper prior.
    `scales` are the sds of the elements whose prior `is_scaled`. `is_standardised` marks random
    effects in their standard form, whose prior is meant to hold them in.
    """

    labels: Report
    priors: tuple[Prior, ...]
    near: np.ndarray
    spread: np.ndarray
    bounds: tuple[float, float] = (-INF, INF)
    centre: np.ndarray | None = None
    joint: Joint | None = None
    needs_prior: Mapping[int, Error] = field(default_factory=dict)
    scales: Expression = None
    is_standardised: bool = False
    # Whether the default priors are for the values less a shift, which the draws do not keep.
    is_shifted: ClassVar[bool] = False

    @property
    def definition(self) -> Expression:
        return self.scales

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero([prior.name != "fixed" for prior in self.priors])

    def refuse_impossible(self, given: np.ndarray) -> None:
        """`given` has NaN for each element that is left to its prior."""
        if ((given < self.bounds[0]) | (given > self.bounds[1])).any():
            remedy = f"It lies between {self.bounds[0]:g} and {self.bounds[1]:g}."
            raise UsageError(f"`{self.labels.quantity}` cannot take this value.", remedy=remedy)


@dataclass(frozen=True, eq=False)
class Derived(Node):
    """A function of other nodes.

    `invert` lets `simulate` set it: given the values that the user set, by node and with NaN for
    the rest, it returns values for the parameters beneath.
    """

    value: Expression
    invert: Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]] | None = None

    @property
    def definition(self) -> Expression:
        return self.value
