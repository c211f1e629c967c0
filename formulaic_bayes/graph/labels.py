"""Result labels, `owner.quantity[levels]`, and looking them up."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Plate:
    """A named axis."""

    name: str
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.levels)


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled number: element `index` of the flattened value of a node."""

    node: str
    index: int
    label: str
    quantity: str


@dataclass(frozen=True)
class Report:
    """How a node's elements are named in results.

    `triangle` keeps only the elements that far or further above the diagonal of the last two
    plates. `own_names` gives each element its own quantity and label, as coefficients have.
    """

    quantity: str
    plates: tuple[Plate, ...] = ()
    per_unit: bool = False
    triangle: int | None = None
    own_names: tuple[tuple[str, str], ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.plates))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_of_coefficients(self) -> bool:
        return self.own_names is not None and self.quantity.rpartition(".")[2] == "coef"

    def entries(self, node: str) -> list[Entry]:
        if self.own_names is not None:
            return [Entry(node, at, name, kind) for at, (kind, name) in enumerate(self.own_names)]
        return [
            Entry(node, at, self._label(place), self.quantity)
            for at, place in enumerate(np.ndindex(self.shape))
            if self.triangle is None or place[-1] - place[-2] >= self.triangle
        ]

    def _label(self, place: tuple[int, ...]) -> str:
        levels = (plate.levels[at] for plate, at in zip(self.plates, place, strict=True))
        return f"{self.quantity}[{', '.join(levels)}]" if place else self.quantity


class Labels:
    """Entries, found by label, by quantity or by pattern."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)

    def named(self, label: str) -> list[Entry]:
        """The entry with this label; spacing and backticks matter only between near twins."""
        exact = self._by_label.get(label)
        loose = self._by_loose_label.get(_loosen(label), [])
        return [exact] if exact else loose if len(loose) == 1 else []

    def of_quantity(self, quantity: str) -> list[Entry]:
        return [entry for entry in self.entries if _loosen(entry.quantity) == _loosen(quantity)]

    def matching(self, pattern: str) -> list[Entry]:
        """Entries whose label or quantity fits the pattern, in which `*` stands for any text."""
        pieces = _loosen(pattern).split("*")
        if len(pieces) == 1:
            return []
        # Atomic groups keep a pattern of many stars from backtracking.
        middle = "".join(f"(?>.*?{re.escape(piece)})" for piece in pieces[1:-1])
        fits = re.compile(f"{re.escape(pieces[0])}{middle}.*{re.escape(pieces[-1])}").fullmatch
        return [e for e in self.entries if fits(_loosen(e.label)) or fits(_loosen(e.quantity))]

    def find(self, name: str) -> list[Entry]:
        return self.named(name) or self.of_quantity(name) or self.matching(name)

    def names(self) -> list[str]:
        quantities = dict.fromkeys(entry.quantity for entry in self.entries)
        return list(quantities | dict.fromkeys(entry.label for entry in self.entries))

    @cached_property
    def _by_label(self) -> dict[str, Entry]:
        return {entry.label: entry for entry in self.entries}

    @cached_property
    def _by_loose_label(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for entry in self.entries:
            found.setdefault(_loosen(entry.label), []).append(entry)
        return found


def _loosen(label: str) -> str:
    return label.replace(" ", "").replace("`", "")
