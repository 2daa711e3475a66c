"""The shipped LeNet on the CPU, beside ONNX Runtime.

margay (the loop, the rings and one worker) and ONNX Runtime (one thread) take turns on the same core.
ring-bench checks every reply of margay's and its ledger, and onnx_lenet.py checks the peer against the tests'
reference.
"""

import os
import sys
from functools import partial

from rig import process, programs

from .figures import Figure, ratios
from .plan import Plan, children_on

BATCHES = (1, 32)
# As many requests in flight as fill a worker's ring.
BATCHES_IN_FLIGHT = 4


def _output_of(plan: Plan, *command: str) -> str:
    with children_on(plan.cpus.lcore), process.Process(command) as program:
        plan.let_run(program)
        program.expect_success()
    return program.log


def _time_margay(plan: Plan, batch: int) -> float:
    load = {"backend": "cpu", "idle": "adaptive", "kernel": "lenet", "bytes": 784, "workers": 1}
    load |= {"batch": batch, "clients": BATCHES_IN_FLIGHT * batch, "seconds": plan.seconds}
    options = (f"--{name}={value}" for name, value in load.items())
    table = _output_of(plan, str(programs.built("tools/bench/ring-bench")), *options)
    titles, *_, row = (line.split() for line in table.splitlines())
    return float(row[titles.index("requests/s")])


def _time_peer(plan: Plan, batch: int) -> float:
    python = os.environ.get("MARGAY_ONNX_PYTHON", sys.executable)
    return float(
        _output_of(plan, python, "-Bm", "bench.onnx_lenet", str(batch), str(plan.seconds)).split()[-1]
    )


def measure(plan: Plan) -> list[Figure]:
    figures = []
    for batch in BATCHES:
        rates = plan.interleave(
            {"margay": partial(_time_margay, plan, batch), "ONNX Runtime": partial(_time_peer, plan, batch)}
        )
        figures += [Figure(f"{name}, batch {batch}", rates[name], unit="images/s") for name in rates]
        name = f"margay / ONNX Runtime, batch {batch}"
        figures.append(Figure(name, ratios(*rates.values()), at_least=1, unit="ratio"))
    return figures
