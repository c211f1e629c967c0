"""Prior checks, plots, notebook views and the report."""

import base64
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import flat
from matplotlib.text import Text
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen import compiling
from formulaic_bayes.display.pages import exhibits
from formulaic_bayes.display.pages.methods import methods
from formulaic_bayes.inference.draws import Attempt, Draws, Settings
from formulaic_bayes.results.simulation.tables import prior

SCRIPT = "<script>alert(1)</script>"
LEVELS = ["!", '"quoted" & <b>', "_a $x^$", "long " * 30 + "level"]


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


def made_up(model, **centres):
    """A fit with invented draws near these values, as plots do not care where draws come from."""
    rng = np.random.default_rng(0)
    shapes = {
        node.name: (node.report or node.labels).shape
        for node in map(model.graph.__getitem__, model.graph.stored)
    }
    values = {
        name: centres.get(name, 0.5) + 0.05 * rng.normal(size=(2, 100, *shape))
        for name, shape in shapes.items()
    }
    return as_fit(model, values)


def as_fit(model, values):
    chains, draws = next(iter(values.values())).shape[:2]
    diverging = np.arange(chains * draws).reshape(chains, draws) == 7
    attempts = (Attempt(0.8, 1, 1, chains * draws),)
    return fb.Fit(
        model, Draws(values, {"diverging": diverging}, Settings(41, chains, draws), attempts)
    )


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(1)
    columns = {
        "cost $ in $": rng.normal(size=400),
        SCRIPT: rng.normal(size=400),
        "kind": rng.choice(LEVELS, 400),
        "shop": [f"shop {n % 200}" for n in range(400)],
        "secret": "do not publish",
    }
    formula = f"`cost $ in $` ~ `{SCRIPT}` * kind + shop\nprior sigma ~ exponential(2)"
    return made_up(fb.Model(formula, pd.DataFrame(columns)))


def texts(figure):
    figure.draw_without_rendering()
    return [each.get_text() for each in figure.findobj(Text) if each.get_visible()]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def images(self):
        found = (each for tag, each in self.tags if tag == "img")
        return {x["alt"]: base64.b64decode(x["src"].partition(",")[2]) for x in found}


def test_prior_predictions_follow_the_closed_form_and_compile_once(table, monkeypatch):
    priors = "prior x ~ normal(1, 2); prior g.sd = 3; prior sigma = 0.5"
    model = fb.Model(f"y ~ 0 + x + (1 | g); {priors}", table)
    y = model.prior_predict(draws=4000, seed=1).values[0]
    x, same = table.x.to_numpy(), np.equal.outer(*[table.g.to_numpy()] * 2)
    covariance = 4 * np.outer(x, x) + 9 * same + 0.25 * np.eye(60)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (y - x).T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(60), atol=0.1)
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=0.07)
    monkeypatch.setattr(compiling, "_built", None)
    np.testing.assert_array_equal(model.prior_predict(draws=4000, seed=1).values[0], y)
    assert not np.isin(model.prior_predict(draws=4000, seed=2), y).any()
    assert prior(model, 7, seed=1).shape == (1, 7)


def test_prior_draws_respect_bounds_and_centring(table):
    model = fb.Model("y ~ z; prior sigma ~ normal(0, 2)", table)
    draws = prior(model, 2000, seed=1).pooled()
    assert stats.kstest(draws["sigma"], stats.halfnorm(0, 2).cdf).pvalue > 0.001
    at_mean = draws["coef"] @ [1, table.z.mean()]
    stated = stats.t(*model.graph["coef"].priors[0].arguments)
    assert stats.kstest(at_mean, stated.cdf).pvalue > 0.001
    with pytest.raises(fb.PriorError, match="sigma lie almost wholly outside"):
        model.update("prior sigma ~ normal(-50, 2)").prior_predict()


def test_a_flat_prior_is_refused_by_name(table):
    model = fb.Model("y ~ x + z; prior z ~ flat", table)
    for call in (model.prior_predict, model.plot_prior_check):
        with pytest.raises(fb.PriorError, match=r"these have one: z\."):
            call()


def test_conditional_effects_equal_a_calculation_by_hand(table):
    fit = made_up(fb.Model('won ~ bernoulli() + x * C(a, ref="mid") + log(z) + (1 | g)', table))
    b = dict(zip(fit.summary().index, flat(fit, "*").T, strict=False))

    def by_hand(x, a, z):
        eta = b["Intercept"] + (b["x"] + b.get(f"x:a[{a}]", 0)) * x + b.get(f"a[{a}]", 0)
        return np.quantile(special.expit(eta + b["log(z)"] * np.log(z)), [0.05, 0.5, 0.95])

    shown = ["lower", "median", "upper"]
    both = fit.conditional_effects("x:a", prob=0.9)
    assert both.index.names == ["x", "a"]
    assert both.index[[0, -1]].tolist() == [(table.x.min(), "lo"), (table.x.max(), "top")]
    expected = [by_hand(x, a, table.z.mean()) for x, a in both.index]
    np.testing.assert_allclose(both[shown], expected)
    alone = fit.conditional_effects("z", at={"x": 2}, prob=0.9)
    assert alone.attrs["held"] == {"x": 2, "a": "mid"}
    np.testing.assert_allclose(alone[shown], [by_hand(2, "mid", z) for z in alone.index])
    second = fit.conditional_effects(["a", "x"]).index.unique("x")
    np.testing.assert_allclose(second, table.x.mean() + table.x.std() * np.array([-1, 0, 1]))

    panels = fit.plot_conditional().axes
    assert [axes.get_xlabel() for axes in panels] == ["x", "a", "z", "x"]
    np.testing.assert_allclose(panels[3].lines[2].get_ydata(), both.xs("top", level="a")["median"])

    calibration = fit.plot_check().axes[1].lines[-1].get_ydata()
    rows = fit.predict(groups="zero").mean(("chain", "draw")).argsort().values.reshape(3, 20)
    np.testing.assert_allclose(calibration, table.won.to_numpy()[rows].mean(axis=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.conditional_effects("kinds"), "Did you mean `kind`"),
        (lambda fit: fit.conditional_effects("kind:kind"), "one predictor or two"),
        (lambda fit: fit.conditional_effects(3), "one predictor or two"),
        (lambda fit: fit.conditional_effects("shop", at={"kind": LEVELS}), "several values"),
        (lambda fit: fit.conditional_effects("shop", at={"kind": "new"}), "fitted levels"),
        (lambda fit: fit.conditional_effects("shop", at=["kind"]), "`at` cannot be"),
        (lambda fit: fit.plot_forest("sigam"), "Did you mean `sigma`"),
        (lambda fit: fit.plot_forest([]), "no labels"),
        (lambda fit: fit.plot_trace("*"), "limit is 200"),
        (lambda fit: fit.model.prior_predict(draws=0), "whole number"),
        (lambda fit: fb.plot_comparison(fit.summary()), "not a table from `compare`"),
        (lambda fit: fit.report("data.csv"), "ends in .html"),
    ],
)
def test_mistakes_are_explained(awkward, call, message):
    with pytest.raises(fb.Error, match=message):
        call(awkward)


def test_plots_of_draws_show_their_quantiles(awkward):
    labels = [f"shop[shop {n}]" for n in (1, 7)]
    draws = np.array([flat(awkward, label) for label in labels])
    (axes,) = awkward.plot_forest(labels).axes
    np.testing.assert_allclose(axes.lines[0].get_xdata(), np.median(draws, axis=1))
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, np.quantile(draws, [0.025, 0.975], axis=1).T)
    x, height = awkward.plot_posterior(labels[0]).axes[0].lines[0].get_data()
    assert np.trapezoid(height, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(x * height, x) == pytest.approx(draws[0].mean(), abs=0.01)
    _, trace = awkward.plot_trace(labels[0]).axes
    np.testing.assert_array_equal(trace.lines[1].get_ydata(), draws[0, 100:])
    assert trace.collections[0].get_segments()[0][0, 0] == 7


@pytest.mark.filterwarnings("error")
def test_many_awkward_labels_are_drawn_as_text_and_settings_are_left_alone(awkward):
    plt.close("all")
    plt.figure()
    settings = dict(matplotlib.rcParams)
    forest = texts(awkward.plot_forest())
    assert {r"kind[_a \$x^\$]", SCRIPT, "shop[shop 199]"} <= set(forest)
    assert max(map(len, forest)) <= 55
    assert any("first 24 of 208" in text for text in texts(awkward.plot_posterior()))
    assert r"_a \$x^\$" in texts(awkward.plot_conditional([SCRIPT, "kind"]))
    assert r"cost \$ in \$" in texts(awkward.model.plot())
    assert dict(matplotlib.rcParams) == settings
    assert len(plt.get_fignums()) == 5


def test_a_check_of_counts_tallies_the_data_and_the_family(table):
    fit = made_up(fb.Model("count ~ poisson()", table), coef=np.log(1.5))
    (axes,) = fit.plot_check().axes
    observed = [bar.get_height() for bar in axes.patches]
    np.testing.assert_array_equal(np.trim_zeros(observed, "b"), np.bincount(table["count"]))
    expected = 60 * stats.poisson(1.5).pmf(range(4))
    np.testing.assert_allclose(axes.lines[0].get_ydata()[:4], expected, atol=1.5)


def test_a_check_of_a_long_table_draws_a_part_of_it():
    y = np.random.default_rng(0).normal(size=30_000)
    figure = made_up(fb.Model("y ~ 1", pd.DataFrame({"y": y}))).plot_check()
    x, shares = figure.axes[1].lines[-1].get_data()
    assert len(x) <= 600
    np.testing.assert_allclose(shares, stats.norm.cdf(x), atol=0.02)
    assert "20,000 of the 30,000" in figure.get_supxlabel()


def test_an_ordinal_response_is_shown_by_category(table):
    table = table.assign(rating=np.tile([-3, 0, 0, 5], 15))
    model = fb.Model("rating ~ cumulative() + x * b", table)
    fit = as_fit(model, prior(model, 100, seed=1).values)
    curve, chances = fit.conditional_effects("x"), ["-3", "0", "5"]
    new = pd.DataFrame({"x": curve.index.unique("x"), "b": "p"})
    assert curve.index.unique("category").tolist() == chances
    np.testing.assert_allclose(
        curve["mean"], fit.predict(new).mean(("chain", "draw")).values.ravel()
    )
    labels = [axes.get_ylabel() for axes in fit.plot_conditional().axes]
    assert labels == ["probability"] * 2 + [f"P(rating = {each})" for each in chances]
    (axes,) = fit.plot_check().axes
    assert [bar.get_height() for bar in axes.patches] == [0.25, 0.5, 0.25]


def test_a_check_counts_rows_by_their_weights():
    tallies = pd.DataFrame({"y": [0, 1, 2, 3], "n": [30, 12, 0, 5]})
    (axes,) = made_up(fb.Model("y | weights(n) ~ poisson()", tallies)).plot_check().axes
    assert [bar.get_height() for bar in axes.patches][:4] == [30, 12, 0, 5]


@pytest.mark.parametrize("side", [1, -1])
def test_a_check_of_censored_values_shows_kaplan_and_meiers_curve(table, side):
    model = fb.Model("y | cens(lost) ~ 1", table.assign(lost=side * table.won))
    x, shares = made_up(model).plot_check().axes[0].lines[-1].get_xydata()[1::2].T
    known = stats.ecdf(stats.CensoredData.right_censored(side * table.y, table.won))
    expected = known.cdf.evaluate(x) if side == 1 else known.sf.evaluate(-x - 1e-9)
    np.testing.assert_allclose(shares, expected, atol=2e-3)


def test_a_report_of_an_approximate_fit_says_so(table, tmp_path):
    fit = fb.fit("y ~ x", table, method="laplace", seed=1, quiet=True)
    page = Page(fit.report(tmp_path / "report.html").read_text(encoding="utf-8"))
    assert f"Pareto k of {fit.verdict.pareto_k:.2f}" in page.text
    assert not any(word in page.text for word in ("R-hat", "No-U-Turn", "Draws in order"))


def test_a_comparison_shows_differences_and_weights():
    columns = {"elpd_diff": [0, -4], "diff_se": [0, 1.5], "weight": [0.8, 0.2], "reliable": True}
    left, right = fb.plot_comparison(pd.DataFrame(columns, pd.Index([2, 0], name="p"))).axes
    assert [each.get_text() for each in left.get_yticklabels()] == ["p = 2", "p = 0"]
    assert left.collections[0].get_segments()[1][:, 0].tolist() == [-7, -1]
    assert [bar.get_width() for bar in right.patches] == [0.8, 0.2]


@pytest.mark.parametrize(
    ("formula", "arrows"),
    [
        ("y ~ x", 3),
        ("y ~ x + (x | g) + (1 | a); sigma ~ z", 9),
        ("spend ~ hurdle(lognormal) + x + mm(visits, var=1)", 10),
        ("; ".join(f"y{n} ~ x" for n in range(20)), 3),
    ],
)
def test_a_diagram_has_every_arrow_and_no_boxes_that_overlap(table, formula, arrows):
    table = table.assign(**{f"y{n}": table.y + n for n in range(20)})
    (axes,) = fb.Model(formula, table).plot().axes
    boxes = [each.get_bbox() for each in axes.patches if each.get_zorder() == 2]
    assert sum(hasattr(each, "get_arrowstyle") for each in axes.patches) == arrows
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert "60 rows" in texts(axes.figure)


def test_notebook_views_keep_users_text_as_text(awkward):
    views = [awkward.model, awkward, awkward.hypothesis(f"`{SCRIPT}` > 0")]
    model, fit, _ = pages = [Page(each._repr_html_()) for each in views]
    for page in pages:
        assert SCRIPT in page.text
        assert not {"script", "b"} & {tag for tag, _ in page.tags}
        assert "mathjax_ignore" in page.tags[0][1]["class"]
    assert "`cost $ in $`~gaussian(mu, sigma)" in model.text
    assert all(line in fit.text for line in str(awkward.verdict).splitlines())
    assert "And 148 more" in fit.text


def test_showing_a_model_loads_neither_jax_nor_matplotlib():
    program = """
import sys, formulaic_bayes as fb
model = fb.Model("y ~ x", {"y": [1, 2, 4.0], "x": [0, 1, 3]})
assert "gaussian" in str(model) and "gaussian" in model._repr_html_()
sys.exit(bool({"jax", "matplotlib", "xarray", "h5py"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_report_is_self_contained_and_keeps_users_text_as_text(awkward, tmp_path):
    path = awkward.report(tmp_path / "report.html", title=f'"></title>{SCRIPT}')
    html = path.read_text(encoding="utf-8")
    page = Page(html)
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    links = [x[key] for _, x in page.tags for key in ("src", "href") if key in x]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert "url(" not in html
    assert LEVELS[1] in page.text
    assert all(problem in page.text for problem in awkward.verdict.problems)
    for fact in ("seed 41", "2 chains of 100 draws", "sigma ~ exponential(2)", "did not pass"):
        assert fact in page.text.rpartition("Methods")[2]
    drawn = "".join("".join(ElementTree.fromstring(x).itertext()) for x in page.images.values())
    assert SCRIPT in drawn
    assert "cost $ in $" in drawn
    assert "do not publish" not in html + drawn
    assert len(page.images) == 6
    assert len(html) < 2e6
    assert not plt.get_fignums()


def test_a_failed_report_leaves_the_earlier_one(awkward, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    broken = exhibits.Exhibit("checks", "", "", lambda: 1 / 0)
    monkeypatch.setattr("formulaic_bayes.display.pages.report.SOURCES", [lambda _: [broken]])
    with pytest.raises(ZeroDivisionError):
        awkward.report(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")
    with pytest.raises(fb.FileError, match="no folder"):
        awkward.report(tmp_path / "absent" / "report.html")


def test_a_report_of_several_responses_and_a_flat_prior(table, tmp_path):
    model = fb.Model("y ~ x; spend ~ hurdle(gamma) + mm(visits, var=0); prior y.x ~ flat", table)
    page = Page(made_up(model).report(tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "Not drawn. A flat prior" in page.text
    assert {"Conditional effects: y", "Memberships: visits"} <= page.images.keys()
    assert "The fitted model against the data: spend" in page.images
    assert "Conditional effects: spend" not in page.text


def test_a_report_of_a_learning_rule(tmp_path):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame(
        {
            "subject": np.repeat(["Ann Smith", "Bo Jones", "Cy Brown"], 20),
            "choice": rng.choice(["$a", "b$", None], 60, p=[0.5, 0.4, 0.1]),
            "reward": rng.integers(0, 2, 60),
        }
    )
    fit = made_up(fb.Model("choice ~ bandit(reward) + pool(subject)", trials))
    page = Page(fit.report(tmp_path / "report.html").read_text(encoding="utf-8"))
    assert {
        "Subjects",
        "Choices over trials",
        "What the priors alone predict",
    } <= page.images.keys()
    assert "Smith" not in page.text + b"".join(page.images.values()).decode()
    shares = [bar.get_height() for bar in fit.plot_check().axes[0].patches]
    np.testing.assert_allclose(shares, trials.choice.value_counts(normalize=True).sort_index())


def test_each_of_two_rules_beside_a_response_has_its_states_and_figures():
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, 2, 30) for name in ("left", "right", "won", "paid", "x")}
    trials = pd.DataFrame(columns).assign(rt=rng.normal(size=30))
    fit = made_up(fb.Model("rt ~ x; left ~ bandit(won); right ~ bandit(paid)", trials))
    alpha = fit.draws("right.alpha").to_numpy().ravel()
    values, errors = np.zeros((2, len(alpha))), []
    for choice, reward in zip(trials.right, trials.paid, strict=True):
        errors.append(reward - values[choice])
        values[choice] += alpha * errors[-1]
    np.testing.assert_allclose(fit.states(response="right")["error"], np.mean(errors, axis=1))
    observed = fit.plot_choices(response="right").axes[1].lines[1].get_ydata()
    np.testing.assert_allclose(observed, trials.right.to_numpy().reshape(15, 2).mean(axis=1))
    with pytest.raises(fb.UsageError, match="one of: left, right"):
        fit.states()
    titles = {each.title for source in exhibits.SOURCES for each in source(fit)}
    assert {f"Choices over trials: {name}" for name in ("left", "right")} <= titles
    assert [x for x in titles if x.startswith("Conditional")] == ["Conditional effects: rt"]
    assert "rt followed the gaussian family" in methods(fit)
    assert "right followed the learning rule bandit" in methods(fit)
