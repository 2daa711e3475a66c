"""Datagrams that outgrow a frame: from the kernel's own stack, and in fragments built by hand."""

import random
import struct
import time

import margay
import pytest

from rig import config, programs, wire
from rig.client import Message, Status, reply
from rig.process import run

pytest.importorskip("scapy", reason="scapy is not installed (Debian package: python3-scapy)")

from scapy.layers.inet import ICMP, IP, IPOption_NOP, fragment
from scapy.layers.l2 import Ether
from scapy.packet import Raw
from scapy.utils import checksum

from test_frames import ECHO, PEER_ADDRESS, Peer, echoed, frames_in, packet, udp
from test_port import VLAN, TrunkPeer, tagged

LARGEST = 11832
RAW = ECHO | {"max_request": LARGEST, "timeout": "60s"}
FRAMED = config.service("framed", 7001, "margay", max_request=LARGEST, timeout="60s")
# As docs/port.md has them.
LIFETIME_S = 2
OVERFLOW_PLACES = 256


@pytest.fixture
def driver():
    return "tap"


def body_of(size, seed=0):
    return random.Random(f"{size} {seed}").randbytes(size)


def segment_of(body, **fields):
    """The UDP header and payload."""
    return bytes(packet() / udp(body, **fields))[34:]


def piece(id_, segment, begin, end, last=None, **fields):
    more = end < len(segment) if last is None else not last
    header = {"id": id_, "proto": "udp", "frag": begin // 8, "flags": "MF" if more else 0}
    return packet(**header | fields) / Raw(segment[begin:end])


def pieces(id_, segment, size=1480, **fields):
    return [piece(id_, segment, at, at + size, **fields) for at in range(0, len(segment), size)]


def expect_echo(peer, body, dress=lambda frame: frame):
    """The next frames must be, byte for byte, what scapy makes of the reply. Returns their IP id."""
    if len(body) <= 1472:
        peer.expect(dress(echoed(body)))
        return None
    frames = [peer.receive() for _ in range(0, len(body) + 8, 1480)]
    whole = echoed(body)
    whole[IP].id = Ether(frames[0])[IP].id
    assert frames == [bytes(dress(part)) for part in fragment(whole, 1480)]
    return whole[IP].id


def outlast_the_fragments(peer):
    peer.expect_only_an_echo()
    time.sleep(LIFETIME_S)
    peer.expect_only_an_echo()


def test_the_kernels_fragments_are_served_at_every_boundary(site):
    site.serve(RAW)
    client = site.client(RAW)
    edges = [*range(1472, LARGEST, 1480), 2048 - 42]  # Of a fragment, and of an mbuf.
    sizes = [*(edge + step for edge in edges for step in (-1, 0, 1, 8, 9)), LARGEST - 1, LARGEST, 1]
    for size in sizes:
        assert client.ask(body_of(size)) == body_of(size)
    assert "fragment" not in frames_in(site.expect(replies=len(sizes)))


def test_the_python_client_mixes_large_and_small_requests(site):
    site.serve(FRAMED)
    chance = random.Random(1)
    bodies = [chance.randbytes(chance.randint(0, chance.choice([100, LARGEST - 16]))) for _ in range(2000)]
    with margay.Client(wire.DPU_ADDRESS, FRAMED["udp_port"], timeout=60) as client:
        assert list(client.map(bodies, window=16)) == bodies
    # A leak of even one mbuf a request would show above those that the driver keeps.
    assert site.expect(replies=len(bodies)).total("mbufs_in_use") < 1100


def test_each_clients_fragments_meet_on_one_of_several_queues(site):
    site.serve(RAW, groups=[config.group(number, [RAW]) for number in (0, 1)])
    peer = Peer(site)
    clients = 32  # The chance that a hash puts them all on one queue is one in two billion.
    ids = set()
    for number in range(clients):
        source, body = f"198.18.0.{100 + number}", body_of(2000, number)
        peer.send(*fragment(packet(src=source) / udp(body), 1480))
        first, second = Ether(peer.receive()), Ether(peer.receive())
        assert (first[IP].dst, (first.original[34:] + second.original[34:])[8:]) == (source, body)
        ids.add(first[IP].id)
    assert len(ids) == clients
    assert all(site.expect(replies=clients).by("group_requests_total", "queue").values())


def test_a_request_over_max_request_is_too_large_and_the_client_is_told(site):
    small = config.service("small", 7002, "margay")
    site.serve(FRAMED | {"max_request": 5000}, small)
    client = site.client(FRAMED)
    assert client.call(Message(1, body_of(4984))) == reply(1, body_of(4984))
    for asked, size in ((client, 4985), (client, LARGEST - 16), (site.client(small), 1457)):
        assert asked.call(Message(2, body_of(size))) == reply(2, status=Status.TOO_LARGE)
    site.expect(replies=1, too_large=3)


def test_a_request_of_more_than_eight_fragments_is_too_large_and_the_client_is_told_once(site):
    site.serve(FRAMED, RAW)
    client = site.client(FRAMED)
    sizes = LARGEST - 15, 20000, 65507 - 16
    for size in sizes:
        assert client.call(Message(size, body_of(size))) == reply(size, status=Status.TOO_LARGE)
        assert client.call(Message(1, b"next")) == reply(1, b"next")
    site.client(RAW).send(body_of(20000))
    assert client.call(Message(2)) == reply(2)
    site.expect(replies=len(sizes) + 1, too_large=len(sizes) + 1)


def test_many_small_fragments_in_any_order_and_repeated_are_refused_once(site):
    site.serve(FRAMED, RAW)
    peer = Peer(site)
    chance = random.Random(3)
    rounds = 10
    for id_ in range(rounds):
        frames = 2 * pieces(id_, segment_of(bytes(Message(id_, body_of(300))), dport=FRAMED["udp_port"]), 32)
        peer.send(*chance.sample(frames, len(frames)))
        assert peer.receive()[42:58] == bytes(reply(id_, status=Status.TOO_LARGE))
        peer.expect_only_an_echo()
    site.expect(replies=rounds, too_large=rounds)


@pytest.mark.parametrize(("backlog", "senders"), [(1024, 257), (1024, 700), (300, 600)])
def test_senders_whose_fragments_interleave_are_served_as_far_as_there_are_places(site, backlog, senders):
    site.serve(FRAMED | {"backlog": backlog}, ECHO)
    peer = Peer(site)
    port = FRAMED["udp_port"]
    frames = [
        [bytes(part) for part in pieces(id_, segment_of(bytes(Message(id_, body_of(40))), dport=port), 24)]
        for id_ in range(senders)
    ]
    marker = bytes(packet() / udp(b"marker"))
    answers = []
    for turn in range(3):
        for first in range(0, senders, 50):  # In steps, so that no queue of Linux's overflows.
            peer.send(*(parts[turn] for parts in frames[first : first + 50]), marker)
            while (payload := peer.receive()[42:]) != b"marker":
                answers.append(payload)
    while len(answers) < senders:
        answers.append(peer.receive()[42:])

    excess = max(senders - backlog - OVERFLOW_PLACES, 0)
    served = {bytes(reply(id_, body_of(40))) for id_ in range(senders)}
    told = {bytes(reply(id_, status=Status.BUSY)) for id_ in range(senders)}
    assert (len(served.intersection(answers)), len(told.intersection(answers))) == (senders - excess, excess)
    markers = 3 * len(range(0, senders, 50))
    site.expect(replies=senders - excess + markers, **({"reassembly_full": excess} if excess else {}))


@pytest.mark.parametrize(("services", "backlog", "max_request"), [(1, 8192, 4000), (8, 1024, 2000)])
def test_long_backlogs_of_requests_in_a_few_fragments_fit_the_usual_memory(
    site, services, backlog, max_request
):
    keys = {"backlog": backlog, "max_request": max_request}
    entries = [config.service(f"s{number}", 7000 + number, "raw", **keys) for number in range(services)]
    site.serve(*entries)
    assert site.client(entries[-1]).ask(body_of(max_request)) == body_of(max_request)
    site.expect(replies=1)


def test_a_small_request_may_have_a_reply_of_many_fragments(site):
    plug_in = programs.built("tests/system/libcount.so")
    counter = config.service("count", 7002, "margay", str(plug_in))
    site.serve(counter)
    client = site.client(counter)
    sizes = LARGEST - 16, 1456, 1457, 0, 5000
    for size in sizes:
        counted = bytes(i % 251 for i in range(size))
        assert client.call(Message(size, struct.pack("<I", size))) == reply(size, counted)
    assert client.call(Message(1, struct.pack("<I", LARGEST - 15))) == reply(1, status=Status.TOO_LARGE)
    site.expect(replies=len(sizes), reply_too_long=1)


def test_fragments_in_any_order_and_repeated_are_served_once(site):
    site.serve(RAW)
    peer = Peer(site)
    chance = random.Random(2)
    rounds, repeats, ids = 40, 0, []
    for id_ in range(rounds):
        size = chance.choice([8, 64, 512, 1480])
        body = chance.randbytes(chance.randint(size, 8 * size) - 7)
        options = [IPOption_NOP()] * chance.choice([0, 4]) if size < 1480 else []
        frames = [
            bytes(part).ljust(60, b"\xa5") for part in pieces(id_, segment_of(body), size, options=options)
        ]
        extra = chance.choice([[], frames, chance.choices(frames, k=3)])
        peer.send(*chance.sample(frames + extra, len(frames + extra)))
        repeats += len(extra)
        ids.append(expect_echo(peer, body))
    peer.expect_only_an_echo()
    ids = [id_ for id_ in ids if id_ is not None]
    assert len(set(ids)) == len(ids) > 1
    assert frames_in(site.expect(replies=rounds + 1)) == {"fragment": repeats}


def test_fragments_that_make_no_sound_datagram_are_counted_and_never_served(site):
    site.serve(RAW, network={"allow": [f"{PEER_ADDRESS}/32"]})
    peer = Peer(site)
    # With no checksum, nothing else would stop a mixed body.
    one, other = (segment_of(body_of(88, seed), chksum=0) for seed in (1, 2))
    cases = {
        "fragment": [
            *(piece(1, one, 0, 32), piece(1, other, 24, 64), piece(1, one, 32, 96)),
            *(piece(2, one, 0, 32), piece(2, other, 0, 32), piece(2, one, 32, 96)),
            # The overlap is as long as the hole, so the lengths add up.
            *(piece(3, one, 0, 40), piece(3, other, 32, 56), piece(3, one, 64, 96)),
            *(piece(4, one, 32, 64, last=True), piece(4, one, 64, 96), piece(4, one, 0, 32)),
            *pieces(5, one, 8)[1:],
            piece(6, one, 0, 32, frag=8191),
            *pieces(7, one, 32)[:-1],
        ],
        "bad_checksum": [piece(8, one, 0, 32, chksum=1)],
        "malformed": [piece(9, one, 0, 31), piece(9, one, 32, 32)],
        "not_for_us": [
            piece(7, one, 64, 96, proto="tcp"),
            piece(7, one, 64, 96, src="198.18.0.10"),
            *fragment(packet() / ICMP() / one, 48),
        ],
    }
    for frames in cases.values():
        peer.send(*frames)
    peer.send(*pieces(10, segment_of(body_of(88))[:-1] + b"!", 32))
    peer.send(*pieces(11, segment_of(body_of(88), len=97, chksum=0), 32))
    outlast_the_fragments(peer)
    # Too late for the two that waited.
    peer.send(piece(7, one, 64, 96), piece(7, one, 56, 96))
    peer.expect_only_an_echo()

    counts = {kind: len(frames) for kind, frames in cases.items()}
    for kind, more in (("bad_checksum", 1), ("malformed", 1), ("fragment", 2)):
        counts[kind] += more
    assert frames_in(site.expect(replies=3)) == counts
    assert "made no whole datagram" in site.nf.log


def test_a_flood_of_lone_fragments_starves_no_service_and_is_swept_away(site):
    site.serve(RAW)
    peer = Peer(site)
    unfinished = [bytes(part) for part in pieces(0, bytes(64), 8)[:-1]]

    def numbered(frame, id_):
        header = frame[14:18] + struct.pack(">H", id_) + frame[20:24] + bytes(2) + frame[26:34]
        return frame[:14] + header[:10] + struct.pack(">H", checksum(header)) + header[12:] + frame[34:]

    rounds = 12  # Together more frames than the queue has mbufs.
    for turn in range(rounds):
        ids = range(turn * OVERFLOW_PLACES, (turn + 1) * OVERFLOW_PLACES)
        peer.send(*(numbered(frame, id_) for id_ in ids for frame in unfinished))
        peer.send(*pieces(60000 + turn, segment_of(body_of(4000, turn))))
        expect_echo(peer, body_of(4000, turn))
    outlast_the_fragments(peer)
    ledger = site.expect(replies=rounds + 2)
    assert frames_in(ledger) == {"fragment": rounds * OVERFLOW_PLACES * len(unfinished)}
    assert ledger.total("port_no_mbuf_total") == 0
    assert ledger.total("mbufs_in_use") < 1100


def test_every_fragment_of_a_reply_carries_the_tag(site):
    site.serve(RAW, network={"vlan": VLAN})
    peer = TrunkPeer(site)
    body = body_of(4000)
    frames = pieces(1, segment_of(body))
    peer.send(tagged(frames[0], VLAN + 1), *(tagged(frame, priority=5) for frame in reversed(frames)))
    expect_echo(peer, body, lambda frame: tagged(frame, priority=5))
    assert frames_in(site.expect(replies=1)) == {"not_for_us": 1}


def test_fragments_with_only_a_priority_tag_are_served_as_untagged(site):
    site.serve(RAW)
    peer = TrunkPeer(site)
    first, *rest = pieces(1, segment_of(body_of(4000)))
    peer.send(first, *(tagged(frame, 0, priority=5) for frame in rest))
    expect_echo(peer, body_of(4000))
    assert frames_in(site.expect(replies=1)) == {}


def test_large_replies_that_the_port_refuses_count_as_tx_full(site):
    site.serve(FRAMED)
    client = site.client(FRAMED)
    site.host.freeze()
    sizes = 5000, 10, 5000, 5000, 10
    for id_, size in enumerate(sizes):
        client.send(Message(id_, body_of(size)))
    client.catch_up()
    run("ip", "link", "set", wire.CLIENT_INTERFACE, "down")
    site.host.thaw()
    site.expect(bad_request=1, tx_full=len(sizes))


@pytest.mark.parametrize("driver", ["pcap"])
def test_jumbo_fragments_make_the_largest_datagram_that_ip_has(site):
    site.serve(RAW | {"max_request": 65507, "backlog": 32}, network={"mtu": 9000})
    client = site.client(RAW)
    for size in (8973, 30000, 65507):
        assert client.ask(body_of(size)) == body_of(size)
    site.expect(replies=3)


@pytest.mark.parametrize("driver", ["af_packet"])
def test_what_af_packet_cuts_short_is_counted_with_a_warning(site):
    site.serve(RAW)
    client = site.client(RAW)
    client.send(body_of(4000))
    assert client.ask(body_of(1600)) == body_of(1600)  # Joined, it still fits the driver's buffer.
    assert frames_in(site.expect(replies=1))["truncated"] == 1
    assert "use net_tap" in site.nf.log


@pytest.mark.parametrize("driver", ["af_packet"])
def test_what_af_packet_cuts_short_is_too_large_if_no_service_would_take_it(site):
    site.serve(FRAMED | {"max_request": 5000})
    client = site.client(FRAMED)
    for size in (4985, 20000):
        assert client.call(Message(size, body_of(size))) == reply(size, status=Status.TOO_LARGE)
    assert "truncated" not in frames_in(site.expect(too_large=2))
