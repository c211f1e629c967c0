"""What the sampler is asked for and what it returns, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple

import numpy as np

from formulaic_bayes.errors import UsageError, suggest
from formulaic_bayes.validation import check_whole
from formulaic_bayes.versions import installed_versions

METHODS = ("nuts", "laplace")
DEEPEST_TREE = 10
HIGHEST_PARETO_K = 0.7


def pooled(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each node's draws, with the chains end to end."""
    return {name: each.reshape(-1, *each.shape[2:]) for name, each in values.items()}


@dataclass(frozen=True)
class Settings:
    seed: int
    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float | None = None
    method: str = "nuts"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            remedy = suggest(str(self.method), METHODS, "methods")
            raise UsageError(f"`method` cannot be {self.method!r}.", remedy=remedy)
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


class Weighing(NamedTuple):
    """An approximation's importance weights: the shape of their tail, and their effective size."""

    pareto_k: float
    ess: float


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` by node and `statistics` by name, each with axes chain and draw in front.

    A sampler makes `attempts`; an approximation has a `weighing` instead.
    """

    values: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    settings: Settings
    attempts: tuple[Attempt, ...]
    weighing: Weighing | None = None
    versions: Mapping[str, str] = field(default_factory=installed_versions)

    @property
    def is_by_blocks(self) -> bool:
        return "n_sweeps" in self.statistics
