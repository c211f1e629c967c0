"""Units' likelihoods with their own group effects integrated out, under each draw.

A unit's likelihood is then m = ∫ p(y | b) p(b | the rest of the draw) db. Newton's method finds the
mode of b and the curvature there, and points from a Student-t about it are weighed by importance.

The mean weight is unbiased for m, which is what a fit that has not seen the unit averages. A fit
that has seen it averages 1/m, and its own draw of b follows the integrand. With that draw among the
points, the mean weight's reciprocal is unbiased for 1/m, whatever the points miss (Andrieu, Doucet
and Holenstein 2010). So a poor proposal adds noise, which the criteria's checks see, and no bias.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from scipy.special import gammaln

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.emit import Emitted, emit
from formulaic_bayes.codegen.evaluate import Asked
from formulaic_bayes.codegen.sites import sites_of
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood
from formulaic_bayes.graph.recurrences import Recurrence
from formulaic_bayes.inference.importance_sampling import likelihood_question
from formulaic_bayes.inference.marginal_traits import accurate
from formulaic_bayes.linalg import batched
from formulaic_bayes.plan.marginalize import Integration, is_integrable

_BATCH_CELLS, _LARGEST_BATCH = 2**19, 128
_MOST_STEPS, _MOST_SHORTENINGS = 25, 10
_FEWEST_POINTS, _MOST_POINTS = 8, 256
# The relative error wanted in one draw's integral. Averaging over draws removes most of it.
_ERROR = 0.4


class Layout(NamedTuple):
    """The effects to integrate lie in an array of units by slots, of which some are `filled`.

    By block, `slots` gives each effect's flat place there, and `priors` the unit that each level's
    density belongs to. `rows` gives each row's unit, and `shares` the power of its likelihood.
    Whatever has no place or unit has −1.
    """

    filled: np.ndarray
    slots: dict[str, np.ndarray]
    priors: dict[str, np.ndarray]
    rows: np.ndarray
    shares: np.ndarray

    def gathered(self, effects: Arrays) -> np.ndarray:
        """Draws by units by slots, from each block's draws by levels by terms."""
        found = np.zeros((len(effects[next(iter(self.slots))]), self.filled.size))
        for name, slots in self.slots.items():
            found[:, slots[slots >= 0]] = effects[name][:, slots >= 0]
        return found.reshape(-1, *self.filled.shape)


@dataclass(frozen=True)
class Rows:
    """A model of some rows, with any traits integrated out, by the graph or by `by_person`.

    One evaluation holds `breadth` numbers for each row.
    """

    graph: Graph
    emitted: Emitted
    data: Arrays
    breadth: int
    by_person: Asked | None

    @classmethod
    def of(cls, graph: Graph, arrays: Arrays, draws: Arrays) -> Rows:
        breadth, by_person = 8 if graph.of_kind(Recurrence) else 1, None
        if is_integrable(graph) and (
            ruled := accurate(Integration.of(graph, arrays), arrays, draws)
        ):
            graph, breadth = ruled.graph, len(ruled.rule)
        elif graph.of_kind(Trait):
            graph, by_person = likelihood_question(graph, arrays, draws)
            breadth = by_person.breadth
        emitted = emit(graph)
        with precision():
            data = jax.device_put(emitted.data_for(graph, arrays))
        return cls(graph, emitted, data, breadth, by_person)

    def log_joint(self, data: Any, layout: Layout, values: Any, effects: Array) -> Array:
        """By unit, the log density of its rows and of its effects."""
        values = values | {
            name: jnp.where(slots >= 0, effects.ravel()[slots], values[name])
            for name, slots in layout.slots.items()
        }
        # `by_person` replaces the scores, so their residuals need only the right shape.
        values |= {
            node.name: jnp.zeros((len(layout.rows), *node.report.shape[1:]))
            for node in self.graph.of_kind(Latent)
            if node.is_personal and node.report
        }

        def run(scores: Any) -> dict[str, Any]:
            return sites_of(self.emitted, data, handlers.substitute(data=values | scores))

        sites = run({})
        if self.by_person:
            by_row = self.by_person.answer(run, jax.random.key(0), jnp.array(0))
        else:
            responses = (sites[node.name] for node in self.graph.of_kind(Likelihood))
            by_row = sum((x["fn"].log_prob(x["value"]) for x in responses), jnp.zeros(()))
        by_row = jnp.where(layout.shares > 0, layout.shares * by_row, 0)
        total = jax.ops.segment_sum(by_row, layout.rows, len(effects))
        for name, units in layout.priors.items():
            law = sites[name]["fn"]
            by_level = law.innovation_log_probs(law.innovations(values[name]))
            by_level -= jnp.log(batched.diagonal(law.scale)).sum(axis=0)
            total += jax.ops.segment_sum(by_level, units, len(effects))
        return total

    def derivatives(self, data: Any, layout: Layout, values: Any, effects: Array) -> Any:
        """Each unit's gradient and Hessian. No two share an effect, so a slot moves in them all."""
        gradient = jax.grad(lambda at: self.log_joint(data, layout, values, at).sum())
        slope, bend = jax.linearize(gradient, effects)
        columns = jax.lax.map(lambda slot: bend(slot + 0 * effects), jnp.eye(effects.shape[1]))
        return slope, columns.swapaxes(0, 1)


@dataclass(frozen=True)
class Integrand:
    """`start` is roughly where the effects lie, and `spread` how far from there."""

    rows: Rows
    layout: Layout
    start: np.ndarray
    spread: np.ndarray

    def log_integrals(self, draws: Arrays, with_own: bool, rng: np.random.Generator) -> np.ndarray:
        """Draws by units. Set `with_own` if the draws' own effects follow this integrand."""
        count, (units, slots) = len(next(iter(draws.values()))), self.start.shape
        unknowns = {node.name: draws[node.name] for node in self.rows.graph.unknowns}
        cells = self.rows.breadth * len(self.layout.rows) + units * slots**2
        cells += sum(each[0].size for each in unknowns.values())
        size = int(np.clip(_BATCH_CELLS // cells, 1, min(count, _LARGEST_BATCH)))
        found, points = np.empty((count, units)), 0
        # Each batch spans the chains, so the first can settle the number of points.
        batches = -(-count // size)
        for first in range(batches):
            numbers = np.resize(np.arange(first, count, batches), size)
            values = {name: each[numbers] for name, each in unknowns.items()}
            with np.errstate(all="ignore"):
                proposal = _Proposal(self, values, rng)
                points = points or proposal.points_needed()
                total = proposal.log_weights(self.layout.gathered(values)) if with_own else -np.inf
                for _ in range(points):
                    total = np.logaddexp(total, proposal.log_weights(proposal.sample()))
            found[numbers] = total - np.log(points + with_own)
        return found

    def without_likelihood(self) -> Integrand:
        return replace(self, layout=self.layout._replace(shares=0 * self.layout.shares))

    def at_each_draw(self, function: Any, values: Arrays) -> Any:
        """A method of `rows`, as a function of effects: draws by units by slots."""
        count = len(next(iter(values.values())))
        with precision():
            given = jax.device_put((self.rows.data, self.layout, dict(values)))
        example = (*given, np.zeros((count, *self.start.shape)))
        batched = jax.vmap(function, (None, None, 0, 0))
        identity = (function.__name__, self.rows.emitted.source, self.rows.by_person)
        program, _ = compiled(identity, example, lambda: (batched, example, None))

        def answer(effects: np.ndarray) -> Any:
            with precision():
                return jax.device_get(program(*given, effects))

        return answer


class _Proposal:
    """For each of some draws and each unit, a Student-t about the mode.

    Its precision, in units of the integrand's `spread`, has these `axes` and squared `roots`.
    """

    def __init__(self, integrand: Integrand, values: Arrays, rng: np.random.Generator) -> None:
        self.rng, self.filled = rng, integrand.layout.filled
        self.spread, self.size = np.where(self.filled, integrand.spread, 1), self.filled.sum(axis=1)
        self.df = 4 + self.size / 2
        self.log_joint = integrand.at_each_draw(integrand.rows.log_joint, values)
        derivatives = integrand.at_each_draw(integrand.rows.derivatives, values)
        self.mode = np.stack([integrand.start] * len(next(iter(values.values()))))
        # Data can leave a plateau, whose curvature would send the points far past the posterior.
        flattest = 0.2 / self.filled.shape[1] if integrand.layout.shares.any() else 1e-8
        height = self.log_joint(self.mode)
        for _ in range(_MOST_STEPS):
            slope, bend = map(np.nan_to_num, derivatives(self.mode))
            precision = -bend * self.spread[:, None] * self.spread[..., None]
            precision += np.eye(self.filled.shape[1]) * ~self.filled[:, None]
            curvatures, self.axes = np.linalg.eigh(np.clip(precision, -1e100, 1e100))
            self.roots = np.sqrt(np.maximum(np.abs(curvatures), flattest))
            pull = np.vecmat(slope * self.spread, self.axes) / self.roots
            is_far = (pull**2).sum(axis=-1) > 1
            height = self._climb(self._coloured(pull), height, is_far)
            if is_far.mean(axis=0).max() < 0.1:
                break
        self.log_constant = (
            gammaln((self.df + self.size) / 2)
            - gammaln(self.df / 2)
            - self.size / 2 * np.log(self.df * np.pi)
            + np.log(self.roots / self.spread).sum(axis=-1)
        )

    def _climb(self, step: np.ndarray, height: np.ndarray, is_far: np.ndarray) -> np.ndarray:
        """Take the step, or the longest of its quarterings that gains; return the new height."""
        for _ in range(_MOST_SHORTENINGS):
            reached = self.log_joint(self.mode + step)
            gains = reached > height
            self.mode = np.where(gains[..., None], self.mode + step, self.mode)
            height, is_far = np.where(gains, reached, height), is_far & ~gains
            if not is_far.any():
                break
            step = step * is_far[..., None] / 4
        return height

    def _coloured(self, standard: np.ndarray) -> np.ndarray:
        return np.matvec(self.axes, standard / self.roots) * self.spread * self.filled

    def sample(self) -> np.ndarray:
        stretch = np.sqrt(self.df / self.rng.chisquare(self.df, self.mode.shape[:2]))
        normal = self.rng.standard_normal(self.mode.shape)
        return self.mode + self._coloured(normal) * stretch[..., None]

    def log_weights(self, effects: np.ndarray) -> np.ndarray:
        standard = np.vecmat((effects - self.mode) / self.spread, self.axes) * self.roots
        kernel = -(self.df + self.size) / 2 * np.log1p((standard**2).sum(axis=-1) / self.df)
        found = self.log_joint(effects) - kernel - self.log_constant
        return np.where(np.isnan(found), -np.inf, found)

    def points_needed(self) -> int:
        """Enough that, for nine units in ten, two sets of them agree."""
        points = _FEWEST_POINTS
        while points < _MOST_POINTS:
            weights = [self.log_weights(self.sample()) for _ in range(2 * points)]
            gap = np.logaddexp.reduce(weights[:points]) - np.logaddexp.reduce(weights[points:])
            errors = np.sqrt((gap**2).mean(axis=0) / 2)[self.size > 0]
            if np.quantile(errors, 0.9) < _ERROR:
                break
            points *= 2
        return points
