"""`s(x)` and `gp(x)`: smooth functions, as basis functions with normal weights."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.components.builder import Builder, Need, Part
from formulaic_bayes.components.coefficients import PRIOR_WIDTH
from formulaic_bayes.components.special import SPECIAL_CALLS, Special
from formulaic_bayes.data.arithmetic import Expression as Arithmetic
from formulaic_bayes.data.arithmetic import is_numeric
from formulaic_bayes.data.curves import BOXES, Bends, Waves
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import (
    Factor,
    Numeric,
    Slope,
    learn,
    variable_columns,
)
from formulaic_bayes.errors import DataError, FormulaError, counted
from formulaic_bayes.graph.bases import Basis
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.arguments import Arguments, word
from formulaic_bayes.syntax.nodes import Call, Name, Node
from formulaic_bayes.syntax.terms import INTERCEPT, Term

type Functions = Callable[[np.ndarray], np.ndarray]

# Twice mgcv's default: the penalty decides the smoothness, and too few knots would do so unseen.
_KNOTS = 20
_FEWEST_VALUES = 3
_FEWEST_FREQUENCIES = 10
# The planner's work at every gradient grows with the cube of a curve's `k`.
_MOST_KNOTS = 300
_MOST_FREQUENCIES = {1: 300, 2: 40}
# A length scale presses on its lower bound if this share of draws is within this factor of it.
_PRESSING_SHARE, _PRESSING_FACTOR = 0.2, 1.2


class Smooth(Special):
    """A curve of its inputs: one for each level of a factor `by`, or times a numeric `by`.

    Over the fitted rows it is orthogonal to the plain terms that could mimic it: the intercept or
    `by`, and a spline's line. Those are then well determined, however large the curve's `sd`.
    """

    in_interaction = "For a curve for each level of a factor, add `by=g` inside the brackets."
    keywords: ClassVar[tuple[str, ...]]
    law: ClassVar[str]
    blocks: tuple[int, ...]
    has_level: bool

    def __init__(self, node: Node, table: Table) -> None:
        assert isinstance(node, Call)
        dialects.refuse_arguments(node)
        self.node = node
        self.arguments = Arguments(node, ["x"], ["k", "by", *self.keywords], variadic=True)
        self.inputs = [self.arguments["x"], *self.arguments.rest]
        self.by = self.arguments.get("by")
        shown = [*map(str, self.inputs), *([f"by={self.by}"] if self.by else [])]
        self.name = f"{node.name}({', '.join(shown)})"
        for each in self.inputs:
            if isinstance(each, Name) and not is_numeric(table.column(each)):
                remedy = f"For categories, write `{each}`, `(1 | {each})` or `mo({each})`."
                raise DataError(f"`{node}` needs `{each}` to hold numbers.", each.span, remedy)

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        nodes = [*self.inputs, *([self.by] if self.by else [])]
        return [(name, Need.ALWAYS) for node in nodes for name in variable_columns(node, table)]

    def join(self, plain: Sequence[Term]) -> list[Term]:
        self.has_level = self.by is not None or INTERCEPT in plain
        return [(self.by,)] if self.by else []

    @abstractmethod
    def learn(self, x: np.ndarray, builder: Builder) -> tuple[Functions, Functions]:
        """The basis, and the plain terms' functions, for such rows by inputs. Sets `blocks`."""

    @abstractmethod
    def scales(self, builder: Builder, name: str, sd: Ref, curves: tuple[Plate, ...]) -> Expression:
        """The prior sd of each weight, curve after curve."""

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        smooth, table = uses[0][0], builder.table
        inputs = list(map(Arithmetic, smooth.inputs))

        def read(table: Table) -> np.ndarray:
            return np.column_stack([each(table) for each in inputs])

        for node, column in zip(smooth.inputs, read(table).T, strict=True):
            if (count := len(np.unique(column))) < _FEWEST_VALUES:
                cause = f"`{node}` has {counted(count, 'value')} in the rows used, too few to bend."
                raise DataError(cause, node.span, f"Write `{node}` in place of `{smooth.node}`.")
        smooth.has_level = all(each.has_level for each, _ in uses)
        basis, plain = smooth.learn(read(table), builder)
        by = learn(smooth.by, table) if smooth.by else None
        curves = (Plate("by", by.levels),) if isinstance(by, Factor) else ()
        blocks = smooth.blocks * (len(curves[0]) if curves else 1)
        smooth.check_size(sum(blocks), limits.DESIGN_COLUMNS, sum(blocks) * len(table))
        typical_multiplier = 1.0 if by is None or curves else smooth._size_of(by(table))

        def columns(functions: Functions, table: Table) -> np.ndarray:
            return _spread(functions(read(table)), by, table)

        shared = np.linalg.lstsq(columns(plain, table), columns(basis, table))[0]
        matrix = builder.rows(
            f"{smooth.name}.basis",
            lambda table: columns(basis, table) - columns(plain, table) @ shared,
        )
        functions = Plate("function", tuple(str(at + 1) for at in range(sum(blocks))))
        for _, part in uses:
            name, unit = part.prefix + smooth.name, part.typical.unit / typical_multiplier
            prior = default("student_t", 3, 0, PRIOR_WIDTH * unit)
            sd = builder.parameter(Report(f"{name}.sd", curves), prior, unit / 2, bounds=(0, INF))
            weights = builder.parameter(
                Report(f"{name}.weight", (functions,), per_unit=True),
                default("shrunk"),
                near=0,
                spread=unit / 2,
                scales=smooth.scales(builder, name, sd, curves),
                equation=f"{name} ~ {smooth.law.format(name=name)}",
            )
            part.add(Basis(matrix, weights, blocks), smooth.name)

    def check_size(self, width: int, widest: int, cells: int) -> None:
        remedy, span = "Lower `k`, or let `by` have fewer levels.", self.node.span
        limits.enforce(width, widest, "basis functions", remedy, span)
        limits.enforce(cells, limits.DESIGN_CELLS, "basis cells", remedy, span)

    def _size_of(self, multiplier: np.ndarray) -> float:
        assert self.by is not None
        if multiplier.shape[1] > 1 or not multiplier.any():
            remedy = "Give a factor, or one column of numbers that are not all zero."
            raise DataError(f"A curve cannot vary with `{self.by}`.", self.by.span, remedy)
        return float(np.sqrt(np.mean(multiplier**2)))


def _spread(basis: np.ndarray, by: Numeric | Factor | None, table: Table) -> np.ndarray:
    if not isinstance(by, Factor):
        return basis if by is None else basis * by(table)
    spread = np.zeros((len(table), len(by.levels), basis.shape[1]))
    spread[np.arange(len(table)), by(table)] = basis
    return spread.reshape(len(table), -1)


class Spline(Smooth):
    """A straight line, which joins the coefficients, plus bends whose size `sd` is estimated."""

    keywords = ("bs",)
    law = "penalised cubic spline({name}.sd)"

    def __init__(self, node: Node, table: Table) -> None:
        super().__init__(node, table)
        if len(self.inputs) > 1:
            remedy = f"For a surface, write `gp({self.inputs[0]}, {self.inputs[1]})`; "
            remedy += "for the number of knots, `k=10`."
            raise FormulaError("`s` takes one input.", self.inputs[1].span, remedy)
        if "bs" in self.arguments:
            word(self.arguments["bs"], ("cr", "tp"), "`bs`")

    def join(self, plain: Sequence[Term]) -> list[Term]:
        (x,) = self.inputs
        line = x if (x,) in plain else Slope(x, span=self.node.span)
        return [*super().join(plain), (line, self.by) if self.by else (line,)]

    def learn(self, x: np.ndarray, builder: Builder) -> tuple[Functions, Functions]:
        distinct = len(np.unique(x))
        count = self.arguments.whole("k", min(_KNOTS, distinct), least=_FEWEST_VALUES)
        if count > distinct:
            cause = f"`{self.inputs[0]}` has {distinct} distinct values, too few for {count} knots."
            raise DataError(cause, self.arguments["k"].span, f"Write `k={distinct}` or less.")
        self.check_size(count, _MOST_KNOTS, count * len(x))
        bends, self.blocks = Bends.learn(x[:, 0], count), (count - 2,)
        extent = f"from {x.min():.4g} to {x.max():.4g}"
        builder.notes.append(f"{self.name}: {count} knots {extent}, and straight beyond them.")
        return lambda x: bends(x[:, 0]), lambda x: bends.straight(x[:, 0])

    def scales(self, builder: Builder, name: str, sd: Ref, curves: tuple[Plate, ...]) -> Expression:
        return call("jnp.repeat", sd, self.blocks[0])


class GaussianProcess(Smooth):
    """Covariance sd² exp(−Σ (Δx / lengthscale)² / 2), with a length scale for each input.

    Each length scale is confined to the range over which the basis is accurate.
    """

    keywords = ("cov",)
    law = "Gaussian process({name}.sd, {name}.lengthscale)"

    def __init__(self, node: Node, table: Table) -> None:
        super().__init__(node, table)
        if len(self.inputs) not in BOXES or len(set(self.inputs)) < len(self.inputs):
            remedy = "Add a term for each input or pair, as in `gp(x, z) + gp(w)`."
            raise FormulaError("`gp` takes one input or two.", self.inputs[-1].span, remedy)
        if "cov" in self.arguments:
            word(self.arguments["cov"], ("exp_quad",), "`cov`")

    def learn(self, x: np.ndarray, builder: Builder) -> tuple[Functions, Functions]:
        self.count = self.arguments.whole("k", BOXES[x.shape[1]].frequencies, _FEWEST_FREQUENCIES)
        self.check_size(self.count, _MOST_FREQUENCIES[x.shape[1]], self.count * len(x))
        self.waves = waves = Waves.learn(x, self.count)
        self.blocks = waves.blocks
        builder.notes.append(
            f"{self.name}: {len(waves.orders)} basis functions, "
            "which suffice for every length scale within the prior's bounds."
        )
        return waves, lambda x: np.ones((len(x), int(self.has_level)))

    def scales(self, builder: Builder, name: str, sd: Ref, curves: tuple[Plate, ...]) -> Expression:
        waves, lengths = self.waves, []
        for node, half in zip(self.inputs, waves.half_range.tolist(), strict=True):
            plates = (*curves, *[Plate("input", (str(node),))] * (len(self.inputs) > 1))
            report = Report(f"{name}.lengthscale", plates)
            shortest, longest = (half * each for each in waves.length_scales)
            lengths.append(
                builder.parameter(
                    report,
                    default("lognormal", np.log(0.6 * half), 0.8),
                    near=np.sqrt(shortest * longest),
                    bounds=(shortest, longest),
                    doubt=partial(self._doubt, report.quantity, shortest),
                )
            )
        return call(
            "shrinkage.spectral",
            sd,
            tuple(lengths),
            builder.constant(f"{name}.half_range", waves.half_range),
            builder.constant(f"{name}.frequencies", waves.frequencies),
        )

    def _doubt(self, label: str, shortest: float, draws: np.ndarray) -> str:
        shares = (draws < _PRESSING_FACTOR * shortest).mean(axis=(0, 1))
        if np.ptp(draws) == 0 or np.max(shares) < _PRESSING_SHARE:
            return ""
        return (
            f"{label} presses on {shortest:.3g}, the shortest that its basis can represent, so the "
            f"curve may be too smooth. Write `k={2 * self.count}` in `{self.name}`."
        )


SPECIAL_CALLS.update(s=Spline, gp=GaussianProcess)
