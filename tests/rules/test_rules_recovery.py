"""Every built-in rule recovers the parameters of agents simulated from it."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from rule_tasks import TASKS, call_of, played

import formulaic_bayes as fb

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", TASKS)
def test_parameters_are_recovered(name):
    truth = TASKS[name].truth
    fit = fb.fit(call_of(name), played(name, 120, 100), seed=1, quiet=True)
    summary = fit.summary().loc[list(truth)]
    assert fit.verdict.healthy
    values = np.array(list(truth.values()))
    assert (np.abs(summary["mean"] - values) < 3.5 * summary["sd"]).all(), summary
    assert (summary["sd"] < 0.6 * np.abs(values)).all(), summary


def test_a_covariate_and_a_condition_are_recovered():
    table = fb.blank_trials({"case": 30, "control": 30}, 160)
    table["anxiety"] = np.random.default_rng(1).normal(40, 10, 60).repeat(160)
    table["threat"] = table["trial"] // 20 % 2
    formula = """choice ~ bandit(reward, trial=trial, options=4) + pool(subject, by=group)
                 alpha ~ threat + (0 + threat | subject); tau ~ anxiety"""
    truth = {
        "alpha.median[case]": 0.5, "alpha.median[control]": 0.3, "alpha.threat": 0.8,
        "tau.median[case]": 0.2, "tau.anxiety": 0.03, "subject.sd[alpha.threat]": 0.5,
    }  # fmt: skip
    rest = {"*.spread": 0.3, "tau.median": 0.2}
    schedule = fb.drifting_schedule(160, seed=1)
    agents = fb.Model(formula, table).simulate(rest | truth, schedule=schedule, seed=1)
    summary = fb.fit(formula, agents, seed=1, quiet=True).summary(list(truth))
    assert (np.abs(summary["mean"] - list(truth.values())) < 3.5 * summary["sd"]).all(), summary
    assert (summary["lower"] > 0).all(), summary


@pytest.mark.filterwarnings("ignore:(?s).*cannot be trusted for")
def test_the_example_shows_a_shared_prior_shrinking_the_difference(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fits = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "case_control.py"))["fits"]
    shared, separate = (
        fits[x].contrast("alpha", by="group")["mean"].iloc[0] for x in ("shared", "separate")
    )
    assert 0 < shared < separate
    assert fits["forgetful"].summary().loc["forgetting", "upper"] < 0.05
    assert len(list(tmp_path.glob("*.png"))) == 2
