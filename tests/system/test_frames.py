"""Frames built by hand: each is served or counted, and none is fatal."""

import random
import socket

import pytest

from rig import config, wire
from rig.process import PATIENCE_S, run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, IPOption_Router_Alert
from scapy.layers.l2 import ARP, Ether
from scapy.packet import Raw

ECHO = config.service("echo", 7000, "raw")

# A neighbour that the kernel here does not know, so that it adds no frames of its own.
PEER_MAC = "02:00:00:00:00:09"
PEER_ADDRESS = "198.18.0.9"
PEER_PORT = 40000
OTHER_ADDRESS = "198.18.0.77"
BROADCAST_MAC = "ff:ff:ff:ff:ff:ff"
BODY = b"an odd length"
ETH_P_ALL = 3

# net_tap verifies and makes checksums as hardware would. net_af_packet leaves them to margay-nf.
on_both_drivers = pytest.mark.parametrize("driver", ["af_packet", "tap"])


def ethernet(**fields):
    return Ether(**{"src": PEER_MAC, "dst": wire.DPU_MAC} | fields)


def packet(mac=wire.DPU_MAC, **fields):
    return ethernet(dst=mac) / IP(**{"src": PEER_ADDRESS, "dst": wire.DPU_ADDRESS} | fields)


def udp(body=BODY, **fields):
    return UDP(**{"sport": PEER_PORT, "dport": ECHO["udp_port"]} | fields) / Raw(body)


def arp(**fields):
    asking = {"hwsrc": PEER_MAC, "psrc": PEER_ADDRESS, "pdst": wire.DPU_ADDRESS}
    return ethernet(dst=BROADCAST_MAC) / ARP(**asking | fields)


def answer(layers, mac=wire.DPU_MAC, to=PEER_ADDRESS):
    return Ether(src=mac, dst=PEER_MAC) / IP(src=wire.DPU_ADDRESS, dst=to) / layers


def echoed(body=BODY, **addresses):
    return answer(udp(body, sport=ECHO["udp_port"], dport=PEER_PORT), **addresses)


class Peer:
    """The client's end of the wire, frame by frame."""

    def __init__(self, site):
        self._socket = site.hold(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        self._socket.bind((wire.CLIENT_INTERFACE, ETH_P_ALL))
        self._socket.settimeout(PATIENCE_S)

    def send(self, *frames):
        for frame in frames:
            self._socket.send(bytes(frame))

    def receive(self):
        return self._socket.recv(2048)

    def expect(self, wanted):
        """The next frame must be this one, with checksums as scapy makes them."""
        frame = Ether(self.receive())
        if IP in wanted and IP in frame:
            for field in ("id", "flags", "ttl"):  # The sender's own choice.
                setattr(wanted[IP], field, getattr(frame[IP], field))
        assert frame.original[: len(wanted)] == bytes(wanted)
        assert not any(frame.original[len(wanted) :]), "padding must be zero"

    def expect_only_an_echo(self):
        """Frames are taken in order, so this shows that earlier ones were seen and got no answer."""
        self.send(packet() / udp(b"last"))
        self.expect(echoed(b"last"))


def serve(site, **keys):
    site.serve(ECHO, **keys)
    return Peer(site)


def frames_in(ledger):
    return ledger.by("other_frames_total", "kind")


@on_both_drivers
def test_arp_and_ping_are_answered(site):
    peer = serve(site)
    peer.send(arp())
    peer.expect(arp_answer())
    for data in (b"", BODY, bytes(range(256)) * 5):
        peer.send(packet() / ICMP(type="echo-request", id=7, seq=9) / data)
        peer.expect(answer(ICMP(type="echo-reply", id=7, seq=9) / data))
    assert frames_in(site.expect()) == {"arp": 1, "ping": 3}


def test_configured_mac_replaces_the_ports_own(site):
    mac = "02:00:00:00:00:42"
    peer = serve(site, network={"mac": mac})
    peer.send(arp())
    assert Ether(peer.receive()).hwsrc == mac
    peer.send(packet() / udp(), packet(mac) / udp(b"new"))
    peer.expect(echoed(b"new", mac=mac))
    assert frames_in(site.expect(replies=1)) == {"arp": 1, "not_for_us": 1}


@on_both_drivers
def test_ip_options_padding_and_a_zero_checksum_are_served(site):
    peer = serve(site)
    unusual = [
        packet(options=[IPOption_Router_Alert()]) / udp(),
        packet(options=[IPOption_NOP()] * 40) / udp(),
        bytes(packet() / udp()).ljust(60, b"\xa5"),
        bytes(packet(options=[IPOption_Router_Alert()]) / udp()) + b"\xa5" * 33,
        packet() / udp(chksum=0),
        packet(flags="DF", ttl=1) / udp(),
    ]
    for frame in unusual:
        peer.send(frame)
        peer.expect(echoed())
    assert frames_in(site.expect(replies=len(unusual))) == {}


@on_both_drivers
def test_checksum_that_comes_to_zero_travels_as_all_ones(site):
    peer = serve(site)
    body = Ether(bytes(packet() / udp(bytes(2)))).getlayer(UDP).chksum.to_bytes(2, "big")
    assert Ether(bytes(echoed(body)))[UDP].chksum == 0xFFFF  # RFC 768: zero means no checksum.
    peer.send(packet() / udp(body))
    peer.expect(echoed(body))


SOUND = bytes(packet() / udp())
UNSERVED = {
    "malformed": [
        *(SOUND[:length] for length in range(14, len(SOUND))),
        packet(version=6) / udp(),
        packet(ihl=4) / udp(),
        packet(ihl=15) / udp(),
        *(packet(len=length) / udp() for length in (0, 19, 20, 27, 42, 65535)),
        *(packet() / udp(len=length, chksum=0) for length in (0, 7, 22, 65535)),
        packet(proto="icmp") / Raw(b"\x08\x00\xf7\xff"),
        bytes(arp())[:-1],
    ],
    "bad_checksum": [
        packet(chksum=0x1234) / udp(),
        packet() / udp(chksum=0x1234),
        SOUND[:-1] + b"!",
        packet() / udp(chksum=0x1234, dport=6999),
        packet(src="255.255.255.255") / udp(chksum=0x1234),
        packet(options=[IPOption_Router_Alert()]) / udp(chksum=0x1234),
        packet() / ICMP(chksum=0x1234) / BODY,
    ],
    "not_for_us": [
        packet(mac="02:00:00:00:00:77") / udp(),
        packet(dst=OTHER_ADDRESS) / udp(),
        packet(mac=BROADCAST_MAC, dst="198.18.0.255") / udp(),
        packet(dst=OTHER_ADDRESS) / ICMP(),
        packet() / ICMP(type="echo-reply"),
        packet() / TCP(dport=ECHO["udp_port"]),
        arp(pdst=OTHER_ADDRESS),
        arp(op="is-at"),
        ethernet(type=0x88B5) / Raw(bytes(46)),
    ],
    "no_service": [packet() / udp(dport=port) for port in (0, 6999, 7001, 65535)],
}


@on_both_drivers
@pytest.mark.parametrize("kind", UNSERVED)
def test_unserved_frames_are_counted_by_kind_and_never_answered(site, kind):
    peer = serve(site)
    peer.send(*UNSERVED[kind])
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=1)) == {kind: len(UNSERVED[kind])}


def test_corrupt_frames_in_a_burst_of_large_ones_cost_the_others_nothing(site):
    peer = serve(site)
    bodies = [bytes([number]) * (1001 + number) for number in range(48)]
    frames = [bytes(packet() / udp(body)) for body in bodies]
    corrupt = {0, 17, 18, 47}
    site.nf.freeze()  # So that they are received together.
    peer.send(*(frame[:-1] + b"!" if number in corrupt else frame for number, frame in enumerate(frames)))
    site.nf.thaw()
    for number, body in enumerate(bodies):
        if number not in corrupt:
            peer.expect(echoed(body))
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=len(bodies) - len(corrupt) + 1)) == {"bad_checksum": len(corrupt)}


def questions_from(source):
    return packet(src=source) / udp(), packet(src=source) / ICMP(), arp(psrc=source)


def arp_answer(to=PEER_ADDRESS):
    told = ARP(op="is-at", hwsrc=wire.DPU_MAC, psrc=wire.DPU_ADDRESS, hwdst=PEER_MAC, pdst=to)
    return Ether(src=wire.DPU_MAC, dst=PEER_MAC) / told


def test_a_source_outside_the_allowed_networks_gets_only_the_arp_answer_that_a_router_needs(site):
    peer = serve(site, network={"allow": ["198.18.0.8/30", "198.19.0.0/16"]})
    for source in ("198.18.0.7", "198.18.0.12", "198.18.255.1"):
        peer.send(*questions_from(source))
        peer.expect(arp_answer(source))
    peer.send(packet(src="198.19.3.4") / udp())
    peer.expect(echoed(to="198.19.3.4"))
    peer.expect_only_an_echo()
    site.nf.wait_for("not_allowed")
    assert frames_in(site.expect(replies=2, not_allowed=3)) == {"not_for_us": 3, "arp": 3}


def test_no_answer_goes_to_a_broadcast_multicast_or_own_address(site):
    peer = serve(site)
    sources = "255.255.255.255", "198.18.0.255", "233.252.0.1", "0.0.0.0", wire.DPU_ADDRESS
    for source in sources:
        peer.send(*questions_from(source))
    stations = BROADCAST_MAC, "01:00:5e:00:00:01", wire.DPU_MAC
    for station in stations:
        for frame in questions_from(PEER_ADDRESS):
            frame.src = station
            peer.send(frame)
    peer.expect_only_an_echo()
    ledger = site.expect(replies=1, not_allowed=len(sources))
    assert frames_in(ledger) == {"not_for_us": 2 * len(sources), "malformed": 3 * len(stations)}


@pytest.mark.parametrize("driver", ["tap"])
def test_the_kernels_end_of_a_tap_device_may_keep_the_ports_mac(site):
    site.serve(ECHO)
    run("ip", "link", "set", wire.CLIENT_INTERFACE, "address", wire.DPU_MAC)  # As net_tap makes it.
    assert site.client(ECHO).ask(BODY) == BODY


@pytest.mark.parametrize("driver", ["tap"])  # With net_af_packet the kernel would hold fragments back.
def test_every_randomly_damaged_frame_is_counted_exactly_once(site):
    rounds, burst = 100, 40
    peer = serve(site)
    chance = random.Random(1)
    with_options = packet(options=[IPOption_Router_Alert()]) / udp(chksum=0)
    originals = [bytes(frame) for frame in (SOUND, with_options, packet() / ICMP() / BODY, arp())]

    def damaged():
        frame = bytearray(chance.choice(originals))
        for _ in range(chance.randint(1, 3)):
            frame[chance.randrange(12, len(frame))] = chance.randrange(256)
        return (frame + chance.randbytes(20))[: len(frame) + chance.choice([0, chance.randint(-28, 20)])]

    marker = b"end of the round"
    for _ in range(rounds):
        peer.send(*(damaged() for _ in range(burst)), packet() / udp(marker))
        while marker not in peer.receive():
            pass

    ledger = site.finish()
    assert ledger.total("other_frames_total") + ledger.total("requests_total") == rounds * (burst + 1)
    assert {"malformed", "bad_checksum", "not_for_us", "no_service"} <= frames_in(ledger).keys()
