"""The shipped LeNet in PyTorch, as one CUDA graph from pinned host memory to pinned host memory.

Pixels cross PCIe as bytes and their scale is folded into the first weights, as in margay. Pooling comes
before ReLU, which gives the same for a quarter of the work. cuDNN picks its fastest algorithms and may use
TF32, though margay keeps to float32. Half precision and torch.compile are not used.
"""

# Where PyTorch is installed, its own annotations have gaps.
# mypy: disable-error-code="call-overload, no-untyped-call"

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from rig.errors import UnavailableError

LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise UnavailableError(f"PyTorch {torch.__version__} cannot use CUDA here")


class Model:
    def __init__(self, weights: Mapping[str, NDArray[Any]], layout: str, device: str) -> None:
        self._layout = LAYOUTS[layout]
        self._weights = {name: torch.tensor(array, device=device) for name, array in weights.items()}
        self._weights["conv1.weight"] /= 255
        for name in ("conv1.weight", "conv2.weight"):
            self._weights[name] = self._weights[name].to(memory_format=self._layout)
        if layout == "nhwc":  # The dense layer then reads the activations as they lie.
            dense = self._weights["fc.weight"].reshape(10, 50, 4, 4)
            self._weights["fc.weight"] = dense.permute(0, 2, 3, 1).reshape(10, 800)

    def __call__(self, images: Any) -> Any:
        """Probabilities [N, 10] for bytes [N, 1, 28, 28]."""
        w = self._weights
        x = images.to(torch.float32, memory_format=self._layout)
        for layer in ("conv1", "conv2"):
            x = functional.max_pool2d(
                functional.conv2d(x, w[f"{layer}.weight"], w[f"{layer}.bias"]), 2
            ).relu_()
        if self._layout == torch.channels_last:
            x = x.permute(0, 2, 3, 1)
        return functional.linear(x.flatten(1), w["fc.weight"], w["fc.bias"]).softmax(1)


class GraphLane:
    def __init__(self, weights: Mapping[str, NDArray[Any]], images: NDArray[Any], layout: str) -> None:
        torch.backends.cudnn.benchmark = True
        # The graph holds only the addresses of these, so they must live as long as it does.
        self._model = Model(weights, layout, "cuda")
        self._request = torch.tensor(images).pin_memory()
        self._input = torch.empty_like(self._request, device="cuda")
        self._reply = torch.zeros(len(images), 10).pin_memory()
        self.reply: NDArray[np.float32] = self._reply.numpy()
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()

        torch.cuda.synchronize()  # The weights were prepared on another stream.
        with torch.cuda.stream(self._stream):
            for _ in range(3):  # cuDNN and cuBLAS choose and allocate now, which a capture forbids.
                self._enqueue()
        self._stream.synchronize()
        with torch.cuda.graph(self._graph, stream=self._stream):
            self._enqueue()
        self.reply.fill(-1)

    def _enqueue(self) -> None:
        self._input.copy_(self._request, non_blocking=True)
        self._reply.copy_(self._model(self._input), non_blocking=True)

    def send(self) -> None:
        torch.cuda.set_stream(self._stream)  # Cheaper than a `with` block.
        self._graph.replay()

    def wait(self) -> None:
        self._stream.synchronize()  # CUDA spins here, as long as the machine has more CPUs than GPUs in use.
