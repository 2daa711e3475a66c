"""Runs Redis as a peer: on loopback, with its defaults, and with nothing written to disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.errors import UnavailableError
from rig.process import Process

from .plan import Plan, children_on
from .serving import FIRST_PORT


def _program(folder: Path) -> Path:
    if installed := shutil.which("redis-server"):
        return Path(installed)
    # Debian's redis-server package starts a service, and its program is only this same link.
    if not (target := shutil.which("redis-check-rdb")):
        raise UnavailableError("redis-server is not installed (Debian package: redis-tools)")
    link = folder / "redis-server"
    if not link.exists():
        link.symlink_to(target)
    return link


@contextmanager
def server(plan: Plan, address: str) -> Iterator[Process]:
    """All its threads run on `plan.cpus.lcore`."""
    command: list[str | Path] = [_program(plan.folder), "--bind", address, "--port", str(FIRST_PORT)]
    with children_on(plan.cpus.lcore):
        program = Process([*command, "--dir", plan.folder, "--save", ""])
    with program:
        program.wait_for("Ready to accept connections")
        yield program
