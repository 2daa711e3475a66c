"""The acceptance tests. They only send requests, so they suit any link, backend and port."""

import argparse
import ipaddress
import random
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from checks.command import run_command
from rig import sockperf
from rig.client import family_of
from rig.errors import RigError, require_tool

SIZES = (14, 64, 798)
FULL_FRAME_BYTES = {4: 1472, 6: 1452}  # Of UDP payload at MTU 1500, by IP version.
FLOWS = 64
REPLY_PATIENCE_S = 5.0
UNMEASURED_S = 0.7  # sockperf leaves 0.45 s of warm-up and cool-down out of a run; the rest is slack.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/accept",
        description="Run this on a client of a margay that serves the two echo services of "
        "config/bluefield.yaml. It sends to ADDRESS alone. Over IPv4 it needs sockperf, and over IPv6, which "
        "sockperf 3.7 lacks, it skips those cases.",
    )
    parser.add_argument(
        "address", metavar="ADDRESS", type=ipaddress.ip_address, help="one of network.address"
    )
    parser.add_argument("--sockperf-port", type=int, default=11111, help="default: %(default)s")
    parser.add_argument("--raw-port", type=int, default=9, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=5, help="of a sockperf run (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5000, help="over all flows (default: %(default)s)")
    parser.add_argument(
        "--largest",
        type=int,
        metavar="BYTES",
        help="the services' max_request (default: 1472 over IPv4, 1452 over IPv6)",
    )
    arguments = parser.parse_args()
    if arguments.largest is None:
        arguments.largest = FULL_FRAME_BYTES[arguments.address.version]
    if not max(SIZES) < arguments.largest <= 65507:
        parser.error(f"--largest must be from {max(SIZES) + 1} to 65507")
    if min(arguments.seconds, arguments.rounds) < 1:
        parser.error("--seconds and --rounds must be at least 1")
    if not all(0 < port < 65536 for port in (arguments.sockperf_port, arguments.raw_port)):
        parser.error("a port is a number from 1 to 65535")
    return arguments


def check_sockperf(address: str, port: int, seconds: int, mode: sockperf.Mode, size: int) -> str:
    options = ["--data-integrity"] if mode == "ping-pong" else []
    with sockperf.Client(mode, port, *options, size=size, seconds=seconds, ip=address) as client:
        report = client.report()
    if report.dropped or report.duplicated:
        raise RigError(f"{report.dropped} replies were lost and {report.duplicated} repeated")
    # One lost reply stalls a ping-pong for the rest of its run, and sockperf does not count it as dropped.
    if mode == "ping-pong" and report.measured_seconds < seconds - UNMEASURED_S:
        raise RigError(f"the run stalled after {report.received} replies")
    return f"round trip p50 {report.percentiles_us[50]:.1f} us, p99 {report.percentiles_us[99]:.1f} us"


def check_many_flows(address: str, port: int, rounds: int, largest: int) -> str:
    """Fresh bytes in every request, so that anything stale in a ring shows."""
    chance = random.Random(0)
    family = family_of(address)
    with ExitStack() as stack:
        flows = [stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(FLOWS)]
        try:
            for flow in flows:
                flow.settimeout(REPLY_PATIENCE_S)
                flow.connect(socket.getaddrinfo(address, port)[0][4])  # It keeps a zone, such as %eth0.
            for number in range(rounds):
                bodies = [chance.randbytes(chance.randint(0, largest)) for _ in flows]
                for flow, body in zip(flows, bodies, strict=True):
                    flow.send(body)
                if any(flow.recv(1 << 16) != body for flow, body in zip(flows, bodies, strict=True)):
                    raise RigError(f"a reply in round {number + 1} differs from its request")
        except OSError as error:
            raise RigError(f"a request got no reply: {error}") from None
    return f"{rounds * FLOWS:,} replies, each exact"


def main() -> int:
    arguments = parse_arguments()
    address = str(arguments.address)
    many_flows = partial(check_many_flows, address, arguments.raw_port, arguments.rounds, arguments.largest)
    cases: dict[str, Callable[[], str]] = {f"{FLOWS} flows at once": many_flows}
    run_sockperf = partial(check_sockperf, address, arguments.sockperf_port, arguments.seconds)
    sizes = *SIZES, arguments.largest
    by_sockperf = {
        **{f"ping-pong, {size} bytes": partial(run_sockperf, "ping-pong", size) for size in sizes},
        "under-load, 64 bytes": partial(run_sockperf, "under-load", 64),
    }
    skipped = list(by_sockperf) if arguments.address.version == 6 else []
    if not skipped:
        require_tool("sockperf", "sockperf")
        cases |= by_sockperf
    failed = 0
    for name, case in cases.items():
        try:
            print(f"pass  {name}: {case()}")
        except RigError as error:
            failed += 1
            print(f"FAIL  {name}: {error}")
    for name in skipped:
        print(f"skip  {name}: sockperf 3.7 has no IPv6")
    print(f"{len(cases) - failed} passed, {failed} failed, {len(skipped)} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    run_command("accept", main)
