"""--fused-argmax, against its recipe: ONNX Runtime on the smaller map, and NumPy to enlarge."""

import numpy as np
import pytest

from support import models, oracle, prepared
from support.models import random

ALIGNED = 'mode="linear", coordinate_transformation_mode="align_corners"'


def head(size, resize='mode="linear"', arg_max="axis=1"):
    return models.build(
        f"(float[1,5,6,7] x) => (y) {{ r = Resize<{resize}>(x, , , s) y = ArgMax<{arg_max}>(r) }}",
        {"s": [1, 5, *size]},
    )


def recipe(x, size, ratio, *attributes):
    small = [max(int(n * ratio), 1) for n in size]
    (labels,) = oracle.run(head(small, *attributes), {"x": x})
    for axis, have, want in zip((-2, -1), small, size, strict=True):
        nearest = np.floor(np.arange(want) * (have - 1) / (want - 1) + 0.5)
        labels = labels.take(nearest.astype(int), axis)
    return [labels]


@pytest.mark.parametrize("target", prepared.TARGETS)
@pytest.mark.parametrize(
    ("size", "ratio", "attributes"),
    [
        ((24, 28), 0.5, ()),
        ((25, 31), 0.3, (ALIGNED, "axis=1, keepdims=0")),
        ((6, 28), 0.75, ('mode="nearest"',)),
        ((24, 28), 0.25, ('mode="linear"', "axis=-3, select_last_index=1")),
        ((24, 28), 0.01, ()),
    ],
)
def test_labels_follow_the_recipe(size, ratio, attributes, target):
    x = random(1, 5, 6, 7)
    x[:, 3] = x[:, 1]
    expected = recipe(x, size, ratio, *attributes)
    prepared.check(head(size, *attributes), [f"--fused-argmax={ratio}"], {"x": x}, expected, target)


def test_scores_are_never_at_full_size():
    x = random(1, 5, 6, 7)
    file = prepared.check(head((24, 28)), ["--fused-argmax=.5"], {"x": x}, recipe(x, (24, 28), 0.5))
    assert max(np.prod(tensor.shape) for tensor in file.tensors[0]) == 5 * 12 * 14
    assert file.ops["RESIZE_NEAREST_NEIGHBOR"] == 1


@pytest.mark.parametrize("target", ["litert", "onnx"])
def test_sizes_may_be_dynamic(target):
    model = models.build(
        '(float[1,5,H,W] x) => (y) { r = Resize<mode="linear">(x, , s) y = ArgMax<axis=1>(r) }',
        {"s": [1.0, 1.0, 4.0, 4.0]},
    )
    x = random(1, 5, 6, 7)
    prepared.check(model, ["--fused-argmax=0.4"], {"x": x}, recipe(x, (24, 28), 0.4), target)


def test_a_model_without_the_pattern_is_refused():
    shared = head((24, 28))
    shared.graph.output.add(name="r")
    for model in (shared, head((24, 28), arg_max="axis=2"), head((24, 28), arg_max="axis=3")):
        prepared.assert_misuse(model, ["--fused-argmax=0.5"], "no ArgMax over the channels")


@pytest.mark.parametrize("ratio", ["0", "1.5", "-1", "half", "nan", "0.5x", ""])
def test_a_bad_ratio_is_refused(ratio):
    prepared.assert_misuse(head((24, 28)), [f"--fused-argmax={ratio}"], "above 0, and at most 1")
