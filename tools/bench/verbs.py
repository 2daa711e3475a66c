"""Work requests and doorbells a request under load, on the `verbs` link. Lynx posts 2 or more of each.

One group and one CPU `echo` worker run over Soft-RoCE in an emulated guest, and 64-byte frames are replayed
without end. The counts are the ledger's, over the replies, and take in the READs that poll for finished
batches. The replies are checked beforehand, by the socket generator over a veth. The RoCE device must have
sent at least a packet for each work request. The guest has one CPU, so the worker answers only when the lcore
is off it, and there are more of those READs than on a machine with two. Times would only measure the
emulator, so none is given.
"""

import json
import os
import sys
from pathlib import Path

from rig import guest, namespace, programs
from rig.errors import RigError

from . import traffic
from .figures import Figure
from .plan import Plan

MOST_A_REQUEST = {"work requests": 0.15, "doorbells": 0.05}
_GUEST_PATIENCE_S = 300


def measure(plan: Plan) -> list[Figure]:
    guest.require_guest()
    requests = traffic.write_requests(plan.folder, 64)
    environment = {
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "MARGAY_BUILD_DIR": programs.built(programs.NF).parents[1],
        namespace.OUTER_VARIABLE: "none",  # The whole guest is private.
    }
    command: list[str | Path] = ["env", *(f"{name}={value}" for name, value in environment.items())]
    command += [sys.executable, "-Bm", "bench.verbs_guest", guest.RESULTS / requests.name, guest.HOST_ADDRESS]
    command += [str(plan.repeats), str(plan.seconds)]
    status, console = guest.boot(plan.folder, command, _GUEST_PATIENCE_S + plan.repeats * (plan.seconds + 30))
    if status:
        raise RigError(f"the run in the guest failed:\n{console}")
    counts = json.loads((plan.folder / "counts.json").read_text())
    return [
        Figure(name, counts[name], at_most=most, unit="a request") for name, most in MOST_A_REQUEST.items()
    ]
