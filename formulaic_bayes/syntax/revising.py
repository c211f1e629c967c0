"""A formula changed by another, as R's `update` does."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import compress
from typing import TypeGuard

from formulaic_bayes.errors import AbsentTermError, FormulaError
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    Dot,
    Name,
    Node,
    Number,
    PriorStatement,
    Program,
    Relation,
    Rule,
    Unary,
    operands,
)
from formulaic_bayes.syntax.parser import parse


def revise(
    program: Program, change: Program, parameters: Collection[str], families: Collection[str]
) -> str:
    """The text of the changed formula; `parameters` are the names that part statements may have.

    A statement about a response replaces it, with `.` for what was on that side; the family stays
    unless another is named. A prior, a rule, or a part statement without `.` replaces its
    namesakes. The rest is added.
    """

    def is_response(node: Node) -> TypeGuard[Relation]:
        if not isinstance(node, Relation) or node.operator != "~":
            return False
        return not (isinstance(node.left, Name) and node.left.name in parameters)

    lines = {old: str(old) for old in program.statements}
    traits = list(dict.fromkeys(x.left for x in program.of_kind(Relation) if x.operator == "=~"))
    if len(traits) == 1 and not any(map(is_response, lines)):
        # A lone trait's regression stands for the response, even before it has any terms.
        implied = Relation(traits[0], "~", Number(1, span=traits[0].span), span=traits[0].span)
        lines[implied] = ""
    added = []
    for new in change.statements:
        if is_response(new) and (
            old := _response_meant(new, list(filter(is_response, lines)), traits)
        ):
            lines[old] = _revised(old, new, families)
        else:
            lines = {old: line for old, line in lines.items() if not _supersedes(new, old)}
            added.append(str(new))
    return "\n".join(filter(None, [*lines.values(), *added]))


def built[Built](formula: str, earlier: Program, build: Callable[[str], Built]) -> Built:
    """Build a revised formula, less any earlier removal that now has nothing to remove."""
    relations = parse(formula).of_kind(Relation)
    inherited = [
        x in earlier.statements and x not in relations[:n] for n, x in enumerate(relations)
    ]
    while True:
        try:
            return build(formula)
        except AbsentTermError as absent:
            for old in compress(parse(formula).of_kind(Relation), inherited):
                kept = [step for step in _signed(old.right) if step[1].span != absent.span]
                if len(kept) < len(_signed(old.right)):
                    span = old.right.span
                    formula = formula[: span.start] + (_joined(kept) or ".") + formula[span.end :]
                    break
            else:
                raise


def _response_meant(
    new: Relation, responses: list[Relation], traits: list[Node]
) -> Relation | None:
    is_another_trait = new.left in traits and responses and responses[0].left != new.left
    if len(responses) == 1 and not is_another_trait:
        return responses[0]
    if _dots(new.left):
        cause = "`.` could stand for any of several responses."
        raise FormulaError(cause, new.left.span, "Name the one to change.")
    return next((old for old in responses if _outcome(old) == _outcome(new)), None)


def _outcome(relation: Relation) -> Node:
    return operands(relation.left, "|")[0]


def _supersedes(new: Node, old: Node) -> bool:
    match new, old:
        case PriorStatement(), PriorStatement():
            return new.target.value.replace(" ", "") == old.target.value.replace(" ", "")
        case Rule(), Rule():
            return new.signature.name == old.signature.name
        case Relation(), Relation():
            return (new.left, new.operator) == (old.left, old.operator) and not _dots(new.right)
    return False


def _revised(old: Relation, new: Relation, families: Collection[str]) -> str:
    def is_family(node: Node) -> bool:
        return isinstance(node, Call) and node.name in families

    family = _joined([step for step in _signed(old.right) if is_family(step[1])])
    terms = _joined([step for step in _signed(old.right) if not is_family(step[1])]) or "1"
    leading, *rest = operands(new.right, "+", "-")
    only_leads = isinstance(leading, Dot) and not any(map(_dots, rest))
    right = _with_dots_as(new.right, terms if only_leads else f"({terms})")
    removes_family = any(sign == "-" and is_family(node) for sign, node in _signed(new.right))
    if family and (removes_family or not any(map(is_family, new.right.walk()))):
        right = f"{family} + {right}"
    outcome, *additions = operands(old.left, "|")
    left = _with_dots_as(new.left, str(outcome))
    if isinstance(new.left, Dot) or new.left == outcome:
        left = " | ".join([left, *map(str, additions)])
    return f"{left} ~ {right}"


def _signed(node: Node) -> list[tuple[str, Node]]:
    """A sum's operands, each with its sign."""
    match node:
        case Chain(("+" | "-", *_), (first, *_)):
            return [*_signed(first), *node.steps]
        case Unary(sign, operand):
            return [(sign, operand)]
    return [("+", node)]


def _joined(signed: list[tuple[str, Node]]) -> str:
    return " ".join(f"{sign} {node}" for sign, node in signed).removeprefix("+ ")


def _dots(node: Node) -> list[Dot]:
    return [each for each in node.walk() if isinstance(each, Dot)]


def _with_dots_as(node: Node, replacement: str) -> str:
    text = node.span.text
    for dot in reversed(_dots(node)):
        at = dot.span.start - node.span.start
        text = text[:at] + replacement + text[at + 1 :]
    return text
