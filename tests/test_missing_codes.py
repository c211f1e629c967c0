"""Codes for missing values are refused, and values that only resemble them are not."""

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb

ROWS = 120
pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")


def column(scale, codes, each=6):
    """The scale's values in equal shares, after a few rows of each code."""
    return [*np.repeat(codes, each).tolist(), *np.resize(scale, ROWS - each * len(codes)).tolist()]


def items(first):
    random = np.random.default_rng(0)
    others = {f"q{j}": random.permutation(np.resize(first[-40:], ROWS)) for j in (2, 3)}
    return pd.DataFrame({"q1": first} | others)


AMOUNTS = np.random.default_rng(1).normal(size=ROWS)


@pytest.mark.parametrize("kind", ["nominal", "graded"])
@pytest.mark.parametrize("code", [-99, -1, 9, 99, 999])
def test_an_item_with_a_missing_code_is_refused(kind, code):
    with pytest.raises(fb.DataError, match=f"`q1` has `{code}` in 6 rows, from row 0"):
        fb.Model(f"t =~ {kind}(q1..q3)", items(column([1, 2, 3, 4], [code])))


@pytest.mark.parametrize(
    ("scale", "code", "each"),
    [
        (AMOUNTS, -99, 1),
        (AMOUNTS, -9, 3),
        (np.round(50 + 20 * AMOUNTS).clip(0, 100), 999, 1),
        (np.round(50 + 20 * AMOUNTS).clip(0, 100), -99, 4),
        (np.arange(18, 71), 99, 5),
        (np.arange(1, 8), 99, 2),
    ],
)
def test_a_continuous_item_with_a_missing_code_is_refused(scale, code, each):
    with pytest.raises(fb.DataError, match=f"`q1` has `{code}`"):
        fb.Model("t =~ continuous(q1..q3)", items(column(scale, [code], each)))


def test_amounts_that_reach_a_customary_code_are_kept():
    fb.Model("t =~ continuous(q1..q3)", items(column(np.arange(0, 96), [99], 3)))
    fb.Model("t =~ continuous(q1..q3, ub=99)", items(column(np.arange(40), [99])))
    fb.Model("t =~ continuous(I(q1), q2, q3)", items(column(np.arange(40), [99])))
