"""ResNet-18 through `margay serve` over TCP, beside the same ONNX Runtime in a bare loop.

Both have two cores and two threads, and margay shares its cores with `margay load`. The loop runs batches of
1, 8 and 32, and the ratio is to the best of those. Each warms up first. The loop then gets 64 pictures for
each second that was asked for, and margay as many as its connections take.
"""

import os
import random
import struct
import sys
from functools import partial

import zoo
from rig import process

from . import model_load
from .figures import Figure, ratios
from .plan import Plan, children_on

THREADS, VALUES, LEAST_RATIO = 2, 3 * 224 * 224, 0.95


def time_margay(plan: Plan) -> float:
    send = partial(
        model_load.load, model_load.TARGET, plan.folder / "picture", "--rate=10k", "--flows=4", "--spin=0s"
    )
    with model_load.serving(zoo.public(zoo.RESNET), THREADS):
        send("--duration=1s")
        return float(send(f"--duration={plan.seconds}s")["reply_rate"])


def time_loop(batch: int, pictures: int) -> float:
    python = os.environ.get("MARGAY_ONNX_PYTHON", sys.executable)
    sizes = map(str, (batch, THREADS, pictures))
    return float(process.run(python, "-Bm", "bench.bare_loop", zoo.public(zoo.RESNET), *sizes).split()[-1])


def measure(plan: Plan) -> list[Figure]:
    chance, pictures = random.Random(1), 64 * plan.seconds
    (plan.folder / "picture").write_bytes(
        struct.pack(f"<{VALUES}f", *(chance.gauss() for _ in range(VALUES)))
    )
    loops = {f"bare loop, batch {batch}": partial(time_loop, batch, pictures) for batch in (1, 8, 32)}
    with children_on(plan.cpus.lcore, plan.cpus.other):
        runs = plan.interleave({"margay": partial(time_margay, plan), **loops})
    rates = {name: Figure(name, values, unit="images/s") for name, values in runs.items()}
    best = max((rates[name] for name in loops), key=lambda figure: figure.median)
    return [
        *rates.values(),
        Figure(f"margay / {best.name}", ratios(runs["margay"], best.values), LEAST_RATIO, unit="ratio"),
    ]
