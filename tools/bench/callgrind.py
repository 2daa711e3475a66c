"""Counts the instructions of margay-nf's lcore with callgrind."""

from dataclasses import dataclass
from pathlib import Path

from rig.errors import RigError, require_tool

_DRIVER = "/librte_net_"
_HOUSEKEEPING = "GroupCore::do_housekeeping("


@dataclass(frozen=True)
class Count:
    total: int
    driver: int
    """The part of the total that is in the port's driver, or in what the driver calls."""
    housekeeping: int
    """The part that is in the lcore's chores, which come by the clock and not by the request."""
    housekeeping_calls: int


def launcher(output: Path) -> list[str]:
    require_tool("valgrind", "valgrind")
    return [
        "env",
        # callgrind would count `rep movsb` as an instruction a byte.
        "GLIBC_TUNABLES="
        + ":".join(f"glibc.cpu.x86_rep_{each}_threshold={1 << 30}" for each in ("movsb", "stosb")),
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
    """After a `calls=` line come the position and the inclusive cost of those calls."""
    total = driver = housekeeping = housekeeping_calls = 0
    caller = callee = function = ""
    lines = iter(output.read_text().splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if line.startswith("totals:"):
            total = int(line.split()[1])
        elif key == "ob":
            caller = value
        elif key == "cob":
            callee = value
        elif key == "cfn":
            function = value
        elif key == "calls":
            cost = sum(map(int, next(lines).split()[1:]))
            if _DRIVER in callee and _DRIVER not in caller:
                driver += cost
            elif _HOUSEKEEPING in function:
                housekeeping += cost
                housekeeping_calls += int(value.split()[0])
            callee = ""  # It is named only where it differs from the caller.
    if not (driver and housekeeping and driver + housekeeping < total):
        raise RigError(
            f"callgrind counted {total} instructions, {driver} in {_DRIVER}*.so and {housekeeping} in "
            f"{_HOUSEKEEPING}); it needs DPDK's drivers as shared libraries, and that function not inlined"
        )
    return Count(total, driver, housekeeping, housekeeping_calls)
