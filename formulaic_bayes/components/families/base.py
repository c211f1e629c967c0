"""What a family declares. `gamma.py` is the module to imitate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from formulaic_bayes.components.links import LINKS, Array, Link, Linked, Typical
from formulaic_bayes.errors import FormulaError, suggest
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.priors import INF, Prior
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name, Node, Text


@dataclass(frozen=True)
class Support:
    """The values that a response may take. `inside` is one that is possible and is not zero."""

    described: str
    holds: Callable[[np.ndarray], np.ndarray]
    remedy: str = ""
    discrete: bool = False
    inside: float = 1.0
    categories: int | None = None


REAL = Support("numbers", np.isfinite)
POSITIVE = Support(
    "positive numbers",
    lambda y: y > 0,
    "If there are zeros, give them a part of their own, as in `hurdle(logit, lognormal)`.",
)
COUNTS = Support(
    "whole numbers, zero or more",
    lambda y: (y >= 0) & (y == np.floor(y)),
    "For rates, model the count with `offset(log(exposure))`; for amounts, use `gamma()`.",
    discrete=True,
)
BINARY = Support(
    "0 and 1, or two categories",
    lambda y: (y == 0) | (y == 1),
    "Write `C(y)` to treat two other numbers as categories, or a test such as `I(y > 0)`.",
    discrete=True,
    categories=2,
)


@dataclass(frozen=True)
class Auxiliary:
    """A parameter that is constant, under `prior`, unless a statement gives it predictors."""

    prior: Prior
    near: float
    link: Link = LINKS["log"]
    bounds: tuple[float, float] = (0.0, INF)


FAMILIES: dict[str, type[Family]] = {}


def register_family[Kind: type[Family]](family: Kind) -> Kind:
    """Make a family available to formulas, under its `name`."""
    FAMILIES[family.name] = family
    return family


class ResponseModel(ABC):
    """What a formula needs of a family, or of a learning rule in a family's place."""

    support: Support
    auxiliary_names: tuple[str, ...] = ()

    @property
    @abstractmethod
    def parts(self) -> Mapping[str, Link]:
        """The parameters that the main formula feeds, with their links."""

    @property
    def offset_parts(self) -> tuple[str, ...]:
        """The parts that an `offset()` in the main formula feeds."""
        return tuple(self.parts)

    def point_masses(self, y: np.ndarray) -> np.ndarray:
        """Where the likelihood is a probability, and not a density."""
        return np.full(len(y), self.support.discrete)


class Family(ResponseModel):
    """A distribution for a response.

    The density, mean and sampler take each part and auxiliary by name, as a `Linked`.
    """

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    additions: tuple[str, ...] = ()

    def __init__(self, link: str | None = None) -> None:
        self.link = LINKS[link or self.links[0]]

    @classmethod
    def read(cls, node: Call) -> Self:
        return cls(Arguments(node, ["link"]).choice("link", cls.links))

    @property
    def parts(self) -> Mapping[str, Link]:
        return {"mu": self.link}

    def typical(self, part: str, y: np.ndarray) -> Typical:
        """Where a part lies on its link's scale; default priors are built on this."""
        return self.link.typical(y)

    def auxiliaries(self, y: np.ndarray) -> Mapping[str, Auxiliary]:
        return {}

    def objection(self, y: np.ndarray) -> tuple[str, str] | None:
        """A cause and a remedy, if these responses as a whole cannot be modelled."""
        if self.auxiliary_names and not self.support.discrete and np.ptp(y) == 0:
            return f"is always {y[0]:g}, so its spread cannot be estimated", "Check the column."
        return None

    @property
    def kernel(self) -> Expression:
        """How emitted source asks for this family."""
        return call("responses.family", self.name)

    @abstractmethod
    def log_density(self, y: Array, /, *args: Any, **parameters: Any) -> Array: ...

    @abstractmethod
    def mean(self, /, *args: Any, **parameters: Any) -> Array: ...

    @abstractmethod
    def sample(self, key: Array, /, *args: Any, **parameters: Any) -> Array:
        """One draw for each row; every parameter arrives with a value for each."""

    def part_value(self, name: str, /, **parameters: Linked) -> Array:
        """What predictions report for a part or an auxiliary."""
        return parameters[name].value

    def __str__(self) -> str:
        return self.name


class Counts(Family):
    """A family of counts, which a hurdle cuts off at zero."""

    support = COUNTS

    @abstractmethod
    def log_zero(self, /, *args: Any, **parameters: Any) -> Array:
        """log P(y = 0)."""

    @abstractmethod
    def sample_positive(self, key: Array, /, *args: Any, **parameters: Any) -> Array:
        """Draws given y > 0."""


def read_family(node: Node) -> Family:
    """The family that `name` or `name(arguments)` asks for."""
    if isinstance(node, Name | Text):
        node = Call(node.name if isinstance(node, Name) else node.value, (), span=node.span)
    if not isinstance(node, Call) or node.name not in FAMILIES:
        name = node.name if isinstance(node, Call) else str(node)
        remedy = suggest(name, FAMILIES, "families")
        raise FormulaError(f"There is no family `{name}`.", node.span, remedy)
    return FAMILIES[node.name].read(node)
