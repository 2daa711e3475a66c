"""Runs the sockperf client against margay-nf and reads its report."""

import re
from dataclasses import dataclass
from typing import Literal

from .errors import require_tool
from .process import PATIENCE_S, Process
from .wire import DPU_ADDRESS

Mode = Literal["ping-pong", "under-load"]

_TOTALS = re.compile(r"\[Total Run\].*SentMessages=(\d+); ReceivedMessages=(\d+)")
_FAULTS = re.compile(r"dropped messages = (\d+);.*duplicated messages = (\d+);.*order messages = (\d+)")
_MEASURED = re.compile(r"\[Valid Duration\] RunTime=([\d.]+)")
_MEAN = re.compile(r"avg-rtt=\s*([\d.]+)")
_PERCENTILE = re.compile(r"percentile ([\d.]+) =\s*([\d.]+)")


@dataclass(frozen=True)
class Report:
    """Times are whole round trips. Only `sent` and `received` include the warm-up."""

    sent: int
    received: int
    dropped: int
    duplicated: int
    out_of_order: int
    measured_seconds: float
    """From the first measured request to the last reply."""
    mean_us: float
    percentiles_us: dict[float, float]
    """Keyed by 25, 50, 75, 90, 99, 99.9, 99.99 and 99.999."""


class Client(Process):
    """A run in progress. sockperf sleeps for two seconds first, so overlap runs where you can."""

    def __init__(
        self, mode: Mode, port: int, *options: str, size: int = 64, seconds: int = 1, ip: str = DPU_ADDRESS
    ) -> None:
        require_tool("sockperf", "sockperf")
        self._seconds = seconds
        target = ["--ip", ip, "--port", str(port)]
        shape = ["--msg-size", str(size), "--time", str(seconds), "--full-rtt"]
        super().__init__(["sockperf", mode, *target, *shape, *options])

    def report(self) -> Report:
        """Waits for the end. sockperf exits 0 even with no replies or wrong ones; this raises."""
        self.expect_success(self._seconds + PATIENCE_S)
        log = self.log
        if "ERROR" in log:
            raise self.failure("reported an error")
        totals, faults, mean = _TOTALS.search(log), _FAULTS.search(log), _MEAN.search(log)
        measured = _MEASURED.search(log)
        if not (totals and faults and mean and measured):
            raise self.failure("measured no replies")
        sent, received = map(int, totals.groups())
        dropped, duplicated, out_of_order = map(int, faults.groups())
        percentiles = {float(rank): float(time) for rank, time in _PERCENTILE.findall(log)}
        return Report(
            sent, received, dropped, duplicated, out_of_order, float(measured[1]), float(mean[1]), percentiles
        )


def run(
    mode: Mode, port: int, *options: str, size: int = 64, seconds: int = 1, ip: str = DPU_ADDRESS
) -> Report:
    with Client(mode, port, *options, size=size, seconds=seconds, ip=ip) as client:
        return client.report()
