"""libmargay-client through ctypes, so that tests make the calls that a C program would."""

import ctypes
import functools
import random
import select
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from rig import programs
from rig.process import PATIENCE_S

LIBRARY = "clients/c/libmargay-client.so.1"
PATIENCE_MS = int(PATIENCE_S * 1000)
LARGEST_BODY = (16 << 20) - 16


class _Result(ctypes.Structure):
    _fields_ = (
        ("tag", c_uint64),
        ("status", c_int),
        ("body", c_void_p),
        ("size", c_size_t),
        ("error", c_char_p),
        ("queued_us", c_int64),
        ("at_host_us", c_int64),
    )


@functools.cache
def function(name):
    request = [c_void_p, c_void_p, c_size_t, c_int]
    result = POINTER(POINTER(_Result))
    found = getattr(ctypes.CDLL(programs.built(LIBRARY)), f"margay_client_{name}")
    found.restype, *found.argtypes = {
        "open": [c_int, c_char_p, c_int, POINTER(c_void_p)],
        "close": [c_int, c_void_p],
        "set_deadline_us": [c_int, c_void_p, c_int64],
        "set_timing": [c_int, c_void_p, c_int],
        "call": [c_int, *request, result],
        "send": [c_int, *request],
        "submit": [c_int, *request, c_uint64],
        "poll": [c_int, c_void_p, c_int, result],
        "pending": [c_size_t, c_void_p],
        "fd": [c_int, c_void_p],
        "error": [c_char_p],
        "status_name": [c_char_p, c_int],
        "version": [c_char_p],
    }[name]
    return found


def name_of(status):
    return function("status_name")(status).decode()


class CallError(Exception):
    """Its text is the status's name, and then the library's own."""


def checked(status):
    if status != 0:
        raise CallError(f"{name_of(status)}: {function('error')().decode()}")


class Result(NamedTuple):
    tag: int
    status: str
    body: bytes
    error: str
    queued_us: int = -1
    at_host_us: int = -1

    @classmethod
    def copied(cls, pointer):
        result = pointer.contents
        assert result.body % 16 == 0
        body = ctypes.string_at(result.body, result.size)
        return cls(
            result.tag,
            name_of(result.status),
            body,
            result.error.decode(),
            result.queued_us,
            result.at_host_us,
        )


class CClient:
    def __init__(self, target, timeout_ms=PATIENCE_MS):
        self.handle = c_void_p()
        checked(function("open")(target.encode(), timeout_ms, byref(self.handle)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        function("close")(self.handle)

    def close(self):
        handle, self.handle = self.handle, None
        checked(function("close")(handle))

    def set_deadline_us(self, deadline_us):
        checked(function("set_deadline_us")(self.handle, deadline_us))

    def set_timing(self, wanted):
        checked(function("set_timing")(self.handle, wanted))

    def call(self, body, timeout_ms=PATIENCE_MS):
        return self.result_of(body, timeout_ms).body

    def result_of(self, body, timeout_ms=PATIENCE_MS):
        pointer = POINTER(_Result)()
        status = function("call")(self.handle, body, len(body), timeout_ms, byref(pointer))
        result = Result.copied(pointer)
        error = function("error")().decode() if status else ""
        assert (result.status, result.error) == (name_of(status), error)
        checked(status)
        return result

    def send(self, body, timeout_ms=PATIENCE_MS):
        checked(function("send")(self.handle, body, len(body), timeout_ms))

    def submit(self, body, tag, timeout_ms=PATIENCE_MS):
        checked(function("submit")(self.handle, body, len(body), timeout_ms, tag))

    def poll(self, wait_ms=PATIENCE_MS):
        pointer = POINTER(_Result)()
        status = function("poll")(self.handle, wait_ms, byref(pointer))
        if name_of(status) == "again":
            assert not pointer
            return None
        checked(status)
        return Result.copied(pointer)

    @property
    def pending(self):
        return function("pending")(self.handle)

    def fileno(self):
        return function("fd")(self.handle)

    def is_readable(self, wait_s=0):
        return bool(select.select([self], [], [], wait_s)[0])

    def gather(self):
        """Every pending result by its tag, as an event loop would take them: one poll for each wake-up."""
        results = {}
        while self.pending:
            assert self.is_readable(PATIENCE_S)
            if result := self.poll(0):
                assert result.tag not in results
                results[result.tag] = result
        return results

    def check_echo(self, sizes):
        """Submits them all before it takes a reply."""
        bodies = [random.Random(tag).randbytes(size) for tag, size in enumerate(sizes)]
        for tag, body in enumerate(bodies):
            self.submit(body, tag)
        results = self.gather()
        assert {result.error for result in results.values()} == {""}
        assert [tag for tag, body in enumerate(bodies) if results[tag].body != body] == []
