"""`margay load` sends what it is told to, and counts every way in which a server can misbehave."""

import math
import os
import random
import resource
import signal
import socket
import time
from collections import Counter

import pytest

from commands import (
    CLOSED,
    FRAMINGS,
    PATIENT,
    Datagrams,
    counts,
    echo,
    echoed,
    finished,
    load,
    margay,
    runs_of,
    silence,
    started,
)
from rig.client import Message, Status, reply

QUICK = ["--rate", "2k", "--arrivals", "fixed"]


@pytest.mark.parametrize("seed", range(3))
def test_a_seeded_mix_of_faults_is_counted_exactly(mock, seed):
    chance = random.Random(seed)
    expected = Counter()
    held = []

    def answer(number, request):
        right = Message.parse(echoed("margay", request))
        if number == 149:  # Last of all, so that the run cannot end with a datagram on its way.
            expected["ok"] += 1
            return [*chance.sample(held, len(held)), right]
        datagrams, outcomes = chance.choice(
            [
                ([right], ["ok"]),
                ([right, right], ["ok", "duplicates"]),
                ([right._replace(body=right.body[:-1])], ["wrong"]),
                ([right._replace(body=right.body[::-1]), right], ["wrong", "duplicates"]),
                ([reply(right.id, status=Status.BUSY)], ["busy"]),
                ([reply(right.id, status=99)], ["status_99"]),
                ([right._replace(id=right.id + 1000), right], ["strays", "ok"]),
                ([right._replace(id=right.id - 1000), right], ["strays", "ok"]),
                ([request, b"", right], ["strays", "strays", "ok"]),
            ]
        )
        expected.update(outcomes)
        if chance.random() < 0.2:
            held.append(datagrams[-1])
            return datagrams[:-1]
        return datagrams

    run = load(*mock(answer).target(), *QUICK, "--count", 150, "--expect-echo", *PATIENT)
    assert counts(run) == expected
    assert run["latency_us"]["count"] == expected["ok"]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_silence_is_loss_and_has_no_latency(mock, framing):
    run = load(*mock(silence).target(framing), *QUICK, "--count", 20, "--timeout", "10ms")
    assert (counts(run), run["latency_us"]) == ({"lost": 20}, None)


def test_a_reply_after_the_timeout_is_late_and_is_timed(mock):
    server = mock(silence)
    schedule = "--rate", 20, "--arrivals", "fixed", "--duration", "1h"
    with started("load", *server.target(), *schedule, "--timeout", "1ms", "--json") as child:
        server.wait_for(1)
        time.sleep(0.4)
        server.send(echoed("margay", server.requests[0]), server.senders[0])
        server.wait_for(len(server.requests) + 3)
        child.send_signal(signal.SIGINT)
        (run,) = runs_of(finished(child))
    assert counts(run) == {"late": 1, "lost": run["sent"] - 1}
    assert run["latency_us"]["min"] >= 400_000


def test_replies_before_a_stall_are_not_charged_for_it(site, mock):
    """The stall lasts twice as long as all that came before it, however slow the machine."""
    server = mock(lambda number, request: [echoed("margay", request)] * (number < 160))
    began, read = time.monotonic(), Datagrams("In")
    with started("load", *server.target(), *QUICK, "--count", 200, *PATIENT, "--json") as child:
        server.wait_for(200)
        read.wait_for(200 + 160)  # By the server, and by the generator.
        before_us = (time.monotonic() - began) * 1e6
        time.sleep(2 * before_us / 1e6)
        for request in server.requests[160:]:
            server.send(echoed("margay", request), server.senders[0])
        (run,) = runs_of(finished(child))
    assert counts(run) == {"ok": 200}
    assert run["latency_us"]["p50"] < before_us < run["latency_us"]["p90"] / 1.99


def test_a_reply_to_another_flow_is_a_stray(mock):
    misled = []

    def answer(_, request):
        if not misled and server.senders[-1] != server.senders[0]:
            server.send(echoed("margay", request), server.senders[0])
            misled.append(len(server.senders))
        return [echoed("margay", request)]

    server = mock(answer)
    schedule = "--rate", 50, "--duration", "1h", "--flows", 2
    with started("load", *server.target(), *schedule, *PATIENT, "--json") as child:
        # A later reply on the first flow keeps the run going until the stray has been read.
        while not misled or server.senders[0] not in server.senders[misled[0] :]:
            server.wait_for(len(server.requests) + 1)
        child.send_signal(signal.SIGINT)
        (run,) = runs_of(finished(child))
    assert counts(run) == {"ok": run["sent"], "strays": 1}


def test_checked_raw_replies_are_matched_by_their_bodies(mock):
    def answer(number, request):
        if number == 0:
            return [b"nobody's"]
        if number == 1:
            return [request, request]
        return server.requests[:1:-1] if number == 49 else []

    server = mock(answer)
    run = load(*server.target("raw"), *QUICK, "--count", 50, "--expect-echo", *PATIENT)
    assert counts(run) == {"ok": 49, "wrong": 1, "strays": 1}


def test_unchecked_raw_replies_go_to_the_oldest_request(mock):
    server = mock(lambda number, _: [b"a", b"b"] * (number == 1))
    run = load(*server.target("raw"), "--rate", 10, "--arrivals", "fixed", "--count", 2, *PATIENT)
    assert counts(run) == {"ok": 2}
    assert run["latency_us"]["max"] >= 100_000


@pytest.mark.parametrize("framing", ["raw", "margay"])
def test_files_and_records_go_in_turn_and_are_checked_in_step(mock, tmp_path, framing):
    for name, content in {"a": b"aabbcc", "b c": b"dd", "right": b"ABCD", "wrong": b"ABC?"}.items():
        (tmp_path / name).write_bytes(content)
    header = 16 if framing == "margay" else 0
    server = mock(lambda _, request: [echoed(framing, request)[:header] + request[-1:].upper()])
    common = *server.target(framing), *QUICK, *PATIENT, "--count", 8, "--file", "a", "b c"
    records = *common, "--record-size", 2, "--expect-record-size", 1, "--expect"

    assert counts(load(*records, "right", cwd=tmp_path)) == {"ok": 8}
    assert [request[header:] for request in server.requests] == [b"aa", b"bb", b"cc", b"dd"] * 2
    assert counts(load(*records, "wrong", cwd=tmp_path)) == {"ok": 6, "wrong": 2}
    assert counts(load(*common, "--expect", "-", given=b"C", cwd=tmp_path)) == {"ok": 4, "wrong": 4}
    assert [request[header:] for request in server.requests[16:]] == [b"aabbcc", b"dd"] * 4


def test_flows_are_source_ports_and_the_soft_file_limit_is_raised(mock):
    server = mock(echo())
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    arguments = *server.target(), "--rate", 100, "--count", 40, "--flows", 20, *PATIENT

    def limited(*limits):
        return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}

    assert counts(load(*arguments, **limited(16, hard))) == {"ok": 40}
    assert 10 <= len(set(server.senders)) <= 20  # Requests that are due together share a flow.
    refused = margay("load", *arguments, **limited(16, 16))
    assert refused.returncode == 1
    assert "ulimit -Hn" in refused.stderr


def test_a_seed_repeats_the_bodies(mock):
    server = mock(echo())
    for seed in 1, 1, 2:
        load(*server.target(), *QUICK, "--count", 3, "--size", 9, "--seed", seed, *PATIENT)
    bodies = [request[16:] for request in server.requests]
    assert bodies[:3] == bodies[3:6]
    assert (len(set(bodies)), set(map(len, bodies))) == (6, {9})


def test_poisson_gaps_are_seeded_and_exponential_and_fixed_ones_are_not(mock):
    target = mock(silence).target()

    def first_gap(*options):
        """In mean gaps: when the only request was sent, less its lag."""
        run = load(*target, "--one-way", "--rate", "10k", "--count", 1, *options)
        return round((1e6 / run["sent_rate"] - run["send_lag_us"]["max"]) / 100, 4)

    gaps = [first_gap("--seed", seed) for seed in range(40)]
    assert first_gap("--seed", 7) == gaps[7]
    assert first_gap("--arrivals", "fixed") == 1
    # Kolmogorov and Smirnov's test, at the 1% level.
    assert max(abs(1 - math.exp(-gap) - (n + 0.5) / 40) for n, gap in enumerate(sorted(gaps))) < 0.24


def test_percentiles_are_those_of_the_due_times(mock):
    """All replies wait for the last request, so latencies are a constant plus 0, 2, ... 198 ms."""

    def answer(number, _):
        return [echoed("margay", request) for request in server.requests] if number == 109 else []

    server = mock(answer)
    schedule = "--rate", 500, "--arrivals", "fixed", "--warm-up", "20ms", "--count", 100
    run = load(*server.target(), *schedule, *PATIENT)
    latency = run["latency_us"]
    assert (counts(run), latency["count"]) == ({"ok": 110}, 100)
    slack = (run["seconds"] - 0.22) * 1e6  # No reply came later than this after the last was due.
    for name, least in {"min": 0, "p50": 98, "mean": 99, "p90": 178, "p99": 196, "max": 198}.items():
        assert least * 996 <= latency[name] <= (least * 1000 + slack) * 1.004, name


def test_a_rate_out_of_reach_is_blamed_on_the_generator():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unread:
        unread.bind(("127.0.0.1", 0))
        target = "{}:{}".format(*unread.getsockname()), "--framing", "raw", "--one-way"
        result = margay("load", *target, "--rate", "100M", "--duration", "100ms", "--json")
    (run,) = runs_of(result)
    assert (result.returncode, run["kept_rate"], run["sent"] + run["unsent"]) == (3, False, 10_000_000)
    assert run["unsent"] > 0
    assert "could not keep the rate" in result.stderr


def test_replies_that_overflow_its_own_socket_are_blamed_on_the_generator(mock):
    server = mock(silence)
    options = "--count", 50, "--receive-buffer", "4KiB", "--timeout", "1s", "--json"
    with started("load", *server.target(), *QUICK, *options) as child:
        server.wait_for(50)
        child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for request in server.requests:
            server.send(echoed("margay", request), server.senders[0])
        child.send_signal(signal.SIGCONT)
        result = finished(child)
    (run,) = runs_of(result)
    assert run["lost"] == run["socket_drops"] > 0
    assert f"own sockets dropped {run['lost']} replies" in result.stderr


def test_a_closed_port_is_named(site):
    result = margay(
        "load", CLOSED, "--framing", "margay", *QUICK, "--count", 20, "--timeout", "10ms", "--json"
    )
    assert counts(*runs_of(result)) == {"lost": 20}
    assert f"nothing listened on {CLOSED}" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_signal_ends_the_sweep_and_reports(mock, stop):
    server = mock(echo())
    with started(
        "load", *server.target(), "--rate", "200,300", "--duration", "1h", *PATIENT, "--json"
    ) as child:
        server.wait_for(5)
        child.send_signal(stop)
        (run,) = runs_of(finished(child))
    assert (counts(run), run["interrupted"], run["unsent"]) == ({"ok": len(server.requests)}, True, 0)


def test_a_second_signal_ends_the_wait(mock):
    server = mock(silence)
    with started("load", *server.target(), "--rate", 200, "--timeout", "1h", "--json") as child:
        server.wait_for(5)
        child.send_signal(signal.SIGINT)
        child.send_signal(signal.SIGTERM)
        (run,) = runs_of(finished(child))
    assert counts(run) == {"pending": run["sent"]}
