"""IPv6 and several addresses, as a plain socket sees them on either stack."""

import random

import pytest

from rig import config, wire
from rig.client import Message, Status, reply
from rig.process import run

# net_af_packet cuts short what Linux has joined from fragments.
pytestmark = pytest.mark.parametrize("driver", ["tap", "linux"])

ECHO = config.service("echo", 7000, "margay", timeout="60s")
ADDRESSES = {wire.DPU_ADDRESS: 24, "198.18.0.3": 24, wire.DPU_ADDRESS6: 64, "2001:2::3": 64}
OWN = [f"{address}/{prefix}" for address, prefix in ADDRESSES.items()]


def serve(site, *services, address=OWN, allow=None, **keys):
    site.serve(*services, network={"address": address} | ({"allow": allow} if allow else {}), **keys)
    wire.enable_ipv6()


def test_each_address_answers_for_itself(site):
    """A connected socket takes a reply only from the address that it asked."""
    serve(site, ECHO)
    for seed, address in enumerate(ADDRESSES):
        site.client(ECHO, address).check_echo(200, max_body=1400, seed=seed)
    site.expect(replies=200 * len(ADDRESSES))


def test_ipv6_may_be_the_only_family(site):
    serve(site, ECHO | {"max_request": 100}, address=OWN[2:3])
    client = site.client(ECHO, wire.DPU_ADDRESS6)
    assert client.call(Message(1, bytes(84))) == reply(1, bytes(84))
    assert client.call(Message(2, bytes(85))) == reply(2, status=Status.TOO_LARGE)
    site.expect(replies=1, too_large=1)


@pytest.mark.parametrize("address", ["198.18.0.3", "2001:2::3"])
def test_requests_and_replies_span_fragments(site, address):
    serve(site, ECHO | {"max_request": 11000})
    client = site.client(ECHO, address)
    chance = random.Random(6)
    sizes = [*range(1430, 1460), *(chance.randrange(1460, 10984) for _ in range(30)), 10984]
    for size in sizes:
        body = chance.randbytes(size)
        assert client.call(Message(size, body)) == reply(size, body)
    site.expect(replies=len(sizes))


@pytest.mark.parametrize(
    ("allow", "answered", "refused"),
    [
        (["2001:2::/64"], wire.DPU_ADDRESS6, wire.DPU_ADDRESS),
        (["::/0"], wire.DPU_ADDRESS6, wire.DPU_ADDRESS),
        (["198.18.0.0/15", "2001:2::8/125"], wire.DPU_ADDRESS, wire.DPU_ADDRESS6),
    ],
)
def test_allow_holds_for_both_families(site, allow, answered, refused):
    serve(site, ECHO, allow=allow)
    site.client(ECHO, refused).send(Message(1))
    site.nf.wait_for("not_allowed")
    assert site.client(ECHO, answered).call(Message(2)) == reply(2)
    site.expect(replies=1, not_allowed=1)


def test_ipv6_flows_spread_over_groups(site):
    flows = 32
    serve(site, ECHO, groups=[config.group(number, [ECHO]) for number in (0, 1)])
    for flow in range(flows):
        site.client(ECHO, wire.DPU_ADDRESS6).check_echo(5, max_body=100, seed=flow)
    assert all(site.expect(replies=5 * flows).by("group_requests_total", "queue").values())


def test_metrics_are_served_over_ipv6(site):
    serve(site, ECHO, metrics="[::1]:9464")
    assert run(*site.wire.far_side, "curl", "-sS", "--noproxy", "*", "http://[::1]:9464/healthz") == "ok\n"
