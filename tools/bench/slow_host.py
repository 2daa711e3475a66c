"""The 99th percentile with one host of two a thousand times slower, beside that with the good host alone.

Each host has two workers. The good one spins for 20 us over a request. The slow one sleeps for 20 ms, since
it stands for another machine. `margay load` sends 2,000 Poisson arrivals a second over loopback, from the
first moment on, so the time that it takes to find the slow host counts too.
"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig import config, programs
from rig.doctor import CLI
from rig.process import run_for_json

from .figures import Figure, ratios
from .plan import Plan

RATE = 2000
MICROSECONDS = {"good": 20, "slow": 20_000}
MOST_RATIO = 2

_PORT = 11111


def _write(plan: Plan, hosts: list[str], own: str) -> Path:
    kernel = "busy_wait" if own == "good" else str(programs.built("tools/bench/peers/sleep.so"))
    services = [config.service("main", _PORT, "margay", kernel, args={"microseconds": MICROSECONDS[own]})]
    return config.write(
        plan.folder,
        services,
        name=f"{own}.yaml",
        hosts=[config.host(name, threads=1) for name in hosts],
        groups=[{"queue": 0, "rings": [{"service": "main", "host": name, "count": 2} for name in hosts]}],
        network={"stack": "linux", "address": "127.0.0.1"},
    )


def _p99_us(plan: Plan, hosts: list[str]) -> float:
    file = _write(plan, hosts, "good")
    with ExitStack() as stack:
        stack.enter_context(programs.host(file, "good"))
        if "slow" in hosts:
            stack.enter_context(programs.host(_write(plan, hosts, "slow"), "slow"))
        nf = stack.enter_context(programs.Dpu([programs.built(programs.NF), "--config", file]))
        for name in hosts:
            nf.wait_for_host(name)
        nf.wait_for("is ready")
        load = [
            f"--rate={RATE}",
            f"--count={round(RATE * plan.seconds)}",
            "--spin=0s",
            "--expect-echo",
            "--json",
        ]
        report = run_for_json(programs.built(CLI), "load", "--config", file, "main", *load)
    return float(report["runs"][0]["latency_us"]["p99"])


def measure(plan: Plan) -> list[Figure]:
    alone, both = "the good host alone", "with the slow host"
    times = plan.interleave(
        {alone: partial(_p99_us, plan, ["good"]), both: partial(_p99_us, plan, ["good", "slow"])}
    )
    return [
        *(Figure(name, values, unit="p99, us") for name, values in times.items()),
        Figure("with it / without", ratios(times[both], times[alone]), at_most=MOST_RATIO, unit="ratio"),
    ]
