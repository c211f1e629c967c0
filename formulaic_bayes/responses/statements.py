"""Which `left ~ right` statements are responses, and which adjust a response's parameter."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, FormulaError, listing, suggest
from formulaic_bayes.families.base import Family, ResponseModel
from formulaic_bayes.responses.spellings import (
    our_parameter,
    plain_response,
    refuse_misspelt_family,
    refuse_summed_responses,
)
from formulaic_bayes.syntax.nodes import Call, Name, Node, Relation, operands
from formulaic_bayes.syntax.terms import INTERCEPT, Term, expand, written
from formulaic_bayes.terms.offset import is_offset


class FamilyReader(NamedTuple):
    """Reads a call that stands as a family. `binder` takes its statement, scope and prefix."""

    read: Callable[[Call], ResponseModel]
    binder: Callable[..., Any]


type Families = Mapping[str, FamilyReader]


@dataclass
class ResponseStatement:
    """`main` holds the main formula's terms, and `terms` those of each modelled parameter."""

    outcome: Node
    additions: tuple[Node, ...]
    family: ResponseModel
    reader: FamilyReader
    main: list[Term]
    terms: dict[str, list[Term]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.outcome.name if isinstance(self.outcome, Name) else str(self.outcome)

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.family.parts, *self.family.auxiliary_names)

    def sourced(self, parameter: str) -> list[tuple[Term, str]]:
        """Its terms, each with the statement that it is from: "" for the main formula."""
        main = self.main if parameter in self.family.parts else ()
        return [(term, "" if term in main else parameter) for term in self.terms[parameter]]


def classify(
    relations: list[Relation], table: Table, families: Families
) -> list[ResponseStatement]:
    """The responses, each with its part statements applied in written order."""
    found: dict[int, ResponseStatement] = {}
    # Statements that can only be responses go first, since they say which names are parameters.
    for certain in (True, False):
        for at, relation in enumerate(relations):
            left, added = relation.left, operands(relation.right, "+", "-")
            if not isinstance(left, Name) or any(_is_family(x, families) for x in added):
                is_response = certain
            else:
                is_response = not certain and left.name in table and not _owners(left, found)
            if is_response:
                found[at] = _response(relation, table, families)
    for at, relation in enumerate(relations):
        if at not in found:
            _apply_part_statement(relation, found, table)
    responses = [found[at] for at in sorted(found)]
    for at, response in enumerate(responses):
        if response.name in (earlier.name for earlier in responses[:at]):
            cause = f"`{response.name}` is the response of two statements."
            raise FormulaError(cause, response.outcome.span, "Join their terms in one.")
    return responses


def _is_family(node: Node, families: Families) -> bool:
    return isinstance(node, Call) and node.name in families


def _response(relation: Relation, table: Table, families: Families) -> ResponseStatement:
    outcome, *additions = operands(relation.left, "|")
    terms = expand(relation.right, table.columns_in)
    named = [term for term in terms if any(_is_family(node, families) for node in term)]
    for term in terms:
        refuse_misspelt_family(term, table)
    if len(named) > 1 or (named and len(named[0]) > 1):
        cause = "A response has one family, written as a term of its own."
        raise FormulaError(cause, named[-1][-1].span, "Write `y ~ family() + terms`.")
    node = named[0][0] if named else Call("gaussian", (), span=relation.span)
    assert isinstance(node, Call)
    family, main = families[node.name].read(node), [term for term in terms if term not in named]
    outcome, implied = plain_response(outcome, family, table)
    if isinstance(family, Family):
        family = family.for_response(outcome, table)
    listed = (*implied, *(each for addition in additions for each in operands(addition, "+")))
    if Convention.STRICT_INPUT.in_force:
        refuse_summed_responses(relation)
    response = ResponseStatement(outcome, listed, family, families[node.name], main)
    for part in family.parts:
        offsets_too = part in family.offset_parts
        response.terms[part] = [t for t in main if offsets_too or not any(map(is_offset, t))]
    return response


def _owners(
    left: Name, responses: dict[int, ResponseStatement]
) -> list[tuple[ResponseStatement, str]]:
    return [
        (response, parameter)
        for response in responses.values()
        for parameter in (*response.parameters, *response.family.collectives)
        if left.name in (parameter, f"{response.name}.{parameter}")
    ]


def _apply_part_statement(
    relation: Relation, responses: dict[int, ResponseStatement], table: Table
) -> None:
    left = relation.left
    assert isinstance(left, Name)
    owners = _owners(left, responses)
    if not owners:
        raise _unknown_left_side(left, list(responses.values()), table)
    spellings = " or ".join(f"`{response.name}.{part} ~ ...`" for response, part in owners)
    if left.name in table:
        raise FormulaError(
            f"`{left}` is both a parameter and a column.",
            left.span,
            f"For the parameter write {spellings}; for a second response, name its family: "
            f"`{left} ~ gaussian() + ...`.",
        )
    if len(owners) > 1:
        raise FormulaError(f"Several responses have a `{left}`.", left.span, f"Write {spellings}.")
    response, part = owners[0]
    parts = response.family.collectives.get(part, (part,))
    existing = {each: response.terms.get(each, [INTERCEPT]) for each in parts}
    # A removal must find its term in one of the parts, or be of an offset that never reached them.
    offsets = [term for term in response.main if any(map(is_offset, term))]
    expand(relation.right, table.columns_in, chain(offsets, *existing.values()))
    for each, terms in existing.items():
        _refuse_restating(relation, terms)
        response.terms[each] = expand(relation.right, table.columns_in, terms, lenient=True)
    if part in response.family.collectives:
        # Like the main formula, this statement makes one block of a group term over the parts.
        response.main += expand(relation.right, table.columns_in, [], lenient=True)


def _refuse_restating(relation: Relation, existing: list[Term]) -> None:
    """In brms `hu ~ 1` or `hu ~ x` lists all of a part's terms; here it would keep the others."""
    listed = [str(node) for node in operands(relation.right, "+")]
    present = [written(term) for term in existing if term]
    others = [term for term in present if term not in listed]
    restates = listed == ["1"] or len(others) < len(present)
    if Convention.STRICT_INPUT.in_force and restates and others and "." not in listed:
        left, added = relation.left, [x for x in listed if x not in (*present, "1")]
        raise FormulaError(
            f"A statement adds to the terms that `{left}` has, so it would keep {listing(others)}.",
            relation.right.span,
            f"To drop them, write `{left} ~ {' - '.join([' + '.join(['.', *added]), *others])}`; "
            f"to keep them, `{left} ~ . + {relation.right}`.",
        )


def _unknown_left_side(left: Name, responses: list[ResponseStatement], table: Table) -> Exception:
    parameters = [parameter for response in responses for parameter in response.parameters]
    if translation := our_parameter(left.name, parameters):
        ours, direction = translation
        cause = f"The part that other packages call `{left.name}` is `{ours}` here."
        remedy = f"Write `{ours} ~ ...`. {direction}"
        if any(ours in response.family.parts for response in responses):
            remedy += f" It starts with the main formula's terms; `{ours} ~ . - x` removes one."
        return FormulaError(cause, left.span, remedy)
    cause = f"There is no column {'or parameter ' if parameters else ''}`{left.name}`."
    return DataError(cause, left.span, suggest(left.name, [*parameters, *table.frame], "names"))
