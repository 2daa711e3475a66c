"""What a user gets: `margay serve` and `margay load`, as they ship, over loopback. It has no target.

`margay serve` has its defaults: one group on Linux's sockets, `idle: adaptive`, and its own count of workers.
The round trip is timed at a rate so low that requests do not meet. The rate is the highest step of a ladder
at which every request was answered, and so may be the limit of the generator, which has one thread.

Every echo is compared with its request. One reply of lenet's is checked against NumPy beforehand, and the
timed ones only for their status.
"""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bench import commands
from bench.figures import Figure
from rig import fashion_mnist, reference
from rig.client import Client, Message
from rig.errors import RigError

from .comparisons import Machine
from .lenet_peer import SHIPPED
from .runs import Bench

ADDRESS = "127.0.0.1"
QUIET_RATE = 2000
FLOWS = 16
LADDER = [round(10_000 * 2 ** (step / 2)) for step in range(20)]

Result = dict[str, Any]


def time_left(bench: Bench) -> float:
    if (left_s := bench.deadline - time.monotonic()) <= 0:
        raise RigError("the time that --budget allows is spent")
    return min(left_s, bench.seconds + bench.patience_s)


def free_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        trial.bind((ADDRESS, 0))
        return int(trial.getsockname()[1])


@contextmanager
def serving(bench: Bench, kernel: str, port: int) -> Iterator[float]:
    """Yields the seconds from the command until it said that it serves."""
    began = time.monotonic()
    with commands.serve(
        kernel, f"--listen={ADDRESS}:{port}", f"--backend={bench.backend}", timeout_s=time_left(bench)
    ):
        yield time.monotonic() - began


def load(bench: Bench, port: int, rate: int, options: Sequence[str]) -> Result:
    """One run. Requests may be refused or lost in it, but no reply may be wrong."""
    traffic = "--framing=margay", f"--rate={rate}", f"--duration={bench.seconds}s"
    result, generator = commands.load(f"{ADDRESS}:{port}", *options, *traffic, timeout_s=time_left(bench))
    if result["wrong"] or result["duplicates"] or result["strays"] or result["failed"].keys() - {"busy"}:
        raise generator.failure("got a wrong reply")
    return result


def all_served(result: Result) -> bool:
    return bool(result["kept_rate"] and result["ok"] == result["sent"])


def highest_rate(bench: Bench, port: int, options: Sequence[str]) -> float:
    """It climbs until two steps in a row fail, since one may be a hiccup of the machine."""
    best, failures = 0.0, 0
    for rate in LADDER:
        result = load(bench, port, rate, [*options, f"--flows={FLOWS}"])
        best, failures = (result["reply_rate"], 0) if all_served(result) else (best, failures + 1)
        if failures == 2:
            break
    return best


def measure(bench: Bench, kernel: str, port: int, options: Sequence[str]) -> Iterator[Figure]:
    quiet = [load(bench, port, QUIET_RATE, [*options, "--timeout=5s"]) for _ in range(bench.repeats)]
    if any(result["ok"] != result["sent"] for result in quiet):
        raise RigError(f"{kernel} did not answer every request at {QUIET_RATE} a second: {quiet}")
    for rank in "p50", "p99":
        yield Figure(f"{kernel} round trip, {rank}", [each["latency_us"][rank] for each in quiet], unit="us")
    rate = max(highest_rate(bench, port, options), *(result["reply_rate"] for result in quiet))
    yield Figure(f"{kernel} rate", [rate / 1e3], unit="thousand replies/s")


def check_lenet(port: int, image: bytes) -> None:
    with Client(port, ADDRESS) as client:
        try:
            answer = client.call(Message(1, image))
        except OSError as error:
            raise RigError(f"lenet did not answer: {error}") from None
    (expected,) = reference.lenet(reference.load_safetensors(SHIPPED), image)
    if len(answer.body) != 40 or not np.allclose(np.frombuffer(answer.body, "<f4"), expected, atol=1e-4):
        raise RigError(f"lenet gave a wrong reply: {answer}")


def end_to_end(bench: Bench, _: Machine) -> Iterator[Figure]:
    port = free_port()
    with serving(bench, "echo", port):
        yield from measure(bench, "echo", port, ["--size=64", "--expect-echo"])
    with serving(bench, "lenet", port) as start_s:
        check_lenet(port, np.random.default_rng(1).bytes(fashion_mnist.IMAGE_BYTES))
        yield Figure("lenet start", [start_s], unit="s")
        yield from measure(bench, "lenet", port, [f"--size={fashion_mnist.IMAGE_BYTES}"])
