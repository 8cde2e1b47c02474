"""Every integer type through every kind of op, at the ends of its range; and the other floats."""

import numpy as np
import pytest

from support import kerf, models
from support.check import check
from support.nodes import build_node, check_node, formula, reference, shapes

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
each_integer = pytest.mark.parametrize("dtype", INTEGERS, ids=str)


def numbers(dtype, seed=0):
    """The extremes, and numbers of every length and sign."""
    info, generator = np.iinfo(dtype), np.random.default_rng(seed)
    full = generator.integers(info.min, info.max, info.bits, dtype, endpoint=True)
    ends = [info.min, info.min + 1, info.max - 1, info.max, info.max // 2 + 1, 0, 1, 2, 3]
    return np.concatenate([np.array(ends, dtype), full >> np.arange(info.bits, dtype=dtype)])


def exactly(function, dtype):
    """An oracle in Python's unbounded integers, wrapped to the dtype."""

    def compute(*operands):
        result = np.frompyfunc(function, len(operands), 1)(*(x.astype(object) for x in operands))
        return (result % 2**64).astype(np.uint64).astype(dtype)

    return formula(compute)


def quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def notices(model, tmp_path):
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "model.tflite")
    assert result.returncode == 0, result.stderr
    return result.stderr


BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Less": np.less,
    "GreaterOrEqual": np.greater_equal,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
}


@each_integer
@pytest.mark.parametrize("op", BINARY)
def test_binary(op, dtype):
    x, y = np.meshgrid(numbers(dtype), numbers(dtype, 1))
    check_node(op, x, y[:, :1], fed=2, expect=formula(BINARY[op]))


@each_integer
@pytest.mark.parametrize(
    ("op", "function"),
    [("Abs", np.abs), ("Neg", np.negative), ("Sign", np.sign), ("BitwiseNot", np.invert)],
)
def test_unary(op, function, dtype):
    check_node(op, numbers(dtype), expect=formula(function))


@each_integer
@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("Div", {}, quotient),
        ("Mod", {}, lambda x, y: x % y),
        ("Mod", {"fmod": 1}, lambda x, y: x - y * quotient(x, y)),
    ],
    ids=["div", "mod", "rem"],
)
def test_division(op, attributes, function, dtype):
    x, y = np.meshgrid(numbers(dtype), numbers(dtype, 1))
    y[(y == 0) | ((y == -1) & (x == np.iinfo(dtype).min))] = 7  # both trap, in any runtime
    check_node(op, x, y, fed=2, expect=exactly(function, dtype), **attributes)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "uint64"])
@pytest.mark.parametrize(
    ("op", "function"),
    [("BitwiseOr", np.bitwise_or), ("Div", np.floor_divide), ("Max", np.maximum)],
)
def test_scalars_high_ranks_and_dynamic_sizes(op, function, dtype):
    for left, right in [
        ([()], [()]),
        ([(2, 1, 2, 1, 2, 1, 2)], [(3, 1, 3, 1, 3, 1)]),
        ([(2, 3), (4, 1), (0, 2)], [(3,), (1,), (2,)]),
    ]:
        x = shapes(*left, dtype=dtype)
        y = tuple(run + 1 for run in shapes(*right, dtype=dtype, seed=1))
        check_node(op, x, y, expect=formula(function))


@each_integer
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shift(direction, dtype):
    amounts = np.arange(np.iinfo(dtype).bits + 2, dtype=dtype)[:, None]
    expect = exactly(lambda x, n: x << n if direction == "LEFT" else x >> n, dtype)
    check_node("BitShift", numbers(dtype), amounts, fed=2, direction=direction, expect=expect)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_power(dtype):
    bases = np.array([-7, -2, -1, 0, 1, 2, 3, 1000], dtype)
    exponents = np.arange(64, dtype=dtype)[:, None]
    check_node("Pow", bases, exponents, fed=2, expect=exactly(pow, dtype))
    check_node("Pow", bases[bases != 0], -exponents, fed=2)
    check_node("Pow", bases[2:5], exponents + 1000, fed=2)
    assert check_node("Pow", bases[:-1], np.array(5, dtype)).ops["SELECT_V2"] == 0


@each_integer
@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("ReduceSum", {}, lambda x: x.sum(dtype=x.dtype, keepdims=True)),
        ("ReduceMin", {}, lambda x: x.min(keepdims=True)),
        ("ReduceMax", {}, lambda x: x.max(keepdims=True)),
        ("ArgMin", {"axis": 1}, lambda x: x.argmin(1, keepdims=True)),
        ("ArgMax", {"axis": 1}, lambda x: x.argmax(1, keepdims=True)),
    ],
)
def test_reduction(op, attributes, function, dtype):
    x = np.stack([numbers(dtype), numbers(dtype)[::-1]]).repeat(2, 1)
    check_node(op, x, expect=formula(function), **attributes)


@each_integer
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k(largest, dtype):
    x = numbers(dtype)
    order = np.array(sorted(range(x.size), key=lambda i: int(x[i]), reverse=bool(largest)))
    check_node("TopK", x, [x.size], largest=largest, outputs=2, expect=lambda *_: [x[order], order])


MOVES = {
    "Transpose": ([], {}, np.transpose),
    "Expand": ([[2, 1, 1]], {}, lambda x: np.stack([x, x])),
    "Tile": ([[2, 3]], {}, lambda x: np.tile(x, [2, 3])),
    "Slice": ([[1, 1], [3, 4]], {}, lambda x: x[1:3, 1:4]),
    "Slice strided": ([[-1, 0], [-9, 9], [0, 1], [-1, 2]], {}, lambda x: x[::-1, ::2]),
    "Pad": ([[1, 0, 0, 2]], {}, lambda x: np.pad(x, [[1, 0], [0, 2]])),
    "Pad edge": ([[1, 0, 0, 2]], {"mode": "edge"}, lambda x: np.pad(x, [[1, 0], [0, 2]], "edge")),
    "Gather": ([[3, 0, 3]], {"axis": 1}, lambda x: x[:, [3, 0, 3]]),
    "GatherND": ([[[2, 3], [0, 1]]], {}, lambda x: x[[2, 0], [3, 1]]),
    "Trilu": ([], {}, np.triu),
}


@each_integer
@pytest.mark.parametrize("move", MOVES)
def test_movement(move, dtype):
    operands, attributes, function = MOVES[move]
    x = numbers(dtype)[:15].reshape(3, 5)
    file = check_node(move.split()[0], x, *operands, expect=formula(function), **attributes)
    assert not file.ops["CAST"] or dtype not in ("int8", "uint8", "int16")


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_image_is_rearranged_without_casts(dtype):
    text = f"""({dtype}[N,H,W,3] image) => (y) {{
        flipped = Slice(image, last, before_first, width, last)
        pair = Concat<axis=3>(image, flipped)
        framed = Pad(pair, pads, fill)
        cropped = Slice(framed, first, last, width)
        y = Transpose<perm=[0,3,1,2]>(cropped)
    }}"""
    constants = {"first": [1], "last": [-1], "before_first": [-999], "width": [2]}
    constants |= {"pads": [0, 1, 2, 0, 0, 2, 3, 0], "fill": np.array(114, dtype)}
    images = [np.resize(numbers(np.dtype(dtype)), (2, size, 40, 3)) for size in (1, 33)]
    file = check(models.build(text, constants), [{"image": image} for image in images])
    assert not file.ops["CAST"]


@each_integer
def test_joining_and_filling(dtype):
    x, fill = numbers(dtype), np.array(np.iinfo(dtype).max - 5, dtype)
    check_node("Concat", x, x[::2], fed=2, axis=0, expect=formula(lambda *xs: np.concatenate(xs)))
    check_node("Pad", x, [1, 1], fill, expect=formula(lambda x: np.r_[fill, x, fill]))


@each_integer
@pytest.mark.parametrize("other", INTEGERS, ids=str)
def test_casts_between_integers(other, dtype):
    expect = formula(lambda x: x.astype(other))
    check_node("CastLike", numbers(dtype), np.zeros(1, other), expect=expect)


@each_integer
def test_casts_with_floats(dtype):
    check_node("CastLike", numbers(dtype), np.float32([0]))
    reals = np.float32([0, 0.9, 1.5, 100.7, np.iinfo(dtype).max * 0.75])
    check_node("CastLike", reals, np.zeros(1, dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_floats_out_of_range_wrap(dtype):
    check_node("CastLike", np.float32([-70000, -129, -1, 256, 300.5, 70000]), np.zeros(1, dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_max_pool(dtype):
    x = numbers(dtype)[:16].reshape(1, 1, 4, 4)
    check_node("MaxPool", x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])


def test_int64_that_provably_fits_is_divided_in_int32():
    model = models.build(
        "(float[4,60] x) => (y) { i = ArgMax<axis=1>(x) y = Div(i, classes) }", {"classes": 7}
    )
    assert check(model).ops["DIV"] == 1


def test_exact_forms_are_not_announced(tmp_path):
    model, _ = build_node("Div", np.array([1]), np.array([1]), fed=2)
    assert not notices(model, tmp_path)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats_convert_with_a_notice(dtype, tmp_path):
    x, w = models.random(3, 4, dtype=dtype), models.random(4, 5, dtype=dtype)
    model, feeds = build_node("MatMul", x, w)
    check(model, feeds, tolerance=1e-3)
    assert f"{dtype} operations in float32" in notices(model, tmp_path)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats_change_layout(dtype):
    x, w = models.random(1, 2, 4, 4, dtype=dtype), models.random(3, 2, 3, 3, dtype=dtype)
    model, feeds = build_node("Conv", x, w)
    check(model, feeds, ["--channels-last=x0"], tolerance=1e-3, expect=reference)
    check(*build_node("Identity", x), ["--channels-last=x0"], tolerance=0)
