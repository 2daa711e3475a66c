"""A call after 100 ms of quiet, under the default `idle: adaptive` and under `idle: poll`.

One client asks a CPU `echo` on the linux stack, over loopback, for a body of 64 bytes. It waits for the
reply in a blocking read. No thread is pinned, as none is under `margay serve`. The pauses vary a little, so
that the calls meet a nap at every point of it. A run's figure is the median of its calls.
"""

import random
import statistics
import time
from functools import partial

from rig import config, programs
from rig.client import Client, Message, reply
from rig.errors import RigError

from .figures import Figure, ratios
from .plan import Plan

MOST_RATIO = 2
PAUSE_S = 0.1
KERNEL = "echo"

_PORT = 11111
_LOOPBACK = "127.0.0.1"


def _median_us(plan: Plan, idle: str) -> float:
    services = [config.service("echo", _PORT, "margay", KERNEL)]
    file = config.write(plan.folder, services, network={"stack": "linux", "address": _LOOPBACK}, idle=idle)
    chance, times = random.Random(0), []
    with programs.host(file), programs.Dpu([programs.built(programs.NF), "--config", file]) as nf:
        nf.wait_for("is ready")
        with Client(_PORT, _LOOPBACK) as client:
            for number in range(max(1, round(plan.seconds / PAUSE_S))):
                body = chance.randbytes(64)
                request = bytes(Message(number, body))
                time.sleep(PAUSE_S * chance.uniform(1, 1.05))
                began = time.perf_counter()
                answer = client.ask(request)
                times.append(time.perf_counter() - began)
                if answer != bytes(reply(number, body)):
                    raise RigError(f"a reply is wrong: {answer!r}")
    return 1e6 * statistics.median(times)


def measure(plan: Plan) -> list[Figure]:
    times = plan.interleave({idle: partial(_median_us, plan, idle) for idle in ("adaptive", "poll")})
    return [
        *(Figure(f"idle: {idle}", values, unit="us") for idle, values in times.items()),
        Figure("adaptive / poll", ratios(times["adaptive"], times["poll"]), at_most=MOST_RATIO, unit="ratio"),
    ]
