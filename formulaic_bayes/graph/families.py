"""A family with its parameters, and what the planner may ask of any family."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from formulaic_bayes.graph.expressions import Attribute, Expression, Structured, call


class Capabilities(Protocol):
    """`families.base.Family` says what each of these means."""

    @property
    def kernel(self) -> Expression: ...

    def on_normal_scale(self, y: np.ndarray) -> np.ndarray | None: ...

    def in_numpyro(self, /, **parameters: Expression) -> Expression: ...

    def factors(self, y: np.ndarray) -> list[Factor]: ...


class Factor(NamedTuple):
    """A factor of a likelihood: another family, for other values `y`, on some of the `rows`.

    `parameters` gives, for each of its parameters, the whole family's name for it.
    """

    where: str
    family: Capabilities
    parameters: Mapping[str, str]
    y: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class InverseLink(Structured):
    """g⁻¹(predictor), for the link g."""

    link: str
    predictor: Expression

    @property
    def expression(self) -> Expression:
        if self.link == "identity":
            return self.predictor
        return call("families.links.Linked", self.link, self.predictor)

    @property
    def ordinary(self) -> Expression:
        if self.link == "log":
            return call("jnp.exp", self.predictor)
        return self.predictor if self.link == "identity" else Attribute(self.expression, "value")


def log_odds(probability: Expression) -> Expression:
    assert isinstance(probability, InverseLink)
    if probability.link == "logit":
        return probability.predictor
    return Attribute(probability.expression, "log_odds")


@dataclass(frozen=True, eq=False)
class FromFamily(Structured):
    """One value a row, from the family with these parameters."""

    family: Capabilities
    parameters: tuple[tuple[str, Expression], ...]

    @property
    def expression(self) -> Expression:
        return call("families.distribution.Response", self.family.kernel, **dict(self.parameters))

    @property
    def ordinary(self) -> Expression:
        return self.family.in_numpyro(**dict(self.parameters))
