"""The lcore's cost a request: with one worker, with 256, and with 32 services of one worker each.

Each replays 256 flows without end, so every pass of the loop finds work. With 32 services, successive frames
go to successive services.

Instructions are callgrind's count for the lcore's loop, over the replies. callgrind slows margay-nf so much
that the host, which runs at full speed, never holds it up; a run that still sheds over 2% fails. Idle passes
come only before and after the replay, and are few, since the lcore naps between them. Two parts are given
apart, and the targets are judged without them. One is the port's driver: net_pcap's copy of each frame, and
its allocating and freeing. The other is housekeeping, which comes once a millisecond: at full speed that is
once in thousands of requests, but under callgrind it is every pass.

Time is the serving time at full speed, over the replies. It shows the cache misses that instructions hide.
But it is the lcore's own cost only while nothing is shed: past that, the CPU backend sets the pace and it is
an upper bound. So it has no target, and the share that was shed stands beside it.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rig.errors import RigError
from rig.process import PATIENCE_S

from . import callgrind, replay, traffic
from .figures import Figure, ratios
from .plan import Plan
from .serving import Setup

BASE, LARGE = "1 worker", "1 worker, 798 bytes"
SETUPS = {"256 workers": Setup(workers=256), BASE: Setup(), "32 services": Setup(services=32)}
MOST_INSTRUCTIONS = 400
MOST_RATIO = 1.5
MOST_SHED = 0.02
# Requests that the lcore can hold while something else has the host's CPU for a moment.
_BACKLOG = 32768


@dataclass(frozen=True)
class Instructions:
    own: float
    driver: float
    housekeeping: float
    """Each time that it runs. The others are for a request."""


def count(plan: Plan, setup: Setup, requests: Path) -> Instructions:
    output = plan.folder / "callgrind.out"
    slowed = replace(
        setup,
        launcher=callgrind.launcher(output),
        nf_idle="adaptive",  # It naps while it waits for the host, rather than counting up idle passes.
        service_keys={"backlog": _BACKLOG // setup.services},
    )
    # A pause does not change a count, and callgrind makes some as it translates.
    run = replay.run(replace(plan, stall_s=PATIENCE_S), slowed, requests)
    if run.share_shed > MOST_SHED:
        raise RigError(f"the host held the lcore up under callgrind: {run.share_shed:.0%} was shed")
    counted, replies = callgrind.read(output), run.ledger.total("replies_total")
    own = counted.total - counted.driver - counted.housekeeping
    return Instructions(
        own / replies, counted.driver / replies, counted.housekeeping / counted.housekeeping_calls
    )


def _against_base(costs: dict[str, list[float]], unit: str, at_most: float | None) -> list[Figure]:
    return [
        Figure(f"{name} / {BASE}", ratios(costs[name], costs[BASE]), at_most=at_most, unit=unit)
        for name in SETUPS
        if name != BASE
    ]


def measure(plan: Plan) -> list[Figure]:
    loads = {name: (setup, traffic.checked_requests(plan, setup, 64)) for name, setup in SETUPS.items()}
    runs = plan.interleave({name: partial(replay.run, plan, *load) for name, load in loads.items()})
    loads[LARGE] = Setup(), traffic.checked_requests(plan, Setup(), 798)
    twice = replace(plan, repeats=min(plan.repeats, 2))  # Counts hardly vary, and callgrind is slow to start.
    counts = twice.interleave({name: partial(count, plan, *load) for name, load in loads.items()})

    own = {name: [each.own for each in counts[name]] for name in counts}
    driver = {name: [each.driver for each in counts[name]] for name in (BASE, LARGE)}
    chores = {name: [each.housekeeping for each in counts[name]] for name in SETUPS}
    times = {name: [1e9 / run.rate for run in runs[name]] for name in runs}
    return [
        *(
            Figure(
                f"margay, {name}",
                own[name],
                at_most=MOST_INSTRUCTIONS if name == BASE else None,
                unit="instructions a request",
            )
            for name in own
        ),
        *(Figure(f"net_pcap, {name}", driver[name], unit="instructions a request") for name in driver),
        *_against_base(own, "ratio of instructions", MOST_RATIO),
        *(Figure(f"margay, {name}", chores[name], unit="housekeeping instructions a ms") for name in chores),
        *(Figure(f"margay, {name}", times[name], unit="ns a reply") for name in times),
        *_against_base(times, "ratio of times", None),
        *(Figure(name, [100 * run.share_shed for run in runs[name]], unit="% shed") for name in runs),
    ]
