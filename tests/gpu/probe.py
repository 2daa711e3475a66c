"""The requests and replies of plugins/probe.cpp."""

import struct
from enum import IntEnum, auto
from typing import NamedTuple

ROOM = 1024
THREADS = 96
DEFAULT_BATCH = 20
REMEMBERED = 101


class Op(IntEnum):
    DESCRIBE = 0
    SOIL = auto()
    CLAIM = auto()
    CLAIM_WORDS = auto()
    CLAIM_UNZEROED = auto()
    COPY_FROM = auto()
    END_IN_NOTHING = auto()
    FAIL_AS_BAD = auto()
    FAIL_AS_ERROR = auto()
    NO_REPLY = auto()
    REPLY_THEN_FAIL = auto()
    FAIL_THEN_REPLY = auto()
    REMEMBER = auto()
    ADD = auto()
    STORE = auto()
    ELECT = auto()
    HOLD = auto()
    HOLDING = auto()
    RELEASE = auto()
    FAULT = auto()
    EXIT = auto()  # On the CPU alone.

    def __call__(self, operand=0):
        """The request's body."""
        return struct.pack("<II", self, operand)


class Description(NamedTuple):
    worker: int
    batch_size: int
    index: int
    team_lanes: int
    worker_lanes: int
    flow: int
    on_gpu: int

    @classmethod
    def parse(cls, body):
        return cls(*struct.unpack("<7Q", body))


def word(body):
    return struct.unpack("<I", body)[0]
