"""How far each column of a design varies on its own, which sets the scale of default priors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_ALIASED = 1e-7


@dataclass(frozen=True)
class ColumnScales:
    """`own` is each column's root mean square after regression on the others.

    A coefficient of unit/own could explain a whole unit of the outcome, whatever the column's
    units, origin or correlation with the rest. An `aliased` column is a combination of earlier
    ones, and gets its plain root mean square. `root` is R in the matrix's QR decomposition.
    """

    own: np.ndarray
    aliased: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, has_intercept: bool) -> ColumnScales:
        rows, width = matrix.shape
        # Centring first keeps a column such as 1e9 + noise apart from the intercept.
        uncentre = np.eye(width)
        if has_intercept:
            constant = np.ptp(matrix, axis=0) == 0
            uncentre[0, 1:] = np.where(constant, matrix[0], matrix.mean(axis=0))[1:]
            matrix = matrix - np.append(0, uncentre[0, 1:])
        centred_root = np.linalg.qr(matrix, mode="r")
        norms = np.linalg.norm(centred_root, axis=0)
        norms[norms == 0] = 1
        aliased = _aliased(centred_root / norms)
        kept = np.flatnonzero(~aliased)
        inverse = np.linalg.inv(np.linalg.qr((centred_root / norms)[:, kept], mode="r"))
        recentre = (2 * np.eye(width) - uncentre)[np.ix_(kept, kept)]
        own = norms.copy()
        own[kept] = 1 / np.linalg.norm(recentre @ (inverse / norms[kept, None]), axis=1)
        return cls(own / np.sqrt(rows), aliased, centred_root @ uncentre)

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
