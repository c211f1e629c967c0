"""CMDSTAN PROGRAM [ORDER] TABLE SEED: prints the lowest ESS, the divergences, and the seconds
of sampling and of compiling.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from formulaic_bayes.results.draws.summary import diagnose

PER_UNIT = {"phi", "alpha", "tau", "theta"}


def therapy(trial, order):
    attended = trial["sessions"].str.get_dummies(";").rename(columns=int)
    attended = attended.reindex(columns=range(1, attended.columns.max() + 1), fill_value=0)
    design = np.column_stack([np.ones(len(trial)), trial[["treat", "x1", "x2", "x3", "x4"]]])
    shares = attended.div(attended.sum(axis=1).clip(lower=1), axis=0)
    sizes = {"N": len(trial), "S": attended.shape[1], "K": design.shape[1], "P": int(order)}
    return sizes | {"X": design, "M": shares, "y": trial["drinks"]}


def bandit(trials):
    by_subject = trials.pivot(index="subject", columns="trial")
    return {
        "N": len(by_subject),
        "T": trials["trial"].nunique(),
        "K": trials["choice"].max(),
        "g": trials.groupby("subject")["group"].first().factorize()[0] + 1,
        "c": by_subject["choice"].astype(int),
        "r": by_subject["reward"].astype(float),
    }


def hrqol(answers):
    items = answers.loc[:, "mobility":"anxiety"].T + 1
    sizes = {"N": len(answers), "J": len(items)}
    return sizes | {"x": items, "v": answers["healthy"], "w": answers["vas"]}


def chain(number):
    output = program.with_name(f"{number}.csv")
    options = [f"id={number}", "random", f"seed={seed}", "data", f"file={path}"]
    command = [program, "sample", *options, "output", f"file={output}"]
    subprocess.run(command, check=True, capture_output=True)
    return output


cmdstan, name, *order, table, seed = sys.argv[1:]
data = {"therapy": therapy, "bandit": bandit, "hrqol": hrqol}[name](pd.read_csv(table), *order)
with tempfile.TemporaryDirectory() as folder:
    program, path = Path(folder) / name, Path(folder) / "data.json"
    path.write_text(json.dumps({key: np.asarray(each).tolist() for key, each in data.items()}))
    shutil.copy(Path(__file__).parents[1] / "stan" / f"{name}.stan", folder)
    began = time.perf_counter()
    subprocess.run(["make", program], cwd=cmdstan, check=True, capture_output=True)
    compiled = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outputs = list(pool.map(chain, range(1, 5)))
    sampled = time.perf_counter()
    tables = [pd.read_csv(output, comment="#") for output in outputs]
names = [x for x in tables[0] if not x.endswith("__") and x.split(".")[0] not in PER_UNIT]
found = diagnose(np.stack([each[names].T for each in tables], axis=1), names)
ess = found[["ess_bulk", "ess_tail"]].min(axis=None)
print(ess, sum(each["divergent__"].sum() for each in tables), sampled - compiled, compiled - began)
