"""One web page that holds a whole analysis, and asks nothing of the network."""

from __future__ import annotations

import base64
import io
import os
import warnings
from pathlib import Path
from typing import Any

from matplotlib import style

from formulaic_bayes.display.pages.exhibits import SOURCES, Exhibit
from formulaic_bayes.display.pages.methods import methods
from formulaic_bayes.errors import Error, UsageError, listing
from formulaic_bayes.inference.draws import HIGHEST_PARETO_K
from formulaic_bayes.results.diagnostics.verdict import HIGHEST_R_HAT, LOWEST_ESS
from formulaic_bayes.results.draws.rendering import render
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.storage.writing import as_path, replacing

# The browser sets the text, in any script, and the same fit gives the same bytes.
_STYLE = ["default", {"svg.fonttype": "none", "svg.hashsalt": "report"}]
_PIXELS_AN_INCH = 96
# The page explains those of these words that the verdict uses.
_GLOSSARY = {
    "R-hat": "Compares chains that started in different places. It is 1 when they agree, and "
    f"should be at most {HIGHEST_R_HAT}.",
    "ESS": "The effective sample size: how many independent draws these are worth. With fewer "
    f"than {LOWEST_ESS}, the ends of intervals would change from run to run.",
    "divergence": "A step at which the sampler lost its way. There should be none, since each "
    "hints at a part of the posterior that went unexplored.",
    "Pareto k": "Measures how far an approximation is from the posterior. Above "
    f"{HIGHEST_PARETO_K}, reweighting its draws cannot repair it.",
}


def write_report(fit: Fitted, path: str | os.PathLike[str], title: str | None) -> Path:
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        cause = f"A report cannot be written to `{path}`."
        raise UsageError(cause, remedy='Give a name that ends in .html, such as "report.html".')
    with replacing(path) as file:
        file.write(_page(fit, title).encode(errors="replace"))
    return as_path(path)


def _page(fit: Fitted, title: str | None) -> str:
    with style.context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figures = [x for source in SOURCES for each in source(fit) if (x := _drawn(each))]
    names = [response.name for response in fit.model.bound.responses]
    title = f"A Bayesian model of {listing(names, 3)}" if title is None else title
    return render(
        "report.html",
        fit=fit,
        title=title,
        figures=figures,
        methods=methods(fit),
        glossary=_GLOSSARY,
    )


def _drawn(exhibit: Exhibit) -> dict[str, Any] | None:
    """Its fields, with an `image` (an SVG in base 64) and its `size`, or else an `excuse`."""
    try:
        figure = exhibit.draw()
    except Error as error:
        return vars(exhibit) | {"excuse": error.cause}
    if figure is None:
        return None
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=120, metadata=dict.fromkeys(("Date", "Creator")))
    size = [round(_PIXELS_AN_INCH * inches) for inches in figure.get_size_inches()]
    return vars(exhibit) | {"image": base64.b64encode(svg.getvalue()).decode(), "size": size}
