"""Several fits of the same outcomes, side by side and ranked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.arithmetic import columns_of, numbers
from formulaic_bayes.data.levels import NUMBER
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FitWarning, UsageError, warn
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.results.comparison import criteria
from formulaic_bayes.results.comparison.pointwise import by_response
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.validation import Names, choose, one_or_several

type Fits[F: Fitted] = Mapping[Any, F] | Iterable[F]


class Variants[F: Fitted](dict[Hashable, F]):
    """Fits by the value substituted, or by the tuple of values where several `names` vary."""

    def __init__(self, fits: dict[Hashable, F], names: list[str]) -> None:
        super().__init__(fits)
        self.names = names

    def summary(self, labels: Names = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Every fit's summary in one table, as `Fit.summary`."""
        labels = None if labels is None else one_or_several(labels)
        tables = {key: fit.summary(labels, prob=prob) for key, fit in self.items()}
        return pd.concat(tables, names=self.names)

    def __repr__(self) -> str:
        return "\n".join(
            f"{', '.join(self.names)} = {key}: {fit.verdict}" for key, fit in self.items()
        )


def compare(
    fits: Fits, criterion: str = "loo", *, by: str | None = None, refit: bool = False
) -> pd.DataFrame:
    """Fits from best to worst, by "loo", "waic", "dic" or "kfold".

    `elpd_diff` is each one's distance from the best, and `diff_se` that distance's standard error.
    `weight` is its share in the best predictive mixture (stacking; Yao et al. 2018).
    """
    named = comparable(fits)
    measures: dict[str, Callable[[criteria.Units], criteria.Criterion]] = {
        "loo": lambda units: criteria.loo(units, refit),
        "waic": criteria.waic,
        "dic": criteria.dic,
        "kfold": lambda units: criteria.kfold(units, 10, seed=0),
    }
    choose("criterion", criterion, list(measures))
    scores = {name: measures[criterion](criteria.Units(fit, by)) for name, fit in named.items()}
    if doubts := [f"{name}: {score}" for name, score in scores.items() if not score.reliable]:
        warn("\n".join(doubts), FitWarning)
    # A unit that a fit is certain of scores 0 there, like one that observes nothing.
    aligned = pd.concat(dict(enumerate(x.scores for x in scores.values())), axis=1)
    counts = aligned.xs("count", axis=1, level=1).max(axis=1).to_numpy()
    pointwise = np.array(
        [x.scores["elpd"].reindex(aligned.index, fill_value=0) for x in scores.values()]
    )
    behind = pointwise - pointwise[(pointwise @ counts).argmax()]
    index = pd.Index(list(scores))
    index = index.set_names(fits.names) if isinstance(fits, Variants) else index
    table = pd.DataFrame(
        {
            column: [getattr(score, column) for score in scores.values()]
            for column in ("elpd", "se", "p", "deviance")
        },
        index=index,
    ).assign(
        elpd_diff=behind @ counts,
        diff_se=criteria.error_of_sum(behind, counts),
        weight=_stacking(pointwise, counts),
        reliable=[score.reliable for score in scores.values()],
    )
    if any(approximate := [fit.approximate for fit in named.values()]):
        failed = [fit.approximate and not fit.verdict.healthy for fit in named.values()]
        table = table.assign(
            reliable=table["reliable"] & ~np.array(failed), approximate=approximate
        )
    return table.sort_values("elpd", ascending=False)


def comparable[F: Fitted](fits: Fits[F]) -> dict[Hashable, F]:
    """The fits by name, once they are known to score the same outcomes."""
    named = dict(
        fits if isinstance(fits, Mapping) else enumerate(fits if isinstance(fits, Iterable) else ())
    )
    if not named or not all(isinstance(fit, Fitted) for fit in named.values()):
        raise UsageError(
            "These are not fits.", remedy="Pass a list of fits, or a dict of them by name."
        )
    (first, reference), *others = ((name, fit.model.bound) for name, fit in named.items())
    for name, bound in others:
        if not bound.table.frame.index.equals(reference.table.frame.index):
            raise UsageError(
                f"Fits {first} and {name} use different rows "
                f"({len(reference.table):,} and {len(bound.table):,}).",
                remedy="Drop the rows that either lacks a value for, and fit both again.",
            )
        ours, theirs = _scored(bound), _scored(reference)
        if (
            ours.shape == theirs.shape
            and (differ := ((ours[0] > 0) != (theirs[0] > 0)).any(axis=0)).any()
        ):
            raise UsageError(
                f"Fits {first} and {name} use different rows for one of their responses, as at "
                f"{bound.table.place(int(differ.argmax()))}.",
                remedy="Blank that response wherever either fit lacks one of its predictors, and "
                "fit both again.",
            )
        if not np.array_equal(ours, theirs, equal_nan=True):
            raise UsageError(
                f"Fits {first} and {name} do not score the same outcomes in the same way.",
                remedy="They need the same responses, and a probability, such as a hurdle's for "
                "zero, cannot be compared with a density.",
            )
    return named


def _scored(bound: Bound) -> np.ndarray:
    """For each response, each row's weight, its value, and whether that has a probability."""
    columns = [sorted(map(str, columns_of(x.outcome.node, bound.table))) for x in bound.responses]
    facts = (
        Outcome.weights,
        Outcome.is_bound,
        _values,
        lambda outcome, table: outcome.family.point_masses(_events(outcome, table)),
    )
    order = sorted(range(len(columns)), key=columns.__getitem__)
    return np.array([by_response(bound, read)[order] for read in facts])


def _values(outcome: Outcome, table: Table) -> np.ndarray:
    """The likelihood of log(y), say, is reported for y."""
    y, columns = _events(outcome, table), set(columns_of(outcome.node, table))
    is_mass = outcome.family.point_masses(y)
    transforms_a_column = len(columns) == 1 and not is_mass.all()
    return np.where(is_mass, y, numbers(columns.pop(), table)) if transforms_a_column else y


def _events(outcome: Outcome, table: Table) -> np.ndarray:
    """The responses, with named categories numbered alike whatever a family's order for them."""
    family = outcome.family
    if not isinstance(family, Categories) or all(map(NUMBER.fullmatch, family.levels)):
        return outcome(table)
    return np.unique(np.array(family.levels)[outcome.values(table)], return_inverse=True)[1]


def _stacking(pointwise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights w that maximise Σᵢ counts[i] log Σₖ wₖ exp(elpd[k, i]).

    ArviZ's stacking has no counts, and underflows where a unit's elpd is below −745.
    """
    from scipy.optimize import minimize
    from scipy.special import softmax

    densities = np.exp(pointwise - pointwise.max(axis=0))

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixture = weights @ densities
        return -np.log(mixture) @ counts, -weights * ((densities / mixture - 1) @ counts)

    return softmax(minimize(loss, np.zeros(len(pointwise)), jac=True).x)
