"""The course of a fit: warm-up in windows, then draws, and a more careful try after a divergence.

The chains meet at the end of each window and pool what they have learned about the posterior's
shape; their positions stay their own. Every random number is keyed by chain and iteration, so the
draws depend on the seed alone and not on cores or timing. Chains advance in teams: each by itself
on a core, or all in one batch on an accelerator.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from formulaic_bayes.codegen.compiling import on_accelerator, precision
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.errors import SamplingError
from formulaic_bayes.graph.nodes import Graph, Latent
from formulaic_bayes.inference.chains import (
    DEEPEST_TREE,
    STATISTICS,
    Chain,
    Run,
    Trace,
    longest_run,
)
from formulaic_bayes.inference.draws import Attempt, Draws, Settings
from formulaic_bayes.inference.programs import Programs, summed_probes
from formulaic_bayes.inference.quadrature_check import reviewed
from formulaic_bayes.inference.workers import Workers
from formulaic_bayes.plan.pad import padded

type Judge = Callable[[Mapping[str, np.ndarray]], int]
"""From a fit's values, how many transitions each draw should have; 1 accepts them."""

_ADAPT = -1.0
_CAREFUL_TARGETS = (0.96, 0.99)
_SECONDS_A_CALL = 0.2
_DRAWS_A_ROUND = 100
_PROBES_A_CHAIN = 5
_REFIT_SHARES = (1.0, 0.7, 0.4)
_MOST_STARTS = 30
# Chains that need more thinning than this may be badly tuned, so they warm up again.
_MOST_TO_CARRY_ON = 4


class _Drawn(NamedTuple):
    """`values` for the kept draws, and `statistics` for every transition."""

    values: dict[str, np.ndarray]
    statistics: np.ndarray


class _Window(NamedTuple):
    """A share of warm-up, its deepest tree, and whether the whitening is refitted after it."""

    share: float
    depth: int
    refits: bool


_WINDOWS = (
    _Window(0.025, 4, True),
    _Window(0.025, 5, True),
    _Window(0.04, 5, True),
    _Window(0.06, 6, True),
    _Window(0.10, 7, True),
    _Window(0.20, 8, False),
    _Window(0.35, DEEPEST_TREE, False),
)
_STEP_SIZE_SHARE = 0.2
_SHORTEST_WINDOW = 5


def sample(
    graph: Graph,
    settings: Settings,
    thinning_wanted: Judge,
    cores: int | None,
    progress: bool | None,
) -> Draws:
    with precision(), Workers(settings.chains, cores, progress) as workers:
        while True:
            sampler = _Sampler(padded(graph), settings, workers)
            if isinstance(result := sampler.run(thinning_wanted), Draws):
                return result
            graph = result


class _Sampler:
    def __init__(self, graph: Graph, settings: Settings, workers: Workers) -> None:
        emitted = emit(graph)
        programs = Programs(graph, emitted)
        self.graph = self.revised = graph
        self.settings, self.workers, self.whitened = settings, workers, programs.whitened
        # A process's posterior narrows sharply towards a unit root, which wants smaller steps.
        self.first_target = 0.9 if any(block.memory for block in graph.of_kind(Latent)) else 0.8
        team = settings.chains if on_accelerator() else 1
        self.teams = [slice(at, at + team) for at in range(0, settings.chains, team)]
        advance = workers.in_background(partial(programs.advance, team))
        # Programs are traced one at a time, and this one takes longest to compile afterwards.
        advance.add_done_callback(lambda _: programs.is_tracing.set())
        programs.is_tracing.wait()
        if self.whitened:
            self.probe = workers.in_background(programs.probe)
        self.report = workers.in_background(programs.report)
        self.data = jax.device_put(dict(emitted.data))
        self.advance, self.tuning = workers.result(advance)
        self.dimension = len(self.tuning.metric.scale)
        self.step_size = min(1.0, self.dimension**-0.25)
        self.call_length = 1

    def run(self, thinning_wanted: Judge) -> Draws | Graph:
        """Retry with smaller steps after a divergence, and go on, thinned, after slow mixing.

        If the draws show a fault in the plan, the result is a better graph to sample.
        """
        settings = self.settings
        chains = self._start()
        target, thin = settings.target_accept or self.first_target, 1
        attempts: list[Attempt] = []
        so_far = None
        while True:
            if so_far is None:
                chains = self._warm_up(chains, target, thin, again=bool(attempts))
            higher = next((each for each in _CAREFUL_TARGETS if each > target), None)
            chains, so_far = self._draw(chains, thin, bool(higher), so_far)
            if self.revised is not self.graph:
                return self.revised
            statistics = _by_name(so_far.statistics, thin)
            diverging = statistics["diverging"]
            attempts.append(Attempt(target, thin, int(diverging.sum()), diverging.size))
            if diverging.any() and higher:
                target, so_far = higher, None
            elif thin > 1 or (thin := thinning_wanted(so_far.values)) == 1:
                return Draws(so_far.values, statistics, settings, tuple(attempts))
            elif thin > _MOST_TO_CARRY_ON:
                so_far = None

    def _warm_up(self, chains: list[Chain], target: float, thin: int, again: bool) -> list[Chain]:
        windows = _WINDOWS[-3:] if again else _WINDOWS
        lengths = [self._length(window.share) for window in windows]
        last = self._length(_STEP_SIZE_SHARE)
        total = len(chains) * (sum(lengths) + last + thin * self.settings.draws)
        self.workers.begin("retrying" if again else "sampling", total)
        for window, length in zip(windows, lengths, strict=True):
            run = Run(length, _ADAPT, target, window.depth)
            chains = self._adapt(chains, window, run)
        return self._warm(chains, Run(last, _ADAPT, target, DEEPEST_TREE))[0]

    def _length(self, share: float) -> int:
        return max(_SHORTEST_WINDOW, round(share * self.settings.warmup))

    def _start(self) -> list[Chain]:
        generators = np.random.default_rng(self.settings.seed).spawn(self.settings.chains)
        keys = [each.integers(2**32, size=2, dtype=np.uint32) for each in generators]
        found: dict[int, Chain] = {}
        for attempt in range(_MOST_STARTS):
            points = (each.uniform(-2, 2, self.dimension) * 0.8**attempt for each in generators)
            starts = [Chain.at(x, self.step_size, k, 0) for x, k in zip(points, keys, strict=True)]
            found = {at: x for at, x in enumerate(self._evaluated(starts)) if x.is_finite} | found
            if len(found) == len(keys):
                return [found[at] for at in range(len(keys))]
        raise SamplingError(
            "The data are impossible, or the density overflows, at every starting point tried.",
            remedy="Check that the link keeps the mean in range, and that the priors and any "
            "offset are on the link's scale.",
        )

    def _by_teams[Result](self, work: Callable[[slice], list[Result]]) -> list[Result]:
        return [each for team in self.workers.in_parallel(work, self.teams) for each in team]

    def _evaluated(self, chains: list[Chain]) -> list[Chain]:
        return self._by_teams(
            lambda team: self.advance(self.data, self.tuning, chains[team], Run.evaluate())[0]
        )

    def _transitions(
        self, team: list[Chain], run: Run
    ) -> Iterator[tuple[list[Chain], list[Trace], int]]:
        """Calls short enough to keep the progress bar moving and to stop promptly."""
        left = run.transitions
        while left and not self.workers.stopped.is_set():
            count, began = min(left, self.call_length), time.perf_counter()
            team, traces = self.advance(
                self.data, self.tuning, team, run._replace(transitions=count)
            )
            affordable = count * _SECONDS_A_CALL / max(time.perf_counter() - began, 1e-6)
            longest = min(10 * self.call_length, longest_run(self.dimension))
            self.call_length = int(np.clip(affordable, 1, longest))
            self.workers.count(count * len(team))
            left -= count
            yield team, traces, count

    def _warm(self, chains: list[Chain], run: Run) -> tuple[list[Chain], Trace]:
        def warmed(team: slice) -> list[tuple[Chain, Trace]]:
            members, pieces = chains[team], []
            for latest, traces, count in self._transitions(members, run):
                members = latest
                pieces.append([Trace(*(rows[:count].copy() for rows in each)) for each in traces])
            whole = jax.tree.map(lambda *each: np.concatenate(each), *pieces)
            return list(zip(members, whole, strict=True))

        # Deeper trees may take far longer.
        self.call_length = 1
        chains, traces = map(list, zip(*self._by_teams(warmed), strict=True))
        self.step_size = float(
            np.exp(np.median(np.log([chain.adapted_step_size for chain in chains])))
        )
        return chains, Trace(*map(np.stack, zip(*traces, strict=True)))

    def _adapt(self, chains: list[Chain], window: _Window, run: Run) -> list[Chain]:
        chains, trace = self._warm(chains, run)
        self.tuning = self.tuning.adapted(trace)
        if window.depth < 7:
            # An early metric changes so much that the last step size says nothing about the next.
            self.step_size = min(1.0, self.dimension**-0.25)
        restarts = [
            Chain.at(x, self.step_size, chain.key, chain.iteration)
            for x, chain in zip(
                self.tuning.metric.coordinates(trace.positions[:, -1]), chains, strict=True
            )
        ]
        chains = self._evaluated(restarts)
        if window.refits and self.whitened:
            return self._refit_whitening(trace.positions, restarts, chains)
        return chains

    def _refit_whitening(
        self, positions: np.ndarray, restarts: list[Chain], chains: list[Chain]
    ) -> list[Chain]:
        """Shorten a refit that lands the chains somewhere far worse, as a Newton step can."""
        later = np.linspace(
            positions.shape[1] // 2, positions.shape[1] - 1, _PROBES_A_CHAIN
        ).astype(int)

        total = partial(summed_probes, self.workers.result(self.probe), self.data)
        totals = self.workers.in_parallel(total, positions[:, later])
        probe = jax.tree.map(lambda *each: np.mean(each, axis=0) / len(later), *totals)
        if not probe.is_finite:
            return chains
        before = self.data
        wanted = {k: v for block in self.whitened for k, v in block.refit(probe).items()}
        for share in _REFIT_SHARES:
            self.data = before | jax.device_put(
                {k: share * v + (1 - share) * np.asarray(before[k]) for k, v in wanted.items()}
            )
            moved = self._evaluated(restarts)
            rise = np.mean(
                [new.potential - old.potential for new, old in zip(moved, chains, strict=True)]
            )
            if all(chain.is_finite for chain in moved) and rise < 5 * self.dimension:
                return moved
        self.data = before
        return chains

    def _draw(
        self, chains: list[Chain], thin: int, give_up_on_divergence: bool, earlier: _Drawn | None
    ) -> tuple[list[Chain], _Drawn]:
        """Any `earlier` draws, which were not thinned, count as the start of this run."""
        report, total = self.workers.result(self.report), self.settings.draws
        shapes = report(self.data, np.zeros((longest_run(self.dimension), self.dimension)))
        values = {
            name: np.empty((len(chains), total, *each.shape[1:])) for name, each in shapes.items()
        }
        statistics = np.empty((len(chains), total * thin, len(STATISTICS)))
        if earlier:
            self.workers.begin("going on", len(chains) * total * (thin - 1))
            statistics[:, :total] = earlier.statistics
            for name, each in earlier.values.items():
                values[name][:, : total // thin] = each[:, thin - 1 :: thin]

        def drawn(start: int, stop: int, team: slice) -> list[Chain]:
            run = Run(stop - start, self.step_size, 0.0, DEEPEST_TREE)
            members = chains[team]
            for latest, traces, count in self._transitions(members, run):
                members = latest
                kept = np.flatnonzero((start + np.arange(count) + 1) % thin == 0)
                for number, trace in enumerate(traces, team.start):
                    for name, rows in report(self.data, trace.positions).items():
                        values[name][number, (start + kept) // thin] = rows[kept]
                    statistics[number, start : start + count] = trace.statistics[:count]
                start += count
            return members

        ends = [*range(_DRAWS_A_ROUND * thin, total * thin, _DRAWS_A_ROUND * thin), total * thin]
        first = total if earlier else 0
        for start, stop in pairwise([first, *(end for end in ends if end > first)]):
            chains = self._by_teams(partial(drawn, start, stop))
            if start == 0 or stop == total * thin:
                so_far = {name: each[:, : stop // thin] for name, each in values.items()}
                self.revised = reviewed(self.graph, so_far)
            has_diverged = give_up_on_divergence and statistics[:, start:stop, -1].any()
            if has_diverged or self.revised is not self.graph:
                break
        return chains, _Drawn(values, statistics[:, :stop])


def _by_name(statistics: np.ndarray, thin: int) -> dict[str, np.ndarray]:
    """A kept draw answers for the work, and the divergences, of those skipped before it."""
    grouped = statistics.reshape(len(statistics), -1, thin, len(STATISTICS))
    every = dict(zip(STATISTICS, np.moveaxis(grouped, -1, 0), strict=True))
    return {name: each[..., -1] for name, each in every.items()} | {
        "tree_depth": every["tree_depth"].max(axis=-1).astype(int),
        "n_steps": every["n_steps"].sum(axis=-1).astype(int),
        "diverging": every["diverging"].any(axis=-1),
    }
