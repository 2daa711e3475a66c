"""Runs over sockets give a figure only if the replies are right and nothing stalls."""

import itertools
import socket
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from bench import idle, ping_pong, round_trip, socket_rate, sockets
from bench.serving import FIRST_PORT
from rig import wire
from rig.errors import RigError

LOOPBACK = "127.0.0.1"


@contextmanager
def faulty_echo(fault):
    """Answers its tenth request with whatever `fault` makes of it."""

    def serve():
        for number in itertools.count(1):
            body, client = server.recvfrom(2048)
            if not body:
                return
            for reply in fault(body) if number == 10 else [body]:
                server.sendto(reply, client)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        server.bind((LOOPBACK, FIRST_PORT))
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            server.sendto(b"", (LOOPBACK, FIRST_PORT))
            thread.join()


FAULTS = {
    "changed": lambda body: [body[:-1] + bytes([body[-1] ^ 1])],
    "short": lambda body: [body[:-1]],
    "long": lambda body: [body + b"!"],
    "repeated": lambda body: [body, body],
    "lost": lambda _: [],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_generator_fails_on_one_bad_reply(plan, fault):
    with faulty_echo(FAULTS[fault]), pytest.raises(RigError, match="a reply is wrong"):
        socket_rate.generate(plan, 64, LOOPBACK)


def test_generator_fails_on_silence(plan):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind((LOOPBACK, FIRST_PORT))
        with pytest.raises(RigError, match="stalled"):
            socket_rate.generate(replace(plan, stall_s=0.05), 64, LOOPBACK)


def test_margay_and_the_socket_server_both_satisfy_the_generator(plan):
    for load in socket_rate.load_margay(plan, 798), socket_rate.load_peer(plan, 798, "block"):
        assert load.replies >= 128 and load.waited <= load.seconds


def test_idle_gives_a_share_for_each_program(plan):
    figures = idle.measure(plan)
    assert [(figure.name, len(figure.values)) for figure in figures] == [("margay-nf", 1), ("margay-host", 1)]


def test_round_trip_through_margay_gives_times(plan):
    place = round_trip.placements(plan.cpus)["client, lcore, worker"]
    trips = round_trip.through_margay(replace(plan, seconds=1), place)
    assert 0 < trips.median_us <= trips.p99_us and trips.switches_a_trip > 0


# Answers sockperf for a while, and then no more.
TIRING_SERVER = f"""
import socket, sys, time
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("{wire.DPU_ADDRESS}", {FIRST_PORT}))
print("is ready", flush=True)
end = None
while end is None or time.monotonic() < end:
    body, client = server.recvfrom(2048)
    if body[9] & 2:
        end = end or time.monotonic() + 0.6
        server.sendto(body[:9] + bytes([body[9] & ~1]) + body[10:], client)
time.sleep(60)
"""


def test_ping_pong_that_stops_half_way_gives_no_times(plan):
    plan = replace(plan, seconds=1, stall_s=0.1)
    with (
        sockets.server([sys.executable, "-c", TIRING_SERVER], plan.cpus.lcore) as server,
        pytest.raises(RigError, match=r"stalled|measured no replies"),
    ):
        ping_pong.run(plan, plan.cpus.other, False, server)
