"""Effective sample sizes and R-hat (Vehtari et al. 2021), for many quantities at once.

The `draws` are quantities by chains by draws, and the tests hold the figures to ArviZ's.
Every fit needs them, and `arviz_stats.base` takes 0.7 CPU seconds to import, since it loads
`scipy.stats`, `scipy.signal` and xarray. It is then three times as slow: 3.3 seconds against 1.1
for 2,000 quantities of 4,000 draws.
"""

from __future__ import annotations

import numpy as np

_TAILS = (0.05, 0.95)


def bulk_tail_and_r_hat(draws: np.ndarray) -> np.ndarray:
    """Three columns. R-hat is the worse of those for the ranks and for the folded ranks."""
    halves = _split(draws)
    ranked = normal_scores(halves)
    folded = normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    cuts = np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)
    tail = np.minimum(*(_effective_size(1.0 * (halves <= cut)) for cut in cuts))
    return np.column_stack([_effective_size(ranked), tail, np.fmax(_r_hat(ranked), _r_hat(folded))])


def split_r_hat(draws: np.ndarray) -> np.ndarray:
    """Of the values themselves, which is cheap enough for thousands of units. NaN if constant."""
    return _r_hat(_split(draws - draws[:, :1, :1]))


def monte_carlo_error(draws: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the last two axes, whatever comes before them."""
    flat = draws.reshape(-1, *draws.shape[-2:])
    error = flat.std(axis=(1, 2), ddof=1) / np.sqrt(_effective_size(_split(flat)))
    return np.where(np.ptp(flat, axis=(1, 2)) > 0, error, 0).reshape(draws.shape[:-2])


def bfmi(energy: np.ndarray) -> np.ndarray:
    """For each chain, the variance of the energy's steps over the energy's (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energy, axis=1) ** 2, axis=1) / np.var(energy, axis=1, ddof=1)


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def normal_scores(draws: np.ndarray) -> np.ndarray:
    """Blom's scores of the pooled draws. Ties share their mean rank."""
    from scipy.special import ndtri

    flat = draws.reshape(len(draws), -1)
    count, order = flat.shape[1], flat.argsort(axis=1)
    ordered, places = np.take_along_axis(flat, order, axis=1), np.arange(count)
    rises = np.diff(ordered, axis=1, prepend=-np.inf, append=np.inf) != 0
    first = np.maximum.accumulate(places * rises[:, :-1], axis=1)
    last = count - 1 - np.maximum.accumulate(places * rises[:, :0:-1], axis=1)[:, ::-1]
    by_half_rank = ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, by_half_rank[first + last], axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and the overestimate of the posterior's that adds the spread between them."""
    _, chains, length = draws.shape
    means = draws.mean(axis=2)
    departures = draws - means[..., None]
    within = np.einsum("qcd,qcd->q", departures, departures) / (chains * (length - 1))
    return within, within * (length - 1) / length + means.var(axis=1, ddof=1)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, overall = _variances(draws)
    with np.errstate(all="ignore"):
        return np.sqrt(overall / within)


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """Geyer's estimate: pairs of autocorrelations count while positive, and may not rise."""
    _, chains, length = draws.shape
    within, overall = _variances(draws)
    size = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size) / length
    lags = 2 * max((length - 1) // 2, 1)
    varies = overall > 0
    rho = 1 - (within[:, None] - covariance[:, :lags]) / np.where(varies, overall, 1)[:, None]
    rho[:, 0] = 1
    even, pairs = rho[:, ::2], rho[:, ::2] + rho[:, 1::2]
    counted = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = (np.minimum.accumulate(pairs[:, :-1], axis=1) * counted).sum(axis=1)
    stop = np.arange(len(draws)), counted.sum(axis=1)
    # Half of the next pair steadies the estimate for antithetic chains.
    time = 2 * total - 1 + np.where(pairs[stop] >= 0, even[stop], np.maximum(even[stop], 0))
    count = chains * length
    return np.where(varies, count / np.maximum(time, 1 / np.log10(count)), count)
