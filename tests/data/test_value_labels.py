"""A labelled column is its labels as categories, and its codes as numbers."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import labels
from invented import invented

import formulaic_bayes as fb
from formulaic_bayes import conventions
from formulaic_bayes.data.opening import read_table

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
ROWS = 70
NOISE = np.random.default_rng(0).normal(size=ROWS)
AGREEMENT = {1: "Disagree", 2: "Unsure", 3: "Agree"}


@pytest.fixture(params=["sav", "dta"])
def written(request, tmp_path):
    def write(codes, names):
        path = tmp_path / f"data.{request.param}"
        frame = pd.DataFrame({"y": NOISE, "v": np.resize(codes, ROWS)})
        if request.param == "sav":
            pyreadstat.write_sav(frame, path, variable_value_labels={"v": names})
        else:
            frame.to_stata(path, write_index=False, value_labels={"v": names})
        return path

    return write


def same_data(one, other):
    pairs = zip(one.arguments().values(), other.arguments().values(), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


@pytest.mark.parametrize(
    ("names", "levels"),
    [
        (["Low", "", " ", "High"], ["Low", "2", "3", "High"]),
        (["Low", "-", "-", "High"], ["Low", "- (2)", "- (3)", "High"]),
        (["Low", "2", "3", "High"], ["Low", "2", "3", "High"]),
        (["North", "South", "East"], ["North", "South", "East", "4"]),
    ],
)
def test_each_code_is_a_category(written, names, levels):
    path = written([1, 2, 3, 4], dict(enumerate(names, 1)))
    assert list(read_table(path)["v"][:4]) == levels
    assert sum("threshold" in x for x in labels(fb.Model("v ~ cumulative()", path))) == 3


@pytest.mark.parametrize(
    "formula",
    [
        "exp(y) | cens(1 - v) ~ weibull()",
        "y ~ scale(v)",
        "y ~ I(v > 0)",
        "v ~ y",
        "v ~ cumulative() + y",
        "y | weights(v + 1) ~ 1",
    ],
)
def test_codes_are_the_numbers_of_an_unlabelled_table(written, formula):
    path, bare = written([0, 1], {0: "Lost", 1: "Died"}), {"y": NOISE, "v": np.resize([0, 1], ROWS)}
    assert same_data(fb.Model(formula, path), fb.Model(formula, bare))


def test_labelled_deaths_are_not_left_censored_by_arithmetic(written):
    with pytest.raises(fb.DataError, match="censored on the left"):
        fb.Model("exp(y) | cens(1 - v) ~ weibull()", written([1, 2], {1: "Lost", 2: "Died"}))


def test_labels_that_are_other_numbers_are_those_numbers(written):
    path, bare = written([1, 2], {1: "10", 2: "25"}), {"y": NOISE, "v": np.resize([10, 25], ROWS)}
    assert same_data(fb.Model("y ~ I(v)", path), fb.Model("y ~ I(v)", bare))
    with pytest.raises(fb.DataError, match="must hold numbers"):
        fb.Model("y ~ I(v)", written([1, 2, 3], {1: "0", 2: "1", 3: "2 to 5"}))


@pytest.mark.parametrize("term", ["v", "I(v^2)", 'I(v == "Agree")', "mo(v)", "(1 | v)"])
def test_new_rows_may_give_labels_or_codes_even_after_saving(written, tmp_path, term):
    path = written([1, 2, 3], AGREEMENT)
    fitted = invented(f"y ~ {term}", path)
    fitted.save(tmp_path / "fit.nc")
    expected = fitted.predict()[..., [2, 0]]
    for each in (fitted, fb.load(tmp_path / "fit.nc")):
        for new in ({"v": [3, 1]}, {"v": ["Agree", "Disagree"]}, read_table(path).iloc[[2, 0]]):
            np.testing.assert_allclose(each.predict(new), expected)


def test_codes_survive_pandas_and_simulation(written):
    table = read_table(written([0, 1, 2], dict(enumerate(AGREEMENT.values()))))
    table = pickle.loads(pickle.dumps(pd.concat([table, table]).query("y > -1")))
    simulated = fb.Model("v ~ cumulative()", table).simulate(seed=1)
    codes = simulated.assign(v=simulated["v"].cat.codes)
    assert same_data(fb.Model("y ~ I(v)", simulated), fb.Model("y ~ I(v)", codes))


def test_another_label_of_a_code_is_another_level(written):
    fitted = invented("y ~ v", written([1, 2], {1: "Oslo", 2: "Bergen"}))
    with pytest.raises(fb.DataError, match="fitted levels"):
        fitted.predict(written([1, 2], {1: "Lund", 2: "Umea"}))


@pytest.mark.parametrize(("code", "name"), [(4, "Refused"), (9, "Don't know"), (0, "No answer")])
@pytest.mark.parametrize("formula", ["v ~ cumulative()", "y ~ mo(v)", "y ~ scale(v)", "v ~ y"])
def test_a_label_for_no_answer_is_refused_until_it_is_emptied(written, formula, code, name):
    path = written([1, 2, 3, code], AGREEMENT | {code: name})
    with pytest.raises(fb.DataError, match=f"`{name}`(.|\n)*missing="):
        fb.Model(formula, path)
    bare = fb.Model(formula, {"y": NOISE, "v": np.resize([1, 2, 3, np.nan], ROWS)})
    table = read_table(path)
    assert same_data(fb.Model(formula, read_table(path, missing={"v": code})), bare)
    assert same_data(fb.Model(formula, read_table(path, missing=[name])), bare)
    assert same_data(fb.Model(formula, table.assign(v=table.v.mask(table.v == name))), bare)


def test_a_label_for_no_answer_among_amounts_is_missing(written):
    ages = read_table(written([20, 99, 85, 98, 31], {98: "Don't know", 99: "Refused"}))["v"]
    np.testing.assert_array_equal(ages[:5], [20, np.nan, 85, np.nan, 31])


def test_labels_that_only_resemble_no_answer(written):
    for names in (["No", "Don't know", "Yes"], ["No response", "Partial", "Complete"]):
        model = fb.Model("v ~ cumulative()", written([1, 2, 3], dict(enumerate(names, 1))))
        assert f"threshold[{names[0]}|{names[1]}]" in labels(model)
    model = fb.Model("v ~ bernoulli()", written([0, 1], {0: "Accepted", 1: "Refused"}))
    assert "`Refused` counts as success" in str(model)


def test_havens_missing_values_need_no_labels():
    table = read_table(Path(__file__).with_name("files") / "declared.rds")
    assert table.isna().to_numpy().tolist() == [[False] * 3, [True] * 3, [False] * 3]


def test_a_smooth_takes_the_codes(written):
    path = written(range(7), dict(enumerate("abcdefg")))
    bare = {"y": NOISE, "v": np.resize(range(7), ROWS)}
    assert same_data(fb.Model("y ~ s(v)", path), fb.Model("y ~ s(v)", bare))


@pytest.mark.parametrize(("code", "name"), [(99, "Proxy"), (9, "Not sure"), (-9, "Filtered out")])
@pytest.mark.parametrize("formula", ["v ~ cumulative()", "y ~ mo(v)", "y ~ scale(v)", "v ~ y"])
def test_a_code_beyond_a_gap_is_refused_whatever_its_label(written, formula, code, name):
    with pytest.raises(fb.DataError, match=f"`{name}`(.|\n)*missing="):
        fb.Model(formula, written([1, 2, 3, code], AGREEMENT | {code: name}))


def test_a_code_beyond_a_gap_may_be_a_category(written):
    path = written([1, 2, 3, 99], {1: "Bus", 2: "Car", 3: "Train", 99: "Other"})
    for formula in ("v ~ categorical()", "y ~ v", 'y ~ I(v == "Bus")', "y ~ I(v)"):
        assert len(fb.Model(formula, path).bound.table) == ROWS


@pytest.mark.parametrize(
    ("names", "emptied"),
    [
        ({1: "Disagree", 4: "Don't know", 7: "Agree"}, []),
        ({1: "1 missing", 7: "7+ missing"}, []),
        ({1: "Unknown", 7: "Famous"}, []),
        ({1: "Low", 6: "High", 7: "Not sure"}, [7]),
        ({7: "7. Refused"}, [7]),
    ],
)
def test_the_points_of_a_scale_are_not_emptied(written, names, emptied):
    found = read_table(written(range(1, 8), names))["v"]
    assert set(range(1, 8)) - set(found) == set(emptied)


def test_not_sure_may_be_the_end_of_a_scale(written):
    path = written([1, 2, 3], {1: "Not sure", 2: "Fairly sure", 3: "Very sure"})
    assert "threshold[Not sure|Fairly sure]" in labels(fb.Model("v ~ cumulative()", path))


@pytest.mark.parametrize("ends", [("0 - none", "3 - worst"), ("None", "Worst"), ("0", "3+")])
def test_labels_that_are_partly_numbers(written, ends):
    path = written([1, 2, 3, 4], {1: ends[0], 2: "1", 3: "2", 4: ends[1]})
    bare = {"y": NOISE, "v": np.resize(range(4), ROWS)}
    assert same_data(fb.Model("v ~ y", path), fb.Model("v ~ y", bare))


@pytest.mark.parametrize("names", [("Yes", "No"), ("1. Yes", "2. No"), ("Correct", "Wrong")])
def test_yes_is_above_no_whatever_the_codes(written, names):
    table = read_table(written([1, 2, 2], dict(enumerate(names, 1))))
    table = table.assign(a=NOISE > 0, b=NOISE > 0.5)
    bare = table.assign(v=np.resize([1, 0, 0], ROWS))
    for formula in ("v ~ bernoulli()", "y ~ v"):
        assert same_data(fb.Model(formula, table), fb.Model(formula, bare))
    assert f"{names[1]} < {names[0]}" in str(fb.Model("t =~ twopl(v, a, b)", table))


def test_a_file_is_read_as_it_was_for_a_fit_saved_earlier(written):
    with conventions.only([]):
        merged = read_table(written([1, 2, 3], {1: "Low", 2: "Low", 3: "High"}))["v"]
        kept = read_table(written([1, 2, 77], {77: "Refusal"}))["v"]
    assert list(merged.cat.codes[:3]) == [0, 0, 1]
    assert list(kept[:3]) == [1, 2, 77]
