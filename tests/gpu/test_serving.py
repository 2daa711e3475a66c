"""Every built-in kernel and several plug-ins, as the services of one host."""

import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import margay
import numpy as np
import pytest

from loopback import ADDRESS, plug_in, service
from probe import Op
from rig import sockperf

MAX_BODY = 1456
SOCKPERF_SIZES = (14, 64, 798, 1472)
HELLO_WORKERS = 12


@pytest.fixture(scope="module")
def services():
    return {
        "echo": service("echo", count=3),
        "large": service("echo", tcp=True, max_request="16MiB"),
        "small_rings": service("echo", count=2, ring_bytes=4096),
        "sockperf": service("echo", count=2, framing="sockperf"),
        "hello": service("hello", count=HELLO_WORKERS, dispatch="flow"),
        "busy_wait": service("busy_wait", count=2),
        "no_wait": service("busy_wait", batch=8, args={"microseconds": 0}),
        "long_wait": service("busy_wait", timeout="1ms", args={"microseconds": 200_000}),
        "matrix_mul": service("matrix_mul", count=2),
        "lenet": service("lenet", count=2),
        "scale": service(plug_in("scale"), args={"factor": -1.5}),
        "window_sums": service(plug_in("window_sums"), dispatch="flow", args={"frames": 1}),
        "probe": service(plug_in("probe")),
    }


def random_bodies(sizes):
    chance = random.Random(1)
    return [chance.randbytes(size) for size in sizes]


@pytest.mark.parametrize("name", ["echo", "small_rings", "busy_wait", "no_wait"])
def test_every_size_of_body_comes_back_intact(dpu, name):
    bodies = random_bodies(random.Random(2).sample(range(MAX_BODY + 1), MAX_BODY + 1))
    assert list(dpu.client(name).map(bodies, window=64)) == bodies
    assert dpu.finish().total("replies_total", service=name) == len(bodies)


def test_one_request_at_a_time_goes_round_a_small_ring(dpu):
    bodies = random_bodies([0, 1, 15, 16, 17, 700, MAX_BODY] * 30)
    assert list(dpu.client("small_rings").map(bodies, window=1)) == bodies


def test_a_body_past_the_limit_is_too_large(dpu):
    with pytest.raises(margay.TooLarge):
        dpu.client("small_rings").call(bytes(MAX_BODY + 1))


def test_the_largest_datagram_comes_back_intact(dpu):
    bodies = random_bodies([65507 - 16, 1, 40000] * 20)
    assert list(dpu.client("echo").map(bodies, window=2)) == bodies


def test_the_largest_message_comes_back_intact_among_small_ones(dpu):
    bodies = random_bodies([65508, 1, (16 << 20) - 16, 0, 300_001, 65507])
    with margay.Client(
        ADDRESS, dpu.host.ports["large"], transport="tcp", timeout=dpu.host.patience_s
    ) as client:
        assert [reply == body for reply, body in zip(client.map(bodies), bodies, strict=True)] == [
            True
        ] * len(bodies)


def test_hello_names_its_host_and_each_worker(dpu):
    replies = dpu.from_flows("hello", 3 * HELLO_WORKERS)
    assert set(replies) == {b"hello from gpu0 worker %d" % worker for worker in range(HELLO_WORKERS)}


def test_sockperf_ping_pong_keeps_data_intact(dpu):
    def start(size):
        return sockperf.Client(
            "ping-pong", dpu.host.ports["sockperf"], "--data-integrity", size=size, ip=ADDRESS
        )

    with ExitStack() as stack:
        clients = [stack.enter_context(start(size)) for size in SOCKPERF_SIZES]
        reports = [client.report() for client in clients]

    for report in reports:
        assert (report.dropped, report.duplicated, report.out_of_order) == (0, 0, 0)
    assert dpu.finish().total("replies_total") == sum(report.sent for report in reports)


def test_busy_wait_holds_a_request_for_as_long_as_it_is_told(dpu):
    with pytest.raises(margay.TimedOut):
        dpu.client("long_wait").call(b"outlasts the service's timeout")


def test_different_kernels_serve_side_by_side(dpu):
    vector = random_bodies([1024])[0]
    expected = {
        "echo": (vector, vector),
        "busy_wait": (vector, vector),
        "matrix_mul": (vector, vector),
        "lenet": (vector[:784], dpu.client("lenet").call(vector[:784])),
        "scale": (struct.pack("<3f", 1, -2, 0.5), struct.pack("<3f", -1.5, 3, -0.75)),
        "window_sums": (struct.pack("<4i", 1, -2, 3, 4), struct.pack("<4q", 1, -2, 3, 4)),
        "probe": (Op.SOIL(5), b"\xff" * 5),
    }
    clients = {name: dpu.client(name) for name in expected}

    def replies_of(name):
        return list(clients[name].map([expected[name][0]] * 200, window=8))

    with ThreadPoolExecutor(len(expected)) as pool:
        replies = dict(zip(expected, pool.map(replies_of, expected), strict=True))

    # How an image is summed may depend on its place in a batch.
    alone = np.frombuffer(expected.pop("lenet")[1], "<f4")
    together = np.frombuffer(b"".join(replies.pop("lenet")), "<f4").reshape(200, 10)
    assert np.abs(together - alone).max() < 1e-5
    assert alone.sum() == pytest.approx(1)
    assert replies == {name: [reply] * 200 for name, (_, reply) in expected.items()}


def test_a_lone_request_takes_the_slots_if_they_can_fit_its_kernel(dpu):
    for name, size in ("echo", 224), ("echo", 300), ("lenet", 784), ("matrix_mul", 1024):
        dpu.client(name).call(bytes(size))
    ledger = dpu.finish()
    taken = [ledger.total("express_requests_total", service=name) for name in ("echo", "lenet", "matrix_mul")]
    assert taken == [1, 1, 0]
