"""This build beside another, such as the last release's, which --baseline names.

The loads and the methods are those of `lcore-cost` and `packet-rate`, with one worker. Each build runs its
own margay-nf and margay-host. Instructions hardly vary, so they have a target. Rates do, so the baseline runs
twice a round, and the ratio of those two runs shows how far noise alone moves a ratio. Round trips are taken
likewise, as in `round-trip` but with no search: on net_af_packet, with the client on the lcore's CPU.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from rig import programs

from . import lcore_cost, replay, round_trip, traffic
from .figures import Figure, ratios
from .plan import Plan
from .serving import Setup

MOST_INSTRUCTIONS = 1.03
OURS, THEIRS, AGAIN = "this build", "baseline", "baseline again"


@contextmanager
def _using(build: Path) -> Iterator[None]:
    with mock.patch.dict(os.environ, MARGAY_BUILD_DIR=str(build)):
        yield


def _compare(plan: Plan, builds: dict[str, Path], size: int) -> list[Figure]:
    for folder in set(builds.values()):
        with _using(folder):
            requests = traffic.checked_requests(plan, Setup(), size)

    def count(name: str) -> lcore_cost.Instructions:
        with _using(builds[name]):
            return lcore_cost.count(plan, Setup(), requests)

    def serve(name: str) -> replay.Run:
        with _using(builds[name]):
            return replay.run(plan, Setup(), requests)

    twice = replace(plan, repeats=min(plan.repeats, 2))
    counts = twice.interleave({name: partial(count, name) for name in (OURS, THEIRS)})
    runs = plan.interleave({name: partial(serve, name) for name in builds})

    own = {name: [each.own for each in counts[name]] for name in counts}
    rates = {name: [run.rate / 1e6 for run in runs[name]] for name in runs}
    of_size = f", {size} bytes"
    return [
        *(Figure(name + of_size, own[name], unit="instructions a request") for name in own),
        Figure(
            f"{OURS} / {THEIRS}{of_size}",
            ratios(own[OURS], own[THEIRS]),
            at_most=MOST_INSTRUCTIONS,
            unit="ratio of instructions",
        ),
        *(Figure(name + of_size, rates[name], unit="million/s") for name in (OURS, THEIRS)),
        *(
            Figure(f"{name} / {THEIRS}{of_size}", ratios(rates[name], rates[THEIRS]), unit="ratio of rates")
            for name in (OURS, AGAIN)
        ),
    ]


def _compare_round_trips(plan: Plan, builds: dict[str, Path]) -> list[Figure]:
    place = round_trip.placements(plan.cpus)["client, lcore | worker"]

    def median_us(name: str) -> float:
        with _using(builds[name]):
            return round_trip.through_margay(plan, place).median_us

    times = plan.interleave({name: partial(median_us, name) for name in builds})
    return [
        *(Figure(name, times[name], unit="median round trip, us") for name in (OURS, THEIRS)),
        *(
            Figure(f"{name} / {THEIRS}", ratios(times[name], times[THEIRS]), unit="ratio of round trips")
            for name in (OURS, AGAIN)
        ),
    ]


def measure(plan: Plan) -> list[Figure]:
    assert plan.baseline, "the command line requires it"
    builds = {OURS: programs.built(programs.NF).parents[1], THEIRS: plan.baseline, AGAIN: plan.baseline}
    return [*_compare(plan, builds, 64), *_compare(plan, builds, 798), *_compare_round_trips(plan, builds)]
