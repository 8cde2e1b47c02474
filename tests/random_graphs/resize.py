"""Resize and Upsample, in every form."""

import numpy as np

from .graph import require

GRIDS = [
    *("half_pixel", "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("half_pixel_symmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"),
]
ROUNDINGS = [None, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [2.0, 2.0, 3.0, 0.5, 1.0, 1.5, 0.75, 2.5, 0.6, 1.3]


def _axes(g, x, mode):
    """Those that ONNX Runtime can resize in this mode."""
    if mode == "nearest" and g.chance(0.5):
        return sorted(g.axes(x))
    if x.rank == 4 and g.chance(0.2):
        return [1, 2]
    return list(range(2 if x.rank >= 4 else 0, x.rank))


def _attributes(g, mode):
    grid = g.one(*GRIDS)
    require(grid != "tf_half_pixel_for_nn" or (g.opset < 13 and mode == "nearest"))
    require(grid != "half_pixel_symmetric" or g.opset >= 19)
    attributes = {"mode": mode, "coordinate_transformation_mode": grid}
    if mode == "nearest":
        attributes["nearest_mode"] = g.one(*ROUNDINGS)
    elif g.opset >= 18:
        attributes["antialias"] = g.one(None, 0, 1)
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": g.one(None, -0.5), "exclude_outside": g.one(None, 1)}
    if grid == "tf_crop_and_resize":
        attributes["extrapolation_value"] = g.one(None, 2.0)
    return attributes


def _crop(g, listed, axes, margin):
    starts = [g.one(0.0, 0.25, 0.375, -margin) if axis in axes else 0.0 for axis in listed]
    ends = [g.one(1.0, 0.75, 0.625, 1 + margin) if axis in axes else 1.0 for axis in listed]
    return g.operand(starts + ends, np.float32)


def _scales(g, listed, axes):
    shared = g.one(None, g.one(*SCALES))
    return g.operand([shared or g.one(*SCALES) if a in axes else 1.0 for a in listed], np.float32)


def _sizes(g, x, listed, axes):
    if g.chance(0.15):
        runs = range(g.run_count)
        sizes = [tuple(g.between(1, 9) for _ in runs) if a in axes else x.shape[a] for a in listed]
        return g.operand(sizes)

    def resized(axis):
        if g.chance(0.3):
            return g.arithmetic(g.one("Mul", "Add"), g.size_of(x, axis), 2)
        return g.between(1, 9)

    return g.size_list([resized(axis) if axis in axes else g.size_of(x, axis) for axis in listed])


def _ties_are_exact(attributes, size, new_size, scale):
    """ONNX Runtime divides by a rounded scale, which can tip a tie to either side."""
    grid = attributes.get("coordinate_transformation_mode", "asymmetric")
    shift = (size - new_size / scale) / 2 if grid == "half_pixel_symmetric" else 0
    if grid in ("align_corners", "tf_crop_and_resize") or (shift == 0 and scale * 64 % 1 == 0):
        return True
    positions = (np.arange(new_size) + 0.5 * (grid != "asymmetric")) / scale + shift
    positions -= 0.5 * (grid not in ("asymmetric", "tf_half_pixel_for_nn"))
    positions -= 0.5 * ("round" in (attributes.get("nearest_mode", "floor") or "round"))
    return not np.any((np.abs(positions - positions.round()) < 1e-4) & (positions > 0.25))


def _require_exact_ties(x, y, listed, attributes, target):
    policy = {"not_larger": min, "not_smaller": max}.get(attributes.get("keep_aspect_ratio_policy"))
    for old, new, numbers in zip(x.runs, y.runs, target.runs, strict=True):
        scales = numbers.astype(float) if target.is_float else numbers / np.take(old.shape, listed)
        for axis, scale in zip(listed, scales, strict=True):
            scale = policy(scales) if policy else scale
            require(_ties_are_exact(attributes, old.shape[axis], new.shape[axis], scale))


def _resize(g, x, op, operands, listed, attributes):
    y = g.op(op, x, *operands, **attributes)
    if attributes["mode"] == "nearest" and not y.is_empty:
        _require_exact_ties(x, y, listed, attributes, operands[-1])
    return y


def resize(g, x):
    mode = g.one("nearest", "nearest", "linear", "linear", "cubic") if x.is_float else "nearest"
    require(x.rank >= 1)
    axes, listed = _axes(g, x, mode), range(x.rank)
    if g.opset < 11:
        op = "Resize" if g.opset == 10 else "Upsample"
        return _resize(g, x, op, [_scales(g, listed, axes)], listed, {"mode": mode})

    attributes = _attributes(g, mode)
    if g.opset >= 18 and g.chance(0.4):
        listed = g.shuffled(axes)
        attributes["axes"] = [g.spell(axis, x.rank) for axis in listed]
    omitted = None if g.opset >= 13 else np.empty(0, np.float32)
    is_crop = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    # On channels-last images, ONNX Runtime's wider filters put the fill in the wrong places.
    is_wide = mode == "cubic" or attributes.get("antialias")
    margin = 0.0 if is_wide and x.rank == 4 and axes == [1, 2] else 0.25
    crop = _crop(g, listed, axes, margin) if is_crop else omitted
    if g.chance(0.5):
        return _resize(g, x, "Resize", [crop, _scales(g, listed, axes)], listed, attributes)
    if min(attributes.get("axes", [-1])) >= 0:  # under a policy, ONNX Runtime ignores the others
        attributes["keep_aspect_ratio_policy"] = g.one(None, "not_larger", "not_smaller")
    return _resize(g, x, "Resize", [crop, omitted, _sizes(g, x, listed, axes)], listed, attributes)


STEPS = {resize: 8}
