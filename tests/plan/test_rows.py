"""Rows that are merged, condensed or padded leave the posterior as it was."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import jacobian_discrepancies, on_density
from numpyro.infer.util import log_density
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes.codegen import compiling
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.inference import sampler
from formulaic_bayes.plan.pad import padded, plan_padding


@pytest.fixture(scope="module")
def tall():
    rng, n = np.random.default_rng(5), 2345
    x, tries = rng.normal(size=n), rng.integers(1, 4, n)
    return pd.DataFrame(
        {
            "x": x,
            "year": 2000 + rng.normal(size=n),
            "a": rng.choice(list("pqr"), n),
            "g": rng.integers(0, 7, n),
            "w": rng.choice([0, 0.5, 2], n, p=[0.04, 0.48, 0.48]),
            "tries": tries,
            "hits": rng.binomial(tries, 0.4),
            "y": x + rng.normal(size=n),
            "spend": np.exp(x + rng.normal(size=n)) * (rng.uniform(size=n) < 0.7),
        }
    )


SQUARES, BLOCKS, MERGED = "sufficient statistics", "in blocks", "are merged"
CONDENSED = {
    "y | weights(w) ~ x + year + a + offset(tries)": [SQUARES],
    "spend ~ hurdle(probit, lognormal) + x + a": [SQUARES, BLOCKS],
    "spend ~ hurdle(logit, lognormal) + x; sigma ~ a": [BLOCKS],
    "hits | weights(w) ~ negbinomial() + x + offset(log(tries))": [BLOCKS],
    "hits | trials(tries) ~ binomial() + x; y ~ x + (1 | g)": [BLOCKS],
    "hits | trials(tries) ~ binomial() + a + (1 | g)": [MERGED],
    "tries ~ cumulative() + a": [MERGED],
    "hits | weights(w) ~ poisson() + a + (1 | g)": [MERGED],
    "hits ~ a + (1 | g); tries ~ a; hits ~~ tries": [MERGED],
}


@pytest.mark.parametrize("formula", CONDENSED)
def test_a_condensed_density_is_the_plain_one_up_to_a_constant(formula, tall):
    model = fb.Model(formula, tall)
    assert [each for each in (SQUARES, BLOCKS, MERGED) if each in str(model)] == CONDENSED[formula]
    found = jacobian_discrepancies(model, model.forward)
    np.testing.assert_allclose(found, found[0], atol=1e-6)


def test_the_gradient_in_blocks_is_that_of_the_density(tall):
    model = fb.Model("spend ~ hurdle(logit, gamma) + x + offset(y / 9)", tall)

    def both(density, data):
        at, way = np.random.default_rng(0).normal(size=(2, density.dimension))
        potential = jax.jit(lambda x: density.potential(data, x))
        difference = (potential(at + 1e-5 * way) - potential(at - 1e-5 * way)) / 2e-5
        return jax.jit(jax.grad(potential))(at) @ way, difference

    np.testing.assert_allclose(*on_density(model.emitted, both), rtol=1e-6)


def test_held_out_rows_stay_out_of_the_sums_of_squares(tall):
    priors = "y ~ x; prior Intercept ~ flat; prior x ~ flat; prior sigma ~ gamma(2, 2)"
    blind = fb.Model(priors, tall).without_rows(np.arange(len(tall)) >= 100)
    assert SQUARES in str(blind)
    found = jacobian_discrepancies(blind, fb.Model(priors, tall[:100]).forward)
    np.testing.assert_allclose(found, found[0], atol=1e-6)


def test_holding_rows_out_keeps_every_pass_and_every_size(tall):
    formula = "hits | trials(tries) ~ binomial() + a + (1 | g)"
    model = fb.Model(formula, tall)
    blind = model.without_rows(np.arange(len(tall)) >= 1000)
    assert blind.planned.remarks == model.planned.remarks and MERGED in str(blind)
    assert blind.planned.of_kind(Likelihood)[0].row_weights.sum() == 1000


@pytest.mark.parametrize("term", ["(1 | g)", "(1 | gr(g, var=1))", "(1 | gr(g, car=true))"])
def test_padding_adds_only_levels_that_are_independent_of_the_rest(term, table):
    graph = fb.Model(f"y ~ x + {term}", table, plan=False).graph
    plain, longer = emit(graph), emit(padded(plan_padding(graph)))
    assert len(longer.data["y.observed"]) == 64
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(16, 1))
    values = {x.name: rng.uniform(0.2, 0.9, x.labels.shape) for x in graph.unknowns[:-1]}

    def density(emitted, levels):
        given = values | {"g.effect": jax.numpy.asarray(effects[:levels])}
        return float(log_density(emitted.load(), (emitted.data,), {}, given)[0])

    with compiling.tracing():
        added = density(longer, 16) - density(plain, 10)
    assert added == pytest.approx(stats.norm(0, values["g.sd"]).logpdf(effects[10:]).sum())


def test_like_tables_share_a_program_and_keep_their_own_levels(table, monkeypatch):
    formula, options = "y ~ x + (1 | g)", {"seed": 1, "quiet": True}
    fb.fit(formula, table, **options)
    monkeypatch.delattr(compiling, "_built")
    fewer = table[table.g > 1][:-3]
    fit = fb.fit(formula, fewer, **options)
    assert fit.draws("g.effect").shape == (4, 1000, 9)
    monkeypatch.undo()
    unpadded = fb.Model(formula, fewer)
    unpadded.planned = replace(unpadded.planned, padding={})
    ours, plain = fit.summary(), unpadded.fit(**options).summary()
    assert ((ours["mean"] - plain["mean"]).abs() < 0.15 * plain["sd"]).all()


def test_persons_are_not_padded_once_their_trait_is_integrated_out():
    model = fb.Model("t =~ pcm(mobility, pain, anxiety)", fb.questionnaire(300, seed=1))
    blind = model.without_rows(np.arange(300) < 30).planned
    assert padded(blind) is blind


def least_squares_agree(fit, table):
    line, found = stats.linregress(table.x, table.y), fit.summary().loc["x"]
    assert found["mean"] == pytest.approx(line.slope, abs=0.1 * line.stderr)
    assert found["sd"] == pytest.approx(line.stderr, rel=0.07)


def test_chains_in_one_batch_as_on_an_accelerator_find_the_posterior(tall, monkeypatch):
    monkeypatch.setattr(sampler, "on_accelerator", lambda: True)
    fit = fb.fit("y ~ x + (1 | g)", tall, seed=1, quiet=True, chains=3)
    least_squares_agree(fit, tall)
    assert len(np.unique(fit.draws("x")[:, 0])) == 3
