"""Lets one test drive either client."""

import asyncio

import margay


class Blocking:
    """An `AsyncClient` with the face of a `Client`. Its event loop runs only within these methods."""

    def __init__(self, *arguments, **keys):
        self._client = margay.AsyncClient(*arguments, **keys)
        self._channel = self._client._channel
        self._loop = asyncio.new_event_loop()
        self._faults = []
        self._loop.set_exception_handler(lambda _, context: self._faults.append(context))
        self._run = self._loop.run_until_complete

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self._run(self._loop.shutdown_asyncgens())
        self._loop.close()
        assert self._faults == []

    def close(self):
        self._run(self._client.close())

    def call(self, body, **keys):
        return self._run(self._client.call(body, **keys))

    def timed_call(self, body, **keys):
        return self._run(self._client.timed_call(body, **keys))

    def send(self, body, **keys):
        return self._run(self._client.send(body, **keys))

    def map(self, bodies, **keys):
        replies = self._client.map(bodies, **keys)
        return iter(lambda: self._run(anext(replies, None)), None)


CLIENTS = {"Client": margay.Client, "AsyncClient": Blocking}
