"""A linear predictor, and the terms of it that are linear in some unknowns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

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
)
from formulaic_bayes.graph.nodes import Node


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
class Basis(Structured):
    """A matrix times weights whose prior scales are themselves unknown.

    `blocks` are the lengths of the runs of columns that the planner should treat jointly.
    For a large basis, `likely_scales`, curves by weights, come from a pilot fit that can stand for
    the scales. `likely_fit` is that fit's weights and a row's precision.
    """

    matrix: Data
    weights: Ref
    blocks: tuple[int, ...]
    likely_scales: np.ndarray | None = None
    likely_fit: tuple[np.ndarray, float] | None = None

    @property
    def by_row(self) -> Data:
        return self.matrix

    @property
    def expression(self) -> Expression:
        return Operation("@", (self.matrix, self.weights))


@dataclass(frozen=True, eq=False)
class Predictor(Node):
    """A sum of terms, one value a row. `location` and `unit` say what values are plausible."""

    terms: tuple[Expression, ...]
    location: float
    unit: float

    @property
    def definition(self) -> Expression:
        return Operation("+", self.terms)
