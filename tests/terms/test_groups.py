import numpy as np
import pandas as pd
import pytest
from helpers import labels

import formulaic_bayes as fb

Y = {"y": [0.3, 1.2, -0.5, 2.0], "client": [1, 2, 3, 4]}
SHARES = [[0.5, 0.5, 0], [0, 0, 1], [0, 0, 0], [1 / 3, 1 / 3, 1 / 3]]
VISITS = pd.DataFrame({"client": [4, 1, 2, 4, 1, 4, 9], "s": [1, 1, 3, 2, 2, 3, 3]})


def memberships(term, columns, **options):
    """The membership matrix, and its levels."""
    bound = fb.Model(f"y ~ {term}", pd.DataFrame(Y | columns), **options).bound
    (grid,) = bound.grids
    arrays = grid(bound.table)
    matrix = np.zeros((len(bound.table), len(grid.labels)))
    np.add.at(matrix, (np.arange(len(matrix))[:, None], arrays["index"]), arrays["weights"])
    return matrix, list(grid.labels)


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("mm(s)", {"s": [[1, 2], [3], [], (1, 2, 3)]}),
        ("mm(s)", {"s": ["1;2", "3", None, "1; 2;3;"]}),
        ("mm(s)", {"s": ["1, 2", 3.0, " ", "[1, 2, 3]"]}),
        (
            "mm(c1..c3)",
            {"c1": [1, 3, None, 1], "c2": [2, None, None, 2], "c3": [None, None, None, "3"]},
        ),
        ("mm(matrix=S1..S3)", {"S1": [1, 0, 0, 1], "S2": [1, 0, 0, 1], "S3": [0, 1, None, 1]}),
        ("mm(s, table=visits, on=client)", {}),
    ],
)
def test_every_layout_gives_equal_shares(term, columns):
    np.testing.assert_allclose(memberships(term, columns, tables={"visits": VISITS})[0], SHARES)


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("mm(s, weights=w)", {"s": ["1;2", "2", None, "1"], "w": ["2;-0.5", "3", None, "1"]}),
        (
            "mm(c, d, weights=[w, -0.5])",
            {"c": [1, 2, None, 1], "d": [2, None, None, None], "w": [2, 3, None, 1]},
        ),
        ("mm(matrix=[A, B])", {"A": [2, 0, 0, 1], "B": [-0.5, 3, 0, 0]}),
        ("mm(s, table=visits, on=client, weights=w)", {}),
    ],
)
def test_given_weights_are_used_as_given(term, columns):
    visits = {"client": [1, 1, 2, 4], "s": [1, 2, 2, 1], "w": [2, -0.5, 3, 1]}
    matrix, _ = memberships(term, columns, tables={"visits": visits})
    np.testing.assert_allclose(matrix, [[2, -0.5], [0, 3], [0, 0], [1, 0]])


def test_a_member_listed_twice_counts_twice():
    np.testing.assert_allclose(
        memberships("mm(s)", {"s": ["1;1;2", "2", "1", "2"]})[0][0], [2 / 3, 1 / 3]
    )


@pytest.mark.parametrize(
    ("cells", "option", "steps"),
    [
        (["9;10", "13", None, "9"], "", ["9", "10", "11", "12", "13"]),
        (["S10;S9", "S12", None, "S9"], "", ["S9", "S10", "S11", "S12"]),
        (
            ["2024-02-01;2023-12-25", "2024-02-08", None, None],
            "",
            ["2023-12-25", "2024-02-01", "2024-02-08"],
        ),
        (["201;101", "1001", None, "101"], ", order=sorted", ["101", "201", "1001"]),
        (
            pd.Categorical(["may", "jan", None, "jan"], ["jan", "feb", "may"], ordered=True),
            "",
            ["jan", "feb", "may"],
        ),
    ],
)
def test_steps_follow_the_levels_order(cells, option, steps):
    assert memberships(f"mm(s, var=1{option})", {"s": cells})[1] == steps


def test_a_levels_table_gives_series_and_order():
    sessions = {"s": [1, 2, 3, 4, 5], "site": list("BABAA"), "week": [2, 30, 1, 4, 5]}
    term = "mm(s, var=1, levels=sessions, series=site, order=week)"
    model = fb.Model(f"y ~ {term}", Y | {"s": ["1;3", "2", "", "4"]}, tables={"sessions": sessions})
    assert model.bound.grids[0].runs == {"A": ("4", "5", "2"), "B": ("3", "1")}
    assert list(model.graph.data["s.position"].value) == [0, 1, 2, 0, 1]
    assert "5 steps in 2 series" in str(model)


def test_a_step_attended_only_by_a_dropped_row_is_still_a_step():
    with pytest.warns(fb.DataWarning):
        _, steps = memberships("mm(s, var=1)", {"s": ["1", "2", "3", "4"], "y": [np.nan, 1, 2, 4]})
    assert steps == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["101;201", "301", None, "101"], "order="),
        (["ann;bob", "cy", None, "ann"], "no order"),
        (["1;2", "3.4", "5", "1"], "spreadsheet"),
        (["1;2", "01-Feb", "5", "1"], "spreadsheet"),
        ([1.2, 3, 5, 1], "spreadsheet"),
        (["01/02/2024", "03/02/2024", None, None], "start with its year"),
        (["11/2023", "01/2024", None, None], "start with its year"),
        (["Q4 2023", "Q1 2024", None, None], "start with its year"),
    ],
)
def test_doubtful_steps_are_refused(cells, cause):
    with pytest.raises(fb.DataError, match=cause):
        memberships("mm(s, var=1)", {"s": cells})


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ 0 + (x | g)", "g.sd[Intercept] g.sd[x] g.cor[Intercept,x]"),
        ("y ~ 0 + (x || g)", "g.sd[Intercept] g.sd[x]"),
        ("y ~ 0 + (1 | arm/b)", "arm.sd[Intercept] arm:b.sd[Intercept]"),
        ("y ~ 0 + (1 | gr(g, by=arm))", "g.sd[left,Intercept] g.sd[right,Intercept]"),
        (
            "spend ~ hurdle(lognormal) + 0 + (1 | g)",
            "g.sd[any.Intercept] g.sd[amount.Intercept] g.cor[any.Intercept,amount.Intercept]",
        ),
        (
            "spend ~ hurdle(lognormal) + 0; any ~ (1 | g); spend.amount ~ (1 | g)",
            "g.sd[any.Intercept] g.sd[amount.Intercept]",
        ),
        (
            "spend ~ hurdle(lognormal) + 0; any ~ (1 | i | g); spend.amount ~ (0 + x | i | g)",
            "g.sd[any.Intercept] g.sd[amount.x] g.cor[any.Intercept,amount.x]",
        ),
        (
            "spend ~ hurdle(lognormal) + 0 + x + (1 | g); any ~ . - x - (1 | g) + z",
            "any.z amount.x g.sd[amount.Intercept]",
        ),
        (
            "y ~ 0 + mm(visits, var=1)",
            "visits.sd[Intercept] visits.ar[1,Intercept,Intercept] "
            "visits.cov[Intercept,Intercept] visits.radius",
        ),
        (
            "y ~ 0 + (x || gr(g, var=1, stationary=false))",
            "g.ar[1,Intercept,Intercept] g.cov[Intercept,Intercept] g.radius[Intercept] "
            "g.ar[1,x,x] g.cov[x,x] g.radius[x]",
        ),
    ],
)
def test_blocks_and_their_labels(formula, expected, table):
    found = [label.replace(" ", "") for label in labels(fb.Model(formula, table))]
    assert found == [*expected.split(), "sigma"]


def test_a_gap_in_by_drops_rows_and_a_change_within_a_level_is_refused(table):
    with pytest.raises(fb.DataError, match="constant within a level"):
        fb.Model("y ~ (1 | gr(g, by=b))", table)
    with pytest.warns(fb.DataWarning, match="arm: 12"):
        fb.Model("y ~ (1 | gr(g, by=arm))", table.assign(arm=table.arm.mask(table.g.isin([1, 7]))))
