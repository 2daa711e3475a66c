"""`margay describe`, NumPy's files in `call` and `load`, and Python's `infer`."""

import io
import json
import zipfile

import margay
import numpy as np
import pytest

from gpu import loopback
from graphs import DOUBLE, assert_same, client, model, run, save, serving

PAIR = """(float[N, 2, 3] x, int32[N, n] ids) => (float[N, 2, 3] minus, int32[N, n] twice) {
    minus = Neg(x)
    twice = Add(ids, ids)
}"""
X, IDS = np.arange(6, dtype="float32").reshape(2, 3), np.arange(1, 6, dtype="int32")
ANSWER = {"minus": -X, "twice": 2 * IDS}
NAMES = [f"a_rather_long_name_for_input_number_{number}" for number in range(40)]
MANY = (
    f"({', '.join(f'float[N] {name}' for name in NAMES)}) => (float[N] y) {{ y = Sum({', '.join(NAMES)}) }}"
)


@pytest.fixture(scope="module")
def dpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    services = {
        name: model(save(folder, name, graph))
        for name, graph in {"double": DOUBLE, "pair": PAIR, "many": MANY}.items()
    }
    with serving(services | {"echo": loopback.service("echo")}) as connection:
        yield connection


@pytest.fixture
def command(dpu, tmp_path):
    def run_it(verb, service, *options, status=0, scheme=""):
        result = run(verb, f"{scheme}127.0.0.1:{dpu.host.ports[service]}", *options, cwd=tmp_path)
        assert status in (None, result.returncode), result.stderr
        return result.stderr.decode() if status else result.stdout

    return run_it


@pytest.mark.parametrize("scheme", ["", "tcp://"])
def test_describe_prints_the_tensors(command, scheme):
    lines = command("describe", "pair", scheme=scheme).decode().splitlines()
    assert lines[:2] == ["service pair", "runner  runtime, on cpu, in batches"]
    assert lines[3:7] == [
        "input   x: float32[2, 3]",
        "input   ids: int32[n]",
        "output  minus: float32[2, 3]",
        "output  twice: int32[n]",
    ]
    described = json.loads(command("describe", "pair", "--json", scheme=scheme))
    assert described["inputs"][1] == {"name": "ids", "type": "int32", "shape": ["n"]}


def test_a_description_longer_than_a_frame_is_asked_for_again(dpu, command):
    assert len(json.loads(command("describe", "many", "--json"))["inputs"]) == len(NAMES)
    with client(dpu, "many", "udp") as caller:
        assert caller.infer(dict.fromkeys(NAMES, 1))["y"] == len(NAMES)


def test_a_kernel_has_no_tensors_and_gets_a_numpy_file_as_it_is(dpu, command, tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert b"It is a kernel" in command("describe", "echo")
    assert command("call", "echo", "--file=x.npy") == (tmp_path / "x.npy").read_bytes()
    assert "needs a service that is a model" in command("call", "echo", "--tensors", "x", status=2)
    with client(dpu, "echo", "udp") as caller, pytest.raises(TypeError, match="is a kernel"):
        caller.infer(X)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: np.savez(path, ids=IDS, x=X),
        lambda path: np.savez(path, X, IDS),
        lambda path: np.savez_compressed(path, x=X.astype("float64"), ids=IDS.astype("int64")),
        lambda path: np.savez(path, x=np.asfortranarray(X), ids=IDS.astype(">i2")),
        lambda path: np.savez(path, x=X[None].astype("uint8"), ids=IDS[None].astype(">f8")),
    ],
)
def test_an_npz_file_reads_the_same_however_it_was_saved(command, tmp_path, write):
    write(tmp_path / "in.npz")
    assert command("call", "pair", "--file=in.npz", "--output=out.npz") == b""
    assert_same(dict(np.load(tmp_path / "out.npz")), ANSWER)


def test_a_reply_is_bytes_for_a_pipe_and_else_as_asked(command, tmp_path):
    with (tmp_path / "x.NPY").open("wb") as file:
        np.lib.format.write_array(file, np.float32([1, 2, 3, 0.25]), version=(3, 0))
    doubled = np.float32([2, 4, 6, 0.5])
    assert command("call", "double", "x.NPY") == doubled.tobytes()
    assert command("call", "double", "--file=x.NPY", "--tensors") == b"y: float32[4]\n  2 4 6 0.5\n"
    command("call", "double", "--file=x.NPY", "--output=y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), doubled, strict=True)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": X}, "holds x, and the service has x, ids"),
        ({"x": X, "ids": IDS, "more": X}, "holds x, ids, more"),
        ({"x": X.T, "ids": IDS}, "gives x the shape [3, 2], and the service has float32[2, 3]"),
        ({"x": X, "ids": IDS / 2}, "gives ids the value 0.5, which int32 cannot hold"),
        ({"x": X, "ids": IDS.astype("int64") << 31}, "which int32 cannot hold"),
        ({"x": X.astype("float64") * 1e300, "ids": IDS}, "which float32 cannot hold"),
        ({"x": np.stack([X, X]), "ids": IDS}, "holds 2 samples, and a request holds one"),
        ({"x": X, "ids": np.array(["a"])}, 'holds NumPy\'s type "<U1"'),
        ({"x": X, "ids": np.array([{}])}, 'holds NumPy\'s type "|O"'),
    ],
)
def test_both_clients_refuse_arrays_that_do_not_fit(dpu, command, tmp_path, arrays, words):
    np.savez(tmp_path / "in.npz", **arrays)
    assert words in command("call", "pair", "--file=in.npz", status=2)
    with client(dpu, "pair") as caller, pytest.raises((TypeError, ValueError), match=r"'x'|'ids'"):
        caller.infer(**arrays)


def test_a_damaged_file_is_refused_or_reads_as_numpy_reads_it(command, dpu, tmp_path):
    chance = np.random.default_rng(1)
    np.save(whole := io.BytesIO(), np.float32([1, 2, 3, 4]))
    for length in 0, 5, 9, 60, 128, 143:
        (tmp_path / "x.npy").write_bytes(whole.getvalue()[:length])
        assert '"x.npy"' in command("call", "double", "--file=x.npy", status=2)
    for _ in range(40):
        damaged = bytearray(whole.getvalue())
        damaged[chance.integers(70)] = chance.integers(256)
        (tmp_path / "x.npy").write_bytes(damaged)
        result = run("call", f"127.0.0.1:{dpu.host.ports['double']}", "--file=x.npy", cwd=tmp_path)
        assert (result.returncode, result.stdout) in [(2, b""), (0, np.float32([2, 4, 6, 8]).tobytes())]

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("x.npy", whole.getvalue())
    (tmp_path / "x.npz").write_bytes(
        archive.getvalue().replace(np.float32(4).tobytes(), np.float32(5).tobytes())
    )
    assert "CRC" in command("call", "double", "--file=x.npz", status=2)


def test_load_sends_each_row_and_checks_its_reply(command, tmp_path):
    rows = np.arange(40).reshape(10, 4)
    for name, array in {"x": rows, "right": 2 * rows, "wrong": 2 * rows[::-1]}.items():
        np.save(tmp_path / name, array)

    words = "--rate=500", "--count=30", "--timeout=30s", "--json", "--file=x.npy"
    for expected, counts in ("right.npy", (30, 0)), ("wrong.npy", (0, 30)):
        (result,) = json.loads(command("load", "double", *words, f"--expect={expected}", status=None))["runs"]
        assert (result["ok"], result["wrong"]) == counts


def test_infer_takes_names_a_mapping_or_a_lone_array(dpu):
    with client(dpu, "pair", "udp") as caller:
        assert_same(caller.infer(ids=IDS, x=X), ANSWER)
        assert_same(caller.infer({"x": X.tolist(), "ids": IDS[None]}), ANSWER)
        caller.infer(x=X, ids=IDS)["minus"][0] = 1  # It is the caller's own.
        with pytest.raises(margay.BadRequest):
            caller.call(X.tobytes())
    with client(dpu, "double") as caller:
        assert caller.infer(np.arange(8.0)[::2])["y"].tolist() == [0, 4, 8, 12]
