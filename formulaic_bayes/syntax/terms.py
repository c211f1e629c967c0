"""Wilkinson's algebra: an expression to its distinct terms, lowest degree first."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.errors import AbsentTermError, FormulaError, suggest
from formulaic_bayes.syntax.arguments import whole
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    ColumnRange,
    Dot,
    Name,
    Node,
    Number,
    Parenthesised,
    Unary,
)

type Term = tuple[Node, ...]
"""A product of factors; the empty product is the intercept."""

type _Sum = dict[frozenset[Node], Term]

INTERCEPT: Term = ()


@dataclass(frozen=True)
class Group(Node):
    """`(effects | tie | grouping)`, for one grouping. To the terms round it, it is one factor."""

    effects: Node
    tie: str | None
    grouping: Term
    correlated: bool
    children = ()

    def __str__(self) -> str:
        bar = "|" if self.correlated else "||"
        tie = f"| {self.tie} " if self.tie else ""
        return f"({self.effects} {tie}{bar} {written(self.grouping)})"


def written(term: Term) -> str:
    return ":".join(map(str, term)) or "1"


def expand(
    expression: Node,
    columns_in: Callable[[ColumnRange], list[Name]],
    existing: Iterable[Term] | None = None,
    lenient: bool = False,
) -> list[Term]:
    """The terms that the expression leaves when applied to the existing ones, or to an intercept.

    `.` stands for the existing terms. Only if `lenient` may it remove what is not there.
    """
    strict = Convention.STRICT_INPUT.in_force and not lenient
    algebra = _Algebra(columns_in, None if existing is None else _sum(existing), strict)
    start = _sum([INTERCEPT]) if algebra.existing is None else dict(algebra.existing)
    return sorted(algebra.apply(start, "+", expression).values(), key=len)


def _sum(terms: Iterable[Term]) -> _Sum:
    found: _Sum = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return found


@dataclass(frozen=True)
class _Algebra:
    columns_in: Callable[[ColumnRange], list[Name]]
    existing: _Sum | None
    strict: bool

    def apply(self, total: _Sum, sign: str, node: Node) -> _Sum:
        """Add a node's terms to the total, or take them from it, in place."""
        match node:
            case Chain(("+" | "-", *_), (first, *_)) if sign == "+":
                for operator, operand in [("+", first), *node.steps]:
                    self.apply(total, operator, operand)
            case Unary(operator, operand):
                self.apply(total, "+" if operator == sign else "-", operand)
            case Number(0):
                self.apply(total, "-" if sign == "+" else "+", Number(1, span=node.span))
            case _ if sign == "+":
                if self._removes_intercept(node):
                    total.pop(frozenset(), None)
                for key, term in self.terms(node).items():
                    total.setdefault(key, term)
            case _:
                removed = self.terms(node)
                if self.strict:
                    _refuse_absent(node, removed, total)
                for key in removed:
                    total.pop(key, None)
        _check_size(len(total), node)
        return total

    def _removes_intercept(self, node: Node) -> bool:
        """Only the intercept's removal reaches outside brackets and products, as in R."""
        match node:
            case Number(0) | Unary("-", Number(1)):
                return True
            case Chain(("+" | "-", *_), (first, *_)):
                removed = False
                for sign, operand in [("+", first), *node.steps]:
                    if isinstance(operand, Number):
                        removed = (sign == "+") == (operand.value == 0)
                    elif sign == "+":
                        removed |= self._removes_intercept(operand)
                return removed
            case Parenthesised(inner) | Chain(("^",), (inner, _)):
                return self._removes_intercept(inner)
            case Chain(("*" | "/" | ":", *_), factors):
                return any(map(self._removes_intercept, factors))
        return False

    def terms(self, node: Node) -> _Sum:
        match node:
            case Name() | Call():
                return _sum([(node,)])
            case Number(1):
                return _sum([INTERCEPT])
            case ColumnRange():
                return _sum((name,) for name in self.columns_in(node))
            case Dot() if self.existing is not None:
                return dict(self.existing)
            case Dot():
                remedy = "Name the columns, or write a range such as `x1..x9`."
                raise FormulaError("`.` has no terms to stand for here.", node.span, remedy)
            case Parenthesised(Chain(("|" | "||", *_)) as inner):
                return _sum((group,) for group in self._groups(inner, node))
            case Parenthesised(inner):
                return self.terms(inner)
            case Unary() | Chain(("+" | "-", *_)):
                return self.apply({}, "+", node)
            case Chain(("^",), (base, exponent)):
                return self._power(base, whole(exponent, least=1), node)
            case Chain(("*" | "/" | ":", *_), (first, *_)):
                total = self.terms(first)
                for operator, operand in node.steps:
                    total = self._multiply(total, operator, self.terms(operand), node)
                return total
            case Chain(("|" | "||", *_)):
                remedy = "Write it as in `y ~ x + (1 | g)`."
                raise FormulaError("A group term needs its own brackets.", node.span, remedy)
        remedy = "Arithmetic and comparisons go inside `I()`, as in `I(2 * x)` or `I(x > 0)`."
        raise FormulaError(f"`{node}` is not a term.", node.span, remedy)

    def _multiply(self, left: _Sum, operator: str, right: _Sum, node: Node) -> _Sum:
        outer = list(left.values())
        if operator == "/":
            outer = [tuple(dict.fromkeys(factor for term in outer for factor in term))]
        products: _Sum = {}
        for first in outer:
            products |= _sum(tuple(dict.fromkeys(first + second)) for second in right.values())
            _check_size(len(products), node)
        widest, what = max(map(len, products), default=0), "columns in one interaction"
        limits.enforce(widest, limits.INTERACTING, what, "Cross fewer.", node.span)
        kept = {":": [], "/": [*left.values()], "*": [*left.values(), *right.values()]}[operator]
        return _sum([*kept, *products.values()])

    def _power(self, base: Node, exponent: int, node: Node) -> _Sum:
        total = factors = self.terms(base)
        if len(factors) == 1 and exponent > 1:
            raise FormulaError(
                f"`{node}` crosses `{base}` with itself, which changes nothing.",
                node.span,
                f"For the power, write `I({node})`.",
            )
        for _ in range(min(exponent, len(factors)) - 1):
            total = self._multiply(total, "*", factors, node)
        order = [factor for term in factors.values() for factor in term]
        return _sum(tuple(sorted(term, key=order.index)) for term in total.values())

    def _groups(self, chain: Chain, node: Node) -> list[Group]:
        effects, *ties, grouping = chain.operands
        if len(ties) > 1 or not all(isinstance(tie, Name | Number) for tie in ties):
            remedy = "Write `(effects | group)` or `(effects | id | group)`."
            raise FormulaError("This group term has too many parts.", node.span, remedy)
        groupings = list(self.terms(grouping).values())
        if not groupings or INTERCEPT in groupings:
            raise FormulaError(f"`{grouping}` is not a grouping.", grouping.span, "Name a column.")
        tie = str(ties[0]) if ties else None
        correlated = "||" not in chain.operators
        return [Group(effects, tie, term, correlated, span=node.span) for term in groupings]


def _refuse_absent(node: Node, removed: _Sum, total: _Sum) -> None:
    """Each factor as written must take part in removing something; a range is one factor.

    So `- a*b` may find only some of its terms, but a misspelt `b` is not passed over.
    """
    found = {factor.span for key, term in removed.items() if key in total for factor in term}
    for term in removed.values():
        for factor in (each for each in term if each.span not in found):
            present = [written(each) for each in total.values() if each]
            remedy = suggest(written(term), present, "terms") or "Leave this out: there are none."
            span = factor.span if found else node.span
            raise AbsentTermError(f"There is no term `{written(term)}` to remove.", span, remedy)


def _check_size(size: int, node: Node) -> None:
    limits.enforce(size, limits.TERMS, "terms", "Use fewer or lower interactions.", node.span)
