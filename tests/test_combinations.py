"""Every piece with every other: a generated program is refused, or else works throughout."""

import numpy as np
import pytest
from helpers import unsampled
from programs import ALL_FAMILIES, generated

import formulaic_bayes as fb
from formulaic_bayes.codegen import compiling

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
QUICK = (2, 12, 18)
SEEDS = range(2 * len(ALL_FAMILIES))


@pytest.fixture(autouse=True)
def hasty_compiling(monkeypatch):
    """Each program here runs once."""
    monkeypatch.setitem(compiling._CPU_OPTIONS, "xla_backend_optimization_level", 0)


def built(seed, table):
    """The model, or None if it is refused, which must be with a remedy."""
    try:
        return fb.Model(*generated(seed, table))
    except fb.Error as error:
        assert error.remedy
        return None


def test_most_programs_build_and_the_rest_are_refused_with_a_remedy(table):
    models = [built(seed, table) for seed in range(len(ALL_FAMILIES))]
    assert all(model.code() and str(model) for model in filter(None, models))
    assert models.count(None) < len(models) / 4
    assert all(models[seed] for seed in QUICK)


@pytest.mark.parametrize(
    "seed", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in SEEDS]
)
def test_a_program_has_a_density_and_simulates_predicts_and_is_saved(seed, table, tmp_path):
    if not (model := built(seed, table)):
        return
    fit, (potential, gradient) = unsampled(model)
    assert np.isfinite(potential).all()
    assert np.isfinite(gradient).all()
    fit.save(tmp_path / "fit.nc")
    loaded, frame = fb.load(tmp_path / "fit.nc"), model.bound.table.frame
    assert loaded.summary().equals(fit.summary())

    # Fitted rows, given as new data in another order, get the answers that they had.
    name, picked = model.bound.responses[seed % len(model.bound.responses)].name, range(59, 0, -1)
    for ask in (fb.Fit.predict, fb.Fit.log_likelihood):
        fitted = ask(fit, response=name).values
        assert np.isfinite(fitted).all()
        again = ask(loaded, frame.iloc[picked], response=name)
        np.testing.assert_allclose(again, fitted[:, :, picked], rtol=1e-6, atol=1e-9)
    assert np.isfinite(fit.predict(kind="response", response=name)).all()

    settable = {x.label for x in model.graph.population_labels.entries if x.node in unknowns(model)}
    values = fit.summary()["mean"][list(settable)]
    simulated = model.simulate(values, seed=seed)
    assert values.to_dict() == pytest.approx(
        {x: simulated.attrs["parameters"][x] for x in settable}
    )
    assert not np.isnan(fit.log_likelihood(simulated, response=name)).any()


def unknowns(model):
    return {node.name for node in model.graph.unknowns}
