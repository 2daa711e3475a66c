"""Whatever reads the programs' output may stall or go away. It costs log lines, and nothing else."""

import fcntl
import os
import pty
import re
import select
import signal
import socket
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from rig import programs, wire
from rig.client import Message
from rig.ledger import Ledger
from rig.process import PATIENCE_S, Process
from scraping import ADDRESS, ECHO, MOST_SERVICES, eventually, get, page


def fill(descriptor):
    os.set_blocking(descriptor, False)
    for size in 4096, 1:
        with suppress(BlockingIOError):
            while True:
                os.write(descriptor, b"\n" * size)
    os.set_blocking(descriptor, True)


class Pipe:
    """One of a single page, which a burst of lines fills however quickly it is read."""

    def __init__(self, site):
        reader, self.end = os.pipe()
        self.reader = site.hold(os.fdopen(reader, "rb", buffering=0))
        site.hold(os.fdopen(self.end, "wb"))
        fcntl.fcntl(self.end, fcntl.F_SETPIPE_SZ, 1)
        self._text = b""

    def read_until(self, pattern, pause_s=0):
        """Returns all that has been read since the start."""
        while not re.search(pattern.encode(), self._text):
            assert select.select([self.reader], [], [], PATIENCE_S)[0], self._text[-2000:]
            self._text += self.reader.read(1 << 16)
            time.sleep(pause_s)
        return self._text.decode()


@contextmanager
def full_pipe(site):
    end = Pipe(site).end
    fill(end)
    yield end


@contextmanager
def closed_pipe(site):
    pipe = Pipe(site)
    pipe.reader.close()
    yield pipe.end


@contextmanager
def full_socket(_):
    reader, end = socket.socketpair()
    with reader, end:
        fill(end.fileno())
        yield end.fileno()


@contextmanager
def stopped_terminal(_):
    screen, terminal = pty.openpty()
    with open(screen, "rb"), open(terminal, "wb"):
        termios.tcflow(terminal, termios.TCOOFF)
        yield terminal


def start_host(site, output):
    return site.hold(Process([programs.built(programs.HOST), "--config", site.config], output=output))


def start_nf(site, output, *more_eal):
    eal = *programs.eal_arguments(site.lay_wire().vdev), *more_eal
    command = [programs.built(programs.NF), *eal, "--", "--config", site.config]
    return site.hold(Process(command, {"RUNTIME_DIRECTORY": str(site.folder)}, output))


def health():
    with suppress(ConnectionError):
        return get("/healthz")[1]
    return ""


def dropped_lines():
    return int(re.search(r"^margay_log_lines_dropped_total (\d+)$", page(), re.MULTILINE)[1])


@pytest.mark.parametrize("unread", [full_pipe, closed_pipe, full_socket, stopped_terminal])
def test_both_programs_start_serve_reconnect_and_stop(site, unread):
    output = site.hold(unread(site))
    site.configure(ECHO, metrics=ADDRESS)

    def check_serving():
        eventually(health, lambda seen: seen == "ok\n")
        site.client(ECHO).check_echo(10)

    host, nf = start_host(site, output), start_nf(site, output)
    check_serving()
    host.stop()
    eventually(health, lambda seen: seen.startswith("no worker"))
    host = start_host(site, output)
    check_serving()
    nf.stop()
    nf = start_nf(site, output)
    check_serving()
    assert os.get_blocking(output), "the programs share its flags with other processes"
    assert (dropped_lines() > 0) == (unread is closed_pipe)  # Otherwise these few lines are kept.
    for program in nf, host:
        program.send(signal.SIGTERM)
    for program in nf, host:
        program.expect_success()


def test_what_dpdk_prints_on_its_way_out_does_not_hold_up_the_exit(site):
    output = site.hold(full_pipe(site))
    site.configure(ECHO)
    # EAL prints its usage to stdout and the cause to stderr, past its own log.
    assert start_nf(site, output, "--no-such-option").wait() == 2


def test_a_failing_host_gives_its_error_to_a_reader_that_is_merely_behind(site):
    pipe = Pipe(site)
    fill(pipe.end)
    site.configure(ECHO)
    site.start_host()
    second = start_host(site, pipe.end)
    threads = Path(f"/proc/{second.pid}/task")
    eventually(lambda: len(list(threads.iterdir())) > 1)
    time.sleep(0.2)  # Time enough for a host that does not wait to leave.
    pipe.read_until(r"error: .*gpu0\.sock.*\n")
    assert second.wait() == 1


def test_a_slow_reader_gets_the_ledger_of_the_most_services(site):
    pipe = Pipe(site)
    site.configure(*MOST_SERVICES)
    nf = start_nf(site, pipe.end)
    pipe.read_until("is ready")
    nf.send(signal.SIGTERM)
    log = pipe.read_until(r"margay_serving_seconds .*\n", pause_s=0.01)
    nf.expect_success()
    ledger = Ledger.parse(log)
    for name in "requests_total", "replies_total", "one_way_total", "in_flight":
        assert sum(sample.name == name for sample in ledger.samples) == len(MOST_SERVICES)
    assert "log line" not in log


def test_dropped_lines_are_counted_and_told_when_the_reader_is_back(site):
    pipe = Pipe(site)
    site.configure(*MOST_SERVICES, metrics=ADDRESS)
    nf = start_nf(site, pipe.end)
    pipe.read_until("is ready")
    client = site.hold(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    client.settimeout(PATIENCE_S)

    def cause_a_warning_for_each_service():
        for service in MOST_SERVICES:
            client.sendto(bytes(Message(1)), (wire.DPU_ADDRESS, service["udp_port"]))
            client.recv(100)
        return dropped_lines()

    seen = eventually(cause_a_warning_for_each_service)
    pipe.read_until(r"warning: dropped \d+ log line")
    nf.send(signal.SIGTERM)
    log = pipe.read_until(r"margay_serving_seconds .*\n")
    nf.expect_success()
    told = sum(map(int, re.findall(r"margay-nf warning: dropped (\d+) log line", log)))
    assert told == Ledger.parse(log).total("log_lines_dropped_total") >= seen
