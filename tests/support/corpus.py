"""The real architectures that `make corpus` exports."""

import numpy as np
import pytest

from . import models, targets
from .check import check
from .kerf import ROOT, Refused

CORPUS = ROOT / ".corpus"
# Networks that need no other layout anywhere once their interface is channels-last.
CONVOLUTIONAL = [
    "deeplabv3_mobilenet_v3_large",
    "densenet121",
    "efficientnet_b0",
    "ghostnet_100",
    "mobilenet_v3_large",
    "regnet_y_400mf",
    "resnet50",
]
OTHERS = [
    "bert_mini",
    "convnext_tiny",
    "crnn_bilstm",
    "efficientformerv2_s0",
    "gpt2_4layer",
    "levit_128s",
    "llama_tiny",
    "maxvit_nano",
    "mobilevit_xs",
    "r2plus1d_18",
    "raft_small",
    "segformer_b0",
    "shufflenet_v2_x1_0",
    "ssdlite_nms",
    "super_resolution",
    "swin_t",
    "unet3d",
    "vit_small",
    "wav2vec2_small",
    "whisper_tiny_encoder",
    "yolov8n_style",
]

MARKS = [
    pytest.mark.corpus,
    pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first"),
]


# With random weights it magnifies rounding a hundredfold: ONNX Runtime itself is over a third of
# the tolerance from float64.
ILL_CONDITIONED = "levit_128s"
DATA_DEPENDENT = "ssdlite_nms"  # in the sizes of its outputs


def recorded_feeds(path):
    with np.load(path.with_suffix(".npz")) as recorded:
        return {value.name: recorded[value.name] for value in models.inputs(models.load(path))}


def may_round_too_much(request, name):
    """For a comparison with ONNX Runtime, whose outcome then depends on the processor."""
    if name == ILL_CONDITIONED:
        reason = "it is judged against float64 instead"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))


def check_recorded_inputs(name, *flags, target=targets.DEFAULT):
    path = CORPUS / f"{name}.onnx"
    if name == DATA_DEPENDENT and not targets.load(target).HAS_DYNAMIC_SHAPES:
        with pytest.raises(Refused, match="add --nms fixed"):
            check(path, recorded_feeds(path), flags, target=target)
        return None
    return check(path, recorded_feeds(path), flags, target=target)
