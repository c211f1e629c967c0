"""The `formulaic-bayes` command."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from formulaic_bayes.errors import Error, FitWarning, UsageError
from formulaic_bayes.syntax.parser import parse

if TYPE_CHECKING:
    from formulaic_bayes.model import Model

_MISTAKE, _UNHEALTHY, _INTERRUPTED = 1, 3, 130
_SAMPLING = {
    "seed": (int, "the same seed gives the same draws"),
    "chains": (int, "default 4"),
    "draws": (int, "for each chain; default 1000"),
    "warmup": (int, "for each chain; default 400"),
    "target_accept": (float, "raised by itself if sampling diverges"),
    "cores": (int, "default all"),
}


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            status = options.run(options)
        sys.stdout.flush()
        return status
    except Error as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        return _MISTAKE
    except BrokenPipeError:
        os._exit(0)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
        # An ordinary exit would wait for the threads, which XLA may be keeping busy.
        os._exit(_INTERRUPTED)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("formula", help="a formula, or a file that holds one")
    common.add_argument("data", help="a table, such as a CSV file")
    common.add_argument(
        "--table", action="append", default=[], metavar="NAME=FILE", help="a further table"
    )
    parser = argparse.ArgumentParser(
        prog="formulaic-bayes",
        description="Bayesian models from R-style formulas.",
        epilog="Exit status: 0 success, 1 a mistake in the formula or the data, "
        "2 a mistake in the command, 3 a fit that should not be trusted.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser("fit", parents=[common], help="fit a model and print its summary")
    for name, (kind, explanation) in _SAMPLING.items():
        fit.add_argument(f"--{name.replace('_', '-')}", type=kind, help=explanation)
    fit.set_defaults(run=_fit)

    show = commands.add_parser("show", parents=[common], help="print a model without fitting it")
    view = show.add_mutually_exclusive_group()
    view.add_argument("--graph", action="store_true", help="print the model graph")
    view.add_argument("--code", action="store_true", help="print the NumPyro source")
    show.set_defaults(run=_show)
    return parser


def _fit(options: argparse.Namespace) -> int:
    given = {name: getattr(options, name) for name in _SAMPLING}
    model = _model(options)
    # The verdict is printed beneath the summary.
    warnings.simplefilter("ignore", FitWarning)
    settings = {name: value for name, value in given.items() if value is not None}
    fit = model.fit(**settings, quiet=True, progress=sys.stderr.isatty())
    print(fit)
    return 0 if fit.verdict.healthy else _UNHEALTHY


def _show(options: argparse.Namespace) -> int:
    model = _model(options)
    print(model.code().rstrip() if options.code else model.graph if options.graph else model)
    return 0


def _model(options: argparse.Namespace) -> Model:
    formula = _formula(options.formula)
    parse(formula)  # A typo need not wait for pandas to load.
    tables = {}
    for pair in options.table:
        name, equals, path = pair.partition("=")
        if not equals:
            raise UsageError(
                f"`--table {pair}` names no table.", remedy="Write `--table NAME=FILE`."
            )
        tables[name] = path

    from formulaic_bayes.model import Model

    return Model(formula, options.data, tables=tables)


def _formula(argument: str) -> str:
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
