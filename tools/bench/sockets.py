"""Runs a socket server where margay would be: on the far end of the rig's veth."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rig import programs, wire
from rig.process import Process

from .plan import children_on
from .serving import FIRST_PORT

READY = "is ready"


def peer(command: str, *options: str, address: str = wire.DPU_ADDRESS) -> list[str | Path]:
    """A command line of tools/bench/peers."""
    return [programs.built("tools/bench/peers/socket-peer"), command, address, str(FIRST_PORT), *options]


@contextmanager
def server(command: list[str | Path], cpu: int, ready: str = READY) -> Iterator[Process]:
    with ExitStack() as stack:
        link = stack.enter_context(wire.to_linux())
        with children_on(cpu):
            program = stack.enter_context(Process([*link.far_side, *command]))
        program.name = Path(command[0]).name
        program.wait_for(ready)
        yield program
