"""What the transports share. A channel never blocks, so the same one serves `Client` and `AsyncClient`."""

from __future__ import annotations

import copy
import errno
import ipaddress
import operator
import os
import secrets
import socket
import struct
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

from ._errors import NoReply, Refused, TooLarge, error_for
from ._request import Buffer, Request
from ._times import options_for, timed_reply

HEADER = struct.Struct(">2sBBB3sQ")  # magic, version, kind, status, options or timing, request id
MAGIC, VERSION, NO_TIMING = b"MG", 1, bytes(3)
LINGER_S = 1.0
REQUEST, REPLY, ONE_WAY, DESCRIBE = range(4)


def look_up(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """A name with addresses of both families stands for its IPv4 one, so `localhost` is 127.0.0.1."""
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    found = socket.getaddrinfo(host or None, operator.index(port), type=socket.SOCK_DGRAM)
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


class Channel(ABC):
    """The requests to one service. Whatever becomes of each, a failure included, is left as its outcome."""

    port_key: str
    message_name: str
    max_message_bytes: int
    description_paddings: tuple[int, ...] = (0,)
    replies_arrive_unread: bool
    """Whether the system takes every reply in while nobody reads the socket."""

    def __init__(self, host: str, port: int) -> None:
        if not 0 < port < 65536:
            raise ValueError(f"port must be from 1 to 65535, not {port!r}")
        self.socket: socket.socket | None = None
        self.before_closing_socket: Callable[[], None] | None = None
        self._peer = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
        self._family, self._address = look_up(host, port)
        self._is_group = ipaddress.ip_address(self._address[0]).is_multicast
        # A random start, so that late replies to the port's last owner match nothing.
        self._last_id = secrets.randbits(63)
        self._queue: deque[Request] = deque()
        self._unanswered: dict[int, Request] = {}
        self._closed = False
        self._has_asked_for_timing = False

    def submit(
        self,
        body: Buffer,
        timeout: float,
        *,
        kind: int = REQUEST,
        deadline: float | None = None,
        timing: bool = False,
    ) -> Request:
        """Copies the body, and sends as much as the socket takes now."""
        if self._closed:
            raise self._closure()
        one_way = kind == ONE_WAY
        if self._is_group and not one_way:
            raise ValueError(f"{self._peer} is a multicast group, which never answers its caller; use send()")
        self._last_id += 1
        request = Request(self._last_id, one_way, timeout, deadline is not None or timing, timing)
        self._has_asked_for_timing |= timing
        with memoryview(body) as view:
            if view.nbytes > (most := self.max_message_bytes - HEADER.size):
                why = f"a body of {view.nbytes} bytes does not fit {self.message_name}; the most is {most}"
                request.settle(TooLarge(f"{self._peer}: {why}"))
                return request
            header = HEADER.pack(MAGIC, VERSION, kind, *options_for(deadline, timing), request.id)
            by_rows = view if view.c_contiguous else view.tobytes()
            request.unsent = b"".join((self._prefix(HEADER.size + view.nbytes), header, by_rows))
        self._enqueue(request)
        self.transmit()
        return request

    def expire(self, request: Request) -> None:
        """Ends a request whose time is up."""
        # The reply may have come in time and be waiting behind others.
        for _ in range(self._most_reads()):
            if request.outcome is not None or not self.receive():
                break
        request.settle(NoReply(f"{self._peer}: {self._silence(request)}"))
        self.abandon(request)

    def abandon(self, request: Request) -> None:
        """Nobody waits for it any more. It is not sent if it has not been, and its reply is ignored."""
        self._unanswered.pop(request.id, None)
        if request.unsent:
            self._queue.remove(request)
            request.unsent = b""

    def close(self) -> None:
        self._closed = True
        self._close_socket()
        self._fail_all(self._closure())

    def make_room(self, replies: int) -> None:  # noqa: B027 (only a socket that can overflow needs it)
        """Prepares for so many more replies to wait unread."""

    def must_linger(self) -> bool:
        """Whether closing now might lose one-way requests."""
        return False

    def is_full(self) -> bool:
        """Whether the reply to one more request might be lost."""
        return False

    @abstractmethod
    def wants_to_write(self) -> bool:
        """Whether `transmit` should be called when the socket is writable."""

    @abstractmethod
    def transmit(self) -> None:
        """Sends what the socket takes."""

    @abstractmethod
    def receive(self) -> bool:
        """Reads once, and settles the requests that are answered. False if there was nothing to read."""

    @abstractmethod
    def _prefix(self, message_bytes: int) -> bytes: ...

    @abstractmethod
    def _enqueue(self, request: Request) -> None: ...

    @abstractmethod
    def _most_reads(self) -> int:
        """Enough to empty the receive buffer once, so that a stream of junk cannot hold the caller."""

    @abstractmethod
    def _silence(self, request: Request) -> str:
        """Says why a request has timed out."""

    def _take_reply(self, message: memoryview) -> bool:
        """Settles the request that a message answers, if it still waits. False if the message is no reply."""
        if len(message) < HEADER.size:
            return False
        magic, version, kind, status, timing, request_id = HEADER.unpack_from(message)
        if (magic, version, kind) != (MAGIC, VERSION, REPLY):
            return False
        # A reply may outlast its request, so this cannot go by the request.
        if timing != NO_TIMING and (status or not self._has_asked_for_timing):
            return False
        if request := self._unanswered.pop(request_id, None):
            if status:
                request.settle(error_for(status, self._peer, request.has_options))
            elif request.wants_timing:
                request.settle(timed_reply(message[HEADER.size :], timing))
            else:
                request.settle(bytes(message[HEADER.size :]))
        return True

    def _take_all(self) -> list[Request]:
        requests = [*self._unanswered.values(), *self._queue]
        self._unanswered.clear()
        self._queue.clear()
        return requests

    def _fail_all(self, error: OSError) -> None:
        for request in self._take_all():
            request.unsent = b""
            request.settle(copy.copy(error))  # An exception gathers the traceback of each raising.

    def _close_socket(self) -> None:
        if self.socket:
            if self.before_closing_socket:
                self.before_closing_socket()
            self.socket.close()
            self.socket = None

    def _explained(self, error: OSError) -> OSError:
        if not isinstance(error, ConnectionRefusedError):
            return error
        advice = f"check the {self.port_key} and that margay-nf is running"
        return Refused(errno.ECONNREFUSED, f"{self._peer}: nothing listens there; {advice}")

    def _closure(self) -> OSError:
        return OSError(errno.EBADF, f"{self._peer}: the client is closed ({os.strerror(errno.EBADF)})")
