"""Round trip over TCP: sockperf ping-pong --tcp at 64 bytes over a veth, beside two socket servers.

It is linux_trip.py on a connection. One peer is the plain server in peers/, which reads its one connection
directly and passes each message through a second thread. The other is `sockperf server --tcp`, which has one
thread. Each of the three first gets a search for its best placement, with one try for every five rounds, and
the winners are then measured afresh.
"""

from . import linux_trip
from .figures import Figure
from .plan import Plan

MOST_RATIO = 1.15


def measure(plan: Plan) -> list[Figure]:
    return linux_trip.compare(plan, MOST_RATIO, tries=max(plan.repeats // 5, 1), tcp=True)
