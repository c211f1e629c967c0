"""Columns that say who had the event, and the advice that `cens` gives about them."""

import re

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb
from formulaic_bayes import conventions
from formulaic_bayes.data.labelled import labelled

pytestmark = pytest.mark.filterwarnings("error::formulaic_bayes.DataWarning")
DEAD_FIRST = {1: "Dead", 2: "Alive"}


def lives(written, codes):
    """The table, and each row's code."""
    rows = pd.Series(np.resize(list(codes), 12))
    column = labelled(rows, codes) if isinstance(codes, dict) else rows
    name = re.search("status|died|v", written)[0]
    return pd.DataFrame({"t": np.arange(1.0, 13), name: column}), rows


def censored(addition, table):
    return fb.Model(f"t | {addition} ~ weibull()", table).graph.arrays["cens.code"].tolist()


@pytest.mark.parametrize(
    ("written", "codes", "event"),
    [
        ("2 - status", DEAD_FIRST, 1),
        ("2 - v", {1: "Relapse", 2: "Remission"}, 1),
        ("1 - v", {0: "Not censored", 1: "Censored"}, 0),
        ("2 - died", {1: "Yes", 2: "No"}, 1),
        ("status", [0, 1, 2], 2),
        ("1 - status", [0, 1, 2], 2),
        ("status - 1", [0, 1, 2], 2),
        ("died", ["TRUE", "FALSE"], "TRUE"),
        ("factor(died)", [0, 1], 1),
    ],
)
def test_the_first_advice_censors_all_but_the_events(written, codes, event):
    table, rows = lives(written, codes)
    with pytest.raises(fb.DataError) as caught:
        censored(f"cens({written})", table)
    assert censored(caught.value.remedy.split("`")[1], table) == (rows != event).tolist()


@pytest.mark.parametrize(
    ("written", "codes", "event"),
    [
        ("status - 1", DEAD_FIRST, 1),
        ("died - 1", {1: "Yes", 2: "No"}, 1),
        ("1 - status", {0: "No event", 1: "Event"}, 1),
        ("1 - status", {0: "Relapse-free", 1: "Died without relapse"}, 1),
        ("status != 1", {1: "Died of melanoma", 2: "Alive", 3: "Died of other causes"}, 1),
        ('status == "Dead"', DEAD_FIRST, 2),
        ("status == 0", [1], 1),
    ],
)
def test_codes_that_agree_with_their_labels_pass_in_silence(written, codes, event):
    table, rows = lives(written, codes)
    assert censored(f"cens({written})", table) == (rows != event).tolist()


@pytest.mark.parametrize(
    ("written", "codes", "message"),
    [
        ("status == 0", [1, 2], r"no rows apart.*`cens\(status != 2\)` if 2 marks"),
        ("status < 1", [1, 2], "no rows apart"),
        ("status != 2", [0, 1], r"`cens\(status != 1\)` if 1 marks"),
        ("status == 1", DEAD_FIRST, r'labels.*`cens\(status != "Dead"\)` if "Dead" marks'),
    ],
)
def test_a_comparison_meant_for_another_coding_warns(written, codes, message):
    with pytest.warns(fb.DataWarning, match=message):
        censored(f"cens({written})", lives(written, codes)[0])


def test_old_fits_take_codes_as_they_are():
    table, rows = lives("status", DEAD_FIRST)
    with conventions.only([]):
        assert censored("cens(2 - status)", table) == (2 - rows).tolist()
