from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import numpy as np

from formulaic_bayes.data.missing_codes import refuse_missing_codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, is_factor_call, learn
from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.families.base import register_family
from formulaic_bayes.families.categories import Softmax
from formulaic_bayes.families.links import LINKS, Array, Link, Linked, Typical
from formulaic_bayes.families.stand_ins import Given, StandIn
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Keyword, Node

_RESERVED_KINDS = ("mean", "response", "log_likelihood")


@register_family
class Categorical(Softmax):
    """Each category but the first has a part of its name: its log odds against the first."""

    name = "categorical"
    links = ("logit",)
    vectors = ("mu", "scores")
    reference: Node | None = None

    @classmethod
    def read(cls, node: Call) -> Self:
        arguments = Arguments(node, ["link"], ["ref", "refcat"])
        family = cls(arguments.choice("link", cls.links))
        family.reference = arguments.get("ref") or arguments.get("refcat")
        return family

    def learn_levels(self, node: Node, table: Table) -> tuple[str, ...]:
        refuse_missing_codes(node, table, "nominal", f"write `C({node})`")
        levels = super().learn_levels(node, table)
        declared = categories(node, table, keep_unused=True).labels
        is_chosen = self.reference or is_factor_call(node)
        if levels and not is_chosen and (first := declared[0]) not in levels:
            # Moving to the next would change what every coefficient means.
            cause = f"Nobody chose `{first}`, the first category of `{node}` and so its reference."
            raise DataError(cause, node.span, f'Write `categorical(ref="{levels[0]}")`.')
        if self.reference:
            chosen = Keyword("ref", self.reference, span=self.reference.span)
            node = Call("C", (node, chosen), span=node.span)
        if len(levels) > 1 and is_factor_call(node):
            return getattr(learn(node, table), "levels", levels)
        return levels

    @property
    def parts(self) -> Mapping[str, Link]:
        return dict.fromkeys(self.levels[1:], LINKS["identity"])

    @property
    def collectives(self) -> Mapping[str, tuple[str, ...]]:
        return {} if "mu" in self.parts else {"mu": tuple(self.parts)}

    @property
    def kinds(self) -> dict[str, float | None]:
        """Like any part, a category's is predicted on its natural scale."""
        by_name = zip(self.levels, self.scores, strict=True)
        return {name: x for name, x in by_name if name not in _RESERVED_KINDS} | super().kinds

    def typical(self, part: str, y: np.ndarray) -> Typical:
        own, first = (np.sum(y == self.scores[at]) + 0.5 for at in (self.levels.index(part), 0))
        return Typical(float(np.log(own / first)), 1.0)

    def stand_in(self, part: str, y: np.ndarray, counts: np.ndarray, given: Given) -> StandIn:
        place = np.argmax(y[:, None] == self.scores, axis=1)
        is_own = place == self.levels.index(part)
        return StandIn.of_shares(1.0 * is_own, counts * (is_own | (place == 0)), self.link)

    def describe(self) -> str:
        return f"{listing(self.levels[1:])}, each as log odds against `{self.levels[0]}`"

    def log_odds(self, mu: Linked) -> Array:
        return mu.value
