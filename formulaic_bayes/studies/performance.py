"""How well estimates did over replications, each measure with its Monte Carlo standard error.

Every measure is a ratio of sums over replications, R = Σa / Σb, or the root of one. By the delta
method its variance is n/(n − 1) Σ(a − Rb)² / (Σb)², over the n replications that take part. For a
plain mean, that is the usual s²/n.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

MEASURES = (
    "bias", "rmse", "coverage", "width", "power", "false_positive", "false_negative", "f1",
    "effect_error",
)  # fmt: skip


def performance(rows: pd.DataFrame, null: float) -> dict[str, float]:
    """An effect is found if its interval leaves out `null`, and real if its truth is not `null`.

    Power also counts effects whose truth is unknown.
    """
    truth, mean, lower, upper = rows[["truth", "mean", "lower", "upper"]].to_numpy(float).T
    error, width = mean - truth, upper - lower
    judged = ~np.isnan(truth + width)
    real, absent = judged & (truth != null), judged & (truth == null)
    excludes = (lower > null) | (upper < null)
    found, unknown = judged & excludes, np.isnan(truth) & ~np.isnan(width)
    hits = 2.0 * (found & real)
    ratios = {
        "bias": _ratio(error, ~np.isnan(error)),
        "rmse": _root(*_ratio(error**2, ~np.isnan(error))),
        "coverage": _ratio((lower <= truth) & (truth <= upper), judged),
        "width": _ratio(width, ~np.isnan(width)),
        "power": _ratio(excludes, real | unknown),
        "false_positive": _ratio(found, absent),
        "false_negative": _ratio(~found, real),
        # With only real effects, or none, F1 would say nothing of false alarms or of misses.
        "f1": _ratio(hits, (hits + (found != real)) * (real.any() and absent.any())),
        "effect_error": _ratio(
            error * np.sign(truth - null), np.where(np.isnan(error), 0, np.abs(truth - null))
        ),
    }
    return {
        name + suffix: value
        for name in MEASURES
        for suffix, value in zip(("", "_mcse"), ratios[name], strict=True)
    }


def _ratio(above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    a, b = above[below != 0].astype(float), below[below != 0].astype(float)
    if len(b) < 2:
        return (a[0] / b[0] if len(b) else np.nan), np.nan
    ratio = a.sum() / b.sum()
    return ratio, np.sqrt(len(b) / (len(b) - 1) * np.sum((a - ratio * b) ** 2)) / b.sum()


def _root(value: float, error: float) -> tuple[float, float]:
    return np.sqrt(value), error / (2 * np.sqrt(value)) if value else error
