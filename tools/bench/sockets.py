"""Runs a socket server where margay would be: on the far end of the rig's veth."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rig import programs, wire
from rig.process import Process, run

from .plan import children_on
from .serving import FIRST_PORT

READY = "is ready"


def peer(command: str, *options: str, address: str = wire.DPU_ADDRESS) -> list[str | Path]:
    """A command line of tools/bench/peers."""
    return [programs.built("tools/bench/peers/socket-peer"), command, address, str(FIRST_PORT), *options]


@contextmanager
def server(command: list[str | Path], cpu: int, ready: str = READY) -> Iterator[Process]:
    """It has a network namespace of its own, or the kernel would take a short cut through loopback."""
    with ExitStack() as stack:
        holder = stack.enter_context(
            Process(["unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"])
        )
        holder.wait_for("made")
        stack.enter_context(wire.veth())
        run("ip", "link", "set", wire.DPU_INTERFACE, "netns", str(holder.pid))
        inside = "nsenter", f"--net=/proc/{holder.pid}/ns/net"
        run(*inside, "ip", "address", "add", f"{wire.DPU_ADDRESS}/{wire.PREFIX}", "dev", wire.DPU_INTERFACE)
        run(*inside, "ip", "link", "set", wire.DPU_INTERFACE, "arp", "on", "up")
        run(*inside, "ethtool", "-K", wire.DPU_INTERFACE, "tx", "off")  # Real checksums, as margay makes.
        with children_on(cpu):
            program = stack.enter_context(Process([*inside, *command]))
        program.name = Path(command[0]).name
        program.wait_for(ready)
        yield program
