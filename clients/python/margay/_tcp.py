"""Requests on a connection, each after its length."""

from __future__ import annotations

import contextlib
import os
import socket
import struct

from ._channel import HEADER, Channel
from ._errors import ConnectionLost
from ._request import Request

LENGTH = struct.Struct(">I")
MAX_MESSAGE_BYTES = 16 << 20
READ_BYTES = 256 << 10
# At READ_BYTES each, more than any system's receive buffer holds.
MOST_READS = 1024
# A program may have given SIGPIPE its default action back.
SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)

ENDED_ADVICE = "check that margay-nf is running, that the service has `framing: margay`, and its limits"
FOREIGN = "what came back is no margay reply; check the tcp_port, and that the service has `framing: margay`"


class TcpChannel(Channel):
    """It connects when a request needs it to, and so also after a connection has ended."""

    port_key = "tcp_port"
    message_name = "a message"
    max_message_bytes = MAX_MESSAGE_BYTES
    replies_arrive_unread = False

    def __init__(self, host: str, port: int) -> None:
        super().__init__(host, port)
        if self._is_group:
            raise ValueError(f"{self._peer} is a multicast group, which only UDP can reach")
        self._connected = False
        self._replies_owed = 0  # Also to requests that were abandoned.
        self._has_sent_one_way = False
        self._half_sent: Request | None = None
        self._scratch = memoryview(bytearray(READ_BYTES))
        self._input = bytearray()

    def abandon(self, request: Request) -> None:
        if request is self._half_sent and request.unsent:
            # The rest must follow, or the server would take the next request for it.
            self._half_sent = self._queue[0] = Request(
                request.id, True, request.timeout, unsent=request.unsent
            )
            request.unsent = b""
        super().abandon(request)
        if not self._connected and not self._queue:
            self._close_socket()  # The next request starts afresh, without this attempt's back-off.

    def close(self) -> None:
        # Closing a socket with unread data resets it, which would discard the last one-way requests.
        self._drain()
        super().close()

    def must_linger(self) -> bool:
        # A reply to a closed socket resets the connection, and the server then drops what it has yet to read.
        return self._has_sent_one_way and self._replies_owed > 0

    def wants_to_write(self) -> bool:
        return bool(self._queue)

    def transmit(self) -> None:
        try:
            while self.socket and self._queue and self._is_connected():
                self._send_oldest(self.socket)
        except BlockingIOError:
            pass
        except OSError as error:
            self._drain()  # The replies that came before the end still count.
            self._end(f"the connection ended ({error.strerror}); {ENDED_ADVICE}")
        except BaseException:
            self._end("the client was interrupted, and lost its place in the stream")
            raise

    def receive(self) -> bool:
        if not (self.socket and self._is_connected()):
            return False
        try:
            if size := self.socket.recv_into(self._scratch):
                self._input += self._scratch[:size]
                if self._take_replies():
                    return True
            self._end(FOREIGN if size else f"the server closed the connection; {ENDED_ADVICE}")
        except BlockingIOError:
            pass
        except OSError as error:
            self._end(f"the connection ended ({error.strerror}); {ENDED_ADVICE}")
        except BaseException:
            self._end("the client was interrupted, and lost its place in the stream")
            raise
        return False

    def _prefix(self, message_bytes: int) -> bytes:
        return LENGTH.pack(message_bytes)

    def _enqueue(self, request: Request) -> None:
        # Once a request is written to a connection that has ended, nobody can tell whether it ran. So look
        # for the end first.
        self._drain()
        self._queue.append(request)
        if not self.socket:
            self._connect()

    def _most_reads(self) -> int:
        return MOST_READS

    def _silence(self, request: Request) -> str:
        within = f"within {request.timeout:g} s"
        if not self._connected:
            return f"no connection {within}; check the address, the tcp_port and any firewall"
        if request.unsent:
            return f"the server did not take the whole request {within}; it is busy or has stopped"
        return f"no reply {within}; the kernel is slow or chose not to answer, or the server has stopped"

    def _connect(self) -> None:
        try:
            self.socket = socket.socket(self._family, socket.SOCK_STREAM)
            self.socket.setblocking(False)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(BlockingIOError):
                self.socket.connect(self._address)
        except OSError as error:
            self._fail_to_connect(error)

    def _is_connected(self) -> bool:
        if self.socket and not self._connected:
            if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._fail_to_connect(OSError(code, f"{self._peer}: cannot connect: {os.strerror(code)}"))
            else:
                with contextlib.suppress(OSError):
                    self._connected = bool(self.socket.getpeername())
        return self._connected

    def _fail_to_connect(self, error: OSError) -> None:
        if isinstance(error, (ConnectionResetError, BrokenPipeError)):
            self._end("the server turned the connection away; check its max_connections and network.allow")
        else:
            self._close_socket()
            self._fail_all(self._explained(error))

    def _send_oldest(self, connection: socket.socket) -> None:
        request = self._queue[0]
        size = connection.send(request.unsent, SEND_FLAGS)
        # The server may refuse a request before it has all of it.
        if request is not self._half_sent and not request.one_way:
            self._unanswered[request.id] = request
            self._replies_owed += 1
        self._has_sent_one_way |= request.one_way and request is not self._half_sent
        if size < len(request.unsent):
            self._half_sent, request.unsent = request, memoryview(request.unsent)[size:]
            return
        self._half_sent = None
        self._queue.popleft().unsent = b""
        if request.one_way:
            request.settle(b"")

    def _take_replies(self) -> bool:
        """Takes the whole messages in the input. False if one is no reply."""
        taken = 0
        with memoryview(self._input) as stream:
            while len(stream) - taken >= LENGTH.size:
                (size,) = LENGTH.unpack_from(stream, taken)
                if not HEADER.size <= size <= MAX_MESSAGE_BYTES:
                    return False
                end = taken + LENGTH.size + size
                if end > len(stream):
                    break
                if not self._take_reply(stream[end - size : end]):
                    return False
                self._replies_owed -= 1
                taken = end
        del self._input[:taken]
        return True

    def _drain(self) -> None:
        for _ in range(MOST_READS):
            if not self.receive():
                return

    def _close_socket(self) -> None:
        super()._close_socket()
        self._connected = False
        self._replies_owed, self._has_sent_one_way = 0, False
        self._half_sent = None
        self._input = bytearray()

    def _end(self, why: str) -> None:
        self._close_socket()
        for request in self._take_all():
            may_have_run = not request.unsent
            error = ConnectionLost(
                f"{self._peer}: {why}. The request {'may have run' if may_have_run else 'did not run'}"
            )
            error.may_have_run = may_have_run
            request.unsent = b""
            request.settle(error)
