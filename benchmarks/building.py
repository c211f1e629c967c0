"""CPU time and peak memory of building a model, at a usual size and at ten times that.

    python benchmarks/building.py            every kind of model
    python benchmarks/building.py items      those whose names hold this text

Building is parsing, binding, planning, emitting and printing. Time is the best of three runs, and
memory is the most that the build allocates beyond its table.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import formulaic_bayes as fb

rng = np.random.default_rng(0)


def regression(rows, levels=50, columns=3):
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    group = np.arange(rows) % levels
    return table.assign(
        y=rng.normal(size=rows),
        spend=rng.lognormal(size=rows) * rng.integers(0, 2, rows),
        rating=rng.integers(1, 6, rows),
        g=group,
        name=[f"unit {each}" for each in group],
        site=group // 10,
        arm=np.where(group % 2, "case", "control"),
    )


def memberships(rows, levels, each):
    firsts = rng.integers(1, levels - each + 2, rows)
    lists = [";".join(map(str, range(first, first + each))) for first in firsts]
    return regression(rows).assign(sessions=lists)


def answers(persons, items):
    chance = 1 / (1 + np.exp(rng.normal(size=items) - rng.normal(size=(persons, 1))))
    return pd.DataFrame(rng.binomial(3, chance)).add_prefix("q")


def long_answers(persons, items):
    return answers(persons, items).reset_index(names="id").melt("id", var_name="item")


def trials(subjects, each):
    subject, rows = np.repeat(np.arange(subjects), each), subjects * each
    columns = {"choice": rng.integers(1, 5, rows), "reward": rng.integers(0, 2, rows)}
    trial = np.tile(np.arange(each), subjects)
    return pd.DataFrame({"subject": subject, "group": subject % 2, "trial": trial, **columns})


def listed(stem, count, between=" + "):
    return between.join(f"{stem}{at}" for at in range(count))


HURDLE = "spend ~ hurdle(probit, lognormal) + x0"
BANDIT = "choice ~ bandit(reward, trial=trial) + pool(subject, by=group)"
# Each takes 1 or 10, and gives a formula and a table.
KINDS = {
    "rows: mixed model": lambda k: ("y ~ x0 * arm + (x0 | name)", regression(20_000 * k)),
    "rows: ordinal": lambda k: ("rating ~ cumulative() + x0 + (1 | g)", regression(20_000 * k)),
    "rows: smooths": lambda k: ("y ~ s(x0) + gp(x1) + mo(rating)", regression(5000 * k)),
    "rows: two responses": lambda k: ("y ~ x0; x1 ~ x0; y ~~ x1", regression(20_000 * k)),
    "levels: slopes": lambda k: ("y ~ (x0 | name)", regression(20_000 * k, 3000 * k)),
    "levels: nested": lambda k: ("y ~ (1 | site/g)", regression(10_000 * k, 2000 * k)),
    "levels: by": lambda k: ("y ~ (1 | gr(g, by=arm))", regression(10_000 * k, 2000 * k)),
    "levels: pool": lambda k: ("y ~ x0 + pool(g, by=arm)", regression(10_000 * k, 2000 * k)),
    "levels: series": lambda k: (
        "y ~ (1 | gr(g, var=1, series=site))",
        regression(5000 * k, 1000 * k),
    ),
    "levels: factor": lambda k: ("y ~ name", regression(5000, 50 * k)),
    "terms": lambda k: (f"y ~ {listed('x', 50 * k)}", regression(5000, columns=50 * k)),
    "terms: priors": lambda k: (
        f"y ~ {listed('x', 50 * k)};" + listed("prior x", 50 * k, " ~ flat;") + " ~ flat",
        regression(1000, columns=50 * k),
    ),
    "terms: horseshoe": lambda k: (
        f"y ~ x0..x{150 * k - 1}; prior coef ~ horseshoe",
        regression(200, columns=150 * k),
    ),
    "memberships: sessions": lambda k: (
        f"{HURDLE} + mm(sessions, var=2)",
        memberships(2000 * k, 400 * k, 12),
    ),
    "memberships: in a row": lambda k: (
        f"{HURDLE} + mm(sessions, var=2)",
        memberships(2000, 400, 12 * k),
    ),
    "memberships: CAR": lambda k: (
        "y ~ mm(sessions, car=true)",
        memberships(2000 * k, 400 * k, 12),
    ),
    "items: persons": lambda k: ("t =~ gpcm(q0..q19)", answers(2000 * k, 20)),
    "items: free slopes": lambda k: (f"t =~ graded(q0..q{100 * k - 1})", answers(1000, 100 * k)),
    "items: fixed slopes": lambda k: (f"t =~ pcm(q0..q{100 * k - 1})", answers(1000, 100 * k)),
    "items: long table": lambda k: (
        "t =~ gpcm(value, item=item, person=id)",
        long_answers(500, 50 * k),
    ),
    "trials: subjects": lambda k: (BANDIT, trials(100 * k, 200)),
    "trials: for each": lambda k: (BANDIT, trials(100, 200 * k)),
}


def build(formula, table):
    model = fb.Model(formula, table)
    return model.code(), str(model)


def measure(formula, table):
    seconds = []
    for _ in range(3):
        began = time.process_time()
        build(formula, table)
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    build(formula, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e6


def main():
    warnings.simplefilter("ignore", fb.DataWarning)
    print(f"{'':24}{'seconds':>16}{'ratio':>7}{'MB':>16}{'ratio':>7}")
    for name, make in KINDS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            (time_1, memory_1), (time_10, memory_10) = (measure(*make(k)) for k in (1, 10))
            print(
                f"{name:24}{time_1:8.2f}{time_10:8.2f}{time_10 / time_1:7.1f}"
                f"{memory_1:8.0f}{memory_10:8.0f}{memory_10 / memory_1:7.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
