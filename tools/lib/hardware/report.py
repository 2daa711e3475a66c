"""What was tried, and all that it printed, as Markdown."""

from collections import Counter
from typing import Literal

Result = Literal["pass", "FAIL", "skip"]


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
        print(self._verdicts[-1])

    @property
    def tally(self) -> str:
        return f"{self.counts['pass']} passed, {self.counts['FAIL']} failed, {self.counts['skip']} skipped"

    def text(self) -> str:
        return "\n".join(
            ["# margay's hardware check\n\n````", *self._verdicts, self.tally, "````\n", *self._details]
        )
