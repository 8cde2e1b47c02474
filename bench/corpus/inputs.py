"""Random inputs that exercise a model."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Tensors = dict[str, Tensor]


def signal(*shape: int, name: str = "input") -> Callable[[], Tensors]:
    """Noise over a coarse pattern: white noise alone averages out under pooling."""

    def sample() -> Tensors:
        if len(shape) < 3:
            return {name: torch.randn(shape)}
        coarse = torch.randn(*shape[:2], *[3] * (len(shape) - 2))
        return {name: F.interpolate(coarse, shape[2:]) + 0.5 * torch.randn(shape)}

    return sample


def frame_pair() -> Tensors:
    return signal(1, 3, 128, 160, name="before")() | signal(1, 3, 128, 160, name="after")()


def tokens(batch: int, length: int, vocab: int, mask: bool = False) -> Callable[[], Tensors]:
    """Token ids and, if asked, a mask that pads the end of the last row."""

    def sample() -> Tensors:
        inputs = {"input_ids": torch.randint(vocab, (batch, length))}
        if mask:
            inputs["attention_mask"] = torch.ones(batch, length, dtype=torch.int64)
            inputs["attention_mask"][-1, -length // 4 :] = 0
        return inputs

    return sample
