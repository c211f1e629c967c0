"""A learning rule, run over every subject's trials at once.

A rule is a function of one `Trial`. Every array has the runs on its last axis, and an index is a
mask along its axis: that vectorises across runs, where gathering and scattering would not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax, random

from formulaic_bayes.errors import UsageError

type Arrays = Mapping[str, Array]
type Rule = Callable[[Trial], None]


def holds(test: Array) -> Array:
    return jnp.where(test, 1.0, 0.0)


def logistic(x: Array) -> Array:
    return lax.logistic(jnp.asarray(x))


def power(base: Array, exponent: Array) -> Array:
    """Finite in its derivatives where the base is 0, as an outcome often is."""
    is_zero = base == 0
    return jnp.where(is_zero, holds(exponent == 0), jnp.where(is_zero, 1.0, base) ** exponent)


def total(values: Array) -> Array:
    return values.sum(axis=0)


def largest(values: Array) -> Array:
    return values.max(axis=0)


def softmax(values: Array) -> Array:
    weights = jnp.exp(values - largest(lax.stop_gradient(values)))
    return weights * (1 / total(weights))


def pick(state: Array, *masks: Array) -> Array:
    """The element along each leading axis at which its mask holds."""
    for mask in masks:
        state = total(jnp.where(mask[:, None] if state.ndim == 3 else mask, state, 0))
    return state


def put(state: Array, value: Array, *masks: Array | None) -> Array:
    """The state, with the value wherever every axis's mask holds; None spans its axis."""
    where = jnp.array(True)
    for axis, mask in enumerate(masks):
        if mask is not None:
            where &= mask[:, None] if axis < state.ndim - 2 else mask
    return jnp.where(where, value, state)


class Softmax(NamedTuple):
    values: Array

    @property
    def probabilities(self) -> Array:
        return softmax(self.values)

    def chance(self, chosen: Array) -> tuple[Array | float, Array | float, Array]:
        """(a, b, c) such that the chosen option's probability is exp(a) × b / c."""
        values = self.values - largest(lax.stop_gradient(self.values))
        return pick(values, chosen), 1.0, total(jnp.exp(values))


class Weights(NamedTuple):
    """Probabilities. They are divided by their sum, so no rule has an improper likelihood."""

    values: Array

    @property
    def probabilities(self) -> Array:
        return self.values / total(self.values)

    def chance(self, chosen: Array) -> tuple[Array | float, Array | float, Array]:
        lowest = lax.stop_gradient(self.values).min(axis=0)
        return jnp.where(lowest < 0, jnp.nan, 0.0), pick(self.values, chosen), total(self.values)


def bernoulli(last: Array) -> Weights:
    return Weights(jnp.stack([1 - jnp.atleast_1d(last), jnp.atleast_1d(last)]))


class Trials(NamedTuple):
    """The first four are steps by runs; `step` and `run` place each of the table's rows there.

    A trial is `posed` if it has all that the choice depends on, `scored` if it has a choice too,
    and `learned` from if it also has its outcomes. `cell` gives the row of predictors that each
    run uses or, if they change within a run, that each trial uses.
    """

    choice: Array
    posed: Array
    scored: Array
    learned: Array
    cell: Array
    step: Array
    run: Array


class Trial:
    """One step of every run, from the `states` or else from the start, as the rule leaves it.

    With `noise`, uniform for each run, the agent makes its own choice, and meets that option's
    value of each argument that has one for every option.
    """

    policy: Softmax | Weights

    def __init__(
        self, rule: Rule, values: Arrays, states: Arrays | None, noise: Array | None = None
    ):
        self.values, self.states, self.noise = dict(values), states, noise
        self.first: dict[str, Array] = {}
        self.kept: dict[str, Array] = {}
        self.traced: dict[str, Array] = {}
        self._has_chosen = False
        rule(self)

    @property
    def chosen(self) -> Array:
        return self.values["option"] == self.values["choice"]

    def given(self, name: str) -> Array:
        if f"{name} by option" in self.values:
            return pick(self.values[f"{name} by option"], self.chosen)
        return self.values[name]

    def state(self, name: str, first: Array, *levels: Array) -> Array:
        shape = (*map(len, levels), len(self.values["choice"]))
        self.first[name] = jnp.broadcast_to(first, shape).astype(self.values["choice"].dtype)
        return (self.first if self.states is None else self.states)[name]

    def let(self, name: str, value: Array) -> Array:
        is_known = self.values["is learned" if self._has_chosen else "is posed"]
        self.traced[name] = jnp.where(is_known, value, jnp.nan)
        return value

    def choose(self, policy: Softmax | Weights) -> Array:
        self.policy = policy
        self.let("probability", policy.probabilities)
        self._has_chosen = True
        if self.noise is not None:
            self.values["choice"] = _drawn(policy.probabilities, self.values["option"], self.noise)
        return self.values["choice"]

    def keep(self, name: str, value: Array) -> None:
        before = (self.first if self.states is None else self.states)[name]
        self.kept[name] = jnp.where(self.values["is learned"], value, before)

    def chance(self) -> tuple[Array, Array, Array]:
        """The factors of the choice's probability, which is 1 on a trial that is not scored."""
        a, b, c = self.policy.chance(self.chosen)
        scored = self.values["is scored"]
        if (weight := self.values.get("its weight")) is not None:
            scored, one = scored & (weight > 0), jnp.ones(())
            a, b, c = weight * (a + jnp.log(jnp.where(scored, b / c, 1.0))), one, one
        return jnp.where(scored, a, 0.0), jnp.where(scored, b, 1.0), jnp.where(scored, c, 1.0)

    def log_chance(self) -> Array:
        a, b, c = self.chance()
        return a + jnp.log(b / c)


def _drawn(probabilities: Array, options: Array, noise: Array) -> Array:
    place = (jnp.cumsum(probabilities, axis=0)[:-1] < noise).sum(axis=0)
    return jnp.where((probabilities >= 0).all(axis=0), options[place, 0], jnp.nan)


class Learner:
    """A rule with its parameters, each of which has one value, or one for each cell.

    An argument is steps by runs; in a simulation, an outcome is steps by options by runs.
    """

    def __init__(
        self,
        rule: Rule,
        trials: Trials,
        parameters: Iterable[tuple[str, Array]],
        arguments: Iterable[tuple[str, Array]],
        constants: Iterable[tuple[str, Array]],
    ) -> None:
        self.rule, self.trials = rule, trials
        self.parameters = {
            name: value[trials.cell] if jnp.ndim(value) else jnp.full(trials.cell.shape[-1], value)
            for name, value in parameters
        }
        self.by_run = {k: v for k, v in self.parameters.items() if v.ndim == 1}
        self.constants = dict(constants)
        self.constants["n_options"] = jnp.asarray(float(len(self.constants["option"])))
        given = {f"{k} by option" if v.ndim == 3 else k: v for k, v in arguments}
        self.by_step = {
            **given,
            **{k: v for k, v in self.parameters.items() if k not in self.by_run},
            "choice": trials.choice,
            "is posed": trials.posed,
            "is scored": trials.scored,
            "is learned": trials.learned,
            "t": jnp.arange(len(trials.choice), dtype=float),
        }

    def run(self, read: Callable[[Trial], Array], noise: Array | None = None) -> Array:
        """What `read` finds on each trial, with the table's rows on the last axis."""
        steady = {**self.constants, **self.by_run}
        opening = {name: values[0] for name, values in self.by_step.items()}
        first: Arrays = Trial(self.rule, steady | opening, None).first

        def step(states: Arrays, inputs: tuple[Arrays, Array | None]) -> tuple[Arrays, Array]:
            trial = Trial(self.rule, {**steady, **inputs[0]}, states, inputs[1])
            return trial.kept, read(trial)

        found = lax.scan(step, first, (self.by_step, noise))[1]
        return jnp.moveaxis(found, 0, -2)[..., self.trials.step, self.trials.run]


class Choices(dist.Distribution):
    """Each row's choice, given the trials before it, whose choices the learner holds.

    `traced` names each state and `let`, with its columns in the table of states.
    """

    support = dist.constraints.real

    def __init__(self, learner: Learner, traced: Iterable[tuple[str, tuple[str, ...]]]) -> None:
        self.learner, self.traced = learner, dict(traced)
        self.columns = [column for columns in self.traced.values() for column in columns]
        super().__init__(batch_shape=learner.trials.run.shape)

    def log_prob(self, value: Array) -> Array:
        return self.learner.run(Trial.log_chance)

    @property
    def mean(self) -> Array:
        if len(self.learner.constants["option"]) > 2:
            raise UsageError(
                "A choice among more than two options has no mean.",
                remedy='Ask for one option, as in `kind="probability[2]"`, or for all of them '
                "with `fit.states()`.",
            )
        return self.states[-1]

    @cached_property
    def states(self) -> Array:
        """The columns of the table of states, by rows."""
        runs = self.learner.trials.cell.shape[-1]

        def read(trial: Trial) -> Array:
            return jnp.concatenate(
                [
                    jnp.broadcast_to(trial.traced[name], (len(columns), runs))
                    for name, columns in self.traced.items()
                ]
            )

        return self.learner.run(read)

    def part(self, name: str) -> Array:
        """A parameter, or a column of `states`."""
        if name not in self.learner.parameters:
            return self.states[self.columns.index(name)]
        trials = self.learner.trials
        values = jnp.broadcast_to(self.learner.parameters[name], trials.choice.shape)
        return values[trials.step, trials.run]

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """One step ahead of the observed history."""
        options = self.learner.constants["option"]
        chances = jnp.expand_dims(self.states[-len(options) :], range(1, len(sample_shape) + 1))
        return _drawn(chances, options, random.uniform(key, self.shape(sample_shape)))

    def act(self, key: Array) -> Array:
        """The choices of agents who learn from their own."""

        def read(trial: Trial) -> Array:
            return jnp.where(trial.values["is posed"], trial.values["choice"], jnp.nan)

        return self.learner.run(read, random.uniform(key, self.learner.trials.choice.shape))
