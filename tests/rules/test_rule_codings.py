"""Outcomes and options that are not coded as a built-in rule's equations assume."""

import numpy as np
import pandas as pd
import pytest
from invented import invented
from scipy import special

import formulaic_bayes as fb
from formulaic_bayes import conventions


@pytest.fixture
def trials():
    rng = np.random.default_rng(0)
    won, went, lost, cue = rng.integers(2, size=(4, 40))
    return pd.DataFrame(
        {"choice": went, "won": won, "cue": cue, "gain": 50 + 50 * won, "loss": -250 * lost}
    )


def pointwise(rule, table):
    return invented(f"choice ~ {rule}", table).log_likelihood().to_numpy()[0, 0]


@pytest.mark.parametrize("reward", ["won", "won - 1", "won > 0", "2 * won - 1"])
def test_fictitious_takes_no_reward_as_the_opposite_of_a_reward(reward, trials):
    fit = invented(f"choice ~ fictitious({reward})", trials)
    alpha, tau, bias = (fit.draws(x).to_numpy()[0, 0] for x in ("alpha", "tau", "bias"))
    lead, expected = 0.0, []
    for choice, won in zip(trials.choice, trials.won, strict=True):
        expected.append(special.log_expit((2 * choice - 1) * (lead / tau + bias)))
        lead += alpha * ((2 if choice == won else -2) - lead)
    np.testing.assert_allclose(fit.log_likelihood().to_numpy()[0, 0], expected)


def test_old_fits_and_pasted_rules_take_rewards_as_they_are(trials):
    formula = "choice ~ fictitious(won)"
    assert "reward is taken as 2 * won - 1" in str(fb.Model(formula, trials))
    assert "taken as" not in str(fb.Model(f"{fb.rule_text('fictitious')}\n{formula}", trials))
    with conventions.only([]):
        assert "taken as" not in str(fb.Model(formula, trials))


def test_gambling_payoffs_may_be_in_other_units_or_net(trials):
    expected = pointwise("orl(gain, loss, payscale=100)", trials)
    np.testing.assert_allclose(pointwise("orl(gain / 100, -loss / 100)", trials), expected)
    np.testing.assert_allclose(pointwise("orl(gain + loss, 0)", trials), expected)


@pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
def test_go_is_not_whichever_option_sorts_first(trials):
    named = trials.assign(choice=np.where(trials.choice, "press", "no press"))
    rule = "go_nogo(won, cue)"
    np.testing.assert_allclose(pointwise(rule, named), pointwise(rule, trials))


@pytest.mark.parametrize(
    ("rule", "change", "message"),
    [
        ("fictitious(gain)", {}, r"fictitious\(gain - 75\)"),
        ("reward_punishment(loss, gain)", {}, "cannot be negative"),
        ("pvl_delta(gain + loss, loss)", {}, "cannot be negative"),
        ("orl(gain, gain + loss)", {}, "one sign"),
        ("orl(gain, loss)", {"loss": lambda d: d.loss.where(d.loss < 0)}, "often empty"),
        ("bandit(won)", {"won": lambda d: d.won.where(d.won > 0)}, "often empty"),
        ("go_nogo(won, cue)", {"choice": lambda d: d.choice + 1}, "which of 1 and 2"),
        ("go_nogo(won, cue)", {"choice": lambda d: d.choice + d.cue}, "two options"),
    ],
)
def test_a_coding_that_could_mean_several_things_is_refused(rule, change, message, trials):
    with pytest.raises(fb.DataError, match=message):
        fb.Model(f"choice ~ {rule}", trials.assign(**change))


def test_a_schedule_is_held_to_the_rules_coding():
    design = fb.blank_trials({"all": 1}, trials=20)
    schedule = fb.drifting_schedule(20, options=2, seed=1)
    with pytest.raises(fb.DataError, match=r"`reward=2 \* reward - 1`"):
        fb.Model("choice ~ fictitious(reward, options=2)", design).simulate(schedule=schedule)
    model = fb.Model("choice ~ fictitious(reward=2 * reward - 1, options=2)", design)
    assert set(model.simulate(schedule=schedule, seed=1).reward) == {0, 1}


@pytest.fixture
def lapses():
    rng = np.random.default_rng(0)
    choice, won = rng.integers(2, size=(2, 300))
    return pd.DataFrame({"choice": choice + 1, "won": won, "missed": rng.random(300) < 0.05})


@pytest.mark.parametrize("logged", [-1, 999])
@pytest.mark.parametrize("rule", ["fictitious(won)", "bandit(won)", "bandit(scale(won))"])
def test_what_was_logged_on_a_missed_trial_changes_nothing(rule, logged, lapses):
    empty = lapses.assign(**lapses[["choice", "won"]].mask(lapses.missed, axis=0))
    filled, formula = empty.fillna({"won": logged}), f"choice ~ {rule}"
    assert str(fb.Model(formula, filled)) == str(fb.Model(formula, empty))
    np.testing.assert_allclose(pointwise(rule, filled), pointwise(rule, empty))


def test_an_old_fit_keeps_the_cap_that_every_trial_set(lapses):
    table = lapses.assign(
        choice=lapses.choice.mask(lapses.missed), won=lapses.won.mask(lapses.missed, 999), id=1
    )
    table.loc[150:, "id"] = 2
    formula = "choice ~ bandit(won) + pool(id, dist=beta)"
    assert "caps tau at 1." in str(fb.Model(formula, table))
    with conventions.only([]):
        size = np.sqrt(np.mean(table.won[table.won > 0] ** 2))
        assert f"caps tau at {size:.3g}," in str(fb.Model(formula, table))


@pytest.mark.parametrize("code", [-99, 999])
def test_a_code_for_a_missing_outcome_is_no_reward(code, lapses):
    table = lapses.assign(won=(2 * lapses.won - 1).mask(lapses.missed, code))
    with pytest.raises(fb.DataError, match=rf"(?s)`won` has `{code}`.*`I\(won\)`"):
        fb.Model("choice ~ bandit(won)", table)
    assert code in fb.Model("choice ~ bandit(I(won))", table).graph.arrays["trials.given.reward"]


@pytest.mark.parametrize("codes", [(1, 2, 3), (0, 1, 2), ("left", "right", "space")])
def test_a_last_code_that_never_pays_is_no_option(codes, lapses):
    table = lapses.assign(choice=np.choose((lapses.choice - 1).mask(lapses.missed, 2), codes))
    with pytest.raises(fb.DataError, match=f"`choice` has `{codes[2]}`.*missed trial"):
        fb.Model("choice ~ bandit(won)", table.assign(won=table.won.mask(table.missed, 0)))
    # An option that is seldom chosen but pays, or that few tried, is an option.
    tried = table[~table.missed | (table.missed.cumsum() <= 4)]
    for each in (table, tried.assign(won=tried.won.mask(tried.missed, 0))):
        assert (
            len(fb.Model("choice ~ bandit(won)", each).bound.responses[0].trials.options.levels)
            == 3
        )


def test_a_fifth_deck_that_never_pays_is_no_deck(lapses):
    deck = (lapses.index % 4 + 1).where(~lapses.missed, 5)
    table = {"choice": deck, "gain": 50 * ~lapses.missed, "loss": -250 * lapses.won * (deck < 5)}
    with pytest.raises(fb.DataError, match="`choice` has `5`"):
        fb.Model("choice ~ orl(gain, loss)", table)
