"""Counts the instructions of margay-nf's lcore with callgrind."""

from dataclasses import dataclass
from pathlib import Path

from rig.errors import RigError, require_tool

_DRIVER = "/librte_net_"


@dataclass(frozen=True)
class Count:
    total: int
    driver: int
    """The part of the total that is in the port's driver, or in what the driver calls."""


def launcher(output: Path) -> list[str]:
    require_tool("valgrind", "valgrind")
    return [
        "valgrind",
        "--tool=callgrind",
        f"--callgrind-out-file={output}",
        # The main lcore's loop runs inside this call. Set-up and the other threads are outside it.
        "--toggle-collect=rte_eal_mp_remote_launch",
        "--fair-sched=yes",  # Or the lcore starves the control threads.
        "--compress-strings=no",
        "--vgdb=no",
    ]


def read(output: Path) -> Count:
    """In callgrind's format, a `calls=` line is followed by the position and the inclusive cost of those calls."""
    total = driver = 0
    caller = callee = ""
    lines = iter(output.read_text().splitlines())
    for line in lines:
        if line.startswith("totals:"):
            total = int(line.split()[1])
        elif line.startswith("ob="):
            caller = line
        elif line.startswith("cob="):
            callee = line
        elif line.startswith("calls="):
            _, *cost = next(lines).split()
            if cost and _DRIVER in callee and _DRIVER not in caller:
                driver += int(cost[0])
            callee = ""  # It is named only where it differs from the caller.
    if not 0 < driver < total:
        raise RigError(f"callgrind counted {total} instructions, {driver} of them in a shared DPDK driver")
    return Count(total, driver)
