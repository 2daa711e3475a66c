"""VLANs, jumbo frames, a link that drops, and what a port cannot do."""

import os
import re
import socket
import struct

import pytest

from rig import config, programs, wire
from rig.process import run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import ICMP
from scapy.layers.l2 import Dot1Q, Ether

from test_frames import (
    BODY,
    ECHO,
    Peer,
    answer,
    arp,
    arp_answer,
    echoed,
    frames_in,
    on_both_drivers,
    packet,
    udp,
)

FRAMED = config.service("framed", 7001, "margay", timeout="60s")
VLAN = 100

# From linux/if_packet.h.
SOL_PACKET = 263
PACKET_AUXDATA = 8
TP_STATUS_VLAN_VALID = 16
AUXDATA = struct.Struct("=IIIHHHH")


class TrunkPeer(Peer):
    """Puts back the tag that the kernel takes off a frame that it receives."""

    def __init__(self, site):
        super().__init__(site)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)

    def receive(self):
        frame, [(_, _, details)], _, _ = self._socket.recvmsg(2048, socket.CMSG_SPACE(AUXDATA.size))
        status, *_, tag, tag_type = AUXDATA.unpack(details)
        if status & TP_STATUS_VLAN_VALID:
            return frame[:12] + struct.pack(">HH", tag_type, tag) + frame[12:]
        return frame


def tagged(frame, vlan=VLAN, priority=0):
    return Ether(src=frame.src, dst=frame.dst) / Dot1Q(vlan=vlan, prio=priority) / frame.payload


def exchanges():
    return [
        (arp(), arp_answer()),
        (packet() / ICMP(type="echo-request") / BODY, answer(ICMP(type="echo-reply") / BODY)),
        *((packet() / udp(body), echoed(body)) for body in (b"", BODY, b"x" * 1472)),
    ]


@on_both_drivers  # net_af_packet strips tags, and net_tap leaves that to margay-nf.
def test_answers_carry_the_tag_of_their_request(site):
    site.serve(ECHO, network={"vlan": VLAN})
    peer = TrunkPeer(site)
    for priority in (0, 5):
        for request, reply in exchanges():
            peer.send(tagged(request, priority=priority))
            peer.expect(tagged(reply, priority=priority))
    assert frames_in(site.expect(replies=6)) == {"arp": 2, "ping": 2}


@on_both_drivers
def test_only_the_configured_vlan_is_served(site):
    site.serve(ECHO, network={"vlan": VLAN})
    peer = TrunkPeer(site)
    strangers = [
        stranger
        for frame in (packet() / udp(), packet() / ICMP(), arp())
        for stranger in (frame, tagged(frame, 0), tagged(frame, VLAN + 256), tagged(tagged(frame)))
    ]
    peer.send(*strangers, tagged(packet() / udp(b"last")))
    peer.expect(tagged(echoed(b"last")))
    assert frames_in(site.expect(replies=1)) == {"not_for_us": len(strangers)}


@on_both_drivers
def test_tagged_frames_are_not_served_without_a_vlan(site):
    site.serve(ECHO)
    peer = TrunkPeer(site)
    peer.send(tagged(packet() / udp()), tagged(packet() / ICMP()), tagged(arp()))
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=1)) == {"not_for_us": 3}


@on_both_drivers
def test_a_frame_with_only_a_priority_tag_is_served_as_untagged(site):
    site.serve(ECHO)
    peer = TrunkPeer(site)
    for priority in (0, 5):
        for request, reply in exchanges():
            peer.send(tagged(request, 0, priority))
            peer.expect(reply)
    peer.send(tagged(tagged(packet() / udp()), 0))
    peer.expect_only_an_echo()
    assert frames_in(site.expect(replies=7)) == {"arp": 2, "ping": 2, "not_for_us": 1}


@pytest.mark.parametrize("driver", ["pcap"])
def test_jumbo_requests_and_replies_each_fill_one_frame(site):
    site.serve(ECHO, network={"mtu": 9000})
    client = site.client(ECHO)
    bodies = [(bytes(range(251)) * 36)[:length] for length in (1, 1473, 2049, 8971, 8972)]
    for body in bodies:
        assert client.ask(body) == body
    site.expect(replies=len(bodies))


def test_a_smaller_mtu_of_the_kernels_is_raised_and_a_larger_one_is_kept(site):
    site.lay_wire()
    for before, after in ((1000, 1400), (1500, 1500)):
        run("ip", "link", "set", wire.DPU_INTERFACE, "mtu", str(before))
        site.configure(ECHO, network={"mtu": 1400})
        site.start_nf()
        site.finish()
        assert f"mtu {after} " in run("ip", "link", "show", wire.DPU_INTERFACE)


@pytest.mark.parametrize("driver", ["pcap"])
@pytest.mark.parametrize(("before", "mtu"), [(9000, 1500), (1500, 9000)])
def test_a_driver_that_sets_the_kernels_mtu_as_mlx5_does_never_lowers_it(site, monkeypatch, before, mtu):
    site.lay_wire()
    run("ip", "link", "set", wire.DPU_INTERFACE, "mtu", str(before))
    site.configure(ECHO, network={"mtu": mtu, "isolate": "off"})
    site.start_host()
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(programs.built("tests/system/libmlx5_stand_in.so")))
        patch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")
        site.start_nf()
    site.nf.wait_for_host()
    assert "(mlx5_pci)" in site.nf.log
    assert "mtu 9000 " in run("ip", "link", "show", wire.DPU_INTERFACE)
    assert site.client(ECHO).ask(bytes(mtu - 28)) == bytes(mtu - 28)
    site.expect(replies=1)


@pytest.mark.parametrize("driver", ["tap"])  # Older releases of net_af_packet report no link state.
def test_serving_resumes_when_the_link_returns(site):
    site.serve(FRAMED)
    site.nf.wait_for("link is up")
    for flap in (1, 2):
        run("ip", "link", "set", wire.CLIENT_INTERFACE, "down")
        site.nf.wait_for("link is down", times=flap)
        ups = site.nf.log.count("link is up")
        run("ip", "link", "set", wire.CLIENT_INTERFACE, "up")
        site.nf.wait_for("link is up", times=ups + 1)
        site.client(FRAMED).check_echo(50)
    site.expect(replies=100)


def test_the_log_says_who_answers_arp(site):
    site.configure(ECHO)
    site.start_nf()
    assert "not isolated: margay-nf takes all its traffic, and answers ARP and ping" in site.nf.log


BOTH = [f"{wire.DPU_ADDRESS}/{wire.PREFIX}", f"{wire.DPU_ADDRESS6}/{wire.PREFIX6}"]


def test_an_address_that_linux_has_too_is_warned_of(site):
    site.lay_wire()
    wire.enable_ipv6()
    site.configure(ECHO, network={"address": [*BOTH, f"{wire.CLIENT_ADDRESS6}/{wire.PREFIX6}"]})
    site.start_nf()
    assert re.findall(r"Linux has (\S+) too", site.nf.log) == [wire.CLIENT_ADDRESS6]


def test_every_address_is_kept_from_a_second_margay(site):
    site.serve(ECHO, network={"address": BOTH})
    file = config.write(site.folder, [ECHO], network={"address": ["198.18.0.3/24", BOTH[1]]}, name="2.yaml")
    second = site.adopt(programs.Nf(file, programs.eal_arguments(site.wire.vdev)))
    assert second.wait() == 1
    assert f"{wire.DPU_ADDRESS6} on {wire.DPU_INTERFACE} is in use by another margay-nf" in second.log


def test_linux_lets_the_groups_in_for_a_driver_with_no_filter_until_the_end(site):
    def macs():
        return set(re.findall(r"link +(\S+)", run("ip", "maddress", "show", "dev", wire.DPU_INTERFACE)))

    site.lay_wire()
    before = macs()
    site.configure(ECHO | {"multicast": ["239.1.2.3", "239.129.2.3", "ff15::123"]}, network={"address": BOTH})
    site.start_nf()
    groups = {"01:00:5e:01:02:03", "33:33:00:00:01:23"}
    assert macs() == before | groups | {"01:00:5e:00:00:01", "33:33:00:00:00:01", "33:33:ff:00:00:02"}
    site.finish()
    assert macs() == before


@pytest.mark.parametrize("driver", ["tap"])
@pytest.mark.parametrize("keys", [{}, {"multicast": "239.1.2.3"}])
def test_a_driver_with_no_list_lets_all_multicast_in_only_if_a_group_is_heard(site, keys):
    site.configure(ECHO | keys)
    site.start_nf()
    assert ("ALLMULTI" in run("ip", "link", "show", wire.CLIENT_INTERFACE)) == bool(keys)


STEERED = [config.group(0, [ECHO]) | {"udp_ports": [ECHO["udp_port"]]}, config.group(1, [FRAMED])]


@pytest.mark.parametrize(
    ("keys", "status", "phrases"),
    [
        ({"network": {"isolate": "on"}}, 2, ["margay.yaml:", "cannot isolate", "`isolate: off`"]),
        ({"network": {"mtu": 9000}}, 2, ["margay.yaml:", "mtu is 9000", "net_af_packet takes at most"]),
        ({"groups": STEERED}, 1, ["UDP port 7000 to queue(s) 0", "remove `udp_ports`"]),
    ],
    ids=["isolate", "mtu", "udp_ports"],
)
def test_what_the_port_lacks_is_refused_with_a_remedy(site, keys, status, phrases):
    site.configure(ECHO, FRAMED, **keys)
    nf = site.adopt(programs.Nf(site.config, programs.eal_arguments(site.lay_wire().vdev, lcores=2)))
    assert nf.wait() == status
    for phrase in phrases:
        assert phrase in nf.log.rpartition("error: ")[2]
