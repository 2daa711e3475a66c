"""Where the clients send: the default, IPv6, names, a config's addresses, multicast and `reply_to`.

Every test takes `site`, which makes sure of the private network.
"""

import socket
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from commands import PATIENT, counts, echo, endpoint, load, margay, silence
from rig import config, wire
from rig.client import Kind, Message, family_of
from rig.process import PATIENCE_S, run

pytestmark = pytest.mark.usefixtures("site")

FEW = "--rate", "1k", "--count", 5
DEFAULT = "127.0.0.1", 7070
GROUPS = ["239.1.2.3", "ff15::123", "ff02::123"]


def call(*arguments, **options):
    result = margay("call", *PATIENT, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def linux_config(folder, address, port, **keys):
    network = {"stack": "linux", "address": address}
    return config.write(folder, [config.service("echo", port, "margay", **keys)], network=network)


def test_with_no_target_they_reach_the_default_address_in_the_margay_framing(mock, tmp_path):
    mock(echo(), *DEFAULT)
    for body in "hello", "", "load", "two words", '{"a":1}', "at 12:30", "localhost", "a:b", "3.14":
        assert call(body, given=b"unread") == body
    (tmp_path / "body").write_text("from a file")
    assert call("--file", tmp_path / "body") == "from a file"
    assert call(given=b"piped") == "piped"
    assert call("127.0.0.1:7070", "127.0.0.1:1") == "127.0.0.1:1"
    assert counts(load(*FEW, "--expect-echo", *PATIENT)) == {"ok": 5}


@pytest.mark.parametrize(
    "word",
    [
        "127.0.0.1",
        "::1",
        "[::1]",
        "::1:7070",
        ":7070",
        "127.0.0.1:0",
        "127.0.0.1:http",
        "localhost:65536",
        "127.1:7070",
        "0x7f000001:7070",
        "[127.0.0.1]:7070",
        "[localhost]:7070",
        "udp://127.0.0.1:7070",
        "[fe80::1%absent0]:7070",
    ],
)
def test_a_faulty_address_is_not_sent_as_a_body(mock, word):
    server = mock(silence, *DEFAULT)
    result = margay("call", word)
    assert (result.returncode, server.requests) == (2, [])
    assert "is not a HOST:PORT" in result.stderr or "cannot find the address" in result.stderr


@pytest.mark.parametrize(
    "arguments", [["call", "x"], ["call", "x", "--one-way"], ["load", *FEW, "--timeout", "10ms"]]
)
def test_with_nothing_at_the_default_address_they_say_how_to_start_it(arguments):
    result = margay(*arguments)
    assert result.returncode == 1
    assert "on 127.0.0.1:7070; start a service with `margay serve`" in result.stderr


@pytest.mark.parametrize("option", ["--file", "--expect"])
def test_the_target_may_follow_a_list_of_files(mock, tmp_path, option):
    default, server = mock(echo(), *DEFAULT), mock(echo())
    file = tmp_path / "body"
    file.write_text("same")
    options = "load", *FEW, *PATIENT, *(["--file", file] if option == "--expect" else [])
    by_name = "--config", linux_config(tmp_path, "127.0.0.1", server.port), option, file, "echo"
    for ending in (
        (option, file, server.address),
        by_name,
        (option, file, file)[: 3 if option == "--file" else 2],
    ):
        assert margay(*options, *ending).returncode in (0, 3)
    assert (len(server.requests), len(default.requests)) == (10, 5)


@pytest.mark.parametrize(("host", "typed"), [("::1", "[::1]"), ("127.0.0.1", "localhost")])
def test_ipv6_and_names_carry_the_largest_datagram(mock, host, typed):
    target = f"{typed}:{mock(echo(), host).port}"
    body = "x" * (65507 - 16)
    assert call(target, body) == body
    assert counts(load(target, *FEW[:3], 2, "--size", len(body), "--expect-echo", *PATIENT)) == {"ok": 2}


def test_a_name_stands_for_its_ipv4_address_or_else_its_ipv6_one(mock, site):
    hosts = site.folder / "hosts"
    hosts.write_text("::1 both six\n127.0.0.1 both\n")
    run("mount", "--bind", hosts, "/etc/hosts")
    try:
        for name, host in ("both", "127.0.0.1"), ("six", "::1"):
            assert call(f"{name}:{mock(echo(), host).port}", name) == name
    finally:
        run("umount", "/etc/hosts")


@pytest.mark.parametrize(
    ("addresses", "chosen"),
    [
        ("0.0.0.0", "127.0.0.1"),
        ("::", "::1"),
        (["::1", "127.0.0.1"], "::1"),
        (["fe80::2", wire.DPU_ADDRESS6, wire.DPU_ADDRESS, "127.0.0.2"], "127.0.0.2"),
    ],
)
def test_of_a_configs_addresses_the_first_with_a_route_is_taken(mock, tmp_path, addresses, chosen):
    file = linux_config(tmp_path, addresses, mock(echo(), chosen).port)
    assert call("--config", file, "echo", "x") == "x"


def test_replies_that_go_to_a_collector_are_asked_for_and_not_awaited(mock, tmp_path):
    server = mock(silence)
    target = "--config", linux_config(tmp_path, "127.0.0.1", server.port, reply_to="127.0.0.1:9"), "echo"
    result = margay("call", *target, "x", *PATIENT)
    assert (result.returncode, result.stdout) == (0, b"")
    assert "to its reply_to, 127.0.0.1:9" in result.stderr
    assert counts(load(*target, *FEW, *PATIENT)) == {"one_way": 5}
    assert margay("load", *target, *FEW, "--expect-echo").returncode == 2
    server.wait_for(6)
    assert [Message.parse(request).kind for request in server.requests] == [Kind.REQUEST] * 6


@pytest.fixture
def member():
    """`member(group)` is a socket that has joined it on port 7070, on the client's end of a wire."""

    def join(group):
        family, index = family_of(group), socket.if_nametoindex(wire.CLIENT_INTERFACE)
        listener = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        listener.settimeout(PATIENCE_S)
        listener.bind(("", 7070))
        packed = socket.inet_pton(family, group)
        if family == socket.AF_INET:
            listener.setsockopt(
                socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, packed + struct.pack("II", 0, index)
            )
        else:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, packed + struct.pack("I", index))
        return listener

    with wire.veth(), ExitStack() as stack:
        wire.enable_ipv6()
        yield join


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_is_sent_to_and_not_awaited(member, group):
    listener = member(group)
    target = endpoint(group, 7070), "--interface", wire.CLIENT_INTERFACE
    assert "multicast group is answered only to" in margay("call", *target, "first", *PATIENT).stderr
    assert counts(load(*target, *FEW, "--one-way")) == {"one_way": 5}
    heard = [Message.parse(listener.recv(100)) for _ in range(6)]
    assert sorted(message.kind for message in heard) == [Kind.REQUEST] + [Kind.ONE_WAY] * 5


def test_a_zone_names_the_interface_and_its_lack_is_explained(member):
    listener = member("ff02::123")
    call(f"[ff02::123%{wire.CLIENT_INTERFACE}]:7070", "zoned")
    assert Message.parse(listener.recv(100)).body == b"zoned"
    for address in "[ff02::123]:7070", "[fe80::2]:7070", "239.1.2.3:7070":
        result = margay("call", address, "x")
        assert result.returncode == 1
        assert "name the way out with --interface" in result.stderr


def test_the_python_client_sends_to_a_group_and_will_not_call_it(member):
    listener = member("ff02::123")
    client = f"margay.Client('ff02::123%{wire.CLIENT_INTERFACE}', 7070)"
    script = f"import margay; client = {client}; client.send(b'x'); client.call(b'y')"
    folder = Path(__file__).resolve().parents[2] / "clients/python"
    result = subprocess.run([sys.executable, "-Bc", script], cwd=folder, capture_output=True, text=True)
    assert "is a multicast group, which never answers its caller" in result.stderr
    assert Message.parse(listener.recv(100)).body == b"x"
