"""Ordinary models here, in Bambi and in brms: each run is a fresh process at default settings.

The folder holds the public tables that `MODELS` names, as CSV. A first run has an empty cache and
counts compiling; a second run reuses the first one's cache. A peer that is not given is left out.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

HERE = Path(__file__).parent


class Case(NamedTuple):
    """`peers` has the formulas and family that Bambi and brms need, where they can fit it."""

    table: str
    ours: str
    peers: dict[str, tuple[str, ...]]
    rows: str = "index >= 0"


def alike(table, response, terms, family="gaussian"):
    peer = (f"{response} ~ {terms}", family)
    return Case(table, f"{response} ~ {family}() + {terms}", {"bambi": peer, "brms": peer})


MEPS = "age + female + lninc + anylim + pcs12 + ins_unins"
RAND = "logc + disea + female + child"
WAGE = "logearn ~ age_40 + sex + parttime"
JOBS, SHARES = "company, company2, company3, company4", "weight1, weight2, weight3, weight4"
MODELS = {
    "sleepstudy": alike("sleepstudy", "Reaction", "Days + (Days | Subject)"),
    "epilepsy": alike("epilepsy", "count", "zAge + zBase * Trt + (1 | patient)", "poisson"),
    "meps": Case(
        "meps_2004",
        f"exp_tot ~ hurdle(logit, lognormal) + {MEPS}",
        {
            "bambi": (f"exp_tot ~ {MEPS}; psi ~ {MEPS}", "hurdle_lognormal"),
            "brms": (f"exp_tot ~ {MEPS}; hu ~ {MEPS}", "hurdle_lognormal"),
        },
    ),
    "verbagg": alike(
        "verbagg", "r2", "Anger + Gender + btype + situ + (1 | id) + (1 | item)", "bernoulli"
    ),
    "wage1": Case(
        "wage1",
        f"{WAGE} + mm({JOBS}, weights=[{SHARES}])",
        {"brms": (f"{WAGE} + (1 | mm({JOBS}, weights = cbind({SHARES})))", "gaussian")},
    ),
    "rand": Case(
        "rand_hie",
        f"meddol ~ hurdle(logit, lognormal) + {RAND} + (1 | person)",
        {
            "brms": (
                f"meddol ~ {RAND} + (1|p|person); hu ~ {RAND} + (1|p|person)",
                "hurdle_lognormal",
            )
        },
        "site == 1",
    ),
    "grouseticks": alike(
        "grouseticks",
        "TICKS",
        "year + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "poisson",
    ),
    "insteval": alike("insteval", "y", "service + (1 | s) + (1 | d) + (1 | dept)"),
}


def prepared(case, folder, scratch):
    """One file that every package can read. brms wants an unused membership filled, at weight 0."""
    table = pd.read_csv(folder / f"{case.table}.csv").query(case.rows)
    if "YEAR" in table:
        table["year"] = "y" + table["YEAR"].astype(str)
    for name in JOBS.split(", ") if "company" in table else ():
        table[name] = table[name].fillna(table["company"]).astype(int)
    table.to_csv(scratch / "table.csv", index=False)
    return scratch / "table.csv"


def runners(case, options):
    """By name: the command up to the table and the seed, and whether to run it again."""
    ours = [sys.executable, HERE / "runners" / "ours.py", case.ours]
    found = {"ours": ([*ours, "plan"], True), "ours, plan=False": ([*ours, "plain"], False)}
    if options.bambi and "bambi" in case.peers:
        start = [options.bambi, HERE / "runners" / "with_bambi.py", *case.peers["bambi"]]
        found |= {f"bambi, {each}": ([*start, each], True) for each in ("nutpie", "numpyro")}
    if options.rscript and "brms" in case.peers:
        found["brms"] = (
            [options.rscript, HERE / "runners" / "with_brms.R", *case.peers["brms"]],
            False,
        )
    return {name: each for name, each in found.items() if name not in options.without}


def measured(command, cache, limit):
    """Seconds, lowest bulk ESS, divergences, and the peak memory of the largest process."""
    caches = {
        "FORMULAIC_BAYES_CACHE": cache,
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        "NUMBA_CACHE_DIR": cache,
    }
    began = time.perf_counter()
    with subprocess.Popen(
        command,
        env=os.environ | caches,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        alarm = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        alarm.start()
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        alarm.cancel()
    figures = map(float, printed.split()[-2:]) if status == 0 else [float("nan")] * 2
    return time.perf_counter() - began, *figures, usage.ru_maxrss / 2**20


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
parser.add_argument("--bambi", help="a Python that has bambi, nutpie and numpyro")
parser.add_argument("--rscript", help="an Rscript that has brms and cmdstanr")
parser.add_argument("--without", nargs="+", default=[], help='runners such as "ours, plan=False"')
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--limit", type=float, default=3600, help="seconds before a run is stopped")
options = parser.parse_args()

runs = []
for model in options.models:
    with tempfile.TemporaryDirectory() as scratch:
        path = prepared(MODELS[model], options.folder, Path(scratch))
        for name, (command, again) in runners(MODELS[model], options).items():
            for seed in range(1, options.seeds + 1):
                cache = tempfile.mkdtemp(dir=scratch)
                for run in ("first", "second")[: 1 + again]:
                    figures = measured([*command, path, str(seed)], cache, options.limit)
                    runs.append((model, name, run, *figures))
                    print(*runs[-1], file=sys.stderr)
columns = ["model", "package", "run", "seconds", "lowest ESS", "divergences", "GB"]
table = pd.DataFrame(runs, columns=columns)
table["ESS/s"] = table["lowest ESS"] / table["seconds"]
print(table.groupby(columns[:3], sort=False).median().round(2).to_string())
