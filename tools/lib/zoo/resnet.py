"""ResNet-18 (He et al., 2015) as an ONNX graph, from timm's weights. Exporting it would need PyTorch."""

from collections.abc import Mapping
from typing import Any

from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolve(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        padding = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[padding] * 4)
        return self.add(
            "BatchNormalization",
            x,
            *(f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")),
        )

    def block(self, x: str, name: str) -> str:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        y = self.add("Relu", self.convolve(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1))
        y = self.convolve(y, f"{name}.conv2", f"{name}.bn2")
        if shrinks:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return self.add("Relu", self.add("Add", x, y))


def resnet18(weights: Mapping[str, Any]) -> Any:
    graph = Graph(weights)
    x = graph.add("Relu", graph.convolve("image", "conv1", "bn1", 2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        x = graph.block(graph.block(x, f"layer{layer}.0"), f"layer{layer}.1")
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["scores"], transB=1))

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", 1000])
    used = sorted({name for node in graph.nodes for name in node.input} & weights.keys())
    tensors = [numpy_helper.from_array(weights[name], name) for name in used]
    whole = helper.make_graph(graph.nodes, "resnet18", [image], [scores], tensors)
    return helper.make_model(whole, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
