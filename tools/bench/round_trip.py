"""Round trip: sockperf ping-pong at 64 bytes, beside sockperf's own server on the same veth.

Each side first gets a search for its best settings, the best of three runs of each, and the winners are then
measured afresh. margay tries each way to place the client, the lcore and the worker, and then each virtual
port. A program that has a core to itself polls; those that share one block (the client) or use
`idle: adaptive`. sockperf's server tries blocking and polling, on the client's core and on another.

Two more figures show whether the cores are the limit. One is the context switches a round trip: three busy
programs on two cores cannot do without them, and two can. The other is a bare socket server that passes each
message through a second thread, placed as margay's lcore and worker are, and does nothing else.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rig import wire
from rig.errors import RigError, UnavailableError

from . import ping_pong, serving, sockets
from .figures import Figure, ratios
from .ping_pong import Trips
from .plan import Cpus, Plan

MOST_RATIO = 1.5
TRIES = 3
USUAL_PORT = "net_af_packet"
LINUX = "the linux stack"
SOCKPERF, HOP = "sockperf's server", "socket server with a hop"


@contextmanager
def _on_veth(vdev: str) -> Iterator[wire.Wire]:
    with wire.veth():
        yield wire.Wire(f"{vdev},iface={wire.DPU_INTERFACE}")


PORTS: dict[str, Callable[[], AbstractContextManager[wire.Wire]]] = {
    USUAL_PORT: wire.veth,
    "net_af_packet, 32 frames": partial(_on_veth, "net_af_packet0,framecnt=32"),  # They stay in the cache.
    "net_af_xdp": partial(_on_veth, "net_af_xdp0"),
    "net_tap": wire.tap,
}


@dataclass(frozen=True)
class Placement:
    """The CPU of each."""

    client: int
    lcore: int
    worker: int

    def alone(self, cpu: int) -> bool:
        return (self.client, self.lcore, self.worker).count(cpu) == 1


def placements(cpus: Cpus) -> dict[str, Placement]:
    one, two = cpus.lcore, cpus.other
    ways = {
        "client | lcore, worker": Placement(two, one, one),
        "client, lcore | worker": Placement(one, one, two),
        "client, worker | lcore": Placement(two, one, two),
        "client, lcore, worker": Placement(one, one, one),
    }
    return ways if cpus.third is None else ways | {"client | lcore | worker": Placement(cpus.third, one, two)}


def through_margay(plan: Plan, place: Placement, port: str = USUAL_PORT, tcp: bool = False) -> Trips:
    nf_idle, host_idle = ("poll" if place.alone(cpu) else "adaptive" for cpu in (place.lcore, place.worker))
    address = wire.DPU_ADDRESS if port == LINUX else None
    setup = serving.Setup(
        framing="sockperf", nf_idle=nf_idle, host_idle=host_idle, linux_address=address, tcp=tcp
    )
    lay: Callable[[], AbstractContextManager[wire.Wire]] = PORTS.get(port, wire.to_linux)
    placed = replace(plan, cpus=Cpus(place.lcore, place.worker))
    with ExitStack() as stack:
        try:
            margay = stack.enter_context(serving.margay(placed, setup, stack.enter_context(lay())))
        except RigError as error:
            if port in (USUAL_PORT, LINUX):
                raise
            raise UnavailableError(f"margay-nf cannot start on it here: {error}") from None
        trips = ping_pong.run(plan, place.client, place.alone(place.client), margay.nf, margay.host, tcp=tcp)
    margay.expect_replies(trips.sent)
    return trips


def through_hop(plan: Plan, place: Placement, tcp: bool = False) -> Trips:
    wait, hop_wait = ("poll" if place.alone(cpu) else "yield" for cpu in (place.lcore, place.worker))
    options = "--sockperf", f"--wait={wait}", f"--hop-cpu={place.worker}", f"--hop-wait={hop_wait}"
    with sockets.server(sockets.peer("echo", *options, *(["--tcp"] if tcp else [])), place.lcore) as server:
        return ping_pong.run(plan, place.client, place.alone(place.client), server, tcp=tcp)


def through_sockperf(plan: Plan, client_cpu: int, polls: bool, tcp: bool = False) -> Trips:
    command: list[str | Path] = ["stdbuf", "-oL", "sockperf", "server"]
    command += [
        "--ip",
        wire.DPU_ADDRESS,
        "--port",
        str(serving.FIRST_PORT),
        *(["--nonblocked"] if polls else []),
        *(["--tcp"] if tcp else []),
    ]
    with sockets.server(command, plan.cpus.lcore, ready="to block on socket") as server:
        return ping_pong.run(plan, client_cpu, polls, server, tcp=tcp)


def sockperf_ways(cpus: Cpus) -> dict[str, tuple[int, bool]]:
    """The `client_cpu` and `polls` of `through_sockperf`."""
    return {
        "client | server, polling": (cpus.other, True),
        "client | server, blocking": (cpus.other, False),
        "client, server, blocking": (cpus.lcore, False),
    }


def search(candidates: Mapping[str, Callable[[], Trips]], tries: int = TRIES) -> dict[str, float]:
    """The candidates take turns, so that a slow spell of the machine does not fall on one alone."""
    medians = {}
    for name, candidate in candidates.items():
        try:
            medians[name] = candidate().median_us
        except UnavailableError as error:
            if not medians:
                raise
            print(f"  {name} is left out: {error}")
    for name in [*medians] * (tries - 1):
        medians[name] = min(medians[name], candidates[name]().median_us)
    for name, median in medians.items():
        print(f"  trying {name}: {median:.1f} us")
    return medians


def best(medians: Mapping[str, float]) -> str:
    return min(medians, key=medians.__getitem__)


def figures_of(
    runs: Mapping[str, list[Trips]], searches: Mapping[str, Mapping[str, float]], most: Mapping[str, float]
) -> list[Figure]:
    """`most` has the targets for margay's ratios, by peer."""
    medians = {name: [trips.median_us for trips in runs[name]] for name in runs}
    switches = {name: [trips.switches_a_trip for trips in runs[name]] for name in runs}
    return [
        *(Figure(name, medians[name], unit="median, us") for name in runs),
        *(Figure(name, [trips.p99_us for trips in runs[name]], unit="p99, us") for name in runs),
        *(
            Figure(
                f"margay / {peer}", ratios(medians["margay"], medians[peer]), None, most.get(peer), "ratio"
            )
            for peer in (SOCKPERF, HOP)
        ),
        *(Figure(name, switches[name], unit="context switches a round trip") for name in runs),
        *(
            Figure(f"{who}: {name}", [median], unit="search: median, us")
            for who, tried in searches.items()
            for name, median in tried.items()
        ),
    ]


def measure(plan: Plan) -> list[Figure]:
    brief, places = replace(plan, seconds=1), placements(plan.cpus)
    by_place = search({name: partial(through_margay, brief, place) for name, place in places.items()})
    place = places[best(by_place)]
    by_port = search({port: partial(through_margay, brief, place, port) for port in PORTS})
    peers = sockperf_ways(plan.cpus)
    by_peer = search({name: partial(through_sockperf, brief, *how) for name, how in peers.items()})

    runs = plan.interleave(
        {
            SOCKPERF: partial(through_sockperf, plan, *peers[best(by_peer)]),
            "margay": partial(through_margay, plan, place, best(by_port)),
            HOP: partial(through_hop, plan, place),
        }
    )
    return figures_of(runs, {"margay": by_place | by_port, "sockperf": by_peer}, {SOCKPERF: MOST_RATIO})
