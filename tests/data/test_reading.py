"""Files as people save them give the right frame, or an error that names the cause."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import labels as labels_of
from pandas.testing import assert_frame_equal

import formulaic_bayes as fb
from formulaic_bayes.data.reading import read
from formulaic_bayes.errors import DataError, UsageError

CLEAN = "id,y,arm,sessions\n7,0.5,a,1;2;5\n8,-1.25,None,\n9,,b,3;4\n"
FRAME = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "y": [0.5, -1.25, np.nan],
        "arm": ["a", "None", "b"],
        "sessions": ["1;2;5", None, "3;4"],
    }
)
LEVELS = ["low", "medium", "high"]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def values(column):
    return [None if pd.isna(value) else value for value in column]


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SEMICOLONS = 'id;y;arm;sessions\n7;0,5;a;"1;2;5"\n8;-1,25;None;\n9;;b;"3;4"\n'
R_ROWS = '"1",7,0.5,"a","1;2;5"\n"2",8,-1.25,"None",NA\n"3",9,NA,"b","3;4"\n'
R_TABLE = '"id","y","arm","sessions"\n' + R_ROWS
SPELLINGS = {
    "clean": (CLEAN, [2, 3, 4]),
    "no last line end": (CLEAN.strip(), [2, 3, 4]),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
    "old mac": (CLEAN.replace("\n", "\r"), [2, 3, 4]),
    "tabs": (CLEAN.replace(",", "\t"), [2, 3, 4]),
    "tabs and decimal commas": (CLEAN.replace(",", "\t").replace(".", ","), [2, 3, 4]),
    "semicolons": (SEMICOLONS, [2, 3, 4]),
    "sep line": ("\ufeffsep=;\n" + SEMICOLONS, [3, 4, 5]),
    "title with commas": ("Trial, wave 2\nOslo, 2024\n" + SEMICOLONS, [4, 5, 6]),
    "titles": ("Trial,,,\nExported,2024-01-05\n\n" + CLEAN, [5, 6, 7]),
    "blank rows": (CLEAN.replace("\n8", "\n\n  \n8") + "\n\n", [2, 5, 6]),
    "separator rows": (CLEAN.replace("\n8", "\n,,,\n8") + ",,,\n", [2, 4, 5]),
    "empty columns": (CLEAN.replace("\n", ",,\n"), [2, 3, 4]),
    "empty column in rows only": (CLEAN.replace("\n", ",\n").replace("s,\n", "s\n"), [2, 3, 4]),
    "empty column in header only": (CLEAN.replace("s\n", "s,\n"), [2, 3, 4]),
    "spaces": (CLEAN.replace(",", " , "), [2, 3, 4]),
    "write.csv": ('"",' + R_TABLE, [2, 3, 4]),
    "write.table with commas": (R_TABLE, [2, 3, 4]),
    "write.table": (R_TABLE.replace(",", " "), [2, 3, 4]),
    **{
        f"missing as {word}": (CLEAN.replace("9,,", f"9,{word},"), [2, 3, 4])
        for word in ("NA", ".", "NaN", "#N/A", " NA ", "n/a", "NULL")
    },
}


@pytest.mark.parametrize(("text", "lines"), SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_one_table(saved, text, lines):
    source = read(saved(text, "data.txt"))
    assert_frame_equal(source.frame, FRAME, check_index_type=True)
    assert source.lines.tolist() == lines


DAYS = [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "false", "True"], [True, False, True]),
        (["TRUE", "", "FALSE"], [True, None, False]),
        (["None", "null", "NA", "n/a"], ["None", "null", None, "n/a"]),
        (["007", "7", ""], ["007", "7", None]),
        (["9007199254740993", "", "9007199254740992"], [2**53 + 1, None, 2**53]),
        (["−1.5", "2"], [-1.5, 2]),
        (['"1,234.5"', "12"], [1234.5, 12]),
        (["2024-01-31", "2024-02-01"], DAYS),
        (["31/01/2024", "01/02/2024"], DAYS),
        (["1/31/2024", "2/1/2024"], DAYS),
        (["31 Jan 2024", "1 Feb 2024"], DAYS),
        (["31-JAN-2024", "01-FEB-2024"], DAYS),
        (['"January 31, 2024"', '"February 1, 2024"'], DAYS),
        (["1 May 2024", "31 Jan 2024"], [pd.Timestamp(2024, 5, 1), DAYS[0]]),
        (["2024.1.31", "2024.2.1"], DAYS),
        (["01.02.2024 0:00", "31.01.2024 0:00"], DAYS[::-1]),
        (["cafe\u0301", "café"], ["café", "café"]),
    ],
)
def test_cells_are_read(saved, cells, expected):
    text = "x,n\n" + "".join(f"{cell},1\n" for cell in cells)
    assert values(read(saved(text)).frame["x"]) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "03/04/2024"],
        ["1,2", "3,4"],
        ["1,234", "2,345"],
        ["1, 2, 5", "3"],
        ["1;2;2024", "3"],
        ["10 13 2024", "11 14 2024"],
        ["May 2024", "June 2024"],
        ["31/01/2024", "1/31/2024"],
        ["2024-13-01", "2024-14-01"],
        ["-1", str(2**63)],
        ["1.5", "about 2"],
        ["None", "1", "2"],
        ["1" * 25, "1" * 24 + "2"],
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_ambiguous_cells_stay_text(saved, cells, separator):
    text = f"x{separator}n\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)
    assert read(saved(text)).frame["x"].tolist() == cells


def test_decimal_marks_in_semicolon_files(saved):
    frame = read(saved("a;b;c;d\n1,5;1.234;1.234,5;1,2,3\n2;2.500;7;4,5\n")).frame
    assert frame.to_dict("list") == {
        "a": [1.5, 2],
        "b": ["1.234", "2.500"],
        "c": [1234.5, 7],
        "d": ["1,2,3", "4,5"],
    }
    assert read(saved("y;m\n0.5;1,2\n1.5;3,4\n")).frame["m"].tolist() == ["1,2", "3,4"]


def test_lists_are_not_taken_for_the_separator(saved):
    frame = read(saved("y,m\n1,1;2;3;4\n2,2;3;4;5\n3,3;4;5;6\n")).frame
    assert frame.to_dict("list") == {"y": [1, 2, 3], "m": ["1;2;3;4", "2;3;4;5", "3;4;5;6"]}


@pytest.mark.parametrize("cells", [["1;2", "3;4"], ["a;b", "b;a"], ["1,2", "3"], [1.5, 2.5]])
def test_one_column(saved, cells):
    source = read(saved(f"m\n{cells[0]}\n\n{cells[1]}\nNA\n"))
    assert values(source.frame["m"]) == [*cells, None]
    assert source.lines.tolist() == [2, 4, 5]


def test_names(saved):
    frame = read(saved(",x,x,,2020\nFiat,1,2,3,4\nAudi,5,6,7,8\n")).frame
    assert list(frame) == ["rownames", "x", "x", "column_4", "2020"]
    assert frame.iloc[1].tolist() == ["Audi", 5, 6, 7, 8]


def test_lines_count_line_breaks_in_cells(saved):
    source = read(saved('a,b\n1,"two\nlines"\n2,5" tall\n'))
    assert source.frame["b"].tolist() == ["two\nlines", '5" tall']
    assert source.lines.tolist() == [2, 4]


def test_cells_far_below_the_sample(saved):
    frame = read(saved("zip,y\n" + "90210,1\n" * 40_000 + "02134,two\n")).frame
    assert frame.iloc[[0, -1]].to_numpy().tolist() == [["90210", "1"], ["02134", "two"]]


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "n/a"}], ids=["plain", "comma", "text"]
)
def test_floats_round_trip(saved, options):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=500), "y": np.exp(rng.normal(0, 50, size=500))})
    frame.loc[3, "x"] = np.nan
    found = read(saved(frame.to_csv(index=False, **options))).frame
    assert_frame_equal(found, frame, check_exact=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 values.* 3 columns: `4,5`"),
        ("a,b\n" + "1,2\n" * 500 + "1,2,3\n4\n", "Line 502 .* 3 values"),
        ("id,y\n1,2,5\n2,3,5\n", "Line 2 .* 3 values"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* quote"),
        ('a,b\n1,"x\n' + "2,y\n" * 40_000, "Line 2 .* quote"),
        ("g,y\na,1\nb,2\nTotal,3\n", "Line 4 .* totals"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("g,y\na,1\n".encode("utf-16"), "not UTF-8"),
        (bytes(range(256)), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_text(saved, content, message):
    with pytest.raises(DataError, match=message):
        read(saved(content))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "suffix", ["xlsx", "xls", "parquet", "sav", "dta", "sas7bdat", "rds", "RData", "csv.gz", "pdf"]
)
@pytest.mark.parametrize("content", [b"", b"not a table" * 30], ids=["empty", "junk"])
def test_damaged_files(saved, suffix, content):
    with pytest.raises(DataError, match=f"data.{suffix}"):
        read(saved(content, f"data.{suffix}"))


def test_bad_arguments(tmp_path):
    for data, message in [
        (tmp_path, "folder"),
        (tmp_path / "absent.csv", "no file"),
        ((tmp_path / "data.csv").as_uri(), "URL"),
        ({"a": [1], "b": [1, 2]}, "length"),
    ]:
        with pytest.raises(DataError, match=message):
            read(data)
    for data in (None, [1, 2], pd.Series([1])):
        with pytest.raises(UsageError, match="not a table"):
            read(data)


def test_missing_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(DataError, match=r'pip install "\.\[excel\]"'):
        read(saved(b"", "data.xlsx"))


def test_frames_are_not_changed_or_copied():
    assert read(FRAME).frame is FRAME
    frame = pd.DataFrame({0: [1.0, 2.0]}, index=["a", "b"])
    found = read(frame).frame
    assert (list(frame), list(found), list(found.index)) == ([0], ["0"], ["a", "b"])
    assert np.shares_memory(found["0"].to_numpy(), frame[0].to_numpy())


@pytest.mark.parametrize("kind", ["dict", "polars", "arrow", "parquet"])
def test_lists_and_large_ids_survive(tmp_path, kind):
    polars = pytest.importorskip("polars")
    columns = {"m": [[1, 2], [], [3]], "id": [2**53 + 1, None, 2**53]}
    table = polars.DataFrame(columns)
    table.write_parquet(path := tmp_path / "data.parquet")
    data = {"dict": columns, "polars": table, "arrow": table.to_arrow(), "parquet": path}[kind]
    frame = read(data).frame
    assert [list(cell) for cell in frame["m"]] == columns["m"]
    assert values(frame["id"]) == columns["id"]


def test_parquet_keeps_a_named_index_as_a_column(tmp_path):
    FRAME.set_index("id").to_parquet(tmp_path / "data.parquet")
    assert_frame_equal(read(tmp_path / "data.parquet").frame, FRAME)


def test_excel(tmp_path):
    rows = [["Trial"], [], ["id ", "y", "arm", "sessions"], [7, 0.5, "a", "1;2;5"], []]
    rows += [[8, -1.25, "None"], [9, "#N/A", " b", "3;4"]]
    shifted = [[None, *row] for row in rows]
    source = read(workbook(tmp_path / "a.xlsx", notes=[["Read me"], ["Wave 2"]], data=shifted))
    assert_frame_equal(source.frame, FRAME)
    assert source.lines.tolist() == [4, 6, 7]
    with pytest.raises(DataError, match="several tables: one, two"):
        read(workbook(tmp_path / "b.xlsx", one=rows, two=rows))


def test_excel_types(tmp_path):
    rows = [["day", "ok", "id", "y"], [DAYS[0], True, "007", "0,5"], [DAYS[1], False, 7, 2]]
    frame = read(workbook(tmp_path / "a.xlsx", data=rows)).frame
    assert frame.to_dict("list") == {
        "day": DAYS,
        "ok": [True, False],
        "id": ["007", "7"],
        "y": [0.5, 2],
    }


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    frame = pd.DataFrame({"dose": [3, 1, 3], "scale": [1, 4, 7], "pain": [1, 2, 3], "twice": 1})
    labels = {
        "dose": {-9: "refused", **dict(enumerate([*LEVELS, "top"], 1))},
        "scale": {1: "never", 7: "always"},
        "pain": {1: "mild", 2: "moderate", 3: "severe"},
        "twice": {1: "yes", 2: "yes", 3: "no"},
    }
    if suffix == "sav":
        pytest.importorskip("pyreadstat").write_sav(frame, path, variable_value_labels=labels)
    else:
        frame.to_stata(path, write_index=False, value_labels=labels)
    found = read(path).frame
    assert (list(found["dose"]), list(found["scale"])) == (["high", "low", "high"], [1, 4, 7])
    assert found["dose"].dtype == pd.CategoricalDtype([*LEVELS, "top"], ordered=True)
    assert list(found["twice"].cat.categories) == ["yes (1)", "yes (2)", "no"]
    # Labels that happen to be in alphabetical order are known to be ordered all the same.
    assert "threshold[moderate|severe]" in labels_of(fb.Model("pain ~ cumulative()", path))


def test_a_label_for_no_answer_is_not_a_category(tmp_path):
    pytest.importorskip("pyreadstat").write_sav(
        pd.DataFrame({"dose": [1, 4, 2, 3]}),
        tmp_path / "data.sav",
        variable_value_labels={"dose": dict(enumerate([*LEVELS, "refused"], 1))},
        missing_ranges={"dose": [4]},
    )
    dose = read(tmp_path / "data.sav").frame["dose"]
    assert (values(dose), list(dose.cat.categories)) == (["low", None, "medium", "high"], LEVELS)


@pytest.mark.parametrize("name", ["survey.rds", "survey.RData"])
def test_r_files(name):
    """R itself wrote these, with files/survey.R."""
    pytest.importorskip("rdata")
    found = read(Path(__file__).with_name("files") / name).frame
    assert [list(each) for each in found.pop("sessions")] == [[1, 2, 3], [4], []]
    expected = {
        "pain": pd.Categorical(["mild", None, "severe"], ["mild", "moderate", "severe"], True),
        "arm": pd.Categorical(["b", "a", "b"], ["b", "a"]),
        "n": [1, np.nan, 3],
        "ok": pd.array([True, None, False]),
        "who": ["Zoë", None, "x"],
        "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"]),
        "at": pd.to_datetime(["2024-01-31 09:00"] * 3),
        "z": [-1.0, 0, 1],
        "dose": pd.Categorical(["low", None, "high"], pd.Index(LEVELS, object), True),
    }
    dates = dict.fromkeys(["day", "at"], "datetime64[s]")
    assert_frame_equal(found.astype(dates), pd.DataFrame(expected).astype(dates))


def test_full_width_digits_are_numbers(saved):
    assert list(read(saved("y,x\n０,1\n－１２．５,2\n")).frame["y"]) == [0, -12.5]
