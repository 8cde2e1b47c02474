"""The ops, with their Python signatures. docs/tensor-ops.md has each one's meaning and dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

from kerf.dtypes import DTypeLike, name_of
from kerf.tensor import Operand, Size, Tensor, apply, apply_all

Axes = int | Sequence[int]
Shape = Sequence[int | Tensor]
Padding = Sequence[tuple[int | Tensor, int | Tensor]]

_Function = TypeVar("_Function")


def _named(function: _Function, name: str) -> _Function:
    function.__name__ = function.__qualname__ = name  # type: ignore[attr-defined]
    return function


class Unary(Protocol):
    def __call__(self, input: Operand) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, input: Operand, other: Operand) -> Tensor: ...


class Reduction(Protocol):
    def __call__(
        self, input: Operand, dim: Axes | None = None, keepdim: bool = False
    ) -> Tensor: ...


def _unary(op: str) -> Unary:
    return _named(lambda input: apply(op, input), op)


def _binary(op: str) -> Binary:
    return _named(lambda input, other: apply(op, input, other), op)


def _reduction(op: str) -> Reduction:
    return _named(lambda input, dim=None, keepdim=False: apply(op, input, dim, keepdim), op)


# Creation


def zeros(shape: Shape, dtype: DTypeLike | None = None) -> Tensor:
    return apply("zeros", shape, name_of(dtype))


def ones(shape: Shape, dtype: DTypeLike | None = None) -> Tensor:
    return apply("ones", shape, name_of(dtype))


def full(shape: Shape, value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    return apply("full", shape, value, name_of(dtype))


def zeros_like(input: Operand, dtype: DTypeLike | None = None) -> Tensor:
    return apply("zeros_like", input, name_of(dtype))


def ones_like(input: Operand, dtype: DTypeLike | None = None) -> Tensor:
    return apply("ones_like", input, name_of(dtype))


def full_like(input: Operand, value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    return apply("full_like", input, value, name_of(dtype))


def iota(shape: Shape, dim: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    return apply("iota", shape, dim, name_of(dtype))


def iota_like(input: Operand, dim: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    return apply("iota_like", input, dim, name_of(dtype))


def arange(
    start: float | Tensor,
    stop: float | Tensor | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """With one bound, it goes from 0 up to that."""
    bounds = (0, start) if stop is None else (start, stop)
    return apply("arange", *bounds, step, name_of(dtype))


# Elementwise

abs = _unary("abs")
floor = _unary("floor")
ceil = _unary("ceil")
round = _unary("round")
exp = _unary("exp")
log = _unary("log")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
sin = _unary("sin")
cos = _unary("cos")
tanh = _unary("tanh")
sigmoid = _unary("sigmoid")
relu = _unary("relu")
silu = _unary("silu")
gelu = _unary("gelu")
maximum = _binary("maximum")
minimum = _binary("minimum")


def cast(input: Operand, dtype: DTypeLike) -> Tensor:
    return apply("cast", input, name_of(dtype))


def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    return apply("where", condition, input, other)


def masked_fill(input: Operand, mask: Operand, value: Operand) -> Tensor:
    return apply("masked_fill", input, mask, value)


# Along axes

sum = _reduction("sum")
prod = _reduction("prod")
mean = _reduction("mean")
max = _reduction("max")
min = _reduction("min")
all = _reduction("all")
any = _reduction("any")
argmax = _reduction("argmax")
argmin = _reduction("argmin")


def var(
    input: Operand, dim: Axes | None = None, keepdim: bool = False, correction: int = 1
) -> Tensor:
    return apply("var", input, dim, keepdim, correction)


def cumsum(input: Operand, dim: int) -> Tensor:
    return apply("cumsum", input, dim)


def softmax(input: Operand, dim: int | None = None) -> Tensor:
    return apply("softmax", input, dim)


def topk(input: Operand, k: Size, dim: int = -1) -> tuple[Tensor, ...]:
    """The values, and their indices."""
    return apply_all("topk", input, k, dim)


def equal(input: Operand, other: Operand) -> Tensor:
    """One bool, which a truth test evaluates."""
    return apply("equal", input, other)


def allclose(input: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    """One bool, which a truth test evaluates."""
    return apply("allclose", input, other, rtol, atol)


# Rearranging


def reshape(input: Operand, shape: Shape) -> Tensor:
    return apply("reshape", input, shape)


def flatten(input: Operand, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return apply("flatten", input, start_dim, end_dim)


def squeeze(input: Operand, dims: Axes) -> Tensor:
    return apply("squeeze", input, dims)


def unsqueeze(input: Operand, dim: int) -> Tensor:
    return apply("unsqueeze", input, dim)


def expand(input: Operand, sizes: Shape) -> Tensor:
    return apply("expand", input, sizes)


def permute(input: Operand, perm: Sequence[int]) -> Tensor:
    return apply("permute", input, perm)


def transpose(input: Operand, dim0: int, dim1: int) -> Tensor:
    return apply("transpose", input, dim0, dim1)


def flip(input: Operand, dims: Axes | None = None) -> Tensor:
    return apply("flip", input, dims)


def concatenate(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    return apply("concatenate", tensors, dim)


def stack(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    return apply("stack", tensors, dim)


def split(input: Operand, indices_or_sections: int | Shape, dim: int = 0) -> tuple[Tensor, ...]:
    return apply_all("split", input, indices_or_sections, dim)


def repeat(input: Operand, repeats: Size, dim: int) -> Tensor:
    return apply("repeat", input, repeats, dim)


def tile(input: Operand, repeats: Size | Shape) -> Tensor:
    return apply("tile", input, repeats)


def pad(
    input: Operand,
    pad: Padding,
    mode: Literal["constant"] = "constant",
    value: Operand | None = None,
) -> Tensor:
    return apply("pad", input, pad, mode, value)


def gather(input: Operand, dim: int, index: Operand) -> Tensor:
    return apply("gather", input, dim, index)


def tril(input: Operand, diagonal: Size = 0) -> Tensor:
    return apply("tril", input, diagonal)


def triu(input: Operand, diagonal: Size = 0) -> Tensor:
    return apply("triu", input, diagonal)


# Products, windows and codes


def outer(vec1: Operand, vec2: Operand) -> Tensor:
    return apply("outer", vec1, vec2)


def maxpool(
    input: Operand, kernel_dims: Axes, stride: Axes | None = None, padding: Padding | None = None
) -> Tensor:
    return apply("maxpool", input, kernel_dims, stride, padding)


def avgpool(
    input: Operand, kernel_dims: Axes, stride: Axes | None = None, padding: Padding | None = None
) -> Tensor:
    return apply("avgpool", input, kernel_dims, stride, padding)


def resize(
    input: Operand,
    mode: Literal["nearest", "linear", "cubic"],
    output_shape: Shape | None = None,
    scales: Sequence[float] | None = None,
    align_corners: bool = False,
) -> Tensor:
    """One of `output_shape` and `scales` is given, with an entry for every axis."""
    return apply("resize", input, mode, output_shape, scales, align_corners)


def quantize(
    input: Operand, scale: Operand, dtype: DTypeLike | None = None, dim: int | None = None
) -> Tensor:
    return apply("quantize", input, scale, name_of(dtype), dim)


def dequantize(
    input: Operand, scale: Operand, dtype: DTypeLike | None = None, dim: int | None = None
) -> Tensor:
    return apply("dequantize", input, scale, name_of(dtype), dim)
