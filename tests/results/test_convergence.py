"""Diagnostics and Pareto smoothing, against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, special, stats

from formulaic_bayes.inference.pareto import smoothed_tail
from formulaic_bayes.results.comparison import criteria
from formulaic_bayes.results.draws.convergence import bulk_tail_and_r_hat, monte_carlo_error


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 333), (3, 21), (2, 9), (4, 4)])
def test_effective_sizes_and_r_hat_are_those_of_arviz(chains, length):
    rng = np.random.default_rng(length)
    noise = rng.standard_t(3, (6, chains, length))
    lagged = [signal.lfilter([1], [1, -rho], noise) for rho in (-0.7, 0, 0.5, 0.99)]
    apart = noise + np.arange(chains)[:, None]
    draws = np.concatenate([*lagged, apart, noise.round(1)])
    expected = [
        array_stats.ess(draws),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        array_stats.rhat(draws),
    ]
    np.testing.assert_allclose(bulk_tail_and_r_hat(draws), np.transpose(expected), rtol=1e-9)
    np.testing.assert_allclose(monte_carlo_error(draws), array_stats.mcse(draws), rtol=1e-9)


@pytest.mark.parametrize("count", [4000, 150, 40])
def test_leaving_one_out_is_that_of_arviz(count):
    rng = np.random.default_rng(count)
    block = -0.5 * (rng.normal(size=(count, 30)) * np.linspace(0.05, 2, 30) + 1) ** 2
    log_weights, pareto_k = array_stats.psislw(block.T, axis=-1)
    found = criteria._smoothed_importance(block)
    np.testing.assert_allclose(found["pareto_k"], pareto_k, rtol=1e-7)
    np.testing.assert_allclose(found["elpd"], special.logsumexp(log_weights + block.T, axis=1))


def test_a_tails_shape_is_recovered():
    shapes = np.array([[-0.3], [0.2], [0.9]])
    ratios = 1 + stats.genpareto(shapes).rvs((3, 20_000), random_state=1)
    np.testing.assert_allclose(smoothed_tail(np.sort(ratios))[1], shapes[:, 0], atol=0.04)


def test_a_tail_that_cannot_be_fitted_is_never_called_reliable_by_mistake():
    rng = np.random.default_rng(0)
    block = 0.1 * rng.normal(size=(4000, 4))
    block[:, 0] = -2
    block[:, 1] = -np.exp(8 * rng.uniform(size=4000) + 6)
    block[:190, 2] = -5 - np.linspace(0, 600, 190)
    block[:200, 3] = -1 - np.pad(rng.exponential(3, 142), (0, 58))
    found = criteria._smoothed_importance(np.hstack([block, 350 * rng.normal(size=(4000, 100))]))
    assert found["elpd"][0] == pytest.approx(-2) and np.isnan(found["pareto_k"][0])
    assert (found["pareto_k"][1:] > 1).all() and np.isfinite(found["elpd"]).all()
    few = criteria._smoothed_importance(rng.normal(size=(12, 1)))
    assert few["pareto_k"] == np.inf and np.isfinite(few["elpd"])
