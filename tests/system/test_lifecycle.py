"""Starting in either order, stopping cleanly, and finding each other again."""

import signal

import pytest

from rig import config
from rig.client import Message, Status, reply
from support.stacks import on_both_stacks

pytestmark = on_both_stacks

ECHO = config.service("echo", 7000, "margay", timeout="60s")


def assert_echoes(client, id_=1):
    assert client.call(Message(id_, b"there?")) == reply(id_, b"there?")


def strand_a_request(site, client):
    """Leaves request 1 with a frozen host, at the cost of one `bad_request`."""
    site.host.freeze()
    client.send(Message(1, b"stranded"))
    client.catch_up()


def test_nf_may_start_first_and_says_no_host_meanwhile(site):
    site.configure(ECHO)
    site.start_nf()
    client = site.client(ECHO)
    assert client.call(Message(1)) == reply(1, status=Status.NO_HOST)

    site.start_host()
    site.nf.wait_for_host()
    assert_echoes(client, 2)
    site.expect(replies=1, no_host=1)


@pytest.mark.verbs
def test_host_may_start_first_and_serves_one_nf_after_another(site):
    site.configure(ECHO)
    site.start_host()
    for turn in range(2):
        site.start_nf()
        site.nf.wait_for_host()
        site.client(ECHO).check_echo(50, seed=turn)
        site.expect(replies=50)


@pytest.mark.verbs
def test_nf_reconnects_to_a_host_that_restarts(site):
    site.serve(ECHO)
    client = site.client(ECHO)
    client.check_echo(50)

    site.host.stop()
    site.nf.wait_for("host gpu0 is down: ")
    assert client.call(Message(1)) == reply(1, status=Status.NO_HOST)

    site.start_host()
    site.nf.wait_for_host(times=2)
    client.check_echo(50, seed=1)
    site.expect(replies=100, no_host=1)


@pytest.mark.verbs
def test_request_on_a_killed_host_gets_host_lost_and_a_new_host_takes_over(site):
    site.serve(ECHO)
    client = site.client(ECHO)
    strand_a_request(site, client)
    site.host.kill()
    assert client.receive_message() == reply(1, status=Status.HOST_LOST)

    site.start_host()
    site.nf.wait_for_host(times=2)
    assert_echoes(client, 2)
    site.expect(replies=1, host_lost=1, bad_request=1)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
@pytest.mark.parametrize("which", ["nf", "host"])
def test_stop_signal_drains_what_is_in_flight_and_exits_0(site, which, how):
    """The work cannot begin before the drain does, and takes far longer than a program takes to exit."""
    slow = ECHO | {"kernel": "busy_wait", "args": {"microseconds": 50_000}}
    requests = range(1, 9)
    site.serve(slow)
    client = site.client(slow)
    program = getattr(site, which)
    site.host.freeze()
    for id_ in requests:
        client.send(Message(id_))
    client.catch_up()
    program.send(how)
    if which == "nf":
        program.wait_for("draining")
    site.host.thaw()

    assert [client.receive_message() for _ in requests] == [reply(id_) for id_ in requests]
    program.expect_success()
    site.expect(replies=len(requests), bad_request=1)


def test_host_removes_its_socket_when_it_stops(site):
    site.configure(ECHO)
    site.start_host()
    socket = site.folder / "gpu0.sock"
    assert socket.is_socket()
    site.host.stop()
    assert not socket.exists()


@pytest.mark.verbs
def test_wrong_key_gets_no_worker_and_the_right_one_then_does(site):
    keys = {name: {"key_file": config.write_key(site.folder, name)} for name in ("ours", "theirs")}
    site.configure(ECHO, host=keys["theirs"], name="theirs.yaml")
    site.start_host()
    site.configure(ECHO, host=keys["ours"])
    site.start_nf()

    for program in site.host, site.nf:
        program.wait_for("the peer holds another key; give both machines the same `key_file`")
    client = site.client(ECHO)
    assert client.call(Message(1)) == reply(1, status=Status.NO_HOST)
    assert "gpu0 is up" not in site.nf.log

    site.host.stop()
    site.start_host()
    site.nf.wait_for_host()
    assert_echoes(client, 2)
    site.expect(replies=1, no_host=1)
