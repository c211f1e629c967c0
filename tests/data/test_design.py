import itertools
import random

import formulae
import numpy as np
import pandas as pd
import pytest
from helpers import labels

import formulaic_bayes as fb
from formulaic_bayes.data.table import Table
from formulaic_bayes.terms.builder import Need
from formulaic_bayes.terms.column_scales import ColumnScales


def design(right, table, **options):
    return fb.Model(f"y ~ {right}", table, **options).graph.data["design"].value


def test_any_set_of_terms_has_full_rank_and_spans_its_indicators(table):
    crossed = pd.concat([table] * 4, ignore_index=True)
    crossed[["x", "z"]] = np.random.default_rng(1).normal(size=(len(crossed), 2))
    pool = [each for n in (1, 2, 3) for each in itertools.combinations("abcxz", n)]
    generator = random.Random(0)
    for _ in range(120):
        terms, intercept = generator.sample(pool, generator.randint(1, 4)), generator.randint(0, 1)
        blocks = [np.ones((len(crossed), intercept))]
        for term in terms:
            block = np.ones((len(crossed), 1))
            for name in term:
                columns = pd.get_dummies(crossed[[name]]).to_numpy(float)
                block = (block[:, :, None] * columns[:, None]).reshape(len(crossed), -1)
            blocks.append(block)
        everything = np.hstack(blocks)
        ours = design(" + ".join([str(intercept), *map(":".join, terms)]), crossed)
        rank = np.linalg.matrix_rank
        assert (
            ours.shape[1] == rank(ours) == rank(everything) == rank(np.hstack([ours, everything]))
        )


@pytest.mark.parametrize("right", ["a + x + a:x", "0 + a + b + a:b", "poly(x, 3)", "bs(x, df=5)"])
def test_columns_agree_with_formulae(right, table):
    theirs = formulae.design_matrices(right, table).common.design_matrix
    np.testing.assert_allclose(design(right, table), theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("I(-x**2)", lambda d: -(d.x**2)),
        ("I(2^-z)", lambda d: 2**-d.z),
        ("scale(I(x + z))", lambda d: (d.x + d.z - (d.x + d.z).mean()) / (d.x + d.z).std()),
        ("I(x > 0)", lambda d: d.x > 0),
        ("I(a != 'lo')", lambda d: d.a != "lo"),
        ("small:large", lambda d: d.g * 1200.0),
        ("twice(x, by=2)", lambda d: 2 * d.x),
    ],
)
def test_arithmetic(right, expected, table):
    table = table.assign(small=(table.g * 12).astype("int8"), large=np.int8(100))
    found = design(right, table, functions={"twice": lambda x, by: x * by})
    np.testing.assert_allclose(found[:, 1], expected(table))


@pytest.mark.parametrize(
    "right",
    [
        "0 + x*a",
        "a/b",
        "I(scale(x)^2)",
        "poly(x, 2)",
        "bs(z, df=4)",
        "C(g) + center(z)",
        "(x | a:b)",
    ],
)
def test_a_few_rows_encode_as_they_did_in_the_fit(right, table):
    bound = fb.Model(f"y ~ {right}", table).bound
    again = bound.encode(Table(table.iloc[[7, 1]]), set(Need))
    for name, data in bound.graph.data.items():
        np.testing.assert_allclose(again[name], data.value[[7, 1]] if data.by_row else data.value)


def test_labels_and_reference_levels(table):
    table = table.assign(
        year=np.tile([96, 100, 9], 20),
        health=pd.Categorical(table.b, ["unused", "q", "p"]),
        dose=np.where(table.c == "u", "placebo", "Treated"),
    )
    assert labels(fb.Model('y ~ C(a, ref="mid") + health + dose + log(z):x', table)) == [
        "Intercept", "a[lo]", "a[top]", "health[p]", "dose[Treated]", "log(z):x", "sigma",
    ]  # fmt: skip
    assert labels(fb.Model("y ~ factor(year)", table))[1:3] == ["year[96]", "year[100]"]


def test_awkward_column_names_keep_distinct_labels(table):
    names = ["sigma", "Intercept", "prior", "a/b", "x:z", "âge"]
    table[names] = np.random.default_rng(2).normal(size=(len(table), len(names)))
    model = fb.Model("y ~ " + " + ".join(f"`{name}`" for name in names) + " + x:z", table)
    assert labels(model) == [
        "Intercept", "`sigma`", "`Intercept`", "prior", "a/b", "`x:z`", "âge", "x:z", "sigma",
    ]  # fmt: skip


def test_a_column_scale_is_its_residual_on_the_others():
    rng = np.random.default_rng(3)
    matrix = np.column_stack([np.ones(40), rng.normal(5, 2, (40, 3)) @ rng.normal(size=(3, 3))])
    expected = []
    for at in range(4):
        others = np.delete(matrix, at, axis=1)
        residual = matrix[:, at] - others @ np.linalg.lstsq(others, matrix[:, at])[0]
        expected.append(np.sqrt(np.mean(residual**2)))
    np.testing.assert_allclose(ColumnScales.of(matrix, has_intercept=True).own, expected)


def test_gaps_drop_only_rows_of_used_columns_and_leave_the_frame_alone(table):
    table.loc[[0, 1], "y"], table.loc[[1, 2], "a"], table.loc[5, "z"] = np.nan, None, np.nan
    table.loc[9, "visits"] = None
    before = table.copy()
    with pytest.warns(fb.DataWarning, match=r"3 rows dropped .*\(y: 2, a: 2\)"):
        model = fb.Model("y ~ a + mm(visits)", table)
    assert list(model.bound.table.frame.index) == list(range(3, 60))
    pd.testing.assert_frame_equal(table, before)


def test_a_header_in_another_case_gives_the_same_model(table):
    formula = "y ~ x + a + mm(visits); sigma ~ z"
    assert str(fb.Model(formula, table.rename(columns=str.upper))) == str(fb.Model(formula, table))
    with pytest.raises(fb.DataError, match="no column `ab`"):
        fb.Model("y ~ ab", table.assign(AB=table.x, Ab=table.z))
