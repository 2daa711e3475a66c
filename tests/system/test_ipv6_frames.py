"""IPv6 and several addresses on the DPDK stack: frames built by hand, and Linux's own IPv6."""

import random
import time

import pytest

from rig import config, wire
from rig.client import Message, Status, reply
from rig.process import PATIENCE_S, run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import (
    HBHOptUnknown,
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    ICMPv6MLReport2,
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    ICMPv6NDOptDstLLAddr,
    ICMPv6NDOptSrcLLAddr,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    RouterAlert,
    fragment6,
)
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from test_fragments import body_of
from test_frames import (
    BODY,
    ECHO,
    PEER_MAC,
    PEER_PORT,
    arp,
    ethernet,
    frames_in,
    on_both_drivers,
    packet,
    udp,
)
from test_port import VLAN, TrunkPeer, tagged

OWN = wire.DPU_ADDRESS6
SECOND = "2001:2:0:1::ab:cdef"
SECOND4 = "198.19.0.2"
PEER = "2001:2::9"
ONLY_IPV6 = {"address": f"{OWN}/64"}
SEVERAL = {"address": [f"{OWN}/64", f"{wire.DPU_ADDRESS}/24", f"{SECOND}/64", f"{SECOND4}/24"]}
SOLICITED = {OWN: ("33:33:ff:00:00:02", "ff02::1:ff00:2"), SECOND: ("33:33:ff:ab:cd:ef", "ff02::1:ffab:cdef")}
LARGEST = 11576
LARGE = ECHO | {"max_request": LARGEST, "timeout": "60s"}
FRAMED = config.service("framed", 7001, "margay", max_request=5000, timeout="60s")
UDP_PROTOCOL = 17
DESTINATION_OPTIONS = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def packet6(mac=wire.DPU_MAC, **fields):
    return ethernet(dst=mac) / IPv6(**{"src": PEER, "dst": OWN} | fields)


def answer6(layers, mac=PEER_MAC, **fields):
    return Ether(src=wire.DPU_MAC, dst=mac) / IPv6(**{"src": OWN, "dst": PEER} | fields) / layers


def echoed6(body=BODY, **fields):
    return answer6(udp(body, sport=ECHO["udp_port"], dport=PEER_PORT), **fields)


def solicitation(target=OWN, option=True, between=None, message=None, **fields):
    mac, group = SOLICITED.get(target, SOLICITED[OWN])
    frame = packet6(**{"mac": mac, "dst": group, "hlim": 255} | fields)
    frame = (frame / between if between else frame) / ICMPv6ND_NS(tgt=target, **message or {})
    return frame / ICMPv6NDOptSrcLLAddr(lladdr=PEER_MAC) if option else frame


def advertisement(target=OWN, solicited=1, **fields):
    message = ICMPv6ND_NA(tgt=target, R=0, S=solicited, O=1) / ICMPv6NDOptDstLLAddr(lladdr=wire.DPU_MAC)
    return answer6(message, src=target, hlim=255, **fields)


def piece6(id_, part, begin, end, first=UDP_PROTOCOL, **fields):
    header = IPv6ExtHdrFragment(nh=first, id=id_, offset=begin // 8, m=end < len(part))
    return packet6(**fields) / header / Raw(part[begin:end])


def part_of(layers, **fields):
    """What follows the IPv6 header."""
    return bytes(packet6(**fields) / layers)[54:]


class Peer6(TrunkPeer):
    """Does not hear margay-nf's reports of its groups, which come by the clock."""

    def receive(self):
        while ICMPv6MLReport2 in Ether(frame := super().receive()):
            pass
        return frame

    def expect_only_an_echo(self):
        self.send(packet6() / udp(b"last"))
        self.expect(echoed6(b"last"))

    def expect_fragments(self, body, dress=lambda frame: frame, **fields):
        """The next frames must be, byte for byte, what scapy makes of the reply. Returns their id."""
        frames = [self.receive() for _ in range(0, len(body) + 8, 1448)]
        id_ = Ether(frames[0])[IPv6ExtHdrFragment].id
        whole = echoed6(body, **fields)
        parts = fragment6(IPv6(src=whole[IPv6].src, dst=PEER) / IPv6ExtHdrFragment(id=id_) / whole[UDP], 1500)
        assert frames == [bytes(dress(Ether(src=wire.DPU_MAC, dst=PEER_MAC) / part)) for part in parts]
        return id_


def serve6(site, *services, **network):
    site.serve(*services or [ECHO], network=ONLY_IPV6 | network)
    return Peer6(site)


@on_both_drivers
def test_each_address_answers_for_itself(site):
    peer = serve6(site, **SEVERAL)
    for own in OWN, SECOND:
        peer.send(solicitation(own), solicitation(own, option=False, mac=wire.DPU_MAC, dst=own))
        peer.expect(advertisement(own))
        peer.expect(advertisement(own))
        peer.send(packet6(dst=own) / IPv6ExtHdrDestOpt() / ICMPv6EchoRequest(id=7, seq=9, data=BODY))
        peer.expect(answer6(ICMPv6EchoReply(id=7, seq=9, data=BODY), src=own))
        for body in b"", bytes(range(242)) * 6:
            peer.send(packet6(dst=own, tc=0xBB, fl=0x12345, hlim=1) / udp(body))
            peer.expect(echoed6(body, src=own, tc=0xB8))
    for own in wire.DPU_ADDRESS, SECOND4:
        peer.send(arp(pdst=own))
        assert Ether(peer.receive()).psrc == own
        for question in ICMP(), udp():
            peer.send(packet(dst=own) / question)
            assert Ether(peer.receive())[IP].src == own
    assert frames_in(site.expect(replies=6)) == {"neighbour": 4, "arp": 2, "ping": 4}


@on_both_drivers
def test_extension_headers_are_stepped_over_and_a_sum_of_zero_travels_as_all_ones(site):
    peer = serve6(site)
    skippable = HBHOptUnknown(otype=0x1E, optdata=bytes(37))
    chains = [
        IPv6ExtHdrHopByHop(options=[RouterAlert()]),
        IPv6ExtHdrHopByHop()
        / IPv6ExtHdrDestOpt(options=[skippable])
        / IPv6ExtHdrRouting()
        / IPv6ExtHdrDestOpt(),
        IPv6ExtHdrFragment(id=1),
    ]
    # A whole packet with a fragment header has nothing to do with fragments of its id (RFC 6946).
    peer.send(piece6(1, part_of(udp(bytes(99))), 0, 16))
    for chain in chains:
        peer.send(packet6() / chain / udp())
        peer.expect(echoed6())
    body = Ether(bytes(packet6() / udp(bytes(2))))[UDP].chksum.to_bytes(2, "big")
    assert Ether(bytes(echoed6(body)))[UDP].chksum == 0xFFFF
    peer.send(bytes(packet6() / udp(body)) + b"padding")
    peer.expect(echoed6(body))
    site.expect(replies=len(chains) + 1)


def unserved():
    sound = bytes(packet6() / udp())
    long_chain = part_of(IPv6ExtHdrDestOpt() / IPv6ExtHdrDestOpt() / udp())
    return {
        "malformed": [
            *(sound[:length] for length in range(14, len(sound))),
            packet6(version=4) / udp(),
            packet6(plen=7) / udp(),
            packet6(src="::ffff:198.18.0.9") / udp(),
            packet6(dst="::ffff:198.18.0.2") / udp(),
            packet6() / IPv6ExtHdrDestOpt() / IPv6ExtHdrHopByHop() / udp(),
            packet6() / IPv6ExtHdrDestOpt(len=9) / udp(),
            packet6(nh=DESTINATION_OPTIONS) / Raw(b"\x11\0\1\5\0\0\0\0" + part_of(udp())),
            packet6() / IPv6ExtHdrFragment() / IPv6ExtHdrFragment() / udp(),
            piece6(1, part_of(udp()), 0, 9),
            *(piece6(2, long_chain, 0, end, first=DESTINATION_OPTIONS) for end in (8, 16)),  # RFC 7112.
            solicitation(hlim=254),
            solicitation(message={"code": 1}),
            solicitation("ff02::1"),
            solicitation("::ffff:198.18.0.2"),
            solicitation(option=False) / ICMPv6NDOptSrcLLAddr(len=0),
            solicitation(between=IPv6ExtHdrFragment()),  # RFC 6980.
            solicitation(src="::"),
            solicitation(src="::", option=False, mac=wire.DPU_MAC, dst=OWN),
        ],
        "bad_checksum": [
            sound[:-1] + b"!",
            packet6() / udp(chksum=0),
            packet6() / IPv6ExtHdrDestOpt() / udp(chksum=0),
            piece6(3, part_of(udp(chksum=0)), 0, 16),
            packet6() / ICMPv6EchoRequest(cksum=1),
            solicitation(message={"cksum": 1}),
        ],
        "not_for_us": [
            packet6(dst="2001:2::77") / udp(),
            packet6("02:00:00:00:00:77") / udp(),
            packet6("33:33:00:00:00:01") / udp(),
            *(packet6("33:33:00:00:00:01", dst="ff02::1") / each for each in (udp(), ICMPv6EchoRequest())),
            packet6(SOLICITED[OWN][0], dst=SOLICITED[OWN][1]) / udp(),
            packet6() / IPv6ExtHdrRouting(addresses=[OWN], segleft=1) / udp(),
            *(
                packet6() / IPv6ExtHdrDestOpt(options=[HBHOptUnknown(otype=kind)]) / udp()
                for kind in (0x5E, 0x9E)
            ),
            packet6() / TCP(dport=ECHO["udp_port"]),
            packet6(nh=59),
            packet6(nh=1) / Raw(bytes(ICMP())),
            *(packet6(src=source) / ICMPv6EchoRequest() for source in ("ff02::1", "::", OWN, "2001:2::8")),
            piece6(4, part_of(ICMPv6EchoRequest(data=bytes(40))), 16, 48, first=58),
            solicitation("2001:2::1:0:2"),
            solicitation(src=OWN),
        ],
    }


@on_both_drivers
def test_unserved_frames_are_counted_by_kind_and_never_answered(site):
    peer = serve6(site, **SEVERAL, allow=[f"{PEER}/128", "198.18.0.0/15"])
    for frames in unserved().values():
        peer.send(*frames)
        peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=3)) == {kind: len(frames) for kind, frames in unserved().items()}


def test_with_only_ipv6_nothing_is_answered_over_ipv4(site):
    peer = serve6(site)
    peer.send(*(frame for to in ("0.0.0.0", "0.0.0.2") for frame in (packet(dst=to) / udp(), arp(pdst=to))))
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=1)) == {"not_for_us": 4}


@pytest.mark.parametrize("driver", ["tap"])
def test_fragments_in_any_order_are_served_and_overlaps_are_not(site):
    peer = serve6(site, LARGE, **SEVERAL)
    chance = random.Random(1)
    ids = set()
    for id_ in range(6):
        # Two datagrams that differ only in their destination. One has a header behind the fragment header.
        bodies = {own: chance.randbytes(chance.randint(1453, 8000)) for own in (OWN, SECOND)}
        frames = {}
        for own, first, layers in (
            (OWN, UDP_PROTOCOL, udp(bodies[OWN])),
            (SECOND, DESTINATION_OPTIONS, IPv6ExtHdrDestOpt() / udp(bodies[SECOND])),
        ):
            part = part_of(layers, dst=own)
            frames[own] = [
                piece6(id_, part, at, at + 1200, first, dst=own) for at in range(0, len(part), 1200)
            ]
            chance.shuffle(frames[own])
        peer.send(*frames[OWN][1:], *frames[SECOND][1:])
        for own, body in bodies.items():
            peer.send(frames[own][0])
            ids.add(peer.expect_fragments(body, src=own))
    assert len(ids) == 12
    part = part_of(udp(body_of(88)))
    peer.send(*(piece6(99, part, *span) for span in ((0, 32), (24, 64), (32, 64), (64, 96))))  # RFC 5722.
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=13)) == {"fragment": 4}


@on_both_drivers
def test_every_kind_of_frame_carries_the_vlans_tag(site):
    peer = serve6(site, LARGE, vlan=VLAN)
    peer.send(packet6() / udp())
    for question, wanted in (solicitation(), advertisement()), (packet6() / udp(), echoed6()):
        peer.send(tagged(question, priority=5))
        peer.expect(tagged(wanted, priority=5))
    part = part_of(udp(body_of(2000)))
    peer.send(tagged(piece6(1, part, 0, 1448)), tagged(piece6(1, part, 1448, 2008)))
    peer.expect_fragments(body_of(2000), tagged)
    assert frames_in(site.expect(replies=2)) == {"neighbour": 1, "not_for_us": 1}


@on_both_drivers
def test_linux_finds_it_and_is_served_at_every_boundary(site):
    site.serve(LARGE, FRAMED, network=ONLY_IPV6)
    wire.enable_ipv6()
    client = site.client(LARGE, OWN)
    edges = [1452, *range(1440, LARGEST, 1448), 2048 - 70]  # Of a frame, a fragment and an mbuf.
    sizes = [0, *(edge + step for edge in edges for step in (-1, 0, 1, 8, 9)), LARGEST]
    for size in sizes:
        assert client.ask(body_of(size)) == body_of(size)
    framed = site.client(FRAMED, OWN)
    for size in 4985, 20000:
        assert framed.call(Message(size, body_of(size))) == reply(size, status=Status.TOO_LARGE)
    site.expect(replies=len(sizes), too_large=2)


def test_linux_is_told_that_an_address_is_taken_and_reaches_the_link_local_one(site):
    site.lay_wire()
    listener = TrunkPeer(site)
    peer = serve6(site, **SEVERAL)
    link_local = Ether(listener.receive())[IPv6].src  # Of its first report.
    assert link_local.startswith("fe80::")
    mac, group = SOLICITED[OWN]
    peer.send(solicitation(link_local, mac=mac, dst=group), packet6(dst=link_local) / udp())
    peer.expect(advertisement(link_local))
    peer.send(packet6(dst=link_local) / ICMPv6EchoRequest())
    peer.expect(answer6(ICMPv6EchoReply(), src=link_local))
    peer.send(solicitation(src="::", option=False))
    peer.expect(advertisement(solicited=0, mac="33:33:00:00:00:01", dst="ff02::1"))

    wire.enable_ipv6()
    settings = f"/proc/sys/net/ipv6/conf/{wire.CLIENT_INTERFACE}"
    run("sh", "-c", f"echo 1 > {settings}/accept_dad && echo 60 > {settings}/dad_transmits")
    run("ip", "address", "add", f"{SECOND}/64", "dev", wire.CLIENT_INTERFACE)
    eventually(lambda: SECOND in run("ip", "-6", "address", "show", "dadfailed"))
    site.expect()
