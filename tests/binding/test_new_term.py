"""A term is one class and one registration."""

import numpy as np
import pandas as pd
import pytest
from set_values import fit_at

import formulaic_bayes as fb
from formulaic_bayes.data.arithmetic import Arithmetic
from formulaic_bayes.graph.expressions import Operation
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.coefficients import coefficient_prior, coefficient_report
from formulaic_bayes.terms.predictors import TERMS


class Hinge(PredictorTerm):
    """b × max(x − the fitted rows' median, 0)."""

    def __init__(self, node, table):
        self.name, self.variables = str(node), [Arguments(node, ["x"])["x"]]

    @classmethod
    def bind(cls, builder, uses):
        term = uses[0][0]
        x = Arithmetic(term.variables[0])
        knot = np.median(x(builder.table))
        beyond = builder.rows(term.name, lambda table: np.maximum(x(table) - knot, 0))
        for _, part in uses:
            report = coefficient_report(part.prefix, [(term.name, term.name)])
            slope = builder.parameter(report, coefficient_prior(part.typical.unit), near=0)
            part.add(Operation("*", (slope, beyond)), term.name)


def test_a_new_term_predicts_has_an_effect_and_is_saved(monkeypatch, tmp_path):
    monkeypatch.setitem(TERMS, "hinge", Hinge)
    table = pd.DataFrame({"x": np.arange(10.0), "y": np.random.default_rng(0).normal(size=10)})
    model = fb.Model("y ~ hinge(x)", table)
    fit_at(model, {"Intercept": 1, "hinge(x)": 2, "sigma": 1}).save(tmp_path / "fit")
    fit = fb.load(tmp_path / "fit")
    np.testing.assert_allclose(fit.predict({"x": [0, 6.5]}, kind="mean")[0, 0], [1, 5])
    assert fit.effect("x")["mean"].item() == pytest.approx(1)
    with pytest.raises(fb.FormulaError, match="can only be a term of its own"):
        fb.Model("y ~ log(hinge(x))", table)
