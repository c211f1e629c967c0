"""The commands and their options."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

from formulaic_bayes.cli import commands

_SAVED = "a saved fit"
_DATA = "the table that was fitted, for columns that were not saved"


def parser() -> ArgumentParser:
    whole = ArgumentParser(
        prog="formulaic-bayes",
        description="Bayesian models from R-style formulas.",
        epilog="Exit status: 0 success, 1 a mistake in the formula, the data or a file, "
        "2 a mistake in the command, 3 a result that should not be trusted.",
    )
    # Every command's files are checked alike, whichever of them it takes.
    whole.set_defaults(formula=None, data=None, fit=None, fits=[], table=[], save=None, output=None)
    subcommands = whole.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], bool], explanation: str) -> ArgumentParser:
        own = subcommands.add_parser(run.__name__, help=explanation, description=explanation)
        own.set_defaults(run=run)
        return own

    _fit(command(commands.fit, "fit a model, print its summary, and perhaps save it"))
    _show(command(commands.show, "print a model without fitting it, or a saved fit's model"))
    _summary(command(commands.summary, "summarise a saved fit"))
    _predict(command(commands.predict, "predict from a saved fit"))
    _compare(command(commands.compare, "rank saved fits by how well they predict"))
    _report(command(commands.report, "write a saved fit's report as one HTML page"))
    return whole


def _fit(own: ArgumentParser) -> None:
    own.add_argument("formula", help="a formula, or a file that holds one")
    own.add_argument("data", help="a table, such as a CSV file")
    _building(own)
    own.add_argument("--method", choices=["nuts", "laplace"], help="laplace is approximate")
    own.add_argument("--seed", type=int, help="the same seed gives the same draws")
    own.add_argument("--chains", type=int, help="default 4")
    own.add_argument("--draws", type=int, help="for each chain; default 1000")
    own.add_argument("--warmup", type=int, help="for each chain; default 400")
    own.add_argument("--target-accept", type=float, help="raised by itself if sampling diverges")
    own.add_argument("--cores", type=int, help="default all")
    own.add_argument("--quiet", action="store_true", help="no progress bar")
    own.add_argument("--save", metavar="FILE", help="save the fit, as in fit.nc")
    own.add_argument(
        "--columns",
        action="append",
        metavar="NAME",
        help="a column to save besides the model's own, or all",
    )
    _summarising(own)


def _show(own: ArgumentParser) -> None:
    own.add_argument("formula", help=f"a formula, a file that holds one, or {_SAVED}")
    own.add_argument("data", nargs="?", help="the formula's table, such as a CSV file")
    _building(own)
    view = own.add_mutually_exclusive_group()
    view.add_argument("--graph", action="store_true", help="print the model graph")
    view.add_argument("--code", action="store_true", help="print the NumPyro source")


def _summary(own: ArgumentParser) -> None:
    own.add_argument("fit", help=_SAVED)
    _summarising(own)


def _predict(own: ArgumentParser) -> None:
    own.add_argument("fit", help=_SAVED)
    own.add_argument("data", nargs="?", help="a table of new rows; default the fitted ones")
    _tables(own)
    own.add_argument("--kind", default="mean", help="mean (default), response, or a parameter")
    own.add_argument("--groups", default="keep", choices=["keep", "population", "zero", "new"])
    own.add_argument("--response", help="which one, if the model has several")
    own.add_argument("--seed", type=int, help="default the fit's")
    own.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="a column to copy across"
    )
    _interval(own)
    _writing(own, "csv", "json")


def _compare(own: ArgumentParser) -> None:
    own.add_argument("fits", nargs="+", metavar="fit", help=_SAVED)
    own.add_argument("--criterion", default="loo", choices=["loo", "waic", "dic", "kfold"])
    own.add_argument("--by", metavar="COLUMN", help="leave out whole levels of this column")
    own.add_argument("--refit", action="store_true", help="refit where Pareto k is high")
    own.add_argument("--data", metavar="FILE", help=_DATA)
    _reading(own)
    _writing(own, "text", "csv", "json")


def _report(own: ArgumentParser) -> None:
    own.add_argument("fit", help=_SAVED)
    own.add_argument("output", help="the page to write, as in report.html")


def _building(own: ArgumentParser) -> None:
    _tables(own)
    own.add_argument(
        "--no-plan", dest="plan", action="store_false", help="keep the model's own coordinates"
    )


def _tables(own: ArgumentParser) -> None:
    own.add_argument(
        "--table", action="append", default=[], metavar="NAME=FILE", help="a further table"
    )
    _reading(own)


def _reading(own: ArgumentParser) -> None:
    own.add_argument(
        "--sheet",
        action="append",
        default=[],
        metavar="[NAME=]SHEET",
        help="a workbook's sheet, for the data or for the further table NAME",
    )
    own.add_argument("--encoding", help="of files that are not UTF-8, such as cp1252")
    own.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="[COLUMN=]CODE",
        help="a code for a missing value in the data, as in --missing=-99",
    )


def _summarising(own: ArgumentParser) -> None:
    own.add_argument("--label", action="append", help="a label, quantity or pattern to show")
    own.add_argument("--units", action="store_true", help="show each group's effect too")
    own.add_argument("--extra", action="store_true", help="add the median, mcse and Geweke's z")
    _interval(own)
    _writing(own, "text", "csv", "json")


def _interval(own: ArgumentParser) -> None:
    def share(text: str) -> float:
        if not 0 < float(text) < 1:
            raise ArgumentTypeError("give a share, such as 0.95")
        return float(text)

    own.add_argument("--prob", type=share, default=0.95, help="the interval's; default 0.95")


def _writing(own: ArgumentParser, *formats: str) -> None:
    own.add_argument("-o", "--output", metavar="FILE", help="default standard output")
    own.add_argument(
        "--format", choices=formats, help=f"default the output's suffix, or else {formats[0]}"
    )
    own.set_defaults(formats=formats)
