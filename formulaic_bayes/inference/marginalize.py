"""Likelihoods with effects integrated out, under each draw: m = ∫ p(y | b) p(b | the rest) db.

The b are a person's traits, or the group effects that a unit has to itself. Points about the
`conditional` mode are weighed by importance, and their number grows until two sets of them agree.
One trait that only items depend on takes the trapezoid rule instead, which is faster and exact.

The mean weight is unbiased for m, which is what a fit that has not seen the unit averages. A fit
that has seen it averages 1/m, and its own draw of b follows the integrand. With that draw among the
points, the mean weight's reciprocal is unbiased for 1/m, whatever the points miss (Andrieu, Doucet
and Holenstein 2010). So a poor proposal adds noise, which the criteria's checks see, and no bias.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from jax.scipy.special import gammaln, logit, logsumexp

from formulaic_bayes.codegen.evaluate import Evaluator, Query, Run, centres
from formulaic_bayes.errors import FitWarning, warn
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.measurement import Trait, items_of
from formulaic_bayes.inference.conditional import Gaussian, conditional, dense, separable
from formulaic_bayes.linalg import batched
from formulaic_bayes.plan.marginalize import Integration, by_banks, first_rule, is_integrable
from formulaic_bayes.plan.trapezoid import Rule
from formulaic_bayes.sizes import rounded_up


class _Accuracy(NamedTuple):
    """The `error` wanted in a log integral, and the numbers of points that may be tried."""

    error: float
    fewest: int
    most: int


# A person's error stays in every draw, while that of a unit's own effects averages out over them.
_OF_TRAITS, _OF_OWN_EFFECTS = _Accuracy(0.03, 32, 4096), _Accuracy(0.4, 8, 256)
# The most by which a rule may miss one person's log likelihood, and the sum over persons.
_FOR_ONE, _FOR_ALL = 1e-3, 0.05
_MOST_NODES, _PROBES = 1000, 48
# Nodes that end nearer than so many sds to a person's mean miss more than is allowed for one.
_LEAST_REACH = 3.0
_BATCH_CELLS, _LARGEST_BATCH = 2**19, 128
_LOGISTIC_SCALE = 0.62
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def marginalized(
    graph: Graph, arrays: Arrays, draws: Arrays, together: bool | None = None, seed: int = 0
) -> Evaluator:
    """What gives each row's log likelihood without any traits, accurately under these draws.

    Given `together`, it gives scores instead, from the items alone: a value, its mean and its
    variance, by traits by persons. If that is true, no person's result depends on the others.
    """
    is_scoring = together is not None
    graph = graph.beneath(items_of(graph)) if is_scoring else graph
    arrays = {**arrays, "key": np.random.SeedSequence(seed).generate_state(2)}
    if not (traits := graph.of_kind(Trait)):
        return _evaluator(graph, _ByRow(), arrays)
    if is_integrable(graph):
        start = Integration.of(graph, arrays)
        # A rule of the model's own, and a fine one, since the draws interpolate between its nodes.
        start = replace(start, rule=first_rule(graph).finer(1.7)) if is_scoring else start
        if found := accurate(start, arrays, draws):
            return _evaluator(found.graph, _ByRow(_breadth(found, is_scoring), 0, together), arrays)
    graph, query = by_banks(graph, arrays), _ByRow(200 * len(traits), together=together)
    if is_scoring:
        return _evaluator(graph, replace(query, points=64 * min(len(traits), 2)), arrays)
    points, error = _enough_points(
        lambda points: _evaluator(graph, replace(query, points=points, is_smooth=False), arrays),
        {name: each[-1:] for name, each in draws.items()},
        lambda variances: variances.mean(),
        _OF_TRAITS,
    )
    if not error < _OF_TRAITS.error:
        warn(f"Each person's log likelihood has an error of about {error:.2f}.", FitWarning)
    return _evaluator(graph, replace(query, points=points), arrays)


def _evaluator(graph: Graph, query: Query, arrays: Arrays) -> Evaluator:
    return Evaluator(graph, query, {x: arrays[x] for x in (*graph.data, "key") if x in arrays})


def _enough_points(
    with_points: Callable[[int], Evaluator],
    draws: Arrays,
    summary: Callable[[np.ndarray], Any],
    wanted: _Accuracy,
) -> tuple[int, float]:
    """So many that two seeds agree, by a `summary` of the units' variances; and the error left."""
    points = wanted.fewest
    while True:
        evaluator = with_points(points)
        with np.errstate(invalid="ignore"):
            gaps = evaluator(draws, 0) - evaluator(draws, 1)
            error = float(np.sqrt(summary((gaps**2).mean(axis=0) / 2)))
        if error < wanted.error or points == wanted.most:
            return points, error
        points = rounded_up(int(np.fmin(points * error / wanted.error + 1, wanted.most)), bits=1)


@dataclass(frozen=True)
class _ByRow(Query):
    """As `marginalized` describes. A trait that the graph still has takes so many `points`.

    They are Sobol's, shifted at random and mapped through a logistic distribution, whose tails
    outlast the posterior's. A likelihood that `is_smooth` in the parameters has the same shift in
    every draw, and can be differentiated.
    """

    breadth: int = 1
    points: int = 0
    together: bool | None = None
    is_smooth: bool = True

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        if self.together is None and not self.points:
            return _log_likelihood(run)
        if self.together is None:
            shift_key = random.split(random.key(0) if self.is_smooth else key)[0]
            _, log_weights, given = self._weighted(run, shift_key)
            # A row that no trait bears on needs no integral, so it takes on no error.
            is_constant = (given == given[0]).all(axis=0)
            estimate = logsumexp(log_weights, axis=0) - np.log(self.points)
            return jnp.where(is_constant, given[0], estimate)
        # A saved fit draws its scores again when it is opened, so this stream must never change.
        key = random.fold_in(random.wrap_key_data(run.data["key"]), 1)
        key = random.fold_in(random.fold_in(key, draw), 0)
        shift_key, pick_key = random.split(key) if self.points else (key, key)
        last = run.graph.of_kind(Likelihood)[-1]
        rows = run.data[last.observed.name].shape[-1:]
        uniform = random.uniform(pick_key, rows, minval=1e-12, maxval=1 - 1e-12)
        if self.together:
            # One for all, which covers (0, 1) evenly as the draws go by.
            uniform = (draw + 0.5) * _GOLDEN_RATIO % 1
        if not self.points:
            return _integrated(run).scores(uniform)[:, None]
        scores, log_weights, _ = self._weighted(run, shift_key)
        shares = jax.nn.softmax(log_weights, axis=0)[:, None]
        mean = (shares * scores).sum(axis=0)
        at = jnp.minimum((jnp.cumsum(shares, axis=0) < uniform).sum(axis=0), self.points - 1)
        drawn = jnp.take_along_axis(scores, at[None], axis=0)[0]
        return jnp.stack([drawn, mean, (shares * (scores - mean) ** 2).sum(axis=0)])

    def _weighted(self, run: Run, key: Array) -> tuple[Array, Array, Array]:
        """Points by traits by persons, their log weights, and the log likelihoods at them."""
        # This takes a quarter of a second to load, which a compiled program does without.
        from scipy.stats import qmc

        sites, traits = run(), run.graph.of_kind(Trait)
        population = sites[traits[0].residuals]["fn"]
        centre = centres(sites, (each.with_mean for each in traits))
        lower = batched.cholesky(population.covariance)
        inverse = batched.solve(lower, batched.identity(len(traits)) + 0 * lower)

        def log_likelihood(scores: Array) -> Array:
            return _log_likelihood(run.given({x.name: scores[at] for at, x in enumerate(traits)}))

        def as_if_normal(scores: Array) -> Array:
            return (
                log_likelihood(scores) - (batched.times(inverse, scores - centre) ** 2).sum(0) / 2
            )

        # An item measures one trait, so the likelihood is all but a sum over the traits.
        prior = batched.solve_transposed(lower, inverse) + jnp.zeros_like(centre)
        near = conditional(as_if_normal, centre, separable(prior))
        shift = random.uniform(key, (len(traits), 1) if self.together else centre.shape)

        def weighted(point: Array) -> tuple[Array, Array, Array]:
            u = jnp.clip((point[:, None] + shift) % 1, 1e-12, 1 - 1e-12)
            scores = near.colour(_LOGISTIC_SCALE * logit(u))
            proposal = jnp.log((u * (1 - u) / _LOGISTIC_SCALE).prod(axis=0)) + near.log_det
            given = log_likelihood(scores)
            return scores, given + population.whole_log_prob(scores - centre) - proposal, given

        return lax.map(weighted, jnp.asarray(qmc.Sobol(len(traits), rng=0).random(self.points)))


def _log_likelihood(run: Run) -> Array:
    sites = run()
    responses = (sites[node.name] for node in run.graph.of_kind(Likelihood))
    return sum((each["fn"].log_prob(each["value"]) for each in responses), jnp.zeros(()))


class Layout(NamedTuple):
    """The effects to integrate lie in an array of slots by units.

    They are roughly a `spread` from their `start`, and an empty slot has no spread. By block,
    `slots` gives each effect's flat place, and `priors` the unit that each level's density belongs
    to. `rows` gives each row's unit, and `shares` the power of its likelihood. Whatever has no
    place or unit has −1.
    """

    start: np.ndarray
    spread: np.ndarray
    slots: dict[str, np.ndarray]
    priors: dict[str, np.ndarray]
    rows: np.ndarray
    shares: np.ndarray


def log_integrals(
    by_row: Evaluator, layout: Layout, draws: Arrays, with_own: bool, seed: int
) -> np.ndarray:
    """Draws by units, over the layout's effects and the rows that are `marginalized`.

    Set `with_own` if the draws' own effects follow this integrand.
    """
    cells = by_row.breadth * by_row.rows + len(layout.start) * layout.start.size
    cells += sum(draws[node.name][0].size for node in by_row.graph.unknowns)
    count = len(next(iter(draws.values())))
    query = _ByUnit(by_row.query, int(np.clip(_BATCH_CELLS // cells, 1, _LARGEST_BATCH)))

    def with_points(points: int, with_own: bool = False) -> Evaluator:
        extra = {"layout": layout, "points": np.array([-with_own, points])}
        return Evaluator(by_row.graph, query, by_row.data | extra, by_row.emitted)

    # One batch that spans the chains settles the number of points, for nine units in ten.
    some = np.linspace(0, count - 1, min(count, query.batch)).astype(int)
    points, _ = _enough_points(
        with_points,
        {name: each[some] for name, each in draws.items()},
        lambda variances: np.quantile(variances[layout.spread.any(axis=0)], 0.9),
        _OF_OWN_EFFECTS,
    )
    return with_points(points, with_own)(draws, 2 + seed)


@dataclass(frozen=True)
class _ByUnit(Query):
    """The data hold the layout and the range of the points' numbers, where −1 is the draw's own."""

    by_row: Query
    batch: int
    breadth: int = 1

    def most_at_once(self, data: Arrays) -> tuple[int, int]:
        return self.batch, super().most_at_once(data)[1]

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        layout: Any = run.data["layout"]
        (first, last), (slots, units) = run.data["points"], layout.start.shape

        def log_joint(effects: Array) -> Array:
            values = {
                name: jnp.where(places >= 0, effects.ravel()[places], run.values[name])
                for name, places in layout.slots.items()
            }
            by_row = self.by_row.answer(run.given(values), key, draw)
            by_row = jnp.where(layout.shares > 0, layout.shares * by_row, 0)
            total, sites = jax.ops.segment_sum(by_row, layout.rows, units), run(values)
            for name, charged in layout.priors.items():
                law = sites[name]["fn"]
                by_level = law.innovation_log_probs(law.innovations(values[name]))
                by_level -= jnp.log(batched.diagonal(law.scale)).sum(axis=0)
                total += jax.ops.segment_sum(by_level, charged, units)
            return total

        # Data can leave a plateau, whose curvature would send the points far past the posterior.
        flattest = jnp.where(layout.shares.any(), 0.2 / slots, 1e-8)
        near = conditional(log_joint, layout.start, dense(layout.spread, flattest))
        proposal, own = (
            _Student(near, (layout.spread > 0).sum(axis=0)),
            jnp.zeros(slots * units + 1),
        )
        for name, places in layout.slots.items():
            own = own.at[places].set(run.values[name])

        def add(at: Array, total: Array) -> Array:
            drawn = proposal.sample(random.fold_in(key, at + 1))
            effects = jnp.where(at < 0, own[:-1].reshape(slots, units), drawn)
            log_weight = log_joint(effects) - proposal.log_prob(effects)
            return jnp.logaddexp(total, jnp.where(jnp.isnan(log_weight), -jnp.inf, log_weight))

        return lax.fori_loop(first, last, add, jnp.full(units, -jnp.inf)) - jnp.log(last - first)


class _Student(NamedTuple):
    """A Student-t for each unit's `size` effects. Lighter tails keep many effects' weights even."""

    near: Gaussian
    size: Array

    @property
    def df(self) -> Array:
        return 4 + 2 * (self.size // 4)

    def sample(self, key: Array) -> Array:
        slots, units = self.near.mode.shape
        uniform = random.uniform(key, (slots + 2 + slots // 4, units), minval=2**-53)
        normal, halves = (
            np.sqrt(2) * lax.erf_inv(2 * uniform[:slots] - 1),
            -jnp.log(uniform[slots:]),
        )
        # With an even df, a chi-square is twice a sum of exponentials, and needs no rejection.
        square = 2 * (halves * (2 * jnp.arange(len(halves))[:, None] < self.df)).sum(axis=0)
        return self.near.colour(normal * jnp.sqrt(self.df / square))

    def log_prob(self, effects: Array) -> Array:
        df, size, squares = self.df, self.size, (self.near.whiten(effects) ** 2).sum(axis=0)
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * jnp.log(df * np.pi)
        return constant + self.near.log_det - (df + size) / 2 * jnp.log1p(squares / df)


def accurate(integration: Integration, arrays: Arrays, draws: Arrays) -> Integration | None:
    """This integration, or else one with a better rule, or None if no rule of fair size will do.

    A rule is accurate if, at the most extreme draws, a wider and a finer one agree with it.
    Among those are the draws that put a person's mean furthest from the nodes. That is a ratio of
    effects to the trait's sd, which can be extreme where no one parameter is.
    """
    items, rule = integration.source.beneath(items_of(integration.source)), integration.rule
    furthest = []
    if integration.trait.mean and not integration.trait.delta:
        graph = replace(integration, source=items).graph
        low, high = _evaluator(graph, _Offsets(), arrays)(draws).T
        furthest, ends = [low.argmin(), high.argmax()], (low.min(), high.max())
        while len(rule) <= _MOST_NODES and any(
            short := (ends[0] - _LEAST_REACH < rule.low, ends[1] + _LEAST_REACH > rule.high)
        ):
            rule = rule.wider(*short)
    probes = _probes(items, draws, furthest)

    def under(rule: Rule, count: int) -> np.ndarray:
        """Rules padded to one size share one compiled program."""
        padded = replace(rule, padded_to=rounded_up(count + 1, bits=1))
        tried = replace(integration, source=items, rule=padded)
        return _evaluator(tried.graph, _Sums(_breadth(tried)), arrays)(probes)

    while len(rule) <= _MOST_NODES:
        wide = rule.wider(True, True)
        own, lower, widest, finest = (
            under(each, 2 * len(wide))
            for each in (rule, rule.wider(True, False), wide, wide.finer(2))
        )
        short = _differ(own, lower), _differ(lower, widest)
        if _differ(widest, finest):
            rule = rule.finer(1.4 if np.abs(widest - finest).max() < 1 else 2)
        elif any(short):
            rule = rule.wider(*short)
        else:
            return replace(integration, rule=rule)
    return None


@dataclass(frozen=True)
class _Sums(Query):
    """A rule's log integrals, even for those with no answers, whose scores need the nodes too."""

    breadth: int = 1

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        return _integrated(run).log_sums


@dataclass(frozen=True)
class _Offsets(Query):
    """The lowest and highest of the persons' means, in sds from the centre of their nodes."""

    breadth: int = 1

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        offsets = _integrated(run).offsets
        return jnp.stack([offsets.min(), offsets.max()])


def _integrated(run: Run) -> Any:
    return run()[run.graph.of_kind(Likelihood)[-1].name]["fn"]


def _breadth(integration: Integration, is_scoring: bool = False) -> int:
    (tiles, seats, width), rows = integration.tiles.features.shape, len(integration.tiles.seat)
    cells = max(tiles * (seats + width), rows * is_scoring) * len(integration.rule)
    return 1 + cells // rows


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    """The sum's allowance grows as the posterior's log density varies more, with the persons."""
    errors = one - other
    allowed = _FOR_ALL * max(1, errors.shape[1] / 10_000)
    return not (np.abs(errors).max() < _FOR_ONE and np.abs(errors.sum(axis=1)).max() < allowed)


def _probes(graph: Graph, draws: Arrays, chosen: list[int]) -> dict[str, np.ndarray]:
    """The `chosen` draws, those with some parameter furthest out, and others spread evenly."""
    nodes = [node for node in graph.unknowns if node not in graph.effects]
    values = np.hstack([draws[node.name].reshape(len(draws[node.name]), -1) for node in nodes])
    distance = np.abs(values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
    extremes = np.unique([values.argmax(axis=0), values.argmin(axis=0)])
    extremes = extremes[np.argsort(-distance[extremes].max(axis=1))][: _PROBES * 3 // 4]
    extremes = np.array([*chosen, *extremes])
    evenly = np.linspace(0, len(values) - 1, _PROBES - len(extremes)).astype(int)
    return {name: each[np.append(extremes, evenly)] for name, each in draws.items()}
