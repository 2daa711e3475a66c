"""`margay call` and `margay load` over TCP. tests/rdma/client_cases.py has RDMA."""

import json
import random
import socket

import pytest

from commands import CLOSED, FRAMINGS, PATIENT, counts, echoed, load, margay, runs_of
from rig import config
from streams import Peer, serve_on_loopback, service

LARGEST_BODY = (16 << 20) - 16
FAST = "--rate", "20k", *PATIENT


def call(*arguments, **options):
    result = margay("call", *arguments, *PATIENT, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_every_framing_of_a_real_margay_by_name_and_by_address(site):
    ways = {name: ({"framing": name}, ["--framing", name]) for name in FRAMINGS}
    ways["dns"] = {"framing": "raw", "length_bytes": 2}, ["--framing", "raw", "--length-bytes", 2]
    ways["lynx"] = (
        {"framing": "sockperf", "header_bytes": 16},
        ["--framing", "sockperf", "--header-bytes", 16],
    )
    ports = {name: 9000 + number for number, name in enumerate(ways)}
    serve_on_loopback(site, *(service(name, ports[name], udp_port=None, **ways[name][0]) for name in ways))

    for name, (_, options) in ways.items():
        assert call("--config", site.config, name, "héllo") == "héllo".encode()
        assert call(f"tcp://[::1]:{ports[name]}", *options, "") == b""
        run = load(
            f"tcp://127.0.0.1:{ports[name]}", *options, *FAST, "--count=200", "--flows=3", "--expect-echo"
        )
        assert counts(run) == {"ok": 200}
    for name in "sockperf", "margay":
        assert call("--config", site.config, name, "--one-way", "x") == b""
        assert counts(load("--config", site.config, name, "--one-way", *FAST, "--count=50")) == {
            "one_way": 50
        }
    call("--config", site.config, "margay", "behind the one-way requests")
    site.expect(replies=5 * 202 + 1, one_way=2 * 51)


def test_large_bodies_come_from_files_and_a_scheme_chooses_among_a_services_ports(site, tmp_path):
    serve_on_loopback(site, service("echo", 9000, max_request="16MiB"))
    body = random.Random(1).randbytes(LARGEST_BODY)
    file = tmp_path / "body"
    file.write_bytes(body)
    assert call("--config", site.config, "tcp://echo", "--file", file) == body
    run = load("tcp://127.0.0.1:9000", *FAST, "--count=2", "--file", file, "--expect", file)
    assert counts(run) == {"ok": 2}
    run = load("tcp://127.0.0.1:9000", *FAST, "--count=8", "--flows=2", "--size=1MiB", "--expect-echo")
    assert counts(run) == {"ok": 8}

    by_udp = margay("call", "--config", site.config, "echo", "--file", file)
    assert by_udp.returncode == 2
    assert "a UDP datagram leaves 65491 bytes for a body; a tcp:// target takes" in by_udp.stderr
    site.expect(replies=11)


def test_failures_of_a_real_margay_are_named(site):
    small = service("small", 9000, max_request=100, max_connections=2)
    serve_on_loopback(site, small, service("lenet", 9001, "raw", "lenet"))
    assert counts(load("tcp://127.0.0.1:9000", *FAST, "--count=5", "--size=100")) == {"too_large": 5}
    refused = margay("call", "tcp://127.0.0.1:9001", "--framing=raw", "no image", *PATIENT)
    assert refused.returncode == 1
    assert "closed the connection: a raw request failed" in refused.stderr

    crowded = load("tcp://127.0.0.1:9000", "--rate=500", "--count=50", "--flows=3", *PATIENT)
    assert crowded["failed_connections"] >= 1
    assert "max_connections" in crowded["socket_error"]


def test_a_flow_is_a_connection_and_the_report_names_the_transport(tcp_mock):
    served = set()

    def note_and_echo(peer):
        peer.send(echoed("margay", peer.receive()))
        served.add(peer.socket.getpeername())
        peer.echo()

    target = tcp_mock(*[note_and_echo] * 3)
    result = margay("load", target, *FAST, "--count=200", "--flows=3", "--json")
    assert counts(*runs_of(result)) == {"ok": 200}
    assert len(served) == 3
    assert {"target": target, "transport": "tcp"}.items() <= json.loads(result.stdout).items()


def test_the_other_flows_go_on_when_a_connection_ends(tcp_mock):
    target = tcp_mock(Peer.receive, Peer.echo)
    result = margay("load", target, "--rate=2k", "--count=200", "--flows=2", "--timeout=1h", "--json")
    (run,) = runs_of(result)
    assert (counts(run).keys(), run["sent"], run["failed_connections"]) == ({"ok", "lost"}, 200, 1)
    assert f"1 of 2 connections failed: {target} " in result.stderr


def test_the_run_ends_with_its_last_connection(tcp_mock):
    run = load(tcp_mock(Peer.receive), "--rate=1k", "--duration=1h", "--timeout=1h")
    assert run["lost"] == run["sent"] == 3_600_000 - run["unsent"] > 0


def test_raw_replies_must_keep_their_order(tcp_mock):
    def swap(peer):
        peer.send(*reversed([peer.receive(), peer.receive()]))
        peer.echo("raw")

    run = load(tcp_mock(swap), "--framing=raw", *FAST, "--count=10", "--expect-echo")
    assert counts(run) == {"ok": 8, "wrong": 2}


def test_load_reads_while_it_writes(tcp_mock):
    run = load(tcp_mock(Peer.echo), *FAST, "--count=2", "--size", LARGEST_BODY, "--expect-echo")
    assert counts(run) == {"ok": 2}


def test_a_server_that_never_reads_is_not_taken_for_a_slow_generator():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        target = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        stuck = margay(
            "load", target, "--rate=1k", "--count=100", "--size=1MiB", "--timeout=10ms", "--one-way"
        )
        assert stuck.returncode == 1
        assert "did not take the last requests" in stuck.stderr
        assert "this generator" not in stuck.stderr
        silent = margay("call", target, "x", "--timeout=50ms")
        assert silent.returncode == 1
        assert f"no reply from {target} within 0.05 s: it took the connection" in silent.stderr


@pytest.mark.parametrize("command", [["call"], ["load", "--rate=1k"]])
@pytest.mark.parametrize(
    ("target", "told"),
    [
        (f"tcp://{CLOSED}", f"nothing listens on tcp://{CLOSED}\n"),
        ("tcp://127.0.0.1:7070", "start a service with `margay serve`"),
        ("tcp://[fe80::2]:7070", "name the way out with --interface"),
        (f"rdma://{CLOSED}", "check with `rdma link`"),
    ],
)
def test_a_connection_that_cannot_be_made_is_explained(site, command, target, told):
    result = margay(*command, target)
    assert result.returncode == 1
    assert told in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tcp://127.0.0.1", "is not a HOST:PORT"),
        ("rdma://echo", "add --config FILE"),
        ("tcp://239.1.2.3:9 x", "only UDP can reach"),
        (f"rdma://{CLOSED} --framing raw", "only the margay framing"),
        (f"rdma://{CLOSED} --interface lo", "only for a link-local address"),
        (f"tcp://{CLOSED} --length-bytes 2", "only for --framing raw"),
        (f"{CLOSED} --framing raw --length-bytes 2", "with a tcp:// target"),
        (f"tcp://{CLOSED} --framing raw --length-bytes 3", "--length-bytes"),
        (f"tcp://{CLOSED} --framing raw --length-bytes 2 --file /dev/zero", "2 bytes leaves 65535 bytes"),
        (f"tcp://{CLOSED} --file /dev/zero", f"16 MiB leaves {LARGEST_BODY} bytes"),
        ("--config CONFIG rdma://echo", "the service echo has no rdma_port"),
    ],
)
def test_bad_usage_exits_2(site, tmp_path, arguments, message):
    file = config.write(tmp_path, [service("echo", 9000)], network={"stack": "linux", "address": "127.0.0.1"})
    result = margay("call", *(file if word == "CONFIG" else word for word in arguments.split()))
    assert (result.returncode, result.stdout) == (2, b"")
    assert message in result.stderr


def test_a_dpdk_service_is_reached_at_its_linux_address(site, tmp_path, tcp_mock):
    port = int(tcp_mock(Peer.echo).rpartition(":")[2])
    both = service("echo", port, udp_port=None, rdma_port=9)
    file = config.write(tmp_path, [both], network={"linux_address": "127.0.0.1"})
    assert call("--config", file, "echo", "x") == b"x"
