"""A study gives the same results on any executor, and survives being killed."""

import contextlib
import importlib
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_parts import t_test, two_arms

import formulaic_bayes as fb
from formulaic_bayes.codegen import compiling
from formulaic_bayes.studies.fingerprint import fingerprint
from formulaic_bayes.studies.serialization import packed, unpacked

GRID = {"effect": [0, 1]}
SCRIPT = """
import os, signal, sys
import formulaic_bayes as fb
from study_parts import t_test, two_arms

def estimate(table, seed):
    with open("calls", "a") as calls:
        print(seed, file=calls)
    if os.environ["STOP"] == "yes" and len(open("calls").readlines()) > 9:
        os.killpg(0, signal.SIGKILL)
    return t_test(table, seed)

print("started", flush=True)
study = fb.study(lambda seed, effect: two_arms(seed, 10, effect), estimate, grid={"effect": [0, 1]},
                 replications=10, seed=1, path="study.jsonl", workers=int(sys.argv[1]))
study.table.to_pickle("table.pickle")
"""


def run(**options):
    given = {"generator": two_arms, "models": t_test, "grid": GRID, "replications": 10}
    return fb.study(**given | {"seed": 1, "workers": 1} | options)


def tasks_in(path):
    return [tuple(json.loads(line)["task"]) for line in path.read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def alone():
    return run().table


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")
def test_a_plain_script_killed_with_its_workers_resumes_with_nothing_repeated(alone, tmp_path):
    def launch(workers, stop, hash_seed):
        (tmp_path / "script.py").write_text("\n" * hash_seed + SCRIPT)
        tests = Path(__file__).parents[1]
        paths = os.pathsep.join(map(str, (tests / "support", tests.parent)))
        return subprocess.run(
            [sys.executable, "script.py", workers],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths, "STOP": stop, "PYTHONHASHSEED": str(hash_seed)},
            capture_output=True,
            text=True,
            timeout=200,
            start_new_session=True,  # So that the script kills only itself and its workers.
        )

    killed = launch("2", "yes", 1)
    assert (killed.returncode, killed.stdout) == (-signal.SIGKILL, "started\n")
    kept = len(tasks_in(tmp_path / "study.jsonl"))
    assert 0 < kept < 10
    (tmp_path / "calls").unlink()
    resumed = launch("1", "no", 2)
    assert resumed.returncode == 0, resumed.stderr
    assert len((tmp_path / "calls").read_text().split()) == 20 - kept
    assert sorted(tasks_in(tmp_path / "study.jsonl")) == list(np.ndindex(10, 2))
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "table.pickle"), alone)


def test_the_standard_executors_carry_lambdas_and_change_nothing(alone):
    spawn = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, spawn)):
        with executor:
            study = run(executor=executor, workers=None, models=lambda table, _: t_test(table, 0))
        pd.testing.assert_frame_equal(study.table, alone)


def test_a_dask_cluster_finishes_after_a_worker_is_killed(alone, tmp_path):
    distributed = pytest.importorskip("distributed")
    calls, victim = tmp_path / "calls", tmp_path / "victim"

    def estimate(table, seed):
        with calls.open("a") as file:
            print(seed, file=file)
        if len(calls.read_text().split()) > 8 and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return t_test(table, seed)

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        servers = client.run(lambda dask_worker: dask_worker.http_server.address)
        assert {cluster.scheduler.http_server.address, *servers.values()} == {"127.0.0.1"}
        study = run(executor=client, workers=None, models=estimate, path=tmp_path / "study.jsonl")
    assert int(victim.read_text()) in before
    assert sorted(tasks_in(tmp_path / "study.jsonl")) == list(np.ndindex(10, 2))
    pd.testing.assert_frame_equal(study.table, alone)


def test_a_torn_line_is_redone_and_a_study_can_be_extended(alone, tmp_path):
    path = tmp_path / "results" / "study.jsonl"
    run(replications=4, path=path)
    path.write_bytes(path.read_bytes()[:-30])
    pd.testing.assert_frame_equal(run(path=path, seed=None).table, alone)
    whole = path.read_bytes()
    assert len(whole.splitlines()) == 1 + 20 + 1
    assert len(run(path=path, replications=3).fits) == 6
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"seed": 2}, "seed"),
        ({"grid": {"effect": [0, 2]}}, "grid"),
        ({"generator": lambda seed, effect: two_arms(seed, 11, effect)}, "generator"),
        ({"models": lambda table, seed: t_test(table, seed) * 2}, "models"),
        ({"truth": {"treat": 1}}, "truth"),
        ({"prob": 0.9}, "measure"),
        ({"draws": 10}, "options"),
    ],
)
def test_another_design_is_refused(changes, part, tmp_path):
    path = tmp_path / "study.jsonl"
    run(replications=1, path=path)
    before = path.read_bytes()
    with pytest.raises(fb.UsageError, match=f"differs in its {part}\\."):
        run(path=path, **changes)
    assert path.read_bytes() == before


def test_a_file_of_the_users_is_left_alone(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("x,y\n1,2")
    with pytest.raises(fb.UsageError, match="does not hold a study"):
        run(path=path)
    assert path.read_text() == "x,y\n1,2"


def test_an_interrupted_study_with_no_path_says_how_to_resume(alone, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("INTERRUPT", "yes")

    def estimate(table, seed):
        if os.getenv("INTERRUPT") and len(next(tmp_path.iterdir()).read_text().splitlines()) > 5:
            raise KeyboardInterrupt
        return t_test(table, seed)

    with pytest.raises(KeyboardInterrupt) as caught:
        run(models=estimate)
    (path,) = tmp_path.iterdir()
    assert repr(str(path)) in caught.value.__notes__[0]
    monkeypatch.delenv("INTERRUPT")
    pd.testing.assert_frame_equal(run(models=estimate, path=path).table, alone)
    run()
    assert list(tmp_path.iterdir()) == [path]


def test_a_fingerprint_sees_what_a_function_reads_and_not_where_it_was_written(table):
    def of(source, **names):
        exec(source, names)
        return fingerprint(names["f"])

    source = "def g(k): return g(k - 1) if k else size\nf = lambda seed: g(seed) + 1"
    assert of(source, size=3) == of(f"# A note.\n\n{source}", size=3, unused=1)
    law = stats.beta(3, 12)
    before = fingerprint(law)
    law.rvs()
    assert before == fingerprint(law) != fingerprint(stats.beta(3, 11))
    model = fb.Model("y ~ x", table)
    others = [4, table, table.assign(y=0.5), model, model.update(". ~ . + z"), threading.Lock()]
    prints = [of(source, size=each) for each in (3, *others)] + [of(source + "0", size=3)]
    assert len(set(prints)) == len(prints)


def test_models_and_fits_travel_as_plain_data(therapy):
    blueprint = fb.Blueprint("y ~ poisson() + x", pd.DataFrame({"x": range(9)}))
    model, fit = unpacked(packed(lambda: (blueprint, therapy)))()
    assert (type(model), str(model)) == (fb.Blueprint, str(blueprint))
    assert fingerprint(fit) == fingerprint(therapy)
    pd.testing.assert_frame_equal(fit.summary(), therapy.summary())
    with pytest.raises(fb.UsageError, match="workers=1"):
        packed(threading.Lock())


def test_workers_that_want_one_program_compile_it_once(monkeypatch, tmp_path):
    monkeypatch.setenv("FORMULAIC_BAYES_CACHE", str(tmp_path))
    builds = []

    def build():
        builds.append(time.sleep(0.2))
        return (lambda x: x + 1), (np.zeros(2),), None

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: compiling.compiled(str(tmp_path), np.zeros(2), build), range(3)))
    assert len(builds) == 1
    assert [path.suffix for path in (tmp_path / "programs").iterdir()] == [".program"]


@pytest.mark.parametrize(
    "source",
    [
        "class D: effect = SIZE\nf = lambda: D.effect",
        "class B: effect = SIZE\nclass D(B): pass\nd = D()\nf = lambda: d.effect",
        "class D:\n @staticmethod\n def effect(): return SIZE\nf = D.effect, D",
        "class D:\n @staticmethod\n def effect(): return SIZE\nf = lambda: D.effect()",
        "class D:\n @classmethod\n def effect(cls): return SIZE\nf = D()",
        "class D:\n @property\n def effect(self): return SIZE\nf = D()",
        "class D:\n @functools.cached_property\n def effect(self): return SIZE\nf = D()",
        "class D:\n class Inner: effect = SIZE\nf = D",
        "@dataclasses.dataclass(slots=True)\nclass D: effect: float\nf = D(SIZE)",
        "@dataclasses.dataclass\nclass D: effect: float = SIZE\nf = D",
        "class D(typing.NamedTuple):\n n: int\n def effect(self): return SIZE\nf = D(1)",
        "class D(dict): effect = SIZE\nf = D()",
        "class D(enum.Enum): EFFECT = SIZE\nf = D.EFFECT",
        "def f(): return f.effect\nf.effect = SIZE",
        "@functools.cache\ndef g(): return SIZE\nf = lambda: g()",
        "@contextlib.contextmanager\ndef f(): yield SIZE",
        "@functools.singledispatch\ndef f(x): return SIZE",
        "f = collections.deque([lambda: SIZE])",
        "f = np.vectorize(lambda x: SIZE)",
        "effect = SIZE\ndef f():\n class D: own = effect",
        "f = {'a': lambda: SIZE, 'b': lambda: 3 - SIZE}",
        "f = pd.DataFrame({'x': [1]})\nf.attrs['parameters'] = {'x': SIZE}",
    ],
)
def test_a_fingerprint_sees_a_setting_wherever_it_is_kept(source):
    def of(size, lines=""):
        names = {"__name__": __name__, "np": np, "pd": pd}
        libraries = "import collections, contextlib, dataclasses, enum, functools, typing"
        exec(f"{libraries}\n{lines}{source.replace('SIZE', size)}", names)
        before = fingerprint(names["f"])
        with contextlib.suppress(fb.UsageError):
            packed(names["f"])
        assert fingerprint(names["f"]) == before
        return before

    assert of("1") == of("1", "# A note.\n\n") != of("2")


@pytest.fixture
def design(tmp_path, monkeypatch):
    """A module of the user's, which other processes can import."""
    (tmp_path / "trial_design.py").write_text(
        "from study_parts import two_arms\n"
        "class Design: effect = 0\n"
        "def generate(seed): return two_arms(seed, effect=Design.effect)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("trial_design")
    del sys.modules["trial_design"]


def test_a_setting_changed_in_a_module_stops_a_resumption(design, tmp_path):
    def estimate(table, seed):
        import trial_design

        return t_test(table, seed) - trial_design.Design.effect

    options = {"models": estimate, "path": tmp_path / "study.jsonl"}
    run(replications=1, **options)
    design.Design.effect = 1
    with pytest.raises(fb.UsageError, match="differs in its models"):
        run(**options)


def test_a_generator_that_reads_a_changed_file_is_not_resumed(tmp_path):
    def generate(seed, effect):
        return two_arms(seed, effect=effect * float((tmp_path / "size").read_text()))

    (tmp_path / "size").write_text("1")
    for replications in (1, 2):
        run(generator=generate, path=tmp_path / "study.jsonl", replications=replications)
    (tmp_path / "size").write_text("2")
    with pytest.raises(fb.UsageError, match="differs in its simulated tables"):
        run(generator=generate, path=tmp_path / "study.jsonl")


def test_a_study_begun_by_another_release_is_not_resumed(tmp_path):
    path = tmp_path / "study.jsonl"
    run(replications=1, path=path)
    path.write_text(re.sub('"release": "[^"]+"', '"release": "0.1.0"', path.read_text()))
    with pytest.raises(fb.UsageError, match=r"begun with release 0\.1\.0"):
        run(path=path)


def test_threads_leave_the_users_classes_as_they_were(design):
    class Arms:
        def __call__(self, seed):
            return two_arms(seed, effect=effect)

    for effect in (0, 1):
        with ThreadPoolExecutor(2) as executor:
            study = run(generator=Arms(), grid=None, executor=executor, replications=2)
        assert (study.table["truth"] == effect).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forking_pool_runs_the_design_as_it_stands_and_shares_a_gpu(design, monkeypatch):
    def estimate(table, seed):
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        assert os.environ["PREPARED"] == "yes"
        return t_test(table, seed) * float(jax.jit(jax.numpy.cos)(0.0))

    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    jax.jit(jax.numpy.sin)(0.0)
    design.Design.effect = 5
    prepare = lambda value: os.environ.update(PREPARED=value)  # noqa: E731
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), prepare, ("yes",)) as pool:
        study = run(generator=design.generate, models=estimate, grid=None, executor=pool)
    pd.testing.assert_frame_equal(
        study.table, run(generator=partial(two_arms, effect=5), grid=None).table
    )


def test_a_module_that_cannot_be_copied_travels_by_name(design):
    design.Design.lock = threading.Lock()
    assert unpacked(packed(design.generate)) is design.generate
