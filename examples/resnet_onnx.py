"""Writes ResNet-18's published weights as an ONNX model, so that the example needs no PyTorch."""

from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet18.a1_in1k"
SIDE = 224
CLASSES = 1000
OPSET = 17


class Network:
    """The nodes so far. A method adds some, and gives the name of their result."""

    def __init__(self) -> None:
        self.weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], **attributes))
        return result

    def convolution(self, x: str, filters: str, norm: str, stride: int) -> str:
        pad = self.weights[f"{filters}.weight"].shape[-1] // 2
        x = self.node("Conv", x, f"{filters}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return self.node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.node("Relu", self.convolution(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.convolution(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", self.node("Add", x, y))

    def logits(self, image: str) -> str:
        x = self.node("Relu", self.convolution(image, "conv1", "bn1", 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in range(1, 5):
            x = self.block(self.block(x, f"layer{layer}.0"), f"layer{layer}.1")
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node("Gemm", x, "fc.weight", "fc.bias", transB=1)


def write(path: Path) -> None:
    """The model takes `image`, and gives each class's probability."""
    network = Network()
    result = network.node("Softmax", network.logits("image"))
    used = {name for node in network.nodes for name in node.input}
    graph = helper.make_graph(
        network.nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(result, TensorProto.FLOAT, ["batch", CLASSES])],
        [numpy_helper.from_array(x, name) for name, x in network.weights.items() if name in used],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), path)
