"""Rate on the linux stack: `echo` of 64-byte datagrams over loopback, beside the recvmmsg server in peers/.

Each server has one core, so margay's lcore and worker share theirs, while the peer visits no worker. The
peer runs both polling and blocking, and the ratio is to the one with the better median. The generator has the
other core, and compares every reply with its request.

Loopback does the receiver's work on the sender's CPU, so a plain generator costs as much as the server. This
one sends all its flows from one socket, and sends and receives a flow's datagrams together (GSO and GRO), to
either server. With 256 flows of one request each, nothing can travel together. The last load shows what is
left of the gain when the client is plain, with a socket for each flow and neither GSO nor GRO.
"""

from dataclasses import replace
from functools import partial

from rig import wire
from rig.process import Process

from . import serving, socket_rate, sockets
from .figures import Figure
from .plan import Cpus, Plan, children_on
from .socket_rate import HEADER_BYTES, PEERS, Load

LOOPBACK = "127.0.0.1"
PAYLOAD_BYTES = 64
# The generator's options, and the least ratio to the peer.
LOADS: dict[str, tuple[list[str], float | None]] = {
    "256 flows": (["--flows=256", "--window=1"], 0.9),
    "4 flows": (["--flows=4", "--window=32"], 1.5),
    "4 flows of a plain client": ([], None),
}


def _generate(plan: Plan, shape: list[str]) -> Load:
    return socket_rate.generate(plan, HEADER_BYTES + PAYLOAD_BYTES, LOOPBACK, shape)


def load_margay(plan: Plan, shape: list[str]) -> Load:
    one_core = replace(plan, cpus=Cpus(plan.cpus.lcore, plan.cpus.lcore))
    setup = replace(socket_rate.SETUP, linux_address=LOOPBACK)
    with serving.margay(one_core, setup, wire.Wire("")) as margay:
        load = _generate(plan, shape)
    margay.expect_replies(load.replies)
    return load


def load_peer(plan: Plan, shape: list[str], wait: str) -> Load:
    with children_on(plan.cpus.lcore):
        server = Process(sockets.peer("echo", f"--wait={wait}", address=LOOPBACK))
    with server:
        server.wait_for(sockets.READY)
        return _generate(plan, shape)


def measure(plan: Plan) -> list[Figure]:
    figures: list[Figure] = []
    for label, (shape, least) in LOADS.items():
        peers = {name: partial(load_peer, plan, shape, wait) for name, wait in PEERS.items()}
        loads = plan.interleave({"margay": partial(load_margay, plan, shape), **peers})
        figures += socket_rate.figures_of(loads, label, least)
    return figures
