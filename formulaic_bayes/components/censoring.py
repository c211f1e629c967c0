"""Reading the column that says how each row is censored. The codes are those of brms."""

from __future__ import annotations

import numpy as np

from formulaic_bayes.data.levels import Coded
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values
from formulaic_bayes.syntax.nodes import Node

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
WORDS = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}
_SPELLINGS = {
    **{word[:length]: code for word, code in WORDS.items() for length in range(1, len(word) + 1)},
    **{str(code): code for code in WORDS.values()},
    "false": EXACT,
    "true": RIGHT,
}


def censoring_codes(node: Node, table: Table) -> np.ndarray:
    values = raw_values(node, table)
    coded = Coded.of(values, node.span)
    known = [_SPELLINGS.get(label.casefold(), np.nan) for label in coded.labels]
    codes = np.array([*known, np.nan])[coded.codes]
    remedy = "Use left, none, right and interval; or -1, 0, 1 and 2; or true for right."
    cause = f"`{node}` must say how each row is censored"
    table.refuse(np.isnan(codes), values, cause, node.span, remedy)
    return codes.astype(np.int32)
