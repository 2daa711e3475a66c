"""Runs over sockets give a figure only if the replies are right and nothing stalls."""

import itertools
import socket
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from bench import idle, linux_rate, ping_pong, plots, round_trip, socket_rate, sockets, usage
from bench.figures import Figure
from bench.serving import FIRST_PORT
from rig import wire
from rig.errors import RigError
from rig.process import Process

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


each_generator = pytest.mark.parametrize(
    "shape", [[], ["--flows=4", "--window=32"]], ids=["plain", "loopback"]
)


@pytest.mark.parametrize("fault", FAULTS)
@each_generator
def test_generator_fails_on_one_bad_reply(plan, fault, shape):
    with faulty_echo(FAULTS[fault]), pytest.raises(RigError, match="a reply is wrong"):
        socket_rate.generate(plan, 64, LOOPBACK, shape)


@each_generator
def test_generator_fails_on_silence(plan, shape):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind((LOOPBACK, FIRST_PORT))
        with pytest.raises(RigError, match="stalled"):
            socket_rate.generate(replace(plan, stall_s=0.05), 64, LOOPBACK, shape)


def test_margay_and_the_socket_server_both_satisfy_the_generator(plan):
    for load in socket_rate.load_margay(plan, 798), socket_rate.load_peer(plan, 798, "block"):
        assert load.replies >= 128 and load.waited <= load.seconds


@pytest.mark.parametrize("label", ["256 flows", "4 flows"])
def test_the_linux_stack_and_the_socket_server_both_satisfy_the_generator(plan, label):
    shape, _ = linux_rate.LOADS[label]
    for load in linux_rate.load_margay(plan, shape), linux_rate.load_peer(plan, shape, "block"):
        assert load.replies >= 128 and load.waited <= load.seconds


class Clocks:
    """Stands in for time and for the CPU clocks. Each program uses a set share of each sleep."""

    def __init__(self, monkeypatch, shares, kill_host=False):
        self._shares, self._kill_host = shares, kill_host
        self._now = 1000.0
        monkeypatch.setattr(idle, "time", self)
        monkeypatch.setattr(idle, "usage", self)

    def monotonic(self):
        return self._now

    def sleep(self, seconds):
        self._now += seconds

    def cpu_seconds(self, program):
        if self._kill_host and program.name == "margay-host":
            program.kill()
        return self._now * self._shares[program.name]


def test_idle_gives_each_program_its_own_share_of_each_silence(plan, monkeypatch):
    Clocks(monkeypatch, {"margay-nf": 0.04, "margay-host": 0.06})
    figures = idle.measure(replace(plan, repeats=2))
    assert [(figure.name, figure.values, figure.met) for figure in figures] == [
        ("margay-nf", pytest.approx([4, 4]), True),
        ("margay-host", pytest.approx([6, 6]), False),
    ]


def test_idle_gives_no_share_for_a_program_that_no_longer_serves(plan, monkeypatch):
    Clocks(monkeypatch, {"margay-nf": 0, "margay-host": 0}, kill_host=True)
    with pytest.raises(RigError, match="a wrong or repeated reply"):
        idle.measure(plan)


# Works on a second thread, and tells its CPU time before and after a sleep.
WORKER = """
import signal, threading, time
def work():
    while time.thread_time() < 0.1:
        pass
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
thread = threading.Thread(target=work)
thread.start()
thread.join()
print("used", time.process_time(), "s", flush=True)
signal.sigwait([signal.SIGTERM])
print("used", time.process_time(), "s")
"""


def test_cpu_time_is_that_of_all_threads_and_leaves_out_sleep():
    with Process([sys.executable, "-c", WORKER]) as worker:
        worker.wait_for(" s\n")
        time.sleep(0.1)
        measured = usage.cpu_seconds(worker)
        worker.stop()
    before, after = map(float, worker.log.split()[1::3])
    assert 0.1 <= before <= measured <= after


@pytest.mark.parametrize(
    ("text", "shown"),
    [("]]> <!-- &#x; $x^$ \\$", "]]> <!-- &#x; $x^$ \\$"), ("a\x1bb\udcffc\uffffd\ne", "a b c d e")],
    ids=["markup", "unprintable"],
)
def test_a_plot_keeps_a_name_as_text(tmp_path, text, shown):
    plots.draw(tmp_path / "a.svg", text, [Figure(text, [1], unit=text)])
    elements = ElementTree.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")
    assert [element.text for element in elements].count(shown) == 3


@pytest.mark.parametrize("port", [round_trip.USUAL_PORT, round_trip.LINUX])
def test_round_trip_through_margay_gives_times(plan, port):
    place = round_trip.placements(plan.cpus)["client, lcore, worker"]
    trips = round_trip.through_margay(replace(plan, seconds=1), place, port)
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
