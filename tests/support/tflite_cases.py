"""A small model for each operator of LiteRT that kerf reads, and for each of its forms.

Each case is a function that returns a Graph. Those in STATEFUL have variables.
"""

import io
import struct
import zipfile
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from .tflite_builder import Fed, Graph, Tensor, Type, Weight, single, table

CASES, STATEFUL = {}, {}
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4

_random = np.random.default_rng(0)


def reals(*shape, low=-2.0, high=2.0):
    return _random.uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=10, dtype=np.int32):
    return _random.integers(low, high, shape).astype(dtype)


def codes(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return ints(*shape, low=limits.min + 1, high=limits.max, dtype=dtype)


def x(*shape, **bounds):
    return Fed(reals(*shape, **bounds))


def flags(*shape):
    return Fed(ints(*shape) > 0)


def _add(cases, name, build):
    number = sum(key.partition("-")[0] == name for key in cases)
    cases[f"{name}-{number}"] = build


def case(name, *operands, kind=None, out=None, cases=CASES, **fields):
    """`kind` is that of the options, less "Options"."""
    options = table(f"{kind}Options", **fields) if isinstance(kind, str) else kind
    _add(cases, name, partial(single, name, *operands, options=options, out=out))


def model(name, *arguments, cases=CASES):
    """For a function that builds a whole model, once with each argument."""

    def register(build):
        for argument in arguments or [()]:
            _add(cases, name, partial(build, *argument))
        return build

    return register


# ---- Elementwise ----

for name in ("ABS", "CEIL", "COS", "EXP", "FLOOR", "NEG", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE"):
    case(name, x(3, 8))
for name in ("ELU", "HARD_SWISH", "LOGISTIC", "LOG_SOFTMAX", "TANH"):
    case(name, x(3, 8, low=-8, high=8))
for name in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
    case(name, x(3, 8, low=-8, high=8))
for name in ("LOG", "RSQRT", "SQRT"):
    case(name, x(3, 4, low=0.1))
case("ROUND", Fed(np.arange(-3, 3, 0.25, np.float32)))
case("GELU", x(9), kind="Gelu")
case("GELU", x(9, low=1.5, high=2.8), kind="Gelu", approximate=True)
case("LEAKY_RELU", x(9), kind="LeakyRelu", alpha=1.5)
case("PRELU", x(1, 3, 3, 4), reals(1, 1, 4))
for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"):
    case(name, x(3, 1, 4), x(2, 1))
for name in (
    "ATAN2",
    "STABLEHLO_ADD",
    "STABLEHLO_MAXIMUM",
    "STABLEHLO_MINIMUM",
    "STABLEHLO_MULTIPLY",
):
    case(name, x(3, 4), x(3, 4))
for name, activation in {"ADD": RELU, "SUB": RELU6, "MUL": RELU_N1_TO_1, "DIV": RELU6}.items():
    case(name, x(4, 5, high=9), x(5), kind=name.title(), fusedActivationFunction=activation)
for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
    case(name, Fed(ints(9, 1)), Fed([-4, -3, -1, 2, 3]))
case("POW", x(2, 3, low=0.1), x(3))
case("ADD_N", x(2, 3), x(2, 3), x(2, 3))
for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    case(name, Fed([[1], [2], [3]]), Fed([1, 2, 3]), out=bool)
for name in ("LOGICAL_AND", "LOGICAL_OR", "STABLEHLO_AND"):
    case(name, flags(4, 4), flags(4, 4))
case("LOGICAL_NOT", flags(6))
case("BITWISE_XOR", Fed(ints(3, 4)), Fed(ints(4)))
case("RIGHT_SHIFT", Fed(ints(5, 1, low=-999, high=999)), Fed([0, 1, 3, 31]))
case("STABLEHLO_SHIFT_LEFT", Fed([1, -3, 77, 5]), Fed([0, 4, 9, 30]))
case("SELECT", Fed([True, False, True]), x(3, 3), x(3, 3), out=np.float32)
case("SELECT_V2", Fed([True, False, True]), x(3, 3), x(3, 1), out=np.float32)
case(
    "BUCKETIZE",
    Fed([-5.0, 0.0, 0.5, 1.0, 7.0]),
    kind="Bucketize",
    boundaries=[0, 1, 2],
    out=np.int32,
)
case("CAST", x(9, low=-9, high=9), out=np.int32)
case("CAST", Fed(ints(9)), out=bool)
case("BITCAST", x(3), out=np.int32)
case("BITCAST", Fed(np.int64([-(2**40) - 3, 2**62 + 5])), out=np.int16)
case("BITCAST", Fed(codes(3, 4)), out=np.int32)
case("FAKE_QUANT", x(40), kind="FakeQuant", min=-1.1, max=1.4, numBits=4)

# ---- Layers ----

for padding, strides, dilation in [(SAME, (2, 3), 1), (VALID, (1, 2), 1), (SAME, (1, 1), 2)]:
    window = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    dilated = window | {"dilationHFactor": dilation, "fusedActivationFunction": RELU6}
    image = Fed(reals(2, 8, 7, 4), dynamic=(0, 1) if padding == SAME else ())
    case("CONV_2D", image, reals(6, 3, 2, 4), reals(6), kind="Conv2D", **dilated)
    case(
        "DEPTHWISE_CONV_2D",
        image,
        reals(1, 3, 2, 8),
        reals(8),
        kind="DepthwiseConv2D",
        depthMultiplier=2,
        **dilated,
    )
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        case(name, image, kind="Pool2D", filterHeight=3, filterWidth=2 + dilation, **window)
    case(
        "CONV_3D",
        x(1, 5, 6, 7, 2),
        reals(2, 3, 2, 2, 3),
        reals(3),
        kind="Conv3D",
        strideD=2,
        **dilated,
    )
case("CONV_2D", x(1, 4, 4, 4), reals(6, 2, 2, 2), reals(6), kind="Conv2D", strideH=1, strideW=1)
for padding, shape in [(SAME, [1, 6, 12, 2]), (SAME, [1, 5, 10, 2]), (VALID, [1, 8, 13, 2])]:
    case(
        "TRANSPOSE_CONV",
        shape,
        reals(2, 3, 4, 5),
        x(1, 3, 4, 5),
        reals(2),
        out=np.float32,
        kind="TransposeConv",
        padding=padding,
        strideH=2,
        strideW=3,
        fusedActivationFunction=RELU,
    )
case(
    "CONV_3D_TRANSPOSE",
    [1, 4, 3, 9, 2],
    reals(3, 2, 4, 2, 3),
    x(1, 2, 3, 3, 3),
    reals(2),
    out=np.float32,
    kind="Conv3D",
    strideD=2,
    strideH=1,
    strideW=3,
)
case("FULLY_CONNECTED", x(2, 3, 4), reals(5, 6), None, kind="FullyConnected")
case("FULLY_CONNECTED", x(2, 3, 4), reals(5, 4), reals(5), kind="FullyConnected")
case(
    "FULLY_CONNECTED",
    x(2, 3, 4),
    x(5, 4),
    reals(5),
    kind="FullyConnected",
    keepNumDims=True,
    fusedActivationFunction=RELU,
)
case("BATCH_MATMUL", x(2, 1, 4, 3), x(3, 4, 5), kind="BatchMatMul", adjX=True)
case("BATCH_MATMUL", x(2, 3, 4), reals(5, 4), kind="BatchMatMul", adjY=True)


def transposed_with_bias(size=3):
    """Only XNNPACK runs it."""
    out, options = Type(shape=(1, 8, 6, 2)), struct.pack("3i", 1, 2, 2)
    operands = x(1, 4, 3, 5), reals(2, size, size, 5), reals(2)
    return single("Convolution2DTransposeBias", *operands, options=options, out=out)


# ---- Along axes ----

for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
    case(name, x(2, 3, 4), [0, -1, 2], kind="Reducer", keepDims=name == "SUM")
case("MEAN", Fed(ints(6, 4)), 1, kind="Reducer")
for name in ("REDUCE_ALL", "REDUCE_ANY"):
    case(name, flags(8, 2), [1], kind="Reducer")
case("ARG_MAX", Fed(ints(4, 9, high=-6)), [1], kind="ArgMax", outputType=4, out=np.int64)
case("ARG_MIN", x(4, 5), -2, kind="ArgMin", outputType=2, out=np.int32)
case("CUMSUM", x(3, 4), -1, kind="Cumsum", exclusive=True)
case("CUMSUM", x(3, 4), 0, kind="Cumsum", reverse=True)
case("SOFTMAX", x(2, 5), kind="Softmax", beta=0.3)
case("L2_NORMALIZATION", Fed([[3.0, 4.0], [0.0, 0.0], [3e-7, 4e-7]]), kind="L2Norm")
case(
    "LOCAL_RESPONSE_NORMALIZATION",
    x(1, 2, 2, 7),
    kind="LocalResponseNormalization",
    radius=2,
    bias=1.5,
    alpha=0.3,
    beta=0.6,
)
case("TOPK_V2", Fed(ints(3, 9, high=0)), 4, out=[np.int32, np.int32])
case("UNIQUE", Fed([4, 1, 4, 7, 1, 0]), kind="Unique", out=[np.int32, np.int32])

# ---- Rearranging ----

case("RESHAPE", Fed(reals(2, 3, 4), dynamic=(0,)), [-1, 6])
case("RESHAPE", x(2, 3, 4), Fed([4, -1, 2]))
case("RESHAPE", x(2, 6), kind="Reshape", newShape=[3, -1])
case("RESHAPE", x(1, 1), kind="Reshape", newShape=[0])
case("SQUEEZE", x(1, 3, 1, 2), kind="Squeeze")
case("SQUEEZE", x(1, 3, 1, 2), kind="Squeeze", squeezeDims=[-2])
case("EXPAND_DIMS", x(3, 2), -1)
case("TRANSPOSE", x(2, 3, 4), [-1, 0, 1])
case("REVERSE_V2", x(2, 3, 4), [1, 2])
case("REVERSE_SEQUENCE", x(2, 4, 3), Fed([4, 1, 3]), kind="ReverseSequence", seqDim=1, batchDim=2)
case("REVERSE_SEQUENCE", x(3, 2, 4), Fed([4, 1, 3]), kind="ReverseSequence", seqDim=2, batchDim=0)
case("BROADCAST_TO", x(3, 1), [2, 3, 4])
case("BROADCAST_ARGS", [2, 1, 4], [3, 1])
case("TILE", x(2, 3), Fed([2, 3]))
case("SHAPE", Fed(reals(2, 3), dynamic=(1,)), kind="Shape", outType=4, out=np.int64)
case("RANK", x(2, 3), out=np.int32)
case("SLICE", x(4, 5), [1, 2], [-1, 2])
case("SLICE", x(4, 5), Fed([1, 2]), Fed([2, -1]))
for start, end, step, masks in [
    ([1, -1, -9], [9, 0, 3], [2, -2, 1], {}),
    ([0, -9], [3, -20], [1, -1], {}),
    ([1, 1, 1], [2, 2, 2], [-1, 1, -2], {"beginMask": 5, "endMask": 6}),
    (
        [-1, 0, 0, 1],
        [0, 0, 0, 4],
        [1] * 4,
        {"shrinkAxisMask": 1, "ellipsisMask": 2, "newAxisMask": 4},
    ),
    ([1, 2, 0], [2, 3, 4], [1, 1, 1], {"offset": True}),
]:
    case("STRIDED_SLICE", x(4, 5, 6), start, end, step, kind="StridedSlice", **masks)
case("STRIDED_SLICE", x(4, 5), Fed([3, 1]), Fed([0, 9]), Fed([-2, 1]), kind="StridedSlice")
case("DYNAMIC_UPDATE_SLICE", x(3, 5, 4), x(1, 2, 4), Fed([1, 4, -2]))
case("CONCATENATION", x(2, 3), x(2, 1), reals(2, 2), kind="Concatenation", axis=-1)
case("PACK", x(2, 3), x(2, 3), kind="Pack", valuesCount=2, axis=-1)
case("UNPACK", x(2, 3), kind="Unpack", num=3, axis=1, out=[np.float32] * 3)
case("SPLIT", -1, x(2, 6), kind="Split", numSplits=3, out=[np.float32] * 3)
case("SPLIT_V", x(7, 2), [2, -1, 1], 0, kind="SplitV", numSplits=3, out=[np.float32] * 3)
case("PAD", x(2, 3), Fed([[1, 0], [2, 3]]))
case("PADV2", x(2, 3), np.int64([[1, 0], [2, 3]]), 2.5)
for mode in (0, 1):
    case("MIRROR_PAD", x(3, 4), [[2, 0], [1, 3]], kind="MirrorPad", mode=mode)

# ---- Images ----

for corners, centres in [(False, False), (True, False), (False, True)]:
    grid = {"alignCorners": corners, "halfPixelCenters": centres}
    case("RESIZE_BILINEAR", x(1, 4, 7, 2), [9, 3], kind="ResizeBilinear", **grid)
    # At 14 to 46, and at 26 to 22, the kernel's rounded ratio decides a tie.
    for image, size in [(x(1, 14, 26, 1), [46, 22]), (x(1, 3, 4, 2), Fed([7, 3]))]:
        case("RESIZE_NEAREST_NEIGHBOR", image, size, kind="ResizeNearestNeighbor", **grid)
case("DEPTH_TO_SPACE", x(1, 2, 3, 8), kind="DepthToSpace", blockSize=2)
case("SPACE_TO_DEPTH", x(1, 4, 6, 2), kind="SpaceToDepth", blockSize=2)
case("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), [2, 3], [[1, 0], [0, 2]])
case("BATCH_TO_SPACE_ND", x(12, 2, 2, 2), [2, 3], [[1, 0], [0, 2]])

# ---- Indexing and generating ----

case("GATHER", x(3, 4, 2), Fed([[3, 0]]), kind="Gather", axis=-2)
case("GATHER", x(2, 3, 4, 2), Fed(ints(2, 5, 2, low=0, high=4)), kind="Gather", axis=2, batchDims=1)
for order in ([0, 3, 1, 4, 2, 5], [0, 3, 1, 4, 5, 2]):
    case("GATHER", x(2, 6, 2), order, kind="Gather", axis=1)
case("GATHER_ND", x(3, 4, 2), Fed(np.int64([[2, 3], [0, 1]])))
case("EMBEDDING_LOOKUP", Fed([2, 0, 2]), reals(3, 4), out=np.float32)
case("EMBEDDING_LOOKUP", Fed([2, 0]), Weight(codes(3, 4), [0.1, 0.2, 0.3]), out=np.float32)
case("WHERE", Fed(ints(3, 4, low=0, high=2)), out=np.int64)
case("SCATTER_ND", Fed([[1], [3], [1]]), x(3, 2), [4, 2], out=np.float32)
case("SPARSE_TO_DENSE", Fed([[0, 1], [2, 0]]), [3, 2], x(2), 7.0, out=np.float32)
case("SPARSE_TO_DENSE", Fed([1, 3]), [5], 2.0, 0.0, out=np.float32)
case("SEGMENT_SUM", x(4, 2), Fed([0, 0, 1, 2]))
for name in ("MAX", "MIN", "PROD", "SUM"):
    case(f"UNSORTED_SEGMENT_{name}", Fed(ints(2, 2, 3)), Fed([[2, -1], [0, 2]]), [3])
case("UNSORTED_SEGMENT_MAX", x(2), Fed([0, 0]), [2])
case("MATRIX_DIAG", x(2, 3))
case("MATRIX_SET_DIAG", x(2, 3, 3), x(2, 3))
case("FILL", Fed([2, 3]), Fed(1.5), out=np.float32)
case("RANGE", Fed(9), Fed(-2), Fed(-4))
case("RANGE", Fed(0.5), Fed(2.1), 0.25)
case("ONE_HOT", Fed([[0, 2], [-1, 5]]), 3, 4.0, -1.0, kind="OneHot", axis=1, out=np.float32)


@model("RFFT2D", ("REAL",), ("IMAG",), ("COMPLEX_ABS",))
def spectrum(part):
    g = Graph()
    transformed = g.op("RFFT2D", x(2, 3, 9), [4, 8], out=np.complex64)
    return g.give(g.op(part, g.op("RESHAPE", transformed, [8, 5]), out=np.float32))


# ---- Detection ----

CORNERS = reals(12, 2, low=0, high=1)
BOXES = Fed(np.hstack([CORNERS, CORNERS + reals(12, 2, low=0.5, high=1)]))
for least in (0.3, -1.0):
    case("NON_MAX_SUPPRESSION_V4", BOXES, x(12), 9, 0.3, least, out=[np.int32, np.int32])
case(
    "NON_MAX_SUPPRESSION_V5",
    BOXES,
    x(12),
    9,
    0.3,
    Fed(0.1),
    0.0,
    out=[np.int32, np.float32, np.int32],
)
for regular, most, least in [(False, 3, 0.2), (True, 4, 0.2), (True, 20, 0.7)]:
    options = {"max_detections": most, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"use_regular_nms": regular, "detections_per_class": 2}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.3}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = np.hstack([CORNERS, reals(12, 2, low=0.4, high=0.8)])
    case(
        "TFLite_Detection_PostProcess",
        x(1, 12, 4),
        x(1, 12, 4, low=0, high=1),
        anchors,
        kind=bytes(flexbuffers.Dumps(options)),
        out=[np.float32] * 4,
    )

# ---- StableHLO ----


def combiner(g, name, dtype=np.float32):
    body = g.subgraph()
    first, second = body.parameter(Type(dtype)), body.parameter(Type(dtype))
    return body.give(body.op(name, first, second) if name else second).index


case("DILATE", x(2, 3), [2, 3], 5.0)
case(
    "STABLEHLO_PAD",
    x(3, 4),
    5.0,
    kind="StablehloPad",
    edgePaddingLow=[1, -2],
    edgePaddingHigh=[-1, 2],
    interiorPadding=[0, 1],
)
case(
    "REDUCE_WINDOW",
    x(5, 6),
    1.0,
    *np.int64([[2, 3], [1, 2], [2, 1]]),
    kind="ReduceWindow",
    reduceFunction=1,
)
case(
    "STABLEHLO_GATHER",
    x(3, 4, 2),
    Fed([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]]),
    kind="StablehloGather",
    offsetDims=[2, 3],
    collapsedSliceDims=[0],
    startIndexMap=[1, 0],
    indexVectorDim=2,
    sliceSizes=[1, 2, 2],
    out=Type(shape=(2, 3, 2, 2)),
)


@model("STABLEHLO_REDUCE_WINDOW", ("STABLEHLO_MAXIMUM", -np.inf), ("STABLEHLO_ADD", 0.5))
def reduced_windows(name, initial):
    g = Graph()
    options = table("StablehloReduceWindowOptions", bodySubgraphIndex=combiner(g, name))
    options.windowDimensions, options.windowStrides = [1, 1, 2, 3], [1, 1, 2, 1]
    options.baseDilations, options.windowDilations = [1, 1, 1, 1], [1, 1, 1, 2]
    options.padding = [0, 0, 0, 0, 1, 0, 1, 1]
    return g.give(g.op("STABLEHLO_REDUCE_WINDOW", x(1, 2, 5, 6), initial, options=options))


@model("STABLEHLO_SCATTER", ("STABLEHLO_ADD",), (None,))
def scattered(name):
    g = Graph()
    options = table("StablehloScatterOptions", updateComputationSubgraphIndex=combiner(g, name))
    options.updateWindowDims, options.insertedWindowDims = [1, 2], [0]
    options.scatterDimsToOperandDims, options.indexVectorDim = [1, 0], 1
    operands = x(3, 4, 2), Fed([[0, 2], [2, 1], [0, 9]]), x(3, 2, 2)
    return g.give(g.op("STABLEHLO_SCATTER", *operands, options=options))


# ---- Subgraphs ----


def function(g, name, kind):
    body = g.subgraph()
    return body.give(body.op(name, body.parameter(kind), out=kind)).index


@model("STABLEHLO_COMPOSITE")
def composite():
    g, kind = Graph(), Type(shape=(2, 3))
    options = table("StableHLOCompositeOptions", name="odml.anything", compositeAttributes=[0])
    options.decompositionSubgraphIndex = function(g, "TANH", kind)
    return g.give(g.op("STABLEHLO_COMPOSITE", x(2, 3), options=options, out=kind))


@model("IF", (Fed([True]),), (Fed([False]),), (False,))
def branches(condition):
    g, kind = Graph(), Type(shape=(3,))
    options = table("IfOptions", thenSubgraphIndex=function(g, "NEG", kind))
    options.elseSubgraphIndex = function(g, "EXP", kind)
    return g.give(g.op("IF", condition, x(3), options=options, out=kind))


@model("STABLEHLO_CASE", (1,), (-1,))
def switch(index):
    g, kind = Graph(), Type(shape=(3,))
    branches = [function(g, name, kind) for name in ("NEG", "EXP", "SIN")]
    options = table("StablehloCaseOptions", branchSubgraphIndices=branches)
    return g.give(g.op("STABLEHLO_CASE", Fed(index), x(3), options=options, out=kind))


def counted_loop(g, trips, carried, step):
    """`step(body, *parameters)` returns the next values. So does this, for the last."""
    carried = [g.tensor(operand) for operand in (0, *carried)]
    kinds = [Type(tensor.type.dtype, tensor.type.shape) for tensor in carried]
    test, body = g.subgraph(), g.subgraph()
    count, *_ = (test.parameter(kind) for kind in kinds)
    test.give(test.op("LESS", count, trips, out=bool))
    count, *parameters = (body.parameter(kind) for kind in kinds)
    body.give(body.op("ADD", count, 1), *step(body, *parameters))
    options = table("WhileOptions", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    return g.op("WHILE", *carried, options=options, out=kinds)[1:]


@model("WHILE")
def growing_loop():
    def step(body, rows, factor):
        scaled = body.op("MUL", rows, factor)
        return body.op("CONCATENATION", rows, scaled, options=table("ConcatenationOptions")), factor

    g = Graph()
    return g.give(*counted_loop(g, 3, [x(1, 2), reals(2)], step))


@model("CONCATENATION", (1,), (2,))
def row_replaced(gap=1):
    """With a gap of 1, as TensorFlow sets an item of a list."""
    g = Graph()
    rows, index = g.tensor(x(5, 2)), g.tensor(Fed(2))

    def sizes(first, other):
        return g.op("CONCATENATION", g.op("RESHAPE", first, [1]), [other])

    head = g.op("SLICE", rows, [0, 0], sizes(index, -1))
    tail = g.op("SLICE", rows, sizes(g.op("ADD", index, gap), 0), [-1, -1])
    return g.give(g.op("CONCATENATION", head, x(1, 2), tail))


# ---- Quantized ----

for dtype, zero in [(np.int8, -7), (np.uint8, 120), (np.int16, 0)]:
    step = 5 / np.iinfo(dtype).max
    image, result = (
        Fed(codes(1, 5, 5, 4, dtype=dtype), (step, zero)),
        Type(dtype, scale=(3 * step, zero)),
    )
    if dtype == np.uint8:
        weights = Weight(codes(3, 2, 2, 4, dtype=dtype), (0.005, 130))
    else:
        weights = Weight(codes(3, 2, 2, 4), [0.002, 0.005, 0.003])
    bias = ints(3, low=-9999, high=9999, dtype=np.int64 if dtype == np.int16 else np.int32)
    bias = Weight(
        bias, np.float32(0.005 if dtype == np.uint8 else weights.scale) * np.float32(step)
    )
    case(
        "CONV_2D",
        image,
        weights,
        bias,
        out=result,
        kind="Conv2D",
        strideH=2,
        strideW=1,
        fusedActivationFunction=RELU6,
    )
    case(
        "ADD",
        image,
        Weight(codes(4, dtype=dtype), step),
        out=result,
        kind="Add",
        potScaleInt16=False,
    )
    case("PAD", image, [[0, 0], [1, 0], [0, 2], [0, 0]])
    case(
        "AVERAGE_POOL_2D", image, kind="Pool2D", strideH=1, strideW=2, filterHeight=3, filterWidth=3
    )
    case("QUANTIZE", x(20, low=-20, high=20), out=result)
    case("DEQUANTIZE", image, out=np.float32)
BYTES = Fed(codes(4, 6), (0.05, 3))
case("QUANTIZE", BYTES, out=Type(np.uint8, scale=(0.05, 131)))
case("QUANTIZE", BYTES, out=Type(np.int8, scale=(0.02, -9)))
case("RESHAPE", BYTES, [6, 4], out=Type(np.int8, scale=(0.05, 3)))
case("SOFTMAX", BYTES, kind="Softmax", beta=1.0, out=Type(np.int8, scale=(1 / 256, -128)))
case("MEAN", BYTES, [1], kind="Reducer", out=Type(np.int8, scale=(0.02, 9)))
case("RSQRT", Fed(codes(9), (0.01, -128)), out=Type(np.int8, scale=(0.02, -128)))
case("LESS", BYTES, Fed(codes(6), (0.03, -20)), out=bool)
case(
    "FULLY_CONNECTED",
    BYTES,
    Weight(codes(3, 6), 0.01),
    Weight(ints(3) * 99, 0.0005),
    out=Type(np.int8, scale=(0.1, 5)),
)
case(
    "BATCH_MATMUL",
    BYTES,
    Fed(codes(6, 2), 0.01),
    kind="BatchMatMul",
    out=Type(np.int8, scale=(0.1, 5)),
)
case(
    "CONCATENATION",
    *(Fed(codes(5, dtype=np.uint8), (step, 99)) for step in (0.1, 0.04)),
    kind="Concatenation",
)


@model(
    "DEQUANTIZE", (reals(4, 3).astype(np.float16),), (Weight(codes(4, 3), ([0.1, 0.2, 0.3], 0, 1)),)
)
def stored_narrow(weights):
    g = Graph()
    return g.give(
        g.op("FULLY_CONNECTED", x(2, 3), g.op("DEQUANTIZE", weights, out=np.float32), None)
    )


def nibbles(values):
    pairs = np.ravel(values).astype(np.uint8).reshape(-1, 2) & 15
    return (pairs[:, 0] | pairs[:, 1] << 4).tobytes()


@model("DEQUANTIZE")
def four_bits():
    g = Graph()
    weights = g.declare(Type("INT4", (3, 4), 0.25), nibbles(ints(12, low=-8, high=8)))
    return g.give(g.op("MUL", x(3, 4), g.op("DEQUANTIZE", weights, out=np.float32)))


def level(size=0, segments=None, indices=None):
    if segments is None:
        return table("DimensionMetadata", denseSize=size)
    lists = table("Int32Vector", values=segments), table("Uint8Vector", values=indices)
    return table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=lists[0],
        arrayIndicesType=3,
        arrayIndices=lists[1],
    )


ROWS = [0, 1], [], [level(4), level(0, [0, 2, 2, 3, 6], [0, 5, 1, 0, 2, 3])], 6
BLOCKS = [0, 1, 2, 3], [0, 1], [level(2), level(0, [0, 1, 3], [1, 0, 1]), level(2), level(3)], 18


@model("DENSIFY", ROWS, BLOCKS)
def sparse(order, block_axes, levels, count):
    g = Graph()
    sparsity = table(
        "SparsityParameters", traversalOrder=order, blockMap=block_axes, dimMetadata=levels
    )
    weights = g.declare(Type(shape=(4, 6), fields={"sparsity": sparsity}), reals(count).tobytes())
    return g.give(g.op("ADD", x(4, 6), g.op("DENSIFY", weights)))


# ---- Variables ----


def state(*shape):
    return Type(shape=shape, fields={"isVariable": True})


def lstm_weights(inputs=3, cells=4, outputs=4, coupled=False, peepholes=False):
    def gates(*shape):
        return [None if coupled else reals(*shape), *(reals(*shape) for _ in range(3))]

    projection = [reals(outputs, cells), reals(outputs)] if outputs != cells else [None] * 2
    looks = gates(cells)[:3] if peepholes else [None] * 3
    return [*gates(cells, inputs), *gates(cells, outputs), *looks, *gates(cells), *projection]


def rnn_inputs():
    return reals(4, 3), reals(4, 4), reals(4), state(2, 4)


recurrent = partial(case, cases=STATEFUL, fusedActivationFunction=TANH)
sequence_lstm = partial(
    recurrent, "UNIDIRECTIONAL_SEQUENCE_LSTM", kind="UnidirectionalSequenceLSTM"
)
sequence_lstm(x(2, 5, 3), *lstm_weights(), state(2, 4), state(2, 4))
sequence_lstm(
    x(20, 2, 3), *lstm_weights(coupled=True), state(2, 4), state(2, 4), timeMajor=True, cellClip=0.5
)
recurrent(
    "LSTM",
    x(2, 3),
    *lstm_weights(outputs=5, peepholes=True),
    state(2, 5),
    state(2, 4),
    *reals(4, 4),
    kind="LSTM",
    projClip=1.5,
)
for merges, clip in [(True, 0), (False, 0.5)]:
    both = [*lstm_weights(), *lstm_weights(), *[state(2, 4)] * 4, *[None] * 9]
    recurrent(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        x(5, 2, 3),
        *both,
        kind="BidirectionalSequenceLSTM",
        mergeOutputs=merges,
        cellClip=clip,
        out=[np.float32] * (2 - merges),
    )
recurrent("RNN", x(2, 3), *rnn_inputs(), kind="RNN", fusedActivationFunction=RELU6)
recurrent(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    x(2, 3, 3),
    *rnn_inputs(),
    kind="SequenceRNN",
    fusedActivationFunction=RELU,
)
recurrent(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    x(3, 2, 3),
    *rnn_inputs(),
    *rnn_inputs(),
    x(3, 2, 3),
    None,
    None,
    kind="BidirectionalSequenceRNN",
    timeMajor=True,
    mergeOutputs=True,
)
recurrent("SVDF", x(2, 3), reals(6, 3), reals(6, 4), reals(3), state(2, 24), kind="SVDF", rank=2)


def handle(g, name="total"):
    return g.op(
        "VAR_HANDLE",
        options=table("VarHandleOptions", sharedName=name, container=""),
        out="RESOURCE",
    )


def initialize(g, **values):
    once = g.subgraph()
    for name, value in values.items():
        once.op("ASSIGN_VARIABLE", handle(once, name), value, out=[])
    g.op("CALL_ONCE", options=table("CallOnceOptions", initSubgraphIndex=once.index), out=[])


def accumulate(g, variable, addend):
    kind = Type(shape=(3,))
    total = g.op("ADD", g.op("READ_VARIABLE", variable, out=kind), addend, out=kind)
    g.op("ASSIGN_VARIABLE", variable, total, out=[])
    return total


@model("ASSIGN_VARIABLE", cases=STATEFUL)
def running_total(first=(0.0, 0.0, 0.0)):
    g = Graph()
    initialize(g, total=first, gain=reals(3))
    gain = g.op("READ_VARIABLE", handle(g, "gain"), out=Type(shape=(3,)))
    return g.give(accumulate(g, handle(g), g.op("MUL", x(3), gain)))


@model("ASSIGN_VARIABLE", (False,), (True,), cases=STATEFUL)
def total_in_a_loop(passes_handle):
    def step(body, addend, *given):
        accumulate(body, given[0] if given else handle(body), addend)
        return addend, *given

    g = Graph()
    initialize(g, total=[0.0, 0.0, 0.0])
    counted_loop(g, 4, [x(3), *[handle(g)] * passes_handle], step)
    return g.give(g.op("READ_VARIABLE", handle(g), out=Type(shape=(3,))))


# ---- A whole file ----

DESCRIPTION = b"\x1c\0\0\0M001" + bytes(range(200))


def network():
    """Its inner tensors are t3 and t4."""
    g = Graph()
    options = table("Conv2DOptions", strideH=1, strideW=1)
    features = g.op("CONV_2D", x(1, 6, 6, 3), reals(64, 3, 3, 3), reals(64), options=options)
    return g.give(g.op("MEAN", g.op("TANH", features), [1, 2], options=table("ReducerOptions")))


def described():
    """The bytes of the network, with a signature, metadata and labels."""
    g = network()
    g.sign("classify", {"image": Tensor(g.table.inputs[0], Type())}, {})
    g.note("TFLITE_METADATA", DESCRIPTION)
    g.note("licence", b"CC0")
    g.note("vendor", b"\xff\0")
    g.note("OfflineMemoryAllocation", bytes(12))
    file = io.BytesIO(g.content())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("labels_fr.txt", "chat\nchien\n")
    return file.getvalue()
