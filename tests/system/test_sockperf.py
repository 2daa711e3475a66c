"""Stock sockperf gets its answers, with nothing lost, duplicated or corrupted."""

import socket
from contextlib import suppress
from pathlib import Path

import pytest

from rig import config, sockperf, wire
from rig.client import Flags, sockperf_message
from rig.errors import RigError

SIZES = (14, 64, 798, 1472)
ECHO = config.service("echo", 11111, "sockperf", timeout="60s", max_request=1472)

on_each_driver = pytest.mark.parametrize(
    "driver", [pytest.param("af_packet", marks=pytest.mark.verbs), "tap", "linux"]
)


@pytest.fixture
def emulated(request):
    return bool(request.config.getoption("--verbs"))


def serve_on_two_groups(site, *services, ring="8KiB"):
    site.serve(*services, groups=[config.group(number, services, count=2, bytes=ring) for number in (0, 1)])


def udp_input_errors():
    """Datagrams that the client's stack threw away, for a bad checksum or length."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Udp:"))
    return int(values[names.index("InErrors")])


def sequences_in(capture):
    """Reads IPv4 packets with no options, each holding a sockperf message."""
    sequences = []
    with suppress(BlockingIOError):
        while True:
            sequences.append(int.from_bytes(capture.recv(2048, socket.MSG_DONTWAIT)[28:36], "big"))
    return sequences


@on_each_driver
def test_ping_pong_keeps_data_intact_at_every_size(site, emulated):
    services = {size: ECHO | {"name": f"echo{size}", "udp_port": 10000 + size} for size in SIZES}
    serve_on_two_groups(site, *services.values())
    errors_before = udp_input_errors()

    def start(size):
        port = services[size]["udp_port"]
        return sockperf.Client("ping-pong", port, "--data-integrity", size=size, seconds=4 if emulated else 1)

    clients = {size: site.hold(start(size)) for size in SIZES}
    reports = {size: client.report() for size, client in clients.items()}

    ledger = site.expect(replies=sum(report.sent for report in reports.values()))
    assert udp_input_errors() == errors_before
    for size, report in reports.items():
        assert (report.duplicated, report.out_of_order) == (0, 0)
        assert report.sent - report.received in (0, 1)  # The run may end with a request on its way.
        assert ledger.total("replies_total", service=f"echo{size}") == report.sent


@on_each_driver
def test_under_load_answers_each_pong_request_once_and_runs_the_rest_silently(site, emulated):
    rate, seconds = (300, 4) if emulated else (1000, 1)
    every = 20
    serve_on_two_groups(site, ECHO | {"backlog": 4096})

    # sockperf takes a reply that comes after its run for a lost one. A copy of what arrives is exact.
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP) as capture:
        capture.bind((wire.CLIENT_ADDRESS, 0))
        options = f"--mps={rate}", f"--reply-every={every}"
        report = sockperf.run("under-load", ECHO["udp_port"], *options, seconds=seconds)
        pongs = list(range(every, report.sent + 1, every))
        site.expect(replies=len(pongs), one_way=report.sent - len(pongs))
        assert sorted(sequences_in(capture)) == pongs


@pytest.mark.parametrize("driver", ["tap", "linux"])
def test_ping_pong_keeps_data_intact_in_fragments(site):
    serve_on_two_groups(site, ECHO | {"max_request": 8000}, ring="64KiB")
    report = sockperf.run("ping-pong", ECHO["udp_port"], "--data-integrity", size=8000)
    assert (report.duplicated, report.out_of_order) == (0, 0)
    assert report.sent - report.received in (0, 1)
    assert "fragment" not in site.expect(replies=report.sent).by("other_frames_total", "kind")


def test_reply_longer_than_its_request_is_dropped_with_a_warning(site):
    hello = ECHO | {"kernel": "hello"}
    site.serve(hello)

    with pytest.raises(RigError, match="No messages were received"):
        sockperf.run("ping-pong", hello["udp_port"], size=14)
    site.nf.wait_for("reply_too_long")

    roomy = sockperf_message(1, Flags.CLIENT | Flags.PONG, bytes(100))
    assert site.client(hello).ask(roomy) == sockperf_message(1, Flags.PONG, b"hello from gpu0 worker 0")
    site.expect(replies=1, reply_too_long=1)
