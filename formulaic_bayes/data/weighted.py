"""Statistics of rows that count unequally. With whole counts, they are the expanded rows' own."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

_MOST_EXPANDED = 1_000_000


def sample_size(counts: np.ndarray) -> float:
    """Weights that are shares, not counts, still describe as many rows as have any."""
    return float(max(counts.sum(), np.count_nonzero(counts)))


def mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Down the first axis."""
    return np.average(values, axis=0, weights=counts)


def variance(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return mean((values - mean(values, counts)) ** 2, counts)


def sample_sd(values: np.ndarray, counts: np.ndarray) -> float:
    """With one less than the sample's size as the divisor, as in R; 0 for a single row."""
    size = max(sample_size(counts), 2)
    return float(np.sqrt(variance(values, counts) * size / (size - 1)))


def quantiles(values: np.ndarray, counts: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """Linear between order statistics, as are NumPy's and R's by default."""
    values, counts = values[counts > 0], counts[counts > 0]
    order, size = np.argsort(values), sample_size(counts)
    ends = np.cumsum(counts[order]) * (size / counts.sum())
    rank = (size - 1) * np.asarray(shares)
    below, above = (
        values[order[np.minimum(np.searchsorted(ends, at + 0.5), len(values) - 1)]]
        for at in (np.floor(rank), np.ceil(rank))
    )
    return below + (rank - np.floor(rank)) * (above - below)


def lower_median(values: np.ndarray, counts: np.ndarray) -> float:
    """Always one of the values. Without weights, NumPy need not sort."""
    weights = counts if np.ptp(counts) else None
    return float(np.quantile(values, 0.5, method="inverted_cdf", weights=weights))


def expanded(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each value as often as it counts; in proportion, if the counts are fractions or vast."""
    most = max(_MOST_EXPANDED, 10 * len(values))
    if (counts != np.round(counts)).any() or counts.sum() > most:
        counts = np.ceil(counts * (most / counts.sum()))
    return np.repeat(values, counts.astype(int))
