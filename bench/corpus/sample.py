"""A seeded sample of timm's and transformers' architectures, small enough to try by the hundred."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import timm
import torch
import transformers as hf
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from .inputs import Tensors, signal, tokens

MOST_PARAMETERS, MOST_PIXELS, MOST_OF_A_FAMILY = 30e6, 256, 2
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "embed_dim", "emb_dim", "dim"], 64),
    **dict.fromkeys(["intermediate_size", "d_ff", "encoder_ffn_dim", "decoder_ffn_dim"], 96),
    **dict.fromkeys(["moe_intermediate_size", "ffn_dim", "hidden_dim"], 96),
    **dict.fromkeys(["num_hidden_layers", "encoder_layers", "decoder_layers", "num_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "encoder_attention_heads", "num_heads"], 4),
    **{"decoder_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "d_kv": 16},
}


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[[], nn.Module]
    sample: Callable[[], Tensors]
    other: Callable[[], Tensors] | None = None  # of another length, if that is to be dynamic


class Positional(nn.Module):
    """Takes the inputs in order, and returns only tensors."""

    def __init__(self, config: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = hf.AutoModel.from_config(config).float(), names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.names, inputs, strict=True)))
        leaves = pytree.tree_leaves(list(result.values()))
        return tuple(x for x in leaves if isinstance(x, Tensor))


def _outline(build: Callable[[], nn.Module]) -> Any:
    with torch.device("meta"):
        model = build()
    if sum(p.numel() for p in model.parameters()) > MOST_PARAMETERS:
        raise ValueError("it is too large")
    return model


def of_timm(seed: int) -> Iterator[Architecture]:
    names, taken = timm.list_models(), Counter[str]()
    families = {
        n: family for family in timm.list_modules() for n in timm.list_models(module=family)
    }
    for name in random.Random(seed).sample(names, len(names)):
        if taken[families[name]] < MOST_OF_A_FAMILY:
            with suppress(Exception):
                build = partial(timm.create_model, name)
                shape = _outline(build).pretrained_cfg["input_size"]
                if max(shape) <= MOST_PIXELS:
                    taken[families[name]] += 1
                    yield Architecture(name, build, signal(1, *shape))


def _shrunk(kind: str) -> Any:
    usual = hf.AutoConfig.for_model(kind)
    keys = {usual.attribute_map.get(key, key): size for key, size in SMALL.items()}
    sizes = {key: size for key, size in keys.items() if isinstance(vars(usual).get(key), int)}
    return hf.AutoConfig.for_model(kind, **sizes, use_cache=False)


def _text(config: Any, length: int) -> Tensors:
    inputs = tokens(2, length, min(config.vocab_size, 1000), mask=True)()
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"][:, :5].clone()
    return inputs


def _of_config(kind: str) -> Architecture:
    config, other = _shrunk(kind), None
    match _outline(partial(hf.AutoModel.from_config, config)).main_input_name:
        case "input_ids":
            sample: Callable[[], Tensors] = partial(_text, config, 12)
            other = partial(_text, config, 21)
        case "pixel_values":
            side = getattr(config, "image_size", 224)
            sides = [side] * 2 if isinstance(side, int) else side
            if max(sides) > MOST_PIXELS:
                raise ValueError("its images are too large")
            sample = signal(1, getattr(config, "num_channels", 3), *sides, name="pixel_values")
        case "input_values":
            sample = signal(1, 4000, name="input_values")
        case name:
            raise ValueError(f"nothing here makes {name}")
    return Architecture(kind, partial(Positional, config, list(sample())), sample, other)


def of_transformers(seed: int) -> Iterator[Architecture]:
    kinds = sorted(MODEL_MAPPING_NAMES)
    for kind in random.Random(seed).sample(kinds, len(kinds)):
        with suppress(Exception):
            yield _of_config(kind)
