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


def test_a_light_request_that_never_reached_the_ledger_counts_as_lost():
    light = {"sent": 200, "ok": 197, "lost": 3}
    run = overload.Run(heavy={}, light=light, ledger=None, grown_mib=0, log_lines=0)
    assert run.light_lost == 3
