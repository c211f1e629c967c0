"""Formula text to a syntax tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, v_args
from lark.exceptions import VisitError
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
# The grammar's rules whose parts are a node's fields, in order.
_PLAIN_RULES: dict[str, Callable[..., nodes.Node]] = {
    "relation": nodes.Relation,
    "choose": nodes.Choose,
    "unary": nodes.Unary,
    "column_range": nodes.ColumnRange,
    "parenthesised": nodes.Parenthesised,
}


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
    try:
        return _ToNodes(text).transform(tree)
    except VisitError as wrapped:
        raise wrapped.orig_exc from None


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


@v_args(meta=True)
class _ToNodes(Transformer):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source

    def _span(self, place: Meta | Token) -> Span:
        return Span(self._source, getattr(place, "start_pos", 0), getattr(place, "end_pos", 0))

    def _name(self, token: Token) -> nodes.Name:
        return nodes.Name(token.strip("`"), span=self._span(token))

    def __default__(self, rule: str, parts: list[Any], meta: Meta) -> nodes.Node:
        fields = (str(part) if isinstance(part, Token) else part for part in parts)
        return _PLAIN_RULES[rule](*fields, span=self._span(meta))

    def _chain(self, meta: Meta, parts: list[Any]) -> nodes.Chain:
        operators = tuple("^" if token == "**" else str(token) for token in parts[1::2])
        return nodes.Chain(operators, tuple(parts[::2]), span=self._span(meta))

    expression = comparison = sum = product = interaction = power = v_args(meta=True)(_chain)

    def program(self, meta: Meta, parts: list[Any]) -> nodes.Program:
        return nodes.Program(tuple(parts), span=self._span(meta))

    def hypothesis(self, meta: Meta, parts: list[Any]) -> nodes.Node:
        return parts[0]

    def prior(self, meta: Meta, parts: list[Any]) -> nodes.PriorStatement:
        token, operator, value = parts
        label = token.removeprefix("prior").strip()
        end = token.start_pos + len(token.rstrip())
        target = nodes.Text(label, span=Span(self._source, end - len(label), end))
        return nodes.PriorStatement(target, str(operator), value, span=self._span(meta))

    def rule(self, meta: Meta, parts: list[Any]) -> nodes.Rule:
        count = sum(isinstance(step, nodes.Param) for step in parts)
        remedy = "Fix some at their values."
        limits.enforce(count, limits.RULE_PARAMETERS, "parameters in a rule", remedy, parts[0].span)
        for step in parts[1:]:
            # Its arithmetic becomes Python, in which a long sum is a deep tree.
            size, what = sum(1 for _ in step.walk()), "pieces in one statement of a rule"
            limits.enforce(size, limits.RULE_STEP, what, "Split it with `let`.", step.span)
        return nodes.Rule(parts[0], tuple(parts[1:]), span=self._span(meta))

    def param(self, meta: Meta, parts: list[Any]) -> nodes.Param:
        lower, upper = parts[1:] or (None, None)
        if isinstance(lower, Token):
            if lower[0] not in "<>":
                remedy = "Write `param name > 0`, `param name < 0` or `param name in (0, 1)`."
                raise FormulaError(f"`{lower}` is not a bound.", self._span(lower), remedy)
            lower, upper = (upper, None) if lower[0] == ">" else (None, upper)
        return nodes.Param(self._name(parts[0]), lower, upper, span=self._span(meta))

    def state(self, meta: Meta, parts: list[Any]) -> nodes.Assignment:
        return nodes.Assignment("state", parts[0], "=", parts[2], span=self._span(meta))

    def let(self, meta: Meta, parts: list[Any]) -> nodes.Assignment:
        return nodes.Assignment("let", self._name(parts[0]), "=", parts[2], span=self._span(meta))

    def update(self, meta: Meta, parts: list[Any]) -> nodes.Assignment:
        return nodes.Assignment("", parts[0], str(parts[1]), parts[2], span=self._span(meta))

    def name(self, meta: Meta, parts: list[Any]) -> nodes.Name:
        return self._name(parts[0])

    def number(self, meta: Meta, parts: list[Any]) -> nodes.Number:
        if math.isinf(float(parts[0])):
            remedy = "Use a smaller one, or write `inf` for no bound."
            raise FormulaError("This number is too large to hold.", self._span(meta), remedy)
        return nodes.Number(float(parts[0]), span=self._span(meta))

    def text(self, meta: Meta, parts: list[Any]) -> nodes.Text:
        return nodes.Text(parts[0][1:-1], span=self._span(meta))

    def dot(self, meta: Meta, parts: list[Any]) -> nodes.Dot:
        return nodes.Dot(span=self._span(meta))

    def sequence(self, meta: Meta, parts: list[Any]) -> nodes.Sequence:
        return nodes.Sequence(tuple(parts), span=self._span(meta))

    def call(self, meta: Meta, parts: list[Any]) -> nodes.Call:
        return nodes.Call(str(parts[0]), tuple(parts[1:]), span=self._span(meta))

    def index(self, meta: Meta, parts: list[Any]) -> nodes.Index:
        return nodes.Index(str(parts[0]), tuple(parts[1:]), span=self._span(meta))

    def keyword(self, meta: Meta, parts: list[Any]) -> nodes.Keyword:
        return nodes.Keyword(str(parts[0]), parts[2], span=self._span(meta))
