"""Round trip on the linux stack: sockperf ping-pong at 64 bytes over a veth, beside two socket servers.

One is the bare server in peers/, which passes each message through a second thread as margay does through a
worker. The other is sockperf's own, which has one thread. Each of the three first gets a search for its best
placement, as in round_trip.py, and the winners are then measured afresh.
"""

from dataclasses import replace
from functools import partial

from . import round_trip
from .figures import Figure
from .plan import Plan
from .round_trip import HOP, LINUX, SOCKPERF

MOST_RATIO = 1.1


def compare(plan: Plan, most_ratio: float, tries: int, tcp: bool) -> list[Figure]:
    brief, places = replace(plan, seconds=1), round_trip.placements(plan.cpus)
    ways = {
        SOCKPERF: {
            name: partial(round_trip.through_sockperf, client_cpu=cpu, polls=polls)
            for name, (cpu, polls) in round_trip.sockperf_ways(plan.cpus).items()
        },
        "margay": {
            name: partial(round_trip.through_margay, place=at, port=LINUX) for name, at in places.items()
        },
        HOP: {name: partial(round_trip.through_hop, place=at) for name, at in places.items()},
    }
    searches = {
        who: round_trip.search({name: partial(way, brief, tcp=tcp) for name, way in its.items()}, tries)
        for who, its in ways.items()
    }
    runs = plan.interleave(
        {who: partial(ways[who][round_trip.best(searches[who])], plan, tcp=tcp) for who in ways}
    )
    return round_trip.figures_of(runs, searches, {HOP: most_ratio})


def measure(plan: Plan) -> list[Figure]:
    return compare(plan, MOST_RATIO, round_trip.TRIES, tcp=False)
