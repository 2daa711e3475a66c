"""Overload with real programs: what must hold on a machine of any speed."""

import time

from bench import overload


def test_the_excess_is_told_busy_and_the_light_service_loses_nothing(plan):
    began = time.monotonic()
    run = overload.offer(plan, 10, 2)
    reasons = run.ledger.by("dropped_total", "reason", service="heavy")

    assert run.heavy["ok"] > 0 and run.heavy["failed"]["busy"] > 0
    assert reasons.keys() <= {"busy", "timed_out"}
    assert run.ledger.total("dropped_total", service="light") == 0
    assert run.light["ok"] > 0
    assert run.log_lines <= len(reasons) * (time.monotonic() - began + 1)
