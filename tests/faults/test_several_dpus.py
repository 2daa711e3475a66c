"""One host and several DPUs: who holds which workers, and when they are lent again."""

import pytest

from rig import config
from rig.client import Message, Status, reply

pytestmark = pytest.mark.verbs

HELLO = config.service("hello", 7000, "margay", "hello", timeout="60s")
FULL = "DPU(s); stop one, or raise `max_dpus`"


def greeting(dpu, client, times=1):
    dpu.wait_for_host(times=times)
    return client.call(Message(1)).body.decode()


def test_each_dpu_has_its_own_worker_up_to_the_limit_and_a_dead_ones_is_lent_again(site, fleet):
    hosts = [fleet.host(max_dpus=2)]
    site.configure(HELLO, hosts=hosts)
    site.start_host()
    first = fleet.start_dpu(HELLO, hosts, 0)
    assert greeting(*first) == "hello from gpu0 worker 0"
    second = fleet.start_dpu(HELLO, hosts, 1)
    assert greeting(*second) == "hello from gpu0 worker 1"

    third, third_client = fleet.start_dpu(HELLO, hosts, 2)
    third.wait_for(f"already serves 2 {FULL}")
    assert third_client.call(Message(1)) == reply(1, status=Status.NO_HOST)

    first[0].kill()
    assert greeting(third, third_client) == "hello from gpu0 worker 0"
    assert greeting(*second) == "hello from gpu0 worker 1"


def test_a_frozen_dpus_memory_is_lent_again_only_once_it_cannot_reach_it(site, fleet):
    entry = fleet.host()
    site.configure(HELLO, hosts=[entry | {"lost_after": "2s"}])
    site.start_host()
    frozen, frozen_client = fleet.start_dpu(HELLO, [entry], 0)
    assert greeting(frozen, frozen_client) == "hello from gpu0 worker 0"
    frozen.freeze()
    site.host.wait_for("no heartbeat")

    heir, heir_client = fleet.start_dpu(HELLO, [entry], 1)
    if not fleet.over_verbs:  # The host can destroy a queue pair, but not another process's mapping.
        heir.wait_for(FULL)
        frozen.kill()
    assert greeting(heir, heir_client) == "hello from gpu0 worker 0"
    if fleet.over_verbs:
        frozen.thaw()
        frozen.wait_for(FULL)
        assert frozen_client.call(Message(2)) == reply(2, status=Status.NO_HOST)
