import copy
import errno
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import saved_fits
import xarray as xr
from invented import invented

import formulaic_bayes as fb
from formulaic_bayes.graph.priors import default
from formulaic_bayes.storage import netcdf
from formulaic_bayes.terms.builder import Builder

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
FILES = sorted(saved_fits.FOLDER.parent.glob("format*/*.nc"))
REGRESSION = saved_fits.FOLDER.with_name("format1") / "regression.nc"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.fixture
def fit(table):
    return invented("y ~ x", table.assign(patient="Ann Example"))


def rewritten(source, path, change):
    """A copy of a saved fit, as another release might have written it."""
    with source.open("rb") as file:
        contents = netcdf.decode(file, "")
    change(contents.manifest)
    path.write_bytes(netcdf.encode(contents))
    return path


def test_every_kind_has_its_file():
    assert {kind.__name__ for kind in saved_fits.KINDS} <= {
        x.stem for x in saved_fits.FOLDER.iterdir()
    }


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_fits_saved_by_earlier_releases_open_whole(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    found = saved_fits.outputs(fb.load(file))
    if file.stem == "two_traits":  # Its likelihood is a Monte Carlo integral.
        assert found["log likelihood"] == pytest.approx(expected.pop("log likelihood"), abs=0.03)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-7, abs=1e-9)


def test_a_loaded_fit_answers_alike_in_another_process(therapy, path):
    therapy.save(path)
    questions = (
        "[str(fit), str(fit.model), fit.loo().elpd, fit.effect('treat').to_csv(), fit.versions,"
        "float(fit.predict(kind='response').sum()), fit.where('sigma < 1').share]"
    )
    script = f"import sys, formulaic_bayes as fb; fit = fb.load(sys.argv[1]); print({questions})"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == f"{eval(questions, {'fit': therapy})}\n", done.stderr


def test_a_loaded_learner_traces_and_replays():
    fit = fb.load(saved_fits.FOLDER / "pooled_bandit.nc")
    assert len(fit.states()) == 90
    assert len(fit.simulate(fb.drifting_schedule(trials=15, seed=1), seed=1)) == 90
    assert len(fit.contrast("alpha", by="group"))


def test_odd_names_and_levels_survive(table, path):
    names = {"y": ".y", "x": "a/b", "z": "âge", "won": "sigma", "count": "Intercept", "c": "prior"}
    levels = pd.Categorical(table.b.map({"p": "?", "q": "a, b"}), ["a, b", "none", "?"], True)
    table = table.assign(b=levels).rename(columns=names).set_index(["arm", "a"])
    fit = invented(".y ~ `a/b` + âge + `sigma` + `Intercept` + `prior` + b", table)
    fit.save(path, columns="all")
    loaded = fb.load(path)
    pd.testing.assert_frame_equal(loaded.model.bound.whole_table.frame, table)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert {"âge", "b[?]"} <= set(loaded.summary().index)
    xr.testing.assert_identical(loaded.predict(table), fit.predict())
    with xr.open_dataset(path, engine="h5netcdf") as plain:
        assert plain.attrs["format_version"] == 2
        assert all(name.isidentifier() and name.isascii() for name in plain.variables)


def test_unused_columns_stay_out_unless_asked_for(fit, path, table):
    fit.save(path)
    with path.open("rb") as file:
        assert "patient" not in json.dumps(netcdf.decode(file, "").manifest)
    loaded = fb.load(path)
    assert list(loaded.model.bound.whole_table.frame) == ["y", "x"]
    for ask in (lambda: loaded.waic(by="g"), lambda: loaded.update(". ~ . + z")):
        with pytest.raises(fb.DataError, match=r"(?s)only those that its model uses.*data=table"):
            ask()
    assert fb.load(path, data=table).waic(by="g").elpd == fit.waic(by="g").elpd
    with pytest.raises(fb.FileError, match="Give the `data` that it was fitted with"):
        fb.load(path, data=table.assign(x=table.z))
    fit.save(path, columns=["g"])
    assert list(fb.load(path).model.bound.whole_table.frame) == ["y", "x", "g"]
    with pytest.raises(fb.DataError, match="Did you mean `patient`"):
        fit.save(path, columns="patients")


def test_ranges_and_side_tables_keep_what_the_formula_reads(table, path):
    steps = pd.DataFrame({"id": range(1, 11), "Rank": range(10, 0, -1), "leader": "Ann"})
    tables = {"steps": steps, "spare": steps}
    fit = invented("y ~ x..a + (1 | gr(g, var=1, levels=steps, order=rank))", table, tables=tables)
    fit.save(path)
    whole = fb.load(path).model.bound.whole_table
    assert list(whole.frame) == ["y", "x", "z", "a", "g"]
    assert {name: list(each.frame) for name, each in whole.tables.items()} == {
        "steps": ["id", "Rank"]
    }


def test_functions_are_given_again_and_checked(table, path):
    fit = invented("y ~ bend(x)", table, functions={"bend": np.tanh, "spare": np.cos})
    fit.save(path)
    with pytest.raises(fb.UsageError, match=r"calls bend, and"):
        fb.load(path)
    with pytest.raises(fb.FileError, match=r"(?s)another likelihood.*`functions`"):
        fb.load(path, functions={"bend": np.sin})
    assert fb.load(path, functions={"bend": np.tanh}).predict().equals(fit.predict())
    assert pickle.loads(pickle.dumps(fit)).predict().equals(fit.predict())


def test_copies_keep_every_column_and_any_condition(table):
    fit = invented("y ~ x", table, draws=40).where("x > 0.4")
    for twin in (copy.copy(fit), copy.deepcopy(fit), pickle.loads(pickle.dumps(fit))):
        assert (str(twin), twin.share) == (str(fit), fit.share)
        pd.testing.assert_frame_equal(twin.model.bound.whole_table.frame, table)


def test_saved_priors_outlive_a_change_of_defaults(monkeypatch):
    before, parameter = fb.load(REGRESSION).model, Builder.parameter

    def with_another_default(builder, labels, priors, *rest, **named):
        return parameter(builder, labels, default("cauchy", 0, 7), *rest, **named)

    monkeypatch.setattr(Builder, "parameter", with_another_default)
    assert "cauchy(0, 7)" in str(fb.Model(before.formula, before.bound.table.frame))
    after = fb.load(REGRESSION).model
    assert (str(after), after.code()) == (str(before), before.code())


def test_draws_follow_their_labels_and_derived_ones_are_made_again(path):
    def change(manifest):
        manifest["values"] = [
            x for x in manifest["values"] if x["node"] != "g.cor" or "priors" in x
        ]
        for each in manifest["values"]:
            each["node"] = f"old {each['node']}"

    pd.testing.assert_frame_equal(
        fb.load(rewritten(REGRESSION, path, change)).summary(), fb.load(REGRESSION).summary()
    )


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("y ~ ", "y ~ offset(x) + ", "another likelihood"),
        ("poly(z, 2)", "poly(z, 3)", "nothing labelled"),
        ("(x | g)", "(x | g) + (1 | dose)", "no draws"),
        ("scale(x)", "gone(x)", "gone"),
    ],
)
def test_draws_are_never_paired_with_another_model(old, new, reason, path):
    def change(manifest):
        manifest["formula"] = manifest["formula"].replace(old, new)

    with pytest.raises(fb.FileError, match=f"not the one that was fitted.*{reason}"):
        fb.load(rewritten(REGRESSION, path, change))


def test_a_change_in_the_unknowns_density_is_noticed(path):
    def change(manifest):
        next(x for x in manifest["values"] if x["node"] == "sigma")["priors"][0]["arguments"] = [2]

    with pytest.raises(fb.FileError, match="another distribution"):
        fb.load(rewritten(REGRESSION, path, change))


def test_the_versions_are_those_that_made_the_draws(fit, path):
    fb.Fit(fit.model, replace(fit.sampled, versions={"formulaic_bayes": "0.0.1"})).save(path)
    fb.load(path).save(path)
    assert fb.load(path).versions == {"formulaic_bayes": "0.0.1"}


def test_other_files_are_refused(path, monkeypatch, fit):
    for absent in (path, path.parent):
        with pytest.raises(fb.FileError, match="cannot be opened"):
            fb.load(absent)
    for content in (b"", b"y,x\n1,2\n", pickle.dumps({})):
        path.write_bytes(content)
        with pytest.raises(fb.FileError, match="is not a saved fit"):
            fb.load(path)
    fit.idata["posterior"].to_netcdf(path, engine="h5netcdf")
    with pytest.raises(fb.FileError, match="is not a saved fit"):
        fb.load(path)
    fit.save(path)
    with h5netcdf.File(path, "a") as file:
        file.attrs["format_version"] = netcdf.VERSION + 1
    with pytest.raises(fb.FileError, match="Upgrade"):
        fb.load(path)


def test_damage_is_noticed(path):
    whole = REGRESSION.read_bytes()
    at = whole.index(fb.load(REGRESSION).draws("sigma").values.tobytes()) + 9
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content in (whole[:9], whole[:2000], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(fb.FileError, match="damaged or incomplete"):
            fb.load(path)


def test_a_failed_save_loses_nothing(fit, path, monkeypatch):
    with pytest.raises(fb.FileError, match="no folder"):
        fit.save(path.parent / "absent" / "fit.nc")
    with pytest.raises(fb.FileError, match="is a folder"):
        fit.save(path.parent)
    data = path.with_name("data.csv")
    data.write_text("y,x\n")
    with pytest.raises(fb.FileError, match="exists, and is not a saved fit"):
        fit.save(data)
    path.write_bytes(b"earlier")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fb.FileError, match="No space left"):
        fit.save(path)
    assert (path.read_bytes(), data.read_text()) == (b"earlier", "y,x\n")
    assert set(path.parent.iterdir()) == {path, data}


def test_saving_again_keeps_a_files_links_and_privacy(fit, path):
    path.touch(0o600)
    link = path.with_name("latest.nc")
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert str(fb.load(path)) == str(fit)
