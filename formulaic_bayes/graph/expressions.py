"""The expressions that connect a graph's nodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Ref:
    """The value of another node."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Data:
    """An array that reaches the model as an argument, so that one compilation fits many tables.

    With `by_row`, its first axis runs over the table's rows.
    """

    name: str
    value: np.ndarray
    by_row: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Call:
    """A function of `jnp`, `dist` or `numpyro`, or one of ours by its path within the package.

    Emitted source imports ours, so naming one here loads no JAX.
    """

    function: str
    arguments: tuple[Expression, ...] = ()
    keywords: tuple[tuple[str, Expression], ...] = ()

    def __str__(self) -> str:
        shown = [*map(_show, self.arguments), *(f"{k}={_show(v)}" for k, v in self.keywords)]
        return f"{self.function.rpartition('.')[2]}({', '.join(shown)})"


@dataclass(frozen=True)
class Attribute:
    of: Expression
    name: str

    def __str__(self) -> str:
        return f"{self.of}.{self.name}"


@dataclass(frozen=True)
class Index:
    """`of[at]`; a tuple indexes several axes."""

    of: Expression
    at: Expression


@dataclass(frozen=True)
class Method:
    """`of.name(*arguments)`."""

    of: Expression
    name: str
    arguments: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Operation:
    """Operands joined, left to right, by one of Python's binary operators."""

    operator: str
    operands: tuple[Expression, ...]

    def __str__(self) -> str:
        return f" {self.operator} ".join(map(_show, self.operands))


@dataclass(frozen=True)
class Local:
    """A variable of the enclosing `Function`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Function:
    """Steps run in order. Each may call a method of the `argument`, and assign to a `Local`."""

    name: str
    argument: str
    steps: tuple[tuple[str | None, Expression], ...]

    def __str__(self) -> str:
        return self.name


class Structured(ABC):
    """An expression that keeps its parts by name, for the planner to read."""

    @property
    @abstractmethod
    def expression(self) -> Expression: ...

    @property
    def ordinary(self) -> Expression:
        """The same in plain NumPyro and JAX, if it has such a spelling, however slow."""
        return None

    def __str__(self) -> str:
        return str(self.expression)


type Literal = int | float | str | range | None
type Expression = (
    Ref
    | Data
    | Call
    | Attribute
    | Index
    | Method
    | Operation
    | Local
    | Function
    | Structured
    | Literal
    | tuple[Expression, ...]
)
COMPOUND = (Call, Attribute, Index, Method, Operation, Function, Structured, tuple)


def call(function: str, /, *arguments: Expression, **keywords: Expression) -> Call:
    """A call, leaving out the keywords whose value is None."""
    return Call(function, arguments, tuple((k, v) for k, v in keywords.items() if v is not None))


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression, and then all that it is made of."""
    yield expression
    match expression:
        case Call(_, arguments, keywords):
            yield from walk((*arguments, *(value for _, value in keywords)))
        case Attribute(inner) | Operation(_, inner) | Structured(expression=inner):
            yield from walk(inner)
        case Index(inner, others) | Method(inner, _, others):
            yield from walk((inner, others))
        case Function(steps=inner):
            yield from walk(inner)
        case tuple():
            for item in expression:
                yield from walk(item)


def with_parts(whole: Any, change: Callable[[Any], Any]) -> Any:
    """A tuple or a dataclass again, with each of its parts changed."""
    if isinstance(whole, tuple):
        return getattr(type(whole), "_make", tuple)(map(change, whole))
    return replace(whole, **{x.name: change(getattr(whole, x.name)) for x in fields(whole)})


def in_plain_numpyro(expression: Expression) -> Expression:
    """With each `Structured` in its ordinary spelling, if it has one."""
    if isinstance(expression, Structured):
        return in_plain_numpyro(expression.ordinary or expression.expression)
    is_compound = isinstance(expression, COMPOUND)
    return with_parts(expression, in_plain_numpyro) if is_compound else expression


def leaves(expression: Expression) -> Iterator[Ref | Data]:
    return (each for each in walk(expression) if isinstance(each, Ref | Data))


def _show(expression: Expression) -> str:
    if isinstance(expression, tuple):
        return f"({', '.join(map(_show, expression))})"
    return repr(expression) if isinstance(expression, str) else str(expression)
