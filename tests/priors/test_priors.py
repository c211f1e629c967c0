import jax
import numpy as np
import pytest
from helpers import on_density, priors
from scipy import stats

import formulaic_bayes as fb

HURDLE = "spend ~ hurdle(logit, lognormal) + x + a + (1 | g)\n"


def test_the_most_specific_statement_wins_in_any_order(table):
    statements = [
        "prior coef ~ normal(0, 1)",
        "prior any.* ~ normal(0, 2)",
        "prior any.a ~ normal(0, 3)",
        "prior any.a[top] ~ normal(0, 4)",
    ]
    for order in (statements, statements[::-1]):
        found = priors(fb.Model(HURDLE + "\n".join(order), table))
        picked = ("amount.x", "any.x", "any.a[mid]", "any.a[top]")
        assert [found[label].arguments[1] for label in picked] == [1, 2, 3, 4]
        assert found["amount.Intercept"].default


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("prior any.* ~ flat; prior *.x ~ flat", "neither is more specific"),
        ("prior x ~ flat", r"Did you mean `\*.x`"),
        ("prior sigm ~ flat", "Did you mean `sigma`"),
        ("prior g.effect ~ flat", "follows from other parameters"),
        ("prior sigma ~ uniform(-2, -1)", "allows no value"),
        ("prior sigma = 0", "allows no value"),
        ("prior sigma ~ normal(0, -1)", "scale must be positive"),
        ("prior sigma ~ norml(0, 1)", "Did you mean `normal`"),
        ("prior sigma ~ lkj(2)", "for a matrix"),
        ("prior g.cor ~ normal(0, 1)", "lkj"),
        ("prior sigma ~ dirichlet(1, 2)", "for a simplex"),
        ("prior sigma ~ horseshoe", "slopes of plain terms, not `sigma`"),
        ("prior any.* ~ horseshoe", "not `any.Intercept`"),
        ("prior any.x ~ horseshoe; prior any.a ~ horseshoe(3)", "share one horseshoe"),
        ("prior coef ~ horseshoe(df=0)", "df must be positive"),
        ("prior coef ~ R2D2()", r"horseshoe\(\)"),
        ("prior b ~ normal(0, 1)", "Did you mean `coef`"),
        ("prior sigma ~ constant(1)", "prior name = 1"),
    ],
)
def test_a_prior_that_cannot_apply_is_refused(statements, message, table):
    with pytest.raises(fb.PriorError, match=message):
        fb.Model(HURDLE + statements, table)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("normal(1, 2)", stats.norm(1, 2)),
        ("student_t(4, 1, 2)", stats.t(4, 1, 2)),
        ("cauchy(1, 2)", stats.cauchy(1, 2)),
        ("logistic(1, 2)", stats.logistic(1, 2)),
        ("lognormal(1, 2)", stats.lognorm(2, scale=np.e)),
        ("exponential(2)", stats.expon(scale=1 / 2)),
        ("gamma(3, rate=2)", stats.gamma(3, scale=1 / 2)),
        ("inv_gamma(3, 2)", stats.invgamma(3, scale=2)),
        ("beta(3, 2)", stats.beta(3, 2)),
        ("uniform(-1, 1/2)", stats.uniform(-1, 1.5)),
    ],
)
def test_a_prior_has_scipys_density_cut_to_the_support(prior, law, table):
    def curve(density, data):
        def sigma(position):
            return density.values(data, position, ["sigma"])["sigma"]

        def point(at):
            return sigma(at), -density.potential(data, at), jax.grad(sigma)(at)[0]

        return jax.jit(jax.vmap(point))(np.linspace(-3, 3, 5)[:, None])

    sigma, log_density, slope = on_density(
        fb.Model(f"y ~ 0; prior sigma ~ {prior}", table).emitted, curve
    )
    likelihood = stats.norm(0, sigma[:, None]).logpdf(table.y).sum(axis=1)
    difference = log_density - np.log(slope) - likelihood - law.logpdf(sigma)
    np.testing.assert_allclose(difference, difference[0], atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * a + (x | g)",
        "y ~ 0 + a + x + mm(visits, var=1)",
        "y ~ s(x) + gp(z, by=x, k=12) + mo(count)",
        "y ~ x * a; prior coef ~ horseshoe",
    ],
)
def test_other_units_leave_the_samplers_posterior_unchanged(formula, table):
    def potentials(density, data):
        positions = np.random.default_rng(0).normal(size=(3, density.dimension))
        return jax.jit(jax.vmap(density.potential, (None, 0)))(data, positions)

    rescaled = table.assign(y=table.y * 1e9, x=table.x * 1e-9)
    first, second = (
        on_density(fb.Model(formula, each).emitted, potentials) for each in (table, rescaled)
    )
    np.testing.assert_allclose(first - first[0], second - second[0], rtol=1e-6)


def test_simulate_sets_derived_quantities_and_draws_the_rest(trial):
    model = fb.Model("drinks ~ hurdle(probit, lognormal) + treat + mm(sessions, var=2)", trial)
    lags = [0.6, 0.2, -0.1, 0.3, 0.0, -0.2, 0.1, 0.25]
    values = {"sessions.ar": lags, "sessions.cov": [0.25, 0.1, 0.3], "any.treat": 0.2}
    first = model.simulate(values, seed=1)
    truth = first.attrs["parameters"]
    np.testing.assert_allclose(
        [truth[k] for k in truth if ".ar[" in k or ".cov[" in k], [*lags, 0.25, 0.1, 0.3], atol=1e-9
    )
    assert truth["any.treat"] == 0.2
    assert first.equals(model.simulate(values, seed=1))
    assert truth["sigma"] != model.simulate(values, seed=2).attrs["parameters"]["sigma"]
    with pytest.raises(fb.UsageError, match="not stationary"):
        model.simulate(values | {"sessions.ar": 0.9})


def test_simulated_outcomes_follow_the_values_given():
    x = np.linspace(0, 1, 4000)
    model = fb.Model("log(y) ~ x; prior x ~ flat", {"x": x, "y": 1 + x})
    simulated = model.simulate({"Intercept": 1, "x": 2, "sigma": 0.5}, seed=0)
    assert stats.kstest(np.log(simulated.y) - 1 - 2 * x, stats.norm(0, 0.5).cdf).pvalue > 0.001
    with pytest.raises(fb.UsageError, match="flat"):
        model.simulate()


def test_a_correlation_prior_reaches_every_block_of_its_grouping(table):
    model = fb.Model("y ~ (x | g); sigma ~ (x | g); prior g.cor ~ lkj(4)", table)
    assert str(model).count("lkj(4)") == 2


def test_known_errors_widen_the_default_priors_of_studies_that_agree():
    model = fb.Model("y | se(s) ~ 1", {"y": [0.30, 0.32, 0.29, 0.31], "s": [0.2] * 4})
    assert priors(model)["Intercept"].arguments[2] == pytest.approx(2.5 * 3 * 0.2, rel=0.01)
