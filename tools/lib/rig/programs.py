"""Starts and stops margay-host and margay-nf.

Leaving a `with` block stops the program with SIGTERM and checks its exit, unless the caller has ended it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import namespace
from .config import DEFAULT_HOST
from .errors import RigError
from .ledger import Ledger
from .process import Process
from .wire import Wire

HOST = "host_gpu/margay-host"
MODEL_RUNNER = "host_gpu/margay-model-runner"
NF = "dpu_nf/margay-nf"
_READY = "is ready"


def built(program: str, build: Path | None = None) -> Path:
    """Finds a program in that folder, or else in $MARGAY_BUILD_DIR, or else in the checkout's `build`."""
    folder = build or os.environ.get("MARGAY_BUILD_DIR") or Path(__file__).resolve().parents[3] / "build"
    path = Path(folder, program).absolute()
    if not path.is_file():
        raise RigError(f"{path} is missing: build it, or point MARGAY_BUILD_DIR at the build folder")
    return path


def eal_arguments(vdev: str, lcores: int | str = 1, memory_mib: int = 256) -> list[str]:
    """Arguments that need no hugepages, device or privilege.

    A number of lcores float over the CPUs that we may use. A string is EAL's own --lcores map.
    """
    if isinstance(lcores, int):
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
        lcores = ",".join(f"{lcore}@({cpus})" for lcore in range(lcores))
    flags = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry"]
    return [*flags, "-m", str(memory_mib), f"--lcores={lcores}", f"--vdev={vdev}"]


class Dpu(Process):
    """A program that runs margay-nf's loop, and so logs what it logs."""

    def wait_for_host(self, name: str = DEFAULT_HOST, times: int = 1) -> None:
        self.wait_for(f"host {name} is up", times)

    def ledger(self) -> Ledger:
        """The counters that it logged at exit, checked for balance."""
        ledger = Ledger.parse(self.log)
        ledger.check_balance()
        return ledger


class Nf(Dpu):
    """margay-nf, just started. Use it directly only where it is expected to fail."""

    def __init__(self, config: Path, eal: Sequence[str], build: Path | None = None) -> None:
        # EAL makes a folder of its own there, rather than in /var/run/dpdk.
        runtime = {"RUNTIME_DIRECTORY": str(config.parent)}
        super().__init__([built(NF, build), *eal, "--", "--config", config], runtime)


def launch_nf(
    config: Path, wire: Wire, lcores: int | str = 1, memory_mib: int = 256, build: Path | None = None
) -> Dpu:
    """margay-nf on the wire's stack, just started."""
    if wire.vdev:
        return Nf(config, eal_arguments(wire.vdev, lcores, memory_mib), build)
    program = Dpu([*wire.far_side, built(NF, build), "--config", config])
    program.name = Path(NF).name
    return program


@contextmanager
def _serving(program: Process) -> Iterator[None]:
    with program:
        program.wait_for(_READY)
        yield
        if not program.ended:
            program.stop()


@contextmanager
def host(config: Path, name: str | None = None, build: Path | None = None) -> Iterator[Process]:
    program = Process([built(HOST, build), "--config", config, *(["--name", name] if name else [])])
    with _serving(program):
        yield program


@contextmanager
def nf(
    config: Path, wire: Wire, lcores: int | str = 1, memory_mib: int = 256, build: Path | None = None
) -> Iterator[Dpu]:
    """Yields once the lcores run, which may be before any host is up."""
    if not namespace.is_private():
        raise RigError("margay-nf must not see this machine's interfaces: call namespace.enter() first")
    program = launch_nf(config, wire, lcores, memory_mib, build)
    with _serving(program):
        wire.attach()
        yield program
