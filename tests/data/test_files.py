"""Kinds of file, sheets, encodings, narrow types, and rows of sums."""

import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from helpers import labels
from pandas.testing import assert_frame_equal

import formulaic_bayes as fb
from formulaic_bayes.data.opening import read_table
from formulaic_bayes.data.precision import as_typed

FRAME = pd.DataFrame({"y": [0.5, 1.5, 0.25, 4.0], "x": [4, 2, 3, 5], "g": list("abab")})
DATA = [list(FRAME), *FRAME.to_numpy().tolist()]
CODEBOOK = [["variable", "meaning"], ["y", "score"], ["x", "dose"], ["g", "group"]]


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(tmp_path, suffix, module):
    path = tmp_path / f"data.csv.{suffix}"
    path.write_bytes(module.compress(f"Title\n{FRAME.to_csv(index=False)}".encode()))
    assert_frame_equal(read_table(path), FRAME)


@pytest.mark.parametrize("name", ["visits.sas7bdat", "visits.xls"])
def test_sas_and_old_excel(name):
    """haven wrote the first, and xlwt the second, which has a hidden sheet too."""
    table = read_table(Path(__file__).with_name("files") / name)
    np.testing.assert_array_equal(table["y"], [0.5, np.nan, 2])
    assert list(table["who"]) == ["Zoë", "b", "c"]
    assert list(table["day"]) == list(pd.date_range("2024-01-31", periods=3))


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "data.xpt")
    assert_frame_equal(read_table(tmp_path / "data.xpt"), FRAME, check_dtype=False)


@pytest.mark.parametrize("suffix", ["xlsx", "xlsm"])
def test_a_codebook_and_a_hidden_sheet_are_passed_over(tmp_path, suffix):
    path = workbook(tmp_path / f"a.{suffix}", ["old"], codebook=CODEBOOK, old=DATA[:3], data=DATA)
    assert_frame_equal(read_table(path), FRAME)
    assert len(read_table(path, sheet="old")) == 2
    with pytest.raises(fb.DataError, match=r"no sheet `Data2`.\nIt has: .*codebook, old, data"):
        read_table(path, sheet="Data2")


def test_sheets_that_could_both_be_the_data(tmp_path):
    path = workbook(tmp_path / "a.xlsx", raw=DATA, clean=DATA[:4])
    with pytest.raises(fb.DataError, match=r'several tables: raw, clean.\n.*sheet="raw"'):
        fb.Model("y ~ x", path)
    assert len(read_table(path, sheet="clean")) == 3
    assert len(fb.Model("y ~ x", path, sheet="clean").bound.table) == 3
    with pytest.raises(fb.UsageError, match="Only workbooks"):
        read_table(FRAME, sheet="clean")


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman"])
def test_other_encodings_matter_only_where_they_are_used(tmp_path, encoding):
    table = FRAME.assign(town=["Lund", "Malmö", "Lund", "Malmé"], âge=[3, 1, 4, 1])
    table.to_csv(path := tmp_path / "data.csv", index=False, encoding=encoding)
    assert labels(fb.Model("y ~ x + g", path)) == labels(fb.Model("y ~ x + g", table))
    for data in (path, read_table(path)):
        with pytest.raises(fb.DataError, match=r"`town` must be readable(.|\n)*encoding="):
            fb.Model("y ~ (1 | town)", data)
    with pytest.raises(fb.DataError, match=r"no column `âge`(.|\n)*encoding="):
        fb.Model("y ~ âge", path)
    assert_frame_equal(fb.read_table(path, encoding=encoding), table)
    assert "âge" in labels(fb.Model("y ~ âge", path, encoding=encoding))


def test_an_unreadable_column_beside_a_long_table_of_answers(tmp_path):
    table = pd.DataFrame({"id": np.repeat(range(20), 3), "item": list("abc") * 20, "note": "é"})
    table["answer"] = np.random.default_rng(0).integers(0, 2, 60)
    table.to_csv(path := tmp_path / "data.csv", index=False, encoding="cp1252")
    formula = "t =~ twopl(answer, item=item, person=id)"
    assert labels(fb.Model(formula, path)) == labels(fb.Model(formula, table))


def test_utf_16_is_read_when_it_is_named(tmp_path):
    FRAME.to_csv(path := tmp_path / "data.txt", sep="\t", index=False, encoding="utf-16")
    assert_frame_equal(read_table(path, encoding="utf-16"), FRAME)
    with pytest.raises(fb.UsageError, match="no encoding `windows`"):
        read_table(path, encoding="windows")


@pytest.mark.parametrize("kind", ["polars", "arrow", "parquet", "arrow in pandas"])
def test_only_declared_categories_keep_their_order(tmp_path, kind):
    columns = {"y": ["yes", "no", None, "no"], "e": ["low", "high", "low", "high"]}
    table = pl.DataFrame(columns).cast({"y": pl.Categorical, "e": pl.Enum(["low", "high"])})
    table.write_parquet(path := tmp_path / "data.parquet")
    data = {
        "polars": table,
        "arrow": table.to_arrow().set_column(0, "y", pa.array(columns["y"]).dictionary_encode()),
        "parquet": path,
        "arrow in pandas": pd.read_parquet(path, dtype_backend="pyarrow"),
    }[kind]
    with pytest.warns(fb.DataWarning, match="1 row dropped"):
        model = fb.Model("y ~ bernoulli() + e", data)
    assert "`yes` counts as success" in str(model)
    assert "e[high]" in labels(model)
    assert "`yes` counts as success" in str(fb.Model("y ~ bernoulli()", table.drop_nulls()))


def test_a_reference_level_chosen_in_pandas_survives_parquet(tmp_path):
    FRAME.assign(g=pd.Categorical(FRAME.g, ["b", "a"])).to_parquet(tmp_path / "data.parquet")
    assert "g[a]" in labels(fb.Model("y ~ g", tmp_path / "data.parquet"))


DOSES = np.resize([0.1, 0.2, 0.3], 9)


@pytest.mark.parametrize(
    "doses",
    [
        DOSES.astype("float32"),
        DOSES.astype("float16"),
        DOSES.astype("float32").astype(float),
        pd.array(DOSES, "Float32"),
        pd.array(DOSES, "float32[pyarrow]"),
        pd.Categorical(DOSES.astype("float32")),
    ],
    ids=["single", "half", "widened", "nullable", "arrow", "categorical"],
)
def test_narrow_floats_are_the_decimals_that_were_typed(doses):
    table = pd.DataFrame({"y": np.sin(range(9)), "dose": doses})
    assert list(read_table(table)["dose"]) == list(DOSES)
    assert "dose[0.2]" in labels(fb.Model("y ~ C(dose)", table))
    assert table["dose"].dtype == doses.dtype


def test_statas_floats_compare_as_written(tmp_path):
    table = pd.DataFrame({"y": np.sin(range(9)), "dose": DOSES})
    table.astype({"dose": "float32"}).to_stata(tmp_path / "data.dta", write_index=False)
    found, right = (fb.Model("y ~ I(dose > 0.2)", x) for x in (tmp_path / "data.dta", table))
    np.testing.assert_equal(found.arguments(), right.arguments())


def test_the_shortest_decimals_are_numpys():
    singles = np.exp(np.random.default_rng(0).normal(0, 4, 5000)).astype("float32")
    np.testing.assert_array_equal(as_typed(singles), singles.astype(str).astype(float))


def test_doubles_that_happen_to_fit_single_precision_are_kept():
    table = pd.DataFrame({"x": np.arange(1, 50) / 4096, "big": 2.0**40})
    assert read_table(table).equals(table)


def table_of(rows):
    random = np.random.default_rng(rows)
    x, y = random.integers(20, 70, rows), random.normal(size=rows)
    return pd.DataFrame({"name": [f"n{k}" for k in range(rows)], "x": x, "y": y})


@pytest.mark.parametrize("name", ["", "Summe", "Yhteensä", "合計", "All"])
@pytest.mark.parametrize("rows", [4, 24, 500])
def test_a_row_of_sums_in_any_language(tmp_path, name, rows):
    table = table_of(rows)
    table.loc[rows] = [name, table.x.sum(), table.y.sum()]
    table.to_csv(tmp_path / "data.csv", index=False, float_format="%.2f")
    with pytest.raises(fb.DataError, match=f"Line {rows + 2} of .* holds totals"):
        read_table(tmp_path / "data.csv")


def test_sums_in_a_frame_above_the_data_or_above_a_row_of_means():
    table = table_of(12)[["x", "y"]]
    sums, means = (table.agg([how]).astype(float) for how in ("sum", "mean"))
    for parts in ([table, sums], [sums, table], [table, sums, means], [table[["x"]], sums[["x"]]]):
        with pytest.raises(fb.DataError, match="Row sum of the table holds totals"):
            read_table(pd.concat(parts))


@pytest.mark.parametrize(
    "x", [[1, 2, 3], [1, 2, 3, 6, 12, 24], 2 ** np.arange(20), [0, 0, 5, 0, 5], [1, -1, 1, 1]]
)
def test_sums_by_coincidence(x):
    assert len(read_table({"x": x, "copy": x})) == len(x)


def test_random_tables_hold_no_sums():
    random = np.random.default_rng(0)
    for rows in np.repeat([5, 10, 30], 40):
        counts, signs = random.poisson(0.7, (rows, 4)), random.integers(-3, 4, (rows, 4))
        assert len(read_table(pd.DataFrame(np.c_[counts, signs]))) == rows


def test_a_row_of_units_is_named_as_the_cause(tmp_path):
    rows = "".join(f"{np.sin(age)},{age}\n" for age in range(20, 40))
    (tmp_path / "data.csv").write_text(f"y,age\n,years\n{rows}")
    with pytest.warns(fb.DataWarning), pytest.raises(fb.DataError, match="such as units"):
        fb.Model("y ~ age", tmp_path / "data.csv")


@pytest.mark.parametrize(
    "foot",
    [
        {"Total": "sum", "Mean": "mean", "SD": "std", "N": "count"},
        {"Mean": "mean", "SD": "std"},
        {"Total": "mean"},
        {"Average": "mean"},
        {"SD": "std"},
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [5, 40])
def test_labelled_summaries(foot, rows):
    table = table_of(rows).set_index("name")
    table = pd.concat([table, table.agg([*foot.values()]).set_axis([*foot])])
    for each in (table, table.reset_index()):
        with pytest.raises(fb.DataError, match=f"Row ({rows}|{next(iter(foot))}) .* summary"):
            read_table(each)


def test_subtotals():
    table = table_of(40)
    table.loc[8] = ["308 Total", table.x[:8].sum(), table.y[:8].sum()]
    with pytest.raises(fb.DataError, match=r"Row 8 .* `308 Total`"):
        read_table(table)


@pytest.mark.parametrize(
    "table",
    [
        *(table_of(20).replace("n19", name) for name in ("SD", "N", "Max", "Average")),
        {"scale": ["Verbal", "Spatial", "Total"] * 4, "score": [3, 4, 7, 5, 1, 6] * 2},
        {"surgery": ["None", "Partial", "Total"], "died": [9, 4, 7], "n": [40, 31, 35]},
        {"conc": [0, 1, 2, 4, 8, 16], "dead": [2, 3, 8, 12, 17, 20], "n": [100, *[20] * 5]},
        {"dose": [None, 1, 2, 4], "k": [31, 14, 17, 22], "n": [300, 100, 100, 100]},
        {"k": [31, 14, 17, 22, 9], "n": [200, 50, 49, 51, 50]},
    ],
)
def test_data_that_resemble_summaries(table):
    assert len(read_table(table)) == len(pd.DataFrame(table))
