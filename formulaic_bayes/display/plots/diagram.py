"""The plate diagram: unknowns on the left, flowing to the observed responses on the right.

The layout is layered (Sugiyama's): a column for each distance from the responses, a waypoint
wherever an arrow crosses a column, and each box as near as it can be to those that it feeds.
Lengths are in inches.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from scipy.optimize import isotonic_regression

from formulaic_bayes.display.plots.canvas import FAINT, MODEL, ink, plain
from formulaic_bayes.display.plots.picture import Picture
from formulaic_bayes.errors import counted, listing
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.nodes import Node, Parameter
from formulaic_bayes.graph.predictors import Predictor
from formulaic_bayes.graph.recurrences import Recurrence

_BY_ROW = (Predictor, Recurrence, Likelihood)
_MOST_IN_A_COLUMN = 16
_HEIGHT, _GAP, _COLUMN_GAP, _PLATE, _CAPTION = 0.48, 0.16, 0.65, 0.12, 0.2
_NAME_SIZE, _DETAIL_SIZE = 10, 7.5


@dataclass(eq=False)
class _Box:
    """Some nodes drawn as one, or with no nodes an arrow's waypoint."""

    nodes: list[Node]
    column: int
    feeds: list[_Box] = field(default_factory=list)
    x: float = 0
    y: float = 0
    width: float = 0

    @property
    def has_plate(self) -> bool:
        return any(isinstance(node, Latent) and not node.is_weights for node in self.nodes[:1])

    @property
    def room(self) -> float:
        return _GAP + _HEIGHT * bool(self.nodes) + 2 * (_PLATE + _CAPTION / 2) * self.has_plate

    @property
    def texts(self) -> tuple[str, str]:
        names = [_name(node) for node in self.nodes]
        if len(names) == 1:
            return plain(names[0], 32), plain(_detail(self.nodes[0]), 44)
        return plain(names[0], 32), f"and {len(names) - 1:,} more like it"


def diagram(graph: Graph, rows: int) -> Figure:
    columns = _columns(graph)
    _place(columns)
    boxes = [box for column in columns for box in column]
    by_row = [box for box in boxes if box.nodes and isinstance(box.nodes[0], _BY_ROW)]
    plates = [(_around(by_row, 1.5 * _PLATE), counted(rows, "row"))]
    plates += [(_around([box], _PLATE), _levels(box)) for box in boxes if box.has_plate]
    edges = np.array([_around(boxes, 0, captioned=False), *(edge for edge, _ in plates)])
    (left, bottom), (right, top) = edges[:, :2].min(axis=0) - 0.1, edges[:, 2:].max(axis=0) + 0.1
    figure = Picture(figsize=(right - left, top - bottom))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for (x0, y0, x1, y1), caption in plates:
        axes.add_patch(_rounded(x0, y0, x1, y1, 0.06, facecolor=(FAINT, 0.08), edgecolor=FAINT))
        axes.text(x1 - 0.08, y0 + 0.07, caption, ha="right", fontsize=_DETAIL_SIZE, alpha=0.75)
    for box in (each for each in boxes if each.nodes):
        _draw_box(axes, box)
        for target in box.feeds:
            _draw_arrow(axes, box, target)
    return figure


def _columns(graph: Graph) -> list[list[_Box]]:
    """Boxes by distance from the responses. Arrows pass straight through mere arithmetic."""
    kinds, ordered = (Parameter, Latent, *_BY_ROW), graph.in_dependency_order()
    sources: dict[Node, dict[Node, None]] = {}
    is_past_rows: dict[Node, bool] = {}
    for node in ordered:
        parents = list(graph.parents(node))
        sources[node] = {
            each: None for x in parents for each in ([x] if isinstance(x, kinds) else sources[x])
        }
        is_past_rows[node] = isinstance(node, _BY_ROW) or any(is_past_rows[x] for x in parents)
    depth: dict[Node, int] = dict.fromkeys(graph.of_kind(Likelihood), 0)
    for within_rows in (True, False):
        # What no row feeds starts left of every column of the rows' plate.
        least = 0 if within_rows else max(depth[x] for x in depth if is_past_rows[x]) + 1
        for node in (each for each in reversed(ordered) if is_past_rows[each] == within_rows):
            if node in depth:
                depth[node] = max(depth[node], least)
                depth |= {x: max(depth.get(x, 0), depth[node] + 1) for x in sources[node]}
    columns = [
        [_Box(nodes, at) for nodes in _merged([x for x in graph.nodes if depth.get(x) == at])]
        for at in range(max(depth.values()) + 1)
    ]
    box_of = {node: box for column in columns for box in column for node in box.nodes}
    arrows = dict.fromkeys((box_of[x], box_of[node]) for node in box_of for x in sources[node])
    # Arrows to one box share their waypoints.
    lanes = {box: [box] for box in box_of.values()}
    for source, target in arrows:
        lane = lanes[target]
        for at in range(lane[-1].column + 1, source.column):
            lane.append(_Box([], at, [lane[-1]]))
            columns[at].append(lane[-1])
        source.feeds.append(lane[source.column - target.column - 1])
    return columns


def _merged(nodes: list[Node]) -> list[list[Node]]:
    """In a crowded column, nodes of one kind share a box: by quantity, if that is enough."""
    for key in (
        lambda node: node,
        lambda node: (type(node), node.name.rpartition(".")[2] * ("." in node.name)),
        type,
    ):
        alike = defaultdict(list)
        for node in nodes:
            alike[key(node)].append(node)
        if len(alike) <= _MOST_IN_A_COLUMN:
            break
    return list(alike.values())


def _place(columns: list[list[_Box]]) -> None:
    left = 0.0
    for column in columns:
        for box in column:
            box.y = float(np.mean([each.y for each in box.feeds])) if box.feeds else 0
        column.sort(key=lambda box: -box.y)
        # The nearest heights that keep this order and leave each box its room.
        rooms = np.array([box.room for box in column])
        packed = np.cumsum(rooms) - rooms / 2
        shifts = isotonic_regression([-box.y for box in column] - packed).x
        for box, y in zip(column, -(shifts + packed), strict=True):
            box.y = y + _CAPTION / 2 * box.has_plate
        # Arrows that climb far need a wider gap to stay apart.
        climb = max((abs(box.y - each.y) for box in column for each in box.feeds), default=0)
        width = max((_width(box) for box in column if box.nodes), default=0)
        left -= max(_COLUMN_GAP, 0.45 * climb) + width
        for box in column:
            box.x, box.width = left + width / 2, width


def _width(box: _Box) -> float:
    texts = [*zip(box.texts, (_NAME_SIZE, _DETAIL_SIZE), strict=True)]
    texts += [(_levels(box), _DETAIL_SIZE)] if box.has_plate else []
    measure = text_to_path.get_text_width_height_descent
    points = max(measure(text, FontProperties(size=size), False)[0] for text, size in texts)
    return points / 72 + 0.4


def _around(
    boxes: list[_Box], margin: float, captioned: bool = True
) -> tuple[float, float, float, float]:
    """Left, bottom, right and top, with room beneath for a caption."""
    return (
        min(box.x - box.width / 2 for box in boxes) - margin,
        min(box.y for box in boxes) - _HEIGHT / 2 - margin - _CAPTION * 0.7 * captioned,
        max(box.x + box.width / 2 for box in boxes) + margin,
        max(box.y for box in boxes) + _HEIGHT / 2 + margin,
    )


def _rounded(
    x0: float, y0: float, x1: float, y1: float, radius: float, **look: object
) -> FancyBboxPatch:
    style = f"round,pad=0,rounding_size={radius}"
    return FancyBboxPatch((x0, y0), x1 - x0, y1 - y0, style, linewidth=0.9, **look)  # type: ignore[arg-type]


def _draw_box(axes: Axes, box: _Box) -> None:
    """Random quantities are round and computed ones square; what is observed is shaded."""
    node, (name, detail) = box.nodes[0], box.texts
    is_computed = isinstance(node, Predictor | Recurrence) or _is_fixed(node)
    corners = box.x - box.width / 2, box.y - _HEIGHT / 2, box.x + box.width / 2, box.y + _HEIGHT / 2
    face = (MODEL, 0.3) if isinstance(node, Likelihood) else axes.figure.get_facecolor()
    radius, edge = (0.01, ink()) if is_computed else (_HEIGHT / 2, MODEL)
    axes.add_patch(_rounded(*corners, radius, facecolor=face, edgecolor=edge, zorder=2))
    axes.text(box.x, box.y + 0.08 * bool(detail), name, ha="center", va="center", size=_NAME_SIZE)
    axes.text(box.x, box.y - 0.11, detail, ha="center", va="center", size=_DETAIL_SIZE, alpha=0.75)


def _draw_arrow(axes: Axes, source: _Box, target: _Box) -> None:
    points, codes = [(source.x + source.width / 2, source.y)], [Path.MOVETO]
    while True:
        (x, y), end = points[-1], target.x - target.width / 2
        middle = (x + end - 0.1) / 2
        points += [(middle, y), (middle, target.y), (end - 0.1, target.y)]
        points.append((end if target.nodes else end + target.width, target.y))
        codes += [*[Path.CURVE4] * 3, Path.LINETO]
        if target.nodes:
            break
        (target,) = target.feeds
    look = {"arrowstyle": "-|>", "mutation_scale": 9, "linewidth": 0.9, "color": "#6b7078"}
    axes.add_patch(FancyArrowPatch(path=Path(points, codes), **look))  # type: ignore[arg-type]


def _name(node: Node) -> str:
    if isinstance(node, Parameter) and not node.labels.own_names:
        return node.labels.quantity
    if node.report and not node.report.own_names:
        return node.report.quantity
    return node.name.removesuffix(".predictor").removesuffix(".learner")


def _detail(node: Node) -> str:
    if isinstance(node, Parameter):
        if node.labels.own_names:
            owner = node.labels.quantity.removesuffix("coef")
            return listing((name.removeprefix(owner) for _, name in node.labels.own_names), 3)
        if _is_fixed(node):
            return "fixed"
        priors = [node.joint.prior] if node.joint else node.priors
        size = f" × {node.labels.size:,}" * (node.labels.size > 1 and not node.joint)
        return f"~ {', '.join(dict.fromkeys(prior.name for prior in priors))}{size}"
    if isinstance(node, Predictor | Recurrence):
        return "linear predictor" if isinstance(node, Predictor) else "learning rule"
    _, is_drawn, distribution = node.equation.rpartition(" ~ ")
    shown = distribution.partition("(")[0] if isinstance(node, Likelihood) else distribution
    return f"~ {shown}" if is_drawn else ""


def _is_fixed(node: Node) -> bool:
    return isinstance(node, Parameter) and not len(node.free)


def _levels(box: _Box) -> str:
    node = box.nodes[0]
    assert isinstance(node, Latent)
    return counted(len(node.fitted.value), "level")
