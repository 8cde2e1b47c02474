"""A float32 model computed in float64, on ONNX's reference evaluator.

ONNX Runtime cannot do it: it has no float64 convolution. Models with subgraphs are not supported.
"""

import math

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from . import models


class Erf(OpRun):
    """The evaluator's own rounds to float32."""

    def _run(self, x):
        return (np.vectorize(math.erf, otypes=[x.dtype])(x),)


class BatchNormalization(OpRun):
    """Before opset 14, the evaluator's own takes a momentum to mean that the model is training."""

    def _run(self, x, *parameters, epsilon, **_):
        scale, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
        return ((x - mean) / np.sqrt(variance + epsilon) * scale + bias,)


class ConvTranspose(OpRun):
    """In one dimension and one group. The evaluator's own takes minutes for a second of speech."""

    def _run(self, x, w, bias, *, strides, pads, dilations, group, output_padding, **_):
        assert (x.ndim, dilations, group, output_padding) == (3, [1], 1, None)
        span = strides[0] * (x.shape[2] - 1) + 1
        y = np.zeros((len(x), w.shape[1], span + w.shape[2] - 1))
        for tap in range(w.shape[2]):
            y[..., tap : tap + span : strides[0]] += w[..., tap].T @ x
        return (y[..., pads[0] : y.shape[2] - pads[1]] + bias[:, None],)


def _widened(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _widen(tensor):
    if tensor.data_type == TensorProto.FLOAT:
        wide = _widened(numpy_helper.to_array(tensor))
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))


def run(path, feeds):
    """The outputs, in order."""
    model = models.load(path)
    for tensor in model.graph.initializer:
        _widen(tensor)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        _widen(attribute.t)
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE
    evaluator = ReferenceEvaluator(model, new_ops=[Erf, BatchNormalization, ConvTranspose])
    feeds = {name: _widened(array) for name, array in feeds.items()}
    tensors = evaluator.run(None, feeds, intermediate=True)
    narrow = [name for name, x in tensors.items() if name and x.dtype == np.float32]
    assert not narrow, f"{narrow[0]} was computed in float32"
    return [tensors[value.name] for value in model.graph.output]
