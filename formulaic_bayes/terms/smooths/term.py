"""`s(x)` and `gp(x)`: smooth functions, as basis functions with normal weights."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import Arithmetic, has_numbers
from formulaic_bayes.data.curves import BOXES, Bends, Waves, spectra
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, Numeric, Slope, learn
from formulaic_bayes.errors import DataError, FormulaError, counted, listing
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.latent import Latent, scaled_weights
from formulaic_bayes.graph.nodes import Doubt
from formulaic_bayes.graph.predictors import Basis
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name
from formulaic_bayes.syntax.terms import INTERCEPT, Term
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.coefficients import PRIOR_WIDTH
from formulaic_bayes.terms.smooths.basis_size import BUSY, size_smooths
from formulaic_bayes.terms.smooths.pilot import Estimate, Trial
from formulaic_bayes.terms.smooths.residual_patterns import Cells

type Functions = Callable[[np.ndarray], np.ndarray]

# Twice mgcv's default: the penalty decides the smoothness, and too few knots would do so unseen.
_KNOTS = 20
_FEWEST_VALUES = 3
_FEWEST_FREQUENCIES = 10
# The planner's work at every gradient grows with the cube of a curve's `k`.
_MOST_KNOTS = 300
_MOST_FREQUENCIES = {1: 300, 2: 40}
# What a smooth with no `k` may grow through.
_FINER_KNOTS = (30, 45, 65, 95, 140, 205, _MOST_KNOTS)
_ZOOMS = (1.5, 2.25, 3.5, 5.0, 7.5, 11.0, 15.75)
_FINER_SURFACES = (23, 32)
_RIPPLES = (0.0, 1e-6, 3e-5, 1e-3, 0.03, 1.0, 30.0)
_LENGTHS_TRIED = {1: 10, 2: 4}
# The default prior on a length scale, in half-ranges.
_USUAL_LENGTH, _LENGTH_SDLOG = 0.6, 0.8
_DOUBTFUL_CHANCE = 1e-4
# A length scale presses on its lower bound if this share of draws is within this factor of it.
_PRESSING_SHARE, _PRESSING_FACTOR = 0.2, 1.2


class Smooth(PredictorTerm):
    """A curve of its inputs: one for each level of a factor `by`, or times a numeric `by`.

    Over the fitted rows it is orthogonal to the plain terms that could mimic it: the intercept or
    `by`, and a spline's line. Those are then well determined, however large the curve's `sd`.
    """

    in_interaction = "For a curve for each level of a factor, add `by=g` inside the brackets."
    keywords: ClassVar[tuple[str, ...]]
    law: ClassVar[str]
    most_factorised: ClassVar[int]
    blocks: tuple[int, ...]
    has_level: bool

    def __init__(self, node: Call, table: Table) -> None:
        dialects.refuse_arguments(node)
        self.node = node
        self.arguments = Arguments(node, ["x"], ["k", "by", *self.keywords], variadic=True)
        self.inputs = [self.arguments["x"], *self.arguments.rest]
        self.by = self.arguments.get("by")
        self.variables = [*self.inputs, self.by] if self.by else self.inputs
        self.trial: Trial | None = None
        self.estimates: dict[tuple[str, int], Estimate] = {}
        shown = [*map(str, self.inputs), *([f"by={self.by}"] if self.by else [])]
        self.name = f"{node.name}({', '.join(shown)})"
        for each in self.inputs:
            if isinstance(each, Name) and not has_numbers(table.column(each)):
                remedy = f"For categories, write `{each}`, `(1 | {each})` or `mo({each})`."
                raise DataError(f"`{node}` needs `{each}` to hold numbers.", each.span, remedy)

    def join(self, plain: Sequence[Term]) -> list[Term]:
        self.has_level = self.by is not None or INTERCEPT in plain
        return [(self.by,)] if self.by else []

    @abstractmethod
    def first_count(self) -> int:
        """The `k` that was given, or else the default."""

    @abstractmethod
    def ladder(self, x: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Iterator[Trial]]:
        """Bases of growing size for `basis_size.choose`. The data can settle the `most` heights."""

    @abstractmethod
    def learn(self, builder: Builder) -> tuple[Functions, Functions]:
        """The basis, and the plain terms' functions, for rows by inputs. Sets `blocks`."""

    @abstractmethod
    def scales(
        self, builder: Builder, name: str, sd: Ref, starts: Sequence[Estimate | None]
    ) -> Expression:
        """The prior sd of each weight, curve after curve."""

    @abstractmethod
    def count_for(self, waves: float) -> int | None:
        """A larger `k` that would follow so many waves, if there can be one."""

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        """Only reads the table. `finish` does the rest, once the other terms are known."""
        uses[0][0]._read(builder, uses)

    @staticmethod
    def finish(builder: Builder, bound: Sequence[PredictorTerm], parts: Sequence[Part]) -> None:
        """Each smooth's nodes go where it was written."""
        smooths = [each for each in bound if isinstance(each, Smooth)]
        if Convention.ADAPTIVE_BASES.in_force:
            processes = [x.name for x in builder.nodes if isinstance(x, Latent) and x.memory]
            size_smooths(smooths, parts, processes)
        before = len(builder.nodes)
        for smooth in smooths:
            end = len(builder.nodes)
            with builder.among_rows_of(*(part.response for part in smooth.parts)):
                smooth._add(builder)
            at = smooth.place + end - before
            builder.nodes[at:] = [*builder.nodes[end:], *builder.nodes[at:end]]

    def _read(self, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        table, self.place = builder.table, len(builder.nodes)
        self.parts = [part for _, part in uses]
        self.has_level = all(each.has_level for each, _ in uses)
        self.readers = list(map(Arithmetic, self.inputs))
        self.x, self.counts = self._inputs(table), table.transform_counts
        self.distinct = [len(np.unique(each)) for each in self.x[self.counts > 0].T]
        for node, count in zip(self.inputs, self.distinct, strict=True):
            if count < _FEWEST_VALUES:
                cause = f"`{node}` has {counted(count, 'value')} in the rows used, too few to bend."
                raise DataError(cause, node.span, f"Write `{node}` in place of `{self.node}`.")
        self.count = self.first_count()
        self.varying = by = learn(self.by, table) if self.by else None
        self.levels = (Plate("by", by.levels),) if isinstance(by, Factor) else ()
        self.curves = len(by.levels) if isinstance(by, Factor) else 1
        width = self.width(self.count) * self.curves
        self.check_size(width, limits.DESIGN_COLUMNS, width * len(table))
        self.typical_multiplier = 1.0 if by is None or self.levels else self._size_of(by(table))
        self.multipliers = _spread(np.ones((len(table), 1)), by, table)
        for part in self.parts:
            part.written.append(self.name)

    def _inputs(self, table: Table) -> np.ndarray:
        return np.column_stack([each(table) for each in self.readers])

    @abstractmethod
    def width(self, count: int) -> int:
        """The number of functions in one curve."""

    def may_grow_to(self, count: int) -> bool:
        return count > self.count and "k" not in self.arguments and self._has_room_for(count)

    def _has_room_for(self, count: int) -> bool:
        width = self.width(count) * self.curves
        return width <= min(limits.DESIGN_COLUMNS, limits.DESIGN_CELLS // len(self.x))

    def unit(self, part: Part) -> float:
        return part.typical.unit / self.typical_multiplier

    def _add(self, builder: Builder) -> None:
        """Its nodes, and its term in each part."""
        table, by, root = builder.table, self.varying, np.sqrt(self.counts)[:, None]
        self.count = self.trial.k if self.trial else self.count
        basis, plain = self.learn(builder)
        blocks = self.blocks * self.curves

        def columns(functions: Functions, table: Table) -> np.ndarray:
            return _spread(functions(self._inputs(table)), by, table)

        shared = np.linalg.lstsq(root * columns(plain, table), root * columns(basis, table))[0]
        matrix = builder.rows(
            f"{self.name}.basis",
            lambda table: columns(basis, table) - columns(plain, table) @ shared,
        )
        functions = Plate("function", tuple(str(at + 1) for at in range(sum(blocks))))
        for part in self.parts:
            name, unit = part.prefix + self.name, self.unit(part)
            estimates = [self.estimates.get((part.name, at)) for at in range(self.curves)]
            starts = [each if each and each.is_clear else None for each in estimates]
            near = [each.sd if each else unit / 2 for each in starts]
            sd = builder.parameter(
                Report(f"{name}.sd", self.levels),
                # A curve that turns often, or sharply, needs an sd far above its own height.
                [default("student_t", 3, 0, max(PRIOR_WIDTH * unit, each)) for each in near],
                np.reshape(near, [self.curves] * len(self.levels)),
                _start_spread(starts),
                bounds=(0, INF),
            )
            report = Report(f"{name}.weight", (functions,), per_unit=True)
            weights = builder.add(
                scaled_weights,
                report.quantity,
                self.scales(builder, name, sd, starts),
                len(functions),
                report=report,
                equation=f"{name} ~ {self.law.format(name=name)}",
                doubt=Doubt(partial(self._doubt, name), reads_scores=True),
            )
            part.terms.append(Basis(matrix, weights, blocks, *self._likely(part, estimates)))

    def _likely(self, part: Part, estimates: list[Estimate | None]) -> tuple[Any, ...]:
        """A large basis's `likely_scales` and `likely_fit`, as far as the pilot is sure of them.

        A length scale must be well determined, as a busy curve's is.
        """
        if self.trial is None or max(self.blocks) <= self.most_factorised:
            return ()
        tried, unit = self.trial.spectra, self.unit(part)
        if len(tried) > 1 and not any(x and x.freedom > BUSY for x in estimates):
            return ()
        scales = [x.sd * tried[x.shares.argmax()] if x else unit * tried[0] for x in estimates]
        found = [each for each in estimates if each and each.precision]
        # Only in the response's own units is a stand-in sure of its sign and size.
        is_plain = part.response and part.link.is_identity and not part.unitless
        fit = None
        if is_plain and len(found) == len(estimates):
            fit = np.concatenate([x.weights for x in found]), min(x.precision for x in found)
        return np.array(scales), fit

    def _doubt(self, name: str, scores: np.ndarray) -> str:
        for at, multiplier in enumerate(self.multipliers.T):
            if not len(rows := np.flatnonzero(self.counts * multiplier * scores)):
                continue
            pulls, counts = (multiplier * scores)[rows], self.counts[rows]
            chance, cycle = Cells.of(self.x[rows], pulls / counts).pattern(pulls, counts)
            if chance < _DOUBTFUL_CHANCE / self.curves:
                curve = f"{name}[{self.levels[0].levels[at]}]" if self.levels else name
                return self._complaint(curve, cycle)
        return ""

    def _complaint(self, curve: str, cycle: np.ndarray | None) -> str:
        along = listing(map(str, self.inputs))
        said = f"The residuals still follow {along}, so {curve} is too smooth."
        if cycle is None:
            otherwise = (
                "If the outcome jumps, give the jump a term; if nearby rows share their noise, "
                "give them a group term."
            )
            return " ".join(filter(None, [said, self.remedy(0), otherwise]))
        waves = np.abs(cycle * np.ptp(self.x[self.counts > 0], axis=0)).max() / (2 * np.pi)
        angle = " + ".join(f"{each:.6g} * {x}" for each, x in zip(cycle, self.inputs, strict=True))
        otherwise = f"If that is a cycle, add columns holding the sine and cosine of {angle}."
        return " ".join(filter(None, [said, self.remedy(waves), otherwise]))

    def remedy(self, waves: float) -> str:
        count, is_given = self.count_for(waves), "k" in self.arguments
        if count and self._has_room_for(count):
            otherwise = ", or leave `k` out for the data to choose" * is_given
            return f"Write `k={count}` in `{self.name}`{otherwise}."
        return ""

    def check_size(self, width: int, widest: int, cells: int) -> None:
        remedy, span = "Lower `k`, or let `by` have fewer levels.", self.node.span
        limits.enforce(width, widest, "basis functions", remedy, span)
        limits.enforce(cells, limits.DESIGN_CELLS, "basis cells", remedy, span)

    def _size_of(self, multiplier: np.ndarray) -> float:
        assert self.by is not None
        if multiplier.shape[1] > 1 or not multiplier[self.counts > 0].any():
            remedy = "Give a factor, or one column of numbers that are not all zero."
            raise DataError(f"A curve cannot vary with `{self.by}`.", self.by.span, remedy)
        return float(np.sqrt(weighted.mean(multiplier[:, 0] ** 2, self.counts)))


def _start_spread(starts: Sequence[Estimate | None]) -> float:
    """Chains that start too far from a clear curve can settle on a flat line."""
    return 0.03 if any(starts) else 0.5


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
    most_factorised = 30

    def __init__(self, node: Call, table: Table) -> None:
        super().__init__(node, table)
        if len(self.inputs) > 1:
            remedy = f"For a surface, write `gp({self.inputs[0]}, {self.inputs[1]})`; "
            remedy += "for the number of knots, `k=10`."
            raise FormulaError("`s` takes one input.", self.inputs[1].span, remedy)
        self.arguments.choice("bs", ("cr", "tp"))

    def join(self, plain: Sequence[Term]) -> list[Term]:
        (x,) = self.inputs
        line = x if (x,) in plain else Slope(x, span=self.node.span)
        return [*super().join(plain), (line, self.by) if self.by else (line,)]

    def first_count(self) -> int:
        (distinct,) = self.distinct
        count = self.arguments.whole("k", min(_KNOTS, distinct), least=_FEWEST_VALUES)
        if count > distinct:
            cause = f"`{self.inputs[0]}` has {distinct} distinct values, too few for {count} knots."
            raise DataError(cause, self.arguments["k"].span, f"Write `k={distinct}` or less.")
        self.check_size(count, _MOST_KNOTS, count * len(self.x))
        return count

    def width(self, count: int) -> int:
        return count - 2

    def ladder(self, x: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Iterator[Trial]]:
        def rung(count: int) -> Iterator[Trial]:
            for ripple in _RIPPLES:
                bends = partial(_of_first, Bends.learn(x[:, 0], count, counts, ripple))
                yield Trial(count, bends, np.ones((1, count - 2)), ripple=ripple)

        finer = sorted({min(each, most) for each in _FINER_KNOTS})
        return map(rung, [self.count, *(each for each in finer if self.may_grow_to(each))])

    def learn(self, builder: Builder) -> tuple[Functions, Functions]:
        ripple = self.trial.ripple if self.trial else 0.0
        bends = Bends.learn(self.x[:, 0], self.count, self.counts, ripple)
        self.blocks = (self.count - 2,)
        extent = f"from {bends.knots[0]:.4g} to {bends.knots[-1]:.4g}"
        eased = " Its penalty is eased for fine detail, which the data show." * (ripple > 0)
        note = f"{self.name}: {self.count} knots {extent}, and straight beyond them.{eased}"
        builder.notes.append(note)
        return partial(_of_first, bends), partial(_of_first, bends.straight)

    def scales(
        self, builder: Builder, name: str, sd: Ref, starts: Sequence[Estimate | None]
    ) -> Expression:
        return call("jnp.repeat", sd, self.blocks[0])

    def count_for(self, waves: float) -> int | None:
        most = min(_MOST_KNOTS, *self.distinct)
        count = min(max(2 * self.count, _KNOTS, math.ceil(5 * waves)), most)
        return count if count > max(self.count, 3 * waves) else None


def _of_first(function: Functions, x: np.ndarray) -> np.ndarray:
    return function(x[:, 0])


class GaussianProcess(Smooth):
    """Covariance sd² exp(−Σ (Δx / lengthscale)² / 2), with a length scale for each input.

    Each length scale is confined to the range over which the basis is accurate.
    """

    keywords = ("cov",)
    law = "Gaussian process({name}.sd, {name}.lengthscale)"
    most_factorised = 64

    def __init__(self, node: Call, table: Table) -> None:
        super().__init__(node, table)
        if len(self.inputs) not in BOXES or len(set(self.inputs)) < len(self.inputs):
            remedy = "Add a term for each input or pair, as in `gp(x, z) + gp(w)`."
            raise FormulaError("`gp` takes one input or two.", self.inputs[-1].span, remedy)
        self.arguments.choice("cov", ("exp_quad",))

    def first_count(self) -> int:
        inputs = len(self.inputs)
        count = self.arguments.whole("k", BOXES[inputs].frequencies, _FEWEST_FREQUENCIES)
        self.check_size(count, _MOST_FREQUENCIES[inputs], count * len(self.x))
        return count

    def width(self, count: int) -> int:
        return len(Waves.learn(np.eye(2, len(self.inputs)), count).orders)

    def ladder(self, x: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Iterator[Trial]]:
        def rung(count: int, zoom: float = 1.0) -> Iterator[Trial]:
            waves = Waves.learn(x, count, zoom)
            side = np.geomspace(*waves.length_scales, _LENGTHS_TRIED[x.shape[1]])
            lengths = np.array(list(product(side, repeat=x.shape[1])))
            sds = spectra(waves.frequencies, lengths)
            distances = np.log(lengths * zoom / _USUAL_LENGTH) / _LENGTH_SDLOG
            yield Trial(count, waves, sds, lengths, -0.5 * (distances**2).sum(axis=1), zoom=zoom)

        if x.shape[1] == 2:
            # One input may need a long length scale still, so the box stays as it is.
            return map(rung, [self.count, *filter(self.may_grow_to, _FINER_SURFACES)])
        # A length scale far under the gap between values could not be told from noise.
        finer = ((BOXES[1].zoomed(each).frequencies, each) for each in _ZOOMS if 5 * each < most)
        return iter([rung(self.count), *(rung(k, z) for k, z in finer if self.may_grow_to(k))])

    def learn(self, builder: Builder) -> tuple[Functions, Functions]:
        self.zoom = self.trial.zoom if self.trial else 1.0
        self.waves = waves = Waves.learn(self.x[self.counts > 0], self.count, self.zoom)
        self.blocks = waves.blocks
        builder.notes.append(
            f"{self.name}: {len(waves.orders)} basis functions, "
            "which suffice for every length scale within the prior's bounds."
        )
        return waves, lambda x: np.ones((len(x), int(self.has_level)))

    def scales(
        self, builder: Builder, name: str, sd: Ref, starts: Sequence[Estimate | None]
    ) -> Expression:
        waves, lengths = self.waves, []
        shortest, longest = waves.length_scales
        near = np.full((self.curves, len(self.inputs)), np.sqrt(shortest * longest))
        for at, start in enumerate(starts):
            if start and self.trial:
                found = np.exp(start.shares @ np.log(self.trial.lengths))
                near[at] = np.clip(found, 1.05 * shortest, longest / 1.05)
        for node, half, own in zip(self.inputs, waves.half_range.tolist(), near.T, strict=True):
            plates = (*self.levels, *[Plate("input", (str(node),))] * (len(self.inputs) > 1))
            report = Report(f"{name}.lengthscale", plates)
            lengths.append(
                builder.parameter(
                    report,
                    default("lognormal", np.log(_USUAL_LENGTH * half / self.zoom), _LENGTH_SDLOG),
                    half * own.reshape(report.shape),
                    _start_spread(starts),
                    bounds=(half * shortest, half * longest),
                    doubt=Doubt(partial(self._pressing, report.quantity, half * shortest)),
                )
            )
        return call(
            "priors.shrinkage.spectral",
            sd,
            tuple(lengths),
            builder.constant(f"{name}.half_range", waves.half_range),
            builder.constant(f"{name}.frequencies", waves.frequencies),
        )

    def _pressing(self, label: str, shortest: float, draws: np.ndarray) -> str:
        shares = (draws < _PRESSING_FACTOR * shortest).mean(axis=(0, 1))
        if np.ptp(draws) == 0 or np.max(shares) < _PRESSING_SHARE:
            return ""
        return (
            f"{label} presses on {shortest:.3g}, the shortest that its basis can represent, so the "
            f"curve may be too smooth. {self.remedy(0)}"
        )

    def count_for(self, waves: float) -> int | None:
        box, most = BOXES[len(self.inputs)], _MOST_FREQUENCIES[len(self.inputs)]
        # A cycle wants a length scale of about a sixth of its period.
        needed = math.ceil(6 * box.wall * waves)
        present = self.count * box.wall / self.waves.box.wall
        count = min(max(math.ceil(2 * present), needed), most)
        return count if count >= max(1.2 * present, needed) else None

    def remedy(self, waves: float) -> str:
        if larger := super().remedy(waves):
            return larger
        splines = " + ".join(f"s({x}{f', by={self.by}' * bool(self.by)})" for x in self.inputs)
        if len(self.inputs) > 1:
            return f"Add `{splines}`, or fit smaller regions apart."
        return f"Write `{splines}`, which can be finer, in place of `{self.name}`."
