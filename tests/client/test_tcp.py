"""Both clients over TCP, against a scripted server. tests/system has them against margay itself."""

import pickle
import select
import socket
import types
from concurrent.futures import ThreadPoolExecutor

import margay
import numpy as np
import pytest

from blocking import CLIENTS
from rig.client import Kind, Message, Status, reply
from rig.process import PATIENCE_S
from scripted import BRIEF, HUGE, MOST_BODY_BYTES, Listener, framed


@pytest.fixture(params=CLIENTS)
def connect(request):
    return lambda address, timeout=PATIENCE_S: CLIENTS[request.param](
        *address, transport="tcp", timeout=timeout
    )


@pytest.fixture
def client(connect, server):
    with connect(server.address) as connected:
        yield connected


@pytest.fixture
def begin(client, server):
    """Runs a method of the client on another thread, while the test plays the server."""
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit
        server.close()  # After a failure, this is what lets the thread end.


@pytest.fixture
def peer(client, server, begin):
    """The server's end of a connection that has carried one call."""
    first = begin(client.call, b"first")
    connection = server.accept()
    assert connection.echo() == first.result() == b"first"
    return connection


def wait_until_it_has_news(client):
    assert select.select([client._channel.socket], [], [], PATIENCE_S)[0]


def test_a_message_follows_its_length(client, peer, begin):
    grid = np.arange(6, dtype="<i2").reshape(2, 3).T
    begin(client.send, grid).result()
    assert peer.read(12) == bytes([0, 0, 0, 28]) + b"MG\x01\x02\x00\x00\x00\x00"
    assert peer.read(20)[8:] == grid.tobytes()
    empty = begin(client.call, b"")
    assert peer.echo() == empty.result() == b""


def test_replies_may_come_in_any_order_and_be_cut_anywhere(client, peer, begin, monkeypatch):
    bodies = [b"a", b"", b"ccc"]
    for size in range(1, 66):
        monkeypatch.setattr(client._channel, "_scratch", memoryview(bytearray(size)))
        replies = begin(list, client.map(bodies))
        peer.answer(*reversed([peer.take() for _ in bodies]))
        assert replies.result() == bodies


def test_it_reads_while_it_writes(client, peer, begin):
    # This server blocks in each reply, and reads nothing meanwhile.
    bodies = [HUGE, HUGE[1:], b"small"]
    replies = begin(list, client.map(bodies))
    for _ in bodies:
        peer.echo()
    assert replies.result() == bodies


def test_a_body_that_no_message_holds_is_not_sent(client, peer, begin):
    for method in client.call, client.send:
        with pytest.raises(margay.TooLarge, match=f"{MOST_BODY_BYTES + 1} bytes.*{MOST_BODY_BYTES}"):
            method(bytes(MOST_BODY_BYTES + 1))
    after = begin(client.call, b"after")
    assert peer.echo() == after.result() == b"after"


def test_a_request_that_is_refused_early_is_still_sent_whole(client, peer, begin):
    outcomes = begin(list, client.map([HUGE, b"after"], window=1, return_exceptions=True))
    head = Message.parse(peer.read(20)[4:])
    peer.socket.sendall(framed(reply(head.id, status=Status.TOO_LARGE)))
    assert peer.read(len(HUGE)) == HUGE
    peer.echo()
    refusal, after = outcomes.result()
    assert (type(refusal), after) == (margay.TooLarge, b"after")


def test_a_time_out_in_mid_reply_leaves_the_stream_whole(client, peer, begin):
    with pytest.raises(margay.NoReply, match="no reply within"):
        client.call(b"slow", timeout=BRIEF)
    late = framed(reply(peer.take().id, b"late"))
    peer.socket.sendall(late[:10])
    with pytest.raises(margay.NoReply):
        client.call(b"unanswered", timeout=BRIEF)
    fresh = begin(client.call, b"fresh")
    assert peer.take().body == b"unanswered"
    peer.socket.sendall(late[10:])
    assert peer.echo() == fresh.result() == b"fresh"


def test_a_time_out_in_mid_request_finishes_that_one_and_drops_those_not_begun(client, peer, begin):
    body = bytearray(HUGE)
    for each in body, b"never begun":
        with pytest.raises(margay.NoReply, match="did not take the whole request"):
            client.call(each, timeout=BRIEF)
    body.clear()
    fresh = begin(client.call, b"fresh")
    assert peer.take().body == HUGE
    assert peer.echo() == fresh.result() == b"fresh"


@pytest.mark.parametrize("end", ["close", "reset"])
def test_it_reconnects_after_an_idle_connection_has_ended(client, server, peer, begin, end):
    getattr(peer, end)()
    wait_until_it_has_news(client)
    again = begin(client.call, b"again")
    assert server.accept().echo() == again.result() == b"again"


@pytest.mark.parametrize("end", ["close", "reset"])
def test_a_request_that_may_have_run_is_not_sent_again(client, server, peer, begin, end):
    outcomes = begin(list, client.map([b"answered", b"cut off"], return_exceptions=True))
    answered, cut_off = peer.take(), peer.take()
    peer.answer(answered)
    peer.socket.sendall(framed(reply(cut_off.id, b"half"))[:-2])
    getattr(peer, end)()
    body, lost = outcomes.result()
    assert (body, type(lost), lost.may_have_run) == (b"answered", margay.ConnectionLost, True)
    assert isinstance(lost, ConnectionError) and "may have run" in str(lost)

    after = begin(client.call, b"after")
    assert server.accept().echo() == after.result() == b"after"


def test_a_request_that_was_not_wholly_sent_did_not_run(client, peer, begin):
    call = begin(client.call, HUGE)
    peer.read(100)
    peer.reset()
    with pytest.raises(margay.ConnectionLost, match="did not run") as raised:
        call.result()
    assert pickle.loads(pickle.dumps(raised.value)).may_have_run is False


@pytest.mark.parametrize(
    "foreign",
    [b"HTTP/1.1 400 Bad Request\r\n", bytes(4), framed(Message(1, kind=Kind.REQUEST))],
    ids=["http", "empty", "raw echo"],
)
def test_another_protocol_is_named_as_the_cause(client, peer, begin, foreign):
    call = begin(client.call, b"x")
    peer.take()
    peer.socket.sendall(foreign)
    with pytest.raises(margay.ConnectionLost, match=r"no margay reply.*framing: margay"):
        call.result()


def test_a_closed_port_is_refused_until_it_opens(connect):
    with Listener() as server, connect(server.address) as client:
        for method in client.call, client.send, lambda body: list(client.map([body], return_exceptions=True)):
            with pytest.raises(margay.Refused, match="nothing listens there; check the tcp_port"):
                method(b"refused")
        server.listen()
        client.send(b"heard")
        assert server.accept().take().body == b"heard"


def test_connecting_counts_towards_the_time_out(connect):
    # Linux ignores a newcomer while the listener's queue is full.
    with Listener().listen(0) as server, socket.create_connection(server.address):
        assert select.select([server.socket], [], [], PATIENCE_S)[0]
        with connect(server.address, BRIEF) as client, pytest.raises(margay.NoReply, match="no connection"):
            client.call(b"x")


def test_closing_delivers_one_way_requests_despite_an_unread_reply(client, peer):
    with pytest.raises(margay.NoReply):
        client.call(b"slow", timeout=BRIEF)
    client.send(b"last")
    peer.echo()
    wait_until_it_has_news(client)
    client.close()
    assert peer.take().body == b"last"
    assert peer.socket.recv(1) == b""  # A reset would raise.
    with pytest.raises(OSError, match="the client is closed"):
        client.call(b"x")


@pytest.mark.parametrize("kind", [margay.Client, margay.AsyncClient])
def test_bad_arguments_are_refused_at_once(kind):
    with pytest.raises(ValueError, match="transport must be 'udp' or 'tcp', not 'rdma'"):
        kind("127.0.0.1", 1, transport="rdma")
    with pytest.raises(ValueError, match="multicast group, which only UDP"):
        kind("239.1.2.3", 1, transport="tcp")
    with pytest.raises(ValueError, match="window"):
        kind("127.0.0.1", 1, transport="tcp").map([], window=0)


@pytest.mark.parametrize("connect", ["Client"], indirect=True)
def test_the_callers_own_time_does_not_count_against_a_reply(client, peer, begin, monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("margay._client.time", clock)
    replies = client.map([b"a", b"b"])
    first = begin(next, replies)
    a, b = peer.take(), peer.take()
    peer.answer(a)
    assert first.result() == b"a"
    clock.now += 1000
    second = begin(next, replies)
    peer.answer(b._replace(body=HUGE))
    assert second.result() == HUGE


@pytest.mark.parametrize("connect", ["Client"], indirect=True)
def test_an_interruption_between_a_write_and_its_count_ends_the_connection(
    client, server, peer, begin, monkeypatch
):
    def interrupted(self, data, flags):
        self.sendall(data[:7])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(socket.socket, "send", interrupted)
        client.call(b"interrupted")
    after = begin(client.call, b"after")
    assert server.accept().echo() == after.result() == b"after"
