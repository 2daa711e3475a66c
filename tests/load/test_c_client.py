"""libmargay-client over UDP and TCP. tests/rdma/client_cases.py has RDMA."""

import re
import signal
import socket
import threading
from ctypes import byref, c_void_p
from pathlib import Path

import pytest

from commands import CLOSED, echo, echoed, margay, silence
from rig import programs
from rig.client import Kind, Message, Status, reply
from rig.process import PATIENCE_S, run
from streams import Peer, framed, serve_on_loopback, service
from support.c_client import LARGEST_BODY, LIBRARY, CallError, CClient, function, name_of

HEADER = Path(__file__).resolve().parents[2] / "clients/c/include/margay/client.h"
MIB = 1 << 20


def test_it_exports_what_its_header_declares_and_needs_few_libraries():
    library = programs.built(LIBRARY)
    exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()}
    assert exported == set(re.findall(r"\b(margay_client_\w+)\(", HEADER.read_text()))
    dynamic = run("readelf", "-d", library)
    assert "soname: [libmargay-client.so.1]" in dynamic
    needed = set(re.findall(r"Shared library: \[lib([^.]+)", dynamic))
    assert needed - {"c", "m", "gcc_s", "stdc++"} == {"fmt", "ibverbs", "rdmacm"}
    assert margay("--version").stdout.split()[1] == function("version")()


def test_every_status_of_the_header_has_its_name():
    statuses = re.findall(r"MARGAY_(\w+) = (-?\d+)", HEADER.read_text())
    assert len(statuses) == 16
    assert [name_of(int(number)) for _, number in statuses] == [name.lower() for name, _ in statuses]
    assert {name_of(number) for number in (9, -8, -(2**31))} == {"unknown"}


def test_a_real_margay_is_called_on_each_transport_and_family(site):
    serve_on_loopback(site, service("echo", 7000, max_request=2000))
    for target in "127.0.0.1", "[::1]", "tcp://localhost", "tcp://[::1]":
        with CClient(f"{target}:7000") as client:
            assert client.call(b"") == b""
            with pytest.raises(CallError, match=r"^too_large: .*max_request"):
                client.call(bytes(2000))
            client.send(b"one way")
            client.check_echo(range(50))
            assert client.call(b"last") == b"last"
            client.close()
    site.expect(replies=4 * 52, one_way=4, too_large=4)


def test_the_largest_messages_pass_both_ways_at_once(site):
    serve_on_loopback(site, service("echo", 7000, max_request="16MiB"))
    with CClient("tcp://127.0.0.1:7000") as client:
        client.check_echo([LARGEST_BODY, 1, LARGEST_BODY, MIB])
        with pytest.raises(CallError, match=f"^invalid: .* leaves {LARGEST_BODY} bytes"):
            client.call(bytes(LARGEST_BODY + 1))
    site.expect(replies=4)


@pytest.mark.parametrize("way", ["call", "send"])
def test_it_reads_while_it_waits_to_write(tcp_mock, way):
    def echo_requests(peer):
        while True:
            if Message.parse(request := peer.receive()).kind == Kind.REQUEST:
                peer.send(echoed("margay", request))

    with CClient(tcp_mock(echo_requests)) as client:
        for tag in range(3):
            client.submit(bytes(LARGEST_BODY), tag)
        getattr(client, way)(b"behind them")
        assert [len(result.body) for result in client.gather().values()] == [LARGEST_BODY] * 3


def test_replies_may_come_in_any_order_and_cut_anywhere(tcp_mock):
    pieces = threading.Semaphore(0), threading.Semaphore(0)

    def byte_by_byte(peer):
        requests = [peer.receive() for _ in range(3)]
        for byte in b"".join(framed(echoed("margay", request)) for request in reversed(requests)):
            peer.socket.send(bytes([byte]))
            pieces[0].release()
            pieces[1].acquire(timeout=PATIENCE_S)

    with CClient(tcp_mock(byte_by_byte)) as client:
        for tag in range(3):
            client.submit(b"x" * tag, tag)
        results = []
        while client.pending:
            assert pieces[0].acquire(timeout=PATIENCE_S)
            assert client.is_readable(PATIENCE_S)
            results += filter(None, [client.poll(0)])
            pieces[1].release()
    assert [(result.tag, result.body) for result in results] == [(2, b"xx"), (1, b"x"), (0, b"")]


def test_a_request_times_out_once_and_its_late_reply_is_dropped(tcp_mock):
    def answer_late(peer):
        peer.send(*(echoed("margay", peer.receive()) for _ in range(3)))
        peer.echo()

    with CClient(tcp_mock(answer_late)) as client:
        assert not client.is_readable()
        client.submit(b"first", 7, timeout_ms=20)
        assert client.gather()[7].status == "no_reply"
        assert not client.is_readable()
        with pytest.raises(CallError, match=r"^no_reply: no reply from tcp://127"):
            client.call(b"second", timeout_ms=20)
        assert client.call(b"third", timeout_ms=-1) == b"third"
        assert client.poll(-1) is None


def test_replies_that_came_while_the_caller_was_busy_do_not_time_out(mock):
    server = mock(silence)
    with CClient(server.address) as client, CClient(mock(silence).address) as clock:
        for tag in range(20):
            client.submit(b"x", tag, timeout_ms=1)
        server.wait_for(20)
        for request in server.requests:
            server.send(echoed("margay", request), server.senders[0])
        with pytest.raises(CallError, match=r"^no_reply"):
            clock.call(b"", timeout_ms=20)
        assert [result.status for result in client.gather().values()] == ["ok"] * 20


def test_a_call_keeps_other_results_for_poll_and_the_descriptor_shows_them(mock):
    with CClient(mock(echo()).address) as client:
        assert not client.is_readable()
        client.submit(b"submitted", 2**64 - 1)
        assert client.call(b"called") == b"called"
        assert client.is_readable()
        assert client.poll(0) == (2**64 - 1, "ok", b"submitted", "", -1, -1)
        assert not client.is_readable()


def test_a_status_from_a_newer_server_is_a_failure(mock):
    server = mock(lambda _, request: [reply(Message.parse(request).id, b"unwanted", 200)])
    with CClient(server.address) as client, pytest.raises(CallError, match=r"^unknown: status_200"):
        client.call(b"")


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        (lambda peer: None, "closed the connection"),
        (lambda peer: peer.socket.send(framed(bytes(100))[:50]), "closed the connection"),
        (Peer.reset, "reset the connection: .*max_connections"),
        (lambda peer: peer.socket.send(b"HTTP/1.1 400"), "announced a reply of 1213486160 bytes"),
        (lambda peer: peer.send(b"MG"), "announced a reply of 2 bytes"),
        (lambda peer: peer.send(Message(1)), "was no reply"),
    ],
)
def test_the_end_of_a_connection_fails_what_is_open_after_the_replies_before_it(tcp_mock, ending, told):
    def answer_one(peer):
        first, _ = peer.receive(), peer.receive()
        peer.send(reply(Message.parse(first).id, status=Status.BUSY))
        ending(peer)

    with CClient(tcp_mock(answer_one)) as client:
        client.submit(b"", 0)
        client.submit(b"", 1)
        results = client.gather()
        assert [results[0].status, results[1].status] == ["busy", "disconnected"]
        assert re.search(told, results[1].error)
        assert not client.is_readable()
        for again in client.call, client.send, lambda body: client.submit(body, 2):
            with pytest.raises(CallError, match=f"^disconnected: .*{told}"):
                again(b"")


def test_writing_to_a_closed_connection_raises_no_signal(tcp_mock):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])  # Blocked, it stays pending though ignored.
    try:
        with CClient(tcp_mock(lambda peer: None)) as client:
            assert client.is_readable(PATIENCE_S)
            client.submit(b"draws a reset", 0)
            client.submit(b"meets it", 1)
            assert [result.status for result in client.gather().values()] == ["disconnected"] * 2
        assert signal.SIGPIPE not in signal.sigpending()
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPIPE])


def test_a_server_that_never_reads_fills_a_bounded_queue():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = CClient(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(CallError, match=r"^no_reply: .*did not take the request"):
            client.send(bytes(LARGEST_BODY), timeout_ms=20)
        with pytest.raises(CallError, match=r"^queue_full: "):
            for tag in range(6):
                client.submit(bytes(LARGEST_BODY), tag)
        assert client.pending >= 3
        with pytest.raises(CallError, match=r"^no_reply: .*did not acknowledge"):
            client.close()


def test_connecting_gives_up_at_its_timeout():
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        target = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        with CClient(target), pytest.raises(CallError, match=r"^no_reply: cannot connect"):
            CClient(target, timeout_ms=20)  # Linux drops a SYN that finds the backlog full.


def test_a_closed_port_is_refused_and_a_udp_client_outlives_that(site, mock):
    with pytest.raises(CallError, match=f"^refused: .*nothing listens on tcp://{CLOSED}"):
        CClient(f"tcp://{CLOSED}")
    with CClient(CLOSED) as client:
        for ask in client.call, client.send:
            with pytest.raises(CallError, match=f"^refused: .*nothing listens on {CLOSED}"):
                ask(b"")
        mock(echo(), "127.0.0.1", 9)
        assert client.call(b"now") == b"now"


def test_a_group_takes_only_one_way_requests(site):
    run("ip", "route", "add", "239.1.2.3", "dev", "lo")
    with CClient("239.1.2.3:7070") as client:
        client.send(b"")
        with pytest.raises(CallError, match=r"^invalid: .*multicast group, which never answers"):
            client.call(b"")


@pytest.mark.parametrize(
    "target", ["", "tcp://", "tcp://127.0.0.1", "http://127.0.0.1:1", "rdma://::1:1", "tcp://239.1.2.3:1"]
)
def test_a_faulty_target_is_named(site, target):
    with pytest.raises(CallError, match=f"^invalid: .*{target}.* is (not a HOST:PORT|a multicast group)"):
        CClient(target)


def test_null_arguments_are_refused(mock):
    handle = c_void_p(1)
    with CClient(mock(echo()).address) as client:
        for null, name, *arguments in [
            ("target", "open", None, 0, byref(handle)),
            ("client", "open", b"127.0.0.1:9", 0, None),
            ("client", "call", None, b"", 0, 0, None),
            ("body", "call", client.handle, None, 1, 0, None),
            ("client", "send", None, b"", 0, 0),
            ("body", "submit", client.handle, None, 1, 0, 0),
            ("result", "poll", client.handle, 0, None),
            ("client", "fd", None),
        ]:
            assert name_of(function(name)(*arguments)) == "invalid"
            assert function("error")() == f"`{null}` is null".encode()
        assert function("call")(client.handle, None, 0, -1, None) == 0
    assert (handle.value, function("close")(None), function("pending")(None)) == (None, 0, 0)


def test_closing_tells_of_one_way_requests_that_a_late_reply_could_still_lose():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = CClient(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(CallError):
            client.call(b"never answered", timeout_ms=20)
        client.send(b"one way")
        with pytest.raises(CallError, match=r"^no_reply"):
            client.close()
