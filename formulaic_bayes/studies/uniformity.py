"""Whether ranks are uniform, after Säilynoja, Bürkner and Vehtari (2022).

Of n uniform ranks among 0, …, L, the number at or below j is binomial(n, (j + 1)/(L + 1)). The
statistic γ is the least two-sided tail probability of those L counts. Its own distribution is
simulated, which gives a test, and a band that holds the whole curve at once.

ArviZ's `ecdf_pit` gives such a band but no p-value, and its `uniformity_test` is another test,
which that band does not show.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

_SIMULATIONS = 20_000


@dataclass(frozen=True)
class Uniformity:
    """For `count` ranks, each among `draws` draws."""

    count: int
    draws: int

    @property
    def shares(self) -> np.ndarray:
        return np.arange(1, self.draws + 1) / (self.draws + 1)

    def at_or_below(self, ranks: np.ndarray) -> np.ndarray:
        return np.bincount(ranks, minlength=self.draws + 1).cumsum()[:-1]

    def p_value(self, ranks: np.ndarray) -> float:
        """Bonferroni's bound, Lγ, takes over where the simulations run out."""
        gamma = self._gamma(self.at_or_below(ranks))
        simulated = (np.sum(self._null <= gamma * (1 + 1e-9)) + 1) / (_SIMULATIONS + 1)
        return float(min(simulated, self.draws * gamma))

    def band(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest counts that a test at this level accepts."""
        gamma = max(np.quantile(self._null, level, method="lower"), level / self.draws)
        accepted = self._tails >= gamma * (1 - 1e-9)
        return accepted.argmax(axis=0), self.count - accepted[::-1].argmax(axis=0)

    def _gamma(self, counts: np.ndarray) -> np.ndarray:
        return self._tails[counts, np.arange(self.draws)].min(axis=-1)

    @cached_property
    def _tails(self) -> np.ndarray:
        """By count and place."""
        counts, law = np.arange(self.count + 1)[:, None], stats.binom(self.count, self.shares)
        return 2 * np.minimum(law.cdf(counts), law.sf(counts - 1))

    @cached_property
    def _null(self) -> np.ndarray:
        even = np.full(self.draws + 1, 1 / (self.draws + 1))
        counts = np.random.default_rng(0).multinomial(self.count, even, _SIMULATIONS)
        return self._gamma(counts.cumsum(axis=1)[:, :-1])
