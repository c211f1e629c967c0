"""Trapezoid rules for a standard trait; `inference.quadrature` applies them.

For an integrand like a normal density of sd s, steps of h err by 2 exp(−2π²s²/h²), so a rule goes
from useless to exact over a small range of h, and halving h shows the error.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

# At a skewed trait's edge the steps are this share of those elsewhere, which suits any δ up to ±1.
_AT_THE_EDGE = 0.04
_STEPS_TO_WIDEN = 2.2


@dataclass(frozen=True)
class Rule:
    """Even steps u from `low` to `high`. With a `bend` b, the nodes are b asinh(e sinh(u/b)).

    Nodes of no width bring their number up to `padded_to`.
    """

    step: float
    low: float
    high: float
    bend: float | None = None
    padded_to: int = 0

    @classmethod
    def of(cls, step: float, reach: float, is_skewed: bool) -> Rule:
        if not is_skewed:
            return cls(step, -reach, reach)
        bend = _STEPS_TO_WIDEN * step
        reach -= bend * math.log(_AT_THE_EDGE)
        return cls(step, -reach, reach, bend)

    def __len__(self) -> int:
        return max(len(self._numbers), self.padded_to)

    @property
    def _numbers(self) -> range:
        return range(math.floor(self.low / self.step), math.ceil(self.high / self.step) + 1)

    def nodes_and_widths(self) -> tuple[np.ndarray, np.ndarray]:
        u = self.step * np.array(self._numbers)
        nodes, slopes = u, np.ones(len(u))
        if self.bend:
            # Past this the map is a straight line, and sinh would overflow.
            inner = np.clip(u / self.bend, -40, 40)
            stretched = _AT_THE_EDGE * np.sinh(inner)
            nodes = u + self.bend * (np.arcsinh(stretched) - inner)
            slopes = _AT_THE_EDGE * np.cosh(inner) / np.hypot(1, stretched)
        padding = (0, len(self) - len(u))
        return np.pad(nodes, padding), np.pad(self.step * slopes, padding)

    def finer(self, factor: float) -> Rule:
        return replace(self, step=self.step / factor)

    def wider(self, below: bool, above: bool) -> Rule:
        more = 0.15 * (self.high - self.low)
        return replace(self, low=self.low - more * below, high=self.high + more * above)
