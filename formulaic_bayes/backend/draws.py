"""What the sampler is asked for and what it returns, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from formulaic_bayes.errors import UsageError


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(
            f"`{name}` cannot be {value!r}.", remedy=f"Give a whole number, {least} or more."
        )


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or else a fresh one that can be reported."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    check_whole("seed", seed, 0)
    return int(seed)


@dataclass(frozen=True)
class Settings:
    seed: int
    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 4), ("warmup", 1)):
            check_whole(name, getattr(self, name), least)
        target = self.target_accept
        if target is not None and not (isinstance(target, Real) and 0 < target < 1):
            cause = f"`target_accept` cannot be {target!r}."
            raise UsageError(cause, remedy="Give a number between 0 and 1.")


class Attempt(NamedTuple):
    target_accept: float
    thin: int
    divergences: int
    draws: int


@dataclass(frozen=True)
class Draws:
    """`values` by node and `statistics` by name, each with axes chain and draw in front."""

    values: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    settings: Settings
    attempts: tuple[Attempt, ...]
