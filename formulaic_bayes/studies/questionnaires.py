"""A health questionnaire like that of Broccoli and Cavrini (2010)."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from formulaic_bayes.errors import UsageError
from formulaic_bayes.validation import check_whole, chosen_seed

THRESHOLDS = {
    "mobility": (-2.8, -1.2),
    "selfcare": (-3.2, -2.0),
    "activities": (-2.2, -0.8),
    "pain": (-2.4, 0.0),
    "anxiety": (-1.8, 0.3),
}
HEALTHY_DIFFICULTY, VAS_DIFFICULTY = -0.5, -1.5


def questionnaire(
    persons: int = 1000,
    *,
    delta: float = -0.9,
    sigma: float = 1.0,
    per_decade: float = 0.0,
    seed: int | None = None,
) -> pd.DataFrame:
    """Five three-level partial credit items, a Rasch item `healthy`, a continuous `vas`, and `age`.

    Higher is better, and every slope is 1. The trait is skew-normal with sd 1 and shape `delta`,
    and rises by `per_decade` with every ten years past 50. `sigma` is the noise in `vas`.
    `attrs["parameters"]` has the true values, and `attrs["values"]` the true scores.
    """
    check_whole("persons", persons, 1)
    if not (-1 <= delta <= 1 and sigma > 0):
        remedy = "Give a `delta` from -1 to 1, and a positive `sigma`."
        raise UsageError(f"`delta` cannot be {delta} with `sigma` {sigma}.", remedy=remedy)
    generator = np.random.default_rng(chosen_seed(seed))
    age = generator.integers(20, 81, persons)
    half, normal = np.abs(generator.normal(size=persons)), generator.normal(size=persons)
    skewed = delta * (half - np.sqrt(2 / np.pi)) + np.sqrt(1 - delta**2) * normal
    trait = skewed / np.sqrt(1 - 2 * delta**2 / np.pi) + per_decade * (age - 50) / 10
    table, truth = pd.DataFrame({"age": age}), {"hrqol.sd": 1.0, "hrqol.delta": delta}
    for name, (low, high) in THRESHOLDS.items():
        chances = softmax([0 * trait, trait - low, 2 * trait - low - high], axis=0)
        table[name] = generator.multinomial(1, chances.T).argmax(axis=1)
        truth |= {f"{name}.threshold[0|1]": low, f"{name}.threshold[1|2]": high}
    table["healthy"] = generator.binomial(1, expit(trait - HEALTHY_DIFFICULTY))
    table["vas"] = generator.normal(trait - VAS_DIFFICULTY, sigma)
    truth |= {"healthy.difficulty": HEALTHY_DIFFICULTY, "vas.difficulty": VAS_DIFFICULTY}
    table.attrs = {
        "parameters": truth | {"vas.slope": 1.0, "vas.sigma": sigma},
        "values": {f"hrqol.score[{at}]": float(each) for at, each in enumerate(trait)},
    }
    return table
