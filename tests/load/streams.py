"""Servers on loopback that take TCP connections: the real one, and mocks."""

import socket
import struct
import threading
from contextlib import suppress

from commands import echoed
from rig import config, wire
from rig.process import PATIENCE_S


def service(name, port, framing="margay", kernel="echo", **keys):
    """On that port of both UDP and TCP, unless `udp_port` is None."""
    entry = config.service(name, port, framing, kernel, tcp_port=port, timeout="60s") | keys
    return {key: value for key, value in entry.items() if value is not None}


def serve_on_loopback(site, *services):
    site.wire = wire.Wire("")
    network = {"stack": "linux", "address": ["127.0.0.1", "::1"]}
    site.serve(*services, network=network, groups=[{"queue": 0, "rings": config.group(0, services)["rings"]}])


class Peer:
    """The server's end of a connection, on which a length of 4 bytes goes before each message."""

    def __init__(self, connection):
        self.socket = connection
        connection.settimeout(PATIENCE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def take(self, count):
        taken = bytearray()
        while len(taken) < count:
            if not (piece := self.socket.recv(count - len(taken))):
                raise ConnectionError
            taken += piece
        return bytes(taken)

    def receive(self):
        return self.take(int.from_bytes(self.take(4), "big"))

    def send(self, *messages):
        self.socket.sendall(b"".join(map(framed, messages)))

    def echo(self, framing="margay"):
        """It reads nothing while it writes, so a client that does the same waits for ever."""
        while True:
            self.send(echoed(framing, self.receive()))

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


def framed(message):
    return len(bytes(message)).to_bytes(4, "big") + bytes(message)


class TcpMock:
    """Runs each script on one connection, in the order of their coming, and then closes that connection."""

    def __init__(self, *scripts):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE_S)
        self._turns = threading.Lock()
        self._scripts = list(scripts)
        self._threads = [threading.Thread(target=self._serve) for _ in scripts]
        self.target = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _serve(self):
        with suppress(OSError):
            with self._turns:
                connection, _ = self._listener.accept()
                script = self._scripts.pop(0)
            with connection:
                script(Peer(connection))
