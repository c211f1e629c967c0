import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from formulaic_bayes.inference.mass_matrix import MassMatrix
from formulaic_bayes.inference.metropolis_parameters import Proposal


def test_independence_steps_alone_draw_from_a_skewed_and_curved_density():
    """With u ~ gamma(3), the position is (unmoved, log u, log u squared + a standard normal)."""
    rng, at = np.random.default_rng(0), np.array([1, 2])
    mass = MassMatrix(np.ones(3), np.arange(3), np.eye(3) + rng.uniform(0, 0.5, (3, 3)))
    proposal = Proposal.unfitted(at, 3).fitted(rng.normal(1, 1.5, (1, 200, 3)), mass)

    def potential(p):
        return jnp.exp(p[1]) - 3 * p[1] + (p[2] - p[1] ** 2) ** 2 / 2

    def step(x, key):
        position = mass.position(x)
        return x + proposal.step(key, potential, position, potential(position)), position

    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), 40_000)
        unmoved, log_u, v = np.asarray(jax.lax.scan(step, jnp.ones(3), keys)[1])[10::10].T
    np.testing.assert_allclose(unmoved, mass.dense[0].sum())
    assert stats.kstest(np.exp(log_u), stats.gamma(3).cdf).pvalue > 0.01
    assert stats.kstest(v - log_u**2, stats.norm.cdf).pvalue > 0.01
