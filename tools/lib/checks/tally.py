"""Counts the test cases of one or more `meson test` runs.

The XML reports give the cases. Meson's log gives what a report cannot: a test program that crashed, ran out
of time, or was failed by a sanitizer after its last case had passed.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

REPORT_NAME = re.compile(r"[^/:=]+\.xml$")


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Case:
    name: str
    outcome: Outcome
    reason: str = ""


def reason_of(element: ElementTree.Element) -> str:
    lines = (element.get("message") or element.text or "").strip().splitlines()
    # GoogleTest starts with a line that holds only the source position.
    told = [line for line in lines if line.strip() and not re.fullmatch(r".*:\d+", line)]
    return told[0].strip() if told else "no reason given"


def read_case(element: ElementTree.Element, build: Path) -> Case:
    name = f"{build}: {element.get('classname')}.{element.get('name')}"
    for tag, outcome in (
        ("failure", Outcome.FAILED),
        ("error", Outcome.FAILED),
        ("skipped", Outcome.SKIPPED),
    ):
        if (detail := element.find(tag)) is not None:
            return Case(name, outcome, reason_of(detail))
    if element.get("status") == "notrun":
        return Case(name, Outcome.SKIPPED, "disabled")
    return Case(name, Outcome.PASSED)


def read_report(report: Path, build: Path) -> list[Case]:
    try:
        return [read_case(element, build) for element in ElementTree.parse(report).iter("testcase")]
    except ElementTree.ParseError as error:
        return [Case(str(report), Outcome.FAILED, f"unreadable report: {error}")]


def any_with(outcome: Outcome, cases: list[Case]) -> bool:
    return any(case.outcome is outcome for case in cases)


def unreported(test: dict[str, Any], reports: dict[str, list[Case]], build: Path) -> Iterator[Case]:
    """What Meson knows about one of its tests that the test's own report does not say."""
    name = f"{build}: {test['name']}"
    words = [*test["command"], *test["env"].values()]
    named = {match.group() for word in words if (match := REPORT_NAME.search(word))}
    cases = [case for report in named for case in reports.get(report, [])]
    if test["result"] == "SKIP":
        if not any_with(Outcome.SKIPPED, cases):
            said = test["stdout"].strip().splitlines()
            yield Case(name, Outcome.SKIPPED, said[-1] if said else "no reason given")
    elif test["result"] not in ("OK", "EXPECTEDFAIL"):
        if not any_with(Outcome.FAILED, cases):
            yield Case(name, Outcome.FAILED, f"{test['result']}, exit status {test['returncode']}")
    elif named and not cases:
        yield Case(name, Outcome.FAILED, "it reported no test case")


def read_run(build: Path, meson_status: int) -> list[Case]:
    reports = {path.name: read_report(path, build) for path in sorted(build.glob("test-results/*.xml"))}
    cases = [case for report in reports.values() for case in report]
    for log in build.glob("meson-logs/testlog*.json"):  # A --wrapper adds its name to the log's.
        for line in log.read_text().splitlines():
            cases += unreported(json.loads(line), reports, build)
    if meson_status != 0 and not any_with(Outcome.FAILED, cases):
        cases.append(Case(f"{build}: meson test", Outcome.FAILED, f"exit status {meson_status}"))
    if not cases:
        cases.append(Case(f"{build}: meson test", Outcome.FAILED, "no test ran"))
    return cases


def print_summary(cases: list[Case]) -> None:
    skips: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if case.outcome is Outcome.SKIPPED:
            skips[case.reason].append(case.name)
    for reason, names in skips.items():
        print(f"Skipped: {reason}", *names, sep="\n  ")
    for case in cases:
        if case.outcome is Outcome.FAILED:
            print(f"Failed: {case.name}\n  {case.reason}")
    counts = Counter(case.outcome for case in cases)
    print(", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", nargs=2, action="append", default=[], metavar=("BUILD", "MESON_STATUS"))
    parser.add_argument("--failed-step", action="append", default=[], metavar="TITLE")
    parser.add_argument("--skipped-step", nargs=2, action="append", default=[], metavar=("TITLE", "REASON"))
    arguments = parser.parse_args()

    cases = [Case(title, Outcome.FAILED, "see this step's output above") for title in arguments.failed_step]
    cases += [Case(title, Outcome.SKIPPED, reason) for title, reason in arguments.skipped_step]
    for build, status in arguments.run:
        cases += read_run(Path(build), int(status))
    print_summary(cases)
    return 1 if any_with(Outcome.FAILED, cases) else 0


if __name__ == "__main__":
    sys.exit(main())
