"""Textbook quantization of a network as it is written, in NumPy: each number goes to the nearest
code, and each range is the least that holds all the samples."""

import numpy as np


def _symmetric(x, axes, greatest):
    step = np.maximum(np.abs(x).max(axes, keepdims=True), 1e-30) / greatest
    return np.rint(x / step) * step


def _asymmetric(x, axes=None):
    span = np.maximum(x.max(axes, keepdims=True), 0) - np.minimum(x.min(axes, keepdims=True), 0)
    step = np.maximum(span, 1e-30) / 255
    return np.rint(x / step) * step


def _weights(step, mode, target):
    [(name, w)] = step.constants.items()
    scheme = mode[0]
    if scheme == "fp16":
        fits = np.abs(w).max() <= np.finfo(np.float16).max
        return {name: np.float32(np.float16(w)) if fits else w}
    if scheme == "int4" and step.kind == "MatMul" and len(w) % 32 == 0:
        return {name: _symmetric(w.reshape(-1, 32, w.shape[1]), 1, 7).reshape(w.shape)}
    outputs = 0 if step.kind == "Conv" else 1
    axes = tuple(axis for axis in range(w.ndim) if axis != outputs or "--per-tensor" in mode)
    return {name: _symmetric(w, axes, 64 if (scheme, target) == ("int8", "openvino") else 127)}


def _is_between_layers(network, step):
    before = {step.source}
    for other in reversed(network.steps):
        if other.name in before and other.kind != "norm":
            before.add(other.source)
    after = {step.name}
    for other in network.steps:
        if other.source in after and other.kind != "norm":
            after.add(other.name)
    layers = [other for other in network.steps if other.is_layer]
    return (
        step.kind != "norm"
        and any(layer.name in before for layer in layers)
        and any(layer.source in after for layer in layers)
    )


def run(network, mode, target):
    """The outputs, each for all samples. `mode` is what follows --quantize."""
    between = {"int8": _asymmetric, "int16x8": lambda x: _symmetric(x, None, 2**14)}.get(mode[0])
    values = {"x": network.values["x"]}
    for step in network.steps:
        x = values[step.source]
        if step.is_layer and mode[0] != "fp16":
            x = between(x) if between else _asymmetric(x, tuple(range(2, x.ndim)))
        y = step.run(x, _weights(step, mode, target) if step.is_layer else None)
        is_rounded = between and (step.is_layer or _is_between_layers(network, step))
        values[step.name] = between(y) if is_rounded else y
    return [values[name] for name in network.outputs]
