"""timm's trained MobileNetV3-small, as an ONNX graph with its norms apart, and pictures for it."""

from functools import cache

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors.numpy import load_file

import photographs

from . import models

REPOSITORY = "timm/mobilenetv3_small_100.lamb_in1k"
STAGES = [
    (1, 2, "Relu"),
    (2, 2, "Relu"),
    (3, 2, "HardSwish"),
    (2, 1, "HardSwish"),
    (3, 2, "HardSwish"),
]  # blocks, stride, activation
MEAN, DEVIATION = (
    np.float32(x).reshape(3, 1, 1) for x in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
)


class _Writer:
    def __init__(self, weights):
        self.weights = weights
        self.lines = []

    def add(self, op, *operands, name=None):
        name = name or f"t{len(self.lines)}"
        quoted = ", ".join(f'"{x}"' for x in operands)
        self.lines.append(f'["{name}"] "{name}" = {op}({quoted})')
        return name

    def conv(self, x, name, stride=1):
        outputs, _, size, _ = self.weights[f"{name}.weight"].shape
        groups = outputs if name.endswith("dw") else 1
        operands = [key for key in (f"{name}.weight", f"{name}.bias") if key in self.weights]
        op = f"Conv<group={groups}, strides={[stride] * 2}, pads={[size // 2] * 4}>"
        return self.add(op, x, *operands, name=name)

    def norm(self, x, name):
        parts = "weight", "bias", "running_mean", "running_var"
        return self.add("BatchNormalization", x, *(f"{name}.{part}" for part in parts))

    def excite(self, x, name):
        reduced = self.conv(self.add("GlobalAveragePool", x), f"{name}.conv_reduce")
        expanded = self.conv(self.add("Relu", reduced), f"{name}.conv_expand")
        return self.add("Mul", x, self.add(f"HardSigmoid<alpha={1 / 6}>", expanded))

    def block(self, x, name, stride, activation):
        widens = f"{name}.conv_pwl.weight" in self.weights
        norms = (f"{name}.bn{i}" for i in (1, 2, 3))
        if widens:
            x = self.add(activation, self.norm(self.conv(x, f"{name}.conv_pw"), next(norms)))
        x = self.add(activation, self.norm(self.conv(x, f"{name}.conv_dw", stride), next(norms)))
        if f"{name}.se.conv_reduce.weight" in self.weights:
            x = self.excite(x, f"{name}.se")
        return self.norm(self.conv(x, f"{name}.conv_pw{'l' * widens}"), next(norms))


@cache
def model():
    try:
        weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"{REPOSITORY} cannot be downloaded: {error}")
    w = _Writer({name: x for name, x in weights.items() if x.dtype == np.float32})
    x = w.add("HardSwish", w.norm(w.conv("image", "conv_stem", 2), "bn1"))
    for stage, (count, stride, activation) in enumerate(STAGES):
        x = w.block(x, f"blocks.{stage}.0", stride, activation)
        for index in range(1, count):
            x = w.add("Add", x, w.block(x, f"blocks.{stage}.{index}", 1, activation))
    x = w.add("HardSwish", w.norm(w.conv(x, "blocks.5.0.conv"), "blocks.5.0.bn1"))
    x = w.add("HardSwish", w.conv(w.add("GlobalAveragePool", x), "conv_head"))
    w.add(
        "Gemm<transB=1>", w.add("Flatten", x), "classifier.weight", "classifier.bias", name="logits"
    )
    return models.build(
        f"(float[1,3,224,224] image) => (logits) {{ {' '.join(w.lines)} }}", w.weights
    )


@cache
def pictures():
    """Feeds to calibrate on, and feeds from other photographs."""
    feeds = [{"image": ((x - MEAN) / DEVIATION)[None]} for x in photographs.crops(64, 100)]
    return feeds[:64], feeds[64:]
