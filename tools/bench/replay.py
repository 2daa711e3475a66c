"""Replays a pcap through margay.

A timed run replays it without end, and the port counts the replies and frees them. So the replies are checked in
a single replay beforehand, with the same settings.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from rig.ledger import Ledger
from rig.process import PATIENCE_S
from rig.wire import Wire

from . import serving
from .plan import Plan

# An endless replay may outrun the workers, and may begin before the host is up.
OVERLOAD = ("busy", "no_host")
_ATTEMPTS = 3


def endless(requests: Path) -> Wire:
    return Wire(f"net_pcap0,rx_pcap={requests},infinite_rx=1")


def once(requests: Path, replies: Path) -> Wire:
    replies.write_bytes(b"")
    return Wire(f"net_pcap0,rx_pcap={requests},tx_pcap={replies}")


def wait_for_replies(requests: Path, replies: Path, patience_s: float) -> None:
    """Returns in any case: the check that follows says what is missing."""
    deadline = time.monotonic() + min(patience_s + 1, PATIENCE_S)
    while replies.stat().st_size < requests.stat().st_size and time.monotonic() < deadline:
        time.sleep(0.02)


def record(plan: Plan, setup: serving.Setup, requests: Path, replies: Path) -> serving.Margay:
    """margay-nf starts the replay after 2 s even with no host, and a large host may be slower the first time."""
    with serving.host(plan, setup) as host:
        for _ in range(_ATTEMPTS):
            with serving.nf(plan, setup, once(requests, replies)) as nf:
                wait_for_replies(requests, replies, plan.stall_s)
            if not nf.ledger().total("dropped_total", reason="no_host"):
                break
    return serving.Margay(nf, host)


@dataclass(frozen=True)
class Run:
    ledger: Ledger
    seconds: float

    @property
    def rate(self) -> float:
        return self.ledger.total("replies_total") / self.seconds

    @property
    def share_shed(self) -> float:
        return self.ledger.total("dropped_total") / self.ledger.total("requests_total")

    def a_reply(self, counter: str) -> float:
        """What is shed never reaches a worker, so it must not thin out the cost of a request."""
        return self.ledger.total(counter) / self.ledger.total("replies_total")


def run(plan: Plan, setup: serving.Setup, requests: Path) -> Run:
    with serving.margay(plan, setup, endless(requests)) as margay:
        plan.let_run(margay.nf, margay.host)
    return Run(margay.ledger(may_drop=OVERLOAD), margay.serving_seconds())
