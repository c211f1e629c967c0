"""The `=~` statements of a program: traits, their items, and their uses as predictors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.long import Long
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, DataWarning, FormulaError, counted, listing, warn
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.items.answers import add_items
from formulaic_bayes.items.scores import add_traits
from formulaic_bayes.items.sections import Section
from formulaic_bayes.items.statement import long_layout, read_sections
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.items.trait_terms import TraitTerm
from formulaic_bayes.items.types.base import add_bank
from formulaic_bayes.responses.binder import Binder, Layout, Scope
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.arguments import column
from formulaic_bayes.syntax.nodes import Name, PriorStatement, Relation
from formulaic_bayes.terms.builder import Builder, Need, OwnRows, Part
from formulaic_bayes.terms.predictors import Terms


@dataclass(frozen=True)
class ByPerson(Layout):
    """A row for each person and a column for each item, though the user's table be `long`."""

    items: tuple[str, ...]
    long: Long | None

    def has_answers(self, table: Table) -> bool:
        return any(
            name in table for name in (*self.items, *([self.long.item.name] if self.long else []))
        )

    def as_given(self, table: Table, given: Table) -> Table:
        return self.long.narrowed(table, given) if self.long else table

    def read(self, table: Table, needed: list[Name]) -> Table:
        """A new table with a row for each person, in which an absent item is unanswered."""
        long = self.long
        if long and long.item.name in table:
            return long.widened(table, needed)
        absent = [name for name in self.items if name not in table]
        if 0 < len(absent) < len(self.items):
            cause = f"There is no column for {listing(absent, 8)} in {table.title}"
            warn(f"{cause}, so nobody is taken to have answered those.", DataWarning)
        return table.with_columns(dict.fromkeys(absent, np.nan))


def read_traits(scope: Scope) -> list[Binder]:
    statements = scope.take("=~")
    return [MeasurementBinder(statements, scope)] if statements else []


class MeasurementBinder(Binder):
    """All the traits at once, since they are correlated. Each row of the table is a person."""

    rows: OwnRows
    stage = 1

    def __init__(self, statements: list[Relation], scope: Scope) -> None:
        sections: dict[Name, list[Section]] = {}
        for each in statements:
            read = read_sections(each.right, scope.table)
            sections.setdefault(column(each.left), []).extend(read)
        everything = [section for each in sections.values() for section in each]
        self.names, self.priors = list(sections), scope.program.of_kind(PriorStatement)
        self._check_names(everything, scope.unread)
        long, table = long_layout(everything, scope.table), scope.table
        scope.layout = ByPerson(tuple(self.items), long)
        if long:
            sides = [x for y in scope.unread if y.operator == "~" for x in (y.left, y.right)]
            used = [x for side in sides for x in side.walk() if isinstance(x, Name)]
            used += [x for y in everything if y.dif for x in variable_columns(y.dif, table)]
            scope.table = long.widened(table, used)
        self.traits = [
            TraitBinder(name, own, [each.right for each in scope.take("~", name)], scope)
            for name, own in sections.items()
        ]
        scope.unknowns |= {each.node: partial(TraitTerm, each) for each in self.traits}
        self.rows = OwnRows(self.traits[0].name)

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

    def shared(self, table: Table) -> list[tuple[Name, Need]]:
        return [each for trait in self.traits for each in trait.required(table)]

    def open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        return [part for trait in self.traits if (part := trait.open(builder, self.priors))]

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> list[Response]:
        responses, scores = [], add_traits(builder, self.traits, predictors)
        for trait, score in zip(self.traits, scores, strict=True):
            for other in (each for each in earlier if each.rows.sequencing):
                _refuse_answers_by_subject(trait, other.runs(builder.table))
            for columns, recipes in trait.layouts:
                bank = add_bank(builder, columns, trait.scale, score, trait.is_signed)
                responses += add_items(builder, bank, score, columns, recipes, self.rows)
        answered = np.array([~np.isnan(each.outcome(builder.table)) for each in responses])
        facts = [counted(len(responses), "item"), f"{1 - answered.mean():.1%} of answers missing"]
        if silent := int((~answered.any(axis=0)).sum()):
            facts.append(f"{counted(silent, 'person')} with no answers")
        builder.notes.append(f"{'; '.join(facts)}.")
        return responses


def _refuse_answers_by_subject(trait: TraitBinder, runs: np.ndarray) -> None:
    """Among trials, a subject's answers must count once, and say nothing of the other rows."""
    items = [each.item for _, recipes in trait.layouts for each in recipes]
    by_run = pd.DataFrame({at: item.y for at, item in enumerate(items)}).groupby(runs)
    counts, kinds = by_run.count().max(), by_run.nunique().max()
    if trait.uses and (kinds == 1).all():
        raise DataError(
            f"`{trait.node}` has a value for each row, but its answers are by subject, so it "
            "cannot predict a response on each trial.",
            trait.node.span,
            "Fit the items to a table with a row for each subject, and merge `fit.scores()` into "
            "the trials as a column.",
        )
    for item in compress(items, (counts > 1) & (kinds == 1)):
        raise DataError(
            f"`{item.name}` is the same on all of a subject's trials, so one answer would count "
            "once for each trial.",
            item.listed.node.span,
            "Keep each subject's answers on one of their rows, and empty the rest, as by "
            '`data[items] = data[items].mask(data.duplicated("subject"), axis=0)`.',
        )
