"""The GPU's version of each built-in and example kernel gives what an independent reference does."""

import random
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import zoo
from on_fibers import (
    H100_SHARED_BYTES,
    TICK,
    Answer,
    DeviceError,
    Heard,
    Outcome,
    Request,
    question,
    reply,
    serve,
)
from rig import fashion_mnist, reference

KERNELS = Path(__file__).resolve().parents[2] / "kernels"
BAD = Answer(Outcome.BAD_REQUEST)
# A Turing GPU has no room for LeNet's weights in shared memory, and so takes another path.
TURING_SHARED_BYTES = 64 << 10

for_each_seed = pytest.mark.parametrize("seed", range(2))


def cut(items, sizes):
    assert len(items) == sum(sizes)
    rest = iter(items)
    return [[next(rest) for _ in range(size)] for size in sizes]


def floats(answers):
    return [np.frombuffer(answer.body, "<f4") for answer in answers]


def test_every_kernel_is_tested_here():
    sources = (path for path in KERNELS.glob("*/*.cpp") if "\nMARGAY_KERNEL(" in path.read_text())
    names = {source.stem.removesuffix("_kernel") for source in sources}
    assert "echo" in names
    assert [name for name in names if not any(test.startswith(f"test_{name}_") for test in globals())] == []


@for_each_seed
def test_echo_returns_each_body(seed):
    dice, sizes = random.Random(seed), [1, 64, 9, 33]
    bodies = [dice.randbytes(dice.randrange(2000)) for _ in range(sum(sizes))]
    assert serve("echo", cut(bodies, sizes), seed=seed, workers=2) == [reply(body) for body in bodies]


@pytest.mark.parametrize("calls", [1, 2, 3, 8, 9, 32, 33, 64, 100])
def test_echo_returns_small_and_large_bodies_however_its_block_is_split(calls):
    dice = random.Random(calls)
    edges = [0, 15, 50, 64, 192, 193, 384, 385, 768, 769]
    bodies = [dice.randbytes(size) for size in [13_001, *dice.choices(edges, k=calls - 1)]]
    assert serve("echo", [bodies], seed=calls) == [reply(body) for body in bodies]


def test_hello_names_each_worker():
    answers = serve("hello", [[b"", b"anything"]] * 11, workers=11)
    assert answers == [reply(b"hello from fibers worker %d" % (number // 2)) for number in range(22)]


def test_busy_wait_echoes_and_waits_on_the_gpus_clock():
    assert serve("busy_wait", [[b"a", b"bc"]], args={"microseconds": 30}) == [reply(b"a"), reply(b"bc")]
    with pytest.raises(DeviceError, match="stuck"):
        serve("busy_wait", [[b"a"]], args={"microseconds": 1e6})


@for_each_seed
def test_scale_multiplies(seed):
    generator = np.random.default_rng(seed)
    vectors = [generator.normal(size=size).astype("<f4") for size in (0, 1, 31, 32, 33, 300, 5)]
    answers = serve("scale", [[*map(bytes, vectors), b"odd"]], seed=seed, args={"factor": 1.7})
    assert answers == [*(reply(bytes(vector * np.float32(1.7))) for vector in vectors), BAD]


@for_each_seed
def test_window_sums_sums_each_sensors_frames_in_order(seed):
    channels, frames, sizes = 37, 3, [40, 1, 25, 60]
    generator = np.random.default_rng(seed)
    requests, expected, seen = [], [], defaultdict(list)
    for flow in generator.integers(1, 8, sum(sizes)).tolist():
        frame = generator.integers(-(2**31), 2**31, channels, "<i4")
        requests.append(Request(bytes(frame), 8 * flow))  # All these flows want the same first slot.
        seen[flow].append(frame)
        complete = len(seen[flow]) == frames
        expected.append(
            reply(bytes(np.sum(seen.pop(flow), 0, "<i8"))) if complete else Answer(Outcome.NO_REPLY)
        )
    args = {"channels": channels, "frames": frames, "sensors": 8}
    assert serve("window_sums", cut(requests, sizes), seed=seed, args=args, by_flow=True) == expected


def test_window_sums_refuses_a_short_frame_and_a_sensor_too_many():
    frame = struct.pack("<4i", 1, 2, 3, 4)
    batches = [[Request(frame, 1), frame[1:]], [Request(frame, 2)]]
    answers = serve("window_sums", batches, args={"sensors": 1}, by_flow=True)
    assert answers == [Answer(Outcome.NO_REPLY), BAD, Answer(Outcome.KERNEL_ERROR)]


@for_each_seed
def test_accumulate_answers_each_call_with_its_sensors_sums_so_far(seed):
    channels, sizes = 37, [40, 1, 25]
    generator = np.random.default_rng(seed)
    requests, expected, records = [], [], defaultdict(lambda: np.zeros(2 + channels, "<i8"))
    for time, sensor in enumerate(generator.integers(1, 8, sum(sizes)).tolist(), 1):
        frame = generator.integers(-(2**31), 2**31, channels if time % 5 else 0, "<i4")
        one_way, record = bool(frame.size and time % 2), records[sensor]
        requests.append(
            Request(struct.pack("<I", sensor) + bytes(frame), 8 * sensor, one_way, arrival_ns=time)
        )
        if frame.size:
            record += [0 if record[1] else time, 1, *frame]
        expected.append(Answer(Outcome.NO_REPLY) if one_way else reply(bytes(record)))
    args = {"channels": channels, "sensors": 8}
    assert serve("accumulate", cut(requests, sizes), seed=seed, args=args, by_flow=True) == expected


@for_each_seed
def test_histogram_reports_samples_losses_and_live_sensors_at_each_tick(seed):
    samples = np.random.default_rng(seed).integers(0, 256, (80, 70), np.uint8)
    frames = [
        Request(struct.pack("<II", n % 40, 2**32 - 1 if n < 40 else n % 3) + bytes(row), 2 + n % 40)
        for n, row in enumerate(samples)
    ]
    batches = [[*frames, b"short", struct.pack("<II", 64, 0)], [TICK], [frames[0]], [TICK], [TICK], [TICK]]
    answers = serve("histogram", batches, seed=seed, args={"sensors": 64, "silent_ticks": 2}, by_flow=True)
    assert answers[79:82] == [Answer(Outcome.NO_REPLY), BAD, BAD]
    assert [np.frombuffer(each.body, "<u4").tolist() for each in answers if each.body] == [
        [0, 1, 40, sum(n % 3 for n in range(40, 80)), *np.bincount(samples.ravel() // 16)],
        [0, 0, 40, 0, *np.bincount(samples[0] // 16, minlength=16)],
        [0, 0, 1, 0, *[0] * 16],
        [0] * 20,
    ]


def test_relay_asks_and_then_passes_the_answer_on():
    call = Request(b"key")
    batch = [call, call.answered(b"value" * 200), call.answered(Heard.MISSING), call.answered(Heard.FAILED)]
    expected = [question(b"key"), reply(b"value" * 200), BAD, Answer(Outcome.KERNEL_ERROR)]
    assert serve("relay", [batch], peers=["next"]) == expected


@for_each_seed
def test_face_verify_asks_for_its_label_and_agrees_with_numpy(seed):
    dice = random.Random(seed)
    pictures = [reference.made_up_picture(seed, noise) for noise in (0, 1, 9)]
    pictures += [dice.randbytes(1024), bytes(1024), reference.made_up_picture(seed + 1)]
    pairs = [(shown, stored) for shown in pictures for stored in pictures[::4]]
    calls = [Request(b"ada".ljust(12, b"\0") + shown).answered(stored) for shown, stored in pairs]
    asked, *answers = serve("face_verify", [[calls[0].body, *calls]], seed=seed, peers=["store"])
    assert asked == question(b"ada")
    distances = [reference.face_distance(*pair) for pair in pairs]
    expected = [(pytest.approx(each, abs=1e-4), each <= 0.15) for each in distances]
    assert [struct.unpack("<fI", answer.body) for answer in answers] == expected


@for_each_seed
def test_plan_gives_what_its_cpu_code_does_in_one_tile_and_in_several(seed):
    zoo.require_compiler()
    # This model's reply lies where its request did, so the next tile must wait for it.
    samples = np.random.default_rng(seed).standard_normal((65, 8), np.float32)
    batches = cut([bytes(row) for row in samples], [64, 1])
    on_cpu, on_gpu = (
        np.frombuffer(b"".join(each.body for each in answers), "<f4")
        for shared in (0, H100_SHARED_BYTES)
        for answers in [
            serve(
                "plan",
                batches,
                model=zoo.SMALL / "sklearn-autoencoder.onnx",
                args={"batch_dimension": 0},
                seed=seed,
                shared_bytes=shared,
            )
        ]
    )
    assert on_cpu.size == 65 * 8
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5)


def test_plan_takes_more_of_a_tile_than_its_block_loads_at_once():
    zoo.require_compiler()
    batch = [bytes(row) for row in np.random.default_rng(0).standard_normal((11, 432), np.float32)]
    batch[4] = b"too short"
    options = {"model": zoo.SMALL / "torch-residual-rows.onnx", "args": {"batch_dimension": 0}}
    on_cpu, on_gpu = serve("plan", [batch], shared_bytes=0, **options), serve("plan", [batch], **options)
    assert on_cpu.pop(4) == on_gpu.pop(4) == BAD
    assert {answer.outcome for answer in on_cpu} == {Outcome.REPLY}
    np.testing.assert_allclose(floats(on_gpu), floats(on_cpu), atol=1e-5)


@for_each_seed
def test_matrix_mul_agrees_with_numpy_at_every_size_of_tile(seed, tmp_path):
    generator, sizes = np.random.default_rng(seed), [1, 4, 16, 39]
    matrix = generator.integers(-(2**31), 2**31, (256, 256), "<i4")
    vectors = generator.integers(-(2**31), 2**31, (sum(sizes), 256), "<i4")
    reference.save_safetensors(tmp_path / "matrix", {"matrix": matrix})
    bodies = [bytes(vector) for vector in vectors]
    expected = [reply(bytes(product)) for product in reference.matrix_mul(matrix, vectors)]
    for place in (2, 9, -1):
        bodies[place], expected[place] = bodies[place][4:], BAD
    args = {"weights": tmp_path / "matrix"}
    assert serve("matrix_mul", cut(bodies, sizes), seed=seed, args=args) == expected


@pytest.mark.parametrize(("seed", "shared_bytes"), enumerate([H100_SHARED_BYTES, TURING_SHARED_BYTES]))
def test_lenet_agrees_with_numpy(seed, shared_bytes, tmp_path):
    weights, sizes = reference.random_lenet_weights(seed), [5, 1, 2]
    reference.save_safetensors(tmp_path / "weights", weights)
    images = [random.Random(10 * seed + number).randbytes(784) for number in range(sum(sizes) - 1)]
    batches = cut([images[0], b"too short", *images[1:]], sizes)
    args = {"weights": tmp_path / "weights"}
    answers = serve("lenet", batches, seed=seed, args=args, shared_bytes=shared_bytes)
    assert answers.pop(1) == BAD
    np.testing.assert_allclose(floats(answers), reference.lenet(weights, images), rtol=0, atol=2e-6)


def test_lenet_agrees_with_numpy_on_real_images_and_gives_the_same_bits_in_any_batch():
    if not fashion_mnist.available():
        pytest.skip("no Fashion-MNIST test set; install dataset-fashion-mnist")
    images = fashion_mnist.test_set()[0][:11]
    answers = serve("lenet", [images, images[9:10]])
    assert answers.pop() == answers[9]
    expected = reference.lenet(
        reference.load_safetensors(KERNELS / "lenet/fashion-mnist.safetensors"), images
    )
    np.testing.assert_allclose(floats(answers), expected, rtol=0, atol=2e-6)


def test_lenet_takes_weights_far_outside_the_range_of_fp16(tmp_path):
    weights, generator = reference.random_lenet_weights(3), np.random.default_rng(3)
    # A white image takes this channel to its bound. The other two are always zero, and constant.
    weights["conv1.weight"][0] = np.abs(weights["conv1.weight"][0]) / 8
    weights["conv1.weight"][1:3] = weights["conv1.bias"][1] = weights["conv2.weight"][7] = 0
    weights["conv1.bias"][2] = 0.5
    # Each layer undoes the factors of the one before, so the probabilities stay telling.
    first, second = (10 ** generator.uniform(-9, 9, channels) for channels in (20, 50))
    weights["conv1.weight"] *= first[:, None, None, None]
    weights["conv1.bias"] *= first
    weights["conv2.weight"] *= (second[:, None] / first)[:, :, None, None]
    weights["conv2.bias"] *= second
    weights["fc.weight"] /= second.repeat(16)
    reference.save_safetensors(tmp_path / "weights", weights)
    images = [b"\xff" * 784, generator.bytes(784)]
    answers = serve("lenet", [images], args={"weights": tmp_path / "weights"})
    np.testing.assert_allclose(floats(answers), reference.lenet(weights, images), rtol=0, atol=2e-6)


def dns_message(flags, question=b"", record=b"", additional=b""):
    counts = (bool(question), bool(record), 0, bool(additional))
    return struct.pack(">6H", 0xBEEF, flags, *counts) + question + record + additional


@for_each_seed
def test_dns_answers_only_a_whole_question_for_an_address(seed):
    name, edns = b"\x07example\x04test\x00", b"\x00\x00\x29\x04\xd0" + bytes(6)
    for_a, for_mx = name + b"\x00\x01\x00\x01", name + b"\x00\x0f\x00\x01"
    record = b"\xc0\x0c" + struct.pack(">HHIH4B", 1, 1, 300, 4, 192, 0, 2, 7)
    malformed = [for_a[:size] for size in range(len(for_a))]
    malformed += [b"\xc0\x0c\x00\x01\x00\x01", (b"\x3f" + bytes(63)) * 4 + for_a]
    answers = {
        dns_message(0x0120, for_a, additional=edns): reply(dns_message(0x8500, for_a, record)),
        dns_message(0, for_mx): reply(dns_message(0x8400, for_mx)),
        dns_message(0x1000, for_a): reply(dns_message(0x9404)),
        dns_message(0x8000, for_a): BAD,
        bytes(11): BAD,
        **{dns_message(0, question): reply(dns_message(0x8401)) for question in malformed},
    }
    args = {"address": "192.0.2.7", "ttl": 300}
    assert serve("dns", [list(answers)], seed=seed, args=args) == list(answers.values())
