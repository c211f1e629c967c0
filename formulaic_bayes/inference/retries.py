"""The one loop in which a fit is tried again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from formulaic_bayes.errors import SamplingError
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.inference.draws import Draws

# A plan takes at most five attempts, and is seldom revised more than once.
_MOST_ATTEMPTS = 20


class Method(Protocol):
    def attempt(self) -> Draws | Graph | None:
        """Draws that stand, a better plan to start again with, or None to try this one again."""


def with_retries(start: Callable[[Graph], Method], planned: Graph) -> Draws:
    method = start(planned)
    for _ in range(_MOST_ATTEMPTS):
        outcome = method.attempt()
        if isinstance(outcome, Draws):
            return outcome
        if outcome is not None:
            method = start(outcome)
    raise SamplingError(
        f"The draws still called for another attempt after {_MOST_ATTEMPTS}.",
        remedy="Give the parameters that the data say little about narrower priors.",
    )
