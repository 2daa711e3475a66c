"""What a running program has used, over all its threads."""

import re
import time
from pathlib import Path

from rig.process import Process


def cpu_seconds(program: Process) -> float:
    # The id that clock_getcpuclockid(3) gives, which Python lacks. /proc/PID/stat only counts ticks.
    return time.clock_gettime(~program.pid << 3 | 2)


def context_switches(program: Process) -> int:
    threads = "".join(status.read_text() for status in Path(f"/proc/{program.pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", threads)))


def memory_mib(program: Process) -> float:
    """Resident pages, each divided among the processes that have touched it."""
    (kib,) = re.findall(r"^Pss:\s*(\d+)", Path(f"/proc/{program.pid}/smaps_rollup").read_text(), re.MULTILINE)
    return int(kib) / 1024
