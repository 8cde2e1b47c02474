"""Real architectures, as `make corpus` exports them."""

import numpy as np
import pytest

from support import models, targets
from support.check import check
from support.kerf import ROOT

CORPUS = ROOT / ".corpus"
# Networks that need no other layout anywhere once their interface is channels-last.
CONVOLUTIONAL = [
    "deeplabv3_mobilenet_v3_large",
    "efficientnet_b0",
    "mobilenet_v3_large",
    "resnet50",
]
OTHERS = [
    "bert_mini",
    "convnext_tiny",
    "crnn_bilstm",
    "gpt2_4layer",
    "mobilevit_xs",
    "shufflenet_v2_x1_0",
    "super_resolution",
    "swin_t",
    "unet3d",
    "vit_small",
    "whisper_tiny_encoder",
    "yolov8n_style",
]

pytestmark = [
    pytest.mark.corpus,
    pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first"),
]


def check_recorded_inputs(name, *flags, target=targets.DEFAULT):
    path = CORPUS / f"{name}.onnx"
    with np.load(path.with_suffix(".npz")) as recorded:
        feeds = {value.name: recorded[value.name] for value in models.inputs(models.load(path))}
    return check(path, feeds, flags, target=target)


def padded_tokens(batch, length):
    generator = np.random.default_rng(length)
    lengths = generator.integers(1, length, size=(batch, 1), endpoint=True)
    return {
        "input_ids": generator.integers(30522, size=(batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


def test_every_exported_model_is_listed():
    assert {path.stem for path in CORPUS.glob("*.onnx")} == {*CONVOLUTIONAL, *OTHERS}


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_converts_without_flags(name):
    check_recorded_inputs(name)


def test_one_bert_file_is_right_at_three_shapes():
    shapes = [(1, 1), (3, 17), (2, 128)]
    file = check(CORPUS / "bert_mini.onnx", [padded_tokens(*shape) for shape in shapes])
    assert file.outputs[0].shape == (-1, -1, 256)


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_channels_last_leaves_no_transpose(name):
    assert check_recorded_inputs(name, "--channels-last").ops["TRANSPOSE"] == 0


@pytest.mark.parametrize("name", OTHERS)
def test_converts_with_channels_last(name):
    check_recorded_inputs(name, "--channels-last")


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
@pytest.mark.parametrize("target", targets.OTHERS)
def test_converts_for_the_other_targets(target, name):
    check_recorded_inputs(name, target=target)
