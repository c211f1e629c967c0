"""Timing a formula and a Stan program on the same cores, each in fresh processes."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from formulaic_bayes.backend.workers import usable_cores
from formulaic_bayes.results.summary import diagnose

OURS = Path(__file__).with_name("runners") / "ours.py"


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table")
    parser.add_argument("--cmdstan", type=Path, required=True, help="CmdStan's folder")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--stan-chains", type=int, default=4)
    return parser.parse_args()


def ours(formula, path, seed, cache):
    """Seconds for the whole process, the lowest bulk ESS, and divergences."""
    command = [sys.executable, OURS, formula, "plan", path, str(seed)]
    began = time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | {"FORMULAIC_BAYES_CACHE": cache})
    return time.perf_counter() - began, *map(float, printed.split())


def compile_stan(name, folder, cmdstan):
    program = Path(folder) / name
    shutil.copy(Path(__file__).with_name(f"{name}.stan"), folder)
    subprocess.run(["make", program], cwd=cmdstan, check=True, capture_output=True)
    return program


def stan(program, data, per_unit, seed, chains):
    """As `ours`, for sampling alone. ESS leaves out the variables named in `per_unit`."""
    path = program.with_suffix(".json")
    path.write_text(json.dumps({name: np.asarray(each).tolist() for name, each in data.items()}))

    def chain(number):
        output = program.with_name(f"{number}.csv")
        options = [f"id={number}", "random", f"seed={seed}", "data", f"file={path}"]
        command = [program, "sample", *options, "output", f"file={output}"]
        subprocess.run(command, check=True, capture_output=True)
        return output

    began = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        outputs = list(pool.map(chain, range(1, chains + 1)))
    seconds = time.perf_counter() - began
    tables = [pd.read_csv(output, comment="#") for output in outputs]
    names = [n for n in tables[0] if not n.endswith("__") and n.split(".")[0] not in per_unit]
    ess = diagnose(np.stack([each[names].T for each in tables], axis=1), names)["ess_bulk"].min()
    return seconds, ess, sum(each["divergent__"].sum() for each in tables)


def report(runs):
    table = pd.DataFrame(runs, columns=["model", "run", "seconds", "lowest ESS", "divergences"])
    table["ESS/s"] = table["lowest ESS"] / table["seconds"]
    print(table.groupby(["model", "run"]).agg(["median", "min", "max"]).round(1).to_string())
