"""What `hurdle` and `zero_inflated` share: a gate for zeros, in front of another family."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from formulaic_bayes.errors import FormulaError, listing
from formulaic_bayes.families.base import FAMILIES, Auxiliary, Family, read_family
from formulaic_bayes.families.links import PROBABILITY_LINKS, Array, Link, Linked, Typical
from formulaic_bayes.families.stand_ins import Given, StandIn
from formulaic_bayes.families.tails import Tails, log_between
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.lazy import jnp
from formulaic_bayes.syntax.arguments import Arguments, word
from formulaic_bayes.syntax.nodes import Call, Name


class TwoPart(Family):
    """The inner family's `mu` becomes the part `amount`."""

    gate: ClassVar[str]
    otherwise: ClassVar[str] = ""
    links = PROBABILITY_LINKS
    gates_zeros = True

    def __init__(self, inner: Family, link: str | None = None) -> None:
        super().__init__(link)
        self.inner = inner
        self.auxiliary_names = inner.auxiliary_names
        self.additions = tuple(name for name in inner.additions if name == "trials")
        own = inner.support
        has_zero = own.holds(np.zeros(1)).all()
        self.support = replace(
            own,
            described=own.described if has_zero else f"zeros and {own.described}",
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
        remedy = (
            f"Write `{cls.name}(link, family)`, with one of: {listing(choices)}.{cls.otherwise}"
        )
        if family is None:
            raise FormulaError(f"`{cls.name}` needs a family for its amounts.", node.span, remedy)
        inner = read_family(family)
        if not cls.accepts(type(inner)):
            raise FormulaError(f"`{cls.name}` cannot wrap `{inner}`.", family.span, remedy)
        return cls(inner, word(link, cls.offered_links(), "The link") if link else None)

    def takes(self, addition: str) -> bool:
        return addition != "se" and self.inner.takes(addition)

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

    def stand_in(self, part: str, y: np.ndarray, counts: np.ndarray, given: Given) -> StandIn:
        if part == self.gate:
            return StandIn.of_shares(1.0 * (y == 0), counts, self.link)
        return self.inner.stand_in("mu", y, counts * (y != 0), given)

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

    @abstractmethod
    def log_shares(self, /, *args: Any, **parameters: Any) -> tuple[Array, Array]:
        """log P(y = 0), and the log of the factor on the inner family's density elsewhere."""

    def _of_inner(self, amount: Linked, **rest: Linked) -> dict[str, Linked]:
        del rest[self.gate]
        return {"mu": amount, **rest}

    def tails(self, y: Array, /, **parameters: Linked) -> Tails:
        inner = self._of_inner(**parameters)
        log_zero, log_factor = self.log_shares(**parameters)
        below, above = at = self.inner.tails(y, **inner)
        if self.inner.support.discrete:
            at_zero = self.inner.tails(jnp.zeros(()), **inner)
            below, above = log_between(at_zero, at), jnp.where(y < 0, at_zero.above, above)
        below, above = log_factor + below, log_factor + above
        return Tails(jnp.logaddexp(below, log_zero), above).where(
            y >= 0, Tails(below, jnp.logaddexp(above, log_zero))
        )

    def mean_within(self, start: Array, end: Array, /, **parameters: Linked) -> Array:
        """Zeros add nothing, so this is the inner family's mean there, rescaled."""
        inner = self._of_inner(**parameters)
        of_inner = log_between(self.inner.tails(start, **inner), self.inner.tails(end, **inner))
        of_whole = log_between(self.tails(start, **parameters), self.tails(end, **parameters))
        share = jnp.exp(self.log_shares(**parameters)[1] + of_inner - of_whole)
        return jnp.where(share > 0, share * self.inner.mean_within(start, end, **inner), 0)

    @property
    def kernel(self) -> Expression:
        return call("families.distribution.family", self.name, self.inner.kernel)

    def __str__(self) -> str:
        return f"{self.name}_{self.inner}"
