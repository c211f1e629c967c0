"""Smooths that must find a fine cycle, leave smooth data alone, and count their rows' weights."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_planning_keeps_the_posterior, whitened_gradient
from scipy.special import expit

import formulaic_bayes as fb
from formulaic_bayes import conventions
from formulaic_bayes.data.curves import Bends
from formulaic_bayes.terms.smooths.residual_patterns import Cells

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
SMALL = {"seed": 2, "chains": 2, "draws": 200, "warmup": 200, "cores": 1, "quiet": True}


def cycle(rows=240, period=20, noise=0.3):
    x = np.arange(float(rows))
    truth = np.sin(2 * np.pi * x / period)
    y = truth + np.random.default_rng(2).normal(0, noise, rows)
    return pd.DataFrame({"x": x, "y": y, "truth": truth})


def size(model, at=0):
    """The number of knots, or of a Gaussian process's functions."""
    return int(re.findall(r": (\d+) (?:knots|basis functions)", str(model))[at])


def basis(model):
    return next(value for name, value in model.graph.arrays.items() if name.endswith(".basis"))


def complaints(fit):
    return [each for each in fit.verdict.problems if "too smooth" in each]


def assert_follows(fit, data, noise=0.3):
    np.testing.assert_allclose(fit.draws("sigma").mean("draw"), noise, rtol=0.12)
    assert np.std(fit.predict().mean(["chain", "draw"]) - data.truth) < 0.6 * noise
    assert not complaints(fit)


def test_every_chain_finds_the_main_mode_of_the_exact_posterior():
    data = cycle()
    fit = fb.fit("y ~ s(x, k=40); prior Intercept ~ flat; prior coef ~ flat", data, **SMALL)
    assert_follows(fit, data)
    # The weights and the line are integrated out, and sd and sigma summed over a grid.
    left = np.linalg.svd(np.column_stack([np.ones(240), data.x]))[0][:, 2:]
    values, vectors = np.linalg.eigh(left.T @ basis(fit.model) @ basis(fit.model).T @ left)
    squares = (data.y.to_numpy() @ left @ vectors) ** 2
    sd, sigma = np.meshgrid(np.geomspace(1e-2, 1e3, 150), np.geomspace(0.2, 1, 100))
    variances = sd[..., None] ** 2 * np.maximum(values, 0) + sigma[..., None] ** 2
    logs = -0.5 * (np.log(variances) + squares / variances).sum(axis=-1)
    for name, grid in {"s(x).sd": sd, "sigma": sigma}.items():
        scale = fit.model.graph[name].priors[0].by_name["scale"]
        logs += np.log(grid) - 2 * np.log1p((grid / scale) ** 2 / 3)
    for name, grid in {"s(x).sd": sd, "sigma": sigma}.items():
        exact = np.average(grid, weights=np.exp(logs - logs.max()))
        assert float(fit.draws(name).mean()) == pytest.approx(exact, rel=0.03)


def test_a_basis_that_binds_fails_the_verdict_with_a_remedy_that_works():
    data = cycle()
    (complaint,) = complaints(fb.fit("y ~ s(x, k=8)", data, **SMALL))
    assert "so s(x) is too smooth" in complaint
    frequency = float(re.search(r"cosine of ([\d.]+) \* x", complaint)[1])
    assert frequency == pytest.approx(2 * np.pi / 20, rel=0.005)
    columns = basis(fb.Model(f"y ~ s(x, {re.search(r'k=\d+', complaint)[0]})", data))
    assert np.std(data.truth - columns @ np.linalg.lstsq(columns, data.truth)[0]) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
@pytest.mark.parametrize(
    ("rows", "period", "noise"), [(240, 20, 0.3), (240, 12, 0.5), (60, 6, 0.3)]
)
def test_default_smooths_follow_a_fine_cycle(term, rows, period, noise):
    data = cycle(rows, period, noise)
    fit = fb.fit(f"y ~ {term}", data, seed=3, quiet=True)
    assert fit.verdict.healthy
    assert np.std(fit.predict().mean(["chain", "draw"]) - data.truth) < 0.8 * noise


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_a_cycle_past_the_largest_basis_fails_the_verdict_until_it_has_columns(term):
    data = cycle(1500, 6.5)
    (complaint,) = complaints(fb.fit(f"y ~ {term}", data, **SMALL))
    angle = float(re.search(r"cosine of ([\d.]+) \* x", complaint)[1]) * data.x
    data = data.assign(sine=np.sin(angle), cosine=np.cos(angle))
    assert_follows(fb.fit(f"y ~ {term} + sine + cosine", data, **SMALL), data)


@pytest.mark.slow
def test_a_gaussian_process_keeps_a_cycle_beside_a_far_larger_trend():
    data = cycle(600, 43)
    data[["y", "truth"]] += 30 * np.sin(data[["x"]].to_numpy() / 200)
    assert_follows(fb.fit("y ~ gp(x)", data, **SMALL), data)


def outcomes(curve, seed, rows=500):
    """One curve of x, seen through many families and beside many terms."""
    rng = np.random.default_rng(seed)
    x, z, e = rng.uniform(size=rows), rng.uniform(size=rows), rng.normal(0, 0.3, rows)
    f, g, subject = curve(x), np.arange(rows) % 25, np.arange(rows) // 4
    age = rng.uniform(size=rows)[subject]
    columns = {
        "y": f + e,
        "won": rng.binomial(1, expit(2 * f)),
        "wins": rng.binomial(g, expit(f)),
        "count": rng.poisson(np.exp(f + 3 * z)),
        "spend": rng.gamma(3, np.exp(f)) * rng.binomial(1, 0.7, rows),
        "wild": f + 0.3 * rng.standard_cauchy(rows),
        "grade": np.digitize(2 * f + rng.logistic(size=rows), [-1, 0, 1]),
        "noisy": 30 * z + np.exp(f) * e,
        "crowded": f + e + 30 * z + 10 * rng.normal(size=25)[g] + 20 * (subject % 5 > 2),
        "twice": f + 10 * curve(z) + e,
        "armed": f * (g > 12) + e,
        "aged": curve(age) + rng.normal(0, 0.3, rows)[subject] + e,
    }
    given = {"x": x, "z": z, "g": g, "subject": subject, "age": age, "dose": subject % 5}
    return pd.DataFrame(columns | given)


FORMULAS = [
    "y ~ {}(x)",
    "won ~ bernoulli() + {}(x)",
    "wins | trials(g) ~ binomial() + {}(x)",
    "count ~ poisson() + offset(3 * z) + {}(x)",
    "spend ~ hurdle(logit, gamma) + {}(x)",
    "wild ~ student() + {}(x)",
    "grade ~ cumulative() + {}(x)",
    "grade ~ categorical() + {}(x)",
    "noisy ~ z; sigma ~ {}(x)",
    "crowded ~ {}(x) + z + (1 | g) + mo(dose)",
    "twice ~ {}(x) + s(z)",
    "armed ~ {}(x, by=C(I(g > 12)))",
    "aged ~ {}(age) + (1 | subject)",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    ("term", "usual"), [("s", 20), pytest.param("gp", 64, marks=pytest.mark.slow)]
)
def test_a_basis_grows_for_a_fine_cycle_and_for_nothing_else(formula, term, usual):
    def fine(x):
        return np.sin(2 * np.pi * 12 * x)

    data = outcomes(fine, 0)
    model = fb.Model(formula.format(term), data)
    wanted, columns = fine(data.age if "age" in formula else data.x), basis(model)
    columns = np.column_stack([columns, np.ones(len(data)), data.x, data.g > 12])
    assert size(model) > usual
    assert np.std(wanted - columns @ np.linalg.lstsq(columns, wanted)[0]) < 0.12, size(model)
    for seed, curve in enumerate([np.zeros_like, lambda x: np.sin(5 * x)]):
        assert size(fb.Model(formula.format(term), outcomes(curve, seed))) == usual


def test_a_traits_curve_grows_too():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 300))
    answers = rng.binomial(1, expit(2 * np.sin(75 * x) + rng.normal(size=300)), (5, 300))
    data = {"x": x, "z": z} | {f"q{at}": each for at, each in enumerate(answers)}
    model = fb.Model("t =~ twopl(q0..q4); t ~ s(x) + s(z)", data)
    assert size(model, 0) > size(model, 1) == 20


@pytest.mark.slow
def test_a_surface_grows_too():
    x, z, e = np.random.default_rng(0).uniform(size=(3, 400))
    data = {"x": x, "z": z, "y": np.sin(13 * x) * np.sin(13 * z) + e, "flat": x + e}
    assert size(fb.Model("y ~ gp(x, z)", data)) > size(fb.Model("flat ~ gp(x, z)", data)) == 199


def test_a_basis_does_not_grow_to_follow_noise_that_a_process_describes():
    rng = np.random.default_rng(0)
    data = {"t": np.arange(300), "y": rng.normal(size=300).cumsum()}
    assert size(fb.Model("y ~ s(t) + (1 | gr(t, var=1))", data)) == 20


def test_the_choice_ignores_units_and_the_order_of_rows_and_spares_earlier_fits():
    data = cycle()
    model = fb.Model("y ~ s(x)", data)
    other = fb.Model("y ~ s(x)", data.assign(x=1e6 + 1e-3 * data.x, y=7 - 1e5 * data.y)[::-1])
    np.testing.assert_allclose(basis(other)[::-1], basis(model), atol=1e-4)
    with conventions.only([]):
        assert size(fb.Model("y ~ s(x)", data)) == 20 < size(model)


def test_a_clear_curve_is_never_far_out_in_the_default_prior_on_its_sd():
    x = np.linspace(0, 1, 2000)
    y = np.sin(4 * np.pi * x**2 * 2) + np.random.default_rng(0).normal(0, 0.02, 2000)
    model = fb.Model("y ~ s(x, k=150)", {"x": x, "y": y})
    # With so little noise, the sd is near the root mean square of the well-measured weights.
    columns = basis(model)
    directions, values, _ = np.linalg.svd(columns, full_matrices=False)
    needed = np.sqrt(np.mean((y @ directions / values)[:30] ** 2))
    assert needed > 2.5 * y.std()
    assert model.graph["s(x).sd"].priors[0].by_name["scale"] > needed / 2


def test_a_ripple_adds_independent_heights_to_the_penalised_spline():
    x = np.linspace(0, 1, 12)
    usual, rippled = Bends.learn(x, 12)(x), Bends.learn(x, 12, ripple=0.3)(x)
    line = np.column_stack([np.ones(12), x])
    expected = usual @ usual.T + 0.3 * (np.eye(12) - line @ np.linalg.pinv(line))
    np.testing.assert_allclose(rippled @ rippled.T, expected * 12 / np.trace(expected), atol=1e-9)


@pytest.mark.parametrize("term", ["s(x)", "gp(x)", "s(x, k=7, by=z)"])
@pytest.mark.parametrize("rows", [40, 240])
def test_a_frequency_table_has_the_smooth_of_its_expanded_rows(term, rows):
    data = cycle(rows, 10).assign(w=np.resize([1, 3, 2, 0, 1, 5, 1], rows), z=lambda d: 1 + d.x / 9)
    data.loc[data.w == 0, ["x", "y", "z"]] = 1e4
    counts = data.w[data.w > 0]
    table = fb.Model(f"y | weights(w) ~ {term}", data)
    expanded = fb.Model(f"y ~ {term}", data.loc[data.index.repeat(data.w)].reset_index())
    np.testing.assert_allclose(basis(table).repeat(counts, axis=0), basis(expanded), atol=1e-7)
    for node in (each for each in expanded.graph.nodes if each.name.endswith((".sd", "scale"))):
        twin = table.graph[node.name]
        for field in ("near", "bounds"):
            np.testing.assert_allclose(getattr(twin, field), getattr(node, field), rtol=1e-6)
        np.testing.assert_allclose(twin.priors[0].arguments, node.priors[0].arguments, rtol=1e-6)


def test_repeated_rows_are_no_evidence_for_a_fine_curve_but_replicates_are():
    rng, x = np.random.default_rng(0), np.arange(40.0)
    data = {"x": x, "y": rng.normal(size=40), "w": np.full(40, 50)}
    assert size(fb.Model("y | weights(w) ~ s(x)", data)) == 20
    jagged = {"x": x.repeat(20), "y": data["y"].repeat(20) + rng.normal(size=800)}
    assert size(fb.Model("y ~ s(x)", jagged)) == 40


def test_the_test_of_residuals_keeps_its_level_under_awkward_noise():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    noises = [
        lambda: rng.normal(size=200) * np.exp(4 * x),
        lambda: rng.standard_cauchy(200),
        lambda: rng.binomial(1, 0.05, 200) - 0.05,
    ]
    cells = Cells.of(x[:, None])
    residuals = (noise() for noise in noises for _ in range(150))
    chances = [cells.pattern(each - each.mean(), np.ones(200)).chance for each in residuals]
    assert np.mean(np.less(chances, 0.01)) < 0.025


@pytest.mark.parametrize(
    "term", ["gp(x)", pytest.param("s(x, by=C(x > 30), k=33)", marks=pytest.mark.slow)]
)
def test_a_large_basis_is_whitened_without_changing_the_posterior(term):
    data = cycle(70, 7)
    assert "Preconditioned" in fb.Model(f"y ~ {term}", data).code()
    assert_planning_keeps_the_posterior(f"y ~ {term}", data)


def test_a_large_splines_coordinates_are_standard_normal_at_any_sd():
    model = fb.Model("y ~ s(x); prior sigma = 0.3", cycle())
    np.testing.assert_allclose(*whitened_gradient(model), atol=1e-6)
