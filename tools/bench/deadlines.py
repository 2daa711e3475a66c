"""Answers that come in time at twice a service's capacity, with deadlines and without.

One worker of `busy_wait` takes 5 ms over a request, and has a core of its own. Poisson arrivals come over
loopback from a client that waits 50 ms for each answer, by its own clock. The capacity is that of the
arithmetic, 200 requests a second, so whatever the worker idles counts against margay.
"""

import random
import select
import socket
import time
from contextlib import ExitStack
from functools import partial

from rig import config, programs
from rig.client import Message, Status
from rig.errors import RigError

from .figures import Figure
from .plan import Plan, children_on

CAPACITY = 200
PATIENCE_S = 0.05
LEAST_SHARE = 0.9

_ADDRESS = "127.0.0.1", 11111
_DEADLINE_CODE = 9 << 7 | 67  # (128 + 67) << 8 microseconds, the last code within the patience.


def _request(id_: int, with_deadline: bool) -> bytes:
    high, low = divmod(_DEADLINE_CODE, 256)
    return bytes(
        Message(id_, b"body", status=high, reserved=bytes([2, 0, low]))
        if with_deadline
        else Message(id_, b"body")
    )


def _answers_in_time(seconds: float, with_deadlines: bool) -> int:
    chance, sent_at, in_time = random.Random(0), list[float](), 0
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.connect(_ADDRESS)
        due = time.monotonic()
        end = due + seconds
        while (now := time.monotonic()) < end:
            if now >= due:
                client.send(_request(len(sent_at), with_deadlines))
                sent_at.append(now)
                due += chance.expovariate(2 * CAPACITY)
            elif select.select([client], [], [], due - now)[0]:
                answer = Message.parse(client.recv(100))
                if answer.status == Status.BAD_REQUEST or (
                    answer.status == Status.OK and answer.body != b"body"
                ):
                    raise RigError(f"a request got {answer}")
                in_time += answer.status == Status.OK and time.monotonic() - sent_at[answer.id] <= PATIENCE_S
    return in_time


def _share_of_capacity(plan: Plan, with_deadlines: bool) -> float:
    keys = {"args": {"microseconds": 1e6 / CAPACITY}}
    services = [config.service("main", _ADDRESS[1], "margay", "busy_wait") | keys]
    file = config.write(plan.folder, services, network={"stack": "linux", "address": _ADDRESS[0]})
    with ExitStack() as stack:
        with children_on(plan.cpus.other):
            stack.enter_context(programs.host(file))
        with children_on(plan.cpus.lcore):
            nf = stack.enter_context(programs.Dpu([programs.built(programs.NF), "--config", file]))
            nf.wait_for("is ready")
            in_time = _answers_in_time(plan.seconds, with_deadlines)
    return in_time / (CAPACITY * plan.seconds)


def measure(plan: Plan) -> list[Figure]:
    shares = plan.interleave({each: partial(_share_of_capacity, plan, each) for each in (True, False)})
    unit = "answers in time / capacity"
    return [
        Figure("with deadlines", shares[True], at_least=LEAST_SHARE, unit=unit),
        Figure("without", shares[False], unit=unit),
    ]
