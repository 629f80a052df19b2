"""Progress and notes. All of it goes to standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from statistics import mean, stdev
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

LOG_SECONDS = 30
Advance = Callable[[int], object]


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@cache
def say_once(text: str) -> None:
    say(text)


@contextmanager
def progress(description: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
    """Yield a function that adds to a progress bar with a time estimate. A log file gets a line twice a minute."""
    if sys.stderr.isatty():
        with tqdm(None, description, total, unit=unit, initial=done, miniters=0, smoothing=0, leave=False) as bar:
            yield bar.update
        return
    count, start = done, time.monotonic()
    shown = start

    def advance(steps: int) -> None:
        nonlocal count, shown
        count += steps
        if steps and time.monotonic() - shown > LOG_SECONDS:
            shown = time.monotonic()
            say(tqdm.format_meter(count, total or 0, shown - start, 0, description, unit=unit, initial=done))

    yield advance


def printable(text: object) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str] = ()) -> str:
    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    return tabulate(cells, list(map(printable, headers)), tablefmt="plain", disable_numparse=True)


def spread(scores: list[float]) -> str:
    return f"{mean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")


def bracketed(interval: tuple[float, float]) -> str:
    return "[{:.2f}, {:.2f}]".format(*interval)
