"""CPU used when idle, with `idle: adaptive`: one group on net_af_packet, and one CPU `echo` worker.

It is each program's CPU time, over all its threads, as a share of a silence. Checked requests come before and
after each silence, so a program that has gone to sleep for good does not pass.
"""

import time

from rig import wire
from rig.client import Client

from . import serving, usage
from .figures import Figure
from .plan import Plan

MOST_PERCENT = 5
SETUP = serving.Setup(framing="margay", nf_idle="adaptive", host_idle="adaptive")
_REQUESTS = 64
_SETTLE_S = 0.1  # Naps reach their full length well within this.


def measure(plan: Plan) -> list[Figure]:
    with (
        wire.veth() as link,
        serving.margay(plan, SETUP, link) as margay,
        Client(serving.FIRST_PORT) as client,
    ):
        shares: dict[str, list[float]] = {margay.nf.name: [], margay.host.name: []}
        client.check_echo(_REQUESTS)
        for _ in range(plan.repeats):
            time.sleep(_SETTLE_S)
            began, used = (
                time.monotonic(),
                {each: usage.cpu_seconds(each) for each in (margay.nf, margay.host)},
            )
            time.sleep(plan.seconds)
            for program, before in used.items():
                shares[program.name].append(
                    100 * (usage.cpu_seconds(program) - before) / (time.monotonic() - began)
                )
            client.check_echo(_REQUESTS)
    margay.expect_replies(_REQUESTS * (plan.repeats + 1))
    return [Figure(name, values, at_most=MOST_PERCENT, unit="% of a core") for name, values in shares.items()]
