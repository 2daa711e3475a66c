"""A request of kind 3, which margay-nf answers for itself."""

import json

import margay
import pytest

from rig import config, wire
from rig.client import Kind, Message, Status, reply


def ask(client, padding, **fields):
    return client.call(Message(7, bytes(padding), Kind.DESCRIBE, **fields))


@pytest.mark.parametrize("driver", ["af_packet", "linux"])
def test_over_udp_the_answer_is_never_larger_than_the_request(site):
    site.serve(service := config.service("small", 7000, "margay", max_request=32))
    client = site.client(service)
    answer = ask(client, 1000)
    described = json.loads(answer.body)
    assert described.pop("digest").startswith("blake2b:")
    assert described == {
        "service": "small",
        "runner": "resident",
        "backend": "cpu",
        "inputs": [],
        "outputs": [],
    }
    assert ask(client, len(answer.body)) == reply(7, answer.body)
    for padding in 0, len(answer.body) - 1:
        assert ask(client, padding) == reply(7, status=Status.TOO_LARGE)
    assert ask(client, 1000, version=2) == reply(7, status=Status.BAD_REQUEST)
    site.expect(replies=2, reply_too_long=2, bad_request=1)


@pytest.mark.parametrize("driver", ["linux"])
def test_the_digest_follows_the_args_and_with_no_host_there_is_none(site):
    services = [
        config.service(f"s{port}", port, "margay", "busy_wait", tcp_port=port, args={"microseconds": length})
        for port, length in ((7000, 1), (7001, 1), (7002, 2))
    ]
    site.serve(*services)
    digests = []
    for service in services:
        with margay.Client(wire.DPU_ADDRESS, service["tcp_port"], transport="tcp") as client:
            digests.append(client.describe().digest)
    assert digests[0] == digests[1] != digests[2]
    site.host.stop()
    site.nf.wait_for("is down")
    assert ask(site.client(services[0]), 1000) == reply(7, status=Status.NO_HOST)
    site.expect(replies=3, no_host=1)
