"""Figures of replicated outcomes beside the observed ones, in the form that suits the outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import BANDS, MODEL, Axes, Figure, ink, plain
from formulaic_bayes.lazy import mpl
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.replicates import Replicates, responses_to_show
from formulaic_bayes.results.simulation.tables import prior
from formulaic_bayes.validation import chosen_seed

type Panel = Callable[[Axes, _View], None]

_REPLICATES = 200
_CURVES = 50
_CURVE_POINTS = 300
_MOST_BARS = 40
_CALIBRATION_BINS = 10
# Replicates that range this many times as far as the data need a compressed axis.
_FAR = 20
_FURTHEST = 1e6


def plot_prior_check(
    model: CompiledModel, *, response: str | None = None, seed: int | None = None
) -> Figure:
    """Outcomes drawn from the priors alone, beside the observed ones."""
    responses, seed = responses_to_show(model, response), chosen_seed(seed)
    draws = prior(model, _REPLICATES, seed).pooled()
    return _check([Replicates(model, each, draws, seed) for each in responses], "prior")


def plot_check(fit: Fitted, *, response: str | None = None, seed: int | None = None) -> Figure:
    """Replicated outcomes beside the observed ones."""
    responses, seed = responses_to_show(fit.model, response), fit.seed_or(seed)
    draws = fit.posterior.thinned(_REPLICATES)
    replicates = [Replicates(fit.model, each, draws, seed, ranked=True) for each in responses]
    return _check(replicates, "posterior")


class _View:
    """One response's replicates, and the range and scale in which their amounts are seen best.

    `amounts` are the observed values and `curves` some replicates, less a two-part family's zeros.
    """

    def __init__(self, replicates: Replicates) -> None:
        self.replicates, self.family = replicates, replicates.response.outcome.family
        seen, known, values = replicates.observed, replicates.uncensored, replicates.values
        self.is_two_part = self.family.gates_zeros and not known
        if known:
            seen = np.append(seen, known.values[-1])  # It may be an interval's end.
        rows = [seen, *values[:: -(-len(values) // _CURVES)]]
        self.amounts, *curves = (each[each != 0] if self.is_two_part else each for each in rows)
        self.curves = [each for each in curves if len(each)]

    @cached_property
    def window(self) -> tuple[float, float]:
        """A range that holds all of the data, and nearly all of three replicates in four."""
        seen = self.amounts
        ends = [np.quantile(x, [0.005, 0.995], method="nearest") for x in (seen, *self.curves)]
        lows, highs = np.clip(np.nan_to_num(ends), -1e100, 1e100).T
        low, high = np.quantile(lows, 0.25), np.quantile(highs, 0.75)
        reach = _FURTHEST * (np.abs(seen).max() or 1)
        low, high = np.clip([low, high], seen.min() / _FURTHEST if low > 0 else -reach, reach)
        return min(low, seen.min()), max(high, seen.max())

    @property
    def ranges_far(self) -> bool:
        return bool(np.ptp(self.window) > _FAR * np.ptp(self.amounts))

    @property
    def is_skewed(self) -> bool:
        """Whether nothing is negative, and half the data fill under an eighth of their range."""
        low, high = self.window
        is_signed = low < 0 or (low == 0 and not self.family.support.discrete)
        return not is_signed and bool(np.median(self.amounts) - low < (high - low) / 8)


def _check(responses: Sequence[Replicates], source: str) -> Figure:
    """A row of panels for each response."""
    views = [*map(_View, responses)]
    rows = [*map(_panels, views)]
    across = max(map(len, rows))
    figure = canvas.blank(2.6 + 3.2 * across, 0.7 + 3 * len(rows))
    places = figure.add_gridspec(len(rows), across)
    for at, (view, row) in enumerate(zip(views, rows, strict=True)):
        for column, panel in enumerate(row):
            place = places[at, column] if len(row) == across else places[at, :]
            panel(canvas.tidy(figure.add_subplot(place)), view)
    keys = [mpl.lines.Line2D([], [], color=colour, linewidth=2) for colour in (ink(), MODEL)]
    canvas.legend(figure, keys, ["observed", f"replicated from the {source}"])
    notes = [note for each in responses for note in each.notes]
    if any(panel in (_categories, _counts, _calibration) for row in rows for panel in row):
        notes.append("Replicates have thick 50% and thin 95% intervals.")
    if notes:
        canvas.footnote(figure, " ".join(dict.fromkeys(notes)))
    return figure


def _panels(view: _View) -> list[Panel]:
    replicates, family = view.replicates, view.family
    if replicates.uncensored:
        return [_cumulative]
    if replicates.categories:
        return [_categories] if replicates.expected is None else [_categories, _calibration]
    is_few = family.support.discrete and _highest_count(replicates) < _MOST_BARS
    if view.is_two_part:
        return [_zeros, _counts if is_few else _cumulative]
    if family.support.discrete:
        return [_counts if is_few else _cumulative]
    return [_cumulative] if view.ranges_far else [_densities, _cumulative]


def _zeros(axes: Axes, view: _View) -> None:
    replicates = view.replicates
    shares, rows = (replicates.values == 0).mean(axis=1), len(replicates.observed)
    # Bins that hold whole numbers of rows have no spurious gaps.
    width = np.ceil(np.ptp(shares) * rows / 18 + 1e-9) / rows
    edges = np.arange(shares.min() - 0.5 / rows, shares.max() + width, width)
    axes.hist(shares, bins=list(edges), color=MODEL, alpha=0.5)
    axes.axvline((replicates.observed == 0).mean(), color=ink(), linewidth=2)
    axes.set(xlabel=f"share of rows with {plain(replicates.name, 24)} = 0", ylabel="replicates")
    axes.locator_params("y", integer=True)
    canvas.title(axes, "Zeros")


def _categories(axes: Axes, view: _View) -> None:
    replicates = view.replicates
    names, codes = zip(*replicates.categories.items(), strict=True)
    shares = np.array([(replicates.values == code).mean(axis=1) for code in codes])
    observed = [(replicates.observed == code).mean() for code in codes]
    _bars(axes, np.arange(len(codes)), np.array(observed), shares.T)
    canvas.name_ticks(axes, names, room=50)
    axes.set(xlabel=plain(replicates.name), ylabel="share of rows")


def _counts(axes: Axes, view: _View) -> None:
    """The last bar takes every count from its own upwards."""
    replicates = view.replicates
    first, last = int(view.is_two_part), max(int(_highest_count(replicates)), 1) + 1
    counts = np.arange(first, last + 1)

    def tally(values: np.ndarray) -> np.ndarray:
        return np.bincount(np.clip(values, 0, last).astype(int), minlength=last + 1)[first:]

    _bars(axes, counts, tally(replicates.observed), np.array([*map(tally, replicates.values)]))
    ticks = counts[:: -int(np.ceil(len(counts) / 12))]
    axes.set_xticks(ticks, [f"{count}{'+' * int(count == last)}" for count in ticks])
    axes.set_ylabel("rows")
    _name_amounts(axes, view)


def _bars(axes: Axes, at: np.ndarray, observed: np.ndarray, replicated: np.ndarray) -> None:
    axes.bar(at, observed, width=0.75, color=ink(), alpha=0.12)
    axes.hlines(observed, at - 0.375, at + 0.375, color=ink(), linewidth=2)
    canvas.intervals(axes, at, np.quantile(replicated, BANDS, axis=0), upright=True)


def _calibration(axes: Axes, view: _View) -> None:
    """A model with an intercept always matches the overall share, so rows are split up."""
    replicates = view.replicates
    assert replicates.expected is not None
    expected, (*_, (name, code)) = replicates.expected, replicates.categories.items()
    bins = min(_CALIBRATION_BINS, max(2, len(expected) // 20))
    distinct = np.unique(expected)
    edges = distinct if len(distinct) <= bins else np.quantile(expected, np.arange(bins) / bins)
    place = np.searchsorted(edges, expected, side="right")
    members = place == np.unique(place)[:, None]
    shares = (members / members.sum(axis=1, keepdims=True)).T
    bands = np.quantile((replicates.values == code) @ shares, BANDS, axis=0)
    canvas.intervals(axes, expected @ shares, bands, upright=True)
    axes.plot(expected @ shares, (replicates.observed == code) @ shares, "_", c=ink(), ms=13, mew=2)
    axes.set(xlabel="rows binned by predicted probability", ylabel=f"share of {plain(name, 24)}")


def _densities(axes: Axes, view: _View) -> None:
    (low, high), is_logged = view.window, view.is_skewed

    def curve(values: np.ndarray) -> np.ndarray:
        inside = values[(values >= low) & (values <= high)]
        if len(np.unique(inside)) < 2:
            return np.empty((0, 2))
        x, height = canvas.density(np.log10(inside) if is_logged else inside)
        return np.column_stack([10**x if is_logged else x, height * len(inside) / len(values)])

    _scale(axes, view)
    own, others = curve(view.amounts), [*map(curve, view.curves)]
    _overlay(axes, own, others)
    # One narrow replicate should not flatten the rest.
    peak, *peaks = (each[:, 1].max(initial=0) for each in (own, *others))
    axes.set(ylabel="density", yticks=[], ylim=(0, 1.15 * max(peak, np.quantile(peaks, 0.9)) or 1))
    _name_amounts(axes, view)


def _cumulative(axes: Axes, view: _View) -> None:
    def curve(values: np.ndarray) -> np.ndarray:
        return _steps(np.sort(values), np.arange(1, len(values) + 1) / len(values))

    _scale(axes, view)
    known, others = view.replicates.uncensored, [*map(curve, view.curves)]
    if known and known.gaps:
        # Steps would put every interval's share at its upper end, and so fake a lag.
        dots = np.column_stack([known.values, known.shares])[_thinned(len(known.values))]
        _overlay(axes, dots, others, linestyle="none", marker="o", markersize=4, clip_on=False)
    else:
        _overlay(axes, _steps(known.values, known.shares) if known else curve(view.amounts), others)
    axes.set(ylabel="cumulative share", ylim=(-0.02, 1.02))
    _name_amounts(axes, view)


def _thinned(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, _CURVE_POINTS).round().astype(int))


def _steps(x: np.ndarray, shares: np.ndarray) -> np.ndarray:
    kept = _thinned(len(x))
    return np.column_stack([np.repeat(x[kept], 2), np.repeat(np.append(0, shares[kept]), 2)[1:-1]])


def _overlay(axes: Axes, observed: np.ndarray, replicated: list[np.ndarray], **style: Any) -> None:
    lines = mpl.collections.LineCollection(
        replicated, color=MODEL, alpha=0.25, linewidth=0.8, rasterized=True
    )
    axes.add_collection(lines)
    axes.plot(*observed.T, color=ink(), linewidth=2, **style)


def _scale(axes: Axes, view: _View) -> None:
    """Linear, unless that would squeeze the data into a corner."""
    observed, (low, high) = view.amounts, view.window
    if low > 0 and (view.is_skewed or view.ranges_far):
        axes.set_xscale("log")
        is_narrow = high < 300 * low
        ticks: dict[str, Any] = {"subs": (1, 2, 5)} if is_narrow else {"numticks": 6}
        axes.xaxis.set_major_locator(mpl.ticker.LogLocator(**ticks))
        axes.xaxis.set_minor_formatter("")
    elif view.ranges_far or view.is_skewed:
        typical = np.median(np.abs(observed[observed != 0])) if observed.any() else 1
        linear = 10 ** np.floor(np.log10(typical))
        decades = np.log10(np.maximum([-low, high], linear) / linear).sum()
        axes.set_xscale("symlog", linthresh=linear, linscale=max(0.5, decades / 7))
        axes.xaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    if axes.get_xscale() != "linear":
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("-", "−"))
    if low < high:
        axes.set_xlim(low, high)


def _highest_count(replicates: Replicates) -> float:
    """Where the bars would end: past nearly all of the data, and of a typical replicate."""
    tops = np.quantile(replicates.values, 0.99, axis=1, method="higher")
    top = np.quantile(replicates.observed, 0.995, method="higher")
    return max(top, np.quantile(tops, 0.75, method="higher"))


def _name_amounts(axes: Axes, view: _View) -> None:
    axes.set_xlabel(plain(view.replicates.name, 32) + ", where not zero" * view.is_two_part)
    if view.is_two_part:
        canvas.title(axes, "Amounts")
