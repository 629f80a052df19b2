"""Users' text stays text in Markdown and in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable


def one_line(text: str) -> str:
    return " ".join(text.split())


def markdown(text: str) -> str:
    """An underscore inside a word, and a bracket with no link after it, are text already."""
    return re.sub(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]", r"\\\g<0>", one_line(text))


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. A plain negative number is none."""
    is_formula = isinstance(value, str) and re.match(r"\s*(?!-\d+(\.\d+)?\Z)[=+@-]", value)
    return f"'{value}" if is_formula else value


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()
