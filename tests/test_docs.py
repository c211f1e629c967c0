"""The manual's Python runs as written."""

import re
import runpy
from pathlib import Path

import pytest

import formulaic_bayes as fb

ROOT = Path(__file__).parents[1]
SLOW = {"rolling-groups.md", "learning.md", "items.md", "studies.md", "comparison.md", "plots.md"}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.name in SLOW))
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "import formulaic_bayes" in path.read_text(encoding="utf-8")
]


@pytest.mark.filterwarnings("ignore:(?s).*cannot be trusted for")
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_gives_healthy_fits(page):
    names = {}
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text(encoding="utf-8"))), names)
    found = [*names.values(), *names.get("fits", {}).values()]
    fits = [each for each in found if isinstance(each, fb.Fit) and each.share == 1]
    assert fits
    assert all(fit.verdict.healthy for fit in fits)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*cannot be trusted for")
def test_the_rolling_groups_example_covers_the_true_effects(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["example", str(tmp_path)])
    summary = runpy.run_path(str(ROOT / "examples" / "rolling_groups.py"))["fit"].summary("*.treat")
    assert ((summary["lower"] < [0.2, 0.5]) & (summary["upper"] > [0.2, 0.5])).all()
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.slow
def test_the_quality_of_life_example_prefers_the_true_model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    ranking = runpy.run_path(str(ROOT / "examples" / "quality_of_life.py"))["ranking"]
    assert list(ranking.index) == ["skewed", "with vas", "partial credit"]
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_every_public_name_loads():
    import formulaic_bayes as fb

    assert [name for name in fb.__all__ if getattr(fb, name) is None] == []
