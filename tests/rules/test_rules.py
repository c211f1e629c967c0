"""Rules against plain loops, on tidy trials and on untidy ones."""

import math
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import rule_loops
from rule_tasks import TASKS, call_of, fit_at, log_likelihood_at, played

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing
from formulaic_bayes.codegen.density import Density
from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.plan.forward_mode import sum_within_runs
from formulaic_bayes.rules.library import BUILT_IN

BANDIT = {"alpha": 0.35, "tau": 0.2}
FORMULA = "choice ~ bandit(reward, trial=trial, subject=subject)"


def by_loop(name, table, parameters, runs="subject"):
    found = pd.Series(np.nan, table.index)
    for _, run in table.sort_values("trial").groupby(runs):
        rows = list(run.assign(choice=run["choice"].astype(int) - 1).itertuples())
        loop = getattr(rule_loops, name)(rows, TASKS[name].options, **parameters)
        found[run.index] = [math.log(p[row.choice]) for p, row in zip(loop, rows, strict=False)]
    return found.to_numpy()


def potential_and_gradient(graph, seed=0):
    emitted = emit(graph)
    with tracing():
        density = Density(emitted)
        position = np.random.default_rng(seed).normal(size=density.dimension)
        value, gradient = jax.jit(jax.value_and_grad(density.potential, 1))(emitted.data, position)
        return np.append(value, gradient)


@pytest.fixture(scope="module")
def trials():
    return played("bandit", 3, 30).drop(columns=["gain", "loss"])


def test_every_built_in_rule_has_a_task():
    assert set(TASKS) == set(BUILT_IN)


@pytest.mark.parametrize("name", TASKS)
def test_likelihood_equals_a_plain_loop(name):
    table, truth = played(name, 3, 30).iloc[:-7], TASKS[name].truth
    model = fb.Model(call_of(name), table)
    np.testing.assert_allclose(log_likelihood_at(model, truth), by_loop(name, table, truth), 1e-9)


@pytest.mark.parametrize("name", TASKS)
def test_forward_gradient_equals_the_backward_one(name):
    table = played(name, 3, 30).iloc[:-7].astype({"choice": float})
    table.loc[[4, 30], "choice"] = np.nan
    table.loc[[9], ["reward", "gain"]] = np.nan
    graph = fb.Model(call_of(name), table).graph
    assert "Runs(" in emit(sum_within_runs(graph)).source
    expected = potential_and_gradient(graph)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(potential_and_gradient(sum_within_runs(graph)), expected, 1e-8)


def test_a_long_run_does_not_underflow():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.integers(1, 5, (3000, 2)), columns=["choice", "reward"])
    graph = fb.Model("choice ~ bandit(reward)", table).graph
    expected = potential_and_gradient(graph)
    assert expected[0] > 3000
    np.testing.assert_allclose(potential_and_gradient(sum_within_runs(graph)), expected, 1e-9)


def test_a_copied_rule_compiles_to_the_same_source(trials):
    own = fb.Model(f"{fb.rule_text('bandit')}\n{FORMULA}", trials)
    assert own.code() == fb.Model(FORMULA, trials).code()


def test_row_order_and_text_labels_change_nothing(trials):
    shuffled = trials.sample(frac=1, random_state=1)
    named = shuffled.assign(
        choice=shuffled["choice"].map({1: "z", 2: "a, b", 3: "é", 4: "m"}),
        trial="T" + shuffled["trial"].astype(str),
    )
    found = log_likelihood_at(fb.Model(FORMULA, named), BANDIT)
    np.testing.assert_allclose(found, by_loop("bandit", shuffled, BANDIT))


def test_each_block_is_a_fresh_run(trials):
    blocks = trials.assign(block=(trials["trial"] - 1) // 12, trial=(trials["trial"] - 1) % 12)
    model = fb.Model(FORMULA.replace(")", ", reset=block)"), blocks)
    expected = by_loop("bandit", blocks, BANDIT, ["subject", "block"])
    np.testing.assert_allclose(log_likelihood_at(model, BANDIT), expected)


def test_a_missed_trial_adds_no_likelihood_and_no_update(trials):
    gappy, missed = trials.astype({"choice": float}), [0, 7, 8, 59]
    gappy.loc[missed, "choice"] = np.nan
    model = fb.Model(FORMULA, gappy)
    found = log_likelihood_at(model, BANDIT)
    assert (found[missed] == 0).all()
    assert "4 missed" in str(model)
    expected = by_loop("bandit", trials.drop(missed), BANDIT)
    np.testing.assert_allclose(np.delete(found, missed), expected)


def test_a_trial_without_an_outcome_is_scored_but_teaches_nothing(trials):
    gappy = trials.copy()
    gappy.loc[5, "reward"] = np.nan
    found = log_likelihood_at(fb.Model(FORMULA, gappy), BANDIT)
    assert found[5] == pytest.approx(by_loop("bandit", trials, BANDIT)[5])
    np.testing.assert_allclose(np.delete(found, 5), by_loop("bandit", trials.drop(5), BANDIT))


def test_a_subject_who_always_picks_one_option():
    table = pd.DataFrame({"subject": 1, "trial": range(9), "choice": 2, "reward": 1})
    with pytest.raises(fb.DataError, match="options=4"):
        fb.Model("choice ~ bandit(reward)", table)
    found = log_likelihood_at(fb.Model("choice ~ bandit(reward, options=4)", table), BANDIT)
    np.testing.assert_allclose(found, by_loop("bandit", table, BANDIT))


def test_a_parameter_may_change_from_trial_to_trial(trials):
    table = trials.assign(threat=trials["trial"] % 3 == 0)
    model = fb.Model(f"{FORMULA}; alpha ~ threat", table)
    expected = []
    for row in table.itertuples():
        values = [0.0] * 4 if row.trial == 1 else values  # noqa: F821
        expected.append(math.log(rule_loops.softmax([v / 0.2 for v in values])[row.choice - 1]))
        alpha = 1 / (1 + math.exp(1 - 2 * row.threat))
        values[row.choice - 1] += alpha * (row.reward - values[row.choice - 1])
    np.testing.assert_allclose(
        log_likelihood_at(model, {"alpha.coef": [-1, 2], "tau": 0.2}), expected
    )
    summed = potential_and_gradient(sum_within_runs(model.graph))
    np.testing.assert_allclose(summed, potential_and_gradient(model.graph))


def test_the_whole_notation():
    rule = """rule mine(x, side) {
      param start < 2; param gain > 1; param rate in (-1, 1)
      state mood = start; state seen[side] = 0; state W[option] = option / 2
      mood *= 0.9
      choose bernoulli(logistic(mood + seen["up"] + W["b"] - max(W) + sqrt(t) * (side == "up")))
      let kick = sign(x) * log(1 + abs(x)) - (x > 1) + max(x, 0)^2 / sum(exp(W))
      mood += rate * kick; seen[side] += 0.1; W[3 - choice] -= 1 / gain
    }
    y ~ mine(x - 1, side)"""
    table = pd.DataFrame(
        {"y": list("abbabaa"), "x": [3, 0, 1, -2, 2.5, 4, 0], "side": ["up", "low"] * 3 + ["up"]}
    )
    mood, ups, w, expected = -0.5, 0.0, [0.5, 1.0], []
    for t, row in enumerate(table.itertuples()):
        mood, x, is_up = 0.9 * mood, row.x - 1, row.side == "up"
        p = 1 / (1 + math.exp(-(mood + ups + w[1] - max(w) + math.sqrt(t) * is_up)))
        expected.append(math.log(p if row.y == "b" else 1 - p))
        kick = np.sign(x) * math.log(1 + abs(x)) - (x > 1) + max(x, 0) ** 2 / np.exp(w).sum()
        mood, ups = mood + 0.4 * kick, ups + 0.1 * is_up
        w[row.y == "a"] -= 1 / 3
    model = fb.Model(rule, table)
    found = log_likelihood_at(model, {"start": -0.5, "gain": 3, "rate": 0.4})
    np.testing.assert_allclose(found, expected)
    summed = potential_and_gradient(sum_within_runs(model.graph))
    np.testing.assert_allclose(summed, potential_and_gradient(model.graph))


def test_names_in_a_rule_cannot_disturb_the_source(trials):
    rule = """rule def(data) {
      param lambda in (0, 1); param learning > 0; state trial[option] = 0
      choose softmax(trial / learning)
      let jnp = data - trial[choice]
      trial[choice] += lambda * jnp
    }"""
    model = fb.Model(f"{rule}\n{FORMULA.replace('bandit', 'def')}", trials)
    found = log_likelihood_at(model, {"lambda": 0.35, "learning": 0.2})
    np.testing.assert_allclose(found, by_loop("bandit", trials, BANDIT))


@pytest.mark.parametrize("terms", ["", "+ pool(subject)", "+ pool(subject, dist=beta)"])
def test_rewards_in_points_leave_the_posterior_as_it_was(trials, terms):
    ones, hundreds = (
        potential_and_gradient(
            fb.Model(FORMULA + terms, trials.assign(reward=trials["reward"] * x)).graph
        )
        for x in (1, 100)
    )
    np.testing.assert_allclose(hundreds[1:], ones[1:], 1e-7)


def test_a_sensitivity_shrinks_as_its_own_outcome_grows():
    table = played("reward_punishment", 2, 30)
    graph = fb.Model(call_of("reward_punishment"), table.assign(gain=50 * table["gain"])).graph
    medians = {x.name: math.exp(x.priors[0].arguments[0]) for x in graph.of_kind(Parameter)}
    assert medians["reward"] == pytest.approx(1 / 50)
    assert medians["punishment"] == pytest.approx(1)


def test_states_are_as_they_stood_at_the_choice(trials):
    shuffled = trials.sample(frac=1, random_state=2)
    fit = fit_at(fb.Model(FORMULA, shuffled), BANDIT)
    states = fit.states()
    assert states.index.equals(shuffled.index)
    values = [0.0] * 4
    for _, row in states.query("subject == 2").sort_values("trial").iterrows():
        error = row["reward"] - values[row["choice"] - 1]
        assert row["error"] == pytest.approx(error)
        assert [row[f"V[{k}]"] for k in (1, 2, 3, 4)] == pytest.approx(values)
        assert row["probability[3]"] == pytest.approx(rule_loops.softmax(np.divide(values, 0.2))[2])
        values[row["choice"] - 1] += 0.35 * error
    np.testing.assert_allclose(fit.predict(kind="error")[0, 0], states["error"])
    with pytest.raises(fb.UsageError, match="no mean"):
        fit.predict()


def test_new_data_is_scored_from_its_own_history(trials):
    fit = fit_at(fb.Model(FORMULA, trials), BANDIT)
    new = played("bandit", 2, 45, seed=5)
    np.testing.assert_allclose(fit.log_likelihood(new)[0, 0], by_loop("bandit", new, BANDIT))


def test_simulated_agents_follow_the_rule_and_meet_the_schedule():
    table = played("bandit", 100, 100)
    fit = fit_at(fb.Model(FORMULA, table), BANDIT)
    chances = fit.states().filter(like="probability").to_numpy()
    one_step = fit.predict(kind="response").to_numpy()[0, 0]
    for choices in (table["choice"].to_numpy(), one_step):
        # Given the history, each choice's probability has a known mean and variance.
        own, mean = chances[np.arange(len(table)), choices.astype(int) - 1], (chances**2).sum(1)
        assert abs((own - mean).sum()) < 4 * np.sqrt(((chances**3).sum(1) - mean**2).sum())
    paid = table.merge(TASKS["bandit"].schedule(100).rename(columns={"option": "choice"}))
    slope, intercept = np.polyfit(paid["p_reward"], paid["reward"], 1)
    assert (slope, intercept) == pytest.approx((1, 0), abs=0.08)


def test_a_schedule_keeps_text_labels_and_fixed_payoffs():
    table = pd.DataFrame({"side": ["left", "right"] * 10, "won": 1.0})
    schedule = pd.DataFrame({"side": ["right", "left"], "won": [7, 2]})
    model = fb.Model("side ~ bandit(won)", table)
    agents = model.simulate({"alpha": 0.5, "tau": 20}, schedule=schedule, seed=1)
    assert set(zip(agents["side"], agents["won"], strict=True)) == {("left", 2), ("right", 7)}
    for wrong, message in [
        (None, "schedule="),
        (schedule[:1], "no row for side left"),
        (schedule[["side"]], "says nothing of `won`"),
        (pd.concat([schedule, schedule]), "one row for each"),
        (schedule.assign(p_won=2), r"\[0, 1\]"),
    ]:
        with pytest.raises(fb.Error, match=message):
            model.simulate(schedule=wrong)


def test_a_drifting_schedule_stays_within_bounds():
    wide = fb.drifting_schedule(4000, 2, sd=0.02, bounds=(0.2, 0.7), seed=1).pivot(
        index="trial", columns="option"
    )
    assert 0.2 <= wide.min().min() < 0.21 < 0.69 < wide.max().max() <= 0.7
    assert wide.diff().stack().std().item() == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message", "marked"),
    [
        ("V / tau", "W / tau", "no `W`", "W"),
        ("V / tau", "V[choice] / tau + V", "not been made", "choice"),
        ("V / tau", "tau", "one value for each option", "tau"),
        ("V / tau", "V / tau + error", "before it has a value", "error"),
        ("V / tau", "V", "never used", "tau"),
        ("V / tau", "tanh(V / tau)", "cannot be called", "tanh"),
        ("softmax(V / tau)", "bernoulli(tau)", "two options", "bernoulli(tau)"),
        ("choose softmax(V / tau)", "let choice = 1", "has a meaning", "choice"),
        ("alpha * error", "alpha * V", "for each `option`", "alpha * V"),
        ("V[choice] +=", "alpha +=", "not a state", "alpha"),
        ("V[choice] +=", "V[choice, 1] +=", "not indexed this way", "V[choice, 1]"),
        ("V[choice] +=", "V[7] +=", "must be the code of an option", "7"),
        ("V[option]", "V[arm]", "indexed by", "V[arm]"),
        ("param tau", "param alpha", "twice", "alpha"),
        ("(0, 1)", "(1, 0)", "bounds", "param alpha in (1, 0)"),
        ("trial=trial, ", "trials=trial, ", "no argument", "trials=trial"),
        (", subject=subject", "", "must occur once", "trial"),
        (", subject=subject)", ") + (1 | subject)", "subject=", "bandit(reward, trial=trial)"),
        ("subject)", "subject, options=3)", "must be one of", "choice"),
    ],
)
def test_mistakes_get_a_caret(trials, old, new, message, marked):
    with pytest.raises(fb.Error, match=message) as raised:
        fb.Model(f"{fb.rule_text('bandit')}\n{FORMULA}".replace(old, new), trials)
    assert raised.value.span.text == marked
    assert raised.value.remedy


def test_a_gap_in_a_covariate_drops_a_subject_but_never_a_trial(trials):
    table, formula = trials.assign(age=trials["subject"] * 10.0), f"{FORMULA}; alpha ~ age"
    with pytest.warns(fb.DataWarning, match="30 rows dropped"):
        fb.Model(formula, table.assign(age=table["age"].replace(20, np.nan)))
    table.loc[3, "age"] = np.nan
    with pytest.raises(fb.DataError, match="cannot be dropped"):
        fb.Model(formula, table)


def test_held_out_trials_leave_the_likelihood(trials):
    model = fb.Model(FORMULA, trials)
    blind = model.without_rows((trials["subject"] == 3).to_numpy())
    assert blind.planned.remarks == model.planned.remarks
    expected = potential_and_gradient(fb.Model(FORMULA, trials.query("subject < 3")).planned)
    np.testing.assert_allclose(potential_and_gradient(blind.planned), expected)


def test_printing_a_rule_does_not_load_jax():
    script = (
        "import sys, formulaic_bayes as fb\n"
        "table = fb.blank_trials({'a': 2, 'b': 2}, 5)\n"
        "model = fb.Model('choice ~ bandit(reward, options=2) + pool(subject, by=group)', table)\n"
        "str(model), model.code(), str(model.graph)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


OTHER_ARM = """rule both(reward) {
  param alpha in (0, 1)
  state V[option] = 0
  %s
  choose softmax(5 * V)
  V[choice] += alpha * (reward - V[choice])
  V[%s] *= 0.5
}
choice ~ both(reward, subject=subject, options=2)"""


def test_an_index_that_is_no_option_is_refused():
    table = fb.blank_trials({"all": 2}, 6).assign(choice=[1, 2] * 6, reward=1.0)
    fb.Model(OTHER_ARM % ("", "3 - choice"), table)
    with pytest.raises(fb.DataError, match="must be the code of an option"):
        fb.Model(OTHER_ARM % ("", "1 - choice"), table)
    with pytest.raises(fb.DataError, match="must be the code of an option"):
        fb.Model(
            "choice ~ go_nogo(reward, subject, subject=subject)", table.assign(choice=[2, 4] * 6)
        )


def test_an_outcome_read_before_the_choice_cannot_be_simulated():
    model = fb.Model(
        OTHER_ARM % ("let early = reward", "3 - choice"), fb.blank_trials({"all": 2}, 6)
    )
    with pytest.raises(fb.UsageError, match="below `choose`"):
        model.simulate(schedule=fb.drifting_schedule(6, 2, seed=1))


def test_overlooked_subjects_and_trials_are_refused(trials):
    with pytest.raises(fb.DataError, match="one learner's"):
        fb.Model("choice ~ bandit(reward)", trials)
    with pytest.raises(fb.DataError, match="trial=trial"):
        fb.Model("choice ~ bandit(reward, subject=subject)", trials[::-1])


def test_rewards_of_plus_and_minus_one_are_simulated_so(trials):
    schedule = fb.drifting_schedule(30, seed=1).assign(p_reward=lambda x: (x["option"] == 1) * 1)
    model = fb.Model(FORMULA, trials.assign(reward=2 * trials["reward"] - 1))
    drawn = model.simulate({"alpha": 0.1, "tau": 2}, schedule=schedule, seed=1)
    assert (drawn["reward"] == np.where(drawn["choice"] == 1, 1, -1)).all()
