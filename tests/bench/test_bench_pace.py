"""The benchmarks of deadlines and of a slow host see what they are meant to."""

from dataclasses import replace

import pytest

from bench import deadlines, slow_host
from rig.errors import RigError


def test_no_answer_counts_that_came_after_the_clients_patience(plan, monkeypatch):
    monkeypatch.setattr(deadlines, "PATIENCE_S", 0.004)  # Less than the kernel takes.
    assert [figure.median for figure in deadlines.measure(plan)] == [0, 0]


def test_a_deadline_that_the_server_refuses_fails_the_run(plan, monkeypatch):
    monkeypatch.setattr(deadlines, "_DEADLINE_CODE", 0)
    with pytest.raises(RigError, match="a request got"):
        deadlines.measure(replace(plan, seconds=60))


def test_the_p99_includes_the_kernels_time(plan, monkeypatch):
    monkeypatch.setattr(slow_host, "MICROSECONDS", {"good": 300, "slow": 300})
    alone, both, _ratio = slow_host.measure(plan)
    assert min(alone.median, both.median) >= 300
