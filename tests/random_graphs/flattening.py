"""Hides a graph's high ranks inside it, so that a device of low rank must still compute them."""

import numpy as np
from onnx import helper, numpy_helper

from support import models


def _flatten_input(graph, value, feeds):
    shape, inner = models.declared_shape(value), value.name
    value.name += "_flat"
    del value.type.tensor_type.shape.dim[:]
    value.type.tensor_type.shape.dim.add().dim_value = int(np.prod(shape))
    graph.initializer.append(numpy_helper.from_array(np.int64(shape), f"{inner}_shape"))
    graph.node.insert(0, helper.make_node("Reshape", [value.name, f"{inner}_shape"], [inner]))
    for run in feeds:
        run[value.name] = run.pop(inner).ravel()


def _flatten_output(graph, value):
    inner = value.name
    value.name += "_flattened"
    value.type.tensor_type.ClearField("shape")
    graph.node.append(helper.make_node("Flatten", [inner], [value.name]))


def flatten_interface(model, feeds, expected, max_rank, flags):
    """Edits the model and the feeds. `expected` has the outputs of one run."""
    for value in models.inputs(model):
        shape = models.declared_shape(value)
        is_plain = all(isinstance(size, int) and size for size in shape)
        if len(shape) > max_rank and is_plain and value.name not in " ".join(flags):
            _flatten_input(model.graph, value, feeds)
    for value, array in zip(model.graph.output, expected, strict=True):
        if np.ndim(array) > max_rank and value.name not in " ".join(flags):
            _flatten_output(model.graph, value)
