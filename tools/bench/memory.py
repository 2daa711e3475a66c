"""Memory with 4 CPU `echo` workers, as in config/verbs.yaml, and with 40 and 400, all with default rings.

It is each program's proportional set size at the end of an endless replay of 798-byte frames. So it counts
the pages that have been touched, not those that are only reserved, and the rings that both programs map count
half for each. margay-nf's includes DPDK's libraries and mbufs.
"""

from functools import partial
from pathlib import Path

from . import replay, serving, traffic, usage
from .figures import Figure
from .plan import Plan

USUAL_WORKERS = 4


def _mib(plan: Plan, setup: serving.Setup, requests: Path) -> dict[str, float]:
    def weigh(margay: serving.Margay) -> dict[str, float]:
        plan.let_run(margay.nf, margay.host)
        return {program.name: usage.memory_mib(program) for program in (margay.nf, margay.host)}

    margay, sizes = replay.serve(plan, setup, replay.endless(requests), weigh)
    margay.ledger(may_drop=replay.OVERLOAD)
    return sizes


def measure(plan: Plan) -> list[Figure]:
    setups = [serving.Setup(workers=times * USUAL_WORKERS) for times in (1, 10, 100)]
    runs = plan.interleave(
        {
            each.workers: partial(_mib, plan, each, traffic.checked_requests(plan, each, 798))
            for each in setups
        }
    )
    return [
        Figure(f"{program}, {workers} workers", [run[program] for run in runs[workers]], unit="MiB")
        for program in ("margay-nf", "margay-host")
        for workers in runs
    ]
