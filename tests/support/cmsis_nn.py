"""What CMSIS-NN's kernels get wrong in a file that Micro's reference kernels run rightly.

This follows kernels/cmsis_nn of tflite-micro 90b983c and the CMSIS-NN that it fetches, 4ab83cc. It
reads only the file. Each function yields the faults of the operator that it is named for.
"""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

ACTIVATIONS = {
    schema.ActivationFunctionType.RELU: (0, math.inf),
    schema.ActivationFunctionType.RELU6: (0, 6),
}


def constant(file, op, index):
    model, tensor = schema.Model.GetRootAs(file.content, 0), op.inputs[index]
    graph = next(i for i, own in enumerate(file.tensors) if any(x is tensor for x in own))
    buffer = model.Buffers(model.Subgraphs(graph).Tensors(tensor.index).Buffer())
    return buffer.DataAsNumpy().view(tensor.dtype).reshape(tensor.shape)


def _rank_4(file, op):
    if len(op.outputs[0].shape) > 4:
        yield "it stops at rank 4"


batch_matmul = _rank_4


def fully_connected(file, op):
    yield from _rank_4(file, op)
    weights, result = op.inputs[1], op.outputs[0]
    if len(result.shape) < 2:
        yield "it starts at rank 2"
    if result.dtype == np.int16 and len(weights.scales) > 1:
        yield "in 16 bits it takes only one scale"
    as_convolution = len(result.shape) > 2 and weights.shape[1] % 4 == 0
    if result.dtype == np.int8 and as_convolution and len(weights.scales) == 1:
        yield "it asserts that the index of its scratch buffer is at least 4"


def _single_row(op):
    """arm_convolve_1_x_n_s8, on Helium. The results that reach the right margin come from a copy
    of one column less than a window, and some padding."""
    (_, _, width, _), (_, _, taps, _) = op.inputs[0].shape, op.inputs[1].shape
    stride, steps = op.options.strideW, op.outputs[0].shape[2]
    padding = (steps - 1) * stride + taps - width
    right = padding - padding // 2
    copied = math.ceil(right / stride)
    is_exact = (right - 1) % stride == 0 and (padding % 2 == 0 or copied >= right)
    if padding < 0 or (right and not is_exact):
        yield "on Helium it misplaces the end of a single row"


def conv_2d(file, op):
    data, weights, result = op.inputs[0], op.inputs[1], op.outputs[0]
    if data.dtype == np.float32:
        return
    is_grouped = weights.shape[3] != data.shape[3]
    if max(*data.shape, *result.shape, math.prod(weights.shape[1:])) >= 2**16:
        yield "it counts in 16 bits"
    if data.dtype == np.int16:
        if is_grouped:
            yield "in 16 bits it knows no groups"
        codes = constant(file, op, 1).astype(int).reshape(weights.shape[0], -1)
        if math.prod(result.shape[1:3]) % 2 and np.abs(codes).sum(1).max() * 2**15 >= 2**31:
            yield "it sums an odd last position in 32 bits"
    elif (
        data.shape[1] == weights.shape[1] == op.options.dilationWFactor == 1
        and weights.shape[2] > 1
        and op.options.strideW * data.shape[3] % 4 == 0
        and not is_grouped
    ):
        yield from _single_row(op)


def depthwise_conv_2d(file, op):
    if op.inputs[0].dtype != np.float32 and max(op.inputs[0].shape[1:3]) >= 2**15:
        yield "it holds positions in int16"


def _ring_of_rows(op):
    """arm_transpose_conv_s8"""
    strides = op.options.strideH, op.options.strideW
    for axis, stride in enumerate(strides, 1):
        taps, size, kept = (x.shape[axis] for x in (op.inputs[1], op.inputs[2], op.outputs[0]))
        cut = (size - 1) * stride + taps - kept
        if taps < stride or cut < 0:
            yield "it runs past its ring of rows, or past its result"
        elif axis == 1 and (cut // 2 % stride or cut // 2 > size * stride):
            yield "it misplaces the rows if the padding ends within a stride, or after the last"


def transpose_conv(file, op):
    data, result, options = op.inputs[2], op.outputs[0], op.options
    if data.dtype == np.float32:
        return
    low, high = ACTIVATIONS.get(options.fusedActivationFunction, (-math.inf, math.inf))
    limits = np.iinfo(result.dtype)
    least, greatest = result.decode(np.array([limits.min, limits.max]))
    if max(low - least, greatest - high) > result.scales[0] / 2:
        yield "it forgets its activation"
    if data.dtype == np.int8 and max(result.shape) >= 2**16:
        yield "it counts in 16 bits"
    if data.dtype == np.int8 and (data.shape[3] <= 16 or max(options.strideH, options.strideW) > 2):
        yield from _ring_of_rows(op)


def maximum(file, op):
    yield from _rank_4(file, op)
    shapes = [(1, 1, 1, *x.shape)[-3:] for x in op.inputs]
    for own, other in (shapes, shapes[::-1]):
        if op.inputs[0].dtype == np.int8 and own[0] > 1 and own[1:] == (1, 1) and other[1] > 1:
            yield "it steps twice through an operand with a number for each plane"


minimum = maximum


def pad(file, op):
    if op.inputs[0].dtype == np.int8:
        yield from _rank_4(file, op)


padv2 = pad


def transpose(file, op):
    if op.inputs[0].dtype != np.int8:
        return
    yield from _rank_4(file, op)
    if constant(file, op, 1).tolist() in ([1, 0], [0, 1, 3, 2]):
        rows, columns = op.inputs[0].shape[-2:]
        if max(rows, 7 * columns) >= 2**16:
            yield "it counts in 16 bits"


def softmax(file, op):
    row = op.outputs[0]
    if row.dtype != np.int16:
        return
    if row.shape[-1] == 1:
        yield "its only result wraps"
    readers = [other.name for other in file.operators if any(x is row for x in other.inputs)]
    if row.shape[-1] * (2**15 - 1) >= 2**18 - 1 and readers != ["SUM", "MUL"]:
        yield "a sum just short of a power of two wraps, and nothing puts the row right"


def faults(file):
    checks = ((op, globals().get(op.name.lower())) for op in file.operators)
    return [f"{op.name}: {fault}" for op, check in checks if check for fault in check(file, op)]
