"""A TCP server on loopback whose every step is taken by the test."""

import socket
import struct
from contextlib import ExitStack

from rig.client import Message, reply
from rig.process import PATIENCE_S

# Only for requests that are never answered, so that no test depends on the machine's speed.
BRIEF = 0.02
MOST_BODY_BYTES = (16 << 20) - 16
# More than the sockets of both ends hold together.
HUGE = bytes(range(256)) * (MOST_BODY_BYTES // 256)


def framed(message):
    return len(bytes(message)).to_bytes(4, "big") + bytes(message)


class Connection:
    def __init__(self, accepted):
        self.socket = accepted
        accepted.settimeout(PATIENCE_S)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            data += (piece := self.socket.recv(min(size - len(data), 1 << 20)))
            assert piece, "the client closed the connection"
        return bytes(data)

    def take(self):
        return Message.parse(self.read(int.from_bytes(self.read(4), "big")))

    def answer(self, *requests):
        self.socket.sendall(b"".join(framed(reply(each.id, each.body)) for each in requests))

    def echo(self):
        self.answer(request := self.take())
        return request.body

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


class Listener(ExitStack):
    """It refuses connections until `listen`."""

    def __init__(self):
        super().__init__()
        self.socket = self.enter_context(socket.socket())
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
        self.socket.settimeout(PATIENCE_S)
        self.socket.bind(("127.0.0.1", 0))
        self.address = self.socket.getsockname()

    def listen(self, backlog=8):
        self.socket.listen(backlog)
        return self

    def accept(self):
        return Connection(self.enter_context(self.socket.accept()[0]))
