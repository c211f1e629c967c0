"""Summaries and convergence diagnostics of labelled draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError


def summarise(draws: np.ndarray, labels: Sequence[str], prob: float = 0.95) -> pd.DataFrame:
    """From quantities by chains by draws. The interval is equal-tailed."""
    table = describe(draws.reshape(len(draws), -1), labels, prob).drop(columns="median")
    return table.join(diagnose(draws, labels))


def describe(draws: np.ndarray, labels: Sequence[str], prob: float) -> pd.DataFrame:
    """From quantities by draws."""
    if not 0 < prob < 1:
        raise UsageError(f"`prob` cannot be {prob!r}.", remedy="Give a share, such as 0.95.")
    lower, median, upper = np.quantile(draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=1)
    # Measuring from the median gives a fixed value exactly itself, with an sd of exactly zero.
    departures = draws - median[:, None]
    columns = {
        "mean": median + departures.mean(axis=1),
        "median": median,
        "sd": departures.std(axis=1, ddof=1),
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(columns, index=pd.Index(labels, name="label"))


def diagnose(draws: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    """Rank-normalised ESS and split R-hat (Vehtari et al. 2021); NaN for a fixed value."""
    from arviz_stats.base import array_stats

    table = pd.DataFrame(np.nan, pd.Index(labels, name="label"), ["ess_bulk", "ess_tail", "r_hat"])
    varies = np.ptp(draws, axis=(1, 2)) > 0
    if varies.any():
        # ArviZ takes a tiny range for a constant, whatever the quantity's units.
        varying = draws[varies] / np.ptp(draws[varies], axis=(1, 2), keepdims=True)
        table.loc[varies, "ess_bulk"] = array_stats.ess(varying)
        table.loc[varies, "ess_tail"] = array_stats.ess(varying, method="tail", prob=(0.05, 0.95))
        if draws.shape[1] == 1:
            half = draws.shape[2] // 2
            varying = varying[:, 0, : 2 * half].reshape(-1, 2, half)
        table.loc[varies, "r_hat"] = array_stats.rhat(varying)
    return table


def as_text(summary: pd.DataFrame) -> str:
    return rounded(summary).to_string(index_names=False)


def rounded(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary with each row's estimates shown to the precision that its sd warrants."""
    estimates = summary.columns.drop(["ess_bulk", "ess_tail", "r_hat"])
    shown = summary.astype(object)
    for label, row in summary.iterrows():
        decimals = 2 - int(np.floor(np.log10(row["sd"]))) if 0 < row["sd"] < np.inf else 99
        style = f".{max(decimals, 0)}f" if -6 < decimals < 8 else ".4g"
        shown.loc[label, estimates] = [format(value, style) for value in row[estimates]]
    for column, style in (("ess_bulk", ".0f"), ("ess_tail", ".0f"), ("r_hat", ".3f")):
        shown[column] = [
            "" if np.isnan(value) else format(value, style) for value in summary[column]
        ]
    return shown
