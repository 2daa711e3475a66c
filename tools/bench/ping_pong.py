"""One checked run of sockperf ping-pong, against whatever serves the rig's address."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from rig import sockperf, wire
from rig.process import PATIENCE_S, Process

from . import usage
from .plan import Plan, children_on
from .serving import FIRST_PORT

# sockperf leaves the first 400 ms and the last 50 ms out of its figures.
_UNMEASURED_S = 0.45
# More than the ARP, the handshake and the warm-up that come before sockperf's pause.
_FRAMES_BEFORE_START = 8


@dataclass(frozen=True)
class Trips:
    sent: int
    median_us: float
    p99_us: float
    switches_a_trip: float
    """Context switches of the client and the servers together."""


def _frames_received() -> int:
    lines = (line.split() for line in Path("/proc/self/net/dev").read_text().splitlines())
    return next(int(fields[2]) for fields in lines if fields[0] == f"{wire.CLIENT_INTERFACE}:")


def _switches_a_trip(plan: Plan, client: Process, *servers: Process) -> float | None:
    """Over half of the run, from when it is under way. None if no replies came."""
    started = _frames_received() + _FRAMES_BEFORE_START
    deadline = time.monotonic() + PATIENCE_S
    while _frames_received() < started:
        if "Test end" in client.log or "ERROR" in client.log or time.monotonic() > deadline:
            return None
        time.sleep(0.05)
    switches, frames = sum(map(usage.context_switches, (client, *servers))), _frames_received()
    time.sleep(plan.seconds / 2)
    switches, frames = (
        sum(map(usage.context_switches, (client, *servers))) - switches,
        _frames_received() - frames,
    )
    return switches / frames if frames else None


def run(plan: Plan, cpu: int, polls: bool, *servers: Process, tcp: bool = False) -> Trips:
    options = ["--data-integrity", *(["--nonblocked"] if polls else []), *(["--tcp"] if tcp else [])]
    with children_on(cpu):
        client = sockperf.Client("ping-pong", FIRST_PORT, *options, seconds=plan.seconds)
    with client:
        switches = _switches_a_trip(plan, client, *servers)
        report = client.report()
    if report.dropped or report.duplicated or report.out_of_order or report.sent - report.received > 1:
        raise client.failure("saw replies lost, repeated or out of order")
    longest_s = max(map(float, re.findall(r"<MAX> observation =\s*([\d.]+)", client.log))) / 1e6
    # A reply that never comes leaves no observation, but cuts the measured time short.
    missing_s = plan.seconds - _UNMEASURED_S - report.measured_seconds
    if switches is None or max(longest_s, missing_s) > plan.stall_s:
        raise client.failure("stalled")
    return Trips(report.sent, report.percentiles_us[50], report.percentiles_us[99], switches)
