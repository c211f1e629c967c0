"""`poly(x)` and `bs(x)`: several columns for one variable, learned from the rows that count."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import Arithmetic
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, FormulaError
from formulaic_bayes.syntax.arguments import Arguments, items, number
from formulaic_bayes.syntax.nodes import Call

type Functions = Callable[[np.ndarray], np.ndarray]


def learn_basis(call: Call, table: Table) -> tuple[Arithmetic, Functions, int]:
    """The variable, its basis functions, and their number."""
    build: Callable[[np.ndarray, np.ndarray], Functions]
    if call.name == "poly":
        arguments = Arguments(call, ["x", "degree"], ["raw"])
        width = arguments.whole("degree", 1, least=1)
        limits.enforce(width, limits.POLYNOMIAL_DEGREE, "degrees", "Use `s()`.", call.span)
        build = partial(_polynomials, width, arguments.flag("raw", False))
    else:
        arguments = Arguments(call, ["x", "df"], ["knots", "degree"])
        degree = arguments.whole("degree", 3, least=1)
        # Past degree 19, SciPy's spline routines overrun their memory.
        limits.enforce(degree, limits.SPLINE_DEGREE, "degrees", "Raise `df` instead.", call.span)
        knots = [number(knot) for knot in items(arguments["knots"])] if "knots" in arguments else []
        width = arguments.whole("df", degree + len(knots), least=degree)
        build = partial(_b_splines, width, degree, knots)
    limits.enforce(width, limits.DESIGN_COLUMNS, "basis columns", "Use fewer.", call.span)
    limits.enforce(width * len(table), limits.DESIGN_CELLS, "basis cells", "Use fewer.", call.span)
    variable, counts = Arithmetic(arguments["x"]), table.transform_counts
    values = variable(table)[counts > 0]
    if len(np.unique(values)) <= width:
        cause = f"`{call}` needs more than {width} distinct values of `{arguments['x']}`."
        raise DataError(cause, call.span, "Ask for fewer columns.")
    try:
        return variable, build(values, counts[counts > 0]), width
    except ValueError as failure:
        raise FormulaError(f"`{call}` cannot be built: {failure}.", call.span) from None


def _polynomials(degree: int, raw: bool, x: np.ndarray, counts: np.ndarray) -> Functions:
    """Unless `raw`, orthonormal over the counted rows, as R's are over the rows."""
    from formulae.transforms import Polynomial

    unweighted = Polynomial()
    columns = unweighted(x, degree, raw)
    if raw:
        return unweighted.eval
    means = weighted.mean(columns, counts)
    root = np.linalg.cholesky((columns - means).T * counts @ (columns - means)).T
    return lambda x: (unweighted.eval(x) - means) @ np.linalg.inv(root)


def _b_splines(
    width: int, degree: int, knots: list[float], x: np.ndarray, counts: np.ndarray
) -> Functions:
    """With knots at quantiles unless they are given, and columns whose means are zero."""
    from formulae.transforms import BSpline
    from formulae.utils import get_centering_matrix

    inner = width - degree
    if knots and len(knots) != inner:
        raise ValueError(f"df={width} with degree={degree} needs {inner} knots, not {len(knots)}")
    placed = knots or weighted.quantiles(x, counts, np.linspace(0, 1, inner + 2)[1:-1])
    splines = BSpline()
    columns = splines(x, knots=placed, degree=degree, center=False)
    centring = get_centering_matrix(weighted.mean(columns, counts)[None])
    return lambda x: splines.eval(x) @ centring
