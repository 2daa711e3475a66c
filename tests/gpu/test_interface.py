"""What <margay/kernel.hpp> promises a kernel, seen through the plug-ins in plugins/."""

import random

import margay
import numpy as np
import pytest

import loopback
import probe
from loopback import plug_in, service
from probe import Description, Op, word
from rig import reference
from rig.client import Message, Status, reply

# The three ways to serve a batch, each an instance of the probe with one worker.
TEAMS = {"warp": 32, "worker": probe.THREADS, "lane": 1}
GIVEN = {"needed": -(2**63), "byte": 255, "percent": 100, "real": -2.25, "flag": "yes", "text": "two words"}
CROWD = 8

for_each_team = pytest.mark.parametrize("team", TEAMS)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    tensors = tmp_path_factory.mktemp("tensors") / "few.safetensors"
    values = {"integers": np.array([-5, 6], "<i4"), "floats": np.array([[1, 2], [3.5, -4]], "<f2")}
    reference.save_safetensors(tensors, values)
    settings = plug_in("settings")
    return {
        **{team: service(plug_in("probe"), args={"team": team}) for team in TEAMS},
        "wide": service(plug_in("probe"), batch=256),
        "pass": service(plug_in("probe"), batch=loopback.FRAMES_A_PASS),
        "crowd": service(plug_in("probe"), count=CROWD),
        "by_flow": service(plug_in("probe"), count=CROWD, dispatch="flow"),
        "relative_room": service(plug_in("probe"), args={"extra_room": 5}),
        "defaults": service(settings, args={"needed": 1}),
        "given": service(settings, max_request=116, args=GIVEN | {"file": str(tensors)}),
        "no_room": service(settings, args={"needed": 1, "room": 0}),
    }


def told(dpu, name):
    return dict(line.split("=") for line in dpu.client(name).call(b"").decode().splitlines())


def described(dpu, name, requests):
    return [Description.parse(answer.body) for answer in dpu.burst(name, [Op.DESCRIBE()] * requests)]


def test_set_up_is_told_of_its_host_and_takes_fallbacks(dpu):
    assert told(dpu, "defaults") == {
        **{"host": "gpu0", "on_gpu": str(int(dpu.host.backend == "cuda")), "max_request": "65491"},
        **{"needed": "1", "byte": "7", "percent": "50", "real": "0.5", "flag": "0", "text": "none"},
        "on_chip_room": "0",
    }


def test_set_up_gets_typed_arguments_and_tensors(dpu):
    given = {name: str(value) for name, value in GIVEN.items()}
    changed = {"flag": "1", "max_request": "100", "tensors": "1 2 3.5 -4 -5 6 "}
    assert told(dpu, "given") == told(dpu, "defaults") | given | changed


def test_a_kernel_with_no_reply_room_cannot_answer(dpu):
    with pytest.raises(margay.KernelError):
        dpu.client("no_room").call(b"")


@for_each_team
def test_a_team_is_as_wide_as_the_backend_makes_it(dpu, team):
    (seen,) = described(dpu, team, 1)
    expected = (1, TEAMS[team], probe.THREADS) if dpu.host.backend == "cuda" else (0, 1, 1)
    assert (seen.on_gpu, seen.team_lanes, seen.worker_lanes) == expected


def test_a_burst_is_one_batch_in_arrival_order(dpu):
    for size in range(1, loopback.FRAMES_A_PASS + 1):
        seen = [(each.batch_size, each.index) for each in described(dpu, "wide", size)]
        assert seen == [(size, index) for index in range(size)]


def test_a_service_that_takes_any_datagram_still_gets_full_batches_of_frames(dpu):
    answers = dpu.burst("pass", [Op.DESCRIBE().ljust(1456)] * loopback.FRAMES_A_PASS)
    assert {Description.parse(answer.body).batch_size for answer in answers} == {loopback.FRAMES_A_PASS}


@for_each_team
def test_the_kernels_default_batch_caps_a_burst(dpu, team):
    sizes = [each.batch_size for each in described(dpu, team, probe.DEFAULT_BATCH + 3)]
    assert sizes == [probe.DEFAULT_BATCH] * probe.DEFAULT_BATCH + [3] * 3


@for_each_team
def test_each_call_of_a_batch_has_its_own_ending(dpu, team):
    endings = [
        (Op.SOIL(3), Status.OK, b"\xff" * 3),
        (Op.END_IN_NOTHING(), Status.KERNEL_ERROR, b""),
        (Op.FAIL_AS_BAD(), Status.BAD_REQUEST, b""),
        (Op.FAIL_AS_ERROR(), Status.KERNEL_ERROR, b""),
        (Op.REPLY_THEN_FAIL(8), Status.BAD_REQUEST, b""),
        (Op.FAIL_THEN_REPLY(8), Status.OK, bytes(8)),
        (Op.CLAIM(0), Status.OK, b""),
        (Op.CLAIM(probe.ROOM), Status.OK, bytes(probe.ROOM)),
        (Op.CLAIM(probe.ROOM + 1), Status.KERNEL_ERROR, b""),
        (Op.SOIL(probe.ROOM + 100), Status.KERNEL_ERROR, b""),
        (Op.CLAIM_WORDS(probe.ROOM // 4), Status.OK, bytes(probe.ROOM)),
        (Op.CLAIM_WORDS(probe.ROOM // 4 + 1), Status.KERNEL_ERROR, b""),
        (Op.CLAIM_WORDS(2**30 + 1), Status.KERNEL_ERROR, b""),  # Four bytes, if the product wrapped.
        (Op.CLAIM(2**16 + 4), Status.KERNEL_ERROR, b""),  # Or if a length were cut to 16 bits,
        (Op.CLAIM_UNZEROED(4) + b"\1\0\0\0", Status.KERNEL_ERROR, b""),  # or 2**32 + 4 to 32.
        (Op.SOIL()[:-1], Status.BAD_REQUEST, b""),  # Seven bytes hold only one whole word.
    ]
    # Turned, so that each ending follows every other in the same place of the worker's table.
    for turn in range(len(endings)):
        turned = endings[turn:] + endings[:turn]
        answers = dpu.burst(team, [body for body, _, _ in turned])
        assert [(answer.status, answer.body) for answer in answers] == [ending[1:] for ending in turned]


@for_each_team
def test_no_reply_sends_nothing_and_counts_as_one_way(dpu, team):
    client = dpu.bare_client(team)
    client.send(Message(1, Op.NO_REPLY()))
    assert client.call(Message(2, Op.CLAIM(0))) == reply(2)
    assert dpu.finish().total("one_way_total") == 1


def test_reply_room_can_follow_each_requests_size(dpu):
    client = dpu.client("relative_room")
    for size in (8, 11, 1000):
        assert client.call(Op.CLAIM(size + 5).ljust(size)) == bytes(size + 5)
        with pytest.raises(margay.KernelError):
            client.call(Op.CLAIM(size + 6).ljust(size))


def soil_ring(client):
    """Goes round the reply ring more than once, in batches of one, which all lie alike."""
    assert set(client.map([Op.SOIL(probe.ROOM)] * 200, window=1)) == {b"\xff" * probe.ROOM}


@for_each_team
def test_claimed_bytes_are_zero_unless_the_kernel_asks_otherwise(dpu, team):
    client = dpu.client(team)
    soil_ring(client)
    assert client.call(Op.CLAIM_UNZEROED(probe.ROOM)) == b"\xff" * probe.ROOM
    for size in (1, 15, 16, 17, 511, 1009, probe.ROOM):
        assert client.call(Op.CLAIM(size)) == bytes(size)


@for_each_team
def test_a_team_copies_from_any_alignment_and_no_further_than_the_shorter_view(dpu, team):
    filler = random.Random(5).randbytes(1000)
    cases = [(start, Op.COPY_FROM(start) + filler[:size]) for start in range(18) for size in (10, 41, 1000)]
    replies = dpu.client(team).map(body for _, body in cases)
    assert list(replies) == [body[start:] + bytes(3) for start, body in cases]


@for_each_team
def test_a_workers_memory_lasts_for_one_connection(host, team):
    for _ in range(2):
        with loopback.connect(host) as dpu:
            client = dpu.client(team)
            assert client.call(Op.CLAIM_UNZEROED(probe.ROOM)) == bytes(probe.ROOM)
            for calls in range(3):
                remembered = np.frombuffer(client.call(Op.REMEMBER()), "<u4").tolist()
                assert remembered == [calls] * probe.REMEMBERED + [2 * calls] * probe.REMEMBERED
            soil_ring(client)


def test_each_worker_has_memory_of_its_own(dpu):
    replies = dpu.from_flows("by_flow", 3 * CROWD, Op.REMEMBER())
    assert [word(body[:4]) for body in replies] == [0] * CROWD + [1] * CROWD + [2] * CROWD


def test_workers_share_memory_atomically_and_instances_do_not(host):
    with loopback.connect(host) as dpu:
        counts = [word(answer.body) for _ in range(10) for answer in dpu.burst("crowd", [Op.ADD(3)] * 150)]
        assert sorted(counts) == list(range(0, 4500, 3))
        assert word(dpu.client("warp").call(Op.ADD(0))) == 0
    with loopback.connect(host) as dpu:
        client = dpu.client("crowd")
        assert word(client.call(Op.ADD(0))) == 4500
        client.call(Op.STORE(7))
        assert word(client.call(Op.ADD(0))) == 7


def test_compare_exchange_has_one_winner_among_the_workers(dpu):
    found = [word(answer.body) for answer in dpu.burst("crowd", [Op.ELECT(n + 1) for n in range(150)])]
    winner = found.index(0)
    assert found[:winner] + found[winner + 1 :] == [winner + 1] * 149
