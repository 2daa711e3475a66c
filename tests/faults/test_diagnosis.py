"""Each of six faults is caused on the real programs, and then found in the metrics and the log alone."""

import itertools
import re
import socket
import struct
import time

import pytest

from faults.live import service
from metrics.scraping import eventually, get
from rig import config, programs, wire
from rig.client import Message, Status
from support.stacks import on_both_stacks

PORT = 7000


@pytest.fixture
def driver():
    return "linux"


def values(name, label, path="/metrics"):
    """Of one metric, by one of its labels."""
    lines = re.findall(rf'^margay_{name}\{{.*\b{label}="([^"]*)".*\}} (\S+)$', get(path)[1], re.MULTILINE)
    return {key: float(value) for key, value in lines}


def busy(microseconds, **keys):
    return service("main", PORT, "busy_wait", args={"microseconds": microseconds}, **keys)


def on_two_hosts(fleet):
    hosts = [fleet.host("good"), fleet.host("bad")]
    rings = [{"service": "main", "host": host["name"], "count": 2} for host in hosts]
    return {"hosts": hosts, "groups": [{"queue": 0, "rings": rings}]}


@on_both_stacks
def test_hung_workers_make_their_service_unready_and_the_log_asks_for_no_more_of_them(live):
    main = busy(3600e6, timeout="200ms", backlog=2)
    other = service("other", PORT + 1)
    live.start(main, other, host={"stuck_after": "1h"})
    client = live.udp(main)
    assert client.call(Message(0)).status == Status.TIMED_OUT
    eventually(lambda: values("service_stalled", "service"), {"main": 1, "other": 0}.__eq__)

    assert get("/healthz") == (503, "the workers of main make no progress\n")
    assert get("/readyz")[0] == 200  # The other service is still served.
    assert (
        values("host_in_flight", "service")
        == values("host_overdue_workers", "service")
        == {"main": 1, "other": 0}
    )
    assert values("host_oldest_seconds", "service")["main"] > 1
    assert "overdue" in eventually(lambda: values("worker_state", "state", "/workers"))

    for id_ in range(3):
        client.send(Message(id_))
    assert client.receive_message().status == Status.BUSY
    live.nf.wait_for("as busy: host gpu0 has held a batch for")
    live.nf.wait_for("service main is not ready")
    assert "more workers" not in live.nf.log
    live.host.kill()


def test_a_dpu_whose_only_service_is_stalled_is_not_ready(live):
    main = busy(3600e6, timeout="200ms")
    live.start(main, host={"stuck_after": "1h"})
    live.udp(main).send(Message(0))
    eventually(lambda: get("/readyz") == (503, "the workers of main make no progress\n"))
    live.host.kill()


def test_a_slow_host_is_named_and_spared_and_its_other_digest_shows(live, fleet):
    keys = on_two_hosts(fleet)
    live.write(busy(100_000), **keys)
    live.start_host("bad")
    live.write(busy(10), **keys)
    live.start_host("good")
    nf = live.site.adopt(programs.launch_nf(live.site.config, wire.Wire("")))
    for name in live.hosts:
        nf.wait_for_host(name)
    nf.wait_for("is ready")

    client = live.udp(busy(0))

    def call():
        assert client.call(Message(1)).status == Status.OK
        return values("host_set_aside", "host"), min(values("host_requests_total", "host").values()) > 0

    eventually(call, ({"good": 0, "bad": 1}, True).__eq__)
    before = values("host_requests_total", "host")
    client.check_echo(500, window=1)
    requests = eventually(
        lambda: values("host_requests_total", "host"),
        lambda now: sum(now.values()) >= sum(before.values()) + 500,
    )
    assert requests["bad"] - before["bad"] < 25
    spent = values("host_service_seconds_total", "host")
    assert spent["bad"] / requests["bad"] >= 0.1 > spent["good"] / requests["good"]
    assert len(values("service_info", "digest")) == 2 and set(values("service_info", "backend")) == {"cpu"}


def test_a_flapping_link_counts_its_reconnections_and_a_reload_does_not(live, fleet):
    keys = on_two_hosts(fleet)
    live.start(busy(1), **keys)
    for times in 2, 3:
        live.hosts["bad"].kill()
        eventually(lambda: values("link_up", "host"), {"good": 1, "bad": 0}.__eq__)
        assert set(values("service_info", "host")) == {"good"}
        live.start_host("bad")
        live.nf.wait_for_host("bad", times)
    live.write(busy(2), **keys)
    live.reload_well(live.hosts["good"])
    live.nf.wait_for_host("good", 2)
    assert values("link_up", "host") == {"good": 1, "bad": 1}
    assert values("link_reconnections_total", "host") == {"good": 0, "bad": 2}


def first_fragment(id_, source="198.18.0.9", destination=wire.DPU_ADDRESS):
    """Of a datagram of 3,000 bytes. Linux fills in the header's length and checksum."""
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    header = struct.pack(">BBHHHBBH", 0x45, 0, 0, id_, 0x2000, 64, socket.IPPROTO_UDP, 0) + addresses
    return header + struct.pack(">4H", 40000, PORT, 3000, 0) + bytes(Message(id_)).ljust(1000, b"\0")


@pytest.mark.parametrize("driver", ["tap"])
def test_lost_fragments_are_counted_though_no_request_is(live):
    main = config.service("main", PORT, "margay", max_request=4000)
    live.start(main)
    assert live.udp(main).call(Message(1, bytes(3000))).status == Status.OK
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for id_ in range(1, 21):
            raw.sendto(first_fragment(id_), (wire.DPU_ADDRESS, 0))
    eventually(lambda: values("other_frames_total", "kind")["fragment"], (20.0).__eq__)
    assert values("requests_total", "service") == {"main": 1}
    live.nf.wait_for("IP fragment(s) that made no whole datagram")


def test_fragments_that_linux_cannot_join_are_counted(live):
    def failures():
        return float(
            re.search(r"^margay_linux_reassembly_failures_total (\S+)$", get("/metrics")[1], re.M)[1]
        )

    live.start(service("main", PORT))
    before = failures()
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for id_ in range(1, 21):
            # Linux gives up at once on fragments that overlap, and only after 30 s on those that are missing.
            for longer in b"", bytes(8):
                raw.sendto(first_fragment(id_, "127.0.0.1", "127.0.0.1") + longer, ("127.0.0.1", 0))
    eventually(failures, (before + 20).__eq__)


@on_both_stacks
def test_a_paused_lcore_shows_its_pause_afterwards(live):
    live.start(service("main", PORT))

    def longest():
        return values("lcore_longest_pause_seconds", "queue")["0"]

    pause_s = longest() + 0.5
    live.nf.freeze()
    time.sleep(pause_s + 0.02)  # A nap is not counted.
    live.nf.thaw()
    assert live.udp({"udp_port": PORT}).call(Message(1)).status == Status.OK
    eventually(longest, lambda seen: seen >= pause_s)


def test_one_heavy_sender_is_named_with_its_share(live):
    live.start(busy(1000, backlog=8))
    senders = {}
    for last_byte in 2, 3, 4:
        senders[last_byte] = live.site.hold(socket.socket(type=socket.SOCK_DGRAM))
        senders[last_byte].bind((f"127.0.0.{last_byte}", 0))
    ids = itertools.count()

    def send_and_look():
        for last_byte in [2, 4] + 38 * [3]:
            senders[last_byte].sendto(bytes(Message(next(ids))), ("127.0.0.1", PORT))
        return values("heaviest_sender_share", "service")["main"], "127.0.0.3 sends" in live.nf.log

    eventually(send_and_look, lambda seen: seen[0] > 0.8 and seen[1])
    rates = values("sender_requests_per_second", "address", "/senders")
    assert max(rates, key=rates.get) == "127.0.0.3"
    assert re.search(r"as busy: .*\(such as one from 127\.0\.0\.\d:\d+\)", live.nf.log)
    assert "127.0.0.3" not in get("/metrics")[1]


@on_both_stacks
def test_a_drop_names_its_sender_over_udp_and_tcp(live):
    main = service("main", PORT, max_request=100)
    live.start(main)
    assert live.udp(main).call(Message(1, bytes(200))).status == Status.TOO_LARGE
    assert live.tcp(main).call(Message(1, version=9)).status == Status.BAD_REQUEST
    by_udp = "127.0.0.1" if live.site.on_linux else wire.CLIENT_ADDRESS
    for reason, address in ("too_large", by_udp), ("bad_request", "127.0.0.1"):
        live.nf.wait_for(f"as {reason}")
        assert re.search(rf"as {reason}: .*\(such as one from {address}:\d+\)", live.nf.log)


@pytest.mark.parametrize("driver", ["af_packet"])
def test_a_datagram_for_no_service_names_its_port(live):
    live.start(service("main", PORT))
    live.udp({"udp_port": 7999}).send(b"stray")
    live.nf.wait_for(f"no service has, the last for port 7999 from {wire.CLIENT_ADDRESS}:")
