"""What a typical change in each column of a design is, which sets the scale of default priors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.families.links import Link

_ALIASED = 1e-7
_SD_PER_MEDIAN_DEVIATION = 1.4826
# A row counts for less towards the centre once it is this many typical changes from the median.
_OUTLYING = 4.0


@dataclass(frozen=True)
class ColumnScales:
    """`own` is each column's root mean square after regression on the others.

    An `aliased` column is a combination of earlier ones, and gets its plain root mean square.
    `root` is R in the matrix's QR decomposition. Each row counts as often as `counts` says.
    """

    matrix: np.ndarray
    counts: np.ndarray
    has_intercept: bool
    own: np.ndarray
    aliased: np.ndarray
    root: np.ndarray

    @classmethod
    def of(
        cls, matrix: np.ndarray, has_intercept: bool, counts: np.ndarray | None = None
    ) -> ColumnScales:
        counts = np.ones(len(matrix)) if counts is None else counts
        if not counts.all():
            matrix, counts = matrix[counts > 0], counts[counts > 0]
        width, centred = matrix.shape[1], matrix
        # Centring first keeps a column such as 1e9 + noise apart from the intercept.
        uncentre = np.eye(width)
        if has_intercept:
            constant = np.ptp(matrix, axis=0) == 0
            uncentre[0, 1:] = np.where(constant, matrix[0], weighted.mean(matrix, counts))[1:]
            centred = matrix - np.append(0, uncentre[0, 1:])
        centred_root = np.linalg.qr(np.sqrt(counts)[:, None] * centred, mode="r")
        norms = np.linalg.norm(centred_root, axis=0)
        norms[norms == 0] = 1
        aliased = _aliased(centred_root / norms)
        kept = np.flatnonzero(~aliased)
        inverse = np.linalg.inv(np.linalg.qr((centred_root / norms)[:, kept], mode="r"))
        recentre = (2 * np.eye(width) - uncentre)[np.ix_(kept, kept)]
        own = norms.copy()
        own[kept] = 1 / np.linalg.norm(recentre @ (inverse / norms[kept, None]), axis=1)
        own /= np.sqrt(counts.sum())
        return cls(matrix, counts, has_intercept, own, aliased, centred_root @ uncentre)

    def steps(self, link: Link) -> np.ndarray:
        """For each column, a change that a coefficient might turn into one unit of the outcome.

        For an indicator that is 0 to 1, however rare either is. For other columns it is a robust
        sd, which no skew or outlier inflates. Both shrink where other columns nearly repeat this
        one, as their coefficients may then be large and opposite. A link that keeps the data's
        units cannot be separated, so there a rare column may explain the whole outcome.
        """
        return self._steps if link.unit else np.minimum(self._steps, self.own)

    @cached_property
    def centre(self) -> np.ndarray:
        """A typical row: the mean, in which outlying rows count for little."""
        farthest = np.full(len(self.matrix), _OUTLYING)
        for column, median, deviation in zip(self.matrix.T, *self._about_medians[:2], strict=True):
            if deviation:
                farthest = np.maximum(farthest, np.abs(column - median) / deviation)
        return weighted.mean(self.matrix, self.counts / farthest**2)

    @property
    def rows_apart(self) -> np.ndarray:
        """The share of the rows that differ from each column's median."""
        return self._about_medians[2]

    @cached_property
    def _is_indicator(self) -> np.ndarray:
        lowest, highest = self.matrix.min(axis=0), self.matrix.max(axis=0)
        return ((self.matrix == lowest) | (self.matrix == highest)).all(axis=0)

    @cached_property
    def _about_medians(self) -> np.ndarray:
        """Each column's median; the robust sd of the rows that differ from it; and their share."""
        found = np.zeros((3, self.matrix.shape[1]))
        for at, column in enumerate(self.matrix.T):
            median = weighted.lower_median(column, self.counts)
            if (apart := column != median).any():
                deviation = weighted.lower_median(
                    np.abs(column - median)[apart], self.counts[apart]
                )
                share = self.counts[apart].sum() / self.counts.sum()
                found[:, at] = median, _SD_PER_MEDIAN_DEVIATION * deviation, share
        return found

    @cached_property
    def _steps(self) -> np.ndarray:
        _, deviations, shares = self._about_medians
        varies, indicators = shares > 0, self._is_indicator
        steps = np.minimum(deviations, self.own / np.sqrt(np.where(varies, shares, 1)))
        if (indicators & varies).any():
            columns = self.matrix[:, indicators]
            among_indicators = ColumnScales.of(columns, self.has_intercept, self.counts).own
            left = np.minimum(self.own[indicators] / among_indicators, 1)
            steps[indicators] = np.ptp(columns, axis=0) * left
        return np.where(varies, steps, self.own)

    @cached_property
    def _shares(self) -> np.ndarray:
        kept = self.root[:, ~self.aliased]
        return np.abs(np.linalg.lstsq(kept / np.linalg.norm(kept, axis=0), self.root)[0])

    def partners(self, at: int) -> np.ndarray:
        """The columns of which an aliased one is a combination."""
        shares = self._shares[:, at]
        return np.flatnonzero(~self.aliased)[shares > 1e-6 * shares.max()]


def _aliased(columns: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on columns of unit length, passing over those that add no direction."""
    basis, rank = np.zeros_like(columns.T), 0
    aliased = np.zeros(len(basis), dtype=bool)
    for at, column in enumerate(columns.T):
        for _ in range(2):  # The second pass removes the rounding error of the first.
            column = column - (basis[:rank] @ column) @ basis[:rank]
        length = np.linalg.norm(column)
        aliased[at] = length < _ALIASED
        if not aliased[at]:
            basis[rank], rank = column / length, rank + 1
    return aliased
