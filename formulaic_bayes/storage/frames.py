"""Frames of any dtype and index, as JSON and two long arrays of numbers."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.formats import library
from formulaic_bayes.storage import cells

type Described = dict[str, Any]

_POOLS = {"integers": np.int64, "reals": np.float64}
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class Writer:
    """Columns share the arrays, because a netCDF variable for each makes wide tables slow."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[np.ndarray]] = {pool: [] for pool in _POOLS}
        self._used = dict.fromkeys(_POOLS, 0)

    def arrays(self) -> dict[str, np.ndarray]:
        return {pool: np.concatenate(self._pieces[pool]) for pool, n in self._used.items() if n}

    def frame(self, frame: pd.DataFrame) -> Described:
        columns = [{"name": name, **self.column(values)} for name, values in frame.items()]
        return {"index": self._index(frame.index), "columns": columns}

    def column(self, values: pd.Series | pd.Index | np.ndarray) -> Described:
        column = pd.Series(values, dtype=values.dtype)
        dtype = column.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
            return self._numbers(column.to_numpy())
        if isinstance(dtype, pd.CategoricalDtype):
            codes, levels = self.column(column.cat.codes), self.column(dtype.categories)
            ordered = bool(dtype.ordered)
            return {"kind": "categorical", "codes": codes, "levels": levels, "ordered": ordered}
        if isinstance(column.array, _MASKED):
            filled = self.column(column.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)))
            missing = self.column(column.isna())
            return {"kind": "nullable", "dtype": dtype.name, "values": filled, "missing": missing}
        if isinstance(dtype, pd.StringDtype):
            texts = column.to_numpy(object, na_value=None).tolist()
            return {"kind": "text", "dtype": dtype.name, "cells": texts}
        if (
            isinstance(dtype, pd.DatetimeTZDtype)
            and (zone := cells.zone_to_json(dtype.tz)) is not None
        ):
            return {"kind": "zoned", "zone": zone, "utc": self.column(column.dt.tz_convert(None))}
        if isinstance(dtype, pd.IntervalDtype):
            left, right = self.column(column.array.left), self.column(column.array.right)
            return {"kind": "intervals", "closed": dtype.closed, "left": left, "right": right}
        if isinstance(dtype, pd.SparseDtype):
            fill, dense = cells.to_json(dtype.fill_value), self.column(column.sparse.to_dense())
            return {"kind": "sparse", "fill": fill, "values": dense}
        if isinstance(dtype, pd.ArrowDtype):
            return {"kind": "arrow", "stream": _to_arrow(column)}
        is_named = isinstance(dtype, np.dtype | pd.PeriodDtype)
        listed = list(map(cells.to_json, column))
        return {"kind": "cells", "dtype": dtype.name if is_named else "object", "cells": listed}

    def _numbers(self, values: np.ndarray) -> Described:
        pool = "reals" if values.dtype.kind == "f" else "integers"
        start, self._used[pool] = self._used[pool], self._used[pool] + len(values)
        self._pieces[pool].append(values.astype(_POOLS[pool]))
        return {"kind": pool, "dtype": values.dtype.name, "start": start, "stop": self._used[pool]}

    def _index(self, index: pd.Index) -> Described:
        names = list(map(cells.to_json, index.names))
        if isinstance(index, pd.RangeIndex):
            return {"names": names, "range": [index.start, index.stop, index.step]}
        levels = [self.column(index.get_level_values(at)) for at in range(index.nlevels)]
        return {"names": names, "levels": levels, "multi": isinstance(index, pd.MultiIndex)}


class Reader:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = {pool: arrays.get(pool, np.zeros(0, kind)) for pool, kind in _POOLS.items()}

    def frame(self, described: Described) -> pd.DataFrame:
        index, columns = self._index(described["index"]), described["columns"]
        frame = pd.DataFrame(dict(enumerate(map(self.column, columns))), range(len(index)))
        return frame.set_axis(index).set_axis([each["name"] for each in columns], axis="columns")

    def column(self, described: Described) -> pd.Series:
        match described:
            case {"kind": "integers" | "reals" as pool, "start": start, "stop": stop}:
                return pd.Series(self._arrays[pool][start:stop].astype(described["dtype"]))
            case {"kind": "categorical", "codes": codes, "levels": levels, "ordered": ordered}:
                categories = _as_index(self.column(levels))
                return pd.Series(pd.Categorical.from_codes(self.column(codes), categories, ordered))
            case {"kind": "nullable", "dtype": dtype, "values": values, "missing": missing}:
                return self.column(values).astype(dtype).mask(self.column(missing))
            case {"kind": "text", "dtype": dtype, "cells": texts}:
                return pd.Series(texts, dtype=dtype)
            case {"kind": "zoned", "zone": zone, "utc": utc}:
                moments = self.column(utc).dt.tz_localize("UTC")
                return moments.dt.tz_convert(cells.zone_from_json(zone))
            case {"kind": "intervals", "closed": closed, "left": left, "right": right}:
                ends = self.column(left), self.column(right)
                return pd.Series(pd.arrays.IntervalArray.from_arrays(*ends, closed))
            case {"kind": "sparse", "fill": fill, "values": values}:
                dense = self.column(values)
                return dense.astype(pd.SparseDtype(dense.dtype, cells.from_json(fill)))
            case {"kind": "arrow", "stream": stream}:
                return _from_arrow(stream)
            case {"kind": "cells", "dtype": dtype, "cells": values}:
                return pd.Series(cells.as_objects(values), dtype=dtype)
        raise ValueError(f"a column is of the unknown kind {described['kind']!r}")

    def _index(self, described: Described) -> pd.Index:
        names = list(map(cells.from_json, described["names"]))
        if "range" in described:
            return pd.RangeIndex(*described["range"], name=names[0])
        levels = [_as_index(self.column(each)) for each in described["levels"]]
        if described["multi"]:
            return pd.MultiIndex.from_arrays(levels, names=names)
        return levels[0].set_names(names)


def _as_index(column: pd.Series) -> pd.Index:
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _arrow() -> Any:
    return library("pyarrow", "parquet", "columns with Arrow's types")


def _to_arrow(column: pd.Series) -> str:
    arrow = _arrow()
    table, sink = arrow.table({"values": column.array}), arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _from_arrow(stream: str) -> pd.Series:
    table = _arrow().ipc.open_stream(base64.b64decode(stream)).read_all()
    table.validate(full=True)
    return pd.Series(pd.arrays.ArrowExtensionArray(table["values"]))
