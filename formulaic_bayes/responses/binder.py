"""What every kind of statement offers the binding loop, and what it may ask of the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

from formulaic_bayes.data.table import Table
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.statements import FamilyReader, ResponseStatement
from formulaic_bayes.syntax.nodes import Name, Node, Program, Relation
from formulaic_bayes.syntax.terms import Term
from formulaic_bayes.terms.builder import Builder, Need, OwnRows, Part
from formulaic_bayes.terms.predictors import Terms, Unknown


class Binder(ABC):
    """Binds statements in two steps, because their parts may share terms with others'.

    `rows` are those that it has a likelihood for. One that builds on others' responses closes at
    a later `stage`.
    """

    rows: OwnRows | None = None
    stage = 0

    def shared(self, table: Table) -> list[tuple[Name, Need]]:
        """The columns without which a row is of no use to any statement."""
        return []

    def open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        """Read the data, and return the parts that need a linear predictor."""
        return []

    @abstractmethod
    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> Sequence[Response]:
        """Add the remaining nodes, given each part's predictor, and return any new responses."""


class Layout:
    """How a user's table becomes the model's rows, and back. By default they are the same."""

    def read(self, table: Table, needed: list[Name]) -> Table:
        return table

    def as_given(self, table: Table, given: Table, changed: Collection[str]) -> Table:
        return table

    def has_answers(self, table: Table) -> bool:
        return True


class Scope:
    """What the statements of one program can see. Each reader of statements may add to it.

    `table` has the model's rows, under the `layout`. `families` are the calls that may stand as a
    family, and `unknowns` the names that are latent and yet may be terms. `ties` has the owners of
    each tied term.
    """

    def __init__(self, program: Program, table: Table) -> None:
        self.program, self.table, self.layout = program, table, Layout()
        self.unread = program.of_kind(Relation)
        self.families: dict[str, FamilyReader] = {}
        self.unknowns: dict[Name, Unknown] = {}
        self.ties: dict[Hashable, set[str]] = defaultdict(set)

    def take(self, operator: str, left: Node | None = None) -> list[Relation]:
        """The unread statements with this operator and, if it is given, this left side."""
        unread, self.unread, taken = self.unread, [], list[Relation]()
        for each in unread:
            is_wanted = each.operator == operator and left in (None, each.left)
            (taken if is_wanted else self.unread).append(each)
        return taken

    def read_parts(self, statement: ResponseStatement) -> dict[str, Terms]:
        return {x: self.read_terms(statement.name, statement.sourced(x)) for x in statement.terms}

    def read_terms(self, owner: str, terms: Sequence[tuple[Term, str]]) -> Terms:
        """One part's terms. Each comes with the name of the owner's statement that it is from."""
        keyed = [(term, (owner, statement)) for term, statement in terms]
        found = Terms.read(keyed, self.table, self.unknowns, self.families)
        for _, term in found.special:
            if term.tie:
                self.ties[term.tie].add(owner)
        return found
