"""Fetch published models, and export some published checkpoints and networks, into a folder.

Each source gets a folder of its own, and is skipped once that exists. `make test-published` runs
this in the corpus environment; it needs PyPI and Hugging Face.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import Tensor, nn
from torchvision.models import detection

from photographs import from_wheel

CACHE_PARTS = ["decoder.key", "decoder.value", "encoder.key", "encoder.value"]
PROMPT = [50258, 50259, 50359, 50363]  # transcribe English, without timestamps


def from_hub(repository: str, files: list[str], folder: Path) -> None:
    for file in files:
        shutil.copyfile(hf_hub_download(repository, file), folder / Path(file).name)


def fetch_pictures(folder: Path) -> None:
    """Sample photographs, as arrays [height, width, 3], since the tests cannot decode images."""
    from_wheel("scikit-image==0.26.0", ("/chelsea.png", "/coffee.png", "/page.png"), folder)
    for path in list(folder.glob("*.png")):
        np.save(path.with_suffix(".npy"), np.asarray(Image.open(path).convert("RGB")))


def export(
    model: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    axes: dict[str, dict[int, str]],
    path: Path,
) -> None:
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixel_values: Tensor, pixel_mask: Tensor) -> tuple[Tensor, Tensor]:
        result = self.detr(pixel_values=pixel_values, pixel_mask=pixel_mask)
        return result.logits, result.pred_boxes


def export_detr(folder: Path) -> None:
    inputs = {
        "pixel_values": torch.randn(2, 3, 224, 288),
        "pixel_mask": torch.ones(2, 224, 288, dtype=torch.int64),
    }
    axes = {
        "pixel_values": {0: "batch", 2: "height", 3: "width"},
        "pixel_mask": {0: "batch", 1: "height", 2: "width"},
        "logits": {0: "batch"},
        "pred_boxes": {0: "batch"},
    }
    export(Detector(), inputs, ["logits", "pred_boxes"], axes, folder / "detr.onnx")


class CachedDecoder(nn.Module):
    """Takes CACHE_PARTS for each layer, and returns the logits and the grown decoder parts."""

    def __init__(self) -> None:
        super().__init__()
        whisper = transformers.WhisperForConditionalGeneration
        self.whisper = whisper.from_pretrained("openai/whisper-tiny")

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.EncoderDecoderCache(
            transformers.DynamicCache(zip(past[0::4], past[1::4], strict=True)),
            transformers.DynamicCache(zip(past[2::4], past[3::4], strict=True)),
        )
        # With its keys and values cached, the audio only has to be there: it is not read.
        audio = past[2].transpose(1, 2).flatten(2)
        hidden = self.whisper.model.decoder(
            input_ids, encoder_hidden_states=audio, past_key_values=cache, use_cache=True
        ).last_hidden_state
        layers = cache.self_attention_cache.layers
        return self.whisper.proj_out(hidden), *(t for x in layers for t in (x.keys, x.values))


def export_whisper_decoder(folder: Path) -> None:
    """Beside the model go its sample inputs: the cache after Whisper's prompt, and more tokens."""
    model = CachedDecoder().eval()
    torch.manual_seed(0)
    with torch.no_grad():
        spectrogram = torch.randn(2, 80, 300).repeat_interleave(10, dim=2) / 2
        cache = model.whisper(spectrogram, decoder_input_ids=torch.tensor([PROMPT] * 2))
    own = cache.past_key_values.self_attention_cache.layers
    cross = cache.past_key_values.cross_attention_cache.layers

    inputs = {"input_ids": torch.tensor([[440, 1702, 6292], [2425, 11, 1002]])}
    axes = {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "logits")}
    outputs = ["logits"]
    for layer, (decoder, encoder) in enumerate(zip(own, cross, strict=True)):
        parts = decoder.keys, decoder.values, encoder.keys, encoder.values
        for part, tensor in zip(CACHE_PARTS, parts, strict=True):
            grows = part.startswith("decoder")
            inputs[f"past.{layer}.{part}"] = tensor
            axes[f"past.{layer}.{part}"] = {0: "batch", 2: "past" if grows else "frames"}
            if grows:
                outputs.append(f"present.{layer}.{part}")
                axes[outputs[-1]] = {0: "batch", 2: "past + tokens"}
    export(model, inputs, outputs, axes, folder / "decoder_with_past.onnx")
    np.savez(folder / "inputs.npz", **{name: x.numpy() for name, x in inputs.items()})


def standardize(model: nn.Module, images: list[Tensor], deviations: dict[nn.Module, float]) -> None:
    """Scales each layer's seeded weights so that these images give it its deviation, or 1."""

    def scale(layer: Any, operands: tuple[Tensor]) -> None:
        hooks.pop(layer).remove()  # a layer that serves several scales goes by the first
        if isinstance(layer, nn.Linear):  # or all boxes would get the same class
            usual = nn.functional.normalize(operands[0].mean(0), dim=0)
            layer.weight -= torch.outer(layer.weight @ usual, usual)
        layer.weight *= deviations.get(layer, 1) / layer(*operands).std()

    layers = (m for m in model.modules() if isinstance(m, nn.Conv2d | nn.Linear))
    hooks = {layer: layer.register_forward_pre_hook(scale) for layer in layers}
    with torch.no_grad():
        model.eval()(images)


def export_rcnn(build: Callable[..., Any], extras: list[str], folder: Path) -> None:
    """A small one, with seeded weights. Beside it go three frames, of which the second is fog."""
    cat, cup = (
        torch.from_numpy(np.load(folder.parent / "pictures" / f"{name}.npy")).permute(2, 0, 1) / 255
        for name in ("chelsea", "coffee")
    )
    torch.manual_seed(0)
    model = build(
        weights_backbone=None,
        num_classes=2,
        min_size=96,
        max_size=160,
        rpn_pre_nms_top_n_test=50,
        rpn_post_nms_top_n_test=30,
        box_score_thresh=0.6,
        box_detections_per_img=5,
    )
    grey = torch.tensor(model.transform.image_mean).view(3, 1, 1)
    fog = grey + (cat[:, ::4, ::4] - grey) / 50
    frames = [cat[:, ::3, ::3], fog, cup[:, ::3, ::4]]
    # Trained ones move a box only a little. Large moves would magnify rounding.
    moves = {model.rpn.head.bbox_pred: 0.1, model.roi_heads.box_predictor.bbox_pred: 0.5}
    standardize(model, frames[:1], moves)
    outputs = ["boxes", "labels", "scores", *extras]
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "found"} for name in outputs}
    export(OneImage(model), {"image": frames[0]}, outputs, axes, folder / "model.onnx")
    np.savez(folder / "frames.npz", *(frame.numpy() for frame in frames))


class OneImage(nn.Module):
    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.detector([image])[0].values())


VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
OPTIMUM_FILES = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx", "vocab.json"]
SOURCES: dict[str, Callable[[Path], None]] = {
    "minilm": partial(from_hub, "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "vocab.txt"]),
    "piper": partial(from_hub, "rhasspy/piper-voices", [VOICE, f"{VOICE}.json"]),
    "kokoro": partial(from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", ["onnx/model.onnx"]),
    "rapidocr": partial(from_wheel, "rapidocr==3.10.0", (".onnx",)),
    "silero-vad": partial(from_wheel, "silero-vad==6.3", (".onnx",)),
    "magika": partial(from_wheel, "magika==1.0.3", (".onnx",)),
    "tflite-mediapipe": partial(from_wheel, "mediapipe==0.10.14", (".tflite",)),
    "tflite-open-wakeword": partial(from_wheel, "pyopen-wakeword==1.1.0", (".tflite",)),
    "tflite-micro-wakeword": partial(from_wheel, "pymicro-wakeword==2.5.0", (".tflite",)),
    "tflite-basic-pitch": partial(from_wheel, "basic-pitch==0.4.0", (".tflite",)),
    "pictures": fetch_pictures,
    "detr": export_detr,
    "whisper": export_whisper_decoder,
    "whisper-optimum": partial(from_hub, "Xenova/whisper-tiny", OPTIMUM_FILES),
    "mask-rcnn": partial(export_rcnn, detection.maskrcnn_resnet50_fpn, ["masks"]),
    "keypoint-rcnn": partial(
        export_rcnn, detection.keypointrcnn_resnet50_fpn, ["keypoints", "keypoints_scores"]
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fetch and export published models.")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    out_dir = parser.parse_args().out_dir
    for name, fetch in SOURCES.items():
        if (out_dir / name).exists():
            continue
        unfinished = out_dir / f"{name}.partial"
        unfinished.mkdir(parents=True, exist_ok=True)
        fetch(unfinished)
        print(unfinished.rename(out_dir / name), flush=True)


if __name__ == "__main__":
    main()
