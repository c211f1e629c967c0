"""A cache that cannot be used, or that others are using, costs no more than a compilation."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from formulaic_bayes.backend import cache, compiling


def doubled(identity, built):
    def build():
        built.append(identity)
        return (lambda x: 2 * x), (np.ones(2),), None

    program, _ = compiling.compiled(str(identity), np.ones(2), build)
    with compiling.precision():
        return program(np.arange(2.0)).tolist()


@pytest.mark.parametrize("fault", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_disk(tmp_path, monkeypatch, fault):
    def refuse(*_, **__):
        raise OSError(fault, os.strerror(fault))

    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(Path, "write_bytes", refuse)
    monkeypatch.setattr(cache.FileLock, "acquire", refuse)
    assert doubled(tmp_path, []) == [0, 2]
    assert not list((tmp_path / "programs").iterdir())


def test_a_file_in_the_folders_place(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("mine")
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path / "notes"))
    assert doubled(tmp_path, []) == [0, 2]
    assert (tmp_path / "notes").read_text() == "mine"


def test_threads_compile_a_program_once(tmp_path):
    built = []
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: doubled(tmp_path, built), range(4))) == [[0, 2]] * 4
    assert len(built) == 1


@pytest.mark.slow
def test_two_processes_fit_at_once_from_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    trial = Path(__file__).parents[1] / "examples" / "therapy.csv"
    command = [sys.executable, "-m", "formulaic_bayes", "fit", "drinks ~ treat", trial, "--seed=1"]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(subprocess.check_output, [command] * 2)
    assert first == second == subprocess.check_output(command)
    assert {path.suffix for path in (tmp_path / "programs").iterdir()} == {".program"}


def test_a_cached_fit_and_its_summary_leave_slow_imports_alone():
    script = (
        "import sys, formulaic_bayes as fb\n"
        "print(fb.fit('drinks ~ baseline', fb.rolling_groups(seed=1), seed=1), file=sys.stderr)\n"
        "print({'numpyro', 'xarray', 'arviz_stats', 'scipy.stats'} & sys.modules.keys())"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
