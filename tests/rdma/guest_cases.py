"""Cases that only the guest can run. test_guest.py starts them."""

import random
import re
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import config, guest, programs, wire
from rig.client import Message, Status, reply
from rig.process import PATIENCE_S, run
from support.c_client import CClient

pytestmark = pytest.mark.verbs

ECHO = config.service("echo", 7000, "margay", timeout="60s")
SEND_QUEUE_DEPTH = 256
ROCE_ENDS = "roce1", "roce2"


def roce_counter(name):
    """Of the DPU's device, which a connection that missed the wire would not use."""
    return int(Path("/sys/class/infiniband/rxe1/ports/1/hw_counters", name).read_text())


def received_by_client():
    return int(Path("/sys/class/net", wire.CLIENT_INTERFACE, "statistics/rx_packets").read_text())


def run_pktgen(**settings):
    """Returns when the kernel has sent the last frame."""
    folder = Path("/proc/net/pktgen")
    (folder / "kpktgend_0").write_text("rem_device_all\n")
    (folder / "kpktgend_0").write_text(f"add_device {wire.CLIENT_INTERFACE}\n")
    for name, value in settings.items():
        (folder / wire.CLIENT_INTERFACE).write_text(f"{name} {value}\n")
    (folder / "pgctrl").write_text("start\n")


def test_send_queue_wraps_many_times_on_the_wire(site):
    requests = 4000
    single = ECHO | {"batch": 1}  # A WRITE and a READ for each request.
    site.serve(single, groups=[config.group(0, [single], count=80, bytes="4KiB")], host={"threads": 1})
    packets_before = roce_counter("sent_pkts")

    # More batches are in flight than the send queue has entries.
    site.client(single).check_echo(requests, window=320, max_body=64)

    ledger = site.expect(replies=requests)
    work_requests = ledger.total("work_requests_total")
    assert work_requests > 20 * SEND_QUEUE_DEPTH
    assert 0 < ledger.total("doorbells_total") < work_requests
    assert roce_counter("sent_pkts") - packets_before >= work_requests


def test_kernel_pktgen_drives_raw_services_on_both_groups(site):
    frames = 500  # No more than one queue holds, so none is missed however slow the guest is.
    raw = config.service("raw", 9, "raw", timeout="60s")
    sink = config.service("sink", 10, "raw", timeout="60s", reply=False)
    services = raw, sink, ECHO
    site.serve(*services, groups=[config.group(number, services, count=2) for number in (0, 1)])
    received_before = received_by_client()

    # From an address that is not ours, so that the kernel has nothing to say about the replies.
    flows = {"src_min": "198.18.0.9", "src_max": "198.18.0.9", "udp_src_min": 40000, "udp_src_max": 40063}
    target = {"dst": wire.DPU_ADDRESS, "dst_mac": wire.DPU_MAC}
    runs = [(raw, 60, "!UDPCSUM"), (raw, 1514, "UDPCSUM"), (sink, 60, "!UDPCSUM"), (sink, 840, "UDPCSUM")]
    probes = [site.client(ECHO) for _ in range(32)]
    for service, size, checksum in runs:
        port = {"udp_dst_min": service["udp_port"], "udp_dst_max": service["udp_port"]}
        run_pktgen(count=frames, pkt_size=size, flag=checksum, ratep=2000, **flows, **target, **port)
        for probe in probes:  # Some pass through each queue, behind pktgen's frames.
            assert probe.call(Message(1)) == reply(1)

    replies = 2 * frames + len(runs) * len(probes)
    ledger = site.expect(replies=replies, one_way=2 * frames)
    assert received_by_client() - received_before == replies + ledger.total("other_frames_total", kind="arp")
    assert min(ledger.by("group_requests_total", "queue").values()) > len(runs) * len(probes)


@contextmanager
def impaired_wire(*impairment, by="netem"):
    for end in ROCE_ENDS:
        run("tc", "qdisc", "add", "dev", end, "root", by, *impairment)
    try:
        yield
    finally:
        for end in ROCE_ENDS:
            run("tc", "qdisc", "delete", "dev", end, "root")


def serve_with(site, **rdma):
    small_batches = ECHO | {"batch": 4}
    groups = [config.group(0, [small_batches], count=6, bytes="8KiB")]
    site.serve(small_batches, groups=groups, host={"threads": 1, "rdma": rdma})
    return site.client(ECHO)


@pytest.mark.parametrize(("flush", "logged"), [("always", "with flush"), ("never", "no flush")])
def test_replies_stay_exact_with_shallow_queues_and_then_with_loss_and_delay(site, flush, logged):
    client = serve_with(site, flush=flush, send_queue=5, read_depth=1)
    assert re.search(f"send queue 5, READ depth 1, .*{logged}", site.nf.log)
    client.check_echo(400)

    resent_before = roce_counter("completer_retry_err") + roce_counter("rcvd_seq_err")
    with impaired_wire("delay", "1ms", "loss", "3%"):
        client.check_echo(200, seed=1)
    assert roce_counter("completer_retry_err") + roce_counter("rcvd_seq_err") > resent_before
    site.expect(replies=600)
    assert "gpu0 is down" not in site.nf.log


def test_deep_queues_recover_from_loss_and_a_dead_path_is_given_up_until_it_heals(site):
    client = serve_with(site, flush="always", traffic_class=106)
    assert "through host memory, and RDMA writes reach workers in order" in site.host.log
    assert re.search(
        r"rxe1 through generic verbs, no thread domain, GID \d+ \(::ffff:198.19.0.1\), path MTU 1024, "
        "traffic class 106, send queue 256, READ depth 128",
        site.nf.log,
    )
    with impaired_wire("delay", "1ms", "loss", "1%"):
        client.check_echo(400)

    with impaired_wire("loss", "100%"):
        assert client.call(Message(1)) == reply(1, status=Status.HOST_LOST)
        site.nf.wait_for("its link failed: transport retry counter exceeded")
    site.nf.wait_for_host(times=2)
    client.check_echo(50)
    site.expect(replies=450, host_lost=1)


@contextmanager
def wire_mtus(*mtus):
    """Of the connecting end, and then of the listening one."""
    try:
        for end, mtu in zip(ROCE_ENDS, mtus, strict=True):
            run("ip", "link", "set", end, "mtu", str(mtu))
        yield
    finally:
        for end in ROCE_ENDS:
            run("ip", "link", "set", end, "mtu", "1500")


def test_a_link_and_a_client_with_jumbo_frames_take_the_smaller_path_mtu_of_the_far_end(site):
    service = ECHO | {"rdma_port": 7071, "max_request": 30_000}
    site.configure(service, host={"threads": 1}, network={"stack": "linux", "address": guest.HOST_ADDRESS})
    with wire_mtus(9000, 1500):
        site.start_host()
        site.nf = site.adopt(programs.launch_nf(site.config, wire.Wire("")))
        site.nf.wait_for_host()
        site.nf.wait_for("is ready")
        assert "path MTU 1024" in site.nf.log
        with CClient(f"rdma://{guest.HOST_ADDRESS}:7071") as client:
            client.check_echo([1, 1500, 5000, 20_000])
        site.expect(replies=4)


def test_a_path_that_drops_full_packets_is_not_used_until_it_carries_them(site):
    site.configure(ECHO, host={"threads": 1})
    with wire_mtus(9000, 9000):
        site.start_host()
        # A token bucket drops any packet that is larger than itself, as a switch with a smaller MTU does.
        with impaired_wire("rate", "1gbit", "burst", "1600", "limit", "1000000", by="tbf"):
            site.start_nf()
            site.nf.wait_for("every switch and bridge port between them, have the same MTU")
            assert "gpu0 is up" not in site.nf.log
        site.nf.wait_for_host()
        assert "path MTU 4096" in site.nf.log
        site.client(ECHO).check_echo(100)
        site.expect(replies=100)


def test_lone_requests_go_by_the_slots_through_loss_and_delay(site):
    client = serve_with(site, flush="always")
    client.check_echo(300, window=1, max_body=224)
    with impaired_wire("delay", "1ms", "loss", "2%"):
        client.check_echo(40, window=1, max_body=224, seed=1)
    assert site.expect(replies=340).total("express_requests_total") == 340


@pytest.mark.parametrize("gather", [True, False])
def test_large_bodies_are_gathered_from_their_frames_unless_that_is_turned_off(site, gather):
    site.serve(ECHO, host={"threads": 1, "rdma": {"gather": gather}})
    assert ("gathering up to 16 bodies" in site.nf.log) == gather
    no_checksum = 11  # SO_NO_CHECK. This port checks none, and a body with one to check is copied.
    bodies = [random.Random(number).randbytes(600 + 17 * number) for number in range(40)]
    site.client(ECHO).check_echo(1)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setsockopt(socket.SOL_SOCKET, no_checksum, 1)
        client.settimeout(PATIENCE_S)
        site.nf.freeze()  # So that they share batches.
        for number, body in enumerate(bodies):
            client.sendto(bytes(Message(number, body)), (wire.DPU_ADDRESS, ECHO["udp_port"]))
        site.nf.thaw()
        answers = {Message.parse(client.recv(2000)) for _ in bodies}
    assert answers == {reply(number, body) for number, body in enumerate(bodies)}
    gathered = site.expect(replies=1 + len(bodies)).total("gathered_requests_total")
    assert gathered > 16 if gather else gathered == 0
