"""A call's arguments, matched to what the callee accepts and read as settings."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from formulaic_bayes.errors import FormulaError, listing, suggest
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    Keyword,
    Name,
    Node,
    Number,
    Parenthesised,
    Sequence,
    Text,
    Unary,
)

FLAGS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


class Arguments:
    """`positional` names the leading arguments; with `variadic`, any further ones are `rest`."""

    def __init__(
        self,
        call: Call,
        positional: Collection[str] = (),
        keywords: Iterable[str] = (),
        variadic: bool = False,
    ) -> None:
        self.call = call
        accepted = [*positional, *keywords]
        unnamed = [argument for argument in call.arguments if not isinstance(argument, Keyword)]
        self._given = dict(zip(positional, unnamed, strict=False))
        self.rest = unnamed[len(positional) :]
        if self.rest and not variadic:
            remedy = f"It takes {listing(accepted)}." if accepted else f"Write `{call.name}()`."
            raise FormulaError(f"`{call.name}` has too many arguments.", self.rest[0].span, remedy)
        for keyword in (argument for argument in call.arguments if isinstance(argument, Keyword)):
            if keyword.name not in accepted:
                cause = f"`{call.name}` has no argument `{keyword.name}`."
                raise FormulaError(
                    cause, keyword.span, suggest(keyword.name, accepted, "arguments")
                )
            if keyword.name in self._given:
                raise FormulaError(f"`{keyword.name}` is given twice.", keyword.span, "Keep one.")
            self._given[keyword.name] = keyword.value

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def __getitem__(self, name: str) -> Node:
        if name not in self._given:
            cause = f"`{self.call.name}` needs its `{name}` argument."
            raise FormulaError(cause, self.call.span, f"Add `{name}=...`.")
        return self._given[name]

    def get(self, name: str) -> Node | None:
        return self._given.get(name)

    def flag(self, name: str, default: bool) -> bool:
        return FLAGS[word(self[name], FLAGS, f"`{name}`")] if name in self else default

    def whole(self, name: str, default: int, least: int = 0) -> int:
        return whole(self[name], least) if name in self else default

    def choice(self, name: str, choices: Collection[str]) -> str:
        """One of the choices, by default the first."""
        return word(self[name], choices, f"`{name}`") if name in self else next(iter(choices))

    def column(self, name: str) -> Name | None:
        return column(self[name]) if name in self else None


def unquoted(node: Node) -> str:
    return node.value if isinstance(node, Text) else str(node)


def word(node: Node, choices: Collection[str], what: str) -> str:
    """One of the choices, bare or quoted."""
    if (given := unquoted(node)) not in choices:
        raise FormulaError(
            f"{what} cannot be `{given}`.", node.span, suggest(given, choices, "choices")
        )
    return given


def column(node: Node) -> Name:
    if isinstance(node, Text):
        return Name(node.value, span=node.span)
    if not isinstance(node, Name):
        raise FormulaError(f"`{node}` is not a name.", node.span, "Write a plain name here.")
    return node


def items(node: Node) -> tuple[Node, ...]:
    """The items of `[a, b]`, or of R's `c(a, b)` and `cbind(a, b)`; else the node alone."""
    if isinstance(node, Sequence) or (isinstance(node, Call) and node.name in ("c", "cbind")):
        return node.children
    return (node,)


def number(node: Node) -> float:
    """A constant, such as `2.5`, `-inf` or `1/3`."""
    match node:
        case Number(value):
            return value
        case Name("inf" | "Inf"):
            return math.inf
        case Parenthesised(inner):
            return number(inner)
        case Unary(sign, operand):
            return number(operand) * (-1 if sign == "-" else 1)
        case Chain(("/",), (above, below)) if number(below):
            return number(above) / number(below)
    raise FormulaError(f"`{node}` is not a number.", node.span, "Write a number here.")


def whole(node: Node, least: int = 0) -> int:
    value = number(node)
    if not value.is_integer() or value < least:
        remedy = f"Write a whole number, {least} or more."
        raise FormulaError(f"`{node}` cannot be used here.", node.span, remedy)
    return int(value)
