"""A released margay-nf with today's margay-host, and the other way round."""

import signal
from pathlib import Path

import pytest

from rig import config
from rig.client import Flags, Kind, Message, Status, reply, sockperf_message

# Longer than a test waits, so a drain that ends only by running out of time fails.
PATIENT = {"timeout": "90s"}
ECHO = config.service("echo", 7000, "margay", **PATIENT)
SLOW = config.service("slow", 7001, "margay", "busy_wait", args={"microseconds": 100_000}, **PATIENT)


@pytest.fixture(params=["nf", "host"], ids=lambda side: f"released-{side}")
def site(request, site, release):
    setattr(site, f"{request.param}_build", release.build)
    return site


def is_released(program, release):
    return Path(f"/proc/{program.pid}/exe").resolve().is_relative_to(release.build.resolve())


def test_every_framing_is_served(site, release):
    raw = config.service("raw", 7002, "raw", "hello", **PATIENT)
    sockperf = config.service("sockperf", 7003, "sockperf", **PATIENT)
    sink = config.service("sink", 7004, "raw", reply=False, **PATIENT)
    lenet = config.service("lenet", 7005, "margay", "lenet", **PATIENT)
    site.serve(ECHO, raw, sockperf, sink, lenet)
    assert is_released(site.nf, release) != is_released(site.host, release)

    site.client(sink).send(b"runs silently")
    assert site.client(raw).ask(b"") == b"hello from gpu0 worker 0"
    ping = sockperf_message(7, Flags.CLIENT | Flags.PONG, b"body")
    assert site.client(sockperf).ask(ping) == sockperf_message(7, Flags.PONG, b"body")
    assert site.client(lenet).call(Message(1, b"no image")) == reply(1, status=Status.BAD_REQUEST)
    client = site.client(ECHO)
    client.send(Message(1, b"one way", Kind.ONE_WAY))
    assert client.call(Message(2)) == reply(2)
    site.expect(replies=3, one_way=2, bad_request=1)


def test_batches_wrap_the_rings_of_several_workers_and_groups(site):
    service = ECHO | {"batch": 8}
    site.serve(service, groups=[config.group(n, [service], count=2, bytes="64KiB") for n in range(2)])
    for seed in range(4):
        site.client(service).check_echo(500, seed=seed)
    site.expect(replies=2000)


@pytest.mark.parametrize("side", ["nf", "host"])
def test_a_drain_answers_what_is_in_flight_and_the_next_program_takes_over(site, side):
    site.serve(SLOW)
    client = site.client(SLOW)
    site.host.freeze()
    for id_ in range(1, 4):
        client.send(Message(id_))
    client.catch_up()
    draining = getattr(site, side)
    draining.send(signal.SIGTERM)
    site.host.thaw()
    assert {client.receive_message() for _ in range(3)} == {reply(id_) for id_ in range(1, 4)}
    draining.expect_success()

    getattr(site, f"start_{side}")()
    site.nf.wait_for_host(times=2 if side == "host" else 1)
    assert client.call(Message(4)) == reply(4)


def test_a_killed_host_is_reported_and_its_successor_is_found(site):
    site.serve(ECHO)
    client = site.client(ECHO)
    site.host.freeze()
    client.send(Message(1))
    client.catch_up()
    site.host.kill()
    assert client.receive_message() == reply(1, status=Status.HOST_LOST)

    site.start_host()
    site.nf.wait_for_host(times=2)
    client.check_echo(50)
    site.expect(replies=50, host_lost=1, bad_request=1)


def test_a_host_that_holds_a_key_serves_the_successor_of_a_killed_nf(site):
    site.serve(ECHO, host={"key_file": config.write_key(site.folder)})
    site.client(ECHO).check_echo(50)
    site.nf.kill()
    site.start_nf()
    site.nf.wait_for_host()
    site.client(ECHO).check_echo(50, seed=1)
    site.expect(replies=50)
