"""--pad-outputs: the source's elements, then zeros, and a count for each size."""

import numpy as np
import pytest

from support import kerf, oracle, targets
from support.models import build

PAD = "--pad-outputs"
FRAMES = [np.float32(x) for x in ([3, -1, 3, 2, 0], [-1] * 5, [1, 2, 3, 4, 5], [3, -1, 3, 2, 0])]
MASK = "mask = Greater(x, zero)"
TARGETS = ["litert", "onnx"] + [
    pytest.param(name, marks=pytest.mark.slow) for name in ("openvino", "saved_model")
]


def model_of(outputs, body, size=5):
    constants = {"zero": 0.0, "first": [0], "second": [1], "three": [3]}
    return build(f"(float[{size}] x) => ({outputs}) {{ {body} }}", constants)


def check_padded(model, shapes, counts, target="litert", flags=()):
    """`counts` gives the output and the axis that each count is about."""
    runtime = targets.load(target)
    file = runtime.convert(model, PAD, *flags)
    assert {y.name: y.shape for y in file.outputs} == shapes | dict.fromkeys(counts, ())
    for feeds in ({"x": x} for x in FRAMES):
        source = dict(zip(shapes, oracle.run(model, feeds), strict=True))
        expected = [
            np.pad(y, [(0, most - size) for size, most in zip(y.shape, shapes[name], strict=True)])
            for name, y in source.items()
        ]
        expected += [np.array(source[name].shape[axis], np.int32) for name, axis in counts.values()]
        results = [runtime.run(file, feeds, runner) for runner in targets.runners(runtime, file)]
        for actual in [*results, kerf.evaluate(model, feeds, PAD, *flags)]:
            for got, want in zip(actual, expected, strict=True):
                np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_outputs_of_one_size_share_a_count(target):
    body = f"{MASK} found = NonZero(mask) rows = Squeeze(found, first) y = Gather(mask, rows)"
    shapes = {"found": (1, 5), "y": (5,), "mask": (5,)}
    check_padded(model_of("found, y, mask", body), shapes, {"found_count": ("found", 1)}, target)


def test_two_sizes_in_one_output():
    body = f"""{MASK} kept = Compress(x, mask) distinct = Unique(x)
        few = Slice(distinct, first, three)
        column = Unsqueeze(kept, second) y = Mul(column, few) y_count = Neg(x)"""
    counts = {"y_count_2": ("y", 0), "y_count_3": ("y", 1)}
    check_padded(model_of("y, y_count", body), {"y": (5, 3), "y_count": (5,)}, counts)


def test_a_size_needs_a_bound():
    model = model_of("y", f"{MASK} y = Compress(x, mask)", "N")
    with pytest.raises(kerf.Refused, match=r"nothing bounds its size\n.*--dim"):
        kerf.convert(model, PAD)
    check_padded(model, {"y": (7,)}, {"y_count": ("y", 0)}, flags=["--dim=N=..7"])


def test_other_models_are_left_alone():
    model = model_of("y", "y = Concat<axis=0>(x, x)", "N")
    assert kerf.convert(model, PAD) == kerf.convert(model)
    model = model_of("y", f"{MASK} y = Compress(x, mask)")
    assert kerf.convert(model, "--nms=fixed") == kerf.convert(model)
