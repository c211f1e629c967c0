"""Simulation studies: what they measure, what they count, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from study_parts import t_test, two_arms

import formulaic_bayes as fb
from formulaic_bayes.codegen import compiling
from formulaic_bayes.sizes import rounded_up
from formulaic_bayes.studies.performance import MEASURES, performance

QUICK = {"chains": 1, "draws": 200, "warmup": 100, "workers": 1, "seed": 1}
ARMS = pd.DataFrame({"treat": [0, 1] * 10})


@pytest.fixture(scope="module")
def powered():
    grid = {"n": [10, 25], "effect": [0, 0.8]}
    return fb.study(two_arms, {"t": t_test}, grid=grid, replications=120, seed=1, workers=1)


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """The keys of the programs compiled, starting from empty caches."""
    keys, build = [], compiling._kept
    monkeypatch.setenv("FORMULAIC_BAYES_CACHE", str(tmp_path))
    monkeypatch.setattr(compiling, "_recent", type(compiling._recent)())
    monkeypatch.setattr(compiling, "_kept", lambda key, *x: keys.append(key) or build(key, *x))
    return keys


@pytest.mark.parametrize("n", [10, 25])
def test_a_t_test_has_its_known_operating_characteristics(powered, n):
    null, real = (powered.summary().loc[n, effect, "t", "treat"] for effect in (0, 0.8))
    law, critical = stats.nct(2 * n - 2, 0.8 * np.sqrt(n / 2)), stats.t(2 * n - 2).ppf(0.975)
    for row, name, exact in [
        (real, "power", law.sf(critical) + law.cdf(-critical)),
        (null, "false_positive", 0.05),
        (real, "coverage", 0.95),
        (real, "bias", 0),
        (null, "rmse", np.sqrt(2 / n)),
        (
            real,
            "width",
            2 * critical * np.sqrt(2 / n) * stats.chi(2 * n - 2).mean() / np.sqrt(2 * n - 2),
        ),
    ]:
        assert abs(row[name] - exact) < 3.5 * row[f"{name}_mcse"], name
    assert np.isnan([null["power"], real["false_positive"], real["f1"]]).all()


def test_measures_match_a_hand_calculation():
    rows = pd.DataFrame(
        [[2, 1, 0.5, 1.5], [-1, -0.5, -2, 1], [1, 1.5, 0.5, 2.5], [0, 1, 0.5, 1.5], [0, 0, -1, 1]],
        columns=["truth", "mean", "lower", "upper"],
    )
    found = performance(rows, 0)
    by_hand = [0.2, np.sqrt(0.5), 0.6, 1.8, 2 / 3, 0.5, 1 / 3, 4 / 6, -1 / 4]
    assert [found[name] for name in MEASURES] == pytest.approx(by_hand)
    assert found["bias_mcse"] == pytest.approx(stats.sem(rows["mean"] - rows["truth"]))
    assert performance(rows + 3, 3) == pytest.approx(found)


def test_monte_carlo_errors_match_the_spread_between_studies():
    rng = np.random.default_rng(0)

    def one():
        truth = rng.choice([0, 1, -2], 200)
        mean = 0.8 * truth + rng.normal(size=200) * 0.6
        half = rng.uniform(0.6, 1.2, 200)
        columns = {"truth": truth, "mean": mean, "lower": mean - half, "upper": mean + half}
        return performance(pd.DataFrame(columns), 0)

    studies = pd.DataFrame([one() for _ in range(500)])
    for name in MEASURES:
        assert studies[f"{name}_mcse"].mean() == pytest.approx(studies[name].std(), rel=0.1), name


def test_settings_can_be_pooled_plotted_and_simulated_again(powered):
    rows = powered.table.query("n == 10")
    found, real = (rows["lower"] > 0) | (rows["upper"] < 0), rows["effect"] > 0
    precision, recall = real[found].mean(), found[real].mean()
    f1 = powered.summary(by="n").loc[(10, "t", "treat"), "f1"]
    assert f1 == pytest.approx(2 * precision * recall / (precision + recall))

    row = powered.table.query("setting == 3 and replication == 7").iloc[0]
    assert t_test(powered.data(7, setting=3), 0)["mean"].item() == row["mean"]
    assert powered.table["mean"].is_unique

    drawn = powered.plot("power").axes[0].containers[0].lines[0].get_ydata()
    np.testing.assert_array_equal(np.asarray(drawn, float), powered.summary()["power"])


def test_a_blueprint_is_simulated_and_fitted_with_one_compilation(compilations):
    def run(replications):
        blueprint, truth = fb.Blueprint("y ~ treat", ARMS), {"Intercept": 3, "sigma": 0.1}
        grid = {"treat": [0, 2]}
        return fb.study(blueprint, truth=truth, grid=grid, replications=replications, **QUICK)

    first, count = run(1), len(compilations)
    study = run(4)
    assert len(compilations) == count == 3  # Simulating, sampling and reporting.
    assert study.table.query("replication == 1")["mean"].tolist() == first.table["mean"].tolist()
    assert study.summary()["truth"].tolist() == pytest.approx([3, 0, 0.1, 3, 2, 0.1])
    assert (study.summary()["rmse"] < 0.1).all()
    # One chain of 200 draws is too few to be healthy.
    assert "0 healthy, 8 unhealthy, 0 failed" in str(study)
    assert study.fits["message"].str.contains("Take more draws").all()
    assert study.summary(healthy_only=True)["bias"].isna().all()


def test_trials_with_other_memberships_need_no_other_compilation(compilations):
    def trial(seed):
        return fb.rolling_groups(8, 8, 16, stay=(5, 6 if seed % 2 else 5), seed=seed)

    study = fb.study(
        trial,
        "drinks ~ treat + mm(sessions, var=1, levels=all)",
        tables={"all": pd.DataFrame({"sessions": range(1, 17)})},
        replications=5,
        **QUICK | {"draws": 20, "warmup": 20},
    )
    attended = [study.data(at + 1)["sessions"].dropna().str.split(";") for at in range(5)]
    assert {each.str.len().max() for each in attended} == {5, 6}
    assert len({each.explode().nunique() for each in attended}) > 1
    assert (study.fits["status"] != "failed").all()
    assert len(compilations) == 2


def test_like_memberships_give_one_source_and_one_set_of_shapes():
    def program(stay):
        trial = fb.rolling_groups(200, 20, 20, stay=(4, stay), seed=1)
        model = fb.Model("drinks ~ treat + mm(sessions, var=1, stationary=false)", trial)
        return model.code(), {name: each.shape for name, each in model.arguments().items()}

    assert program(7) == program(8) != program(9)
    assert sorted({rounded_up(n) for n in range(1, 33)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
    assert [rounded_up(n, bits=1) for n in (1, 2, 3, 8, 9)] == [1, 2, 4, 8, 16]
    assert [rounded_up(n, step=10) for n in (1, 30, 31, 41, 61)] == [10, 30, 40, 60, 80]


def test_failed_fits_are_counted_and_keep_their_rows():
    def fragile(table, seed):
        if table["y"].iloc[0] > 0:
            raise ValueError("too high")
        return t_test(table, seed)

    def generate(seed):
        if seed % 5 == 0:
            raise fb.DataError("No table.")
        return two_arms(seed)

    study = fb.study(generate, [t_test, fragile], replications=30, seed=1, workers=1)
    fits = study.fits.set_index(["model", "replication"])
    made = fits.loc["t_test"].query("status == 'healthy'").index
    high = sum(study.data(each)["y"].iloc[0] > 0 for each in made)
    assert 0 < high < len(made) < 30
    assert study.summary()["failed"].tolist() == [30 - len(made), 30 - len(made) + high]
    assert study.summary()["fits"].tolist() == [30, 30]
    assert f"{high} failed: ValueError: too high" in str(study)


def test_a_study_in_which_everything_fails_stops_early_and_claims_no_file(tmp_path):
    calls, path = [], tmp_path / "study.jsonl"
    with pytest.raises(fb.SamplingError, match="KeyError: 'z'"):
        fb.study(two_arms, lambda table, _: calls.append(1) or table["z"], path=path, workers=1)
    assert len(calls) == 10
    assert len(fb.study(two_arms, t_test, replications=2, path=path, workers=1).fits) == 2


def test_truth_may_be_a_pattern_or_follow_the_settings():
    def truth(effect):
        return {"tr*": 2 * effect}

    grid = [{"effect": 1, "n": 5}, {"effect": 3, "n": 6}]
    study = fb.study(two_arms, t_test, truth=truth, grid=grid, replications=1, workers=1)
    assert study.table["truth"].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"generator": "y ~ treat"}, "fb.Blueprint"),
        ({"generator": lambda: two_arms(1)}, "takes no `seed`"),
        ({"generator": lambda seed: two_arms(None)}, "two tables for one seed"),
        ({"generator": lambda seed: two_arms(1)}, "one table for two seeds"),
        ({"generator": lambda seed, size: 1}, "add what else it needs"),
        ({"generator": lambda seed: 1}, "returned a int"),
        ({"models": None}, "no model to fit"),
        ({"models": {}}, "one or more"),
        ({"models": "y ~ traet"}, "Did you mean `treat`"),
        ({"measure": "traet"}, "Did you mean `treat`"),
        ({"measure": 3}, "`measure` cannot be"),
        ({"truth": {"traet": 1}}, "Did you mean `treat`"),
        ({"grid": {"efect": [1]}}, "Did you mean `effect`"),
        ({"grid": {"n": []}}, "one or more settings"),
        ({"grid": {"model": [1]}}, "cannot be named"),
        ({"replications": 0}, "`replications` cannot be"),
        ({"replications": 10**9}, "Too many data sets"),
        ({"prob": 95}, "`prob` cannot be"),
        ({"draws": 0}, "`draws` cannot be"),
        ({"cores": 2}, "workers="),
        ({"chain": 2}, "Did you mean `chains`"),
        ({"executor": 4}, "concurrent.futures"),
        ({"path": "."}, "cannot be kept"),
        ({"generator": fb.Blueprint("m ~ y; y ~ gaussian() + m", ARMS)}, "in a circle"),
    ],
)
def test_mistakes_are_raised_before_any_fit(changes, message):
    with pytest.raises(fb.Error, match=message):
        fb.study(**{"generator": two_arms, "models": "y ~ treat", "workers": 1} | changes)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ treat; sigma ~ treat",
        "log(y) ~ treat",
        "empty ~ bernoulli() + treat",
        "answer ~ bernoulli() + treat",
        "y ~ gamma() + treat; z ~ poisson()",
        "y ~ hurdle(probit, lognormal) + treat",
        "y ~ hurdle(logit, gaussian) + treat",
        "y ~ zero_inflated(logit, negbinomial) + treat",
    ],
)
def test_a_blueprint_needs_no_responses_and_cannot_be_fitted(formula):
    design = ARMS.assign(empty=np.nan, answer=pd.Categorical([None] * 20, ["no", "yes"]))
    blueprint = fb.Blueprint(formula, design)
    assert len(blueprint.bound.table) == 20
    assert list(design) == ["treat", "empty", "answer"]
    for model in (blueprint, blueprint.update("prior coef ~ normal(0, 1)")):
        with pytest.raises(fb.UsageError, match="no responses to fit"):
            model.fit()


def test_rolling_groups_can_be_the_papers_design():
    trial = fb.rolling_groups(3000, 20000, latest_start=43, covariates=4, seed=1)
    runs = trial["sessions"].dropna().str.split(";")
    assert set(runs.str[0].astype(int)) == set(range(1, 44))
    assert set(runs.str.len()) == set(range(4, 9))
    drinkers = trial.query("treat == 0 and drinks > 0")
    design = drinkers[["x1", "x2", "x3", "x4"]].assign(Intercept=1)
    truth = [trial.attrs["parameters"][f"amount.{name}"] for name in design]
    assert np.linalg.lstsq(design, np.log(drinkers["drinks"]))[0] == pytest.approx(truth, abs=0.04)


def test_an_effect_is_judged_against_the_generating_models_own():
    design = pd.DataFrame({"treat": np.repeat([0, 1], 100)})

    def measure(fit, table):
        own = t_test(table, 0).set_axis(["t test"])
        return pd.concat([fit.effect("treat").set_axis(["risk difference"]), own])

    study = fb.study(
        fb.Blueprint("y ~ bernoulli() + treat", design),
        truth={"Intercept": -1},
        grid={"treat": [0, 2]},
        measure=measure,
        **{"replications": 3, "seed": 1, "workers": 1, "chains": 1, "draws": 300},
    )
    null, real = (study.summary().loc[treat, "model", "risk difference"] for treat in (0, 2))
    assert (null["truth"], np.isnan(null["power"])) == (0, True)
    assert null["false_positive"] < 1
    assert real["truth"] == pytest.approx(special.expit(1) - special.expit(-1), abs=1e-6)
    assert real["power"] == 1
    unknown = study.summary().loc[2, "model", "t test"]
    assert (np.isnan(unknown["truth"]), unknown["power"]) == (True, 1)
    assert "With no true value, power is how often 0 is left out: t test." in str(study)


def test_an_effect_does_not_borrow_the_true_value_of_a_coefficient():
    model = fb.Blueprint("y ~ bernoulli() + treat", pd.DataFrame({"treat": np.repeat([0, 1], 100)}))
    study = fb.study(
        lambda seed: model.simulate({"Intercept": -1, "treat": 2}, seed=seed),
        model.formula,
        measure=lambda fit, _: fit.effect("treat"),
        **{"replications": 2, "seed": 1, "workers": 1, "chains": 1, "draws": 300},
    )
    assert study.table["truth"].isna().all()
    assert study.summary()["power"].item() == 1


@pytest.mark.slow
def test_the_true_effect_of_a_cluster_trial_is_the_populations():
    design = pd.DataFrame({"clinic": np.repeat(range(12), 10), "treat": np.repeat([0, 1], 60)})
    study = fb.study(
        fb.Blueprint("y ~ bernoulli() + treat + (1 | treat:clinic)", design),
        "y ~ bernoulli() + treat",
        truth={"Intercept": -1, "*.sd": 1.5},
        grid={"treat": [0, 2]},
        measure=lambda fit, _: fit.effect("treat"),
        replications=2,
        **QUICK,
    )
    treated, control = (stats.norm(mean, 1.5).expect(special.expit) for mean in (1, -1))
    assert study.table["truth"].tolist() == pytest.approx(
        [0, 0, *[treated - control] * 2], rel=1e-3
    )
    assert "differ between replications" not in str(study)
