"""What is measured, beside what, and the targets. Each function's docstring is its method.

Every contestant is a closed loop on the host: a request's time runs from the checked reply before it to its
own checked reply. No network is involved, and no thread is pinned. Ratios are taken within each repeat.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.figures import Figure, ratios
from rig.errors import RigError

from .runs import Bench, Contestant, Run, best, lenet_peer, ring_bench

P99_BOUND_US = 200
ECHO_BYTES = 1024


@dataclass(frozen=True)
class Machine:
    name: str
    multiprocessors: int


def group_counts(*wanted: int) -> list[int]:
    """Cut to as many as have a CPU each, with one left for the other threads."""
    return sorted({max(1, min(count, len(os.sched_getaffinity(0)) - 1)) for count in wanted})


def margay(kernel: str, size: int, groups: int, workers: int, batch: int, clients: int) -> Contestant:
    shape = {"groups": groups, "workers": workers, "batch": batch, "clients": clients}
    return ring_bench("margay", {"kernel": kernel, "bytes": size, **shape})


def round_trip(bench: Bench, _: Machine) -> Iterator[Figure]:
    """One 64-byte echo at a time, through one group and one worker.

    The floor is one word that a persistent thread polls and writes back, with no fence, in the memory that
    shm rings are made of. The host-centric way copies in, launches, copies out and synchronises, with pinned
    memory, one stream and a spinning wait; the graph is the same three steps in one launch.
    """
    ours, *peers = bench.in_turns(
        margay("echo", 64, groups=1, workers=1, batch=1, clients=1),
        *(ring_bench(peer, {"peer": peer, "bytes": 64}) for peer in ("flag", "launch", "graph")),
    )
    for rank in ("p50", "p99"):
        rings, flag, launch, graph = ([getattr(run, f"{rank}_us") for run in runs] for runs in (ours, *peers))
        yield Figure(f"margay, {rank}", rings, unit="us")
        yield Figure(f"flag ping-pong, {rank}", flag, unit="us")
        yield Figure(f"host-centric, {rank}", launch, unit="us")
        yield Figure(f"graph, {rank}", graph, unit="us")
        yield Figure(f"margay / flag ping-pong, {rank}", ratios(rings, flag), at_most=1.3)
        yield Figure(f"host-centric / margay, {rank}", ratios(launch, rings), at_least=5)
        yield Figure(f"graph / margay, {rank}", ratios(graph, rings), at_least=4)


def echo_bytes(bench: Bench, machine: Machine) -> Iterator[Figure]:
    """Bytes of 1 KiB bodies a second, each way, beside cudaMemcpyAsync on two streams, one each way.

    One lcore reads every byte twice, to copy it into a ring and to check the reply, and would be the limit.
    So margay runs several groups, each on its own thread, as a DPU does. The peer moves blocks of pinned
    memory that the CPU barely touches: it checks the first 4 KiB and the last word of each, and all of the
    last block. Each side gets the best of a few settings.
    """
    shapes = [(8, 32), (8, 64)] if bench.on_gpu else [(1, 8)]
    settings = [
        margay("echo", ECHO_BYTES, groups, min(workers, machine.multiprocessors), batch, 2 * workers * batch)
        for groups in (group_counts(8, 14) if bench.on_gpu else [2])
        for workers, batch in shapes
    ]
    ours = bench.search(settings)
    blocks = [8 << 20, 64 << 20] if bench.on_gpu else [1 << 16]
    copies = {block: ring_bench("copy", {"peer": "copy", "bytes": block}) for block in blocks}
    block = max(blocks, key=lambda each: each * bench.run(copies[each], bench.trial_s)[0].rate)
    print(f"  copy, best of {len(blocks)}: blocks of {block} bytes")

    our_runs, their_runs = bench.in_turns(ours, copies[block])
    rings = [run.rate * ECHO_BYTES / 1e9 for run in our_runs]
    copied = [run.rate * block / 1e9 for run in their_runs]
    yield Figure("margay", rings, unit="GB/s each way")
    yield Figure("copies", copied, unit="GB/s each way")
    yield Figure("margay / copies", ratios(rings, copied), at_least=0.7)


def lenet_settings(bench: Bench, machine: Machine) -> list[Contestant]:
    """A worker for each multiprocessor, with more or fewer images waiting for each."""
    if not bench.on_gpu:
        return [margay("lenet", 784, groups=1, workers=1, batch=2, clients=clients) for clients in (1, 2)]
    (groups,) = group_counts(min(4, machine.multiprocessors))
    workers = machine.multiprocessors // groups
    loads = (2, 2), (2, 4), (4, 6), (4, 8), (8, 12), (8, 16), (16, 24)
    return [margay("lenet", 784, groups, workers, batch, each * workers) for batch, each in loads]


def lenet_figures(name: str, runs: Sequence[Run]) -> tuple[Figure, Figure]:
    rate = Figure(name, [run.rate / 1e6 for run in runs], unit="million images/s")
    return rate, Figure(f"{name}, p99", [run.p99_us for run in runs], unit="us")


def lenet(bench: Bench, machine: Machine) -> Iterator[Figure]:
    """Images a second at a p99 under 200 us, from bytes in host memory to probabilities in host memory.

    Each side searches for its best rate under the bound, and is then measured anew; lenet_peer.py and
    torch_lenet.py say what PyTorch is given. An image's time is its batch's, and neither side waits for a
    batch to fill. margay must hold the bound in the new runs too, while PyTorch's rate counts even if not.
    """

    def our_figures(runs: Sequence[Run]) -> Iterator[Figure]:
        rate, p99 = lenet_figures("margay", runs)
        yield replace(
            rate, at_least=10 if {"H100", "H200"} & {*machine.name.replace("-", " ").split()} else None
        )
        yield replace(p99, at_most=P99_BOUND_US)

    ours = bench.search(lenet_settings(bench, machine), P99_BOUND_US)
    name = "PyTorch" if bench.on_gpu else "NumPy"
    grid = {"batch": "32,64,96,128,192,256,384,512,768", "lanes": "1,2,3", "layout": "nchw,nhwc"}
    if not bench.on_gpu:
        grid = {"batch": "1,2", "lanes": "2", "layout": "nchw"}
    try:
        # In one process, since PyTorch takes seconds to start.
        trials = bench.run(
            lenet_peer(name, {**grid, "give-up-us": P99_BOUND_US}),
            bench.trial_s,
            rows=math.prod(len(values.split(",")) for values in grid.values()),
        )
    except RigError:
        yield from our_figures(*bench.in_turns(ours))  # These need no peer.
        raise
    theirs = lenet_peer(name, best(trials, P99_BOUND_US).setting)
    print(f"  {name}, best of {len(trials)}: {theirs.setting}")

    our_runs, their_runs = bench.in_turns(ours, theirs)
    yield from our_figures(our_runs)
    yield from lenet_figures(name, their_runs)
    speed_up = ratios([run.rate for run in our_runs], [run.rate for run in their_runs])
    yield Figure(f"margay / {name}", speed_up, at_least=2)


COMPARISONS = {"round-trip": round_trip, "echo-bytes": echo_bytes, "lenet": lenet}
