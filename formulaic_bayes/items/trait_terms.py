"""A trait as a predictor of a response, alone or in an interaction with columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.graph.expressions import Expression, Operation, Ref
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.items.parameters import Scale
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.syntax.terms import Group, Term, written
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.coefficients import coefficient_prior
from formulaic_bayes.terms.column_scales import ColumnScales


@dataclass(frozen=True)
class TraitTerms:
    """`terms` gives the trait that each term holds."""

    terms: Mapping[Term, Name]

    @classmethod
    def among(cls, terms: Sequence[Term], traits: Sequence[Name]) -> TraitTerms | None:
        found = {}
        for term in terms:
            nodes = (each.effects if isinstance(each, Group) else each for each in term)
            held = [x for node in nodes for x in node.walk() if isinstance(x, Name) and x in traits]
            if len(held) > 1 or (held and held[0] not in term):
                remedy = f"Write `{held[0]}`, or an interaction with columns such as `{held[0]}:x`."
                raise FormulaError("A trait enters a formula linearly.", held[-1].span, remedy)
            if held:
                found[term] = held[0]
        return cls(found) if found else None

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        nodes = (node for term, trait in self.terms.items() for node in term if node != trait)
        return [(name, Need.ALWAYS) for node in nodes for name in variable_columns(node, table)]

    def add(self, builder: Builder, part: Part, scales: Mapping[str, Scale]) -> None:
        """Each trait's slope is a design of its own, in which the trait is a column of ones."""
        for trait in dict.fromkeys(self.terms.values()):
            terms = [term for term, own in self.terms.items() if own == trait]
            design = Design.learn(terms, builder.table.with_columns({trait.name: 1.0}))
            matrix = builder.rows(
                f"{part.prefix}{trait.name}.design", partial(_at_one, design, trait)
            )
            own = (
                ColumnScales.of(matrix.value, False, builder.table.counts).steps(part.link)
                * scales[trait.name].unit
            )
            names = [(part.prefix + a, part.prefix + b) for a, b in design.names(part.reserved)]
            plate, spread = (
                Plate("term", tuple(label for _, label in names)),
                part.typical.unit / own,
            )
            slopes = builder.parameter(
                Report(f"{part.prefix}coef", (plate,), own_names=tuple(names)),
                list(map(coefficient_prior, spread)),
                0,
                0.1 * spread,
                name=f"{part.prefix}{trait.name}.on",
            )
            score: Expression = Ref(f"{trait.name}.score")
            if origin := scales[trait.name].origin:
                # Otherwise the intercept's prior would hold the trait's own regression near zero.
                score = Operation("-", (score, origin))
                builder.notes.append(f"As a predictor, {trait} is measured from its average.")
            term = Operation("*", (Operation("@", (matrix, slopes)), score))
            part.add(term, " + ".join(map(written, terms)))


def _at_one(design: Design, trait: Name, table: Table) -> np.ndarray:
    return design(table.with_columns({trait.name: 1.0}))
