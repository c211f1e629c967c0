"""The parser's complaints, reworded for someone who has never seen the grammar."""

from __future__ import annotations

import re

from lark import UnexpectedInput, UnexpectedToken

from formulaic_bayes.errors import FormulaError, Span
from formulaic_bayes.syntax import dialects

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKET_OUTSIDE_QUOTES = re.compile(dialects.QUOTED + r"|([][(){}])")
_OPERANDS = {"NAME", "QUOTED_NAME", "NUMBER", "STRING", "_LPAR"}
_CHARACTER_REMEDIES = {
    "%": "For `b %in% a`, write `a:b`; `a/b` is `a + a:b`.",
    "$": "Name the column alone; the table is passed separately.",
    **dict.fromkeys("`\"'", "Close the quotation on the same line."),
    **dict.fromkeys("“”‘’", 'Use straight quotes: "like this".'),
    **dict.fromkeys("−–—", "Use the keyboard's hyphen for minus: `-`."),
    **dict.fromkeys("∼˜", "Use the keyboard's tilde: `~`."),
    "×": "Write `*`.",
}
_QUOTE_IT = "A column name with spaces or symbols goes in backticks: `like this`."


def explain(mistake: UnexpectedInput, text: str) -> FormulaError:
    if foreign := dialects.in_unreadable(text, mistake.pos_in_stream or 0):
        return foreign
    if not isinstance(mistake, UnexpectedToken):
        start = mistake.pos_in_stream or 0
        return FormulaError(
            f"The character {text[start]!r} has no meaning here.",
            Span(text, start, start + 1),
            _CHARACTER_REMEDIES.get(text[start], _QUOTE_IT),
        )
    token, accepted = mistake.token, mistake.accepts
    start, end = token.start_pos or 0, token.end_pos or 0
    span = Span(text, start, end)
    ended = token.type in ("$END", "_NEWLINE", "_SEMICOLON")
    opener = _open_bracket(text[: end if token.type == "$END" else start])
    if "NUMBER" in accepted:
        cause = "The statement stops short." if ended else f"`{token}` is out of place."
        remedy = "A column, a number or a term must come next."
        if token.type == "TILDE" and "PRIOR_TARGET" in accepted:
            remedy = "Put the response before it: `y ~ x`."
        return FormulaError(cause, span, remedy)
    if opener and (ended or token.type == "TILDE") and (opener.text != "{" or token.type == "$END"):
        remedy = f"Add the matching `{_CLOSERS[opener.text]}`."
        return FormulaError(f"This `{opener.text}` is never closed.", opener, remedy)
    if token in _CLOSERS.values():
        remedy = f"Close it with `{_CLOSERS[opener.text]}`." if opener else "Remove it."
        return FormulaError(f"This `{token}` does not match an open bracket.", span, remedy)
    if token.type in _OPERANDS:
        remedy = f"Join terms with `+`, and arguments with `,`. {_QUOTE_IT}"
        return FormulaError(f"An operator is missing before `{token}`.", span, remedy)
    if "TILDE" in accepted:
        return FormulaError("This statement has no `~`.", span, "Write `response ~ terms`.")
    if token.type == "TILDE":
        remedy = "Start each statement on its own line, or after `;`."
        return FormulaError("This statement has a second `~`.", span, remedy)
    if ended:
        return FormulaError("The statement stops short.", span, "Complete it, or remove it.")
    return FormulaError(f"`{token}` is out of place.", span, "Join terms with `+`.")


def _open_bracket(text: str) -> Span | None:
    """The innermost bracket still open at the end of the text."""
    open_at: list[int] = []
    for found in _BRACKET_OUTSIDE_QUOTES.finditer(text):
        if found[1] in _CLOSERS:
            open_at.append(found.start())
        elif found[1] and open_at:
            open_at.pop()
    return Span(text, open_at[-1], open_at[-1] + 1) if open_at else None
