"""Replays give a figure only if the replies are right and nothing stalls."""

from dataclasses import replace

import pytest
from scapy.layers.inet import UDP
from scapy.utils import rdpcap, wrpcap

from bench import replay, serving, testpmd, traffic
from bench.serving import Setup
from rig.errors import RigError


def test_single_replay_is_answered_evenly_and_any_damage_shows(plan):
    requests, replies = traffic.write_requests(plan.folder, 798, services=32), plan.folder / "replies.pcap"
    margay = replay.record(plan, Setup(services=32), requests, replies)
    traffic.check_replies(requests, replies)
    assert list(margay.ledger().by("replies_total", "service").values()) == [8] * 32
    with pytest.raises(RigError, match="did not count the 257"):
        margay.expect_replies(257)

    first, *rest = (frame for frame in rdpcap(str(replies)) if UDP in frame)
    unsummed = first.copy()
    unsummed[UDP].chksum = 0
    damage = {"is wrong": [unsummed], "answered before": [first, first], "1 of 256 requests": rest}
    for message, frames in damage.items():
        wrpcap(str(replies), frames)
        with pytest.raises(RigError, match=message):
            traffic.check_replies(requests, replies)


@pytest.mark.parametrize(("kernel", "message"), [("hello", "a reply is wrong"), ("lenet", "as bad_request")])
def test_kernel_that_is_no_echo_fails(plan, kernel, message):
    setup = Setup(service_keys={"kernel": kernel, "timeout": "60s"})
    with pytest.raises(RigError, match=message):
        # Its replies never add up to the requests' bytes, so the wait for them runs out.
        traffic.checked_requests(replace(plan, stall_s=0), setup, 64)


def test_endless_replay_gives_a_rate(plan):
    run = replay.run(plan, Setup(), traffic.write_requests(plan.folder, 64))
    assert run.rate > 0 and 0 <= run.share_shed < 1
    assert 0 < run.a_reply("doorbells_total") < run.a_reply("work_requests_total")


def test_frozen_host_shows_in_its_cpu_time_and_in_the_ledger(plan):
    plan = replace(plan, seconds=60, stall_s=0.1)
    with serving.margay(plan, Setup(), replay.endless(traffic.write_requests(plan.folder, 64))) as margay:
        margay.host.freeze()
        with pytest.raises(RigError, match="margay-host stalled"):
            plan.let_run(margay.host)
        margay.nf.wait_for("as timed_out")
        margay.host.thaw()
    with pytest.raises(RigError, match="stalled: requests timed out"):
        margay.ledger(may_drop=replay.OVERLOAD)


def test_testpmd_computes_checksums_in_csum_mode_and_not_in_io_mode(plan):
    requests = traffic.write_requests(plan.folder, 64)
    testpmd.check_csum(plan, requests)
    with pytest.raises(RigError, match="checksums mended"):
        testpmd.check_csum(plan, requests, mode="io")


def test_testpmd_that_forwards_nothing_gives_no_rate(plan):
    with pytest.raises(RigError, match="stalled"):
        testpmd.rate(replace(plan, seconds=1), "rxonly", traffic.write_requests(plan.folder, 64))
