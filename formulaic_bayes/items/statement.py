"""What a `trait =~ items` statement says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import columns_of
from formulaic_bayes.data.long import Long
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, level_named
from formulaic_bayes.errors import DataError, FormulaError, listing, suggest
from formulaic_bayes.items.sections import Kind, Listed, Section
from formulaic_bayes.items.types.base import ITEM_TYPES
from formulaic_bayes.syntax.arguments import Arguments, column, items, number
from formulaic_bayes.syntax.nodes import (
    Call,
    ColumnRange,
    Dot,
    Name,
    Node,
    Parenthesised,
    Unary,
    operands,
)

_OTHER_SPELLINGS = {"Rasch": "rasch", "grm": "graded", "rsm": "rating_scale", "nrm": "nominal"}


def read_sections(right: Node, table: Table) -> list[Section]:
    """A trait's statements add up, so `.`, for the items so far, adds nothing."""
    return [_section(node, table) for node in operands(right, "+") if not isinstance(node, Dot)]


def _section(node: Node, table: Table) -> Section:
    if not isinstance(node, Call):
        known = listing(ITEM_TYPES)
        remedy = f"Give the items' type, as in `graded({node})`. The types are: {known}."
        raise FormulaError(f"`{node}` has no item type.", node.span, remedy)
    if node.name not in ITEM_TYPES:
        remedy = suggest(_OTHER_SPELLINGS.get(node.name, node.name), ITEM_TYPES, "types")
        raise FormulaError(f"There is no item type `{node.name}`.", node.name_span, remedy)
    kind = ITEM_TYPES[node.name]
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
    return Section(
        node,
        kind,
        tuple(listed),
        kind.free_slope and "slope" not in arguments,
        _groups(arguments["dif"]) if "dif" in arguments else None,
        _levels(arguments["levels"]) if "levels" in arguments else None,
        floor,
        ceiling,
        source,
    )


def _listed(node: Node, is_reversed: bool, kind: type[Kind], table: Table) -> Iterator[Listed]:
    match node:
        case Unary("-", inner):
            yield from _listed(inner, not is_reversed, kind, table)
        case Parenthesised(inner):
            yield from _listed(inner, is_reversed, kind, table)
        case ColumnRange():
            yield from (Listed(each, each.name, is_reversed) for each in table.columns_in(node))
        case Name(name):
            yield Listed(node, name, is_reversed)
        case Call() if kind.is_continuous and (read := list(columns_of(node, table))):
            yield Listed(node, read[0].name, is_reversed)
        case _:
            remedy = "List columns with commas, as in `a, b, -c`, or a range such as `q1..q9`."
            raise FormulaError(f"`{node}` is not an item.", node.span, remedy)


def _from_long(
    arguments: Arguments, listed: list[Listed], table: Table
) -> tuple[tuple[Name, Name, Name], list[Listed]]:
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
    found = [Listed(Name(x, span=span), x, flip != answer.reversed) for x, flip, span in chosen]
    return (answer.node, item, person), found


def _groups(node: Node) -> Node:
    """A column, or a call that makes groups of columns, such as `C(site)` or `I(age > 50)`."""
    return node if isinstance(node, Call) else column(node)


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
