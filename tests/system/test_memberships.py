"""Multicast on the DPDK stack: which frames are served, and what switches are told."""

import select
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import config, wire
from rig.client import Message
from rig.errors import RigError, UnavailableError
from rig.process import run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.contrib.igmp import IGMP
from scapy.contrib.igmpv3 import IGMPv3, IGMPv3gr, IGMPv3mr
from scapy.layers.inet import ICMP, IP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6MLDMultAddrRec,
    ICMPv6MLDone,
    ICMPv6MLQuery,
    ICMPv6MLReport,
    ICMPv6MLReport2,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrHopByHop,
    RouterAlert,
)
from scapy.layers.l2 import Ether

from test_frames import ECHO, ETH_P_ALL, Peer, frames_in, packet, udp
from test_ipv6_frames import OWN, eventually, packet6, part_of, piece6

GROUP, GROUP_MAC = "239.129.2.3", "01:00:5e:01:02:03"
GROUP6, GROUP6_MAC = "ff15::1:203", "33:33:00:01:02:03"
SOLICITED_NODE = "ff02::1:ff00:2"
LINK_LOCAL = "fe80::2"
NETWORK = {"address": [f"{wire.DPU_ADDRESS}/24", f"{OWN}/64", f"{LINK_LOCAL}/64"]}
FEED = config.service("feed", 7001, "raw", multicast=[GROUP, GROUP6], max_request=4000)
BRIDGE = "switch"
# The kinds of record in the newest reports.
IS_MEMBER, LEAVES, JOINS = 2, 3, 4


def igmp(to, mac, message):
    header = IP(
        src=wire.DPU_ADDRESS, dst=to, ttl=1, tos=0xC0, id=0, flags="DF", options=[IPOption_Router_Alert()]
    )
    return bytes(Ether(src=wire.DPU_MAC, dst=mac) / header / message)


def mld(to, mac, message):
    header = IPv6(src=LINK_LOCAL, dst=to, hlim=1) / IPv6ExtHdrHopByHop(options=[RouterAlert()])
    return bytes(Ether(src=wire.DPU_MAC, dst=mac) / header / message)


def newest_reports(kind):
    record = IGMPv3mr(records=[IGMPv3gr(rtype=kind, maddr=GROUP)])
    records6 = (ICMPv6MLDMultAddrRec(rtype=kind, dst=group) for group in (GROUP6, SOLICITED_NODE))
    return {
        igmp("224.0.0.22", "01:00:5e:00:00:16", IGMPv3(type=0x22, mrcode=0) / record),
        *(mld("ff02::16", "33:33:00:00:00:16", ICMPv6MLReport2(records=[each])) for each in records6),
    }


def older_reports():
    return {
        igmp(GROUP, GROUP_MAC, IGMP(type=0x16, mrcode=0, gaddr=GROUP)),
        mld(GROUP6, GROUP6_MAC, ICMPv6MLReport(mladdr=GROUP6)),
        mld(SOLICITED_NODE, "33:33:ff:00:00:02", ICMPv6MLReport(mladdr=SOLICITED_NODE)),
    }


def older_leaves():
    return {
        igmp("224.0.0.2", "01:00:5e:00:00:02", IGMP(type=0x17, mrcode=0, gaddr=GROUP)),
        *(
            mld("ff02::2", "33:33:00:00:00:02", ICMPv6MLDone(mladdr=group))
            for group in (GROUP6, SOLICITED_NODE)
        ),
    }


def hear_all(peer, wanted):
    """Returns every frame up to the last of those."""
    heard = []
    eventually(lambda: heard.append(peer.receive()) or wanted <= set(heard))
    return heard


def test_a_group_is_served_only_at_its_services_port_and_never_answers(site):
    other = config.service("other", 7002, "margay", multicast=["239.9.9.9"], max_request=100)
    site.serve(ECHO, FEED, other, network=NETWORK)
    peer = Peer(site)
    to_group, to_group6 = packet(GROUP_MAC, dst=GROUP), packet6(GROUP6_MAC, dst=GROUP6)
    request = udp(dport=FEED["udp_port"])

    def fragments6(id_, port):
        part = part_of(udp(bytes(2000), dport=port), dst=GROUP6)
        return [piece6(id_, part, at, at + 1448, mac=GROUP6_MAC, dst=GROUP6) for at in (1448, 0)]

    served = [
        to_group / request,
        to_group6 / request,
        packet(dst=GROUP) / request,
        to_group6 / IPv6ExtHdrDestOpt() / request,
    ]
    unserved = [
        *(to / udp(dport=port) for to in (to_group, to_group6) for port in (0, 7000, 7002)),
        packet(GROUP_MAC, dst="239.1.2.3") / request,  # Another group with the same MAC address.
        packet(GROUP_MAC) / request,
        packet("01:00:5e:09:09:09", dst=GROUP) / request,
        packet("01:00:5e:00:00:01", dst="224.0.0.1") / request,
        to_group / ICMP(),
        to_group6 / ICMPv6EchoRequest(),
    ]
    peer.send(*served, *unserved, *fragments6(1, 7001), *fragments6(2, 7000))
    peer.send(*fragment(to_group / udp(bytes(1600), dport=7001), 1480))
    # A client that asked the port's own address would be told of these.
    too_large = (udp(bytes(Message(1, bytes(size))), dport=7002) for size in (200, 1600))
    peer.send(
        *(
            part
            for each in too_large
            for part in fragment(packet("01:00:5e:09:09:09", dst="239.9.9.9") / each, 1480)
        )
    )
    peer.send(packet() / udp(b"last"))
    while not (frame := peer.receive()).endswith(b"last"):
        assert UDP not in Ether(frame) and ICMP not in Ether(frame)
    ledger = site.expect(replies=1, one_way=len(served) + 2, too_large=2)
    assert frames_in(ledger) == {"not_for_us": len(unserved) + 1}


def test_one_queue_reports_and_follows_a_query_on_any(site):
    site.configure(FEED, network=NETWORK, groups=[config.group(number, [FEED]) for number in (0, 1)])
    site.lay_wire()
    peer = Peer(site)
    site.start_nf()
    assert {peer.receive() for _ in range(3)} == newest_reports(JOINS)

    query6 = IPv6ExtHdrHopByHop(options=[RouterAlert()]) / ICMPv6MLQuery(mrd=10)
    to_all = {"mac": "33:33:00:00:00:01", "dst": "ff02::1", "src": "fe80::9", "hlim": 1}
    forged = [packet6(**to_all | fields) / query6 for fields in ({"hlim": 2}, {"src": "2001:2::9"})]
    peer.send(*forged, packet6(**to_all) / ICMPv6MLQuery(), packet6(**to_all) / query6)
    peer.send(packet("01:00:5e:00:00:01", src="0.0.0.0", dst="224.0.0.1", ttl=1) / IGMP(mrcode=1))
    hear_all(peer, older_reports())
    assert frames_in(site.expect()) == {"group_query": 2, "malformed": 3}
    # Linux shows no socket its own frames, so another marks the end.
    Peer(site).send(end := bytes(packet() / udp(b"end")))
    assert sorted(frame for frame in hear_all(peer, {end}) if frame in older_leaves()) == sorted(
        older_leaves()
    )


@pytest.mark.parametrize(("igmp_version", "mld_version"), [(3, 2), (2, 1)])
def test_a_snooping_bridge_forwards_the_groups_from_start_to_exit(site, igmp_version, mld_version):
    site.lay_wire()
    closing = site.hold(ExitStack())
    # Times are in hundredths of a second.
    settings = (
        f"mcast_snooping 1 mcast_igmp_version {igmp_version} mcast_mld_version {mld_version} "
        "mcast_query_response_interval 10 mcast_last_member_interval 10 mcast_query_interval 100 "
        "mcast_startup_query_interval 100"
    )
    try:
        run("ip", "link", "add", BRIDGE, "type", "bridge", *settings.split())
        closing.callback(run, "ip", "link", "delete", BRIDGE)
        for setting in "accept_dad", "router_solicitations", "disable_ipv6":
            Path("/proc/sys/net/ipv6/conf", BRIDGE, setting).write_text("0")
    except (RigError, OSError) as error:
        raise UnavailableError(f"cannot make a snooping bridge with IPv6: {error}") from None
    # The sender is on a port of its own, and the DPU's port gets no group that it has not joined.
    run("ip", "link", "add", "sender", "type", "veth", "peer", "name", "senders-port")
    closing.callback(run, "ip", "link", "delete", "sender")
    for port in wire.CLIENT_INTERFACE, "senders-port":
        run("ip", "link", "set", port, "master", BRIDGE, "up")
    run("bridge", "link", "set", "dev", wire.CLIENT_INTERFACE, "mcast_flood", "off")
    for interface in "sender", BRIDGE:
        run("ip", "link", "set", interface, "up")
    sender = site.hold(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
    sender.bind(("sender", 0))

    def joined():
        lines = run("bridge", "mdb", "show").splitlines()
        return {line.split()[5] for line in lines if f"port {wire.CLIENT_INTERFACE} " in line}

    peer = Peer(site)
    site.serve(FEED | {"reply_to": "239.7.7.7:9000"}, network=NETWORK)
    eventually(lambda: joined() == {GROUP, GROUP6, SOLICITED_NODE})
    run("ip", "link", "set", BRIDGE, "type", "bridge", "mcast_querier", "1")
    hear_all(peer, newest_reports(IS_MEMBER) if igmp_version == 3 else older_reports())

    watcher = site.hold(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
    watcher.bind((wire.CLIENT_INTERFACE, ETH_P_ALL))

    def result_comes(frame):
        """The bridge uses what it has learnt only a while after its first query, so this may take tries."""
        sender.send(bytes(frame))
        while select.select([watcher], [], [], 0.05)[0]:
            heard = Ether(watcher.recv(2048))
            if heard.dst == "01:00:5e:07:07:07" and heard.load == frame.load:
                return True
        return False

    eventually(lambda: result_comes(packet(GROUP_MAC, dst=GROUP) / udp(b"four", dport=FEED["udp_port"])))
    eventually(lambda: result_comes(packet6(GROUP6_MAC, dst=GROUP6) / udp(b"six", dport=FEED["udp_port"])))
    site.finish()
    eventually(lambda: not joined())
