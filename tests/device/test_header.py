"""The GPU's branches of <margay/kernel.hpp> keep its promises, seen through tests/gpu/plugins/probe.cpp."""

import random
import re
import struct

import pytest

import probe
import slips
from on_fibers import Answer, DeviceError, Outcome, Request, reply, serve
from probe import Description, Op, word

# The three ways to serve a batch, and the lanes in a team of each.
TEAMS = {"warp": 32, "worker": probe.THREADS, "lane": 1}
ERROR, BAD = Answer(Outcome.KERNEL_ERROR), Answer(Outcome.BAD_REQUEST)

for_each_team = pytest.mark.parametrize("team", TEAMS)


@for_each_team
def test_a_call_knows_its_place(team):
    batch = [Request(Op.DESCRIBE(), flow=2**63 + index) for index in range(7)]
    answers = serve("probe", [batch, batch], args={"team": team}, workers=2)
    assert [Description.parse(answer.body) for answer in answers] == [
        Description(worker, 7, index, TEAMS[team], probe.THREADS, 2**63 + index, on_gpu=1)
        for worker in range(2)
        for index in range(7)
    ]


@for_each_team
@pytest.mark.parametrize("seed", range(2))
def test_each_call_has_its_own_ending_whatever_lay_in_its_room(team, seed):
    endings = {
        Op.SOIL(probe.ROOM): reply(b"\xff" * probe.ROOM),
        Op.END_IN_NOTHING(): ERROR,
        Op.FAIL_AS_BAD(): BAD,
        Op.FAIL_AS_ERROR(): ERROR,
        Op.NO_REPLY(): Answer(Outcome.NO_REPLY),
        Op.REPLY_THEN_FAIL(8): BAD,
        Op.FAIL_THEN_REPLY(8): reply(bytes(8)),
        **{Op.CLAIM(size): reply(bytes(size)) for size in (0, 1, 17, 513, probe.ROOM)},
        Op.CLAIM(probe.ROOM + 1): ERROR,
        Op.CLAIM(2**16 + 4): ERROR,  # Four bytes, if a length were cut to a result's 16 bits.
        Op.CLAIM_WORDS(2**30 + 1): ERROR,  # Four bytes, if the product wrapped.
    }
    soil = [[Op.SOIL(probe.ROOM)] * len(endings)] * 4
    batches = soil + [random.Random(turn).sample(list(endings), len(endings)) for turn in range(4)]
    answers = serve("probe", batches, args={"team": team}, seed=seed)
    assert answers == [endings[body] for batch in batches for body in batch]


@for_each_team
def test_a_team_copies_from_any_alignment_and_no_further_than_the_shorter_view(team):
    filler = random.Random(5).randbytes(1000)
    cases = [(start, Op.COPY_FROM(start) + filler[:size]) for start in range(18) for size in (10, 41, 1000)]
    answers = serve("probe", [[body for _, body in cases]], args={"team": team})
    assert answers == [reply(body[start:] + bytes(3)) for start, body in cases]


@for_each_team
def test_a_team_copies_a_tail_of_every_length_and_nothing_after_it(team):
    filler = bytes(range(1, 41))
    bodies = [Op.COPY_FROM(16) + filler[:size] for size in range(8, len(filler))]
    assert serve("probe", [bodies], args={"team": team}) == [reply(body[16:] + bytes(3)) for body in bodies]


@for_each_team
def test_each_worker_has_memory_of_its_own_that_starts_as_zero(team):
    answers = serve("probe", [[Op.REMEMBER()]] * 9, args={"team": team}, workers=3)
    words = [[calls] * probe.REMEMBERED + [2 * calls] * probe.REMEMBERED for calls in range(3)]
    assert answers == [reply(struct.pack(f"<{len(each)}I", *each)) for each in words for _ in range(3)]


@for_each_team
def test_workers_share_memory_atomically(team):
    batches = [[body for n in range(10) for body in (Op.ADD(3), Op.ELECT(10 * b + n + 1))] for b in range(6)]
    found = [word(answer.body) for answer in serve("probe", batches, args={"team": team}, workers=3)]
    assert sorted(found[::2]) == list(range(0, 180, 3))
    winner = found[1::2].index(0) + 1
    assert sorted(found[1::2]) == [0] + [winner] * 59


def test_one_flows_calls_run_in_order_and_different_flows_do_not_wait_for_each_other():
    requests = [Request(Op.ADD(1), flow=1 + number % 7) for number in range(70)]
    turns = [word(answer.body) for answer in serve("probe", [requests], by_flow=True)]
    assert turns != sorted(turns)
    for flow in range(7):
        assert turns[flow::7] == sorted(turns[flow::7])


def test_a_checked_kernel_may_use_all_of_each_view():
    assert {answer.outcome for answer in serve("slips", [slips.INSIDE])} == {Outcome.REPLY}


@pytest.mark.parametrize(("body", "message"), slips.OUTSIDE.items(), ids=slips.OUTSIDE.values())
def test_a_checked_kernel_traps_at_a_bad_index_once_it_has_told_the_host(body, message):
    with pytest.raises(DeviceError, match=f"a thread trapped: {re.escape(message)}"):
        serve("slips", [[body]], seed=len(message))


@pytest.mark.parametrize("seed", range(5))
def test_of_many_bad_indices_at_once_one_is_told_whole(seed):
    batch = [slips.request(slips.Target.PER_WORKER, 100), slips.request(slips.Target.ON_CHIP, 200)]
    whole = (
        "100 of a view of per_worker memory, whose size is 5|200 of a view of on_chip memory, whose size is 6"
    )
    with pytest.raises(DeviceError, match=whole):
        serve("slips", [batch] * 2, seed=seed, workers=2)
