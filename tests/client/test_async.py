"""What only `AsyncClient` does, and what it does over UDP. test_tcp.py has the rest."""

import asyncio
import contextlib

import margay
import pytest

from blocking import Blocking
from rig.process import PATIENCE_S
from scripted import BRIEF, HUGE
from udp_service import numbered


def run(scenario, address, transport):
    async def with_a_client():
        faults = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context))
        async with margay.AsyncClient(*address, transport=transport, timeout=PATIENCE_S) as client:
            await scenario(client)
        assert faults == []

    asyncio.run(with_a_client())


def test_tasks_share_one_connection_and_each_gets_its_own_reply(server):
    bodies = numbered(200)

    def answer_backwards():
        peer = server.accept()
        peer.answer(*reversed([peer.take() for _ in bodies]))

    async def scenario(client):
        *replies, _ = await asyncio.gather(*map(client.call, bodies), asyncio.to_thread(answer_backwards))
        assert replies == bodies

    run(scenario, server.address, "tcp")


def test_cancelling_finishes_a_request_that_was_begun_and_drops_one_that_was_not(server):
    async def scenario(client):
        begun, waiting, kept = (
            asyncio.create_task(client.call(each)) for each in (HUGE, b"waiting", b"kept")
        )
        peer = await asyncio.to_thread(server.accept)
        await asyncio.to_thread(peer.read, 20)
        begun.cancel()
        waiting.cancel()
        await asyncio.wait([begun, waiting])
        assert await asyncio.to_thread(peer.read, len(HUGE)) == HUGE
        assert await asyncio.to_thread(peer.echo) == await kept == b"kept"

    run(scenario, server.address, "tcp")


def test_closing_fails_the_calls_that_wait(server):
    async def scenario(client):
        call = asyncio.create_task(client.call(b"x"))
        await asyncio.to_thread(lambda: server.accept().take())
        await client.close()
        with pytest.raises(OSError, match="the client is closed"):
            await call

    run(scenario, server.address, "tcp")


def test_more_calls_at_once_than_the_receive_buffer_holds_lose_no_reply(service, monkeypatch):
    monkeypatch.setattr("margay._udp.MAX_ROOM_BYTES", 64 * 1024)
    bodies = numbered(500, size=4000)

    async def scenario(client):
        calls = asyncio.gather(*map(client.call, bodies))
        await asyncio.sleep(0)
        assert 0 < len(client._channel._unanswered) < 100
        assert await calls == bodies

    run(scenario, service.address, "udp")


def test_map_takes_an_asynchronous_source_lazily(service):
    taken = []

    async def endless():
        while True:
            taken.append(b"%d" % len(taken))
            yield taken[-1]

    async def scenario(client):
        async with contextlib.aclosing(client.map(endless(), window=4)) as replies:
            for number in range(10):
                assert await anext(replies) == b"%d" % number
                assert len(taken) == number + 4

    run(scenario, service.address, "udp")


def test_failures_over_udp_are_those_of_the_blocking_client(service):
    with Blocking(*service.address, timeout=PATIENCE_S) as client:
        outcomes = client.map([b"busy", bytes(70000), b"a"], return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [margay.Busy, margay.TooLarge, bytes]
        with pytest.raises(margay.Busy):
            list(client.map([b"busy", b"drop"]))
        with pytest.raises(margay.NoReply, match=f"no reply within {BRIEF} s"):
            client.call(b"drop", timeout=BRIEF)
        assert client.call(b"next") == b"next"


def test_a_closed_udp_port_is_refused_to_a_call_and_to_a_later_send(deaf_port):
    async def scenario(client):
        with pytest.raises(margay.Refused, match="check the udp_port"):
            await client.call(b"x")
        with pytest.raises(margay.Refused):
            for _ in range(1000):
                await client.send(b"x")
                await asyncio.sleep(0.001)  # The event loop reads the refusal, with no request to give it to.

    run(scenario, deaf_port.getsockname(), "udp")


def test_it_serves_one_event_loop_after_another(service):
    client = margay.AsyncClient(*service.address, timeout=PATIENCE_S)
    try:
        assert [asyncio.run(client.call(body)) for body in (b"a", b"b")] == [b"a", b"b"]
    finally:
        asyncio.run(client.close())
