"""A study's settings, and a simulated table with its true values for each."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.errors import UsageError, listing, suggest
from formulaic_bayes.graph.rewriting import with_arrays
from formulaic_bayes.model import Model
from formulaic_bayes.results.simulation.tables import table_and_unknowns
from formulaic_bayes.terms.builder import Need
from formulaic_bayes.validation import one_or_several

type Setting = Mapping[str, Any]


def read_grid(grid: Any) -> list[Setting]:
    """Lists of values, crossed; or settings given one by one, as mappings or a table's rows."""
    settings = grid.to_dict("records") if isinstance(grid, pd.DataFrame) else grid
    if grid is None or isinstance(grid, Mapping):
        choices = {
            name: one_or_several(x, Mapping, pd.DataFrame) for name, x in (grid or {}).items()
        }
        size = math.prod(map(len, choices.values()))
        limits.enforce(size, limits.DATA_SETS, "settings", "Cross fewer values.")
        settings = [dict(zip(choices, each, strict=True)) for each in product(*choices.values())]
    settings = list(settings) if isinstance(settings, Iterable) else []
    if not settings or not all(
        isinstance(each, Mapping)
        and each.keys() == settings[0].keys()
        and all(isinstance(name, str) for name in each)
        for each in settings
    ):
        remedy = 'Write `{"n": [50, 100]}`, or list settings that all have the same names.'
        raise UsageError("`grid` does not give one or more settings.", remedy=remedy)
    return settings


@dataclass(frozen=True)
class Simulated:
    """`model` drew the table from `unknowns`, if any did. `truth` is by label, or else pattern."""

    table: pd.DataFrame
    truth: Mapping[str, Any]
    model: Model | None = None
    unknowns: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Generator:
    """Each function takes those of the settings that it names. The rest are a model's labels."""

    source: Model | Callable[..., Any]
    truth: Mapping[str, Any] | Callable[..., Mapping[str, Any]]
    schedule: Any

    def __post_init__(self) -> None:
        if not (isinstance(self.source, Model) or callable(self.source)):
            raise UsageError(
                f"A generator is a model or a function, not a {type(self.source).__name__}.",
                remedy="For a design with no responses, give `fb.Blueprint(formula, design)`.",
            )
        if not (isinstance(self.truth, Mapping | pd.Series) or callable(self.truth)):
            raise UsageError("`truth` maps labels to numbers.", remedy='Write `{"sigma": 1}`.')

    def __call__(self, setting: Setting, seed: int) -> Simulated:
        parts = (self.source, self.truth, self.schedule)
        # Streams of their own keep a design's random numbers apart from its responses'.
        made, truth, schedule = (
            _called(part, {**setting, "seed": seed ^ at}) for at, part in enumerate(parts)
        )
        taken = {name for part in parts for name in _taken(part, setting)}
        labelled = {name: value for name, value in setting.items() if name not in taken}
        truth = dict(truth)
        if isinstance(made, Model):
            table, used = table_and_unknowns(made, truth | labelled, seed ^ len(parts), schedule)
            return Simulated(table, _attached(table), made, used)
        self._check_table(made, labelled, schedule)
        return Simulated(made, _attached(made) | truth)

    def checked(self, setting: Setting, seed: int) -> Simulated:
        """Workers would each copy a shared random state, and so repeat one another's tables."""
        first, again, other = (self(setting, each) for each in (seed, seed, seed // 2))
        remedy = "Draw from `np.random.default_rng(seed)`, and from nothing else."
        if not first.table.equals(again.table):
            raise UsageError("The generator gave two tables for one seed.", remedy=remedy)
        if first.table.equals(other.table):
            raise UsageError("The generator gave one table for two seeds.", remedy=remedy)
        return first

    def _check_table(self, made: Any, unused: Setting, schedule: Any) -> None:
        assert callable(self.source)
        if not isinstance(made, pd.DataFrame):
            cause = f"The generator returned a {type(made).__name__}."
            raise UsageError(cause, remedy="Return a pandas table, or a model to simulate from.")
        if not _taken(self.source, ["seed"]):
            cause = "The generator takes no `seed`, so its tables cannot be made again."
            raise UsageError(cause, remedy="Give it an argument `seed`, and draw from that alone.")
        for name in unused:
            remedy = suggest(name, inspect.signature(self.source).parameters, "arguments")
            raise UsageError(f"The generator has no argument `{name}`.", remedy=remedy)
        if schedule is not None:
            cause = "The generator returns finished tables, so it has no use for a schedule."
            raise UsageError(cause, remedy="Leave it out, or return a model.")


def with_responses(model: Model, simulated: pd.DataFrame) -> Model:
    """The model with the responses of a table that it simulated, and the very same priors.

    Default priors follow the observed responses, so building the model again would change them.
    """
    table = replace(model.bound.table, frame=simulated)
    swapped = model.with_graph(with_arrays(model.graph, model.bound.encode(table, set(Need))))
    rows = np.arange(len(table))
    swapped.bound = replace(swapped.bound, table=table, whole_table=table, rows=rows)
    # A plain `Model`, since a blueprint with responses can be fitted.
    swapped.__class__ = Model
    return swapped


def _taken(function: Any, names: Iterable[str]) -> list[str]:
    if not callable(function):
        return []
    own = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in own.values())
    return [name for name in names if takes_all or name in own]


def _called(function: Any, offered: Setting) -> Any:
    """A function's result, or a value as it is."""
    if not callable(function):
        return function
    arguments = {name: offered[name] for name in _taken(function, offered)}
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError as error:
        name = getattr(function, "__name__", "The function")
        remedy = f"It can take {listing(offered)}; add what else it needs to `grid`."
        raise UsageError(f"`{name}` cannot be called: {error}.", remedy=remedy) from None
    return function(**arguments)


def _attached(table: pd.DataFrame) -> dict[str, float]:
    return {**table.attrs.get("values", {}), **table.attrs.get("parameters", {})}
