"""Peers that must get nothing, and what each side says of them."""

import json
import socket
import stat
import struct
import time
from pathlib import Path

import pytest

from rig import config, programs
from rig.process import PATIENCE_S, Process

ECHO = config.service("echo", 7000, "margay", timeout="60s")


def framed(payload):
    return struct.pack(">I", len(payload)) + payload


def read_frame(peer):
    (length,) = struct.unpack(">I", peer.recv(4, socket.MSG_WAITALL))
    return peer.recv(length, socket.MSG_WAITALL) if length else b""


def new_socket(site):
    made = site.hold(socket.socket(socket.AF_UNIX))
    patience = struct.pack("ll", int(PATIENCE_S), 0)  # A timeout of Python's own would defeat MSG_WAITALL.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
    return made


def stranger(site):
    peer = new_socket(site)
    peer.connect(str(site.folder / "gpu0.sock"))
    return peer


@pytest.fixture
def hosts(site, fleet):
    """The entry of one running host."""
    entries = [fleet.host()]
    site.configure(ECHO, hosts=entries)
    site.start_host()
    return entries


def assert_serves(fleet, hosts):
    dpu, client = fleet.start_dpu(ECHO, hosts)
    dpu.wait_for_host()
    client.check_echo(10)


def test_without_the_key_a_peer_learns_the_versions_and_nothing_else(site, hosts):
    peer = stranger(site)
    hello = read_frame(peer)
    assert set(json.loads(hello)) == {"protocol", "ring_format", "nonce"}
    peer.sendall(framed(hello) + framed(b'{"type": "proof"}'))
    assert read_frame(peer) == b""
    assert peer.recvmsg(1, 64)[:2] == (b"", [])


def test_silent_and_slow_connections_keep_no_dpu_out_and_flood_neither_threads_nor_log(site, fleet, hosts):
    began = time.monotonic()
    for number in range(300):
        stranger(site).sendall(framed(b"{}")[: number % 6])
    assert_serves(fleet, hosts)
    assert len(list(Path(f"/proc/{site.host.pid}/task").iterdir())) < 80
    assert 0 < site.host.log.count("refused a connection") <= 11 + (time.monotonic() - began) / 5


def test_the_socket_is_its_owners_alone(site, hosts):
    assert stat.S_IMODE((site.folder / "gpu0.sock").stat().st_mode) == 0o600


@pytest.mark.parametrize("frozen", [False, True], ids=["running", "frozen"])
def test_a_second_host_leaves_a_live_ones_socket_alone(site, fleet, hosts, frozen):
    if frozen:
        site.host.freeze()
    with Process([programs.built(programs.HOST), "--config", site.config]) as second:
        assert second.wait() == 1
        assert "stop what is using it" in second.log
    site.host.thaw()
    assert_serves(fleet, hosts)


def test_a_dpu_gets_no_kernel_but_those_in_the_hosts_own_config(site, fleet, hosts):
    dpu, client = fleet.start_dpu(ECHO | {"kernel": "hello"}, hosts)
    dpu.wait_for_host()
    client.check_echo(10)
    other, _ = fleet.start_dpu(ECHO | {"name": "hello", "kernel": "hello"}, hosts, 1)
    other.wait_for("than the 0 in the host's config; make `groups` the same in both")


def answer_with_another_version(peer, field):
    """Returns what the peer must then log."""
    ours = json.loads(read_frame(peer))
    theirs = ours | {field: 99}
    peer.sendall(framed(json.dumps(theirs).encode()))
    return (
        f"the peer has control protocol {theirs['protocol']} and ring format {theirs['ring_format']}, "
        f"and this program has {ours['protocol']} and {ours['ring_format']}; upgrade the older one"
    )


@pytest.mark.parametrize("field", ["protocol", "ring_format"])
def test_a_host_names_both_versions_and_the_remedy(site, hosts, field):
    site.host.wait_for(answer_with_another_version(stranger(site), field))


@pytest.mark.parametrize("field", ["protocol", "ring_format"])
def test_a_dpu_names_both_versions_and_the_remedy(site, fleet, field):
    listener = new_socket(site)
    listener.bind(str(site.folder / "gpu0.sock"))
    listener.listen()
    dpu = site.adopt(programs.Dpu(fleet.dpu_command(ECHO, [fleet.host()])))
    dpu.wait_for(answer_with_another_version(site.hold(listener.accept()[0]), field))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({}, "No such file or directory; is margay-host running there?"),
        (
            {"link": "verbs", "endpoint": "127.0.0.1:7471"},
            "Connection refused; is margay-host running there?",
        ),
        (
            {"link": "verbs", "endpoint": "198.19.0.2:7471"},
            "198.19.0.2:7471: Network is unreachable; check `endpoint`, this machine's route",
        ),
    ],
    ids=["no_socket", "no_listener", "no_route"],
)
def test_a_dpu_says_why_it_cannot_reach_a_host(fleet, keys, said):
    dpu, _ = fleet.start_dpu(ECHO, [fleet.host(**keys)])
    dpu.wait_for(said)


def test_a_host_says_why_it_cannot_listen(site, fleet):
    site.configure(ECHO, hosts=[fleet.host(endpoint="absent/gpu0.sock")])
    with Process([programs.built(programs.HOST), "--config", site.config]) as host:
        assert host.wait() == 1
        assert "`endpoint` must lie in a folder that this user can write" in host.log
