"""What a `trait =~ items` statement says."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import columns_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, level_named
from formulaic_bayes.errors import DataError, FormulaError, listing, suggest
from formulaic_bayes.items.long_tables import Long
from formulaic_bayes.syntax.arguments import Arguments, column, items, number
from formulaic_bayes.syntax.nodes import Call, ColumnRange, Name, Node, Parenthesised, Unary

_OTHER_SPELLINGS = {"Rasch": "rasch", "grm": "graded", "rsm": "rating_scale", "nrm": "nominal"}


class Kind:
    """What is known of a type of item before any answer is read; `types.base` has the rest."""

    name: ClassVar[str]
    equation: ClassVar[str]
    """As printed. `{trait}` is the name of the trait, and `{slope}` is "slope * " if free."""
    location: ClassVar[str] = "threshold"
    """What an item's places on the trait are called. A threshold lies between two categories."""
    options: ClassVar[tuple[str, ...]] = ("levels",)
    free_slope: ClassVar[bool] = True
    is_binary: ClassVar[bool] = False
    is_continuous: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = True
    """If not, each later category has a slope and a location, and only the slopes mirror."""
    shares_categories: ClassVar[bool] = False
    increasing: ClassVar[bool] = False
    """Whether thresholds that have priors must increase, which fixes the trait's sign."""


class ListedItem(NamedTuple):
    """An item as written: a column, or for a continuous item an expression of one."""

    node: Node
    name: str
    reversed: bool


@dataclass(frozen=True)
class Section:
    """One call, such as `pcm(a, b, -c)`. `source` holds the answers, if the table is long."""

    node: Call
    kind: type[Kind]
    listed: tuple[ListedItem, ...]
    free_slope: bool
    dif: Node | None
    levels: tuple[str, ...] | None
    floor: float | None
    ceiling: float | None
    source: tuple[Name, Name, Name] | None

    @property
    def ends(self) -> dict[str, float]:
        ends = {"floor": self.floor, "ceiling": self.ceiling}
        return {name: end for name, end in ends.items() if end is not None}


def read_section(node: Node, types: Mapping[str, type[Kind]], table: Table) -> Section:
    if not isinstance(node, Call):
        known = listing(types)
        remedy = f"Give the items' type, as in `graded({node})`. The types are: {known}."
        raise FormulaError(f"`{node}` has no item type.", node.span, remedy)
    if node.name not in types:
        remedy = suggest(_OTHER_SPELLINGS.get(node.name, node.name), types, "types")
        raise FormulaError(f"There is no item type `{node.name}`.", node.name_span, remedy)
    kind = types[node.name]
    keywords = ["item", "person", "items", "dif", *kind.options]
    arguments = Arguments(node, keywords=keywords, variadic=True)
    listed = [x for each in arguments.rest for x in _listed(each, False, kind, table)]
    if not listed:
        raise FormulaError(f"`{node}` has no items.", node.span, f"Write `{kind.name}(a, b, c)`.")
    source = None
    if any(each in arguments for each in ("item", "person", "items")):
        source, listed = _from_long(arguments, listed, table)
    if "slope" in arguments and number(arguments["slope"]) != 1:
        remedy = f"For another value, write `prior {listed[0].name}.slope = {arguments['slope']}`."
        raise FormulaError("`slope=` can only be 1.", arguments["slope"].span, remedy)
    floor, ceiling = (number(arguments[x]) if x in arguments else None for x in ("lb", "ub"))
    if floor is not None and ceiling is not None and not floor < ceiling:
        raise FormulaError("`lb` must be below `ub`.", node.span, "Swap them.")
    free_slope = kind.free_slope and "slope" not in arguments
    # Groups are a column, or a call that makes them, such as `C(site)` or `I(age > 50)`.
    if (dif := arguments.get("dif")) and not isinstance(dif, Call):
        dif = column(dif)
    levels = _levels(arguments["levels"]) if "levels" in arguments else None
    return Section(node, kind, tuple(listed), free_slope, dif, levels, floor, ceiling, source)


def _listed(node: Node, is_reversed: bool, kind: type[Kind], table: Table) -> Iterator[ListedItem]:
    match node:
        case Unary("-", inner):
            yield from _listed(inner, not is_reversed, kind, table)
        case Parenthesised(inner):
            yield from _listed(inner, is_reversed, kind, table)
        case ColumnRange():
            yield from (ListedItem(each, each.name, is_reversed) for each in table.columns_in(node))
        case Name(name):
            yield ListedItem(node, name, is_reversed)
        case Call() if kind.is_continuous and (read := list(columns_of(node, table))):
            yield ListedItem(node, read[0].name, is_reversed)
        case _:
            remedy = "List columns with commas, as in `a, b, -c`, or a range such as `q1..q9`."
            raise FormulaError(f"`{node}` is not an item.", node.span, remedy)


def _from_long(
    arguments: Arguments, listed: list[ListedItem], table: Table
) -> tuple[tuple[Name, Name, Name], list[ListedItem]]:
    """`items=` picks some levels of the item column, and may reverse them."""
    answer, *others = listed
    item, person = (
        Name(level_named(arguments[x]), span=arguments[x].span) for x in ("item", "person")
    )
    if others or not isinstance(answer.node, Name):
        remedy = f"Write `{arguments.call.name}(answer, item={item}, person={person})`."
        raise FormulaError("Long data have one column of answers.", arguments.call.span, remedy)
    known = categories(item, table).labels
    chosen = [(each, False, item.span) for each in known]
    if "items" in arguments:
        chosen = [
            (level_named(x.operand if isinstance(x, Unary) else x), isinstance(x, Unary), x.span)
            for x in items(arguments["items"])
        ]
    limits.enforce(len(chosen), limits.ITEMS, "items", "Check the column.", item.span)
    for name, _, span in (each for each in chosen if each[0] not in known):
        raise DataError(f"`{item}` has no level `{name}`.", span, suggest(name, known, "items"))
    found = [ListedItem(Name(x, span=span), x, flip != answer.reversed) for x, flip, span in chosen]
    return (answer.node, item, person), found


def _levels(node: Node) -> tuple[str, ...]:
    levels = tuple(map(level_named, items(node)))
    if len(set(levels)) < max(2, len(levels)):
        remedy = 'Write them from lowest to highest, as in `levels=[never, "now and then", often]`.'
        raise FormulaError("`levels` needs two or more, each once.", node.span, remedy)
    return levels


def long_layout(sections: Sequence[Section], table: Table) -> Long | None:
    """The long table's layout, if the sections name one."""
    if not (sources := [each.source for each in sections if each.source]):
        return None
    _, item, person = sources[0]
    answers: dict[str, Name] = {}
    for section in sections:
        if section.source is None or section.source[1:] != (item, person):
            remedy = f"Give every call `item={item}, person={person}`, and its own `items=[...]`."
            raise FormulaError("A table is either wide or long.", section.node.span, remedy)
        answers |= {each.name: section.source[0] for each in section.listed}
    # Items that no call lists stay in the table, unused.
    rest = dict.fromkeys(categories(item, table).labels, sources[0][0])
    return Long(person, item, rest | answers)
