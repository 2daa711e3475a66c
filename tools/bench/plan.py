"""What a benchmark is given: its CPUs, its lengths, and the order of its runs."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from rig.errors import RigError, UnavailableError
from rig.process import Process

from . import usage

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Cpus:
    lcore: int
    other: int
    third: int | None = None

    @classmethod
    def choose(cls) -> Self:
        """Whole cores first, rather than threads of one. CPU 0 tends to take the interrupts."""
        cpus = sorted(os.sched_getaffinity(0), reverse=True)
        if len(cpus) < 2:
            raise UnavailableError("the benchmarks need two CPUs")
        cores = [_core_of(cpu) for cpu in cpus]
        return cls(*sorted(cpus, key=lambda cpu: cpus[cores.index(_core_of(cpu))] != cpu)[:3])


def _core_of(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


@contextmanager
def children_on(*cpus: int) -> Iterator[None]:
    """Programs that start in this block stay on those CPUs, with all their threads."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class Plan:
    folder: Path
    """Scratch space."""
    cpus: Cpus
    repeats: int
    seconds: int
    stall_s: float
    """A pause this long fails a run."""
    baseline: Path | None = None
    """Another build to measure beside."""

    def interleave(self, contenders: Mapping[Key, Callable[[], Result]]) -> dict[Key, list[Result]]:
        """Runs each once a round. Every other round goes backwards, so that a drift favours nobody."""
        results: dict[Key, list[Result]] = {key: [] for key in contenders}
        order = list(contenders)
        for repeat in range(self.repeats):
            print(f"  round {repeat + 1} of {self.repeats}")
            for key in order:
                try:
                    results[key].append(contenders[key]())
                except RigError as error:
                    raise RigError(f"{key}: {error}") from None
            order.reverse()
        return results

    def let_run(self, *busy: Process) -> None:
        """Waits for the length of a run, through which these programs must keep using a CPU."""
        end = time.monotonic() + self.seconds
        used = {program: (usage.cpu_seconds(program), time.monotonic()) for program in busy}
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, self.stall_s / 2))
            for program, (seconds, since) in used.items():
                if (seconds_now := usage.cpu_seconds(program)) > seconds:
                    used[program] = seconds_now, time.monotonic()
                elif time.monotonic() - since > self.stall_s:
                    raise program.failure(f"stalled: it did not run for {self.stall_s:g} s")
