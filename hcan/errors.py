"""Errors that the user can put right. Commands show them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [name for name in known if name.endswith(f".{word}")] or get_close_matches(word, known, n=1, cutoff=0.75)
    return f"Did you mean {' or '.join(close)}?" if close else f"Use one of: {', '.join(known)}."
