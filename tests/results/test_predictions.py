"""Predictions, likelihoods and effects, against calculations by hand from the draws."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import flat
from invented import invented
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes.codegen import evaluate

STEPS = 20


def pooled(array):
    return array.values.reshape(-1, *array.shape[2:])


def attendance(trial):
    matrix = np.zeros((len(trial), STEPS))
    for row, cell in enumerate(trial.sessions.fillna("")):
        attended = [int(session) - 1 for session in cell.split(";") if session]
        matrix[row, attended] = 1 / max(len(attended), 1)
    return matrix


def by_hand(fit, rows, members):
    """P(any), the log amount's mean and sigma, each by draw and row."""
    design = np.column_stack([np.ones(len(rows)), rows.treat, rows.baseline, rows.sex == "m"])
    sessions = flat(fit, "sessions.effect").reshape(-1, STEPS, 2)
    gate, amount = (
        flat(fit, f"{part}.*") @ design.T + sessions[..., at] @ members.T
        for at, part in enumerate(["any", "amount"])
    )
    return stats.norm.cdf(gate), amount, flat(fit, "sigma")[:, None]


def mean_by_hand(fit, rows, members):
    chance, amount, sigma = by_hand(fit, rows, members)
    return chance * np.exp(amount + sigma**2 / 2)


def test_predictions_and_likelihood(therapy, trial, monkeypatch):
    monkeypatch.setattr(evaluate, "BLOCK_CELLS", 1)
    chance, amount, sigma = by_hand(therapy, trial, attendance(trial))
    mean = mean_by_hand(therapy, trial, attendance(trial))
    np.testing.assert_allclose(pooled(therapy.predict()), mean)
    np.testing.assert_allclose(pooled(therapy.predict(kind="any")), chance)
    np.testing.assert_allclose(pooled(therapy.predict(kind="amount")), mean / chance)
    np.testing.assert_allclose(therapy.predict_summary()["median"], np.median(mean, axis=0))
    density = stats.lognorm(sigma, scale=np.exp(amount)).pdf(trial.drinks)
    expected = np.log(np.where(trial.drinks > 0, chance * density, 1 - chance))
    assert therapy.log_likelihood().dims == ("chain", "draw", "unit")
    np.testing.assert_allclose(pooled(therapy.log_likelihood()), expected)


def test_one_new_row_needs_no_response_and_keeps_its_axis(therapy, trial):
    row = trial.iloc[[5]].drop(columns="drinks")
    predicted = therapy.predict(row)
    assert dict(predicted.sizes) == {"chain": 4, "draw": 1000, "row": 1}
    np.testing.assert_allclose(predicted, therapy.predict().sel(row=[5]))
    without = therapy.predict(row.drop(columns="sessions"), groups="zero")
    np.testing.assert_allclose(pooled(without), mean_by_hand(therapy, row, np.zeros((1, STEPS))))
    with pytest.raises(fb.DataError, match="fitted levels"):
        therapy.predict(row.assign(sex="x"))


def test_a_future_session_is_forecast_and_shared_by_its_rows(therapy):
    rows = pd.DataFrame({"treat": 0, "baseline": 0.0, "sex": "f", "sessions": ["21", "21", "20"]})
    first, second, last = stats.norm.ppf(pooled(therapy.predict(rows, "any"))).T - flat(
        therapy, "any.Intercept"
    )
    np.testing.assert_array_equal(first, second)
    assert therapy.predict(rows, "any").equals(therapy.predict(rows, "any"))
    latest = flat(therapy, "sessions.effect")[:, -2:]
    np.testing.assert_allclose(last, latest[:, 0], atol=1e-6)
    expected = (flat(therapy, "sessions.ar")[:, :2] * latest).sum(axis=1)
    innovation = (first - expected) / np.sqrt(flat(therapy, "sessions.cov")[:, 0])
    assert stats.kstest(innovation, "norm").pvalue > 0.001
    with pytest.raises(fb.DataError, match="not after the fitted ones"):
        therapy.predict(rows.assign(sessions="0"))


def test_new_groups_are_drawn_from_the_population(table):
    fit = fb.fit("y ~ 0 + (1 | g)", table, seed=1, quiet=True)
    kept, renewed = (
        pooled(fit.predict({"g": [3, 99]}, groups=groups)) for groups in ("keep", "new")
    )
    np.testing.assert_allclose(kept[:, 0], flat(fit, "g.effect[3, Intercept]"))
    for draws in (kept[:, 1], renewed[:, 0]):
        assert stats.kstest(draws / flat(fit, "g.sd"), "norm").pvalue > 0.001
    noise = pooled(fit.predict({"g": [3]}, "response"))[:, 0] - kept[:, 0]
    assert stats.kstest(noise / flat(fit, "sigma"), "norm").pvalue > 0.001


def test_an_offset_feeds_only_the_amount(table):
    fit = fb.fit("count ~ hurdle(cloglog, poisson) + offset(log(z))", table, seed=1, quiet=True)
    chance = stats.gumbel_l.cdf(flat(fit, "any.Intercept"))[:, None]
    counts = stats.poisson(np.exp(flat(fit, "amount.Intercept"))[:, None] * table.z.to_numpy())
    expected = np.where(
        table["count"] == 0, 1 - chance, chance * counts.pmf(table["count"]) / counts.sf(0)
    )
    np.testing.assert_allclose(pooled(fit.log_likelihood()), np.log(expected))


def test_a_transformed_response_is_scored_on_the_datas_scale(table):
    fit = fb.fit("log(amount) ~ 1; sigma ~ x", table, seed=1, quiet=True)
    sigma = np.exp(flat(fit, "sigma.Intercept")[:, None] + np.outer(flat(fit, "sigma.x"), table.x))
    law = stats.lognorm(sigma, scale=np.exp(flat(fit, "Intercept"))[:, None])
    np.testing.assert_allclose(pooled(fit.log_likelihood()), law.logpdf(table.amount), atol=1e-7)


def test_a_text_response_counts_its_last_level_as_success(table):
    table = table.assign(answer=np.where(table.x > 0, "yes", "no"))
    fit = fb.fit("answer ~ bernoulli() + x", table, seed=1, quiet=True)
    assert "`yes` counts as success" in str(fit.model)
    assert (fit.draws("x") > 0).all()
    assert set(fit.model.simulate(seed=1).answer) <= {"yes", "no"}


def test_arviz_reads_the_fit(therapy):
    theirs = az.summary(therapy.idata, var_names=["any.treat", "sigma"], round_to="none")
    columns = ["mean", "sd", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(
        therapy.summary().loc[theirs.index, columns], theirs[columns].astype(float), rtol=1e-5
    )
    assert len(therapy.summary(units=True)) == len(therapy.summary()) + 2 * STEPS


def difference(fit, trial, low, high, members, rows=slice(None)):
    before, after = (mean_by_hand(fit, trial.assign(**each), members) for each in (low, high))
    return (after - before)[:, rows].mean(axis=1)


def test_a_treatments_effect_holds_sessions_at_zero_and_says_so(therapy, trial):
    effect = therapy.effect("treat")
    expected = difference(therapy, trial, {"treat": 0}, {"treat": 1}, 0 * attendance(trial))
    np.testing.assert_allclose(pooled(effect.draws)[:, 0], expected)
    assert effect.loc["treat[1 - 0]", "median"] == pytest.approx(np.median(expected))
    assert "held at zero" in repr(effect)


def test_the_papers_scenario_averages_over_every_start(therapy, trial):
    def attending(start):
        members = np.zeros((len(trial), STEPS))
        members[:, start : start + 12] = 1 / 12
        return mean_by_hand(therapy, trial.assign(treat=1), members).mean(axis=1)

    untreated = mean_by_hand(therapy, trial.assign(treat=0), 0 * attendance(trial)).mean(axis=1)
    expected = np.mean([attending(start) for start in range(STEPS - 11)], axis=0) - untreated
    np.testing.assert_allclose(
        pooled(therapy.effect("treat", members=fb.consecutive(12)).draws)[:, 0], expected
    )
    listed = therapy.effect("treat", members={1: range(3, 15), 0: None})
    np.testing.assert_allclose(pooled(listed.draws)[:, 0], attending(2) - untreated)


def test_effects_of_a_factor_at_fixed_values_and_by_strata(therapy, trial):
    effect = therapy.effect("sex", at={"baseline": [0, 1]}, by="treat")
    low, high = {"sex": "f", "baseline": 1}, {"sex": "m", "baseline": 1}
    expected = difference(therapy, trial, low, high, attendance(trial), trial.treat == 1)
    assert len(effect) == 4
    np.testing.assert_allclose(
        effect.draws.sel(label="sex[m - f] | baseline=1, treat=1").values.ravel(), expected
    )


def test_a_continuous_effect_is_the_average_derivative(therapy, trial):
    chance, _, _ = by_hand(therapy, trial, attendance(trial))
    slope = stats.norm.pdf(stats.norm.ppf(chance)).mean(axis=1) * flat(therapy, "any.baseline")
    effect = therapy.effect("baseline", kind="any")
    np.testing.assert_allclose(
        effect.draws.sel(label="any.baseline[per unit]").values.ravel(), slope, atol=1e-8
    )
    contrast = therapy.effect("baseline", values=(-1, 1), groups="zero")
    expected = difference(therapy, trial, {"baseline": -1}, {"baseline": 1}, 0 * attendance(trial))
    np.testing.assert_allclose(pooled(contrast.draws)[:, 0], expected)


def test_hypotheses_and_restriction(therapy):
    gate, amount = flat(therapy, "any.treat"), flat(therapy, "amount.sex[m]")
    row = therapy.hypothesis("any.treat>2*abs(amount.sex[m])").iloc[0]
    assert row["probability"] == np.mean(gate > 2 * abs(amount))
    assert row["mean"] == pytest.approx(np.mean(gate - 2 * abs(amount)))
    lag = "sessions.ar[1, any.Intercept, any.Intercept]"
    kept = (flat(therapy, "sessions.radius") < 0.7) & (flat(therapy, lag) > 0)
    restricted = therapy.where(f"sessions.radius < 0.7 & {lag} > 0")
    assert restricted.share == kept.mean()
    assert restricted.summary().loc["any.treat", "mean"] == pytest.approx(gate[kept].mean())
    with pytest.raises(fb.UsageError, match=r"Did you mean `any.treat` or `amount.treat`"):
        therapy.hypothesis("treat > 0")


def test_plots_show_the_data_and_the_draws(therapy, trial):
    (dots,) = therapy.plot_attendance().axes[0].lines
    assert len(dots.get_xdata()) == np.count_nonzero(attendance(trial))
    medians = np.median(flat(therapy, "sessions.effect"), axis=0).reshape(STEPS, 2)
    np.testing.assert_allclose(therapy.plot_effects().axes[1].lines[0].get_ydata(), medians[:, 1])
    zeros, amounts = therapy.plot_check().axes
    assert zeros.lines[0].get_xdata()[0] == (trial.drinks == 0).mean()
    assert set(amounts.lines[-1].get_xdata()) == set(trial.drinks[trial.drinks > 0])


def test_a_control_who_attended_does_not_change_the_scenario(therapy, trial):
    crossover = trial.assign(sessions=trial.sessions.mask(trial.index == 99, "3;4"))
    fit = therapy.update(". ~ .", crossover, quiet=True)
    assert fit.effect("treat", members=[3]).notes[1:] == (
        "Every row has the given members, but none at treat=0.",
    )
    assert not fit.effect("sex").notes[1:]


def test_a_scenario_follows_boolean_arms_constant_weights_and_the_sessions_order(trial):
    lists = trial.sessions.fillna("").str.findall(r"\d+")
    trial = trial.assign(
        treat=trial.treat == 1,
        sessions=lists.map(lambda each: [f"S{n}" for n in each]),
        w=lists.map(lambda each: [2] * len(each)),
    )
    fit = fb.fit("drinks ~ treat + mm(sessions, weights=w)", trial, seed=1, quiet=True)
    sessions = np.column_stack(
        [flat(fit, f"sessions.effect[S{n + 1}, Intercept]") for n in range(STEPS)]
    )
    expected = flat(fit, "treat") + sessions[:, :-1].sum(axis=1) + sessions[:, 1:].sum(axis=1)
    effect = fit.effect("treat", members=fb.consecutive(19), groups="keep")
    np.testing.assert_allclose(pooled(effect.draws)[:, 0], expected)
    with pytest.raises(fb.UsageError, match="no level 1"):
        fit.effect("treat", members=[1])


def test_a_slope_keeps_its_groups_and_follows_a_skewed_column(table):
    table = table.assign(income=np.exp(4 * table.x + 8))
    fit = fb.fit("y ~ g + log(income) + (1 | gr(g, var=1, series=arm))", table, seed=1, quiet=True)
    np.testing.assert_allclose(pooled(fit.effect("g").draws)[:, 0], flat(fit, "g"), atol=1e-7)
    expected = flat(fit, "log(income)") * (1 / table.income).mean()
    np.testing.assert_allclose(pooled(fit.effect("income").draws)[:, 0], expected, rtol=1e-6)
    with pytest.raises(fb.DataError, match="constant within a level"):
        fit.predict(table.head(1).assign(arm="other"))


def test_a_grid_may_hold_one_level_of_a_factor(table):
    fit = invented("y ~ scale(x) * a", table)
    grid = pd.DataFrame({"x": [-1.0, 0, 4], "a": pd.Categorical(["top"] * 3)})
    slope = flat(fit, "scale(x)") + flat(fit, "scale(x):a[top]")
    expected = np.outer(slope, (grid.x - table.x.mean()) / table.x.std())
    expected += (flat(fit, "Intercept") + flat(fit, "a[top]"))[:, None]
    np.testing.assert_allclose(pooled(fit.predict(grid)), expected)
    np.testing.assert_allclose(fit.predict(grid.tail(1)), expected[None, :, 2:])
    np.testing.assert_allclose(fit.predict_summary(grid.tail(1))["mean"], expected[:, 2].mean())


@pytest.mark.parametrize(
    "terms", ["0 + x*a", "a/b", "I(scale(x)^2)", "poly(x, 2)", "bs(x, df=4)", "(1 | a:b)"]
)
def test_fitted_rows_as_new_data_reuse_what_was_learned(table, terms):
    fit = invented(f"y ~ {terms}", table)
    in_sample = fit.predict()
    assert np.ptp(in_sample.values, axis=-1).all()
    np.testing.assert_allclose(fit.predict(table), in_sample)
    # These lack some levels, and have another mean and spread.
    some = table[(table.a != "lo") & (table.x > -1)].iloc[::-1].drop(columns="y")
    np.testing.assert_allclose(fit.predict(some), in_sample.sel(row=some.index))


def test_an_unseen_group_has_one_effect_for_its_rows_and_its_seed(table, monkeypatch):
    monkeypatch.setattr(evaluate, "BLOCK_CELLS", 1)
    fit, rows = invented("y ~ (1 | g)", table), {"g": ["new", "other", *["3"] * 100, "new"]}
    first, again, reseeded = (pooled(fit.predict(rows, seed=seed)) for seed in (5, 5, 6))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[:, 0], first[:, -1])
    assert (first[:, 0] != first[:, 1]).all()
    assert (first[:, 0] != reseeded[:, 0]).all()
    np.testing.assert_array_equal(first[:, 2], reseeded[:, 2])


def test_nested_groups_predict_as_their_expansion_does(table):
    nested, spelled = (
        invented(f"y ~ {terms}", table) for terms in ("(x | arm/g)", "(x | arm) + (x | arm:g)")
    )
    rows = table.iloc[::7].assign(arm="left")
    assert nested.predict(rows).equals(spelled.predict(rows))


def test_only_a_gap_in_a_predictor_costs_a_new_row(table):
    fit = invented("y ~ x", table)
    rows = table.head(3).assign(y=np.nan, z=np.nan, x=[0, np.nan, 1])
    with pytest.warns(fb.DataWarning, match=r"1 row dropped for missing values \(x: 1\)"):
        assert list(fit.predict(rows).row) == [0, 2]


def test_an_offset_follows_the_new_rows(table):
    fit = invented("count ~ poisson() + offset(log(z))", table)
    rows = pd.DataFrame({"z": [0.5, 100], "count": [0, 150]})
    rates = np.outer(np.exp(flat(fit, "Intercept")), rows.z)
    np.testing.assert_allclose(pooled(fit.predict(rows)), rates)
    expected = stats.poisson.logpmf(rows["count"], rates)
    np.testing.assert_allclose(pooled(fit.log_likelihood(rows)), expected)


def test_a_member_listed_twice_in_a_new_row_counts_twice(table):
    fit = invented("y ~ 0 + mm(visits)", table)
    effects = flat(fit, "visits.effect")
    expected = (2 * effects[:, 0] + effects[:, 1]) / 3
    np.testing.assert_allclose(pooled(fit.predict({"visits": ["1;2;1"]}))[:, 0], expected)


MILLION = """
import resource, sys
import formulaic_bayes as fb
from formulaic_bayes.cli import main
fit, rows, output = sys.argv[1:]
assert len(fb.load(fit).predict_summary(rows)) == 10**6
main(["predict", fit, rows, "--output", output])
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
"""


@pytest.mark.slow
def test_a_million_new_rows_need_less_memory_than_their_draws(table, tmp_path):
    fit, rng = invented("y ~ x + a + (1 | g)", table, draws=200), np.random.default_rng(0)
    rows = table[["a", "g"]].sample(10**6, replace=True, random_state=0, ignore_index=True)
    rows = rows.assign(x=rng.normal(size=10**6).round(3), g=rows.g + 2)
    paths = [tmp_path / name for name in ("fit.nc", "rows.csv", "predicted.csv")]
    fit.save(paths[0])
    rows.to_csv(paths[1], index=False)
    peak = subprocess.check_output([sys.executable, "-c", MILLION, *paths])
    assert int(peak) < 200 * 10**6 * 8
    expected = fit.predict(rows.tail(500)).mean(["chain", "draw"])
    np.testing.assert_allclose(pd.read_csv(paths[2])["mean"].tail(500), expected)


@pytest.mark.filterwarnings("ignore:.*rows dropped")
def test_beside_a_trait_a_response_is_scored_on_its_own_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(30, 3)), columns=["q1", "q2", "q3"])
    data["y"] = np.where(np.arange(30) % 4, rng.normal(size=30), np.nan)
    fit, y = invented("ability =~ twopl(q1..q3); y ~ 1", data), data["y"].dropna()
    mean, sd = (flat(fit, label)[:, None] for label in ("Intercept", "sigma"))
    for found in (fit.log_likelihood(response="y"), fit.log_likelihood(data, response="y")):
        assert found["unit"].values.tolist() == y.index.tolist()
        np.testing.assert_allclose(found[0], stats.norm.logpdf(y, mean, sd))


def test_numbers_that_name_populations_are_compared_level_by_level():
    rng, g = np.random.default_rng(0), np.arange(36) // 3
    data = pd.DataFrame({"g": g, "dose": g % 3 * 10, "y": rng.normal(size=36)})
    fit = invented("y ~ dose + (1 | gr(g, by=dose))", data)
    found = fit.effect("dose")
    assert found.index.tolist() == ["dose[10 - 0]", "dose[20 - 0]"]
    np.testing.assert_allclose(found.draws[0], flat(fit, "dose")[:, None] * [10, 20])
