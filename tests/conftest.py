import os

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.links import LINKS
from formulaic_bayes.terms.predictors import TERMS


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FORMULAIC_BAYES_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def forget_users_additions():
    ours = [(registry, set(registry)) for registry in (FAMILIES, LINKS, TERMS)]
    yield
    for registry, names in ours:
        for name in registry.keys() - names:
            del registry[name]


@pytest.fixture
def table():
    """Sixty rows with a column of every ordinary kind."""
    rng = np.random.default_rng(0)
    n = 60
    x, z = rng.normal(size=n), rng.uniform(1, 3, n)
    amount = np.exp(0.3 * x + rng.normal(size=n))
    return pd.DataFrame(
        {
            "y": 1 + x + rng.normal(size=n),
            "amount": amount,
            "spend": amount * (rng.uniform(size=n) < 0.6),
            "count": rng.poisson(1.5, n),
            "won": rng.integers(0, 2, n),
            "x": x,
            "z": z,
            "a": np.tile(["lo", "mid", "top"], 20),
            "b": np.tile(np.repeat(["p", "q"], 3), 10),
            "c": np.tile(np.repeat(["u", "v"], 6), 5),
            "g": np.repeat(np.arange(1, 11), 6),
            "arm": np.repeat(["left", "right"], 30),
            "visits": [";".join(map(str, range(s, s + 3))) for s in np.arange(n) % 8 + 1],
        }
    )


@pytest.fixture(scope="session")
def trial():
    return fb.rolling_groups(60, 40, 20, seed=3).assign(sex=["f", "m"] * 50)


@pytest.fixture(scope="session")
def therapy(trial):
    formula = "drinks ~ hurdle(probit, lognormal) + treat + baseline + sex + mm(sessions, var=1)"
    return fb.fit(formula, trial, seed=1, quiet=True)
