"""LiteRT's GPU delegate on OpenCL, as rules about a .tflite file. Nothing is run.

The rules come from the delegate's source at LiteRT f674577, under tflite/, and share nothing with
kerf. A model can go wrong at three stages, and each is a fault here:

    refused   IsSupported leaves the operator to the CPU (tools/versioning/gpu_compatibility.cc)
    fails     Parse or the choice of a kernel fails, and the whole delegate with it
              (delegates/gpu/common/model_builder.cc and selectors/operation_selector.cc)
    misread   it runs, but computes something else (delegates/gpu/common/tasks/)

If no operator is refused, the whole model is one partition. So it is if the CPU only does int32
arithmetic on the inputs first, which is therefore no fault. Operators that the delegate has but
kerf never writes have no rules, and so count as refused.
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .. import litert
from . import narrow_int64

FLAGS = ["--profile", "gpu"]
HAS_DYNAMIC_SHAPES = False
HAS_INT64 = False
MAX_ANGLE = 1e6
MAX_RANK = 4
narrow = narrow_int64
REFUSALS = {
    "Inputs and outputs must have from 1 to 4 axes": (
        "the (in|out)put .* no tensor above rank 4|has no cast above rank 4"
        r"|\[\] tensor must have from 1 to 4 axes"
    ),
    "other arithmetic on integers": (
        "computes only with floats|has no arg_(min|max)"
        r"|(int\d+|bool)\[.*\] tensor is neither float32 nor quantized"
    ),
    "Casts only among float32, int32 and bool": r"cannot turn \w+ into u?int8",
    "Mod, Atan, most scatters": "has no (mod|scatter_nd)",
    "integers that may reach 2048": "its integers may reach 2048",
    "constants that float16 cannot hold": "which float16 cannot hold",
    "a slice whose step is computed": "has no arithmetic on computed sizes",
    "empty tensors": "tensor has no elements",
    "an output that depends on no input": "it would compute from constants alone",
    "a grouped convolution whose filter is computed": "has groups, and its filter is not constant",
}

COMPARISONS = {"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}
SELECTS = {"SELECT", "SELECT_V2"}
PREPARATIONS = {"RESHAPE", "SLICE", "STRIDED_SLICE", "ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM"}
CODES = {"int8", "uint8"}
RULES = {}  # from an operator's name to its newest version and its rule


class Fault(Exception):
    pass


def need(condition, fault):
    if not condition:
        raise Fault(fault)


def rule(names, newest=math.inf):
    def register(function):
        RULES.update(dict.fromkeys(names.split(), (newest, function)))
        return function

    return register


class Graph:
    """The entry as the delegate sees it, with float16 constants in place of their DEQUANTIZEs."""

    def __init__(self, file):
        self.model = schema.Model.GetRootAs(file.content, 0)
        entry = file.operators[: self.model.Subgraphs(0).OperatorsLength()]
        self.outputs = {tensor.index for tensor in file.outputs}
        halves, self.operators = {}, []
        for op in entry:
            x = op.inputs[0] if op.name == "DEQUANTIZE" else None
            if x and x.is_constant and x.dtype == np.float16:
                halves[op.outputs[0].index] = x
            else:
                inputs = [x and halves.get(x.index, x) for x in op.inputs]
                self.operators.append(replace(op, inputs=inputs))
        self.writers = {y.index: op for op in self.operators for y in op.outputs}
        self.readers = defaultdict(list)
        for op in self.operators:
            for x in filter(None, op.inputs):
                self.readers[x.index].append(op)

    def value(self, tensor):
        need(tensor.is_constant, f"refused: {tensor.name} must be constant")
        buffer = self.model.Buffers(self.model.Subgraphs(0).Tensors(tensor.index).Buffer())
        return np.frombuffer(buffer.DataAsNumpy(), tensor.dtype).reshape(tensor.shape)

    def ints(self, tensor):
        need(tensor.dtype == np.int32, f"fails: {tensor.name} must be int32")
        return self.value(tensor).ravel().tolist()


def bhwc(tensor):
    """Lower ranks keep their first axis as the batch: they are B, BC and BWC."""
    need(1 <= len(tensor.shape) <= 4, f"fails: {tensor.name} has rank {len(tensor.shape)}")
    batch, *rest = tensor.shape
    return (batch, *[1] * (3 - len(rest)), *rest)


def runtime(op):
    return [x for x in op.inputs if x and not x.is_constant]


def only_runtime(op, *indices):
    wanted = [op.inputs[i] for i in indices]
    need(runtime(op) == wanted, f"refused: just the operands {indices} must be computed")


def as_floats(tensor):
    """A constant that is read as reals."""
    need(not tensor.is_packed and not tensor.block_size, "fails: it cannot read 4-bit weights")
    is_coded = tensor.dtype.name in CODES | {"int32"} and tensor.scales
    need(is_coded or tensor.dtype.name in ("float32", "float16"), f"fails: {tensor.dtype} constant")


def as_node(tensor):
    """A constant that becomes a tensor of the graph."""
    as_floats(tensor)
    need(len(tensor.shape) == 4, "fails: a constant operand must have rank 4")


def keeps_encoding(op, x):
    y = op.outputs[0]
    need((x.scales, x.zeros) == (y.scales, y.zeros), "misread: it moves reals, not codes")


# ---- Every operator ----


def check_tensors(op):
    reads, writes = {"float32"} | CODES, {"float32"} | CODES
    if op.name == "CAST":
        reads, writes = reads | {"bool", "int32"}, writes | {"bool", "int32"}
    reads |= {"bool"} if op.name in SELECTS else {"int32"} if op.name == "GATHER" else set()
    writes |= {"bool"} if op.name in COMPARISONS else set()
    for tensor in filter(None, op.inputs + op.outputs):
        need(len(tensor.shape) <= 4, f"refused: {tensor.name} has rank {len(tensor.shape)}")
        need(-1 not in tensor.shape, f"refused: {tensor.name} has a dynamic shape")
        need(0 not in tensor.shape, f"fails: {tensor.name} is empty")
    for tensors, allowed in (runtime(op), reads), (op.outputs, writes):
        for tensor in tensors:
            need(tensor.dtype.name in allowed, f"refused: {tensor.name} is {tensor.dtype}")
            need(tensor.dtype.name not in CODES or len(tensor.scales) == 1, "fails: no one scale")
            bhwc(tensor)
    if op.name not in ("ADD", "MUL", "CONCATENATION"):
        uses = Counter(x.index for x in runtime(op))
        need(max(uses.values(), default=0) <= 1, "fails: it reads one tensor twice")


def check_operator(graph, op):
    need(op.name in RULES, "refused: the delegate lacks this operator")
    newest, check = RULES[op.name]
    check_tensors(op)
    need(op.version <= newest, f"refused: version {op.version} is above {newest}")
    for y in op.outputs:
        is_used = graph.readers[y.index] or y.index in graph.outputs
        need(is_used, "fails: an unused result becomes an output without a buffer")
    check(graph, op)


# ---- Elementwise ----


@rule("HARD_SWISH TILE")
@rule("ABS COS ELU EXP LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH", 2)
@rule("RELU RELU6 RELU_N1_TO_1 AVERAGE_POOL_2D MAX_POOL_2D", 2)
@rule("RESIZE_NEAREST_NEIGHBOR", 3)
def unary(graph, op):
    only_runtime(op, 0)


@rule("FLOOR FLOOR_DIV FLOOR_MOD")
def opengl_only(graph, op):
    raise Fault("fails: it is parsed, but OpenCL has no kernel for it")


@rule("GELU", 2)
def gelu(graph, op):
    only_runtime(op, 0)
    need(not (op.options and op.options.approximate), "misread: `approximate` is ignored")


@rule("LEAKY_RELU", 2)
def leaky_relu(graph, op):
    only_runtime(op, 0)
    need(0 <= op.options.alpha <= 1, "misread: it is max(x, min(alpha x, 0))")


@rule("PRELU", 1)
def prelu(graph, op):
    only_runtime(op, 0)
    x, slope = op.inputs
    as_floats(slope)
    if slope.shape and math.prod(slope.shape[:-1]) == 1:
        need(slope.shape[-1] == bhwc(x)[3], "fails: there must be a slope for each channel")
    else:
        need(slope.shape in (bhwc(x)[1:], (1, *bhwc(x)[1:])), "fails: slopes must be HWC")


def constant_operand(constant, result):
    """Unlike a computed tensor, a constant is aligned from its last axis, and has no batch."""
    as_floats(constant)
    if math.prod(constant.shape) == 1:
        return
    read = (1,) * (4 - len(constant.shape)) + constant.shape
    need(read[0] == 1, "fails: a constant has a batch")
    aligned = (1,) * (len(result.shape) - len(constant.shape)) + constant.shape
    need(read == bhwc(replace(constant, shape=aligned)), "misread: a constant's axes are shifted")


@rule("DIV MAXIMUM MINIMUM POW SUB SQUARED_DIFFERENCE", 2)
@rule("MUL", 3)
def binary(graph, op):
    need(runtime(op), "fails: both operands are constant")
    for x in op.inputs:
        if x.is_constant:
            constant_operand(x, op.outputs[0])
        else:
            need(len(x.shape) == len(op.outputs[0].shape), "misread: the operands' ranks differ")


@rule("ADD", 2)
def add(graph, op):
    """Only the second operand is broadcast, after a swap that overlooks the batch."""
    binary(graph, op)
    first, *others = map(bhwc, runtime(op))
    if others and first[1] <= others[0][1] and first[2] <= others[0][2]:
        first = others[0] if first[3] == others[0][3] else first
    need(first == bhwc(op.outputs[0]), "misread: its first operand is not broadcast")


@rule(" ".join(COMPARISONS), 2)
def comparison(graph, op):
    binary(graph, op)
    readers = graph.readers[op.outputs[0].index]
    need(len(readers) == 1, "refused: it must have one reader")
    is_right = readers[0].name in SELECTS | {"CAST"} and readers[0].outputs[0].dtype == np.float32
    need(is_right, "refused: its reader must select or cast to floats")


@rule("CAST")
def cast(graph, op):
    only_runtime(op, 0)
    x, y = op.inputs[0], op.outputs[0]
    types = {x.dtype.name, y.dtype.name}
    need(types <= {"float32", "int32"} or types == {"float32", "bool"}, "refused: these types")
    if x.dtype == bool:
        is_chain = len(graph.readers[x.index]) == len(graph.readers[y.index]) == 1
        need(is_chain and x.index in graph.writers, "refused: it must be a link in a chain")


@rule(" ".join(SELECTS), 1)
def select(graph, op):
    condition, y = op.inputs[0], op.outputs[0]
    need(not condition.is_constant, "fails: the condition is constant")
    need(y.dtype == np.float32, "misread: it selects only floats")
    if math.prod(condition.shape) > 1:
        need(len(condition.shape) == len(y.shape), "misread: the condition's rank differs")
        channels = bhwc(y)[3]
        need(bhwc(condition)[3] == channels or channels > 4, "misread: the condition's channels")
    for x in op.inputs[1:]:
        need(x.shape in ((), (1,), y.shape), "refused: a branch is broadcast")
        need(x.is_constant or len(x.shape) != 2, "refused: a computed branch has rank 2")
        if x.is_constant:
            (as_node if math.prod(x.shape) > 1 else as_floats)(x)


@rule("QUANTIZE", 2)
def quantize(graph, op):
    only_runtime(op, 0)
    need(op.outputs[0].scales, "fails: its result has no scale")


@rule("DEQUANTIZE", 3)
def dequantize(graph, op):
    if op.inputs[0].is_constant:
        as_node(op.inputs[0])


# ---- Along axes ----


@rule("SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD")
def reduction(graph, op):
    only_runtime(op, 0)
    graph.ints(op.inputs[1])


@rule("MEAN")
def mean(graph, op):
    reduction(graph, op)
    x, rank = op.inputs[0], len(op.inputs[0].shape)
    axes = {axis % rank for axis in graph.ints(op.inputs[1])}
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    need(bhwc(replace(x, shape=kept)) == bhwc(op.outputs[0]), "misread: keep_dims is ignored")


@rule("SOFTMAX", 2)
def softmax(graph, op):
    only_runtime(op, 0)
    need(op.options.beta == 1, "refused: beta must be 1")
    need(bhwc(op.inputs[0])[3] == op.inputs[0].shape[-1], "misread: a vector has no channels")


@rule("CUMSUM", 1)
def cumsum(graph, op):
    only_runtime(op, 0)
    need(not op.options.exclusive and not op.options.reverse, "misread: its options are ignored")
    axis = graph.ints(op.inputs[1])[0]
    need(axis > 0 or (axis == 0 and len(op.inputs[0].shape) == 4), "misread: its axis is shifted")


# ---- Layers ----


def layer(op, data=0, bias=2):
    """Of two computed operands, the second is taken for the weights."""
    need(not op.inputs[data].is_constant, "fails: its data is constant")
    for x in filter(None, [op.inputs[1], *op.inputs[bias:]]):
        if x.is_constant:
            as_floats(x)
        else:
            need(x is op.inputs[1], "fails: its bias is computed")


@rule("CONV_2D", 6)
def conv(graph, op):
    layer(op)
    x, weights = op.inputs[:2]
    need(weights.is_constant or x.shape[3] == weights.shape[3], "fails: groups of computed weights")


@rule("DEPTHWISE_CONV_2D", 6)
def depthwise(graph, op):
    layer(op)
    x, weights, multiplier = *op.inputs[:2], op.options.depthMultiplier
    need(op.outputs[0].shape[3] == x.shape[3] * multiplier, "refused: its multiplier is wrong")
    need(weights.is_constant or multiplier == 1, "fails: it multiplies by computed weights")


@rule("TRANSPOSE_CONV", 3)
def transpose_conv(graph, op):
    layer(op, data=2, bias=3)
    graph.ints(op.inputs[0])
    options = op.options
    need(not options.fusedActivationFunction, "misread: its activation is ignored")
    for axis, stride in (1, options.strideH), (2, options.strideW):
        size, taps = op.inputs[2].shape[axis], op.inputs[1].shape[axis]
        cut = max((size - 1) * stride + taps - op.outputs[0].shape[axis], 0)
        assumed = max(taps - (size - 1) % stride - 1, 0)  # as if it were a plain convolution
        is_right = options.padding == schema.Padding.VALID or cut // 2 == assumed // 2
        need(is_right, "misread: SAME padding is worked out from its input")


@rule("FULLY_CONNECTED", 9)
def fully_connected(graph, op):
    layer(op)
    need(not op.options.weightsFormat, "refused: its weights are shuffled")
    x, (outputs, inputs) = bhwc(op.inputs[0]), op.inputs[1].shape
    need(x[3] == inputs, "fails: its input's channels are not its weights' width")
    is_right = not op.inputs[1].is_constant or bhwc(op.outputs[0]) == (*x[:3], outputs)
    need(is_right, "misread: its result is not reshaped")


@rule("BATCH_MATMUL")
def batch_matmul(graph, op):
    x, y = op.inputs
    need(not op.options.adjX and not op.options.adjY, "misread: adj_x and adj_y are ignored")
    need(not x.is_constant, "fails: its left operand is constant")
    if y.is_constant:
        as_floats(y)
        need(len(y.shape) == 2, "fails: a constant operand must be a matrix")
    else:
        need(len(x.shape) > 2 and len(y.shape) > 2, "misread: a matrix's rows are taken as a batch")
        need(bhwc(x)[:2] == bhwc(y)[:2], "misread: batches are not broadcast")


@rule("RESIZE_BILINEAR", 3)
def resize_bilinear(graph, op):
    only_runtime(op, 0)
    need(not (op.options.alignCorners and op.options.halfPixelCenters), "refused: both grids")


# ---- Moves ----


@rule("RESHAPE", 1)
def reshape(graph, op):
    only_runtime(op, 0)
    keeps_encoding(op, op.inputs[0])


@rule("TRANSPOSE", 4)
def transpose(graph, op):
    only_runtime(op, 0)
    need(len(graph.ints(op.inputs[1])) > 1, "fails: it has one axis")


@rule("CONCATENATION", 2)
def concatenation(graph, op):
    for x in op.inputs:
        if x.is_constant:
            as_node(x)


@rule("SLICE", 2)
def plain_slice(graph, op):
    only_runtime(op, 0)
    need(len(op.inputs[0].shape) >= 3, "refused: it must have rank 3 or 4")
    graph.ints(op.inputs[1])
    graph.ints(op.inputs[2])


@rule("STRIDED_SLICE", 4)
def strided_slice(graph, op):
    plain_slice(graph, op)
    options, x = op.options, op.inputs[0]
    masks = options.ellipsisMask | options.newAxisMask | options.shrinkAxisMask
    need(not masks, "refused: it has an ellipsis, new-axis or shrink mask")
    need(len(x.shape) == 4 or x.shape[0] == 1, "misread: three axes are taken for HWC")
    bounds = zip(*map(graph.ints, op.inputs[1:]), x.shape, op.outputs[0].shape, strict=True)
    for axis, (start, end, step, size, taken) in enumerate(bounds):
        need(step > 0, "fails: it steps backwards")
        start = 0 if options.beginMask >> axis & 1 else start + size * (start < 0)
        end = size if options.endMask >> axis & 1 else end + size * (end < 0)
        need((end - start + step - 1) // step == taken, "fails: its bounds are not clamped")


@rule("PAD PADV2", 2)
def pad(graph, op):
    only_runtime(op, 0)
    rank = len(graph.ints(op.inputs[1])) // 2
    need(rank >= 3, "refused: it must have rank 3 or 4")
    need(rank == 4, "misread: at rank 3 it also pads the batch")
    if op.name == "PADV2":
        need(op.inputs[2].dtype == np.float32, "misread: its fill is read as float32")
        fill = graph.value(op.inputs[2]).item()
        need(math.isfinite(fill), "fails: its fill is printed into the kernel")
        need(np.float32(f"{fill:f}") == fill, "misread: its fill is cut to six decimals")


@rule("GATHER", 1)
def gather(graph, op):
    x, indices = op.inputs
    need(len(indices.shape) == 1 and indices.dtype == np.int32, "refused: needs an int32 vector")
    need(not x.is_constant, "fails: its table is constant")
    need(x.dtype != np.int32, "refused: its table is int32")
    rank = len(x.shape)
    need(rank < 3 or op.options.axis % rank != rank - 2, "fails: the kernel for W is malformed")


def faults(file):
    """A line for each operator that stands between the file and the GPU."""
    graph, found = Graph(file), []
    prepared = {x.index for x in file.inputs if x.dtype == np.int32}
    for op in graph.operators:
        is_early = all(x.index in prepared for x in runtime(op)) and op.name in PREPARATIONS
        if is_early and op.outputs[0].index not in graph.outputs and runtime(op):
            prepared.add(op.outputs[0].index)
            continue
        try:
            check_operator(graph, op)
        except Fault as fault:
            found.append(f"{op.name} ({op.outputs[0].name}) {fault}")
    for y in file.outputs:
        if y.index not in graph.writers:
            found.append(f"output {y.name} fails: no delegated operator writes it")
    return found


def run(file, feeds, runner):
    """On a CPU."""
    return litert.run(
        file, {x.name: np.asarray(feeds[x.name], x.dtype) for x in file.inputs}, runner
    )


def assert_accepted(file):
    found = faults(file)
    assert not found, "\n".join(found)
