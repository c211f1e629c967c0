"""Laplace's approximation in the sampler's coordinates, checked by importance sampling.

Effects are reparameterized by their conditional, so the joint mode lies near the marginal one,
and no sd collapses to zero. What bias remains is taken out as variational Bayes would: the centre
moves to where the gradient is zero on average over the approximation, and the curvature is
averaged likewise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.density import Density
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.errors import SamplingError
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.chains import longest_run
from formulaic_bayes.inference.draws import HIGHEST_PARETO_K, Draws, Settings, Weighing
from formulaic_bayes.inference.mass_matrix import dense_places
from formulaic_bayes.inference.normal_approximation import Shape
from formulaic_bayes.inference.pareto import smoothed_tail, tail_length
from formulaic_bayes.inference.programs import Programs, mean_probe
from formulaic_bayes.inference.quadrature_check import reviewed
from formulaic_bayes.inference.retries import with_retries

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_FEWEST_PROPOSALS = 3000
# The proposals mix these shares of the normal, each widened by so much over √dimension.
_SHARES, _WIDENINGS = np.array([0.75, 0.15, 0.1]), np.array([0, 2, 10])
_MOST_DENSE, _MOST_CELLS = 300, 20_000_000
_FIRST_STEP = 1e-4
_REFITS = 3
_CORRECTIONS = 2
_PAIRS = 16
_CURVATURE_EFFORT = 250
_REMEDY = 'Use `method="nuts"`.'


def approximate(graph: Graph, settings: Settings) -> Draws:
    with precision(), np.errstate(all="ignore"):
        return with_retries(lambda planned: _Approximation(planned, settings), graph)


class _Approximation:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, emitted = graph, emit(graph)

        def build() -> Any:
            density = Density(emitted)
            examples = (dict(emitted.data), np.zeros(density.dimension))
            return jax.value_and_grad(density.potential, 1), examples, density.sizes

        self.program, sizes = compiled(("gradient", emitted.source), dict(emitted.data), build)
        self.programs, self.settings = Programs(graph, emitted), settings
        self.data, self.dimension = jax.device_put(dict(emitted.data)), sum(sizes.values())
        latent = sizes.keys() - {node.name for node in graph.of_kind(Parameter)}
        room = min(_MOST_DENSE, _MOST_CELLS // self.dimension)
        self.dense = dense_places(sizes, sizes, latent, room)

    def attempt(self) -> Draws | Graph:
        centre = np.zeros(self.dimension)
        if not np.isfinite(self.potential(centre)[0]):
            cause = "The data are impossible, or the density overflows, at the starting point."
            raise SamplingError(cause, remedy=_REMEDY)
        centre = _descend(self.potential, centre, 200)
        for _ in range(_REFITS if self.programs.conditionals else 0):
            self._refit_conditionals(centre[None])
            centre = _descend(self.potential, centre, 200)
        nowhere = np.zeros((1, self.dimension))
        shape = self._shape(centre, np.full(self.dimension, _FIRST_STEP), nowhere)
        centre = self._recentred(centre, shape, nowhere)
        noise = np.random.default_rng([self.settings.seed, 0]).normal(size=(_PAIRS, self.dimension))
        noise /= np.sqrt((noise**2).mean(axis=0))
        few = max(1, _CURVATURE_EFFORT // (len(self.dense) + _PAIRS))
        for _ in range(_CORRECTIONS):
            centre = self._recentred(centre, shape, _mirrored(noise))
            if self.programs.conditionals:
                self._refit_conditionals(centre + shape(_mirrored(noise)))
                centre = self._recentred(centre, shape, _mirrored(noise))
            departures = shape(_mirrored(np.sign(noise[:few])))
            shape = self._shape(centre, np.minimum(shape.scale, 1), departures)
        draws = self._draws(centre, shape)
        revised = reviewed(self.graph, draws.values)
        return draws if revised is self.graph else revised

    def potential(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = map(np.asarray, self.program(self.data, position))
        is_finite = np.isfinite(value) and np.isfinite(gradient).all()
        return (float(value), gradient) if is_finite else (np.inf, np.full(len(position), np.nan))

    def _mean_potential(self, positions: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*map(self.potential, positions), strict=True)
        return float(np.mean(values)), np.mean(gradients, axis=0)

    def _shape(self, centre: np.ndarray, steps: np.ndarray, departures: np.ndarray) -> Shape:
        """From the mean curvature at these departures, or nearer in if they are impossible."""
        for nearer in (1, 1e-3):

            def gradient(x: np.ndarray, moves: np.ndarray = nearer * departures) -> np.ndarray:
                return self._mean_potential(x + moves)[1]

            try:
                return Shape.at(gradient, centre, nearer * steps, self.dense)
            except FloatingPointError:
                continue
        raise SamplingError("The posterior has no finite curvature at its mode.", remedy=_REMEDY)

    def _recentred(self, centre: np.ndarray, shape: Shape, noise: np.ndarray) -> np.ndarray:
        """The centre at which these draws have the least mean potential."""
        departures = shape(noise)

        def mean_potential(shift: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._mean_potential(centre + shape(shift) + departures)
            return value, shape.pull_back(gradient)

        return centre + shape(_descend(mean_potential, np.zeros(len(centre)), 20))

    def _refit_conditionals(self, positions: np.ndarray) -> None:
        def potential(data: Arrays) -> float:
            value, gradient = self.program(data, positions[0])
            return float(value) if np.isfinite(gradient).all() else np.inf

        probe = mean_probe(self.programs.probe(), self.data, positions)
        self.data = self.programs.refitted(self.data, probe, potential, self.dimension)

    def _draws(self, centre: np.ndarray, shape: Shape) -> Draws:
        """A share of the proposals is wider, so that a heavy tail is reached, with tame weights."""
        settings, size, height = self.settings, self.dimension, longest_run(self.dimension)
        wanted = settings.chains * settings.draws
        widths = 1 + _WIDENINGS / np.sqrt(size)
        counts = np.round(max(wanted, _FEWEST_PROPOSALS) * _SHARES / _SHARES[0]).astype(int)
        width_of = np.repeat(widths, counts)

        def noise_of(number: int) -> np.ndarray:
            generator = np.random.default_rng([settings.seed, 1, number])
            return generator.normal(0, width_of[number], size)

        def proposals(numbers: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            """Each is made again from its number, so that all need not be held at once."""
            for start in range(0, len(numbers), height):
                noise = np.array(list(map(noise_of, numbers[start : start + height])))
                yield noise, centre + shape(noise)

        lp, squares = np.transpose(
            [
                (-self.potential(position)[0], z @ z)
                for batch in proposals(np.arange(len(width_of)))
                for z, position in zip(*batch, strict=True)
            ]
        )
        by_width = -squares[:, None] / (2 * widths**2) - size * np.log(widths)
        log_proposal = logsumexp(by_width, axis=1, b=_SHARES)
        picked, weighing = _resampled(lp - log_proposal, wanted, settings.seed)
        report, values = self.programs.report(), dict[str, list[np.ndarray]]()
        for _, positions in proposals(picked):
            padded = np.resize(positions, (height, self.dimension))
            for name, rows in report(self.data, padded).items():
                values.setdefault(name, []).append(rows[: len(positions)])

        def by_chain(rows: np.ndarray) -> np.ndarray:
            return rows.reshape(settings.chains, settings.draws, *rows.shape[1:])

        joined = {name: by_chain(np.concatenate(values.pop(name))) for name in list(values)}
        return Draws(joined, {"lp": by_chain(lp[picked])}, settings, (), weighing)


def _mirrored(noise: np.ndarray) -> np.ndarray:
    return np.concatenate([noise, -noise])


def _descend(objective: Objective, start: np.ndarray, iterations: int) -> np.ndarray:
    """L-BFGS. Its line search backs away from a high wall, but not from an infinite one."""
    first = objective(start)[0]
    if not np.isfinite(first):
        return start

    def walled(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(x)
        wall = 1e4 + abs(first)
        return (value - first, gradient) if value - first < wall else (wall, np.zeros(len(x)))

    options = {"maxiter": iterations, "gtol": 1e-3, "ftol": 1e-10, "maxls": 40}
    return minimize(walled, start, jac=True, method="L-BFGS-B", options=options).x


def _resampled(log_ratios: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, Weighing]:
    """Systematic resampling under Pareto-smoothed weights (Vehtari et al. 2024).

    Weights with too heavy a tail would leave a handful of distinct draws, so the first
    proposals are then taken as they are.
    """
    possible = np.flatnonzero(np.isfinite(log_ratios))
    if len(possible) < len(log_ratios) / 2:
        raise SamplingError("Most of the approximation's draws are impossible.", remedy=_REMEDY)
    weights = softmax(log_ratios[possible])
    largest = np.argsort(weights)[-tail_length(len(weights)) - 1 :]
    (weights[largest[1:]],), (pareto_k,) = smoothed_tail(weights[None, largest])
    weights, generator = weights / weights.sum(), np.random.default_rng([seed, 2])
    weighing = Weighing(float(pareto_k), min(float(1 / (weights**2).sum()), count))
    if not pareto_k <= HIGHEST_PARETO_K:
        return np.resize(possible, count), weighing
    marks = (np.arange(count) + generator.uniform()) / count
    picked = np.searchsorted(np.cumsum(weights)[:-1], marks)
    return generator.permutation(possible[picked]), weighing
