"""Types, shapes and batches. The services of this module share one host."""

import platform
import struct

import margay
import ml_dtypes
import numpy as np
import onnx
import pytest

from graphs import DOUBLE, LOOK_UP, Runtime, assert_same, client, model, parse, run, save, serving
from rig.client import Status

TYPES = {
    **{f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "float16": "float16", "float32": "float", "float64": "double", "bfloat16": "bfloat16",
}  # fmt: skip
SMALL_TYPES = {
    "float8_e4m3fn": "float8e4m3fn", "float8_e4m3fnuz": "float8e4m3fnuz", "float8_e5m2": "float8e5m2",
    "float8_e5m2fnuz": "float8e5m2fnuz", "int4": "int4", "uint4": "uint4",
}  # fmt: skip


def passing(types):
    """Each input is an output too. Odd sizes leave the later ones unaligned in a body."""
    inputs = ", ".join(f"{kind}[N, 3] in_{name}" for name, kind in types.items())
    outputs = ", ".join(f"{kind}[N, 3] {name}_" for name, kind in types.items())
    return f"({inputs}) => ({outputs}) {{ {' '.join(f'{name}_ = Identity(in_{name})' for name in types)} }}"


def narrowing(types):
    inputs = ", ".join(f"{kind}[length] in_{name}" for name, kind in types.items())
    outputs = ", ".join(f"float[length] {name}_, {kind}[length] back_{name}" for name, kind in types.items())
    number = {name: getattr(onnx.TensorProto, kind.upper()) for name, kind in types.items()}
    casts = (
        f"{name}_ = Cast<to=1>(in_{name}) back_{name} = Cast<to={number[name]}>({name}_)" for name in types
    )
    return f"({inputs}) => ({outputs}) {{ {' '.join(casts)} }}"


ROWS = "(float[N, 4] x) => (float[N, 4] y) "
MIXERS = {
    "softmax": ROWS + "{ y = Softmax<axis=0>(x) }",
    "centred": ROWS + "<int64[1] axes = {-2}> { mean = ReduceMean(x, axes) y = Sub(x, mean) }",
    "running": ROWS + "<int64 axis = {0}> { y = CumSum(x, axis) }",
    "by_count": ROWS + "{ size = Size(x) count = Cast<to=1>(size) y = Div(x, count) }",
    "attending": ROWS + "{ turned = Transpose(x) alike = MatMul(x, turned) y = MatMul(alike, x) }",
    "quantized": ROWS + "{ q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero) }",
    "clipped": ROWS
    + """<int64[1] axes = {-2}, float least = {10}> {
        plus = Abs(x) most = ReduceMax(plus, axes) by = Max(most, least) y = Div(x, by)
    }""",
    # No trial's values would show this one.
    "rare": ROWS
    + "<float limit = {1000000}> { m = ReduceMax(x) over = Greater(m, limit) y = Where(over, limit, x) }",
}
SHAPES = {
    "double": (DOUBLE, ["float32[4]"], ["float32[4]"], True),
    "unnamed": ("(float[?, 4] x) => (float[?, ?] y) { y = Neg(x) }", ["float32[4]"], ["float32[4]"], True),
    "traced": ("(float[batch, 4] x) => (float[1, 4] y) { y = Neg(x) }", ["float32[4]"], ["float32[4]"], True),
    "one": ("(float[1, 4] x) => (float[1, 4] y) { y = Neg(x) }", ["float32[4]"], ["float32[4]"], False),
    "absent": (
        "(float[2, 3] x) => (float[3, 2] y) { y = Transpose(x) }",
        ["float32[2, 3]"],
        ["float32[3, 2]"],
        False,
    ),
    "scalar": ("(float x) => (float y) { y = Neg(x) }", ["float32[]"], ["float32[]"], False),
    "series": (
        "(float[time, 2] x) => (float y) { y = ReduceSum<keepdims=0>(x) }",
        ["float32[time, 2]"],
        ["float32[]"],
        False,
    ),
    "summing": (
        "(float[time] x) => (float[time] y) <int64 axis = {0}> { y = CumSum(x, axis) }",
        ["float32[time]"],
        ["float32[time]"],
        False,
    ),
    "heated": (
        "(float[N, 4] x, float heat) => (float[N, 4] y) { y = Div(x, heat) }",
        ["float32[4]", "float32[]"],
        ["float32[4]"],
        False,
    ),
    "reshaped": (
        "(float[N, 4] x) => (float[1, 2, 2] y) <int64[3] to = {1, 2, 2}> { y = Reshape(x, to) }",
        ["float32[4]"],
        ["float32[2, 2]"],
        False,
    ),
    "joined": (
        "(float[N, a] x, float[N, b] z) => (float[N, c] y) { y = Concat<axis=1>(x, z) }",
        ["float32[a]", "float32[b]"],
        ["float32[c]"],
        True,
    ),
    "found": (
        "(float[N, 4] x) => (int64[2, count] y) { y = NonZero(x) }",
        ["float32[4]"],
        ["int64[2, count]"],
        False,
    ),
    "outer": (
        "(float[N, n, 1] x) => (float[N, n, n] y) { t = Transpose<perm=[0, 2, 1]>(x) y = MatMul(x, t) }",
        ["float32[n, 1]"],
        ["float32[n, n]"],
        True,
    ),
}
COUNTING = "(float[N, n] x) => (int64[N] rows) { count = Shape<end=1>(x) rows = Expand(count, count) }"
# Its output keeps one size for far longer than any trial.
STRIDING = """(float[N, 1, n] x) => (float[N, 512, frames] y) <int64[3] wide = {1, 512, 1}> {
    pooled = MaxPool<kernel_shape=[1], strides=[320]>(x)
    y = Expand(pooled, wide)
}"""
DIVIDING = (
    "(int32[N] a, int32[N] b) => (int32[N] quotient, int32[N] rest) { quotient = Div(a, b) rest = Mod(a, b) }"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def dpu(folder):
    graphs = (
        MIXERS
        | {name: entry[0] for name, entry in SHAPES.items()}
        | {"types": passing(TYPES), "dividing": DIVIDING}
    )
    services = {name: model(save(folder, name, graph)) for name, graph in graphs.items()}
    services |= {
        "small": model(save(folder, "small", narrowing(SMALL_TYPES)), batch_dimension="none"),
        "halves": model(
            save(folder, "halves", narrowing({"float16": "float16", "bfloat16": "bfloat16"})),
            batch_dimension="none",
        ),
        "look_up": model(save(folder, "look_up", LOOK_UP), count=2, independent_rows=True),
        "counting": model(save(folder, "counting", COUNTING), independent_rows=True),
        "striding": model(save(folder, "striding", STRIDING)),
        "cramped": model(folder / "outer.onnx", max_reply="1KiB"),
        "whole": model(folder / "double.onnx", batch_dimension="none"),
    }
    weights = parse(ROWS + "{ y = MatMul(x, w) }")
    weights.graph.initializer.append(
        onnx.numpy_helper.from_array(np.arange(16, dtype="float32").reshape(4, 4), "w")
    )
    external = save(
        folder, "external", weights, save_as_external_data=True, size_threshold=0, location="w.bin"
    )
    services |= {"external": model(external), "edited": model(external, outputs="y")}
    with serving(services) as connection:
        yield connection


def infer(dpu, name, *given, **named):
    with client(dpu, name) as caller:
        return caller.infer(*given, **named)


def describe(dpu, name):
    with client(dpu, name) as caller:
        return caller.describe()


@pytest.mark.parametrize("name", SHAPES)
def test_a_sample_has_the_models_shape_without_its_batch(dpu, name):
    service = describe(dpu, name)
    assert ([*map(str, service.inputs)], [*map(str, service.outputs)], service.batched) == SHAPES[name][1:]


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_is_answered_as_the_runtime_would(dpu, folder, name):
    chance = np.random.default_rng(2)
    runtime = Runtime(folder / f"{name}.onnx")
    declared = parse(SHAPES[name][0]).graph.input
    for _ in range(5):
        sample, whole = {}, {}
        for tensor, entry in zip(describe(dpu, name).inputs, declared, strict=True):
            shape = [chance.integers(1, 60) if isinstance(size, str) else size for size in tensor.shape]
            x = sample[tensor.name] = np.asarray(chance.standard_normal(shape, "float32"))
            whole[tensor.name] = x[None] if len(entry.type.tensor_type.shape.dim) > x.ndim else x
        answer = infer(dpu, name, sample)["y"]
        expected = runtime(**whole)["y"]
        assert_same({"y": answer}, {"y": expected[0] if expected.ndim > answer.ndim else expected})


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def test_every_type_keeps_its_bits_in_a_batch(dpu):
    chance = np.random.default_rng(3)
    bodies = [
        b"".join(
            bytes([0, 1, row % 2]) if name == "bool" else chance.bytes(3 * dtype_of(name).itemsize)
            for name in TYPES
        )
        for row in range(30)
    ]
    service = describe(dpu, "types")
    assert service.batched and [tensor.type for tensor in service.outputs] == list(TYPES)
    assert [answer.body for answer in dpu.burst("types", bodies)] == bodies
    answer = infer(dpu, "types", {f"in_{name}": [1, 0, 1] for name in TYPES})
    assert [(array.dtype, array.tolist()) for array in answer.values()] == [
        (dtype_of(name), [1, 0, 1]) for name in TYPES
    ]


@pytest.mark.parametrize(("service", "types"), [("small", SMALL_TYPES), ("halves", ["float16", "bfloat16"])])
def test_both_clients_round_to_narrow_types_as_numpy_does(dpu, tmp_path, service, types):
    chance = np.random.default_rng(4)
    # With ties, and with values that are subnormal in each type.
    reals = np.concatenate(
        [chance.standard_normal(300) * 2.0 ** chance.integers(-26, 6, 300), np.arange(-2100, 2101) / 32]
    ).astype("float32")
    sample = {
        f"in_{name}": reals if "float" in name else chance.integers(8, size=len(reals)) - (name == "int4") * 4
        for name in types
    }
    np.savez(tmp_path / "in.npz", **sample)
    called = run(
        "call",
        f"tcp://127.0.0.1:{dpu.host.ports[service]}",
        "--file=in.npz",
        "--output=out.npz",
        cwd=tmp_path,
    )
    assert called.returncode == 0, called.stderr
    for answer in infer(dpu, service, sample), np.load(tmp_path / "out.npz"):
        for name in types:
            expected = sample[f"in_{name}"].astype(dtype_of(name)).astype("float32")
            np.testing.assert_array_equal(answer[f"{name}_"], expected, name)
            np.testing.assert_array_equal(answer[f"back_{name}"].astype("float32"), expected, name)


@pytest.mark.parametrize("name", MIXERS)
def test_a_model_that_mixes_rows_answers_each_request_as_if_alone(dpu, folder, name):
    rows = np.random.default_rng(5).standard_normal((20, 4), "float32")
    rows[7] = 1e7
    runtime = Runtime(folder / f"{name}.onnx")
    assert not describe(dpu, name).batched
    for row, answer in zip(rows, dpu.burst(name, [row.tobytes() for row in rows]), strict=True):
        assert_same({"y": np.frombuffer(answer.body, "float32")}, runtime.one(x=row))


def look_up(dpu, bodies):
    answers = dpu.burst("look_up", bodies)
    return [
        struct.unpack("<fq", answer.body) if answer.status == Status.OK else answer.status
        for answer in answers
    ]


def index(number):
    return struct.pack("<q", number)


def test_what_waits_is_one_batch_and_a_lone_request_waits_for_none(dpu):
    assert look_up(dpu, [index(1)]) == [(11, 1)]
    assert look_up(dpu, [index(row % 3) for row in range(20)]) == [(10 + row % 3, 20) for row in range(20)]


def test_a_request_of_the_wrong_size_fails_and_the_rest_are_still_one_batch(dpu):
    bad = Status.BAD_REQUEST
    assert look_up(dpu, [b"", index(0), index(1)[:7], index(2), index(1) + b"!"]) == [
        bad,
        (10, 2),
        bad,
        (12, 2),
        bad,
    ]


def test_an_index_out_of_range_fails_alone_and_is_logged(dpu):
    assert look_up(dpu, [index(0), index(3), index(2)]) == [(10, 1), Status.BAD_REQUEST, (12, 1)]
    dpu.host.process.wait_for("service look_up: a request failed in the model")
    assert "idx=3" in dpu.host.process.log
    assert look_up(dpu, [index(0), index(2)]) == [(10, 2), (12, 2)]


@pytest.mark.parametrize("pair", [(1, 0), (-(2**31), -1)])
def test_a_division_that_traps_harms_no_other_request(dpu, pair):
    first, middle, last = dpu.burst(
        "dividing", [struct.pack("<ii", *each) for each in ((7, 2), pair, (9, 4))]
    )
    assert (first.body, last.body) == (struct.pack("<ii", 3, 1), struct.pack("<ii", 2, 1))
    assert middle.status != Status.OK or platform.machine() != "x86_64"


def test_only_requests_of_one_shape_share_a_batch(dpu):
    lengths = [1, 2, 1, 0, 2, 1]
    answers = dpu.burst("counting", [struct.pack("<I", length) + bytes(4 * length) for length in lengths])
    assert [struct.unpack("<q", answer.body)[0] for answer in answers] == [
        lengths.count(each) for each in lengths
    ]


def test_sizes_that_do_not_match_the_body_are_refused(dpu):
    chance = np.random.default_rng(6)
    sizes = [
        (2, 2),
        (0, 0),
        (2**32 - 1, 4),
        (2**30, 3),
        (2**31, 2**31 + 3),
        *chance.integers(4, 2**32, (20, 2)),
    ]
    bodies = [b"", b"\1\0\0\0", *(struct.pack("<II", *pair) + bytes(12) for pair in sizes)]
    assert {answer.status for answer in dpu.burst("joined", bodies)} == {Status.BAD_REQUEST}


def test_a_body_beyond_the_rings_is_a_bad_request_and_the_connection_goes_on(dpu):
    good = np.ones(4, "float32").tobytes()
    with client(dpu, "double") as caller:
        bodies = [good, bytes(70_000), good, bytes(15 << 20), bytes(65_000), good]
        answers = list(caller.map(bodies, return_exceptions=True))
    assert [isinstance(answer, margay.BadRequest) for answer in answers] == [body != good for body in bodies]


def test_replies_may_be_megabytes_and_one_that_outgrows_its_room_names_the_remedy(dpu):
    x = np.arange(1 << 20, dtype="float32")
    np.testing.assert_array_equal(infer(dpu, "joined", x=x, z=x[:3])["y"], np.concatenate([x, x[:3]]))
    assert infer(dpu, "outer", x[:700, None])["y"].shape == (700, 700)
    assert infer(dpu, "cramped", x[:15, None])["y"].shape == (15, 15)
    with pytest.raises(margay.KernelError):
        infer(dpu, "cramped", x[:16, None])
    dpu.host.process.wait_for(
        'its reply has 1032 bytes, and there is room for 1024; raise the argument "max_reply"'
    )


@pytest.mark.parametrize("length", [1, 8, 321, 800_000])
def test_a_reply_has_room_at_lengths_far_from_those_of_the_trials(dpu, length):
    assert infer(dpu, "striding", np.ones((1, length)))["y"].shape == (512, -(-length // 320))


def test_a_request_may_hold_its_own_batch(dpu):
    x = np.ones((5, 4), "float32")
    assert_same(infer(dpu, "whole", x), {"y": 2 * x})


@pytest.mark.parametrize("name", ["external", "edited"])
def test_weights_come_from_their_own_file(dpu, name):
    assert infer(dpu, name, [0, 1, 0, 0])["y"].tolist() == [4, 5, 6, 7]
