"""`margay serve` on each backend. tests/serve has the rest, which needs no GPU."""

import re

import pytest

import loopback
from rig import doctor, programs
from rig.client import Client, Message
from rig.process import Process


@pytest.mark.parametrize("kernel", ["hello", "lenet"])
def test_it_takes_the_gpu_if_there_is_one_and_its_workers_fit(backend, kernel):
    port = next(loopback.free_ports())
    command = [programs.built(doctor.CLI), "serve", kernel, f"--listen={loopback.ADDRESS}:{port}"]
    with Process(command, {"CUDA_VISIBLE_DEVICES": ""} if backend == "cpu" else {}) as server:
        server.wait_for("Serving ")
        workers = int(re.search(rf"has (\d+) workers?, using the {backend} backend", server.log)[1])
        with Client(port, loopback.ADDRESS) as client:
            replies = {client.call(Message(number, bytes(784))).body for number in range(3 * workers)}
        server.stop()
    if kernel == "hello":
        assert replies == {b"hello from local worker %d" % worker for worker in range(workers)}
    else:
        assert [len(reply) for reply in replies] == [40]
