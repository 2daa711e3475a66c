"""lenet and matrix_mul against NumPy."""

import os
from pathlib import Path

import numpy as np
import pytest

from loopback import FRAMES_A_PASS, service
from rig import fashion_mnist, reference
from rig.client import Status
from rig.errors import UnavailableError

SHIPPED = Path(__file__).resolve().parents[2] / "kernels/lenet/fashion-mnist.safetensors"
TOLERANCE = 1e-4
MAX_BATCH = 256
BATCH_SIZES = [*range(1, 34), 47, 48, 49, FRAMES_A_PASS - 1, FRAMES_A_PASS]
INPUTS = 96
INT32 = np.iinfo(np.int32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Weights files, named after the services that load them."""
    folder = tmp_path_factory.mktemp("weights")
    weights = reference.random_lenet_weights(seed=6)
    reference.save_safetensors(folder / "f32", dict(reversed(weights.items())))
    reference.save_safetensors(folder / "f16", {name: each.astype("<f2") for name, each in weights.items()})
    reference.save_safetensors(
        folder / "bf16", {name: reference.to_bf16(each) for name, each in weights.items()}
    )
    matrix = np.random.default_rng(7).integers(INT32.min, INT32.max + 1, (256, 256)).astype("<i4")
    matrix[:, :2] = INT32.min, INT32.max
    reference.save_safetensors(folder / "matrix", {"matrix": matrix})
    return folder


@pytest.fixture(scope="module")
def services(folder):
    def loading(kernel, name):
        return service(kernel, batch=MAX_BATCH, args={"weights": str(folder / name)})

    return {
        "shipped": service("lenet", batch=MAX_BATCH),
        "several": service("lenet", count=4),
        **{name: loading("lenet", name) for name in ("f32", "f16", "bf16")},
        "matrix": loading("matrix_mul", "matrix"),
        "identity": service("matrix_mul", count=3),
    }


@pytest.fixture(scope="module")
def test_set():
    if not fashion_mnist.available() and os.environ.get("MARGAY_REQUIRE_GPU") != "1":
        raise UnavailableError("Fashion-MNIST is not installed (Debian package: dataset-fashion-mnist)")
    return fashion_mnist.test_set()


def images():
    """Noise of every density, from all black to all white."""
    generator = np.random.default_rng(8)
    pixels = generator.integers(0, 256, (INPUTS, 784)) * (
        generator.random((INPUTS, 784)) < generator.random((INPUTS, 1))
    )
    pixels[0], pixels[1] = 0, 255
    return pixels.astype(np.uint8)


def vectors():
    rows = np.random.default_rng(9).integers(INT32.min, INT32.max + 1, (INPUTS, 256))
    rows[:4] = np.array([[0], [-1], [INT32.min], [INT32.max]])
    return rows.astype("<i4")


class Model:
    """A service, inputs for it and what it must make of them."""

    def __init__(self, folder, name):
        self.name = name
        self._chance = np.random.default_rng(10)
        weights = reference.load_safetensors(SHIPPED if name == "shipped" else folder / name)
        if name == "matrix":
            self._inputs, self._dtype, self._tolerance = vectors(), "<i4", 0
            self._expected = reference.matrix_mul(weights["matrix"], self._inputs)
        else:
            self._inputs, self._dtype, self._tolerance = images(), "<f4", TOLERANCE
            self._expected = reference.lenet(weights, self._inputs)

    def check_batch(self, dpu, size, share_wrong=0.0):
        """One worker with room for it takes a burst as one batch, as test_interface.py shows."""
        picks = self._chance.permutation(max(size, INPUTS))[:size] % INPUTS
        wrong = self._chance.random(size) < share_wrong
        bodies = [self._inputs[pick].tobytes() for pick in picks]
        for place in np.flatnonzero(wrong):
            right = len(bodies[place])
            bodies[place] = (bodies[place] * 2)[
                : self._chance.choice([0, 1, right - 1, right + 1, right + 16])
            ]

        answers = dpu.burst(self.name, bodies)
        assert [answer.status for answer in answers] == [
            Status.BAD_REQUEST if bad else Status.OK for bad in wrong
        ]
        for place in np.flatnonzero(~wrong):
            np.testing.assert_allclose(
                np.frombuffer(answers[place].body, self._dtype).astype(float),
                self._expected[picks[place]],
                rtol=0,
                atol=self._tolerance,
                err_msg=f"request {place} of a batch of {size}",
            )


@pytest.mark.parametrize("name", ["shipped", "f32", "matrix"])
def test_agrees_with_the_reference_at_every_batch_size(dpu, folder, name):
    model = Model(folder, name)
    for size in BATCH_SIZES:
        model.check_batch(dpu, size)


@pytest.mark.parametrize("name", ["f32", "matrix"])
def test_agrees_with_the_reference_in_a_flood(dpu, folder, name):
    """What arrives while the worker's ring is full waits, and then forms batches of up to MAX_BATCH."""
    if os.geteuid() != 0 and int(Path("/proc/sys/net/core/rmem_max").read_text()) < 1 << 21:
        raise UnavailableError("a socket cannot hold the burst; raise net.core.rmem_max to 2097152")
    Model(folder, name).check_batch(dpu, 1000)


@pytest.mark.parametrize("name", ["f32", "matrix"])
def test_bodies_of_the_wrong_size_fail_and_spare_the_rest_of_their_batch(dpu, folder, name):
    model = Model(folder, name)
    for size in BATCH_SIZES:
        model.check_batch(dpu, size, share_wrong=0.4)
    model.check_batch(dpu, 21, share_wrong=1)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_lenet_computes_in_full_precision_from_16_bit_weights(dpu, folder, name):
    Model(folder, name).check_batch(dpu, INPUTS)


def test_matrix_mul_defaults_to_the_identity(dpu):
    assert list(dpu.client("identity").map(vectors())) == [row.tobytes() for row in vectors()]


def test_the_shipped_lenet_gets_89_percent_of_the_test_set_right(dpu, test_set):
    pictures, labels = test_set
    replies = b"".join(dpu.client("several").map(pictures, window=64))
    probabilities = np.frombuffer(replies, "<f4").reshape(10_000, 10)
    assert np.mean(probabilities.argmax(axis=1) == labels) >= 0.89
    expected = reference.lenet(reference.load_safetensors(SHIPPED), pictures[::25])
    np.testing.assert_allclose(probabilities[::25], expected, rtol=0, atol=TOLERANCE)
