"""Each kerf spelling in docs/migrating.md does what Model Optimizer's flag beside it does."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from support import kerf, models, oracle
from support.targets import openvino

PAGE = kerf.ROOT / "docs" / "migrating.md"
WEIGHTS = {"w": models.random(4, 3, 3, 3), "v": models.random(512, 4, 1, 1)}
HEAD = (
    "g = Cast<to=1>(gain) heat = Mul(features, g) wide = Conv(heat, v) scores = GlobalMaxPool(wide)"
)
BODY = f"{{ features = Conv(image, w) {HEAD} }}"
MODEL = models.build(f"(float[N,3,H,W] image, int64 gain) => (heat, scores) {BODY}", WEIGHTS)
GAIN = np.array(2)


def source(image, gain=GAIN, outputs="heat, scores"):
    model = models.build(f"(float[N,3,H,W] image, int64 gain) => ({outputs}) {BODY}", WEIGHTS)
    return oracle.run(model, {"image": image.astype(np.float32), "gain": gain})


def head(features, gain):
    text = f"(float[N,4,H,W] features, int64 gain) => (heat, scores) {{ {HEAD} }}"
    return oracle.run(models.build(text, WEIGHTS), {"features": features, "gain": gain})


def per_channel(*values):
    return np.reshape(values, (3, 1, 1))


def heat_turned(image, gain):
    heat, scores = source(image, gain)
    return heat.transpose(0, 2, 3, 1), scores


class Row(NamedTuple):
    inputs: str = "image f32[?,3,?,?] gain i64[]"  # as OpenVINO reads them from the file
    expected: Callable = source
    fed: tuple = (1, 3, 8, 6)


ROWS = {
    "--shape image=1,3,8,6": Row("image f32[1,3,8,6] gain i64[]"),
    "--shape image=?,3,-1,6": Row("image f32[?,3,?,6] gain i64[]"),
    "--shape image=1..4,3,..100,4..": Row("image f32[1..4,3,..100,4..] gain i64[]"),
    "--batch 4": Row("image f32[4,3,?,?] gain i64[]", fed=(4, 3, 8, 6)),
    "--input gain --input image": Row("gain i64[] image f32[?,3,?,?]"),
    "--input features --shape features=1,4,5,5": Row(
        "features f32[1,4,5,5] gain i64[]", head, (1, 4, 5, 5)
    ),
    "--input-type image=uint8": Row("image u8[?,3,?,?] gain i64[]"),
    "--freeze gain=2": Row("image f32[?,3,?,?]"),
    "--output scores --output features": Row(
        expected=lambda image, gain: source(image, gain, "scores, features")
    ),
    "--mean image=1,2,3": Row(expected=lambda image, gain: source(image - per_channel(1, 2, 3))),
    "--scale image=2,4,8": Row(expected=lambda image, gain: source(image / per_channel(2, 4, 8))),
    "--scale 255": Row(expected=lambda image, gain: source(image / 255)),
    "--reverse-channels": Row(expected=lambda image, gain: source(image[:, ::-1])),
    "--layout image=nchw": Row(),
    "--layout image(nchw->nhwc)": Row(
        "image f32[?,?,?,3] gain i64[]",
        lambda image, gain: source(image.transpose(0, 3, 1, 2)),
        (1, 8, 6, 3),
    ),
    "--layout heat=nchw:nhwc": Row(expected=heat_turned),
    "--quantize fp16": Row(),
}


def test_every_row_of_the_page_is_tried():
    table = PAGE.read_text().partition("## Model Optimizer")[2].partition("### Options")[2]
    assert re.findall(r"^\| `.*?` \| `(--.*?)` \|", table, re.MULTILINE) == list(ROWS)


@pytest.mark.parametrize("flags", ROWS)
def test_row(flags):
    row = ROWS[flags]
    file = openvino.convert(MODEL, *flags.split())
    ports = [
        f"{port.any_name} {port.element_type.get_type_name()}{port.partial_shape}"
        for port in file.model.inputs
    ]
    assert " ".join(ports) == row.inputs

    feeds = {
        port.name: GAIN if port.name == "gain" else models.random(*row.fed, dtype=port.dtype)
        for port in file.inputs
    }
    is_half = flags == "--quantize fp16"
    assert is_half == (file.xml.find(".//data[@element_type='f16']") is not None)
    for actual, expected in zip(openvino.run(file, feeds), row.expected(**feeds), strict=True):
        oracle.assert_close(actual, expected, tolerance=1e-3 if is_half else oracle.TOLERANCE)
