"""The Python clients against margay itself, and the examples in their page of the manual."""

import asyncio
import random
import re
import select
import sys
from pathlib import Path

import margay
import pytest

from client.blocking import CLIENTS
from rig import config, doctor, namespace, programs
from rig.process import PATIENCE_S, Process, run
from rig.wire import DPU_ADDRESS

PORT = 7000
ECHO = config.service("echo", PORT, "margay", tcp_port=PORT, timeout="60s")
PAGE = Path(__file__).resolve().parents[2] / "docs/client.md"
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def driver():
    return "linux"


def connect(kind):
    return CLIENTS[kind](DPU_ADDRESS, PORT, transport="tcp", timeout=PATIENCE_S)


def test_bodies_of_any_size_up_to_the_largest_are_pipelined(site):
    site.serve(ECHO | {"max_request": "16MiB"})
    noise = random.Random(1).randbytes((16 << 20) - 16)
    bodies = [noise, b"", noise[1 : 3 << 20], *(noise[size : 2 * size] for size in range(0, 90_000, 997))]
    for kind in CLIENTS:
        with connect(kind) as client:
            client.send(b"one way")
            assert list(client.map(bodies)) == bodies
    site.expect(replies=2 * len(bodies), one_way=2)


def test_a_request_over_the_limit_fails_alone(site):
    site.serve(ECHO | {"max_request": 100})
    for kind in CLIENTS:
        with connect(kind) as client:
            outcomes = client.map([b"a", bytes(1 << 20), bytes(84)], return_exceptions=True)
            assert [type(outcome) for outcome in outcomes] == [bytes, margay.TooLarge, bytes]
    assert site.expect(replies=4, too_large=2).total("connections_total") == 2


def test_a_client_outlives_its_idle_connection(site):
    site.serve(ECHO | {"idle_timeout": "500ms"})
    clients = [site.hold(connect(kind)) for kind in CLIENTS]
    for client in clients:
        assert client.call(b"before") == b"before"
    for client in clients:
        assert select.select([client._channel.socket], [], [], PATIENCE_S)[0]
        assert client.call(b"after") == b"after"
    assert site.expect(replies=4).total("connections_total") == 4


def test_more_tasks_than_the_backlog_holds_are_all_answered(site):
    site.serve(ECHO | {"backlog": 64})
    bodies = [b"%d" % number for number in range(2000)]

    async def call_all():
        async with margay.AsyncClient(DPU_ADDRESS, PORT, transport="tcp", timeout=PATIENCE_S) as client:
            return await asyncio.gather(*map(client.call, bodies))

    assert asyncio.run(call_all()) == bodies
    site.expect(replies=len(bodies))


@pytest.mark.parametrize("example", EXAMPLES, ids=["udp", "deadline", "tcp", "asyncio"])
def test_an_example_runs_after_the_command_that_it_names(example):
    namespace.enter()
    (arguments,) = re.findall(r"# after `margay (serve .*)`", example)
    with Process([programs.built(doctor.CLI), *arguments.split(), "--backend=cpu"]) as server:
        server.wait_for("margay call ")
        assert "Warning" not in run(sys.executable, "-B", "-X", "dev", "-c", example)
        server.stop()
