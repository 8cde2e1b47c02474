"""Small ONNX models and seeded data for them."""

import zlib

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

UNNAMED_SIZE = 3


def random(*shape, dtype=np.float32, seed=0):
    """Standard normal floats, integers from 0 to 9, or even odds of true."""
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(2 if np.dtype(dtype) == bool else 10, size=shape).astype(dtype)


def _initializer(name, value):
    array = np.asarray(value)
    if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
        array = array.astype(np.float32)
    return numpy_helper.from_array(array, name)


def build(text, initializers=None, opset=18):
    """A model from a graph in ONNX's text syntax, less the graph's name:

        build("(float[N,3] x) => (y) { y = MatMul(x, w) }", {"w": random(3, 2)})

    Python floats become float32 and ints int64. An output without a type gets the inferred one.
    """
    graph = onnx.parser.parse_graph(f"test {text}")
    graph.initializer.extend(_initializer(*item) for item in (initializers or {}).items())
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    # Before version 4, initializers had to be listed as inputs.
    model.ir_version = max(model.ir_version, 4)

    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output
    for output, typed in zip(model.graph.output, inferred, strict=True):
        if not output.type.WhichOneof("value"):
            output.CopyFrom(typed)
    return model


def load(model):
    """The ModelProto of a model that may be a path."""
    if isinstance(model, onnx.ModelProto):
        return model
    return onnx.load(model, load_external_data=False)


def inputs(model):
    """The inputs that must be fed: those without an initializer."""
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def declared_dtype(value):
    element = value.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(element) if element else None


def declared_shape(value):
    """A size or a symbol ("" if it has no name) for each axis; None if the rank is unknown."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in tensor.shape.dim
    ]


def random_feeds(model, seed=0, **sizes):
    """Data for every input. Symbols not given a size get 3, 5, 7..., so that mix-ups show."""
    feeds = {}
    for value in inputs(load(model)):
        shape = []
        for dim in declared_shape(value):
            if isinstance(dim, str):
                dim = sizes.setdefault(dim, 3 + 2 * len(sizes)) if dim else UNNAMED_SIZE
            shape.append(dim)
        own_seed = zlib.crc32(value.name.encode(), seed)
        feeds[value.name] = random(*shape, dtype=declared_dtype(value), seed=own_seed)
    return feeds


def complete_feeds(model, given, sizes):
    """The given feeds, and random ones for the other inputs that agree with them on symbols."""
    needed = inputs(model)
    if all(value.name in given for value in needed):
        return given
    sizes = dict(sizes)
    for value in needed:
        if value.name in given:
            axes = zip(declared_shape(value), np.shape(given[value.name]), strict=True)
            sizes |= {dim: size for dim, size in axes if isinstance(dim, str)}
    return random_feeds(model, **sizes) | given
