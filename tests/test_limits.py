import json
import os
import subprocess
import sys
from pathlib import Path

from formulaic_bayes import limits

TESTS = Path(__file__).parent


def test_each_limit_refuses_under_a_cap_on_memory_and_time():
    # Each thread of the linear algebra library reserves memory of its own.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, TESTS / "support" / "oversized.py"]
    causes = json.loads(subprocess.check_output(command, env=environment))
    assert len(causes) > 30
    assert not {what: cause for what, cause in causes.items() if what not in cause}


def test_the_manual_has_every_limit():
    page = (TESTS.parent / "docs" / "limits.md").read_text(encoding="utf-8")
    sizes = [size for name, size in vars(limits).items() if name.isupper() and type(size) is int]
    stated = [word.strip(";,") for word in page.split()]
    assert not [size for size in sizes if stated.count(f"{size:,}") < sizes.count(size)]
