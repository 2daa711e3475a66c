"""`margay call` sends one body and prints one reply, or names the failure."""

import os
import random

import pytest

from commands import CLOSED, FRAMINGS, PATIENT, echo, echoed, margay, on_terminal, silence
from rig import config, wire
from rig.client import Message, Status, reply

BINARY = bytes(range(256))


def test_every_framing_of_a_real_margay_by_name_and_by_address(site, tmp_path):
    services = [config.service(name, 9000 + n, name, timeout="60s") for n, name in enumerate(FRAMINGS)]
    lynx = config.service("lynx", 9003, "sockperf", header_bytes=16, timeout="60s")
    lenet = config.service("lenet", 9004, "margay", "lenet", timeout="60s")
    site.serve(*services, lynx, lenet, config.service("sink", 9005, "raw", reply=False, timeout="60s"))
    (tmp_path / "a body").write_bytes(BINARY)

    def call(*arguments, **options):
        result = margay("call", *arguments, *PATIENT, **options)
        return result.returncode, result.stdout

    assert call("--config", site.config, "sink", "unanswered") == (0, b"")
    for service in *services, lynx:
        name = "--config", site.config, service["name"]
        address = [f"{wire.DPU_ADDRESS}:{service['udp_port']}", "--framing", service["framing"]]
        address += ["--header-bytes", 16] if service is lynx else []
        assert call(*name, "héllo {}") == (0, "héllo {}".encode())
        assert call(*name, "--file", tmp_path / "a body") == (0, BINARY)
        assert call(*address, given=BINARY) == (0, BINARY)
        assert call(*address, "", given=b"unread") == (0, b"")
    for name in "sockperf", "margay":
        assert call("--config", site.config, name, "--one-way", "x") == (0, b"")

    refused = margay("call", "--config", site.config, "lenet", "no image", *PATIENT)
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert "bad_request: " in refused.stderr
    site.expect(replies=16, one_way=3, bad_request=1)


@pytest.mark.parametrize("status", [*list(Status)[1:], 200])
def test_a_failure_is_named(mock, status):
    server = mock(lambda _, request: [reply(Message.parse(request).id, b"unwanted", status)])
    result = margay("call", *server.target(), "x", *PATIENT)
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"error: {'status_200' if status == 200 else status.name.lower()}: " in result.stderr


def test_only_its_own_sound_reply_is_taken(mock):
    def answer(_, request):
        right = reply(Message.parse(request).id, b"right")
        flaws = [{"id": right.id + 1}, {"magic": b"MX"}, {"version": 2}, {"kind": 0}, {"reserved": b"\0\0\1"}]
        return [b"", b"MG", *(right._replace(body=b"wrong", **flaw) for flaw in flaws), right]

    assert margay("call", *mock(answer).target(), "x", *PATIENT).stdout == b"right"


def test_a_sockperf_reply_needs_its_length_and_no_client_bit(mock):
    def answer(_, request):
        right = echoed("sockperf", request)
        return [request[:-1] + b"?", right + b"?", right[:13], right]

    assert margay("call", *mock(answer).target("sockperf"), "x", *PATIENT).stdout == b"x"


@pytest.mark.parametrize("framing", FRAMINGS)
def test_silence_times_out_and_is_not_retried(mock, framing):
    server = mock(silence)
    result = margay("call", *server.target(framing), "x", "--timeout", "50ms")
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"no reply from {server.address} within 0.05 s" in result.stderr
    server.wait_for(1)
    assert len(server.requests) == 1


def test_a_closed_port_is_told_at_once(site):
    result = margay("call", CLOSED, "--framing", "raw", "x", *PATIENT)
    assert result.returncode == 1
    assert f"nothing listens on {CLOSED}" in result.stderr


@pytest.mark.parametrize("words", [["{}"], ["[1,2]"], ["load"], ["-5"], ["--", "--hex"], [" a\n"]])
def test_a_body_is_sent_as_typed(mock, words):
    result = margay("call", *PATIENT, *mock(echo()).target(), *words, given=b"unread")
    assert (result.returncode, result.stdout.decode()) == (0, words[-1])


def test_the_largest_datagram_passes_and_no_larger(mock):
    body = random.Random(1).randbytes(65507 - 16)
    target = mock(echo()).target()
    assert margay("call", *target, "--file", "-", *PATIENT, given=body).stdout == body
    assert margay("call", *target, given=body + b"x").returncode == 2


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("héllo".encode(), "héllo\n"),
        (b"a\tb\n", "a\tb\n"),
        (b"", ""),
        (b"\x1b[2J", f"0000  {'1b 5b 32 4a':48} |.[2J|\n"),
        ("\x9b".encode(), f"0000  {'c2 9b':48} |..|\n"),
        (b"a\0", f"0000  {'61 00':48} |a.|\n"),
        (b"a" * 16 + b"\xff", f"0000  {'61 ' * 16} |{'a' * 16}|\n0010  {'ff':48} |.|\n"),
    ],
)
def test_a_terminal_gets_text_or_a_hex_dump(mock, body, shown):
    server = mock(lambda *_: [body])
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    result, screen = on_terminal(
        ["stdin", "stdout"], "call", *server.target("raw"), *PATIENT, env=environment
    )
    assert (result.returncode, screen.decode(), server.requests) == (0, shown, [b""])


def test_hex_is_given_on_request_and_a_full_disk_is_an_error(mock):
    arguments = "call", *mock(echo()).target(), "hi", *PATIENT
    assert margay(*arguments, "--hex").stdout.decode() == f"0000  {'68 69':48} |hi|\n"
    with open("/dev/full", "wb") as full:
        result = margay(*arguments, stdout=full)
    assert result.returncode == 1
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("echo text", "add --config FILE"),
        ("echo --file /dev/null", "add --config FILE"),
        ("--config CONFIG", "name a service of"),
        ("MOCK --interface absent0", 'no interface "absent0"'),
        ("MOCK --framing http", "not raw, sockperf or margay"),
        ("MOCK --framing raw --header-bytes 16", "only for --framing sockperf"),
        ("MOCK --framing sockperf --header-bytes 15", "--header-bytes"),
        ("MOCK --framing raw --timeout 5", "not a time such as"),
        ("MOCK --framing raw --timeout 0s", "from 1us to 24h"),
        ("MOCK --framing raw --file absent", 'cannot read "absent": No such file'),
        ("MOCK --framing raw --file /", "Is a directory"),
        ("MOCK --framing raw --file /dev/zero", "leaves 65507 bytes"),
        ("MOCK --framing raw text --file /dev/null", "excludes"),
        ("--config CONFIG ehco", 'no service "ehco"; name one of echo'),
        ("--config CONFIG echo --framing raw", "excludes"),
        ("--config CONFIG echo 123456789", "max_request leaves 8 bytes"),
        ("--config absent.yaml echo", "cannot read the configuration"),
    ],
)
def test_bad_usage_exits_2_and_sends_nothing(mock, tmp_path, arguments, message):
    server = mock(silence)
    file = config.write(tmp_path, [config.service("echo", 9000, "margay", max_request=24)])
    words = {"MOCK": server.address, "CONFIG": file}
    result = margay("call", *(words.get(word, word) for word in arguments.split()))
    assert (result.returncode, result.stdout, server.requests) == (2, b"", [])
    assert message in result.stderr
