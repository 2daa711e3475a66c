"""A request, the checks on its arguments, and what its outcome means to the caller."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._errors import Error, Refused

# Anything with the buffer protocol. Before Python 3.12 no type says that and also admits NumPy's arrays.
Buffer = Any


@dataclass(eq=False)
class Request:
    id: int
    one_way: bool
    timeout: float
    has_options: bool = False
    wants_timing: bool = False
    expires_at: float = 0
    unsent: bytes | memoryview = b""
    """It is in its channel's queue for exactly as long as this is not empty."""
    outcome: bytes | Exception | None = None
    """That of a one-way request is empty once it has been sent."""
    on_settled: Callable[[bytes | Exception], None] | None = None

    def settle(self, outcome: bytes | Exception) -> None:
        """Only the first outcome counts."""
        if self.outcome is None:
            self.outcome = outcome
            if self.on_settled:
                self.on_settled(outcome)


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise ValueError(f"timeout must be a positive, finite number of seconds, not {seconds!r}")
    return seconds


def checked_window(window: int) -> int:
    if operator.index(window) < 1:
        raise ValueError(f"window must be at least 1, not {window!r}")
    return window


def reply_or_raise(outcome: bytes | Exception) -> bytes:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def to_yield(outcome: bytes | Exception, return_exceptions: bool) -> bytes | Error:
    """A failure to reach the service at all belongs to no one request, and so is always raised."""
    if return_exceptions and isinstance(outcome, Error) and not isinstance(outcome, Refused):
        return outcome
    return reply_or_raise(outcome)
