"""Elementwise operators, layers, and those that work along axes."""

import struct

import numpy as np

from ..tflite_builder import Fed, Type, single
from .making import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, case, codes, flags, ints, reals, x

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
