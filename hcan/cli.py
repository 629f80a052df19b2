"""What all commands share: options, and how they answer and fail. Imports stay light, so that --help is quick."""

import argparse
import json
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from hcan.errors import UserError


class Answer(NamedTuple):
    data: dict[str, Any]  # printed with --json
    text: str


def bounded(kind: Callable[[str], float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        limits = f"from {low}" + (f" to {high}" if high < math.inf else "")
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' if kind is int else ''}number {limits}")

    return parse


def user_path(text: str) -> Path:
    return Path(text).expanduser()


OPTIONS: dict[str, dict[str, Any]] = {
    "--dataset": {
        "nargs": "+",
        "action": "extend",
        "metavar": "DATA",
        "help": "meld, emorynlp, iemocap, demo (synthetic), or your own file or folder",
    },
    "--data-dir": {
        "type": user_path,
        "metavar": "DIR",
        "help": "a folder with meld/, emorynlp/ or iemocap/ (default: $HCAN_DATA_DIR, or else download the first two)",
    },
    "--column": {
        "action": "append",
        "default": [],
        "metavar": "ROLE=NAME",
        "help": "your column for dialogue, turn, speaker, text, label, split or features; repeatable",
    },
    "--group-by": {"metavar": "NAME", "help": "where there is no split, keep each value of this column in one"},
    "--speakers": {"choices": ["alternate", "same"], "help": "who speaks, where no column says"},
    "--no-label": {"action": "append", "metavar": "TEXT", "help": "a label that means none, such as NA; repeatable"},
    "--encoding": {"help": "of text files that are not Unicode, such as cp1251"},
    "--encoder": {"help": "base (the default), paper, quick, or a Hugging Face name or folder"},
    "--config": {"help": "paper, tuned (our winner), dialoguernn, dagerc, best (the study's winner) or a file"},
    "--set": {"action": "append", "default": [], "metavar": "KEY=VALUE", "help": "fix one config key; repeatable"},
    "--metric": {"help": "the F1 that decides: weighted (the default), macro or micro-without:CLASS"},
    "--allow": {
        "action": "append",
        "default": [],
        "metavar": "MODULE:CLASS",
        "help": "import this backbone if a study or a model needs it (default: $HCAN_ALLOW); repeatable",
    },
    "--seed": {"type": bounded(int, 0, 10**15), "metavar": "N", "help": "the root seed (default: 0)"},
    "--device": {"choices": ["auto", "cpu", "cuda"], "default": "auto", "help": "default: a GPU if there is one"},
    "--name": {"help": "the study in runs/DATA/NAME (default: named after the encoder)"},
    "--out": {"type": user_path, "metavar": "DIR", "help": "the study's folder, in place of runs/DATA/NAME"},
}
READING_OPTIONS = ("--data-dir", "--column", "--group-by", "--speakers", "--no-label", "--encoding")
CONFIG_OPTIONS = (
    "--dataset",
    *READING_OPTIONS,
    "--encoder",
    "--config",
    "--set",
    "--metric",
    "--allow",
    "--name",
    "--out",
)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, *shared: str) -> None:
        super().__init__(f"python -m {command}", description=description, allow_abbrev=False)
        self.suggest_on_error = True
        for name in shared:
            self.add_argument(name, **OPTIONS[name])
        self.add_argument("--json", action="store_true", help="print one JSON object; progress goes to standard error")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def run(parser: Parser, command: Callable[[argparse.Namespace], Answer]) -> None:
    arguments = parser.parse_args()
    stopped_by = signal.SIGINT

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal stopped_by
        stopped_by = signal.Signals(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        with redirect_stdout(sys.stderr):  # whatever a library prints must not spoil the answer
            if allowed := getattr(arguments, "allow", None):
                from hcan.plugins import allow

                allow(*allowed)
            answer = command(arguments)
    except (UserError, OSError) as error:
        if os.environ.get("HCAN_DEBUG"):
            raise
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(128 + stopped_by, "\nStopped. The same command picks up from what was saved.\n")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # it may hold users' text in any language
    try:
        print(json.dumps(answer.data) if arguments.json else answer.text, flush=True)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        parser.exit(128 + signal.SIGPIPE)


def combine(answers: dict[str, Answer]) -> Answer:
    """One data set's answer stands alone; several go under `datasets`, by name."""
    if len(answers) == 1:
        return next(iter(answers.values()))
    data = {name: answer.data for name, answer in answers.items()}
    return Answer({"datasets": data}, "\n\n".join(answer.text for answer in answers.values()))
