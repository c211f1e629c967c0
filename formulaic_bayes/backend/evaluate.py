"""Running the unplanned model forwards: predictions, pointwise likelihoods and simulations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from numpyro import handlers
from numpyro.primitives import Messenger

from formulaic_bayes.backend.compiling import compiled, precision
from formulaic_bayes.backend.density import Arrays
from formulaic_bayes.backend.emit import Emitted
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood, Parameter, Recurrence

_BLOCK_CELLS = 2**22
STATES, AGENTS = "all states", "agents' own choices"


class Question(NamedTuple):
    """What to compute for a likelihood node: `mean`, `response`, `log_likelihood` or a part's name.

    A learning rule also answers `STATES` and `AGENTS`.
    """

    node: str
    kind: str


class _Supply(Messenger):
    """Gives each unknown its value; those named in `partial` have NaN where a draw is wanted."""

    def __init__(self, values: Arrays, partial: tuple[str, ...], key: Array) -> None:
        super().__init__()
        self.values, self.partial, self.key = values, partial, key
        self.sites: dict[str, dict[str, Any]] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        name = msg["name"]
        if name in self.values:
            value = self.values[name]
            if name in self.partial and msg["type"] == "sample":
                value = msg["fn"].complete(random.fold_in(self.key, len(self.sites)), value)
            elif name in self.partial:
                value = jnp.where(jnp.isnan(value), msg["value"], value)
            msg["value"] = value
        self.sites[name] = msg


def _run(
    emitted: Emitted, data: Arrays, values: Arrays, partial: tuple[str, ...], key: Array
) -> dict[str, Any]:
    supply = _Supply(values, partial, key)
    with handlers.block(), supply:
        emitted.load()(data)
    return supply.sites


def _answer(site: dict[str, Any], kind: str, key: Array) -> Array:
    response = site["fn"]
    if kind == "log_likelihood":
        return response.log_prob(site["value"])
    if kind == "response":
        return response.sample(key)
    if kind in (STATES, AGENTS):
        return response.states if kind == STATES else response.act(key)
    return response.mean if kind == "mean" else response.part(kind)


def _key(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(2)


def _stream(key: Array, *path: Any) -> Array:
    key = random.wrap_key_data(key, impl="threefry2x32")
    for step in path:
        key = random.fold_in(key, step)
    return key


def simulate(
    graph: Graph, emitted: Emitted, given: Arrays, nodes: list[str], seed: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """One draw of the likelihood nodes, and of every unknown that is NaN in `given`."""
    kind = AGENTS if graph.of_kind(Recurrence) else "response"

    def draw(data: Arrays, values: Arrays, key: Array) -> Any:
        sites = _run(emitted, data, values, tuple(values), _stream(key, 0))
        responses = {
            name: _answer(sites[name], kind, _stream(key, 1, at)) for at, name in enumerate(nodes)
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
) -> Iterator[tuple[slice, np.ndarray]]:
    """Answers for a block of rows at a time, draws by rows, so that memory stays bounded."""
    count = len(next(iter(draws.values())))
    height = _block_height(count)
    for rows, batch, answers in by_batches(graph, emitted, data, draws, question, groups, seed):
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
    question: Question,
    groups: str,
    seed: int,
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Some rows, some draws, and the answers for those. A recurrence takes all its rows at once.

    A new level's effect depends on the seed and the draw alone, so every block sees the same one.
    """
    blocks = graph.of_kind(Latent)
    by_row = [name for name, each in graph.data.items() if each.by_row]
    is_new = {
        block.name: groups == "new" or (data[block.fitted.name] < 0).any() for block in blocks
    }
    partial = tuple(name for name, new in is_new.items() if new and groups != "zero")
    unknowns = {node.name: draws[node.name] for node in (*graph.of_kind(Parameter), *blocks)}
    count, rows = len(next(iter(draws.values()))), len(data[by_row[0]])
    height = min(_bucket(rows), _block_height(count))
    cells = sum(len(data[block.fitted.name]) * draws[block.name].shape[-1] for block in blocks)
    batch = count if not partial else int(np.clip(_BLOCK_CELLS // cells, 1, count))
    if graph.of_kind(Recurrence):
        rows = height = len(data[graph.of_kind(Likelihood)[0].observed.name])
        by_row, batch = [], int(np.clip(_BLOCK_CELLS // 8 // rows, 1, count))

    def answer(data: Arrays, values: Arrays, key: Array, draw: Array, start: Array) -> Array:
        values = dict(values)
        for block in blocks:
            place, effects = data[block.fitted.name], values[block.name]
            if groups == "zero":
                values[block.name] = jnp.zeros((len(place), effects.shape[1]))
            elif block.name in partial:
                is_known = (place >= 0) & (groups == "keep")
                values[block.name] = jnp.where(is_known[:, None], effects[place], jnp.nan)
        site = _run(emitted, data, values, partial, _stream(key, 0, draw))[question.node]
        return _answer(site, question.kind, _stream(key, 1, draw, start))

    def arguments(start: int, first: int) -> tuple[Any, ...]:
        """Short blocks and batches repeat their last item, so that one program serves them all."""
        picked = np.minimum(np.arange(start, start + height), rows - 1)
        numbers = np.minimum(np.arange(first, first + batch), count - 1)
        values = (
            everything
            if batch == count
            else {name: each[numbers] for name, each in unknowns.items()}
        )
        return (
            dict(data) | {name: data[name][picked] for name in by_row},
            values,
            _key(seed),
            numbers,
            np.int64(start),
        )

    with precision():
        everything = jax.device_put(unknowns) if batch == count else None
    example = arguments(0, 0)
    identity = ("evaluate", emitted.source, question, groups, partial)
    program, _ = compiled(
        identity, example, lambda: (jax.vmap(answer, (None, 0, None, 0, None)), example, None)
    )
    for start in range(0, rows, height):
        for first in range(0, count, batch):
            with precision():
                answers = np.asarray(program(*arguments(start, first)))
            stop, last = min(start + height, rows), min(first + batch, count)
            answers = answers[: last - first, ..., : stop - start]
            yield slice(start, stop), slice(first, last), answers


def _block_height(draws: int) -> int:
    return max(64, _bucket(_BLOCK_CELLS // draws) // 2)


def _bucket(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
