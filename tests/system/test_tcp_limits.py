"""Clients over TCP that do not behave. Each must cost the others nothing, and leave the ledger balanced."""

import resource
import threading
import time
from contextlib import suppress
from pathlib import Path

import margay
import pytest

from metrics.scraping import eventually, scrape
from rig.client import Message, reply
from support import tcp
from support.tcp import MIB, connect, framed, service

ECHO = service("echo", 7000)


@pytest.fixture
def driver():
    return "linux"


def send_until_blocked(client, data):
    """Returns how much the server and the two socket buffers took."""
    client.socket.settimeout(0.3)
    sent = 0
    with suppress(TimeoutError, ConnectionError):
        while sent < 1024 * MIB:
            sent += client.socket.send(data[sent % len(data) :])
    client.socket.settimeout(60)
    return sent


def test_a_client_that_never_reads_is_slowed_and_later_gets_every_reply(site):
    tcp.serve(site, ECHO)
    deaf, request = connect(site, ECHO), Message(1, bytes(60_000))
    sent = send_until_blocked(deaf, framed(request))
    assert sent < 128 * MIB
    assert eventually(scrape, lambda ledger: ledger.total("in_flight") == 0).total("backlog_bytes") < 5 * MIB
    connect(site, ECHO).check_echo()
    for _ in range(whole := sent // len(framed(request))):
        assert Message.parse(deaf.receive()) == reply(1, request.body)
    site.expect(replies=whole + 1)


def test_a_client_that_never_reads_is_reset_after_message_timeout(site):
    strict = ECHO | {"message_timeout": "200ms"}
    tcp.serve(site, strict)
    send_until_blocked(connect(site, strict, receive_buffer=4096), framed(Message(1, bytes(60_000))))
    tcp.wait_for_closings(message_timeout=1)
    eventually(lambda: scrape().total("backlog_bytes") == 0)
    site.nf.wait_for("closed 1 connection(s) as message_timeout")


@pytest.mark.parametrize("size", [1000, MIB])
def test_a_trickle_does_not_put_off_message_timeout(site, size):
    strict = ECHO | {"message_timeout": "300ms", "max_request": "2MiB"}
    tcp.serve(site, strict)
    slow, other = connect(site, strict), connect(site, strict)
    data = framed(Message(1, bytes(size)))
    slow.socket.sendall(data[:-900])
    with pytest.raises(ConnectionError):
        for byte in data[-900:]:
            slow.socket.send(bytes([byte]))
            other.check_echo()
            other.socket.settimeout(0.02)
            with pytest.raises(TimeoutError):
                other.read(1)
            other.socket.settimeout(60)
    tcp.wait_for_closings(message_timeout=1)


def test_only_a_connection_that_waits_for_nothing_is_idle(site):
    strict = ECHO | {"idle_timeout": "500ms"}
    tcp.serve(site, strict)
    site.host.freeze()
    waiting = connect(site, strict)
    waiting.send(Message(1))
    eventually(lambda: scrape().total("in_flight"))
    assert connect(site, strict).is_reset()
    tcp.wait_for_closings(idle_timeout=1)
    site.host.thaw()
    assert Message.parse(waiting.receive()) == reply(1)


def test_a_reset_in_mid_message_or_before_the_reply_frees_everything(site):
    large = ECHO | {"max_request": "4MiB"}
    tcp.serve(site, large)
    site.host.freeze()
    data = framed(Message(1, bytes(MIB)))
    for cut in 2, 10, 3000, 200_000, len(data):
        client = connect(site, large)
        client.socket.sendall(data[:cut])
        eventually(lambda cut=cut: scrape().total("in_flight") == (cut == len(data)))
        client.reset()
    tcp.wait_for_closings(broken=5)
    site.host.thaw()
    eventually(lambda: scrape().total("backlog_bytes") == 0)
    connect(site, large).check_echo(bytes(MIB))
    site.expect(replies=1, client_gone=1)


@pytest.mark.parametrize(
    "nonsense",
    [
        b"\xff\xff\xff\xff",
        (16 * MIB + 1).to_bytes(4, "big"),
        b"GET / HTTP/1.1\r\n\r\n",
        framed(b"short"),
        framed(bytes(16)),
    ],
)
def test_what_is_no_message_closes_the_connection_after_the_replies_that_are_due(site, nonsense):
    tcp.serve(site, ECHO)
    client = connect(site, ECHO)
    client.socket.sendall(framed(Message(1, b"a")) + nonsense + bytes(5000))
    assert Message.parse(client.receive()) == reply(1, b"a")
    assert client.read(1) == b""
    tcp.wait_for_closings(bad_framing=1)
    site.expect(replies=1)


def test_an_announced_length_takes_no_memory(site):
    large = ECHO | {"max_request": "16MiB", "backlog_bytes": "32MiB"}
    tcp.serve(site, large)
    for _ in range(200):
        connect(site, large).socket.sendall((16 * MIB).to_bytes(4, "big") + bytes(Message(1, bytes(100))))
    assert eventually(scrape, lambda ledger: ledger.total("connections") == 200).total("backlog_bytes") == 0
    connect(site, large).check_echo(bytes(16 * MIB - 16))
    assert tcp.closings(scrape()) == {}


def test_stalled_clients_give_way_once_others_wait_for_their_memory(site):
    tight = ECHO | {"max_request": "1MiB", "backlog_bytes": "8MiB"}
    tcp.serve(site, tight)
    for _ in range(2):
        connect(site, tight).socket.sendall(framed(Message(1, bytes(MIB - 4096)))[:100_000])
    assert eventually(lambda: scrape().total("backlog_bytes"), lambda held: held > 3 * MIB) <= 8 * MIB
    connect(site, tight).check_echo()
    assert tcp.closings(scrape()) == {}
    connect(site, tight).check_echo(bytes(MIB - 16))
    assert set(eventually(lambda: tcp.closings(scrape()))) == {"stalled"}


def test_huge_requests_that_are_slow_to_come_leave_room_for_a_picture(site):
    large = ECHO | {"max_request": "16MiB"}
    tcp.serve(site, large)
    site.host.freeze()  # So that they hold their memory, and yet are never reset as stalled.
    for client in [connect(site, large) for _ in range(7)]:
        client.socket.settimeout(0.5)
        with suppress(TimeoutError):
            client.send(Message(1, bytes(16 * MIB - 200_000)))
    held = scrape().total("in_flight")
    connect(site, large).send(*[Message(2, bytes(MIB))] * 2)
    eventually(lambda: scrape().total("in_flight") >= held + 2)
    site.host.thaw()


def test_a_client_that_still_reads_a_long_reply_is_not_idle(site):
    strict = ECHO | {"idle_timeout": "500ms", "max_request": "4MiB"}
    tcp.serve(site, strict)
    slow, request = connect(site, strict, receive_buffer=16384), Message(1, bytes(2 * MIB))
    slow.send(request)
    received = b""
    while len(received) < len(framed(request)):
        received += slow.read(min(MIB // 32, len(framed(request)) - len(received)))
        time.sleep(0.025)
    assert received == framed(reply(1, request.body))


def test_closing_with_a_reply_still_to_come_loses_no_one_way_request(site):
    tcp.serve(site, ECHO)
    site.host.freeze()
    client = margay.Client("127.0.0.1", 7000, transport="tcp")
    with pytest.raises(margay.NoReply):
        client.call(b"late", timeout=0.02)
    for _ in range(50):
        client.send(b"one way")
    threading.Timer(0.05, site.host.thaw).start()
    client.close()
    tcp.wait_for_closings(by_client=1)
    site.expect(replies=1, one_way=50)


def test_past_max_connections_a_client_is_refused_until_another_leaves(site):
    few = ECHO | {"max_connections": 3}
    groups = [{"queue": queue, "rings": [{"service": "echo", "host": "gpu0"}]} for queue in range(2)]
    tcp.serve(site, few, groups=groups)
    clients = [connect(site, few) for _ in range(3)]
    for client in clients:
        client.check_echo()
    assert all(tcp.is_refused(few) for _ in range(10))
    clients[0].socket.close()
    tcp.wait_for_closings(max_connections=10, by_client=1)
    connect(site, few).check_echo()


def test_a_client_outside_allow_is_refused(site):
    tcp.serve(site, ECHO, address=["127.0.0.1", "::1"], network={"allow": ["::1"]})
    assert tcp.is_refused(ECHO)
    connect(site, ECHO, address="::1").check_echo()
    tcp.wait_for_closings(not_allowed=1)


def test_with_no_descriptors_left_new_clients_are_refused_and_old_ones_served(site):
    tcp.serve(site, ECHO)
    old = connect(site, ECHO)
    old.check_echo()
    used = {int(path.name) for path in Path(f"/proc/{site.nf.pid}/fd").iterdir()}
    lowest_free = min(set(range(1000)) - used)
    _, hard = resource.prlimit(site.nf.pid, resource.RLIMIT_NOFILE)

    # First with none at all, and then with only those that are kept for scrapes.
    for limit in lowest_free, lowest_free + 2:
        resource.prlimit(site.nf.pid, resource.RLIMIT_NOFILE, (limit, hard))
        assert all(tcp.is_refused(ECHO) for _ in range(5))
        old.check_echo()
    tcp.wait_for_closings(no_resources=10)
    resource.prlimit(site.nf.pid, resource.RLIMIT_NOFILE, (hard, hard))
    connect(site, ECHO).check_echo()


def test_a_client_that_never_reads_does_not_hold_up_a_drain(site):
    patient = ECHO | {"message_timeout": "1h"}
    tcp.serve(site, patient)
    send_until_blocked(connect(site, patient), framed(Message(1, bytes(60_000))))
    assert tcp.closings(site.finish()) == {"drained": 1}
