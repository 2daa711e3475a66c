"""What was tried, and all that it printed, as Markdown."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

Result = Literal["pass", "FAIL", "skip"]

_TITLE = "# margay's hardware check\n"


def may_overwrite(file: Path) -> bool:
    """Not the config, its key, or anything else of the user's."""
    if not file.is_file():
        return True
    with file.open(errors="replace") as stream:
        return stream.read(len(_TITLE)) in ("", _TITLE)


def say(line: str) -> None:
    with suppress(OSError):  # The terminal may have hung up.
        print(line)


class Report:
    def __init__(self) -> None:
        self.counts: Counter[Result] = Counter()
        self._verdicts: list[str] = []
        self._details: list[str] = []

    def begin(self, title: str) -> None:
        self._details.append(f"## {title}\n")

    def quote(self, title: str, text: str, status: int | None = None) -> None:
        ending = f"\n(exit status {status})" if status else ""
        if text.strip() or status:
            self._details.append(f"````\n# {title}\n{text.rstrip()}{ending}\n````\n")

    def judge(self, result: Result, name: str, finding: str) -> None:
        self.counts[result] += 1
        self._verdicts.append(f"{result}  {name}: {finding}")
        say(self._verdicts[-1])

    @property
    def tally(self) -> str:
        return f"{self.counts['pass']} passed, {self.counts['FAIL']} failed, {self.counts['skip']} skipped"

    def text(self) -> str:
        return "\n".join([_TITLE, "````", *self._verdicts, self.tally, "````\n", *self._details])
