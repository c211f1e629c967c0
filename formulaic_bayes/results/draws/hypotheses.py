"""Arithmetic and comparisons on result labels, draw by draw."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import Arithmetic, columns_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.labels import Entry, Labels
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.results.draws.posterior import Posterior, find
from formulaic_bayes.syntax.nodes import Chain, Node, Parenthesised
from formulaic_bayes.syntax.parser import parse_expression

_INEQUALITIES = ("<", "<=", ">", ">=")
_LABEL_END = re.compile(r"(?<=\S)(?![\w.\[:(])")
_WORD_OR_SYMBOL = re.compile(r"[\w.]+|.", re.DOTALL)


def test(posterior: Posterior, hypotheses: Sequence[str], prob: float) -> Estimates:
    """Each hypothesis's left side less its right, and the share of draws in which it holds."""
    differences, probabilities = [], []
    for text in hypotheses:
        (node, *further), draws = _read(posterior, text)
        if further:
            remedy = (
                "Pass a list of hypotheses, or use `fit.where(...).share` for them all at once."
            )
            raise UsageError("A hypothesis has one comparison.", remedy=remedy)
        probabilities.append(Arithmetic(node)(draws).mean() if _is_inequality(node) else np.nan)
        if isinstance(node, Chain) and node.operators[0] in (*_INEQUALITIES, "=="):
            node = Chain(("-",), node.operands, span=node.span)
        differences.append(Arithmetic(node)(draws).reshape(posterior.shape))
    table = Estimates.of(np.array(differences), hypotheses, prob)
    table["probability"] = probabilities
    return table


def satisfied(posterior: Posterior, condition: str) -> np.ndarray:
    """Whether each draw, with the chains end to end, meets inequalities joined by `&`."""
    nodes, draws = _read(posterior, condition)
    for node in nodes:
        if not _is_inequality(node):
            remedy = "Write one such as `sessions.radius < 1`, and join several with `&`."
            raise UsageError(f"`{node}` is not an inequality.", node.span, remedy)
    return np.all([Arithmetic(node)(draws) for node in nodes], axis=0)


def _is_inequality(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in _INEQUALITIES


def _read(posterior: Posterior, text: str) -> tuple[list[Node], Table]:
    """The clauses, and a table with a row for each draw and a column for each label in them."""
    if not isinstance(text, str):
        raise UsageError(
            f"A hypothesis is text, not {text!r}.", remedy='Write one such as "x > 0".'
        )
    limits.enforce(len(text), limits.HYPOTHESIS_CHARACTERS, "characters", "Split the hypothesis.")
    clauses, used = _quote_labels(text, posterior.graph.all_labels)
    values = posterior.stacked(list(used.values())).reshape(len(used), math.prod(posterior.shape))
    draws = Table(pd.DataFrame(values.T, columns=list(used)), title="the draws")
    nodes = [parse_expression(clause) for clause in clauses]
    for name in (name for node in nodes for name in columns_of(node, draws)):
        if name.name not in draws:
            example = find(posterior.graph, name.name)[0].label
            raise UsageError(f"`{name}` is not one label.", name.span, f"Write, say, `{example}`.")
    return [node.inner if isinstance(node, Parenthesised) else node for node in nodes], draws


def _quote_labels(text: str, labels: Labels) -> tuple[list[str], dict[str, Entry]]:
    """A label may hold any text, so the longest match at each word goes in backticks."""
    ends = [found.start() for found in _LABEL_END.finditer(text)][::-1]
    clauses, used, at = [""], {}, 0
    while word := _WORD_OR_SYMBOL.match(text, at):
        candidates = ((end, labels.named(text[at:end])) for end in ends if end > at)
        end, entries = next((each for each in candidates if each[1]), (word.end(), []))
        if entries and not word[0].isspace():
            column = entries[0].label.replace("`", "'")
            used[column] = entries[0]
            clauses[-1] += f"`{column}`"
        elif word[0] in ("&", "and"):
            clauses.append("")
        else:
            lone_equals = (
                word[0] == "=" and text[at + 1 : at + 2] != "=" and text[at - 1] not in "<>=!"
            )
            clauses[-1] += "==" if lone_equals else word[0]
            end = word.end()
        at = end
    return [clause for clause in clauses if clause] or [""], used
