"""Triton from its makers' wheel, loaded over gRPC by h2load."""

import os
import resource
import shutil
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rig.errors import RigError, UnavailableError, require_tool
from rig.process import PATIENCE_S, Process, run

from .plan import Plan, children_on

CONFIG = """backend: "python" max_batch_size: 256 {batching}
input {{ name: "x" data_type: TYPE_FP32 dims: 16 }} output {{ name: "y" data_type: TYPE_FP32 dims: 4 }}
instance_group {{ kind: KIND_CPU }} parameters {{ key: "path" value {{ string_value: "{path}" }} }}
"""


def environment() -> Path:
    folder = Path(os.environ.get("MARGAY_TRITON", ""))
    if not (folder / "requirements").exists():
        raise UnavailableError("Triton is not installed; tools/bench/run does that, from PyPI")
    return folder


@contextmanager
def server(plan: Plan, model: Path, batching: bool) -> Iterator[None]:
    (packages,) = environment().glob("lib/python*/site-packages")
    home, folder = packages / "pytriton/tritonserver", plan.folder / "repository/model"
    (folder / "1").mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(CONFIG.format(path=model, batching="dynamic_batching {}" * batching))
    # The backend's Python ignores PYTHONPATH.
    source = Path(__file__).with_name("triton_model.py").read_text()
    (folder / "1/model.py").write_text(f"import sys; sys.path.insert(0, {str(packages)!r})\n{source}")
    version = packages.parent.name.removeprefix("python")
    shutil.copy(home / f"python_backend_stubs/{version}/triton_python_backend_stub", home / "backends/python")
    command: list[str | Path] = [
        home / "bin/tritonserver",
        f"--model-repository={folder.parent}",
        f"--backend-directory={home}/backends",
    ]
    command += [
        "--grpc-address=127.0.0.1",
        "--allow-http=false",
        "--allow-metrics=false",
        "--exit-timeout-secs=2",
    ]
    with children_on(plan.cpus.lcore):
        program = Process(command)
    with program:
        program.wait_for("Started GRPCInferenceService")
        yield
        program.stop()


def ask(*words: str | Path) -> str:
    return run(
        environment() / "bin/python", "-B", Path(__file__).with_name("triton_client.py"), *words
    ).split()[-1]


def answer_to(plan: Plan, body: Path) -> bytes:
    """It also leaves the message that `load` sends."""
    return bytes.fromhex(ask("request", body, plan.folder / "message"))


@dataclass(frozen=True)
class Load:
    rate: float
    median_us: float
    client_busy: float
    """The share of its time that h2load ran."""


def load(plan: Plan, connections: int, depth: int) -> Load:
    require_tool("h2load", "nghttp2-client")
    log = plan.folder / "requests.tsv"
    log.unlink(missing_ok=True)
    command = [
        "h2load",
        f"--clients={connections}",
        f"--max-concurrent-streams={depth}",
        f"--duration={plan.seconds}",
    ]
    command += [
        f"--data={plan.folder / 'message'}",
        f"--log-file={log}",
        "-Hcontent-type: application/grpc",
        "-Hte: trailers",
    ]
    before = int(ask("successes"))
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with (
        children_on(plan.cpus.other),
        Process([*command, "http://127.0.0.1:8001/inference.GRPCInferenceService/ModelInfer"]) as generator,
    ):
        generator.expect_success(plan.seconds + PATIENCE_S)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    times = [int(took) for _, status, took in map(str.split, log.read_text().splitlines()) if status == "200"]
    # gRPC gives a failure the status 200 too, so the server is asked.
    if not times or int(ask("successes")) - before < len(times):
        raise RigError(f"Triton did not serve every request:\n{generator.log}")
    return Load(len(times) / plan.seconds, statistics.median(times), used / plan.seconds)
