"""One call of a `=~` statement, and what its type of item declares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from formulaic_bayes.syntax.nodes import Call, Name, Node


class Kind:
    """What is known of a type of item before any answer is read; `types.base` has the rest."""

    name: ClassVar[str]
    equation: ClassVar[str]
    """As printed. `{trait}` is the name of the trait, and `{slope}` is "slope * " if free."""
    location: ClassVar[str] = "threshold"
    """What an item's places on the trait are called. A threshold lies between two categories."""
    options: ClassVar[tuple[str, ...]] = ("levels",)
    free_slope: ClassVar[bool] = True
    is_binary: ClassVar[bool] = False
    is_continuous: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = True
    """If not, each later category has a slope and a location, and only the slopes mirror."""
    shares_categories: ClassVar[bool] = False
    increasing: ClassVar[bool] = False
    """Whether thresholds that have priors must increase, which fixes the trait's sign."""


class Listed(NamedTuple):
    """An item as written: a column, or for a continuous item an expression of one."""

    node: Node
    name: str
    reversed: bool


@dataclass(frozen=True)
class Section:
    """One call, such as `pcm(a, b, -c)`. `source` holds the answers, if the table is long."""

    node: Call
    kind: type[Kind]
    listed: tuple[Listed, ...]
    free_slope: bool
    dif: Node | None
    levels: tuple[str, ...] | None
    floor: float | None
    ceiling: float | None
    source: tuple[Name, Name, Name] | None
