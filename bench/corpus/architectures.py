"""The networks: some written out here, some configured from their libraries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
import transformers as hf
from torch import Tensor, nn
from torchvision import models as tv
from torchvision.ops import nms


def conv(c_in: int, c_out: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(c_in, c_out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(c_out), nn.SiLU())


class UNet3D(nn.Module):
    """Three-level volumetric U-Net with trilinear upsampling."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.block(*c) for c in [(1, 16), (16, 32), (32, 64)])
        self.up = nn.ModuleList(self.block(*c) for c in [(96, 32), (48, 16)])
        self.head = nn.Conv3d(16, 3, 1)

    @staticmethod
    def block(c_in: int, c_out: int) -> nn.Module:
        layers: list[nn.Module] = []
        for c in (c_in, c_out):
            layers += [nn.Conv3d(c, c_out, 3, padding=1), nn.BatchNorm3d(c_out), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(F.max_pool3d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for block in self.up:
            x = F.interpolate(x, scale_factor=2.0, mode="trilinear")
            x = block(torch.cat([x, skips.pop()], 1))
        return self.head(x)


class SplitBlock(nn.Module):
    """Split the channels, chain bottlenecks on one half, and join every stage."""

    def __init__(self, c_in: int, c_out: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        c, self.residual = c_out // 2, residual
        self.enter, self.leave = conv(c_in, c_out, 1), conv((2 + depth) * c, c_out, 1)
        self.chain = nn.ModuleList(nn.Sequential(conv(c, c), conv(c, c)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for link in self.chain:
            y = link(parts[-1])
            parts.append(y + parts[-1] if self.residual else y)
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """YOLOv8-nano-style detector; boxes are decoded from 16-bin distributions (DFL)."""

    def __init__(self, size: int = 640, classes: int = 80) -> None:
        super().__init__()

        def stage(c: int, depth: int) -> nn.Module:
            return nn.Sequential(conv(c // 2, c, 3, 2), SplitBlock(c, c, depth, True))

        def heads(width: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(conv(c, width), conv(width, width), nn.Conv2d(width, width, 1))
                for c in (64, 128, 256)
            )

        self.to_p3 = nn.Sequential(conv(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.to_p4 = stage(128, 2)
        self.to_p5 = nn.Sequential(stage(256, 1), conv(256, 128, 1))
        self.pyramid = conv(512, 256, 1)
        self.up4, self.up3 = SplitBlock(384, 128), SplitBlock(192, 64)
        self.shrink3, self.shrink4 = conv(64, 64, 3, 2), conv(128, 128, 3, 2)
        self.down4, self.down5 = SplitBlock(192, 128), SplitBlock(384, 256)
        self.box_heads, self.class_heads = heads(64), heads(classes)

        cells = [
            (x + 0.5, y + 0.5, s) for s in (8, 16, 32) for y, x in np.ndindex(size // s, size // s)
        ]
        self.register_buffer("centres", torch.tensor(cells).T[:2].contiguous())
        self.register_buffer("strides", torch.tensor(cells).T[2:].contiguous())
        self.register_buffer("bins", torch.arange(16.0).view(1, 16, 1, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        p3 = self.to_p3(x)
        p4 = self.to_p4(p3)
        pools = [self.to_p5(p4)]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        p5 = self.pyramid(torch.cat(pools, 1))
        p4 = self.up4(torch.cat([F.interpolate(p5, scale_factor=2.0), p4], 1))
        p3 = self.up3(torch.cat([F.interpolate(p4, scale_factor=2.0), p3], 1))
        p4 = self.down4(torch.cat([self.shrink3(p3), p4], 1))
        p5 = self.down5(torch.cat([self.shrink4(p4), p5], 1))

        def apply(heads: nn.ModuleList) -> Tensor:
            levels = zip(heads, (p3, p4, p5), strict=True)
            return torch.cat([head(p).flatten(2) for head, p in levels], 2)

        odds = apply(self.box_heads).unflatten(1, (4, 16)).transpose(1, 2).softmax(1)
        near, far = F.conv2d(odds, self.bins).flatten(1, 2).chunk(2, 1)
        boxes = torch.cat([self.centres + (far - near) / 2, near + far], 1) * self.strides
        # Two outputs, so that pixel-sized boxes cannot hide an error in the scores.
        return boxes, apply(self.class_heads).sigmoid()


class SuperResolution(nn.Module):
    """4x upscaler: a PixelShuffle residual on top of a bicubic enlargement."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for c in [3] + [48] * 5:
            layers += [nn.Conv2d(c, 48, 3, padding=1), nn.PReLU(48)]
        self.body = nn.Sequential(*layers, nn.Conv2d(48, 48, 3, padding=1), nn.PixelShuffle(4))
        for layer in self.body[::2]:  # keep the residual as large as the skip
            nn.init.kaiming_normal_(layer.weight, a=0.25)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + F.interpolate(x, scale_factor=4.0, mode="bicubic")


class CRNN(nn.Module):
    """Text-line reader: convolutions, then two bidirectional LSTM layers."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for c_in, c_out, across in [(1, 64, 2), (64, 128, 2), (128, 256, 1), (256, 256, 1)]:
            layers += [conv(c_in, c_out), nn.MaxPool2d((2, across))]
        self.features = nn.Sequential(*layers)
        self.lstm = nn.LSTM(512, 256, num_layers=2, bidirectional=True)
        self.head = nn.Linear(512, 37)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.features(x).flatten(1, 2).permute(2, 0, 1)
        return self.head(self.lstm(columns)[0]).log_softmax(2)


class Flow(nn.Module):
    """RAFT-small with four refinement steps (GridSample); keeps the last estimate."""

    def __init__(self) -> None:
        super().__init__()
        self.raft = tv.optical_flow.raft_small()

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        return self.raft(before, after, num_flow_updates=4)[-1]


class SSDLite(nn.Module):
    """SSDLite with box decoding and class-agnostic NMS; keeps the ten best boxes."""

    def __init__(self) -> None:
        super().__init__()
        ssd = tv.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=21)
        self.backbone, self.head = ssd.backbone.eval(), ssd.head
        images, _ = ssd.eval().transform([torch.zeros(3, 320, 320)])
        anchors = ssd.anchor_generator(images, list(self.backbone(images.tensors).values()))[0]
        self.register_buffer("centres", (anchors[:, :2] + anchors[:, 2:]) / 2)
        self.register_buffer("sizes", anchors[:, 2:] - anchors[:, :2])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.head(list(self.backbone(x).values()))
        deltas = raw["bbox_regression"][0]
        centres = self.centres + deltas[:, :2] / 10 * self.sizes
        halves = (deltas[:, 2:] / 5).exp() * self.sizes / 2
        boxes = torch.cat([centres - halves, centres + halves], 1).clamp(0, 320)
        scores = raw["cls_logits"][0].softmax(1)[:, 1:].amax(1)
        keep = nms(boxes, scores, 0.5)[:10]
        return boxes[keep], scores[keep]


class Pick(nn.Module):
    """Keep only the named entries of a model's dictionary-like result."""

    def __init__(self, model: nn.Module, *keys: str) -> None:
        super().__init__()
        self.model, self.keys = model, keys

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        result = self.model(x) if mask is None else self.model(x, attention_mask=mask)
        return tuple(result[key] for key in self.keys)


def deeplab() -> nn.Module:
    return Pick(tv.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), "out")


def bert_mini() -> nn.Module:
    config = hf.BertConfig(
        hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024
    )
    return Pick(hf.BertModel(config), "last_hidden_state")


def gpt2() -> nn.Module:
    return Pick(hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=4, use_cache=False)), "logits")


def whisper_encoder() -> nn.Module:
    config = hf.WhisperConfig()  # the defaults are the "tiny" size
    return Pick(hf.WhisperModel(config).encoder, "last_hidden_state")


def segformer_b0() -> nn.Module:
    config = hf.SegformerConfig(num_labels=19)  # the defaults are the B0 size
    return Pick(hf.SegformerForSemanticSegmentation(config), "logits")


def wav2vec2_small() -> nn.Module:
    config = hf.Wav2Vec2Config(
        hidden_size=256,
        num_hidden_layers=4,
        num_attention_heads=4,
        intermediate_size=1024,
        conv_dim=(256,) * 7,
    )
    return Pick(hf.Wav2Vec2ForCTC(config), "logits")


def llama_tiny() -> nn.Module:
    config = hf.LlamaConfig(
        vocab_size=8000,
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        initializer_range=0.06,  # attention sharp enough for a wrong rotation to show
        use_cache=False,
    )
    return Pick(hf.LlamaForCausalLM(config), "logits")


def from_timm(name: str, **options: Any) -> Callable[[], nn.Module]:
    return lambda: timm.create_model(name, pretrained=False, **options)
