"""The client that blocks."""

from __future__ import annotations

import select
import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast, overload

from ._channel import DESCRIBE, LINGER_S, ONE_WAY, REQUEST
from ._description import Description, description_from
from ._errors import Error, TooLarge
from ._request import Buffer, Request, checked_timeout, checked_window, reply_or_raise, to_yield
from ._times import TimedReply, checked_deadline
from ._transports import Transport, open_channel

# poll() takes its milliseconds as an int.
LONGEST_WAIT_S = 3600


def wait_until_ready(connection: socket.socket, or_writable: bool, seconds: float) -> None:
    if hasattr(select, "poll"):  # select() fails on a descriptor past 1023, but Windows has nothing else.
        poller = select.poll()
        poller.register(connection, select.POLLIN | (select.POLLOUT if or_writable else 0))
        poller.poll(seconds * 1000)
    else:
        select.select([connection], [connection] if or_writable else [], [connection], seconds)


class Client:
    """One socket, and so one flow, to a service with `framing: margay`. Use it from one thread at a time.

    `host` is an IPv4 or IPv6 address, or a name. `timeout` is in seconds from the sending of each request.
    The default outlasts a service's default of 5, so that the service's own verdict arrives first. Over TCP
    it connects whenever a request finds no connection. No request is ever sent twice.

    With a `deadline`, in seconds from its arrival, the service refuses what it cannot answer in time.
    """

    def __init__(
        self,
        host: str,
        port: int,
        *,
        transport: Transport = "udp",
        timeout: float = 6.0,
        deadline: float | None = None,
    ) -> None:
        self._timeout = checked_timeout(timeout)
        self._deadline = checked_deadline(deadline)
        self._description: Description | None = None
        self._channel = open_channel(host, port, transport, paced=False)
        self._seconds_waited = 0.0

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the socket. Closing twice is harmless."""
        deadline = time.monotonic() + LINGER_S
        try:
            while (
                self._channel.socket
                and self._channel.must_linger()
                and (left := deadline - time.monotonic()) > 0
            ):
                wait_until_ready(self._channel.socket, False, left)
                self._channel.receive()
        finally:
            self._channel.close()

    def call(self, body: Buffer, *, timeout: float | None = None, deadline: float | None = None) -> bytes:
        """Sends one request and returns the reply's body, or raises a `margay.Error`."""
        limits = self._timeout_or_default(timeout), self._deadline_or_default(deadline)
        return reply_or_raise(self._finish(self._start(body, *limits)))

    def timed_call(
        self, body: Buffer, *, timeout: float | None = None, deadline: float | None = None
    ) -> TimedReply:
        """As `call`, but the reply also says how long the request was `queued`, and `at_host`."""
        limits = self._timeout_or_default(timeout), self._deadline_or_default(deadline)
        return cast("TimedReply", reply_or_raise(self._finish(self._start(body, *limits, timing=True))))

    def send(self, body: Buffer, *, deadline: float | None = None) -> None:
        """Sends a one-way request: the kernel runs and nothing is returned, not even a failure."""
        reply_or_raise(
            self._finish(self._start(body, self._timeout, self._deadline_or_default(deadline), ONE_WAY))
        )

    def describe(self, *, timeout: float | None = None) -> Description:
        """Asks the service for its inputs and outputs. `infer` uses the latest answer."""
        for padding in self._channel.description_paddings:
            outcome = self._finish(
                self._start(bytes(padding), self._timeout_or_default(timeout), None, DESCRIBE)
            )
            if not isinstance(outcome, TooLarge):
                break
        self._description = description_from(outcome)
        return self._description

    def infer(self, inputs: Any = None, /, **named: Any) -> dict[str, Any]:
        """Runs a model on one sample, and returns its outputs by name, as NumPy's arrays.

        Give the inputs by name or as a mapping. A model's only input needs no name.
        """
        from . import _arrays

        service = self._description or self.describe()
        return _arrays.unpack(service, self.call(_arrays.pack(service, inputs, named)))

    @overload
    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Iterator[bytes]: ...

    @overload
    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        return_exceptions: bool,
    ) -> Iterator[bytes | Error]: ...

    def map(
        self,
        bodies: Iterable[Buffer],
        *,
        window: int = 32,
        timeout: float | None = None,
        deadline: float | None = None,
        return_exceptions: bool = False,
    ) -> Iterator[bytes | Error]:
        """Lazily yields the reply to each body, in order, sending at most `window` requests ahead.

        A request's failure is raised in its turn, which ends the iteration, or with `return_exceptions` is
        yielded in its place. `Refused` belongs to no one request and is always raised.
        """
        # Not itself a generator, so that bad arguments raise at the call.
        return self._pipeline(
            iter(bodies),
            checked_window(window),
            self._timeout_or_default(timeout),
            self._deadline_or_default(deadline),
            return_exceptions,
        )

    def _pipeline(
        self,
        bodies: Iterator[Buffer],
        window: int,
        timeout: float,
        deadline: float | None,
        return_exceptions: bool,
    ) -> Iterator[bytes | Error]:
        sent: deque[Request] = deque()
        self._channel.make_room(window)
        try:
            for body in bodies:
                sent.append(self._start(body, timeout, deadline))
                # The caller hears that the service is out of reach before more bodies are taken.
                failed = isinstance(sent[-1].outcome, OSError)
                while sent and (failed or len(sent) >= window or self._channel.is_full()):
                    yield to_yield(self._finish(sent.popleft()), return_exceptions)
            while sent:
                yield to_yield(self._finish(sent.popleft()), return_exceptions)
        finally:
            for request in sent:
                self._channel.abandon(request)

    def _timeout_or_default(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else checked_timeout(timeout)

    def _deadline_or_default(self, deadline: float | None) -> float | None:
        return self._deadline if deadline is None else checked_deadline(deadline)

    def _now(self) -> float:
        """A reply that cannot arrive while the caller is busy must not time out for that."""
        return time.monotonic() if self._channel.replies_arrive_unread else self._seconds_waited

    def _start(
        self,
        body: Buffer,
        timeout: float,
        deadline: float | None,
        kind: int = REQUEST,
        *,
        timing: bool = False,
    ) -> Request:
        """Returns once all of it is sent, so that the server is not left with half while the caller works."""
        request = self._channel.submit(body, timeout, kind=kind, deadline=deadline, timing=timing)
        request.expires_at = self._now() + timeout
        try:
            while request.unsent:
                self._step(request)
        except BaseException:
            self._channel.abandon(request)
            raise
        return request

    def _finish(self, request: Request) -> bytes | Exception:
        try:
            while request.outcome is None:
                self._step(request)
            return request.outcome
        finally:
            self._channel.abandon(request)

    def _step(self, request: Request) -> None:
        """Reads while it writes, since the server stops reading from a client that does not."""
        channel, remaining = self._channel, request.expires_at - self._now()
        if remaining <= 0 or not channel.socket:
            channel.expire(request)
            return
        began = time.monotonic()
        wait_until_ready(channel.socket, channel.wants_to_write(), min(remaining, LONGEST_WAIT_S))
        channel.receive()
        channel.transmit()
        self._seconds_waited += time.monotonic() - began
