"""margay-host refuses a service that it cannot run: at start, with exit 2, and by name."""

import numpy as np
import pytest

from loopback import plug_in, refusal, service
from rig import reference


def check_refused(kernel, args, *phrases, backend="cpu"):
    said = refusal(backend, {"fine": service("echo"), "mine": service(kernel, args=args)})
    for phrase in ("margay.yaml:", "service mine: ", *phrases):
        assert phrase in said


@pytest.mark.parametrize(
    ("kernel", "args", "phrases"),
    [
        ("lenett", {}, ['no built-in kernel "lenett"; did you mean "lenet"?']),
        ("echo", {"speed": 1}, ['unknown argument "speed"', "the kernel takes none"]),
        ("lenet", {"speed": 1}, ['unknown argument "speed"', "the kernel takes", "weights"]),
        ("busy_wait", {"microsecond": 1}, ['unknown argument "microsecond"', 'did you mean "microseconds"?']),
        ("busy_wait", {"microseconds": "long"}, ['argument "microseconds"', "a number", 'found "long"']),
        ("busy_wait", {"microseconds": -1}, ["a number from 0 to", 'found "-1"']),
        ("matrix_mul", {"weights": ""}, ['argument "weights"', "expected a path"]),
    ],
)
def test_a_built_in_kernel_with_a_wrong_name_or_argument(kernel, args, phrases):
    check_refused(kernel, args, *phrases)


@pytest.mark.parametrize(
    ("args", "phrase"),
    [
        ({}, 'needs the argument "needed"'),
        ({"neded": 1}, 'is "neded" a typo?'),
        ({"needed": 1.5}, "expected a whole number"),
        ({"needed": 2**63}, "expected a whole number"),
        ({"needed": 1, "byte": 256}, 'a whole number from 0 to 255, found "256"'),
        ({"needed": 1, "percent": 101}, 'a whole number from 0 to 100, found "101"'),
        ({"needed": 1, "real": "nan"}, "expected a number"),
        ({"needed": 1, "flag": "perhaps"}, 'true or false, found "perhaps"'),
        ({"throws": "not today"}, "service mine: not today"),
        ({"throws": "a number"}, "not a std::exception"),
        ({"needed": 1, "threads": 0}, "asks for 0 threads"),
        ({"needed": 1, "threads": 48}, "asks for 48 threads"),
        ({"needed": 1, "threads": 1056}, "asks for 1056 threads"),
        ({"needed": 1, "default_batch": 0}, "default batch is 0"),
        ({"needed": 1, "default_batch": 257}, "default batch is 257"),
        ({"needed": 1, "room": 65508}, "reply room is more than"),
        ({"needed": 1, "room": 2**16 + 16}, "reply room is more than"),
        ({"needed": 1, "room": 2**32 + 16}, "reply room is 4 GiB or more"),
    ],
)
def test_a_plug_in_whose_set_up_cannot_be_met(args, phrase):
    check_refused(plug_in("settings"), args, phrase)


def test_one_byte_too_many_on_chip(backend):
    check_refused(
        plug_in("settings"), {"needed": 1, "on_chip_excess": 1}, "bytes on chip, and", backend=backend
    )


@pytest.mark.parametrize(
    ("name", "phrases"),
    [("other_format", ["was built for ring format", "rebuild"]), ("no_entry", ["is not a margay plug-in"])],
)
def test_a_library_that_is_no_plug_in_for_this_host(name, phrases):
    check_refused(plug_in(name), {}, plug_in(name), *phrases)


@pytest.mark.parametrize("contents", [None, "struct Kernel {};\n" * 10], ids=["absent", "source"])
def test_a_file_that_is_no_library(tmp_path, contents):
    path = tmp_path / "mine.so"
    if contents:
        path.write_text(contents)
    check_refused(str(path), {}, "cannot load the plug-in", str(path))


def test_a_plug_in_built_for_the_cpu_alone_on_a_gpu(cuda):
    check_refused(plug_in("cpu_only"), {}, plug_in("cpu_only"), "without the cuda backend", backend=cuda)


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"fc.bias": None}, ["fc.bias", "[10]", "is missing"]),
        ({"fc.weight": np.zeros((800, 10), "<f4")}, ["fc.weight", "[800, 10]", "[10, 800]"]),
        ({"conv1.bias": np.zeros(20, "<f8")}, ["conv1.bias", "F64", "F32, F16 or BF16"]),
    ],
    ids=["missing", "shape", "dtype"],
)
def test_lenet_weights_with_a_wrong_tensor(tmp_path, changes, phrases):
    path = tmp_path / "weights.safetensors"
    tensors = reference.random_lenet_weights(seed=11) | changes
    reference.save_safetensors(path, {name: each for name, each in tensors.items() if each is not None})
    check_refused("lenet", {"weights": str(path)}, str(path), *phrases)


@pytest.mark.parametrize(
    ("damage", "phrases"),
    [
        (lambda whole: whole[:-1], ["truncated", "fc.bias", "[10]"]),
        (lambda whole: whole[:20], ["truncated", "header"]),
        (lambda whole: whole + b"more", ["oversized", "4 trailing bytes", "fc.bias"]),
        (lambda whole: b"PK\x03\x04" + whole, ["torch.save"]),
    ],
    ids=["short", "headless", "long", "zip"],
)
def test_a_damaged_weights_file(tmp_path, damage, phrases):
    path = tmp_path / "weights.safetensors"
    reference.save_safetensors(path, reference.random_lenet_weights(seed=11))
    path.write_bytes(damage(path.read_bytes()))
    check_refused("lenet", {"weights": str(path)}, str(path), *phrases)


def test_a_weights_file_that_is_not_beside_the_config():
    said = refusal("cpu", {"mine": service("lenet", args={"weights": "absent.safetensors"})})
    folder = said.split("/margay.yaml:")[0].split()[-1]
    assert f"{folder}/absent.safetensors" in said
    assert "No such file" in said


def test_a_matrix_of_floats(tmp_path):
    path = tmp_path / "matrix.safetensors"
    reference.save_safetensors(path, {"matrix": np.eye(256, dtype="<f4")})
    check_refused("matrix_mul", {"weights": str(path)}, "matrix", "F32", "needs I32")
