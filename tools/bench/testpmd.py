"""Replays a pcap through dpdk-testpmd, on margay's CPUs and with margay's EAL arguments."""

import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scapy.layers.inet import IP, UDP
from scapy.utils import rdpcap, wrpcap

from rig import programs
from rig.errors import RigError, require_tool
from rig.process import Process
from rig.wire import Wire

from . import replay, traffic
from .plan import Plan

_OPTIONS = (
    "--no-flush-rx",  # An endless replay never runs dry.
    "--burst=32",  # 16 is as fast; 64 and 128 are no faster at either frame size.
    "--mbcache=512",
    "--total-num-mbufs=4096",
    "--stats-period=1",
)


@contextmanager
def _forwarding(plan: Plan, mode: str, wire: Wire) -> Iterator[Process]:
    require_tool("dpdk-testpmd", "dpdk-dev")
    eal = programs.eal_arguments(wire.vdev, f"0@{plan.cpus.other},1@{plan.cpus.lcore}")
    command = ["dpdk-testpmd", *eal, "--", f"--forward-mode={mode}", *_OPTIONS]
    with Process(command, {"RUNTIME_DIRECTORY": str(plan.folder)}) as testpmd:
        testpmd.wait_for("Tx-pps:")
        yield testpmd


def _forward_once(plan: Plan, mode: str, requests: Path) -> Path:
    replies = plan.folder / "forwarded.pcap"
    with _forwarding(plan, mode, replay.once(requests, replies)):
        replay.wait_for_replies(requests, replies, plan.stall_s)
    return replies


def check_5tswap(plan: Plan, requests: Path) -> None:
    traffic.check_replies(requests, _forward_once(plan, "5tswap", requests))


def check_csum(plan: Plan, requests: Path, mode: str = "csum") -> None:
    """Proves that it computes both checksums as set up here: given wrong ones, it must mend them."""
    frames = rdpcap(str(requests))
    right = [bytes(frame[IP]) for frame in frames]
    for frame in frames:
        for header in (frame[IP], frame[UDP]):
            header.chksum = 2 if header.chksum == 1 else 1  # It would leave a UDP checksum of 0 alone.
    spoilt = plan.folder / "spoilt.pcap"
    wrpcap(str(spoilt), frames)
    if [bytes(frame[IP]) for frame in rdpcap(str(_forward_once(plan, mode, spoilt)))] != right:
        raise RigError("dpdk-testpmd did not forward every frame with its IP and UDP checksums mended")


def rate(plan: Plan, mode: str, requests: Path) -> float:
    """Returns the packets that it sent a second."""
    with _forwarding(plan, mode, replay.endless(requests)) as testpmd:
        plan.let_run(testpmd)
        # Its reports come each second, or every other if its sleep falls just short of the period.
        testpmd.wait_for("Tx-pps:", 2 + plan.seconds // 2, timeout_s=2 + plan.stall_s)
        # The first report has no earlier one to give a rate against.
        rates = [int(rate) for rate in re.findall(r"Tx-pps:\s*(\d+)", testpmd.log)][1:]
    if not all(rates):
        raise RigError(f"dpdk-testpmd stalled: it sent {rates} packets in successive seconds")
    return statistics.fmean(rates)
