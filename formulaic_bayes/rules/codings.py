"""The codings of outcomes and options that the built-in rules' equations take for granted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from formulaic_bayes.data.arithmetic import Expression
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError
from formulaic_bayes.rules.family import RuleFamily
from formulaic_bayes.syntax.nodes import Chain, Name, Node, Number, Parenthesised

_NO_GO = re.compile(
    r"(?i)no(ne|t|[\W_]*(go|press|response))?|wait|(with)?h[eo]ld|avoid|inhibit|stop"
)
_USUAL_WIN = 75
"""Between the Iowa gambling task's 50 and 100, for which `payscale` is 100."""


def recodings(family: RuleFamily, tables: Sequence[Table]) -> dict[str, Node]:
    """The arguments that must be rewritten for the equations to mean what they should."""

    def values(argument: str) -> np.ndarray:
        read = Expression(family.arguments[argument])
        return np.concatenate([read(table, gaps=True) for table in tables])

    if family.built_in == "fictitious":
        node, paid = family.arguments["reward"], _distinct(values("reward"))
        if len(paid) == 2 and 0 in paid:
            # The opposite of nothing is the other outcome, so the two become ±.
            span = node.span
            inner = node if isinstance(node, Name) else Parenthesised(node, span=span)
            doubled = Chain(("*",), (Number(2.0, span=span), inner), span=span)
            size = Number(float(abs(paid.sum())), span=span)
            return {"reward": Chain(("-" if paid.sum() > 0 else "+",), (doubled, size), span=span)}
    if family.built_in in ("pvl_delta", "orl") and "payscale" not in family.settings:
        gains = values("gain")
        wins = gains[gains > 0]
        if len(wins) and (power := round(np.log10(np.median(wins) / _USUAL_WIN))):
            scale = Number(10.0 ** (power + 2), span=family.node.span)
            return {} if scale == family.arguments["payscale"] else {"payscale": scale}
    return {}


def refuse_recoding(family: RuleFamily, tables: Sequence[Table]) -> None:
    """For a schedule's payoffs, which come too late to change a model."""
    for name, node in recodings(family, tables).items():
        cause = f"The schedule's payoffs are not coded as `{family}` assumes."
        raise DataError(cause, family.node.span, f"Give it `{name}={node}`.")


def refuse_miscoded_outcomes(family: RuleFamily, scored: np.ndarray, table: Table) -> None:
    """`scored` marks the trials that have a choice."""
    nodes = {x: node for x, node in family.arguments.items() if x in ("reward", "gain", "loss")}
    values = {x: Expression(node)(table, gaps=True) for x, node in nodes.items()}
    any_outcome = ~np.isnan(np.stack(list(values.values()))).all(axis=0)
    for name, node in nodes.items():
        paid = _distinct(values[name])
        if len(paid) and 0 not in paid:
            unpaid = np.isnan(values[name]) & scored & (any_outcome | (len(paid) == 1))
            if unpaid.sum() > 0.05 * scored.sum():
                cause = (
                    f"`{node}` is often empty and never 0, and an empty outcome teaches nothing."
                )
                raise DataError(cause, node.span, "Write 0 in the table where nothing was paid.")
        if family.built_in == "fictitious" and len(paid) > 1 and paid[0] * paid[-1] >= 0:
            raise DataError(
                f"`fictitious` gives the other option minus the reward, but `{node}` has one sign.",
                node.span,
                "Subtract the outcome that is neither good nor bad, as in "
                f"`fictitious({node} - {(paid[0] + paid[-1]) / 2:g})`; higher must be better.",
            )
    if "loss" in nodes:
        gain, loss = values["gain"], values["loss"]
        remedy = "Give the gain, then the loss. For one net outcome x: `x * (x > 0), x * (x < 0)`."
        # The Iowa rules use only the net outcome, so that may stand alone as the gain.
        is_net = (loss == 0) & ("payscale" in family.arguments)
        cause = f"The gain `{nodes['gain']}` cannot be negative"
        table.refuse((gain < 0) & ~is_net, gain, cause, nodes["gain"].span, remedy)
        cause = f"Only the size of the loss `{nodes['loss']}` counts, so it must keep to one sign"
        table.refuse((loss > 0) & (loss < 0).any(), loss, cause, nodes["loss"].span, remedy)


def with_go_as_one(family: RuleFamily, options: Codes) -> Codes:
    """The options of `go_nogo`, in which the code 1 is the action."""
    given, node = family.settings.get("options"), options.node
    if len(options.levels) != 2:
        cause = f"`go_nogo` is for two options, but `{node}` has {options}."
        raise DataError(cause, node.span, "Code go as 1, no-go as 0, and a lost trial as empty.")
    if given is None and options.levels == ("1", "2"):
        remedy = "If it is 1, add `options=2`. Otherwise code go as 1 and no-go as 0."
        raise DataError(f"Nothing says which of 1 and 2 in `{node}` is go.", node.span, remedy)
    for ordered in (options, replace(options, levels=options.levels[::-1])):
        if not any(map(_NO_GO.fullmatch, compress(ordered.levels, ordered.numbers == 1))):
            return ordered
    cause = f"`go_nogo` takes the code 1 for go, but `{node}` has {options}."
    raise DataError(cause, node.span, "Code go as 1 and no-go as 0.")


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)])
