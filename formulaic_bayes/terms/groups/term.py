"""A group term, bound as one block of effects across all the parts that it feeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, FormulaError, counted
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.labels import Plate
from formulaic_bayes.graph.predictors import Varying
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.nodes import Call, Name, Number
from formulaic_bayes.syntax.terms import INTERCEPT, Group, expand
from formulaic_bayes.terms.base import PredictorTerm, columns_in
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.column_scales import ColumnScales
from formulaic_bayes.terms.grid import Grid
from formulaic_bayes.terms.grouping import GROUPING_CALLS, read_grouping
from formulaic_bayes.terms.groups.centred_priors import Centring, distant_centres
from formulaic_bayes.terms.groups.covariance import Block
from formulaic_bayes.terms.groups.processes import distribution


class _Columns(NamedTuple):
    """Some of a block's terms, which feed one part. `data` is None for an intercept alone.

    `centres` are those of the columns that lie far from zero, and `centred_units` hold there.
    """

    part: Part
    labels: list[str]
    units: np.ndarray
    design: Design
    data: Data | None
    written: str
    centres: np.ndarray
    centred_units: np.ndarray

    def one_by_one(self, builder: Builder) -> list[_Columns]:
        def single(at: int) -> _Columns:
            label, unit = self.labels[at], self.units[[at]]
            with builder.among_rows_of(self.part.response):
                data = builder.rows(label, lambda table: self.design(table)[:, [at]], Need.GROUPS)
            return self._replace(
                labels=[label], units=unit, data=data, centres=np.zeros(1), centred_units=unit
            )

        return [single(at) for at in range(len(self.labels))] if self.data else [self]


class GroupTerm(PredictorTerm):
    def __init__(self, node: Group | Call, table: Table) -> None:
        if isinstance(node, Call):
            # `mm(a, b)` alone is `(1 | mm(a, b))`.
            node = Group(Number(1.0, span=node.span), None, (node,), True, span=node.span)
        match node.grouping:
            case (Call(name) as grouping,) if name in GROUPING_CALLS:
                node = dialects.plain_group(node, grouping)
        self.node = node
        self.layout, self.options = read_grouping(node.grouping, table)
        self.terms = expand(node.effects, table.columns_in)
        self.tie = (node.tie, self.layout.name) if node.tie else None
        if not self.terms or any(isinstance(each, Group) for term in self.terms for each in term):
            remedy = "Write `(1 | g)` for intercepts, or `(1 + x | g)` for slopes too."
            raise FormulaError("These are not effects that can vary.", node.effects.span, remedy)

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        names = self.layout.required(table) + columns_in(self.terms, table)
        if self.options.by and not self.options.levels and not self.layout.weighted:
            names.append(self.options.by)
        return [(name, Need.GROUPS) for name in names]

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        first = uses[0][0]
        for term, _ in uses:
            node = term.node
            if node.grouping != first.node.grouping or node.correlated != first.node.correlated:
                cause = f"Terms tied by `{node.tie}` must have the same grouping and options."
                raise FormulaError(cause, node.span, f"Write it as in `{first.node}`.")
        options, name = first.options, first.layout.name
        # A step that only a dropped row attended is still a step.
        source = builder.whole_table if options.serial else builder.table
        grid = Grid(first.layout, options, first.node.span).learn(source)
        levels = builder.arrays(name, grid, ("index", "weights"), Need.GROUPS)
        builder.grids.append(grid)
        attended = _attended(levels)
        if len(attended) < 2:
            cause = f"`{name}` has {counted(len(attended), 'level')} in the rows used."
            raise DataError(cause, first.node.span, "Effects need two or more; remove the term.")
        weight = _weight(levels, builder.table.counts)
        columns = [term._columns(builder, part, weight) for term, part in uses]
        if first.node.correlated or (options.stationary and not options.var):
            first._add_block(builder, grid, levels, columns)
        else:
            # Unrelated processes share no lag matrix, so each term is a block of its own.
            for each in columns:
                for single in each.one_by_one(builder):
                    first._add_block(builder, grid, levels, [single])
        builder.notes.append(_describe(grid, levels, len(attended), builder.table.counts > 0))

    def _columns(self, builder: Builder, part: Part, weight: float) -> _Columns:
        with builder.among_rows_of(part.response):
            design = Design.learn(self.terms, builder.table)
            data, steps, centres, centred_steps = None, np.ones(1), np.zeros(1), np.ones(1)
            if self.terms != [INTERCEPT]:
                data = builder.rows(f"{self.layout.name}.columns", design, Need.GROUPS)
                scales = ColumnScales.of(data.value, design.has_intercept, builder.table.counts)
                steps = centred_steps = scales.steps(part.link)
                if (centres := distant_centres(scales)).any():
                    centred = ColumnScales.of(scales.matrix - centres, True, scales.counts)
                    centred_steps = centred.steps(part.link)
        labels = [part.prefix + label for _, label in design.names(part.reserved)]
        remedy, span = "Let fewer terms vary.", self.node.span
        limits.enforce(len(labels), limits.EFFECTS_PER_LEVEL, "varying terms", remedy, span)
        shown = f"mm({self.layout.name})" if self.layout.weighted else self.layout.name
        written = f"({self.node.effects} {'|' if self.node.correlated else '||'} {shown})"
        units, centred_units = (part.typical.unit / weight / x for x in (steps, centred_steps))
        return _Columns(part, labels, units, design, data, written, centres, centred_units)

    def _add_block(
        self, builder: Builder, grid: Grid, levels: dict[str, Data], columns: list[_Columns]
    ) -> None:
        options, name = self.options, self.layout.name
        terms = Plate("term", tuple(label for each in columns for label in each.labels))
        processes = (Plate(str(options.varies_with), grid.processes),) if grid.processes else ()
        span, remedy = self.node.span, "Let fewer terms vary, or use fewer lags or series."
        limits.enforce(len(terms) * options.var, limits.VAR_STATE, "terms times lags", remedy, span)
        each_process = len(terms) ** (1 + self.node.correlated) * (1 + options.var)
        size = each_process * max(len(grid.processes), 1)
        limits.enforce(size, limits.GROUP_PARAMETERS, "parameters in a group term", remedy, span)
        units = np.concatenate([each.units for each in columns])
        partial = options.share == "partial"
        block = Block(builder, name, terms, units, self.node.correlated, processes, partial)
        sizes, centring = _standard_sizes(columns), _centring(columns)
        law, written = distribution(block, options, levels, sizes, centring)
        by_level = (levels["fitted"], levels["process"], levels["position"])
        effects = block.effects(grid, law, written, levels["fitted"], by_level=by_level)
        first = 0
        for each in columns:
            term = Varying(effects, levels["index"], levels.get("weights"), each.data, first)
            each.part.add(term, each.written)
            first += len(each.labels)


def _standard_sizes(columns: list[_Columns]) -> np.ndarray:
    """What an effect of 1 is, for priors that were published for unitless outcomes."""
    sizes = (
        each.units / (each.part.typical.unit if each.part.link.unit or each.part.unitless else 2)
        for each in columns
    )
    return np.concatenate(list(sizes))


def _centring(columns: list[_Columns]) -> Centring | None:
    """A part's intercept at zero is that at the centres, less the slopes times the centres."""
    if not (Convention.ROBUST_PRIORS.in_force and any(each.centres.any() for each in columns)):
        return None
    units = np.concatenate([each.centred_units for each in columns])
    uncentre, first = np.eye(len(units)), 0
    for each in columns:
        uncentre[first, first : first + len(each.centres)] -= each.centres
        first += len(each.centres)
    return Centring(uncentre, units)


def _attended(levels: dict[str, Data]) -> np.ndarray:
    index = levels["index"].value
    return np.unique(index[levels["weights"].value != 0] if "weights" in levels else index)


def _weight(levels: dict[str, Data], counts: np.ndarray) -> float:
    """A member row's typical total weight, so that effects follow the weights' units."""
    if "weights" not in levels:
        return 1.0
    totals = np.abs(levels["weights"].value).sum(axis=1)
    return float(np.sqrt(np.average(totals**2, weights=counts * (totals > 0))))


def _describe(grid: Grid, levels: dict[str, Data], attended: int, used: np.ndarray) -> str:
    labels = grid.labels
    facts = [counted(len(labels), "step" if grid.options.serial else "level")]
    if grid.options.serial:
        several = len(grid.runs) > 1
        facts[0] += (
            f" in {len(grid.runs)} series" if several else f" from {labels[0]} to {labels[-1]}"
        )
        if attended < len(labels):
            facts.append(f"{len(labels) - attended:,} attended by no row used")
    if "weights" in levels and (outside := int((~levels["weights"].value[used].any(axis=1)).sum())):
        facts.append(f"{counted(outside, 'row')} with no members")
    return f"{grid.layout.name}: {'; '.join(facts)}."
