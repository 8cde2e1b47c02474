"""`compile`: what its result checks, prints and saves."""

import numpy as np
import pytest

import kerf
from kerf import InputInfo
from support import litert, models, oracle, targets
from support.traced import check_function, saved

WEIGHT = models.random(32, 32, seed=1)


def blend(a, b):
    return {"mixed": kerf.softmax(a @ WEIGHT + b, -1), "sums": kerf.sum(a, 1)}


def blended(a, b):
    powers = np.exp(a @ WEIGHT + b)
    return [powers / powers.sum(-1, keepdims=True), a.sum(1)]


def arrays(rows):
    return [models.random(rows, 32, seed=seed) / 4 for seed in (2, 3)]


@pytest.fixture
def ranged():
    return kerf.compile(blend, [InputInfo([("n", 1, 4), 32]), InputInfo(["n", 32])])


@pytest.mark.parametrize("rows", [1, 4])
def test_one_function_serves_its_range(ranged, rows):
    file = check_function(ranged, arrays(rows), blended(*arrays(rows)))
    assert [(t.name, t.shape) for t in file.outputs] == [("mixed", (-1, 32)), ("sums", (-1,))]


def test_other_arguments_are_baked_in():
    def affine(gain, x, *, offset, y):
        return x * gain + offset - y

    function = kerf.compile(affine, [3, InputInfo([(1, 2, 3)])], {"offset": 1, "y": InputInfo([])})
    assert function(y=2.0, x=[1.0, 2.0]).tolist() == [2, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (arrays(2)[:1], r"the inputs are \['a', 'b'\]"),
        (arrays(2) * 2, r"the inputs are \['a', 'b'\]"),
        ([np.ones((2, 32)), arrays(2)[1]], '"a" must be float32, not float64'),
        ([arrays(2)[0], WEIGHT[0]], '"b" must have 2 axes, not 1'),
        ([arrays(2)[0], WEIGHT[:2, :3]], "must have a size of 32, not 3"),
        (arrays(5), "from 1 to 4, not 5"),
        (arrays(0), "from 1 to 4, not 0"),
        ([arrays(2)[0], arrays(1)[1]], '"n" is 1 in the input "b", but 2 before'),
    ],
)
def test_arguments_are_checked(ranged, arguments, message):
    with pytest.raises((TypeError, kerf.InvalidModelError), match=message):
        ranged(*arguments)


def test_sizes_that_only_running_tells_are_checked():
    def ones(*shape):
        return kerf.ones([kerf.cast(kerf.Tensor(float(size)) * 1, kerf.int32) for size in shape])

    fixed = kerf.compile(lambda x: x + 1, [InputInfo([2, 3])])
    assert fixed(fixed(ones(2, 3))).tolist() == [[3] * 3] * 2
    with pytest.raises(kerf.InvalidModelError, match="size of 2, not 3"):
        fixed(ones(3, 2)).eval()


def test_a_caller_must_keep_within_the_callees_bounds(ranged):
    def outer(rows):
        return kerf.compile(lambda x: ranged(x, x), [InputInfo([rows, 32])])

    x = arrays(3)[0]
    check_function(outer((2, 3)), [x], blended(x, x))
    for rows in (1, 8), (5, 8), None:
        with pytest.raises(kerf.InvalidModelError, match="must have a size from 1 to 4"):
            outer(rows)


def test_a_dynamic_size_that_must_be_one_number_is_refused():
    with pytest.raises(kerf.InvalidModelError, match=r'"n" is dynamic, but .* needs it to be 32'):
        kerf.compile(lambda x: x @ WEIGHT, [InputInfo([2, "n"])])


@pytest.mark.parametrize("use", [repr, len, lambda x: bool(x[0] > 0)])
def test_an_input_cannot_be_evaluated(use):
    with pytest.raises(kerf.InvalidModelError, match='the input "x" has no value here'):
        kerf.compile(lambda x: use(x), [InputInfo([-1])])


def test_the_trace_and_the_graph_are_printed():
    function = kerf.compile(lambda x: kerf.sum(x * 2, 0), [InputInfo(["n"])])
    assert [line.split("  #")[0] for line in function.trace().splitlines()] == [
        't0: float32[?] = input("x", ["n"], dtype="float32")',
        "t1: float32[?] = multiply(t0, 2)",
        "t2: float32[] = sum(t1, dim=0, keepdim=false)",
        "return [t2]",
    ]
    assert "float32[n] = mul %0, %1  # test_tensor_functions.py:" in function.graph()


@pytest.mark.parametrize(
    "options", [{"shape": {"b": [3, 32]}}, {"shape": {"a": [3, -1]}}, {"dim": "n=3"}, {"batch": 3}]
)
def test_options_fix_dynamic_sizes(ranged, options):
    file = check_function(ranged, arrays(3), blended(*arrays(3)), **options)
    assert [tensor.shape for tensor in file.inputs] == [(3, 32), (3, 32)]


@pytest.mark.parametrize(("batch", "declared"), [(3, 3), ("N", -1)])
def test_a_static_batch_is_vectorized(batch, declared):
    function = kerf.compile(lambda x: x - kerf.mean(x), [InputInfo([1, 32])])
    file, x = saved(function, batch=batch), arrays(3)[0]
    assert file.inputs[0].shape == (declared, 32)
    oracle.assert_close(litert.run(file, {"x": x})[0], x - x.mean(1, keepdims=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": {"c": [3, 32]}}, "its inputs are: .*a.*b"),
        ({"shape": {"a": [3]}}, "has 2 axes, not 1"),
        ({"shape": {"a": [3, 31]}}, "axis 1 was traced with a size of 32"),
        ({"shape": {"a": [2, 32], "b": [3, 32]}}, '"n" 2, but --shape b makes it 3'),
        ({"batch": 5}, '"n" 5, but the input a makes it 1..4'),
        ({"dim": "m=3"}, "they have: .*n"),
        ({"nms": "fixed"}, "not a traced function"),
    ],
)
def test_options_that_do_not_fit_are_refused(ranged, options, message):
    with pytest.raises(kerf.UsageError, match=message):
        saved(ranged, **options)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("onnx", "f.onnx"),
        pytest.param("openvino", "f.xml", marks=pytest.mark.slow),
        pytest.param("saved_model", "saved_model", marks=pytest.mark.slow),
        pytest.param("stablehlo", "f.mlir", marks=pytest.mark.slow),
    ],
)
def test_other_targets(ranged, tmp_path, name, path):
    target, path = targets.load(name), tmp_path / path
    ranged.save(path, shape=None if target.HAS_DYNAMIC_SHAPES else {"a": [3, 32]})
    file = target.describe(path.read_text()) if name == "stablehlo" else target.File(path)
    outputs = target.run(file, dict(zip("ab", arrays(3), strict=True)), target.RUNNERS[0])
    for actual, expected in zip(outputs, blended(*arrays(3)), strict=True):
        oracle.assert_close(actual, expected)


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_profiles(ranged, profile):
    check_function(ranged, arrays(1), blended(*arrays(1)), profile=profile, batch=1)


def test_quantization():
    function = kerf.compile(lambda x: kerf.relu(x @ WEIGHT), [InputInfo([1, 32])])
    samples = models.random(50, 1, 32)
    file = saved(function, quantize="int8", calibration=list(samples))
    (product,) = (op for op in file.operators if op.name == "FULLY_CONNECTED")
    assert product.inputs[0].dtype == product.inputs[1].dtype == np.int8
    (actual,) = litert.run_on_reals(file, {"x": samples[0]})
    oracle.assert_close(actual, np.maximum(samples[0] @ WEIGHT, 0), tolerance=0.02)
