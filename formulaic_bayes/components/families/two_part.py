"""What `hurdle` and `zero_inflated` share: a gate for zeros, in front of another family."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from formulaic_bayes.components.families.base import FAMILIES, Auxiliary, Family, read_family
from formulaic_bayes.components.links import PROBABILITY_LINKS, Link, Typical
from formulaic_bayes.errors import FormulaError, listing
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.syntax.arguments import Arguments, word
from formulaic_bayes.syntax.nodes import Call, Name


class TwoPart(Family):
    """The inner family's `mu` becomes the part `amount`."""

    gate: ClassVar[str]
    links = PROBABILITY_LINKS

    def __init__(self, inner: Family, link: str | None = None) -> None:
        super().__init__(link)
        self.inner = inner
        self.auxiliary_names = inner.auxiliary_names
        own = inner.support
        self.support = replace(
            own,
            described=own.described
            if own.holds(np.zeros(1)).all()
            else f"zeros and {own.described}",
            holds=lambda y: (y == 0) | own.holds(y),
            remedy=own.remedy if own.discrete else "Correct such rows, or choose another family.",
        )

    @classmethod
    @abstractmethod
    def accepts(cls, inner: type[Family]) -> bool: ...

    @classmethod
    def read(cls, node: Call) -> Self:
        arguments = Arguments(node, ["link", "family"])
        link, family = arguments.get("link"), arguments.get("family")
        if family is None and isinstance(link, Name | Call) and link.name in FAMILIES:
            link, family = None, link
        choices = [name for name, kind in FAMILIES.items() if cls.accepts(kind)]
        remedy = f"Write `{cls.name}(link, family)`, with one of: {listing(choices)}."
        if family is None:
            raise FormulaError(f"`{cls.name}` needs a family for its amounts.", node.span, remedy)
        inner = read_family(family)
        if not cls.accepts(type(inner)):
            raise FormulaError(f"`{cls.name}` cannot wrap `{inner}`.", family.span, remedy)
        return cls(inner, word(link, cls.links, "The link") if link else None)

    @property
    def parts(self) -> Mapping[str, Link]:
        return {self.gate: self.link, "amount": self.inner.link}

    @property
    def offset_parts(self) -> tuple[str, ...]:
        return ("amount",)

    def typical(self, part: str, y: np.ndarray) -> Typical:
        if part == self.gate:
            return self.link.typical(self.gate_shares(y))
        return self.inner.typical("mu", y[y != 0])

    @abstractmethod
    def gate_shares(self, y: np.ndarray) -> np.ndarray:
        """Values whose mean is a plausible probability for the gate."""

    def auxiliaries(self, y: np.ndarray) -> Mapping[str, Auxiliary]:
        return self.inner.auxiliaries(y[y != 0])

    def objection(self, y: np.ndarray) -> tuple[str, str] | None:
        if not y.any():
            return "is always zero, so there are no amounts to model", "Check the column."
        if inner := self.inner.objection(y[y != 0]):
            return (
                f"where it is not zero {inner[0]}",
                "To model the zeros alone, use `bernoulli()`.",
            )
        return None

    def point_masses(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) | self.inner.point_masses(y)

    @property
    def kernel(self) -> Expression:
        return call("responses.family", self.name, self.inner.kernel)

    def __str__(self) -> str:
        return f"{self.name}_{self.inner}"
