"""Repeated measurements, their spread and their verdict. It needs only the standard library."""

import json
import os
import platform
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    values: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    unit: str = ""
    """Figures of one unit share an axis in a plot."""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.median >= self.at_least) and (
            self.at_most is None or self.median <= self.at_most
        )

    @property
    def verdict(self) -> str:
        """Empty where there is no target."""
        bounds = ("at least", self.at_least), ("at most", self.at_most)
        target = " and ".join(f"{words} {bound}" for words, bound in bounds if bound is not None)
        return target and f"{target}: {'met' if self.met else 'MISSED'}"


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Run by run, since a slow spell of the machine tends to hit neighbours in time alike."""
    return [our / their for our, their in zip(ours, theirs, strict=True)]


def report(figures: Sequence[Figure]) -> bool:
    """Prints a table, and returns whether every target in it is met."""
    width = max((len(figure.label) for figure in figures), default=0)
    print(f"  {'':<{width}}{'median':>11}{'least':>11}{'most':>11}")
    for figure in figures:
        spread = "".join(
            f" {each:>10.3f}" for each in (figure.median, min(figure.values), max(figure.values))
        )
        print(f"  {figure.label:<{width}}{spread}   {figure.verdict}".rstrip())
    return all(figure.met for figure in figures)


def _answer(*command: str) -> str | None:
    """None where the tool is missing or fails, as git does outside a checkout."""
    with suppress(OSError, subprocess.CalledProcessError):
        here = Path(__file__).parent
        return subprocess.check_output(command, cwd=here, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def _setting() -> dict[str, object]:
    return {
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "commit": _answer("git", "describe", "--always", "--dirty", "--abbrev=12"),
        "hardware": {
            "architecture": platform.machine(),
            "cpu": _answer("sh", "-c", "LC_ALL=C lscpu | sed -n 's/^ *Model name: *//p'"),
            "cpus": len(os.sched_getaffinity(0)),
            "memory_mib": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
            "gpu": _answer("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"),
        },
        "versions": {
            "system": platform.freedesktop_os_release().get("PRETTY_NAME"),
            "linux": platform.release(),
            "g++": _answer("g++", "-dumpfullversion"),
            "dpdk": _answer("pkgconf", "--modversion", "libdpdk"),
            "sockperf": _answer("dpkg-query", "--show", "--showformat=${Version}", "sockperf"),
            "redis": _answer("dpkg-query", "--show", "--showformat=${Version}", "redis-tools"),
            "valgrind": _answer("valgrind", "--version"),
        },
    }


def _entry(figure: Figure) -> dict[str, object]:
    spread = {"median": figure.median, "least": min(figure.values), "most": max(figure.values)}
    return asdict(figure) | spread | {"met": figure.met if figure.verdict else None}


def write_json(path: Path, sections: Mapping[str, Sequence[Figure]], failures: Mapping[str, str]) -> None:
    """Writes each benchmark's figures, or why it failed, with the hardware, the versions and the commit."""
    benchmarks = {name: [_entry(figure) for figure in figures] for name, figures in sections.items()}
    document = _setting() | {"benchmarks": benchmarks, "failures": dict(failures)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")
