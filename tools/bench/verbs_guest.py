"""The part of the verbs benchmark that runs in the guest. Arguments: PCAP HOST-ADDRESS REPEATS SECONDS.

It leaves counts.json beside the pcap.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from checks.command import run_command
from rig import config, namespace
from rig.errors import RigError

from . import replay, serving, socket_rate
from .plan import Cpus, Plan
from .serving import Setup

_STALL_S = 10  # The emulator pauses to translate.


def _packets_sent() -> int:
    return int(Path("/sys/class/infiniband/rxe1/ports/1/hw_counters/sent_pkts").read_text())


def _run(plan: Plan, setup: Setup, requests: Path) -> replay.Run:
    before = _packets_sent()
    with serving.margay(plan, setup, replay.endless(requests)) as margay:
        plan.let_run(margay.nf, margay.host)
    # The emulator may connect after the replay has begun. Nothing is posted until then, so the counts hold.
    run = replay.Run(margay.ledger(may_drop=(*replay.OVERLOAD, "no_host")), margay.serving_seconds())
    if not 0 < run.ledger.total("work_requests_total") <= _packets_sent() - before:
        raise RigError(f"the RoCE device sent {_packets_sent() - before} packets, too few for:\n{run.ledger}")
    return run


def main() -> int:
    pcap, address, repeats, seconds = sys.argv[1:]
    requests = Path(pcap)
    with namespace.scratch() as folder:
        plan = Plan(folder, Cpus(0, 0), int(repeats), int(seconds), _STALL_S)
        link = {"link": "verbs", "endpoint": f"{address}:7471", "key_file": config.write_key(folder)}
        setup = replace(socket_rate.SETUP, host_keys=link)
        socket_rate.load_margay(plan, 64, setup)
        runs = [_run(plan, setup, requests) for _ in range(plan.repeats)]
    counts = {
        "work requests": [run.a_reply("work_requests_total") for run in runs],
        "doorbells": [run.a_reply("doorbells_total") for run in runs],
    }
    requests.with_name("counts.json").write_text(json.dumps(counts))
    return 0


if __name__ == "__main__":
    run_command("verbs", main)
