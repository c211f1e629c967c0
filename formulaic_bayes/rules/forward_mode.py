"""Each run's log likelihood and its gradient, in one pass over the trials.

A run depends on only a few parameters θ. Carrying ∂state/∂θ beside each state gives the gradient
with nothing stored and no backward pass. The probabilities are multiplied, so that a run takes
one logarithm, and the product is rescaled before it can underflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax
from jax.extend import core

from formulaic_bayes.rules.learner import Arrays, Learner, Rule, Trial

_TINY = 2.0**-256
_LANES = 8


class Runs(dist.Distribution):
    """The choices that the learner holds, with one log probability for each run.

    Any `weights` are steps by runs. A trial of weight 0 is still learned from.
    """

    support = dist.constraints.real

    def __init__(self, learner: Learner, weights: Array | None = None) -> None:
        self.learner = learner
        if weights is not None:
            learner.by_step["its weight"] = weights
        super().__init__()

    def log_prob_in(self, dtype: Any) -> Array:
        """Without a gradient. Each trial is computed in this precision, and summed in double."""
        learner = self.learner

        def cast(values: Any) -> Any:
            return jax.tree.map(lambda x: x if x.dtype == bool else x.astype(dtype), values)

        steady, by_step = cast(({**learner.constants, **learner.by_run}, learner.by_step))
        opening = {name: values[0] for name, values in by_step.items()}

        def step(carried: tuple[Arrays, Array], now: Arrays) -> Any:
            trial = Trial(learner.rule, {**steady, **now}, carried[0])
            return (cast(trial.kept), carried[1] + trial.log_chance()), None

        first = Trial(learner.rule, steady | opening, None).first
        return lax.scan(step, (first, jnp.zeros(len(opening["choice"]))), by_step)[0][1]

    def log_prob(self, value: Array) -> Array:
        learner, runs = self.learner, self.learner.trials.choice.shape[-1]
        if len(learner.by_run) < len(learner.parameters):
            return jax.ops.segment_sum(learner.run(Trial.log_chance), learner.trials.run, runs)

        def padded(values: Array) -> Array:
            """Whole vectors spare each step a scalar remainder."""
            return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -runs % _LANES)], "edge")

        by_step = {k: padded(v) if v.ndim > 1 else v for k, v in learner.by_step.items()}
        parameters = jax.tree.map(padded, learner.by_run)
        return _summed(learner.rule, parameters, (learner.constants, by_step))[:runs]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _summed(rule: Rule, parameters: Arrays, data: Any) -> Array:
    return _with_gradient(rule, parameters, *data)[0]


@_summed.defjvp
def _summed_jvp(rule: Rule, primals: Any, tangents: Any) -> Any:
    value, gradient = _with_gradient(rule, primals[0], *primals[1])
    return value, sum(gradient[name] * tangents[0][name] for name in gradient)


class _Carried(NamedTuple):
    """The log likelihood so far is `logged` + log `product`. `slopes` is by parameter and state."""

    states: Arrays
    slopes: dict[str, Arrays]
    logged: Array
    product: Array
    gradient: Arrays


def _with_gradient(
    rule: Rule, parameters: Arrays, constants: Arrays, by_step: Arrays
) -> tuple[Array, Arrays]:
    def run(now: Arrays, parameters: Arrays, states: Arrays | None) -> Trial:
        return Trial(rule, {**constants, **now, **parameters}, states)

    opening = {name: values[0] for name, values in by_step.items()}
    states = run(opening, parameters, None).first
    reached = _reached(
        lambda p, s: (run(opening, p, None).first, run(opening, p, s).kept), parameters, states
    )

    def first_slopes(name: str) -> Arrays:
        def first(value: Array) -> Arrays:
            found = run(opening, {**parameters, name: value}, None).first
            return {state: found[state] for state in reached[name]}

        return jax.jvp(first, (parameters[name],), (jnp.ones_like(parameters[name]),))[1]

    def step(carried: _Carried, now: Arrays) -> tuple[_Carried, None]:
        trial = run(now, parameters, carried.states)
        a, b, c = trial.chance()
        slopes, gradient = {}, {}
        for name, value in parameters.items():

            def moved(value: Array, some: Arrays, name: str = name) -> Any:
                trial = run(now, {**parameters, name: value}, {**carried.states, **some})
                return {state: trial.kept[state] for state in some}, trial.chance()

            # XLA merges the values that these passes repeat.
            primals = (value, {state: carried.states[state] for state in reached[name]})
            tangents = (jnp.ones_like(value), carried.slopes[name])
            slopes[name], (da, db, dc) = jax.jvp(moved, primals, tangents)[1]
            gradient[name] = carried.gradient[name] + da + db * (1 / b) - dc * (1 / c)
        product = carried.product * b * (1 / c)
        is_tiny = product < _TINY
        logged = carried.logged + a + jnp.where(is_tiny, math.log(_TINY), 0)
        product = jnp.where(is_tiny, product / _TINY, product)
        return _Carried(trial.kept, slopes, logged, product, gradient), None

    zeros = jnp.zeros(opening["choice"].shape)
    slopes = {name: first_slopes(name) for name in parameters}
    start = _Carried(states, slopes, zeros, zeros + 1, dict.fromkeys(parameters, zeros))
    end, _ = lax.scan(step, start, by_step)
    return end.logged + jnp.log(end.product), end.gradient


def _reached(
    first_and_next: Callable[[Arrays, Arrays], tuple[Arrays, Arrays]],
    parameters: Arrays,
    states: Arrays,
) -> dict[str, list[str]]:
    """The states that each parameter affects, sooner or later. The others need no slope."""
    program = jax.make_jaxpr(first_and_next)(parameters, states).jaxpr
    names = [*sorted(parameters), *sorted(states)]
    reads = {variable: {name} for variable, name in zip(program.invars, names, strict=True)}

    def read_by(variables: Any) -> set[str]:
        return set().union(*(reads.get(x, ()) for x in variables if isinstance(x, core.Var)))

    for equation in program.eqns:
        reads |= dict.fromkeys(equation.outvars, read_by(equation.invars))
    sources = {
        x: read_by(program.outvars[at :: len(states)]) for at, x in enumerate(sorted(states))
    }
    for _ in states:
        sources = {x: own.union(*(sources.get(y, ()) for y in own)) for x, own in sources.items()}
    return {name: [x for x in sources if name in sources[x]] for name in parameters}
