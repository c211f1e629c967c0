"""A level that is spelt another way is still that level; and brms's membership weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import labels
from invented import invented

import formulaic_bayes as fb
from formulaic_bayes.data.levels import Labelled, as_categories

Y = np.random.default_rng(0).normal(size=12)
TOWNS = as_categories([Labelled("Oslo", "1"), Labelled("Lund", "2"), Labelled("Bern", "7")])
SPELLINGS = {
    "zeros": (["01", "02", "07"], [1, 2, 7]),
    "no zeros": ([1, 2, 7], ["01", "02", "7.0"]),
    "case": (["North", "South Bay", "S01"], ["north", "SOUTH  BAY", "s1"]),
    "codes": (pd.Categorical.from_codes([0, 1, 2], TOWNS), [1, 2, 7]),
    "labels": ([1, 2, 7], pd.Categorical.from_codes([0, 1, 2], TOWNS)),
    "decimals": (["0.10", "0.20", "1"], np.float32([0.1, 0.2, 1])),
}
spellings = pytest.mark.parametrize(("one", "other"), SPELLINGS.values(), ids=SPELLINGS)


def repeated(values, places=(0, 1, 2) * 4):
    return pd.Series(values).iloc[list(places)].reset_index(drop=True)


def weights_of(model):
    """Rows by levels."""
    (grid,) = model.bound.grids
    arrays = grid(model.bound.table)
    matrix = np.zeros((len(arrays["index"]), len(grid.labels)))
    np.add.at(matrix, (np.arange(len(matrix))[:, None], arrays["index"]), arrays["weights"])
    return matrix


@spellings
@pytest.mark.parametrize("term", ["(1 | g)", "(1 | g:h)", "C(g)"])
def test_predictions(term, one, other):
    fitted = invented(f"y ~ {term}", {"y": Y, "g": repeated(one), "h": "a"})
    np.testing.assert_allclose(fitted.predict({"g": other, "h": "A"}), fitted.predict()[..., :3])


def test_a_new_level_stays_new_and_a_doubtful_one_is_refused():
    with pytest.warns(fb.DataWarning, match="`aB` and `ab`"):
        fitted = invented("y ~ (1 | g)", {"y": Y, "g": repeated(["ab", "aB", "1.1"])})
    table = fitted.model.bound.table.take([0, 1]).with_columns({"g": ["aB", "11"]})
    arrays = fitted.model.bound.grids[0](table)
    assert list(arrays["fitted"][arrays["index"]]) == [1, -1]
    with pytest.raises(fb.DataError, match="`AB` could be `aB` or `ab`"):
        fitted.predict({"g": ["AB"]})


@spellings
def test_keys_of_a_table_of_memberships(one, other):
    side = {"id": repeated(other, [0, 0, 1]), "s": [1, 2, 2]}
    formula, data = "y ~ (1 | mm(s, table=side, on=id))", {"y": Y, "id": repeated(one)}
    found = weights_of(fb.Model(formula, data, tables={"side": side}))
    np.testing.assert_array_equal(found, [[0.5, 0.5], [0, 1], [0, 0]] * 4)


def test_keys_that_one_table_tells_apart():
    formula = "y ~ (1 | mm(s, table=side, on=id))"
    both, one = ["ab", "aB", "c"], ["ab", "c", "c"]
    for ours, theirs in ((both, one), (one, both)):
        side = {"id": theirs, "s": [1, 2, 3]}
        with pytest.raises(fb.DataError, match="both `aB` and `ab`"):
            fb.Model(formula, {"y": Y, "id": repeated(ours)}, tables={"side": side})
    model = fb.Model(formula, {"y": Y, "id": repeated(both)}, tables={"side": side})
    np.testing.assert_array_equal(weights_of(model)[:3], np.eye(3))


@spellings
def test_columns_of_members(one, other):
    data = {"y": Y, "a": repeated(one), "b": repeated(other, (1, 2, 0) * 4)}
    found = fb.Model("y ~ (1 | mm(a, b))", data)
    right = fb.Model("y ~ (1 | mm(a, b))", data | {"b": repeated(one, (1, 2, 0) * 4)})
    assert sorted(labels(found)) == sorted(labels(right))
    assert weights_of(found).sum(axis=0).tolist() == [4, 4, 4]


def test_keys_of_a_table_of_levels():
    steps = {"g": ["01", "02", "07"], "at": [3, 1, 2]}
    formula = "y ~ (1 | gr(g, var=1, levels=steps, order=at))"
    model = fb.Model(formula, {"y": Y, "g": repeated([1, 2, 7])}, tables={"steps": steps})
    assert model.bound.grids[0].labels == ("2", "7", "1")


MEMBERS = {"y": Y[:3], "a": [1, 2, 3], "b": [2, 3, 1], "w1": [1, 2, 6], "w2": [3, 2, 0]}
GIVEN = np.array([[1, 3, 0], [0, 2, 2], [0, 0, 6]])
# From brms 2.23's `standata()`.
RESCALED = np.array([[0.25, 0.75, 0], [0, 0.5, 0.5], [0, 0, 1]])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("weights=cbind(w1, w2)", RESCALED),
        ("weights=cbind(w1, w2), scale=FALSE", GIVEN),
        ("weights=[w1, w2]", GIVEN),
        ("weights=[w1, w2], scale=true", RESCALED),
    ],
)
def test_weights_are_rescaled_in_brmss_spelling(arguments, expected):
    model = fb.Model(f"y ~ (1 | mm(a, b, {arguments}))", MEMBERS)
    np.testing.assert_array_equal(weights_of(model), expected)


def test_negative_weights_cannot_be_rescaled():
    with pytest.raises(fb.DataError, match=r"negative(.|\n)*scale=false"):
        fb.Model("y ~ (1 | mm(a, b, weights=cbind(w1, -w2)))", MEMBERS)


@pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
def test_text_ids_are_not_compared_as_numbers():
    data = {"y": Y, "a": repeated(["1.1", "1.2", "1.3"]), "b": repeated(["1.10", "1.11", "1.12"])}
    assert len(fb.Model("y ~ (1 | mm(a, b))", data).bound.grids[0].labels) == 6
    for fitted, place in ((data["a"], -1), (data["a"].astype(float), 0)):
        bound = fb.Model("y ~ (1 | a)", data | {"a": fitted}).bound
        arrays = bound.grids[0](bound.table.take([0]).with_columns({"a": ["1.10"]}))
        assert list(arrays["fitted"][arrays["index"]]) == [place]
