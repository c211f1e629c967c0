"""The levels that carry effects, in order, and each table's rows placed among them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data import steps
from formulaic_bayes.data.levels import Coded, is_ordered, lookalikes, spelling
from formulaic_bayes.data.memberships import Layout, Members
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, Span, listing, warn
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.grouping import Options


@dataclass(frozen=True)
class Fact:
    """A column's value for each level, and the order of those values."""

    of: Mapping[str, str]
    values: tuple[str, ...]
    ordered: bool


@dataclass(frozen=True)
class Grid:
    """`runs` holds each series' levels in order; effects with no order form a single run."""

    layout: Layout
    options: Options
    span: Span
    runs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    facts: Mapping[Name, Fact] = field(default_factory=dict)

    def learn(self, table: Table) -> Grid:
        members = self.layout(table)
        if not len(members.rows):
            cause = f"No row belongs to any level of `{self.layout.name}`."
            raise DataError(cause, self.span, "Check the memberships, and any `on=` key.")
        grid = replace(self._extended(table, members), layout=self.layout.learned(table))
        if pair := lookalikes(grid.labels, spelling):
            warn(
                f"`{self.layout.name}` has both `{pair[0]}` and `{pair[1]}`, "
                "which are taken as different levels.",
                DataWarning,
            )
        return grid

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for run in self.runs.values() for label in run)

    @property
    def processes(self) -> tuple[str, ...]:
        """The values of the column that splits the process parameters."""
        column = self.options.varies_with
        if column is None:
            return ()
        present = set(self._process_of_levels())
        return tuple(value for value in self.facts[column].values if value in present)

    def __call__(self, table: Table) -> dict[str, np.ndarray]:
        """Memberships by row, and by level its place in the fit, its process and its position."""
        scenario, series = table.members.get(self.layout.name), self.options.series
        members = scenario or self.layout(table)
        members = replace(members, levels=members.levels.respelt(self.labels, self.span))
        if (
            not scenario
            and series
            and series in self.facts
            and series.name in table
            and not self.options.levels
        ):
            # A fitted level's name under another series is not that level.
            self._fact(series, table, members.levels, members.rows, [])
        used = {members.levels.labels[code] for code in np.unique(members.levels.codes)}
        grid = self if used <= set(self.labels) else self._extended(table, members)
        codes = members.levels.in_terms_of(grid.labels).codes
        process = np.zeros(len(grid.labels), dtype=np.int32)
        if self.processes:
            wanted = Coded(np.arange(len(process)), grid._process_of_levels())
            process = wanted.in_terms_of(self.processes).codes
            if (process < 0).any():
                new = wanted.labels[process.argmin()]
                cause = f"`{self.options.varies_with}` has the new value `{new}`."
                raise DataError(
                    cause, self.span, f"The fitted ones are: {listing(self.processes)}."
                )
        arrays = {
            "index": codes,
            "fitted": Coded(np.arange(len(process)), grid.labels).in_terms_of(self.labels).codes,
            "process": process,
            "position": np.concatenate([np.arange(len(run)) for run in grid.runs.values()]),
        }
        if self.layout.weighted:
            arrays["index"], arrays["weights"] = members.padded(codes, len(table))
        return arrays

    def _process_of_levels(self) -> tuple[str, ...]:
        """A step that nobody attended belongs with the step before it."""
        assert self.options.varies_with is not None
        known = pd.Series(self.labels).map(self.facts[self.options.varies_with].of)
        return tuple(known.ffill())

    def _extended(self, table: Table, members: Members) -> Grid:
        """This grid with the table's further levels."""
        options = self.options
        present = np.isin(np.arange(len(members.levels.labels)), members.levels.codes)
        declared = members.ordered and options.serial
        found = [
            name
            for name, used in zip(members.levels.labels, present, strict=True)
            if used or declared
        ]
        source, owners, rows, ordered = table, members.levels, members.rows, members.ordered
        if options.levels:
            source = table.side_table(options.levels)
            (owners, ordered), rows = self._keys(source, found), np.arange(len(source))
            found = list(owners.labels) if options.serial else found
        columns = [options.varies_with]
        if options.serial:
            columns += [options.series, None if self._is_sorted(source) else options.order]
        facts = {name: self._fact(name, source, owners, rows, found) for name in columns if name}
        grid = replace(self, facts=facts)
        labels = list(dict.fromkeys([*self.labels, *found]))
        if not options.serial:
            return replace(grid, runs={"": tuple(labels)})
        limits.enforce(len(labels), limits.STEPS, "steps", "Use coarser steps.", self.span)
        return replace(grid, runs=grid._runs(labels, ordered))

    def _is_sorted(self, source: Table) -> bool:
        order = self.options.order
        return order is not None and order.name == "sorted" and "sorted" not in source

    def _keys(self, source: Table, needed: list[str]) -> tuple[Coded, bool]:
        """The levels table's column of levels: the one named like the grouping, else the first."""
        name = self.layout.name if self.layout.name in source else source.frame.columns[0]
        keys = source.column(Name(name, span=self.span))
        coded = Coded.of(keys, self.span)
        if unlisted := {*self.labels, *needed}.difference(coded.labels):
            coded = coded.respelt(sorted(unlisted), self.span)
        cause = f"`{name}` must name each level once"
        repeated = pd.Series(coded.codes).duplicated() | (coded.codes < 0)
        source.refuse(repeated, keys, cause, self.span, "Keep one row for each level.")
        listed = set(coded.labels)
        if absent := [label for label in needed if label not in listed]:
            cause = f"Column `{name}` of {source.title} lacks the levels {listing(absent, 5)}."
            raise DataError(cause, self.span, "Add a row for each.")
        return coded, is_ordered(keys)

    def _fact(
        self, name: Name, source: Table, owners: Coded, rows: np.ndarray, needed: list[str]
    ) -> Fact:
        """A column's value for each level, which all of the level's rows must agree on."""
        column = source.column(name)
        earlier = self.facts.get(name, Fact({}, (), is_ordered(column)))
        coded = Coded.of(column, name.span, keep_unused=True).respelt(earlier.values, name.span)
        pairs = np.unique(np.column_stack([owners.codes, coded.codes[rows]]), axis=0)
        value_of = dict(earlier.of)
        for owner, code in pairs[pairs[:, 1] >= 0].tolist():
            level, value = owners.labels[owner], coded.labels[code]
            if value_of.setdefault(level, value) != value:
                raise DataError(
                    f"`{name}` must be constant within a level of `{self.layout.name}`, but level "
                    f"`{level}` has both `{value_of[level]}` and `{value}`.",
                    name.span,
                    "Give each level a name of its own, as `gr(group:session)` does, or read the "
                    "column from a table with one row a level, through `levels=`.",
                )
        if unknown := [level for level in needed if level not in value_of]:
            cause = f"`{name}` has no value for the levels {listing(unknown, 5)}."
            raise DataError(cause, name.span, "Fill it in, or pass a `levels=` table.")
        return Fact(
            value_of, tuple(dict.fromkeys([*earlier.values, *coded.labels])), earlier.ordered
        )

    def _runs(self, labels: list[str], ordered: bool) -> dict[str, tuple[str, ...]]:
        series = self.facts[self.options.series] if self.options.series else Fact({}, ("",), False)
        fitted_in = {label: name for name, run in self.runs.items() for label in run}
        members: dict[str, list[str]] = {name: [] for name in series.values}
        for label in labels:
            members[fitted_in.get(label, series.of.get(label, ""))].append(label)
        runs, taken = {}, set(labels)
        for name, run in members.items():
            if not run:
                continue
            runs[name] = tuple(self._in_order(run, taken, ordered))
            taken.update(runs[name])
            fitted = self.runs.get(name, ())
            if runs[name][: len(fitted)] != fitted:
                early = next(label for label in runs[name] if label not in fitted_in)
                cause = f"The new level `{early}` is not after the fitted ones."
                raise DataError(cause, self.span, 'Use later levels, or `groups="zero"`.')
        return runs

    def _in_order(self, run: list[str], taken: set[str], ordered: bool) -> list[str]:
        order = self.options.order
        if order and order in self.facts:
            places = self.facts[order]
            in_use = list(dict.fromkeys(places.of[label] for label in run))
            ranked = places.values if places.ordered else steps.in_sequence(in_use, order.span)
            return steps.by_rank(run, places.of, ranked, order.span)
        if order:
            return sorted(run, key=steps.natural_key)
        if ordered:
            return run
        return steps.with_gaps_filled(steps.in_sequence(run, self.span), taken, self.span)
