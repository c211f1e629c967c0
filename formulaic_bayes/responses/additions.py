"""What may follow the bar in `y | addition(...) ~ terms`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from formulaic_bayes.data.arithmetic import Arithmetic, columns_of, is_numeric, numbers
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, FormulaError, UsageError, listing, suggest
from formulaic_bayes.families.base import FAMILIES, Family
from formulaic_bayes.graph import expressions as graph
from formulaic_bayes.graph.expressions import Data, call
from formulaic_bayes.responses import censoring
from formulaic_bayes.responses.censoring import EXACT, INTERVAL, LEFT, RIGHT, WORDS, censoring_codes
from formulaic_bayes.syntax.arguments import Arguments, number
from formulaic_bayes.syntax.nodes import Call, Name, Node, Unary, operands
from formulaic_bayes.terms.builder import Builder, Need

type Range = tuple[Any, Any]


class Addition:
    """`replaces` names the auxiliaries whose values this addition supplies.

    `moves` names the kinds of prediction that need its columns, besides simulated responses.
    """

    need: ClassVar[Need]
    replaces: ClassVar[tuple[str, ...]] = ()
    moves: ClassVar[tuple[str, ...]] = ()

    def __init__(self, node: Call, family: Family) -> None:
        self.node, self.family = node, family
        self.sources = self.read()

    def read(self) -> list[Node]:
        """Read the arguments, and return those in which a gap makes a row unusable."""
        self.x = Arithmetic(Arguments(self.node, ["x"])["x"])
        return [self.x.node]

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        return [(name, self.need) for node in self.sources for name in columns_of(node, table)]

    def check_coding(self, outcome: Node, table: Table) -> None:
        """Refuse columns that, by all the rows of the table, seem to mean something else."""

    def learn(self, table: Table) -> None:
        """Meet the response's fitted rows, before any of its terms does."""

    def bind(self, builder: Builder) -> dict[str, Data]:
        """The arguments that this gives to the response's distribution."""
        return {}

    def wrap(self, builder: Builder, response: graph.Expression) -> graph.Expression:
        """The distribution of the response as it was recorded."""
        return response

    def bind_weights(self, builder: Builder) -> list[Data]:
        """The factors that this gives to the likelihood's weights."""
        return []

    def check(self, y: np.ndarray, possible: Range, table: Table) -> Range:
        """Refuse responses that contradict this addition, and narrow their possible range."""
        return possible

    def is_bound(self, table: Table) -> np.ndarray:
        """The rows whose response is only a bound on its value."""
        return np.zeros(len(table), dtype=bool)

    def weights(self, table: Table) -> np.ndarray:
        return np.ones(len(table))

    def hidden_spread(self, table: Table) -> float:
        """By what factor the recorded responses may understate the true ones' spread."""
        return 1.0

    def companions(self, outcome: Node, table: Table) -> set[str]:
        """The columns that record part of the response, which `beside` may change."""
        return set()

    def beside(self, outcome: Node, y: np.ndarray, table: Table) -> dict[str, Any]:
        """The columns that must change for simulated responses to mean what they say."""
        return {}

    def _refuse(self, table: Table, bad: Any, values: Any, cause: str, remedy: str = "") -> None:
        table.refuse(bad, values, cause, self.node.span, remedy or "Correct such rows.")

    def _cannot_simulate(self) -> UsageError:
        cause = f"`{self.node}` cannot be made to agree with simulated responses."
        return UsageError(cause, self.node.span, "Compute its argument as a column first.")


class KnownError(Addition):
    """`se(s)`: each row's sd is known, and takes the place of `sigma`."""

    need = Need.NOISE
    replaces = ("sigma",)

    def bind(self, builder: Builder) -> dict[str, Data]:
        def errors(table: Table) -> np.ndarray:
            values, node = self.x(table), self.x.node
            cause = f"The standard error `{node}` must be positive"
            table.refuse(values <= 0, values, cause, node.span, "Correct such rows.")
            return values

        return {"sigma": builder.rows("se", errors, self.need)}


class Trials(Addition):
    """`trials(n)`: the response counts the successes among n."""

    need = Need.NOISE
    moves = ("mean", "amount")

    def _counts(self, table: Table) -> np.ndarray:
        n, least = self.x(table), self.family.fewest_trials
        cause = f"The trials `{self.x.node}` must be a whole number, {least} or more"
        self._refuse(table, (n < least) | (n != np.floor(n)), n, cause)
        return n

    def bind(self, builder: Builder) -> dict[str, Data]:
        trials = builder.rows("trials", self._counts, self.need)
        if not trials.value.any():
            raise DataError(f"`{self.x.node}` is always zero.", self.node.span, "Check the column.")
        return {"trials": trials}

    def check(self, y: np.ndarray, possible: Range, table: Table) -> Range:
        n = self._counts(table)
        self._refuse(table, y > n, y, f"Successes cannot outnumber the trials `{self.x.node}`")
        return possible[0], n

    def companions(self, outcome: Node, table: Table) -> set[str]:
        names = set(columns_of(self.x.node, table))
        return {name.name for name in names} if names & set(columns_of(outcome, table)) else set()

    def beside(self, outcome: Node, y: np.ndarray, table: Table) -> dict[str, Any]:
        """Where the trials are successes plus failures, the failures are what is left."""
        if not self.companions(outcome, table):
            return {}
        match [each for each in operands(self.x.node, "+") if each != outcome]:
            case [Name(failures)]:
                return {failures: np.round(self.x(table) - y).astype(np.int64)}
        raise self._cannot_simulate()


class Truncation(Addition):
    """`trunc(lb=, ub=)`: only responses within these bounds, both included, can be in the table."""

    need = Need.NOISE
    moves = ("mean",)

    def read(self) -> list[Node]:
        arguments = Arguments(self.node, ["lb", "ub"])
        given = {name: arguments[name] for name in ("lb", "ub") if name in arguments}
        if not given:
            remedy = "Write `trunc(lb=0)`, `trunc(ub=100)`, or give both."
            raise FormulaError(f"`{self.node}` has no bound.", self.node.span, remedy)
        self.bounds = {name: _bound(node) for name, node in given.items()}
        return [node for node in given.values() if not _is_infinity(node)]

    def _range(self, table: Table) -> dict[str, np.ndarray]:
        bounds = {name: bound(table) for name, bound in self.bounds.items()}
        least, most = self.family.support.bounds
        lb = np.maximum(bounds.get("lb", least), least)
        ub = np.minimum(bounds.get("ub", most), most)
        is_empty = np.ceil(lb) > np.floor(ub) if self.family.support.discrete else lb >= ub
        cause = f"`{self.node}` must leave `{self.family}` some values"
        self._refuse(table, is_empty, next(iter(bounds.values())), cause, "Correct the bounds.")
        return bounds

    def wrap(self, builder: Builder, response: graph.Expression) -> graph.Expression:
        bounds = builder.arrays("trunc", self._range, self.bounds, self.need)
        return call("responses.recorded.Truncated", response, **bounds)

    def check(self, y: np.ndarray, possible: Range, table: Table) -> Range:
        bounds = self._range(table)
        lb, ub = bounds.get("lb", -np.inf), bounds.get("ub", np.inf)
        remedy = "Correct the bounds. Values recorded at a limit that they passed need `cens()`."
        cause = f"The response must lie within `{self.node}`"
        self._refuse(table, (y < lb) | (y > ub), y, cause, remedy)
        ub = np.floor(ub) if self.family.support.discrete else ub
        return np.maximum(possible[0], lb), np.minimum(possible[1], ub)

    def hidden_spread(self, table: Table) -> float:
        return 2.0


class Censoring(Addition):
    """`cens(c, upper)`: the true value is at most y, above y, or above y and at most `upper`."""

    need = Need.OUTCOME

    def read(self) -> list[Node]:
        arguments = Arguments(self.node, ["x", "y2"])
        self.code = arguments["x"]
        self.upper = _bound(arguments["y2"]) if "y2" in arguments else None
        return [self.code]

    def check_coding(self, outcome: Node, table: Table) -> None:
        censoring.check_events(self.node, self.code, outcome, self.family.support.discrete, table)

    def _arrays(self, table: Table) -> dict[str, np.ndarray]:
        code = censoring_codes(self.code, table)
        if self.upper:
            return {"code": code, "upper": np.where(code == INTERVAL, self.upper(table), np.inf)}
        remedy = (
            f"For intervals, write `cens({self.code}, upper)`. If 2 marks an event, as it may for "
            f"R's `Surv`, write `cens({self.code} != 2)`."
        )
        cause = "With no upper ends given, no row can be censored to an interval"
        self._refuse(table, code == INTERVAL, code, cause, remedy)
        return {"code": code}

    def wrap(self, builder: Builder, response: graph.Expression) -> graph.Expression:
        arrays = builder.arrays("cens", self._arrays, ("code", "upper"), self.need)
        codes = arrays["code"].value[builder.table.counts > 0]
        counts = {code: int((codes == code).sum()) for code in WORDS.values()}
        meanings = {
            EXACT: "exact",
            LEFT: "at most the value recorded",
            RIGHT: "above the value recorded",
            INTERVAL: "above the value recorded and at most the upper end",
        }
        found = (f"{counts[code]:,} {words}" for code, words in meanings.items() if counts[code])
        builder.notes.append(f"{self.node}: {'; '.join(found)}.")
        return call("responses.recorded.Censored", response, **arrays)

    def check(self, y: np.ndarray, possible: Range, table: Table) -> Range:
        arrays, (lower, upper) = self._arrays(table), possible
        code = arrays["code"]
        nothing_below = (code == LEFT) & (y <= lower) & ~self.family.point_masses(y)
        cause = "A censored response must leave some possible value beyond it"
        self._refuse(table, nothing_below | ((code >= RIGHT) & (y >= upper)), y, cause)
        if "upper" in arrays:
            ends = np.floor(arrays["upper"]) if self.family.support.discrete else arrays["upper"]
            self._refuse(table, ~(ends > y), ends, "An interval must end above the response")
        return possible

    def is_bound(self, table: Table) -> np.ndarray:
        return censoring_codes(self.code, table) != EXACT

    def hidden_spread(self, table: Table) -> float:
        """A normal variable, censored but for a share p, keeps about p of its sd, or more."""
        is_seen = np.isin(censoring_codes(self.code, table), (EXACT, INTERVAL))
        return 1 / max(float(np.average(is_seen, weights=table.transform_counts)), 0.1)

    def companions(self, outcome: Node, table: Table) -> set[str]:
        return {name.name for name in columns_of(self.code, table)}

    def beside(self, outcome: Node, y: np.ndarray, table: Table) -> dict[str, Any]:
        """Simulated responses are exact, so every row takes the code of an uncensored one."""
        names, exact = set(columns_of(self.code, table)), np.flatnonzero(~self.is_bound(table))
        if len(exact) and not names & set(columns_of(outcome, table)):
            return {name.name: table.column(name).array[exact[[0] * len(y)]] for name in names}
        if isinstance(self.code, Name) and self.code != outcome:
            return {self.code.name: EXACT if is_numeric(table.column(self.code)) else "none"}
        raise self._cannot_simulate()


class Weights(Addition):
    """`weights(w)`: each row counts as w rows. `scale=true` first divides w by its mean."""

    need = Need.OUTCOME

    def read(self) -> list[Node]:
        arguments = Arguments(self.node, ["x"], ["scale"])
        self.x, self.scaled = Arithmetic(arguments["x"]), arguments.flag("scale", False)
        self.divisor = 1.0
        return [self.x.node]

    def weights(self, table: Table) -> np.ndarray:
        values = self.x(table)
        self._refuse(table, values < 0, values, f"The weight `{self.x.node}` cannot be negative")
        return values / self.divisor

    def learn(self, table: Table) -> None:
        self.divisor = float(self.weights(table).mean()) if self.scaled else 1.0

    def bind_weights(self, builder: Builder) -> list[Data]:
        total = builder.table.counts.sum()
        builder.notes.append(f"{self.node}: the rows count as {total:,.6g} in all.")
        return [builder.rows("weights", self.weights, self.need)]


def row_counts(additions: Sequence[Addition], table: Table) -> np.ndarray:
    """How many times each row counts."""
    return np.prod([np.ones(len(table)), *(each.weights(table) for each in additions)], axis=0)


def _is_infinity(node: Node) -> bool:
    return str(node.operand if isinstance(node, Unary) else node) in ("inf", "Inf")


def _bound(node: Node) -> Callable[[Table], np.ndarray]:
    """A bound for each row. Unlike other numbers, a constant or a plain column may be infinite."""
    if _is_infinity(node):
        return lambda table: np.full(len(table), number(node))
    if isinstance(node, Name):
        return lambda table: numbers(node, table)
    expression = Arithmetic(node)
    return lambda table: expression(table, gaps=True)


ADDITIONS: dict[str, type[Addition]] = {
    "se": KnownError,
    "trials": Trials,
    "trunc": Truncation,
    "cens": Censoring,
    "weights": Weights,
}
"""In the order in which they apply."""

_OTHER_SPELLINGS = {
    "rate": "Add `offset(log(exposure))` to the terms and, under `negbinomial`, the statement "
    "`shape ~ offset(log(exposure))`.",
    "thres": "Declare the categories, as in `cumulative(levels=[1, 2, 3, 4, 5])`. Thresholds can "
    "differ by group only under `adjacent` and `sequential`: `threshold ~ group`.",
    "cat": "Declare the categories, as in `cumulative(levels=[1, 2, 3, 4, 5])`.",
    "subset": "Empty this response in the other rows, which then serve only the other responses.",
}


def read_additions(nodes: tuple[Node, ...], family: Family, outcome: Node) -> list[Addition]:
    found: dict[str, Addition] = {}
    for node in nodes:
        name = node.name.removeprefix("resp_") if isinstance(node, Call) else str(node)
        if not isinstance(node, Call) or name not in ADDITIONS:
            remedy = _OTHER_SPELLINGS.get(name) or suggest(name, ADDITIONS, "additions")
            raise FormulaError(f"`{node}` is not an addition to a response.", node.span, remedy)
        if not family.takes(name):
            plain = (kind for kind in FAMILIES.values() if not kind.gates_zeros)
            able = [kind.name for kind in plain if kind().takes(name)]
            cause = f"`{family}` does not take `{name}()`."
            raise FormulaError(cause, node.span, f"These families do: {listing(able)}.")
        if name in found:
            raise FormulaError(f"`{name}()` is given twice.", node.span, "Keep one.")
        found[name] = ADDITIONS[name](node, family)
    if family.takes("trials") and "trials" not in found:
        raise FormulaError(
            f"`{family}` needs the number of trials.",
            outcome.span,
            f"Write `{outcome} | trials(n)` or `cbind({outcome}, failures)`; for 0 and 1, use "
            "`bernoulli()`.",
        )
    return [found[name] for name in ADDITIONS if name in found]
