"""The ops that NumPy lacks, or spells otherwise, in NumPy. Floats are float64 here."""

import itertools
import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def iota(shape, dim, dtype=None):
    return np.indices(shape)[dim]


def softmax(x, dim):
    return np.exp(x) / np.exp(x).sum(dim, keepdims=True)


def var(x, dim, keepdim, correction):
    return np.var(x, dim, keepdims=keepdim, ddof=correction)


def topk(x, k, dim):
    falling = np.argsort(-x if x.dtype.kind == "f" else ~x, dim, kind="stable")
    indices = np.take(falling, range(k), dim)
    return [np.take_along_axis(x, indices, dim), indices]


def flatten(x, first, last):
    shape = x.shape or (1,)
    first, end = first % len(shape), last % len(shape) + 1
    return x.reshape(*shape[:first], math.prod(shape[first:end]), *shape[end:])


def expand(x, sizes):
    return np.broadcast_to(
        x, [x.shape[axis - len(sizes)] if size == -1 else size for axis, size in enumerate(sizes)]
    )


def pad(x, pairs, mode, value):
    y = np.full([size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)], 0, x.dtype)
    y[...] = 0 if value is None else value
    y[tuple(slice(at, at + size) for size, (at, _) in zip(x.shape, pairs, strict=True))] = x
    return y


def _taps(shape, window, stride, dilation):
    """Each place in the window, and the index of what it meets as the window slides."""
    for tap in itertools.product(*map(range, window)):
        axes = zip(shape[2:], window, stride, dilation, tap, strict=True)
        runs = (slice(i * gap, n - (k - 1 - i) * gap, step) for n, k, step, gap, i in axes)
        yield (..., *tap), (..., *runs)


def _padded(x, padding, value=0):
    return pad(x, [(0, 0), (0, 0), *padding], "constant", value)


def _windows(x, window, stride):
    return np.stack([x[run] for _, run in _taps(x.shape, window, stride, [1] * len(window))])


def maxpool(x, window, stride, padding):
    return _windows(_padded(x.astype(float), padding, -np.inf), window, stride).max(0)


def avgpool(x, window, stride, padding):
    return _windows(_padded(x, padding), window, stride).mean(0)


def _ungrouped(weight, groups):
    """The weight as that of one group: its groups' blocks lie on the diagonal."""
    rows, columns, *window = weight.shape
    whole = np.zeros((rows, columns * groups, *window))
    for row in range(rows):
        first = row // (rows // groups) * columns
        whole[row, first : first + columns] = weight[row]
    return whole


def _biased(y, bias):
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def conv(x, weight, bias, stride, padding, dilation, groups):
    x, weight = _padded(x, padding), _ungrouped(weight, groups)
    taps = _taps(x.shape, weight.shape[2:], stride, dilation)
    return _biased(sum(np.einsum("nc...,oc->no...", x[r], weight[tap]) for tap, r in taps), bias)


def conv_transpose(x, weight, bias, stride, padding, dilation, groups):
    weight = _ungrouped(weight, groups)
    axes = zip(x.shape[2:], weight.shape[2:], stride, dilation, strict=True)
    sizes = [(n - 1) * step + (k - 1) * gap + 1 for n, k, step, gap in axes]
    y = np.zeros((len(x), weight.shape[1], *sizes))
    for tap, run in _taps(y.shape, weight.shape[2:], stride, dilation):
        y[run] += np.einsum("nc...,co->no...", x, weight[tap])
    kept = (slice(before, n - after) for n, (before, after) in zip(sizes, padding, strict=True))
    return _biased(y[(..., *kept)], bias)


def _cubic(t, a=-0.75):
    return ((a + 2) * t - a - 3) * t * t + 1 if t <= 1 else a * (((t - 5) * t + 8) * t - 4)


def _resize_matrix(old, new, mode, align_corners):
    matrix = np.zeros((new, old))
    for i in range(new):
        if mode == "nearest":
            matrix[i, i * old // new] = 1
            continue
        at = i * (old - 1) / max(new - 1, 1) if align_corners else (i + 0.5) * old / new - 0.5
        reach, kernel = (1, lambda t: 1 - t) if mode == "linear" else (2, _cubic)
        for j in range(math.floor(at) + 1 - reach, math.floor(at) + 1 + reach):
            matrix[i, np.clip(j, 0, old - 1)] += kernel(abs(at - j))
    return matrix


def resize(x, mode, output_shape, scales, align_corners):
    """Integers come out saturated, but not rounded."""
    sizes = output_shape or (np.float32(x.shape) * np.float32(scales)).astype(int)
    y = x.astype(float)
    for size in sizes:
        y = np.tensordot(y, _resize_matrix(len(y), size, mode, align_corners), (0, 1))
    return y if x.dtype.kind == "f" else y.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def standardize(x, dims, eps):
    return (x - x.mean(dims, keepdims=True)) / np.sqrt(x.var(dims, keepdims=True) + eps)


def group_norm(x, weight, bias, groups, eps):
    y = standardize(x.reshape(len(x), groups, -1), 2, eps).reshape(x.shape)
    return np.moveaxis(np.moveaxis(y, 1, -1) * weight + bias, -1, 1)


def batch_norm(x, weight, bias, mean, var, eps):
    return np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(var + eps) * weight + bias, -1, 1)


def _along(scale, x, dim):
    scale = np.float32(scale)
    return scale if dim is None else scale.reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


def quantize(x, scale, dtype, dim):
    return np.rint(np.float32(x) / _along(scale, x, dim)).clip(-128, 127)


def dequantize(x, scale, dtype, dim):
    return x * _along(scale, x, dim)
