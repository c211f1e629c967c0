"""Whether residuals still follow a curve's inputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

_MOST_CELLS = 4096
_FEW_CELLS = 60
_FEWEST_BINS = 4
_FINENESS = 4


class Pattern(NamedTuple):
    """A p-value, corrected for the search. A `cycle` has a frequency, in radians, by input."""

    chance: float
    cycle: np.ndarray | None = None


@dataclass(frozen=True)
class Cells:
    """Rows gathered by their inputs, so a frequency table and its expansion have the same cells.

    Each distinct value has its own, unless there are thousands. `x` is cells by inputs.
    Noise is judged from the cells, so that what a cell's rows share, as a subject's do, does not
    pass for a curve. But where they `are_few`, and their rows differ, it is judged from the rows.
    """

    of_row: np.ndarray
    x: np.ndarray
    are_few: bool = False

    @classmethod
    def of(cls, x: np.ndarray, residuals: np.ndarray | None = None) -> Cells:
        distinct, of_row = _distinct(x)
        if residuals is not None and len(distinct) <= _FEW_CELLS:
            ranges = [np.ptp(residuals[of_row == at]) for at in range(len(distinct))]
            return cls(of_row, distinct, bool(np.median(ranges) > 1e-8 * np.ptp(residuals)))
        if len(distinct) <= _MOST_CELLS:
            return cls(of_row, distinct)
        side = round(_MOST_CELLS ** (1 / x.shape[1]))
        cell = np.unique(_bins(_ranks(distinct), side), return_inverse=True)[1]
        means = [np.bincount(cell, each) / np.bincount(cell) for each in distinct.T]
        return cls(cell[of_row], np.column_stack(means))

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_row, by_row, len(self.x))

    def pattern(self, residuals: np.ndarray, counts: np.ndarray) -> Pattern:
        """The clearest cycle or run of like signs, in residuals that are already times `counts`.

        Both tests divide by the squares, so neither unequal variances nor outliers mislead them.
        """
        sums = self.sums(residuals)
        # Weights that are not whole stand for no repeated rows.
        repeats = 1 if (counts % 1).any() else counts
        variances = self.sums(residuals**2 / repeats) if self.are_few else sums**2
        if not variances.any() or len(sums) < _FEWEST_BINS:
            return Pattern(1.0)
        sums, variances = sums / np.sqrt(variances.sum()), variances / variances.sum()
        cycle, runs = self._cycle(sums), Pattern(self._runs(sums, variances))
        return cycle if cycle.chance <= runs.chance else runs

    def _cycle(self, sums: np.ndarray) -> Pattern:
        """The periodogram's peak. Under noise, each of its values is standard exponential."""
        inputs, extent = self.x.shape[1], np.ptp(self.x, axis=0)
        extent = np.where(extent > 0, extent, 1)
        t = (self.x - self.x.min(axis=0)) / extent
        waves = int(len(sums) ** (1 / inputs) / 2 + 0.25)
        # Rounding to eight places in the shortest wave costs a twentieth of its power.
        places, fineness = 8 * waves, _FINENESS // inputs
        grid = np.zeros((places * fineness,) * inputs)
        np.add.at(grid, tuple(np.rint(t * places).astype(int).T), sums)
        orders = [np.arange(-waves * fineness, waves * fineness + 1)] * (inputs - 1)
        orders.append(np.arange(waves * fineness + 1))
        power = np.abs(np.fft.rfftn(grid)[np.ix_(*orders)]) ** 2
        peak = np.unravel_index(power.argmax(), power.shape)
        turns = np.array([each[at] for each, at in zip(orders, peak, strict=True)]) / fineness
        for step in np.eye(inputs) / fineness:
            tried = turns + np.linspace(-1, 1, 41)[:, None] * step
            turns = tried[np.abs(np.exp(2j * np.pi * tried @ t.T) @ sums).argmax()]
        # A fit takes power from low frequencies, which leaves more than their share to the rest.
        reach = waves * fineness // 4
        around = power[tuple(slice(max(at - reach, 0), at + reach + 1) for at in map(int, peak))]
        height = power.max() / max(np.median(around) / np.log(2), 1)
        return Pattern(float(len(sums) * np.exp(-height)), 2 * np.pi * turns / extent)

    def _runs(self, sums: np.ndarray, variances: np.ndarray) -> float:
        """Squared totals over bins of several widths, as χ² with Satterthwaite's freedom."""
        from scipy.special import chdtrc

        ranks, side = _ranks(self.x), _FEWEST_BINS
        chances: list[float] = []
        while not chances or side ** self.x.shape[1] < 2 * len(sums):
            bins, side = _bins(ranks, side), 2 * side
            freedom = 1 / np.sum(np.bincount(bins, variances) ** 2)
            chances.append(chdtrc(freedom, freedom * np.sum(np.bincount(bins, sums) ** 2)))
        return float(min(chances) * len(chances))


def _distinct(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` along the first axis, which is far slower."""
    joint = reduce(lambda first, second: first * len(x) + second, _ranks(x))
    _, firsts, of_row = np.unique(joint, return_index=True, return_inverse=True)
    return x[firsts], of_row


def _ranks(x: np.ndarray) -> list[np.ndarray]:
    return [np.unique(each, return_inverse=True)[1] for each in x.T]


def _bins(ranks: list[np.ndarray], side: int) -> np.ndarray:
    by_input = (each * side // (each.max() + 1) for each in ranks)
    return reduce(lambda first, second: first * side + second, by_input)
