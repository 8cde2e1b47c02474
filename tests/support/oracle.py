"""What the right answer is, and how near to it is near enough."""

import numpy as np
import onnx

from kerf.verification.runtimes import ort

TOLERANCE = 1e-4


def session(model):
    """An ONNX Runtime session that computes each node as it is written."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.start(source, optimized=False)


def run(model, feeds):
    """ONNX Runtime's outputs, in order."""
    return session(model).run(None, {name: np.asarray(value) for name, value in feeds.items()})


def assert_close(actual, expected, label="output", tolerance=TOLERANCE):
    """Floats may be off by `tolerance` of the expected range; everything else must be equal."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{label} has the wrong dtype"
    assert actual.shape == expected.shape, f"{label} has the wrong shape"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return

    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=label)
    if not finite.any():
        return
    got, want = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    allowed = tolerance * (np.ptp(want) or abs(want[0]))
    errors = np.abs(got - want)
    worst = errors.argmax()  # a NaN, if there is one
    if not errors[worst] <= allowed:
        raise AssertionError(
            f"{label} is {got[worst]:.9g} at {np.argwhere(finite)[worst].tolist()}, "
            f"not {want[worst]:.9g}; {np.sum(~(errors <= allowed))} of {errors.size} values "
            f"are off by more than {allowed:.3g}"
        )
