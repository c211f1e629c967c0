"""The rolling-groups model, here and in hand-written Stan, each in a fresh process.

    python benchmarks/against_stan.py TRIAL.csv --cmdstan PATH [--seeds 3]

The table needs `drinks`, `treat` and `sessions`; its other columns, but for `client`, are
covariates. Our time is the whole command with an empty cache. Stan's is sampling alone.
"""

import argparse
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

from formulaic_bayes.backend.workers import usable_cores
from formulaic_bayes.results.summary import diagnose

PAPER = "; prior coef ~ flat; prior *.Intercept ~ flat; prior sigma ~ uniform(0, 10)"
OURS = """
import sys, formulaic_bayes as fb
fit = fb.fit(sys.argv[1], sys.argv[2], seed=int(sys.argv[3]), quiet=True)
print(fit.summary()["ess_bulk"].min(), fit.verdict.divergences)
"""


def ours(formula, path, seed, cache):
    command = [sys.executable, "-c", OURS, formula, path, str(seed)]
    began = time.perf_counter()
    printed = subprocess.check_output(command, env=os.environ | {"FORMULAIC_BAYES_CACHE": cache})
    return time.perf_counter() - began, *map(float, printed.split())


def stan(program, trial, covariates, order, seed):
    attended = trial["sessions"].astype("str").str.get_dummies(";").rename(columns=int)
    attended = attended.reindex(columns=range(1, attended.columns.max() + 1), fill_value=0)
    members = attended.div(attended.sum(axis=1).clip(lower=1), axis=0)
    design = np.column_stack([np.ones(len(trial)), trial[covariates]])
    sizes = {"N": len(trial), "S": members.shape[1], "K": design.shape[1], "P": order}
    arrays = {"X": design, "M": members.to_numpy(), "y": trial["drinks"].to_numpy()}
    data = program.with_suffix(".json")
    data.write_text(json.dumps(sizes | {name: each.tolist() for name, each in arrays.items()}))

    def chain(number):
        output = program.with_name(f"{number}.csv")
        options = f"sample id={number} random seed={seed} data file={data} output file={output}"
        subprocess.run([program, *options.split()], check=True, capture_output=True)
        return output

    began = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        outputs = list(pool.map(chain, range(1, 5)))
    seconds = time.perf_counter() - began
    chains = [pd.read_csv(output, comment="#") for output in outputs]
    names = [name for name in chains[0] if not name.endswith("__") and not name.startswith("phi")]
    ess = diagnose(np.stack([each[names].T for each in chains], axis=1), names)["ess_bulk"].min()
    return seconds, ess, sum(each["divergent__"].sum() for each in chains)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial")
    parser.add_argument("--cmdstan", type=Path, required=True, help="CmdStan's folder")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    trial = pd.read_csv(options.trial)
    covariates = list(trial.columns.drop(["drinks", "sessions", "client"], errors="ignore"))
    start = f"drinks ~ hurdle(probit, lognormal) + {' + '.join(covariates)} + mm(sessions"
    formulas = {
        "paper's VAR(1)": f"{start}, var=1, stationary=false){PAPER}",
        "paper's VAR(2)": f"{start}, var=2, stationary=false){PAPER}",
        "default VAR(2)": f"{start}, var=2)",
    }
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "therapy"
        shutil.copy(Path(__file__).with_name("therapy.stan"), folder)
        subprocess.run(["make", program], cwd=options.cmdstan, check=True, capture_output=True)
        for seed in range(1, options.seeds + 1):
            for order in (1, 2):
                measured = stan(program, trial, covariates, order, seed)
                runs.append((f"paper's VAR({order})", "Stan", *measured))
            for name, formula in formulas.items():
                cache = tempfile.mkdtemp(dir=folder)
                runs.append((name, "empty cache", *ours(formula, options.trial, seed, cache)))
            runs.append((name, "cached", *ours(formula, options.trial, seed, cache)))
    table = pd.DataFrame(runs, columns=["model", "run", "seconds", "lowest ESS", "divergences"])
    table["ESS/s"] = table["lowest ESS"] / table["seconds"]
    print(table.groupby(["model", "run"]).agg(["median", "min", "max"]).round(1).to_string())


if __name__ == "__main__":
    main()
