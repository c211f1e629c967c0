"""The parameters that say how a block's effects vary and covary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.graph.expressions import Data, Expression, Method, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.latent import BlockPrior, Latent
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.priors import INF, Joint, Prior, default
from formulaic_bayes.terms.builder import Builder
from formulaic_bayes.terms.grid import Grid


@dataclass(frozen=True)
class Block:
    """A block of effects: its name, its terms with a plausible size for each, and its processes.

    `processes` is empty when all levels share one set of parameters. With `partial`, each
    process's parameters are drawn round common ones.
    """

    builder: Builder
    name: str
    terms: Plate
    units: np.ndarray
    correlated: bool
    processes: tuple[Plate, ...]
    partial: bool

    @property
    def size(self) -> int:
        return len(self.terms)

    @property
    def separate(self) -> tuple[Plate, ...]:
        """The plates over which parameters have independent priors."""
        return () if self.partial else self.processes

    def report(self, quantity: str, *plates: Plate, **fields: Any) -> Report:
        return Report(f"{self.name}.{quantity}", plates, **fields)

    def effects(
        self, grid: Grid, law: BlockPrior, written: str, fitted: Data, **fields: Any
    ) -> Ref:
        report = self.report("effect", Plate("level", grid.labels), self.terms, per_unit=True)
        fields["equation"] = f"{report.quantity}[{listing(self.terms.levels)}] ~ {written}"
        return self.builder.add(Latent, report.quantity, law, fitted, report=report, **fields)

    def shared(
        self,
        quantity: str,
        plates: tuple[Plate, ...],
        priors: list[Prior],
        near: Any,
        reported: bool = True,
        **fields: Any,
    ) -> Ref:
        """A parameter for each process, with these priors on its elements.

        Under partial sharing, each process departs from a common value by a normal amount, on the
        unconstrained scale, whose sd is estimated.
        """
        report = self.report(quantity, *self.processes, *plates)
        if not self.partial:
            repeated = priors * (report.size // len(priors))
            return self.builder.parameter(report, repeated, near, reported=reported, **fields)
        of_common = self.report(f"common_{quantity}", *plates)
        common = self.builder.parameter(of_common, priors, near, reported=reported, **fields)
        value = self.departed(common, report, fields.get("bounds", (-INF, INF)))
        shown = report if reported else None
        return self.builder.add(Derived, report.quantity, value, report=shown)

    def departed(
        self, common: Expression, report: Report, bounds: tuple[float, float]
    ) -> Expression:
        shifts = departures(self.builder, report, default("normal", 0, 0.5), near=0.3)
        lower, upper = (None if np.isinf(bound) else bound for bound in bounds)
        return call("terms.groups.markov.departed", common, shifts, lower=lower, upper=upper)


def departures(builder: Builder, report: Report, prior: Prior, near: float) -> Expression:
    """Non-centred normal departures, one for each element reported, whose sd has this prior."""
    sd = builder.parameter(Report(f"{report.quantity}_spread"), prior, near, bounds=(0, INF))
    labels, normal = Report(f"{report.quantity}_departure", report.plates), default("normal", 0, 1)
    standard = builder.parameter(labels, normal, near=0, reported=False, is_standardised=True)
    return Operation("*", (sd, standard))


class Covariance(NamedTuple):
    """Its Cholesky `factor`, and the sds and the correlation matrix that it is made of, if any."""

    factor: Expression
    sd: Expression = None
    correlation: Ref | None = None


def from_sds(block: Block, sd: Expression, eta: float) -> Covariance:
    factor, correlation = correlation_factor(block, eta)
    return Covariance(call("terms.groups.cholesky.scaled", sd, factor), sd, correlation)


def independent(block: Block, cov: Covariance, process: Data, df: Ref | None = None) -> BlockPrior:
    """Levels that are independent and normal, or Student-t with `df`."""
    levels = len(process.value)
    if cov.sd and not cov.correlation:
        plain, shape = call("dist.Normal", 0, cov.sd), [levels, block.size]
    else:
        factor = Method(cov.factor, "squeeze", (-1,))
        plain, shape = call("dist.MultivariateNormal", scale_tril=factor), [levels]
    whole = Method(Method(plain, "expand", (tuple(shape),)), "to_event", (len(shape),))
    return BlockPrior(
        call("terms.groups.effects.Independent", cov.factor, process, df=df),
        is_normal=not df,
        is_student=bool(df),
        in_plain_numpyro=None if df or block.processes else whole,
    )


def correlation_factor(block: Block, eta: float) -> tuple[Expression, Ref | None]:
    """The Cholesky factor of an LKJ(eta) correlation matrix, and that matrix.

    The unknowns are its canonical partial correlations, which are independent under LKJ.
    """
    if block.size == 1 or not block.correlated:
        return None, None
    builder, size, lkj = block.builder, block.size, default("lkj", eta)
    report = block.report("cor", *block.separate, block.terms, block.terms, triangle=1)
    partials = _beneath(block, report, "partial_cor", "pair", lkj, _lkj, near=0, bounds=(-1, 1))
    value = call("terms.groups.cholesky.correlation_factor", partials, size)
    factor = builder.add(Derived, f"{block.name}.cor_factor", value)

    def invert(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {partials.name: partial_correlations(given_matrix(given[matrix.name], report, 1))}

    matrix = builder.derived(report, call("terms.groups.cholesky.squared", factor), invert=invert)
    return factor, matrix


def inverse_wishart_factor(block: Block, sizes: np.ndarray) -> Expression:
    """The Cholesky factor of Σ ~ inverse Wishart(k + 1, D²), which is reported as `cov`.

    D is the diagonal matrix of the `sizes`. The unknowns are Bartlett's: Σ⁻¹ = WᵀW, with WD lower
    triangular, standard normal below the diagonal, and (WD)[i, i]² ~ χ²(df − k + 1 + i).
    """
    builder, size = block.builder, block.size
    report = block.report("cov", *block.processes, block.terms, block.terms, triangle=0)
    prior, below = default("inv_wishart", size + 1, *sizes), np.tril_indices(size)
    start = {"near": np.diag((size + 1) / sizes**2)[below], "spread": 0.5 / sizes[below[1]]}
    bartlett = _beneath(block, report, "bartlett", "element", prior, _bartlett, **start)
    value: Expression = call("terms.groups.cholesky.bartlett_factor", bartlett, size)
    if block.partial:
        scales = block.departed(1.0, block.report("scale", *block.processes, block.terms), (0, INF))
        value = call("terms.groups.cholesky.scaled", scales, value)
    factor = builder.add(Derived, f"{block.name}.cov_factor", value)

    def invert(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        root = np.linalg.inv(np.linalg.cholesky(given_matrix(given[matrix.name], report, np.nan)))
        squared_diagonal = np.where(np.eye(size, dtype=bool), root**2, root)
        return {bartlett.name: squared_diagonal[..., *below]}

    squared = call("terms.groups.cholesky.squared", factor)
    matrix = builder.derived(report, squared, invert=None if block.partial else invert)
    return factor


def _beneath(
    block: Block,
    matrix: Report,
    name: str,
    axis: str,
    prior: Prior,
    spell_out: Callable[[int, Prior], tuple[Prior, ...]],
    **fields: Any,
) -> Ref:
    """The unknowns beneath each process's matrix, whose independent priors spell out its own."""
    count = len(spell_out(block.size, prior))
    labels = Report(matrix.quantity, (*block.separate, Plate(axis, tuple(map(str, range(count))))))
    joint = Joint(prior, lambda each: spell_out(block.size, each) * (labels.size // count))
    priors, name = joint.spell_out(prior), f"{block.name}.{name}"
    return block.builder.parameter(labels, priors, name=name, reported=False, joint=joint, **fields)


def given_matrix(given: np.ndarray, report: Report, diagonal: float) -> np.ndarray:
    """A symmetric matrix from the elements that the user set; the others off the diagonal are 0."""
    on_diagonal = np.eye(given.shape[-1], dtype=bool)
    upper = np.triu(np.where(np.isnan(given), np.where(on_diagonal, diagonal, 0), given))
    matrix = upper + np.triu(upper, 1).swapaxes(-1, -2)
    if np.isnan(matrix).any():
        raise UsageError(f"`{report.quantity}` is only partly set.", remedy="Set each variance.")
    if (np.linalg.eigvalsh(matrix) <= 0).any():
        cause = f"These values of `{report.quantity}` are not a positive definite matrix."
        raise UsageError(cause, remedy="Move those off the diagonal towards zero.")
    return matrix


def partial_correlations(correlation: np.ndarray) -> np.ndarray:
    factor = np.linalg.cholesky(correlation)
    left = 1 - (np.cumsum(factor**2, axis=-1) - factor**2)
    below = (..., *np.tril_indices(factor.shape[-1], -1))
    return factor[below] / np.sqrt(left[below])


def _lkj(size: int, prior: Prior) -> tuple[Prior, ...]:
    columns = np.tril_indices(size, -1)[1]
    if prior.name == "fixed" and (size == 2 or prior.arguments == (0,)):
        if not abs(prior.arguments[0]) < 1:
            raise ValueError("A correlation lies strictly between -1 and 1.")
        return (prior,) * len(columns)
    if prior.name != "lkj":
        raise ValueError("A correlation matrix takes `~ lkj(eta)` or `= 0`.")
    shapes = prior.arguments[0] + (size - 2 - columns) / 2
    return tuple(default("partial_correlation", shape) for shape in shapes)


def _bartlett(size: int, prior: Prior) -> tuple[Prior, ...]:
    df, *scales = prior.arguments or (0,)
    if prior.name != "inv_wishart" or df <= size - 1 or len(scales) not in (0, 1, size):
        raise ValueError(
            f"This matrix takes `~ inv_wishart(df)`, with df above {size - 1}, and then one scale "
            f"for all its terms or one for each of {size}."
        )
    sizes = np.broadcast_to(scales or 1, size)
    return tuple(
        default("gamma", (df - size + 1 + row) / 2, sizes[column] ** 2 / 2)
        if row == column
        else default("normal", 0, 1 / sizes[column])
        for row, column in zip(*np.tril_indices(size), strict=True)
    )
