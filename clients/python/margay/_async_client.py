"""The client for asyncio."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Literal, cast, overload

from ._channel import DESCRIBE, LINGER_S, ONE_WAY, REQUEST
from ._description import Description, description_from
from ._errors import Error, TooLarge
from ._request import Buffer, Request, checked_timeout, checked_window, reply_or_raise, to_yield
from ._times import TimedReply, checked_deadline
from ._transports import Transport, open_channel

# Then the loop's other tasks get their turn.
READS_A_TURN = 16


async def one_by_one(bodies: Iterator[Buffer]) -> AsyncIterator[Buffer]:
    for body in bodies:
        yield body


class AsyncClient:
    """`Client` for asyncio. Any number of one event loop's tasks may use it at once, and share its socket.

    `timeout` counts from when a request is made. Cancelling a request leaves the others unharmed.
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
        self._channel = open_channel(host, port, transport, paced=True)
        self._channel.before_closing_socket = self._unwatch
        self._loop: asyncio.AbstractEventLoop | None = None
        self._reading = self._writing = False

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the socket, which fails the requests that still wait. Closing twice is harmless."""
        deadline = time.monotonic() + LINGER_S
        try:
            while self._channel.must_linger() and time.monotonic() < deadline:
                await asyncio.sleep(0.002)
                self._channel.receive()
        finally:
            self._channel.close()

    async def call(
        self, body: Buffer, *, timeout: float | None = None, deadline: float | None = None
    ) -> bytes:
        """Sends one request and returns the reply's body, or raises a `margay.Error`."""
        limits = self._timeout_or_default(timeout), self._deadline_or_default(deadline)
        return reply_or_raise(await self._start(body, *limits))

    async def timed_call(
        self, body: Buffer, *, timeout: float | None = None, deadline: float | None = None
    ) -> TimedReply:
        """As `call`, but the reply also says how long the request was `queued`, and `at_host`."""
        limits = self._timeout_or_default(timeout), self._deadline_or_default(deadline)
        return cast("TimedReply", reply_or_raise(await self._start(body, *limits, timing=True)))

    async def send(self, body: Buffer, *, deadline: float | None = None) -> None:
        """Sends a one-way request: the kernel runs and nothing is returned, not even a failure."""
        reply_or_raise(await self._start(body, self._timeout, self._deadline_or_default(deadline), ONE_WAY))

    async def describe(self, *, timeout: float | None = None) -> Description:
        """Asks the service for its inputs and outputs. `infer` uses the latest answer."""
        for padding in self._channel.description_paddings:
            outcome = await self._start(bytes(padding), self._timeout_or_default(timeout), None, DESCRIBE)
            if not isinstance(outcome, TooLarge):
                break
        self._description = description_from(outcome)
        return self._description

    async def infer(self, inputs: Any = None, /, **named: Any) -> dict[str, Any]:
        """Runs a model on one sample, and returns its outputs by name, as NumPy's arrays.

        Give the inputs by name or as a mapping. A model's only input needs no name.
        """
        from . import _arrays

        service = self._description or await self.describe()
        return _arrays.unpack(service, await self.call(_arrays.pack(service, inputs, named)))

    @overload
    def map(
        self,
        bodies: Iterable[Buffer] | AsyncIterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        return_exceptions: Literal[False] = ...,
    ) -> AsyncGenerator[bytes, None]: ...

    @overload
    def map(
        self,
        bodies: Iterable[Buffer] | AsyncIterable[Buffer],
        *,
        window: int = ...,
        timeout: float | None = ...,
        deadline: float | None = ...,
        return_exceptions: bool,
    ) -> AsyncGenerator[bytes | Error, None]: ...

    def map(
        self,
        bodies: Iterable[Buffer] | AsyncIterable[Buffer],
        *,
        window: int = 32,
        timeout: float | None = None,
        deadline: float | None = None,
        return_exceptions: bool = False,
    ) -> AsyncGenerator[bytes | Error, None]:
        """As `Client.map`, for `async for`. The bodies may come from an asynchronous iterable too."""
        # Not itself a generator, so that bad arguments raise at the call.
        source = bodies if isinstance(bodies, AsyncIterable) else one_by_one(iter(bodies))
        return self._pipeline(
            source,
            checked_window(window),
            self._timeout_or_default(timeout),
            self._deadline_or_default(deadline),
            return_exceptions,
        )

    async def _pipeline(
        self,
        bodies: AsyncIterable[Buffer],
        window: int,
        timeout: float,
        deadline: float | None,
        return_exceptions: bool,
    ) -> AsyncGenerator[bytes | Error, None]:
        sent: deque[asyncio.Future[bytes | Exception]] = deque()
        try:
            async for body in bodies:
                sent.append(self._start(body, timeout, deadline))
                while sent and (len(sent) >= window or self._channel.is_full()):
                    yield to_yield(await sent.popleft(), return_exceptions)
            while sent:
                yield to_yield(await sent.popleft(), return_exceptions)
        finally:
            for future in sent:
                future.cancel()

    def _timeout_or_default(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else checked_timeout(timeout)

    def _deadline_or_default(self, deadline: float | None) -> float | None:
        return self._deadline if deadline is None else checked_deadline(deadline)

    def _start(
        self,
        body: Buffer,
        timeout: float,
        deadline: float | None,
        kind: int = REQUEST,
        *,
        timing: bool = False,
    ) -> asyncio.Future[bytes | Exception]:
        """A failure is the future's result too, so that asyncio does not warn of one that nobody awaits."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._unwatch()
            self._loop = loop
        request = self._channel.submit(body, timeout, kind=kind, deadline=deadline, timing=timing)
        self._watch()
        future: asyncio.Future[bytes | Exception] = loop.create_future()
        if request.outcome is not None:
            future.set_result(request.outcome)
            return future

        def settle(outcome: bytes | Exception) -> None:
            if not future.done():
                future.set_result(outcome)

        request.on_settled = settle
        timer = loop.call_later(timeout, self._channel.expire, request)
        future.add_done_callback(lambda _: self._release(request, timer))
        return future

    def _release(self, request: Request, timer: asyncio.TimerHandle) -> None:
        timer.cancel()
        request.on_settled = None  # It refers to the future, and so to the reply.
        self._channel.abandon(request)
        self._watch()

    def _read(self) -> None:
        for _ in range(READS_A_TURN):
            if not self._channel.receive():
                break
        self._write()

    def _write(self) -> None:
        self._channel.transmit()
        self._watch()

    def _watch(self) -> None:
        """Has the loop report what the channel now waits for."""
        if not (self._loop and self._channel.socket):
            return
        if not self._reading:
            self._loop.add_reader(self._channel.socket, self._read)
        writing = self._channel.wants_to_write()
        if writing and not self._writing:
            self._loop.add_writer(self._channel.socket, self._write)
        elif self._writing and not writing:
            self._loop.remove_writer(self._channel.socket)
        self._reading, self._writing = True, writing

    def _unwatch(self) -> None:
        if self._loop and self._channel.socket and self._reading:
            self._loop.remove_reader(self._channel.socket)
            self._loop.remove_writer(self._channel.socket)
        self._reading = self._writing = False
