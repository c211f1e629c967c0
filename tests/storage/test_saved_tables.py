"""Frames through a file, against the frames themselves."""

import datetime as dt
import enum
import io
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from formulaic_bayes.storage import frames, netcdf

DAYS = pd.Series(pd.to_datetime(["2024-03-31 00:30", None, "1969-10-27 01:30"]))
COLUMNS = {
    "a/b": [0.1, np.nan, -np.inf],
    ".y": np.array([1, -2, 3], np.int8),
    "âge": np.array([0, 2**64 - 1, 5], np.uint64),
    "": np.array([0.1, 1e-30, 3], np.float32),
    "bool": [True, False, True],
    "complex": [1j, 2, np.nan],
    "Int64": pd.array([2**62 + 1, None, 0]),
    "UInt8": pd.array([255, None, 0], "UInt8"),
    "Float32": pd.array([0.5, None, 0], "Float32"),
    "boolean": pd.array([True, None, False]),
    "str": ["?", None, " a, b\0\n年齢"],
    "string": pd.array(["NA", None, ""], "string"),
    "ordered": pd.Categorical(["a, b", None, "?"], ["z", "a, b", "unused", "?"], ordered=True),
    "numbered": pd.Categorical([3, 1, 3], [3, 2, 1]),
    "cut": pd.cut([1, 5, 9], [0, 2.5, 6, 10, 12]),
    "naive": DAYS,
    "seconds": DAYS.dt.as_unit("s"),
    "zoned": DAYS.dt.tz_localize("Europe/Paris"),
    "utc": DAYS.dt.tz_localize("UTC"),
    "offset": DAYS.dt.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "elapsed": DAYS - DAYS[0],
    "month": DAYS.dt.to_period("M"),
    "interval": pd.arrays.IntervalArray.from_breaks([0, 1, 2, 4], closed="left"),
    "sparse": pd.arrays.SparseArray([0, 0, 2]),
    "arrow": pd.array([[1, 2], None, []], pd.ArrowDtype(pa.list_(pa.int32()))),
    "object text": pd.Series(["a", None, "b"], dtype=object),
    "lists": [[1, 2], [3, 4], [5, 6]],
    "dates": [dt.date(2024, 1, 5), None, dt.date(1, 1, 1)],
}
CELLS = [
    *(None, pd.NA, pd.NaT, np.nan, np.inf, True, 2**70, 0.1, "1", b"\xff", Decimal("0.10")),
    *([], ["S1", [2]], (1, "a"), {1}, frozenset("a"), {"a": 0.5}, range(3, 9), Fraction(1, 3)),
    *(np.int8(3), np.float64(0.1), np.str_("x"), np.datetime64("2024-01-05"), UUID(int=5)),
    *(np.array([1, 2]), np.array([], float), np.array(["a", None]), np.array([[0.5, np.nan]])),
    *(dt.time(1, 2), dt.datetime(2024, 1, 5, 3), dt.timedelta(1, 2, 3), pd.Timedelta(5)),
    *(pd.Timestamp("2024-01-05", tz="Asia/Tokyo"), pd.Period("2024Q1"), pd.Interval(0, 1)),
]


def through_a_file(frame):
    writer = frames.Writer()
    encoded = netcdf.encode(netcdf.Contents(writer.frame(frame), writer.arrays()))
    described, arrays, _ = netcdf.decode(io.BytesIO(encoded), "")
    return frames.Reader(arrays).frame(described)


@pytest.mark.parametrize("rows", [[0, 1, 2], [1], []])
def test_every_dtype_is_kept(rows):
    frame = pd.DataFrame(COLUMNS).iloc[rows]
    pd.testing.assert_frame_equal(through_a_file(frame), frame, check_exact=True)


@pytest.mark.parametrize("keys", [*([name] for name in COLUMNS), ["str", "zoned", "ordered"]])
def test_every_index_is_kept(keys):
    frame = pd.DataFrame({**COLUMNS, "x": 1}).iloc[[2, 0, 0, 1]].set_index(keys)[["x"]]
    pd.testing.assert_frame_equal(through_a_file(frame), frame, check_index_type=True)


def test_every_cell_keeps_its_type():
    frame = pd.DataFrame({"cell": np.fromiter(CELLS, object)}, range(5, 5 + len(CELLS)))
    found = through_a_file(frame)
    assert list(map(repr, found.cell)) == list(map(repr, CELLS))
    assert found.index.equals(frame.index)


def test_any_other_object_becomes_its_text():
    arm = enum.Enum("Arm", "left right")
    assert list(through_a_file(pd.DataFrame({"arm": list(arm)})).arm) == ["Arm.left", "Arm.right"]
