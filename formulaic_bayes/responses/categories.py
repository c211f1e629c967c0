"""What an ordinal or a categorical response adds to the binding of any response."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from formulaic_bayes.errors import FormulaError
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.ordinal import Ordinal
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.responses.thresholds import ThresholdTerm
from formulaic_bayes.syntax.nodes import Node
from formulaic_bayes.syntax.terms import written
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.predictors import Terms


class CategoryBinder:
    """Stands between a response's parts and the arguments of its distribution."""

    def __init__(self, family: Categories, outcome: Node, prefix: str) -> None:
        self.family, self.outcome, self.prefix = family, outcome, prefix
        self.thresholds: ThresholdTerm | None = None

    def open_parts(
        self, parts: list[tuple[Part, Terms]], of_thresholds: Terms | None, y: np.ndarray
    ) -> list[tuple[Part, Terms]]:
        """The family's parts, and one for each threshold if `threshold` has a statement."""
        if isinstance(family := self.family, Ordinal):
            ((mu, terms),) = parts
            if of_thresholds:
                self._refuse_unidentified(family, terms, of_thresholds)
                for name in (f"{self.prefix}threshold[{cut}]" for cut in family.cuts):
                    part = Part(name, f"{name}.", mu.link, mu.typical, ("coef",))
                    parts = [*parts, (part, of_thresholds)]
            if any(special.replaces_intercept for _, each in parts for _, special in each.special):
                cause = f"`{family}` has thresholds, and so no intercept to pool."
                raise FormulaError(cause, self.outcome.span, "Write `(1 | subject)`.")
            self.thresholds = term = ThresholdTerm(family, y, self.prefix)
            parts = [(part, replace(x, special=[(term, term), *x.special])) for part, x in parts]
        self.names = [part.name for part, _ in parts]
        return parts

    def _refuse_unidentified(self, family: Ordinal, main: Terms, own: Terms) -> None:
        if family.increasing:
            raise FormulaError(
                f"The thresholds of `{family}` could cross if they had predictors of their own.",
                self.outcome.span,
                "Use `adjacent()` or `sequential()`, whose thresholds need no order.",
            )
        for term in (term for term in own.plain if term and set(term) in map(set, main.plain)):
            cause = f"`{written(term)}` moves every threshold, so it cannot move `mu` too."
            raise FormulaError(cause, term[0].span, "Remove it from the main formula.")

    def arguments(self, builder: Builder, predictors: Mapping[str, Ref]) -> dict[str, Expression]:
        own = tuple(predictors[name] for name in self.names)
        scores = builder.constant(f"{self.prefix}scores", self.family.scores)
        self.asked = builder.constant(f"{self.prefix}asked", self.family.scores[0])
        modelled: dict[str, Expression] = {"mu": call("jnp.stack", own, axis=-1)}
        if self.thresholds:
            modelled = self.thresholds.arguments(*own)
        return modelled | {"scores": scores, "asked": self.asked}
