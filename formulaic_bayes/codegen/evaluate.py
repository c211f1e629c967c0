"""Running the unplanned model forwards: predictions, pointwise likelihoods and simulations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from numpyro.primitives import Messenger

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.population import DRAWS_AT_ONCE, ROWS_AT_ONCE, Population, Run
from formulaic_bayes.codegen.sites import sites_of
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood
from formulaic_bayes.graph.recurrences import Recurrence
from formulaic_bayes.inference.draws import AGENTS, STATES

_BLOCK_CELLS = 2**22
VALUE = "its own value"
_RECURRENCE_BREADTH = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Asked(Protocol):
    """Something to compute for each draw, with rows on its last axis. Its `repr` identifies it.

    With a `breadth`, it needs all the rows at once, and so many numbers for each.
    """

    @property
    def breadth(self) -> int: ...

    def answer(self, run: Run, key: Array, draw: Array) -> Array: ...


class Question(NamedTuple):
    """What to compute for a likelihood node: `mean`, `response`, `log_likelihood` or a part's name.

    A learning rule also answers `STATES` and `AGENTS`, and any node with rows answers `VALUE`.
    """

    node: str
    kind: str
    breadth: int = 0

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        return _answer(run({})[self.node], self.kind, key)


class _Supply(Messenger):
    """Gives each unknown its value; those named in `partial` have NaN where a draw is wanted.

    Those with a key of their own in `fresh` are drawn whole.
    """

    def __init__(self, values: Arrays, partial: tuple[str, ...], key: Array, fresh: Arrays) -> None:
        super().__init__()
        self.values, self.partial, self.key, self.fresh = values, partial, key, fresh
        self.seen = 0

    def process_message(self, msg: dict[str, Any]) -> None:
        name = msg["name"]
        if name in self.values:
            value = self.values[name]
            if name in self.partial and msg["type"] == "sample":
                value = msg["fn"].complete(random.fold_in(self.key, self.seen), value)
            elif name in self.partial:
                value = jnp.where(jnp.isnan(value), msg["value"], value)
            msg["value"] = value
        elif name in self.fresh:
            msg["value"] = msg["fn"].sample(self.fresh[name])
        self.seen += 1


def _answer(site: dict[str, Any], kind: str, key: Array) -> Array:
    if kind == VALUE:
        return site["value"]
    response = site["fn"]
    if kind == "log_likelihood":
        return response.log_prob(site["value"])
    if kind == "response":
        return response.sample(key)
    if kind in (STATES, AGENTS):
        return response.states if kind == STATES else response.act(key)
    return response.mean if kind == "mean" else response.part(kind)


def centres(sites: dict[str, Any], traits: Iterable[tuple[str, str | None]]) -> Array:
    """Traits by rows: the mean of each, from the names of its node and of its mean's."""
    return jnp.stack(
        [sites[mean]["value"] if mean else jnp.zeros_like(sites[x]["value"]) for x, mean in traits]
    )


def picking(key: Array, draw: Array, rows: int, together: bool) -> Array:
    """A uniform for each row, or one for all that covers (0, 1) evenly as the draws go by."""
    if together:
        return jnp.full(1, (draw + 0.5) * _GOLDEN_RATIO % 1)
    return random.uniform(key, (rows,), minval=1e-12, maxval=1 - 1e-12)


def _key(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(2)


def _stream(key: Array, *path: Any) -> Array:
    key = random.wrap_key_data(key, impl="threefry2x32")
    for step in path:
        key = random.fold_in(key, step)
    return key


def _noise(graph: Graph, name: str) -> int:
    """Which random numbers a response is drawn with: its own, unless it shares another's."""
    sources = {node.name: node.noise_of or node.name for node in graph.of_kind(Likelihood)}
    return list(sources).index(sources[name]) if name in sources else 0


def simulate(
    graph: Graph, emitted: Emitted, given: Arrays, nodes: list[str], seed: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """One draw of the likelihood nodes, and of every unknown that is NaN in `given`."""
    kind = AGENTS if graph.of_kind(Recurrence) else "response"

    def draw(data: Arrays, values: Arrays, key: Array) -> Any:
        sites = sites_of(emitted, data, _Supply(values, tuple(values), _stream(key, 0), {}))
        responses = {
            name: _answer(sites[name], kind, _stream(key, 1, _noise(graph, name))) for name in nodes
        }
        return responses, {name: sites[name]["value"] for name in graph.stored}

    arguments = (dict(emitted.data), dict(given), _key(seed))
    program, _ = compiled(("simulate", emitted.source), arguments, lambda: (draw, arguments, None))
    with precision():
        return jax.device_get(program(*arguments))


def by_blocks(
    graph: Graph,
    emitted: Emitted,
    data: Arrays,
    draws: Arrays,
    question: Question,
    groups: str,
    seed: int,
    scores: Arrays | None = None,
    first_row: int = 0,
    population: Population | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Answers for a block of rows at a time, draws by rows, so that memory stays bounded."""
    count = len(next(iter(draws.values())))
    height = _block_height(count)
    batches = by_batches(
        graph, emitted, data, draws, question, groups, seed, scores, first_row, population
    )
    for rows, batch, answers in batches:
        if batch.start == 0:
            joined = answers if batch.stop == count else np.empty((count, *answers.shape[1:]))
        if joined is not answers:
            joined[batch] = answers
        if batch.stop == count:
            # A recurrence answers for all its rows, which is too many for callers to copy.
            for start in range(0, joined.shape[1], height):
                block = joined[:, start : start + height]
                yield slice(rows.start + start, rows.start + start + block.shape[1]), block


def by_batches(
    graph: Graph,
    emitted: Emitted,
    data: Arrays,
    draws: Arrays,
    question: Asked,
    groups: str,
    seed: int,
    scores: Arrays | None = None,
    first_row: int = 0,
    population: Population | None = None,
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Some rows, some draws, and the answers for those.

    `scores` has traits' values, draws by rows; without it they come from their population.
    `first_row` places these rows in a longer table, so that their noise is their own.
    Answers are averaged over any `population`, for which the data hold a rule.
    """
    one = _OneDraw(graph, emitted, data, question, groups, population)
    unknowns = {node.name: draws[node.name] for node in graph.unknowns if node not in one.averaged}
    count = len(next(iter(draws.values())))
    rows = data[graph.of_kind(Likelihood)[-1].observed.name].shape[-1]
    if breadth := _RECURRENCE_BREADTH if graph.of_kind(Recurrence) else question.breadth:
        by_row, height, cells = [], rows, breadth * rows
    else:
        by_row = [name for name, each in graph.data.items() if each.by_row]
        height = min(_bucket(rows), _block_height(count))
        sizes = (len(data[x.fitted.name]) * draws[x.name].shape[-1] for x in one.blocks)
        cells = sum(sizes) if one.partial else 1
    if population:
        # Each point passes over the same cells, so they should stay in the processor's cache.
        height = height if breadth else min(_bucket(rows), ROWS_AT_ONCE)
        cells = max(cells + population.cells(data), _BLOCK_CELLS // DRAWS_AT_ONCE, 1)
    batch = int(np.clip(_BLOCK_CELLS // cells, 1, count))
    with precision():
        constant = jax.device_put({name: data[name] for name in data if name not in by_row})
        everything = jax.device_put(unknowns) if batch == count else None

    def arguments(start: int, first: int) -> tuple[Any, ...]:
        """Short blocks and batches repeat their last item, so that one program serves them all."""
        picked = np.minimum(np.arange(start, start + height), rows - 1)
        numbers = np.minimum(np.arange(first, first + batch), count - 1)
        values = everything or {name: each[numbers] for name, each in unknowns.items()}
        return (
            constant | {name: data[name][picked] for name in by_row},
            values | {name: each[np.ix_(numbers, picked)] for name, each in (scores or {}).items()},
            _key(seed),
            numbers,
            np.int64(first_row + start),
        )

    example = arguments(0, 0)
    identity = ("evaluate", emitted.source, question, groups, one.partial, one.noise, population)
    program, _ = compiled(
        identity, example, lambda: (jax.vmap(one, (None, 0, None, 0, None)), example, None)
    )
    for start in range(0, rows, height):
        for first in range(0, count, batch):
            with precision():
                answers = np.asarray(program(*arguments(start, first)))
            stop, last = min(start + height, rows), min(first + batch, count)
            answers = answers[: last - first, ..., : stop - start]
            yield slice(start, stop), slice(first, last), answers


class _OneDraw:
    """A question's answer for one draw and one block of rows.

    A new level's effect depends on the seed and the draw alone, so every block sees the same one.
    Under `groups="population"` a process keeps its effects, and the others are drawn.
    """

    def __init__(
        self,
        graph: Graph,
        emitted: Emitted,
        data: Arrays,
        question: Asked,
        groups: str,
        population: Population | None,
    ) -> None:
        self.emitted, self.question, self.groups = emitted, question, groups
        self.population, self.averaged = population, population.blocks if population else ()
        latent = [each for each in graph.of_kind(Latent) if each not in self.averaged]
        self.blocks = [each for each in latent if not each.is_personal]
        self.personal = [each for each in latent if each.is_personal]
        self.kept = [
            x for x in self.blocks if groups == "keep" or (groups == "population" and x.memory)
        ]
        self.noise = _noise(graph, question.node) if isinstance(question, Question) else 0
        self.traits = [each.with_mean for each in graph.of_kind(Trait)]
        self.partial = tuple(
            block.name
            for block in self.blocks
            if groups != "zero" and (block not in self.kept or (data[block.fitted.name] < 0).any())
        )

    def __call__(self, data: Arrays, given: Arrays, key: Array, draw: Array, start: Array) -> Array:
        values = dict(given) | (self.population.zeros(data) if self.population else {})
        for block in self.blocks:
            place, effects = data[block.fitted.name], values[block.name]
            if self.groups == "zero":
                values[block.name] = jnp.zeros((len(place), effects.shape[1]))
            elif block.name in self.partial:
                is_known = (place >= 0) & (block in self.kept)
                values[block.name] = jnp.where(is_known[:, None], effects[place], jnp.nan)
        keys = {x.name: _stream(key, 0, draw, start, 0, at) for at, x in enumerate(self.personal)}

        def run(replaced: Arrays) -> dict[str, Any]:
            supply = _Supply(values | dict(replaced), self.partial, _stream(key, 0, draw), keys)
            return sites_of(self.emitted, data, supply)

        if self.groups == "zero" and self.traits:
            typical = centres(run({}), self.traits)
            values |= {name: row for (name, _), row in zip(self.traits, typical, strict=True)}

        def answer(run: Run) -> Array:
            return self.question.answer(run, _stream(key, 1 + self.noise, draw, start), draw)

        return self.population.mean(answer, run, data) if self.population else answer(run)


def _block_height(draws: int) -> int:
    return max(64, _bucket(_BLOCK_CELLS // draws) // 2)


def _bucket(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
