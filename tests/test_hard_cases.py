"""Inputs that trip modelling packages, where no feature's own tests have them."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat, labels
from invented import invented
from odd_programs import VALID, ordinary_tables
from rule_tasks import call_of, log_likelihood_at, played
from scipy import special, stats
from set_values import fit_at

import formulaic_bayes as fb

QUICK = {"chains": 2, "draws": 1000, "cores": 1, "seed": 1, "quiet": True}
DATA, TABLES = ordinary_tables()


def test_a_factors_levels_do_not_run_into_other_columns_names():
    rng, names = np.random.default_rng(0), [f"var2{at}" for at in range(1, 10)]
    table = pd.DataFrame(rng.normal(size=(45, 10)), columns=["y", *names])
    table["var2"] = pd.Categorical(np.arange(45) % 9 + 1)
    found = labels(fb.Model("y ~ var2 + var21..var29", table))
    assert found == ["Intercept", *(f"var2[{at}]" for at in range(2, 10)), *names, "sigma"]


def test_unequal_runs_in_any_order_leave_each_subjects_likelihood_alone():
    values, whole = {"alpha": 0.35, "tau": 0.2}, played("bandit", 3, 30)
    expected = log_likelihood_at(fb.Model(call_of("bandit"), whole), values)
    lengths = np.array([30, 1, 12])[pd.factorize(whole["subject"])[0]]
    cut = whole[whole["trial"] <= lengths].sample(frac=1, random_state=0)
    found = log_likelihood_at(fb.Model(call_of("bandit"), cut), values)
    np.testing.assert_allclose(found, expected[cut.index])


def rasch_fit(persons, items):
    rng, difficulty = np.random.default_rng(0), np.linspace(-2, 2, items)
    chance = special.expit(rng.normal(size=(persons, 1)) - difficulty)
    table = pd.DataFrame(rng.binomial(1, chance)).add_prefix("q")
    model = fb.Model(f"t =~ rasch(q0..q{items - 1}, levels=[0, 1])", table)
    return fit_at(model, {"t.sd": 1, "*.difficulty": difficulty}), table, difficulty


def scores_on_a_grid(table, difficulty):
    t = np.linspace(-8, 8, 4001)
    right, wrong = (special.log_expit(sign * (t - difficulty[:, None])) for sign in (1, -1))
    log_joint = stats.norm.logpdf(t) + (table == 1).values @ right + (table == 0).values @ wrong
    shares = special.softmax(log_joint, axis=1)
    return np.column_stack([shares @ t, np.sqrt(shares @ t**2 - (shares @ t) ** 2)])


def test_a_thousand_people_with_gaps_score_alike_at_once_and_in_pieces():
    fit, table, difficulty = rasch_fit(1000, 6)
    table = table.astype(float)
    table.iloc[3, 2] = table.iloc[5] = np.nan
    at_once = fit.scores(table)[["mean", "sd"]]
    np.testing.assert_allclose(at_once, scores_on_a_grid(table, difficulty), atol=1e-3)
    np.testing.assert_allclose(at_once.loc[5], [0, 1], atol=1e-3)
    pieces = pd.concat(fit.scores(table[at : at + 250]) for at in range(0, 1000, 250))
    pd.testing.assert_frame_equal(pieces[["mean", "sd"]], at_once, atol=1e-3)


@pytest.mark.slow
def test_a_person_who_answered_1300_items():
    fit, table, difficulty = rasch_fit(20, 1300)
    table.iloc[0] = 1
    found = fit.scores(table)[["mean", "sd"]]
    np.testing.assert_allclose(found, scores_on_a_grid(table, difficulty), atol=2e-3)
    assert np.isfinite(fit.log_likelihood(table)).all()


def test_perfect_separation_has_the_posterior_that_a_grid_gives():
    table = pd.DataFrame({"won": [0, 0, 0, 1, 1, 1], "x": [-3.0, -2, -1, 1, 2, 3]})
    with pytest.warns(fb.FitWarning, match="separation"):
        fit = fb.fit("won ~ bernoulli() + x", table, **QUICK)
    a, b = np.meshgrid(np.linspace(-30, 30, 301), np.linspace(-3, 60, 2001))
    signed = (2 * table.won.values - 1) * (a[..., None] + b[..., None] * table.x.values)
    priors = stats.t.logpdf(a, 3, 0, 2.5) + stats.t.logpdf(b, 3, 0, 2.5 / table.x.std(ddof=0))
    shares = special.softmax(special.log_expit(signed).sum(axis=-1) + priors).sum(axis=1)
    median = b[np.searchsorted(shares.cumsum(), 0.5), 0]
    assert np.median(flat(fit, "x")) == pytest.approx(median, abs=0.12)


@pytest.mark.parametrize(("of_y", "of_x"), [(1e9, 1e-9), (1e-9, 1e9)])
def test_far_units_give_the_least_squares_answer(table, of_y, of_x):
    fit = fb.fit("y ~ x", table.assign(y=table.y * of_y, x=table.x * of_x), **QUICK)
    line, slopes = stats.linregress(table.x, table.y), flat(fit, "x") * of_x / of_y
    assert fit.verdict.healthy
    assert [slopes.mean(), slopes.std()] == pytest.approx([line.slope, line.stderr], abs=0.02)


def test_a_collinear_pair_with_priors_shares_its_slope(table):
    formula = "y ~ x + copy; prior coef ~ normal(0, 2)"
    fit = fb.fit(formula, table.assign(copy=table.x), **QUICK)
    one, other = flat(fit, "x"), flat(fit, "copy")
    slope = stats.linregress(table.x, table.y).slope
    assert (one + other).mean() == pytest.approx(slope, abs=0.02)
    assert (one - other).std() == pytest.approx(2 * 2**0.5, rel=0.1)


def test_among_many_aliased_columns_the_first_names_its_own_partners(table):
    with pytest.raises(fb.DataError, match=r"`u` is an exact combination of `x`, `z` in"):
        fb.Model("y ~ x + z + u + won + v", table.assign(u=table.x - table.z, v=2 * table.won))


@pytest.mark.parametrize(
    "formula",
    [
        "z ~ x",
        "y ~ x:z",
        "y ~ offset(z)",
        "y | weights(z) ~ x",
        "y | se(z) ~ x",
        "y ~ s(z)",
        "y ~ gp(z)",
        "y ~ mo(z)",
        "y ~ poly(z, 2)",
        "y ~ (z | g)",
        "y ~ mm(g, n, weights=[z, 1])",
        "pick ~ bandit(z)",
        "f =~ pcm(q1, q2) + continuous(z)",
        "f =~ pcm(q1, q2); f ~ z",
    ],
)
def test_an_infinity_is_refused_wherever_a_number_is_read(formula):
    table = DATA.assign(z=DATA.n.where(DATA.index != 7, np.inf))
    with pytest.raises(fb.DataError, match=r"z\)?` .* row 7"):
        fb.Model(formula, table)


@pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
@pytest.mark.parametrize("program", VALID, ids=range(len(VALID)))
def test_one_row_builds_or_names_a_column(program):
    try:
        assert "1 row used" in str(fb.Model(program, DATA.iloc[[1]], tables=TABLES))
    except fb.DataError as error:
        assert any(name in error.span.text or f"`{name}`" in error.cause for name in DATA)


@pytest.mark.parametrize("odd", ["3?", "about 3", "3 mg", "(3)", "3-", "#DIV/0!"])
def test_a_few_numbers_with_one_odd_cell_are_no_factor(table, odd):
    with pytest.raises(fb.DataError) as caught:
        fb.Model("y ~ dose", table.assign(dose=[odd, *"123" * 19, "1", "2"]))
    assert f"`{odd}`" in caught.value.cause


def test_a_few_decimal_commas_are_no_factor(table):
    with pytest.raises(fb.DataError, match="as text, such as `0,5`"):
        fb.Model("y ~ dose", table.assign(dose=["0,5", "1", "1,5"] * 20))


@pytest.mark.parametrize("top", ["3+", ">2", "3-5", "3 or more"])
def test_numbered_levels_may_end_in_a_range(table, top):
    model = fb.Model("y ~ kids", table.assign(kids=[top, *"012" * 19, "1", top]))
    assert f"kids[{top}]" in labels(model)


@pytest.mark.parametrize("other", ["case.", "ｃａｓｅ"])
def test_a_level_typed_another_way_is_pointed_out(table, other):
    with pytest.raises(fb.DataError, match=f"both `case` and `{other}`"):
        fb.Model("y ~ arm", table.assign(arm=["case", "control", other] * 20))


def test_items_that_share_steps_are_never_put_in_alphabetical_order():
    words = np.array(["never", "rarely", "often", "always"])
    table = pd.DataFrame(
        {
            "a": pd.Categorical(words[DATA.q1.clip(upper=3) - 1], words[:3], ordered=True),
            "b": pd.Categorical(words[DATA.q2.clip(lower=2) - 1], words[1:], ordered=True),
        }
    )
    with pytest.raises(fb.DataError, match="share their categories"):
        fb.Model("f =~ rating_scale(a, b)", table)


def test_a_long_table_may_have_unused_columns_of_any_kind():
    odd = DATA.assign(lists=[[1, 2]] * 60, waves=1j)
    odd = pd.concat([odd, odd[["x"]]], axis="columns")
    formula = "f =~ twopl(won, item=trial, person=g); f ~ arm"
    assert str(fb.Model(formula, odd)) == str(fb.Model(formula, DATA))


def test_nothing_done_with_a_fit_changes_the_users_frame(table):
    table.loc[3, "x"], table.loc[4, "a"] = np.nan, " mid "
    before = table.copy()
    with pytest.warns(fb.DataWarning):
        fit = invented("y ~ x + a", table)
    expected = fit.predict()
    fit.effect("a")
    simulated = fit.model.simulate(seed=1)
    simulated.loc[:, "x"] = 0
    pd.testing.assert_frame_equal(table, before)
    table.loc[:, "x"] = 0
    assert fit.predict().equals(expected)


@pytest.mark.parametrize("mangled", ["1,2", "01.02.2005", "2005-01-02", "2-Jan"])
def test_a_membership_that_a_spreadsheet_mangled_is_refused(tmp_path, mangled):
    path = tmp_path / "trial.csv"
    path.write_text(f"y;sessions\n0,5;1\n1,5;{mangled}\n2,5;2\n1,0;3\n")
    with pytest.raises(fb.DataError, match=r"(?s)line 3 .* spreadsheet"):
        fb.Model("y ~ mm(sessions)", path)
