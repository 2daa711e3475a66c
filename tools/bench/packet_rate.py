"""Packet rate: one group and one CPU `echo` worker over `shm`, both polling, each on a core of its own.

net_pcap replays 256 flows with real UDP checksums from memory, without end. margay's rate is its ledger's
replies over its serving time; what it sheds does not count. testpmd forwards the same frames on the lcore's
CPU and visits no worker. In `csum` mode it computes each frame's IP and UDP checksums once, where margay
checks the request's and computes the reply's. In `5tswap` mode it swaps the addresses and ports, and reads no
body.

With `batch: 1`, margay posts one request at a time, as Lynx does. A worker holds only four batches, so with
one worker the lcore spends its time shedding the rest of each burst. With 64 on the same thread, as many
requests are in flight as in full batches, and that ratio is the gain from batching itself.
Neither has a target.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import replay, testpmd, traffic
from .figures import Figure, ratios
from .plan import Plan
from .serving import Setup

CSUM, SWAP = "testpmd csum", "testpmd 5tswap"
UNBATCHED = {
    "batch: 1, 64 workers": Setup(workers=64, service_keys={"batch": 1}),
    "batch: 1": Setup(service_keys={"batch": 1}),
}
# By the bytes of a frame: the smallest, and those with payloads of 64 and 798.
SMALLEST = 64
SIZES = {SMALLEST: "64-byte frames", 106: "64-byte payloads", 840: "798-byte payloads"}
LEAST_RATIOS = {(SMALLEST, CSUM): 0.8, (106, CSUM): 1.0, (840, CSUM): 1.7}


def _margay_rate(plan: Plan, setup: Setup, requests: Path) -> float:
    return replay.run(plan, setup, requests).rate


def _contenders(plan: Plan, frame_bytes: int) -> dict[str, Callable[[], float]]:
    """Each has had its replies checked. margay runs between the peers that it has targets against."""
    requests = traffic.checked_requests(plan, Setup(), frame_bytes)
    testpmd.check_csum(plan, requests)
    testpmd.check_5tswap(plan, requests)
    contenders: dict[str, Callable[[], float]] = {
        SWAP: partial(testpmd.rate, plan, "5tswap", requests),
        CSUM: partial(testpmd.rate, plan, "csum", requests),
        "margay": partial(_margay_rate, plan, Setup(), requests),
    }
    for name, setup in UNBATCHED.items():
        if frame_bytes == SMALLEST:
            checked = traffic.checked_requests(plan, setup, frame_bytes)
            contenders[name] = partial(_margay_rate, plan, setup, checked)
    return contenders


def measure(plan: Plan) -> list[Figure]:
    figures, comparisons = [], []
    for size, label in SIZES.items():
        rates = plan.interleave(_contenders(plan, size))
        for name, values in rates.items():
            figures.append(Figure(name, [rate / 1e6 for rate in values], unit=f"million/s, {label}"))
        ours = rates.pop("margay")
        for name, theirs in rates.items():
            least, unit = (
                LEAST_RATIOS.get((size, name)),
                "gain from batching" if name in UNBATCHED else "ratio",
            )
            comparisons.append(Figure(f"margay / {name}, {label}", ratios(ours, theirs), least, unit=unit))
    return figures + comparisons
