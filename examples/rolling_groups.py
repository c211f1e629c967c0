"""The analysis of Burgette and Paddock (2017), on a simulated trial: their data are not public.

Run with a folder's name to save the figures there.
"""

import sys
from pathlib import Path

import pandas as pd

import formulaic_bayes as fb

FORMULA = """
drinks ~ hurdle(probit, lognormal) + treat + baseline + mm(sessions, var={p}, stationary=false)
prior coef ~ flat; prior *.Intercept ~ flat; prior sigma ~ uniform(0, 10)
"""
ALTERNATIVES = {
    "standard normal": "prior coef ~ normal(0, 1); prior *.Intercept ~ normal(0, 1)",
    "few drink": "prior coef ~ normal(0, 1); prior any.Intercept ~ normal(-1, 1)",
    "most drink": "prior coef ~ normal(0, 1); prior any.Intercept ~ normal(1, 1)",
}


def intervals(summary):
    return summary.apply("{0[mean]:.2f} ({0[lower]:.2f}, {0[upper]:.2f})".format, axis=1)


def show(title, table):
    print(f"\n{title}\n{table.to_string() if isinstance(table, pd.DataFrame) else table}")


trial = fb.rolling_groups(seed=1)
fits = fb.variants(FORMULA, trial, p=range(4), seed=1, quiet=True)

waic = fb.compare(fits, "waic")["deviance"].round(1)
show("Table 2", intervals(fits.summary("*.treat")).unstack(sort=False).assign(WAIC=waic))
show("The same comparison by LOO", fb.compare(fits, refit=True).round(2))

fit = fits[2]
estimates = intervals(fit.summary(["any.*", "amount.*", "sigma"])).rename({"sigma": "amount.sigma"})
estimates.index = estimates.index.str.split(".", expand=True)
show("Table 3, for order 2", estimates.unstack(0, sort=False).fillna("--"))

scenario = fit.effect("treat", members=fb.consecutive(12), kind=["mean", "any", "amount"])
show("Twelve consecutive sessions against none", scenario.round(2))

stationary = fit.where("sessions.radius < 1")
show(
    f"Stationary draws only ({stationary.share:.1%})",
    intervals(stationary.summary("*.treat")).to_frame(""),
)

show("Other priors", intervals(fit.sensitivity(ALTERNATIVES, "*.treat")).unstack(sort=False))
show("Power-scaling", fit.power_scale("*.treat"))

for folder in map(Path, sys.argv[1:]):
    folder.mkdir(exist_ok=True)
    fit.plot_attendance().savefig(folder / "attendance.png")
    fit.plot_effects().savefig(folder / "sessions.png")
    fit.plot_check().savefig(folder / "check.png")
