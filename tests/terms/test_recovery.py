"""Each extension of the rolling-groups model recovers what generated its data."""

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def visits():
    """Three sites of 30 sessions, and 150 clients measured at each of 8 that they attended."""
    rng = np.random.default_rng(0)
    site = np.arange(150) % 3
    first = 30 * site + rng.integers(1, 24, 150)
    rows = [
        {"client": client, "site": site[client], "week": week / 4 - 1, "session": first[client] + week,
         "so_far": list(range(first[client], first[client] + week + 1))}
        for client in range(150)
        for week in range(8)
    ]  # fmt: skip
    return pd.DataFrame(rows).assign(
        y=rng.poisson(1.5, len(rows)), other=rng.normal(size=len(rows))
    )


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        (
            "y ~ hurdle(probit, lognormal) + week + (week | client) + (1 | gr(session, var=1, series=site))",
            {"client.sd": 0.4, "session.ar": [0.6, 0.2, 0, 0.5], "session.cov": [0.2, 0, 0.2], "sigma": 0.5},
        ),
        (
            "y ~ zero_inflated(logit, negbinomial) + week + mm(so_far, car=true, series=site)",
            {"so_far.sd": 0.6, "so_far.rho": 0.8, "shape": 5, "amount.Intercept": 1.5},
        ),
        (
            "y ~ hurdle(logit, gaussian) + week + (0 + week | mm(so_far, var=1, series=site, share=partial))",
            {"so_far.common_sd": 0.7, "sigma": 0.5},
        ),
        (
            "y ~ hurdle(cloglog, poisson) + week + (1 | gr(session, var=1, stationary=false, series=site, share=none))",
            {"session.ar": [0.5, 0, 0, 0.5] * 3, "session.cov": [0.3, 0.1, 0.3] * 3, "amount.Intercept": 1},
        ),
        (
            "y ~ hurdle(logit, gamma) + week + (1 | s | gr(session, var=1)); other ~ week + (1 | s | gr(session, var=1))",
            {"session.ar": 0.2, "session.cov": [0.3, 0, 0, 0.3, 0.1, 0.3], "y.shape": 3, "other.sigma": 1},
        ),
    ],
)  # fmt: skip
def test_a_fit_is_healthy_and_near_the_truth(formula, truth, visits):
    common = {"*.week": 0.3, "*.Intercept": 0.2}
    simulated = fb.Model(formula, visits).simulate(common | truth, seed=1)
    fit = fb.fit(formula, simulated, seed=1)
    summary, truth = fit.summary(prob=0.999), pd.Series(simulated.attrs["parameters"])
    assert fit.verdict.healthy
    assert truth.between(summary["lower"], summary["upper"]).all()
