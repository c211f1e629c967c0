"""A rule's statements, checked and translated to the function that runs one trial.

The function talks to a `rules.learner.Trial`. Every value has the runs on its last axis, so a
number for each run broadcasts against a state with a number for each option and run.
"""

from __future__ import annotations

from typing import NamedTuple

from formulaic_bayes.errors import FormulaError, suggest
from formulaic_bayes.graph.expressions import Expression, Function, Local, Operation, call, walk
from formulaic_bayes.rules.declarations import OPTION, SUPPLIED, Axes, Declarations
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import (
    Assignment,
    Call,
    Chain,
    Choose,
    Index,
    Name,
    Node,
    Number,
    Parenthesised,
    Rule,
    Text,
    Unary,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_ELEMENTWISE = {name: f"jnp.{name}" for name in ("abs", "sign", "exp", "log", "sqrt")}
_ELEMENTWISE["logistic"] = "rules.learner.logistic"
_ACROSS_OPTIONS = {"sum": "rules.learner.total", "max": "rules.learner.largest"}
_FUNCTIONS = (*_ELEMENTWISE, *_ACROSS_OPTIONS, "softmax", "where")


class _Value(NamedTuple):
    expression: Expression
    axes: Axes = ()


def levels_of(axis: str) -> str:
    """The name under which the function asks for the codes along an axis."""
    return axis if axis == OPTION else f"{axis} levels"


class Translation:
    """A rule's `function`, and what it reads.

    `shown` are the arguments read before the choice, and `outcomes` those read only after.
    `traced` says of each state and `let` whether it has a value for each option. `labels` are the
    quoted levels, each with the axis that it belongs to, by the name that the function asks for.
    `binary` is the rule's `bernoulli()`, if it has one. `early` are the shown arguments on which
    the choice does not depend, and `option_codes` the expressions that must give an option's code.
    """

    def __init__(self, rule: Rule) -> None:
        self.declared = Declarations(rule)
        self.steps: list[tuple[str | None, Expression]] = []
        self.known: dict[str, Axes] = {}
        self.traced: dict[str, bool] = {}
        self.labels: dict[str, tuple[str, Text]] = {}
        self.shown: list[str] = []
        self.binary: Node | None = None
        self.early: tuple[str, ...] = ()
        self.option_codes: list[Node] = []
        self._translate(rule)
        self.function = Function(f"{rule.signature.name}.trial", "trial", tuple(self.steps))
        self.outcomes = [name for name in self.declared.arguments if name not in self.shown]

    def _translate(self, rule: Rule) -> None:
        for step in rule.steps:
            match step:
                case Choose():
                    self._choose(step)
                case Assignment("state"):
                    self._start(step)
                case Assignment("let"):
                    self._let(step)
                case Assignment():
                    self._update(step)
        if "choice" not in self.known:
            remedy = "Add a line such as `choose softmax(V / tau)`."
            raise FormulaError("This rule never chooses.", rule.signature.span, remedy)
        for name in (*self.declared.arguments, *self.declared.bounds):
            if name not in self.known:
                place = self.declared.places[name]
                raise FormulaError(f"`{name}` is never used.", place.span, "Use it, or remove it.")
        self.steps += [(None, call("trial.keep", x, Local(x))) for x in self.declared.states]

    def _define(self, name: str, value: _Value) -> None:
        self.steps.append((name, value.expression))
        self.known[name] = value.axes

    def _given(self, name: str, axes: Axes = ()) -> _Value:
        if name not in self.known:
            self._define(name, _Value(call("trial.given", name), axes))
            if name in self.declared.arguments and "choice" not in self.known:
                self.shown.append(name)
        return _Value(Local(name), axes)

    def _start(self, step: Assignment) -> None:
        name = step.place.name
        if "choice" in self.known:
            cause = f"`{name}` is declared after the choice."
            raise FormulaError(cause, step.place.span, "Move it above `choose`.")
        axes = self.declared.states[name]
        first = self._fitting(step.value, axes, step.place)
        along = [self._given(levels_of(axis), (axis,)).expression for axis in axes]
        self._define(name, _Value(call("trial.state", name, first, *along), axes))
        self.traced[name] = OPTION in axes

    def _let(self, step: Assignment) -> None:
        name, (value, axes) = step.place.name, self._value(step.value)
        if axes not in ((), (OPTION,)):
            cause = f"`{name}` would have a value for each `{axes[0]}`."
            raise FormulaError(cause, step.value.span, f"Index the state by `{axes[0]}`.")
        self._define(name, _Value(call("trial.let", name, value), axes))
        self.traced[name] = bool(axes)

    def _choose(self, step: Choose) -> None:
        if "choice" in self.known:
            raise FormulaError("A rule chooses once a trial.", step.span, "Keep one `choose`.")
        match node := step.probabilities:
            case Call("softmax"):
                policy = call("rules.learner.Softmax", self._by_option(Arguments(node, ["x"])["x"]))
            case Call("bernoulli"):
                self.binary = node
                chance = self._fitting(Arguments(node, ["p"])["p"], (), node)
                policy = call("rules.learner.bernoulli", chance)
            case _:
                policy = call("rules.learner.Weights", self._by_option(node))
        needed = _locals_in(policy)
        for name, value in reversed(self.steps):
            needed |= _locals_in(value) if name in needed else set()
        self.early = tuple(x for x in self.shown if x not in (*needed, *self.declared.cues))
        for name, axes in self.declared.states.items():
            if name in self.known:
                current = [Name(axis, span=step.span) for axis in axes]
                seen, _ = self._picked(name, self._masks(name, current))
                self.steps.append((None, call("trial.let", name, seen)))
        self._define("choice", _Value(call("trial.choose", policy)))

    def _update(self, step: Assignment) -> None:
        place, name = step.place, step.place.name
        if name not in self.declared.states:
            remedy = f"Declare it with `state {name} = 0`, or name a value with `let`."
            if name not in self.declared.places:
                hint = suggest(name, self.declared.states, "states")
                remedy = hint if hint.endswith("?") else remedy
            raise FormulaError(f"`{name}` is not a state, so cannot change.", place.span, remedy)
        old = self._value(place)
        value = self._fitting(step.value, old.axes, place)
        masks = self._masks(name, place.children) if isinstance(place, Index) else []
        if step.operator != "=":
            # Within the masks the whole state equals the picked value, which need not be computed.
            value = Operation(step.operator[0], (Local(name), value))
        if step.operator == "=" or any(masks):
            value = call("rules.learner.put", Local(name), value, *masks)
        self.steps.append((name, value))

    def _fitting(self, node: Node, axes: Axes, place: Node) -> Expression:
        value = self._value(node)
        if not _ends_with(axes, value.axes):
            raise FormulaError(
                f"`{node}` has a value for each `{value.axes[0]}`, but `{place}` does not.",
                node.span,
                "Pick one, as in `V[choice]`, or reduce them with `sum` or `max`.",
            )
        return value.expression

    def _by_option(self, node: Node) -> Expression:
        value = self._value(node)
        if value.axes != (OPTION,):
            raise FormulaError(
                f"`{node}` must have one value for each option.",
                node.span,
                "Use a state such as `V` or `Q[cue, option]`. For the chance of the last of two "
                "options, write `choose bernoulli(p)`.",
            )
        return value.expression

    def _value(self, node: Node) -> _Value:
        match node:
            case Number(value):
                return _Value(value)
            case Name():
                return self._name(node)
            case Parenthesised(inner):
                return self._value(inner)
            case Unary(sign, operand):
                signed = self._value(operand)
                negated = call("jnp.negative", signed.expression)
                return signed if sign == "+" else _Value(negated, signed.axes)
            case Index(name, indices):
                if name not in self.declared.places or name in self.declared.states:
                    self._name(Name(name, span=node.name_span))
                axes = self.known.get(name, ())
                if len(indices) != len(axes):
                    remedy = f"Write `{name}[{', '.join(axes)}]`." if axes else f"Write `{name}`."
                    raise FormulaError(f"`{name}` is not indexed this way.", node.span, remedy)
                return self._picked(name, self._masks(name, indices))
            case Chain((operator,), (left, right)) if operator in COMPARISONS:
                sides = [self._side(left, right), self._side(right, left)]
                if operator in ("==", "!=") and {str(left), str(right)} & {OPTION, "choice"}:
                    self.option_codes += [x for x in (left, right) if isinstance(x, Number)]
                test = Operation(operator, tuple(side.expression for side in sides))
                return _Value(call("rules.learner.holds", test), _joint_axes(sides, node))
            case Chain(("+" | "-" | "*" | "/" | "^", *_), (first, *_)):
                total = self._value(first)
                for operator, operand in node.steps:
                    right_value = self._value(operand)
                    combined = _arithmetic(total.expression, operator, right_value.expression)
                    total = _Value(combined, _joint_axes([total, right_value], node))
                return total
            case Call():
                return self._call(node)
        remedy = "Use numbers, names, arithmetic, comparisons and functions."
        raise FormulaError(f"`{node}` has no meaning in a rule.", node.span, remedy)

    def _name(self, node: Name) -> _Value:
        name, declared = node.name, self.declared
        if name in self.known:
            return _Value(Local(name), self.known[name])
        if name == "choice":
            remedy = "Move the line below `choose`; to recall the last choice, keep it in a state."
            raise FormulaError("The choice has not been made yet.", node.span, remedy)
        if name in (*SUPPLIED, *declared.arguments, *declared.bounds):
            return self._given(name, (OPTION,) if name == OPTION else ())
        if name in declared.places:
            cause = f"`{name}` is used before it has a value."
            raise FormulaError(cause, node.span, "Statements run in order: define it earlier.")
        remedy = suggest(name, [*declared.places, *SUPPLIED], "names")
        remedy += " A column reaches a rule as one of its arguments."
        raise FormulaError(f"The rule has no `{name}`.", node.span, remedy)

    def _side(self, node: Node, other: Node) -> _Value:
        """One side of a comparison, where quoted text is a level of the other side."""
        if isinstance(node, Text) and isinstance(other, Name):
            if other.name in (OPTION, "choice"):
                return self._code(node, OPTION)
            if other.name in self.declared.arguments:
                return self._code(node, other.name)
        return self._value(node)

    def _code(self, node: Node, axis: str) -> _Value:
        if not isinstance(node, Text):
            return self._value(node)
        self.labels[name := f"{axis} {node}"] = (axis, node)
        return self._given(name)

    def _masks(self, name: str, indices: tuple[Node, ...] | list[Name]) -> list[Expression]:
        """For each axis, where the index points; None for all the options."""
        masks: list[Expression] = []
        for axis, index in zip(self.known[name], indices, strict=True):
            if isinstance(index, Name) and index.name == axis == OPTION:
                masks.append(None)
                continue
            code = self._code(index, axis)
            if code.axes or (axis != OPTION and str(index) == "choice"):
                remedy = f"The order is `{name}[{', '.join(self.known[name])}]`."
                raise FormulaError(f"`{index}` does not pick one `{axis}`.", index.span, remedy)
            along = self._given(levels_of(axis), (axis,)).expression
            masks.append(Operation("==", (along, code.expression)))
            if axis == OPTION and not isinstance(index, Text):
                self.option_codes.append(index)
            if isinstance(index, Number):
                self.labels[f"{axis} {index}"] = (axis, Text(str(index), span=index.span))
        return masks

    def _picked(self, name: str, masks: list[Expression]) -> _Value:
        if not any(masks):
            return _Value(Local(name), self.known[name])
        picked = call("rules.learner.pick", Local(name), *filter(None, masks))
        return _Value(picked, (OPTION,) if masks[-1] is None else ())

    def _call(self, node: Call) -> _Value:
        name = node.name
        if name not in _FUNCTIONS:
            remedy = suggest(name, _FUNCTIONS, "functions")
            if name == "bernoulli":
                remedy = "It can only be the whole of a `choose`: `choose bernoulli(p)`."
            raise FormulaError(f"`{name}` cannot be called here.", node.name_span, remedy)
        is_pairwise = name == "max" and len(node.arguments) == 2
        names = ["test", "yes", "no"] if name == "where" else ["x", "y"][: 1 + is_pairwise]
        arguments = Arguments(node, names)
        if name == "softmax":
            return _Value(call("rules.learner.softmax", self._by_option(arguments["x"])), (OPTION,))
        if name in _ACROSS_OPTIONS and not is_pairwise:
            return _Value(call(_ACROSS_OPTIONS[name], self._by_option(arguments["x"])))
        values = [self._value(arguments[each]) for each in names]
        function = _ELEMENTWISE.get(name, "jnp.maximum" if is_pairwise else "jnp.where")
        return _Value(call(function, *(x.expression for x in values)), _joint_axes(values, node))


def _arithmetic(left: Expression, operator: str, right: Expression) -> Expression:
    if operator == "^":
        if isinstance(right, float) and right.is_integer():
            return call("jnp.power", left, int(right))
        return call("rules.learner.power", left, right)
    if operator == "/":
        # One reciprocal for each run is cheaper than a division for each option.
        return Operation("*", (left, call("jnp.reciprocal", right)))
    return Operation(operator, (left, right))


def _locals_in(expression: Expression) -> set[str]:
    return {each.name for each in walk(expression) if isinstance(each, Local)}


def _ends_with(axes: Axes, ending: Axes) -> bool:
    return not ending or axes[-len(ending) :] == ending


def _joint_axes(values: list[_Value], node: Node) -> Axes:
    widest = max((value.axes for value in values), key=len)
    for value in values:
        if not _ends_with(widest, value.axes):
            cause = f"This mixes values by `{', '.join(widest)}` and by `{', '.join(value.axes)}`."
            raise FormulaError(cause, node.span, "Index each state, as in `V[cue]`.")
    return widest
