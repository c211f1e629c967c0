"""Running a model forwards: from a graph, draws and a query to values, streamed."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random
from numpyro import handlers

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted, emit
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.sizes import rounded_up

BLOCK_CELLS = 2**22
# Roughly how many numbers a row takes where it depends on other rows of its unit.
_COUPLED_BREADTH = 8


class Query:
    """Something to read from a model's sites under each draw. Its `repr` identifies it.

    It reads `nodes`, or if it names none, anything. It is answered for a block of rows at a time,
    with those on the last axis, unless it has a `breadth`: then it sees all the rows, needs about
    so many numbers for each, and may answer with any tree of arrays.
    """

    breadth: int = 0

    @property
    def nodes(self) -> tuple[str, ...]:
        return ()

    def answer(self, run: Run, key: Array, draw: Array) -> Any:
        """For the draw of this number. `key` is that draw's and these rows' own."""
        raise NotImplementedError

    def most_at_once(self, data: Arrays) -> tuple[int, int]:
        """Any limits of its own on the draws in a batch, and on the rows in a block."""
        return sys.maxsize, sys.maxsize


class Stream(IntEnum):
    """Uses of one seed whose random numbers must be unrelated."""

    SIMULATION = 0
    PRIOR = 1
    PREDICTION = 2


@dataclass(frozen=True)
class Run:
    """The model under one draw. Calling it gives the sites by name, with some values replaced.

    `values` are final. Any other unknown comes from its prior, where `partial` has NaN or lacks it.
    `keys` are for drawing those that all rows share, and persons' own.
    """

    graph: Graph
    emitted: Emitted
    data: Arrays
    values: Arrays
    partial: Arrays
    keys: tuple[Array, Array]

    def given(self, replaced: Arrays) -> Run:
        return replace(self, values={**self.values, **replaced})

    def __call__(self, replaced: Arrays | None = None) -> dict[str, Any]:
        sites: dict[str, Any]
        run = self.given(replaced or {})
        supply = handlers.substitute(substitute_fn=lambda site: run._value(site, len(sites)))
        # Blocking keeps any handlers of the host program away from this model.
        with handlers.block(), handlers.trace() as sites, supply:
            self.emitted.load()(self.data)
        return sites

    def _value(self, site: dict[str, Any], number: int) -> Any:
        name, value = site["name"], site["value"]
        if name in self.values:
            return self.values[name]
        given = self.partial.get(name)
        if value is None:
            is_personal = any(x.name == name and x.is_personal for x in self.graph.effects)
            prior, key = site["fn"], random.fold_in(self.keys[is_personal], number)
            given = jnp.full(prior.shape(), jnp.nan) if given is None else given
            if hasattr(prior, "complete"):
                return prior.complete(key, given)
            value = prior.sample(key)
        return value if given is None else jnp.where(jnp.isnan(given), value, given)


class Evaluator:
    """A query's answers under any draws, for the graph's data with `data` replacing or added.

    An unknown comes from its prior where the draws lack it or hold NaN, and so do the effects of
    new levels. `groups` may also have every effect "zero", every effect "new", or under
    "population" every effect new but a process's. A new level's effect depends on the seed and the
    draw alone, so every block of rows sees the same one. The compiler drops what is not read.
    """

    def __init__(
        self,
        graph: Graph,
        query: Query,
        data: Arrays | None = None,
        emitted: Emitted | None = None,
        groups: str = "keep",
    ) -> None:
        self.graph, self.query, self.groups = graph, query, groups
        self.emitted = emitted or emit(graph)
        self.data = {**graph.arrays, **self.emitted.data, **(data or {})}
        needed = graph.beneath(graph[name] for name in query.nodes) if query.nodes else graph
        likelihoods = needed.of_kind(Likelihood)
        observed = (likelihoods or graph.of_kind(Likelihood))[-1].observed
        self.rows = self.data[observed.name].shape[-1]
        is_coupled = any(node.unit_of_row for node in likelihoods)
        self.breadth = max(query.breadth, _COUPLED_BREADTH * is_coupled)
        sliced = [name for name, each in graph.data.items() if each.by_row and not self.breadth]
        self._by_row = {name: self.data[name] for name in sliced}
        with precision():
            self._constant = jax.device_put({k: x for k, x in self.data.items() if k not in sliced})
        self._blocks = [each for each in graph.effects if not each.is_personal]
        self._kept = [
            x for x in self._blocks if groups == "keep" or (groups == "population" and x.memory)
        ]
        self._redrawn = [
            x
            for x in self._blocks
            if groups != "zero" and (x not in self._kept or (self.data[x.fitted.name] < 0).any())
        ]
        self._programs: dict[object, Any] = {}

    def __call__(self, draws: Arrays, seed: int = 0, **options: Any) -> Any:
        """All the answers, with the draws first. The options are those of `batches`."""
        if not self.query.breadth:
            return np.concatenate([x for _, x in self.blocks(draws, seed, **options)], axis=-1)
        batches = (answers for _, _, answers in self.batches(draws, seed, **options))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)

    def blocks(
        self, draws: Arrays, seed: int = 0, **options: Any
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows, and their answers under all the draws."""
        count = len(next(iter(draws.values())))
        height = _block_height(count)
        for rows, batch, answers in self.batches(draws, seed, **options):
            if batch.start == 0:
                joined = answers if batch.stop == count else np.empty((count, *answers.shape[1:]))
            if joined is not answers:
                joined[batch] = answers
            if batch.stop == count:
                # Coupled rows are answered together, and are too many for callers to copy.
                for start in range(rows.start, rows.stop, height):
                    block = joined[..., start - rows.start :][..., :height]
                    yield slice(start, start + block.shape[-1]), block

    def batches(
        self,
        draws: Arrays,
        seed: int = 0,
        *,
        given: Arrays | None = None,
        first_row: int = 0,
        stream: Stream = Stream.PREDICTION,
    ) -> Iterator[tuple[slice, slice, Any]]:
        """Some rows, some draws, and the answers for those, so that memory stays bounded.

        `given` has more `Run.values` by draw, such as traits' scores; unless the query has a
        breadth, they are draws by rows. `first_row` places these rows in a longer table, so that
        their noise is their own.
        """
        count, rows, given = len(next(iter(draws.values()))), self.rows, given or {}
        unknowns = {x.name: draws[x.name] for x in self.graph.unknowns if x.name in draws}
        has_gaps = any(np.isnan(each[0]).any() for each in unknowns.values())
        size, height = self._tile(count)
        keys = np.random.SeedSequence([seed, stream]).generate_state(2 * count).reshape(count, 2)
        with precision():
            everything = jax.device_put(unknowns) if size == count else None
        for start in range(0, rows, height):
            # Short blocks and batches repeat their last item, so that one program serves them all.
            picked = np.minimum(np.arange(start, start + height), rows - 1)
            # What is not read may have fewer rows, and needs only the right shape.
            block = {name: x[np.minimum(picked, len(x) - 1)] for name, x in self._by_row.items()}
            for first in range(0, count, size):
                numbers = np.minimum(np.arange(first, first + size), count - 1)
                cells = numbers if self.breadth else np.ix_(numbers, picked)
                answers = self._answers(
                    has_gaps,
                    self._constant | block,
                    everything or {name: each[numbers] for name, each in unknowns.items()},
                    {name: each[cells] for name, each in given.items()},
                    keys[numbers],
                    numbers,
                    np.int64(first_row + start),
                )
                stop, last = min(start + height, rows), min(first + size, count)
                answers = jax.tree.map(itemgetter(slice(last - first)), answers)
                answers = answers if self.breadth else answers[..., : stop - start]
                yield slice(start, stop), slice(first, last), answers

    def _tile(self, count: int) -> tuple[int, int]:
        """The draws in a batch, and the rows in a block."""
        most_draws, most_rows = self.query.most_at_once(self.data)
        levels = sum(len(self.data[x.fitted.name]) * width(x) for x in self._redrawn)
        cells = 1 + levels + self.breadth * self.rows
        size = min(count, most_draws, max(BLOCK_CELLS // cells, 1))
        height = min(rounded_up(self.rows, bits=1), _block_height(count), most_rows)
        return size, self.rows if self.breadth else height

    def _answers(self, has_gaps: bool, *arguments: Any) -> Any:
        def one(data: Arrays, unknowns: Arrays, given: Arrays, *randomness: Array) -> Any:
            state, draw, start = randomness
            key = random.wrap_key_data(state, impl="threefry2x32")
            # Groups' effects are the same for all rows; persons' and the noise are the block's own.
            keys = [random.fold_in(key, each) for each in (0, 2 * start, 2 * start + 1)]
            values, partial = ({}, dict(unknowns)) if has_gaps else (dict(unknowns), {})
            for block in self._blocks:
                place = data[block.fitted.name]
                if self.groups == "zero":
                    values[block.name] = jnp.zeros((len(place), width(block)))
                elif block in self._redrawn and block.name in unknowns:
                    is_known = ((place >= 0) & (block in self._kept))[:, None]
                    partial[block.name] = jnp.where(is_known, unknowns[block.name][place], jnp.nan)
                    values.pop(block.name, None)
            run = Run(
                self.graph, self.emitted, data, values | dict(given), partial, (keys[0], keys[1])
            )
            traits = [each.with_mean for each in self.graph.of_kind(Trait)]
            if self.groups == "zero" and traits:
                run = run.given(dict(zip(dict(traits), centres(run(), traits), strict=True)))
            return self.query.answer(run, keys[2], draw)

        leaves, structure = jax.tree.flatten(arguments)
        shapes = (has_gaps, structure, *(each.shape for each in leaves))
        if shapes not in self._programs:
            noises = [node.noise_of for node in self.graph.of_kind(Likelihood)]
            treatment = self.groups, [each.name for each in self._redrawn], has_gaps, noises
            batched = jax.vmap(one, (None, 0, 0, 0, 0, None))
            identity = ("evaluate", self.emitted.source, self.query, treatment)
            self._programs[shapes], _ = compiled(
                identity, arguments, lambda: (batched, arguments, None)
            )
        with precision():
            return jax.device_get(self._programs[shapes](*arguments))


def width(block: Latent) -> int:
    assert block.report
    return block.report.shape[-1]


def centres(sites: dict[str, Any], traits: Iterable[tuple[str, str | None]]) -> Array:
    """Traits by rows: the mean of each, from the names of its node and of its mean's."""
    return jnp.stack(
        [sites[mean]["value"] if mean else jnp.zeros_like(sites[x]["value"]) for x, mean in traits]
    )


def _block_height(draws: int) -> int:
    return max(64, rounded_up(BLOCK_CELLS // draws, bits=1) // 2)
