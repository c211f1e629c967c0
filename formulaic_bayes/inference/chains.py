"""What passes between the sampler and its compiled program."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.inference.mass_matrix import MassMatrix
from formulaic_bayes.inference.metropolis_parameters import Proposal

_BUFFER_CELLS = 2**18
_LONGEST_RUN = 50
# Any finite point is an improvement on this, so a step of length zero from it is accepted.
UNEVALUATED = 1e300


class Tuning(NamedTuple):
    """What warm-up has learned about the posterior."""

    mass: MassMatrix
    proposal: Proposal

    @property
    def statistics(self) -> tuple[str, ...]:
        """The columns of a trace's statistics, of which the last is always `diverging`."""
        return "lp", "energy", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging"

    @property
    def dimension(self) -> int:
        return len(self.mass.scale)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        return self.mass.coordinates(positions)

    def after_divergence(self) -> Tuning:
        return self

    def adapted(self, trace: Trace) -> Tuning:
        mass = self.mass.adapted(trace.positions, trace.gradients)
        return Tuning(mass, self.proposal.fitted(trace.positions, mass))


class Chain(NamedTuple):
    """A chain's state, where x has a unit mass matrix. `averaging` adapts the step size."""

    x: Any
    potential: Any
    gradient: Any
    averaging: Any
    key: Any
    iteration: Any

    @classmethod
    def at(cls, x: np.ndarray, step_size: float, key: np.ndarray, iteration: int) -> Chain:
        """A chain whose first transition must be `Run.evaluate`."""
        log_step = np.log(step_size)
        averaging = (log_step, log_step, np.float64(0), np.int64(0), log_step + np.log(2))
        return cls(
            x, np.float64(UNEVALUATED), np.zeros_like(x), averaging, key, np.int64(iteration)
        )

    @property
    def is_finite(self) -> bool:
        return bool(self.potential < UNEVALUATED and np.isfinite(self.gradient).all())

    @property
    def adapted_step_size(self) -> float:
        return float(np.exp(self.averaging[1]))


class Run(NamedTuple):
    """So many transitions. A negative `step_size` is adapted towards the `target` acceptance."""

    transitions: int
    step_size: float
    target: float
    depth: int

    @classmethod
    def evaluate(cls) -> Run:
        """Stay put, to learn the potential without compiling the gradient a second time."""
        return cls(1, 0.0, 0.0, 1)


class Trace(NamedTuple):
    """One row for each transition."""

    positions: Any
    gradients: Any
    statistics: Any


def longest_run(dimension: int) -> int:
    return int(np.clip(_BUFFER_CELLS // dimension, 1, _LONGEST_RUN))
