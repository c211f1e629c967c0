"""Simulating responses that predict one another, against the moments that their paths imply."""

import numpy as np
import pandas as pd
import pytest
from support.invented import invented

import formulaic_bayes as fb

ROWS = 20_000


@pytest.fixture(scope="module")
def blank():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("xmyw"))
    return frame.assign(n=rng.poisson(3, ROWS) + 1, hits=rng.integers(2, size=ROWS))


def test_a_chain_with_linked_residuals_has_its_implied_covariance(blank):
    model = fb.Model("w ~ 0 + y; y ~ 0 + m; m ~ 0 + x; y ~~ m", blank)
    values = {"m.x": 1, "y.m": 2, "w.y": -0.5, "*.sigma": 1, "residual.cor": 0.6}
    drawn = model.simulate(values, seed=1)
    residuals = [drawn.m - drawn.x, drawn.y - 2 * drawn.m, drawn.w + 0.5 * drawn.y, drawn.x]
    expected = np.eye(4)
    expected[0, 1] = expected[1, 0] = 0.6
    np.testing.assert_allclose(np.cov(residuals), expected, atol=0.04)


@pytest.mark.slow
def test_simulated_trials_bound_simulated_successes(blank):
    model = fb.Model("hits | trials(n) ~ binomial(); n ~ poisson()", blank)
    drawn = model.simulate({"hits.Intercept": 0, "n.Intercept": np.log(6)}, seed=1)
    assert (drawn.hits <= drawn.n).all()
    # Thinning a Poisson count leaves one, whose variance is its mean.
    assert [drawn.hits.mean(), drawn.hits.var()] == pytest.approx([3, 3], abs=0.12)


def test_a_response_reaches_items_through_their_trait(blank):
    data = blank[:2000].assign(
        w=lambda d: d.x + d.w, y=lambda d: d.x + d.y, m=lambda d: d.m + d.x / 2
    )
    model = fb.Model("t =~ continuous(x, y, w); t ~ m; m ~ 1", data)
    values = {"*.slope": 1, "*.difficulty": 0, "*.sigma": 1, "t.m": 2, "Intercept": 0, "sigma": 1}
    drawn = model.simulate(values, seed=1)
    assert np.cov(drawn.m, drawn.y)[0, 1] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("formula", "words"),
    [("y ~ x; x ~ y", "in a circle"), ("y ~ log(z); z ~ 0", "cannot serve as a predictor")],
)
def test_what_cannot_be_drawn_is_refused(table, formula, words):
    with pytest.raises(fb.UsageError, match=words):
        fb.Model(formula, table).simulate(seed=1)


@pytest.mark.slow
def test_a_mediation_model_is_calibrated(blank):
    """The density takes the mediator as given, so this holds only if it is drawn first."""
    priors = "prior *.sigma ~ gamma(8, 8); prior coef ~ normal(0, 1)"
    model = fb.Model(f"y ~ 0 + m; m ~ 0 + x; {priors}", blank[:30])
    assert fb.calibrate(model, replications=60, seed=1, workers=1, chains=1, draws=400).passed


@pytest.fixture(scope="module")
def timed_choices():
    rng, rows = np.random.default_rng(0), 120
    columns = {name: rng.integers(2, size=rows) for name in ("choice", "reward", "arm")}
    data = pd.DataFrame(
        columns | {"subject": np.arange(rows) // 30, "rt": rng.lognormal(size=rows)}
    )
    data["choice"] += 1
    formula = "rt ~ lognormal() + choice + reward + (1 | subject)"
    return data, invented(f"{formula}; choice ~ bandit(reward) + pool(subject)", data)


def test_a_response_is_drawn_from_the_agents_own_choices_and_payoffs(timed_choices):
    _, fit = timed_choices
    values = {"rt.Intercept": 0, "rt.choice": 1, "rt.reward": 2, "rt.sigma": 1e-6}
    values["subject.effect"] = 0
    schedule = pd.DataFrame({"option": [1, 2], "reward": [0, 1]})
    drawn = fit.model.simulate(values, schedule=schedule, seed=1)
    assert set(drawn.choice) == {1, 2}
    np.testing.assert_array_equal(drawn.reward, drawn.choice - 1)
    np.testing.assert_allclose(np.log(drawn.rt), drawn.choice + 2 * drawn.reward, atol=1e-4)


def test_a_response_beside_a_rule_needs_no_history(timed_choices):
    _, fit = timed_choices
    labels = ("rt.Intercept", "rt.choice", "rt.reward", "rt.sigma", "subject.sd")
    a, b, c, sigma, sd = (fit.draws(each).values.reshape(-1, 1) for each in labels)
    rows = pd.DataFrame({"choice": [1, 2], "reward": 1})
    expected = np.exp(a + b * rows.choice.to_numpy() + c + (sigma**2 + sd**2) / 2)
    found = fit.predict(rows, response="rt", groups="population")
    np.testing.assert_allclose(found[0], expected, rtol=1e-4)
    effect = fit.effect("choice", at={"reward": 1}, response="rt")
    assert effect["mean"].item() == pytest.approx(np.diff(expected).mean(), rel=1e-4)
