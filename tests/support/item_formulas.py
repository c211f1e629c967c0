"""Item response probabilities written from their definitions, and data simulated from them."""

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special, stats


def adjacent(t, slope, thresholds):
    logits = np.cumsum([0 * t, *(slope * (t - each) for each in thresholds)], axis=0)
    return special.log_softmax(logits, axis=0)


def graded(t, slope, thresholds):
    at_least = [1 + 0 * t, *(special.expit(slope * (t - each)) for each in thresholds), 0 * t]
    return np.log(np.maximum(-np.diff(at_least, axis=0), 1e-300))


def guessing(t, slope, difficulty, guess):
    right = guess + (1 - guess) * special.expit(slope * (t - difficulty))
    return np.log(np.maximum([1 - right, right], 1e-300))


def nominal(t, slopes, intercepts):
    logits = [0 * t, *(a * t + d for a, d in zip(slopes, intercepts, strict=True))]
    return special.log_softmax(logits, axis=0)


def censored(y, mean, sigma, floor=None, ceiling=None):
    if y == floor:
        return stats.norm.logcdf(y, mean, sigma)
    return stats.norm.logsf(y, mean, sigma) if y == ceiling else stats.norm.logpdf(y, mean, sigma)


def skewed(mean, sd, delta):
    """The skew-normal distribution with this mean and sd."""
    shape = delta / np.sqrt(1 - delta**2)
    scale = sd / stats.skewnorm.std(shape)
    return stats.skewnorm(shape, mean - scale * stats.skewnorm.mean(shape), scale)


def log_integral(log_integrand, breaks=(), reach=14):
    """By SciPy's adaptive rule, told where the peak is."""
    grid = np.linspace(-reach, reach, 4001)
    start = grid[np.argmax(log_integrand(grid))]
    peak = optimize.minimize_scalar(
        lambda t: -log_integrand(t), bounds=(start - 0.01, start + 0.01)
    )
    points = [peak.x + each for each in (-1, -0.1, -0.01, 0, 0.01, 0.1, 1)] + list(breaks)
    area = integrate.quad(
        lambda t: np.exp(log_integrand(t) + peak.fun), -reach, reach, points=points, limit=300
    )
    return np.log(area[0]) - peak.fun


def answers(rng, log_chances):
    return rng.multinomial(1, special.softmax(log_chances, axis=0).T).argmax(axis=1)


def mixed_table(persons=300, seed=0):
    """Every kind of item, with gaps, other codes, a reversed item and a group."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=persons), "g": rng.choice(["f", "m"], persons)})
    t = rng.normal(0.5 * table["x"])
    for name, low in zip("abc", (-1, 0, 1), strict=True):
        table[f"b{name}"] = answers(rng, adjacent(t, 1.3, [low]))
        table[f"p{name}"] = answers(rng, adjacent(t, 1, [low - 1, low + 0.5])) + 1
        table[f"g{name}"] = answers(rng, graded(t, 1.8, [low - 1, low, low + 1]))
    table["gc"] = np.minimum(table["gc"], 2)
    table["back"] = 3 - answers(rng, adjacent(t, 1, [-0.5, 0.5]))
    table["which"] = np.array(["x", "y", "z"])[answers(rng, nominal(t, [1, -1], [0, 0]))]
    table["vas"] = np.clip(rng.normal(60 + 20 * t, 15), 30, 90)
    table["y"] = rng.normal(1 + t)
    items = table.columns[2:-1]
    table[items] = table[items].mask(rng.uniform(size=(persons, len(items))) < 0.1)
    table.loc[0, items] = np.nan
    return table[["x", "g", "y", *sorted(items)]]
