"""A cache that cannot be used, or that others are using, costs no more than a compilation."""

import errno
import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from formulaic_bayes.codegen import cache, compiling
from formulaic_bayes.inference import workers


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
    trial = Path(__file__).parents[2] / "examples" / "therapy.csv"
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


PROGRAM = """
import jax, numpy as np
from formulaic_bayes.codegen import compiling
from formulaic_bayes.inference import workers

def run(name):
    def build():
        print("built")
        return (lambda x: jax.numpy.sin(x).cumsum()), (np.ones(3),), None

    with compiling.precision():
        found = compiling.compiled(name, np.ones(3), build)[0](np.ones(3))
    np.testing.assert_allclose(found, np.sin(1) * np.arange(1, 4))
    return found.device.id
"""


def printed(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr


def test_a_program_that_jaxs_own_cache_holds_is_stored_whole(tmp_path):
    settings = {
        cache.FOLDER_VARIABLE: str(tmp_path),
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    runs = [printed(f"{PROGRAM}run({name!r})", **settings)[0] for name in "abb"]
    assert runs == [["built"], ["built"], []]


@pytest.mark.slow
def test_a_program_is_for_one_device_and_one_set_of_flags(tmp_path):
    script = PROGRAM + (
        "for device in jax.devices():\n"
        "    with jax.default_device(device), workers.Workers(1, 1, False) as team:\n"
        "        compiling._recent.clear()\n"
        "        print(team.result(team.in_background(lambda: run('a'))))\n"
        "        compiling._recent.clear()\n"
        "        print(run('a'))"
    )
    for flags in ("", " --xla_cpu_enable_fast_min_max=true"):
        settings = {"XLA_FLAGS": f"--xla_force_host_platform_device_count=2{flags}"}
        found, _ = printed(script, **settings, **{cache.FOLDER_VARIABLE: str(tmp_path)})
        assert found == ["built", "0", "0", "built", "1", "1"]


def test_random_numbers_do_not_depend_on_what_was_compiled_before(tmp_path):
    def draw(seed):
        return jax.random.normal(jax.random.key(seed), (3,))

    def compiled(name):
        program, _ = compiling.compiled((tmp_path, name), (), lambda: (draw, (1,), None))
        with compiling.precision():
            return program(1).tolist()

    usual = compiled("first")
    with jax.threefry_partitionable(False), jax.default_prng_impl("rbg"):
        assert compiled("second") == usual
    jax.config.update("jax_random_seed_offset", 5)
    try:
        with compiling.precision():
            assert compiled("first") == pytest.approx(draw(1).tolist()) != usual
    finally:
        jax.config.update("jax_random_seed_offset", 0)


def test_only_programs_that_are_used_again_stay_in_memory(tmp_path):
    def program(name):
        build = lambda: ((lambda x: x + 1), (1.0,), None)  # noqa: E731
        return weakref.ref(compiling.compiled((tmp_path, name), (), build)[0])

    kept = [program("again"), program("again")]
    once = [program(number) for number in range(12)]
    gc.collect()
    assert kept[0]() is kept[1]() is not None
    assert [each() is not None for each in once] == [False] * 6 + [True] * 6


def test_cores_are_counted_within_a_containers_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert workers.usable_cores() == 1


def test_a_notebook_with_no_widgets_shows_a_bar_and_no_warning():
    script = (
        "import sys, types\n"
        "shell = types.SimpleNamespace(get_ipython=object)\n"
        "sys.modules |= {'ipykernel.zmqshell': shell, 'IPython': shell, 'ipywidgets': None}\n"
        "from formulaic_bayes import Model\n"
        "from formulaic_bayes.codegen import evaluate\n"
        "from formulaic_bayes.inference import workers\n"
        "workers.Workers(1, 1, None)"
    )
    _, shown = printed(script)
    assert "compiling" in shown
    assert "Warning" not in shown
