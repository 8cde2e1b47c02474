"""Each operator, as exported and as Core ATen, against what PyTorch computed."""

from contextlib import nullcontext

import numpy as np
import pytest

from support import kerf, oracle, pytorch, targets
from support.check import range_flags, shape_flags

NAMES = [
    n for n in pytorch.names() if not pytorch.load(n).notes.keys() & {"is_refused", "is_random"}
]
AS_EXPORTED = [name for name in NAMES if not name.endswith(".core")]


def assert_all_close(label, actual, expected, recorded):
    tolerance = recorded.notes.get("tolerance", oracle.TOLERANCE)
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if label.startswith("litert") and want.dtype == np.float64:  # which apps cannot read
            want = want.astype(np.float32)
        oracle.assert_close(got, want, f"output {index} from {label}", tolerance)


def check(recorded, target_name, path, flags_for=lambda feeds: ()):
    target, files = targets.load(target_name), {}
    for feeds, expected in recorded.runs:
        flags = tuple(flags_for(feeds))
        files[flags] = files.get(flags) or target.convert(path, *flags)
        for runner in target.RUNNERS:
            actual = target.run(files[flags], feeds, runner)
            assert_all_close(f"{target_name} ({runner})", actual, expected, recorded)


@pytest.mark.parametrize("name", NAMES)
def test_the_evaluator(name, tmp_path):
    recorded = pytorch.load(name)
    for feeds, expected in recorded.runs:
        actual = kerf.evaluate(recorded.save(tmp_path), feeds)
        assert_all_close("kerf run", actual, expected, recorded)


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("name", NAMES)
def test_the_converted_file(name, target, tmp_path):
    recorded = pytorch.load(name)
    if reason := recorded.notes.get(target):
        with pytest.raises(kerf.Refused, match=reason):
            targets.load(target).convert(recorded.save(tmp_path))
    else:
        check(recorded, target, recorded.save(tmp_path))


REFUSED = {
    ("openvino", "bytes_as_other_types"): "cannot run this bitcast",
    ("openvino", "conversions"): "holds int64 in 32 bits",
    ("openvino", "dynamic_interpolations"): "bound the sizes with --dim",
    ("openvino", "views_that_may_be_copies"): "is float64",
    **{
        ("stablehlo", name): "needs static shapes"
        for name in ("distinct_elements", "numbers_from_data", "sizes_from_data", "suppression")
    },
}
# These showed faults of OpenVINO's plugin.
QUICK = {("openvino", name) for name in ("last_states", "loops", "recurrent_layers")}
FALSE_REMAINDER = pytest.mark.xfail(reason="its 1 % 0.1 is 0", raises=AssertionError)


def _case(target, name):
    marks = [] if (target, name) in QUICK else [pytest.mark.slow]
    marks += [FALSE_REMAINDER] * ((target, name) == ("openvino", "division"))
    return pytest.param(name, target, marks=marks)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        _case(target, name)
        for target in ("openvino", "saved_model", "stablehlo")
        for name in AS_EXPORTED
    ],
)
def test_the_other_targets(name, target, tmp_path):
    recorded = pytorch.load(name)
    integers = [{k: x for k, x in run.items() if x.dtype == np.int64} for run, _ in recorded.runs]

    def flags_for(feeds):
        is_static = not targets.load(target).HAS_DYNAMIC_SHAPES
        sized = {name: x for name, x in feeds.items() if x.ndim and is_static}
        return range_flags(integers) + shape_flags(sized)

    reason = REFUSED.get((target, name))
    with pytest.raises(kerf.Refused, match=reason) if reason else nullcontext():
        check(recorded, target, recorded.save(tmp_path), flags_for)


def test_random_numbers_have_their_distributions(tmp_path):
    recorded = pytorch.load("random_numbers")
    ((feeds, expected),) = recorded.runs
    litert = targets.load("litert")
    *actual, order = litert.run(litert.convert(recorded.save(tmp_path)), feeds, "xnnpack")
    for got, want in zip(actual, expected, strict=False):
        assert got.dtype == want.dtype
        assert abs(got.mean() - want.mean()) < 0.1 * want.std()
        assert got.std() == pytest.approx(want.std(), rel=0.1)
    assert sorted(order) == sorted(expected[-1]) != list(order)
