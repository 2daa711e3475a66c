"""The frames that the benchmarks replay, and the check of an echo service's replies to them."""

import random
from ipaddress import IPv4Address
from pathlib import Path

from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, Ether
from scapy.utils import rdpcap, wrpcap

from rig.errors import RigError
from rig.wire import DPU_ADDRESS, DPU_MAC

from . import replay
from .plan import Plan
from .serving import FIRST_PORT, Setup

FLOWS = 256

_CLIENTS = 16
_HEADER_BYTES = len(Ether() / IP() / UDP())


def _request(flow: int, frame_bytes: int, services: int) -> Ether:
    client = flow % _CLIENTS
    return (
        Ether(src=f"02:00:00:00:01:{client:02x}", dst=DPU_MAC)
        / IP(src=str(IPv4Address(DPU_ADDRESS) + 1 + client), dst=DPU_ADDRESS)
        / UDP(sport=40000 + flow, dport=FIRST_PORT + flow % services)
        / random.Random(flow).randbytes(frame_bytes - _HEADER_BYTES)
    )


def write_requests(folder: Path, frame_bytes: int, services: int = 1) -> Path:
    """One frame a flow, each with a body of its own, to the services in turn.

    `frame_bytes` leaves out the frame check sequence.
    """
    path = folder / f"{frame_bytes}-bytes-{services}-services.pcap"
    if not path.exists():
        wrpcap(str(path), [_request(flow, frame_bytes, services) for flow in range(FLOWS)])
    return path


def _echo_of(request: Ether, reply: Ether) -> Ether:
    """The right reply, with scapy's lengths and checksums. `reply` gives only what a sender may choose."""
    free_fields = {name: reply[IP].getfieldval(name) for name in ("tos", "id", "ttl")}
    return (
        Ether(src=request.dst, dst=request.src)
        / IP(src=request[IP].dst, dst=request[IP].src, flags=reply[IP].flags & "DF", **free_fields)
        / UDP(sport=request[UDP].dport, dport=request[UDP].sport)
        / bytes(request[UDP].payload)
    )


def check_replies(requests: Path, replies: Path) -> None:
    """Every request must have exactly one reply, right in every byte."""
    waiting = {request[UDP].sport: request for request in rdpcap(str(requests))}
    for reply in rdpcap(str(replies)):
        if ARP in reply:
            continue
        if UDP not in reply or reply[UDP].dport not in waiting:
            raise RigError(f"a frame answers no request, or one that was answered before: {reply!r}")
        expected = bytes(_echo_of(waiting.pop(reply[UDP].dport), reply))
        if reply.original != expected:
            raise RigError(f"a reply is wrong:\n     got {reply!r}\nexpected {Ether(expected)!r}")
    if waiting:
        raise RigError(f"{len(waiting)} of {FLOWS} requests got no reply")


def checked_requests(plan: Plan, setup: Setup, frame_bytes: int) -> Path:
    """Requests that margay, so set up, has just answered rightly."""
    requests, replies = write_requests(plan.folder, frame_bytes, setup.services), plan.folder / "replies.pcap"
    replay.record(plan, setup, requests, replies).expect_replies(FLOWS)
    check_replies(requests, replies)
    return requests
