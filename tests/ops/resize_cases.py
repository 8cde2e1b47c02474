"""Models of one Resize node, random ones among them, and what they should compute."""

import math
import random
from dataclasses import dataclass, field
from fractions import Fraction
from unittest import mock

import numpy as np
from onnx import helper
from onnx.reference.ops import op_resize
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from support import models, oracle
from support.nodes import reference

GRIDS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
ROUNDINGS = {
    "round_prefer_floor": lambda position: math.ceil(position - Fraction(1, 2)),
    "round_prefer_ceil": lambda position: math.floor(position + Fraction(1, 2)),
    "floor": math.floor,
    "ceil": math.ceil,
}
ORT_REFUSALS = (ort_errors.Fail, ort_errors.NotImplemented, ort_errors.RuntimeException)


def resize(shape, dtype=np.float32, opset=19, fed=(), **given):
    """`given` holds the attributes, roi, scales and sizes. Operands in `fed` are inputs."""
    operands = {name: given.pop(name) for name in ("roi", "scales", "sizes") if name in given}
    operands = {name: as_operand(name, value) for name, value in operands.items()}
    if opset in (11, 12):  # these need empty tensors for omitted inputs
        operands = {name: np.empty(0, np.float32) for name in ("roi", "scales")} | operands
    if "grid" in given:
        given["coordinate_transformation_mode"] = given.pop("grid")

    def declare(name, dtype, shape):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    constants = {name: value for name, value in operands.items() if name not in fed}
    model = models.build("(float x) => (y) { y = Identity(x) }", constants, opset)
    names = ["scales"] if opset < 11 else ["roi", "scales", "sizes"]
    inputs = ["x", *(name if name in operands else "" for name in names)]
    while not inputs[-1]:
        inputs.pop()
    graph = model.graph
    graph.node[0].CopyFrom(
        helper.make_node("Resize" if opset >= 10 else "Upsample", inputs, ["y"], **given)
    )
    graph.input[0].CopyFrom(declare("x", dtype, shape))
    graph.input.extend(declare(name, operands[name].dtype, operands[name].shape) for name in fed)
    graph.output[0].CopyFrom(declare("y", dtype, [None] * len(shape)))
    return model


def as_operand(name, value):
    return np.asarray(value, np.int64 if name == "sizes" else np.float32)


def mended_reference(model, feeds):
    """The reference reads one element too far left at a position a hair above an integer."""
    positions = op_resize._compute_x_ori

    def rounded(*args):
        found, outside = positions(*args)
        return np.round(found, 10), outside

    with mock.patch.object(op_resize, "_compute_x_ori", rounded):
        return reference(model, feeds)


def exact_positions(grid, length, size):
    scale, half = Fraction(size, length), Fraction(1, 2)
    if grid == "align_corners":
        return [Fraction(i * (length - 1), max(size - 1, 1)) for i in range(size)]
    if grid == "asymmetric" or size == length:
        return [i / scale for i in range(size)]
    if grid == "pytorch_half_pixel" and size == 1:
        return [Fraction(0)]
    return [
        (i + half) / scale - (0 if grid == "tf_half_pixel_for_nn" else half) for i in range(size)
    ]


def exact_nearest(x, sizes, grid, rounding):
    """Nearest in rational arithmetic, which is the oracle where float32 can round a tie away."""
    for axis, size in enumerate(sizes):
        indices = list(map(ROUNDINGS[rounding], exact_positions(grid, x.shape[axis], size)))
        x = np.take(x, indices, axis, mode="clip")
    return x


@dataclass
class Case:
    shape: list
    dynamic: list  # of bool, by axis
    given: dict  # for `resize`
    fed: list = field(default_factory=list)
    opset: int = 19

    def model(self):
        declared = [f"d{i}" if self.dynamic[i] else size for i, size in enumerate(self.shape)]
        return resize(declared, opset=self.opset, fed=self.fed, **self.given)

    def feeds(self):
        operands = {name: as_operand(name, self.given[name]) for name in self.fed}
        return {"x": models.random(*self.shape)} | operands

    def expected(self):
        """None if the case cannot be judged."""
        y = self._by_oracle()
        if y is None or (y.size and np.ptp(y) < 0.05 and np.abs(y).max() > 0):
            return None  # the tolerance is a share of the range
        # RESIZE_BILINEAR and XNNPACK's SUM stop with an error if a tensor turns out empty.
        interpolates_nothing = self.given["mode"] != "nearest" and not y.size
        return None if interpolates_nothing and (any(self.dynamic) or self.fed) else y

    def _by_oracle(self):
        model, feeds = self.model(), self.feeds()
        try:
            (y,) = oracle.run(model, feeds)
        except ORT_REFUSALS:
            return self._by_reference(model, feeds)
        grid, rounding = self.given.get("grid"), self.given.get("nearest_mode")
        if grid == "tf_crop_and_resize" and self._misplaces_fill(y.shape):
            return None
        if self.given["mode"] != "nearest" or grid == "tf_crop_and_resize" or not y.size:
            return y
        if "sizes" in self.given and "keep_aspect_ratio_policy" not in self.given:
            return exact_nearest(feeds["x"], y.shape, grid, rounding)
        if grid == "half_pixel_symmetric" and self._has_symmetric_tie(y.shape):
            return None
        return y

    def _misplaces_fill(self, sizes):
        """ONNX Runtime's antialiasing kernel fills a channels-last image as if it were
        channels-first, and fills an axis that it has copied as if it had cropped it."""
        kernel = self.given["mode"] == "cubic" or self.given.get("antialias")
        starts = dict(zip(self._axes(), self.given["roi"], strict=False))
        scales = self._by_axis("scales") if "scales" in self.given else {}
        copies = any(scale != 1 and sizes[a] == self.shape[a] for a, scale in scales.items())
        return kernel and (copies or (len(self.shape) == 4 and starts.get(1, 0) != 0))

    def _has_symmetric_tie(self, sizes):
        """Whether the result hangs on the last bits of a scale."""
        scales = self.given.get("scales")
        if scales is None:
            ratios = [size / self.shape[axis] for axis, size in self._by_axis("sizes").items()]
            pick = min if self.given["keep_aspect_ratio_policy"] == "not_larger" else max
            scales = dict.fromkeys(self._by_axis("sizes"), pick(ratios))
        else:
            scales = self._by_axis("scales")
        tie = 0.5 if self.given["nearest_mode"].startswith("round") else 0
        for axis, scale in scales.items():
            middle, from_middle = (
                (self.shape[axis] - 1) / 2,
                np.arange(sizes[axis]) - (sizes[axis] - 1) / 2,
            )
            distances = middle + from_middle / scale - tie
            if scale != 1 and np.any(np.abs(distances - np.round(distances)) < 1e-5):
                return True
        return False

    def _axes(self):
        return [axis % len(self.shape) for axis in self.given.get("axes", range(len(self.shape)))]

    def _by_axis(self, operand):
        return dict(zip(self._axes(), self.given[operand], strict=True))

    def _by_reference(self, model, feeds):
        if self.opset < 11 or self.given["grid"] == "tf_half_pixel_for_nn":
            return None
        (y,) = mended_reference(model, feeds)
        for axis, scale in self._by_axis("scales").items() if "scales" in self.given else ():
            if y.shape[axis] != int(np.float32(scale) * np.float32(self.shape[axis])):
                return None  # the reference's sizes are not the float32 product
        return y


def _draw_axes(draw, rank):
    """Mostly what models do, which is also what ONNX Runtime takes."""
    usual = range(2 if rank > 2 else 0, rank)
    some = draw.sample(range(rank), draw.randint(1, min(rank, 3)))
    return list(draw.choice([usual, usual, some, range(1, rank - 1) or usual]))[-3:]


def _draw_attributes(draw, mode, opset):
    given = {"grid": draw.choice([g for g in GRIDS if opset >= 19 or g != "half_pixel_symmetric"])}
    if mode == "nearest":
        given["nearest_mode"] = draw.choice(list(ROUNDINGS))
    elif opset >= 18:
        given["antialias"] = int(draw.random() < 0.4)
    if mode == "cubic":
        given["cubic_coeff_a"] = draw.choice([-0.75, -0.5, -1.0])
    if mode == "cubic" or given.get("antialias"):
        given["exclude_outside"] = draw.randint(0, 1)
    return given


def _draw_scale(draw):
    return draw.choice(
        [2, 2, 3, 0.5, 1.5, 0.25, 1, round(draw.uniform(0.2, 2.6), 1), draw.uniform(0.2, 2.6)]
    )


def random_case(seed):
    draw = random.Random(seed)
    opset = draw.choice([9, 10, 11, 13, 18, 19, 19, 19, 19, 19])
    mode = draw.choice(["nearest", "linear", "cubic"][: 2 if opset < 11 else 3])
    rank = draw.choice([1, 2, 3, 4, 4, 4, 4, 5, 5, 6, 7])
    resized = _draw_axes(draw, rank)
    shape = [draw.randint(1, 12 if axis in resized else 3) for axis in range(rank)]
    if draw.random() < 0.15:
        shape[draw.choice(resized)] = draw.randint(60, 300)

    given = {"mode": mode} | (_draw_attributes(draw, mode, opset) if opset >= 11 else {})
    listed = list(range(rank))
    if opset >= 18 and draw.random() < 0.5:
        listed = draw.sample(resized, len(resized))
        given["axes"] = listed
    scales = [_draw_scale(draw) if axis in resized else 1 for axis in listed]
    if opset < 11 or draw.random() < 0.5:
        given["scales"] = [max(scale, 1) if opset < 10 else scale for scale in scales]
    else:
        given["sizes"] = [max(1, round(shape[a] * s)) for a, s in zip(listed, scales, strict=True)]
        if "axes" in given and draw.random() < 0.4:
            given["keep_aspect_ratio_policy"] = draw.choice(["not_larger", "not_smaller"])
    if "axes" in given and "keep_aspect_ratio_policy" not in given:
        given["axes"] = [axis - draw.choice([0, rank]) for axis in listed]
    if given.get("grid") == "tf_crop_and_resize":
        starts = [draw.uniform(-0.3, 0.6) if axis in resized else 0 for axis in listed]
        ends = [draw.uniform(0.4, 1.3) if axis in resized else 1 for axis in listed]
        given |= {"roi": starts + ends, "extrapolation_value": draw.choice([0.0, -2.5])}

    odds = draw.choice([0, 0, 0.5, 1])
    dynamic = [draw.random() < odds for _ in shape]
    fed = [name for name in ("roi", "scales", "sizes") if name in given and draw.random() < 0.2]
    return Case(shape, dynamic, given, fed, opset)
