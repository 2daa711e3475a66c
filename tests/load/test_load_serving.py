"""`margay load` against margay itself, beside sockperf, and against sockperf's server."""

import signal
import time
from pathlib import Path

import pytest

from commands import FRAMINGS, PATIENT, counts, finished, load, runs_of, started
from rig import config, sockperf
from rig.errors import require_tool
from rig.process import PATIENCE_S, Process


def service(name, port, framing, kernel="echo", **keys):
    return config.service(name, port, framing, kernel, timeout="60s", **keys)


def wait_for_datagrams(direction, count):
    """Waits until this namespace's sockets have sent ("Out") or received ("In") that many more."""

    def so_far():
        lines = Path("/proc/net/snmp").read_text().splitlines()
        names, values = (line.split() for line in lines if line.startswith("Udp:"))
        return int(values[names.index(f"{direction}Datagrams")])

    goal, deadline = so_far() + count, time.monotonic() + PATIENCE_S
    while so_far() < goal:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_its_counts_are_the_ledgers(site, tmp_path):
    echoes = [service(name, 9000 + n, name) for n, name in enumerate(FRAMINGS)]
    echoes.append(service("lynx", 9003, "sockperf", header_bytes=16))
    sink = service("sink", 9004, "raw", reply=False)
    slow = service("slow", 9005, "margay", "busy_wait", args={"microseconds": 5000}, backlog=4, batch=1)
    site.serve(*echoes, sink, slow, service("lenet", 9006, "margay", "lenet"))
    (tmp_path / "image").write_bytes(bytes(784))
    (tmp_path / "short").write_bytes(bytes(783))

    def counted(name, *options):
        traffic = "--rate", "4k", "--count", 200, "--flows", 16
        return counts(load("--config", site.config, name, *traffic, *options, *PATIENT))

    assert counted("sink") == counted("margay", "--one-way") == {"one_way": 200}
    for echo in echoes:
        assert counted(echo["name"], "--size", 1400, "--expect-echo") == {"ok": 200}
    bodies = tmp_path / "image", tmp_path / "short"
    assert counted("lenet", "--file", *bodies) == {"ok": 100, "bad_request": 100}
    overload = counted("slow")
    assert overload.keys() == {"ok", "busy"}
    site.expect(replies=900 + overload["ok"], one_way=400, bad_request=100, busy=overload["busy"])


def test_it_agrees_with_sockperf_on_the_median(site):
    """Both run at once, so they share the machine's noise, and so gently that they seldom meet."""
    busy = service("busy", 9000, "sockperf", "busy_wait", args={"microseconds": 30_000})
    site.serve(busy)
    with sockperf.Client("ping-pong", 9000, "--mps=4", seconds=3) as peer:
        wait_for_datagrams("In", 1)
        traffic = "--rate", 5, "--arrivals", "fixed", "--count", 14, "--size", 50
        run = load("--config", site.config, "busy", *traffic, *PATIENT)
        report = peer.report()
    print("medians in us:", run["latency_us"]["p50"], report.percentiles_us[50])
    assert run["latency_us"]["min"] >= 30_000
    assert run["latency_us"]["p50"] == pytest.approx(report.percentiles_us[50], rel=0.3)
    site.expect(replies=run["ok"] + report.sent)


def test_a_stall_shows_in_the_tail_with_the_queue_behind_it(site):
    """A closed loop would have one slow request of 500, and so a clean 90th and 99th percentile."""
    site.serve(service("echo", 9000, "margay"))
    traffic = "--rate", 250, "--arrivals", "fixed", "--count", 500, "--expect-echo"
    with started("load", "--config", site.config, "echo", *traffic, *PATIENT, "--json") as child:
        wait_for_datagrams("In", 10)
        site.host.freeze()
        wait_for_datagrams("Out", 110)
        site.host.thaw()
        (run,) = runs_of(finished(child))
    # At least 110 requests, due 4 ms apart, waited for the last of them.
    latency = run["latency_us"]
    assert counts(run) == {"ok": 500}
    assert latency["max"] >= 430_000
    assert latency["p99"] >= 410_000
    assert latency["p90"] >= 230_000
    assert latency["p50"] < latency["p90"] / 2
    site.expect(replies=500)


def test_a_stall_of_the_generator_is_counted_from_when_requests_were_due(site):
    site.serve(service("echo", 9000, "margay"))
    traffic = "--rate", 250, "--arrivals", "fixed", "--count", 200
    with started("load", "--config", site.config, "echo", *traffic, *PATIENT, "--json") as child:
        wait_for_datagrams("In", 5)
        child.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        child.send_signal(signal.SIGCONT)
        result = finished(child)
    (run,) = runs_of(result)
    assert counts(run) == {"ok": 200}
    assert run["latency_us"]["p90"] >= run["send_lag_us"]["p90"] >= 150_000
    assert "this generator" in result.stderr


def test_sockperfs_server_answers_it(site):
    require_tool("sockperf", "sockperf")
    with Process(["sockperf", "server", "--ip", "127.0.0.1", "--port", "9000"]) as server:
        deadline = time.monotonic() + PATIENCE_S
        while f":{9000:04X} " not in Path("/proc/net/udp").read_text():
            assert time.monotonic() < deadline, server.log
            time.sleep(0.02)
        target = "127.0.0.1:9000", "--framing", "sockperf"
        run = load(*target, "--rate", "1k", "--count", 100, "--flows", 4, "--expect-echo", *PATIENT)
    assert counts(run) == {"ok": 100}
