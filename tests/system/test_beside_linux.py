"""An isolated port: which frames its rules take, and what Linux does for it.

Linux is real here, but flow_recorder.cpp stands for the driver's rules. tests/rdma has net_tap's own.
"""

import os
import re
from pathlib import Path

import pytest

from rig import config, programs, wire
from rig.process import run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6ND_NS,
    IPv6,
    IPv6ExtHdrFragment,
)
from scapy.layers.l2 import Dot1Q

from test_frames import ECHO, PEER_ADDRESS, Peer, arp, ethernet, udp

OWN = {4: f"{wire.DPU_ADDRESS}/{wire.PREFIX}", 6: f"{wire.DPU_ADDRESS6}/{wire.PREFIX6}"}
PEER = {4: PEER_ADDRESS, 6: "2001:2::9"}
GROUPS = {"239.129.2.3": "01:00:5e:01:02:03", "ff15::1:2:3": "33:33:00:02:00:03"}
NEW_MAC = "02:00:00:00:00:0a"


@pytest.fixture
def serve(site, monkeypatch):
    """Starts margay on an isolated port, once Linux's interface has the `held` addresses."""

    def start(*services, held=(OWN[4], OWN[6]), network=None, **keys):
        site.configure(
            *services, network={"address": [*OWN.values()], "isolate": "on"} | (network or {}), **keys
        )
        site.lay_wire()
        wire.enable_ipv6()
        Path("/proc/sys/net/ipv6/conf", wire.DPU_INTERFACE, "accept_dad").write_text("0")
        Path("/proc/sys/net/ipv6/conf", wire.DPU_INTERFACE, "disable_ipv6").write_text("0")
        run("ip", "link", "set", wire.DPU_INTERFACE, "arp", "on")
        for address in held:
            run("ip", "address", "add", address, "dev", wire.DPU_INTERFACE)
        peer = Peer(site)
        site.start_host()
        monkeypatch.setenv("LD_PRELOAD", str(programs.built("tests/system/libflow_recorder.so")))
        monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")
        site.start_nf()
        monkeypatch.undo()
        site.nf.wait_for_host()
        return peer

    return start


def to(address, mac=wire.DPU_MAC):
    network = IPv6(src=PEER[6], dst=address) if ":" in address else IP(src=PEER[4], dst=address)
    return ethernet(dst=GROUPS.get(address, mac)) / network


def queues_for(log, frame):
    """Of the recorded rules that match."""
    queues = []
    for value, mask, queue in re.findall(r"^recorded (\w+) (\w+) (\d+)$", log, re.MULTILINE):
        start = bytes(frame).hex().ljust(len(mask), "0")[: len(mask)]
        if (int(start, 16) ^ int(value, 16)) & int(mask, 16) == 0:
            queues.append(int(queue))
    return queues


@pytest.mark.parametrize("vlan", [None, 100])
def test_rules_take_the_services_datagrams_for_every_address_and_group_and_no_more(site, serve, vlan):
    feed = config.service("feed", 7001, "raw", multicast=[*GROUPS], max_request=4000)
    groups = [config.group(0, [ECHO]), config.group(1, [feed]) | {"udp_ports": [7001]}]
    network = {"address": [*OWN.values(), "198.18.1.2/24"]} | ({"vlan": vlan} if vlan else {})
    serve(ECHO, feed, groups=groups, network=network)

    def queues(frame):
        tagged = ethernet(dst=frame.dst) / Dot1Q(vlan=vlan) / frame.payload
        return queues_for(site.nf.log, tagged if vlan else frame)

    for address in wire.DPU_ADDRESS, "198.18.1.2", wire.DPU_ADDRESS6:
        assert [queues(to(address) / udp(dport=port)) for port in (7000, 7001, 7002)] == [[0], [1], []]
        assert queues(to(address, NEW_MAC) / udp()) == []
    for group in GROUPS:
        assert [queues(to(group) / udp(dport=port)) for port in (7000, 7001)] == [[], [1]]
    for address in wire.DPU_ADDRESS6, "ff15::1:2:3":
        for offset, more in (0, 1), (181, 1), (362, 0):
            assert queues(to(address) / IPv6ExtHdrFragment(nh=17, offset=offset, m=more) / bytes(8)) == [1]
        assert queues(to(address) / IPv6ExtHdrFragment(nh=6, m=1) / bytes(8)) == []
    for_linux = [
        arp(),
        to(wire.DPU_ADDRESS) / ICMP(),
        to(wire.DPU_ADDRESS6) / ICMPv6EchoRequest(),
        to(wire.DPU_ADDRESS6) / ICMPv6ND_NS(tgt=wire.DPU_ADDRESS6),
        to("198.18.0.3") / udp(),
        to("2001:3::2") / udp(),
    ]
    assert [queues(frame) for frame in for_linux] == [[]] * len(for_linux)


def joined(interface):
    return set(run("ip", "maddress", "show", "dev", interface).split())


def test_linux_is_in_the_groups_while_margay_runs_and_where_the_addresses_are(site, serve):
    groups = {*GROUPS, *(f"239.0.0.{number}" for number in range(1, 25))}  # More than a socket may join.
    serve(ECHO | {"multicast": sorted(groups)}, held=[])
    assert f"nobody answers neighbour discovery for it; run `ip address add {OWN[6]} dev dpu`" in site.nf.log
    assert groups <= joined(wire.DPU_INTERFACE)

    run("ip", "address", "add", OWN[4], "dev", wire.CLIENT_INTERFACE)  # As if that were a VLAN's.
    site.nf.wait_for(f"next hop(s) on {wire.CLIENT_INTERFACE}")
    assert groups <= joined(wire.CLIENT_INTERFACE)
    assert not groups & joined(wire.DPU_INTERFACE)
    site.finish()
    assert not groups & joined(wire.CLIENT_INTERFACE)
