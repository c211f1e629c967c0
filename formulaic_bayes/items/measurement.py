"""The `=~` statements of a program: traits, their items, and their uses as predictors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.long import Long
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataWarning, FormulaError, counted, listing, warn
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.items.answers import add_items
from formulaic_bayes.items.banks import add_bank
from formulaic_bayes.items.columns import Column
from formulaic_bayes.items.parameters import Unknowns
from formulaic_bayes.items.scores import Spread, add_traits
from formulaic_bayes.items.statement import Section, long_layout, read_sections
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.items.trait_terms import TraitTerms
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.statements import ResponseStatement
from formulaic_bayes.syntax.arguments import column
from formulaic_bayes.syntax.nodes import Name, PriorStatement, Program, Relation
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.predictors import Terms


@dataclass(frozen=True)
class Measurement:
    """What results need to know of the items. `columns` has each bank's, by its node's name."""

    columns: Mapping[str, list[Column]]
    items: tuple[str, ...]
    long: Long | None

    def is_in(self, table: Table) -> bool:
        return any(
            name in table for name in (*self.items, *([self.long.item.name] if self.long else []))
        )

    def by_person(self, table: Table, needed: list[Name]) -> Table:
        """A new table with a row for each person, in which an absent item is unanswered."""
        long = self.long
        if long and long.item.name in table:
            return long.widened(table, needed)
        absent = [name for name in self.items if name not in table]
        if 0 < len(absent) < len(self.items):
            cause = f"There is no column for {listing(absent, 8)} in {table.title}"
            warn(f"{cause}, so nobody is taken to have answered those.", DataWarning)
        return table.with_columns(dict.fromkeys(absent, np.nan))


class MeasurementBinder:
    """`table` has a row for each person, and `formulas` holds the statements about other things."""

    def __init__(self, program: Program, formulas: list[Relation], table: Table) -> None:
        sections: dict[Name, list[Section]] = {}
        for each in (x for x in formulas if x.operator == "=~"):
            sections.setdefault(column(each.left), []).extend(read_sections(each.right, table))
        everything = [section for each in sections.values() for section in each]
        self.names, self.priors = list(sections), program.of_kind(PriorStatement)
        self.formulas = [each for each in formulas if each.left not in self.names]
        self._check_names(everything, program.of_kind(Relation))
        self.long = long_layout(everything, table)
        if self.long:
            sides = [
                x for each in formulas if each.operator == "~" for x in (each.left, each.right)
            ]
            used = [x for side in sides for x in side.walk() if isinstance(x, Name)]
            used += [
                x for each in everything if each.dif for x in variable_columns(each.dif, table)
            ]
            table = self.long.widened(table, used)
        self.table, self.traits = table, []
        for name, own in sections.items():
            regression = [x.right for x in formulas if x.left == name and x.operator == "~"]
            self.traits.append(TraitBinder(name, own, regression, table))
        self._uses: dict[tuple[str, str], TraitTerms] = {}

    def _check_names(self, sections: list[Section], formulas: list[Relation]) -> None:
        limits.enforce(len(self.names), limits.TRAITS, "traits", "Fit them in smaller sets.")
        self.items: dict[str, None] = {}
        for item in (each for section in sections for each in section.listed):
            if item.name in self.items or item.name in map(str, self.names):
                cause = f"`{item.name}` is already a trait or an item."
                raise FormulaError(cause, item.node.span, "An item is listed once, for one trait.")
            self.items[item.name] = None
        limits.enforce(len(self.items), limits.ITEMS, "items", "Fit them in smaller sets.")
        for each in formulas:
            is_about_a_trait = each.left in self.names
            if each.operator == "~~" and is_about_a_trait:
                raise FormulaError("Traits are correlated already.", each.span, "Remove this.")
            if (
                each.operator == "~"
                and isinstance(each.left, Name)
                and each.left.name in self.items
            ):
                cause = f"`{each.left}` is an item, so it cannot be a response too."
                raise FormulaError(cause, each.left.span, "To let it differ by group, use `dif=`.")
            for node in each.right.walk() if is_about_a_trait and each.operator == "~" else ():
                if node in self.names:
                    cause = "A trait cannot be regressed on a trait."
                    raise FormulaError(cause, node.span, "Remove it: the traits are correlated.")

    def take_uses(self, statements: list[ResponseStatement]) -> None:
        """Take the terms that hold a trait out of the responses' statements, to be added later."""
        for statement in statements:
            for name, terms in statement.terms.items():
                if uses := TraitTerms.among(terms, self.names):
                    self._uses[statement.name, name] = uses
                    statement.terms[name] = [each for each in terms if each not in uses.terms]

    def required(self) -> list[tuple[Name, Need]]:
        found = [each for trait in self.traits for each in trait.required(self.table)]
        return found + [each for use in self._uses.values() for each in use.required(self.table)]

    def open_parts(self, builder: Builder) -> list[tuple[Part, Terms]]:
        return [part for trait in self.traits if (part := trait.open(builder, self.priors))]

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref]
    ) -> tuple[list[Response], Measurement]:
        spreads = [
            Spread(
                x.name,
                x.sd,
                x.scale.unit,
                x.is_skewed,
                predictors.get(f"{x.name}.mean"),
                x.scale.origin,
                x.scale.rough.score,
                [(each,) for each in x.groups.values() if Convention.DIF_FREES_VARIANCES.in_force],
            )
            for x in self.traits
        ]
        responses, by_bank = [], {}
        for trait, score in zip(self.traits, add_traits(builder, spreads), strict=True):
            for columns, recipes in trait.layouts:
                bank = add_bank(Unknowns(builder, columns, trait.scale), score, trait.is_signed)
                responses += add_items(builder, bank, score, columns, recipes)
                by_bank[bank.name] = columns
        answered = np.array([~np.isnan(each.outcome(builder.table)) for each in responses])
        facts = [counted(len(responses), "item"), f"{1 - answered.mean():.1%} of answers missing"]
        if silent := int((~answered.any(axis=0)).sum()):
            facts.append(f"{counted(silent, 'person')} with no answers")
        builder.notes.append(f"{'; '.join(facts)}.")
        return responses, Measurement(by_bank, tuple(self.items), self.long)

    def add_uses(
        self, builder: Builder, statement: ResponseStatement, parts: Sequence[Part]
    ) -> None:
        scales = {each.name: each.scale for each in self.traits}
        for name, part in zip(statement.terms, parts, strict=True):
            if uses := self._uses.get((statement.name, name)):
                uses.add(builder, part, scales)
