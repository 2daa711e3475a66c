"""A bare UDP client. It spells the framings out for itself, so that it can check margay's."""

import random
import select
import socket
import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

from .errors import RigError
from .process import PATIENCE_S
from .wire import DPU_ADDRESS

_MARGAY_HEADER = struct.Struct(">2sBBB3sQ")
_SOCKPERF_HEADER = struct.Struct(">QHI")


class Kind(IntEnum):
    REQUEST = 0
    REPLY = 1
    ONE_WAY = 2
    DESCRIBE = 3


class Status(IntEnum):
    OK = 0
    BAD_REQUEST = 1
    TOO_LARGE = 2
    BUSY = 3
    NO_HOST = 4
    HOST_LOST = 5
    TIMED_OUT = 6
    KERNEL_ERROR = 7
    DEADLINE_PASSED = 8


class Message(NamedTuple):
    """A datagram of the `margay` framing."""

    id: int
    body: bytes = b""
    kind: int = Kind.REQUEST
    status: int = Status.OK
    magic: bytes = b"MG"
    version: int = 1
    reserved: bytes = bytes(3)

    def __bytes__(self) -> bytes:
        fields = (self.magic, self.version, self.kind, self.status, self.reserved, self.id)
        return _MARGAY_HEADER.pack(*fields) + self.body

    @classmethod
    def parse(cls, datagram: bytes) -> "Message":
        magic, version, kind, status, reserved, id_ = _MARGAY_HEADER.unpack_from(datagram)
        return cls(id_, datagram[_MARGAY_HEADER.size :], kind, status, magic, version, reserved)


def reply(id_: int, body: bytes = b"", status: Status = Status.OK) -> Message:
    return Message(id_, body, Kind.REPLY, status)


class Flags(IntFlag):
    NONE = 0
    CLIENT = 1
    PONG = 2
    WARM_UP = 4


def sockperf_message(sequence: int, flags: Flags, body: bytes = b"") -> bytes:
    return _SOCKPERF_HEADER.pack(sequence, flags, _SOCKPERF_HEADER.size + len(body)) + body


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Client:
    """One flow. Its socket is connected, so it takes only replies from the address and port it asked."""

    def __init__(self, port: int, address: str = DPU_ADDRESS) -> None:
        self._socket = socket.socket(family_of(address), socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self._socket.settimeout(PATIENCE_S)
        self._socket.connect((address, port))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send(self, datagram: bytes | Message) -> None:
        self._socket.send(bytes(datagram))

    def receive(self) -> bytes:
        return self._socket.recv(1 << 16)

    def receive_message(self) -> Message:
        return Message.parse(self.receive())

    def has_unread(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def ask(self, datagram: bytes) -> bytes:
        self.send(datagram)
        return self.receive()

    def call(self, request: Message) -> Message:
        self.send(request)
        return self.receive_message()

    def catch_up(self) -> None:
        """Returns once margay-nf has taken in what was sent before, even if no host answers.

        It costs one `bad_request` in the ledger.
        """
        answer = self.call(Message(0, version=0))
        if answer != reply(0, status=Status.BAD_REQUEST):
            raise RigError(f"expected only a refusal, and got {answer}")

    def check_echo(self, requests: int, window: int = 32, max_body: int = 1456, seed: int = 0) -> None:
        """Keeps `window` random bodies in flight, and checks that each comes back exactly once."""
        chance = random.Random(seed)
        waiting: dict[int, bytes] = {}
        sent = 0
        while sent < requests or waiting:
            while sent < requests and len(waiting) < window:
                waiting[sent] = chance.randbytes(chance.randint(0, max_body))
                self.send(Message(sent, waiting[sent]))
                sent += 1
            answer = self.receive_message()
            if answer.id not in waiting or answer != reply(answer.id, waiting.pop(answer.id)):
                raise RigError(f"a wrong or repeated reply after {sent} requests: {answer}")
