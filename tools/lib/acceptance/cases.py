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
from rig.errors import RigError, require_tool

SIZES = (14, 64, 798, 1472)
FLOWS = 64
REPLY_PATIENCE_S = 5.0
UNMEASURED_S = 0.7  # sockperf leaves 0.45 s of warm-up and cool-down out of a run; the rest is slack.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/accept",
        description="Run this on a client of a margay that serves the two echo services of "
        "config/bluefield.yaml. It needs sockperf, and sends to ADDRESS alone.",
    )
    parser.add_argument("address", metavar="ADDRESS", type=ipaddress.IPv4Address, help="network.address")
    parser.add_argument("--sockperf-port", type=int, default=11111, help="default: %(default)s")
    parser.add_argument("--raw-port", type=int, default=9, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=5, help="of a sockperf run (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5000, help="over all flows (default: %(default)s)")
    arguments = parser.parse_args()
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


def check_many_flows(address: str, port: int, rounds: int) -> str:
    """Fresh bytes in every request, so that anything stale in a ring shows."""
    chance = random.Random(0)
    with ExitStack() as stack:
        flows = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(FLOWS)]
        try:
            for flow in flows:
                flow.settimeout(REPLY_PATIENCE_S)
                flow.connect((address, port))
            for number in range(rounds):
                bodies = [chance.randbytes(chance.randint(0, SIZES[-1])) for _ in flows]
                for flow, body in zip(flows, bodies, strict=True):
                    flow.send(body)
                if any(flow.recv(1 << 16) != body for flow, body in zip(flows, bodies, strict=True)):
                    raise RigError(f"a reply in round {number + 1} differs from its request")
        except OSError as error:
            raise RigError(f"a request got no reply: {error}") from None
    return f"{rounds * FLOWS:,} replies, each exact"


def main() -> int:
    arguments = parse_arguments()
    require_tool("sockperf", "sockperf")
    address = str(arguments.address)
    run_sockperf = partial(check_sockperf, address, arguments.sockperf_port, arguments.seconds)
    cases: dict[str, Callable[[], str]] = {
        f"{FLOWS} flows at once": partial(check_many_flows, address, arguments.raw_port, arguments.rounds),
        **{f"ping-pong, {size} bytes": partial(run_sockperf, "ping-pong", size) for size in SIZES},
        "under-load, 64 bytes": partial(run_sockperf, "under-load", 64),
    }
    failed = 0
    for name, case in cases.items():
        try:
            print(f"pass  {name}: {case()}")
        except RigError as error:
            failed += 1
            print(f"FAIL  {name}: {error}")
    print(f"{len(cases) - failed} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    run_command("accept", main)
