"""Design matrices: formulae picks a full-rank coding, and each column is a product of factors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, Numeric, learn
from formulaic_bayes.syntax.nodes import Name, Node
from formulaic_bayes.syntax.terms import Term, written

_MOST_CROSSED_FACTORS = 8


@dataclass(frozen=True)
class Column:
    """The product, over a term's factors, of one level's indicator or one basis column."""

    term: Term
    picks: tuple[tuple[Node, int], ...]


@dataclass(frozen=True)
class Design:
    variables: dict[Node, Numeric | Factor]
    columns: tuple[Column, ...]

    @classmethod
    def learn(cls, terms: Iterable[Term], table: Table) -> Design:
        terms = list(terms)
        nodes = dict.fromkeys(node for term in terms for node in term)
        variables = {node: learn(node, table) for node in nodes}
        columns: list[Column] = []
        for term, choices in _codings(terms, variables):
            width = len(columns) + math.prod(map(len, choices.values()))
            remedy = "For a column with many levels, use a group term such as `(1 | g)`."
            span = term[0].span if term else None
            limits.enforce(width, limits.DESIGN_COLUMNS, "design columns", remedy, span)
            limits.enforce(width * len(table), limits.DESIGN_CELLS, "design cells", remedy, span)
            for picks in product(*choices.values()):
                columns.append(Column(term, tuple(zip(choices, picks, strict=True))))
        return cls(variables, tuple(columns))

    @property
    def has_intercept(self) -> bool:
        return bool(self.columns) and not self.columns[0].term

    def __call__(self, table: Table) -> np.ndarray:
        values = {node: variable(table) for node, variable in self.variables.items()}
        matrix = np.ones((len(self.columns), len(table)))
        for cells, column in zip(matrix, self.columns, strict=True):
            for node, pick in column.picks:
                is_factor = isinstance(self.variables[node], Factor)
                cells *= values[node] == pick if is_factor else values[node][:, pick]
        return matrix.T

    def names(self, reserved: Collection[str] = ()) -> list[tuple[str, str]]:
        """Each column's term and label, as in `health` and `health[poor]`.

        A column whose name is reserved, or reads like another term, goes in backticks.
        """
        plain = self._names(reserved, quote_odd=False)
        repeated = Counter(label for _, label in plain)
        quoted = self._names(reserved, quote_odd=True)
        return [quoted[at] if repeated[each[1]] > 1 else each for at, each in enumerate(plain)]

    def _names(self, reserved: Collection[str], quote_odd: bool) -> list[tuple[str, str]]:
        def stem(node: Node) -> str:
            shown = self.variables[node].node
            if not isinstance(shown, Name):
                return str(shown)
            if shown.name in reserved or shown.name == "Intercept":
                return f"`{shown.name}`"
            return str(shown) if quote_odd else shown.name

        def term_and_label(column: Column) -> tuple[str, str]:
            parts = (stem(node) + self.variables[node].suffix(at) for node, at in column.picks)
            return ":".join(map(stem, column.term)) or "Intercept", ":".join(parts) or "Intercept"

        return list(map(term_and_label, self.columns))


def _contrasts(factors_by_term: dict[str, list[str]]) -> dict[str, list[dict[str, bool]]]:
    """Importing formulae is slow, and a lone term without factors has only one coding."""
    if list(factors_by_term.values()) == [[]]:
        return {name: [{}] for name in factors_by_term}
    from formulae.contrasts import pick_contrasts

    return pick_contrasts(factors_by_term)


def _codings(
    terms: list[Term], variables: dict[Node, Numeric | Factor]
) -> Iterator[tuple[Term, dict[Node, range]]]:
    """Each term's blocks of columns, as the levels or basis columns that each factor supplies.

    Terms can be redundant with one another only if they share their numeric factors. Among those,
    a factor drops its reference level where earlier terms already span it.
    """
    by_name = {str(node): node for node in variables}
    alike: dict[frozenset[Node], dict[str, list[str]]] = {}
    for term in terms:
        factors = [str(node) for node in term if isinstance(variables[node], Factor)]
        if factors:
            what, remedy = "factors in one interaction", "Cross fewer factors."
            limits.enforce(len(factors), _MOST_CROSSED_FACTORS, what, remedy, term[0].span)
        numeric = frozenset(node for node in term if isinstance(variables[node], Numeric))
        alike.setdefault(numeric, {})[written(term)] = factors
    chosen = {name: each for group in alike.values() for name, each in _contrasts(group).items()}
    for term in terms:
        for coding in chosen[written(term)]:
            keeps_reference = {by_name[name]: full for name, full in coding.items()}
            choices = {}
            for node in term:
                variable = variables[node]
                if isinstance(variable, Numeric):
                    choices[node] = range(variable.width)
                elif node in keeps_reference:
                    choices[node] = range(0 if keeps_reference[node] else 1, len(variable.levels))
            yield term, choices
