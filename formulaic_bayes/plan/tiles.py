"""Persons' answers as the features and tiles that `inference.quadrature` describes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from formulaic_bayes.graph.expressions import Arrays, Expression, Ref, leaves
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import Bank, Trait, items_of
from formulaic_bayes.sizes import rounded_up

# Nanoseconds a node, roughly: for a seat, for one of its features, and for a feature of a tile.
_SEAT, _SEAT_FEATURE, _TILE_FEATURE = 4.0, 0.15, 12.0
# Padding costs as much as a person does, so there are eight sizes an octave.
_BITS = 4


class Tiles(NamedTuple):
    """`features` is tiles by seats by features, and has each distinct person once.

    `row` gives a row of the table for each seat, and `seat` each row's place among all the seats.
    """

    features: np.ndarray
    row: np.ndarray
    seat: np.ndarray

    @property
    def cost(self) -> float:
        """Of one node."""
        return _cost(*self.features.shape)


def answers(graph: Graph, bank: Bank, arrays: Arrays) -> np.ndarray:
    """Columns by rows, with NaN where a row did not answer or another column serves it."""
    own = {node: item for node, item in items_of(graph).items() if item.bank.name == bank.name}
    rows = len(arrays[next(iter(own)).observed.name])
    found = np.full((bank.points.value.shape[1], rows), np.nan)
    for node, item in own.items():
        found[arrays[item.column.name], np.arange(rows)] = arrays[node.observed.name]
    return found


def tile(graph: Graph, trait: Trait, arrays: Arrays) -> Tiles:
    """Persons with the same answers, mean and sd share a seat."""
    banks = graph.of_kind(Bank)
    given = [answers(graph, bank, arrays) for bank in banks]
    rows = given[0].shape[1]

    def cells(*expressions: Expression) -> np.ndarray:
        names = sorted(_by_row_data(graph, expressions))
        return _distinct([arrays[name].reshape(rows, -1) for name in names], rows)[1]

    cell = cells(trait.mean, trait.sd)
    first, person = _distinct([cell[:, None], *(each.T for each in given)], rows)
    group = (cell if trait.delta else cells(trait.sd))[first]
    order = np.argsort(group, kind="stable")
    sizes, width = np.bincount(group), sum(bank.points.value.size for bank in banks)
    heights = {
        rounded_up(math.ceil(size), _BITS) for size in (1, *np.geomspace(1, sizes.max(), 24))
    }
    height = min(sorted(heights), key=lambda each: _cost(np.ceil(sizes / each).sum(), each, width))
    counts = -(-sizes // height)
    starts = (np.cumsum(counts) - counts) * height - (np.cumsum(sizes) - sizes)
    seat = np.empty(len(first), dtype=np.int32)
    seat[order] = starts[group[order]] + np.arange(len(first))
    seats = rounded_up(int(counts.sum()), _BITS) * height
    features, row = np.zeros((seats, width)), np.full(seats, -1, dtype=np.int32)
    features[seat] = np.hstack(
        [_features(b, y[:, first]) for b, y in zip(banks, given, strict=True)]
    )
    row[seat] = first
    # An empty seat takes the row before it, so that it draws its tile's nodes nowhere else.
    row = row[np.maximum.accumulate(np.arange(seats) * (row >= 0))]
    return Tiles(features.reshape(-1, height, width), row.reshape(-1, height), seat[person])


def _features(bank: Bank, y: np.ndarray) -> np.ndarray:
    points = bank.points.value[:, :, None]
    found = (y == points).astype(float)
    if bank.is_continuous:
        is_inside = ~np.isnan(y) & ~found[3:].any(axis=0)
        for at in range(3):
            a, b = points[at - 1 if at else 2], points[(at + 1) % 3]
            lagrange = (y - a) * (y - b) / ((points[at] - a) * (points[at] - b))
            found[at] = np.where(is_inside, lagrange, 0)
    return found.reshape(-1, y.shape[1]).T


def _by_row_data(graph: Graph, expression: Expression) -> set[str]:
    read = graph.beneath(graph[x.name] for x in leaves(expression) if isinstance(x, Ref))
    return {name for name, each in read.data.items() if each.by_row}


def _distinct(blocks: list[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, and each row's kind. Comparing bytes makes NaN equal to NaN."""
    stacked = np.ascontiguousarray(np.hstack([np.zeros((rows, 1)), *blocks]))
    packed = stacked.view(np.dtype((np.void, stacked.strides[0]))).ravel()
    return np.unique(packed, return_index=True, return_inverse=True)[1:]


def _cost(tiles: float, height: int, width: int) -> float:
    return tiles * (height * (_SEAT + _SEAT_FEATURE * width) + _TILE_FEATURE * width)
