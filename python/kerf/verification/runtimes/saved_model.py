"""TensorFlow, on a SavedModel's signature or on a frozen graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kerf.verification.runtimes import Port, Runtime, dynamic_if_negative
from kerf.verification.settings import Array

VERSION = f"TensorFlow {tf.__version__}"


def _port(name: str, tensor: Any) -> Port:
    shape = None if tensor.shape.rank is None else dynamic_if_negative(tensor.shape.as_list())
    return Port(name, np.dtype(tensor.dtype.as_numpy_dtype), shape)


class SavedModel(Runtime):
    version = VERSION

    def __init__(self, folder: Path) -> None:
        self.loaded = tf.saved_model.load(str(folder))  # it owns the signature's variables
        signatures = self.loaded.signatures
        self._function = signatures.get("serving_default") or next(iter(signatures.values()))
        self._keywords = self._function.structured_input_signature[1]
        self.inputs = [_port(spec.name or key, spec) for key, spec in self._keywords.items()]
        self.outputs = [_port(*item) for item in self._function.structured_outputs.items()]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        results = self._function(**dict(zip(self._keywords, map(tf.constant, arrays), strict=True)))
        return [np.asarray(results[port.name]) for port in self.outputs]


class FrozenGraph(Runtime):
    """Its inputs are the placeholders, and its outputs what nothing reads."""

    version = VERSION

    def __init__(self, path: Path) -> None:
        definition = tf.compat.v1.GraphDef.FromString(path.read_bytes())
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
        ops = [op for op in whole.graph.get_operations() if op.outputs]
        inputs = [op.outputs[0] for op in ops if op.type == "Placeholder"]
        ends = [op for op in ops if op.type not in ("Placeholder", "Const")]
        outputs = [op.outputs[0] for op in ends if not any(x.consumers() for x in op.outputs)]
        self._function = whole.prune(inputs, outputs)
        self.inputs = [_port(_source_name(tensor.op), tensor) for tensor in inputs]
        self.outputs = [_port(_source_name(tensor.op), tensor) for tensor in outputs]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return [np.asarray(result) for result in self._function(*map(tf.constant, arrays))]


def _source_name(op: Any) -> str:
    attributes = op.node_def.attr
    key = "_user_specified_name"
    return str(attributes[key].s.decode(errors="replace") if key in attributes else op.name)


def load(path: Path) -> Runtime:
    if path.is_dir() or path.name == "saved_model.pb":
        return SavedModel(path if path.is_dir() else path.parent)
    return FrozenGraph(path)
