"""A generator and an estimator whose behaviour is known exactly, and which compile nothing."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit


def two_arms(seed, n=10, effect=0.5):
    treat = np.repeat([0, 1], n)
    y = effect * treat + np.random.default_rng(seed).normal(size=2 * n)
    table = pd.DataFrame({"treat": treat, "y": y})
    table.attrs["parameters"] = {"treat": effect}
    return table


def t_test(table, seed):
    control, treated = np.split(table["y"].to_numpy(), 2)
    n, mean = len(control), treated.mean() - control.mean()
    half = stdtrit(2 * n - 2, 0.975) * np.sqrt((control.var(ddof=1) + treated.var(ddof=1)) / n)
    return pd.DataFrame({"mean": mean, "lower": mean - half, "upper": mean + half}, ["treat"])
