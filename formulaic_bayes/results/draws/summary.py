"""Summaries and convergence diagnostics of labelled draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from formulaic_bayes.results.draws.convergence import bulk_tail_and_r_hat, monte_carlo_error
from formulaic_bayes.validation import check_share, choose, one_or_several

type Extra = bool | str | Iterable[str]

_EXTRAS = ["median", "mcse", "geweke"]
_DIAGNOSTICS = ["ess_bulk", "ess_tail", "r_hat"]
_STYLES = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f", "mcse": ".2g", "geweke": ".2f"}
_SHORTEST_STRETCH = 10
_CELLS_AT_ONCE = 2**17


def summarise(
    draws: np.ndarray, labels: Sequence[str], prob: float, extra: Extra, ess: float | None
) -> pd.DataFrame:
    """From quantities by chains by draws. The interval is equal-tailed.

    Draws that are given an `ess` come from no chain, so the chains' diagnostics are NaN.
    """
    wanted = _EXTRAS * extra if isinstance(extra, bool) else one_or_several(extra)
    for name in wanted:
        choose("extra", name, _EXTRAS)
    table = describe(draws.reshape(len(draws), -1), labels, prob)
    median = table.pop("median")
    if ess is not None:
        table[_DIAGNOSTICS] = np.nan
        further = {"median": median, "mcse": table["sd"] / np.sqrt(ess), "geweke": np.nan}
        table = table.assign(**{name: further[name] for name in wanted})
        return table.rename_axis(columns="approximate")
    measures = {"median": lambda _: median, "mcse": monte_carlo_error, "geweke": geweke}
    return table.join(diagnose(draws, labels)).assign(**{x: measures[x](draws) for x in wanted})


def geweke(draws: np.ndarray) -> np.ndarray:
    """The z of a chain's first tenth against its last half (Geweke 1992), for the worst chain."""
    length = draws.shape[2]
    if length // 10 < _SHORTEST_STRETCH:
        return np.full(len(draws), np.nan)
    early, late = draws[:, :, None, : length // 10], draws[:, :, None, length // 2 :]
    error = np.hypot(monte_carlo_error(early), monte_carlo_error(late))
    z = (early.mean(axis=(2, 3)) - late.mean(axis=(2, 3))) / np.where(error > 0, error, np.nan)
    return z[np.arange(len(z)), np.abs(z).argmax(axis=1)]


def describe(draws: np.ndarray, labels: Sequence[str], prob: float) -> pd.DataFrame:
    """From quantities by draws."""
    check_share("prob", prob, 0.95)
    # NumPy selects among sorted values faster, even counting the sort.
    shares, ordered = [(1 - prob) / 2, 0.5, (1 + prob) / 2], np.sort(draws, axis=1)
    lower, median, upper = np.quantile(ordered, shares, axis=1, overwrite_input=True)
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
    table = np.full((len(draws), len(_DIAGNOSTICS)), np.nan)
    varying = np.flatnonzero(np.ptp(draws, axis=(1, 2)) > 0)
    height = max(1, _CELLS_AT_ONCE // math.prod(draws.shape[1:]))
    for start in range(0, len(varying), height):
        rows = varying[start : start + height]
        table[rows] = bulk_tail_and_r_hat(draws[rows])
    return pd.DataFrame(table, pd.Index(labels, name="label"), _DIAGNOSTICS)


def as_text(summary: pd.DataFrame) -> str:
    return rounded(summary).to_string(index_names=False)


def rounded(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary with each row's estimates shown to the precision that its sd warrants."""
    if summary.columns.name == "approximate":
        summary = summary.dropna(axis="columns", how="all")
    estimates = summary.columns.drop(list(_STYLES), errors="ignore")
    shown = summary.astype(object)
    for label, row in summary.iterrows():
        decimals = 2 - int(np.floor(np.log10(row["sd"]))) if 0 < row["sd"] < np.inf else 99
        style = f".{max(decimals, 0)}f" if -6 < decimals < 8 else ".4g"
        shown.loc[label, estimates] = [format(value, style) for value in row[estimates]]
    for column in summary.columns.drop(estimates):
        shown[column] = [
            "" if np.isnan(value) else format(value, _STYLES[column]) for value in summary[column]
        ]
    return shown
