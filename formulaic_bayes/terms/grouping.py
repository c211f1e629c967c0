"""What a group term asks for: where its memberships are, and what process its effects follow."""

from __future__ import annotations

from dataclasses import dataclass

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import memberships
from formulaic_bayes.data.arithmetic import Arithmetic
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.syntax.arguments import Arguments, column, items
from formulaic_bayes.syntax.nodes import Call, Name, Node, operands
from formulaic_bayes.syntax.terms import Term

GROUPING_CALLS = ("gr", "mm")
_SHARED = ("var", "stationary", "car", "levels", "series", "order", "share", "by", "dist")
_MEMBERSHIP = ("weights", "matrix", "table", "on", "scale")


@dataclass(frozen=True)
class Options:
    var: int = 0
    stationary: bool = True
    car: bool = False
    levels: Name | None = None
    series: Name | None = None
    order: Name | None = None
    share: str = "all"
    by: Name | None = None
    student: bool = False

    @property
    def serial(self) -> bool:
        return self.var > 0 or self.car

    @property
    def varies_with(self) -> Name | None:
        """The column whose values have process parameters of their own."""
        return self.by or (self.series if self.share != "all" else None)


def read_grouping(grouping: Term, table: Table) -> tuple[memberships.Layout, Options]:
    calls = [each for each in grouping if isinstance(each, Call) and each.name in GROUPING_CALLS]
    if not calls:
        return memberships.Single(grouping), Options()
    if len(grouping) > 1:
        cause = f"`{calls[0].name}()` cannot be crossed with another grouping."
        raise FormulaError(cause, calls[0].span, "Cross the columns inside it: `gr(a:b)`.")
    if calls[0].name == "gr":
        arguments = Arguments(calls[0], ["group"], _SHARED)
        return memberships.Single(operands(arguments["group"], ":")), _options(arguments)
    arguments = Arguments(calls[0], [], [*_MEMBERSHIP, *_SHARED], variadic=True)
    layout, weights = _layout(arguments, table), arguments.get("weights")
    is_as_in_brms = isinstance(weights, Call) and weights.name == "cbind"
    if arguments.flag("scale", is_as_in_brms and Convention.MEMBERSHIPS_AS_IN_BRMS.in_force):
        layout = memberships.Rescaled(layout, weights or calls[0])
    return layout, _options(arguments)


def _layout(arguments: Arguments, table: Table) -> memberships.Layout:
    weights, respells = arguments.get("weights"), Convention.VALUES_AS_WRITTEN.in_force
    if "matrix" in arguments:
        if extra := [
            *arguments.rest,
            *filter(None, map(arguments.get, ("weights", "table", "on"))),
        ]:
            cause = "`matrix=` already holds the memberships and their weights."
            raise FormulaError(cause, extra[0].span, "Remove this argument.")
        return memberships.Matrix.learn(_columns(items(arguments["matrix"]), table), table)
    columns = _columns(arguments.rest, table)
    if not columns:
        remedy = "Write `mm(sessions)`, `mm(c1, c2)` or `mm(matrix=S1..S50)`."
        raise FormulaError("`mm` needs the columns of members.", arguments.call.span, remedy)
    if "table" in arguments or "on" in arguments:
        if len(columns) > 1:
            raise FormulaError(
                "A long table has one column of members.", columns[1].span, "Name one."
            )
        source, key = column(arguments["table"]), column(arguments["on"])
        return memberships.Long(
            columns[0], source, key, Arithmetic(weights) if weights else None, respells
        )
    listed = table.spelled_out(items(weights)) if weights else []
    if weights and len(listed) != len(columns):
        cause = f"There are {len(columns)} columns of members and {len(listed)} of weights."
        raise FormulaError(cause, weights.span, "Give one for each, as in `weights=[w1, w2]`.")
    if len(columns) == 1:
        return memberships.Listed(columns[0], column(listed[0]) if listed else None)
    return memberships.Wide(columns, tuple(map(Arithmetic, listed)) or None, respells)


def _columns(nodes: list[Node] | tuple[Node, ...], table: Table) -> tuple[Name, ...]:
    return tuple(map(column, table.spelled_out(nodes)))


def _options(arguments: Arguments) -> Options:
    options = Options(
        var=arguments.whole("var", 0),
        stationary=arguments.flag("stationary", True),
        car=arguments.flag("car", False),
        levels=arguments.column("levels"),
        series=arguments.column("series"),
        order=arguments.column("order"),
        share=arguments.choice("share", ("all", "none", "partial")),
        by=arguments.column("by"),
        student=arguments.choice("dist", ("gaussian", "normal", "student")) == "student",
    )
    limits.enforce(options.var, limits.VAR_ORDER, "lags", "Use a lower order.", arguments.call.span)
    conflicts = [
        ("car", options.car and options.var, "`car` and `var` are rival processes.", "Keep one."),
        (
            "stationary",
            options.car and not options.stationary,
            "`stationary=false` describes a VAR, not a CAR.",
            "Remove it.",
        ),
        (
            "share",
            options.share != "all" and not options.series,
            "`share` says how series share parameters, but there are no series.",
            "Add `series=column`.",
        ),
        (
            "share",
            options.share != "all" and options.by,
            "`share` and `by` both split the parameters.",
            "Keep one.",
        ),
    ]
    for name, arises, cause, remedy in conflicts:
        if arises:
            raise FormulaError(cause, arguments[name].span, remedy)
    return options
