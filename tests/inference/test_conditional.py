"""Modes and precisions by unit, against closed forms and SciPy's optimiser."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.inference.conditional import conditional, dense, separable


def found(log_density, start, factorize):
    with precision():
        return jax.device_get(jax.jit(lambda x: conditional(log_density, x, factorize))(start))


def test_a_normal_is_found_exactly_and_an_absent_effect_stays_put():
    rng = np.random.default_rng(0)
    roots, mean = rng.normal(size=(2, 3, 5)), rng.normal(size=(3, 2))
    precisions, spread = roots @ roots.swapaxes(1, 2), np.array([[0.1, 2], [1, 3], [5, 0]])

    def log_density(x):
        away = (x - mean) * (spread > 0)
        return -jnp.einsum("iu,uij,ju->u", away, precisions, away) / 2

    near = found(log_density, np.zeros((3, 2)), dense(spread, 1e-8))
    np.testing.assert_allclose(near.mode, mean * (spread > 0), atol=1e-9)
    for unit, size in enumerate((3, 2)):
        exact, scale = precisions[unit, :size, :size], near.scale[:size, :, unit]
        np.testing.assert_allclose(scale @ scale.T, np.linalg.inv(exact))
        np.testing.assert_allclose(2 * near.log_det[unit], np.linalg.slogdet(exact)[1])


def test_steps_that_overshoot_are_shortened_for_each_unit_alone():
    """From zero, Newton's step for a large Poisson count overflows."""
    counts, prior = np.array([[0.0, 4, 3000], [1, 90, 2]]), np.array([[1, -0.5], [-0.5, 1]])

    def of(y):
        def log_density(x):
            return (y * x - jnp.exp(x) - x * (prior @ x) / 2).sum(axis=0)

        return found(log_density, 0 * y, separable(prior[..., None] + 0 * y))

    near = of(counts)
    for unit, y in enumerate(counts.T):
        mode = optimize.root(lambda x, y=y: y - np.exp(x) - prior @ x, np.log(y + 1)).x
        sd = np.sqrt(np.diag(np.linalg.inv(prior + np.diag(np.exp(mode)))))
        np.testing.assert_array_less(abs(near.mode[:, unit] - mode), 0.1 * sd)
        np.testing.assert_allclose(np.linalg.norm(near.scale[..., unit], axis=1), sd, rtol=0.15)
    np.testing.assert_allclose(of(counts[:, :1]).mode, near.mode[:, :1], rtol=1e-12)
