"""The group effects that only one unit's rows inform, which must leave when the unit does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.predictors import Predictor, Varying
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.sizes import rounded_up
from formulaic_bayes.terms.builder import Need

# Past so many effects for one unit, its finest block keeps the fit's draws.
_MOST_EFFECTS = 500
_MOST_UNITS = 4096
# Where all the draws would take more evaluations of a row than this, they are thinned.
_WORK, _FEWEST_DRAWS = 1e9, 1000
# A person's traits take about so many evaluations to integrate.
_PERSON = 100


@dataclass(frozen=True)
class OwnEffects:
    """`of_row` gives each row's unit, or −1 if the row observes nothing.

    A row's likelihood enters its unit's to the power `shares`.
    """

    fit: Fitted
    of_row: np.ndarray
    shares: np.ndarray

    @cached_property
    def owners(self) -> dict[Latent, np.ndarray]:
        """By block, the one unit that informs each level, or −1."""
        model = self.fit.model
        blocks = (each for each in model.graph.effects if not each.is_personal)
        found = {block: self._owners_in(block) for block in blocks}
        while (is_crowded := self._sizes(found) > _MOST_EFFECTS).any():
            sizes = np.array([self._sizes({block: each}) for block, each in found.items()])
            for at, owners in enumerate(found.values()):
                is_finest = is_crowded & (sizes.argmax(axis=0) == at)
                owners[np.isin(owners, np.flatnonzero(is_finest))] = -1
        return {block: owners for block, owners in found.items() if (owners >= 0).any()}

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many effects each unit has to itself."""
        return self._sizes(self.owners)

    def log_likelihoods(
        self, units: np.ndarray, draws: Arrays, seen: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of those `units` that own effects, and draws by them, with the effects integrated.

        `seen` says that the draws were fitted to these units' rows. The draws may be thinned.
        """
        units = units[self.sizes[units] > 0]
        count, sizes = len(next(iter(draws.values()))), self.sizes[self.sizes > 0]
        work = (self.sizes[self.of_row] > 0) @ (20 + 6 * self.sizes[self.of_row])
        work *= _PERSON if Unit.PERSON in self.fit.model.graph.units else 1
        work += (200 + sizes**3 / 5).sum()
        step = int(np.clip(count * work / _WORK, 1, max(count // _FEWEST_DRAWS, 1)))
        draws = {name: each[::step] for name, each in draws.items()}
        for together in self._batches(units):
            yield together, self._integrated(together, draws, seen)

    def _sizes(self, owners: dict[Latent, np.ndarray]) -> np.ndarray:
        sizes = np.zeros(len(self.of_row), dtype=int)
        for block, units in owners.items():
            np.add.at(sizes, units[units >= 0], self.fit.posterior.values[block.name].shape[-1])
        return sizes

    def _owners_in(self, block: Latent) -> np.ndarray:
        graph, levels = self.fit.model.graph, len(block.fitted.value)
        lowest, highest = np.full(levels, len(self.of_row)), np.full(levels, -1)
        terms = ((node, term) for node in graph.of_kind(Predictor) for term in node.terms)
        for predictor, term in terms:
            if isinstance(term, Varying) and term.effects.name == block.name:
                cells, first, last = np.hstack(list(self._reach(predictor, term)))
                members, reached = term.membership(levels)[cells].nonzero()
                np.minimum.at(lowest, reached, first[members])
                np.maximum.at(highest, reached, last[members])
        owners = np.where(lowest == highest, highest, -1)
        if not block.memory:
            return owners
        # A step that nobody attended goes with those on both sides of it.
        steps = pd.Series(owners).where(highest >= 0).groupby(np.cumsum(_positions(block) == 0))
        before, after = steps.ffill(), steps.bfill()
        is_within = before.fillna(after) == after.fillna(before)
        return before.fillna(after).where(is_within, -1).to_numpy(int, copy=True)

    def _reach(self, predictor: Predictor, term: Varying) -> Iterator[np.ndarray]:
        """By response: elements of the term, and the lowest and highest unit that each affects.

        An element affects the whole of its run, as a learner's parameters on one trial do.
        """
        bound, count = self.fit.model.bound, len(self.of_row)
        apart = {node.name for node in bound.graph.without([predictor.name]).nodes}
        for response in (each for each in bound.readers(term.index) if each.node not in apart):
            runs, seen = response.runs(bound.table), response.observes(bound.table)
            seen = seen & (self.of_row >= 0)
            first, last = np.full(count, count), np.full(count, -1)
            np.minimum.at(first, runs[seen], self.of_row[seen])
            np.maximum.at(last, runs[seen], self.of_row[seen])
            reach = np.array([response.cells(bound.table), first[runs], last[runs]])
            yield reach[:, last[runs] >= 0]

    def _batches(self, units: np.ndarray) -> Iterator[np.ndarray]:
        """Sets of units of like size, of which no two have effects in one step's density."""
        kinds = np.ceil(np.log2(np.maximum(self.sizes, 8)) / 2)
        neighbours: dict[int, set[int]] = {}
        for block, owners in self.owners.items():
            own, *earlier = lagged = _lagged(block, np.where(np.isin(owners, units), owners, -1))
            for step in lagged.T[np.any([(x >= 0) & (x != own) for x in earlier], axis=0)].tolist():
                for unit in step:
                    neighbours.setdefault(unit, set()).update(step)
        colours: dict[int, int] = {}
        for unit in sorted(neighbours.keys() - {-1}):
            taken = {colours.get(other) for other in neighbours[unit]}
            colours[unit] = min(set(range(len(taken) + 1)) - taken)
        keys = [kinds[units], np.array([colours.get(unit, 0) for unit in units.tolist()])]
        for _, alike in pd.Series(units).groupby(keys):
            yield from np.array_split(alike.to_numpy(), -(-len(alike) // _MOST_UNITS))

    def _integrated(self, units: np.ndarray, draws: Arrays, seen: bool) -> np.ndarray:
        from formulaic_bayes.inference.marginalize import Layout, log_integrals, marginalized

        place = np.full(len(self.of_row) + 1, -1)
        place[units] = np.arange(len(units))
        height, width = rounded_up(len(units), 3), rounded_up(int(self.sizes[units].max()), 3)
        used, is_bounded = np.zeros(height, dtype=int), np.zeros(height, dtype=bool)
        slots, priors, moments = {}, {}, np.zeros((2, width * height))
        for block, owners in self.owners.items():
            own, terms = place[owners], draws[block.name].shape[-1]
            first = used[own] + terms * pd.Series(own).groupby(own).cumcount().to_numpy()
            places = (first[:, None] + np.arange(terms)) * height + own[:, None]
            slots[block.name] = np.where(own[:, None] >= 0, places, -1)
            some = self._some_draws[block.name][:, own >= 0]
            moments[:, places[own >= 0]] = some.mean(axis=0), some.std(axis=0)
            np.add.at(used, own[own >= 0], terms)
            priors[block.name] = charged = _lagged(block, own).max(axis=0)
            is_bounded[charged[charged != own]] = True
        of_row = place[self.of_row]
        rows, arrays = self._covering(np.flatnonzero(of_row >= 0))
        is_own = (of_row[rows] >= 0) & ~pd.Series(rows).duplicated().to_numpy()
        start, spread = moments.reshape(2, width, height)
        layout = Layout(start, spread, slots, priors, of_row[rows], is_own * self.shares[rows])
        by_row, seed = marginalized(self.fit.model.graph, arrays, draws), self.fit.seed + units[0]
        found = log_integrals(by_row, layout, draws, seen, seed)
        if is_bounded.any():
            # Given the steps that follow them too, these effects' density lacks its constant.
            alone = layout._replace(shares=0 * layout.shares)
            constant = log_integrals(by_row, alone, draws, not seen, seed + len(self.of_row))
            found[:, is_bounded] -= constant[:, is_bounded]
        shifts = (self.shares * self._log_jacobians)[of_row >= 0]
        return found[:, : len(units)] + np.bincount(of_row[of_row >= 0], shifts, len(units))

    @cached_property
    def _some_draws(self) -> Arrays:
        return self.fit.posterior.thinned(256)

    @cached_property
    def _log_jacobians(self) -> np.ndarray:
        bound = self.fit.model.bound
        return np.sum([each.log_jacobian(bound.table) for each in bound.responses], axis=0)

    def _covering(self, rows: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """These rows, some twice or with the rest of their runs, and the data for those."""
        bound = self.fit.model.bound
        likelihoods = bound.graph.of_kind(Likelihood)
        if runs := [node.unit_of_row.value for node in likelihoods if node.unit_of_row]:
            while (whole := np.any([np.isin(x, x[rows]) for x in runs], axis=0)).sum() > len(rows):
                rows = np.flatnonzero(whole)
            return rows, bound.encode(bound.table.take(rows), set(Need))
        rows, data = np.resize(rows, rounded_up(len(rows), 3)), bound.graph.data
        return rows, {name: x.value[rows] if x.by_row else x.value for name, x in data.items()}


def _positions(block: Latent) -> np.ndarray:
    """Each step's place in its series."""
    return block.by_level[-1].value


def _lagged(block: Latent, owners: np.ndarray) -> np.ndarray:
    """Lags by levels: the owners of the effects that each level's density reads."""
    lags = range(1, block.memory + 1)
    earlier = (np.where(_positions(block) >= lag, np.roll(owners, lag), -1) for lag in lags)
    return np.array([owners, *earlier])
