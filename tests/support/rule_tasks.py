"""A task and plausible parameters for each built-in rule, and ways to evaluate a model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import formulaic_bayes as fb
from formulaic_bayes.inference.draws import Attempt, Draws, Settings


class Task(NamedTuple):
    arguments: str
    options: int
    schedule: object
    truth: dict


def drifting(trials):
    return fb.drifting_schedule(trials, 4, seed=1)


def gains_and_losses(trials):
    schedule = fb.drifting_schedule(trials, 4, outcomes=["gain", "loss"], bounds=(0, 0.6), seed=2)
    return schedule.assign(loss=-1)


def reversals(trials):
    schedule = fb.drifting_schedule(trials, 2, seed=3)
    is_better = (schedule["trial"] // 20 + schedule["option"]) % 2
    wins = np.random.default_rng(3).random(len(schedule)) < 0.25 + 0.5 * is_better
    return schedule[["trial", "option"]].assign(reward=np.where(wins, 1, -1))


def points(trials):
    schedule = fb.drifting_schedule(trials, 4, seed=4)
    noise = np.random.default_rng(4).normal(0, 4, len(schedule))
    return schedule.assign(reward=(100 * schedule.pop("p_reward") + noise).round())


def cued(trials):
    cues = ["go to win", "go to avoid", "wait to win", "wait to avoid"]
    rows = [
        (cue, option, 1 if "win" in cue else -1, 0.8 if right == ("win" in cue) else 0.2)
        for cue in cues
        for option, right in ((1, "go" in cue), (2, "wait" in cue))
    ]
    return pd.DataFrame(rows, columns=["cue", "option", "reward", "p_reward"])


def decks(trials):
    return pd.DataFrame(
        {
            "option": [1, 2, 3, 4],
            "gain": [100, 100, 50, 50],
            "loss": [-250, -1250, -50, -250],
            "p_loss": [0.5, 0.1, 0.5, 0.1],
        }
    )


_SYSTEMS = {"alpha_gain": 0.3, "alpha_loss": 0.5, "reward": 6, "punishment": 4, "lapse": 0.1}
TASKS = {
    "bandit": Task("reward", 4, drifting, {"alpha": 0.35, "tau": 0.2}),
    "dual_rate": Task("reward", 4, drifting, {"alpha_gain": 0.5, "alpha_loss": 0.2, "tau": 0.2}),
    "reward_punishment": Task("gain, loss", 4, gains_and_losses, _SYSTEMS),
    "reward_punishment_decay": Task("gain, loss", 4, gains_and_losses, _SYSTEMS | {"decay": 0.15}),
    "perseveration": Task("reward", 4, drifting, {"alpha": 0.3, "tau": 0.3, "stickiness": 0.8}),
    "fictitious": Task("reward", 2, reversals, {"alpha": 0.3, "tau": 0.6, "bias": 0.4}),
    "kalman": Task(
        "reward",
        4,
        points,
        {"retention": 0.93, "centre": 50, "drift": 0.3, "uncertainty": 0.5, "tau": 8},
    ),
    "go_nogo": Task(
        "reward, cue",
        2,
        cued,
        {"alpha": 0.2, "sensitivity": 4, "bias": 0.5, "pavlovian": 0.4, "lapse": 0.1},
    ),
    "pvl_delta": Task(
        "gain, loss", 4, decks, {"alpha": 0.2, "shape": 0.5, "aversion": 1.5, "consistency": 1}
    ),
    "orl": Task(
        "gain, loss",
        4,
        decks,
        {"alpha_gain": 0.25, "alpha_loss": 0.1, "decay": 0.3, "frequency": 1.5, "perseverance": -2},
    ),
}


def call_of(name):
    task = TASKS[name]
    return (
        f"choice ~ {name}({task.arguments}, trial=trial, subject=subject, options={task.options})"
    )


def played(name, subjects, trials, terms="", values=None, seed=1):
    task = TASKS[name]
    table = fb.blank_trials({"all": subjects}, trials, outcomes=["reward", "gain", "loss"])
    if name == "go_nogo":
        table["cue"] = np.random.default_rng(seed).choice(cued(0)["cue"].unique(), len(table))
    model = fb.Model(call_of(name) + terms, table)
    return model.simulate(values or task.truth, schedule=task.schedule(trials), seed=seed)


def fit_at(model, values):
    """A fit whose only draw is these values, by node."""
    arrays = {name: np.asarray(value, dtype=float)[None, None] for name, value in values.items()}
    return fb.Fit(model, Draws(arrays, {}, Settings(0), (Attempt(0.8, 1, 0, 1),)))


def log_likelihood_at(model, values):
    return fit_at(model, values).log_likelihood().to_numpy()[0, 0]
