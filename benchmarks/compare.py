"""This package and its peers in turn, each run a fresh process at default settings.

The score is the lower of bulk and tail ESS, since antithetic draws inflate the first.
The folder holds the tables that `cases.py` names, as CSV. A peer that is not given is left out.
A `first` run has an empty cache. A run `again` reuses that cache, and so does one on a `like`
table, which lacks the last 2% of the rows.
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

import pandas as pd
from cases import CASES, ORDINARY, table_of

RUNNERS = Path(__file__).with_name("runners")
KEYS = ["model", "package", "run"]
FIGURES = ["seconds", "lowest ESS", "divergences", "uncounted compiling", "GB"]


def runners(model, options):
    """By name: the command up to the table and the seed, and the runs to make."""
    case, peers = CASES[model], CASES[model].peers
    ours = [sys.executable, RUNNERS / "ours.py", case.ours]
    found = {"ours": ([*ours, "plan"], ["first", "again", "like"][: 2 + (model in ORDINARY)])}
    if peers:
        found["plan=False"] = ([*ours, "plain"], ["first"])
    for sampler in ("nutpie", "numpyro") if options.bambi and "bambi" in peers else ():
        command = [options.bambi, RUNNERS / "with_bambi.py", *peers["bambi"], sampler]
        found[f"bambi-{sampler}"] = (command, ["first", "again"])
    if options.rscript and "brms" in peers:
        found["brms"] = ([options.rscript, RUNNERS / "with_brms.R", *peers["brms"]], ["first"])
    if options.cmdstan and "stan" in peers:
        command = [sys.executable, RUNNERS / "with_stan.py", options.cmdstan, *peers["stan"]]
        found["stan"] = (command, ["first"])
    return {name: each for name, each in found.items() if name in (options.packages or found)}


def measured(command, cache, limit):
    """The `FIGURES`. Memory is the peak of the largest process, and a stopped run has no ESS."""
    settings = {
        "FORMULAIC_BAYES_CACHE": cache,
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        "NUMBA_CACHE_DIR": cache,
        "PYTHONDONTWRITEBYTECODE": "",
    }
    began = time.perf_counter()
    with subprocess.Popen(
        command,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        alarm = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        alarm.start()
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        alarm.cancel()
    seconds, memory = time.perf_counter() - began, usage.ru_maxrss / 2**20
    if status:
        return seconds, None, None, 0, memory
    ess, divergences, *stans = map(float, printed.splitlines()[-1].split())
    seconds, compiling = stans or (seconds, 0)
    return seconds, ess, divergences, compiling, memory


def runs_of(model, options, scratch):
    table = table_of(CASES[model], options.folder)
    paths = dict.fromkeys(("first", "again"), scratch / "table.csv") | {
        "like": scratch / "like.csv"
    }
    table.to_csv(paths["first"], index=False)
    if model in ORDINARY:
        table[: round(0.98 * len(table))].to_csv(paths["like"], index=False)
    for package, (command, runs) in runners(model, options).items():
        began = time.perf_counter()
        for seed in range(1, options.seeds + 1):
            cache = tempfile.mkdtemp(dir=scratch)
            for run in runs:
                figures = measured([*command, paths[run], str(seed)], cache, options.limit)
                yield model, package, run, seed, *figures
                if figures[0] > options.patience:
                    break
            if time.perf_counter() - began > options.patience:
                break


def show(runs):
    runs = runs.drop_duplicates([*KEYS, "seed"], keep="last")
    groups = runs.assign(rate=runs["lowest ESS"] / runs["seconds"]).groupby(KEYS)
    table = groups[[*FIGURES, "rate"]].median().assign(seeds=groups.size())
    print(table.rename(columns={"rate": "ESS/s"}).round(2).to_string())
    first = table.xs("first", level="run")["rate"].unstack()
    if "ours" in first:
        best = first.drop(columns=["ours", "plan=False"], errors="ignore").max(axis=1)
        ratios = (first["ours"] / best).dropna()
        print(f"\nOurs over the best peer, in ESS a second\n{ratios.round(1).to_string()}")
        if len(ordinary := ratios.filter(list(ORDINARY))):
            print(
                f"Geometric mean of ordinary models: {ordinary.prod() ** (1 / len(ordinary)):.1f}"
            )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--models", nargs="*", choices=CASES, default=list(CASES))
parser.add_argument("--bambi", help="a Python that has bambi, nutpie and numpyro")
parser.add_argument("--rscript", help="an Rscript that has brms and cmdstanr")
parser.add_argument("--cmdstan", help="CmdStan's folder")
parser.add_argument("--packages", nargs="+", help="only these, such as: ours bambi-nutpie")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--patience", type=float, default=60, help="seconds after which none repeats")
parser.add_argument("--limit", type=float, default=3600, help="seconds before a run is stopped")
parser.add_argument("--log", type=Path, default="results/benchmarks.csv", help="runs add to this")
options = parser.parse_args()

options.log.parent.mkdir(parents=True, exist_ok=True)
for model in options.models:
    with tempfile.TemporaryDirectory() as scratch:
        for row in runs_of(model, options, Path(scratch)):
            print(*row, file=sys.stderr)
            pd.DataFrame([row]).to_csv(options.log, mode="a", header=False, index=False)
show(pd.read_csv(options.log, names=[*KEYS, "seed", *FIGURES]))
