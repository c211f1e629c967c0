"""The graph under construction, and the recipes that turn a table into its data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from formulaic_bayes.data.sequences import Sequencing
from formulaic_bayes.data.table import Table
from formulaic_bayes.families.links import Link, Stretch, Typical
from formulaic_bayes.families.stand_ins import StandIn
from formulaic_bayes.graph.expressions import Data, Expression, Ref
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.nodes import Derived, Node, Parameter
from formulaic_bayes.graph.priors import Prior
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.syntax.terms import Term
from formulaic_bayes.terms.grid import Grid


class Need(Enum):
    """Which questions about new data need a column."""

    ALWAYS = "always"
    GROUPS = "group effects"
    NOISE = "simulating or scoring responses"
    OUTCOME = "scoring responses"


@dataclass(eq=False)
class OwnRows:
    """The rows that have all of one response's columns and, if `weights` is given, some weight.

    With `sequencing`, they form runs that a gap must not break. Of the fitted rows, `used` marks
    its own, and `counts` says how often each of them counts.
    """

    response: str
    required: tuple[tuple[Name, Need], ...] = ()
    weights: Callable[[Table], np.ndarray] | None = None
    sequencing: Sequencing | None = None
    used: np.ndarray = field(init=False)
    counts: np.ndarray = field(init=False)

    def columns(self, needs: Collection[Need] = tuple(Need)) -> list[Name]:
        return [name for name, need in self.required if need in needs]

    def __call__(self, table: Table, needs: Collection[Need] = tuple(Need)) -> np.ndarray:
        """A table that lacks one of the columns has no such rows."""
        if not all(name.name in table for name in self.columns(needs)):
            return np.zeros(len(table), dtype=bool)
        return is_complete(table, self.columns(needs))

    def counting(self, table: Table) -> np.ndarray:
        found = self(table)
        if self.weights and found.any():
            found[found] = self.weights(table.take(np.flatnonzero(found))) > 0
        return found


def is_complete(table: Table, names: Iterable[Name]) -> np.ndarray:
    present = (table.column(name).notna().to_numpy() for name in dict.fromkeys(names))
    return np.all([np.ones(len(table), dtype=bool), *present], axis=0)


@dataclass(frozen=True)
class Encoder:
    """A recipe for some of the graph's data, run alike on the fitted table and on new ones.

    It sees only the rows that have one of its `responses`, or every row if it names none. With
    `cells`, it sees the smaller table that those give. Its data may have a row `for_each` level of
    a grouping, which other responses may give new levels.
    """

    recipe: Callable[[Table], Mapping[str, np.ndarray]]
    data: Mapping[str, Data]
    need: Need
    responses: tuple[str, ...] = ()
    cells: Callable[[Table], Table] = lambda table: table
    for_each: Data | None = None


def standing_in(table: Table, wanted: np.ndarray) -> Table:
    """Unwanted rows become copies of a wanted one, so that all are valid and keep their places."""
    if wanted.all():
        return table
    return table.take(np.where(wanted, np.arange(len(table)), wanted.argmax()))


@dataclass
class Part:
    """A family's parameter whose linear predictor is being assembled.

    `prefix` starts its coefficients' labels; `reserved` are names that a column's must not mimic.
    `covariates` holds the plain terms, if another term has taken the intercept's place.
    `response` is its owner, if it has one. A `unitless` part ignores the response's units.
    `caps` gives the bounds that are a modeller's choice, each with the way to lift it.
    A smooth takes a first look at its `stand_in`, or the residuals of what it is the `spread_of`.
    """

    name: str
    prefix: str
    link: Link
    typical: Typical
    reserved: Collection[str]
    terms: list[Expression] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    covariates: list[Term] = field(default_factory=list)
    stretch: Stretch = field(default_factory=Stretch)
    response: str = ""
    unitless: bool = False
    caps: Mapping[float, str] = field(default_factory=dict)
    stand_in: Callable[[], StandIn] | None = None
    spread_of: str = ""

    def add(self, term: Expression, written: str) -> None:
        self.terms.append(term)
        self.written.append(written)


@dataclass(frozen=True)
class Pooled:
    """A parameter under `pool`. `node` holds its value for each of the grid's levels."""

    parameter: str
    node: str
    grid: Grid
    covariates: tuple[Name, ...]


@dataclass
class Builder:
    """`table` has the rows that some response uses; `whole_table` has the dropped ones too.

    `own` has each response's rows. `prior_targets` are what the `prior` statements name, and
    `factors` the columns that some term takes by level.
    """

    table: Table
    whole_table: Table
    nodes: list[Node] = field(default_factory=list)
    encoders: list[Encoder] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    pools: list[Pooled] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    factors: list[Name] = field(default_factory=list)
    own: Mapping[str, OwnRows] = field(default_factory=dict)
    prior_targets: Sequence[str] = ()
    _names: set[str] = field(default_factory=set)
    _responses: tuple[str, ...] = ()
    _every_row: Table | None = None

    @contextmanager
    def among_rows_of(self, *responses: str) -> Iterator[None]:
        """Meanwhile, `table` counts only these responses' rows, and recipes are theirs."""
        before = self.table, self._responses, self._every_row
        self.table = self._every_row = self.table if self._every_row is None else self._every_row
        self._responses = ()
        if all(name in self.own for name in responses):
            wanted = np.any([self.own[name].used for name in responses], axis=0)
            weights = np.max([self.own[name].counts for name in responses], axis=0)
            self.table = replace(standing_in(self.table, wanted), weights=weights)
            self._responses = tuple(dict.fromkeys(responses))
        try:
            yield
        finally:
            self.table, self._responses, self._every_row = before

    def fresh(self, name: str) -> str:
        """A name that no node or data has yet."""
        unique, copies = name, 1
        while unique in self._names:
            copies += 1
            unique = f"{name}#{copies}"
        self._names.add(unique)
        return unique

    def add(self, kind: Callable[..., Node], name: str, /, *fields: Any, **named: Any) -> Ref:
        self.nodes.append(kind(self.fresh(name), *fields, **named))
        return Ref(self.nodes[-1].name)

    def parameter(
        self,
        labels: Report,
        priors: Prior | Sequence[Prior],
        near: Any,
        spread: Any = 0.5,
        name: str | None = None,
        reported: bool = True,
        kind: type[Parameter] = Parameter,
        **fields: Any,
    ) -> Ref:
        """A parameter; one prior, `near` or `spread` serves every element."""
        each = (priors,) * labels.size if isinstance(priors, Prior) else tuple(priors)
        near, spread = (
            np.broadcast_to(x, labels.shape).astype(float).ravel() for x in (near, spread)
        )
        report = labels if reported else None
        name = name or labels.quantity
        return self.add(kind, name, labels, each, near, spread, report=report, **fields)

    def derived(self, report: Report, value: Expression, **fields: Any) -> Ref:
        """A reported function of other nodes."""
        return self.add(Derived, report.quantity, value, report=report, **fields)

    def constant(self, name: str, value: Any) -> Data:
        return Data(self.fresh(name), np.asarray(value))

    def rows(
        self, name: str, recipe: Callable[[Table], np.ndarray], need: Need = Need.ALWAYS
    ) -> Data:
        """One array with a row for each row of the table."""
        return self.arrays(name, lambda table: {"": recipe(table)}, [""], need)[""]

    def arrays(
        self,
        name: str,
        recipe: Callable[[Table], Mapping[str, np.ndarray]],
        by_row: Collection[str],
        need: Need,
        for_each: Data | None = None,
    ) -> dict[str, Data]:
        """Several arrays from one recipe, of which those in `by_row` follow the table's rows."""
        data = {
            key: Data(self.fresh(f"{name}.{key}" if key else name), value, key in by_row)
            for key, value in recipe(self.table).items()
        }
        self.encoders.append(Encoder(recipe, data, need, self._responses, for_each=for_each))
        return data
