"""Stock sockperf against the echo kernel: round-trip times, then the ledger."""

from checks.command import run_in_namespace
from rig import config, sockperf
from rig.errors import RigError
from rig.ledger import Ledger

from .stage import serve

UDP_PORT = 11111
MESSAGE_BYTES = (64, 798, 1472)
PERCENTILES = (50, 90, 99)


def print_row(*cells: str) -> None:
    print("".join(f"{cell:>12}" for cell in cells))


def measure_round_trips() -> None:
    print("\n== Round trips: sockperf ping-pong --data-integrity, one second a size")
    print_row("bytes", "replies", *(f"p{rank} us" for rank in PERCENTILES))
    for size in MESSAGE_BYTES:
        report = sockperf.run("ping-pong", UDP_PORT, "--data-integrity", size=size)
        if report.dropped or report.duplicated:
            raise RigError(f"sockperf lost {report.dropped} replies and got {report.duplicated} twice")
        times = (f"{report.percentiles_us[rank]:.1f}" for rank in PERCENTILES)
        print_row(str(size), f"{report.received:,}", *times)


def print_ledger(ledger: Ledger) -> None:
    drops = ledger.by("dropped_total", "reason")
    rows = {
        "requests": ledger.total("requests_total"),
        "= replies": ledger.total("replies_total"),
        "+ one-way": ledger.total("one_way_total"),
        "+ dropped": sum(drops.values()),
        **{f"    {reason}": count for reason, count in drops.items() if count},
        "+ in flight": ledger.total("in_flight"),
    }
    print("\n== The ledger: every request ends in exactly one place")
    for name, count in rows.items():
        print(f"  {name:<20}{count:>14,}")


def main() -> int:
    with serve("sockperf", config.service("echo", UDP_PORT, "sockperf")) as nf:
        measure_round_trips()
    print_ledger(nf.ledger())
    return 0


if __name__ == "__main__":
    run_in_namespace("demo", main)
