"""A graph under construction, whose values ONNX Runtime computes as it grows.

So no shape rule is written here, and a step that the oracle refuses is simply taken back. A graph
has one or more runs; a size is an int if all runs agree on it, and else a tuple with one for each.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support import oracle

from . import conditioning

# Ops whose floats are the same, bit for bit, in every runtime.
EXACT_OPS = {
    *("Abs", "Cast", "Ceil", "Clip", "Concat", "DepthToSpace", "Expand", "Flatten", "Floor"),
    *("Gather", "Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin"),
    *("Relu", "Reshape", "Round", "Sign", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"),
    *("TopK", "Transpose", "Unsqueeze", "Where"),
}
MOST_ELEMENTS = 3000
MOST_AXES = 7


class Unfit(Exception):
    """The step does not suit its operand."""


def require(condition):
    if not condition:
        raise Unfit


def is_static(*sizes):
    return all(isinstance(size, int) for size in sizes)


def least(size):
    return size if is_static(size) else min(size)


def at(size, run):
    return size[run] if isinstance(size, tuple) else size


def _copies_a_size_by_chance(value):
    """To ONNX, a computed size that turns out 0 says "copy this axis". To kerf it is a size."""
    if value.node.op_type != "Reshape" or not value.operands[1].node:
        return False
    pairs = zip(value.operands[1].runs, value.runs, strict=True)
    return any(np.array(y.shape)[sizes == 0].any() for sizes, y in pairs)


class Value:
    def __init__(self, graph, node=None, operands=(), runs=None):
        self.graph, self.node, self.operands = graph, node, operands
        self.name = f"v{len(graph.values)}"
        self.computed = self.disturbed = runs
        self.constant = False
        self.steers = False  # it holds scales or the like, not data
        self.operand_magnitudes = None
        graph.values.append(self)

    @property
    def runs(self):
        if self.computed is None:
            self.graph.compute()
        return self.computed

    @property
    def shape(self):
        axes = zip(*(array.shape for array in self.runs), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else sizes for sizes in axes]

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def dtype(self):
        return self.runs[0].dtype

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def is_empty(self):
        return any(array.size == 0 for array in self.runs)

    @property
    def is_exact(self):
        if not self.node or not self.is_float:
            return True
        return self.node.op_type in EXACT_OPS and all(x.is_exact for x in self.operands)

    @property
    def is_bounded(self):
        return all(map(conditioning.is_bounded, self.runs))

    def is_usable(self):
        for array in self.runs:
            if array.ndim != self.rank or array.size > MOST_ELEMENTS:
                return False
            if self.is_float and np.isnan(array).any():
                return False
        return (self.is_float or self.is_bounded) and (
            self.is_exact
            or all(map(conditioning.is_stable, self.runs, self.disturbed, self.operand_magnitudes))
        )

    def declare(self, shape=None):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


class Graph:
    def __init__(self, opset, run_count, generator):
        self.opset, self.run_count, self.generator = opset, run_count, generator
        self.values = []

    def constant(self, array):
        """Python floats become float32, and ints int64."""
        from_python = not isinstance(array, np.ndarray | np.generic)
        array = np.asarray(array)
        if from_python and array.dtype == np.float64:
            array = array.astype(np.float32)
        value = Value(self, runs=[array] * self.run_count)
        value.constant = True
        return value

    def input(self, runs, steers=False):
        value = Value(self, runs=[np.asarray(array) for array in runs])
        value.steers = steers
        return value

    def ops(self, count, op, *operands, **attributes):
        """A node with `count` results. An operand is a Value, a constant, or None if left out."""
        operands = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        while operands[-1] is None:
            operands.pop()
        node = helper.make_node(op, [x.name if x else "" for x in operands], [], **attributes)
        results = [Value(self, node, [x for x in operands if x]) for _ in range(count)]
        node.output.extend(value.name for value in results)
        return results

    def op(self, op, *operands, **attributes):
        return self.ops(1, op, *operands, **attributes)[0]

    def model(self, values, inputs, outputs):
        """The model of the nodes and constants among `values`."""
        nodes = {id(value.node): value.node for value in values if value.node}
        constants = [numpy_helper.from_array(x.runs[0], x.name) for x in values if x.constant]
        graph = helper.make_graph(nodes.values(), "random", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def compute(self):
        """Runs the nodes that have been added since the last time."""
        new = [value for value in self.values if value.computed is None]
        known = dict.fromkeys(x for value in new for x in value.operands if x.computed is not None)
        fed = [x for x in known if not x.constant]
        model = self.model(
            [x for x in known if x.constant] + new,
            [x.declare() for x in fed],
            [onnx.ValueInfoProto(name=value.name) for value in new],
        )
        try:
            session = oracle.session(model)
            runs = [
                session.run(None, {x.name: x.runs[run] for x in fed})
                for run in range(self.run_count)
            ]
        except Exception as refusal:
            raise Unfit from refusal
        require(all(array.ndim <= MOST_AXES for array in runs[0]))
        for value, arrays in zip(new, zip(*runs, strict=True), strict=True):
            value.computed = value.disturbed = arrays
        require(not any(map(_copies_a_size_by_chance, new)))
        if not all(value.is_exact for value in new):
            self._disturb(session, fed, new)

    def _disturb(self, session, fed, new):
        data = [x for x in fed if x.is_float and not x.steers]
        runs, magnitudes = [], []
        for run in range(self.run_count):
            feeds = {x.name: x.runs[run] for x in fed}
            feeds |= {x.name: conditioning.disturb(x.disturbed[run], self.generator) for x in data}
            runs.append(session.run(None, feeds))
            magnitudes.append(max((conditioning.magnitude(x.runs[run]) for x in data), default=0))
        for value, arrays in zip(new, zip(*runs, strict=True), strict=True):
            value.operand_magnitudes = magnitudes
            if not value.is_exact:
                value.disturbed = arrays
