"""A small model beside Triton: two layers, 16 floats in and 4 out, in the same ONNX Runtime with one thread.

Each server has one core, and its client the other. margay is `margay serve` with its defaults, over TCP.
Triton is the server in NVIDIA's wheel, over gRPC. The wheel has only the Python backend, so the runtime is
called from there, once a batch. It runs with and without dynamic batching, and each ratio is to the better.

The two must give the same answer. Triton's client is h2load, which has one request open for
the round trip and 512 for the rate. margay's is `margay load`, which sends 2,000 a second for the round trip,
and as many as 8 connections take for the rate.
"""

import struct
import subprocess
from dataclasses import dataclass
from functools import partial

import zoo
from rig import doctor, programs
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


def run_margay(plan: Plan) -> Run:
    body, target = plan.folder / "body", model_load.TARGET
    with children_on(plan.cpus.lcore), model_load.serving(MODEL, threads=1), children_on(plan.cpus.other):
        answer = subprocess.check_output([programs.built(doctor.CLI), "call", target, f"--file={body}"])
        quiet = model_load.load(target, body, "--rate=2000", f"--duration={plan.seconds}s")
        busy = model_load.load(target, body, "--rate=10M", f"--count={500_000 * plan.seconds}", "--flows=8")
    return Run(struct.unpack("<4f", answer), quiet["latency_us"]["p50"], busy["reply_rate"])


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
    return [
        *trips.values(),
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
