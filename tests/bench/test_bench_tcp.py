"""Runs over TCP give a figure only if the replies are right and nothing stalls."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from bench import round_trip, sockets, tcp_idle, tcp_load, tcp_rate
from bench.serving import FIRST_PORT
from bench.socket_rate import Load
from bench.tcp_load import LOOPBACK, Shape
from rig.client import Flags, Kind, Message, Status, reply, sockperf_message
from rig.errors import RigError
from rig.process import PATIENCE_S, Process

SMALL, LARGE = Shape(3, 5), tcp_rate.LARGE


def framed(message):
    return len(bytes(message)).to_bytes(4, "big") + bytes(message)


@contextmanager
def answering_in_pairs(answer):
    """Serves one connection. `answer` gives the messages that follow each two requests."""

    def serve():
        with suppress(ConnectionError), listener.accept()[0] as client, client.makefile("rb") as stream:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while all(pair := [stream.read(int.from_bytes(stream.read(4), "big")) for _ in range(2)]):
                client.sendall(b"".join(map(framed, answer(*pair))))

    with socket.create_server((LOOPBACK, FIRST_PORT)) as listener:
        listener.settimeout(PATIENCE_S)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            thread.join()


def echoed(request):
    return Message.parse(request)._replace(kind=Kind.REPLY)


FAULTS = {
    "changed": ("raw", lambda a, b: [a, b[:-1] + bytes([b[-1] ^ 1])]),
    "short": ("raw", lambda a, b: [a, b[:-1]]),
    "out of turn": ("raw", lambda a, b: [b, a]),
    "repeated": ("margay", lambda a, _: [echoed(a), echoed(a)]),
    "another's body": ("margay", lambda a, b: [echoed(a)._replace(body=echoed(b).body)]),
    "refused": ("margay", lambda a, _: [reply(echoed(a).id, status=Status.BUSY)]),
}


@pytest.mark.parametrize("size", [64, 300_000])
@pytest.mark.parametrize("fault", FAULTS)
def test_generator_fails_on_a_bad_reply(plan, fault, size):
    protocol, answer = FAULTS[fault]
    with answering_in_pairs(answer), pytest.raises(RigError, match="a reply is wrong"):
        tcp_load.generate(plan, Shape(1, 2, size), protocol)


def test_generator_takes_margay_replies_in_any_order(plan):
    with answering_in_pairs(lambda a, b: [echoed(b), echoed(a)]):
        assert tcp_load.generate(replace(plan, seconds=0.02), Shape(1, 2), "margay").replies >= 2


def test_generator_fails_on_silence(plan):
    with socket.create_server((LOOPBACK, FIRST_PORT)), pytest.raises(RigError, match="stalled"):
        tcp_load.generate(replace(plan, stall_s=0.05), SMALL, "raw")


@pytest.mark.parametrize("shape", [SMALL, LARGE], ids=str)
@pytest.mark.parametrize("server", tcp_rate.SERVERS)
def test_each_server_satisfies_the_generator(plan, server, shape):
    load = tcp_rate.SERVERS[server](replace(plan, seconds=0.05), shape)
    assert load.replies >= shape.connections * shape.depth and load.waited <= load.seconds


def test_the_ratio_is_to_the_better_peer():
    loads = {name: [Load(replies, 2, 0)] for name, replies in {"margay": 40, "slow": 10, "fast": 100}.items()}
    figures = tcp_rate.figures_of(loads, LARGE, ["slow", "fast"], 0.5)
    assert (figures[0].label, figures[0].values) == (f"margay, {LARGE} (MiB/s)", [20])
    assert [(each.values, each.met) for each in figures if each.verdict] == [([0.4], False)]


def test_the_plain_server_answers_only_the_sockperf_messages_that_ask(plan):
    flags = [Flags.CLIENT | Flags.WARM_UP, Flags.CLIENT | Flags.PONG, Flags.CLIENT, Flags.CLIENT | Flags.PONG]
    stream = b"".join(sockperf_message(number, each, b"body") for number, each in enumerate(flags))
    options = "--tcp", "--sockperf", "--wait=yield", f"--hop-cpu={plan.cpus.other}", "--hop-wait=yield"
    with Process(sockets.peer("echo", *options, address=LOOPBACK)) as server:
        server.wait_for(sockets.READY)
        with socket.create_connection((LOOPBACK, FIRST_PORT), PATIENCE_S) as client:
            for number, piece in (1, stream[:-3]), (3, stream[-3:]):
                client.sendall(piece)
                assert client.recv(100) == sockperf_message(number, Flags.PONG, b"body")


def test_round_trip_through_margay_gives_times(plan):
    place = round_trip.placements(plan.cpus)["client, lcore, worker"]
    trips = round_trip.through_margay(replace(plan, seconds=1), place, round_trip.LINUX, tcp=True)
    assert 0 < trips.median_us <= trips.p99_us


def test_idle_connections_are_called_before_and_after_the_busy_one(plan, monkeypatch):
    monkeypatch.setattr(tcp_idle, "IDLE", 300)
    figures = tcp_idle.measure(replace(plan, seconds=0.05))
    assert [each.unit for each in figures if each.verdict] == ["ratio", "ratio", "KiB a connection"]
    assert all(each.median > 0 for each in figures if each.unit != "KiB a connection")
