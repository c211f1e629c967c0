"""A held-out unit's own effects are integrated out: against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat
from invented import invented
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.results.comparison import criteria
from formulaic_bayes.results.comparison.pointwise import Units

DRAWS = 100


def integrated(fit, by):
    """Draws by units, and NaN for a unit that has no effects of its own."""
    units = Units(fit, by)
    numbers = units.table(lambda block, counts: {}).index.to_numpy()
    found = np.full((DRAWS, len(units.index)), np.nan)
    for some, block in units.own_effects.log_likelihoods(numbers, units.draws, seen=False):
        found[:, some] = block
    return found


def by_draw(fit, labels):
    return zip(*(flat(fit, label) for label in labels), strict=True)


def assert_unbiased(found, exact, noise=0.3):
    """Each draw's integral is noisy, and right on average."""
    np.testing.assert_allclose(np.exp(found - exact).mean(axis=0), 1, atol=noise / 2.5)
    assert np.std(found - exact) < noise


def on_a_grid(fit, block, grid, log_prior, units):
    """By the rectangle rule, with every level's effects set to each point of the grid in turn."""
    draws = {name: np.repeat(x[:1], len(grid), 0) for name, x in units.draws.items()}
    draws[block] = np.broadcast_to(grid[:, None], draws[block].shape).copy()
    likelihoods = np.hstack(list(units.blocks(draws)))
    return special.logsumexp(likelihoods + log_prior[:, None], axis=0)


def with_fixed_parameters(fit):
    """Every draw has the first one's parameters, and its own effects."""
    for name, values in fit.sampled.values.items():
        if not name.endswith(".effect"):
            fit.posterior.values[name] = np.repeat(values[:, :1], DRAWS, axis=1)
    return fit


def test_nested_effects_leave_with_their_group_and_crossed_ones_stay():
    rng = np.random.default_rng(0)
    school = np.repeat([0, 1, 2], [12, 30, 72])
    data = pd.DataFrame(
        {"school": school, "room": np.arange(114) // 6, "rater": np.arange(114) % 3}
    )
    data = data.assign(x=rng.normal(size=114), y=rng.lognormal(1 + school), w=1 + data.rater)
    formula = "log(y) | weights(w) ~ 1 + (1 + x | school) + (1 | room) + (1 | rater)"
    fit = invented(formula, data, DRAWS)
    exact = np.empty((DRAWS, 3))
    labels = ("Intercept", "sigma", "school.sd", "school.cor", "room.sd", "rater.effect")
    for at, (a, sigma, sd, cor, room, rater) in enumerate(by_draw(fit, labels)):
        for unit, rows in data.loc[data.index.repeat(data.w)].groupby("school"):
            z = np.c_[np.ones(len(rows)), rows.x] * sd
            cov = z @ np.where(np.eye(2), 1, cor) @ z.T + sigma**2 * np.eye(len(rows))
            cov += room**2 * np.equal.outer(*[rows.room.to_numpy()] * 2)
            law = stats.multivariate_normal(
                a + rater[rows.rater], stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
            )
            exact[at, unit] = law.logpdf(np.log(rows.y)) - np.log(rows.y).sum()
    assert_unbiased(integrated(fit, "school"), exact)


def test_a_logistic_groups_heavy_tailed_effect():
    rng = np.random.default_rng(0)
    g = np.repeat(range(4), [1, 5, 40, 300])
    data = pd.DataFrame({"g": g, "y": 1 * (rng.uniform(size=len(g)) < np.array([1, 0, 1, 0.1])[g])})
    fit = invented("y ~ bernoulli() + (1 | gr(g, dist=student))", data, DRAWS)
    fit.posterior.values["g.nu"] += 3
    grid, wins, size = np.arange(-60, 60, 0.02), data.groupby("g").y.sum(), np.bincount(g)
    eta = (flat(fit, "Intercept")[:, None] + grid)[..., None]
    prior = stats.t.logpdf(grid, flat(fit, "g.nu")[:, None], 0, flat(fit, "g.sd").reshape(-1, 1))
    joint = wins.to_numpy() * eta - size * np.logaddexp(0, eta) + prior[..., None]
    exact = special.logsumexp(joint, axis=1) + np.log(0.02)
    assert_unbiased(integrated(fit, "g"), exact)
    by_row = integrated(fit, None)
    assert_unbiased(by_row[:, :1], exact[:, :1])
    assert np.isnan(by_row[:, 1:]).all()


@pytest.mark.parametrize("by", [None, "series"])
def test_steps_of_a_process_are_integrated_given_their_neighbours(by):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 11, 12, 14, 15], "y": rng.normal(size=9)})
    data["series"] = data.t // 10
    fit = invented("y ~ 0 + (1 | gr(t, var=1, series=series))", data, DRAWS)
    steps = np.r_[1:6, 11:16]
    place, apart = np.searchsorted(steps, data.t), np.abs(steps[:, None] - steps)
    # The unattended step goes with a whole series, and with neither row beside it.
    own = [np.arange(5), np.arange(5, 10)] if by else place[:, None]
    exact = np.empty((DRAWS, len(own)))
    labels = ("sigma", "t.sd", "t.ar", "t.effect")
    for at, (sigma, sd, ar, effects) in enumerate(by_draw(fit, labels)):
        precision = np.linalg.inv(sd**2 * ar**apart * (apart < 5))
        for unit, levels in enumerate(own):
            cov = np.linalg.inv(precision[np.ix_(levels, levels)])
            mean = effects[levels] - cov @ precision[levels] @ effects
            seen = np.isin(levels, place)
            law = stats.multivariate_normal(
                mean[seen], (cov + sigma**2 * np.eye(len(cov)))[seen][:, seen]
            )
            exact[at, unit] = law.logpdf(data.y[np.isin(place, levels)])
    assert_unbiased(integrated(fit, by), exact)


def test_each_response_brings_only_its_own_rows():
    rng, g = np.random.default_rng(0), np.repeat([0, 1, 2], 8)
    data = pd.DataFrame({"g": g, "a": rng.normal(size=24), "b": rng.lognormal(size=24)})
    data.loc[[5, 9, 10], "a"] = data.loc[[1, 2, *range(16, 24)], "b"] = np.nan
    with pytest.warns(fb.DataWarning):
        fit = invented("a ~ 0 + (1 | g); log(b) ~ 0 + (1 | g)", data, DRAWS)
    summary = fit.summary().index
    exact = np.zeros((DRAWS, 3)) - np.log(data.b).groupby(g).sum().to_numpy()
    for at, y in enumerate((data.a, np.log(data.b))):
        labels = [summary[summary.str.contains(name)][at] for name in ("sigma", r"\.sd")]
        for unit, rows in y.dropna().groupby(data.g):
            exact[:, unit] += [
                stats.multivariate_normal(cov=sd**2 + sigma**2 * np.eye(len(rows))).logpdf(rows)
                for sigma, sd in by_draw(fit, labels)
            ]
    assert_unbiased(integrated(fit, "g"), exact)


def test_a_rule_beside_a_response_and_a_trait():
    """Subjects' rows are interleaved, and only two of the three have effects of their own."""
    rng, s = np.random.default_rng(0), np.tile([0, 1, 2], 10)
    data = pd.DataFrame(rng.integers(2, size=(30, 4)), columns=["c", "reward", "q1", "q2"])
    data = data.assign(s=s, trial=np.arange(30) // 3, y=np.where(s, rng.normal(size=30), np.nan))
    formula = "y ~ 0 + (1 | s); c ~ bandit(reward, trial=trial, subject=s); t =~ rasch(q1, q2)"
    with pytest.warns(fb.DataWarning):
        fit = invented(formula, data, DRAWS)
    grid = np.linspace(-8, 8, 81)
    rest = fit.log_likelihood(response="c").to_numpy()[0]
    exact = np.full((DRAWS, 3), np.nan)
    labels = ("y.sigma", "s.sd", "t.sd", "q1.difficulty", "q2.difficulty")
    for at, (sigma, sd, of_trait, *difficulties) in enumerate(by_draw(fit, labels)):
        logits = of_trait * grid[:, None, None] - np.array(difficulties)
        answers = stats.bernoulli.pmf(data[["q1", "q2"]], special.expit(logits)).prod(axis=-1)
        rest[at] += np.log(0.2 * stats.norm.pdf(grid) @ answers)
        law = stats.multivariate_normal(cov=sd**2 + sigma**2 * np.eye(10))
        exact[at, 1:] = [law.logpdf(data.y[s == x]) + rest[at, s == x].sum() for x in (1, 2)]
    given_effects = fit.log_likelihood(response="y").reindex(unit=range(30), fill_value=0)[0]
    np.testing.assert_allclose(fit.log_likelihood()[0], rest + given_effects, atol=1e-3)
    found = integrated(fit, "s")
    assert_unbiased(found[:, 1:], exact[:, 1:])
    assert np.isnan(found[:, 0]).all()


@pytest.mark.slow
def test_a_pooled_learner():
    rule = "choice ~ bandit(reward, trial=trial, options=4) + pool(subject, cor=false)"
    data = fb.Model(rule, fb.blank_trials({"a": 3}, 60)).simulate(
        {"alpha.median": 0.4, "tau.median": 0.3, "*.spread": 0.5},
        schedule=fb.drifting_schedule(60, seed=1),
        seed=1,
    )
    fit = with_fixed_parameters(invented(rule, data, DRAWS))
    standard = np.stack(np.meshgrid(*[np.arange(-6, 6, 0.2)] * 2), axis=-1).reshape(-1, 2)
    grid = standard * [flat(fit, "alpha.spread")[0], flat(fit, "tau.spread")[0]]
    log_prior = stats.norm.logpdf(standard).sum(axis=1) + 2 * np.log(0.2)
    exact = on_a_grid(fit, "subject.effect", grid, log_prior, Units(fit, "subject"))
    assert_unbiased(integrated(fit, "subject"), exact)
    assert np.isnan(integrated(fit, None)).all()


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", "; y ~ t"])
def test_a_school_of_persons_with_traits(more):
    rng = np.random.default_rng(0)
    trait = rng.normal(size=30) + np.repeat([-1, 0, 1], 10)
    data = pd.DataFrame({f"q{at}": 1 * (rng.logistic(size=30) < trait) for at in (1, 2, 3)})
    data = data.assign(school=np.repeat([1, 2, 3], 10), y=trait + rng.normal(size=30))
    fit = with_fixed_parameters(
        invented(f"t =~ rasch(q1..q3); t ~ (1 | school){more}", data, DRAWS)
    )
    (block,) = (name for name in fit.sampled.values if name.endswith("school.effect"))
    standard = np.arange(-7, 7, 0.14)
    grid = standard[:, None] * flat(fit, block.replace("effect", "sd"))[0]
    exact = on_a_grid(
        fit, block, grid, stats.norm.logpdf(standard) + np.log(0.14), Units(fit, "school")
    )
    assert_unbiased(integrated(fit, "school"), exact)


def meta_analysis(y):
    """A fit in which each study says far more of its own effect than the rest do; its exact LOO."""
    data = pd.DataFrame({"study": range(len(y)), "y": y, "s": 0.05})
    priors = "prior Intercept ~ flat; prior study.sd ~ normal(0, 2)"
    fit = fb.fit(f"y | se(s) ~ 1 + (1 | study); {priors}", data, seed=1, quiet=True)
    mean, sd = np.linspace(-4, 4, 300)[:, None, None], np.linspace(0.01, 6, 300)[:, None]
    each = stats.norm.logpdf(y, mean, np.hypot(sd, 0.05))
    joint = each.sum(axis=-1, keepdims=True) + stats.norm.logpdf(sd, 0, 2)
    return fit, special.logsumexp(joint) - special.logsumexp(joint - each, axis=(0, 1))


def test_loo_of_a_meta_analysis():
    fit, exact = meta_analysis(np.linspace(-1, 1, 10))
    found = fit.loo()
    np.testing.assert_allclose(found.pointwise["elpd"], exact, atol=0.04)
    assert found.reliable


@pytest.mark.slow
def test_refits_of_a_meta_analysis_with_an_outlier():
    fit, exact = meta_analysis(np.append(np.linspace(-1, 1, 9), 4))
    with pytest.warns(fb.FitWarning, match="1 of 10 units"):
        fit.loo()
    for found in (fit.loo(refit=True), fit.kfold(10)):
        np.testing.assert_allclose(found.pointwise["elpd"], exact, atol=0.04, rtol=0.03)
        assert found.reliable


@pytest.mark.slow
def test_subjects_left_out_by_weights_and_by_refits_agree():
    rule = "choice ~ bandit(reward, trial=trial, options=4) + pool(subject, dist=beta)"
    data = fb.Model(rule, fb.blank_trials({"a": 12}, 80)).simulate(
        {"alpha.mean": 0.5, "tau.mean": 0.2, "*.spread": 8},
        schedule=fb.drifting_schedule(80, seed=1),
        seed=1,
    )
    fit = fb.fit(rule, data, seed=1, quiet=True)
    units = Units(fit, "subject")
    weighed = criteria.loo(units, refit=False)
    assert weighed.reliable
    for unit in (0, weighed.pareto_k.argmax()):
        refitted = criteria._held_out(units, pd.Series(1.0, [unit]))["elpd"].item()
        assert weighed.pointwise["elpd"].iloc[unit] == pytest.approx(refitted, abs=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*No reported quantity varies")
def test_large_groups_are_held_out_exactly():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(4), 100)
    data = pd.DataFrame({"g": g, "t": rng.normal(size=400), "u": rng.normal(size=400)})
    z = np.c_[np.ones(400), data.t, data.u]
    data["y"] = (z * rng.normal(size=(4, 3))[g]).sum(axis=1) + 0.3 * rng.normal(size=400)
    exact = [
        stats.multivariate_normal(cov=x @ x.T + 0.09 * np.eye(100)).logpdf(y)
        for x, y in zip(z.reshape(4, 100, 3), data.y.to_numpy().reshape(4, 100), strict=True)
    ]
    formula = "y ~ 0 + (1 + t + u || g); prior g.sd = 1; prior sigma = 0.3"
    fit = fb.fit(formula, data, seed=1, quiet=True, draws=500)
    for found in (fit.loo(by="g"), fit.kfold(2, by="g")):
        np.testing.assert_allclose(found.pointwise["elpd"], exact, atol=0.03)
        assert found.reliable


@pytest.mark.filterwarnings("ignore:.*rows dropped")
@pytest.mark.parametrize("order", [1, -1])
def test_a_term_tied_across_a_rule_and_a_response_reaches_the_units_of_both(order):
    """The second subject's trials lie in two units, and the third has a time in another unit."""
    rng, subject = np.random.default_rng(0), np.repeat([1, 2, 3], 4)
    data = pd.DataFrame({"subject": subject, "unit": [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 3, 4]})
    data["choice"], data["reward"] = [1.0, 2.0] * 5 + [1, np.nan], rng.integers(2, size=12)
    data["time"] = np.where(subject == 2, np.nan, rng.normal(size=12))
    statements = [
        "choice ~ bandit(reward, subject=subject); alpha ~ (1 | p | subject)",
        "time ~ (1 | p | subject)",
    ]
    units = Units(invented("; ".join(statements[::order]), data), "unit")
    units.table(lambda block, counts: {})
    (owners,) = units.own_effects.owners.values()
    assert owners.tolist() == [0, -1, -1]
