"""Runs margay and its peers, each run in a process of its own and one at a time.

The persistent kernels of two processes would take turns on the GPU, and so would any peer beside one.
"""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rig import programs
from rig.errors import RigError, UnavailableError
from rig.process import Process

LENET_PEER = (sys.executable, "-Bm", "bench.gpu.lenet_peer")
# Its exit status when it lacks PyTorch.
SKIPPED = 77
# So that ring-bench's own word on a stall comes first.
GRACE_S = 1

Setting = Mapping[str, int | str]


@dataclass(frozen=True)
class Run:
    setting: Setting
    rate: float
    p50_us: float
    p99_us: float


@dataclass(frozen=True)
class Contestant:
    name: str
    command: Sequence[str | Path]
    setting: Setting = field(default_factory=dict)


def ring_bench(name: str, setting: Setting) -> Contestant:
    return Contestant(name, [programs.built("tools/bench/ring-bench")], setting)


def lenet_peer(name: str, setting: Setting) -> Contestant:
    return Contestant(name, LENET_PEER, setting)


def read_table(log: str) -> list[Run]:
    """The rows under the line of titles. Warnings may lie before and between them."""
    lines = [line.split() for line in log.splitlines()]
    titles: list[str] = next((line for line in lines if line[-3:] == ["requests/s", "p50_us", "p99_us"]), [])
    runs = []
    for line in lines:
        try:
            rate, p50_us, p99_us = map(float, line[-3:])
            setting = dict(zip(titles[:-3], line[:-3], strict=True))
        except ValueError:
            continue
        if not all(0 < figure < math.inf for figure in (rate, p50_us, p99_us)):
            raise RigError(f"this is no measurement: {' '.join(line)}")
        runs.append(Run(setting, rate, p50_us, p99_us))
    if not runs:
        raise RigError(f"it printed no figures. Its output:\n{log}")
    return runs


def best(runs: Sequence[Run], p99_bound_us: float = math.inf) -> Run:
    """The fastest run under the bound or, if there is none, the one that came closest."""
    under = [run for run in runs if run.p99_us < p99_bound_us]
    return max(under, key=lambda run: run.rate) if under else min(runs, key=lambda run: run.p99_us)


@dataclass(frozen=True)
class Bench:
    backend: str
    repeats: int
    seconds: float
    patience_s: float
    deadline: float  # On time.monotonic(), for all runs together.
    scratch: Path
    # Every run so far, searches included, for the record.
    history: list[tuple[str, Run]] = field(default_factory=list)

    @property
    def on_gpu(self) -> bool:
        return self.backend == "cuda"

    def output(self, contestant: Contestant, options: Setting, limit_s: float) -> str:
        left_s = self.deadline - time.monotonic()
        if left_s <= 0:
            raise RigError("the time that --budget allows is spent")
        options = {"backend": self.backend, **contestant.setting, **options}
        if contestant.command != LENET_PEER:
            # Without a GPU, spinning threads would starve each other on a small machine.
            options |= {"idle": "poll" if self.on_gpu else "adaptive", "patience": str(self.patience_s)}
        flags = (f"--{name}={value}" for name, value in options.items())
        # A run that is ended by force leaves its socket behind.
        with Process([*contestant.command, *flags], {"TMPDIR": str(self.scratch)}) as child:
            try:
                status = child.wait(min(limit_s + GRACE_S, left_s))
            except RigError:
                cause = "stalled" if limit_s + GRACE_S < left_s else "ran past what --budget allows"
                raise child.failure(cause) from None
        if status == SKIPPED:
            raise UnavailableError(child.log.strip())
        if status:
            raise child.failure(f"exited with status {status}")
        return child.log

    def describe(self) -> tuple[str, int]:
        """The device's name and its count of multiprocessors."""
        log = self.output(ring_bench("the device", {}), {"describe": 1}, self.patience_s)
        multiprocessors, name = log.splitlines()[-1].split(maxsplit=1)
        return name, int(multiprocessors)

    def run(self, contestant: Contestant, seconds: float, rows: int = 1) -> list[Run]:
        options = {"seconds": str(seconds)}
        try:
            runs = read_table(self.output(contestant, options, rows * seconds + self.patience_s))
        except RigError as error:
            raise type(error)(f"{contestant.name}: {error}") from None
        self.history.extend((contestant.name, run) for run in runs)
        return runs

    @property
    def trial_s(self) -> float:
        """The length of a search's runs."""
        return max(self.seconds / 5, 0.01)

    def search(self, candidates: Sequence[Contestant], p99_bound_us: float = math.inf) -> Contestant:
        """Only chooses. The figures come from new runs, since the best of several is partly luck."""
        runs = [self.run(candidate, self.trial_s)[0] for candidate in candidates]
        chosen = candidates[runs.index(best(runs, p99_bound_us))]
        print(f"  {chosen.name}, best of {len(runs)}: {dict(chosen.setting)}")
        return chosen

    def in_turns(self, *contestants: Contestant) -> list[list[Run]]:
        """Each contestant's runs. The order turns round with each repeat, so that a drift favours none."""
        runs: list[list[Run]] = [[] for _ in contestants]
        turns = list(zip(contestants, runs, strict=True))
        for _ in range(self.repeats):
            for contestant, own in turns:
                own += self.run(contestant, self.seconds)
            turns.reverse()
        return runs
