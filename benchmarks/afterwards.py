"""The time and memory of what follows a fit, beside the fit's own, for a small and a large table.

Each step is timed at its first use in the process, so any compiling counts.
"""

import argparse
import os
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import formulaic_bayes as fb

FORMULA = "visits ~ hurdle(logit, lognormal) + treat + age + region + (1 | clinic)"


def simulated(rows):
    rng, clinics = np.random.default_rng(rows), max(10, rows // 50)
    clinic, treat = rng.integers(clinics, size=rows), rng.integers(2, size=rows)
    table = pd.DataFrame({"clinic": clinic, "treat": treat, "age": rng.normal(50, 12, rows)})
    any_use, amount = (
        rng.normal(0, 0.5, (2, clinics))[:, clinic] + 0.3 * treat + table.age.values / 99
    )
    visits = np.exp(amount + rng.normal(size=rows)) * (any_use > rng.logistic(size=rows))
    return table.assign(region=rng.choice(list("NESW"), rows), visits=visits)


def steps(fit, folder):
    return {
        "summary of effects": lambda: fit.summary("clinic.effect"),
        "loo": fit.loo,
        "waic": fit.waic,
        "effect": lambda: fit.effect("treat"),
        "predict_summary": fit.predict_summary,
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: fb.load(folder / "fit.nc"),
        "report": lambda: fit.report(folder / "fit.html"),
    }


def timed(name, step):
    began = time.perf_counter()
    result = step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:20}{time.perf_counter() - began:7.1f} s, peak so far {peak:.2f} GB", flush=True)
    return result


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", type=int, nargs="*", default=[500, 30_000])
warnings.simplefilter("ignore", fb.FitWarning)
for rows in parser.parse_args().rows:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FORMULAIC_BAYES_CACHE"] = scratch
        fit = timed(f"fit, {rows:,} rows", fb.Model(FORMULA, simulated(rows)).fit)
        for name, step in steps(fit, Path(scratch)).items():
            timed(name, step)
