"""The node tests of the onnx package: which of them apply, and the two ways of feeding them."""

import functools
import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from .kerf import ROOT

MODES = {
    "constant": "all inputs but the first are made constant",
    "shipped": "exactly as shipped",
}


def _types(names):
    return {TensorProto.DataType.Value(name) for name in names.split()}


COUNTED_TYPES = _types("FLOAT INT8 INT16 INT32 INT64 UINT8 BOOL")
TYPES = COUNTED_TYPES | _types("FLOAT16 BFLOAT16 DOUBLE UINT16 UINT32 UINT64")

RANDOM = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
TEXT = "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"
LEFT_OUT = {*RANDOM.split(), *TEXT.split(), "DequantizePacked", "ImageDecoder"}


@dataclass(frozen=True)
class Case:
    name: str
    content: bytes  # the model
    feeds: dict
    expected: list
    rtol: float
    atol: float
    counted: bool  # toward the floors

    def posed(self, mode):
        """The model and its feeds in one of the MODES."""
        model = onnx.load_from_string(self.content)
        if mode == "shipped":
            return model, self.feeds
        feeds = list(self.feeds.items())
        model.graph.initializer.extend(
            numpy_helper.from_array(value, name) for name, value in feeds[1:]
        )
        del model.graph.input[1:]
        model.ir_version = max(model.ir_version, 4)  # before it, initializers had to be inputs
        return model, dict(feeds[:1])


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _interface_types(graph):
    """What is not a tensor has the type UNDEFINED."""
    return {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}


def _applies(test):
    graph = test.model.graph
    return (
        _interface_types(graph) <= TYPES
        and not any(node.domain or node.op_type in LEFT_OUT for node in _nodes(graph))
        and not test.name.startswith("test_training_")
    )


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _name(test):
    return test.name.removeprefix("test_")


def _fields(test):
    [(inputs, outputs)] = test.data_sets
    graph = test.model.graph
    return {
        "name": _name(test),
        "content": test.model.SerializeToString(),
        "feeds": {v.name: _array(value) for v, value in zip(graph.input, inputs, strict=True)},
        "expected": [_array(value) for value in outputs],
        "rtol": test.rtol,
        "atol": test.atol,
        "counted": _interface_types(graph) <= COUNTED_TYPES,
    }


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):  # the generators overflow on purpose
        tests = load_model_tests(kind="node")
    return {
        "cases": [_fields(test) for test in tests if _applies(test)],
        "models": {_name(test): test.model.SerializeToString() for test in tests},
    }


@functools.cache
def _generated():
    """The tests are slow to generate, so they are kept until this file changes."""
    cache = ROOT / "build" / f"node-cases-{onnx.__version__}.pickle"
    if not cache.exists() or cache.stat().st_mtime < Path(__file__).stat().st_mtime:
        cache.parent.mkdir(exist_ok=True)
        draft = cache.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(_generate()))
        draft.replace(cache)
    return pickle.loads(cache.read_bytes())


@functools.cache
def cases():
    """Those that apply, by name and in order."""
    found = {fields["name"]: Case(**fields) for fields in _generated()["cases"]}
    return dict(sorted(found.items()))


def shipped_models():
    """The bytes of every node test's model, whether it applies or not, by name."""
    return _generated()["models"]
