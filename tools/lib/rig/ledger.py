"""Reads the counters that margay-nf logs at exit, in Prometheus's text form."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from .errors import RigError

_SAMPLE = re.compile(r"\bmargay_(\w+)(?:\{(.*)\})? (\d+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
_OUTCOMES = ("replies_total", "one_way_total", "dropped_total", "in_flight")


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: int
    line: str


@dataclass(frozen=True, repr=False)
class Ledger:
    """Names go without their `margay_` prefix. Keyword arguments select by label."""

    samples: tuple[Sample, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        samples = tuple(
            Sample(found[1], dict(_LABEL.findall(found[2] or "")), int(found[3]), found[0])
            for found in _SAMPLE.finditer(text)
        )
        if not any(sample.name == "requests_total" for sample in samples):
            raise RigError(f"there is no ledger in:\n{text}")
        return cls(samples)

    def __repr__(self) -> str:
        return "\n".join(sample.line for sample in self.samples)

    def _select(self, name: str, labels: dict[str, str]) -> list[Sample]:
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def total(self, name: str, **labels: str) -> int:
        return sum(sample.value for sample in self._select(name, labels))

    def by(self, name: str, label: str, **labels: str) -> dict[str, int]:
        """Totals for each value of one label: `by("dropped_total", "reason")`."""
        totals: Counter[str] = Counter()
        for sample in self._select(name, labels):
            totals[sample.labels[label]] += sample.value
        return dict(sorted(totals.items()))

    def check_balance(self) -> None:
        """Every request must have come through one group, and be in exactly one place."""
        outcomes = [self.by(outcome, "service") for outcome in _OUTCOMES]
        for service, requests in self.by("requests_total", "service").items():
            if requests != sum(outcome.get(service, 0) for outcome in outcomes):
                raise RigError(f"the ledger of {service} does not balance:\n{self}")
        if self.total("group_requests_total") != self.total("requests_total"):
            raise RigError(f"the groups' requests do not add up to the services':\n{self}")
