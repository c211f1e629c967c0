"""The measurement model: all the `=~` statements, bound to a table with a row for each person."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, DataWarning, FormulaError, counted, listing, warn
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.items.answers import add_items
from formulaic_bayes.items.long_tables import Long
from formulaic_bayes.items.statement import Section, long_layout, read_section
from formulaic_bayes.items.structural_model import TraitTerm, add_traits
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.items.types.base import ITEM_TYPES
from formulaic_bayes.responses.binder import Binder, Layout, Scope
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.arguments import column
from formulaic_bayes.syntax.nodes import Dot, Name, Relation, operands
from formulaic_bayes.terms.builder import Builder, Need, OwnRows, Part
from formulaic_bayes.terms.predictors import Terms


@dataclass(frozen=True)
class ByPerson(Layout):
    """A row for each person and a column for each item, though the user's table be `long`."""

    items: tuple[str, ...]
    long: Long | None

    def has_answers(self, table: Table) -> bool:
        is_long = self.long is not None and self.long.item.name in table
        return is_long or any(name in table for name in self.items)

    def as_given(self, table: Table, given: Table, changed: Collection[str]) -> Table:
        return self.long.narrowed(table, given, changed) if self.long else table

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
            # A trait's statements add up, so `.`, for the items so far, adds nothing.
            calls = [x for x in operands(each.right, "+") if not isinstance(x, Dot)]
            read = [read_section(x, ITEM_TYPES, scope.table) for x in calls]
            sections.setdefault(column(each.left), []).extend(read)
        everything = [section for each in sections.values() for section in each]
        items = _item_names(list(sections), everything)
        _refuse_misuse(list(sections), items, scope.unread)
        long, table = long_layout(everything, scope.table), scope.table
        scope.layout = ByPerson(tuple(items), long)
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

    def shared(self, table: Table) -> list[tuple[Name, Need]]:
        return [each for trait in self.traits for each in trait.required(table)]

    def open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        return [part for trait in self.traits if (part := trait.open(builder))]

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> list[Response]:
        responses, scores = [], add_traits(builder, self.traits, predictors)
        for trait, score in zip(self.traits, scores, strict=True):
            for other in (each for each in earlier if each.rows.sequencing):
                _refuse_answers_by_subject(trait, other.runs(builder.table))
            for section, columns in zip(trait.sections, trait.banks, strict=True):
                bank = ITEM_TYPES[section.kind.name](builder, columns, trait.scale).add_bank(score)
                responses += add_items(builder, bank, score, columns, self.rows)
        answered = np.array([~np.isnan(each.outcome(builder.table)) for each in responses])
        facts = [counted(len(responses), "item"), f"{1 - answered.mean():.1%} of answers missing"]
        if silent := int((~answered.any(axis=0)).sum()):
            facts.append(f"{counted(silent, 'person')} with no answers")
        builder.notes.append(f"{'; '.join(facts)}.")
        return responses


def _item_names(traits: list[Name], sections: list[Section]) -> dict[str, None]:
    limits.enforce(len(traits), limits.TRAITS, "traits", "Fit them in smaller sets.")
    names: dict[str, None] = {}
    for item in (each for section in sections for each in section.listed):
        if item.name in names or item.name in map(str, traits):
            cause = f"`{item.name}` is already a trait or an item."
            raise FormulaError(cause, item.node.span, "An item is listed once, for one trait.")
        names[item.name] = None
    limits.enforce(len(names), limits.ITEMS, "items", "Fit them in smaller sets.")
    return names


def _refuse_misuse(traits: list[Name], items: Collection[str], others: list[Relation]) -> None:
    for each in others:
        if each.operator == "~" and isinstance(each.left, Name) and each.left.name in items:
            cause = f"`{each.left}` is an item, so it cannot be a response too."
            raise FormulaError(cause, each.left.span, "To let it differ by group, use `dif=`.")
    for each in (x for x in others if x.left in traits):
        if each.operator == "~~":
            raise FormulaError("Traits are correlated already.", each.span, "Remove this.")
        for node in (x for x in each.right.walk() if x in traits):
            cause = "A trait cannot be regressed on a trait."
            raise FormulaError(cause, node.span, "Remove it: the traits are correlated.")


def _refuse_answers_by_subject(trait: TraitBinder, runs: np.ndarray) -> None:
    """Among trials, a subject's answers must count once, and say nothing of the other rows."""
    by_run = pd.DataFrame({at: item.y for at, item in enumerate(trait.items)}).groupby(runs)
    counts, kinds = by_run.count().max(), by_run.nunique().max()
    if trait.uses and (kinds == 1).all():
        raise DataError(
            f"`{trait.node}` has a value for each row, but its answers are by subject, so it "
            "cannot predict a response on each trial.",
            trait.node.span,
            "Fit the items to a table with a row for each subject, and merge `fit.scores()` into "
            "the trials as a column.",
        )
    for item in compress(trait.items, (counts > 1) & (kinds == 1)):
        raise DataError(
            f"`{item.name}` is the same on all of a subject's trials, so one answer would count "
            "once for each trial.",
            item.listed.node.span,
            "Keep each subject's answers on one of their rows, and empty the rest, as by "
            '`data[items] = data[items].mask(data.duplicated("subject"), axis=0)`.',
        )
