"""Splines, Gaussian processes and monotonic effects, against SciPy and dense algebra."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import assert_planning_keeps_the_posterior, flat, labels, on_density, whitened_gradient
from scipy import stats
from scipy.interpolate import make_smoothing_spline

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.data.curves import Bends, Waves
from formulaic_bayes.priors.shrinkage import spectral

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
SMALL = {"seed": 1, "chains": 2, "draws": 400, "warmup": 150, "cores": 1, "quiet": True}


def wave(rows, noise, height=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, rows))
    return pd.DataFrame({"x": x, "y": height * np.sin(x) + noise * rng.normal(size=rows)})


def kernel(left, right, lengths):
    return np.exp(-0.5 * (((left[:, None] - right) / lengths) ** 2).sum(axis=-1))


def assert_draws_follow(draws, mean, sd):
    draws = np.reshape(draws.values, (-1, len(mean)))
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.2)
    np.testing.assert_allclose(draws.std(axis=0) / sd, 1, atol=0.15)


def test_a_spline_with_a_knot_at_every_value_is_the_smoothing_spline():
    data = wave(25, 0.3)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    formula = "y ~ s(x, k=25); prior Intercept ~ flat; prior coef ~ flat"
    fit = fb.fit(f"{formula}; prior sigma = 0.3; prior s(x).sd = 2", data, **SMALL)
    penalty = (0.3 * Bends.learn(x, 25).size / 2) ** 2 * np.ptp(x) ** 3
    smoother = make_smoothing_spline(x, np.eye(25), lam=penalty)(x)
    assert_draws_follow(fit.predict(), smoother @ y, 0.3 * np.sqrt(np.diag(smoother)))
    beyond = fit.predict({"x": x[-1] + np.array([-1e-4, 0, 10, 1000])}).values
    slopes = np.diff(beyond) / [1e-4, 10, 990]
    np.testing.assert_allclose(slopes, np.broadcast_to(slopes[..., :1], slopes.shape), atol=1e-4)


@pytest.mark.parametrize(("inputs", "count"), [(1, 64), (1, 20), (2, 16)])
def test_the_basis_gives_the_exact_covariance_at_every_allowed_length_scale(inputs, count):
    x = np.random.default_rng(0).uniform(size=(80, inputs)) * [40, 0.01][:inputs] + 7
    waves = Waves.learn(x, count)
    for relative in np.geomspace(*waves.length_scales, 4):
        lengths = relative * waves.half_range
        with precision():
            scales = np.asarray(spectral(1.0, list(lengths), waves.half_range, waves.frequencies))
        root = waves(x) * scales
        np.testing.assert_allclose(root @ root.T, kernel(x, x, lengths), atol=0.02 * inputs)


def test_a_gaussian_process_matches_dense_algebra_inside_and_outside_the_data():
    data = wave(40, 0.3)
    fixed = "prior sigma = 0.3; prior gp(x).sd = 1.5; prior gp(x).lengthscale = 1.6"
    fit = fb.fit(f"y ~ 0 + gp(x, k=32); {fixed}", data, **SMALL)
    x, new = data[["x"]].to_numpy(), np.array([-500, -3, -1, 0.5, 4, 9, 11, 14, 1e6])[:, None]
    between = 1.5**2 * kernel(new, x, 1.6)
    gain = between @ np.linalg.inv(1.5**2 * kernel(x, x, 1.6) + 0.3**2 * np.eye(40))
    sd = np.sqrt(1.5**2 - (gain * between).sum(axis=1))
    assert_draws_follow(fit.predict({"x": new[:, 0]}), gain @ data.y.to_numpy(), sd)


def test_a_basis_too_coarse_for_the_data_spoils_the_verdict():
    fit = fb.fit("y ~ gp(x, k=10)", wave(100, 0.1), **SMALL)
    assert "Write `k=20`" in str(fit.verdict)
    assert not fit.verdict.healthy


@pytest.fixture(scope="module")
def graded():
    """A level that is declared but absent, curves by arm, and group effects."""
    rng, n = np.random.default_rng(4), 240
    grade = rng.choice([0, 1, 3], n)
    data = wave(n, 0.2).assign(g=np.arange(n) % 8, arm=rng.choice(["a", "b"], n))
    data["grade"] = pd.Categorical.from_codes(grade, ["none", "some", "much", "all"], ordered=True)
    data["y"] += np.array([0, 2, 0, 3])[grade] - (data.arm == "b") * np.sin(data.x) + data.g / 8
    return data, fb.fit("y ~ s(x, by=arm) + mo(grade) + (1 | g)", data, **SMALL)


def test_each_level_of_by_has_its_own_curve_whatever_happens_to_the_groups(graded):
    _, fit = graded
    x = np.linspace(0.5, 9.5, 10)
    for arm, truth in (("a", np.sin(x)), ("b", 0 * x)):
        new = pd.DataFrame({"x": x, "arm": arm, "grade": "none", "g": 3})
        kept, zero, fresh = (fit.predict(new, groups=each) for each in ("keep", "zero", "new"))
        np.testing.assert_allclose(kept.mean(["chain", "draw"]), truth + 3 / 8, atol=0.25)
        np.testing.assert_allclose(np.diff(zero), np.diff(kept), atol=1e-9)
        np.testing.assert_allclose(np.diff(fresh), np.diff(kept), atol=1e-9)


def test_new_rows_reuse_what_was_learned(graded):
    data, fit = graded
    np.testing.assert_allclose(fit.predict(data.iloc[[7]]), fit.predict()[..., [7]], atol=1e-9)
    assert 10 < fit.dic().p < 30


def test_an_absent_level_has_a_step_and_can_be_predicted(graded):
    _, fit = graded
    new = pd.DataFrame({"x": 1.0, "arm": "a", "g": 0, "grade": ["none", "some", "much", "all"]})
    steps = np.diff(fit.predict(new).values.reshape(-1, 4))
    by_hand = 3 * flat(fit, "mo(grade)")[:, None] * flat(fit, "mo(grade).simplex")
    np.testing.assert_allclose(steps, by_hand, atol=1e-9)
    # The data fix the sum of the last two steps, and dirichlet(1) splits it uniformly.
    np.testing.assert_allclose(steps.mean(axis=0), [2, 0.5, 0.5], atol=0.1)
    assert steps[:, 1].std() == pytest.approx(12**-0.5, rel=0.2)
    with pytest.raises(fb.DataError, match="fitted levels"):
        fit.predict(new.assign(grade="more"))


def test_a_dirichlet_prior_has_scipys_density():
    data = pd.DataFrame({"x": [1, 2, 4, 4, 1], "y": [0.1, 1, 2, 2.5, -0.3]})
    fixed = "prior sigma = 1; prior coef = 0.7; prior mo(x).simplex ~ dirichlet(c(2, 1, 3.5))"

    def points(density, arguments):
        def simplex(at):
            return density.values(arguments, at, ["mo(x).simplex"])["mo(x).simplex"]

        def point(at):
            return simplex(at), -density.potential(arguments, at), jax.jacrev(simplex)(at)[:2]

        return jax.jit(jax.vmap(point))(np.random.default_rng(0).normal(size=(5, 2)))

    model = fb.Model(f"y ~ 0 + mo(x); {fixed}", data)
    shares, log_density, jacobians = on_density(model.emitted, points)
    means = 0.7 * 3 * np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0)))[:, data.x - 1]
    expected = stats.dirichlet([2, 1, 3.5]).logpdf(shares.T) + stats.norm(means).logpdf(data.y).sum(
        1
    )
    difference = log_density - np.linalg.slogdet(jacobians)[1] - expected
    np.testing.assert_allclose(difference, difference[0], atol=1e-8)


def test_a_monotonic_effect_of_numbers_is_simulated_and_compared_by_level():
    model = fb.Model("y ~ mo(x)", {"x": [1, 2, 3, 4] * 5, "y": np.arange(20.0)})
    values = {"Intercept": 1, "mo(x)": 2, "mo(x).simplex": [0.5, 0.5, 0], "sigma": 1e-9}
    np.testing.assert_allclose(model.simulate(values, seed=0).y[:4], [1, 4, 7, 7], atol=1e-6)
    fit = model.fit(**SMALL)
    effects = fit.effect("x")["mean"]
    assert effects["x[4 - 1]"] == pytest.approx(3 * flat(fit, "mo(x)").mean())


@pytest.mark.parametrize(
    "formula",
    [
        "spend ~ hurdle(logit, gamma) + s(x, k=4) + (1 | b); shape ~ 0 + gp(z, k=10)",
        "y ~ x + z + a + s(g, by=b, k=4); prior coef ~ horseshoe; prior z ~ uniform(0, 1)",
    ],
)
def test_whitened_weights_leave_the_posterior_unchanged(formula, table):
    assert_planning_keeps_the_posterior(formula, table)


def test_whitening_a_gaussian_models_weights_leaves_standard_normal_coordinates(table):
    model = fb.Model("y ~ z + gp(x, by=b, k=12); prior sigma = 0.7", table)
    np.testing.assert_allclose(*whitened_gradient(model), atol=1e-7)


def test_the_printed_model_and_the_labels_show_each_term(table):
    model = fb.Model("y ~ x + s(x) + s(z, by=b) + gp(x, z) + mo(won); sigma ~ s(g)", table)
    assert set(labels(model)) == {
        *("Intercept", "x", "s(x).sd", "mo(won)"),
        *("b[q]", "s(z).slope:b[p]", "s(z).slope:b[q]", "s(z, by=b).sd[p]", "s(z, by=b).sd[q]"),
        *("gp(x, z).sd", "gp(x, z).lengthscale[x]", "gp(x, z).lengthscale[z]"),
        *("sigma.Intercept", "sigma.s(g).slope", "sigma.s(g).sd"),
    }
    assert "s(x) + s(z, by=b) + gp(x, z) + mo(won)" in str(model)
    assert "sigma.s(g) ~ penalised cubic spline(sigma.s(g).sd)" in str(model)


@pytest.mark.parametrize("seed", range(10))
def test_a_splines_basis_ignores_its_inputs_units_and_survives_skew(seed):
    rng = np.random.default_rng(seed)
    x, count = np.exp(rng.uniform(0, 4) * rng.normal(size=50)), int(rng.integers(3, 30))
    basis, moved = Bends.learn(x, count)(x), (x + 5) * 10 ** rng.uniform(-8, 8)
    np.testing.assert_allclose(Bends.learn(moved, count)(moved), basis, atol=1e-5)
    np.testing.assert_allclose(np.stack([np.ones(50), x / x.max()]) @ basis, 0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("height", [0, 30])
@pytest.mark.parametrize("term", ["s(x)", "gp(x)", "mo(level)"])
def test_default_settings_are_healthy_with_a_strong_signal_or_none(term, height):
    data = wave(200, 1, height * (term != "mo(level)")).assign(level=np.arange(200) % 5)
    data["y"] += height * (term == "mo(level)") * (data.level > 2)
    assert fb.fit(f"y ~ {term}", data, seed=1, quiet=True).verdict.healthy
