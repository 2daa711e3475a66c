"""Models in ONNX Runtime's CUDA provider, alone and beside a resident `echo` on the same GPU. No target.

The two are separate processes, between which the GPU switches. Each gets a light, steady load over TCP at the
same time, and must answer every request. Before that, the model's answer is compared with the CPU provider's.
"""

import json
import math
import struct
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import zoo
from bench import commands, model_load
from bench.figures import Figure
from rig import config, doctor, programs
from rig.errors import RigError, UnavailableError
from rig.process import run

from .comparisons import Machine
from .end_to_end import ADDRESS, free_port, time_left
from .runs import Bench

ECHO_RATE = 1000
# On the CPU, ResNet-18 would not keep up with more.
MODEL_RATES = {"cuda": 200, "cpu": 10}


def cases() -> Iterator[tuple[str, Path, bytes, int]]:
    """Each model with a body, and how many bytes of its reply come before the floats."""
    chance = np.random.default_rng(1)
    yield "forest", zoo.EXPORTED / "sklearn-forest.onnx", chance.standard_normal(8, np.float32).tobytes(), 8
    tokens = np.stack([chance.integers(1000, 2000, 16), np.ones(16, np.int64), np.zeros(16, np.int64)])
    yield "MiniLM", zoo.public(zoo.MINILM), struct.pack("<3I", 16, 16, 16) + tokens.tobytes(), 4
    yield "ResNet-18", zoo.public(zoo.RESNET), chance.standard_normal((3, 224, 224), np.float32).tobytes(), 0


@contextmanager
def serving(bench: Bench, model: Path, with_echo: bool) -> Iterator[list[str]]:
    """Yields the target of the model, and of `echo`."""
    ports = [free_port() for _ in range(1 + with_echo)]
    services = [
        config.service("model", ports[0], "margay", str(model), tcp_port=ports[0], args={"share_gpu": True})
    ]
    services += [config.service("echo", port, "margay", tcp_port=port) for port in ports[1:]]
    network = {"stack": "linux", "address": ADDRESS}
    file = config.write(bench.scratch, services, hosts=[config.host(backend=bench.backend)], network=network)
    with commands.serve(file, timeout_s=time_left(bench)) as server:
        targets = [f"tcp://{ADDRESS}:{port}" for port in ports]
        if (
            json.loads(run(programs.built(doctor.CLI), "describe", "--json", targets[0]))["backend"]
            != bench.backend
        ):
            raise server.failure(f"did not run the model on the {bench.backend} backend")
        yield targets


def check_answer(target: str, model: Path, body: Path, floats_at: int) -> None:
    floats_in = partial(np.frombuffer, dtype="<f4", offset=floats_at)
    on_cpu = subprocess.run(
        [programs.built(programs.HOST), "try", model, body, "--backend=cpu"], capture_output=True
    ).stdout
    served = subprocess.run(
        [programs.built(doctor.CLI), "call", target, f"--file={body}", "--timeout=60s"], capture_output=True
    ).stdout
    alike = len(served) == len(on_cpu) > floats_at and served[:floats_at] == on_cpu[:floats_at]
    if not (alike and np.allclose(floats_in(served), floats_in(on_cpu), atol=2e-3)):
        raise RigError(f"{model.name} does not answer as the CPU provider does")


def p99(bench: Bench, target: str, body: Path, rate: int) -> float:
    result = model_load.load(target, body, f"--rate={rate}", f"--count={math.ceil(4 * bench.seconds * rate)}")
    return float(result["latency_us"]["p99"])


def require_runtime(bench: Bench) -> None:
    zoo.require_runtime()
    command: list[str | Path] = [
        programs.built(programs.HOST),
        "try",
        next(cases())[1],
        f"--backend={bench.backend}",
        "--text",
        "x" * 32,
    ]
    log = subprocess.run(command, capture_output=True).stderr.decode()
    if "margay-fetch-onnxruntime" in log:
        raise UnavailableError(log.strip().splitlines()[-1])


def models(bench: Bench, _: Machine) -> Iterator[Figure]:
    require_runtime(bench)
    body, small = bench.scratch / "body", bench.scratch / "small"
    small.write_bytes(bytes(64))
    for name, model, content, floats_at in cases():
        body.write_bytes(content)
        for with_echo in False, True:
            with serving(bench, model, with_echo) as targets, ThreadPoolExecutor() as pool:
                check_answer(targets[0], model, body, floats_at)
                loads = targets, (body, small), (MODEL_RATES[bench.backend], ECHO_RATE)
                rounds = [list(pool.map(partial(p99, bench), *loads)) for _round in range(bench.repeats)]
            titles = [f"{name} beside echo", f"echo beside {name}"] if with_echo else [f"{name} alone"]
            for index, title in enumerate(titles):
                yield Figure(f"{title}, p99", [each[index] for each in rounds], unit="us")
