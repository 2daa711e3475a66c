"""The list of benchmarks, and the command line of tools/bench/run. It needs no package, so nor does --help.

To add a benchmark, list it here and write its module, which has the same name with underscores. The module's
docstring gives the method. Its `measure(plan: Plan) -> list[Figure]` raises RigError if a run goes wrong.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Benchmark:
    title: str
    repeats: int
    seconds: int


BENCHMARKS = {
    "packet-rate": Benchmark("Packet rate beside testpmd, and beside batches of one", 5, 2),
    "round-trip": Benchmark("Round trip beside sockperf's own server", 5, 1),
    "socket-rate": Benchmark("Rate over a veth beside a recvmmsg server", 3, 1),
    "linux-rate": Benchmark("The linux stack's rate beside a recvmmsg server", 5, 1),
    "linux-trip": Benchmark("The linux stack's round trip beside socket servers", 5, 1),
    "tcp-rate": Benchmark("Pipelined TCP beside Redis and a plain echo server", 5, 1),
    "tcp-trip": Benchmark("The round trip over TCP beside socket servers", 5, 1),
    "tcp-idle": Benchmark("A busy connection beside 10,000 idle ones", 7, 1),
    "faces": Benchmark("face_verify beside a conventional server, and with a slow store", 5, 1),
    "lcore-cost": Benchmark("The lcore's cost a request, with many workers or services", 3, 1),
    "overload": Benchmark("Goodput at ten times capacity, beside its peak", 1, 60),
    "deadlines": Benchmark("Answers in time at twice capacity, with deadlines and without", 3, 4),
    "slow-host": Benchmark("The p99 with a host a thousand times slower, beside that without it", 5, 3),
    "reload": Benchmark("The longest silence in a reload and after a fault, beside a restart", 15, 1),
    "sparse": Benchmark("A call after 100 ms of quiet, beside one to programs that poll", 5, 3),
    "idle": Benchmark("CPU used when idle", 3, 1),
    "memory": Benchmark("Memory at 1, 10 and 100 times the usual workers", 2, 1),
    "verbs": Benchmark("Work requests and doorbells on the verbs link", 2, 3),
    "lenet-cpu": Benchmark("lenet on one core beside ONNX Runtime", 3, 1),
    "resident": Benchmark("Small models in the resident kernel beside ONNX Runtime", 5, 1),
    "small-model": Benchmark("A small model beside Triton", 5, 2),
    "resnet": Benchmark("ResNet-18 beside ONNX Runtime in a bare loop", 5, 3),
    "baseline": Benchmark("Instructions, rate and round trip beside the build in --baseline", 9, 2),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def duration_up_to(most: int) -> Callable[[str], float]:
    def duration(text: str) -> float:
        if not 0.01 <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from 0.01 to {most}")
        return float(text)

    return duration


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    listing = "".join(
        f"  {name:<12} {each.title} ({each.repeats} x {each.seconds} s)\n"
        for name, each in BENCHMARKS.items()
    )
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description="Measures margay and its peers in turn, and writes JSON and plots.\n"
        "It needs two idle CPUs, and exits 1 if a benchmark fails or misses a target.",
        epilog=f"benchmarks:\n{listing}\n"
        "MARGAY_BUILD_DIR names a finished build to measure instead of build/.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    add("--repeats", type=positive, metavar="N", help="runs of each contender (default: as listed below)")
    add("--seconds", type=positive, metavar="N", help="length of a run (default: as listed below)")
    add(
        "--stall-after",
        type=duration_up_to(3600),
        default=0.25,
        metavar="SECONDS",
        help="a pause this long fails a benchmark (default: %(default)s)",
    )
    add("--output", type=Path, metavar="FOLDER", help="where results go (default: build/bench)")
    add("--baseline", type=Path, metavar="FOLDER", help="another finished build, for `baseline`")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if "baseline" in options.names and not options.baseline:
        parser.error("`baseline` needs --baseline FOLDER")
    usual = [name for name in BENCHMARKS if name != "baseline" or options.baseline]
    options.names = list(dict.fromkeys(options.names or usual))
    # The command has moved to the top of the checkout by now.
    called_from = Path(os.environ.get("MARGAY_CALLED_FROM", ""))
    options.output = called_from / options.output if options.output else Path("build/bench")
    options.baseline = options.baseline and called_from / options.baseline
    return options


if __name__ == "__main__":
    print(*parse().names)
