"""config/lynx.yaml, scaled down to one machine with no GPU."""

from pathlib import Path

import margay
import numpy as np
import pytest
import yaml

from rig import config, programs, reference, sockperf, wire
from rig.client import Flags, sockperf_message
from rig.process import Process

CHECKOUT = Path(__file__).resolve().parents[2]
LYNX = CHECKOUT / "config/lynx.yaml"
SHIPPED = reference.load_safetensors(CHECKOUT / "kernels/lenet/fashion-mnist.safetensors")
SCALE = 40


@pytest.fixture
def lynx():
    return yaml.safe_load(LYNX.read_text())


def serve_scaled_down(site, lynx):
    """Changes only what needs hardware: the links, the backends, idling and the numbers of workers."""
    for rings in lynx["groups"][0]["rings"]:
        rings["count"] = max(1, rings["count"] // SCALE)
    names = [host["name"] for host in lynx["hosts"]]
    hosts = [config.host(name) for name in names]
    site.configure(*lynx["services"], hosts=hosts, network=lynx["network"], groups=lynx["groups"])
    running = [site.adopt(programs.host(site.config, name)) for name in names]
    site.start_nf()
    for name in names:
        site.nf.wait_for_host(name)
    return running, {service["name"]: service for service in lynx["services"]}


def images(count):
    return np.random.default_rng(1).integers(0, 256, (count, 784), np.uint8)


def check_probabilities(replies, pictures):
    probabilities = np.frombuffer(b"".join(replies), "<f4").reshape(-1, 10)
    np.testing.assert_allclose(probabilities, reference.lenet(SHIPPED, pictures), rtol=0, atol=1e-4)


def test_the_file_is_valid_and_has_240_busy_wait_workers_on_two_gpu_servers(lynx):
    with Process([programs.built(programs.HOST), "--config", LYNX]) as host:
        assert host.wait() == 2
    assert "the config has several hosts" in host.log  # Said only once the whole file has been read.

    assert [(host["link"], host["backend"]) for host in lynx["hosts"]] == [("verbs", "cuda")] * 2
    rings = [each for each in lynx["groups"][0]["rings"] if each["service"] == "busy_wait"]
    assert {each["host"]: each["count"] for each in rings} == {"gpu0": 120, "gpu1": 120}


def test_sockperf_is_served_by_both_kernels_at_once(site, lynx):
    _, services = serve_scaled_down(site, lynx)
    runs = {
        "busy_wait": sockperf.Client("ping-pong", services["busy_wait"]["udp_port"], "--data-integrity"),
        "lenet": sockperf.Client("ping-pong", services["lenet"]["udp_port"], size=800),
    }
    runs = {name: site.hold(run) for name, run in runs.items()}
    reports = {name: run.report() for name, run in runs.items()}

    ledger = site.expect(replies=sum(report.sent for report in reports.values()))
    for name, report in reports.items():
        assert (report.dropped, report.duplicated, report.out_of_order) == (0, 0, 0)
        assert ledger.total("replies_total", service=name) == report.sent


@pytest.mark.parametrize("leaving", [0, 1])
def test_either_host_alone_classifies_the_image_after_the_16_byte_header(site, lynx, leaving):
    hosts, services = serve_scaled_down(site, lynx)
    hosts[leaving].stop()
    (picture,) = images(1)
    request = sockperf_message(7, Flags.CLIENT | Flags.PONG, b"id" + picture.tobytes())
    assert len(request) == 800

    answer = site.client(services["lenet"]).ask(request)
    assert answer == sockperf_message(7, Flags.PONG, b"id" + answer[16:])
    check_probabilities([answer[16:]], picture)
    site.expect(replies=1)


def test_the_python_client_classifies_and_is_told_of_failures(site):
    lenet = config.service("lenet", 11112, "margay", kernel="lenet", timeout="60s")
    site.serve(lenet, groups=[config.group(0, [lenet], count=2)])
    pictures = images(100)

    with margay.Client(wire.DPU_ADDRESS, lenet["udp_port"], timeout=65) as client:
        check_probabilities(client.map(pictures), pictures)
        client.send(pictures[0])
        with pytest.raises(margay.BadRequest):
            client.call(pictures[0][:-1])
        site.host.stop()
        with pytest.raises(margay.NoHost):
            client.call(pictures[0])
    site.expect(replies=100, one_way=1, bad_request=1, no_host=1)
