"""Codes for missing values are refused, and values that only resemble them are not."""

import numpy as np
import pandas as pd
import pytest
from helpers import labels

import formulaic_bayes as fb
from formulaic_bayes.data.opening import read_table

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


FORMULAS = ["v ~ cumulative() + y", "v ~ categorical()", "y ~ mo(v)"]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("codes", [[-99], [999], [9], [8, 9], [-9, -8], [-1], [-99, 99]])
def test_categories_with_missing_codes_are_refused_until_they_are_emptied(formula, codes):
    table = {"v": column([1, 2, 3, 4, 5], codes), "y": AMOUNTS}
    with pytest.raises(fb.DataError, match=f"`v` has `{codes[0]}`(.|\n)*missing="):
        fb.Model(formula, table)
    emptied = fb.Model(formula, read_table(table, missing=codes))
    right = fb.Model(formula, pd.DataFrame(table).iloc[6 * len(codes) :])
    np.testing.assert_equal(emptied.arguments(), right.arguments())


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    "values",
    [
        column(range(1, 10), []),
        column([-2, -1, 1, 2], []),
        column([-1, 0, 1, 2], []),
        column([3, 4, 5, 6, 8], []),
        column([9, 12, 13, 14], []),
        column([0, 25, 50, 75, 99], []),
        [*np.resize([0, 1, 2, 3], ROWS - 7), 4, 4, 4, 5, 5, 6, 9],
    ],
    ids=[
        "one to nine",
        "no middle",
        "from minus one",
        "cylinders",
        "schooling",
        "wide steps",
        "thin tail",
    ],
)
def test_scales_that_only_resemble_codes(formula, values):
    assert len(fb.Model(formula, {"v": values, "y": AMOUNTS}).bound.table) == ROWS


def test_a_code_that_is_real_can_be_kept():
    table = {"v": column([1, 2, 3], [9]), "y": AMOUNTS}
    assert "threshold[3|9]" in labels(fb.Model("v ~ cumulative(levels=[1, 2, 3, 9])", table))
    assert "9.Intercept" in labels(fb.Model("C(v) ~ categorical()", table))
    assert "8, 9." in str(fb.Model("y ~ mo(C(v))", table))


@pytest.mark.parametrize("formula", ["v ~ y", "y ~ v", "y ~ scale(v)", "y ~ s(v)", "log(v) ~ y"])
def test_amounts_with_missing_codes(formula):
    with pytest.raises(fb.DataError, match="`v` has `999` in 6 rows"):
        fb.Model(formula, {"v": column(range(18, 80), [999]), "y": AMOUNTS})
    with pytest.warns(fb.DataWarning, match="`v` has `999` in 1 row"):
        fb.Model(formula, {"v": column(range(18, 80), [999], 1), "y": AMOUNTS})


@pytest.mark.filterwarnings("error")
def test_amounts_that_are_meant():
    table = pd.DataFrame({"v": column(range(18, 80), [999]), "y": AMOUNTS})
    fb.Model("y ~ I(v)", table)
    fb.Model("v | cens(lost) ~ weibull()", table.eval("lost = v == 999"))
    fb.Model("y ~ v", table.assign(v=np.resize([-7, 0, 1, 2, 3], ROWS)))


def trials(options, shares, unpaid=None):
    random = np.random.default_rng(0)
    choice = pd.Series(options).iloc[random.choice(len(options), 400, p=shares)].to_numpy()
    return {"choice": choice, "reward": random.integers(0, 2, 400) * (choice != unpaid)}


@pytest.mark.parametrize(
    "options",
    [
        [0, 1, 2],
        [-1, 0, 1],
        [0, -1, 1],
        [99, 1, 2],
        ["miss", "left", "right"],
        ["Too slow", "left", "right"],
        ["x", "1", "2"],
    ],
    ids=str,
)
@pytest.mark.parametrize("missed", [0.02, 0.2])
def test_missed_trials_are_no_option(options, missed):
    table = trials(options, [missed, 0.5 - missed / 2, 0.5 - missed / 2], options[0])
    with pytest.raises(fb.DataError, match=f"`choice` has `{options[0]}`"):
        fb.Model("choice ~ bandit(reward)", table)
    model = fb.Model("choice ~ bandit(reward)", read_table(table, missing={"choice": options[0]}))
    assert set(model.bound.responses[0].trials.options.levels) == set(map(str, options[1:]))


@pytest.mark.parametrize(
    ("table", "setting"),
    [
        (trials([0, 1, 2], [0.05, 0.2, 0.75]), ""),
        (trials([0, 1, 2], [0.05, 0.2, 0.75], 0), ", options=3"),
        (trials(["none", "a", "b"], [0.05, 0.2, 0.75]), ', options=["none", "a", "b"]'),
    ],
)
def test_options_that_resemble_missed_trials(table, setting):
    model = fb.Model(f"choice ~ bandit(reward{setting})", table)
    assert len(model.bound.responses[0].trials.options.levels) == 3


@pytest.mark.parametrize("formula", ["v ~ y", "y ~ v"])
@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 7), [-1]),
        (range(11, 70), [-1]),
        (range(6), [-8]),
        (range(0, 50_000, 500), [-1]),
        (range(18, 70), [-2, -1]),
    ],
)
def test_small_negative_codes_among_amounts(formula, scale, codes):
    with pytest.raises(fb.DataError, match=f"`v` has `{codes[0]}`"):
        fb.Model(formula, {"v": column(scale, codes, 3), "y": AMOUNTS})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [range(30), [1], [1, 3, 5], [0, 3, 6, 12], [-7, 0, 1, 2]])
def test_minus_one_that_belongs(scale):
    assert len(fb.Model("y ~ v", {"v": column(scale, [-1]), "y": AMOUNTS}).bound.table) == ROWS


@pytest.mark.parametrize(
    "formula", ["I(7 - {}) ~ y", "y ~ I({} + y^2)", "y ~ I({} > 3)", "I(7 - {}) ~ cumulative()"]
)
def test_arithmetic_does_not_vouch_for_a_code(formula):
    table = {"v": column(range(1, 7), [-99]), "y": AMOUNTS}
    with pytest.raises(fb.DataError, match="`v` has `-99`"):
        fb.Model(formula.format("v"), table)
    fb.Model(formula.format("I(v)"), table)


def test_a_formula_that_names_a_code_knows_of_it():
    table = {"v": column(range(1, 7), [-99]), "y": AMOUNTS}
    assert len(fb.Model("y ~ I(v == -99) + I(v * (v != -99))", table).bound.table) == ROWS


def test_nine_beside_six_points_and_a_code_among_groups():
    with pytest.raises(fb.DataError, match="`q1` has `9`"):
        fb.Model("t =~ continuous(q1..q3)", items(column(range(1, 7), [9])))
    table = items(column([1, 2, 3], [])).assign(g=column([1, 2], [-99]))
    with pytest.raises(fb.DataError, match="`g` has `-99`"):
        fb.Model("t =~ graded(q1, q2) + graded(q3, dif=g)", table)
