"""Whatever the program and the table, a model is built or one of our errors is raised."""

import ast
import random
import re
import warnings

import pandas as pd
import pytest
from odd_programs import VALID, case, ordinary_tables

import formulaic_bayes as fb

DATA, TABLES = ordinary_tables()


@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 20_000), marks=pytest.mark.slow)]
)
def test_only_our_errors_come_out_and_no_frame_is_changed(seeds):
    built = 0
    for seed in seeds:
        program, data, tables = case(random.Random(seed), DATA, TABLES)
        before = data.copy()
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            warnings.simplefilter("ignore", fb.DataWarning)
            try:
                model = fb.Model(program, data, tables=tables)
                compile(model.code(), "model", "exec")
                built += "Priors" in str(model)
            except fb.Error as error:
                assert error.cause in str(error)
            except Exception as fault:
                fault.add_note(f"Seed {seed}: {program}")
                raise
        assert data.equals(before)
    assert built > len(seeds) / 8
    pd.testing.assert_frame_equal(TABLES["side"], ordinary_tables()[1]["side"])


def skeleton(source):
    """The syntax tree without its text, and with the source's own variables numbered."""
    tree, numbers = ast.parse(source), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            numbers.setdefault(node.id, f"variable {len(numbers)}")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = numbers.get(node.id, node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


CODE = "\"\"\"'''); raise SystemExit #\\"
ODD_NAMES = {
    "y": "None",
    "spend": "__debug__",
    "count": "numpyro",
    "x": f"x{CODE}",
    "g": f"g{CODE}",
    "arm": "lambda",
    "visits": "ｄａｔａ",
    "pick": "jnp",
    "q1": f"q1{CODE}",
    "d1": "1 {0} %s",
    "f": f"f{CODE}",
}


@pytest.mark.parametrize("program", VALID, ids=range(len(VALID)))
def test_names_and_levels_change_only_the_text_in_the_source(program):
    program = re.sub(r"; prior [^;]*", "", program)
    odd = re.sub(rf"\b({'|'.join(ODD_NAMES)})\b", lambda x: f"`{ODD_NAMES[x[0]]}`", program)
    levels = {name: f"{name}\n{CODE}" for name in ("lo", "p", "q", "left", "right")}
    data, *tables = (x.replace(levels).rename(columns=ODD_NAMES) for x in (DATA, *TABLES.values()))
    found = fb.Model(odd, data, tables=dict(zip(TABLES, tables, strict=True)))
    plain = fb.Model(program, DATA, tables=TABLES)
    assert skeleton(found.code()) == skeleton(plain.code())
    assert skeleton(found.forward.source) == skeleton(plain.forward.source)
