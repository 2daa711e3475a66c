from __future__ import annotations

import contextlib
import errno
import ipaddress
import math
import operator
import secrets
import socket
import struct
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, overload

from ._errors import Error, NoReply, Refused, TooLarge, error_for

# Anything with the buffer protocol. Before Python 3.12 no type says that and also admits NumPy's arrays.
Buffer = Any

HEADER = struct.Struct(">2sBBB3sQ")  # magic, version, kind, status, reserved, request id
MAGIC, VERSION, RESERVED = b"MG", 1, bytes(3)
REQUEST, REPLY, ONE_WAY = range(3)
MAX_DATAGRAM_BYTES = 65507

# The system charges a socket for the memory behind each frame, often a page, not for its payload.
FRAME_PAYLOAD_BYTES = 1472
FRAME_CHARGE_BYTES = 4096
LEAST_CHARGE_BYTES = 256
# Room is asked for generously, since only what is used costs memory.
ROOM_PER_REPLY_BYTES = 256 * 1024
MAX_ROOM_BYTES = 1 << 29


@dataclass
class Request:
    id: int
    timeout: float
    deadline: float
    outcome: bytes | Error | None = None


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise ValueError(f"timeout must be a positive, finite number of seconds, not {seconds!r}")
    return seconds


def look_up(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """A name with addresses of both families stands for its IPv4 one, so `localhost` is 127.0.0.1."""
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    found = socket.getaddrinfo(host or None, operator.index(port), type=socket.SOCK_DGRAM)
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


class Client:
    """One UDP socket, and so one flow, to a service with `framing: margay`. Use it from one thread at a time.

    `host` is an IPv4 or IPv6 address, or a name. `timeout` is in seconds from the sending of each request.
    The default outlasts a service's default of 5, so that the service's own verdict arrives first. No request
    is ever sent twice.
    """

    def __init__(self, host: str, port: int, *, timeout: float = 6.0) -> None:
        if not 0 < port < 65536:
            raise ValueError(f"port must be from 1 to 65535, not {port!r}")
        self._timeout = checked_timeout(timeout)
        self._peer = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
        family, address = look_up(host, port)
        self._is_group = ipaddress.ip_address(address[0]).is_multicast
        # A random start, so that late replies to the port's last owner match nothing.
        self._last_id = secrets.randbits(63)
        self._unanswered: dict[int, Request] = {}
        self._largest_datagram = HEADER.size
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        try:
            # Once connected, the socket hears ICMP errors and no other sender.
            self._socket.connect(address)
        except BaseException:
            self._socket.close()
            raise
        self._room_bytes = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the socket. Closing twice is harmless."""
        self._socket.close()

    def call(self, body: Buffer, *, timeout: float | None = None) -> bytes:
        """Sends one request and returns the reply's body, or raises a `margay.Error`."""
        outcome = self._finish(self._start(body, self._timeout_or_default(timeout)))
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def send(self, body: Buffer) -> None:
        """Sends a one-way request: the kernel runs and nothing is returned, not even a failure."""
        self._transmit(ONE_WAY, self._new_id(), body)

    @overload
    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Iterator[bytes]: ...

    @overload
    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        return_exceptions: bool,
    ) -> Iterator[bytes | Error]: ...

    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = 32,
        timeout: float | None = None,
        return_exceptions: bool = False,
    ) -> Iterator[bytes | Error]:
        """Lazily yields the reply to each body, in order, sending at most `window` requests ahead.

        A request's failure is raised in its turn, which ends the iteration, or with `return_exceptions` is
        yielded in its place. `Refused` belongs to no one request and is always raised.
        """
        # Not itself a generator, so that bad arguments raise at the call.
        if operator.index(window) < 1:
            raise ValueError(f"window must be at least 1, not {window!r}")
        return self._pipeline(iter(bodies), window, self._timeout_or_default(timeout), return_exceptions)

    def _pipeline(
        self, bodies: Iterator[Buffer], window: int, timeout: float, return_exceptions: bool
    ) -> Iterator[bytes | Error]:
        sent: deque[Request] = deque()

        def oldest() -> bytes | Error:
            outcome = self._finish(sent.popleft())
            if isinstance(outcome, Error) and not return_exceptions:
                raise outcome
            return outcome

        self._make_room(len(self._unanswered) + window)
        try:
            for body in bodies:
                sent.append(self._start(body, timeout))
                while sent and (len(sent) >= window or self._room_is_spoken_for()):
                    yield oldest()
            while sent:
                yield oldest()
        finally:
            for request in sent:
                self._unanswered.pop(request.id, None)

    def _timeout_or_default(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else checked_timeout(timeout)

    def _new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _make_room(self, replies: int) -> None:
        """Grows the receive buffer, where replies wait while the caller is busy."""
        wanted = min(replies * ROOM_PER_REPLY_BYTES, MAX_ROOM_BYTES)
        while wanted > self._room_bytes:
            with contextlib.suppress(OSError):  # Linux trims a size that is too large; others refuse it.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted)
                break
            wanted //= 2
        self._room_bytes = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)

    def _room_is_spoken_for(self) -> bool:
        """Whether the reply to one more request might overflow the receive buffer, and seem lost."""
        charge = math.ceil(self._largest_datagram / FRAME_PAYLOAD_BYTES) * FRAME_CHARGE_BYTES
        # Linux may go on charging up to a quarter of the buffer for datagrams that were already read.
        return (len(self._unanswered) + 1) * charge > self._room_bytes * 3 // 4

    def _start(self, body: Buffer, timeout: float) -> Request:
        if self._is_group:
            raise ValueError(f"{self._peer} is a multicast group, which never answers its caller; use send()")
        if not self._unanswered:
            # Discard a refusal left by earlier traffic: the service may have started since.
            self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        request_id = self._new_id()
        try:
            self._transmit(REQUEST, request_id, body)
        except TooLarge as error:
            return Request(request_id, timeout, deadline=0, outcome=error)
        request = self._unanswered[request_id] = Request(request_id, timeout, time.monotonic() + timeout)
        return request

    def _transmit(self, kind: int, request_id: int, body: Buffer) -> None:
        with memoryview(body) as view:
            if HEADER.size + view.nbytes > MAX_DATAGRAM_BYTES:
                raise TooLarge(
                    f"{self._peer}: a body of {view.nbytes} bytes does not fit a UDP datagram; "
                    f"the most is {MAX_DATAGRAM_BYTES - HEADER.size}"
                )
            datagram = HEADER.pack(MAGIC, VERSION, kind, 0, RESERVED, request_id) + view.tobytes()
        self._socket.settimeout(self._timeout)
        try:
            self._socket.send(datagram)
        except ConnectionRefusedError:
            raise self._refusal() from None
        except OSError as error:
            if error.errno != errno.EMSGSIZE:
                raise
            raise TooLarge(f"{self._peer}: this system will not send {len(datagram)} bytes at once") from None
        if kind == REQUEST:
            self._largest_datagram = max(self._largest_datagram, len(datagram))

    def _finish(self, request: Request) -> bytes | Error:
        # The reply may have come in time and be waiting behind others, so the buffer is read even past the
        # deadline: but only one buffer's worth, so that a stream of junk cannot put the time-out off.
        late_reads = self._room_bytes // LEAST_CHARGE_BYTES
        try:
            while request.outcome is None:
                remaining = max(request.deadline - time.monotonic(), 0)
                if remaining > 0:
                    self._receive(remaining)
                elif late_reads > 0 and self._receive(0):
                    late_reads -= 1
                else:
                    return NoReply(
                        f"{self._peer}: no reply within {request.timeout:g} s; "
                        "check the udp_port, that the service has no reply_to, "
                        "and with DPDK that the request fits eight frames"
                    )
            return request.outcome
        finally:
            self._unanswered.pop(request.id, None)

    def _receive(self, wait: float) -> bool:
        """Reads a datagram, if one comes within `wait` seconds, and settles the request that it answers."""
        self._socket.settimeout(wait)
        try:
            datagram = self._socket.recv(MAX_DATAGRAM_BYTES)
        except (BlockingIOError, socket.timeout):  # noqa: UP041 (not TimeoutError until Python 3.10)
            return False
        except ConnectionRefusedError:
            raise self._refusal() from None

        if len(datagram) >= HEADER.size:
            magic, version, kind, status, reserved, request_id = HEADER.unpack_from(datagram)
            is_reply = (magic, version, kind, reserved) == (MAGIC, VERSION, REPLY, RESERVED)
            if is_reply and (request := self._unanswered.pop(request_id, None)):
                request.outcome = error_for(status, self._peer) if status else datagram[HEADER.size :]
                self._largest_datagram = max(self._largest_datagram, len(datagram))
        return True

    def _refusal(self) -> Refused:
        return Refused(
            errno.ECONNREFUSED,
            f"{self._peer}: nothing listens there; check the udp_port and that margay-nf is running",
        )
