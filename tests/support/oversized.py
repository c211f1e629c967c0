"""Builds models past each limit under a cap on memory and CPU time, and prints the causes."""

import json
import resource

import numpy as np
import pandas as pd

import formulaic_bayes as fb


def table(rows, width):
    rng, row = np.random.default_rng(0), np.arange(rows)
    blocks = {
        "x": rng.normal(size=(rows, width)),
        "q": rng.integers(0, 2, (rows, width)),
        "f": np.array(["a", "b"])[rng.integers(0, 2, (rows, min(width, 9)))],
    }
    frames = [pd.DataFrame(block).add_prefix(name) for name, block in blocks.items()]
    own = {"y": rng.normal(size=rows), "id": row, "pair": row // 2, "g": row % 1900, "c": row % 100}
    return pd.concat([*frames, pd.DataFrame(own)], axis="columns")


def joined(pattern, count, between=" + "):
    return between.join(pattern.format(at) for at in range(count))


def rule(steps):
    return f"rule mine(r) {{ param a; {steps} }}\nq0 ~ mine(x0)"


WIDE, LONG = table(200, 2100), table(140_000, 2)
# What there is too much of, as the error says it.
CASES = {
    "characters": ("y ~ x0" + " " * 10**7, WIDE),
    "nesting": ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, WIDE),
    "many terms": ("y ~ (x0..x900)^9", WIDE),
    "terms: ": (f"y ~ {joined('x{}', 40, '*')}", WIDE),
    "columns in one interaction": (f"y ~ (1 | {joined('x{}', 500, '/')})", WIDE),
    "factors in one interaction": (f"y ~ {joined('f{}', 9, ':')}", WIDE),
    "design columns": ("y ~ C(g):C(c)", LONG),
    "design cells": ("y ~ C(g)", LONG),
    "degrees: 1,999": ("y ~ poly(x0, 1999)", LONG),
    "degrees: 30": ("y ~ bs(x0, degree=30)", WIDE),
    "basis cells: 279": ("y ~ bs(x0, df=1999)", LONG),
    "basis functions": ("y ~ gp(x0, x1, k=41)", LONG),
    "responses": (joined("x{} ~ 1", 101, ";"), WIDE),
    "offsets: 300": (f"y ~ {joined('(1 | q{})', 300)}", WIDE),
    "offsets: 500": (f"y ~ {joined('offset(x{})', 500)}", WIDE),
    "varying terms": ("y ~ (x0..x30 | c)", WIDE),
    "parameters in a group term": ("c ~ categorical() + (x0..x9 | pair)", WIDE),
    "pooled groups": ("y ~ x0 + pool(id, by=pair)", LONG.head(5000)),
    "steps": ("y ~ (1 | gr(id, var=1))", LONG),
    "many lags": ("y ~ (1 | gr(id, var=1e9))", WIDE),
    "terms times lags": ("c ~ categorical() + (1 | gr(pair, var=24))", WIDE),
    "membership cells": (
        "y ~ mm(lists)",
        LONG.assign(lists=[joined("{}", 2000, ";"), *[None] * (len(LONG) - 1)]),
    ),
    "categories: 200": ("x0 ~ cumulative()", WIDE),
    "monotonic": ("y ~ mo(id)", LONG),
    "items: 2,100": ("t =~ twopl(q0..q2099)", WIDE),
    "items: 5,000": ("t =~ twopl(q0, item=id, person=c)", LONG.head(5000)),
    "categories in `c`": ("t =~ pcm(c, q0)", WIDE),
    "categories: 31": (f"t =~ pcm(q0, q1, levels=[{joined('{}', 31, ',')}])", WIDE),
    "traits": (joined("t{0} =~ twopl(q{0})", 31, ";"), WIDE),
    "options": ("q0 ~ bandit(x0, options=1e9)", WIDE),
    "parameters in a rule": (rule(joined("param p{}", 100, ";")), WIDE),
    "statement of a rule": (rule(f"choose bernoulli({joined('a', 5000)})"), WIDE),
    "largest size in `I(x0": ("y ~ I(x0 * 1e60)", WIDE),
    "largest size in `I(y": ("I(y / 1e60) ~ x0", WIDE),
}

resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
causes = {}
for what, (formula, data) in CASES.items():
    try:
        causes[what] = fb.Model(formula, data) and "built"
    except fb.LimitError as error:
        causes[what] = error.cause
print(json.dumps(causes))
