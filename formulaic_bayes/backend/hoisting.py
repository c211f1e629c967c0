"""Doing a function's data-only work once, outside the sampler's loop.

A density is written whole, with its log y! and its other terms that no parameter affects. XLA
would recompute those at every gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core


def specialise(
    function: Callable[[Any, Any], Any], data: Any, example: Any
) -> Callable[[Any], Any]:
    """`lambda x: function(data, x)`, having already run whatever depends on the data alone."""
    traced, result = jax.make_jaxpr(function, return_shape=True)(data, example)
    program, leaves = traced.jaxpr, jax.tree.leaves(data)
    known = dict(zip(program.invars, leaves, strict=False))
    varying = set(program.invars[len(leaves) :])
    early, late = [], []
    from_data = set(known)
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
    handed_over = [
        each for each in (*known, *(v for e in early for v in e.outvars)) if each in from_data
    ]

    def run(
        inputs: list[Any], equations: list[Any], outputs: list[Any], values: list[Any]
    ) -> list[Any]:
        part = program.replace(
            invars=inputs,
            eqns=equations,
            outvars=outputs,
            debug_info=program.debug_info.with_unknown_names(),
        )
        return core.jaxpr_as_fun(core.ClosedJaxpr(part, traced.consts))(*values)

    handed_over = [each for each in handed_over if not isinstance(each, core.DropVar)]
    values = run(list(known), early, handed_over, leaves)

    def specialised(x: Any) -> Any:
        inputs = [*handed_over, *program.invars[len(leaves) :]]
        outputs = run(inputs, late, list(program.outvars), [*values, *jax.tree.leaves(x)])
        return jax.tree.unflatten(jax.tree.structure(result), outputs)

    return specialised
