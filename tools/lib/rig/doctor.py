"""Runs `margay doctor` and reads its JSON."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import programs
from .errors import RigError
from .process import PATIENCE_S

CLI = "tools/margay"


@dataclass(frozen=True)
class Finding:
    role: str
    host: str | None
    check: str
    status: str
    found: str
    remedy: str | None


@dataclass(frozen=True)
class Report:
    findings: list[Finding]

    def __getitem__(self, check: str) -> Finding:
        """The one finding of that check."""
        (finding,) = (finding for finding in self.findings if finding.check == check)
        return finding

    @property
    def checks(self) -> list[str]:
        return [finding.check for finding in self.findings]

    @property
    def troubles(self) -> dict[str, str]:
        """The status of each check that did not pass."""
        return {finding.check: finding.status for finding in self.findings if finding.status != "pass"}


def run_cli(
    *arguments: str | Path, program: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    command = [program or programs.built(CLI), *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=env, timeout=PATIENCE_S
    )


def examine(*arguments: str | Path) -> Report:
    """Also checks what every report promises: a remedy for each trouble, and the worst status on top."""
    result = run_cli("doctor", *arguments, "--json")
    if not result.stdout or "Sanitizer" in result.stderr or "runtime error:" in result.stderr:
        raise RigError(f"margay doctor exited with status {result.returncode}:\n{result.stderr}")
    document = json.loads(result.stdout)
    findings = [Finding(**entry) for entry in document["checks"]]
    worst = max((finding.status for finding in findings), key=["pass", "warn", "fail"].index, default="pass")
    if (document["status"], result.returncode) != (worst, int(worst == "fail")):
        raise RigError(f"exit status {result.returncode} does not go with this report:\n{result.stdout}")
    if any(bool(finding.remedy) == (finding.status == "pass") for finding in findings):
        raise RigError(f"a remedy is missing or needless:\n{result.stdout}")
    return Report(findings)
