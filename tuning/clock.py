"""A study's search time, summed over its commands."""

import math
import time
from dataclasses import dataclass

CLOSING_SECONDS = 1  # for stopping the workers and choosing the winner


@dataclass(frozen=True)
class Clock:
    origin: float  # on the monotonic clock
    limit_seconds: float | None

    @classmethod
    def showing(cls, seconds: float, limit_seconds: float | None) -> "Clock":
        return cls(time.monotonic() - seconds, limit_seconds)

    def set_back(self, seconds: float) -> "Clock":
        return Clock(self.origin + seconds, self.limit_seconds)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.origin

    @property
    def seconds_left(self) -> float:
        return (self.limit_seconds or math.inf) - CLOSING_SECONDS - self.seconds
