"""Designs on which a default prior could overrule the data, and a study of coverage over them.

Run this file for the table in docs/evidence.md. Each design draws a table from a generator, and
gives its formula, the label to watch, and that label's true value.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import formulaic_bayes as fb

CHANCES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 30))),
}


def _with_outlier(rng, n):
    return np.append(1e4, rng.normal(size=n - 1))


def _nearly_repeated(rng, n):
    x = rng.normal(size=n)
    return x, x + 0.05 * rng.normal(size=n)


PREDICTORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(2 * rng.normal(size=n)),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n),
    "outlying": _with_outlier,
    "rare": lambda rng, n: 1.0 * (np.arange(n) < 12),
}


def binary(predictor, intercept, slope, n, link, rng):
    x = PREDICTORS[predictor](rng, n)
    y = rng.random(n) < CHANCES[link](intercept + slope * x)
    return f"y ~ bernoulli({link}) + x", {"x": x, "y": 1 * y}, "x", slope


def collinear(rng):
    x, z = _nearly_repeated(rng, 250)
    y = rng.random(250) < special.expit(20 * (x - z))
    return "y ~ bernoulli() + x + z", {"x": x, "z": z, "y": 1 * y}, "x", 20


def distant_reference(rng):
    """Nineteen contrasts, whose priors all pull on the one reference."""
    site = np.arange(240) % 20
    y = rng.poisson(np.exp(4.0 * (site > 0) - 0.5))
    return "y ~ poisson() + C(site)", {"site": site, "y": y}, "site[1]", 4


def counts(predictor, slope, rng):
    x = PREDICTORS[predictor](rng, 250)
    return "y ~ poisson() + x", {"x": x, "y": rng.poisson(np.exp(1 + slope * x))}, "x", slope


def amounts(link, rng):
    x = PREDICTORS["skewed"](rng, 250)
    mean = {"inverse": 1 / (1 + 0.5 * x), "identity": 1 + 0.5 * x}[link]
    return f"y ~ gamma({link}) + x", {"x": x, "y": rng.gamma(4, mean / 4)}, "x", 0.5


def root_counts(rng):
    x = PREDICTORS["skewed"](rng, 250)
    y = rng.poisson((1 + 0.5 * x) ** 2)
    return "y ~ poisson(sqrt) + x", {"x": x, "y": y}, "x", 0.5


def ordinal(predictor, slope, rng):
    x = PREDICTORS[predictor](rng, 250)
    cuts = np.array([-1, 0, 1, 2]) * max(1, slope / 1.5)
    y = np.digitize(slope * x + rng.logistic(size=250), cuts)
    return "y ~ cumulative(levels=[0, 1, 2, 3, 4]) + x", {"x": x, "y": y}, "x", slope


def normal(predictor, n, rng):
    x = PREDICTORS[predictor](rng, n)
    return "y ~ x", {"x": x, "y": 100 + 3 * x + rng.normal(size=n)}, "x", 3


def robust_with_a_slip(rng):
    """One x was mistyped, which Student errors should shrug off."""
    x = rng.normal(size=60)
    y = 2 * x + stats.t(4).rvs(60, random_state=rng)
    return "y ~ student() + x", {"x": np.append(50, x[1:]), "y": y}, "x", 2


def few_studies(rng):
    se = rng.uniform(0.05, 0.15, 3)
    table = {"study": range(3), "se": se, "y": rng.normal(0.4, np.hypot(0.3, se))}
    return "y | se(se) ~ (1 | study)", table, "Intercept", 0.4


DESIGNS = {
    "logit, skewed": partial(binary, "skewed", -2, 1, 250, "logit"),
    "logit, heavy-tailed": partial(binary, "heavy-tailed", 0, 1.5, 250, "logit"),
    "logit, an outlier": partial(binary, "outlying", 0, 1, 250, "logit"),
    "logit, steep": partial(binary, "normal", 0, 8, 250, "logit"),
    "logit, 12 exposed": partial(binary, "rare", -1, 1.5, 250, "logit"),
    "logit, collinear": collinear,
    "logit, 20 rows": partial(binary, "normal", 0, 1, 20, "logit"),
    "probit, skewed": partial(binary, "skewed", -1, 0.6, 250, "probit"),
    "cloglog, heavy-tailed": partial(binary, "heavy-tailed", -0.5, 1, 250, "cloglog"),
    "log, steep": partial(counts, "normal", 3),
    "log, 12 exposed": partial(counts, "rare", 5),
    "log, distant reference": distant_reference,
    "sqrt, skewed": root_counts,
    "inverse, skewed": partial(amounts, "inverse"),
    "identity gamma, skewed": partial(amounts, "identity"),
    "ordinal, skewed": partial(ordinal, "skewed", 1),
    "ordinal, an outlier": partial(ordinal, "outlying", 1),
    "ordinal, steep": partial(ordinal, "normal", 8),
    "normal, 6 rows": partial(normal, "normal", 6),
    "normal, an outlier": partial(normal, "outlying", 60),
    "Student, a mistyped x": robust_with_a_slip,
    "3 studies": few_studies,
}


def replicate(design, seed):
    formula, table, label, truth = DESIGNS[design](np.random.default_rng([seed, 2027]))
    with warnings.catch_warnings(action="ignore"):
        fit = fb.fit(formula, pd.DataFrame(table), seed=seed, quiet=True)
    row, draws = fit.summary(label).iloc[0], fit.draws(label)
    return {
        "covers": row["lower"] < truth < row["upper"],
        "bias": (float(draws.median()) - truth) / row["sd"],
        "complains": not fit.verdict.healthy,
        "complaint": " ".join(fit.verdict.problems),
    }


def study(design, replications):
    """`bias` is the posterior median's error, in posterior sds."""
    return pd.DataFrame([replicate(design, seed) for seed in range(replications)])


if __name__ == "__main__":
    for design in sys.argv[2:] or DESIGNS:
        found = study(design, int(sys.argv[1]))
        covers, bias, complains = found[["covers", "bias", "complains"]].mean()
        print(f"| {design} | {covers:.0%} | {bias:+.2f} | {complains:.0%} |", flush=True)
        for complaint, count in found["complaint"].str[:45].value_counts().items():
            print(f"    {count} {complaint}", file=sys.stderr) if complaint else None
