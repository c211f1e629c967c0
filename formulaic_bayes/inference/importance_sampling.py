"""Integrals over each person's traits by importance sampling, where no one rule serves all persons.

That is for several traits, a trait that predicts a response, or a very sharp likelihood. For each
draw, Newton's method finds each person's mode and curvature. The points are Sobol's, shifted at
random and mapped through a logistic distribution, whose tails outlast the posterior's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from jax.scipy.special import logit, logsumexp

from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.codegen.evaluate import Asked, Run, by_batches, centres, picking
from formulaic_bayes.errors import FitWarning, warn
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Graph, Likelihood
from formulaic_bayes.linalg import batched
from formulaic_bayes.plan.marginalize import by_banks

_LOGISTIC_SCALE = 0.62
_FEWEST_POINTS, _MOST_POINTS = 32, 4096
# The root mean square of the error in a person's log likelihood.
_ERROR = 0.03
_MOST_NEWTON_STEPS = 40


@dataclass(frozen=True)
class _ByPoints:
    """`scores` is None for log likelihoods, and else says whether rows share their randomness.

    A likelihood's points are the same in every draw, so that it is smooth in the parameters.
    """

    traits: tuple[tuple[str, str | None], ...]
    residuals: str
    likelihoods: tuple[str, ...]
    points: int
    scores: bool | None
    breadth: int
    shift: int = 0

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        # This takes a quarter of a second to load, which every other fit would wait for.
        from scipy.stats import qmc

        sites = run({})
        population, centre = sites[self.residuals]["fn"], centres(sites, self.traits)

        def log_likelihood(scores: Array) -> Any:
            at = run({name: row for (name, _), row in zip(self.traits, scores, strict=True)})
            return sum(at[name]["fn"].log_prob(at[name]["value"]) for name in self.likelihoods)

        mode, root = lax.stop_gradient(_laplace(log_likelihood, centre, population.covariance))
        shift_key, pick_key = random.split(random.key(self.shift) if self.scores is None else key)
        rows = 1 if self.scores else centre.shape[1]
        shift = random.uniform(shift_key, (len(centre), rows))

        def weighted(point: Array) -> tuple[Array, Array]:
            u = jnp.clip((point[:, None] + shift) % 1, 1e-12, 1 - 1e-12)
            scores = mode + batched.solve_transposed(root, _LOGISTIC_SCALE * logit(u) + 0 * mode)
            proposal = jnp.log(
                (u * (1 - u) / _LOGISTIC_SCALE * batched.diagonal(root)).prod(axis=0)
            )
            return scores, log_likelihood(scores) + population.whole_log_prob(
                scores - centre
            ) - proposal

        sobol = qmc.Sobol(len(centre), rng=0).random(self.points)
        scores, log_weights = lax.map(weighted, jnp.asarray(sobol))
        log_total = logsumexp(log_weights, axis=0)
        if self.scores is None:
            return log_total - np.log(self.points)
        shares = jnp.exp(log_weights - log_total)[:, None]
        mean = (shares * scores).sum(axis=0)
        below = jnp.cumsum(shares, axis=0) < picking(pick_key, draw, rows, self.scores)
        at = jnp.minimum(below.sum(axis=0), self.points - 1)
        drawn = jnp.take_along_axis(scores, at[None], axis=0)[0]
        return jnp.stack([drawn, mean, (shares * (scores - mean) ** 2).sum(axis=0)])


def _laplace(log_likelihood: Any, centre: Array, covariance: Array) -> tuple[Array, Array]:
    """Each person's mode, and the Cholesky factor of the precision there, under a normal prior.

    An item measures one trait, so the likelihood's curvature is taken as diagonal. A person's
    steps are capped, at half as much each time that they turn back, and stop when they are small.
    """
    identity, sd = batched.identity(len(centre)), jnp.sqrt(batched.diagonal(covariance))
    lower = batched.cholesky(covariance)
    prior = batched.solve_transposed(lower, batched.solve(lower, identity + 0 * lower))
    gradient = jax.grad(lambda scores: log_likelihood(scores).sum())

    def newton(state: Any) -> Any:
        count, scores, last, cap, _, _ = state
        slope, bend = jax.jvp(gradient, (scores,), (jnp.ones_like(scores),))
        root = batched.cholesky(prior + identity * jnp.maximum(-bend, 0))
        pull = batched.solve(root, slope - batched.times(prior, scores - centre))
        step, is_far = batched.solve_transposed(root, pull), jnp.abs(pull).max(axis=0) > 0.1
        cap = jnp.where((step * last).sum(axis=0) < 0, cap / 2, cap)
        step = step * is_far * jnp.minimum(1, cap / (jnp.abs(step / sd).max(axis=0) + 1e-300))
        return count + 1, scores + step, step, cap, root, is_far.any()

    rows = centre.shape[1]
    start = (0, centre, 0 * centre, jnp.full(rows, 2.0), identity + jnp.zeros(rows), True)
    end = lax.while_loop(lambda state: (state[0] < _MOST_NEWTON_STEPS) & state[-1], newton, start)
    return end[1], end[4]


def log_likelihoods(graph: Graph, arrays: Arrays, draws: Arrays, seed: int) -> Iterator[np.ndarray]:
    sampler = _Sampler(graph, arrays, seed)
    return sampler.answers(sampler.settled(draws), draws)


def likelihood_question(graph: Graph, arrays: Arrays, draws: Arrays) -> tuple[Graph, Asked]:
    """A graph, and what to ask of it for persons' log likelihoods that can be differentiated."""
    sampler = _Sampler(graph, arrays, 0)
    return sampler.graph, sampler.settled(draws)


def scores(
    graph: Graph, arrays: Arrays, draws: Arrays, seed: int, together: bool
) -> Iterator[np.ndarray]:
    """The number of points depends on no person, so that none affects another's score."""
    sampler = _Sampler(graph, arrays, seed)
    points = 64 if len(sampler.question.traits) == 1 else 128
    return sampler.answers(replace(sampler.question, points=points, scores=together), draws)


class _Sampler:
    def __init__(self, graph: Graph, arrays: Arrays, seed: int) -> None:
        self.graph, self.seed = by_banks(graph, arrays), seed
        self.emitted = emit(self.graph)
        self.data = self.emitted.data_for(self.graph, arrays)
        traits = self.graph.of_kind(Trait)
        likelihoods = self.graph.of_kind(Likelihood)
        self.question = _ByPoints(
            tuple(each.with_mean for each in traits),
            traits[0].residuals,
            tuple(each.name for each in likelihoods),
            _FEWEST_POINTS,
            None,
            200 * len(traits),
        )

    def answers(self, question: _ByPoints, draws: Arrays) -> Iterator[np.ndarray]:
        batches = by_batches(
            self.graph, self.emitted, self.data, draws, question, "keep", self.seed
        )
        return (answers for _, _, answers in batches)

    def settled(self, draws: Arrays) -> _ByPoints:
        """Enough points that two random shifts of them agree."""
        question, one = self.question, {name: each[-1:] for name, each in draws.items()}
        while True:
            first, second = (next(self.answers(replace(question, shift=x), one)) for x in (0, 1))
            error = float(np.sqrt(np.mean((first - second) ** 2) / 2))
            if error < _ERROR:
                return question
            if question.points == _MOST_POINTS:
                warn(f"Each person's log likelihood has an error of about {error:.2f}.", FitWarning)
                return question
            wanted = 2 ** int(np.ceil(np.log2(question.points * error / _ERROR)))
            question = replace(question, points=min(wanted, _MOST_POINTS))
