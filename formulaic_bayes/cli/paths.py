"""The files that a command names."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from formulaic_bayes.errors import UsageError
from formulaic_bayes.storage.writing import as_path, writable

if TYPE_CHECKING:
    from formulaic_bayes.data.reading import Source
    from formulaic_bayes.syntax.nodes import Program


def read_formula(argument: str) -> str:
    if "~" in argument and not os.path.isfile(argument):  # noqa: PTH113 (Path raises on long text)
        return argument
    try:
        return Path(argument).read_text(encoding="utf-8-sig")
    except OSError as failure:
        cause = f"`{argument}` has no `~`, and cannot be read as a file: {failure.strerror}."
        raise UsageError(
            cause, remedy="Quote a formula, as in 'y ~ x', or check the path."
        ) from None
    except UnicodeDecodeError:
        cause = f"`{argument}` is not UTF-8 text."
        raise UsageError(cause, remedy="Save the formula as plain text in UTF-8.") from None


def _side_tables(options: Namespace) -> dict[str, str]:
    tables = {}
    for pair in options.table:
        name, equals, path = pair.partition("=")
        if not equals:
            raise UsageError(
                f"`--table {pair}` names no table.", remedy="Write `--table NAME=FILE`."
            )
        tables[name] = path
    return tables


def read_tables(
    options: Namespace, program: Program | None = None
) -> tuple[Source | None, dict[str, Source]]:
    """The command's data, if it has any, and its further tables."""
    from formulaic_bayes.data.opening import emptied
    from formulaic_bayes.data.reading import Source, read
    from formulaic_bayes.data.table import Table

    paths, sheets = _side_tables(options), dict[str | None, str]()
    for given in options.sheet:
        name, equals, sheet = given.partition("=")
        sheets |= {name: sheet} if equals and name in paths else {None: given}
    beside = {name: read(path, sheets.get(name), options.encoding) for name, path in paths.items()}
    if options.data is None:
        return None, beside
    table = Table.read(
        options.data, sheet=sheets.get(None), encoding=options.encoding, program=program
    )
    for given in options.missing:
        name, equals, code = given.partition("=")
        table = emptied(table, {name: code} if equals else given)
    return Source(table.frame, table.lines), beside


def check_outputs(options: Namespace) -> None:
    """Each can be written, and is neither an input, under any name, nor another output."""
    inputs = [options.formula, options.data, options.fit, *options.fits]
    inputs += _side_tables(options).values()
    read = [path for each in inputs if each and os.path.exists(path := as_path(each))]  # noqa: PTH110
    written: set[Path] = set()
    for name in (each for each in (options.save, options.output) if each is not None):
        target = writable(name)
        if target.exists() and any(map(target.samefile, read)):
            cause = f"`{name}` is an input of this command, and would be overwritten."
            raise UsageError(cause, remedy="Choose another name for the output.")
        if target in written:
            raise UsageError(f"`{name}` would be written twice.", remedy="Use two names.")
        written.add(target)
