"""The models of the corpus, each with its input, its opset and so its exporter."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import nn
from torchvision import models as tv

from .architectures import (
    CRNN,
    Detector,
    Flow,
    SSDLite,
    SuperResolution,
    UNet3D,
    bert_mini,
    deeplab,
    from_timm,
    gpt2,
    llama_tiny,
    segformer_b0,
    wav2vec2_small,
    whisper_encoder,
)
from .inputs import Tensors, frame_pair, signal, tokens


@dataclass(frozen=True)
class Spec:
    """How to build one model and how to export it."""

    build: Callable[[], nn.Module]
    sample: Callable[[], Tensors]  # fresh random inputs on every call
    opset: int  # up to 17: TorchScript exporter; from 18: dynamo exporter
    outputs: tuple[str, ...] = ("output",)
    dynamic: dict[int, str] = field(default_factory=dict)  # axes of all inputs and outputs

    @property
    def dynamo(self) -> bool:
        return self.opset >= 18


IMAGE = signal(1, 3, 224, 224)
MODELS: dict[str, Spec] = {
    "resnet50": Spec(tv.resnet50, IMAGE, 11),
    "mobilenet_v3_large": Spec(tv.mobilenet_v3_large, IMAGE, 18),
    "efficientnet_b0": Spec(tv.efficientnet_b0, IMAGE, 13),
    "shufflenet_v2_x1_0": Spec(tv.shufflenet_v2_x1_0, IMAGE, 12),
    "convnext_tiny": Spec(tv.convnext_tiny, IMAGE, 18),
    "vit_small": Spec(from_timm("vit_small_patch16_224"), IMAGE, 20),
    "swin_t": Spec(tv.swin_t, IMAGE, 17),
    "mobilevit_xs": Spec(from_timm("mobilevit_xs"), signal(1, 3, 256, 256), 14),
    "deeplabv3_mobilenet_v3_large": Spec(deeplab, signal(1, 3, 320, 320), 13),
    "unet3d": Spec(UNet3D, signal(1, 1, 32, 48, 64), 16),
    "yolov8n_style": Spec(Detector, signal(1, 3, 640, 640), 17, ("boxes", "scores")),
    "super_resolution": Spec(SuperResolution, signal(1, 3, 96, 128), 18),
    "bert_mini": Spec(bert_mini, tokens(2, 64, 30522, True), 18, dynamic={0: "batch", 1: "seq"}),
    "gpt2_4layer": Spec(gpt2, tokens(1, 64, 50257), 18),
    "whisper_tiny_encoder": Spec(whisper_encoder, signal(1, 80, 3000), 17),
    "crnn_bilstm": Spec(CRNN, signal(1, 1, 32, 128), 14),
    "regnet_y_400mf": Spec(tv.regnet_y_400mf, IMAGE, 13, dynamic={0: "batch"}),
    "densenet121": Spec(tv.densenet121, IMAGE, 11),
    # In torch 2.10, dynamo's exporter gives this and r2plus1d_18 biases of the wrong length.
    "ghostnet_100": Spec(from_timm("ghostnet_100"), IMAGE, 13),
    "levit_128s": Spec(from_timm("levit_128s"), IMAGE, 14),
    "efficientformerv2_s0": Spec(from_timm("efficientformerv2_s0"), IMAGE, 17),
    "maxvit_nano": Spec(from_timm("maxvit_nano_rw_256"), signal(1, 3, 256, 256), 17),
    "segformer_b0": Spec(segformer_b0, signal(1, 3, 256, 256), 18),
    "raft_small": Spec(Flow, frame_pair, 16),
    "r2plus1d_18": Spec(tv.video.r2plus1d_18, signal(1, 3, 8, 64, 64), 15),
    "wav2vec2_small": Spec(wav2vec2_small, signal(1, 16000), 18),
    "llama_tiny": Spec(llama_tiny, tokens(1, 64, 8000), 20),
    "ssdlite_nms": Spec(SSDLite, signal(1, 3, 320, 320), 12, ("boxes", "scores")),
}
