"""How long a drain lasts, and what each side says of one that did not finish."""

import signal

import pytest

from install.serving import notify_socket
from rig import config, programs
from rig.client import Message, Status, reply
from rig.process import Process
from support.stacks import on_both_stacks

REQUESTS = 8


def slow(seconds, timeout):
    args = {"microseconds": int(seconds * 1e6)}
    return config.service("slow", 7000, "margay", "busy_wait", args=args, timeout=timeout)


def send_all(client, requests=REQUESTS):
    for id_ in range(1, requests + 1):
        client.send(Message(id_))
    client.catch_up()


def check_host_drains_for_as_long_as_the_dpu_waits(site):
    site.configure(slow(0.25, timeout="1ms"), name="host.yaml")
    site.start_host()
    service = slow(0.25, timeout="60s")
    site.configure(service)
    site.start_nf()
    site.nf.wait_for_host()
    client = site.client(service)

    site.host.freeze()
    send_all(client)
    site.host.send(signal.SIGTERM)
    site.host.thaw()
    assert [client.receive_message() for _ in range(REQUESTS)] == [reply(n + 1) for n in range(REQUESTS)]
    site.host.expect_success()
    site.nf.wait_for("host gpu0 is down: it drained")
    assert "a DPU drained and left" in site.host.log


@on_both_stacks
def test_a_host_answers_what_the_dpu_waits_for_whatever_its_own_timeout(site):
    check_host_drains_for_as_long_as_the_dpu_waits(site)


def test_a_host_gives_up_on_a_dpu_whose_requests_have_all_timed_out(site, fleet):
    """The worker never finishes its batch, and a DPU does not leave before that."""
    hosts = [fleet.host(lost_after="2s", stuck_after="1h")]
    site.configure(slow(600, timeout="1h"), hosts=hosts)
    site.start_host()
    dpu, client = fleet.start_dpu(slow(600, timeout="500ms"), hosts)
    dpu.wait_for_host()
    assert client.call(Message(1)) == reply(1, status=Status.TIMED_OUT)

    site.host.send(signal.SIGTERM)
    for program in site.host, dpu:
        program.wait_for("the host's drain has outlasted every request")
        assert "drained" not in program.log
    site.host.kill()


@pytest.mark.parametrize(
    ("side", "said", "heard"),
    [
        ("dpu", "a second signal cut the drain short", 'the peer says "margay-nf stopped with requests in'),
        ("host", "cut off a DPU", "the peer says \"a second signal cut the host's drain short"),
    ],
)
def test_a_drain_that_is_cut_short_is_not_called_drained(site, fleet, side, said, heard):
    service, hosts = slow(600, timeout="1h"), [fleet.host(stuck_after="1h")]
    site.configure(service, hosts=hosts)
    site.start_host()
    dpu, client = fleet.start_dpu(service, hosts)
    dpu.wait_for_host()
    send_all(client, 1)

    stopped, other = (dpu, site.host) if side == "dpu" else (site.host, dpu)
    stopped.send(signal.SIGTERM)
    stopped.wait_for("draining")
    stopped.send(signal.SIGTERM)
    assert client.receive_message() == reply(1, status=Status.HOST_LOST)
    stopped.wait_for(said)
    other.wait_for(heard)
    assert "drained" not in dpu.log + site.host.log
    site.host.kill()


def test_a_dpu_that_finishes_its_drain_says_so(site, fleet):
    service, hosts = slow(0.001, timeout="60s"), [fleet.host()]
    site.configure(service, hosts=hosts)
    site.start_host()
    dpu, client = fleet.start_dpu(service, hosts)
    dpu.wait_for_host()
    assert client.call(Message(1)) == reply(1)
    dpu.stop()
    site.host.wait_for("a DPU drained and left")
    assert "short" not in dpu.log


@pytest.mark.parametrize("side", ["dpu", "host"])
def test_a_long_drain_asks_systemd_for_more_time(site, fleet, side):
    service, hosts = slow(0.001, timeout="1h"), [fleet.host(lost_after="1h")]
    site.configure(service, hosts=hosts)
    systemd = site.hold(notify_socket(site.folder))
    unit = {side: {"NOTIFY_SOCKET": systemd.getsockname()}}
    host = site.adopt(Process([programs.built(programs.HOST), "--config", site.config], unit.get("host")))
    dpu = site.adopt(Process(fleet.dpu_command(service, hosts), unit.get("dpu")))
    dpu.wait_for("host gpu0 is up")
    while systemd.recv(100) != b"READY=1":
        pass

    host.freeze()
    send_all(site.client(service, "127.0.0.1"), 1)
    if side == "host":
        dpu.freeze()
        host.thaw()
    (dpu if side == "dpu" else host).send(signal.SIGTERM)
    assert systemd.recv(100).startswith(b"EXTEND_TIMEOUT_USEC=")
