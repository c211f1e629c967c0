"""Effects and predictions for the population, against closed forms and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import flat
from invented import invented
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.queries import derived
from formulaic_bayes.inference import cubature
from formulaic_bayes.inference.population import PopulationMean

Z = np.linspace(-9, 9, 721)
WEIGHTS = stats.norm.pdf(Z) / stats.norm.pdf(Z).sum()


def by_label(table):
    return table.draws.values.reshape(-1, len(table))


def population(fit, *arguments, **options):
    return fit.predict(*arguments, groups="population", **options).values[0]


def column(fit, label):
    return flat(fit, label).reshape(-1, 1)


def line(fit, rows, prefix=""):
    return column(fit, f"{prefix}Intercept") + column(fit, f"{prefix}x") * rows.x.to_numpy()


def logistic_normal(centre, sd):
    return special.expit(centre[..., None] + sd[..., None] * Z) @ WEIGHTS


def scaled(fit, factor, *names):
    """The same invented fit, with some parameters multiplied."""
    graph, values = fit.model.graph, fit.posterior.pooled()
    unknowns = {x.name: values[x.name] * (factor if x.name in names else 1) for x in graph.unknowns}
    if rest := [name for name in graph.stored if name not in unknowns]:
        unknowns |= derived(graph, fit.model.forward, unknowns, rest)
    values = {name: each[None] for name, each in unknowns.items()}
    return fb.Fit(fit.model, replace(fit.sampled, values=values))


@pytest.fixture
def points(monkeypatch):
    """The size of each rule that an answer was computed under."""
    sizes, rule = [], PopulationMean.rule

    def spy(*arguments):
        sizes.append(len((found := rule(*arguments)).weights))
        return found

    monkeypatch.setattr(PopulationMean, "rule", spy)
    return sizes


def test_a_linear_effect_is_its_coefficient_and_needs_one_point(table, points):
    fit = invented(
        "y ~ arm + x + (x | arm:g) + mm(visits, dist=student)", table.assign(g=table.g % 5)
    )
    arm, slope = fit.effect("arm"), fit.effect("x")
    np.testing.assert_allclose(by_label(arm), column(fit, "arm[right]"))
    np.testing.assert_allclose(by_label(slope), column(fit, "x"), rtol=1e-8)
    assert points == [1, 1]
    assert [*arm.index, *slope.index] == ["arm[right - left]", "x[per unit]"]
    assert arm.notes == ("Averaged over 60 fitted rows, and over the population of arm:g, visits.",)


def test_a_kept_row_stays_in_its_group_unless_the_question_names_another(table):
    table = table.assign(g=table.g % 5)
    fit = invented("y ~ arm + x + (x | arm:g)", table)
    kept = fit.effect("arm", groups="keep")
    np.testing.assert_allclose(by_label(kept), column(fit, "arm[right]"))
    assert kept.notes == ("Averaged over 60 fitted rows, with the effects of arm:g as fitted.",)
    own = column(fit, "x") + column(fit, "arm:g.effect[left:3, x]")
    np.testing.assert_allclose(by_label(fit.effect("x", at={"arm": "left", "g": 3})), own)
    with pytest.raises(fb.UsageError, match="only together with `arm`"):
        fit.effect("x", at={"g": 3})


def test_a_log_link_with_slopes_and_nested_and_crossed_groups(table):
    fit = invented("count ~ poisson() + x + (x | g) + (1 | a/b)", table, draws=150)
    sd, slope_sd = flat(fit, "g.sd").T[..., None]

    def mean(rows):
        x = rows.x.to_numpy()
        variance = sd**2 + 2 * column(fit, "g.cor") * sd * slope_sd * x + (slope_sd * x) ** 2
        variance += column(fit, "a.sd") ** 2 + column(fit, "a:b.sd") ** 2
        return np.exp(line(fit, rows) + variance / 2)

    np.testing.assert_allclose(population(fit, table[["x"]]), mean(table), rtol=2e-4)
    slope = (mean(table.assign(x=table.x + 1e-6)) - mean(table)).mean(axis=1) / 1e-6
    np.testing.assert_allclose(by_label(fit.effect("x"))[:, 0], slope, rtol=2e-4)


@pytest.mark.parametrize("factor", [1, 8])
def test_a_probit_whose_groups_spread_follows_the_arm(table, factor):
    fit = invented("won ~ bernoulli(probit) + x + arm + (1 | gr(g, by=arm))", table)
    fit = scaled(fit, factor, "g.sd")
    left, right = flat(fit, "g.sd").T[..., None]
    low = stats.norm.cdf(line(fit, table) / np.hypot(1, left))
    high = stats.norm.cdf((line(fit, table) + column(fit, "arm[right]")) / np.hypot(1, right))
    effect = fit.effect("arm")
    np.testing.assert_allclose(by_label(effect)[:, 0], (high - low).mean(axis=1), atol=1e-4)
    np.testing.assert_allclose(population(fit), np.where(table.arm == "left", low, high), atol=2e-4)
    assert fit.effect("arm", kind="response").equals(effect)


def test_a_hurdles_tied_effects_need_no_grid(table, points):
    fit = invented("spend ~ hurdle(logit, lognormal) + x + (1 | g)", table)
    fit = scaled(fit, 2, "g.sd")
    gate, amount = flat(fit, "g.sd").T[..., None, None, None]
    cor = flat(fit, "g.cor").reshape(-1, 1, 1, 1)
    z, weights = Z[::10], WEIGHTS[::10] / WEIGHTS[::10].sum()

    def mean(rows):
        chance = special.expit(line(fit, rows, "any.")[..., None, None] + gate * z[:, None])
        centre = line(fit, rows, "amount.") + column(fit, "sigma") ** 2 / 2
        effect = amount * (cor * z[:, None] + np.sqrt(1 - cor**2) * z)
        return (chance * np.exp(centre[..., None, None] + effect)) @ weights @ weights

    expected = mean(table.head(1).assign(x=1.0)) - mean(table.head(1).assign(x=0.0))
    np.testing.assert_allclose(by_label(fit.effect("x", values=(0, 1))), expected, rtol=3e-4)
    assert points[0] <= 11 + 11


def test_members_are_independent_but_one_listed_twice_is_one(table):
    sessions = pd.DataFrame({"visits": range(1, 11), "kind": ["early"] * 5 + ["late"] * 5})
    formula = "count ~ poisson() + x + mm(visits, by=kind, levels=sessions)"
    fit = invented(formula, table, tables={"sessions": sessions})
    rows = pd.DataFrame({"x": 0.0, "visits": ["1;2;1", "5;6", None]})
    variance = flat(fit, "visits.sd") ** 2 @ [[5 / 9, 1 / 4, 0], [0, 1 / 4, 0]]
    expected = np.exp(line(fit, rows) + variance / 2)
    np.testing.assert_allclose(population(fit, rows), expected, rtol=1e-4)


def test_the_treated_attend_as_those_fitted_did(trial):
    fit = invented("I(drinks > 0) ~ bernoulli(probit) + treat + mm(sessions)", trial)
    control, sd = column(fit, "Intercept"), column(fit, "sessions.sd")

    def effect(counts):
        treated = stats.norm.cdf((control + column(fit, "treat")) / np.sqrt(1 + sd**2 / counts))
        return (treated - stats.norm.cdf(control)).mean(axis=1, keepdims=True)

    counts = trial.sessions[trial.treat == 1].str.count(";").to_numpy() + 1
    np.testing.assert_allclose(by_label(fit.effect("treat")), effect(counts), rtol=1e-4)
    scenario = fit.effect("treat", members=fb.consecutive(2))
    np.testing.assert_allclose(by_label(scenario), effect(2), rtol=1e-4)


def test_a_process_keeps_its_effects_while_clients_are_averaged(table):
    table = table.assign(week=np.arange(60) % 6)
    fit = invented("count ~ poisson() + x + (1 | g) + (1 | gr(week, var=1))", table)
    eta = line(fit, table) + flat(fit, "week.effect")[:, table.week]
    expected = np.exp(eta + column(fit, "g.sd") ** 2 / 2)
    np.testing.assert_allclose(population(fit), expected, rtol=1e-4)
    assert fit.effect("x").notes[0].endswith("of g, with the effects of week as fitted.")


def test_students_effects(table):
    formula = "won ~ bernoulli() + x + (x | gr(g, dist=student))"
    fit, rows = scaled(invented(formula, table), 6, "g.nu"), table.head(3)
    sd, slope_sd = flat(fit, "g.sd").T[..., None]
    x = rows.x.to_numpy()
    scale = np.sqrt(sd**2 + 2 * column(fit, "g.cor") * sd * slope_sd * x + (slope_sd * x) ** 2)
    t = stats.t.ppf((np.arange(4000) + 0.5) / 4000, column(fit, "g.nu"))[:, None]
    expected = special.expit(line(fit, rows)[..., None] + scale[..., None] * t).mean(axis=-1)
    np.testing.assert_allclose(population(fit, rows), expected, atol=5e-4)


def test_students_effects_on_several_members(table):
    fit = scaled(
        invented("won ~ bernoulli() + x + mm(visits, dist=student)", table), 6, "visits.nu"
    )
    t = np.random.default_rng(0).standard_t(column(fit, "visits.nu"), (3, 4, 200_000)).mean(axis=0)
    expected = special.expit(line(fit, table.head(1)) + column(fit, "visits.sd") * t).mean(axis=1)
    np.testing.assert_allclose(population(fit, table.head(1))[:, 0], expected, atol=2e-3)


def test_a_mean_that_is_infinite_is_refused(table):
    fit = invented("count ~ poisson() + x + (1 | gr(g, dist=student))", table)
    with pytest.raises(fb.UsageError, match="no finite average"):
        scaled(fit, 10, "g.nu").effect("x")


def test_many_categories_take_sobols_points(table, points):
    table = table.assign(pick=np.arange(60) % 7)
    fit = scaled(invented("pick ~ categorical() + (1 || g)", table), 2, "g.sd")
    z = np.random.default_rng(0).normal(size=(200_000, 1, 6))
    logits = flat(fit, "*.Intercept") + flat(fit, "g.sd") * z
    expected = special.softmax(np.pad(logits, ((0, 0), (0, 0), (1, 0))), axis=-1).mean(axis=0)
    np.testing.assert_allclose(
        population(fit, table.head(1), "P(3)")[:, 0], expected[:, 3], atol=2e-3
    )
    assert points == [cubature.MOST_POINTS]


def test_an_ordinal_response_is_its_expected_score(table):
    table = table.assign(grade=np.arange(60) % 3)
    fit = invented("grade ~ cumulative(probit) + won + (1 | g)", table)
    fit.sampled.values["threshold"].sort()
    cuts, sd = flat(fit, "threshold"), np.hypot(1, column(fit, "g.sd"))
    expected = stats.norm.cdf((column(fit, "won") - cuts) / sd) - stats.norm.cdf(-cuts / sd)
    effect = fit.effect("won", kind="response")
    np.testing.assert_allclose(by_label(effect)[:, 0], expected.sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize("law", ["normal", "skew_normal"])
def test_persons_traits_are_integrated_out(table, law):
    table = table.assign(q1=table.y + table.x, q2=table.y + table.z)
    formula = f"t =~ continuous(y, q1, q2); t ~ {law}() + x + (1 | g); count ~ poisson() + t"
    fit = invented(formula, table)
    slope, shift = column(fit, "t"), column(fit, "t.x")
    delta = column(fit, "t.delta") if law == "skew_normal" else 0
    scale = slope / np.sqrt(1 - 2 * delta**2 / np.pi)
    tilt = 2 * stats.norm.cdf(delta * scale) * np.exp(-scale * delta * np.sqrt(2 / np.pi))
    eta = column(fit, "Intercept") - slope * shift * table.x.mean()
    at_zero = tilt * np.exp(eta + scale**2 / 2 + (slope * column(fit, "g.sd")) ** 2 / 2)
    effect = fit.effect("x", values=(0, 1), response="count")
    np.testing.assert_allclose(by_label(effect), at_zero * np.expm1(slope * shift), rtol=2e-4)


@pytest.fixture
def trials():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["a", "b"], range(3), range(8)], names=["group", "id", "t"])
    return index.to_frame(index=False).assign(
        choice=rng.integers(1, 3, 48), reward=rng.integers(0, 2, 48)
    )


@pytest.mark.parametrize("law", ["normal", "beta"])
def test_a_pooled_parameters_effect_is_the_difference_of_its_means(trials, law):
    trials = trials.assign(id=trials.group + trials.id.astype(str))
    fit = invented(f"choice ~ bandit(reward); alpha ~ pool(id, by=group, dist={law})", trials)
    fit = scaled(fit, 3, "alpha.spread")
    expected = column(fit, "alpha.mean[b]") - column(fit, "alpha.mean[a]")
    np.testing.assert_allclose(by_label(fit.effect("group", kind="alpha")), expected, atol=3e-4)


def test_subjects_numbered_within_groups_keep_their_own_histories(trials):
    fit = invented("choice ~ bandit(reward) + pool(group/id)", trials)
    model = fb.Model(str(fit.model.program), trials.assign(id=trials.group + trials.id.astype(str)))
    values = {name.removeprefix("group:"): each for name, each in fit.sampled.values.items()}
    renamed = fb.Fit(model, replace(fit.sampled, values=values))
    kept = (by_label(each.effect("group", groups="keep")) for each in (fit, renamed))
    np.testing.assert_allclose(*kept)
    values = {name: each[:, [0] * 4000] for name, each in fit.sampled.values.items()}
    repeated = fb.Fit(fit.model, replace(fit.sampled, values=values))
    expected = repeated.predict(groups="new").values[0].mean(axis=0)
    np.testing.assert_allclose(population(fit)[0], expected, atol=0.01)


def test_a_frequency_table_has_its_expanded_rows_effect(table):
    table = table.assign(n=table["count"])
    expanded = table.loc[table.index.repeat(table.n)].reset_index(drop=True)
    fit = invented("won | weights(n) ~ bernoulli() + x + b + (1 | g)", table)
    low, sd = line(fit, expanded), column(fit, "g.sd")
    change = logistic_normal(low + column(fit, "b[q]"), sd) - logistic_normal(low, sd)
    expected = [change[:, expanded.arm == arm].mean(axis=1) for arm in ("left", "right")]
    for data in (None, table, expanded.drop(columns="n")):
        effect = fit.effect("b", by="arm", data=data)
        np.testing.assert_allclose(by_label(effect).T, expected, rtol=1e-4)
        assert ("by their weights" in effect.notes[0]) == (data is None or "n" in data)
    spread = fit.conditional_effects("b:x").index.levels[1]
    np.testing.assert_allclose(spread, expanded.x.mean() + expanded.x.std() * np.arange(-1, 2))


def test_a_simulated_member_of_the_population_has_a_new_group(table):
    fit = invented("y ~ 0 + (1 | g)", table, draws=1000)
    drawn = population(fit, {"other": [0]}, "response")[:, 0]
    assert (
        stats.kstest(drawn / np.hypot(flat(fit, "g.sd"), flat(fit, "sigma")), "norm").pvalue > 0.001
    )


def cluster_trial(rng, binary):
    clinic = np.repeat(np.arange(16), 15)
    eta = rng.normal(0, 0.8, 16)[clinic]
    y = 1 * (rng.random(240) < special.expit(eta)) if binary else eta + rng.normal(size=240)
    return pd.DataFrame({"y": y, "arm": clinic // 8, "clinic": clinic % 8})


def split_plot(rng):
    block, plot, variety = np.arange(72) // 12, np.arange(72) // 6, np.arange(72) % 2
    y = rng.normal(size=6)[block] + rng.normal(size=12)[plot] + rng.normal(0, 0.5, 72)
    return pd.DataFrame({"y": y, "block": block, "arm": plot % 2, "variety": variety})


NULL_DESIGNS = {
    "y ~ arm + (1 | arm:clinic)": lambda rng: cluster_trial(rng, binary=False),
    "y ~ bernoulli() + arm + (1 | arm:clinic)": lambda rng: cluster_trial(rng, binary=True),
    "y ~ arm * variety + (1 | block/arm)": split_plot,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
@pytest.mark.parametrize("formula", NULL_DESIGNS)
def test_intervals_cover_no_effect_at_their_nominal_rates(formula):
    trials, below = 200, []
    for seed in range(trials):
        table = NULL_DESIGNS[formula](np.random.default_rng(seed))
        fit = fb.fit(formula, table, chains=2, warmup=300, draws=500, seed=seed, quiet=True)
        below.append((fit.effect("arm").draws < 0).mean().item())
    for level in (0.5, 0.95):
        covered = int((np.abs(np.array(below) - 0.5) < level / 2).sum())
        print(f"{formula}: {covered} of {trials} intervals of {level:.0%} cover zero.")
        assert stats.binomtest(covered, trials, level).pvalue > 0.005
