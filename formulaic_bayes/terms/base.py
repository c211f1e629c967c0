"""Terms that are more than columns of a design matrix, such as group effects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Self

from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.syntax.nodes import Name, Node
from formulaic_bayes.syntax.terms import Term
from formulaic_bayes.terms.builder import Builder, Need, Part


def columns_in(terms: Iterable[Sequence[Node]], table: Table) -> list[Name]:
    return [name for term in terms for node in term for name in variable_columns(node, table)]


class PredictorTerm(ABC):
    """A term of its own kind. `terms.monotonic` is the one to imitate.

    A subclass is built from its call and the table, once it is listed in `predictors.TERMS`. It
    names the `variables` that it reads, and reads them through `builder.rows` or `builder.arrays`,
    whose recipes run again on new data. Predictions, effects and saving need nothing more of it.

    The parts that one statement feeds are bound together, as are all terms with an equal `tie`.
    One that `precedes_coefficients` is bound a part at a time, and may move their default priors.
    `in_interaction` is the advice for someone who multiplies it by another term.
    """

    variables: Sequence[Node] = ()
    tie: Hashable | None = None
    replaces_intercept = False
    precedes_coefficients = False
    in_interaction = "For slopes that vary by group, write `(x | g)` or `(x | mm(...))`."

    def join(self, plain: Sequence[Term]) -> list[Term]:
        """Meet the part's plain terms, and return those that this term brings with it."""
        return []

    def factors(self) -> list[Name]:
        """The columns that effects and their plots must vary by level, though they be numbers."""
        return []

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        """The columns in which a gap makes a row unusable."""
        return [(name, Need.ALWAYS) for name in columns_in([self.variables], table)]

    @classmethod
    @abstractmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        """Add this term's nodes to the graph, and its contribution to each part."""

    @staticmethod  # noqa: B027 (most kinds have nothing left to do)
    def finish(builder: Builder, bound: Sequence[PredictorTerm], parts: Sequence[Part]) -> None:
        """Called once for a kind of term that needs all the others to be `bound` first."""
