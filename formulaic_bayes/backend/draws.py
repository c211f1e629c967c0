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
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 4), ("warmup", 1)):
            check_whole(name, getattr(self, name), least)
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            cause = f"`target_accept` cannot be {self.target_accept!r}."
            raise UsageError(cause, remedy="Give a number between 0 and 1.")


class Attempt(NamedTuple):
    target_accept: float
    divergences: int
    transitions: int


@dataclass(frozen=True)
class Draws:
    """`values` by node and `statistics` by name, each with axes chain and draw in front."""

    values: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    settings: Settings
    attempts: tuple[Attempt, ...]
