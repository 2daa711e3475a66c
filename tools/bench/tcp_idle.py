"""What 10,000 idle TCP connections cost a busy one, and what memory they take in margay-nf.

Each round starts margay twice, as tcp_rate.py does: once with only the busy connection, and once with the
idle ones too. The busy one first makes one request at a time, which shows any cost that is added to each pass
of the loop, and then pipelines. Each idle connection makes a request before that, so that any buffer that it
keeps is counted, and another afterwards, to show that it was still open.

Memory is the difference between the two runs in margay-nf's proportional set size, which leaves out Linux's
own memory for the sockets. The lone run has a small `max_connections`, so a table that is filled at start
counts too.
"""

import resource
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from rig.client import Message, reply
from rig.errors import RigError, UnavailableError
from rig.process import PATIENCE_S

from . import tcp_load, usage
from .figures import Figure, ratios
from .plan import Plan
from .serving import FIRST_PORT
from .tcp_load import LOOPBACK, Shape

IDLE = 10_000
SHAPES = Shape(1, 1), Shape(1, 128)
LEAST_RATIO, MOST_KIB = 0.9, 4
_SPARE_FILES = 256
# Well within the service's backlog and the listener's.
_AT_ONCE = 250


@dataclass(frozen=True)
class Run:
    rates: dict[Shape, float]
    mib: float


@contextmanager
def _room_for_files(count: int) -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise UnavailableError(f"it needs {count} open files, and `ulimit -Hn` allows {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _connect() -> socket.socket:
    connection = socket.create_connection((LOOPBACK, FIRST_PORT), PATIENCE_S)
    # It will end with a reset, or the ports that wait out TIME_WAIT would run out after a few rounds.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return connection


def _call_each(connections: Sequence[socket.socket]) -> None:
    def framed(message: Message) -> bytes:
        return len(bytes(message)).to_bytes(4, "big") + bytes(message)

    try:
        for number, connection in enumerate(connections):
            connection.sendall(framed(Message(number, bytes(64))))
        for number, connection in enumerate(connections):
            expected = framed(reply(number, bytes(64)))
            with connection.makefile("rb") as stream:
                if stream.read(len(expected)) != expected:
                    raise RigError("an idle connection was closed, or had a wrong reply")
    except OSError as error:
        raise RigError(f"an idle connection failed: {error}") from None


def run_beside(plan: Plan, idle: int) -> Run:
    with (
        _room_for_files(idle + _SPARE_FILES),
        ExitStack() as stack,
        tcp_load.margay(plan, **({} if idle else {"max_connections": 16})) as margay,
    ):
        crowds = []
        for first in range(0, idle, _AT_ONCE):
            crowds.append([stack.enter_context(_connect()) for _ in range(min(_AT_ONCE, idle - first))])
            _call_each(crowds[-1])
        loads = {shape: tcp_load.generate(plan, shape, "margay") for shape in SHAPES}
        mib = usage.memory_mib(margay.nf)
        for crowd in crowds:
            _call_each(crowd)
    margay.expect_replies(2 * idle + sum(load.replies for load in loads.values()))
    return Run({shape: load.replies / load.seconds for shape, load in loads.items()}, mib)


def measure(plan: Plan) -> list[Figure]:
    counts = {"alone": 0, f"beside {IDLE:,}": IDLE}
    runs = plan.interleave({name: partial(run_beside, plan, idle) for name, idle in counts.items()})
    figures: list[Figure] = []
    for shape in SHAPES:
        rates = {name: [run.rates[shape] for run in runs[name]] for name in runs}
        figures += [Figure(f"margay {name}, {shape}", rates[name], unit="replies/s") for name in runs]
        alone, crowded = rates.values()
        figures.append(Figure(f"crowded / alone, {shape}", ratios(crowded, alone), LEAST_RATIO, unit="ratio"))
    kib = [1024 * (many.mib - one.mib) / IDLE for one, many in zip(*runs.values(), strict=True)]
    return [*figures, Figure("margay-nf", kib, at_most=MOST_KIB, unit="KiB a connection")]
