"""A GPU runs as many workers and services as it says will fit."""

import re

import pytest

import loopback
from loopback import service

MOST_SERVICES = 32
SMALL_RING = 4096


def greeters(dpu, name, calls):
    return {int(text.split()[-1]) for text in dpu.from_flows(name, calls)}


def number_that_fits(name, services):
    said = loopback.refusal("cuda", services)
    found = re.search(rf"service {name} has \d+ workers, and (\d+) fit on this GPU", said)
    assert found, said
    return int(found[1])


def test_as_many_small_workers_as_are_said_to_fit_all_serve(cuda):
    def services(count):
        return {"hello": service("hello", count, SMALL_RING, dispatch="flow")}

    fit = number_that_fits("hello", services(4096))
    with loopback.host(cuda, services(fit)) as host, loopback.connect(host) as dpu:
        assert greeters(dpu, "hello", fit) == set(range(fit))


@pytest.mark.parametrize("neighbours", [0, 40])
def test_as_many_lenet_workers_as_are_said_to_fit_all_serve(cuda, neighbours):
    def services(count):
        beside = {"hello": service("hello", neighbours, SMALL_RING, dispatch="flow")} if neighbours else {}
        return beside | {"lenet": service("lenet", count, SMALL_RING, dispatch="flow")}

    fit = number_that_fits("lenet", services(2000))
    with loopback.host(cuda, services(fit)) as host, loopback.connect(host) as dpu:
        replies = dpu.from_flows("lenet", fit, bytes(range(196)) * 4)
        assert len(replies[0]) == 40
        assert replies == replies[:1] * fit
        if neighbours:
            assert greeters(dpu, "hello", neighbours) == set(range(neighbours))


def many_services(count):
    return {f"hello{number}": service("hello", 2, dispatch="flow") for number in range(count)}


def test_32_services_run_at_once(backend):
    services = many_services(MOST_SERVICES)
    with loopback.host(backend, services) as host, loopback.connect(host) as dpu:
        assert [greeters(dpu, name, 2) for name in services] == [{0, 1}] * MOST_SERVICES


def test_33_services_are_refused(cuda):
    said = loopback.refusal(cuda, many_services(MOST_SERVICES + 1))
    assert "33 services have workers on this GPU, and 32 fit" in said
