"""Requests for slips.cpp: those that stay inside a view, and those that leave it, with what must be said."""

import struct
from enum import IntEnum, auto


class Target(IntEnum):
    REQUEST = 0
    REPLY = auto()
    PER_WORKER = auto()
    ON_CHIP = auto()
    SHARED = auto()
    READ_ONLY = auto()
    PART = auto()
    OWN_MAKING = auto()
    BATCH = auto()
    WHOLE_WORKERS_CALL = auto()
    REFUSED_REPLY = auto()


def request(target, index, part_size=-1):
    return struct.pack("<3i", target, index, part_size)


# Each view's size and name.
VIEWS = {
    Target.REQUEST: (3, "a view of the request"),
    Target.REPLY: (4, "a view of the reply"),
    Target.PER_WORKER: (5, "a view of per_worker memory"),
    Target.ON_CHIP: (6, "a view of on_chip memory"),
    Target.SHARED: (7, "a view of shared memory"),
    Target.READ_ONLY: (8, "a view of read_only memory"),
    Target.PART: (2, "a view of per_worker memory"),
    Target.OWN_MAKING: (2, "a view"),
    Target.BATCH: (1, "the batch"),
    Target.WHOLE_WORKERS_CALL: (1, "the batch"),
}


def _outside(target, index, part_size=-1):
    size, name = VIEWS[target]
    access = f"index {index}" if part_size < 0 else f"part({index % 2**32}, {part_size})"
    return request(target, index, part_size), f"the kernel used {access} of {name}, whose size is {size}"


INSIDE = [
    *(request(target, index) for target, (size, _) in VIEWS.items() for index in (0, size - 1)),
    *(request(Target.SHARED, first, 7 - first) for first in (0, 3, 7)),
]
OUTSIDE = dict(
    [
        *(_outside(target, size) for target, (size, _) in VIEWS.items()),
        _outside(Target.REQUEST, -1),
        _outside(Target.SHARED, 3, 5),
        _outside(Target.SHARED, 8, 0),
        _outside(Target.SHARED, -1, 2),  # The sum wraps to 1.
        (
            request(Target.REFUSED_REPLY, 0),
            "the kernel used index 0 of a view of the reply, whose size is 0; a reply that exceeds",
        ),
    ]
)
