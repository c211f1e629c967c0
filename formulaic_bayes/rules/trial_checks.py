"""Ways in which a table of trials would silently change what a rule means."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import Expression, is_numeric
from formulaic_bayes.data.levels import NUMBER, numbers_of
from formulaic_bayes.data.missing_codes import refuse_missing_codes, suspicion
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.sequences import Sequencing
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values
from formulaic_bayes.errors import DataError, DataWarning, listing, warn
from formulaic_bayes.rules.family import RuleFamily
from formulaic_bayes.syntax.nodes import Applied, Name, Number

_SUBJECT_COLUMNS = ("subject", "subjID", "participant")
_MISSED = re.compile(
    r"(?i)miss(ed|ing)?|none|null|nan|n/?[ar]|omi(ssion|t|tted)|(too)?[ _-]?(slow|late)|invalid"
    r"|too[ _-]?(fast|early|soon)|premature|abort(ed)?"
    r"|time(d)?[ _-]?out|no[ _-]?(resp(onse)?|choice|answer|key|press)|\W{2,}|[-?]"
)
# An option chosen this much less than any other is more likely a lapse.
_RARE = 0.1
# A code that never pays is doubted if it has under this share of the trials, and this chance.
_MOST_MISSED, _UNLIKELY = 0.25, 0.001


def check_option_codes(
    family: RuleFamily,
    options: Codes,
    readers: Mapping[str, Callable[[Table], np.ndarray]],
    table: Table,
) -> None:
    """An index that is no option's code would pick nothing. The data settle most indices."""
    known = {name: read(table) for name, read in readers.items()}
    _refuse_missed_trials(family, options, known, table)
    frame = pd.DataFrame(known | {"choice": options(table)}, table.frame.index)
    values = replace(table, frame=frame.assign(n_options=len(options.levels)))
    is_text = raw_values(options.node, table).dtype == "str" and "options" not in family.settings
    for node in family.translation.option_codes:
        names = [each for each in node.walk() if isinstance(each, Name | Applied)]
        if not all(isinstance(each, Name) and each.name in values for each in names):
            continue
        codes = Expression(node)(values, gaps=True)
        cause = f"`{node}` must be the code of an option, which are {options}"
        remedy = "Change the rule or the codes; `options=[a, b]` numbers text from 1."
        is_stray = ~np.isin(codes, options.numbers) & ~np.isnan(codes)
        values.refuse(is_stray, codes, cause, node.span, remedy)
        if isinstance(node, Number) and is_text:
            level = options.levels[options.numbers.tolist().index(node.value)]
            if level.casefold() != "go" and not NUMBER.fullmatch(level):
                cause = f"The rule's option {node} is taken to be `{level}`."
                warn(f"{cause} Give `options=[...]` to say so, or to change it.", DataWarning)


def _refuse_missed_trials(
    family: RuleFamily, options: Codes, known: Mapping[str, np.ndarray], table: Table
) -> None:
    """A code for a missed trial would be one more option. A list in `options=` settles it."""
    given = family.settings.get("options")
    if not Convention.STRICT_INPUT.in_force or not (given is None or isinstance(given, Number)):
        return
    choice, levels = options(table), options.levels
    rows = {
        x: np.flatnonzero(choice == code) for x, code in zip(levels, options.numbers, strict=True)
    }
    words = [level for level in levels if not NUMBER.fullmatch(getattr(level, "code", level))]
    outcomes = [np.nan_to_num(known[name]) for name in family.translation.outcomes]
    outcomes = [x for x in outcomes if np.ptp(x)]  # A setting, such as `payscale`, is no payoff.
    varying = [own for own in rows.values() if any(len(set(x[own])) > 1 for x in outcomes)]
    is_numbered = not np.isnan(numbers_of(levels)).any()

    def is_missed(level: str, code: float) -> bool:
        if _MISSED.fullmatch(level) or words == [level]:
            return True
        if given is not None:
            return False
        own = rows[level]
        is_unpaid = bool(outcomes) and all(np.ptp(x[own]) == 0 >= x[own[0]] for x in outcomes)
        if code <= 0 and NUMBER.fullmatch(level):
            # Options may count from 0, but a missed trial never pays.
            rarest = min(len(each) for other, each in rows.items() if other != level)
            return is_unpaid or len(own) < _RARE * rarest
        is_inner = is_numbered and options.numbers.min() < code < options.numbers.max()
        if not is_unpaid or is_inner or len(varying) < 2:
            return False
        # The worst of the other options would seldom give this one outcome so many times running.
        alike = np.all([x == x[own[0]] for x in outcomes], axis=0)
        chance = max((alike[each].sum() + 1) / (len(each) + 1) for each in varying) ** len(own)
        return bool(chance < _UNLIKELY and 1 < len(own) < _MOST_MISSED * np.isfinite(choice).sum())

    found = {
        level: rows[level]
        for level, code in zip(levels, options.numbers, strict=True)
        if len(rows[level]) and is_missed(level, code)
    }
    named = (level if NUMBER.fullmatch(level) else f'"{level}"' for level in levels)
    otherwise = f"write `options=[{listing(named)}]`"
    if found and len(levels) > 2:
        raise suspicion(options.node, table, found, otherwise, "a missed trial")
    refuse_missing_codes(options.node, table, "nominal", otherwise)


def refuse_unused_order(sequencing: Sequencing, table: Table) -> None:
    """A column that plainly says whose a trial is, or when, should not be overlooked."""
    if not Convention.STRICT_INPUT.in_force:
        return
    subject = next((name for name in _SUBJECT_COLUMNS if name in table), None)
    if not sequencing.subject and subject and table.column_named(subject).nunique() > 1:
        cause = f"The whole table is taken as one learner's, though `{subject}` has several."
        remedy = f"Add `pool({subject})`, or `subject={subject}`. If it is one, drop that column."
        raise DataError(cause, remedy=remedy)
    if sequencing.trial is None and "trial" in table:
        trial = table.column_named("trial")
        if is_numeric(trial) and (trial.groupby(sequencing(table).run).diff() < 0).any():
            cause = "Trials are taken in the order of the rows, which is not that of `trial`."
            remedy = (
                "Add `trial=trial`, and `reset=` for blocks. If the rows' order is right, drop it."
            )
            raise DataError(cause, remedy=remedy)
