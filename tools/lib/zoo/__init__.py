"""The models that the tests and the benchmarks serve. `python -m zoo.fetch` provides the public ones."""

from pathlib import Path

from rig import programs
from rig.errors import RigError, UnavailableError

CACHE = Path(__file__).resolve().parents[3] / ".cache/models"
EXPORTED = Path(__file__).resolve().parent / "exported"
MINILM, TOKENIZER, RESNET = "minilm.onnx", "minilm-tokenizer.json", "resnet18.onnx"


def public(name: str) -> Path:
    if not (CACHE / name).exists():
        raise UnavailableError(f"{CACHE / name} is missing; tools/test downloads it from huggingface.co")
    return CACHE / name


def require_runtime() -> None:
    try:
        programs.built(programs.MODEL_RUNNER)
        programs.built("lib/margay/onnxruntime/libonnxruntime.so.1")
    except RigError as error:
        raise UnavailableError(f"{error}; tools/build fetches ONNX Runtime and builds its runner") from None
