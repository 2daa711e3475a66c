"""`reply_to` on the DPDK stack: finding the collector's or the gateway's MAC address."""

import ctypes
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import config, wire
from rig.client import family_of
from rig.errors import UnavailableError
from rig.process import PATIENCE_S, run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import IP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, ICMPv6NDOptDstLLAddr, ICMPv6NDOptSrcLLAddr, IPv6
from scapy.layers.l2 import ARP, Ether

from test_fragments import body_of
from test_frames import BODY, BROADCAST_MAC, ECHO, arp, frames_in, on_both_drivers, packet, udp
from test_ipv6_frames import OWN, SECOND, SECOND4, SEVERAL, Peer6, packet6
from test_port import VLAN, tagged

COLLECTOR, COLLECTOR6 = "198.19.0.9", "2001:2:0:1::9"
COLLECTOR_MAC, NEW_MAC = "02:00:00:00:01:09", "02:00:00:00:02:09"
PORT = 9000
FIRST_SOURCE_PORT = 61000
WAITING_PLACES = 256
CLONE_NEWNET = 0x40000000


def feed(number, collector, framing="raw", **keys):
    reply_to = f"[{collector}]:{PORT}" if ":" in collector else f"{collector}:{PORT}"
    return config.service(f"feed{number}", 7100 + number, framing, reply_to=reply_to, **keys)


def result(mac, source, collector, source_port):
    header = (IPv6 if ":" in source else IP)(src=source, dst=collector)
    return Ether(src=wire.DPU_MAC, dst=mac) / header / udp(sport=source_port, dport=PORT)


def telling(address, mac, override=1):
    """An announcement to everyone that the address is at that MAC."""
    if ":" not in address:
        return arp(psrc=address, pdst=address, hwsrc=mac)
    message = ICMPv6ND_NA(tgt=address, S=0, O=override) / ICMPv6NDOptDstLLAddr(lladdr=mac)
    return packet6("33:33:00:00:00:01", src=address, dst="ff02::1", hlim=255) / message


class Collector(Peer6):
    """Keeps margay-nf's questions, which come by the clock, apart from its other frames."""

    def __init__(self, site):
        super().__init__(site)
        self.questions = []

    def receive(self):
        while (frame := Ether(super().receive())).haslayer(ICMPv6ND_NS) or (ARP in frame and frame.op == 1):
            self.questions.append(frame.original)
        return frame.original


@pytest.mark.parametrize("vlan", [None, VLAN])
def test_it_asks_before_it_is_ready_and_follows_the_collectors_mac(site, vlan):
    def dress(frame):
        return tagged(frame) if vlan else frame

    site.lay_wire()
    peer = Collector(site)
    in_the_way = config.service("in-the-way", FIRST_SOURCE_PORT, "raw")
    site.serve(
        feed(0, COLLECTOR),
        feed(1, COLLECTOR6),
        in_the_way,
        network=SEVERAL | ({"vlan": vlan} if vlan else {}),
    )

    def expect_results_at(mac):
        for request in packet(), packet6():
            peer.send(dress(request / udp(dport=7100)))
            peer.expect(dress(result(mac, SECOND4, COLLECTOR, FIRST_SOURCE_PORT + 1)))
            peer.send(dress(request / udp(dport=7101)))
            peer.expect(dress(result(mac, SECOND, COLLECTOR6, FIRST_SOURCE_PORT + 2)))

    for mac in COLLECTOR_MAC, NEW_MAC:
        peer.send(dress(telling(COLLECTOR, mac)), dress(telling(COLLECTOR6, mac)))
        expect_results_at(mac)
    ignored = [
        telling(COLLECTOR6, COLLECTOR_MAC, override=0),
        *(
            telling(address, mac)
            for address in (COLLECTOR, COLLECTOR6)
            for mac in (BROADCAST_MAC, wire.DPU_MAC)
        ),
        telling("198.19.0.8", COLLECTOR_MAC),
    ]
    peer.send(*map(dress, ignored))
    expect_results_at(NEW_MAC)

    asking = Ether(src=wire.DPU_MAC, dst=BROADCAST_MAC) / ARP(
        hwsrc=wire.DPU_MAC, psrc=SECOND4, pdst=COLLECTOR
    )
    asking6 = (
        Ether(src=wire.DPU_MAC, dst="33:33:ff:00:00:09")
        / IPv6(src=SECOND, dst="ff02::1:ff00:9", hlim=255)
        / ICMPv6ND_NS(tgt=COLLECTOR6)
        / ICMPv6NDOptSrcLLAddr(lladdr=wire.DPU_MAC)
    )
    assert peer.questions[:2] == [bytes(dress(asking)), bytes(dress(asking6))]
    assert frames_in(site.expect(replies=12)) == {"arp": 2, "neighbour": 3, "not_for_us": 5}


@on_both_drivers
def test_a_group_as_reply_to_needs_no_question(site):
    site.serve(feed(0, "239.129.2.3"), feed(1, "ff15::1:203"), network=SEVERAL)
    peer = Collector(site)
    peer.send(packet6() / udp(dport=7100))
    peer.expect(result("01:00:5e:01:02:03", wire.DPU_ADDRESS, "239.129.2.3", FIRST_SOURCE_PORT))
    peer.send(packet() / udp(dport=7101))
    peer.expect(result("33:33:00:01:02:03", OWN, "ff15::1:203", FIRST_SOURCE_PORT + 1))
    assert not peer.questions
    site.expect(replies=2)


def test_an_absent_collector_costs_only_its_own_results_and_is_found_once_it_comes(site):
    late = feed(0, COLLECTOR)
    site.serve(ECHO, late, network=SEVERAL, groups=[config.group(number, [ECHO, late]) for number in (0, 1)])
    flows = 32  # The chance that a hash puts them all on one queue is one in two billion.
    for _ in range(flows):
        client = site.client(late)
        for _ in range(3 * WAITING_PLACES // flows):
            client.send(b"early")
        assert site.client(ECHO).ask(BODY) == BODY
    site.nf.wait_for("does not answer ARP or neighbour discovery")
    site.nf.wait_for(f"the next hop {COLLECTOR} does not answer")

    listener = site.hold(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    listener.bind(("", PORT))
    run("ip", "address", "add", f"{COLLECTOR}/24", "dev", wire.CLIENT_INTERFACE)
    listener.settimeout(PATIENCE_S)
    for _ in range(flows):
        site.client(late).send(BODY)
        while listener.recv(2048) != BODY:
            pass
    site.nf.wait_for(f"the next hop {COLLECTOR} is found")
    ledger = site.finish()
    assert ledger.total("replies_total", service="echo") == flows
    assert (
        ledger.total("dropped_total", service="feed0", reason="tx_full") == frames_in(ledger)["no_next_hop"]
    )


def test_requests_that_wait_for_a_collector_are_in_the_ledger_after_a_stop(site):
    absent = feed(0, COLLECTOR)
    site.serve(ECHO, absent, network=SEVERAL)
    sender = site.client(absent)
    for _ in range(40):
        sender.send(BODY)
    assert site.client(ECHO).ask(BODY) == BODY
    ledger = site.expect(replies=1, tx_full=40)
    assert (frames_in(ledger)["no_next_hop"], ledger.total("mbufs_in_use")) == (40, 0)


@pytest.fixture
def beyond_a_router(site):
    """Makes this namespace a router, with a narrow link to another. Returns a way to run code there."""
    site.lay_wire()
    wire.enable_ipv6()
    far = site.hold(ThreadPoolExecutor(1))  # A network namespace belongs to a thread.

    def enter_and_link():
        if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
            raise UnavailableError("cannot make a second network namespace")
        peer = "name", "uplink", "mtu", "1280", "netns", str(os.getpid())
        run("ip", "link", "add", "far", "mtu", "1280", "type", "veth", "peer", *peer)
        configure("far", COLLECTOR, COLLECTOR6)

    def configure(interface, address, address6):
        for setting in "accept_dad", "disable_ipv6":
            Path("/proc/sys/net/ipv6/conf", interface, setting).write_text("0")
        run("ip", "address", "add", f"{address}/24", "dev", interface)
        run("ip", "address", "add", f"{address6}/64", "dev", interface, "nodad")
        run("ip", "link", "set", interface, "up")

    far.submit(enter_and_link).result()
    closing = site.hold(ExitStack())
    closing.callback(run, "ip", "link", "delete", "uplink")
    configure("uplink", "198.19.0.1", "2001:2:0:1::1")
    run("ip", "address", "add", "fe80::1/64", "dev", wire.CLIENT_INTERFACE, "nodad")
    for setting in f"ipv4/conf/{wire.CLIENT_INTERFACE}", "ipv6/conf/all":
        forwarding = Path("/proc/sys/net", setting, "forwarding")
        forwarding.write_text("1")
        closing.callback(forwarding.write_text, "0")
    far.submit(run, "ip", "route", "add", "default", "via", "198.19.0.1").result()
    return lambda *call: far.submit(*call).result()


def test_results_cross_a_real_router_from_the_first_on(site, beyond_a_router):
    services = [feed(0, COLLECTOR, max_request=5000), feed(1, COLLECTOR6)]
    network = {
        "address": [f"{wire.DPU_ADDRESS}/24", f"{OWN}/64"],
        "gateway": [wire.CLIENT_ADDRESS, "fe80::1"],
    }
    site.serve(*services, network=network)
    # By hand, so that the router asks margay-nf nothing from which that could learn its MAC address.
    peer = Collector(site)
    for number, (collector, own) in enumerate([(COLLECTOR, wire.DPU_ADDRESS), (COLLECTOR6, OWN)]):
        listener = site.hold(beyond_a_router(socket.socket, family_of(collector), socket.SOCK_DGRAM))
        listener.bind((collector, PORT))
        listener.settimeout(PATIENCE_S)
        peer.send(packet() / udp(dport=7100 + number))
        body, source = listener.recvfrom(1 << 16)
        assert (body, source[:2]) == (BODY, (own, FIRST_SOURCE_PORT + number))
        if number == 0:
            site.client(services[0], OWN).send(body_of(5000))
            assert listener.recv(1 << 16) == body_of(5000)

    for times, service in enumerate(services, 1):
        site.client(service).send(body_of(1400))
        site.nf.wait_for("too big for a router: lower `network.mtu`", times)
    assert frames_in(site.expect(replies=5))["too_big"] == 2
