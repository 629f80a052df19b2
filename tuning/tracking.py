"""MLflow as a mirror of the study's record.

A thread brings the store up to date whenever the study changes, so a slow store never holds up training, and whatever
the store lacks is added by the next command.
"""

import logging
import os
import re
import threading
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

from hcan.console import say
from hcan.variables import not_yet_set
from tuning.study import Study
from tuning.variables import MLFLOW_DEFAULTS

RETRY_SECONDS = 5


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"


def without_credentials(text: str) -> str:
    return re.sub(r"(://)\S*@|(\?)\S+=\S*", lambda found: found[1] or "", text)


def create_store() -> None:
    """For a server that starts before any command, and would race the first one to create it."""
    os.environ.update(not_yet_set(MLFLOW_DEFAULTS))
    from tuning.mirror import ensure_sqlite_store

    ensure_sqlite_store(Path("mlflow.db"))


class Tracker:
    def __init__(self, study: Study) -> None:
        os.environ.update(not_yet_set(MLFLOW_DEFAULTS))
        # After those settings, and in this thread, because two threads that import at once can deadlock.
        from tuning.mirror import Mirror

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._connect = partial(Mirror, study, tracking_uri())
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._mirror: Mirror | None = None
        self._interrupted = False
        self._error: Exception | None = None

    @property
    def is_behind(self) -> bool:
        return self._error is not None

    def notify(self) -> None:
        self._changed.set()

    def __enter__(self) -> Self:
        self._thread.start()
        self.notify()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._interrupted = kind is KeyboardInterrupt
        self._closing.set()
        self.notify()
        self._thread.join(10 if self._interrupted else None)
        if self.is_behind:
            say("MLflow is behind. The study's folder has everything, and the same command sends the rest.")

    def _follow(self) -> None:
        closing = False
        while not closing:
            self._changed.wait()
            self._changed.clear()
            closing = self._closing.is_set()
            try:
                self._mirror = self._mirror or self._connect()
                self._mirror.catch_up()
                if closing and not self._interrupted:
                    self._mirror.send_files()
                self._error = None
            except Exception as error:
                if not self._error:
                    cause = (str(error).splitlines() or [type(error).__name__])[0]
                    address, cause = map(without_credentials, (tracking_uri(), cause))
                    say(f"Could not write to MLflow at {address}, so work goes on without it: {cause}")
                self._mirror, self._error = None, error  # a call may have half succeeded, so look again
                self._closing.wait(RETRY_SECONDS)
                self.notify()
