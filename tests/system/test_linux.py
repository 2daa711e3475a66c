"""What only the linux stack has: wildcards, socket buffers, GSO and GRO, sleep, and ports in use."""

import os
import random
import re
import socket
import struct
import time
from pathlib import Path

import pytest

from rig import config, programs, wire
from rig.client import Client, Message, reply
from rig.process import PATIENCE_S, Process, run

ECHO = config.service("echo", 7000, "margay", timeout="60s")
RAW = config.service("raw", 7001, "raw", timeout="60s")
UDP_SEGMENT, UDP_GRO = 103, 104
WILDCARDS = ["0.0.0.0", "::"]
OWN = [f"{wire.DPU_ADDRESS}/24", "198.18.0.3/24", f"{wire.DPU_ADDRESS6}/64", "2001:2::3/64", "fe80::2/64"]


@pytest.fixture
def driver():
    return "linux"


def launch(site, *services, address="127.0.0.1", name="margay.yaml", **keys):
    """In the tests' own namespace, with no wire."""
    network = {"stack": "linux", "address": address}
    site.config = config.write(site.folder, services, network=network, name=name, **keys)
    return site.adopt(programs.launch_nf(site.config, wire.Wire("")))


def serve_on_loopback(site, *services, **keys):
    site.nf = launch(site, *services, **keys)
    site.start_host()
    site.nf.wait_for_host()
    site.nf.wait_for("is ready")


def serve_on_wildcards(site, *services, **keys):
    site.lay_wire(*OWN)
    wire.enable_ipv6()
    site.serve(*services, network={"address": WILDCARDS}, **keys)


def udp_socket(site, peer=None):
    udp = site.hold(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    udp.settimeout(PATIENCE_S)
    if peer:
        udp.connect(peer)
    return udp


def refusal(program, status):
    assert program.wait() == status
    assert program.log.count("\n") == 1
    return program.log


def test_a_wildcard_answers_from_the_address_that_was_asked(site):
    serve_on_wildcards(site, ECHO, groups=[config.group(number, [ECHO]) for number in (0, 1)])
    for own in OWN[:4]:
        site.client(ECHO, own.partition("/")[0]).check_echo(100, max_body=40)
    link_local = site.hold(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
    link_local.settimeout(PATIENCE_S)
    link_local.connect(("fe80::2", 7000, 0, socket.if_nametoindex(wire.CLIENT_INTERFACE)))
    link_local.send(bytes(Message(1)))
    assert Message.parse(link_local.recv(100)) == reply(1)
    site.expect(replies=401)


def test_a_wildcard_refuses_broadcasts_and_hears_its_groups_once(site):
    service = RAW | {"multicast": ["239.1.2.3"]}
    serve_on_wildcards(site, service)
    udp = udp_socket(site)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, wire.CLIENT_INTERFACE.encode())
    for address in "198.18.0.255", "255.255.255.255", "239.1.2.3", "239.1.2.4", wire.DPU_ADDRESS:
        udp.sendto(address.encode(), (address, 7001))
    assert udp.recv(100) == wire.DPU_ADDRESS.encode()
    assert site.client(service).ask(b"last") == b"last"
    assert site.expect(replies=2, one_way=1).by("other_frames_total", "kind") == {"not_for_us": 2}


def test_a_datagram_that_claims_to_be_from_another_service_starts_no_loop(site):
    serve_on_loopback(site, RAW, RAW | {"name": "second", "udp_port": 7002})
    forger = site.hold(socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP))
    forger.sendto(struct.pack(">HHHH", 7002, 7001, 8, 0), ("127.0.0.1", 0))
    assert site.client(RAW, "127.0.0.1").ask(b"") == b""
    assert site.expect(replies=1).by("other_frames_total", "kind") == {"not_for_us": 1}


@pytest.mark.parametrize("floating", ["198.19.0.7", "2001:2::7"])
def test_results_start_no_loop_when_the_collectors_address_moves_to_this_machine(site, floating):
    feed = RAW | {"reply_to": f"[{floating}]:7001" if ":" in floating else f"{floating}:7001"}
    serve_on_loopback(site, feed, ECHO, address=WILDCARDS)
    run("ip", "address", "add", floating, "dev", "lo", *(["nodad"] if ":" in floating else []))
    try:
        site.client(feed, floating).send(b"once")
        site.client(ECHO, "127.0.0.1").check_echo(20, window=1)
        assert site.expect(replies=21).by("other_frames_total", "kind") == {"not_for_us": 1}
    finally:
        run("ip", "address", "flush", "dev", "lo", "scope", "global")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_largest_datagram_is_served_by_default(site, address):
    serve_on_loopback(site, RAW, address=address)
    body = random.Random(1).randbytes(65507)
    assert site.client(RAW, address).ask(body) == body
    site.expect(replies=1)


def test_segments_that_come_as_one_are_each_a_request_and_their_replies_leave_as_one(site):
    serve_on_loopback(site, RAW | {"batch": 64})
    udp = udp_socket(site, ("127.0.0.1", 7001))
    udp.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
    run_of_40 = random.Random(2).randbytes(39 * 100 + 7)
    udp.sendmsg([run_of_40], [(socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", 100))])
    data, notes, *_ = udp.recvmsg(1 << 16, 64)
    assert (data, notes) == (run_of_40, [(socket.IPPROTO_UDP, UDP_GRO, struct.pack("i", 100))])
    site.expect(replies=40)


@pytest.mark.parametrize("seed", range(3))
def test_piled_up_replies_of_any_sizes_reach_their_own_flows_in_order(site, seed):
    """The wire has no checksum offload, and the largest sizes outgrow its MTU, so some runs are refused."""
    site.serve(RAW | {"batch": 256}, ECHO)
    chance = random.Random(seed)
    clients = [site.client(RAW) for _ in range(5)]
    total = 0
    for _ in range(10):
        sizes = chance.sample([0, 1, 63, 64, 64, 64, 1472, 1473, 3000], 2)
        sent = [(chance.choice(clients), chance.randbytes(chance.choice(sizes))) for _ in range(40)]
        site.nf.freeze()
        for client, body in sent:
            client.send(body)
        site.nf.thaw()
        assert [client.receive() for client, _ in sent] == [body for _, body in sent]
        total += len(sent)
    site.expect(replies=total)


def test_what_the_socket_buffer_drops_is_counted(site):
    serve_on_loopback(site, RAW | {"reply": False}, ECHO)
    sent = 400
    site.nf.freeze()
    sink = site.client(RAW, "127.0.0.1")
    for _ in range(sent):
        sink.send(bytes(60000))
    site.nf.thaw()
    deadline = time.monotonic() + PATIENCE_S
    while not re.search(r":1B59 \S+ 07 0+:0+ ", Path("/proc/self/net/udp").read_text()):  # Nothing is queued.
        assert time.monotonic() < deadline
        time.sleep(0.02)
    site.client(ECHO, "127.0.0.1").check_echo(1)
    site.nf.wait_for("net.core.rmem_max")
    ledger = site.finish()
    assert 0 < ledger.total("port_missed_total") == sent - ledger.total("requests_total", service="raw")


def test_replies_with_no_route_are_counted_against_their_own_service(site):
    lost = RAW | {"reply_to": "198.19.0.9:9000"}
    serve_on_loopback(site, lost, ECHO)
    sender, client = site.client(lost, "127.0.0.1"), site.client(ECHO, "127.0.0.1")
    for round_ in range(10):
        site.nf.freeze()
        for id_ in range(10):
            sender.send(bytes(id_))
            client.send(Message(id_))
        site.nf.thaw()
        assert [client.receive_message() for _ in range(10)] == [reply(id_) for id_ in range(10)], round_
    ledger = site.expect(replies=100, tx_full=100)
    assert ledger.by("dropped_total", "service") == {"raw": 100}


def test_replies_wait_for_a_slow_link_and_a_dead_one_holds_up_no_other(site):
    site.lay_wire()
    site.serve(RAW | {"backlog": 4096}, ECHO, network={"address": ["0.0.0.0"]})
    shape = *site.wire.far_side, "tc", "qdisc", "replace", "dev", wire.DPU_INTERFACE, "root", "tbf"
    client = site.client(RAW)
    assert client.ask(b"") == b""
    run(*shape, "rate", "8bit", "burst", "2000", "limit", "100000000")
    sent = 0
    while "tx_full" not in site.nf.log:
        assert sent < 20000
        client.send(bytes(20000))
        sent += 1
        time.sleep(0.001)
    call = programs.built("tools/margay"), "call", "127.0.0.1:7000", "--framing", "margay", "still here"
    assert "still here" in run(*site.wire.far_side, *call)
    site.nf.stop()
    ledger = site.nf.ledger()
    assert ledger.total("dropped_total", service="echo") == ledger.total("in_flight") == 0
    site.nf = None  # A few replies got through, and nobody has read them.


@pytest.mark.parametrize("groups", [1, 2])
def test_a_port_that_another_margay_nf_has_is_refused(site, groups):
    plans = [{"queue": queue, "rings": [{"service": "echo", "host": "gpu0"}]} for queue in range(groups)]
    serve_on_loopback(site, ECHO, groups=plans)
    for address in "127.0.0.1", "0.0.0.0":
        second = launch(site, ECHO, groups=plans, address=address, name="second.yaml")
        assert f"cannot serve echo on {address}:7000: Address already in use" in refusal(second, 1)


def test_what_this_machine_lacks_is_named(site):
    site.hold(wire.veth())
    assert "Cannot assign requested address" in refusal(launch(site, ECHO, address="198.19.0.7"), 1)
    assert "no interface has the address fe80::7" in refusal(launch(site, ECHO, address="fe80::7"), 1)
    assert "is the broadcast address" in refusal(launch(site, ECHO, address="198.18.0.255"), 2)
    for cpu in max(os.sched_getaffinity(0)) + 1, 65535:
        group = config.group(0, [ECHO]) | {"lcore": cpu}
        assert f"lcore {cpu} is not a CPU" in refusal(launch(site, ECHO, groups=[group]), 2)
    looping = ECHO | {"reply_to": f"{wire.CLIENT_ADDRESS}:7000"}
    assert "loop back in" in refusal(launch(site, looping, address="0.0.0.0"), 2)
    with_eal = site.adopt(Process([programs.built(programs.NF), "-l", "0", "--", "--config", site.config]))
    assert "takes no EAL arguments" in refusal(with_eal, 2)


def test_a_group_is_pinned_to_its_lcore_and_sleeps_on_its_sockets(site):
    cpu = max(os.sched_getaffinity(0))
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("pinning shows only with two CPUs")
    serve_on_loopback(site, ECHO, groups=[config.group(0, [ECHO]) | {"lcore": cpu}])
    tasks = list(Path(f"/proc/{site.nf.pid}/task").iterdir())
    (loop,) = [task for task in tasks if cpu in os.sched_getaffinity(int(task.name))]
    assert os.sched_getaffinity(int(loop.name)) == {cpu}
    deadline = time.monotonic() + PATIENCE_S
    while "poll" not in (waits_in := (loop / "wchan").read_text()):
        assert time.monotonic() < deadline, waits_in
        time.sleep(0.003)
    site.client(ECHO, "127.0.0.1").check_echo(10)


def test_many_services_on_several_addresses_are_all_heard(site):
    services = [ECHO | {"name": f"s{n}", "udp_port": 8000 + n, "max_request": 64} for n in range(100)]
    serve_on_loopback(site, *services, address=["127.0.0.1", "127.0.0.2", "::1"])
    for service in services:
        for address in "127.0.0.1", "127.0.0.2", "::1":
            with Client(service["udp_port"], address) as client:
                assert client.call(Message(1)) == reply(1)
    assert set(site.expect(replies=300).by("replies_total", "service").values()) == {3}
