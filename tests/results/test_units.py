"""What counts as one unit of a criterion, and when its importance ratios are trusted."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from helpers import flat
from invented import invented
from scipy import signal, special, stats

import formulaic_bayes as fb
from formulaic_bayes.results.comparison import criteria

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*cannot be trusted for")


@pytest.fixture
def cells():
    cells = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2, 3], "y": [0, 1, 0, 1, 0, 1, 9.0]})
    return cells.assign(w=[9, 1, 4, 7, 2, 12, 0], s=1.0, pair=cells.x % 2)


def expanded(cells):
    return cells.loc[cells.index.repeat(cells.w)].reset_index(drop=True)


def assert_alike(one, other, tolerance=1e-9):
    for figure in ("elpd", "se", "p", "units"):
        assert getattr(one, figure) == pytest.approx(getattr(other, figure), abs=tolerance)


def test_a_frequency_table_is_scored_and_compared_as_its_rows(cells):
    tabled, listed = (
        [invented(f"{left} ~ {right}", data, draws=200) for right in ("x", "1")]
        for left, data in (("y | weights(w)", cells), ("y", expanded(cells)))
    )
    for name in ("loo", "waic", "dic"):
        assert_alike(getattr(tabled[0], name)(), getattr(listed[0], name)())
        pd.testing.assert_frame_equal(fb.compare(tabled, name), fb.compare(listed, name), atol=1e-4)
    assert_alike(tabled[0].loo(by="pair"), listed[0].loo(by="pair"))
    assert list(tabled[0].loo().pointwise["count"]) == [9, 1, 4, 7, 2, 12]


def test_a_frequency_tables_counts_are_dealt_to_folds_one_by_one(cells):
    """Under a flat prior, a held-out row's density is a known normal."""
    cells["y"] *= 6
    fit = fb.fit("y | se(s) + weights(w) ~ 1; prior * ~ flat", cells, seed=1, quiet=True)
    y, exact = expanded(cells).y.to_numpy(), np.empty(35)
    for fold in np.array_split(np.random.default_rng(0).permutation(35), 3):
        rest = np.delete(y, fold)
        exact[fold] = stats.norm.logpdf(y[fold], rest.mean(), np.sqrt(1 + 1 / len(rest)))
    found = fit.kfold(3)
    assert found.elpd == pytest.approx(exact.sum(), abs=0.3)
    assert found.se == pytest.approx(exact.std() * 35**0.5, rel=0.05)


def test_a_weight_under_one_is_left_out_whole_and_counts_for_its_share(cells):
    cells = cells[:6].assign(w=[0.2, 0.5, 1, 1.5, 2.5, 30])
    fit = invented("y | se(s) + weights(w) ~ 1", cells, draws=4000)
    mean, total = np.average(cells.y, weights=cells.w), cells.w.sum()
    normal = stats.norm.ppf((np.random.default_rng(0).permutation(4000) + 0.5) / 4000)
    (name,) = fit.model.graph.stored
    fit.posterior.values[name][0, :, 0] = mean + normal / np.sqrt(total)
    rest = total - np.minimum(cells.w, 1)
    centre = (mean * total - (total - rest) * cells.y) / rest
    exact = stats.norm.logpdf(cells.y, centre, np.sqrt(1 + 1 / rest))
    for found in (fit.loo(), fit.waic()):
        np.testing.assert_allclose(found.pointwise["elpd"] / cells.w, exact, atol=0.003)
    assert flat(fit, "Intercept").mean() == pytest.approx(mean)


def test_persons_with_no_answers_are_not_units():
    answers = pd.DataFrame(np.random.default_rng(0).integers(2, size=(20, 3))).add_prefix("q")
    with_blanks = answers.reindex(range(40))
    one, other = (invented("t =~ rasch(q0..q2)", x, draws=100) for x in (answers, with_blanks))
    assert_alike(one.loo(), other.loo(), 0.01)


@pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
def test_fits_are_compared_only_if_each_response_has_the_same_rows(table):
    table.loc[:4, "y"] = table.loc[50:, "amount"] = table.loc[20, "z"] = np.nan
    one, two, fewer = (invented(f"y ~ {x}; log(amount) ~ 1", table, 50) for x in ("1", "x", "z"))
    assert np.isfinite(fb.compare([one, two])["elpd"]).all()
    with pytest.raises(fb.UsageError, match="one of their responses, as at row 20"):
        fb.compare([one, fewer])
    for group in ("observed_data", "posterior_predictive"):
        gaps = one.idata[group]["y"].isnull().to_numpy()
        assert (gaps == (np.arange(60) < 5)).all()


def test_a_likelihood_that_hardly_varies_is_trusted_whatever_its_tail():
    excess = stats.genpareto(3).ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    ratios = 1 + excess / excess.max() * [0.05, 500]
    found = criteria._smoothed_importance(-np.log(ratios))
    assert list(found["reliable"]) == [True, False]
    assert np.isnan(found["pareto_k"][0]) and found["pareto_k"][1] > 2
    assert found["elpd"][0] == pytest.approx(-np.log(ratios[:, 0].mean()), abs=1e-4)


def test_correlated_draws_are_smoothed_as_arviz_smooths_them(table):
    fit = invented("y ~ x", table, draws=2000)
    rng = np.random.default_rng(0)
    for values in fit.posterior.values.values():
        values[0] = 1 + 0.03 * signal.lfilter([1], [1, -0.8], rng.normal(size=values[0].shape), 0)
    efficiency = fit.summary()["ess_bulk"].mean() / 2000
    assert efficiency == pytest.approx(0.2 / 1.8, rel=0.25)
    likelihoods = fit.log_likelihood().to_numpy()[0].T
    log_weights, pareto_k = array_stats.psislw(likelihoods, r_eff=efficiency, axis=-1)
    found = fit.loo()
    np.testing.assert_allclose(found.pareto_k, pareto_k, atol=1e-6)
    assert found.elpd == pytest.approx(special.logsumexp(log_weights + likelihoods, axis=1).sum())


def test_a_held_out_score_that_one_draw_decides_is_not_trusted():
    block = np.random.default_rng(0).normal(size=(4000, 2)) * [1, 30]
    assert list(criteria._averaged(block)["reliable"]) == [True, False]
