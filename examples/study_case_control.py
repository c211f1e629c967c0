"""The simulation study of Valton, Wise and Robinson (2020), beside their published figures.

A replication is 36 populations in each of four data qualities, fitted both ways: 288 fits. Run it
again to resume, or with more replications to add to it.

What the paper leaves open is chosen here, and was not tuned:
- Means are uniform(0, 1) and concentrations gamma(2, 0.1).
- Four arms pay 1 with chances that drift within (0.1, 0.9), under one schedule for everyone. The
  short task is its first 40 trials; the paper took the 40 that recovered parameters best.
- The groups' learning rates have modes m and 1 − m. Temperatures are beta with mean 0.2 and
  concentration 15 in both groups.
- A difference is found when a t test on the subjects' posterior means has p < 0.05. What makes it
  real is read in two ways: that the populations differ, or that the same test finds it in the true
  rates of the subjects drawn. The populations are alike when m is 0.5 or the concentration is 2.
- The true d is that of the subjects drawn. Its error is read in two ways too: the mean error over
  the mean d, where the populations differ; or the mean of error / d, where the test finds d.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import formulaic_bayes as fb

RULE = "choice ~ bandit(reward, trial=trial, options=4)"
PRIORS = "prior *.mean ~ uniform(0, 1); prior *.spread ~ gamma(2, 0.1)"
MODELS = {
    "shared": f"{RULE} + pool(subject, dist=beta); {PRIORS}",
    "separate": f"{RULE} + pool(subject, by=group, dist=beta); {PRIORS}",
}
SCHEDULE = fb.drifting_schedule(trials=200, options=4, seed=1)
TAU = stats.beta(3, 12)
MODES, CONCENTRATIONS = [0.01, 0.1, 0.2, 0.3, 0.4, 0.5], [2, 2.5, 3, 5, 10, 30]

ACCURACY = {
    "shared": {"false_positive": 0.48, "false_negative": 6.03, "f1": 96.73},
    "separate": {"false_positive": 2.66, "false_negative": 1.75, "f1": 98.26},
}
EFFECT_ERRORS = {
    "shared": {(50, 200): -28.60, (15, 200): -17.74, (50, 40): -63.81, (15, 40): -64.46},
    "separate": {(50, 200): 7.85, (15, 200): 9.41, (50, 40): 28.12, (15, 40): 29.09},
}


def representative(population, size, generator):
    """As in the paper, a sample whose mean and sd are within 0.02 of the population's."""
    while True:
        samples = population.rvs((500, size), random_state=generator)
        misses = [
            samples.mean(axis=1) - population.mean(),
            samples.std(axis=1, ddof=1) - population.std(),
        ]
        if (close := (np.abs(misses) < 0.02).all(axis=0)).any():
            return samples[close.argmax()]


def cohens_d(rates):
    """Along the last axis, whose first half are the cases."""
    test = stats.ttest_ind(*np.split(rates, 2, axis=-1), axis=-1)
    return test.statistic * np.sqrt(4 / rates.shape[-1])


def simulate(seed, subjects, trials, mode, concentration):
    generator = np.random.default_rng(seed)
    low, high = (1 + each * (concentration - 2) for each in (mode, 1 - mode))
    groups = stats.beta(high, low), stats.beta(low, high)
    alpha = np.concatenate([representative(each, subjects, generator) for each in groups])
    tau = np.concatenate([representative(TAU, subjects, generator) for _ in groups])
    design = fb.blank_trials({"case": subjects, "control": subjects}, trials)
    # About means of a half, a subject's effect is the logit of its value.
    values = {"*.mean": 0.5, "subject.effect": special.logit(np.column_stack([alpha, tau]))}
    table = fb.Model(MODELS["shared"], design).simulate(values, schedule=SCHEDULE, seed=seed + 1)
    difference = groups[0].mean() - groups[1].mean()
    d = cohens_d(alpha) if difference else np.nan
    table.attrs = {"parameters": {"difference": difference, "d": d, "d by draw": d}, "alpha": alpha}
    return table


def compare_groups(fit, table):
    """The paper's t test and Cohen's d on the subjects' posterior means, and d in every draw."""
    rates = np.concatenate(fit.draws("alpha.value").to_numpy())
    means, by_draw = rates.mean(axis=0), cohens_d(rates)
    cases, controls = np.split(means, 2)
    test = stats.ttest_ind(cases, controls)
    rows = {
        "difference": [cases.mean() - controls.mean(), *test.confidence_interval()],
        "d": [cohens_d(means), np.nan, np.nan],
        "d by draw": [by_draw.mean(), *np.quantile(by_draw, [0.025, 0.975])],
        "recovery": [np.corrcoef(means, table.attrs["alpha"])[0, 1], np.nan, np.nan],
    }
    return pd.DataFrame(rows, index=["mean", "lower", "upper"]).T


def by_the_test(tables):
    """Percentages, where a difference is real if the test finds it in the true rates."""
    size = tables["subjects"]
    least = stats.t.ppf(0.975, 2 * size - 2) * np.sqrt(2 / size)
    real, found = tables["truth"].abs() > least, tables["mean"].abs() > least
    return 100 * pd.Series(
        {
            "false_positive": found[~real].mean(),
            "false_negative": 1 - found[real].mean(),
            "f1": 2 * (found & real).sum() / (found.sum() + real.sum()),
            "effect_error": (tables["mean"] / tables["truth"] - 1)[real].mean(),
            "not real": 1 - real.mean(),
        }
    )


def with_bootstrap_errors(tables):
    resampled = (tables.sample(frac=1, replace=True, random_state=seed) for seed in range(200))
    errors = pd.DataFrame(by_the_test(each.reset_index()) for each in resampled).std()
    return pd.concat([by_the_test(tables), errors.add_suffix("_mcse")])


def show(title, published):
    """`published` is by subjects, trials, model and measure."""
    rows = {}
    for (*key, name), paper in published.items():
        if key[0] not in arguments.subjects:
            continue
        label, both = "d" if name == "effect_error" else "difference", [name, f"{name}_mcse"]
        rows[*key, name] = *summary.loc[(*key, label), both], *tested.loc[tuple(key), both], paper
    table = pd.DataFrame(rows, index=["by population", "mcse", "by the test", "mcse", "paper"]).T
    print(f"\n{title}\n{table.round(1).to_string()}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("replications", type=int, nargs="?", default=1, help="the paper has 1000")
parser.add_argument("--folder", type=Path, default="results", help="where results are kept")
parser.add_argument("--workers", type=int)
parser.add_argument("--modes", type=float, nargs="+", default=MODES)
parser.add_argument("--concentrations", type=float, nargs="+", default=CONCENTRATIONS)
parser.add_argument("--subjects", type=int, nargs="+", default=[50, 15], help="in each group")
parser.add_argument("--spread", default="gamma(2, 0.1)", help="the concentration's prior for alpha")
arguments = parser.parse_args()

study = fb.study(
    simulate,
    {name: f"{each}; prior alpha.spread ~ {arguments.spread}" for name, each in MODELS.items()},
    grid={
        "mode": arguments.modes,
        "concentration": arguments.concentrations,
        "subjects": arguments.subjects,
        "trials": [200, 40],
    },
    measure=compare_groups,
    replications=arguments.replications,
    chains=2,
    draws=500,
    seed=1,
    path=arguments.folder / "case_control.jsonl",
    workers=arguments.workers,
)
print(
    pd.crosstab([study.fits[key] for key in ("subjects", "trials", "model")], study.fits["status"])
)

summary = 100 * study.summary(by=["subjects", "trials"])
sizes = study.table.query("label == 'd'")
tested = sizes.groupby(["subjects", "trials", "model"])[sizes.columns].apply(with_bootstrap_errors)
show(
    "Accuracy (%)",
    {(50, 200, model, name): x for model, each in ACCURACY.items() for name, x in each.items()},
)
print(f"By the test, {tested['not real'].iloc[0]:.0f}% have no real difference.")
show(
    "Effect-size error (%)",
    {
        (*size, model, "effect_error"): x
        for model, each in EFFECT_ERRORS.items()
        for size, x in each.items()
    },
)
by_draw = summary.xs("d by draw", level="label").filter(regex="^(effect_error|coverage)")
recovery = summary.xs("recovery", level="label")["mean"]
print("\nd worked out in every draw, and the correlation of estimated with true rates (%)")
print(by_draw.assign(recovery=recovery).round(1).to_string())
figure = study.plot("effect_error", labels="d", by=["subjects", "trials"])
figure.savefig(arguments.folder / "case_control.png")

most = max(arguments.subjects)
largest = study.fits.query("subjects == @most and trials == 200")
seconds = largest.groupby("model")["seconds"].mean().sum()
print(
    f"\nBoth fits to {most} subjects a group and 200 trials took {seconds:.1f} s on one core, so "
    f"36,000 such data sets would take {36_000 * seconds / 3600:,.0f} core hours."
)
