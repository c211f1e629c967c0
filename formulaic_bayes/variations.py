"""One formula, fitted under several substitutions."""

from __future__ import annotations

import re
from itertools import product
from typing import Any

from formulaic_bayes.errors import UsageError
from formulaic_bayes.model import Fit, Model, split_options
from formulaic_bayes.results.comparison.ranking import Variants
from formulaic_bayes.validation import one_or_several


def variants(formula: str, data: Any, /, **settings: Any) -> Variants[Fit]:
    """Fit the formula with each `{name}` in it replaced by each of that keyword's values.

    Several names are crossed. The other keywords are those of `fit`.
    """
    grid = {name: values for name, values in settings.items() if f"{{{name}}}" in formula}
    building, sampling = split_options({name: settings[name] for name in settings.keys() - grid})
    if not grid:
        remedy = 'Write, say, `fb.variants("y ~ mm(s, var={p})", data, p=range(3))`.'
        raise UsageError("No keyword has a `{name}` in the formula.", remedy=remedy)
    choices = map(one_or_several, grid.values())
    places = re.compile("|".join(re.escape(f"{{{name}}}") for name in grid))

    def built(values: tuple[Any, ...]) -> Model:
        chosen = dict(zip(grid, values, strict=True))
        return Model(
            places.sub(lambda found: str(chosen[found[0][1:-1]]), formula), data, **building
        )

    # Every variant is checked before any is sampled.
    models = {values if len(grid) > 1 else values[0]: built(values) for values in product(*choices)}
    return Variants({key: model.fit(**sampling) for key, model in models.items()}, list(grid))
