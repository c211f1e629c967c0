"""The course of a fit: warm-up in windows, then draws, and a more careful try after a divergence.

The chains meet at the end of each window and pool what they have learned about the posterior's
shape; their positions stay their own. Every random number is keyed by chain and iteration, so the
draws depend on the seed alone and not on cores or timing. Chains advance in teams: each by itself
on a core, or all in one batch on an accelerator.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from formulaic_bayes.codegen.compiling import on_accelerator, precision
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.errors import SamplingError
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.inference.chains import Chain, Run, Trace, longest_run
from formulaic_bayes.inference.draws import DEEPEST_TREE, Attempt, Draws, Settings
from formulaic_bayes.inference.programs import Programs, mean_probe
from formulaic_bayes.inference.quadrature_check import reviewed
from formulaic_bayes.inference.retries import with_retries
from formulaic_bayes.inference.workers import Workers
from formulaic_bayes.plan.pad import padded

type Judge = Callable[[Draws], int]
"""From a fit's draws, how many transitions each draw should have; 1 accepts them."""

_ADAPT = -1.0
_USUAL_TARGET, _TRIAL_TRANSITIONS = 0.8, 6
_CAREFUL_TARGETS = (0.96, 0.99)
_SECONDS_A_CALL = 0.2
_DRAWS_A_ROUND = 100
_PROBES_A_CHAIN = 5
_OVER_SKIPPED: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "tree_depth": np.max,
    "n_steps": np.sum,
    "n_sweeps": np.sum,
    "diverging": np.any,
}
_MOST_STARTS = 30
# Chains that need more thinning than this may be badly tuned, so they warm up again.
_MOST_TO_CARRY_ON = 4


class _Drawn(NamedTuple):
    """`values` for the kept draws, and `statistics` for every transition."""

    values: dict[str, np.ndarray]
    statistics: np.ndarray


class _Window(NamedTuple):
    """A share of warm-up, its deepest tree, and whether conditionals are refitted after it."""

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
        return with_retries(
            lambda each: _Sampler(padded(each), settings, thinning_wanted, workers), graph
        )


class _Sampler:
    def __init__(
        self, graph: Graph, settings: Settings, thinning_wanted: Judge, workers: Workers
    ) -> None:
        emitted = emit(graph)
        self.programs = programs = Programs(graph, emitted)
        self.graph = self.revised = graph
        self.settings, self.thinning_wanted, self.workers = settings, thinning_wanted, workers
        # A process's posterior narrows sharply towards a unit root, which wants smaller steps.
        first_target = (
            0.9 if any(block.memory for block in graph.of_kind(Latent)) else _USUAL_TARGET
        )
        self.target, self.thin = settings.target_accept or first_target, 1
        self.attempts: list[Attempt] = []
        self.so_far: _Drawn | None = None
        team = settings.chains if on_accelerator() else 1
        self.teams = [slice(at, at + team) for at in range(0, settings.chains, team)]
        advance = workers.in_background(partial(programs.advance, team))
        # Programs are traced one at a time, and this one takes longest to compile afterwards.
        advance.add_done_callback(lambda _: programs.is_tracing.set())
        programs.is_tracing.wait()
        if programs.conditionals:
            self.probe = workers.in_background(programs.probe)
        self.report = workers.in_background(programs.report)
        self.data = jax.device_put(dict(emitted.data))
        self.advance, self.tuning = workers.result(advance)
        self.dimension = self.tuning.dimension
        self.step_size = min(1.0, self.dimension**-0.25)
        self.call_length = 1
        self.chains = self._start()

    def attempt(self) -> Draws | Graph | None:
        """The next has smaller steps after a divergence, or goes on, thinned, after slow mixing."""
        target, thin = self.target, self.thin
        if self.so_far is None:
            self.chains = self._warm_up(self.chains, target, thin, again=bool(self.attempts))
        higher = next((each for each in _CAREFUL_TARGETS if each > target), None)
        self.chains, drawn = self._draw(self.chains, thin, bool(higher), self.so_far)
        if self.revised is not self.graph:
            return self.revised
        statistics, self.so_far = _by_name(drawn.statistics, self.tuning.statistics, thin), None
        diverging = statistics["diverging"]
        self.attempts.append(Attempt(target, thin, int(diverging.sum()), diverging.size))
        sampled = Draws(drawn.values, statistics, self.settings, tuple(self.attempts))
        if diverging.any() and higher:
            self.target, self.tuning = higher, self.tuning.after_divergence()
        elif thin == 1 and (thin := self.thinning_wanted(sampled)) > 1:
            self.thin, self.so_far = thin, drawn if thin <= _MOST_TO_CARRY_ON else None
        else:
            return sampled
        return None

    def _warm_up(self, chains: list[Chain], target: float, thin: int, again: bool) -> list[Chain]:
        windows = _WINDOWS[-3:] if again else _WINDOWS
        lengths = [self._length(window.share) for window in windows]
        last = self._length(_STEP_SIZE_SHARE)
        total = len(chains) * (sum(lengths) + last + thin * self.settings.draws)
        self.workers.begin("retrying" if again else "sampling", total)
        for window, length in zip(windows, lengths, strict=True):
            run = Run(length, _ADAPT, target, window.depth)
            chains = self._adapt(chains, window, run)
        chains = self._warm(chains, Run(last, _ADAPT, target, DEEPEST_TREE))[0]
        if "n_steps" in self.tuning.statistics:
            self.step_size = self._off_resonance(chains, target)
        return chains

    def _off_resonance(self, chains: list[Chain], target: float) -> float:
        """The adapted step size, or one near it whose trajectories are far shorter.

        A standard normal's orbits have period 2π. If one doubling takes a trajectory from under
        half a period to over a whole one, NUTS misses the U-turn, and goes round many times.
        """
        adapted, column = self.step_size, self.tuning.statistics.index("n_steps")

        def steps(size: float) -> float:
            trace = self._warm(chains, Run(_TRIAL_TRANSITIONS, size, 0.0, DEEPEST_TREE))[1]
            return float(trace.statistics[..., column].mean())

        if (usual := steps(adapted)) * adapted < 1.1 * 2 * np.pi:
            return adapted
        # A higher target was set to prevent divergences, so it allows only shorter steps.
        factors = (0.9, 1.08) if target <= _USUAL_TARGET else (0.9,)
        return min((0.8 * usual, adapted), *((steps(x * adapted), x * adapted) for x in factors))[1]

    def _length(self, share: float) -> int:
        return max(_SHORTEST_WINDOW, round(share * self.settings.warmup))

    def _start(self) -> list[Chain]:
        generators = np.random.default_rng(self.settings.seed).spawn(self.settings.chains)
        keys = [each.integers(2**32, size=2, dtype=np.uint32) for each in generators]
        found: dict[int, Chain] = {}
        for attempt in range(_MOST_STARTS):
            points = (each.uniform(-2, 2, self.dimension) * 0.8**attempt for each in generators)
            starts = [Chain.at(x, self.step_size, k, 0) for x, k in zip(points, keys, strict=True)]
            found = {
                at: x for at, x in enumerate(self._evaluated(starts, self.data)) if x.is_finite
            } | found
            if len(found) == len(keys):
                return [found[at] for at in range(len(keys))]
        raise SamplingError(
            "The data are impossible, or the density overflows, at every starting point tried.",
            remedy="Check that the link keeps the mean in range, and that the priors and any "
            "offset are on the link's scale.",
        )

    def _by_teams[Result](self, work: Callable[[slice], list[Result]]) -> list[Result]:
        return [each for team in self.workers.in_parallel(work, self.teams) for each in team]

    def _evaluated(self, chains: list[Chain], data: Arrays) -> list[Chain]:
        return self._by_teams(
            lambda team: self.advance(data, self.tuning, chains[team], Run.evaluate())[0]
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
            # Early mass matrices differ so much that one's step size says nothing of the next's.
            self.step_size = min(1.0, self.dimension**-0.25)
        restarts = [
            Chain.at(x, self.step_size, chain.key, chain.iteration)
            for x, chain in zip(
                self.tuning.coordinates(trace.positions[:, -1]), chains, strict=True
            )
        ]
        if window.refits and self.programs.conditionals:
            self._refit(trace.positions, restarts)
        return self._evaluated(restarts, self.data)

    def _refit(self, positions: np.ndarray, restarts: list[Chain]) -> None:
        length = positions.shape[1]
        later = np.linspace(length // 2, length - 1, _PROBES_A_CHAIN).astype(int)
        mean = partial(mean_probe, self.workers.result(self.probe), self.data)
        by_chain = self.workers.in_parallel(mean, positions[:, later])

        def potential(data: Arrays) -> float:
            chains = self._evaluated(restarts, data)
            return float(np.mean([x.potential if x.is_finite else np.inf for x in chains]))

        probe = jax.tree.map(lambda *each: np.mean(each, axis=0), *by_chain)
        self.data = self.programs.refitted(self.data, probe, potential, self.dimension)

    def _draw(
        self, chains: list[Chain], thin: int, give_up_on_divergence: bool, earlier: _Drawn | None
    ) -> tuple[list[Chain], _Drawn]:
        """Any `earlier` draws, which were not thinned, count as the start of this run."""
        report, total = self.workers.result(self.report), self.settings.draws
        shapes = report(self.data, np.zeros((longest_run(self.dimension), self.dimension)))
        values = {
            name: np.empty((len(chains), total, *each.shape[1:])) for name, each in shapes.items()
        }
        statistics = np.empty((len(chains), total * thin, len(self.tuning.statistics)))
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


def _by_name(statistics: np.ndarray, names: tuple[str, ...], thin: int) -> dict[str, np.ndarray]:
    """A kept draw answers for the work, and the divergences, of those skipped before it."""
    grouped = np.moveaxis(statistics.reshape(len(statistics), -1, thin, len(names)), -1, 0)
    return {
        name: _OVER_SKIPPED[name](each.astype(int), -1) if name in _OVER_SKIPPED else each[..., -1]
        for name, each in zip(names, grouped, strict=True)
    }
