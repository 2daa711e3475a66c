"""The Python client over UDP, against a mock service on loopback."""

import array
import contextlib
import itertools
import os
import pickle
import random
import shutil
import socket
import subprocess
import sys
import types
from pathlib import Path

import margay
import numpy as np
import pytest

from scripted import BRIEF
from udp_service import HEADER_BYTES, Service, echo, echo_unless_told, loopback_socket, numbered, reply_to

PACKAGE = Path(__file__).resolve().parents[2] / "clients" / "python"


@pytest.fixture
def client(service):
    with margay.Client(*service.address, timeout=60) as connected:
        yield connected


@pytest.fixture
def clock(monkeypatch):
    """The client's clock, which moves only when the test moves it."""
    fake = types.SimpleNamespace(now=0.0)
    fake.monotonic = lambda: fake.now
    monkeypatch.setattr("margay._client.time", fake)
    return fake


def test_call_frames_the_request_and_returns_the_body(service, client):
    assert client.call(b"hello") == b"hello"
    assert client.call(b"") == b""
    service.wait_until_handled(2)
    first, second = service.requests
    assert first[:8] == b"MG\x01\x00\x00\x00\x00\x00"
    assert first[HEADER_BYTES:] == b"hello"
    assert first[8:HEADER_BYTES] != second[8:HEADER_BYTES]


@pytest.fixture
def service6():
    try:
        running = Service(echo_unless_told, "::1")
    except OSError as error:
        pytest.skip(f"this machine has no IPv6 loopback: {error}")
    with contextlib.closing(running):
        yield running


@pytest.mark.parametrize("host", ["::1", "[::1]"])
def test_ipv6_carries_the_largest_body_and_is_named_in_brackets(service6, host):
    port = service6.address[1]
    with margay.Client(host, port, timeout=60) as client:
        assert client.call(bytes(65491)) == bytes(65491)
        with pytest.raises(margay.Busy, match=rf"^\[::1\]:{port}: "):
            client.call(b"busy")


def test_a_name_stands_for_its_ipv4_address_or_else_its_ipv6_one(service, service6, monkeypatch):
    def resolving_to(*servers):
        found = [(each.socket.family, socket.SOCK_DGRAM, 0, "", each.address) for each in servers]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        return margay.Client("name", 1, timeout=60)

    for servers, body in ([service6, service], b"four"), ([service6], b"six"):
        with resolving_to(*servers) as client:
            assert client.call(body) == body
        servers[-1].wait_until_handled(1)
        assert [request[HEADER_BYTES:] for request in servers[-1].requests] == [body]


def test_send_is_one_way(service, client):
    assert client.send(b"drop") is None
    service.wait_until_handled(1)
    assert service.requests[0][:8] == b"MG\x01\x02\x00\x00\x00\x00"
    assert service.requests[0][HEADER_BYTES:] == b"drop"


GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


@pytest.mark.parametrize(
    "body",
    [
        GRID,
        GRID.T,
        GRID[::-2, 1::2],
        GRID.astype(np.float16).T,
        GRID[:0],
        np.float32(2),
        array.array("h", [1, 2]),
    ],
)
def test_any_buffer_is_sent_by_rows(client, body):
    assert client.call(body) == body.tobytes()


@pytest.mark.parametrize("body", ["text", 5, [1, 2], None])
def test_a_body_must_be_a_buffer(client, body):
    with pytest.raises(TypeError, match="bytes-like"):
        client.call(body)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (1, margay.BadRequest),
        (2, margay.TooLarge),
        (3, margay.Busy),
        (4, margay.NoHost),
        (5, margay.HostLost),
        (6, margay.TimedOut),
        (7, margay.KernelError),
        (8, margay.DeadlinePassed),
        (9, margay.UnknownStatus),
        (255, margay.UnknownStatus),
    ],
)
def test_each_status_has_its_exception(service, client, status, kind):
    service.respond = lambda request: [reply_to(request, status)]
    with pytest.raises(margay.StatusError, match=f"127.0.0.1:{service.address[1]}") as raised:
        client.call(b"x")
    # Process pools pickle exceptions.
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert (type(error), error.status) == (kind, status)


def test_silence_is_no_reply_and_the_request_is_not_repeated(service):
    with margay.Client(*service.address, timeout=BRIEF) as client:
        with pytest.raises(margay.NoReply, match="no reply within") as raised:
            client.call(b"drop")
        assert client.call(b"next", timeout=60) == b"next"
    assert isinstance(raised.value, TimeoutError)
    assert not isinstance(raised.value, margay.StatusError)
    service.wait_until_handled(2)
    assert [request[HEADER_BYTES:] for request in service.requests] == [b"drop", b"next"]


def test_a_late_reply_is_not_taken_for_the_next(service, client):
    with pytest.raises(margay.NoReply):
        client.call(b"drop", timeout=BRIEF)
    service.wait_until_handled(1)
    service.respond = lambda request: [reply_to(service.requests[0]), reply_to(request)]
    assert client.call(b"fresh") == b"fresh"


def test_malformed_datagrams_are_ignored(service, client):
    def respond(request):
        wrong = reply_to(request, body=b"wrong")
        # Every byte of the header but the status.
        damaged = [
            wrong[:at] + bytes([wrong[at] ^ 2]) + wrong[at + 1 :] for at in range(HEADER_BYTES) if at != 4
        ]
        return [b"", wrong[: HEADER_BYTES - 1], request, *damaged, reply_to(request, body=b"right")]

    service.respond = respond
    assert client.call(b"x") == b"right"


def test_a_reply_from_another_port_is_ignored(service, client):
    def respond(request):
        with loopback_socket() as stranger:
            stranger.sendto(reply_to(request, body=b"foreign"), service.client_address)
        return echo(request)

    service.respond = respond
    assert client.call(b"ours") == b"ours"


def test_a_closed_port_is_refused(deaf_port):
    with margay.Client(*deaf_port.getsockname(), timeout=60) as client:
        with pytest.raises(margay.Refused, match="nothing listens") as raised:
            client.call(b"x")
        assert isinstance(raised.value, ConnectionRefusedError)
        with pytest.raises(margay.Refused):
            list(client.map(numbered(5), return_exceptions=True))


def test_an_old_refusal_does_not_fail_a_call_once_the_port_is_open(deaf_port):
    with margay.Client(*deaf_port.getsockname()) as client:
        client.send(b"refused")
        deaf_port.connect(client._channel.socket.getsockname())
        with pytest.raises(margay.NoReply):
            client.call(b"heard", timeout=BRIEF)
    assert deaf_port.recv(100, socket.MSG_DONTWAIT)[HEADER_BYTES:] == b"heard"


def test_the_largest_body_passes_and_one_more_byte_is_too_large(client):
    assert client.call(bytes(65491)) == bytes(65491)
    for method in client.call, client.send:
        with pytest.raises(margay.TooLarge, match=r"65492 bytes.*65491"):
            method(bytes(65492))


def test_bad_arguments_are_refused_at_once(service, client):
    for timeout in 0, -1, float("nan"), float("inf"):
        with pytest.raises(ValueError, match="timeout"):
            margay.Client(*service.address, timeout=timeout)
        with pytest.raises(ValueError, match="timeout"):
            client.map([], timeout=timeout)
    with pytest.raises(ValueError, match="window"):
        client.map([], window=0)
    with pytest.raises(ValueError, match="port"):
        margay.Client("127.0.0.1", 65536)


def test_leaving_the_block_closes_the_client(service):
    with margay.Client(*service.address) as client:
        pass
    with pytest.raises(OSError, match="Bad file descriptor"):
        client.call(b"x")


def test_map_takes_an_array_by_rows_and_may_be_empty(client):
    assert list(client.map(GRID.T)) == [column.tobytes() for column in GRID.T]
    assert list(client.map([])) == []


def test_map_is_lazy_and_keeps_to_its_window(client):
    taken = []
    endless = (taken.append(number) or b"%d" % number for number in itertools.count())
    replies = client.map(endless, window=4)
    assert taken == []
    for number in range(10):
        assert next(replies) == b"%d" % number
        assert len(taken) == number + 4


@pytest.mark.parametrize("seed", range(5))
def test_map_keeps_order_when_replies_are_reordered_duplicated_and_dropped(service, client, clock, seed):
    chance = random.Random(seed)
    window = 48
    bodies = numbered(window)
    lost = set(chance.sample(bodies[1:], 6))
    held = []

    def respond(request):
        if request[HEADER_BYTES:] not in lost:
            held.extend([reply_to(request)] * chance.choice([1, 1, 2, 3]))
        # Nothing is answered until the whole window is in flight.
        return chance.sample(held, len(held)) if request[HEADER_BYTES:] == bodies[-1] else []

    service.respond = respond
    replies = client.map(bodies, window=window, return_exceptions=True)
    outcomes = [next(replies)]
    service.wait_until_handled(window)
    clock.now += 1000
    outcomes += [type(outcome) if isinstance(outcome, margay.Error) else outcome for outcome in replies]
    assert outcomes == [margay.NoReply if body in lost else body for body in bodies]


def test_map_slides_its_window_over_reordered_replies(service, client):
    chance = random.Random(1)
    held = []

    def respond(request):
        held.append(reply_to(request))
        group = held[-5:] * 2
        return chance.sample(group, len(group)) if len(held) % 5 == 0 else []

    service.respond = respond
    assert list(client.map(numbered(500), window=8)) == numbered(500)


def test_map_raises_a_failure_in_its_turn_and_the_client_lives_on(client):
    replies = client.map([b"a", b"b", b"busy", b"c"])
    assert [next(replies), next(replies)] == [b"a", b"b"]
    with pytest.raises(margay.Busy):
        next(replies)
    assert list(replies) == []
    assert client.call(b"d") == b"d"


def test_map_can_yield_failures_in_place(client):
    outcomes = client.map([b"busy", bytes(70000), b"a"], return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [margay.Busy, margay.TooLarge, bytes]


def test_map_has_its_own_time_out(client):
    with pytest.raises(margay.NoReply, match=f"within {BRIEF} s"):
        list(client.map([b"drop"], timeout=BRIEF))


def test_a_slow_consumer_causes_no_time_outs(service, client, clock):
    bodies = numbered(40)
    for index, reply in enumerate(client.map(bodies, window=8)):
        assert reply == bodies[index]
        service.wait_until_handled(min(index + 8, len(bodies)))
        clock.now += 1000
    assert clock.now == 1000 * len(bodies)


@pytest.mark.parametrize("system_limit", [1 << 30, 64 * 1024])
def test_replies_never_overflow_the_receive_buffer(service, client, monkeypatch, system_limit):
    monkeypatch.setattr("margay._udp.MAX_ROOM_BYTES", system_limit)
    bodies = numbered(300, size=4000)

    def one_at_a_time():
        """Lets each reply arrive before the next request, so that they pile up unread."""
        for index, body in enumerate(bodies):
            service.wait_until_handled(index)
            yield body

    assert list(client.map(one_at_a_time(), window=len(bodies))) == bodies


def test_calls_and_maps_may_interleave(client):
    left, right = numbered(20, size=2), numbered(20, size=3)
    others = client.map(right, window=7)
    joined = [client.call(reply + next(others)) for reply in client.map(left, window=4)]
    assert joined == [left[index] + right[index] for index in range(20)]


def test_abandoned_maps_do_not_narrow_later_ones(client, monkeypatch):
    monkeypatch.setattr("margay._udp.MAX_ROOM_BYTES", 64 * 1024)
    for _ in range(20):
        assert next(client.map([b"a"] + [b"drop"] * 7, window=8)) == b"a"
    bodies = iter(numbered(9))
    next(client.map(bodies, window=8))
    assert len(list(bodies)) == 1


def test_pip_installs_a_working_typed_package(service, tmp_path):
    # A copy, because setuptools builds inside the source folder.
    source = shutil.copytree(
        PACKAGE, tmp_path / "source", ignore=shutil.ignore_patterns("build", "*.egg-info")
    )
    target = tmp_path / "installed"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-build-isolation",
        "--no-cache-dir",
        "--target",
        target,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True, env=environment)

    # -S leaves only the standard library beside the package.
    script = f"import margay; print(margay.__file__, margay.Client(*{service.address}).call(b'hi'))"
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", script], cwd=target, env=environment, text=True
    )
    assert output == f"{target / 'margay' / '__init__.py'} b'hi'\n"
    assert (target / "margay" / "py.typed").exists()
