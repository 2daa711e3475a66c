"""Overload: ten times a service's capacity, beside a second service that is lightly loaded.

`margay load` sends Poisson arrivals over a veth to `busy_wait`, whose one worker serves 1,000 requests a
second. Its backlog is five times what that worker gets through in its timeout, so a plain queue would answer
nothing in time. The peak is the best goodput at 0.9, 1 and 1.2 times capacity, each for a tenth as long.
The worker has a core of its own, and margay-nf shares the other with the generators.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import config, programs, wire
from rig.doctor import CLI
from rig.errors import RigError
from rig.ledger import Ledger
from rig.process import PATIENCE_S, Process

from . import usage
from .figures import Figure, ratios
from .plan import Plan, children_on

CAPACITY = 1000
LIGHT_RATE = 200
NEAR_CAPACITY = (0.9, 1, 1.2)
TIMEOUT_MS = 200
SERVICES = [
    config.service(
        "heavy",
        11111,
        "margay",
        "busy_wait",
        args={"microseconds": 1e6 / CAPACITY},
        timeout=f"{TIMEOUT_MS}ms",
    ),
    config.service("light", 11112, "margay"),
]

Report = dict[str, Any]


@dataclass(frozen=True)
class Run:
    heavy: Report
    light: Report
    ledger: Ledger
    grown_mib: float
    log_lines: int

    @property
    def goodput(self) -> float:
        return float(self.heavy["reply_rate"])

    @property
    def light_lost(self) -> int:
        """By its client's count: the ledger never sees what the port drops."""
        return int(self.light["sent"] - self.light["ok"])


@contextmanager
def _load(path: Path, service: str, rate: float, seconds: float) -> Iterator[Process]:
    command: list[str | Path] = [programs.built(CLI), "load", "--config", path, service, "--json"]
    command += [
        f"--rate={rate:g}",
        f"--count={round(rate * seconds)}",
        "--spin=0s",
        "--timeout=6s",
        "--expect-echo",
    ]
    with Process(command, {"SPDLOG_LEVEL": "off"}) as generator:
        yield generator


def _report(generator: Process, seconds: float, service: str) -> Report:
    generator.wait(seconds + PATIENCE_S)  # It exits 1 when it is told `busy`.
    if not generator.log.startswith("{"):
        raise generator.failure("gave no report")
    report: Report = json.loads(generator.log)["runs"][0]
    if any(report[fault] for fault in ("wrong", "duplicates", "strays", "socket_error")):
        raise generator.failure(f"had wrong or repeated replies from {service}")
    return report


def offer(plan: Plan, times_capacity: float, seconds: float) -> Run:
    path = config.write(plan.folder, SERVICES, metrics="127.0.0.1:9464")
    with ExitStack() as stack:
        with children_on(plan.cpus.other):
            host = stack.enter_context(programs.host(path))
        with children_on(plan.cpus.lcore):
            nf = stack.enter_context(
                programs.nf(path, stack.enter_context(wire.veth()), f"0@{plan.cpus.lcore}")
            )
            nf.wait_for_host()
            heavy = stack.enter_context(_load(path, "heavy", times_capacity * CAPACITY, seconds))
            light = stack.enter_context(_load(path, "light", LIGHT_RATE, seconds))
        time.sleep(seconds / 2)
        lines, memory = nf.log.count("\n"), usage.memory_mib(nf) + usage.memory_mib(host)
        time.sleep(seconds * 0.45)  # The generators still run, and share the same libraries.
        grown = usage.memory_mib(nf) + usage.memory_mib(host) - memory
        reports = {name: _report(each, seconds, name) for name, each in (("heavy", heavy), ("light", light))}
        lines = nf.log.count("\n") - lines
    ledger = nf.ledger()
    for name, report in reports.items():
        told = report["ok"] + report["late"] + sum(report["failed"].values())
        if not told <= ledger.total("requests_total", service=name) <= told + report["socket_drops"]:
            raise RigError(f"the ledger of {name} differs from what its client was told:\n{ledger}\n{report}")
    return Run(reports["heavy"], reports["light"], ledger, grown, lines)


def measure(plan: Plan) -> list[Figure]:
    def peak() -> Run:
        return max(
            (offer(plan, times, plan.seconds / 10) for times in NEAR_CAPACITY), key=lambda run: run.goodput
        )

    results = plan.interleave({"peak": peak, "ten times": lambda: offer(plan, 10, plan.seconds)})
    runs = results["ten times"]
    if not all(run.heavy["kept_rate"] for run in runs):
        raise RigError("the generator did not keep its rate")
    goodputs = {name: [run.goodput for run in each] for name, each in results.items()}
    return [
        *(Figure(name, values, unit="good replies/s") for name, values in goodputs.items()),
        Figure(
            "ten times / peak", ratios(goodputs["ten times"], goodputs["peak"]), at_least=0.9, unit="ratio"
        ),
        Figure("p99 of good replies", [run.heavy["latency_us"]["p99"] / 1000 for run in runs], unit="ms"),
        Figure("light service", [run.light_lost for run in runs], at_most=0, unit="requests lost"),
        Figure(
            "both programs", [run.grown_mib for run in runs], at_most=1, unit="MiB grown in the second half"
        ),
    ]
