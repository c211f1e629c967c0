"""Pooled populations against SciPy and quadrature, and comparisons of groups."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from family_laws import INVERSE, PLAIN, SCIPY, settings
from numpyro import handlers
from rule_tasks import fit_at
from scipy import integrate, special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing
from formulaic_bayes.families.links import LINKS
from formulaic_bayes.terms.pooling import populations

RULE = "choice ~ bandit(reward, trial=trial, options=4)"
SCHEDULE = fb.drifting_schedule(80, seed=1)


@pytest.fixture(scope="module")
def people():
    generator = np.random.default_rng(1)
    table = fb.blank_trials({"a": 4, "b": 3, "c": 5}, 6)[["subject", "group", "trial"]]
    return table.assign(
        age=generator.normal(40, 10, 12).repeat(6),
        y=generator.integers(2, size=72),
        score=generator.gamma(5, 20, 72),
    )


@pytest.fixture(scope="module")
def study():
    model = fb.Model(
        f"{RULE} + pool(subject, by=group, dist=beta)",
        fb.blank_trials({"case": 12, "control": 10}, 80),
    )
    truth = {"alpha.mean": [0.7, 0.25], "tau.mean": 0.2, "*.spread": 15}
    return model.simulate(truth, schedule=SCHEDULE, seed=1)


@pytest.fixture(scope="module")
def fit(study):
    formula = f"{RULE} + pool(subject, by=group, dist=beta)"
    return fb.fit(formula, study.assign(half=study["subject"] % 2), seed=1, chains=2, quiet=True)


def sites(model, values):
    with tracing():
        values = {name: jax.numpy.asarray(value) for name, value in values.items()}
        run = handlers.substitute(handlers.seed(model.forward.load(), 0), values)
        found = handlers.trace(run).get_trace(jax.device_put(dict(model.forward.data)))
        effects = found["subject.effect"]
        density = float(effects["fn"].log_prob(effects["value"]))
        return {name: np.asarray(site["value"]) for name, site in found.items()}, density


def test_beta_pooling_is_the_papers_density_with_covariates_on_the_mean(people):
    model = fb.Model("y ~ bernoulli() + age + trial + pool(subject, by=group, dist=beta)", people)
    means, spreads = np.array([0.2, 0.5, 0.9]), np.array([3.0, 10, 40])
    values = {"mu.mean": means, "mu.spread": spreads, "coef": [0.05, 0.3]}
    found, density = sites(model, values)
    group, age = np.repeat([0, 1, 2], [4, 3, 5]), people["age"][::6].to_numpy()
    mean = special.expit(special.logit(means)[group] + 0.05 * (age - age.mean()))
    x, total = found["mu.value"], spreads[group]
    expected = stats.beta.logpdf(x, mean * total, (1 - mean) * total) + np.log(x * (1 - x))
    assert density == pytest.approx(expected.sum())
    by_row = special.logit(x).repeat(6) + 0.3 * (people["trial"] - 3.5)
    np.testing.assert_allclose(found["mu.predictor"], by_row)


def test_normal_pooling_has_a_covariance_for_each_group(people):
    model = fb.Model("score ~ pool(subject, by=group); sigma ~ pool(subject, by=group)", people)
    sds, cors = np.array([[5.0, 0.2], [9, 0.4], [20, 0.1]]), np.array([0.5, -0.3, 0.0])
    values = {
        "mu.median": [90.0, 100, 110], "sigma.median": [30.0, 40, 50],
        "mu.spread": sds[:, 0], "sigma.spread": sds[:, 1], "subject.partial_cor": cors[:, None],
    }  # fmt: skip
    found, density = sites(model, values)
    linked, expected = np.column_stack([found["mu.value"], np.log(found["sigma.value"])]), 0
    for value, at in zip(linked, np.repeat([0, 1, 2], [4, 3, 5]), strict=True):
        covariance = np.outer(sds[at], sds[at]) * [[1, cors[at]], [cors[at], 1]]
        centre = [90 + 10 * at, np.log(30 + 10 * at)]
        expected += stats.multivariate_normal.logpdf(value, centre, covariance)
    assert density == pytest.approx(expected)
    np.testing.assert_allclose(found["sigma.mean"], stats.lognorm.mean(sds[:, 1], 0, [30, 40, 50]))


@pytest.mark.parametrize("link", LINKS)
def test_a_centre_passes_through_every_link(link):
    with tracing():
        found = populations.linked(populations.Scale(link), jax.numpy.asarray(INVERSE[link](0.4)))
    assert float(found) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("family", "name"), [(kind(), x) for kind in PLAIN for x in kind.auxiliary_names], ids=str
)
def test_every_auxiliary_can_be_pooled(family, name):
    y = np.array([1, 2, 4, 7, 1, 3]) / (1 if family.support.discrete else 10)
    table = pd.DataFrame({"y": y, "subject": [0, 1, 2] * 2, "n": 9})
    left, given = "y | trials(n)" if family.takes("trials") else "y", settings(family)
    model = fb.Model(f"{left} ~ {family}(); {name} ~ pool(subject)", table)
    link = family.auxiliaries(y)[name].link
    effects, centre = np.array([-0.5, 0.1, 0.6]), LINKS[link].forward(given[name])
    values = {f"{name}.median": given[name], f"{name}.spread": 0.7, "coef": np.array([0.2])}
    values |= {x: given[x] for x in family.auxiliary_names if x != name}
    with tracing():
        values = jax.tree.map(jax.numpy.asarray, values | {"subject.effect": effects[:, None]})
        run = handlers.substitute(model.forward.load(), values)
        found = handlers.trace(run).get_trace(jax.device_put(dict(model.forward.data)))
        density = found["y"]["fn"].log_prob(y)
    by_row = np.tile(INVERSE[link](centre + effects), 2)
    law = SCIPY[family.name](INVERSE[family.link.name](0.2), **given | {name: by_row})
    np.testing.assert_allclose(density, law.logpmf(y) if family.support.discrete else law.logpdf(y))
    mean = stats.norm(centre, 0.7).expect(INVERSE[link], lb=centre - 9, ub=centre + 9)
    assert float(found[f"{name}.mean"]["value"]) == pytest.approx(mean, rel=1e-5)


def test_nested_groups_depart_from_a_grand_centre(people):
    reused = people.assign(subject=people.groupby("group")["subject"].rank("dense").astype(int))
    labels = fb.Model("y ~ bernoulli() + pool(group/subject)", reused).graph.all_labels
    assert labels.named("mu.value[b:1]")
    values = {"mu.grand_median": 0.3, "mu.group_spread": 2.0, "mu.group_departure": [-1.0, 0, 0.5]}
    found, _ = sites(fb.Model("y ~ bernoulli() + pool(group/subject)", people), values)
    expected = special.expit(special.logit(0.3) + np.array([-2, 0, 1]))
    np.testing.assert_allclose(found["mu.median"], expected)


@pytest.mark.parametrize(("mean", "spread"), [(0.3, 10), (0.02, 5), (0.9, 1), (0.6, 500)])
def test_beta_median(mean, spread):
    with tracing():
        centre, total = jax.numpy.array([special.logit(mean), spread])
        found = float(populations.beta_median(populations.Scale("logit"), centre, total))
    expected = stats.beta.median(mean * spread, (1 - mean) * spread)
    assert special.logit(found) == pytest.approx(special.logit(expected), abs=0.01)


@pytest.mark.parametrize("sd", [0.1, 1, 5])
def test_logit_normal_mean(sd):
    with tracing():
        found = float(
            populations.normal_mean(populations.Scale("logit", 1, 4), *jax.numpy.array([-1, sd]))
        )
    expected = integrate.quad(lambda z: special.expit(-1 + sd * z) * stats.norm.pdf(z), -9, 9)[0]
    assert found == pytest.approx(1 + 4 * expected, abs=1e-5)


def test_new_subjects_are_drawn_from_their_beta_population():
    table = pd.DataFrame({"subject": range(3000), "y": [0, 1] * 1500})
    model = fb.Model("y ~ bernoulli() + pool(subject, dist=beta)", table)
    values = model.simulate({"mu.mean": 0.2, "mu.spread": 3}, seed=1).attrs["values"]
    assert stats.kstest(list(values.values()), stats.beta(0.6, 2.4).cdf).pvalue > 0.001


def test_beta_pooling_of_coin_flips_matches_the_exact_posterior(people):
    counts = people.groupby("subject")["y"].sum().to_numpy()
    mean, spread = np.meshgrid(np.linspace(0.002, 0.998, 250), np.linspace(0.05, 160, 800))
    log_posterior = stats.gamma.logpdf(spread, 2, scale=10) + sum(
        stats.betabinom.logpmf(k, 6, mean * spread, (1 - mean) * spread) for k in counts
    )
    weights = special.softmax(log_posterior)
    summary = fb.fit("y ~ bernoulli() + pool(subject, dist=beta)", people, seed=1).summary(
        units=True
    )
    first = (mean * spread + counts[0]) / (spread + 6)
    for label, grid in {"mu.mean": mean, "mu.spread": spread, "mu.value[1]": first}.items():
        row = summary.loc[label]
        assert row["mean"] == pytest.approx((weights * grid).sum(), abs=0.1 * row["sd"])


def test_predictions_use_the_subject_the_population_or_neither(people):
    model = fb.Model("y ~ bernoulli() + age + pool(subject, by=group)", people)
    effects = np.linspace(-1, 1, 12)[:, None]
    values = {"mu.median": [0.2, 0.5, 0.9], "mu.spread": [1] * 3, "coef": [0.1]}
    fit = fit_at(model, values | {"subject.effect": effects})
    new = pd.DataFrame({"subject": [12, 1], "group": ["c", "a"], "age": [30, 50]})
    centre = special.logit([0.9, 0.2]) + 0.1 * (new["age"] - people["age"].mean())
    np.testing.assert_allclose(fit.predict(new)[0, 0], special.expit(centre + np.array([1, -1])))
    typical = fit.predict(new.drop(columns="subject"), groups="zero")
    np.testing.assert_allclose(typical[0, 0], special.expit(centre))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("score ~ pool(subject, dist=beta)", "two bounds"),
        ("score ~ pool(subject) + pool(subject, by=group)", "pooled twice"),
        ("score ~ pool(group/subject, by=group)", "one column of groups"),
        ("score ~ pool(subject, by=trial)", "constant within"),
        ("score ~ group + pool(subject, by=group)", "already gives each group a mean"),
        ("score ~ pool(subject, dist=gamma)", "cannot be `gamma`"),
        ("score ~ pool(subject, by=group); mu ~ . - pool(subject)", "no term"),
        ("score ~ age:pool(subject)", "interaction"),
    ],
)
def test_mistakes(people, formula, message):
    with pytest.raises(fb.Error, match=message) as raised:
        fb.Model(formula, people)
    assert raised.value.span


def test_the_printed_model_says_that_tau_is_capped(study):
    assert "caps tau at 1." in str(fb.Model(f"{RULE} + pool(subject, dist=beta)", study))


def test_subjects_and_their_groups_are_recovered(fit, study):
    summary = fit.summary("alpha.value")
    truth = pd.Series(study.attrs["values"])[summary.index]
    assert np.corrcoef(summary["mean"], truth)[0, 1] > 0.85
    assert ((summary["lower"] < truth) & (truth < summary["upper"])).mean() > 0.8
    assert fit.verdict.healthy


def test_contrast_equals_a_t_statistic_rescaled(fit):
    values, table = fit.draws("alpha.value").to_numpy(), fit.contrast("alpha", by="group")

    def d(x):
        return stats.ttest_ind(x[..., :12], x[..., 12:], axis=-1)[0] * np.sqrt(1 / 12 + 1 / 10)

    difference = values[..., :12].mean(-1) - values[..., 12:].mean(-1)
    expected = [difference.mean(), d(values).mean(), d(values.mean(axis=(0, 1)))]
    np.testing.assert_allclose(table["mean"][:3], expected)
    assert table["lower"].iloc[0] == pytest.approx(np.quantile(difference, 0.025))
    assert table.loc["population[case - control]", "lower"] > 0
    assert "understates" not in repr(table)
    assert fit.contrast("alpha", reference="case")["mean"].iloc[0] == -table["mean"].iloc[0]


def test_contrast_cautions_against_a_shared_prior(fit):
    assert "understates group differences" in repr(fit.contrast("alpha", by="half"))
    with pytest.raises(fb.DataError, match="one value for each"):
        fit.contrast("alpha", by="trial")
    with pytest.raises(fb.UsageError, match="alpha"):
        fit.contrast("alfa")


@pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
def test_waic_by_trial_and_by_subject(fit):
    by_trial = fit.log_likelihood().to_numpy().reshape(2000, -1)
    for by, units in ((None, by_trial), ("subject", by_trial.reshape(2000, 22, 80).sum(axis=2))):
        expected = special.logsumexp(units, 0) - np.log(2000) - units.var(axis=0, ddof=1)
        np.testing.assert_allclose(fit.waic(by=by).pointwise["elpd"], expected)


def test_fitted_agents_replay_the_task(fit, study):
    agents = fit.simulate(SCHEDULE, seed=1)
    assert agents.equals(fit.simulate(SCHEDULE, seed=1))
    assert (agents["choice"] != study["choice"]).mean() > 0.2
    assert agents["reward"].mean() == pytest.approx(study["reward"].mean(), abs=0.06)


def test_plots_show_the_numbers(fit, study):
    medians = fit.plot_subjects("alpha").axes[0].lines[0].get_ydata()
    expected = np.median(fit.draws("alpha.value")[..., :12], axis=(0, 1))
    np.testing.assert_allclose(medians, np.sort(expected))
    for schedule in (None, SCHEDULE):
        simulated, observed = (x.get_ydata() for x in fit.plot_choices(schedule).axes[0].lines)
        first = study.query("group == 'case' and trial <= 4")["choice"]
        assert observed[0] == pytest.approx((first == 1).mean())
        assert np.abs(simulated - observed).mean() < 0.12
    plt.close("all")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # One draw has no sd.
def test_a_covariates_effect_on_a_pooled_parameter(study):
    table = study.assign(x=study["subject"] % 2)
    model = fb.Model(f"{RULE} + pool(subject, cor=false); alpha ~ x", table)
    values = {node.name: np.ones(node.report.shape) / 2 for node in model.graph.unknowns}
    found = fit_at(model, values).effect("x", kind="alpha", groups="keep").draws.item()
    assert found == pytest.approx(special.expit(0.75) - special.expit(0.25))


@pytest.mark.parametrize("groups", ["keep", "new", "zero"])
def test_replayed_agents_come_with_their_true_values(fit, groups):
    table = fit.simulate(SCHEDULE, groups=groups, seed=1)
    truth, values = table.attrs["parameters"], pd.Series(table.attrs["values"])
    (draw,) = np.argwhere(fit.draws("alpha.mean[case]").values == truth["alpha.mean[case]"])[:1]
    assert truth == pytest.approx({x: float(fit.draws(x)[*draw]) for x in fit.summary().index})
    alphas, fitted = values.filter(like="alpha"), fit.draws("alpha.value")[*draw].values
    assert (
        np.isclose(alphas, fitted).all() == np.isclose(alphas, fitted).any() == (groups == "keep")
    )
    assert (alphas.round(9).nunique() == 2) == (groups == "zero")


def test_new_agents_choose_by_the_values_that_are_recorded(fit):
    table = fit.simulate(SCHEDULE, groups="new", seed=2)
    values, surprise, variance = table.attrs["values"], 0.0, 0.0
    for subject, trials in table.groupby("subject"):
        alpha, tau, worth = (
            values[f"alpha.value[{subject}]"],
            values[f"tau.value[{subject}]"],
            np.zeros(4),
        )
        for choice, reward in zip(trials["choice"] - 1, trials["reward"], strict=True):
            logs = special.log_softmax(worth / tau)
            expected = np.exp(logs) @ logs
            surprise += expected - logs[choice]
            variance += np.exp(logs) @ (logs - expected) ** 2
            worth[choice] += alpha * (reward - worth[choice])
    assert abs(surprise) < 3 * np.sqrt(variance)
