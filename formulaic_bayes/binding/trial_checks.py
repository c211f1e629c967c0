"""Ways in which a table of trials would silently change what a rule means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulaic_bayes.components.rules.family import RuleFamily
from formulaic_bayes.data.arithmetic import Expression, is_numeric
from formulaic_bayes.data.levels import NUMBER
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.sequences import Sequencing
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values
from formulaic_bayes.errors import DataWarning, warn
from formulaic_bayes.syntax.nodes import Applied, Name, Number

_SUBJECT_COLUMNS = ("subject", "subjID", "participant")


def check_option_codes(
    family: RuleFamily,
    options: Codes,
    readers: Mapping[str, Callable[[Table], np.ndarray]],
    table: Table,
) -> None:
    """An index that is no option's code would pick nothing. The data settle most indices."""
    known = {name: read(table) for name, read in readers.items()}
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


def warn_of_unused_order(sequencing: Sequencing, table: Table) -> None:
    """A column that plainly says whose a trial is, or when, should not be overlooked."""
    subject = next((name for name in _SUBJECT_COLUMNS if name in table), None)
    if not sequencing.subject and subject and table.column_named(subject).nunique() > 1:
        cause = f"The whole table is taken as one learner's, though `{subject}` has several."
        warn(f"{cause} Add `pool({subject})`, or `subject={subject}`.", DataWarning)
    elif sequencing.trial is None and "trial" in table:
        trial = table.column_named("trial")
        if is_numeric(trial) and (trial.groupby(sequencing(table).run).diff() < 0).any():
            cause = "Trials are taken in the order of the rows, which is not that of `trial`."
            warn(f"{cause} Add `trial=trial`, and `reset=` for blocks.", DataWarning)
