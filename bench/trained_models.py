"""Export trained models at static shapes, with real inputs to calibrate on and to be judged on.

OUT_DIR/NAME gets model.onnx, calibration.npz and held_out.npz, whose arrays are keyed by input name
and count samples along axis 0. `make trained` runs this in the corpus environment; it needs PyPI
and Hugging Face.

The images to calibrate on are crops of five photographs, and those held out are crops of five
others. The sentences are from Python's language reference, and none is in both sets.
"""

import argparse
import random
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn

import photographs
from published_models import export

CALIBRATION_COUNT = 64
HELD_OUT_COUNT = 200
TOKENS = 64

Trained = tuple[nn.Module, dict[str, Tensor], str]  # with its inputs, and the name of its output


@cache
def crops() -> Tensor:
    return torch.from_numpy(photographs.crops(CALIBRATION_COUNT, HELD_OUT_COUNT))


def images(mean: Sequence[float], deviation: Sequence[float]) -> dict[str, Tensor]:
    centred = crops() - torch.tensor(mean).view(3, 1, 1)
    return {"image": centred / torch.tensor(deviation).view(3, 1, 1)}


def sentences() -> list[str]:
    """Whole sentences of prose, without code, tables or headings."""
    paragraphs = (" ".join(x.split()) for text in topics.values() for x in text.split("\n\n"))
    pieces = (piece for x in paragraphs for piece in re.split(r"(?<=\.) (?=[A-Z])", x))
    prose = {piece for piece in pieces if re.fullmatch(r"[A-Z][\w ,;'\"()-]{30,250}\.", piece)}
    return random.Random(0).sample(sorted(prose), CALIBRATION_COUNT + HELD_OUT_COUNT)


def save(model: nn.Module, inputs: dict[str, Tensor], output: str, folder: Path) -> None:
    export(model, {name: x[:1] for name, x in inputs.items()}, [output], {}, folder / "model.onnx")
    parts = {"calibration": slice(CALIBRATION_COUNT), "held_out": slice(CALIBRATION_COUNT, None)}
    for part, span in parts.items():
        np.savez(folder / part, **{name: x[span].numpy() for name, x in inputs.items()})


def from_timm(checkpoint: str) -> Trained:
    model = timm.create_model(checkpoint, pretrained=True)
    return model, images(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]), "logits"


class Classifier(nn.Module):
    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_pretrained(
            checkpoint, attn_implementation="eager"
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.model(pixel_values=image).logits


def classifier(checkpoint: str) -> Trained:
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    inputs = images(processor.image_mean, processor.image_std)
    # Half as many are held out, since each takes four times as long as on resnet50.
    count = CALIBRATION_COUNT + HELD_OUT_COUNT // 2
    return Classifier(checkpoint), {name: x[:count] for name, x in inputs.items()}, "logits"


class Embedder(nn.Module):
    """The mean over the tokens that are not padding, scaled to unit length."""

    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(checkpoint, attn_implementation="eager")

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        hidden = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        weights = attention_mask.unsqueeze(-1).float()
        return nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1))


def embedder(checkpoint: str) -> Trained:
    tokens = transformers.AutoTokenizer.from_pretrained(checkpoint)(
        sentences(), padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    inputs = {name: tokens[name] for name in ("input_ids", "attention_mask")}
    return Embedder(checkpoint), inputs, "embedding"


MODELS: dict[str, Callable[[], Trained]] = {
    "mobilenetv3_small": partial(from_timm, "mobilenetv3_small_100.lamb_in1k"),
    "mobilenetv3_large": partial(from_timm, "mobilenetv3_large_100.ra_in1k"),
    "efficientnet_b0": partial(from_timm, "efficientnet_b0.ra_in1k"),
    "mobilenetv2": partial(from_timm, "mobilenetv2_100.ra_in1k"),
    "resnet18": partial(from_timm, "resnet18.a1_in1k"),
    "minilm": partial(embedder, "sentence-transformers/all-MiniLM-L6-v2"),
    "resnet50": partial(from_timm, "resnet50.a1_in1k"),
    "vit": partial(classifier, "google/vit-base-patch16-224"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Export trained models with real inputs.")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    out_dir = parser.parse_args().out_dir
    for name, make in MODELS.items():
        (out_dir / name).mkdir(parents=True, exist_ok=True)
        save(*make(), out_dir / name)
        print(out_dir / name, flush=True)


if __name__ == "__main__":
    main()
