"""A rough normal fit of one predictor, from which its smooths take their size and their start.

The other terms are removed by backfitting. Every search is over a fixed grid, so rounding cannot
change a choice, and a saved fit finds its basis again on any machine.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from formulaic_bayes.data import weighted
from formulaic_bayes.families.stand_ins import StandIn
from formulaic_bayes.graph.expressions import Data, leaves
from formulaic_bayes.graph.predictors import Fixed, Varying
from formulaic_bayes.terms.builder import Part
from formulaic_bayes.terms.smooths.residual_patterns import Cells

CLEAR = 6.0
"""A difference in log evidence that settles a choice."""

_NEGLIGIBLE = 1e-10
# The prior variance of the best-measured direction, over that of its measurement.
_SIGNALS = np.exp(np.arange(-4, 30, 0.25))


class Trial(NamedTuple):
    """A basis to try. `spectra` has its weights' sds for each row of `lengths`, in half-ranges."""

    k: int
    functions: Callable[[np.ndarray], np.ndarray]
    spectra: np.ndarray
    lengths: np.ndarray = np.zeros((1, 0))
    log_priors: np.ndarray = np.zeros(1)
    ripple: float = 0.0
    zoom: float = 1.0


class Estimate(NamedTuple):
    """A curve under one basis. `evidence` is its log Bayes factor against no curve.

    `shares` are the posterior probabilities of the spectra tried, `freedom` is the curve's
    effective number of parameters, and `values` are its heights at the cells. `precision` is
    that of a typical row's noise.
    """

    evidence: float
    sd: float
    shares: np.ndarray
    freedom: float
    values: np.ndarray
    weights: np.ndarray = np.zeros(0)
    precision: float = 0.0

    @property
    def is_clear(self) -> bool:
        return self.evidence > CLEAR


@dataclass(eq=False)
class _Effects:
    """One term's effects. Those that are not `independent` are left unshrunk."""

    loads: sparse.csr_array
    independent: bool
    fitted: np.ndarray

    def refit(self, partial: np.ndarray, size: float) -> None:
        """A ridge regression, whose variances come from the method of moments."""
        # Absolute row sums bound the curvature, where a row has several members.
        total = abs(self.loads).sum(axis=1) @ abs(self.loads)
        pull, seen = partial @ self.loads, total > 0
        effects = pull / np.where(seen, total, 1)
        if self.independent and size > seen.sum() > 0:
            noise = max(partial @ partial - pull @ effects, 0) / (size - seen.sum())
            variance = max(pull @ effects - noise * seen.sum(), 0) / total.sum()
            effects *= 1 - noise / (noise + variance * total) if noise else 1
        self.fitted = self.loads @ effects

    def lie_within(self, rows: np.ndarray, cells: Cells) -> bool:
        """Whether each level is in one cell, so that a fine enough curve could mimic them."""
        entries = self.loads[rows].tocoo()
        pairs = entries.col.astype(np.int64) * len(cells.x) + cells.of_row[entries.row]
        return len(np.unique(pairs)) == len(np.unique(entries.col))


class Pilot:
    """Rows are multiplied by the roots of their weights, so all least squares are ordinary."""

    def __init__(self, part: Part, response: StandIn, processes: Sequence[str]) -> None:
        self.counts = counts = response.counts
        self.root = np.sqrt(counts * response.precision)
        self.effects: list[_Effects] = []
        columns = [np.zeros((len(counts), 0))]
        for term in part.terms:
            if isinstance(term, Varying):
                designs = term.designs(term.index.value.max() + 1)
                self._add_effects(designs, term.effects.name not in processes)
                continue
            for leaf in leaves(term.matrix if isinstance(term, Fixed) else term):
                if not (isinstance(leaf, Data) and leaf.by_row):
                    continue
                if leaf.value.ndim == 1 and leaf.value.dtype.kind == "i":
                    self._add_effects([_indicators(leaf.value, np.ones(len(counts)))], False)
                else:
                    columns.append(leaf.value.reshape(len(counts), -1))
        plain = np.hstack(columns)
        plain = np.column_stack([np.ones(len(plain)), plain - plain[self.root.argmax()]])
        plain *= self.root[:, None]
        norms = np.linalg.norm(plain, axis=0)
        self.plain = _span(plain / np.where(norms > 0, norms, 1), 1e-8)
        self.residuals = self.root * (response.values - response.values[self.root.argmax()])
        self.negligible = _NEGLIGIBLE**2 * (self.residuals @ self.residuals)
        self.refit_plain()

    def _add_effects(self, loads: Sequence[sparse.csr_array], independent: bool) -> None:
        scaled = (sparse.csr_array(each * self.root[:, None]) for each in loads)
        self.effects += [_Effects(each, independent, 0 * self.root) for each in scaled]

    def refit_plain(self) -> None:
        self.residuals -= self.plain @ (self.residuals @ self.plain)

    def refit_effects(self) -> None:
        for each in self.effects:
            partial = self.residuals + each.fitted
            each.refit(partial, weighted.sample_size(self.counts))
            self.residuals = partial - each.fitted
            self.refit_plain()

    def spread(self) -> StandIn:
        """The residuals' sizes, as a stand-in for the logarithm of their sd."""
        is_used = self.counts > 0
        sizes = np.abs(self.residuals) / np.sqrt(np.where(is_used, self.counts, 1))
        typical = weighted.mean(sizes, self.counts) if sizes.any() else 1.0
        # The factor restores the slope that the added half takes away.
        return StandIn(np.log(sizes / typical + 0.5) * 1.7, self.counts)


class Curve:
    """A smooth's curve in one predictor, over the rows where its `multiplier` is not zero.

    Its `sd` has a half-Cauchy prior of scale `unit`, whose tail is too heavy to hide a curve.
    """

    def __init__(self, pilot: Pilot, x: np.ndarray, multiplier: np.ndarray, unit: float) -> None:
        self.pilot, self.unit = pilot, unit
        self.rows = rows = np.flatnonzero(pilot.root * multiplier)
        cells = Cells.of(x[rows], pilot.residuals[rows] / pilot.root[rows])
        self.load = (pilot.root * multiplier)[rows]
        self.rivals = [x for x in pilot.effects if x.independent and x.lie_within(rows, cells)]
        self.cells = replace(cells, are_few=False) if self.rivals else cells
        self.root = np.sqrt(cells.sums(self.load**2))
        self.gather = _indicators(cells.of_row, self.load / self.root[cells.of_row]).T
        # Plain terms that vary mostly between the cells are fitted jointly with the curve.
        self.plain = _span(self.gather @ pilot.plain[rows], 0.7)
        self.fitted = np.zeros(len(rows))

    def _partial(self) -> np.ndarray:
        """The residuals without this curve, and without the effects that could mimic it."""
        return sum((x.fitted for x in self.rivals), self.pilot.residuals)[self.rows] + self.fitted

    def _unexplained(self, by_cell: np.ndarray) -> np.ndarray:
        return by_cell - self.plain @ (self.plain.T @ by_cell)

    def estimate(self, trial: Trial) -> Estimate:
        """The marginal likelihood over a grid of sds, for each of the trial's spectra.

        With τ = sd²/σ², eigenvalues λ of BᵀB and the response's products c with its eigenvectors,
        it is Π(1 + τλ)^(−1/2) (1 − Σ c²τ/(1 + τλ) / yᵀy)^(−n/2), against no curve.
        """
        partial, columns = self._partial(), trial.functions(self.cells.x)
        gathered = self.gather @ partial
        y, design = self._unexplained(gathered), self._unexplained(self.root[:, None] * columns)
        total, size = y @ y, float(len(y) - self.plain.shape[1])
        if self.cells.are_few:
            total += partial @ partial - gathered @ gathered
            size += weighted.sample_size(self.pilot.counts[self.rows]) - len(y)
        gram, pull = design.T @ design, y @ design
        if size < 3 or total <= self.pilot.negligible or np.abs(design).max() < _NEGLIGIBLE:
            return Estimate(0.0, self.unit, 0 * trial.log_priors, 0.0, np.zeros(len(y)))
        found = []
        for scales, log_prior in zip(trial.spectra, trial.log_priors, strict=True):
            values, vectors = np.linalg.eigh(scales[:, None] * gram * scales)
            values, products = np.maximum(values, 0), (scales * pull) @ vectors
            ratios = _SIGNALS[:, None] / values[-1]
            gains = ratios / (1 + ratios * values)
            left = np.maximum(1 - gains @ products**2 / total, _NEGLIGIBLE)
            sds = np.sqrt(ratios[:, 0] * left * total / size)
            logs = -0.5 * (np.log1p(ratios * values).sum(axis=1) + size * np.log(left))
            logs += log_prior - np.log(sds / self.unit + self.unit / sds)
            best = logs.argmax()
            weights = scales * (vectors @ (gains[best] * products))
            precision = np.mean(self.pilot.root[self.rows] ** 2) * size / (left[best] * total)
            fit = gains[best] @ values, columns @ weights, weights, precision
            found.append(Estimate(logs[best], sds[best], np.ones(1), *fit))
        evidence = np.array([each.evidence for each in found])
        shares = np.exp(evidence - evidence.max())
        return found[evidence.argmax()]._replace(shares=shares / shares.sum())

    def chance_of_pattern(self, estimate: Estimate) -> float:
        """The p-value of what this estimate leaves in the residuals."""
        left = self._partial() - self.load * estimate.values[self.cells.of_row]
        by_cell = self._unexplained(self.gather @ left)
        if by_cell @ by_cell <= self.pilot.negligible:
            return 1.0
        left -= self.gather.T @ (self.gather @ left - by_cell)
        return self.cells.pattern(self.load * left, self.pilot.counts[self.rows]).chance

    def accept(self, estimate: Estimate) -> None:
        fitted = self.load * estimate.values[self.cells.of_row]
        self.pilot.residuals[self.rows] += self.fitted - fitted
        self.fitted = fitted
        self.pilot.refit_plain()


def _span(columns: np.ndarray, least: float) -> np.ndarray:
    """The orthonormal directions whose singular values are above the `least`."""
    directions, values, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, values > least]


def _indicators(index: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Rows by levels."""
    shape = len(index), index.max(initial=0) + 1
    return sparse.csr_array((weights, (np.arange(len(index)), index)), shape=shape)
