"""What each framing answers, and where the ledger puts what it does not."""

from rig import config
from rig.client import Flags, Kind, Message, Status, reply, sockperf_message
from support.stacks import on_both_stacks

pytestmark = on_both_stacks

RAW = config.service("raw", 7000, "raw")
SOCKPERF = config.service("sockperf", 7001, "sockperf")
MARGAY = config.service("margay", 7002, "margay")

PING = Flags.CLIENT | Flags.PONG
FRAME_PAYLOAD = 1472


def body_of(size):
    return bytes(i * 7 % 251 for i in range(size))


def test_the_port_chooses_the_framing_whatever_the_datagram_looks_like(site):
    site.serve(RAW, SOCKPERF, MARGAY)
    for lookalike in (bytes(Message(1, b"body")), sockperf_message(1, PING, b"body")):
        assert site.client(RAW).ask(lookalike) == lookalike
    assert site.client(SOCKPERF).ask(sockperf_message(2, PING)) == sockperf_message(2, Flags.PONG)
    assert site.client(MARGAY).call(Message(3)) == reply(3)
    assert site.expect(replies=4).by("replies_total", "service") == {"raw": 2, "sockperf": 1, "margay": 1}


def test_raw_echoes_every_size_from_nothing_to_a_full_frame(site):
    site.serve(RAW)
    client = site.client(RAW)
    sizes = [*range(70), *range(FRAME_PAYLOAD - 20, FRAME_PAYLOAD + 1)]
    for size in sizes:
        assert client.ask(body_of(size)) == body_of(size)
    site.expect(replies=len(sizes))


def test_raw_reply_may_be_longer_than_its_request(site):
    site.serve(RAW | {"kernel": "hello"})
    assert site.client(RAW).ask(b"") == b"hello from gpu0 worker 0"
    site.expect(replies=1)


def test_raw_failure_is_silent(site):
    site.serve(RAW | {"max_request": 100})
    client = site.client(RAW)
    client.send(body_of(101))
    assert client.ask(body_of(100)) == body_of(100)
    site.expect(replies=1, too_large=1)


def test_sink_runs_requests_and_answers_none(site):
    site.serve(RAW | {"reply": False}, MARGAY)
    sink = site.client(RAW)
    for size in range(100):
        sink.send(body_of(size))
    assert site.client(MARGAY).call(Message(1)) == reply(1)
    site.expect(replies=1, one_way=100)


def test_sockperf_answers_only_pong_requests(site):
    site.serve(SOCKPERF)
    client = site.client(SOCKPERF)
    client.send(sockperf_message(1, Flags.CLIENT, b"runs silently"))
    client.send(sockperf_message(2, PING | Flags.WARM_UP))
    client.send(sockperf_message(3, Flags.CLIENT | Flags.WARM_UP))
    client.send(sockperf_message(4, Flags.PONG, b"another server's reply"))
    sequence = 0x0102030405060708
    assert client.ask(sockperf_message(sequence, PING, b"hi")) == sockperf_message(
        sequence, Flags.PONG, b"hi"
    )
    site.expect(replies=1, one_way=1, not_a_request=3)


def test_sockperf_failures_are_silent(site):
    site.serve(SOCKPERF | {"max_request": 64})
    client = site.client(SOCKPERF)
    request = sockperf_message(1, PING, body_of(50))
    for unsound in (b"", request[:13], request[:-1], sockperf_message(1, PING) + b"x"):
        client.send(unsound)
    client.send(sockperf_message(1, PING, body_of(51)))
    assert client.ask(request) == sockperf_message(1, Flags.PONG, body_of(50))
    site.expect(replies=1, bad_request=4, too_large=1)


def test_sockperf_with_a_16_byte_header_keeps_two_more_bytes_from_the_kernel(site):
    site.serve(SOCKPERF | {"kernel": "hello", "header_bytes": 16})
    client = site.client(SOCKPERF)
    client.send(sockperf_message(1, PING, b"\xab"))
    answer = client.ask(sockperf_message(2, PING, b"\xab\xcd" + body_of(784)))
    assert answer == sockperf_message(2, Flags.PONG, b"\xab\xcdhello from gpu0 worker 0")
    site.expect(replies=1, bad_request=1)


def test_margay_returns_the_id_and_the_body(site):
    site.serve(MARGAY)
    client = site.client(MARGAY)
    for id_, size in ((0, 0), (0x0102030405060708, 1), (2**64 - 1, FRAME_PAYLOAD - 16)):
        assert client.call(Message(id_, body_of(size))) == reply(id_, body_of(size))
    site.expect(replies=3)


def test_margay_one_way_request_runs_and_gets_no_answer(site):
    site.serve(MARGAY)
    client = site.client(MARGAY)
    client.send(Message(1, b"one way", Kind.ONE_WAY))
    assert client.call(Message(2)) == reply(2)
    site.expect(replies=1, one_way=1)


def test_margay_says_bad_request_to_an_unsound_header(site):
    site.serve(MARGAY)
    client = site.client(MARGAY)
    unsound = [Message(1, b"body", version=2), Message(2, kind=4)]
    # Hops or a deadline without its flag, unknown flags, too many hops, a deadline of nothing, and both.
    unsound += [
        Message(3, reserved=reserved)
        for reserved in (
            b"\0\0\1",
            b"\0\1\0",
            b"\x80\0\0",
            b"\1\x09\0",
            b"\2\0\0",
            b"\4\0\1",
            b"\2\1\1",
            b"\x08\0\0",
        )
    ]
    for request in unsound:
        assert client.call(request) == reply(request.id, status=Status.BAD_REQUEST)
    site.expect(bad_request=len(unsound))


def test_margay_never_answers_a_reply_or_another_protocol(site):
    site.serve(MARGAY)
    client = site.client(MARGAY)
    client.send(reply(1, b"body"))
    client.send(reply(2)._replace(version=9))
    client.send(Message(3, magic=b"XX"))
    client.send(bytes(Message(4))[:15])
    assert client.call(Message(5)) == reply(5)
    site.expect(replies=1, not_a_request=2, bad_request=2)


def test_margay_says_too_large_one_byte_past_max_request(site):
    site.serve(MARGAY | {"max_request": 116})
    client = site.client(MARGAY)
    assert client.call(Message(1, body_of(100))) == reply(1, body_of(100))
    assert client.call(Message(2, body_of(101))) == reply(2, status=Status.TOO_LARGE)
    site.expect(replies=1, too_large=1)


def test_margay_says_busy_past_the_backlog_and_still_answers_earlier_requests(site):
    backlog = 8
    site.serve(MARGAY | {"backlog": backlog, "batch": 4, "timeout": "60s"})
    client = site.client(MARGAY)
    site.host.freeze()
    for id_ in range(backlog):
        client.send(Message(id_, b"early"))
    assert client.call(Message(backlog)) == reply(backlog, status=Status.BUSY)

    site.host.thaw()
    assert sorted(client.receive_message() for _ in range(backlog)) == [
        reply(i, b"early") for i in range(backlog)
    ]
    site.expect(replies=backlog, busy=1)


def test_margay_says_timed_out_and_never_sends_the_late_reply(site):
    patient = RAW | {"timeout": "60s"}
    site.serve(MARGAY | {"timeout": "200ms"}, patient, host={"threads": 1})
    site.host.freeze()
    assert site.client(MARGAY).call(Message(1, b"late")) == reply(1, status=Status.TIMED_OUT)

    site.host.thaw()
    for _ in range(2):  # The one thread has then been past the late request too.
        assert site.client(patient).ask(b"awake") == b"awake"
    site.expect(replies=2, timed_out=1)


def test_warnings_about_drops_are_rate_limited(site):
    drops = 500
    site.serve(MARGAY | {"max_request": 20})
    client = site.client(MARGAY)
    for id_ in range(drops):
        assert client.call(Message(id_, body_of(5))).status == Status.TOO_LARGE
    site.nf.wait_for("too_large")
    site.expect(too_large=drops)
    assert site.nf.log.count("too_large") < drops / 10
