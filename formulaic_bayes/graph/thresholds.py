"""The thresholds of an ordinal response or of items, as a node."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from formulaic_bayes.errors import PriorError, UsageError
from formulaic_bayes.graph.expressions import Data, Expression
from formulaic_bayes.graph.nodes import Parameter


@dataclass(frozen=True, eq=False)
class Thresholds(Parameter):
    """`shift` is the predictor's value at its columns' means.

    `near` and the default priors describe the thresholds less that, and a user's priors describe
    the thresholds themselves. `weights` sum to 1, and say which the data will pin down best.
    """

    shift: Expression = field(kw_only=True)
    weights: Data | None = field(default=None, kw_only=True)
    increasing: bool = field(default=False, kw_only=True)
    is_shifted = True

    def __post_init__(self) -> None:
        floors, ceilings = self.ranges()
        clashes = np.flatnonzero(np.maximum.accumulate(floors)[:-1] >= ceilings[1:])
        if self.increasing and len(clashes):
            label = self.labels.entries(self.name)[clashes[0] + 1].label
            cause = f"These priors do not let `{label}` lie above the thresholds before it."
            raise PriorError(cause, remedy="Give values or ranges that increase.")

    @property
    def definition(self) -> Expression:
        return (self.shift, self.weights)

    def refuse_impossible(self, given: np.ndarray) -> None:
        super().refuse_impossible(given)
        if self.increasing and (np.diff(given[~np.isnan(given)]) <= 0).any():
            cause = f"`{self.labels.quantity}` cannot take these values."
            raise UsageError(cause, remedy="Give values that increase.")

    def ranges(self) -> np.ndarray:
        """The least and the greatest value that each threshold's own prior allows."""
        return np.transpose(
            [
                prior.arguments * 2 if prior.name == "fixed" else prior.cut_to(*self.bounds)
                for prior in self.priors
            ]
        )
