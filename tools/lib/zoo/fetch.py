"""Downloads the public models, each at one commit and with its checksum. Both have the Apache 2.0 licence."""

import hashlib
import subprocess
from pathlib import Path

import onnx
from safetensors.numpy import load_file

from checks.command import run_command
from rig.errors import RigError

from . import CACHE, MINILM, RESNET, TOKENIZER
from .resnet import resnet18

MINILM_FILES = "Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9"
RESNET_FILES = "timm/resnet18.a1_in1k/resolve/491b427b45c94c7fb0e78b5474cc919aff584bbf"
RESNET_WEIGHTS = "resnet18.safetensors"
DOWNLOADS = {
    MINILM: (
        f"{MINILM_FILES}/onnx/model.onnx",
        "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    ),
    TOKENIZER: (
        f"{MINILM_FILES}/tokenizer.json",
        "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ),
    RESNET_WEIGHTS: (
        f"{RESNET_FILES}/model.safetensors",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def download(source: str, sha256: str, to: Path) -> None:
    url = f"https://huggingface.co/{source}"
    if subprocess.run(
        ["curl", "--fail", "--silent", "--show-error", "--location", "--retry", "3", "--output", to, url]
    ).returncode:
        raise RigError(f"could not download {url}")
    if hashlib.sha256(to.read_bytes()).hexdigest() != sha256:
        raise RigError(f"{url} does not have the checksum that it should")


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = CACHE / "partial"
    for name, (source, sha256) in DOWNLOADS.items():
        if not (CACHE / name).exists():
            download(source, sha256, partial)
            partial.rename(CACHE / name)
    if not (CACHE / RESNET).exists():
        onnx.save(resnet18(load_file(CACHE / RESNET_WEIGHTS)), partial, format="protobuf")
        partial.rename(CACHE / RESNET)
    return 0


if __name__ == "__main__":
    run_command("zoo.fetch", main)
