"""Posterior predictive checks of items, from residuals at draws of the persons' scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.items.traits import columns_of
from formulaic_bayes.validation import check_whole

_REST_GROUPS = 5
_FEWEST_PAIRS = 10


def item_fit(fit: Fitted, *, draws: int = 200, seed: int | None = None) -> pd.DataFrame:
    """For each item: `infit`, `outfit`, its correlation with the rest, and a predictive `p`.

    `p` is the share of replicated data sets that stray further from the item's curve, over
    groups of the rest score, than the data do; a small one signals misfit.
    """
    checks = _Checks(fit, draws, seed)
    found = np.array([[checks.misfit(x, y) for y in x[:2]] for x in checks.by_draw()])
    (infit, outfit, rest, _), (_, _, expected, _) = found.mean(axis=0)
    p = (found[:, 1, 3] >= found[:, 0, 3]).mean(axis=0)
    columns = {"infit": infit, "outfit": outfit, "rest_cor": rest, "expected_cor": expected}
    return pd.DataFrame({"answers": checks.answered.sum(axis=1), **columns, "p": p}, checks.names)


def local_dependence(fit: Fitted, *, draws: int = 200, seed: int | None = None) -> pd.DataFrame:
    """For each pair of items, strongest first, the correlation `q3` of their residuals.

    `p` is the share of replicated data sets with a higher one: near 0 or 1 signals dependence.
    """
    checks = _Checks(fit, draws, seed)
    both = checks.answered.astype(float) @ checks.answered.T
    first, second = np.nonzero(np.triu(both >= _FEWEST_PAIRS, 1))
    total, above, count = np.zeros(len(first)), np.zeros(len(first)), 0
    for answers in checks.by_draw():
        residuals = (
            _standardised(checks.direction * (y - answers.mean), checks.answered)
            for y in answers[:2]
        )
        observed, replicated = ((z @ z.T)[first, second] / both[first, second] for z in residuals)
        total, above, count = total + observed, above + (replicated >= observed), count + 1
    index = pd.MultiIndex.from_arrays(
        [checks.names[first], checks.names[second]], names=["item", "other"]
    )
    table = pd.DataFrame({"q3": total / count, "p": above / count}, index)
    return table.sort_values("q3", key=np.abs, ascending=False)


class _Answers(NamedTuple):
    """Items by persons, observed and replicated, with 0 for no answer."""

    observed: np.ndarray
    replicated: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class _Checks:
    def __init__(self, fit: Fitted, draws: int, seed: int | None) -> None:
        traits, columns = zip(*columns_of(fit), strict=True)
        check_whole("draws", draws, 1)
        self.graph, self.seed = fit.model.graph, fit.seed_or(seed)
        self.draws = fit.posterior.thinned(draws)
        self.items = list(dict.fromkeys(each.item for each in columns))
        self.names = pd.Index([item.name for item in self.items], name="item")
        self.answered = np.array([~np.isnan(item.y) for item in self.items])
        self.direction = np.array([item.direction for item in self.items])[:, None]
        self.column: np.ndarray = np.zeros(self.answered.shape, dtype=int)
        for at, each in enumerate(columns):
            self.column[self.names.get_loc(each.item.name), each.rows] = at
        trait_of = {x.item: trait for trait, x in zip(traits, columns, strict=True)}
        self.trait = pd.factorize(pd.Series([trait_of[item].name for item in self.items]))[0]

    def by_draw(self) -> Iterator[_Answers]:
        from formulaic_bayes.results.items.item_curves import of_banks

        graph, draws = self.graph, self.draws
        scores = {x.name: draws[x.name] for x in graph.of_kind(Trait) if x.name in draws}
        scores = scores or persons.drawn_scores(graph, graph.arrays, draws, self.seed)
        observed = np.nan_to_num([item.y for item in self.items])
        for layers in of_banks(graph, draws, scores, "replicates", self.seed):
            own = layers[:, self.column, np.arange(self.column.shape[1])] * self.answered
            yield _Answers(observed, own[2], own[0], np.maximum(own[1], 1e-300))

    def misfit(self, answers: _Answers, y: np.ndarray) -> list[np.ndarray]:
        """Infit, outfit, the correlation with the rest score, and χ² over groups of that score."""
        answered, count = self.answered, self.answered.sum(axis=1)
        residuals = y - answers.mean
        infit = (residuals**2).sum(axis=1) / answers.variance.sum(axis=1)
        outfit = (residuals**2 / answers.variance).sum(axis=1) / count
        z = _standardised(y, answered) * self.direction
        same = self.trait == np.arange(self.trait.max() + 1)[:, None]
        # Items with negative slopes count the other way in the rest score.
        signed = z * np.sign(_leading_signs(z, same))[:, None]
        others = np.maximum((same @ answered.astype(float))[self.trait] - answered, 1)
        rest = _standardised(((same @ signed)[self.trait] - signed) / others, answered)
        edges = np.linspace(-1, 1, _REST_GROUPS - 1)
        chi_square = np.zeros(len(y))
        for group in (np.digitize(rest, edges) == at for at in range(_REST_GROUPS)):
            total = (answers.variance * group).sum(axis=1)
            chi_square += (residuals * group).sum(axis=1) ** 2 / np.maximum(total, 1e-100)
        return [infit, outfit, (z * rest).sum(axis=1) / count, chi_square]


def _standardised(values: np.ndarray, answered: np.ndarray) -> np.ndarray:
    count = answered.sum(axis=1, keepdims=True)
    centred = (values - (values * answered).sum(axis=1, keepdims=True) / count) * answered
    return centred / np.maximum(np.sqrt((centred**2).sum(axis=1, keepdims=True) / count), 1e-100)


def _leading_signs(z: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Each item's loading on the first principal component of its trait's items."""
    loadings = np.zeros(len(z))
    for own in same:
        vector = np.linalg.eigh(z[own] @ z[own].T)[1][:, -1]
        loadings[own] = vector if vector.sum() > 0 else -vector
    return loadings
