"""Clients of a service's `rdma_port`, and large requests on the verbs link. test_guest.py starts them.

Starting a program is slow under emulation, so each case makes much use of its servers.
"""

import random
import struct

import pytest

import zoo
from faults.live import Live
from metrics.scraping import ADDRESS, eventually, scrape
from rig import doctor, guest, programs, wire
from rig.process import Process, run, run_for_json
from support import tcp
from support.c_client import LARGEST_BODY, CallError, CClient

pytestmark = pytest.mark.verbs

PORT = 7071
# What ONNX Runtime gives, called directly, for the numbers 0 to 15.
MLP_ANSWER = [-0.28852, 1.13904, 0.9276, -0.92336]
ECHO = {"name": "echo", "rdma_port": PORT, "framing": "margay", "kernel": "echo", "timeout": "60s"}


def target(port=PORT):
    return f"rdma://{guest.HOST_ADDRESS}:{port}"


def configure(site, *services, **keys):
    network = {"stack": "linux", "address": guest.HOST_ADDRESS}
    site.configure(*services, host={"threads": 1}, network=network, metrics=ADDRESS, **keys)


def serve(site, *services, **keys):
    configure(site, *services, **keys)
    site.start_host()
    site.nf = site.adopt(programs.launch_nf(site.config, wire.Wire("")))
    site.nf.wait_for_host()
    site.nf.wait_for("is ready")


def rogue(misdeed, port=PORT):
    return Process([programs.built("tests/rdma/rogue-client"), target(port), misdeed])


def test_the_library_and_the_commands_get_exact_replies_of_every_size(site):
    serve(site, ECHO | {"max_request": "16MiB"})
    piece = 8192 - 4
    sizes = [0, 1, *range(piece - 22, piece - 17), 65_491, 65_508, 300_000]
    sizes += random.Random(1).choices(range(3000), k=200)
    with CClient(target()) as client:
        client.check_echo(sizes)
        client.send(b"one way")
        client.check_echo([LARGEST_BODY])
        client.set_timing(True)
        client.set_deadline_us(60_000_000)
        timed = client.result_of(b"timed")
        assert timed.body == b"timed" and timed.queued_us > 0 and timed.at_host_us > 0

    margay = programs.built(doctor.CLI)
    assert run(margay, "call", "--config", site.config, "echo", "héllo", "--timeout=60s") == "héllo"
    options = "--rate=200", "--count=100", "--flows=3", "--expect-echo", "--timeout=60s"
    assert run_for_json(margay, "load", target(), *options, "--json")["runs"][0]["ok"] == 100

    tcp.wait_for_closings(by_client=5)
    eventually(lambda: scrape().total("backlog_bytes") == 0)
    site.expect(replies=len(sizes) + 103, one_way=1)


@pytest.mark.parametrize("runner", ["resident", "runtime"])
def test_a_model_is_described_and_answers_an_rdma_client_over_the_verbs_link(site, runner):
    zoo.require_runtime()
    serve(site, ECHO | {"kernel": str(zoo.EXPORTED / "torch-mlp.onnx"), "args": {"runner": runner}})
    assert "x: float32[16]" in run(programs.built(doctor.CLI), "describe", target(), "--timeout=60s")
    with CClient(target()) as client:
        answer = struct.unpack("<4f", client.call(struct.pack("<16f", *range(16))))
    assert answer == pytest.approx(MLP_ANSWER, abs=1e-4)
    site.expect(replies=2)


def test_clients_that_break_the_rules_or_die_cost_another_nothing(site):
    impatient = ECHO | {"name": "impatient", "rdma_port": PORT + 1, "message_timeout": "1s"}
    single = ECHO | {"name": "single", "rdma_port": PORT + 2, "max_connections": 1}
    serve(site, ECHO | {"max_request": "1MiB"}, impatient | {"backlog_bytes": "1MiB"}, single)
    other = site.hold(CClient(target()))
    expected = {}

    def check_closed(reason):
        expected[reason] = expected.get(reason, 0) + 1
        tcp.wait_for_closings(**expected)
        other.check_echo([10, 20_000])

    for misdeed, port, reason in [
        ("bad-hello", PORT, "bad_framing"),
        ("length-of-4-gib", PORT, "bad_framing"),
        ("short-piece", PORT, "bad_framing"),
        ("return-unearned-credits", PORT, "bad_framing"),
        ("exceed-credits", PORT, "bad_framing"),
        ("grant-credits-without-receives", PORT, "broken"),
        ("never-read", PORT + 1, "message_timeout"),
        ("stop-in-mid-message", PORT + 1, "message_timeout"),
    ]:
        with rogue(misdeed, port) as client:
            client.expect_success()
        assert "ended: " in client.log, misdeed
        check_closed(reason)

    for misdeed in "stop-in-mid-message", "never-read":
        with rogue(misdeed) as client:
            client.wait_for("misbehaving")
            other.check_echo([10, 20_000])
            eventually(lambda misdeed=misdeed: misdeed != "never-read" or scrape().total("backlog_bytes"))
        check_closed("broken")

    with CClient(target(PORT + 2)), pytest.raises(CallError, match=r"^refused: .*max_connections"):
        CClient(target(PORT + 2))
    expected["max_connections"] = 1
    check_closed("by_client")
    with pytest.raises(CallError, match=r"^refused: .*nothing listens"):
        CClient(target(PORT + 3))

    eventually(lambda: scrape().total("backlog_bytes") == 0)
    assert set(site.finish().by("dropped_total", "reason")) <= {"client_gone"}
    with pytest.raises(CallError, match=r"^disconnected: "):
        other.call(b"too late")


def test_a_reload_adds_and_removes_an_rdma_port_while_another_keeps_its_client(site):
    other = ECHO | {"name": "other", "rdma_port": PORT + 1}
    serve(site, ECHO)
    with CClient(target()) as staying:
        configure(site, other, ECHO)
        Live.reload_well(site.host, site.nf)
        with CClient(target(PORT + 1)) as leaving:
            leaving.check_echo([1, 9000])
            configure(site, ECHO)
            Live.reload_well(site.nf)
            with pytest.raises(CallError):
                leaving.call(b"late")
        staying.check_echo([1, 9000])
    site.nf.stop()
    site.nf = None  # The groups' count includes the service that has gone.
