"""A small model beside Triton: two layers, 16 floats in and 4 out, in the same ONNX Runtime with one thread.

Each server has one core, and its client the other. Triton is the server in NVIDIA's wheel, over gRPC. The
wheel has only the Python backend, so the runtime is called from there, once a batch. It runs with and without
dynamic batching, and each ratio is to the better. The two servers must give the same answer.

For the round trip, one request is open at a time, from a client that sleeps until its reply comes: h2load for
Triton, and sockperf for margay, in that framing. The target is set on UDP, which margay's clients use by
default, and TCP is given too. For the rate, h2load keeps 512 requests open on 8 connections, and `margay
load` sends as many as 8 connections take.
"""

import struct
import subprocess
from dataclasses import dataclass
from functools import partial

import zoo
from rig import doctor, programs, sockperf
from rig.errors import RigError

from . import model_load, triton
from .figures import Figure, ratios
from .plan import Plan, children_on

MODEL = zoo.EXPORTED / "torch-mlp.onnx"
MOST_TRIP_RATIO, LEAST_RATE_RATIO = 0.1, 10


@dataclass(frozen=True)
class Run:
    answer: tuple[float, ...]
    median_us: float
    rate: float
    client_busy: float = 0
    tcp_median_us: float = 0


def trip_of_margay(plan: Plan, *options: str) -> float:
    with (
        children_on(plan.cpus.lcore),
        model_load.serving(MODEL, 1, "--framing=sockperf"),
        children_on(plan.cpus.other),
    ):
        report = sockperf.run(
            "ping-pong",
            model_load.PORT,
            *options,
            size=14 + 64,
            seconds=plan.seconds,
            ip=model_load.ADDRESS,
        )
    return report.percentiles_us[50]


def run_margay(plan: Plan) -> Run:
    body, target = plan.folder / "body", model_load.TARGET
    with children_on(plan.cpus.lcore), model_load.serving(MODEL, 1), children_on(plan.cpus.other):
        answer = subprocess.check_output([programs.built(doctor.CLI), "call", target, f"--file={body}"])
        busy = model_load.load(target, body, "--rate=10M", f"--count={500_000 * plan.seconds}", "--flows=8")
    return Run(
        struct.unpack("<4f", answer),
        trip_of_margay(plan),
        busy["reply_rate"],
        tcp_median_us=trip_of_margay(plan, "--tcp"),
    )


def run_triton(plan: Plan, batching: bool) -> Run:
    with triton.server(plan, MODEL, batching):
        answer = triton.answer_to(plan, plan.folder / "body")
        quiet, busy = triton.load(plan, 1, 1), triton.load(plan, 8, 64)
    return Run(struct.unpack("<4f", answer), quiet.median_us, busy.rate, busy.client_busy)


def measure(plan: Plan) -> list[Figure]:
    (plan.folder / "body").write_bytes(struct.pack("<16f", *range(16)))
    peers = {"Triton": partial(run_triton, plan, False), "Triton, batching": partial(run_triton, plan, True)}
    runs = plan.interleave({"margay": partial(run_margay, plan), **peers})
    if len(answers := {run.answer for each in runs.values() for run in each}) > 1:
        raise RigError(f"the servers' answers differ: {answers}")

    trips = {
        name: Figure(name, [run.median_us for run in each], unit="us, median") for name, each in runs.items()
    }
    rates = {name: Figure(name, [run.rate for run in each], unit="replies/s") for name, each in runs.items()}
    quickest = min((trips[name] for name in peers), key=lambda figure: figure.median)
    fastest = max((rates[name] for name in peers), key=lambda figure: figure.median)
    over_tcp = Figure("margay over TCP", [run.tcp_median_us for run in runs["margay"]], unit="us, median")
    return [
        *trips.values(),
        over_tcp,
        Figure(
            f"round trip, margay over TCP / {quickest.name}",
            ratios(over_tcp.values, quickest.values),
            unit="ratio",
        ),
        *rates.values(),
        Figure(
            f"round trip, margay / {quickest.name}",
            ratios(trips["margay"].values, quickest.values),
            at_most=MOST_TRIP_RATIO,
            unit="ratio",
        ),
        Figure(
            f"rate, margay / {fastest.name}",
            ratios(rates["margay"].values, fastest.values),
            LEAST_RATE_RATIO,
            unit="ratio",
        ),
        Figure(
            "h2load", [100 * run.client_busy for run in runs[fastest.name]], at_most=50, unit="% of a core"
        ),
    ]
