"""Workers clear their rings before a DPU gets them, and large rings take long."""

from rig import config
from rig.client import Message, reply

SETUP_LIMIT_S = 10


def test_a_dpu_waits_past_its_usual_limit_for_a_host_that_is_still_clearing(site, fleet):
    """The host's only thread is held by another DPU's request, which costs less than gigabytes of rings."""
    args = {"microseconds": (SETUP_LIMIT_S + 1) * 10**6}
    service = config.service("slow", 7000, "margay", "busy_wait", args=args, timeout="60s")
    hosts = [fleet.host(max_dpus=2, threads=1, stuck_after="1h")]
    site.configure(service, hosts=hosts)
    site.start_host()
    first, client = fleet.start_dpu(service, hosts)
    first.wait_for_host()
    client.send(Message(1))
    client.catch_up()

    second, _ = fleet.start_dpu(service, hosts, number=1)
    second.wait_for_host()
    assert "is down" not in second.log
    assert client.receive_message() == reply(1)
