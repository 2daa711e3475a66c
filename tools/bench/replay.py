"""Replays a pcap through margay.

A timed run replays it without end, and the port counts the replies and frees them. So the replies are checked
in a single replay beforehand, with the same settings.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rig.ledger import Ledger
from rig.process import PATIENCE_S
from rig.wire import Wire

from . import serving
from .plan import Plan
from .serving import Margay, Setup

# An endless replay may outrun the workers.
OVERLOAD = ("busy",)
_ATTEMPTS = 3

Result = TypeVar("Result")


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


def serve(
    plan: Plan, setup: Setup, wire: Wire, meanwhile: Callable[[Margay], Result]
) -> tuple[Margay, Result]:
    """A run counts only if the host was up when the replay began.

    margay-nf begins after 2 s in any case, and a host with many rings may take longer the first time.
    """
    with serving.host(plan, setup) as host:
        for _ in range(_ATTEMPTS):
            with serving.nf(plan, setup, wire) as nf:
                margay = Margay(nf, host)
                result = meanwhile(margay)
            if not nf.ledger().total("dropped_total", reason="no_host"):
                return margay, result
        raise nf.failure(f"had no host for part of the replay, {_ATTEMPTS} times running")


def record(plan: Plan, setup: Setup, requests: Path, replies: Path) -> Margay:
    wire = once(requests, replies)
    return serve(plan, setup, wire, lambda _: wait_for_replies(requests, replies, plan.stall_s))[0]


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


def run(plan: Plan, setup: Setup, requests: Path) -> Run:
    margay, _ = serve(plan, setup, endless(requests), lambda margay: plan.let_run(margay.nf, margay.host))
    return Run(margay.ledger(may_drop=OVERLOAD), margay.serving_seconds())
