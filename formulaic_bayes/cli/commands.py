"""What each command does. Each returns whether its result can be trusted."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import formulaic_bayes as fb
from formulaic_bayes.cli import output
from formulaic_bayes.cli.paths import read_formula, read_tables
from formulaic_bayes.errors import FitWarning, UsageError, warn
from formulaic_bayes.syntax.parser import parse

_SAMPLING = ("method", "seed", "chains", "draws", "warmup", "target_accept", "cores")


def fit(options: Namespace) -> bool:
    if options.columns and not options.save:
        raise UsageError("`--columns` says what to save.", remedy="Add `--save FILE`.")
    model = _model(options)
    columns = "all" if options.columns == ["all"] else options.columns

    from formulaic_bayes.results.draws.posterior import find
    from formulaic_bayes.storage.fits import check_destination
    from formulaic_bayes.storage.tables import further_columns

    # Every mistake is found before the sampling, which may be long.
    for label in options.label or ():
        find(model.graph, label)
    if options.save:
        check_destination(options.save)
        further_columns(model.bound.whole_table, columns)
    settings = {x: getattr(options, x) for x in _SAMPLING if getattr(options, x) is not None}
    progress = sys.stderr.isatty() and not options.quiet
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fitted = model.fit(**settings, quiet=True, progress=progress)
    try:
        if options.save:
            fitted.save(options.save, columns=columns)
    finally:
        # The estimates outlive a full disk.
        _summarise(fitted, options)
    return fitted.verdict.healthy


def show(options: Namespace) -> bool:
    if options.data is None and "~" in options.formula and not options.formula.endswith(".nc"):
        raise UsageError("A formula needs a table.", remedy="Write `show FORMULA DATA`.")
    model = fb.load(options.formula).model if options.data is None else _model(options)
    print(model.code().rstrip() if options.code else model.graph if options.graph else model)
    return True


def summary(options: Namespace) -> bool:
    fitted = fb.load(options.fit)
    _summarise(fitted, options)
    return fitted.verdict.healthy


def predict(options: Namespace) -> bool:
    """One line for each row of the table, with no estimates where a value was missing."""
    fitted = fb.load(options.fit)

    import pandas as pd

    from formulaic_bayes import conventions
    from formulaic_bayes.data.table import Table
    from formulaic_bayes.results.prediction.predictions import response_named

    asked = {x: getattr(options, x) for x in ("kind", "prob", "groups", "seed", "response")}
    bound, is_new = fitted.model.bound, options.data is not None
    with conventions.only(fitted.model.conventions):
        new, beside = read_tables(options, fitted.model.program)
    source = Table.read(new, beside, bound.table.functions) if is_new else bound.whole_table
    numbers = pd.RangeIndex(1, len(source) + 1, name="row")
    kept = [source.column_named(name).set_axis(numbers) for name in options.keep]
    if is_new:
        source = replace(source, frame=source.frame.set_axis(numbers), title="the new table")
        table = _side_by_side(fitted.predict_summary(source, **asked))
    else:
        table = _side_by_side(fitted.predict_summary(tables=beside, **asked))
        table = table.set_axis(
            numbers[bound.narrowed(response_named(fitted.model, options.response)).rows]
        )
    _write(pd.concat([*kept, table.reindex(numbers)], axis="columns"), fitted, options)
    return fitted.verdict.healthy


def _side_by_side(table: Any) -> Any:
    """Where a row has a line for each category, those become columns such as `P(low).mean`."""
    import pandas as pd

    if table.index.nlevels == 1 or table.index.names[-1] != "category":
        return table
    each = (table.xs(x, level=-1).add_prefix(f"P({x}).") for x in table.index.unique(-1))
    return pd.concat(each, axis="columns")


def compare(options: Namespace) -> bool:
    data, _ = read_tables(options)
    fits = {path: fb.load(path, data=data) for path in options.fits}
    table = fb.compare(fits, options.criterion, by=options.by, refit=options.refit)
    table["healthy"] = [fits[path].verdict.healthy for path in table.index]
    for path, each in fits.items():
        _caution(each, f"{path}: ")
    table = table.rename_axis("fit")
    text = table.to_string(float_format="{:.2f}".format)
    output.write(table, {"criterion": options.criterion}, options, text)
    return bool((table["reliable"] & table["healthy"]).all())


def report(options: Namespace) -> bool:
    fitted = fb.load(options.fit)
    fitted.report(options.output)
    _caution(fitted)
    return fitted.verdict.healthy


def _model(options: Namespace) -> fb.Model:
    formula = read_formula(options.formula)
    # A typo need not wait for pandas to load.
    data, beside = read_tables(options, parse(formula))
    return fb.Model(formula, data, tables=beside, plan=options.plan)


def _summarise(fitted: fb.Fit, options: Namespace) -> None:
    from formulaic_bayes.results.draws.summary import as_text

    table = fitted.summary(
        options.label, prob=options.prob, units=options.units, extra=options.extra
    )
    if output.chosen_format(options) != "text":
        return _write(table, fitted, options)
    if options.output:
        _caution(fitted)
    text = "\n\n".join([fitted.heading, as_text(table), str(fitted.verdict)])
    return output.write(table, {}, options, text)


def _write(table: Any, fitted: fb.Fit, options: Namespace) -> None:
    """A fit's table as CSV or JSON."""
    facts = {
        "formula": str(fitted.model.program),
        "method": fitted.sampled.settings.method,
        "seed": fitted.seed,
        "prob": options.prob,
        "healthy": fitted.verdict.healthy,
        "verdict": str(fitted.verdict),
    }
    if fitted.approximate:
        table.insert(table.shape[1], "approximate", True, allow_duplicates=True)
    _caution(fitted)
    output.write(table, facts, options)


def _caution(fitted: fb.Fit, prefix: str = "") -> None:
    if fitted.approximate or not fitted.verdict.healthy:
        warn(f"{prefix}{fitted.verdict}", FitWarning)
