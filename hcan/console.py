"""Progress and notes. All of it goes to standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

if TYPE_CHECKING:
    ProgressBar = tqdm[NoReturn]
else:
    ProgressBar = tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int | None, unit: str, done: int = 0) -> ProgressBar:
    """A bar with a time estimate. In a log file it is redrawn twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr,
        mininterval=seconds,
        maxinterval=60,
        miniters=0,
        delay=min(seconds, 10),
        smoothing=0,
        leave=False,
        dynamic_ncols=True,
    )


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str] = ()) -> str:
    from tabulate import tabulate

    return tabulate(rows, headers, tablefmt="plain", disable_numparse=True)
