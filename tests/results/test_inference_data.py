"""ArviZ's own functions on `fit.idata`, and the summary's further columns."""

import pickle

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import saved_fits
import xarray as xr
from invented import invented
from scipy import signal

import formulaic_bayes as fb
from formulaic_bayes.results.draws import summary
from formulaic_bayes.results.prediction.predictions import Question

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_nothing_by_row_is_computed_until_it_is_wanted(table, monkeypatch):
    fit, asked, blocks = invented("y ~ x", table, draws=100), [], Question.blocks
    monkeypatch.setattr(
        Question, "blocks", lambda q, *rest: asked.append(q.kind) or blocks(q, *rest)
    )
    assert "log_likelihood" in repr(fit.idata)
    assert "posterior_predictive" in fit.idata._repr_html_()
    assert len(az.summary(fit.idata.copy(deep=True))) == 3
    assert not asked
    picked = {"draw": [5, 2], "unit": 7}
    for _ in range(2):
        found = fit.idata["log_likelihood"]["y"].isel(picked).values
    assert asked == ["log_likelihood"]
    np.testing.assert_array_equal(found, fit.log_likelihood().isel(picked))


def test_arviz_scores_compares_and_checks(therapy):
    assert az.loo(therapy.idata).elpd == pytest.approx(therapy.loo().elpd, abs=0.1)
    assert list(az.compare({"a": therapy.idata, "b": therapy.idata})["elpd_diff"]) == [0, 0]
    replicated = therapy.idata["posterior_predictive"]["drinks"]
    np.testing.assert_array_equal(replicated, therapy.predict(kind="response"))
    assert az.plot_ppc_dist(therapy.idata, kind="ecdf", num_samples=3).viz["figure"].item().axes
    plt.close("all")


def test_a_learners_first_choices_keep_their_one_likelihood():
    fit = fb.load(saved_fits.FOLDER / "pooled_bandit.nc")
    values = fit.idata["log_likelihood"]["choice"]
    np.testing.assert_array_equal(values, fit.log_likelihood())
    varies = (values.max(["chain", "draw"]) > values.min(["chain", "draw"])).values
    constant = values[0, 0, ~varies].sum().item()
    assert constant < 0
    rest = az.loo(fit.idata.isel(unit=varies), reff=1)
    assert rest.elpd + constant == pytest.approx(fit.loo().elpd, abs=0.05)


def test_it_pickles_and_stays_unread(table):
    fit = invented("y ~ x + (1 | g)", table, draws=100)
    copy = pickle.loads(pickle.dumps(fit.idata))
    assert not copy["log_likelihood"]["y"].variable._in_memory
    xr.testing.assert_identical(copy, fit.idata)


def test_any_index_and_response_name_can_be_exported(table, tmp_path):
    table = table.rename(columns={"y": "unit"}).set_index(["a", "g"])
    fit = invented("unit ~ x", table, draws=100)
    fit.idata.to_netcdf(tmp_path / "arviz.nc")
    with xr.open_datatree(tmp_path / "arviz.nc") as read:
        np.testing.assert_array_equal(read["log_likelihood"]["`unit`"], fit.log_likelihood())


def test_further_columns_come_on_request(therapy):
    table = therapy.summary("sigma", extra=True)
    assert list(table) == [*therapy.summary(), "median", "mcse", "geweke"]
    assert table["median"].item() == np.median(therapy.draws("sigma"))
    assert table["mcse"].item() == pytest.approx(az.mcse(therapy.draws("sigma")).item())
    assert list(therapy.summary(extra="geweke"))[-2:] == ["r_hat", "geweke"]
    with pytest.raises(fb.UsageError, match="Did you mean `median`"):
        therapy.summary(extra=["medians"])


def test_errors_allow_for_autocorrelation():
    """The mean of n steps of this AR(1) has the standard error 1 / (0.5 √n)."""
    noise = np.random.default_rng(0).normal(size=(300, 1, 2000))
    chains = 1e-12 * signal.lfilter([1], [1, -0.5], noise)
    assert summary.monte_carlo_error(chains).mean() == pytest.approx(2e-12 / 2000**0.5, 0.05, 0)
    assert summary.geweke(chains).std() == pytest.approx(1, abs=0.12)
    drifting = chains[:4, 0] + 1e-12 * np.outer([0, 0, -3, 0], np.linspace(1, 0, 2000))
    assert summary.geweke(drifting[None]) < -3
    assert np.isnan(summary.geweke(np.ones((1, 2, 200))))
