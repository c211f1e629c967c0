"""Persons' likelihoods and scores, at set values, against SciPy's adaptive integration."""

import numpy as np
import pandas as pd
import pytest
from helpers import on_density
from item_formulas import (
    adjacent,
    answers,
    censored,
    graded,
    guessing,
    log_integral,
    mixed_table,
    nominal,
    skewed,
)
from scipy import special, stats
from set_values import fit_at, pick, value_of

import formulaic_bayes as fb
from formulaic_bayes.graph.likelihoods import Likelihood

MIXED = """t =~ rasch(ba) + twopl(bb) + threepl(bc) + rating_scale(pa, pb) + gpcm(pc, dif=g)
  + pcm(-back) + graded(ga, gb, gc) + nominal(which) + continuous(vas, lb=30, ub=90)
t ~ skew_normal() + x + g"""


@pytest.fixture(scope="module")
def mixed():
    truth = {"t.delta": -0.8, "t.sd": 1.2, "t.x": 0.4, "t.g[m]": -0.3, "gb.slope": -0.7}
    return fit_at(fb.Model(MIXED, mixed_table()), truth, draws=400)


def mixed_log_joint(fit, row):
    v = value_of(fit)
    population = skewed(v("t.x") * row.x + v("t.g[m]") * (row.g == "m"), v("t.sd"), v("t.delta"))
    known = {
        name: v(name) for name in {e.quantity for e in fit.model.graph.population_labels.entries}
    }
    group = int(row.g == "m")

    def log_joint(t):
        k = known
        return (
            population.logpdf(t)
            + pick(adjacent(t, 1, [k["ba.difficulty"]]), row.ba)
            + pick(adjacent(t, k["bb.slope"], [k["bb.difficulty"]]), row.bb)
            + pick(guessing(t, k["bc.slope"], k["bc.difficulty"], k["bc.guess"]), row.bc)
            + pick(adjacent(t, 1, k["pa.difficulty"] + k["t.step"]), row.pa, 1)
            + pick(adjacent(t, 1, k["pb.threshold"]), row.pb, 1)
            + pick(adjacent(t, k["pc.slope"][group], k["pc.threshold"].reshape(2, 2)[group]), row.pc, 1)
            + pick(adjacent(t, 1, k["back.threshold"]), 3 - row.back)
            + pick(graded(t, k["ga.slope"], k["ga.threshold"]), row.ga)
            + pick(graded(t, k["gb.slope"], k["gb.threshold"]), row.gb)
            + pick(graded(t, k["gc.slope"], k["gc.threshold"]), row.gc)
            + pick(nominal(t, k["which.slope"], k["which.intercept"]), {"x": 0, "y": 1, "z": 2}.get(row.which))
            + (0 if pd.isna(row.vas) else censored(row.vas, k["vas.slope"] * (t - k["vas.difficulty"]), k["vas.sigma"], 30, 90))
        )  # fmt: skip

    return log_joint


def test_every_kind_of_item_together(mixed):
    table = mixed_table()
    table = table.loc[[0, 1, 2, table["vas"].idxmin(), table["vas"].idxmax()]]
    expected = [log_integral(mixed_log_joint(mixed, row)) for row in table.itertuples()]
    assert mixed.log_likelihood(table).values[0, 0] == pytest.approx(expected, abs=1e-3)
    assert mixed.draws("t.step").sum("label").values == pytest.approx(0, abs=1e-12)


def test_scores_are_the_posteriors_of_new_persons(mixed):
    table, grid = mixed_table(6, seed=5).drop(columns="y"), np.linspace(-9, 9, 9001)
    scores = mixed.scores(table)
    for row, found in zip(table.itertuples(), scores.itertuples(), strict=True):
        shares = special.softmax(mixed_log_joint(mixed, row)(grid))
        mean = shares @ grid
        sd = np.sqrt(shares @ (grid - mean) ** 2)
        assert [found.mean, found.sd] == pytest.approx([mean, sd], abs=1e-3)
        ends = np.interp([0.025, 0.975], shares.cumsum(), grid)
        assert [found.lower, found.upper] == pytest.approx(ends, abs=0.08 * sd)
    # The first person answered nothing.
    assert scores["sd"].iloc[0] == pytest.approx(1.2, abs=1e-3)
    in_pieces = pd.concat([mixed.scores(table[:3]), mixed.scores(table[3:])])
    assert in_pieces.values == pytest.approx(scores.values, abs=0.01)


def test_information_is_the_expected_curvature(mixed):
    v, t = value_of(mixed), 0.3
    found = mixed.information(at=[t]).iloc[0]
    chance = special.expit(v("bb.slope") * (t - v("bb.difficulty")))
    assert found["bb"] == pytest.approx(v("bb.slope") ** 2 * chance * (1 - chance))
    y = np.linspace(30, 90, 6001)
    y[[1, -2]] = 30 + 1e-9, 90 - 1e-9
    low, mid, high = (
        np.array([censored(x, v("vas.slope") * (at - v("vas.difficulty")), v("vas.sigma"), 30, 90) for x in y[::50]])
        for at in (t - 1e-3, t, t + 1e-3)
    )  # fmt: skip
    bend, mass = -(low - 2 * mid + high) / 1e-6, np.exp(mid[[0, -1]])
    assert found["vas"] == pytest.approx(
        mass @ bend[[0, -1]] + (1 - mass.sum()) * bend[1], rel=1e-4
    )
    assert found["test"] == pytest.approx(found.drop(["test", "se"]).sum())


@pytest.mark.parametrize(
    ("delta", "sigma"), [(0.999999, 1), (-0.995, 0.3), (0.3, 0.05), (-0.9, 0.0005)]
)
def test_a_sharp_edge_or_a_precise_item(delta, sigma):
    table = fb.questionnaire(40, delta=delta, sigma=sigma, seed=1)
    model = fb.Model("t =~ pcm(pain) + continuous(vas, slope=1); t ~ skew_normal()", table)
    truth = {"t.delta": delta, "t.sd": 1, "vas.sigma": sigma, "vas.difficulty": -1.5}
    fit = fit_at(model, truth | {"pain.threshold": [-2.4, 0]})
    population = skewed(0, 1, delta)
    edge = population.args[1]
    expected = [
        log_integral(
            lambda t, row=row: (
                population.logpdf(t)
                + adjacent(t, 1, [-2.4, 0])[row.pain]
                + stats.norm.logpdf(row.vas, t + 1.5, sigma)
            ),
            [edge - 0.01, edge, edge + 0.01],
        )
        for row in table[:4].itertuples()
    ]
    # The sharpest needs too many nodes, and is done by importance sampling.
    tolerance = 1e-3 if sigma > 0.01 else 0.03
    assert fit.log_likelihood().values[0, 0, :4] == pytest.approx(expected, abs=tolerance)


def test_a_long_test_and_a_person_far_out():
    rng = np.random.default_rng(0)
    t, difficulty = np.append(rng.normal(size=29), 7), np.linspace(-3, 9, 130)
    table = pd.DataFrame(
        {f"q{at}": answers(rng, adjacent(t, 3, [b])) for at, b in enumerate(difficulty)}
    )
    model = fb.Model("t =~ twopl(q0..q129, levels=[0, 1])", table)
    fit = fit_at(model, {"*.slope": 3, "*.difficulty": difficulty})

    def log_joint(t, y):
        signed = (2 * y - 1) * 3 * (np.asarray(t)[..., None] - difficulty)
        return stats.norm.logpdf(t) + special.log_expit(signed).sum(axis=-1)

    expected = [log_integral(lambda t, y=y: log_joint(t, y)) for y in table.values[-3:]]
    assert fit.log_likelihood().values[0, 0, -3:] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_two_traits_one_skewed_and_one_a_predictor():
    table = mixed_table(40)
    formula = "u =~ graded(ga, gb); v =~ pcm(pa, pb); u ~ skew_normal() + x; y ~ v + v:x"
    truth = {"u.delta": 0.8, "u.x": 0.3, "v.sd": 1.4, "traits.normal.cor": 0.6, "sigma": 0.7}
    fit = fit_at(fb.Model(formula, table), truth | {"Intercept": 1, "v": 0.9, "v:x": 0.2}, 40)
    k = {name: value_of(fit)(name) for name in ("*.slope", "ga.threshold", "gb.threshold", "pa.threshold", "pb.threshold")}  # fmt: skip
    # The population by its construction: given the half-normal, the pair is normal.
    half, u, v = np.linspace(0, 6, 61)[:, None, None] + 0.05, *np.ogrid[-7:7:141j, -7:7:141j]
    omega = 1 / np.sqrt(1 - 2 * 0.8**2 / np.pi)
    own = (u / omega - 0.8 * (half - np.sqrt(2 / np.pi))) / 0.6
    shares = (
        stats.norm.pdf(half) * stats.norm.pdf(own) * stats.norm.pdf(v / 1.4, 0.6 * own, 0.8)
    ).sum(0)
    shares /= shares.sum()
    assert value_of(fit)("traits.cor") == pytest.approx((shares * u * v).sum() / 1.4, abs=1e-3)
    expected, means = [], []
    for row in table.itertuples():
        t = u + 0.3 * row.x
        of_items = shares * np.exp(
            pick(graded(t, k["*.slope"][0], k["ga.threshold"]), row.ga)
            + pick(graded(t, k["*.slope"][1], k["gb.threshold"]), row.gb)
            + pick(adjacent(v, 1, k["pa.threshold"]), row.pa, 1)
            + pick(adjacent(v, 1, k["pb.threshold"]), row.pb, 1)
        )
        expected.append(
            np.log((of_items * stats.norm.pdf(row.y, 1 + (0.9 + 0.2 * row.x) * v, 0.7)).sum())
        )
        means.append([(of_items * each).sum() / of_items.sum() for each in (t, v)])
    errors = fit.log_likelihood().values[0, 0] - expected
    assert np.sqrt(np.mean(errors**2)) < 0.04
    assert fit.scores(table).xs("mean", axis=1, level=1).values == pytest.approx(
        np.array(means), abs=0.02
    )


def test_the_samplers_density_is_the_prior_times_the_persons_likelihoods():
    """The sampler's rule is unchecked until there are draws, so it has a looser tolerance."""
    table = mixed_table(200).assign(x=lambda table: 2000 + table["x"])
    flat = "; prior *.threshold ~ flat; prior t.sd ~ flat; prior t.x ~ flat"
    model = fb.Model("t =~ pcm(pa, pb, pc); t ~ x" + flat, table)

    def both(density, data):
        position = 0.01 * np.arange(density.dimension)
        return density.potential(data, position), density.values(
            data, position, model.planned.stored
        )

    potential, values = on_density(model.emitted, both)
    sd, slope, thresholds = values["t.sd"], values["t.coef"][0], values["t.pcm.threshold"]
    grid = np.linspace(-12, 12, 2001)[:, None] + 2000 * slope
    total = 0
    for row in table.itertuples():
        log_joint = stats.norm.logpdf(grid, slope * row.x, sd)
        for own, y in zip(thresholds.reshape(3, 2), (row.pa, row.pb, row.pc), strict=True):
            log_joint = log_joint + pick(adjacent(grid, 1, own), y, 1)
        total += special.logsumexp(log_joint) + np.log(0.012)
    assert -potential == pytest.approx(total + np.log(sd), abs=0.01)


@pytest.mark.parametrize("formula", ["t =~ pcm(pa, pb)", "u =~ pcm(pa, pb); v =~ graded(ga, gb)"])
def test_a_refit_keeps_its_plan_and_gives_no_weight_to_those_held_out(formula):
    whole, held_out = fb.Model(formula, mixed_table(40)), np.arange(40) % 4 == 1
    planned = whole.without_rows(1.0 * held_out).planned
    assert [x.name for x in planned.nodes] == [x.name for x in whole.planned.nodes]
    for node in planned.of_kind(Likelihood):
        np.testing.assert_array_equal(node.row_weights, ~held_out)
