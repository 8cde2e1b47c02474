import numpy as np
import pytest
from onnx import TensorProto

from support.models import random
from support.nodes import check_evaluation, check_node, formula, reference, shapes

EDGES = np.array([-np.inf, -2.5, -1, -0.0, 0.5, 1.5, 7, np.inf, np.nan], np.float32)
SIGNED = np.array([-7, -4, -1, 0, 3, 8])


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Max", "Min", "Greater", "LessOrEqual"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, np.uint8])
def test_broadcasting(op, dtype):
    check_node(op, shapes((2, 1, 4), (3, 1, 4), dtype=dtype), 1 + random(5, 1, dtype=dtype), fed=2)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
@pytest.mark.parametrize("count", [1, 3])
def test_variadic(op, count):
    check_node(op, *[random(2, 3), random(3), random(4, 1, 1)][:count], fed=2)


def test_half_precision_mean_does_not_overflow():
    check_node("Mean", np.float16([6e4]), np.float16([6e4]), fed=2)


@pytest.mark.parametrize("op", ["And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def test_logic(op):
    dtype = np.int32 if op.startswith("Bitwise") else bool
    check = check_evaluation if op in ("BitwiseAnd", "BitwiseOr") else check_node
    check(op, random(4, 5, dtype=dtype), random(5, dtype=dtype), fed=2)


@pytest.mark.parametrize(
    ("dtype", "fmod"), [(np.int32, 0), (np.int64, 0), (np.int32, 1), (np.float32, 1)]
)
def test_mod_signs(dtype, fmod):
    check_node("Mod", SIGNED.astype(dtype), np.array([[3], [-3]], dtype), fed=2, fmod=fmod)


@pytest.mark.parametrize("base", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("exponent", [np.float32, np.int32, np.int64])
def test_pow_with_mixed_types(base, exponent):
    check_node("Pow", SIGNED.astype(base), np.array([[0], [2], [3]], exponent), fed=2)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_powers_wrap(dtype):
    """ONNX Runtime casts from a double that is out of range, which C++ leaves undefined."""
    exponents = np.array([[12], [25], [41]], dtype)
    check_node("Pow", SIGNED.astype(dtype), exponents, fed=2, expect=formula(np.power))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64, np.int8, np.int32, np.int64])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_bit_shift(dtype, direction):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.min + 5, 0, 1, 77, info.max], dtype)
    amounts = np.array([[0], [1], [info.bits - 2], [info.bits - 1], [info.bits], [-1]]).astype(
        dtype
    )
    check = check_node if dtype in (np.uint8, np.int8, np.int32) else check_evaluation
    check("BitShift", x, amounts, fed=2, direction=direction, opset=28, expect=reference)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (None, 2), (-1, None), (None, None), (3, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("fed", [1, 3])
def test_clip(low, high, dtype, fed):
    bounds = [None if bound is None else dtype(bound) for bound in (low, high)]
    check_node("Clip", SIGNED.astype(dtype), *bounds, fed=fed)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clip_without_a_bound_is_still_finite(dtype):
    check_evaluation("Clip", np.array([-np.inf], dtype), None, dtype(1))


def test_clip_ignores_a_nan_bound():
    check_node("Clip", random(5), np.nan, np.nan)


def test_clip_attributes():
    check_node("Clip", random(20), min=-0.5, opset=9)


@pytest.mark.parametrize("to", ["BOOL", "INT8", "INT32", "INT64", "FLOAT"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_cast(dtype, to):
    x = np.array([-2.7, -0.5, 0, 0.5, 1, 99.9]).astype(dtype)
    check_node("Cast", x, to=getattr(TensorProto, to))


@pytest.mark.parametrize("negative", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_is_inf(negative, positive):
    check_node("IsInf", EDGES, detect_negative=negative, detect_positive=positive)


def test_is_nan():
    check_node("IsNaN", EDGES)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Elu", {"alpha": -0.5}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.7, "beta": 0.1}),
        ("LeakyRelu", {"alpha": 3.0}),
        ("Selu", {}),
        ("Shrink", {"bias": 0.3, "lambd": 0.6}),
        ("ThresholdedRelu", {"alpha": -0.5}),
    ],
)
def test_activations(op, attributes):
    check_node(op, shapes((2, 20), (3, 9)), **attributes)


def test_celu_with_a_negative_alpha():
    celu = formula(lambda x: np.maximum(x, 0) + np.minimum(0, -2 * np.expm1(x / -2)))
    check_node("Celu", random(20), alpha=-2.0, expect=celu)


def test_dropout():
    check_node("Dropout", shapes((2, 3), (4, 3)), 0.5, False, outputs=2)
    check_node("Dropout", random(5), ratio=0.5, outputs=2, opset=7)
    check_node("Dropout", random(5), 0.5, (False,), outputs=2)
