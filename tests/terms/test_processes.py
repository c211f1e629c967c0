"""Each distribution of effects, against the dense normal distribution that defines it."""

import jax
import numpy as np
import pytest
from scipy import linalg, stats

from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.graph.priors import default
from formulaic_bayes.terms.groups import cholesky, effects, markov
from formulaic_bayes.terms.groups.covariance import _bartlett, _lkj, partial_correlations

STEPS = 7
POSITION = np.array([0, 1, 2, 3, 4, 0, 1])
ONE_PROCESS = np.zeros(STEPS, dtype=int)


@pytest.fixture(autouse=True)
def double_precision():
    with precision():
        yield


def random_covariance(rng, size):
    return stats.wishart(size + 3, np.eye(size)).rvs(random_state=rng).reshape(size, size) / 3


def companion(ar):
    order, size, _ = ar.shape
    matrix = np.eye(order * size, k=-size)
    matrix[:size] = np.hstack(list(ar))
    return matrix


@pytest.mark.parametrize(("size", "order"), [(1, 1), (2, 2), (3, 3)])
def test_the_default_var_is_stationary_from_its_first_step(size, order):
    rng = np.random.default_rng(size)
    marginal, u = random_covariance(rng, size), rng.normal(size=(STEPS, size))

    @jax.jit
    def run(free):
        process = markov.stationary(np.linalg.cholesky(marginal)[..., None], free)
        law = effects.Markov(markov.unroll(process, ONE_PROCESS, POSITION))
        return (
            process.ar[0],
            process.cov[0],
            process.radius[0],
            law.log_prob(u),
            law.from_innovations(law.innovations(u)),
        )

    ar, cov, radius, log_prob, round_trip = map(
        np.asarray, run(rng.normal(size=(order, size, size)))
    )
    step = companion(ar)
    state = linalg.solve_discrete_lyapunov(step, np.pad(cov, (0, len(step) - size)))
    lagged = [(np.linalg.matrix_power(step, h) @ state)[:size, :size] for h in range(STEPS)]

    def joint(n):
        return np.block(
            [[lagged[s - t] if s >= t else lagged[t - s].T for t in range(n)] for s in range(n)]
        )

    assert radius == pytest.approx(np.abs(np.linalg.eigvals(step)).max(), rel=1e-9)
    assert radius < 1
    np.testing.assert_allclose(lagged[0], marginal)
    expected = stats.multivariate_normal(cov=linalg.block_diag(joint(5), joint(2))).logpdf(
        u.ravel()
    )
    assert log_prob == pytest.approx(expected)
    np.testing.assert_allclose(round_trip, u)


def test_the_papers_var_starts_from_zero_in_each_series():
    rng = np.random.default_rng(0)
    ar, u = rng.normal(size=(2, 2, 2, 2)), rng.normal(size=(STEPS, 2))
    covs, series = [random_covariance(rng, 2) for _ in range(2)], np.array([0, 0, 0, 0, 0, 1, 1])
    process = markov.from_zero(np.moveaxis(np.linalg.cholesky(covs), 0, -1), ar)
    expected = sum(
        stats.multivariate_normal(
            sum((ar[s, lag] @ u[t - lag - 1] for lag in range(min(POSITION[t], 2))), np.zeros(2)),
            covs[s],
        ).logpdf(u[t])
        for t, s in enumerate(series)
    )
    assert effects.Markov(markov.unroll(process, series, POSITION)).log_prob(u) == pytest.approx(
        expected
    )
    np.testing.assert_allclose(
        process.radius, [np.abs(np.linalg.eigvals(companion(a))).max() for a in ar]
    )


def test_the_car_has_its_textbook_precision():
    rng = np.random.default_rng(1)
    cov, u = random_covariance(rng, 2), rng.normal(size=(STEPS, 2))
    adjacent = np.diag(1.0 * (POSITION[1:] > 0), 1)
    adjacent += adjacent.T
    joint = np.kron(np.linalg.inv(np.diag(adjacent.sum(axis=1)) - 0.8 * adjacent), cov)
    steps = markov.conditional_autoregression(
        0.8, np.linalg.cholesky(cov)[..., None], ONE_PROCESS, POSITION
    )
    assert effects.Markov(steps).log_prob(u) == pytest.approx(
        stats.multivariate_normal(cov=joint).logpdf(u.ravel())
    )


def test_independent_effects_are_normal_or_student():
    rng = np.random.default_rng(2)
    cov, u = random_covariance(rng, 3), rng.normal(size=(STEPS, 3))
    for df, law in (
        (None, stats.multivariate_normal(cov=cov)),
        (4.0, stats.multivariate_t(shape=cov, df=4)),
    ):
        ours = effects.Independent(np.linalg.cholesky(cov)[..., None], ONE_PROCESS, df)
        assert ours.log_prob(u) == pytest.approx(law.logpdf(u).sum())


def test_later_steps_are_forecast_from_the_known_ones():
    process = markov.from_zero(np.full((1, 1, 1), 0.5), np.full((1, 1, 1), 0.8))
    law = effects.Markov(markov.unroll(process, ONE_PROCESS[:3], POSITION[:3]))
    given = np.array([[1.0], [2.0], [np.nan]])
    draws = np.asarray(
        jax.vmap(law.complete, (0, None))(jax.random.split(jax.random.key(0), 4000), given)
    )
    assert (draws[:, 1, 0] == 2).all()
    assert stats.kstest(draws[:, 2, 0], stats.norm(1.6, 0.5).cdf).pvalue > 0.001


def test_partial_correlations_give_the_lkj_marginals():
    rng, size, eta = np.random.default_rng(3), 4, 2.0
    shapes = np.array([prior.arguments[0] for prior in _lkj(size, default("lkj", eta))])
    partials = 2 * rng.beta(shapes, shapes, (4000, len(shapes))) - 1
    matrices = np.asarray(cholesky.squared(cholesky.correlation_factor(partials, size)))
    marginal = stats.beta(*[eta - 1 + size / 2] * 2, loc=-1, scale=2)
    for row, column in zip(*np.triu_indices(size, 1), strict=True):
        assert stats.kstest(matrices[:, row, column], marginal.cdf).pvalue > 0.001
    np.testing.assert_allclose(partial_correlations(matrices), partials)


def test_bartletts_elements_give_the_inverse_wishart():
    rng, size = np.random.default_rng(4), 3
    elements = [
        rng.gamma(prior.arguments[0], 1 / prior.arguments[1], 4000)
        if prior.name == "gamma"
        else rng.normal(size=4000)
        for prior in _bartlett(size, default("inv_wishart", 4))
    ]
    ours = np.asarray(cholesky.squared(cholesky.bartlett_factor(np.transpose(elements), size)))
    theirs = stats.invwishart(4, np.eye(size)).rvs(4000, random_state=rng)
    for row, column in zip(*np.triu_indices(size), strict=True):
        assert stats.ks_2samp(ours[:, row, column], theirs[:, row, column]).pvalue > 0.001
