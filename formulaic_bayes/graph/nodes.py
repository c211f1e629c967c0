"""The kinds of node, and the graph that holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from formulaic_bayes.errors import Error, UsageError
from formulaic_bayes.graph.expressions import (
    Attribute,
    Data,
    Expression,
    Index,
    Method,
    Operation,
    Ref,
    Structured,
    call,
    leaves,
)
from formulaic_bayes.graph.labels import Labels, Report
from formulaic_bayes.graph.priors import INF, Joint, Prior


class Doubt(NamedTuple):
    """A check of a fit: `judge` says why it cannot be trusted, or returns "".

    It is given its node's draws. If it `reads_scores`, it is given instead the log likelihood's
    derivative, row by row, with respect to the predictor that the node enters.
    """

    judge: Callable[[np.ndarray], str]
    reads_scores: bool = False


@dataclass(frozen=True, eq=False)
class Node:
    """`equation` is the node's line in the printed model, if it has one."""

    name: str
    report: Report | None = field(default=None, kw_only=True)
    equation: str = field(default="", kw_only=True)
    doubt: Doubt | None = field(default=None, kw_only=True)

    @property
    def definition(self) -> Expression:
        return None


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    """Unknowns with a prior each, within bounds.

    `labels` names the elements for `prior` statements, whether or not results report them.
    `near` is a plausible value and `spread` a plausible distance from it, in unconstrained
    coordinates; the planner may replace `spread` by a matrix. Neither changes the posterior.
    With `centre`, the first element's prior applies to `value[0] + centre @ value[1:]`.
    `needs_prior` holds, by element, the error to raise unless the user gives a proper prior.
    `scales` are the sds of the elements whose prior `is_scaled`. `is_standardised` marks random
    effects in their standard form, whose prior is meant to hold them in.
    """

    labels: Report
    priors: tuple[Prior, ...]
    near: np.ndarray
    spread: np.ndarray
    bounds: tuple[float, float] = (-INF, INF)
    centre: np.ndarray | None = None
    joint: Joint | None = None
    needs_prior: Mapping[int, Error] = field(default_factory=dict)
    scales: Expression = None
    is_standardised: bool = False
    # Whether the default priors are for the values less a shift, which the draws do not keep.
    is_shifted: ClassVar[bool] = False

    @property
    def definition(self) -> Expression:
        return self.scales

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero([prior.name != "fixed" for prior in self.priors])

    def refuse_impossible(self, given: np.ndarray) -> None:
        """`given` has NaN for each element that is left to its prior."""
        if ((given < self.bounds[0]) | (given > self.bounds[1])).any():
            remedy = f"It lies between {self.bounds[0]:g} and {self.bounds[1]:g}."
            raise UsageError(f"`{self.labels.quantity}` cannot take this value.", remedy=remedy)


@dataclass(frozen=True, eq=False)
class Derived(Node):
    """A function of other nodes.

    `invert` lets `simulate` set it: given the values that the user set, by node and with NaN for
    the rest, it returns values for the parameters beneath.
    """

    value: Expression
    invert: Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]] | None = None

    @property
    def definition(self) -> Expression:
        return self.value


@dataclass(frozen=True, eq=False)
class BlockPrior(Structured):
    """A block's distribution: a `kernel` that makes a `terms.groups.effects.Effects`, and facts.

    `memory` is how many earlier levels an effect depends on, so the precision is banded, or at 0
    is by level. `may_explode` says that a process need not be stationary. `is_normal` says that
    what reaches the predictors is normal, and `is_student` that a level's innovations share a
    random scale.
    """

    kernel: Expression
    _: KW_ONLY
    memory: int = 0
    may_explode: bool = False
    is_normal: bool = True
    is_student: bool = False
    in_plain_numpyro: Expression = None

    @property
    def expression(self) -> Expression:
        return self.kernel

    @property
    def ordinary(self) -> Expression:
        return self.in_plain_numpyro


@dataclass(frozen=True, eq=False)
class Latent(Node):
    """A block of unknowns whose distribution depends on parameters.

    These are effects, levels by terms, unless the block `is_weights`: a vector that multiplies a
    basis, and is the same for every table. `fitted` gives each level's place among the fitted
    levels, or -1 for a new one. `coordinates`, set by the planner, reparameterizes the block. One
    that can take further levels lists its arrays `by_level`, in which zeros describe such a level.
    """

    distribution: BlockPrior
    fitted: Data
    coordinates: Expression = None
    by_level: tuple[Data, ...] = ()
    is_weights: bool = False

    @property
    def definition(self) -> Expression:
        return self.coordinates or self.distribution

    @property
    def memory(self) -> int:
        return self.distribution.memory

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.fitted.value), *(self.report.shape[1:] if self.report else ())

    @property
    def grouping(self) -> str:
        return self.report.quantity.removesuffix(".effect") if self.report else ""

    @property
    def is_personal(self) -> bool:
        """Whether each row of any table is a new level. Such effects are not kept."""
        return self.fitted.by_row


@dataclass(frozen=True, eq=False)
class Fixed(Structured):
    """A design matrix times coefficients. `root` is R in the matrix's QR decomposition.

    Each row counts as often as `counts` says.
    """

    matrix: Data
    coefficients: Ref
    root: np.ndarray
    counts: np.ndarray

    @property
    def expression(self) -> Expression:
        return Operation("@", (self.matrix, self.coefficients))


@dataclass(frozen=True, eq=False)
class Varying(Structured):
    """Some terms of a latent block, from `first` on, carried to the rows that are members."""

    effects: Ref
    index: Data
    weights: Data | None
    columns: Data | None
    first: int

    @property
    def width(self) -> int:
        return 1 if self.columns is None else self.columns.value.shape[1]

    @property
    def by_row(self) -> Data:
        return self.index

    def membership(self, levels: int) -> sparse.csr_array:
        """Membership weights, rows by levels."""
        index = self.index.value.reshape(len(self.index.value), -1)
        weights = np.ones(index.shape) if self.weights is None else self.weights.value
        rows, places = np.nonzero(weights)
        cells = (weights[rows, places], (rows, index[rows, places]))
        return sparse.csr_array(cells, shape=(len(index), levels))

    def designs(self, levels: int) -> list[sparse.csr_array]:
        """Each term's design matrix, rows by levels."""
        members = self.membership(levels)
        if self.columns is None:
            return [members]
        return [sparse.csr_array(members * each[:, None]) for each in self.columns.value.T]

    @property
    def loading(self) -> Expression:
        return call(
            "terms.groups.effects.Loading",
            self.index,
            weights=self.weights,
            columns=self.columns,
            first=self.first or None,
        )

    @property
    def expression(self) -> Expression:
        return call("terms.groups.effects.to_rows", self.effects, self.loading)

    @property
    def ordinary(self) -> Expression:
        def of_term(at: int) -> Expression:
            values: Expression = Index(self.effects, (self.index, self.first + at))
            if self.weights:
                values = Method(Operation("*", (values, self.weights)), "sum", (1,))
            if self.columns:
                values = Operation("*", (values, Index(Attribute(self.columns, "T"), at)))
            return values

        return Operation("+", tuple(map(of_term, range(self.width))))


@dataclass(frozen=True, eq=False)
class Predictor(Node):
    """A sum of terms, one value a row. `location` and `unit` say what values are plausible."""

    terms: tuple[Expression, ...]
    location: float
    unit: float

    @property
    def definition(self) -> Expression:
        return Operation("+", self.terms)


class Unit(Enum):
    """The sets of rows that are independent of one another, given the unknowns that are kept."""

    ROW = "a row, given its group effects"
    RUN = "a trial, given the subject's parameters and earlier trials"
    PERSON = "a person, with the trait integrated out"


@dataclass(frozen=True, eq=False)
class Likelihood(Node):
    """A distribution for the `observed` values, which are independent from `unit` to unit.

    `unit_of_row` numbers the units where one spans several rows. Each row's log density is
    multiplied by the product of the `weights`, be they counts, a user's weights, or masks of
    missing, held-out and padded rows. `noise_of` names a likelihood whose random numbers this
    one's simulations share.
    """

    distribution: Expression
    observed: Data
    unit: Unit
    _: KW_ONLY
    unit_of_row: Data | None = None
    weights: tuple[Data, ...] = ()
    noise_of: str = ""

    @property
    def weighted_distribution(self) -> Expression:
        if not self.weights:
            return self.distribution
        weights = Operation("*", self.weights)
        return call("families.distribution.Weighted", self.distribution, weights)

    @property
    def definition(self) -> Expression:
        return (self.weighted_distribution, self.observed)

    @property
    def row_weights(self) -> np.ndarray:
        ones = np.ones(self.observed.value.shape[-1])
        return np.prod([ones, *(each.value for each in self.weights)], axis=0)

    def weighted_by(self, weights: Data) -> Likelihood:
        return replace(self, weights=(*self.weights, weights))


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which results report them, and the planner's remarks.

    `padding` has the lengths to which the sampler should extend some of the data, and
    `metropolis` the parameters that take independence Metropolis steps. With `in_plain_numpyro`,
    each `Structured` is emitted in its `ordinary` spelling.
    """

    nodes: tuple[Node, ...]
    remarks: tuple[str, ...] = ()
    padding: Mapping[str, int] = field(default_factory=dict)
    metropolis: tuple[str, ...] = ()
    in_plain_numpyro: bool = False

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def of_kind[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @property
    def effects(self) -> list[Latent]:
        """The blocks whose levels are groups, steps or persons, so may be new, zero or averaged."""
        return [node for node in self.of_kind(Latent) if not node.is_weights]

    @property
    def unknowns(self) -> list[Node]:
        """The nodes whose draws settle all the others, but for persons' traits."""
        blocks = [node for node in self.of_kind(Latent) if not node.is_personal]
        return [*self.of_kind(Parameter), *blocks]

    @property
    def units(self) -> set[Unit]:
        return {node.unit for node in self.of_kind(Likelihood)}

    @property
    def reported(self) -> list[Node]:
        personal = [node for node in self.of_kind(Latent) if node.is_personal]
        return [node for node in self.nodes if node.report and node not in personal]

    @property
    def stored(self) -> list[str]:
        """The nodes whose values are kept: those reported, and the parameters beneath them."""
        kept = {*self.reported, *self.of_kind(Parameter)}
        return [node.name for node in self.nodes if node in kept]

    def with_nodes(self, nodes: Iterable[Node], *remarks: str) -> Graph:
        """A graph in which these nodes replace their namesakes, or else are added."""
        merged = self._by_name | {node.name: node for node in nodes}
        return replace(self, nodes=tuple(merged.values()), remarks=(*self.remarks, *remarks))

    def weighted_by(self, weights: Data) -> Graph:
        """A graph in which each row counts this many times as much, in every likelihood."""
        return self.with_nodes(node.weighted_by(weights) for node in self.of_kind(Likelihood))

    def without(self, names: Iterable[str]) -> Graph:
        """A graph that lacks these nodes, and all that depend on them."""
        gone = set(names)
        for node in self.in_dependency_order():
            if any(parent.name in gone for parent in self.parents(node)):
                gone.add(node.name)
        return replace(self, nodes=tuple(node for node in self.nodes if node.name not in gone))

    def beneath(self, nodes: Iterable[Node]) -> Graph:
        """A graph of just these nodes and those that they depend on."""
        kept = set(self.in_dependency_order(nodes))
        return replace(self, nodes=tuple(node for node in self.nodes if node in kept))

    def in_dependency_order(self, ends: Iterable[Node] | None = None) -> list[Node]:
        done: dict[str, Node] = {}

        def visit(node: Node) -> None:
            if node.name not in done:
                for parent in self.parents(node):
                    visit(parent)
                done[node.name] = node

        for node in (*self.of_kind(Parameter), *self.nodes) if ends is None else ends:
            visit(node)
        return list(done.values())

    def parents(self, node: Node) -> Iterator[Node]:
        return (self[leaf.name] for leaf in leaves(node.definition) if isinstance(leaf, Ref))

    @cached_property
    def data(self) -> dict[str, Data]:
        found = leaves(tuple(node.definition for node in self.nodes))
        fitted = [node.fitted for node in self.of_kind(Latent)]
        return {leaf.name: leaf for leaf in (*found, *fitted) if isinstance(leaf, Data)}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The data's values, in a dict that the caller may change."""
        return {name: each.value for name, each in self.data.items()}

    @cached_property
    def population_labels(self) -> Labels:
        return self._labels(per_unit=False)

    @cached_property
    def all_labels(self) -> Labels:
        return Labels([*self.population_labels.entries, *self._labels(per_unit=True).entries])

    def _labels(self, per_unit: bool) -> Labels:
        return Labels(
            entry
            for node in self.reported
            if node.report and node.report.per_unit == per_unit
            for entry in node.report.entries(node.name)
        )

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def __str__(self) -> str:
        lines = [
            ("data", _sized(data.name, data.value.shape), "by row" if data.by_row else "")
            for data in self.data.values()
        ]
        for node in self.in_dependency_order():
            report = node.labels if isinstance(node, Parameter) else node.report
            plates = [f"{plate.name}={len(plate)}" for plate in report.plates] if report else []
            lines.append((type(node).__name__.lower(), _sized(node.name, plates), _relation(node)))
        return "\n".join(f"{kind:<11}{name} {rest}".rstrip() for kind, name, rest in lines)

    __repr__ = __str__


def _sized(name: str, sizes: Iterable[object]) -> str:
    shown = ", ".join(map(str, sizes))
    return f"{name}[{shown}]" if shown else name


def _relation(node: Node) -> str:
    match node:
        case Parameter():
            return f"~ {', '.join(dict.fromkeys(prior.name for prior in node.priors))}"
        case Latent() | Likelihood():
            return f"~ {node.distribution}"
    return f"= {node.definition}"
