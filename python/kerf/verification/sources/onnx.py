"""An ONNX file as the source, with outputs of the kinds that a converted file has."""

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, helper

from kerf.errors import InvalidModelError


def parse(content: bytes, name: str) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(content)
    except Exception:
        model = ModelProto()
    if not model.graph.output:
        raise InvalidModelError(f"{name} is not an ONNX model")
    _unzip_maps(model.graph)
    _number_labels(model.graph)
    return model


def _unzip_maps(graph: GraphProto) -> None:
    """A converted file gives the tensor of scores where the source gives a list of maps."""
    for node in graph.node:
        if (node.domain, node.op_type) == ("ai.onnx.ml", "ZipMap"):
            node.domain, node.op_type = "", "Identity"
            del node.attribute[:]
    for value in graph.output:
        if value.type.sequence_type.elem_type.HasField("map_type"):
            value.ClearField("type")


def _number_labels(graph: GraphProto) -> None:
    """A converted file gives a string label's place in the model's list of them."""
    labels = [v for v in graph.output if v.type.tensor_type.elem_type == TensorProto.STRING]
    if not labels:
        return
    for value in labels:
        value.type.tensor_type.elem_type = TensorProto.INT64
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.STRING and len(tensor.dims) == 1:
            places = np.arange(len(tensor.string_data), dtype=np.int64)
            tensor.CopyFrom(onnx.numpy_helper.from_array(places, tensor.name))
    for node in graph.node:
        for entry in node.attribute:
            if entry.name == "classlabels_strings":
                name = "classlabels_int64s" if "Tree" in node.op_type else "classlabels_ints"
                entry.CopyFrom(helper.make_attribute(name, range(len(entry.strings))))
            elif (node.op_type, entry.name, entry.i) == ("Cast", "to", TensorProto.STRING):
                entry.i = TensorProto.INT64
