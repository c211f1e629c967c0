"""What every option would have paid on every trial, for agents who make their own choices."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.arithmetic import Arithmetic, numbers
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.simulation.paths import predictors_in
from formulaic_bayes.rules.codings import refuse_recoding
from formulaic_bayes.rules.statement import RuleResponse
from formulaic_bayes.syntax.nodes import Name

_OPTION_COLUMNS = ("option", "arm")


class World:
    """For each of a rule's options, the `columns` of a table in which it is always chosen."""

    def __init__(
        self,
        rule: RuleResponse,
        table: Table,
        schedule: Any,
        simulated: Collection[str],
        generator: np.random.Generator,
    ) -> None:
        """`simulated` are the columns that any of the model's responses will write."""
        family, options, outcomes = rule.family, rule.trials.options, rule.payoffs(table)
        for name in family.translation.early:
            cause = f"The rule reads `{name}` before an agent has chosen, so it cannot be paid."
            raise UsageError(cause, remedy=f"Move the lines that read `{name}` below `choose`.")
        assert isinstance(options.node, Name)
        drawn: dict[str, np.ndarray] = {}
        if outcomes:
            if schedule is None:
                raise UsageError(
                    "Agents who choose for themselves need to be told what each option pays.",
                    remedy="Give `schedule=` a table with the columns trial, option and "
                    f"{listing(f'p_{name.name}' for name in outcomes)}, as `fb.drifting_schedule` "
                    "makes.",
                )
            source = Table.read(schedule, title="the schedule")
            rows = _schedule_rows(source, table, rule, simulated)
            drawn = {x.name: _payoffs(x, source, table, rows, generator) for x in outcomes}
        choices = _as_column(options.levels, options.numbers, table.column(options.node))
        self.rule = rule
        self.columns = tuple(
            {options.node.name: choices.take(np.full(len(table), at))}
            | {name: values[at] for name, values in drawn.items()}
            for at in range(len(choices))
        )
        refuse_recoding(family, tuple(map(table.with_columns, self.columns)))

    def data(self, model: CompiledModel, table: Table) -> dict[str, np.ndarray]:
        """The graph's data beneath the rule, with each outcome as steps by options by runs."""
        tables = [table.with_columns(each) for each in self.columns]
        by_option, first = list(map(self.rule.trials, tables)), predictors_in(model, tables[0])
        return {
            name: first[name] for name in model.graph.beneath([model.graph[self.rule.node]]).data
        } | {
            data.name: np.stack([each[f"given.{name}"] for each in by_option], axis=1)
            for name, data in self.rule.outcomes.items()
        }

    def posed(self, table: Table) -> np.ndarray:
        """The rows on which an agent has all that it needs to choose."""
        arrays = self.rule.trials(table.with_columns(self.columns[0]))
        return arrays["posed"][arrays["step"], arrays["run"]]

    def as_columns(self, choices: np.ndarray) -> dict[str, Any]:
        """Those of agents who made these choices, which are NaN where none was asked for."""
        matches = choices[:, None] == self.rule.trials.options.numbers
        stacked = pd.concat(map(pd.DataFrame, self.columns))
        picked = stacked.iloc[matches.argmax(axis=1) * len(choices) + np.arange(len(choices))]
        picked = picked.reset_index(drop=True).where(pd.Series(matches.any(axis=1)), axis=0)
        return {name: column.array for name, column in picked.items()}


def _as_column(levels: tuple[str, ...], codes: np.ndarray, original: pd.Series) -> Any:
    """The options, as the table would hold them."""
    if pd.api.types.is_bool_dtype(original):
        return codes.astype(bool)
    try:
        return pd.to_numeric(np.array(levels, dtype=object))
    except ValueError:
        return pd.Categorical(levels, categories=levels)


def _schedule_rows(
    source: Table, table: Table, rule: RuleResponse, simulated: Collection[str]
) -> np.ndarray:
    """The schedule's row for each option and trial, matched on the columns that the two share.

    A `simulated` column says what happened, and so cannot say which trial a row is for.
    """
    options, sequencing = rule.trials.options, rule.trials.sequencing
    names = [str(options.node).strip("`"), *_OPTION_COLUMNS]
    option = next((name for name in names if name in source), None)
    if option is None:
        raise DataError(
            "The schedule does not say which option a row is for.", remedy="Add a column `option`."
        )
    if sequencing.trial is None and "trial" not in table:
        table = table.with_columns({"trial": sequencing(table).step + 1})
    payoffs = {prefix + name for name in simulated for prefix in ("", "p_", "unpaid_")}
    keys = [x for x in source.frame if x in table and x not in (*payoffs, *names)]

    def labels(of: Table, columns: list[str]) -> list[np.ndarray]:
        return [Coded.of(of.column(Name(x, span=options.node.span))).values() for x in columns]

    offered = pd.MultiIndex.from_arrays(labels(source, [option, *keys]))
    source.refuse(
        offered.duplicated(),
        offered.get_level_values(0),
        f"The schedule must have one row for each {listing([option, *keys])}",
        None,
        "Name its column of trials as the data do, or remove the repeated rows.",
    )
    own, rows = labels(table, keys), []
    for level in options.levels:
        wanted = pd.MultiIndex.from_arrays([np.full(len(table), level, dtype=object), *own])
        rows.append(offered.get_indexer(wanted))
        if rows[-1].min() < 0:
            absent = zip([option, *keys], wanted[rows[-1].argmin()], strict=True)
            cause = f"The schedule has no row for {listing(f'{k} {v}' for k, v in absent)}."
            raise DataError(cause, remedy="Give it a row for every option on every trial.")
    return np.array(rows)


def _payoffs(
    name: Name, source: Table, table: Table, rows: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The amount in the schedule's column `name`, paid with the probability in `p_name`.

    Otherwise the outcome is `unpaid_name`, or 0; but data that hold just two values, such as ±1,
    supply both.
    """
    otherwise: Any = 0.0
    chance = Name(f"p_{name.name}", span=name.span)
    if name.name in source:
        amounts = numbers(name, source)
        source.refuse(np.isnan(amounts), amounts, f"`{name}` must be a number", None, "Fill it in.")
    elif chance.name in source:
        observed = numbers(name, table)
        paid = np.unique(observed[np.abs(observed) > 0])
        if len(paid) == 2 and not (observed == 0).any():
            otherwise, paid = paid[0], paid[1:]
        if len(paid) > 1:
            cause = f"The schedule does not say how much `{name}` is, and it varies in the data."
            raise DataError(
                cause,
                remedy=f"Add `{name.name}` for amounts, and `unpaid_{name.name}` if that is not 0.",
            )
        amounts = np.full(len(source), paid[0] if len(paid) else 1.0)
    else:
        remedy = f"Add `{name.name}` for amounts, `{chance.name}` for their chances, or both."
        raise DataError(f"The schedule says nothing of `{name}`.", remedy=remedy)
    if chance.name not in source:
        return amounts[rows]
    if (unpaid := f"unpaid_{name.name}") in source:
        otherwise = Arithmetic(Name(unpaid, span=name.span))(source)[rows]
    chances = numbers(chance, source)
    is_valid = (chances >= 0) & (chances <= 1)
    source.refuse(~is_valid, chances, f"`{chance}` must lie in [0, 1]", None, "Correct it.")
    return np.where(generator.random(rows.shape) < chances[rows], amounts[rows], otherwise)
