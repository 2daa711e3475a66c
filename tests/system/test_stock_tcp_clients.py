"""Stock dig and sockperf get their answers over TCP."""

import shutil
from pathlib import Path

import pytest

from rig import config, doctor, namespace, programs, sockperf
from rig.errors import require_tool
from rig.process import Process, run

EXAMPLES = Path(__file__).resolve().parents[2] / "kernels/examples"
DNS_PLUG_IN = "tests/system/dns.so"
LOOPBACK = "127.0.0.1"


def dig(*words):
    """Given its server and -r, dig reads no user's settings and asks nobody else."""
    return run("dig", "-r", f"@{LOOPBACK}", "-p", "5300", "+tries=1", "+timeout=60", *words)


def test_dig_is_answered_by_the_example_as_it_is_shipped():
    require_tool("dig", "bind9-dnsutils")
    namespace.enter()
    with namespace.scratch() as folder:
        shutil.copy(programs.built(DNS_PLUG_IN), folder)
        command = ["env", "CUDA_VISIBLE_DEVICES=", programs.built(doctor.CLI), "serve"]
        with Process([*command, shutil.copy(EXAMPLES / "dns.yaml", folder)]) as server:
            server.wait_for("margay call ")
            for option, transport in ("+tcp", "(TCP)"), ("+notcp", "(UDP)"):
                said = dig(option, "example.test")
                assert "status: NOERROR" in said and transport in said
                assert "example.test. 60 IN A 192.0.2.1" in " ".join(said.split())
            several = dig("+tcp", "+keepopen", "+short", "a.test", "b.test", "MX", "c.test")
            assert several.split() == ["192.0.2.1"] * 2
            server.stop()


def test_the_example_names_a_bad_address():
    command = [programs.built(programs.HOST), "try", programs.built(DNS_PLUG_IN), "--backend=cpu"]
    with Process([*command, "--arg=address=192.0.2"]) as host:
        assert host.wait() == 2
    assert "`address` must be an IPv4 address" in host.log


@pytest.mark.parametrize("driver", ["af_packet", "linux"])
def test_sockperf_keeps_data_intact_and_the_ledger_balances(site):
    rate, every = 2000, 20
    runs = {
        "small": ("ping-pong", 14, "--data-integrity"),
        "large": ("ping-pong", 60_000, "--data-integrity"),
        "loaded": ("under-load", 64, f"--mps={rate}", f"--reply-every={every}"),
    }
    ports = {name: 11111 + number for number, name in enumerate(runs)}
    keys = {"timeout": "60s", "max_request": 65000}
    services = [config.service(name, port, "sockperf", tcp_port=port, **keys) for name, port in ports.items()]
    # TCP is Linux's with either stack, so beside DPDK it needs an address that Linux holds.
    site.serve(*services, network={} if site.on_linux else {"linux_address": LOOPBACK})
    address = {} if site.on_linux else {"ip": LOOPBACK}

    # sockperf sleeps for two seconds first, so the runs overlap.
    clients = {
        name: site.hold(sockperf.Client(mode, ports[name], "--tcp", *options, size=size, **address))
        for name, (mode, size, *options) in runs.items()
    }
    reports = {name: client.report() for name, client in clients.items()}

    ledger = site.finish()
    replies = ledger.by("replies_total", "service")
    for name, report in reports.items():
        assert (report.dropped, report.duplicated, report.out_of_order) == (0, 0, 0)
        # sockperf leaves without waiting for its replies, so under load a tenth of a second's may be unread.
        most_unread = rate // every // 10 if name == "loaded" else 1
        assert 0 <= replies[name] - report.received <= most_unread and report.received > 0
    assert ledger.total("one_way_total") >= (every - 2) * replies["loaded"]
    assert set(ledger.by("dropped_total", "reason")) <= {"client_gone"}
