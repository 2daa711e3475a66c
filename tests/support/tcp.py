"""A bare TCP client, and a site that serves it on loopback with either stack."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from metrics.scraping import ADDRESS, eventually, scrape
from rig import config, programs, wire
from rig.client import Message, reply
from rig.process import PATIENCE_S

MIB = 1 << 20


def service(name, port, framing="margay", kernel="echo", **keys):
    return {"name": name, "tcp_port": port, "framing": framing, "kernel": kernel, "timeout": "60s", **keys}


def serve(site, *services, address="127.0.0.1", network=None, **keys):
    """On the linux stack there is no wire, so that TCP and the metrics are in the tests' own namespace."""
    network = dict(network or {})
    if not site.on_linux:
        site.serve(*services, network=network | {"linux_address": address}, metrics=ADDRESS, **keys)
        return
    network |= {"stack": "linux", "address": address}
    site.config = config.write(site.folder, services, network=network, metrics=ADDRESS, **keys)
    site.start_host()
    site.nf = site.adopt(programs.launch_nf(site.config, wire.Wire("")))
    site.nf.wait_for_host()
    site.nf.wait_for("is ready")


def framed(message, length_bytes=4):
    return len(bytes(message)).to_bytes(length_bytes, "big") + bytes(message)


def closings(ledger):
    return {why: count for why, count in ledger.by("connections_closed_total", "reason").items() if count}


def wait_for_closings(**wanted):
    return eventually(scrape, lambda ledger: closings(ledger) == wanted)


class Connection:
    def __init__(self, port, address="127.0.0.1", length_bytes=4, receive_buffer=None):
        self.socket = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.settimeout(PATIENCE_S)
        self._length_bytes = length_bytes
        try:
            self.socket.connect((address, port))
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(framed(message, self._length_bytes) for message in messages))

    def read(self, count):
        """Fewer only at the end of the stream."""
        data = bytearray()
        while len(data) < count and (part := self.socket.recv(min(count - len(data), MIB))):
            data += part
        return bytes(data)

    def receive(self):
        length = self.read(self._length_bytes)
        assert len(length) == self._length_bytes, "the connection ended"
        return self.read(int.from_bytes(length, "big"))

    def call(self, request):
        self.send(request)
        return Message.parse(self.receive())

    def pipeline(self, requests):
        """Reads while it writes, and returns the replies in the order in which they came."""
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(self.send, *requests)
            replies = [self.receive() for _ in requests]
            sent.result()
        return replies

    def check_echo(self, body=b"hello"):
        assert self.call(Message(7, body)) == reply(7, body)

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def is_reset(self):
        """Waits for the end of the stream."""
        try:
            while self.socket.recv(MIB):
                pass
        except ConnectionResetError:
            return True
        return False


def connect(site, to, **options):
    return site.hold(Connection(to["tcp_port"], length_bytes=to.get("length_bytes", 4), **options))


def is_refused(to):
    try:
        with Connection(to["tcp_port"]) as connection:
            return connection.is_reset()
    except ConnectionResetError:
        return True
