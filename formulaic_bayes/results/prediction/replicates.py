"""Outcomes simulated for the fitted rows, in amounts that a figure can show."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.variables import Factor
from formulaic_bayes.errors import UsageError
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.response import Response
from formulaic_bayes.results.prediction.kaplan_meier import cumulative_shares
from formulaic_bayes.results.prediction.predictions import Question, response_named

MOST_RESPONSES = 6
_MOST_ROWS = 20_000


def responses_to_show(model: CompiledModel, name: str | None) -> list[Response]:
    """The response named, or else all of them if they are few."""
    if name is None and len(model.bound.responses) <= MOST_RESPONSES:
        return list(model.bound.responses)
    return [response_named(model, name)]


class Replicates:
    """`values` is replicates by rows. `expected` ranks the rows of a binary outcome.

    If some rows are censored, `uncensored` estimates the cumulative shares of their true values.
    `categories` has the number of each by name, and is empty unless the outcome is one of them.
    """

    def __init__(
        self,
        model: CompiledModel,
        response: Response,
        draws: Arrays,
        seed: int,
        ranked: bool = False,
    ) -> None:
        """A replicate for each draw. A long table is stood in for by a random part of it."""
        question = Question(model, response, "response", seed=seed)
        table = question.rows_of(None)
        y = response.outcome(table)
        if np.isnan(y).all():
            cause = f"`{response.name}` has no observed values to check against."
            raise UsageError(cause, remedy="Use `simulate` to see what the model would do.")
        rows, notes = _rows_to_show(response.outcome.weights(table) * ~np.isnan(y), seed)
        self.expected: np.ndarray | None = None
        if response.unit is Unit.RUN:
            from formulaic_bayes.codegen.evaluate import Evaluator

            # A rule needs every trial, so here it is the draws that are taken a few at a time.
            batches = Evaluator(model.graph, question.site, emitted=model.forward).batches(
                draws, seed
            )
            values = np.vstack([batch[:, rows] for _, _, batch in batches])
            notes.append("Each choice is one step ahead of the subject's own history.")
        else:
            table = table if np.array_equal(rows, range(len(table))) else table.take(rows)
            values = np.hstack([block for _, block in question.blocks(table, draws)])
            if ranked and response.outcome.family.support.categories == 2:
                # Group effects have seen these outcomes, so ranking by them would fake a misfit.
                blocks = replace(question, kind="mean", groups="zero").blocks(table, draws)
                expected = np.concatenate([block.mean(axis=0) for _, block in blocks])
                self.expected = expected if np.ptp(expected) > 1e-9 else None
        if uncensored := cumulative_shares(response.outcome, table):
            notes.append(
                "The observed shares allow for censoring, and are known only at the dots."
                if uncensored.gaps
                else "The observed curve allows for censoring, as Kaplan and Meier's does."
            )
        if lost := (~np.isfinite(values)).any(axis=1).sum():
            notes.append(f"{lost} of {len(values)} replicates hold values too large to compute.")
        self.observed, self.values = y[rows], np.nan_to_num(values, nan=1e300)
        self.response, self.uncensored, self.notes = response, uncensored, notes
        self.name = str(response.outcome.node).replace("`", "")
        self.categories = _categories(response)


def _rows_to_show(weights: np.ndarray, seed: int) -> tuple[np.ndarray, list[str]]:
    """Each row as often as it counts, or a random part of them all, and notes that say so."""
    notes = ["Rows count as their weights say."] * bool(np.ptp(weights[weights > 0]))
    ends = np.cumsum(weights / min(1, weights[weights > 0].mean()))
    places = np.arange(min(total := round(ends[-1]), _MOST_ROWS))
    if total > _MOST_ROWS:
        notes.append(f"A random {_MOST_ROWS:,} of the {total:,} rows are shown.")
        places = np.sort(np.random.default_rng(seed).choice(total, _MOST_ROWS, replace=False))
    return np.searchsorted(ends, (places + 0.5) * ends[-1] / total), notes


def _categories(response: Response) -> dict[str, float]:
    family, values = response.outcome.family, response.outcome.values
    if isinstance(family, Categories):
        return dict(zip(family.levels, family.scores, strict=True))
    if isinstance(values, Codes):
        return dict(zip(values.levels, values.numbers, strict=True))
    if isinstance(values, Factor):
        return {level: at for at, level in enumerate(values.levels)}
    return {str(at): at for at in range(family.support.categories or 0)}
