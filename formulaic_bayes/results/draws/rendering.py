"""Results as HTML, from the templates, which escape every value that they are given."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from formulaic_bayes.errors import counted
from formulaic_bayes.graph import text
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.results.draws.summary import rounded

_EQUATION = re.compile(r"((?:`[^`]*`|[^`\n])+?) ([~=]) (.*)")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("formulaic_bayes"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "equations": _equations,
        "priors": _priors,
        "rounded": rounded,
        "units": text.units,
    }
    return environment


def _equations(graph: Graph) -> list[tuple[str, ...]]:
    """Each one's left side, sign and right side; a rule of several lines is left whole."""
    return [
        found.groups() if (found := _EQUATION.fullmatch(line)) else (line.replace("\n  ", "\n"),)
        for line in text.equations(graph)
    ]


def _priors(graph: Graph) -> list[tuple[str, ...]]:
    """A label may hold a sign too, so it is the last one that counts."""
    splits = ((line, max(line.rfind(" ~ "), line.rfind(" = "))) for line in text.priors(graph))
    return [(line[:at].rstrip(), line[at + 1], line[at + 3 :]) for line, at in splits]
