"""`margay load` against margay itself, beside sockperf, and against sockperf's server."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from commands import FRAMINGS, PATIENT, Datagrams, counts, finished, load, runs_of, started
from rig import config, sockperf
from rig.errors import require_tool
from rig.process import PATIENCE_S, Process


def service(name, port, framing, kernel="echo", **keys):
    return config.service(name, port, framing, kernel, timeout="60s", **keys)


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


def test_it_agrees_with_sockperf_on_the_quickest_round_trip(site):
    """A busy machine only adds to a time, so the two least times close in on the truth as runs are added."""
    busy = service("busy", 9000, "sockperf", "busy_wait", args={"microseconds": 30_000})
    site.serve(busy)
    ours, theirs = [], []
    replies, deadline = 0, time.monotonic() + PATIENCE_S
    while not ours or min(ours) != pytest.approx(min(theirs), rel=0.2):
        assert time.monotonic() < deadline, (ours, theirs)
        with sockperf.Client("ping-pong", 9000, seconds=2) as peer:
            traffic = "--rate", 10, "--arrivals", "fixed", "--count", 14, "--size", 50
            run = load("--config", site.config, "busy", *traffic, *PATIENT)
            replies += run["ok"] + peer.report().sent
        ours.append(run["latency_us"]["min"])
        theirs.append(float(re.search(r"<MIN> observation =\s*([\d.]+)", peer.log)[1]))
    assert min(ours) >= 30_000
    site.expect(replies=replies)


def test_a_stall_shows_in_the_tail_with_the_queue_behind_it(site):
    """A closed loop would have one slow request of 500, and so a clean 90th and 99th percentile."""
    site.serve(service("echo", 9000, "margay"))
    traffic = "--rate", 250, "--arrivals", "fixed", "--count", 500, "--expect-echo"
    site.host.freeze()
    sent = Datagrams("Out")
    with started("load", "--config", site.config, "echo", *traffic, *PATIENT, "--json") as child:
        sent.wait_for(110)
        site.host.thaw()
        (run,) = runs_of(finished(child))
    # At least 110 requests, due 4 ms apart, waited for the last of them.
    latency = run["latency_us"]
    assert counts(run) == {"ok": 500}
    assert latency["max"] >= 430_000
    assert latency["p99"] >= 410_000
    assert latency["p90"] >= 230_000
    site.expect(replies=500)


def test_a_stall_of_the_generator_is_counted_from_when_requests_were_due(site):
    site.serve(service("echo", 9000, "margay"))
    traffic = "--rate", 250, "--arrivals", "fixed", "--duration", "1h"
    answered = Datagrams("In")
    with started("load", "--config", site.config, "echo", *traffic, *PATIENT, "--json") as child:
        answered.wait_for(5)
        child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        sent = Datagrams("Out")
        time.sleep(0.3)
        child.send_signal(signal.SIGCONT)
        sent.wait_for(75)
        child.send_signal(signal.SIGINT)
        result = finished(child)
    (run,) = runs_of(result)
    assert counts(run) == {"ok": run["sent"]}
    assert run["latency_us"]["p99"] >= run["send_lag_us"]["p99"] >= 150_000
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
