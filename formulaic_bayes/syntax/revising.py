"""A formula changed by another, as R's `update` does."""

from __future__ import annotations

from collections.abc import Collection

from formulaic_bayes.errors import FormulaError
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    Dot,
    Node,
    PriorStatement,
    Program,
    Relation,
    Rule,
    operands,
)


def revise(
    program: Program, change: Program, responses: Collection[Node], families: Collection[str]
) -> str:
    """The text of the changed formula.

    A change to a response's statement replaces it, with `.` for what was on that side; the family
    stays unless another is named. A prior or a rule replaces its namesake. The rest is added.
    """
    lines = {at: str(statement) for at, statement in enumerate(program.statements)}
    added = []
    for new in change.statements:
        rivals = [at for at, old in enumerate(program.statements) if _replaces(new, old, responses)]
        if not rivals:
            added.append(str(new))
        elif not isinstance(new, Relation):
            lines[rivals[0]] = str(new)
        elif len(rivals) > 1:
            cause = "`.` could stand for any of several responses."
            raise FormulaError(cause, new.left.span, "Name the one to change.")
        else:
            old = program.statements[rivals[0]]
            assert isinstance(old, Relation)
            lines[rivals[0]] = _revised(old, new, families)
    return "\n".join([*lines.values(), *added])


def _replaces(new: Node, old: Node, responses: Collection[Node]) -> bool:
    match new, old:
        case PriorStatement(), PriorStatement():
            return new.target.value.replace(" ", "") == old.target.value.replace(" ", "")
        case Rule(), Rule():
            return new.signature.name == old.signature.name
        case Relation(operator="~"), Relation(operator="~"):
            outcome = operands(old.left, "|")[0]
            return outcome in responses and (
                bool(_dots(new.left)) or operands(new.left, "|")[0] == outcome
            )
    return False


def _revised(old: Relation, new: Relation, families: Collection[str]) -> str:
    def is_family(node: Node) -> bool:
        return isinstance(node, Call) and node.name in families

    signed = [("+", old.right)]
    if isinstance(old.right, Chain) and old.right.operators[0] in "+-":
        signed = [("+", old.right.operands[0]), *old.right.steps]
    terms = (
        " ".join(f"{sign} {node}" for sign, node in signed if not is_family(node)).removeprefix(
            "+ "
        )
        or "1"
    )
    leading, *rest = operands(new.right, "+", "-")
    only_leads = isinstance(leading, Dot) and not any(map(_dots, rest))
    right = _with_dots_as(new.right, terms if only_leads else f"({terms})")
    if not any(map(is_family, new.right.walk())):
        right = " + ".join([*(str(node) for _, node in signed if is_family(node)), right])
    outcome, *additions = operands(old.left, "|")
    left = _with_dots_as(new.left, str(outcome))
    if len(operands(new.left, "|")) == 1:
        left = " | ".join([left, *map(str, additions)])
    return f"{left} ~ {right}"


def _dots(node: Node) -> list[Dot]:
    return [each for each in node.walk() if isinstance(each, Dot)]


def _with_dots_as(node: Node, replacement: str) -> str:
    text = node.span.text
    for dot in reversed(_dots(node)):
        at = dot.span.start - node.span.start
        text = text[:at] + replacement + text[at + 1 :]
    return text
