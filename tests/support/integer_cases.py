"""A small model for each integer kernel, and the accuracy to expect of it."""

import numpy as np

from . import models

CHANNELS = 8
IMAGE = (1, CHANNELS, 10, 12)
SAMPLES = 4

# A bit is worth 6 dB. Normal data spans 8 deviations, which costs 1.2 bits; the six roundings of a
# model here cost 1.3 more; and an operator may double the noise that it is given, or a bit more.
DB_PER_BIT = 6.02
LOST_BITS = 4
BITS = {"int8": 8, "int16x8": 16}
CODES = {"int8": np.int8, "int16x8": np.int16}


def least_snr(bits):
    return DB_PER_BIT * (bits - LOST_BITS)


def exact_weights(*shape, seed=0):
    """Weights that int8 holds exactly, so that they hide no error of a 16-bit kernel."""
    codes = np.random.default_rng([seed, *shape]).integers(-126, 127, shape)
    codes.reshape(shape[0], -1)[:, 0] = 127
    return (codes / 73 / np.sqrt(codes[0].size)).astype(np.float32)


def transposed_weights(inputs, outputs, *window):
    return exact_weights(outputs, inputs, *window).swapaxes(0, 1)


CONSTANTS = {
    "first": exact_weights(CHANNELS, CHANNELS, 1, 1),
    "second": exact_weights(CHANNELS, CHANNELS, 1, 1, seed=1),
    "last": exact_weights(5, CHANNELS, 1, 1),
    "bias": models.random(CHANNELS) / 4,
    "filter": exact_weights(CHANNELS, CHANNELS, 3, 3),
    "grouped": exact_weights(CHANNELS, CHANNELS // 2, 3, 3),
    "depthwise": exact_weights(CHANNELS, 1, 3, 3),
    "transposed": transposed_weights(CHANNELS, CHANNELS, 3, 3),
    "matrix": exact_weights(7, 12).T,
    "slopes": models.random(CHANNELS, 1, 1) / 4,
    "map": models.random(10, 12),
    "mask": models.random(10, 12, dtype=bool),
    "zero": 0.0,
    "half": 0.5,
    "minus_half": -0.5,
    "one": 1.0,
    "six": 6.0,
    "rows": [2],
    "pads": [0, 0, 1, 2, 0, 0, 3, 0],
    "doubled": np.float32([1, 1, 2, 2]),
    "folded": [1, CHANNELS, 6, 20],
    "wide": [1, CHANNELS, 3, 12],
    "twice": [1, 1, 2, 1],
    "start": [1],
    "end": [9],
    "back": [-1],
    "far": [-99],
    "step": [3],
    "picks": [7, 0, 3, 3],
}

# From a and b to r, each with the operator that must come of it.
OPERATORS = {
    "ABS": "r = Abs(a)",
    "SQRT": "t = Abs(a) u = Add(t, half) r = Sqrt(u)",
    "RSQRT": "t = Abs(a) u = Add(t, half) v = Add(u, one) r = Pow(v, minus_half)",
    "EXP": "t = Tanh(a) r = Exp(t)",
    "LOG": "t = Sigmoid(a) u = Add(t, half) r = Log(u)",
    "TANH": "r = Tanh(a)",
    "LOGISTIC": "r = Sigmoid(a)",
    "GELU": "r = Gelu(a)",
    "GELU tanh": 'r = Gelu<approximate="tanh">(a)',
    "HARD_SWISH": "r = HardSwish(a)",
    "ELU": "r = Elu(a)",
    "LEAKY_RELU": "r = LeakyRelu<alpha=0.2>(a)",
    "PRELU": "r = PRelu(a, slopes)",
    "ADD": "r = Add(a, b)",
    "ADD constant": "r = Add(a, map)",
    "ADD relu": "t = Add(a, b) r = Relu(t)",
    "ADD relu6 apart": "t = Clip(a, zero, six) r = Add(t, a)",
    "SUB": "r = Sub(a, b)",
    "MUL": "r = Mul(a, b)",
    "MUL constant": "r = Mul(a, map)",
    "MINIMUM": "r = Min(a, b)",
    "MAXIMUM": "r = Max(a, b)",
    "MAXIMUM constant": "r = Max(a, map)",
    "SELECT_V2": "r = Where(mask, a, b)",
    "SUM": "r = ReduceSum(a, rows)",
    "MEAN": "r = ReduceMean(a, rows)",
    "MEAN image": "t = GlobalAveragePool(a) r = Add(t, b)",
    "REDUCE_MIN": "r = ReduceMin(a, rows)",
    "REDUCE_MAX": "r = ReduceMax(a, rows)",
    "SOFTMAX": "r = Softmax<axis=1>(a)",
    "LOG_SOFTMAX": "r = LogSoftmax<axis=1>(a)",
    "BATCH_MATMUL": "t = Transpose<perm=[0,1,3,2]>(b) r = MatMul(a, t)",
    "FULLY_CONNECTED": "r = MatMul(a, matrix)",
    "CONV_2D": "t = Conv<pads=[1,1,1,1], strides=[2,2]>(a, filter, bias) r = Relu(t)",
    "CONV_2D dilated": "r = Conv<dilations=[2,2]>(a, filter, bias)",
    "CONV_2D grouped": "r = Conv<group=2>(a, grouped, bias)",
    "DEPTHWISE_CONV_2D": "t = Conv<group=8>(a, depthwise, bias) r = Clip(t, zero, six)",
    "TRANSPOSE_CONV": "t = ConvTranspose<strides=[2,2]>(a, transposed, bias) r = Relu(t)",
    "MAX_POOL_2D": "r = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)",
    "AVERAGE_POOL_2D": "r = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)",
    "RESIZE_BILINEAR": 'r = Resize<mode="linear">(a, "", doubled)',
    "RESIZE_NEAREST_NEIGHBOR": 'r = Resize(a, "", doubled)',
    "RESHAPE": "r = Reshape(a, folded)",
    "TRANSPOSE": "t = Transpose<perm=[0,1,3,2]>(a) r = Conv(t, filter)",
    "BROADCAST_TO": "t = ReduceMax(a, rows) u = Expand(t, wide) r = Concat<axis=2>(u, b)",
    "TILE": "r = Tile(a, twice)",
    "REVERSE_V2": "r = Slice(a, back, far, rows, back)",
    "SLICE": "r = Slice(a, start, end, rows)",
    "STRIDED_SLICE": "r = Slice(a, start, end, rows, step)",
    "CONCATENATION": "r = Concat<axis=2>(a, b)",
    "PAD": "r = Pad(a, pads)",
    "PADV2": "r = Pad(a, pads, one)",
    "GATHER": "r = Gather<axis=2>(a, picks)",
}
LACKS_16_BITS = {"HARD_SWISH", "ELU", "PRELU", "LOG_SOFTMAX"}
# In 16 bits these interpolate in tables of 256 or 512 entries, or with weights of 10 bits.
INTERPOLATED = {"RSQRT", "EXP", "LOG", "TANH", "LOGISTIC", "GELU", "SOFTMAX"}


def build(text):
    words = set(text.replace(",", " ").replace("(", " ").replace(")", " ").split())
    return models.build(text, {name: x for name, x in CONSTANTS.items() if name in words}, 20)


def between_convolutions(body):
    return build(f"""(float{list(IMAGE)} x) => (y) {{
        a = Conv(x, first, bias) b = Conv(x, second) {body} y = Conv(r, last) }}""")
