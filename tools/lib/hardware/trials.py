"""The trials, from the plainest path to the fullest. Each returns what it found."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from .config import integer
from .machine import Machine, TrialError
from .site import FIRST_PORT, LOOPBACK, Serving, Site, service

FRAMING_BYTES = 16
GROUP = "239.255.77.1"
ON_LOOPBACK = f"127.0.0.1:{FIRST_PORT}"


class NotHereError(Exception):
    """This site has no such path."""


def require(present: object, otherwise: str) -> None:
    if not present:
        raise NotHereError(otherwise)


def target(address: str, number: int = 0) -> str:
    return f"[{address}]:{FIRST_PORT + number}" if ":" in address else f"{address}:{FIRST_PORT + number}"


def route_from(machine: Machine, address: str) -> Any:
    return machine.ask("ip", "-json", "route", "get", address)[0]


def mtus(machine: Machine) -> dict[str, int]:
    return {link["ifname"]: link["mtu"] for link in machine.ask("ip", "-json", "link")}


def frame_body(site: Site) -> int:
    headers = 48 if any(":" in address for address in site.addresses) else 28
    return integer(site.network.get("mtu", "1500")) - headers - FRAMING_BYTES


def doctor(site: Site, role: str) -> str:
    machine = site.dpu if role == "--dpu" else site.server
    site.configure(site.config(service()))
    checks = machine.ask("margay", "doctor", site.file(machine), role, "--json")["checks"]
    if failed := [f"{each['found']}; {each['remedy']}" for each in checks if each["status"] == "fail"]:
        raise TrialError(failed[0])
    warned = [each["check"] for each in checks if each["status"] == "warn"]
    return f"it warns of {', '.join(warned)}" if warned else "every check passes"


def workers(site: Site) -> str:
    site.configure(site.config(service(), service(1, kernel="lenet"), network=LOOPBACK, rings_in="pinned"))
    said = site.server.ask("margay-host", "check", site.file(site.server), "--start-workers", "--json")
    return f"echo and lenet start on the {said['backend']} backend"


def by_express_slots(site: Site, serving: Serving) -> str:
    """Stops the programs, for their counters."""
    site.echo(site.dpu, ON_LOOPBACK, 64, share=10, flows=1)
    # On a slow machine those may all come in batches, but this one is alone.
    site.dpu.expect("margay", "call", ON_LOOPBACK, "alone", f"--timeout={site.timeout_s}s")
    serving.stop()
    if not (count := sum(serving.counts("express_requests_total"))):
        raise TrialError("no lone request went by the express slots")
    return f"{count} lone requests went by the express slots"


def express(site: Site) -> str:
    with site.serve(site.config(service(), network=LOOPBACK, rings_in="pinned")) as serving:
        return by_express_slots(site, serving)


def over_rdma(site: Site, only_if_logged: str = "", *, lone_too: bool = False, **rdma: Any) -> str:
    """With Linux's loopback in place of the port, so that a fault can only be the link's."""
    require(site.host["link"] == "verbs", "the link is not `verbs`")
    with site.serve(site.config(service(), network=LOOPBACK, **rdma)) as serving:
        link = re.findall(r"link 0 to host .*?: (.*)", serving.nf.log)[0]
        require(only_if_logged in link, f"the device has no {only_if_logged}")
        found = site.echo(site.dpu, ON_LOOPBACK, 1400)
        if lone_too:
            found += f", and {by_express_slots(site, serving)}"
        return f"{found}, over {link}"


def into_gpu(site: Site, flush: str) -> str:
    require(site.host.get("backend") == "cuda", "the backend is not `cuda`")
    require(site.host.get("rdma", {}).get("rings_in") != "pinned", "the config has `rings_in: pinned`")
    try:
        return over_rdma(site, lone_too=True, rings_in="gpu", flush=flush)
    except TrialError as error:
        site.gpudirect_failed = True
        raise TrialError(f"{error}; the other paths are now tried with `rings_in: pinned`") from None


def large_requests(site: Site) -> str:
    with site.serve(site.config(service(tcp_port=FIRST_PORT, max_request="1MiB"), network=LOOPBACK)):
        return site.echo(site.dpu, f"tcp://{ON_LOOPBACK}", 1_000_000, share=200, flows=2)


def reload(site: Site) -> str:
    with site.serve(site.config(service(), network=LOOPBACK)) as serving:
        site.configure(site.config(service(), service(1), network=LOOPBACK))
        serving.host.reload()
        serving.nf.reload()
        return site.echo(site.dpu, target("127.0.0.1", 1), 64, share=10) + " from a service that it added"


def rdma_client(site: Site) -> str:
    require(site.host["link"] == "verbs", "the link is not `verbs`")
    address = route_from(site.dpu, site.host["endpoint"].partition(":")[0])["prefsrc"]
    with site.serve(site.config(service(rdma_port=FIRST_PORT), network=LOOPBACK | {"address": address})):
        return site.echo(site.server, f"rdma://{target(address)}", 20_000, share=20, flows=2)


def port(site: Site) -> str:
    before = mtus(site.dpu)
    with site.serve(site.config(service())) as serving:
        if lowered := [name for name, mtu in mtus(site.dpu).items() if mtu < before.get(name, 0)]:
            raise TrialError(f"margay-nf lowered the MTU of {lowered[0]}")
        for address in site.addresses:
            found = [site.echo(site.client, target(address), size) for size in (1, frame_body(site))]
    by_queue = serving.counts("group_requests_total")
    if 0 in by_queue:
        raise TrialError(f"the port does not spread flows: its queues got {by_queue} requests")
    gathered = sum(serving.counts("gathered_requests_total"))
    return f"{' and '.join(found)} at each address; the queues got {by_queue}, and {gathered} were gathered"


def steering(site: Site) -> str:
    require(site.network.get("stack") != "linux", "the stack is `linux`")
    require(len(site.places) > 1, "the config has one group")
    config = site.config(service(), service(1))
    for number, group in enumerate(config["groups"]):
        group["rings"] = [group["rings"][min(number, 1)]]
    config["groups"][0]["udp_ports"] = [FIRST_PORT]
    try:
        # A request at a wrong queue finds no ring there, and is refused.
        with site.serve(config):
            for address in site.addresses:
                found = [site.echo(site.client, target(address, number), 64, share=4) for number in (0, 1)]
    except TrialError as error:
        require("Function not implemented" not in str(error), "the driver has no flow rules")
        raise
    return f"{found[0]} from each of two services, on queues of their own"


def fragments(site: Site) -> str:
    size = 3 * frame_body(site)
    with site.serve(site.config(service(max_request=size + FRAMING_BYTES))):
        found = [site.echo(site.client, target(address), size, share=10) for address in site.addresses]
    return f"{found[0]} at each address"


def multicast(site: Site) -> str:
    address = next((each for each in site.addresses if ":" not in each), "")
    require(address, "the config has no IPv4 address")
    options = "--one-way", f"--interface={route_from(site.client, address)['dev']}"
    with site.serve(site.config(service(multicast=[GROUP]))) as serving:
        # The first gives switches time to learn of the group, and the second lets the last request arrive.
        site.echo(site.client, target(address), 64, share=10)
        sent = site.load(site.client, target(GROUP), *options, size=64, share=10)["wanted"]
        site.echo(site.client, target(address), 64, share=10)
    if (heard := sum(serving.counts("one_way_total"))) != sent:
        raise TrialError(f"{heard} of {sent} requests to {GROUP} were served")
    return f"{sent} requests to {GROUP} were served"


TRIALS: dict[str, Callable[[Site], str]] = {
    "doctor-server": partial(doctor, role="--host"),
    "doctor-dpu": partial(doctor, role="--dpu"),
    "workers": workers,
    "rdma": partial(over_rdma, rings_in="pinned", mlx5dv=False),
    "mlx5dv": partial(over_rdma, only_if_logged="mlx5dv", rings_in="pinned", mlx5dv=True),
    "deep-queue": partial(over_rdma, rings_in="pinned", send_queue=16384, read_depth=12),
    "express": express,
    "gpudirect-flushed": partial(into_gpu, flush="always"),
    "gpudirect": partial(into_gpu, flush="auto"),
    "large-requests": large_requests,
    "reload": reload,
    "rdma-client": rdma_client,
    "port": port,
    "steering": steering,
    "fragments": fragments,
    "multicast": multicast,
}
