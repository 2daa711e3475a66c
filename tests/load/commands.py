"""Runs `margay call` and `margay load`, and servers that misbehave on purpose."""

import json
import os
import pty
import socket
import subprocess
import threading
import time
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

from rig import programs
from rig.client import Flags, Message, family_of, reply
from rig.doctor import CLI
from rig.process import PATIENCE_S

FRAMINGS = ["raw", "sockperf", "margay"]
PATIENT = ["--timeout", "60s"]
CLOSED = "127.0.0.1:9"  # In a private namespace, nothing listens there.
ENDS = ("ok", "late", "wrong", "lost", "one_way", "pending")


@contextmanager
def started(*arguments, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([programs.built(CLI), *map(str, arguments)], **streams | options) as child:
        try:
            yield child
        finally:
            child.kill()


def finished(child, given=None):
    output, errors = child.communicate(given, timeout=PATIENCE_S)
    errors = (errors or b"").decode(errors="replace")
    assert "Sanitizer" not in errors
    assert "runtime error:" not in errors
    return subprocess.CompletedProcess(child.args, child.returncode, output, errors)


def margay(*arguments, given=None, **options):
    if given is not None:
        options["stdin"] = subprocess.PIPE
    with started(*arguments, **options) as child:
        return finished(child, given)


def on_terminal(streams, *arguments, **options):
    """Returns the result, and what a terminal on those streams was sent."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    shown = b""
    with started(*arguments, **dict.fromkeys(streams, terminal), **options) as child:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # EIO marks the end.
            while piece := reader.read(4096):
                shown += piece
        return finished(child), shown


def counts(run):
    """Every count that is not zero."""
    return {name: run[name] for name in (*ENDS, "duplicates", "strays") if run[name]} | run["failed"]


def runs_of(result):
    """Also checks what every report promises: each request ends in one place, and the status says how."""
    assert result.stdout, result.stderr
    runs = json.loads(result.stdout)["runs"]
    status = 0
    for run in runs:
        assert run["sent"] == sum(run[end] for end in ENDS) + sum(run["failed"].values())
        faults = counts(run).keys() - {"ok", "one_way", "pending", "lost"}
        past_deadline = run["in_time"] not in {None, run["ok"]}
        if faults or past_deadline or run["lost"] > run["socket_drops"] or run["socket_error"]:
            status = 1
        elif run["socket_drops"] or not run["kept_rate"]:
            status = status or 3
    assert result.returncode == status, result.stderr
    return runs


def load(*arguments, **options):
    (run,) = runs_of(margay("load", *arguments, "--json", **options))
    return run


class Datagrams:
    """Counts those that this namespace's sockets send ("Out") or read ("In") from now on."""

    def __init__(self, direction):
        self._name = f"{direction}Datagrams"
        self._before = self._so_far()

    def _so_far(self):
        lines = Path("/proc/net/snmp").read_text().splitlines()
        names, values = (line.split() for line in lines if line.startswith("Udp:"))
        return int(values[names.index(self._name)])

    def wait_for(self, count):
        deadline = time.monotonic() + PATIENCE_S
        while self._so_far() < self._before + count:
            assert time.monotonic() < deadline
            time.sleep(0.005)


def echoed(framing, request):
    if framing == "margay":
        message = Message.parse(request)
        return bytes(reply(message.id, message.body))
    if framing == "sockperf":
        return request[:9] + bytes([request[9] & ~Flags.CLIENT.value]) + request[10:]
    return request


def endpoint(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Mock:
    """Sends each sender the datagrams that `answer(number, request)` returns."""

    def __init__(self, answer, host="127.0.0.1", port=0):
        self._answer = answer
        self._socket = socket.socket(family_of(host), socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self._socket.bind((host, port))
        self._thread = threading.Thread(target=self._serve)
        self._heard = threading.Condition()
        self._ending = False
        self.port = self._socket.getsockname()[1]
        self.address = endpoint(host, self.port)
        self.requests = []
        self.senders = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending = True
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def target(self, framing="margay"):
        return self.address, "--framing", framing

    def wait_for(self, requests):
        with self._heard:
            assert self._heard.wait_for(lambda: len(self.requests) >= requests, PATIENCE_S)

    def send(self, datagram, sender):
        self._socket.sendto(bytes(datagram), sender)

    def _serve(self):
        while True:
            request, sender = self._socket.recvfrom(65536)
            if self._ending:
                return
            with self._heard:
                self.requests.append(request)
                self.senders.append(sender)
                self._heard.notify_all()
            for datagram in self._answer(len(self.requests) - 1, request):
                self.send(datagram, sender)


def echo(framing="margay"):
    return lambda _, request: [echoed(framing, request)]


def silence(*_):
    return []
