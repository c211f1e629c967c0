"""Every spelling in our column of docs/other-packages.md builds, or is a call that exists."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb
from formulaic_bayes.model import split_options

PAGE = Path(__file__).parents[2] / "docs" / "other-packages.md"
ITEMS = [f"i{number}" for number in range(1, 10)]
# The first pattern that a fragment matches says how to make a program of it.
COMPLETIONS = {
    r"prior (sigma\.x)": "y ~ x; sigma ~ x; {}",
    r"prior amount": "y ~ hurdle(logit, poisson) + x; {}",
    r"prior ": "y ~ x + (1 | g); {}",
    r"t ~ ": "t =~ twopl(i1..i9); {}",
    r".*~": "{}",
    r"(pcm|threepl|graded|gpcm|rating_scale|nominal)\(": "t =~ {}",
    r"pool\(": "choice ~ bandit(outcome) + {}",
    r"gr\(": "y ~ (x | {})",
    r".*[(/]": "y ~ {}",
}
ADDITIONS = {
    "y | trials(n)": "hits | trials(n) ~ binomial()",
    **{f"{x}": f"y | {x} ~ 1" for x in ("weights(w)", "se(s)", "cens(c)", "trunc(lb = 0)")},
}
LABELS = {
    "i1.slope": "t =~ twopl(i1..i9)",
    "i1.difficulty": "t =~ twopl(i1..i9)",
    "i1.threshold[1|2]": "t =~ graded(i1..i9)",
    "alpha.median": "choice ~ bandit(outcome) + pool(subjID)",
    "alpha.value": "choice ~ bandit(outcome) + pool(subjID)",
}
OF_CATEGORIES = ("cumulative", "adjacent", "sequential", "categorical")


def spellings():
    """Code in our column, and in theirs where ours says that it is the same."""
    found = []
    for line in PAGE.read_text(encoding="utf-8").splitlines():
        if len(cells := re.split(r"(?<!\\)\|", line)) == 4:
            _, theirs, ours, _ = cells
            text = theirs + ours if ours.strip().startswith("The same") else ours
            found += [each.replace(r"\|", "|") for each in re.findall("`([^`]+)`", text)]
    return [each for each in dict.fromkeys(found) if not each.isidentifier()]


def table_for(program):
    """Every column that the page names, with responses that suit the program's family."""
    rng, rows = np.random.default_rng(0), np.arange(120)
    numbers = ["x", "z", "age", "x1", "x2", "outcome"]
    columns = {name: rng.normal(size=120) for name in numbers}
    columns |= {name: rng.uniform(1, 2, 120) for name in ("y", "w", "w1", "w2", "s")}
    columns |= {name: rng.integers(1, 5, 120) for name in ("g1", "g2", "hits", "time")}
    columns |= {name: rng.integers(2, size=120) for name in ("c", "status", "gain", "loss")}
    columns |= {"how": rng.choice(["none", "right"], 120)}
    columns |= {"g": rows % 6, "arm": rows % 2, "n": 5, "choice": rng.integers(1, 3, 120)}
    columns |= {"subjID": rows // 10, "group": np.where(rows < 60, "case", "control")}
    columns |= {"a": rng.choice(["ctrl", "drug"], 120), "b": rng.choice(["p", "q"], 120)}
    if "=~" in program:
        trait = rng.normal(size=120)
        is_binary = re.search("rasch|twopl|threepl", program)
        cuts = [0] if is_binary else [-1, 0, 1]
        columns |= {x: np.digitize(trait + rng.normal(size=120), cuts) for x in ITEMS}
    else:
        columns["t"] = rng.uniform(1, 2, 120)
    if "~~" in program:
        columns |= {name: rng.normal(size=120) for name in "ab"}
    if re.search("poisson|negbinomial|hurdle|" + "|".join(OF_CATEGORIES), program):
        columns["y"] = rng.integers(4, size=120)
    if "bernoulli" in program:
        columns["y"] = rng.choice(["no", "yes"], 120)
    if re.search(r"(mo|C)\(x\)", program):
        columns["x"] = rng.integers(4, size=120)
    if "by = g" in program:
        columns["g"] = columns["a"]
    return pd.DataFrame(columns)


def built(program):
    return fb.Model(program, table_for(program))


def check_call(text):
    """Python: the function exists, and takes these arguments."""
    node = ast.parse(text, mode="eval").body
    named = node.func if isinstance(node, ast.Call) else node
    function = getattr({"fb": fb, "fit": fb.Fit}[named.value.id], named.attr)
    arguments = [*[None] * (named.value.id == "fit"), *getattr(node, "args", ())]
    keywords = {each.arg: None for each in getattr(node, "keywords", ())}
    assert inspect.signature(function).bind_partial(*arguments, **keywords) is not None


@pytest.mark.parametrize("text", spellings())
def test_our_spelling_works(text):
    if text.startswith(("fb.", "fit.")):
        check_call(text)
    elif text in LABELS:
        assert built(LABELS[text]).graph.all_labels.find(text)
    elif re.match(r"\w+=", text):
        assert split_options(dict.fromkeys(re.findall(r"(\w+)=", text)))[1]
    else:
        form = next((x for pattern, x in COMPLETIONS.items() if re.match(pattern, text)), "y ~ {}")
        program = ADDITIONS.get(text) or form.format(text.replace("...", "i1..i9"))
        assert built(program).code()


def test_the_page_is_read():
    assert {"a/b", "(x || g)", "fit.loo", "y ~ x; sigma ~ x", "se(s)"} <= set(spellings())
