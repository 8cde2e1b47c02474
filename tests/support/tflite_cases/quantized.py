"""Operators on codes, and weights that are stored narrow or sparse."""

import numpy as np

from ..tflite_builder import Fed, Graph, Type, Weight, table
from .making import RELU6, case, codes, ints, model, reals, x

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
