"""A user's function that reads something which changes after the model is built."""

import pytest
from invented import invented

import formulaic_bayes as fb


@pytest.mark.parametrize("term", ["bend(z)", "scale(bend(z))", "C(bend(z) > 2)", "offset(bend(z))"])
def test_new_data_are_refused_while_a_function_gives_other_values(term, table):
    power = [1.0]
    fit = invented(f"y ~ {term}", table, functions={"bend": lambda z: z ** power[0]})
    before = fit.predict(table.head(3))
    power[0] = 2.0
    with pytest.raises(fb.UsageError, match=r"`bend\(z\)` no longer gives"):
        fit.predict(table.head(3))
    power[0] = 1.0
    assert fit.predict(table.head(3)).equals(before)
