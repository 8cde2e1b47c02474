"""The usual layers. Their parameters have PyTorch's names and shapes, and start unloaded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kerf import ops
from kerf.dtypes import DTypeLike
from kerf.module import Module, Unloaded
from kerf.tensor import Tensor, apply


class Linear(Module):
    """With a `quant_dtype`, the weight is rounded to steps of `weight_scale`, and the input to
    steps of `input_scale` if that is set."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        dtype: DTypeLike | None = None,
        quant_dtype: DTypeLike | None = None,
        weight_quant_dim: int | None = None,
    ) -> None:
        shape = (out_features, in_features)
        self.weight: Tensor = Unloaded(shape, dtype)
        self.bias: Tensor | None = Unloaded([out_features], dtype) if bias else None
        self.quant_dtype, self.weight_quant_dim = quant_dtype, weight_quant_dim
        scales = [] if weight_quant_dim is None else [shape[weight_quant_dim]]
        self.weight_scale: Tensor | None = None if quant_dtype is None else Unloaded(scales, dtype)
        self.input_scale: Tensor | None = None

    def _rounded(self, x: Tensor, scale: Tensor | None, dim: int | None = None) -> Tensor:
        if scale is None:
            return x
        return ops.dequantize(ops.quantize(x, scale, self.quant_dtype, dim), scale, x.dtype, dim)

    def forward(self, x: Tensor) -> Tensor:
        weight = self._rounded(self.weight, self.weight_scale, self.weight_quant_dim)
        y = self._rounded(x, self.input_scale) @ ops.transpose(weight, 0, 1)
        return y if self.bias is None else y + self.bias


class Conv(Module):
    """On [N, C, ...]. `padding` has a pair, before and after, for each spatial axis."""

    _op = "conv"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_dims: Sequence[int],
        padding: ops.Padding | None = None,
        stride: ops.Axes | None = None,
        groups: int = 1,
        dilation: ops.Axes | None = None,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"the channels do not divide into {groups} groups")
        whole, grouped = self._weight_channels(in_channels, out_channels)
        self.weight: Tensor = Unloaded([whole, grouped // groups, *kernel_dims], dtype)
        self.bias: Tensor | None = Unloaded([out_channels], dtype) if bias else None
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    @staticmethod
    def _weight_channels(inputs: int, outputs: int) -> tuple[int, int]:
        return outputs, inputs

    def forward(self, x: Tensor) -> Tensor:
        steps = self.stride, self.padding, self.dilation
        return apply(self._op, x, self.weight, self.bias, *steps, self.groups)


class ConvTranspose(Conv):
    """`padding` is cut from the result."""

    _op = "conv_transpose"

    @staticmethod
    def _weight_channels(inputs: int, outputs: int) -> tuple[int, int]:
        return inputs, outputs


class Embedding(Module):
    def __init__(
        self, num_embeddings: int, embedding_dim: int, dtype: DTypeLike | None = None
    ) -> None:
        self.weight: Tensor = Unloaded([num_embeddings, embedding_dim], dtype)

    def forward(self, x: Tensor) -> Tensor:
        return ops.gather(self.weight, 0, x)


class _Norm(Module):
    def __init__(self, shape: Sequence[int], dtype: DTypeLike | None, eps: float) -> None:
        self.weight: Tensor = Unloaded(shape, dtype)
        self.bias: Tensor = Unloaded(shape, dtype)
        self.eps = eps


class LayerNorm(_Norm):
    def __init__(
        self, normalized_shape: ops.Axes, dtype: DTypeLike | None = None, eps: float = 1e-5
    ) -> None:
        shape = [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape
        super().__init__(shape, dtype, eps)

    def forward(self, x: Tensor) -> Tensor:
        axes = range(-self.weight.rank, 0)
        y = apply("standardize", x, axes, self.eps)
        for size, wanted in zip(y.shape[axes.start :], self.weight.shape, strict=True):
            if isinstance(size, int) and size != wanted:  # it might broadcast
                raise ValueError(f"the input's last sizes must be {self.weight.shape}")
        return y * self.weight + self.bias


class GroupNorm(_Norm):
    def __init__(
        self, num_groups: int, num_channels: int, dtype: DTypeLike | None = None, eps: float = 1e-5
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__([num_channels], dtype, eps)
        self.num_groups = num_groups

    def forward(self, x: Tensor) -> Tensor:
        return apply("group_norm", x, self.weight, self.bias, self.num_groups, self.eps)


class InstanceNorm(GroupNorm):
    def __init__(
        self, num_channels: int, dtype: DTypeLike | None = None, eps: float = 1e-5
    ) -> None:
        super().__init__(num_channels, num_channels, dtype, eps)


class BatchNorm(_Norm):
    def __init__(
        self, num_features: int, dtype: DTypeLike | None = None, eps: float = 1e-5
    ) -> None:
        super().__init__([num_features], dtype, eps)
        self.running_mean: Tensor = Unloaded([num_features], dtype)
        self.running_var: Tensor = Unloaded([num_features], dtype)

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return apply("batch_norm", x, self.weight, self.bias, *statistics, self.eps)


Step = Callable[[Any], Any]


class Sequential(Module):
    """Modules or functions, one after another; given one by one, or as a dict by name."""

    def __init__(self, *modules: Step | Mapping[str, Step]) -> None:
        self.modules: dict[str, Step] = {}
        for index, module in enumerate(modules):
            self.modules |= module if isinstance(module, Mapping) else {str(index): module}

    def _members(self) -> dict[str, Any]:
        return self.modules

    def __len__(self) -> int:
        return len(self.modules)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.modules.values())

    def __getitem__(self, key: int | str) -> Step:
        return self.modules[key] if isinstance(key, str) else list(self)[key]

    def forward(self, x: Any) -> Any:
        for step in self:
            x = step(x)
        return x
