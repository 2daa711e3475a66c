"""Deadlines and timing, and the 12-bit codes that the header holds them in."""

from __future__ import annotations

import math

HAS_DEADLINE, WANTS_TIMING = 2, 4
MOST_CODE = 0xFFF


class TimedReply(bytes):
    """A reply's body, and where the request's time went, in seconds on the clock of margay-nf."""

    queued: float
    """From its arrival until it was given to a worker."""
    at_host: float
    """From then until its reply had been read back."""


def microseconds_of(code: int) -> int:
    exponent, fraction = divmod(code, 128)
    return (128 + fraction) << (exponent - 1) if exponent else fraction


def code_of(seconds: float) -> int:
    """Takes the nearest microsecond, and then rounds down, but never to zero."""
    count = max(round(min(seconds * 1e6, microseconds_of(MOST_CODE))), 1)
    shift = (count >> 8).bit_length()
    return (shift << 7) + (count >> shift)


def checked_deadline(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"deadline must be a positive, finite number of seconds, not {seconds!r}")
    return seconds


def options_for(deadline: float | None, timing: bool) -> tuple[int, bytes]:
    """What a request has in place of a reply's status, and the three bytes after that."""
    high, low = (0, 0) if deadline is None else divmod(code_of(deadline), 256)
    flags = (0 if deadline is None else HAS_DEADLINE) | (WANTS_TIMING if timing else 0)
    return high, bytes((flags, 0, low))


def timed_reply(body: memoryview, codes: bytes) -> TimedReply:
    queued, at_host = divmod(int.from_bytes(codes, "big"), MOST_CODE + 1)
    reply = TimedReply(body)
    reply.queued, reply.at_host = microseconds_of(queued) / 1e6, microseconds_of(at_host) / 1e6
    return reply
