"""One checked run of the TCP generator in peers/, and margay as the server that it loads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from rig import wire
from rig.process import PATIENCE_S, Process

from . import serving, sockets
from .plan import Cpus, Plan, children_on
from .socket_rate import Load

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Shape:
    connections: int
    depth: int
    """The requests in flight on each."""
    body_bytes: int = 64

    def __str__(self) -> str:
        size = f"{self.body_bytes >> 20} MiB" if self.body_bytes >> 20 else f"{self.body_bytes} bytes"
        return f"{size}, {self.connections} x {self.depth} in flight"


def generate(plan: Plan, shape: Shape, protocol: Literal["margay", "raw", "redis"]) -> Load:
    command = sockets.peer("tcp-load", f"--protocol={protocol}", address=LOOPBACK)
    command += [f"--connections={shape.connections}", f"--depth={shape.depth}", f"--bytes={shape.body_bytes}"]
    command += [f"--seconds={plan.seconds}", f"--stall-after={plan.stall_s}"]
    with children_on(plan.cpus.other), Process(command) as generator:
        generator.expect_success(plan.seconds + PATIENCE_S)
    return Load(**json.loads(generator.log))


@contextmanager
def margay(plan: Plan, **service_keys: object) -> Iterator[serving.Margay]:
    """`echo` in the `margay` framing. The lcore and the worker share a core, so the generator has its own."""
    setup = serving.Setup(
        framing="margay",
        nf_idle="adaptive",
        host_idle="adaptive",
        service_keys=service_keys,
        linux_address=LOOPBACK,
        tcp=True,
    )
    one_core = replace(plan, cpus=Cpus(plan.cpus.lcore, plan.cpus.lcore))
    with serving.margay(one_core, setup, wire.Wire("")) as running:
        yield running
