"""Rate over a veth: margay on net_af_packet, beside the recvmmsg and sendmmsg echo server in peers/.

The same generator loads both from a core of its own: four flows keep 32 requests each in flight, and every
reply is compared with its request. Each server has one core, so margay's lcore and worker share theirs. The
socket server runs both polling and blocking, and the ratio is to the one with the better median.

A veth does the receiver's kernel work on the sender's CPU, so the generator may be the limit. The share of
its time that it spent waiting tells: near zero, the rate is a floor for that server.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rig import wire
from rig.process import PATIENCE_S, Process

from . import serving, sockets
from .figures import Figure, ratios
from .plan import Cpus, Plan, children_on

SETUP = serving.Setup(nf_idle="adaptive", host_idle="adaptive")
PEERS = {"recvmmsg, polling": "poll", "recvmmsg, blocking": "block"}
HEADER_BYTES = 42


@dataclass(frozen=True)
class Load:
    replies: int
    seconds: float
    waited: float


def generate(
    plan: Plan, frame_bytes: int, address: str = wire.DPU_ADDRESS, shape: Sequence[str] = ()
) -> Load:
    options = (
        *shape,
        f"--bytes={frame_bytes - HEADER_BYTES}",
        f"--seconds={plan.seconds}",
        f"--stall-after={plan.stall_s}",
    )
    with children_on(plan.cpus.other), Process(sockets.peer("load", *options, address=address)) as generator:
        generator.expect_success(plan.seconds + PATIENCE_S)
    return Load(**json.loads(generator.log))


def load_margay(plan: Plan, frame_bytes: int, setup: serving.Setup = SETUP) -> Load:
    one_core = replace(plan, cpus=Cpus(plan.cpus.lcore, plan.cpus.lcore))
    with wire.veth() as link, serving.margay(one_core, setup, link) as margay:
        load = generate(plan, frame_bytes)
    margay.expect_replies(load.replies)
    return load


def load_peer(plan: Plan, frame_bytes: int, wait: str) -> Load:
    with sockets.server(sockets.peer("echo", f"--wait={wait}"), plan.cpus.lcore):
        return generate(plan, frame_bytes)


def figures_of(
    loads: Mapping[str, list[Load]],
    label: str,
    least_ratio: float | None = None,
    *,
    peers: Iterable[str] = PEERS,
    scale: float = 1,
    unit: str = "replies/s",
) -> list[Figure]:
    """`scale` is how many of the unit one reply a second makes."""
    rates = {
        name: Figure(f"{name}, {label}", [scale * each.replies / each.seconds for each in runs], unit=unit)
        for name, runs in loads.items()
    }
    best = max((rates[name] for name in peers), key=lambda figure: figure.median)
    ratio = ratios(rates["margay"].values, best.values)
    figures = [*rates.values(), Figure(f"margay / {best.name}", ratio, least_ratio, unit="ratio")]
    for name, runs in loads.items():
        waited = [100 * each.waited / each.seconds for each in runs]
        figures.append(Figure(rates[name].name, waited, unit="% of its time that the generator waited"))
    return figures


def measure(plan: Plan) -> list[Figure]:
    figures: list[Figure] = []
    for size in (64, 798):
        peers = {name: partial(load_peer, plan, size, wait) for name, wait in PEERS.items()}
        loads = plan.interleave({"margay": partial(load_margay, plan, size), **peers})
        figures += figures_of(loads, f"{size} bytes")
    return figures
