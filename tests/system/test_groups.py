"""Work spreads over groups, workers and hosts, and survives the rings' wrapping."""

from collections import Counter

import pytest

from rig import config
from rig.client import Message, Status
from support.stacks import on_both_stacks

ECHO = config.service("echo", 7000, "margay", timeout="60s", max_request=1472)
HELLO = config.service("hello", 7001, "margay", "hello", timeout="60s", batch=1)

# The chance that a hash puts them all on one of two queues is one in two billion.
FLOWS = 32


def greetings_after_a_pile_up(site, hosts):
    """An idle worker may take every request. Frozen ones stay loaded, so each must get its share."""
    each = 4
    clients = [site.client(HELLO) for _ in range(FLOWS)]
    for host in hosts:
        host.freeze()
    for client in clients:
        for id_ in range(each):
            client.send(Message(id_))
        client.catch_up()
    for host in hosts:
        host.thaw()

    answers = [client.receive_message() for client in clients for _ in range(each)]
    assert {answer.status for answer in answers} == {Status.OK}
    site.expect(replies=FLOWS * each, bad_request=FLOWS)
    return {answer.body.decode() for answer in answers}


@pytest.mark.parametrize("driver", [pytest.param("af_packet", marks=pytest.mark.verbs), "tap", "linux"])
def test_every_worker_of_both_groups_serves(site):
    site.serve(HELLO, groups=[config.group(number, [HELLO], count=3) for number in (0, 1)])
    assert greetings_after_a_pile_up(site, [site.host]) == {f"hello from gpu0 worker {n}" for n in range(6)}
    by_queue = site.finish().by("group_requests_total", "queue")
    assert by_queue["0"] > 0 and by_queue["1"] > 0


@on_both_stacks
def test_dispatch_by_flow_keeps_each_flow_on_one_worker_and_in_order(site):
    service = HELLO | {"dispatch": "flow", "batch": 4}
    site.serve(service, groups=[config.group(number, [service], count=3) for number in (0, 1)])
    workers = set()
    for client in [site.client(service) for _ in range(FLOWS)]:
        for id_ in range(20):
            client.send(Message(id_))
        answers = [client.receive_message() for _ in range(20)]
        assert [answer.id for answer in answers] == list(range(20))
        assert len({answer.body for answer in answers}) == 1
        workers.add(answers[0].body)
    assert len(workers) > 2
    site.expect(replies=20 * FLOWS)


@on_both_stacks
def test_past_capacity_each_request_is_answered_or_refused_and_another_service_loses_none(site):
    slow = ECHO | {"kernel": "busy_wait", "args": {"microseconds": 2000}, "backlog": 16}
    site.serve(slow, HELLO)
    heavy, light = site.client(slow), site.client(HELLO)
    rounds, burst = 10, 100
    statuses = Counter()
    for first in range(0, rounds * burst, burst):
        for id_ in range(first, first + burst):
            heavy.send(Message(id_))
        assert light.call(Message(first)).status == Status.OK
        answers = [heavy.receive_message() for _ in range(burst)]
        assert sorted(answer.id for answer in answers) == list(range(first, first + burst))
        statuses.update(answer.status for answer in answers)
    assert statuses.keys() == {Status.OK, Status.BUSY}
    assert statuses[Status.OK] >= rounds * slow["backlog"]
    site.expect(replies=rounds + statuses[Status.OK], busy=statuses[Status.BUSY])


@on_both_stacks
def test_one_service_spreads_over_two_hosts(site):
    names = "left", "right"
    site.configure(HELLO, hosts=[config.host(name) for name in names])
    site.start_nf()
    hosts = []
    for name in names:
        site.start_host(name)
        site.nf.wait_for_host(name)
        hosts.append(site.host)
    assert greetings_after_a_pile_up(site, hosts) == {f"hello from {name} worker 0" for name in names}


@pytest.mark.verbs
@on_both_stacks
def test_replies_stay_exact_while_small_rings_wrap_in_both_groups(site):
    each = 100  # In all about 2 MB each way: some 140 laps a ring.
    site.serve(ECHO, groups=[config.group(number, [ECHO], count=2, bytes="4KiB") for number in (0, 1)])
    for flow in range(FLOWS):
        site.client(ECHO).check_echo(each, seed=flow)
    by_queue = site.expect(replies=FLOWS * each).by("group_requests_total", "queue")
    assert by_queue["0"] > 0 and by_queue["1"] > 0


@pytest.mark.parametrize("idle", ["poll", "adaptive"])
@on_both_stacks
def test_replies_stay_exact_when_workers_share_a_thread(site, idle):
    site.serve(ECHO, groups=[config.group(0, [ECHO], count=4)], host={"threads": 1}, idle=idle)
    site.client(ECHO).check_echo(1000, window=64)
    site.expect(replies=1000)
