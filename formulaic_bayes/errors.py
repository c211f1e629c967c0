"""Every mistake that a user can make, with its place, cause and remedy."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

_CONTEXT_WIDTH = 60
_LISTED = 20


@dataclass(frozen=True)
class Span:
    """A stretch of formula text."""

    source: str = field(repr=False)
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def excerpt(self) -> str:
        """The span's line, with carets beneath the span."""
        line_start = self.source.rfind("\n", 0, self.start) + 1
        before = self.source[line_start : self.start].replace("\t", " ")
        rest = self.source[self.start :].partition("\n")[0].rstrip("\r").replace("\t", " ")
        if len(before) > _CONTEXT_WIDTH:
            before = "..." + before[-_CONTEXT_WIDTH:]
        if len(rest) > 2 * _CONTEXT_WIDTH:
            rest = rest[: 2 * _CONTEXT_WIDTH] + "..."
        if "\n" in self.source.strip():
            before = f"line {self.source.count('\n', 0, self.start) + 1}: {before}"
        carets = "^" * max(1, _width(rest[: self.end - self.start]))
        return f"  {before}{rest}\n  {' ' * _width(before)}{carets}"


class Error(Exception):
    """The root of every mistake of the user's."""

    def __init__(self, cause: str, span: Span | None = None, remedy: str = "") -> None:
        super().__init__(cause, span, remedy)
        self.cause, self.span, self.remedy = cause, span, remedy

    def __str__(self) -> str:
        lines = (self.cause, self.span.excerpt() if self.span else "", self.remedy)
        return "\n".join(line for line in lines if line)


class FormulaError(Error):
    """The formula cannot be read, or asks for something that has no meaning."""


class AbsentTermError(FormulaError):
    """A term to be removed is not there."""


class DataError(Error):
    """The table cannot be read, or does not suit the formula."""


class PriorError(FormulaError):
    """A prior is missing, ambiguous or impossible."""


class LimitError(Error):
    """The input is past a stated limit."""


class UsageError(Error):
    """A function or method was given an argument that it cannot use."""


class FileError(Error):
    """A file cannot be written, or is not a saved fit that can be opened."""


class SamplingError(Error):
    """The sampler cannot explore this model's posterior."""


class DataWarning(UserWarning):
    """Something about the table that the user should know, such as dropped rows."""


class FitWarning(UserWarning):
    """A result that should not be trusted as it stands."""


_collected: ContextVar[list[str] | None] = ContextVar("collected warnings", default=None)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Our warnings in this thread, as a list. `warnings.catch_warnings` would affect all."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """A remedy for an unknown name: those of which it is a slip, or else a list of known ones."""
    names = list(dict.fromkeys(known))
    same = [each for each in names if each.casefold() == name.casefold()]
    if meant := same or [each for each in names if _is_slip(name, each)]:
        return f"Did you mean {' or '.join(f'`{each}`' for each in meant[:3])}?"
    if len(names) > _LISTED:
        names = list(dict.fromkeys([*get_close_matches(name, names, cutoff=0.7), *names]))
    return f"The {plural} are: {listing(names)}." if names else ""


def _is_slip(typed: str, known: str) -> bool:
    """Whether one letter is added, dropped, mistyped or swapped, apart from case and spacing.

    Any more, or another number or first letter, is as likely to name another thing: `median` is
    no slip for `mean`, nor `week_2` for `week_1`, nor `loglog` for `cloglog`.
    """
    if re.findall(r"\d+", typed) != re.findall(r"\d+", known):
        return False
    a, b = (re.sub(r"[\s_.]", "", each.casefold()) for each in (typed, known))
    is_short, start = len(a) < 4, _shared(a, b)
    end = _shared(a[start:][::-1], b[start:][::-1])
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    if len(a) == len(b) == 2:
        return a == b[::-1]
    return start > 0 and len(a) <= 1 and len(b) <= 1 and not (a and b and is_short)


def _shared(a: str, b: str) -> int:
    """The length of their common beginning."""
    unlike = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unlike, min(len(a), len(b)))


def listing(names: Iterable[object], most: int = _LISTED) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _width(text: str) -> int:
    """Terminal cells: East Asian letters take two, and combining marks none."""
    visible = (letter for letter in text if unicodedata.category(letter) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in visible)
