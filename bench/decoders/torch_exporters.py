"""torch.export and torch.onnx, with the cache as inputs and outputs. They need transformers 5."""

from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from torch.export import Dim
from transformers.cache_utils import Cache, DynamicLayer
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

from . import checkpoints
from .families import CACHE, POSITIONS

Tensors = list[torch.Tensor]


class Growing(torch.nn.Module):
    """The new keys and values are appended to the old."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        position_ids: torch.Tensor,
        past: Tensors,
    ) -> Tensors:
        cache = Cache(layers=[_holding(DynamicLayer(), *pair) for pair in _pairs(past)])
        results = self.model(
            input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
        )
        return [results.logits, *_contents(cache)]


class FixedLayer(DynamicLayer):
    """Keys and values of a fixed length, into which the new ones go at their positions."""

    def __init__(self, positions: torch.Tensor) -> None:
        super().__init__()
        self.positions = positions

    def write(self, cache: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
        return cache.index_copy(2, self.positions, fresh)

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        self.keys: torch.Tensor = self.write(self.keys, keys)
        self.values: torch.Tensor = self.write(self.values, values)
        return self.keys, self.values


class ScatteredLayer(FixedLayer):
    def write(self, cache: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
        inputs = [cache, fresh, self.positions[:1]]
        return torch.onnx.ops.symbolic(
            "TensorScatter", inputs, dtype=cache.dtype, shape=cache.shape, version=23
        )


class Fixed(torch.nn.Module):
    def __init__(self, model: Any, layer: type[FixedLayer]) -> None:
        super().__init__()
        self.model, self.layer = model, layer

    def forward(
        self, input_ids: torch.Tensor, cache_position: torch.Tensor, past: Tensors
    ) -> Tensors:
        cache = Cache(layers=[_holding(self.layer(cache_position), *p) for p in _pairs(past)])
        config = self.model.config
        distance = cache_position[:, None] - torch.arange(CACHE)

        def mask(window: int | None) -> torch.Tensor:
            seen = (distance >= 0) & (distance < window) if window else distance >= 0
            return torch.where(seen, 0.0, torch.finfo(torch.float32).min)[None, None]

        masks: Any = mask(getattr(config, "sliding_window", None))
        if getattr(config, "layer_types", None):
            masks = {"sliding_attention": masks, "full_attention": mask(None)}
        results = self.model(
            input_ids,
            attention_mask=masks,
            position_ids=cache_position[None],
            past_key_values=cache,
        )
        return [results.logits, *_contents(cache)]


def _pairs(past: Tensors) -> Any:
    return zip(past[::2], past[1::2], strict=True)


def _holding(layer: Any, keys: torch.Tensor, values: torch.Tensor) -> Any:
    layer.keys, layer.values, layer.is_initialized = keys, values, True
    return layer


def _contents(cache: Any) -> Tensors:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _zeros(model: Any, length: int) -> Tensors:
    with torch.no_grad():
        cache = model(torch.tensor([[0]])).past_key_values
    return [torch.zeros(1, t.shape[1], length, t.shape[3]) for t in _contents(cache)]


def _growing(model: Any) -> Any:
    past = _zeros(model, 5)
    ids = torch.arange(3)[None]
    arguments = (ids, torch.ones(1, 8, dtype=torch.int64), ids + 5, past)
    new, old = Dim("new", max=POSITIONS), Dim("old", min=0, max=POSITIONS)
    shapes = ({1: new}, {1: Dim.DYNAMIC}, {1: new}, [{2: old}] * len(past))
    return torch.export.export(Growing(model), arguments, dynamic_shapes=shapes)


def _fixed(model: Any, layer: type[FixedLayer]) -> Any:
    past = _zeros(model, CACHE)
    new = Dim("new", max=CACHE - 1)
    shapes = ({1: new}, {0: new}, [None] * len(past))
    arguments = (torch.arange(3)[None], torch.arange(3), past)
    return torch.export.export(Fixed(model, layer), arguments, dynamic_shapes=shapes)


def _onnx_attention(
    module: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    scale, cap = options.get("scaling"), options.get("softcap") or 0.0
    result = torch.onnx.ops.attention(query, key, value, mask, scale=scale, softcap=cap)[0]
    return result.transpose(1, 2).contiguous(), None


def _with_onnx_attention(checkpoint: Path) -> Any:
    transformers.AttentionInterface.register("onnx", _onnx_attention)
    AttentionMaskInterface.register("onnx", sdpa_mask)
    model = checkpoints.load(checkpoint)
    model.set_attn_implementation("onnx")
    return model


def _to_onnx(program: Any, folder: Path, opset: int) -> None:
    model = torch.onnx.export(program, opset_version=23, verbose=False).model_proto
    (default,) = (entry for entry in model.opset_import if not entry.domain)
    default.version = opset  # PyTorch writes none later than 23
    onnx.save(model, folder / "model.onnx")


def pt2(checkpoint: Path, folder: Path) -> None:
    torch.export.save(_growing(checkpoints.load(checkpoint)), folder / "model.pt2")


def pt2_static(checkpoint: Path, folder: Path) -> None:
    torch.export.save(_fixed(checkpoints.load(checkpoint), FixedLayer), folder / "model.pt2")


def attention(checkpoint: Path, folder: Path) -> None:
    _to_onnx(_growing(_with_onnx_attention(checkpoint)), folder, 23)


def scatter(checkpoint: Path, folder: Path) -> None:
    _to_onnx(_fixed(_with_onnx_attention(checkpoint), ScatteredLayer), folder, 24)
