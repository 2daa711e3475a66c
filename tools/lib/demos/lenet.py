"""The Python client against the lenet kernel: accuracy on the Fashion-MNIST test set, rate and latency."""

import statistics
import struct
import time
from collections.abc import Sequence

import margay
from tqdm import tqdm  # type: ignore[import]

from checks.command import run_in_namespace
from rig import config, fashion_mnist, wire
from rig.errors import RigError

from .stage import serve

UDP_PORT = 11111
WORKERS = 2
WINDOW = 64
ROUND_TRIPS = 1000
PERCENTILES = (50, 90, 99)


def likeliest_class(reply: bytes) -> int:
    probabilities = struct.unpack("<10f", reply)
    return probabilities.index(max(probabilities))


def classify(client: margay.Client, images: Sequence[bytes], labels: Sequence[int]) -> None:
    print(f"\n== Classifying the test set of Zalando Research's Fashion-MNIST, {WINDOW} images in flight")
    start = time.perf_counter()
    replies = list(tqdm(client.map(images, window=WINDOW), total=len(images), unit=" images"))
    seconds = time.perf_counter() - start
    right = sum(likeliest_class(reply) == label for reply, label in zip(replies, labels, strict=True))
    print(f"  accuracy  {right / len(images):.2%} ({right:,} of {len(images):,})")
    print(f"  rate      {len(images) / seconds:,.0f} images a second, from one Python client")


def measure_latency(client: margay.Client, images: Sequence[bytes]) -> None:
    print(f"\n== Round trips of {len(images):,} images, one at a time")
    microseconds = []
    for image in images:
        start = time.perf_counter()
        client.call(image)
        microseconds.append(1e6 * (time.perf_counter() - start))
    cuts = statistics.quantiles(microseconds, n=100)
    print("  latency  ", ", ".join(f"p{rank} {cuts[rank - 1]:,.0f} us" for rank in PERCENTILES))


def main() -> int:
    try:
        images, labels = fashion_mnist.test_set()
    except (OSError, ValueError) as error:
        raise RigError(error) from None
    service = config.service("lenet", UDP_PORT, "margay", kernel="lenet")
    with serve("Python", service, WORKERS) as nf, margay.Client(wire.DPU_ADDRESS, UDP_PORT) as client:
        try:
            classify(client, images, labels)
            measure_latency(client, images[:ROUND_TRIPS])
        except margay.Error as error:
            raise nf.failure(f"did not serve an image ({error})") from None
    return 0


if __name__ == "__main__":
    run_in_namespace("demo", main)
