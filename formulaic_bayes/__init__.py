"""Bayesian models from R-style formulas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from formulaic_bayes.errors import (
    DataError,
    DataWarning,
    Error,
    FileError,
    FitWarning,
    FormulaError,
    LimitError,
    PriorError,
    SamplingError,
    UsageError,
)

if TYPE_CHECKING:
    from formulaic_bayes.data.opening import read_table
    from formulaic_bayes.display.showing import plot_comparison
    from formulaic_bayes.families.base import (
        POSITIVE,
        PROPORTIONS,
        REAL,
        Auxiliary,
        Counts,
        Family,
        Support,
        register_family,
    )
    from formulaic_bayes.fitted import Fit
    from formulaic_bayes.graph.priors import Prior
    from formulaic_bayes.model import Model, fit
    from formulaic_bayes.results.comparison import average, compare
    from formulaic_bayes.results.scenarios import consecutive
    from formulaic_bayes.rules.library import rule_text
    from formulaic_bayes.storage.fits import load
    from formulaic_bayes.studies.bandits import blank_trials, drifting_schedule
    from formulaic_bayes.studies.blueprint import Blueprint
    from formulaic_bayes.studies.calibration import calibrate
    from formulaic_bayes.studies.questionnaires import questionnaire
    from formulaic_bayes.studies.simulation import study
    from formulaic_bayes.studies.therapy import rolling_groups
    from formulaic_bayes.variations import variants

# These load on first use, so that a syntax error does not wait for pandas.
_HOMES = {
    "Auxiliary": "families.base",
    "Counts": "families.base",
    "Family": "families.base",
    "POSITIVE": "families.base",
    "PROPORTIONS": "families.base",
    "Prior": "graph.priors",
    "REAL": "families.base",
    "Support": "families.base",
    "register_family": "families.base",
    "Blueprint": "studies.blueprint",
    "Fit": "fitted",
    "Model": "model",
    "average": "results.comparison",
    "blank_trials": "studies.bandits",
    "calibrate": "studies.calibration",
    "compare": "results.comparison",
    "consecutive": "results.scenarios",
    "drifting_schedule": "studies.bandits",
    "fit": "model",
    "load": "storage.fits",
    "plot_comparison": "display.showing",
    "questionnaire": "studies.questionnaires",
    "read_table": "data.opening",
    "rolling_groups": "studies.therapy",
    "rule_text": "rules.library",
    "study": "studies.simulation",
    "variants": "variations",
}

__all__ = [
    "POSITIVE",
    "PROPORTIONS",
    "REAL",
    "Auxiliary",
    "Blueprint",
    "Counts",
    "DataError",
    "DataWarning",
    "Error",
    "Family",
    "FileError",
    "Fit",
    "FitWarning",
    "FormulaError",
    "LimitError",
    "Model",
    "Prior",
    "PriorError",
    "SamplingError",
    "Support",
    "UsageError",
    "average",
    "blank_trials",
    "calibrate",
    "compare",
    "consecutive",
    "drifting_schedule",
    "fit",
    "load",
    "plot_comparison",
    "questionnaire",
    "read_table",
    "register_family",
    "rolling_groups",
    "rule_text",
    "study",
    "variants",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
