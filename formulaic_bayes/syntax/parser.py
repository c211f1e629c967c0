"""Formula text to a syntax tree."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput
from lark.lark import PostLex
from lark.tree import Meta

from formulaic_bayes import limits
from formulaic_bayes.errors import FormulaError, Span, UsageError
from formulaic_bayes.syntax import nodes
from formulaic_bayes.syntax.mistakes import explain

_CONTINUING = {
    "TILDE", "MEASURES", "COVARIES", "ASSIGN", "UPDATE", "BAR", "COMPARE",
    "PLUS", "MINUS", "STAR", "SLASH", "COLON", "POWER",
}  # fmt: skip
_CHAINS = {"expression", "comparison", "sum", "product", "interaction", "power"}


def parse(text: str) -> nodes.Program:
    """The statements of a formula."""
    program = _parse(text, "program")
    if not program.statements:
        raise FormulaError("The formula is empty.", remedy="Write one such as `y ~ x`.")
    return program


def parse_expression(text: str) -> nodes.Node:
    return _parse(text, "hypothesis")


def grammar() -> str:
    """The grammar: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "grammar" if (package / "grammar").is_dir() else package.parent / "grammar"
    return (folder / "formula.lark").read_text(encoding="utf-8")


def _parse(text: str, start: str) -> Any:
    if not isinstance(text, str):
        raise UsageError(f"A formula is text, not {type(text).__name__}.", remedy="Quote it.")
    limits.enforce(
        len(text),
        limits.FORMULA_CHARACTERS,
        "characters in the formula",
        "Write runs of columns as ranges, such as `x1..x900`.",
    )
    try:
        tree = _lark().parse(text, start=start)
    except UnexpectedInput as mistake:
        raise explain(mistake, text) from None
    _check_nesting(tree)
    return _node(tree, text)


@cache
def _lark() -> Lark:
    return Lark(
        grammar(),
        parser="lalr",
        start=["program", "hypothesis"],
        propagate_positions=True,
        postlex=_JoinLines(),
    )


def _check_nesting(tree: Tree) -> None:
    """Every later stage recurses over the tree, so its depth is bounded here, without recursing."""
    layer, depth = [tree], 0
    while layer := [child for node in layer for child in node.children if isinstance(child, Tree)]:
        depth += 1
    limits.enforce(depth, limits.NESTING, "levels of nesting", "Compute part of it as a column.")


class _JoinLines(PostLex):
    """Drops a line end inside brackets or after an operator."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth, last = 0, ""
        for token in stream:
            depth += (token.type in ("_LPAR", "_LSQB")) - (token.type in ("_RPAR", "_RSQB"))
            if token.type != "_NEWLINE" or not (depth or last in _CONTINUING):
                last = token.type
                yield token


def _node(tree: Tree, source: str) -> nodes.Node:
    """The node for one of the grammar's rules. Its parts are nodes and tokens."""
    parts: list[Any] = [_node(x, source) if isinstance(x, Tree) else x for x in tree.children]
    span = _span(tree.meta, source)
    match tree.data, parts:
        case "program", statements:
            return nodes.Program(tuple(statements), span=span)
        case "hypothesis", [expression]:
            return expression
        case "relation", [left, operator, right]:
            return nodes.Relation(left, str(operator), right, span=span)
        case "prior", [target, operator, value]:
            return nodes.PriorStatement(_target(target, source), str(operator), value, span=span)
        case "rule", [signature, *steps]:
            return _check_size(nodes.Rule(signature, tuple(steps), span=span))
        case "param", [name, *bounds]:
            return nodes.Param(_name(name, source), *_bounds(bounds, source), span=span)
        case "state", [place, _, value]:
            return nodes.Assignment("state", place, "=", value, span=span)
        case "let", [name, _, value]:
            return nodes.Assignment("let", _name(name, source), "=", value, span=span)
        case "update", [place, operator, value]:
            return nodes.Assignment("", place, str(operator), value, span=span)
        case "choose", [probabilities]:
            return nodes.Choose(probabilities, span=span)
        case rule, _ if rule in _CHAINS:
            operators = tuple("^" if token == "**" else str(token) for token in parts[1::2])
            return nodes.Chain(operators, tuple(parts[::2]), span=span)
        case "unary", [operator, operand]:
            return nodes.Unary(str(operator), operand, span=span)
        case "name", [name]:
            return _name(name, source)
        case "number", [digits]:
            if math.isinf(float(digits)):
                remedy = "Use a smaller one, or write `inf` for no bound."
                raise FormulaError("This number is too large to hold.", span, remedy)
            return nodes.Number(float(digits), span=span)
        case "text", [quoted]:
            return nodes.Text(quoted[1:-1], span=span)
        case "dot", _:
            return nodes.Dot(span=span)
        case "column_range", [first, last]:
            return nodes.ColumnRange(first, last, span=span)
        case "parenthesised", [inner]:
            return nodes.Parenthesised(inner, span=span)
        case "sequence", items:
            return nodes.Sequence(tuple(items), span=span)
        case "call", [name, *arguments]:
            return nodes.Call(str(name), tuple(arguments), span=span)
        case "index", [name, *arguments]:
            return nodes.Index(str(name), tuple(arguments), span=span)
        case "keyword", [name, _, value]:
            return nodes.Keyword(str(name), value, span=span)
    raise AssertionError(f"The grammar's rule `{tree.data}` has no node.")


def _span(place: Meta | Token, source: str) -> Span:
    return Span(source, getattr(place, "start_pos", 0), getattr(place, "end_pos", 0))


def _name(token: Token, source: str) -> nodes.Name:
    return nodes.Name(token.strip("`"), span=_span(token, source))


def _target(token: Token, source: str) -> nodes.Text:
    label = token.removeprefix("prior").strip()
    end = _span(token, source).start + len(token.rstrip())
    return nodes.Text(label, span=Span(source, end - len(label), end))


def _bounds(parts: list[Any], source: str) -> tuple[nodes.Node | None, nodes.Node | None]:
    """The lower and the upper, from nothing, from `> 0` or from `in (0, 1)`."""
    first, second = parts or (None, None)
    if not isinstance(first, Token):
        return first, second
    if first[0] not in "<>":
        remedy = "Write `param name > 0`, `param name < 0` or `param name in (0, 1)`."
        raise FormulaError(f"`{first}` is not a bound.", _span(first, source), remedy)
    return (second, None) if first[0] == ">" else (None, second)


def _check_size(rule: nodes.Rule) -> nodes.Rule:
    count, what = sum(isinstance(x, nodes.Param) for x in rule.steps), "parameters in a rule"
    remedy = "Fix some at their values."
    limits.enforce(count, limits.RULE_PARAMETERS, what, remedy, rule.signature.span)
    for step in rule.steps:
        # Its arithmetic becomes Python, in which a long sum is a deep tree.
        size, what = sum(1 for _ in step.walk()), "pieces in one statement of a rule"
        limits.enforce(size, limits.RULE_STEP, what, "Split it with `let`.", step.span)
    return rule
