"""The models that `compare.py` times, as each package spells them."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Case(NamedTuple):
    """`peers` has the arguments of each peer's runner, where that peer can fit the model.

    A formula with `{p}` is fitted for four values of it, with LOO for each.
    """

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
ORDINARY = {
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


THERAPY = "drinks ~ hurdle(probit, lognormal) + treat + x1..x4 + mm(sessions, var={})"
FLAT = "; prior coef ~ flat; prior *.Intercept ~ flat; prior sigma ~ uniform(0, 10)"
BANDIT = """choice ~ bandit(reward, trial=trial) + pool(subject, by=group, dist=beta)
prior *.mean ~ uniform(0, 1); prior *.spread ~ gamma(2, 0.1)"""
HRQOL = """hrqol =~ pcm(mobility..anxiety) + rasch(healthy) + continuous(vas, slope=1)
hrqol ~ skew_normal(sd=1)
prior *.threshold ~ normal(0, 10); prior *.difficulty ~ normal(0, 10)
prior vas.sigma ~ inv_gamma(10, 10)"""
PAPERS = {
    f"therapy{order}": Case(
        "therapy", THERAPY.format(f"{order}, stationary=false") + FLAT, {"stan": ("therapy", order)}
    )
    for order in "12"
} | {
    "bandit": Case("bandit", BANDIT, {"stan": ("bandit",)}),
    "hrqol": Case("hrqol", HRQOL, {"stan": ("hrqol",)}),
}
CASES = ORDINARY | PAPERS
CASES["variants"] = Case("therapy", THERAPY.format("{p}"), {})
CASES["million"] = Case("", "y ~ hurdle(logit, lognormal) + x0..x9", {})


def table_of(case, folder):
    """One table that every package can read. brms wants an unused membership filled."""
    if not case.table:
        return million_rows()
    table = pd.read_csv(folder / f"{case.table}.csv").query(case.rows)
    if "YEAR" in table:
        table["year"] = "y" + table["YEAR"].astype(str)
    for name in JOBS.split(", ") if "company" in table else ():
        table[name] = table[name].fillna(table["company"]).astype(int)
    return table


def million_rows(rows=1_000_000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 10))
    any_use, amount = rng.normal(0, 0.3, (2, 10)) @ x.T
    y = np.exp(amount + rng.normal(size=rows)) * (0.5 + any_use > rng.logistic(size=rows))
    return pd.DataFrame(x.round(6)).add_prefix("x").assign(y=y)
