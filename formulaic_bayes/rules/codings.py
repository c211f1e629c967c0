"""Codings of options and outcomes that would silently change what a rule's equations mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import Arithmetic
from formulaic_bayes.data.levels import NUMBER, numbers_of
from formulaic_bayes.data.missing_codes import refuse_missing_codes, suspicion
from formulaic_bayes.data.options import Codes, read_options
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values
from formulaic_bayes.errors import DataError, DataWarning, listing, warn
from formulaic_bayes.rules.family import RuleFamily
from formulaic_bayes.syntax.nodes import Applied, Chain, Name, Node, Number, Parenthesised

_NO_GO = re.compile(
    r"(?i)no(ne|t|[\W_]*(go|press|response))?|wait|(with)?h[eo]ld|avoid|inhibit|stop"
)
_MISSED = re.compile(
    r"(?i)miss(ed|ing)?|none|null|nan|n/?[ar]|omi(ssion|t|tted)|(too)?[ _-]?(slow|late)|invalid"
    r"|too[ _-]?(fast|early|soon)|premature|abort(ed)?"
    r"|time(d)?[ _-]?out|no[ _-]?(resp(onse)?|choice|answer|key|press)|\W{2,}|[-?]"
)
# An option chosen this much less than any other is more likely a lapse.
_RARE = 0.1
# A code that never pays is doubted if it has under this share of the trials, and this chance.
_MOST_MISSED, _UNLIKELY = 0.25, 0.001
_USUAL_WIN = 75
"""Between the Iowa gambling task's 50 and 100, for which `payscale` is 100."""


def recodings(family: RuleFamily, tables: Sequence[Table]) -> dict[str, Node]:
    """The arguments that must be rewritten for the equations to mean what they should."""

    def values(argument: str) -> np.ndarray:
        read = Arithmetic(family.arguments[argument])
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
    values = {x: Arithmetic(node)(table, gaps=True) for x, node in nodes.items()}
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


def options_of(family: RuleFamily, choice: Node, table: Table) -> Codes:
    options = read_options(choice, family.settings.get("options"), table)
    if family.translation.binary and len(options.levels) != 2:
        cause = f"`bernoulli` is for two options, but `{choice}` has {len(options.levels)}."
        raise DataError(cause, family.translation.binary.span, "Use `softmax`.")
    return _with_go_as_one(family, options) if family.built_in == "go_nogo" else options


def _with_go_as_one(family: RuleFamily, options: Codes) -> Codes:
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
        codes = Arithmetic(node)(values, gaps=True)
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


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)])
