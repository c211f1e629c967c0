"""The syntax tree. Nodes compare by content, whatever their place, and print as formula text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from formulaic_bayes.errors import Span

_PLAIN_NAME = re.compile(r"\.?[^\W\d]\w*(\.\w+)*")
_TIGHT_OPERATORS = {":", "^", "/"}


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False, kw_only=True)

    @property
    def children(self) -> tuple[Node, ...]:
        """The nodes in its fields, in order."""
        held = (each if isinstance(each, tuple) else (each,) for each in vars(self).values())
        return tuple(node for each in held for node in each if isinstance(node, Node))

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Name(Node):
    name: str

    def __str__(self) -> str:
        return self.name if _PLAIN_NAME.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True)
class Number(Node):
    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Text(Node):
    value: str

    def __str__(self) -> str:
        return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'


@dataclass(frozen=True)
class Dot(Node):
    """What is there already."""

    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class ColumnRange(Node):
    """Its ends are no children, since only the table knows which columns it stands for."""

    first: Name
    last: Name
    children = ()

    def __str__(self) -> str:
        return f"{self.first}..{self.last}"


@dataclass(frozen=True)
class Keyword(Node):
    name: str
    value: Node

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


@dataclass(frozen=True)
class Sequence(Node):
    items: tuple[Node, ...]

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class Applied(Node):
    name: str
    arguments: tuple[Node, ...]

    @property
    def name_span(self) -> Span:
        return Span(self.span.source, self.span.start, self.span.start + len(self.name))


@dataclass(frozen=True)
class Call(Applied):
    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.arguments))})"


@dataclass(frozen=True)
class Index(Applied):
    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.arguments))}]"


@dataclass(frozen=True)
class Parenthesised(Node):
    inner: Node

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined, left to right, by operators of one precedence."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @property
    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with the operand on its right."""
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        return str(self.operands[0]) + "".join(
            f"{operator}{operand}" if operator in _TIGHT_OPERATORS else f" {operator} {operand}"
            for operator, operand in self.steps
        )


@dataclass(frozen=True)
class Relation(Node):
    """`left ~ right`, `left =~ right` or `left ~~ right`; binding decides which side is what."""

    left: Node
    operator: str
    right: Node

    def __str__(self) -> str:
        return f"{self.left} {self.operator} {self.right}"


@dataclass(frozen=True)
class PriorStatement(Node):
    target: Text
    operator: str
    value: Node

    def __str__(self) -> str:
        return f"prior {self.target.value} {self.operator} {self.value}"


@dataclass(frozen=True)
class Param(Node):
    name: Name
    lower: Node | None
    upper: Node | None

    def __str__(self) -> str:
        if self.lower and self.upper:
            return f"param {self.name} in ({self.lower}, {self.upper})"
        bound = f" > {self.lower}" if self.lower else f" < {self.upper}" if self.upper else ""
        return f"param {self.name}{bound}"


@dataclass(frozen=True)
class Assignment(Node):
    """`state place = value`, `let place = value`, or, with no keyword, an update."""

    keyword: str
    place: Name | Index
    operator: str
    value: Node

    def __str__(self) -> str:
        return f"{self.keyword} {self.place} {self.operator} {self.value}".lstrip()


@dataclass(frozen=True)
class Choose(Node):
    probabilities: Node

    def __str__(self) -> str:
        return f"choose {self.probabilities}"


@dataclass(frozen=True)
class Rule(Node):
    signature: Call
    steps: tuple[Param | Assignment | Choose, ...]

    def __str__(self) -> str:
        return "\n  ".join([f"rule {self.signature} {{", *map(str, self.steps)]) + "\n}"


@dataclass(frozen=True)
class Program(Node):
    statements: tuple[Relation | PriorStatement | Rule, ...]

    def of_kind[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def __str__(self) -> str:
        return "\n".join(map(str, self.statements))


def operands(node: Node, *operators: str) -> tuple[Node, ...]:
    """The operands of a chain of just these operators; any other node is its own only operand."""
    if isinstance(node, Chain) and set(node.operators) <= set(operators):
        return node.operands
    return (node,)
