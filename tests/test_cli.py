import signal
import subprocess
import sys
from pathlib import Path

import pytest

from formulaic_bayes.cli import main

TRIAL = str(Path(__file__).parents[1] / "examples" / "therapy.csv")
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
        "from formulaic_bayes.backend.workers import Workers;"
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
