"""The planner changes coordinates and nothing else."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import assert_planning_keeps_the_posterior, whitened_gradient
from numpyro.infer.util import compute_log_probs

import formulaic_bayes as fb
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.linalg import banded

FORMULAS = [
    "y ~ x + z + (x | g) + (1 | a)\nprior x ~ uniform(0, 2); prior Intercept ~ normal(1, 3)",
    "spend ~ hurdle(probit, gamma) + x + mm(visits, var=1)",
    "spend ~ hurdle(logit, lognormal) + mm(visits, var=2, stationary=false) + (1 | b)",
    "count ~ zero_inflated(logit, negbinomial) + (1 | gr(g, car=true, series=arm, share=none))",
    "y ~ 0 + (1 | gr(g, var=1, series=arm, share=partial, dist=student))",
    "y ~ x + (1 | i | gr(g, by=arm)) + mm(count, g); sigma ~ (1 | i | gr(g, by=arm))",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_planned_density_is_the_plain_one_times_a_jacobian(formula, table):
    assert_planning_keeps_the_posterior(formula, table)


@pytest.mark.parametrize("term", ["(x | g)", "mm(visits, var=2)"])
def test_whitening_a_gaussian_model_leaves_standard_normal_coordinates(term, table):
    model = fb.Model(f"y ~ x + {term}; prior sigma = 0.7", table)
    np.testing.assert_allclose(*whitened_gradient(model), atol=1e-8)


def test_only_a_few_parameters_of_a_process_take_metropolis_steps(table):
    def metropolis(term):
        return fb.Model(f"y ~ x + {term}", table).planned.metropolis

    assert metropolis("(1 | gr(g, car=true)) + (1 | a)") == ("g.rho", "g.sd")
    assert not metropolis("(1 | g)") and not metropolis("(x + z | gr(g, var=2))")


def test_the_printed_model_names_each_pass(table):
    planned = str(fb.Model("y ~ x + (1 | g)", table))
    assert "QR basis" in planned
    assert "g.effect is reparameterized" in planned
    assert "QR basis" not in str(fb.Model("y ~ x + (1 | g)", table, plan=False))


def test_the_band_solver_and_its_derivative_match_dense_algebra():
    rng, size, width = np.random.default_rng(2), 9, 4
    arguments = (
        rng.uniform(0, 1, (size, width)) + 5 * np.eye(1, width),
        *rng.normal(size=(2, size)),
    )

    def dense(band, linear, z):
        lower = sum(jnp.diag(band[: size - d, d], -d) for d in range(width))
        root = jnp.linalg.cholesky(lower + jnp.tril(lower, -1).T)
        return jnp.linalg.solve(root.T, jnp.linalg.solve(root, linear) + z), jnp.log(
            jnp.diag(root)
        ).sum()

    def with_derivatives(function):
        return jax.tree.leaves(
            jax.jit(lambda *at: (function(*at), jax.jacrev(function, (0, 1, 2))(*at)))(*arguments)
        )

    with jax.enable_x64(True):
        for ours, theirs in zip(
            with_derivatives(banded.draw), with_derivatives(dense), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(
    "terms", ["(x | g) + (z || a)", "mm(visits) + s(x, k=4)", "pool(g); sigma ~ pool(g)"]
)
def test_plain_numpyro_spellings_have_the_kernels_density(terms, table):
    graph = fb.Model(f"y ~ {terms}", table).graph
    rng = np.random.default_rng(0)
    shapes = {x.name: x.shape if isinstance(x, Latent) else x.labels.shape for x in graph.unknowns}
    values = {name: rng.uniform(0.1, 0.9, shape) for name, shape in shapes.items()}
    ours, plain = emit(graph), emit(replace(graph, in_plain_numpyro=True))
    assert "terms.groups.effects" in ours.source and "terms.groups.effects" not in plain.source

    def by_site(emitted):
        def log_densities(values):
            found = compute_log_probs(emitted.load(), (emitted.data,), {}, values)[0]
            return [found[x.name] for x in (*graph.of_kind(Latent), graph["y"])]

        return jax.jit(log_densities)(values)

    with jax.enable_x64(True):
        np.testing.assert_allclose(by_site(plain), by_site(ours), rtol=1e-10)


def test_a_learner_whose_only_block_is_a_smooth_keeps_its_posterior():
    rng, (subject, trial) = np.random.default_rng(0), np.divmod(np.arange(30), 6)
    trials = pd.DataFrame({"subject": subject, "trial": trial, "age": 20 + 3.1 * subject})
    trials = trials.assign(choice=rng.integers(1, 3, 30), reward=rng.integers(0, 2, 30))
    rule = "choice ~ bandit(reward, trial=trial, subject=subject)"
    assert_planning_keeps_the_posterior(f"{rule}; alpha ~ s(age, k=4); tau ~ 1", trials)
