"""Seeded programs that cross families, additions, terms and group structures, with their tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from family_laws import PLAIN, WRAPPED, outcomes

from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.ordinal import Ordinal

_OF_CATEGORIES = [kind() for kind in FAMILIES.values() if issubclass(kind, Categories)]
# Thresholds and a part for each category meet the most code of their own, so they come up twice.
ALL_FAMILIES = [*_OF_CATEGORIES * 2, *(kind() for kind in PLAIN), *WRAPPED]
TERMS = [
    "x", "a * x", "b / x", "0 + a", "poly(x, 2)", "bs(z, df=4)", "C(g > 5)", "s(x, k=5)",
    "s(z, by=b, k=4)", "gp(z, k=10)", "gp(x, by=c, k=10)", "mo(rank)", "offset(log(z) / 9)",
]  # fmt: skip
GROUPS = [
    "1", "(1 | g)", "(x | g)", "(x || g)", "(1 | arm/g)", "(1 | g) + (0 + z | a)",
    "(1 | gr(g, var=1))", "(x | gr(g, var=2, stationary=false))", "(1 | gr(g, car=true))",
    "(x | gr(g, by=arm))", "(1 | gr(g, dist=student))",
    "(1 | gr(g, var=1, series=arm, share=partial))",
    "mm(visits)", "mm(visits, var=1, dist=student)", "(z | mm(visits, car=true))", "pool(g)",
    "pool(g, by=arm)", "pool(arm/g)",
]  # fmt: skip
OF_AUXILIARIES = ["c", "c + (1 | g)", "s(u, k=4)", "mo(rank)", "0 + c", "offset(u / 9)"]


class Program(NamedTuple):
    formula: str
    table: pd.DataFrame


def generated(seed: int, table: pd.DataFrame) -> Program:
    """Consecutive seeds run through every family, group structure and term; the rest is chance."""
    rng, rows = np.random.default_rng(seed), len(table)
    family = ALL_FAMILIES[seed * 7 % len(ALL_FAMILIES)]
    terms = [TERMS[seed % len(TERMS)], *rng.choice(TERMS, rng.integers(2))]
    statements = [_response("y", family, [*terms, GROUPS[seed % len(GROUPS)]], rng)]
    columns = {"y": _outcomes(family, rows, rng), "rank": rng.integers(4, size=rows)}
    columns |= {"u": rng.normal(size=rows), "n": rng.integers(7, 10, rows), "end": 7.5}
    names = [name for name in family.auxiliary_names if rng.uniform() < 0.4]
    names += [name for name in family.parts if len(family.parts) > 1 and rng.uniform() < 0.3]
    statements += [f"y.{name} ~ {rng.choice(OF_AUXILIARIES)}" for name in names]
    if "cens" in statements[0]:
        inside = (columns["y"] > 0) & (columns["y"] < 7)
        columns["how"] = np.where(inside, rng.integers(-1, 3, rows), rng.integers(2, size=rows))
        columns["how"][columns["y"] == 7] = 0
    if rng.uniform() < 0.35:
        other = ALL_FAMILIES[rng.integers(len(ALL_FAMILIES))]
        statements[0] += " + (1 | id | c)"
        statements.append(_response("v", other, ["z", "(1 | id | c)"], rng, plainly=True))
        columns["v"] = _outcomes(other, rows, rng)
    if rng.uniform() < 0.25:
        statements += [
            f"p ~ {rng.choice(TERMS)} + y",
            f"log(q) ~ {rng.choice(GROUPS)}",
            "p ~~ log(q)",
        ]
        columns |= {"p": rng.normal(size=rows), "q": rng.lognormal(size=rows)}
    if rng.uniform() < 0.3 and any(term in TERMS[:3] for term in terms):
        statements.append("prior coef ~ horseshoe()")
    return Program("\n".join(statements), table.assign(**columns))


def _response(name, family, terms, rng, plainly=False):
    inner = getattr(family, "inner", None)
    link = rng.choice(family.links) if isinstance(family, Ordinal) else family.link.name
    written = f"{family.name}({link}, {inner})" if inner else f"{family}({link})"
    additions = ["trials(n)"] * family.takes("trials")
    optional = ["weights(z)", "cens(how, end)", "trunc(lb=-3, ub=8)", "se(z)"] * (not plainly)
    additions += [x for x in optional if family.takes(x.partition("(")[0]) and rng.uniform() < 0.35]
    left = " | ".join(filter(None, [name, " + ".join(additions)]))
    return f"{left} ~ {written} + {' + '.join(terms)}"


def _outcomes(family, rows, rng):
    if isinstance(family, Ordinal):
        return rng.choice([1, 2, 3, 5], rows)
    if isinstance(family, Categories):
        return rng.choice(["bus", "car", "on foot"], rows)
    return rng.choice(outcomes(family), rows)
