"""`pool(subject)`: each unit's value of a parameter, drawn from a population.

On the link scale, a unit's value is its population's centre, plus its covariates' share, plus an
effect. The centre takes the intercept's place, and is reported on the parameter's own scale.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from formulaic_bayes.data.memberships import Single
from formulaic_bayes.data.sequences import combinations
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor
from formulaic_bayes.errors import FormulaError, counted, listing
from formulaic_bayes.families.links import Stretch
from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.latent import BlockPrior
from formulaic_bayes.graph.nodes import Derived, Doubt
from formulaic_bayes.graph.predictors import Varying
from formulaic_bayes.graph.priors import INF, Prior, default
from formulaic_bayes.syntax.arguments import Arguments, column
from formulaic_bayes.syntax.nodes import Call, Name, operands
from formulaic_bayes.terms.base import PredictorTerm, columns_in
from formulaic_bayes.terms.builder import Builder, Need, Part, Pooled
from formulaic_bayes.terms.coefficients import add_slopes, coefficient_prior
from formulaic_bayes.terms.grid import Grid
from formulaic_bayes.terms.grouping import Options
from formulaic_bayes.terms.groups.covariance import Block, departures, from_sds, independent

# A wider prior on a log scale would let a rare draw overflow the population's mean.
_LOG_WIDTH = 1.5
# A cap binds if this share of the values lies within this share of the range from it.
_CROWDED_SHARE, _CROWDED_RANGE = 0.25, 0.05


@dataclass(frozen=True)
class _Units:
    """`levels` is the grid's data, and `group` each row's population among those of `plates`."""

    grid: Grid
    levels: Mapping[str, Data]
    plates: tuple[Plate, ...]
    group: Data


class _Population(NamedTuple):
    """A part's centres on its link scale, its spreads, and each unit's share from covariates."""

    scale: Expression
    centre: Expression
    spread: Ref
    shift: Expression


class Pool(PredictorTerm):
    replaces_intercept = True

    def __init__(self, node: Call, table: Table) -> None:
        self.node = self.tie = node
        arguments = Arguments(node, ["unit"], ["by", "dist", "cor"])
        *above, unit = operands(arguments["unit"], "/")
        if len(above) + ("by" in arguments) > 1:
            remedy = "Write `pool(subject, by=group)` or `pool(group/subject)`."
            raise FormulaError("`pool` takes one column of groups.", node.span, remedy)
        self.above = tuple(map(column, above))
        self.own = tuple(map(column, operands(unit, ":")))
        self.by = self.above[0] if above else arguments.column("by")
        self.is_beta = arguments.choice("dist", ("normal", "gaussian", "beta")) == "beta"
        self.correlated = arguments.flag("cor", not self.is_beta)
        if self.correlated and self.is_beta:
            cause = "`dist=beta` draws each parameter independently."
            raise FormulaError(cause, arguments["cor"].span, "Remove `cor` or `dist`.")

    @property
    def units(self) -> tuple[Name, ...]:
        """The columns that tell one unit from another."""
        return (*self.above, *self.own)

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        by = [(self.by, Need.ALWAYS)] if self.by else []
        return by + [(name, Need.GROUPS) for name in self.own]

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        pool, parts = uses[0][0], [part for _, part in uses]
        units = pool._place_units(builder)
        populations = [pool._add_population(builder, part, units) for part in parts]
        name, process = units.grid.layout.name, units.levels["process"]
        terms = Plate("term", tuple(part.name for part in parts))
        separate = () if pool.above else units.plates
        block = Block(builder, name, terms, np.ones(len(parts)), pool.correlated, separate, False)
        _, centres, spreads, shifts = zip(*populations, strict=True)
        if pool.is_beta:
            kernel = call("terms.pooling.populations.LogitBeta", centres, spreads, shifts, process)
            law = BlockPrior(kernel, is_normal=False)
            written = "beta(mean * spread, (1 - mean) * spread), as departures from logit(mean)"
        else:
            sds = call("jnp.stack", spreads, axis=-1)
            law, written = independent(block, from_sds(block, sds, 2), process), "normal(0, spread)"
        written += f", for each {pool.by}" if separate else ""
        effects = block.effects(units.grid, law, written, units.levels["fitted"])
        level = Plate("level", units.grid.labels)
        for at, part in enumerate(parts):
            scale, centre, _, shift = populations[at]
            part.add(Varying(effects, units.levels["index"], None, None, at), str(pool.node))
            linked = call("terms.pooling.populations.of_units", centre, process, shift, effects, at)
            report = Report(f"{part.name}.value", (level,), per_unit=True)
            value = builder.derived(report, natural(scale, linked), doubt=_crowding(part))
            covariates = tuple(columns_in(part.covariates, builder.table))
            builder.pools.append(Pooled(part.name, value.name, units.grid, covariates))

    def _place_units(self, builder: Builder) -> _Units:
        table = builder.table
        # Units keep their own labels unless those are reused in several groups.
        is_reused = combinations(table, self.units).max() > combinations(table, self.own).max()
        layout = Single(self.units if is_reused else self.own)
        grid = Grid(layout, Options(by=self.by), self.node.span).learn(table)
        builder.grids.append(grid)
        levels = builder.arrays(layout.name, grid, ("index",), Need.GROUPS)
        described = counted(len(grid.labels), "level")
        if self.by is None:
            group = builder.rows("population", lambda table: np.zeros(len(table), dtype=np.int32))
        else:
            group = builder.rows("population", Factor(self.by, grid.processes))
            sizes = zip(np.bincount(levels["process"].value), grid.processes, strict=True)
            described += f" ({listing(f'{size} {name}' for size, name in sizes)})"
        if len(grid.labels) == 1:
            described += ", so what is said of the population is mostly its prior"
        builder.notes.append(f"{layout.name}: {described}.")
        plates = (Plate(self.by.name, grid.processes),) if self.by else ()
        return _Units(grid, levels, plates, group)

    def _add_population(self, builder: Builder, part: Part, units: _Units) -> _Population:
        self._check(builder, part)
        scale, plates, unit = scale_of(builder, part), units.plates, part.typical.unit
        # Each distribution has one average that is its centre, seen through the link.
        central, other = ("mean", "median") if self.is_beta else ("median", "mean")
        of_centre = Report(f"{part.name}.{central}", plates)
        labels = Report(f"{part.name}.grand_{central}") if self.above else of_centre
        value = natural_parameter(builder, part, labels)
        linked: Expression = call("terms.pooling.populations.linked", scale, value)
        if self.above:
            # A few groups say little of their sd, so its prior keeps them from being merged.
            groups, off_zero = Report(f"{part.name}.group", plates), default("gamma", 2, 3 / unit)
            linked = Operation("+", (linked, departures(builder, groups, off_zero, near=unit / 2)))
        centre = builder.add(Derived, f"{part.name}.centre", linked)
        if self.above:
            builder.derived(of_centre, natural(scale, centre))
        prior, near = default("normal", 0, 1.5 * unit), unit / 2
        if self.is_beta:
            prior, near = default("gamma", 2, 0.1), 10
        report = Report(f"{part.name}.spread", () if self.above else plates)
        spread = builder.parameter(report, prior, near, bounds=(0, INF))
        if not part.link.has_pole:
            kernel = (
                "terms.pooling.populations.beta_median"
                if self.is_beta
                else "terms.pooling.populations.normal_mean"
            )
            builder.derived(
                Report(f"{part.name}.{other}", plates), call(kernel, scale, centre, spread)
            )
        part.add(call("terms.pooling.populations.of_groups", centre, units.group), str(self.node))
        with builder.among_rows_of(part.response):
            return _Population(scale, centre, spread, self._add_covariates(builder, part, units))

    def _check(self, builder: Builder, part: Part) -> None:
        if any(each.parameter == part.name for each in builder.pools):
            remedy = f"Remove one, as in `{part.name} ~ . - {self.node}`."
            raise FormulaError(f"`{part.name}` is pooled twice.", self.node.span, remedy)
        if self.is_beta and not part.link.is_log_odds:
            raise FormulaError(
                f"`dist=beta` needs a parameter with two bounds and a logit link, and "
                f"`{part.name}` has the {part.link.name} link.",
                self.node.span,
                f"Remove `dist=beta`; or, in a rule, write `param {part.name} in (0, 20)`.",
            )

    def _add_covariates(self, builder: Builder, part: Part, units: _Units) -> Expression:
        """The share of the covariates that are constant within every unit, by unit."""
        if not any(part.covariates):
            return None
        design, slopes = add_slopes(builder, part, units.group.value)
        used = builder.table.transform_counts > 0
        matrix = design(builder.table)[used]
        _, first_rows, index = np.unique(units.levels["index"].value[used], True, True)
        is_constant = (matrix == matrix[first_rows][index]).all(axis=0)
        builder.notes.append(f"{part.name}'s population is described at its predictors' means.")
        if not is_constant.any():
            return None

        def by_unit(table: Table) -> dict[str, np.ndarray]:
            levels = units.grid(table)
            values = np.zeros((len(levels["fitted"]), len(is_constant)))
            values[levels["index"]] = design(table) * is_constant
            return {"": values}

        each_unit = units.levels["fitted"]
        between = builder.arrays(f"{part.name}.between", by_unit, (), Need.GROUPS, each_unit)[""]
        return builder.add(Derived, f"{part.name}.shift", Operation("@", (between, slopes)))


def scale_of(builder: Builder, part: Part) -> Expression:
    """How emitted source passes between a part's link scale and its own."""
    if part.stretch == Stretch():
        return call("terms.pooling.populations.Scale", part.link.name)
    ends = (
        builder.constant(f"{part.name}.{k}", float(v)) for k, v in part.stretch._asdict().items()
    )
    return call("terms.pooling.populations.Scale", part.link.name, *ends)


def natural(scale: Expression, linked: Expression) -> Expression:
    return call("terms.pooling.populations.natural", scale, linked)


def natural_parameter(builder: Builder, part: Part, report: Report, alone: bool = False) -> Ref:
    """A parameter on the part's own scale, under a prior that covers the plausible values.

    If it is the part's only value, it is `alone`.
    """
    (location, unit), (offset, factor) = part.typical, part.stretch
    lower, upper = sorted(offset + factor * end for end in part.link.bounds)
    prior: Prior
    if math.isfinite(lower) and math.isfinite(upper):
        prior, near = default("uniform", lower, upper), (lower + upper) / 2
    elif math.isinf(lower) and math.isinf(upper):
        prior, near = coefficient_prior(unit, location), location
    else:
        link = part.link
        size = link.bounds[0] + math.exp(location) if link.unit else link.inverse(location or 1)
        prior, near = default("lognormal", math.log(size), _LOG_WIDTH), offset + factor * size
        if part.stretch != Stretch():
            prior = coefficient_prior(size, offset)
    doubt = _crowding(part) if alone else None
    return builder.parameter(report, prior, near, unit, bounds=(lower, upper), doubt=doubt)


def _crowding(part: Part) -> Doubt:
    name, caps, width = part.name, part.caps, abs(part.stretch.factor)

    def judge(draws: np.ndarray) -> str:
        for cap, remedy in caps.items():
            is_near = np.abs(draws - cap) < _CROWDED_RANGE * width
            if np.ptp(draws) and is_near.mean() > _CROWDED_SHARE:
                return f"The data press {name} against its cap of {cap:.3g}. {remedy}"
        return ""

    return Doubt(judge)
