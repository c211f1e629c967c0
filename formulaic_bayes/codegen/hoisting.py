"""Doing a function's data-only work once, outside the sampler's loop.

A density is written whole, with its log y! and its other terms that no parameter affects. XLA
would recompute those at every gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.extend import core


def specialise(
    function: Callable[[Any, Any], Any], data: Any, example: Any
) -> Callable[[Any], Any]:
    """`lambda x: function(data, x)`, having already run whatever depends on the data alone."""
    prepare, finish = in_two_stages(function, data, example)
    return partial(finish, prepare(data))


def in_two_stages(
    function: Callable[[Any, Any], Any], data: Any, example: Any
) -> tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]:
    """The pair for which `finish(prepare(data), x)` is `function(data, x)`."""
    traced, result = jax.make_jaxpr(function, return_shape=True)(data, example)
    program, count = traced.jaxpr, len(jax.tree.leaves(data))
    known, unknown = list(program.invars[:count]), list(program.invars[count:])
    varying, from_data = set(unknown), set(known)
    early, late = [], []
    for equation in program.eqns:
        inputs = {each for each in equation.invars if isinstance(each, core.Var)}
        if inputs & varying:
            varying.update(equation.outvars)
            late.append(equation)
            continue
        early.append(equation)
        # Constants and broadcasts cost nothing where they are used, and memory where they are not.
        if inputs & from_data and equation.primitive.name != "broadcast_in_dim":
            from_data.update(equation.outvars)
        else:
            late.append(equation)
    read = (*program.outvars, *(each for equation in late for each in equation.invars))
    handed_over = list(dict.fromkeys(x for x in read if isinstance(x, core.Var) and x in from_data))

    def run(inputs: list[Any], equations: list[Any], outputs: list[Any], values: Any) -> list[Any]:
        part = program.replace(
            invars=inputs,
            eqns=equations,
            outvars=outputs,
            debug_info=program.debug_info.with_unknown_names(),
        )
        return core.jaxpr_as_fun(core.ClosedJaxpr(part, traced.consts))(*jax.tree.leaves(values))

    def finish(prepared: Any, x: Any) -> Any:
        outputs = run([*handed_over, *unknown], late, list(program.outvars), (prepared, x))
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return partial(run, known, early, handed_over), finish
