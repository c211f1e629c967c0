"""A graph to the source of a NumPyro model. That source is what runs.

The source is built as a syntax tree, so users' text can enter it only as a quoted literal or a
sanitised identifier. This module does not import JAX.
"""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulaic_bayes.codegen.line_breaks import lay_out
from formulaic_bayes.codegen.priors import fixed_values, prior_of
from formulaic_bayes.codegen.standardizing import standardizing
from formulaic_bayes.graph.expressions import (
    Attribute,
    Call,
    Data,
    Expression,
    Function,
    Index,
    Local,
    Method,
    Operation,
    Ref,
    Structured,
    call,
    in_plain_numpyro,
    walk,
)
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.nodes import Node, Parameter
from formulaic_bayes.graph.predictors import Predictor

_LIBRARIES = {
    "jnp": "import jax.numpy as jnp",
    "numpyro": "import numpyro",
    "dist": "import numpyro.distributions as dist",
}
_OPERATORS = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "@": ast.MatMult}
_COMPARISONS = {
    "<": ast.Lt,
    "<=": ast.LtE,
    ">": ast.Gt,
    ">=": ast.GtE,
    "==": ast.Eq,
    "!=": ast.NotEq,
}
_HEADER = (
    '"""After `numpyro.enable_x64()`, run `MCMC(NUTS(model), ...)` on `Model.arguments()`."""\n'
)


@dataclass(frozen=True)
class Emitted:
    source: str
    data: Mapping[str, np.ndarray]

    def load(self) -> Callable[[Mapping[str, Any]], None]:
        namespace: dict[str, Any] = {}
        exec(compile(self.source, "<formulaic_bayes model>", "exec"), namespace)
        return namespace["model"]


def emit(graph: Graph) -> Emitted:
    definitions = {
        node: _definition(node, graph.in_plain_numpyro) for node in graph.in_dependency_order()
    }
    if graph.in_plain_numpyro:
        definitions = {node: in_plain_numpyro(each) for node, each in definitions.items()}
    writer = _Writer(tuple(definitions.values()))
    body = [each for pair in definitions.items() for each in writer.statements(*pair)]
    source = f"{_HEADER}\n{writer.imports()}\n\n\ndef model(data):\n"
    for node in (each for each in graph.of_kind(Parameter) if len(each.free)):
        writer.data |= standardizing(node)
    return Emitted(source + "\n".join(map(lay_out, body)) + "\n", writer.data)


def _definition(node: Node, is_plain: bool) -> Expression:
    match node:
        case Parameter() if len(node.free):
            return call("numpyro.sample", node.name, prior_of(node, is_plain))
        case Parameter():
            return call("numpyro.deterministic", node.name, fixed_values(node))
        case Latent(coordinates=None):
            return call("numpyro.sample", node.name, node.distribution)
        case Latent():
            return node.coordinates
        case Likelihood():
            return call("numpyro.sample", node.name, node.weighted_distribution, obs=node.observed)
        case _ if node.report or (isinstance(node, Predictor) and not is_plain):
            return call("numpyro.deterministic", node.name, node.definition)
    return node.definition


class _Writer:
    def __init__(self, everything: Expression) -> None:
        self.data: dict[str, np.ndarray] = {}
        self._variables: dict[str, str] = {}
        self._functions: list[ast.stmt] = []
        self._locals: dict[str, str] = {}
        self._taken = {"data", "model", "range", *_LIBRARIES}
        called = sorted({x.function for x in walk(everything) if isinstance(x, Call)})
        self._libraries = {path.partition(".")[0] for path in called}
        ours = (path for path in called if path.count(".") > 1)
        self._imported = {path: self._new_variable(path.rpartition(".")[2]) for path in ours}

    def imports(self) -> str:
        lines = [line for module, line in _LIBRARIES.items() if module in self._libraries]
        modules: dict[str, list[str]] = {}
        for path, alias in self._imported.items():
            module, _, name = path.rpartition(".")
            modules.setdefault(module, []).append(name if alias == name else f"{name} as {alias}")
        ours = [f"from formulaic_bayes.{x} import {', '.join(y)}" for x, y in modules.items()]
        return "\n".join([*lines, "", *ours]).rstrip()

    def statements(self, node: Node, definition: Expression) -> list[ast.stmt]:
        """The functions that a node needs, and then the node."""
        self._functions = []
        value = self._write(definition)
        if isinstance(node, Likelihood):
            return [*self._functions, ast.Expr(value)]
        self._variables[node.name] = variable = self._new_variable(node.name)
        return [*self._functions, ast.Assign([ast.Name(variable)], value, lineno=0)]

    def _define(self, function: Function) -> str:
        """A function reads no node, so its variables may shadow theirs."""
        outer, body = self._taken, list[ast.stmt]()
        self._taken, self._locals = {*outer, function.argument} - {*self._variables.values()}, {}
        for name, expression in function.steps:
            value = self._write(expression)
            if name is None:
                body.append(ast.Expr(value))
                continue
            if name not in self._locals:
                self._locals[name] = self._new_variable(name)
            body.append(ast.Assign([ast.Name(self._locals[name])], value, lineno=0))
        self._taken = outer
        variable = self._new_variable(function.name)
        arguments = ast.arguments([], [ast.arg(function.argument)], None, [], [], None, [])
        self._functions.append(ast.FunctionDef(variable, arguments, body, [], None, None, []))
        return variable

    def _new_variable(self, name: str) -> str:
        variable = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        if not variable[:1].isalpha():
            variable = f"v_{variable}"
        while keyword.iskeyword(variable) or variable in self._taken:
            variable += "_"
        self._taken.add(variable)
        return variable

    def _write(self, expression: Expression) -> ast.expr:
        match expression:
            case Ref(name):
                return ast.Name(self._variables[name])
            case Local(name):
                return ast.Name(self._locals[name])
            case Function():
                return ast.Name(self._define(expression))
            case Data(name, value):
                self.data[name] = value
                return ast.Subscript(ast.Name("data"), ast.Constant(name))
            case Structured():
                return self._write(expression.expression)
            case Attribute(inner, name):
                return ast.Attribute(self._write(inner), name)
            case Index(inner, at):
                return ast.Subscript(self._write(inner), self._write(at))
            case Method(inner, name, arguments):
                method = ast.Attribute(self._write(inner), name)
                return ast.Call(method, [self._write(each) for each in arguments], [])
            case Call(function, arguments, keywords):
                return ast.Call(
                    ast.Name(self._imported.get(function, function)),
                    [self._write(each) for each in arguments],
                    [ast.keyword(key, self._write(each)) for key, each in keywords],
                )
            case Operation(operator, (left, right)) if operator in _COMPARISONS:
                test = _COMPARISONS[operator]()
                return ast.Compare(self._write(left), [test], [self._write(right)])
            case Operation(operator, (first, *rest)):
                total = self._write(first)
                for operand in rest:
                    total = ast.BinOp(total, _OPERATORS[operator](), self._write(operand))
                return total
            case tuple():
                return ast.Tuple([self._write(each) for each in expression])
            case range():
                bounds: list[ast.expr] = [
                    ast.Constant(expression.start),
                    ast.Constant(expression.stop),
                ]
                return ast.Call(ast.Name("range"), bounds, [])
        assert expression is None or isinstance(expression, int | float | str)
        return ast.Constant(expression)
