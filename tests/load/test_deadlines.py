"""Deadlines and timing in the libraries and the commands."""

import asyncio
import random
import re
import time

import margay as library
import pytest

from commands import PATIENT, counts, echo, load, margay, silence
from rig.client import Message, reply
from streams import serve_on_loopback, service
from support.c_client import CallError, CClient

WORK_US = 2000
SLOW = service("slow", 7000, kernel="busy_wait", args={"microseconds": WORK_US})
TARGETS = {"udp": "127.0.0.1:7000", "tcp": "tcp://127.0.0.1:7000"}
FEW = "--rate", "1k", "--count", 10, *PATIENT
DEADLINE_PASSED = 8


def timed(request, queued, at_host):
    codes = (queued << 12 | at_host).to_bytes(3, "big")
    return reply(Message.parse(request).id)._replace(reserved=codes)


def test_python_and_c_write_and_read_the_same_time_codes(mock):
    chance = random.Random(1)
    edges = [2**power + step for power in range(1, 41) for step in (-1, 0, 1)]
    deadlines = edges + [int(2 ** chance.uniform(0, 40)) for _ in range(200)]
    codes = [(chance.randint(1, 4095), chance.randint(1, 4095)) for _ in deadlines]
    server = mock(lambda number, request: [timed(request, *codes[number // 2])])
    with CClient(server.address) as in_c, library.Client("127.0.0.1", server.port, timeout=60) as in_python:
        in_c.set_timing(True)
        for deadline_us in deadlines:
            in_c.set_deadline_us(deadline_us)
            result, answer = in_c.result_of(b""), in_python.timed_call(b"", deadline=deadline_us / 1e6)
            assert server.requests[-2][:8] == server.requests[-1][:8], deadline_us
            assert (result.queued_us / 1e6, result.at_host_us / 1e6) == (answer.queued, answer.at_host)
    assert len({request[:8] for request in server.requests}) > 200


def test_the_c_client_sets_a_flag_only_while_asked_to(mock):
    server = mock(echo())
    with CClient(server.address) as client:
        client.call(b"")
        with pytest.raises(CallError, match=r"^invalid: .*deadline of 0"):
            client.set_deadline_us(0)
        client.set_deadline_us(1000)
        client.set_timing(True)
        client.send(b"")
        client.call(b"")
        client.set_deadline_us(-1)
        client.call(b"")
        client.set_timing(False)
        assert client.result_of(b"")[-2:] == (-1, -1)
    options = [request[4:8].hex() for request in server.requests]
    assert options == ["00000000", "010200fa", "010600fa", "00040000", "00000000"]


def test_every_client_learns_where_its_time_went(site):
    async def timed_by_asyncio(transport):
        async with library.AsyncClient("127.0.0.1", 7000, transport=transport, timeout=60) as client:
            return await client.timed_call(b"", deadline=60)

    serve_on_loopback(site, SLOW)
    for transport, target in TARGETS.items():
        with library.Client("127.0.0.1", 7000, transport=transport, timeout=60, deadline=60) as client:
            for answer in client.timed_call(b""), asyncio.run(timed_by_asyncio(transport)):
                assert answer.queued > 0
                assert answer.at_host >= 1980e-6

        with CClient(target) as client:
            client.set_timing(True)
            client.submit(b"", tag=1)
            client.set_timing(False)
            result = client.poll()
            assert result.queued_us > 0
            assert result.at_host_us >= 1980

        called = margay("call", target, "", "--timing", "--deadline", "60s", *PATIENT)
        assert (called.returncode, called.stdout) == (0, b"")
        assert re.fullmatch(r"took .+s: .+s queued, .+s at the host, .+s elsewhere\n", called.stderr)

        run = load(target, *FEW, "--timing", "--deadline", "60s")
        assert (counts(run), run["in_time"], run["in_time_rate"]) == ({"ok": 10}, 10, run["reply_rate"])
        assert run["queued_us"]["count"] == run["at_host_us"]["count"] == 10
    site.expect(replies=2 * 14)


def test_a_wait_for_a_frozen_host_is_in_the_times(site):
    serve_on_loopback(site, SLOW)
    other = site.client(SLOW, "127.0.0.1")
    site.host.freeze()
    with CClient(TARGETS["udp"]) as client:
        client.set_timing(True)
        client.submit(b"", tag=1)
        other.catch_up()
        time.sleep(0.02)
        # The second is taken in by a pass of the loop that began after the sleep.
        other.catch_up()
        other.catch_up()
        site.host.thaw()
        result = client.poll()
    assert result.queued_us + result.at_host_us >= 20_000 * 0.99
    site.expect(replies=1, bad_request=3)


def test_every_client_learns_that_its_deadline_passed(site):
    serve_on_loopback(site, SLOW)
    blocker = site.client(SLOW, "127.0.0.1")
    assert blocker.call(Message(1)) == reply(1)
    site.host.freeze()
    blocker.send(Message(2))
    blocker.catch_up()
    for transport, target in TARGETS.items():
        python = library.Client("127.0.0.1", 7000, transport=transport, timeout=60)
        with python, pytest.raises(library.DeadlinePassed):
            python.call(b"", deadline=100e-6)
        with CClient(target) as client:
            client.set_deadline_us(100)
            with pytest.raises(CallError, match=r"^deadline_passed: .*no worker could"):
                client.call(b"")
        called = margay("call", target, "", "--deadline", "100us", *PATIENT)
        assert called.returncode == 1
        assert "deadline_passed: no worker could" in called.stderr
        run = load(target, *FEW, "--deadline", "100us")
        assert (counts(run), run["in_time"]) == ({"deadline_passed": 10}, 0)
    site.host.thaw()
    assert blocker.receive_message() == reply(2)
    site.expect(replies=2, bad_request=1, deadline_passed=2 * 13)


def test_load_judges_a_deadline_by_its_own_clock(mock):
    # No round trip through Python takes a microsecond.
    server = mock(echo())
    run = load(*server.target(), *FEW, "--deadline", "1us")
    assert (counts(run), run["in_time"], run["in_time_rate"]) == ({"ok": 10}, 0, 0)
    run = load(*server.target(), *FEW)
    assert (run["in_time"], run["queued_us"], server.requests[-1][4:8]) == (None, None, bytes(4))


def test_the_table_shows_the_parts_and_what_came_in_time(mock):
    def answer(number, request):
        return [timed(request, 7, 20) if number else reply(Message.parse(request).id, status=DEADLINE_PASSED)]

    result = margay("load", *mock(answer).target(), *FEW, "--timing", "--deadline", "60s")
    title, _, _, *rows = (" ".join(line.split()) for line in result.stdout.decode().splitlines())
    assert title.endswith("1 flow, deadline 60.0 s")
    assert rows[:2] == ["queued" + " 7.00 us" * 5, "at host" + " 20.0 us" * 5]
    assert rows[2].startswith("elsewhere ")
    assert re.fullmatch(r"9 in time \([\d.]+ a second\), 0 answered past the deadline", rows[3])
    assert rows[4:] == ["1 deadline_passed"]


def test_the_parts_add_up_to_the_latency(mock):
    run = load(*mock(lambda _, request: [timed(request, 1, 2)]).target(), *FEW, "--timing")
    assert (run["queued_us"]["max"], run["at_host_us"]["max"]) == (1, 2)
    assert run["elsewhere_us"]["mean"] == pytest.approx(run["latency_us"]["mean"] - 3, abs=0.01)


def test_times_that_were_not_asked_for_make_a_reply_malformed(mock):
    server = mock(lambda _, request: [timed(request, 7, 20), reply(Message.parse(request).id)])
    assert counts(load(*server.target(), *FEW)) == {"ok": 10, "strays": 10}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("call --deadline 5", "not a time"),
        ("call --deadline 0s", "--deadline"),
        ("call --deadline 1s --framing raw", "--deadline needs the margay framing"),
        ("call --timing --one-way", "none is awaited"),
        ("load --rate 1 --timing --framing sockperf", "--timing needs the margay framing"),
        ("load --rate 1 --deadline 2s", "raise --timeout from 1s"),
    ],
)
def test_bad_usage_exits_2_and_sends_nothing(mock, arguments, message):
    server = mock(silence)
    result = margay(*arguments.split(), server.address)
    assert (result.returncode, server.requests) == (2, [])
    assert message in result.stderr
