"""A release's kernels in today's margay-host: built with its own header, and with today's."""

import struct

import pytest

from checks.releases import CHECKOUT
from rig import config
from rig.client import Message, Status, reply
from rig.process import run


@pytest.fixture(params=["released-header", "new-header"])
def plug_in(request, site, release):
    headers = release.source if request.param == "released-header" else CHECKOUT

    def build(source):
        library = site.folder / "kernel.so"
        includes = f"-I{headers}/kernels/include", f"-I{headers}/shared"
        run("g++", "-std=c++20", "-shared", "-fPIC", *includes, release.source / source, "-o", library)
        return str(library)

    return build


@pytest.mark.parametrize("nf", ["new", "released"])
def test_scale_reads_its_argument_answers_and_refuses(site, release, plug_in, nf):
    site.nf_build = release.build if nf == "released" else None
    kernel = plug_in("kernels/examples/scale.cpp")
    service = config.service("scale", 7000, "margay", kernel, args={"factor": 10}, timeout="60s")
    site.serve(service)
    client = site.client(service)
    assert client.call(Message(1, struct.pack("<2f", 1, 2.5))) == reply(1, struct.pack("<2f", 10, 25))
    assert client.call(Message(2, b"odd")) == reply(2, status=Status.BAD_REQUEST)
    site.expect(replies=1, bad_request=1)


def test_accumulate_keeps_state_for_each_flow(site, plug_in):
    kernel = plug_in("kernels/examples/accumulate.cpp")
    args = {"channels": 1, "frames": 2, "sensors": 2}
    service = config.service("sums", 7000, "margay", kernel, args=args, dispatch="flow", timeout="60s")
    site.serve(service)
    sensors = {value: site.client(service) for value in (3, 500)}
    for value, sensor in sensors.items():
        sensor.send(Message(1, struct.pack("<i", value)))
    for value, sensor in sensors.items():
        assert sensor.call(Message(2, struct.pack("<i", value))) == reply(2, struct.pack("<q", 2 * value))
    assert site.client(service).call(Message(3, bytes(4))) == reply(3, status=Status.KERNEL_ERROR)
    site.expect(replies=2, one_way=2, kernel_error=1)


def test_hello_reads_constant_data_and_knows_its_host(site, plug_in):
    service = config.service("hello", 7000, "margay", plug_in("kernels/hello/hello.cpp"), timeout="60s")
    site.serve(service)
    assert site.client(service).call(Message(1)) == reply(1, b"hello from gpu0 worker 0")
    site.expect(replies=1)
