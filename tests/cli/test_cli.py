import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import saved_fits

import formulaic_bayes as fb
from formulaic_bayes.cli import main

TRIAL = str(Path(__file__).parents[2] / "examples" / "therapy.csv")
FORMULA = "drinks ~ hurdle(probit, lognormal) + treat + mm(sessions, var=2)"


def test_the_readmes_model_fits(capsys):
    assert main(["fit", FORMULA, TRIAL, "--seed", "1"]) == 0
    printed = capsys.readouterr().out
    assert "200 rows used" in printed
    assert "sessions.ar[2, amount.Intercept, any.Intercept]" in printed
    assert "The fit is healthy" in printed


def test_an_unhealthy_fit_has_its_own_exit_status(capsys):
    assert main(["fit", "drinks ~ treat", TRIAL, "--draws", "20"]) == 3
    assert "Do not trust" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "50 steps from 1 to 50"),
        (["--graph"], "likelihood drinks"),
        (["--code"], "def model(data):"),
    ],
)
def test_show_reads_a_formula_file(flags, expected, tmp_path, capsys):
    path = tmp_path / "model~1.txt"
    path.write_text(f"# The trial\n{FORMULA}\n", encoding="utf-8-sig")
    assert main(["show", str(path), TRIAL, *flags]) == 0
    assert expected in capsys.readouterr().out


def test_further_tables_are_named_on_the_command_line(tmp_path, capsys):
    (tmp_path / "visits.csv").write_text("client,session\n1,1\n1,2\n2,3\n")
    formula = "drinks ~ mm(session, table=visits, on=client)"
    assert main(["show", formula, TRIAL, "--table", f"visits={tmp_path / 'visits.csv'}"]) == 0
    assert "3 levels; 198 rows with no members" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("formula", "data", "expected"),
    [
        ("drinks ~ treat +", TRIAL, "  drinks ~ treat +\n                 ^"),
        ("drinks ~ treet", TRIAL, "Did you mean `treat`?"),
        ("drinks ~ gamma()", TRIAL, "line "),
        ("drinks ~ treat", "absent.csv", "absent.csv"),
        ("absent.txt", TRIAL, "cannot be read as a file"),
    ],
)
def test_a_mistake_is_a_message_and_not_a_traceback(formula, data, expected, capsys):
    assert main(["fit", formula, data]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ")
    assert expected in printed.err
    assert not printed.out


def test_ctrl_c_stops_the_sampler():
    script = (
        "import sys; from formulaic_bayes import cli;"
        "from formulaic_bayes.inference.workers import Workers;"
        "Workers.count = lambda *_: print(flush=True); cli.main(sys.argv[1:])"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "fit",
        "drinks ~ treat",
        TRIAL,
        "--warmup",
        "100000000",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == "interrupted\n"
    assert process.returncode == 130


@pytest.fixture
def folder(tmp_path, monkeypatch, table):
    """A working folder with a table and a saved fit of it."""
    monkeypatch.chdir(tmp_path)
    table.assign(a=table.a.replace({"mid": "=1+1"})).to_csv("table.csv", index=False)
    command = "fit y~x+a table.csv --method laplace --seed 1 --save fit.nc --columns g -o first.csv"
    assert main(command.split()) == 0
    return tmp_path


def printed_table(capsys, command, status=0):
    capsys.readouterr()
    assert main(command.split()) == status
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_a_saved_fit_is_shown_and_summarised_in_every_format(folder, capsys):
    fit = fb.load("fit.nc")
    assert fit.predict().equals(fb.fit("y~x+a", "table.csv", method="laplace", seed=1).predict())
    for command, expected in {"summary": fit, "show": fit.model}.items():
        capsys.readouterr()
        assert main([command, "fit.nc"]) == 0
        assert capsys.readouterr().out == f"{expected}\n"
    table = printed_table(capsys, "summary fit.nc --format csv")
    assert table.equals(pd.read_csv("first.csv"))
    assert list(table["mean"]) == list(fit.summary()["mean"])
    assert table["approximate"].all()
    assert main(["summary", "fit.nc", "--label=x", "--prob=0.5", "--extra", "-o", "x.json"]) == 0
    assert "approximate" in capsys.readouterr().err
    written = json.loads(Path("x.json").read_text(), parse_constant=pytest.fail)
    (row,) = written["rows"]
    assert (written["method"], written["healthy"], row["r_hat"]) == ("laplace", True, None)
    assert [row["lower"], row["median"]] == list(np.quantile(fit.draws("x"), [0.25, 0.5]))


def test_predictions_line_up_with_the_new_rows(folder, capsys):
    Path("new.csv").write_text("mean,x,a\nfirst,1,lo\nsecond,,lo\nthird,2,top\n")
    table = printed_table(capsys, "predict fit.nc new.csv --keep mean --kind response --seed 2")
    with pytest.warns(fb.DataWarning):
        expected = fb.load("fit.nc").predict_summary("new.csv", "response", seed=2)
    assert list(table["row"]) == [1, 2, 3]
    assert list(table["data.mean"]) == ["first", "second", "third"]
    pd.testing.assert_frame_equal(table[list(expected)], expected.reindex(range(3)))


def test_fitted_rows_keep_their_numbers(capsys):
    table = printed_table(capsys, f"predict {saved_fits.FOLDER / 'regression.nc'}", status=3)
    assert (len(table), list(table["row"][table["mean"].isna()])) == (40, [4])


def test_a_spreadsheet_would_run_no_cell(folder, capsys):
    cells = ["=SUM(A1)", "+x", "-2+3", "@x", "=5", "-5", "a=b", 'x",=1']
    pd.DataFrame({"=id": cells, "x": -900, "a": "=1+1"}).to_csv("new.csv", index=False)
    table = printed_table(capsys, "predict fit.nc new.csv --keep =id --keep a --keep x")
    assert list(table["'=id"]) == [f"'{cell}" for cell in cells[:5]] + cells[5:]
    assert (table["a"] == "'=1+1").all()
    assert (table[["x", "mean"]] < 0).all(axis=None)


def test_saved_fits_are_compared(folder, capsys):
    command = "fit y~z+a table.csv --method laplace --seed 1 --save =worse.nc"
    assert main(command.split()) == 0
    table = printed_table(capsys, "compare =worse.nc fit.nc --format csv")
    assert list(table["fit"]) == ["fit.nc", "'=worse.nc"]
    assert table["elpd"][0] == pytest.approx(fb.load("fit.nc").loo().elpd)
    by_group = ["compare", "=worse.nc", "fit.nc", "--by", "g", "--criterion", "waic"]
    assert main(by_group) == 1
    assert "--data" in capsys.readouterr().err
    assert main([*by_group, "--data", "table.csv"]) == 3


def test_a_report_is_asked_of_the_loaded_fit(folder, monkeypatch):
    def report(fit, path):
        Path(path).write_text(str(fit.seed))

    monkeypatch.setattr(fb.Fit, "report", report, raising=False)
    assert main(["report", "fit.nc", "report.html"]) == 0
    assert Path("report.html").read_text() == "1"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fit y~x table.csv --save ./table.csv", "is an input"),
        ("fit y~x table.csv -o link.csv", "is an input"),
        ("fit model.txt table.csv -o model.txt", "is an input"),
        ("fit y~x absent.csv --table t=table.csv -o table.csv", "is an input"),
        ("predict fit.nc table.csv -o table.csv", "is an input"),
        ("summary fit.nc -o fit.nc", "is an input"),
        ("compare fit.nc fit.nc -o fit.nc", "is an input"),
        ("report fit.nc fit.nc", "is an input"),
        ("fit y~x table.csv --save out -o out", "written twice"),
        ("fit y~x table.csv --save absent/fit.nc", "no folder"),
        ("fit y~x table.csv --save model.txt", "not a saved fit"),
        ("fit y~x table.csv --save fit.nc --columns gg", "no column `gg`"),
        ("fit y~x table.csv --label xx", "Did you mean `x`"),
        ("summary table.csv", "not a saved fit"),
        ("show y~x", "needs a table"),
    ],
)
def test_a_slip_costs_no_file_and_no_sampling(command, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("formulaic_bayes.inference.sampler.sample")
    files = {"table.csv": "y,x\n1,2\n2,5\n4,3\n", "model.txt": "y ~ x", "fit.nc": "draws"}
    for name, text in files.items():
        Path(name).write_text(text)
    Path("link.csv").symlink_to("table.csv")
    assert main(command.split()) == 1
    assert expected in capsys.readouterr().err
    assert {name: Path(name).read_text() for name in files} == files


def test_a_syntax_error_waits_for_no_large_library(tmp_path):
    script = (
        "import sys; from formulaic_bayes import cli; cli.main(sys.argv[1:]);"
        "print({'numpy', 'pandas', 'jax'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "fit", "y ~ +", TRIAL, "--save", tmp_path / "fit.nc"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_output_is_utf8_in_any_locale(tmp_path, monkeypatch):
    (tmp_path / "data.csv").write_text("y,âge\n1,2\n2,5\n4,3\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["show", "y ~ âge", str(tmp_path / "data.csv")]) == 0
    assert "âge".encode() in sys.stdout.buffer.getvalue()


def test_sheets_encodings_and_missing_codes(tmp_path, capsys):
    table = pd.DataFrame(
        {"id": range(30), "y": np.resize([1, 2, 3, -99], 30), "town": ["Malmö", "Lund"] * 15}
    )
    with pd.ExcelWriter(book := str(tmp_path / "book.xlsx")) as writer:
        table.to_excel(writer, sheet_name="all", index=False)
        table.head(20).to_excel(writer, sheet_name="some", index=False)
    table.to_csv(towns := tmp_path / "towns.csv", index=False, encoding="cp1252")
    command = ["show", "y ~ cumulative() + mm(town, table=towns, on=id)", book, "--sheet", "some"]
    command += ["--missing", "y=-99"]
    assert main([*command, "--table", f"towns={towns}"]) == 1
    assert "--encoding" in capsys.readouterr().err
    for rest in (
        [f"towns={towns}", "--encoding", "cp1252"],
        [f"towns={book}", "--sheet=towns=all"],
    ):
        assert main([*command, "--table", *rest]) == 0
        assert "15 rows used" in capsys.readouterr().out


def test_the_formula_finds_its_sheet(tmp_path, capsys):
    with pd.ExcelWriter(book := str(tmp_path / "book.xlsx")) as writer:
        for name, rows in {"cost": 9, "score": 7}.items():
            table = pd.DataFrame({"x": range(rows), name: np.sin(range(rows))})
            table.to_excel(writer, sheet_name=name, index=False)
    assert main(["show", "score ~ x", book]) == 0
    assert "7 rows used" in capsys.readouterr().out
