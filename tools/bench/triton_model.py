"""The model.py of Triton's Python backend. It runs all the requests of a batch at once in ONNX Runtime."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: Mapping[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = json.loads(arguments["model_config"])["parameters"]["path"]["string_value"]
        self.session = onnxruntime.InferenceSession(path, options)

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        rows = [request.inputs()[0].as_numpy() for request in requests]
        (batch,) = self.session.run(None, {"x": rows[0] if len(rows) == 1 else np.concatenate(rows)})
        return [
            triton.InferenceResponse([triton.Tensor("y", batch[row : row + 1])]) for row in range(len(rows))
        ]
