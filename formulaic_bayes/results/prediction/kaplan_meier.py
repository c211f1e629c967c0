"""The distribution of an outcome of which some values are known only to lie in a range."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.responses.additions import Censoring
from formulaic_bayes.responses.censoring import EXACT, INTERVAL, LEFT, censoring_codes
from formulaic_bayes.responses.outcome import Outcome

_MOST_ROUNDS = 2000
_SETTLED = 1e-7


class Shares(NamedTuple):
    """Values, and the estimated share at or below each.

    With `gaps`, some rows are intervals, so the data do not say how the share rises between values.
    """

    values: np.ndarray
    shares: np.ndarray
    gaps: bool


def cumulative_shares(outcome: Outcome, table: Table) -> Shares | None:
    """None if no row is censored.

    This is Turnbull's estimate, which for right-censoring alone is Kaplan and Meier's: each row's
    weight is spread over its range in proportion to the estimate so far, until that settles.
    """
    if not outcome.is_bound(table).any():
        return None
    (censoring,) = (each for each in outcome.additions if isinstance(each, Censoring))
    y, code = outcome(table), censoring_codes(censoring.code, table)
    ends = np.where(code == INTERVAL, censoring.upper(table) if censoring.upper else 0, np.inf)
    ends = np.where(code <= EXACT, y, ends)
    values = np.unique(np.append(y, ends))
    first = np.where(code == LEFT, 0, np.searchsorted(values, y) + (code > EXACT))
    past = np.searchsorted(values, ends) + 1
    mass = np.full(len(values), 1 / len(values))
    for _ in range(_MOST_ROUNDS):
        below = np.append(0, np.cumsum(mass))
        claims = 1 / (below[past] - below[first]) / len(y)
        opened, closed = (np.bincount(at, claims, len(below)) for at in (first, past))
        mass = mass * np.cumsum(opened - closed)[:-1]
        change: np.ndarray = np.cumsum(mass) - below[1:]
        if np.abs(change).max() < _SETTLED:
            break
    finite = np.isfinite(values)
    return Shares(values[finite], np.cumsum(mass)[finite], bool((code == INTERVAL).any()))
