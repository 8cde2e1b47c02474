"""TensorFlow, running a SavedModel through its signature."""

import os
from collections import Counter

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerf.verification.runtimes.saved_model import SavedModel

from . import Port, write

RUNNERS = ("signature",)
HAS_DYNAMIC_SHAPES = True


def _ports(meta_graph, collection, tensors):
    names = [name.decode() for name in meta_graph.collection_def[collection].bytes_list.value]
    assert set(names) == set(tensors)
    return [
        Port(
            name,
            np.dtype(tf.as_dtype(tensors[name].dtype).as_numpy_dtype),
            tuple(dim.size for dim in tensors[name].tensor_shape.dim),
        )
        for name in names
    ]


def read_meta_graph(path):
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    return saved.meta_graphs[0]


class File:
    def __init__(self, path, folder=None):
        self.path, self.folder = path, folder
        meta_graph = read_meta_graph(path)
        signature = meta_graph.signature_def["serving_default"]
        self.inputs = _ports(meta_graph, "input_names", signature.inputs)
        self.outputs = _ports(meta_graph, "output_names", signature.outputs)
        functions = meta_graph.graph_def.library.function
        self.ops = Counter(node.op for function in functions for node in function.node_def)
        self.runtime = SavedModel(path)
        self.loaded = self.runtime.loaded


def convert(model, *flags):
    return File(*write(model, "saved_model", *flags))


def run(file, feeds, runner="signature"):
    """TensorFlow puts a signature's inputs and outputs in an order of its own."""
    runtime = file.runtime
    results = runtime.run([feeds[port.name] for port in runtime.inputs])
    outputs = {port.name: array for port, array in zip(runtime.outputs, results, strict=True)}
    return [outputs[port.name] for port in file.outputs]


def to_litert(file):
    """The bytes that TensorFlow's own converter makes, with builtin operators only."""
    return tf.lite.TFLiteConverter.from_saved_model(str(file.path)).convert()
