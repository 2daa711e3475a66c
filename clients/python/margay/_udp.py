"""Requests as datagrams."""

from __future__ import annotations

import contextlib
import errno
import math
import socket

from ._channel import HEADER, Channel
from ._description import UDP_PADDINGS
from ._errors import TooLarge
from ._request import Request

MAX_DATAGRAM_BYTES = 65507

# The system charges a socket for the memory behind each frame, often a page, not for its payload.
FRAME_PAYLOAD_BYTES = 1472
FRAME_CHARGE_BYTES = 4096
LEAST_CHARGE_BYTES = 256
# Room is asked for generously, since only what is used costs memory.
ROOM_PER_REPLY_BYTES = 256 * 1024
MAX_ROOM_BYTES = 1 << 29


class UdpChannel(Channel):
    description_paddings = UDP_PADDINGS
    port_key = "udp_port"
    message_name = "a UDP datagram"
    max_message_bytes = MAX_DATAGRAM_BYTES
    replies_arrive_unread = True

    def __init__(self, host: str, port: int, *, paced: bool) -> None:
        """With `paced`, a request stays in the queue until there is room for its reply."""
        super().__init__(host, port)
        self._paced = paced
        self._largest_datagram = HEADER.size
        self._unclaimed_error: OSError | None = None
        self.socket = socket.socket(self._family, socket.SOCK_DGRAM)
        try:
            # Once connected, the socket hears ICMP errors and no other sender.
            self.socket.connect(self._address)
        except BaseException:
            self.socket.close()
            raise
        self.socket.setblocking(False)
        self._room_bytes = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        if paced:
            self.make_room(MAX_ROOM_BYTES // ROOM_PER_REPLY_BYTES)

    def make_room(self, replies: int) -> None:
        if not self.socket:
            return
        wanted = min((len(self._unanswered) + replies) * ROOM_PER_REPLY_BYTES, MAX_ROOM_BYTES)
        while wanted > self._room_bytes:
            with contextlib.suppress(OSError):  # Linux trims a size that is too large; others refuse it.
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted)
                break
            wanted //= 2
        self._room_bytes = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)

    def is_full(self) -> bool:
        charge = math.ceil(self._largest_datagram / FRAME_PAYLOAD_BYTES) * FRAME_CHARGE_BYTES
        # Linux may go on charging up to a quarter of the buffer for datagrams that were already read.
        return (len(self._unanswered) + 1) * charge > self._room_bytes * 3 // 4

    def wants_to_write(self) -> bool:
        if not self._queue:
            return False
        return not (self._paced and self._unanswered and not self._queue[0].one_way and self.is_full())

    def transmit(self) -> None:
        while self.socket and self.wants_to_write():
            request = self._queue[0]
            size = len(request.unsent)
            try:
                self.socket.send(request.unsent)
            except BlockingIOError:
                return
            except ConnectionRefusedError as error:
                self._fail_all(self._explained(error))
                return
            except OSError as error:
                too_large = TooLarge(f"{self._peer}: this system will not send {size} bytes at once")
                request.settle(too_large if error.errno == errno.EMSGSIZE else error)
            self._queue.popleft().unsent = b""
            if request.one_way:
                request.settle(b"")
            elif request.outcome is None:
                self._unanswered[request.id] = request
                self._largest_datagram = max(self._largest_datagram, size)

    def receive(self) -> bool:
        if not self.socket:
            return False
        try:
            datagram = self.socket.recv(MAX_DATAGRAM_BYTES)
        except BlockingIOError:
            return False
        except OSError as error:
            if self._unanswered or self._queue:
                self._fail_all(self._explained(error))
            else:
                self._unclaimed_error = self._explained(error)
            return False
        if self._take_reply(memoryview(datagram)):
            self._largest_datagram = max(self._largest_datagram, len(datagram))
        return True

    def _prefix(self, message_bytes: int) -> bytes:
        return b""

    def _enqueue(self, request: Request) -> None:
        # An error from earlier traffic is all that a one-way sender ever hears. A call discards it, since the
        # service may have started by now.
        earlier, self._unclaimed_error = self._unclaimed_error, None
        if self.socket and not request.one_way and not self._unanswered:
            self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        self._queue.append(request)
        if earlier and request.one_way:
            self._fail_all(earlier)

    def _most_reads(self) -> int:
        return self._room_bytes // LEAST_CHARGE_BYTES

    def _silence(self, request: Request) -> str:
        if request.unsent:
            return f"not sent within {request.timeout:g} s, behind earlier requests; make fewer at once"
        return (
            f"no reply within {request.timeout:g} s; check the udp_port, that the service has no reply_to, "
            "and with DPDK that the request fits eight frames"
        )
