"""Times the shipped LeNet without margay, and prints a row for each setting, as ring-bench does.

A lane is a batch of Fashion-MNIST images in host memory, with a stream and a graph of its own. Several lanes
overlap their copies and kernels. Each is sent again as soon as its reply has been checked, and every image in
it takes the time from one checked reply to the next. That is margay's closed loop too, except that here all
of a batch arrives at once and in place, with no queue and no copy by the CPU.

On the cpu backend NumPy stands in for PyTorch, to test this loop.
"""

import argparse
import gc
import itertools
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from checks.command import run_command
from rig import fashion_mnist, reference
from rig.errors import RigError, UnavailableError

from .runs import SKIPPED

SHIPPED = Path(__file__).resolve().parents[3] / "kernels/lenet/fashion-mnist.safetensors"
# Of a probability. It leaves room for TF32, which keeps 10 bits of each factor.
TOLERANCE = 0.01
WARM_UP_S = 0.02

Array = NDArray[Any]
Weights = Mapping[str, Array]


class Lane(Protocol):
    reply: Array

    def send(self) -> None: ...

    def wait(self) -> None: ...


class NumpyLane:
    def __init__(self, weights: Weights, images: Array, _layout: str) -> None:
        self._weights, self._images = weights, images
        self.reply: Array = np.zeros((len(images), 10), np.float32)

    def send(self) -> None:
        self._answer = reference.lenet(self._weights, self._images)

    def wait(self) -> None:
        self.reply[:] = self._answer


def time_lanes(lanes: Sequence[Lane], expected: Array, seconds: float) -> tuple[float, float, float]:
    """Images a second, and the median and p99 in microseconds."""
    sent_at = [0.0] * len(lanes)
    known_good = b""

    def collect(lane: Lane) -> None:
        nonlocal known_good
        lane.wait()
        # Comparing bytes costs far less than comparing numbers.
        if (reply := lane.reply.tobytes()) != known_good:
            if not np.abs(lane.reply - expected).max() <= TOLERANCE:
                raise RigError("a reply was wrong")
            known_good = reply
        lane.reply[-1, -1] = -1  # So that an old reply cannot pass.

    def play_for(length: float) -> tuple[list[float], float]:
        times = []
        began = now = time.perf_counter()
        while now - began < length:
            for index, lane in enumerate(lanes):
                collect(lane)
                now = time.perf_counter()
                lane.send()
                times.append(now - sent_at[index])
                sent_at[index] = now
        return times, now - began

    for lane in lanes:
        lane.send()
    play_for(min(WARM_UP_S, seconds))
    times, elapsed = play_for(seconds)
    for lane in lanes:
        collect(lane)
    times.sort()
    median, p99 = (1e6 * times[len(times) * rank // 100] for rank in (50, 99))
    return len(times) * len(expected) / elapsed, median, p99


def lane_maker(backend: str) -> Callable[[Weights, Array, str], Lane]:
    if backend == "cpu":
        return NumpyLane
    try:
        from . import torch_lenet
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise UnavailableError(f"{sys.executable} has no PyTorch; MARGAY_PYTHON names another") from None
    torch_lenet.require_cuda()
    return torch_lenet.GraphLane


def counts(text: str) -> list[int]:
    return sorted(map(int, text.split(",")))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gpu.lenet_peer", description=__doc__)
    parser.add_argument("--backend", choices=("cuda", "cpu"), required=True)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--batch", type=counts, default=[128], help="a list with commas, like the next two")
    parser.add_argument("--lanes", type=counts, default=[1])
    parser.add_argument("--layout", default="nchw", help="nchw or nhwc")
    parser.add_argument(
        "--give-up-us", type=float, default=np.inf, help="no larger batch after such a median"
    )
    options = parser.parse_args()
    try:
        make_lane = lane_maker(options.backend)
    except UnavailableError as error:
        print(error)
        return SKIPPED

    weights = reference.load_safetensors(SHIPPED)
    pixels = b"".join(fashion_mnist.test_set()[0][: options.batch[-1]])
    images = np.frombuffer(pixels, np.uint8).reshape(-1, 1, 28, 28)
    expected = reference.lenet(weights, images)
    gc.disable()  # A collection would land in the p99.
    print("layout lanes batch requests/s p50_us p99_us")
    for layout, count in itertools.product(options.layout.split(","), options.lanes):
        for batch in options.batch:
            lanes = [make_lane(weights, images[:batch], layout) for _ in range(count)]
            rate, median, p99 = time_lanes(lanes, expected[:batch], options.seconds)
            print(f"{layout} {count} {batch} {rate:.2f} {median:.2f} {p99:.2f}", flush=True)
            lanes.clear()  # Now, and not while the next graphs are alive.
            if median > options.give_up_us:
                break
    return 0


if __name__ == "__main__":
    run_command("lenet_peer", main)
