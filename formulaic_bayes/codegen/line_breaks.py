"""Line breaks for emitted statements, which `ast.unparse` would put on one line."""

from __future__ import annotations

import ast

_WIDTH = 100
_INDENT = "    "


def lay_out(statement: ast.stmt, indent: str = _INDENT) -> str:
    if isinstance(statement, ast.FunctionDef):
        heading = f"\n{indent}def {statement.name}({ast.unparse(statement.args)}):"
        return "\n".join([heading, *(lay_out(x, indent + _INDENT) for x in statement.body), ""])
    assert isinstance(statement, ast.Assign | ast.Expr)
    lead = f"{ast.unparse(statement.targets[0])} = " if isinstance(statement, ast.Assign) else ""
    return _lines(lead, statement.value, indent)


def _lines(lead: str, node: ast.expr, indent: str) -> str:
    whole = f"{indent}{lead}{ast.unparse(node)}"
    if len(whole) < _WIDTH:
        return whole
    inner = indent + _INDENT
    match node:
        case ast.Call(ast.Attribute(ast.Call() as receiver)):
            return _lines(lead, receiver, indent) + ast.unparse(node)[len(ast.unparse(receiver)) :]
        case ast.Call(function, arguments, keywords):
            lead += ast.unparse(function)
            items = [_lines("", each, inner) + "," for each in arguments]
            items += [_lines(f"{each.arg}=", each.value, inner) + "," for each in keywords]
            together = inner + ", ".join(map(ast.unparse, [*arguments, *keywords]))
            items = [together] if len(together) <= _WIDTH else items
        case ast.Tuple(elements):
            items = [_lines("", each, inner) + "," for each in elements]
        case ast.BinOp(op=ast.Add()):
            first, *rest = _addends(node)
            items = [_lines("", first, inner), *(_lines("+ ", each, inner) for each in rest)]
        case _:
            return whole
    return "\n".join([f"{indent}{lead}(", *items, f"{indent})"])


def _addends(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [*_addends(node.left), node.right]
    return [node]
