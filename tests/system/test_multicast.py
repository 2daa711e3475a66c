"""Multicast groups and `reply_to`, as plain sockets see them on either stack."""

import select
import socket
import struct
from dataclasses import dataclass

import pytest

from rig import config, wire
from rig.client import Flags, Kind, Message, Status, family_of, reply, sockperf_message
from rig.process import PATIENCE_S

pytestmark = pytest.mark.parametrize("driver", ["tap", "linux"])

PORT, COLLECTOR_PORT = 7000, 9000


@dataclass(frozen=True)
class Family:
    client: str
    dpu: str
    group: str
    other_group: str

    @staticmethod
    def endpoint(address, port=COLLECTOR_PORT):
        return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


@pytest.fixture(params=["ipv4", "ipv6"])
def ip(request):
    if request.param == "ipv4":
        return Family(wire.CLIENT_ADDRESS, wire.DPU_ADDRESS, "239.1.2.3", "239.1.2.4")
    return Family(wire.CLIENT_ADDRESS6, wire.DPU_ADDRESS6, "ff15::123", "ff15::124")


def feed(ip, framing="margay", **keys):
    return config.service("feed", PORT, framing, timeout="60s", multicast=[ip.group]) | keys


def serve(site, *services, **keys):
    own = [f"{wire.DPU_ADDRESS}/{wire.PREFIX}", f"{wire.DPU_ADDRESS6}/{wire.PREFIX6}"]
    site.serve(*services, network={"address": own}, **keys)
    wire.enable_ipv6()


def open_socket(site, address, port=0):
    """Bound on the client's end of the wire, and a member of the group if that is one."""
    udp = site.hold(socket.socket(family_of(address), socket.SOCK_DGRAM))
    udp.settimeout(PATIENCE_S)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, wire.CLIENT_INTERFACE.encode())
    udp.bind((address, port))
    packed, index = socket.inet_pton(udp.family, address), socket.if_nametoindex(wire.CLIENT_INTERFACE)
    if address.startswith("239."):
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, struct.pack("4s4xI", packed, index))
    elif address.startswith("ff"):
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, struct.pack("16sI", packed, index))
    return udp


def has_unread(udp):
    return bool(select.select([udp], [], [], 0)[0])


def test_results_reach_the_collector_once_from_a_port_that_serves_nothing(site, ip):
    service = feed(ip, reply_to=ip.endpoint(ip.client))
    serve(site, service, groups=[config.group(number, [service]) for number in (0, 1)])
    collector = open_socket(site, ip.client, COLLECTOR_PORT)
    senders = [open_socket(site, ip.client) for _ in range(8)]
    requests = [Message(id_, bytes([id_]) * 40) for id_ in range(64)]
    for request in requests:
        destination = ip.dpu if request.id % 3 == 0 else ip.group
        senders[request.id % 8].sendto(bytes(request), (destination, PORT))

    results = [collector.recvfrom(2048) for _ in requests]
    assert sorted(Message.parse(data) for data, _ in results) == [reply(*each[:2]) for each in requests]
    assert {source[0] for _, source in results} == {ip.dpu}
    assert not {source[1] for _, source in results} & {0, PORT}
    site.expect(replies=len(requests))
    assert not any(map(has_unread, [collector, *senders]))


def test_with_no_reply_to_a_request_to_a_group_runs_and_is_never_answered(site, ip):
    service = feed(ip, max_request=100)
    serve(site, service)
    sender = open_socket(site, ip.client)
    for request in Message(1), Message(2, version=9), Message(3, bytes(100)):
        sender.sendto(bytes(request), (ip.group, PORT))
    site.nf.wait_for("too_large")
    sender.sendto(bytes(Message(4)), (ip.dpu, PORT))
    assert Message.parse(sender.recv(2048)) == reply(4)
    site.expect(replies=1, one_way=1, bad_request=1, too_large=1)
    assert not has_unread(sender)


def test_a_service_hears_only_its_own_groups(site, ip):
    results = ip.endpoint(ip.client)
    other = feed(ip, name="other", udp_port=PORT + 1, multicast=ip.other_group, reply_to=results)
    serve(site, feed(ip, reply_to=results), other)
    collector, sender = open_socket(site, ip.client, COLLECTOR_PORT), open_socket(site, ip.client)
    wrong, right = (
        [(ip.other_group, PORT), (ip.group, PORT + 1)],
        [(ip.group, PORT), (ip.other_group, PORT + 1)],
    )
    for id_, destination in enumerate(wrong + right):
        sender.sendto(bytes(Message(id_)), destination)
    assert sorted(Message.parse(collector.recv(2048)) for _ in right) == [reply(2), reply(3)]
    assert site.expect(replies=2).by("replies_total", "service") == {"feed": 1, "other": 1}


def test_refusals_and_large_results_go_to_the_collector_too(site, ip):
    serve(site, feed(ip, reply_to=ip.endpoint(ip.client), max_request=6016))
    collector, sender = open_socket(site, ip.client, COLLECTOR_PORT), open_socket(site, ip.client)
    large = bytes(range(250)) * 24
    sender.sendto(bytes(Message(1, b"one way", Kind.ONE_WAY)), (ip.group, PORT))
    for request, result in [
        (Message(2, large), reply(2, large)),
        (Message(3, large + b"x"), reply(3, status=Status.TOO_LARGE)),
    ]:
        sender.sendto(bytes(request), (ip.group, PORT))
        assert Message.parse(collector.recv(1 << 16)) == result
    site.expect(replies=1, one_way=1, too_large=1)
    assert not has_unread(sender)


def test_results_may_go_to_a_group_and_are_marked_as_replies(site, ip):
    serve(site, feed(ip, "sockperf", reply_to=ip.endpoint(ip.other_group)))
    collector, sender = open_socket(site, ip.other_group, COLLECTOR_PORT), open_socket(site, ip.client)
    for sequence in range(20):
        sender.sendto(sockperf_message(sequence, Flags.CLIENT | Flags.PONG, b"x"), (ip.group, PORT))
    results = [collector.recvfrom(2048) for _ in range(20)]
    assert [data for data, _ in results] == [sockperf_message(each, Flags.PONG, b"x") for each in range(20)]
    assert {source[0] for _, source in results} == {ip.dpu}
    site.expect(replies=20)


def test_a_sender_with_no_port_of_its_own_still_has_its_results_collected(site):
    serve(site, config.service("feed", PORT, "raw", reply_to=Family.endpoint(wire.CLIENT_ADDRESS)))
    collector = open_socket(site, wire.CLIENT_ADDRESS, COLLECTOR_PORT)
    sender = site.hold(socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP))
    sender.sendto(struct.pack(">HHHH", 0, PORT, 8 + 3, 0) + b"hit", (wire.DPU_ADDRESS, 0))
    assert collector.recv(2048) == b"hit"
    site.expect(replies=1)
