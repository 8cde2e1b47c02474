"""Inputs and outputs get the types that Android's APIs have."""

import numpy as np
import pytest

import kerf as package
from support import kerf, litert, models, oracle, quantized, tflite
from support.check import check

HALF = models.build(
    "(float16[2,8] x) => (y) { t = MatMul(x, w) y = Relu(t) }",
    {"w": models.random(8, 4, dtype=np.float16)},
)
EXTREMES = {
    "uint16": ("int32", [0, 2**15, 2**16 - 1]),
    "uint32": ("int64", [0, 2**31, 2**32 - 1]),
    "uint64": ("int64", [0, 2**63, 2**64 - 1]),
}


def dtypes(file):
    return [tensor.dtype.name for tensor in file.inputs + file.outputs]


def wrapping_sum(dtype):
    return models.build(f"({dtype}[3] x) => (y) {{ y = Add(x, c) }}", {"c": np.array(3, dtype)})


@pytest.mark.parametrize("profile", ["cpu", "gpu", "micro"])
def test_a_half_precision_model_becomes_a_plain_float_one(profile):
    file = tflite.describe(kerf.convert(HALF, "--profile", profile))
    assert dtypes(file) == ["float32"] * 2
    assert "CAST" not in file.ops
    feeds = models.random_feeds(HALF)
    [expected] = oracle.run(HALF, feeds)
    oracle.assert_close(litert.run(file, feeds)[0], expected.astype(np.float32), tolerance=2**-10)


@pytest.mark.parametrize("name", ["bfloat16", "double"])
def test_other_floats(name):
    text = f"({name}[3,2,2] x, {name}[4,2] z) => (y) {{ t = Flatten(x) y = MatMul(t, z) }}"
    assert dtypes(tflite.describe(kerf.convert(models.build(text)))) == ["float32"] * 3


@pytest.mark.parametrize("body", ["y = Sub(x, start)", "y = Concat<axis=0>(x, start)"])
def test_a_timestamp_keeps_its_digits(body, tmp_path):
    model = models.build(f"(double[2] x) => (y) {{ {body} }}", {"start": np.float64([1.7e9])})
    file = check(model, {"x": np.float64([1.7e9 + 1, 1.7e9 + 2.5])}, tolerance=1e-9)
    assert dtypes(file) == ["float64"] * 2
    result = kerf.run("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "m.tflite")
    assert "Android apps cannot use it" in result.stderr


def test_float32_is_used_throughout_if_it_will_do():
    model = models.build("(double[2] x) => (y) { y = Sub(x, mean) }", {"mean": np.float64(0.1)})
    assert dtypes(tflite.describe(kerf.convert(model, "--input-type=float32"))) == ["float32"] * 2


def test_a_cast_inside_the_model_still_rounds():
    model = models.build("(float[2] x) => (y) { t = Cast<to=10>(x) y = Neg(t) }")
    [y] = litert.run(tflite.describe(kerf.convert(model)), {"x": np.float32([2049, 0.1])})
    np.testing.assert_array_equal(y, -np.float16([2049, 0.1]))


@pytest.mark.parametrize("dtype", EXTREMES)
def test_unsigned_integers_keep_their_numbers_or_bits(dtype):
    usable, numbers = EXTREMES[dtype]
    x = np.array(numbers, dtype)
    file = check(wrapping_sum(dtype), {"x": x}, expect=lambda _, feeds: [feeds["x"] + 3])
    assert dtypes(file) == [usable] * 2


def test_the_types_can_be_kept():
    assert dtypes(check(HALF, flags=["--keep-io-types"], tolerance=2**-10)) == ["float16"] * 2


def test_an_input_has_the_type_that_was_asked_for():
    file = tflite.describe(kerf.convert(HALF, "--input-type", "float16"))
    assert dtypes(file) == ["float16", "float32"]


def test_dynamic_sizes_and_passed_inputs():
    model = models.build("(float16[N,2] x) => (x, y) { s = Shape(x) y = Expand(x, s) }")
    assert set(dtypes(check(model, [{"x": np.ones((n, 2), np.float16)} for n in (1, 3)]))) == {
        "float32"
    }


def test_a_half_precision_model_can_be_calibrated():
    samples = [models.random_feeds(HALF, seed) for seed in range(8)]
    file, _ = quantized.convert(HALF, ["--quantize=int8", "--io-type=int8"], samples)
    assert (dtypes(file), file.ops) == (["int8"] * 2, {"FULLY_CONNECTED": 1})
    actual = [litert.run_on_reals(file, feeds) for feeds in samples]
    assert quantized.snrs(actual, [oracle.run(HALF, feeds) for feeds in samples])[0] > 25


@pytest.mark.parametrize("name", ["float16", *EXTREMES])
def test_it_is_told_checked_and_verified(name, tmp_path):
    model = models.build(f"({name}[3] x) => (y) {{ y = Concat<axis=0>(x, x) }}")
    source, converted = kerf.on_disk(model, tmp_path), tmp_path / "m.tflite"
    np.save(tmp_path / "x.npy", np.array(EXTREMES.get(name, [[0.1, 1, 6e4]])[-1], name))
    feed = f"--feed=x={tmp_path / 'x.npy'}"
    result = kerf.run("convert", source, "-o", converted, "--check", feed)
    assert result.returncode == 0, result.stderr
    assert f"{name} inputs and outputs become" in result.stderr
    assert "--keep-io-types" in result.stderr
    assert package.verify(source, converted, feed={"x": tmp_path / "x.npy"})


def test_a_traced_function_follows(tmp_path):
    double = package.compile(lambda x: x + x, [package.InputInfo([3], package.float16)])
    path = tmp_path / "f.tflite"
    with pytest.warns(package.Notice):
        double.save(path)
    assert dtypes(tflite.describe(path.read_bytes())) == ["float32"] * 2
    with pytest.warns(package.Notice):
        double.save(path, keep_io_types=True)
    assert dtypes(tflite.describe(path.read_bytes())) == ["float16"] * 2
