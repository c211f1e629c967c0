"""Differential item functioning: the groups of `dif=`, and what it takes to compare them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import is_numeric
from formulaic_bayes.data.design import Design
from formulaic_bayes.data.levels import label
from formulaic_bayes.data.missing_codes import check_amounts, refuse_missing_codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, categories, is_factor_call, learn, raw_values
from formulaic_bayes.errors import DataError
from formulaic_bayes.items.statement import Section
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name, Node
from formulaic_bayes.syntax.terms import INTERCEPT, Term


def grouped_by(dif: Node) -> Node:
    return Arguments(dif, ["x"], ["ref"])["x"] if is_factor_call(dif) else dif


def differs_by(section: Section, group: Node) -> bool:
    return section.dif is not None and grouped_by(section.dif) == group


def as_factor(dif: Node) -> Node:
    return dif if is_factor_call(dif) else Call("C", (dif,), span=dif.span)


def read_groups(dif: Node, table: Table) -> Factor:
    labels, values = categories(dif, table).labels, raw_values(dif, table)
    is_amount = is_numeric(values) and not is_factor_call(dif) and not _are_codes(labels)
    if is_amount and Convention.STRICT_INPUT.in_force:
        middle = label(np.unique(values)[:-1].clip(max=values.median())[-1])
        raise DataError(
            f"`dif=` compares groups, but `{dif}` looks like an amount, with {len(labels):,} "
            f"values from {labels[0]} to {labels[-1]}.",
            dif.span,
            f"Cut it into groups, as in `dif=I({dif} > {middle})`. If each value is a group, write "
            f"`dif=C({dif})`.",
        )
    if isinstance(dif, Name):
        refuse_missing_codes(dif, table, "nominal", f"write `dif=C({dif})`")
    else:
        check_amounts(dif, table)
    if not 1 < len(labels) <= len(table) / 5:
        cause = f"`dif=` compares a few groups, but `{dif}` has {len(labels):,}."
        raise DataError(cause, dif.span, "Name a column with two or more, each of some size.")
    groups = learn(as_factor(dif), table)
    assert isinstance(groups, Factor)
    return groups


def _are_codes(labels: Sequence[str]) -> bool:
    """A few numbers of any kind, or a dozen at most that count up from 0 or 1."""
    counted = [tuple(map(str, range(first, first + min(len(labels), 12)))) for first in (0, 1)]
    return len(labels) <= 5 or tuple(labels) in counted


def refuse_unanchored(
    trait: str, dif: Node, items: Sequence[np.ndarray], anchors: Sequence[np.ndarray], table: Table
) -> None:
    """`items` has the answers to each of the trait's items, and `anchors` to those held alike."""
    groups = categories(dif, table)
    answering, anchored = (
        groups.codes[~np.isnan(np.stack(x)).all(axis=0)] for x in (items, anchors)
    )
    for at in np.setdiff1d(answering, anchored):
        raise DataError(
            f"Nobody whose `{dif}` is `{groups.labels[at]}` answered an anchor, so a difference in "
            f"`{trait}` cannot be told from one in the items.",
            dif.span,
            "List an item that they answered without `dif=`, or leave the group out.",
        )


def refuse_tied_means(trait: str, dif: Node, terms: Sequence[Term], table: Table) -> None:
    """A term such as a straight line in the groups' codes leaves their means short of free."""
    if not any(dif in node.walk() for term in terms for node in term):
        return
    design, groups = Design.learn([INTERCEPT, *terms], table)(table), categories(dif, table)
    design = design / np.maximum(np.linalg.norm(design, axis=0), np.finfo(float).tiny)
    members = np.eye(len(groups.labels))[groups.codes]
    if not np.allclose(design @ np.linalg.lstsq(design, members)[0], members, atol=1e-6):
        raise DataError(
            f"Items differ by `{dif}`, but the regression of `{trait}` does not give each of those "
            "groups its own mean, so a difference in the trait would pass for DIF.",
            dif.span,
            f"In that regression, write `C({dif})` in place of the term in `{dif}`.",
        )
