"""--check passes right conversions, and says what it could not compare."""

import re

import numpy as np
import pytest

import kerf as package
from support import kerf, models, quantized

IMAGE = models.build(
    """(float[N,3,H,W] x) => (y, z) {
        a = Conv<pads=[1,1,1,1]>(x, w)   b = Erf(a)
        c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        d = Resize<mode="linear">(c, , twice)   y = ArgMax<axis=1>(d)   z = Softmax<axis=1>(c) }""",
    {"w": models.random(32, 3, 3, 3) / 5, "twice": [1.0, 1.0, 2.0, 2.0]},
)
STATIC = "--shape=x=1,3,8,6"


def run(folder, model, *flags, **feeds):
    for name, array in feeds.items():
        np.save(folder / f"{name}.npy", array)
        flags += (f"--feed={name}={folder / name}.npy",)
    path = kerf.on_disk(model, folder)
    return kerf.run("convert", path, "-o", folder / "out", "--to=litert", "--check", *flags)


def report(folder, model, *flags, **feeds):
    """Of a check that passes, and leaves nothing out."""
    result = run(folder, model, *flags, **feeds)
    assert result.returncode == 0, result.stderr
    assert "--feed" not in result.stderr
    assert "check   passed" in result.stdout
    return result.stdout


def failure(folder, model, *flags, **feeds):
    result = run(folder, model, *flags, **feeds)
    assert result.returncode == 1
    assert not (folder / "out").exists()
    return result.stderr


def test_it_says_what_it_checks_and_changes_no_byte(tmp_path):
    text = report(tmp_path, IMAGE)
    assert "passed on 2 seeded inputs" in text
    assert "checks kerf's passes, not its importer or the runtime" in text
    assert (tmp_path / "out").read_bytes() == kerf.convert(IMAGE)


@pytest.mark.parametrize(
    "flags",
    [
        "--to=onnx",
        "--to=openvino",
        "--to=saved-model",
        f"--to=stablehlo {STATIC}",
        f"--profile=gpu --output=z {STATIC}",
        f"--profile=micro {STATIC}",
        "--litert-version=2.4 --max-rank=4",
        "--channels-last",
        "--layout=x=nchw:nhwc --input-type=uint8 --mean=120,110,100 --scale=58 --reverse-channels",
        f"{STATIC} --batch=3",
        "--input=b --output=d",
        f"--fused-argmax=0.5 {STATIC}",
        "--dim=H=40..50",
    ],
)
def test_options_raise_no_alarm(tmp_path, flags):
    report(tmp_path, IMAGE, *flags.split())


@pytest.mark.parametrize("flags", [[], ["--nms=fixed"]])
def test_suppression(tmp_path, flags):
    model = models.build(
        "(float[1,20,4] boxes, float[1,2,20] scores) => (y) "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap) }",
        {"most": [5], "overlap": [0.5]},
    )
    report(tmp_path, model, *flags)


CONSTANTS = {
    "table": models.random(7, 4),
    "zero": 0,
    "one": 1,
    "two": [2],
    "three": 3.0,
    "tiny": np.float64(1e-80),
    "w": models.random(3, 3),
}


@pytest.mark.parametrize(
    "graph",
    [
        "(int64[N,S] ids) => (y) { y = Gather(table, ids) }",
        "(int64[5,2] at) => (y) { y = GatherND(table, at) }",
        "(float[1] x, int64[2] size) => (float[?,?] y) { y = Expand(x, size) }",
        "(int64 n) => (y) { y = Range(zero, n, one) }",
        "(int32[9] a, int32[9] b) => (y) { y = Div(a, b) }",
        "(float[9,5] x, int64[1] k) => (y, i) { y, i = TopK(x, k) }",
        "(float[2,1,4,5,2,2] x, float[6] s) => (float[?,?,?,?,?,?] y) { y = Resize(x, , s) }",
        "(float[N,3] x) => (y) { a = Sqrt(x) y = MatMul(a, w) }",
        "(float[64] x) => (y) { a = Sub(x, x) y = Div(x, a) }",
        "(float[40,9] x) => (y, v, i) { a = Round(x) y = ArgMax(a) v, i = TopK(a, two) }",
        "(float16[9,30] x) => (y) { a = Exp(x) b = Softmax(a) y = Mul(b, x) }",
        "(float[99] x) => (y) { a = Sin(x) b = Cast<to=10>(a) c = Cast<to=1>(b) y = Cos(c) }",
        "(double[9] x) => (y) { a = Mul(x, tiny) y = Add(a, x) }",
        "(float[0,3] x) => (y) { y = Exp(x) }",
        "(float[50] x) => (y) { a = RandomUniformLike(x) b = RandomNormalLike(x) y = Sub(b, a) }",
    ],
)
def test_seeded_inputs_suit_the_model(tmp_path, graph):
    report(tmp_path, models.build(graph, CONSTANTS))


def test_rounding_that_the_model_magnifies_is_told_and_is_no_fault(tmp_path):
    """LiteRT has no Erf, and the last digits of what stands for it reach these integers."""
    model = models.build(
        "(float[99] x) => (y) { a = Erf(x) b = Mul(a, far) y = Cast<to=6>(b) }", {"far": 1e8}
    )
    text = report(tmp_path, model)
    assert re.search('"y" is different in.*\n.*no node changes by more than rounding', text)


def test_a_model_that_needs_float64_fails_where_that_is_lacking(tmp_path):
    model = models.build(
        "(double[2] x) => (y) { e = Exp(x) [less] a = Sub(e, near) y = Log(a) }",
        {"near": np.float64(1)},
    )
    x = np.float64([1e-12, 1e-11])
    assert re.search('widen-floats.*node "less"(?s:.*)32 bits', failure(tmp_path, model, x=x))
    report(tmp_path, model, "--to=onnx", x=x)


# ---- What cannot be compared ----


def test_nan_in_the_source_is_counted(tmp_path):
    model = models.build("(float[4] x) => (y) { y = Sqrt(x) }")
    assert "not compared: 3 of" in report(tmp_path, model, x=np.float32([-1, -2, 3, -4]))


ALL_NAN = "a = Exp(x) b = Neg(a) c = Sub(b, three) y = Sqrt(c)"


def test_nothing_but_nan_fails(tmp_path):
    model = models.build(f"(float[4] x) => (y) {{ {ALL_NAN} }}", CONSTANTS)
    assert "nothing could be compared" in failure(tmp_path, model)


def test_one_output_of_nan_gets_a_notice(tmp_path):
    result = run(tmp_path, models.build(f"(float[4] x) => (y, a) {{ {ALL_NAN} }}", CONSTANTS))
    assert result.returncode == 0
    assert 'the output "y" is empty or all NaN' in result.stderr


def test_a_detector_that_finds_nothing_gets_a_notice(tmp_path):
    model = models.build(
        "(float[9] x) => (y) { a = Sigmoid(x) b = Greater(a, three) y = NonZero(b) }", CONSTANTS
    )
    result = run(tmp_path, model)
    assert "passed on 1 seeded input, at 2 of the source's tensors" in result.stdout
    assert 'the output "y" is empty' in result.stderr


def test_a_branch_that_is_never_taken_gets_a_notice(tmp_path):
    model = models.build(
        """(float x) => (float y) { c = Less(x, far)
            y = If(c) <then_branch = t () => (float a) { [rare] a = Sin(x) },
                       else_branch = e () => (float b) { b = Cos(x) }> }""",
        {"far": -1000.0},
    )
    result = run(tmp_path, model)
    assert result.returncode == 0
    assert 'never reach node "rare"' in result.stderr


def test_a_model_that_takes_no_seeded_input_needs_a_feed(tmp_path):
    model = models.build("(float[77] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    assert re.search("accepts no made-up input(?s:.*)--feed", failure(tmp_path, model))
    assert "partly given" in report(tmp_path, model, s=np.int64([7, 11]))


def test_an_endless_loop_fails(tmp_path):
    model = models.build(
        """(float[1] x) => (float[1] y) {
        y = Loop("", yes, x) <body = b (int64 i, bool go, float[1] s) => (bool on, float[1] t) {
            on = Identity(go)   t = Neg(s) }> }""",
        {"yes": True},
    )
    assert "has not ended" in failure(tmp_path, model, x=np.float32([1]))


# ---- Given inputs ----


@pytest.mark.parametrize(
    "x",
    [
        models.random(2, 3, 8, 6),
        models.random(2, 8, 6, 3),
        np.asfortranarray(models.random(2, 3, 8, 6, dtype=np.float64)),
        models.random(2, 3, 8, 6, dtype=np.uint8),
    ],
)
def test_a_feed_may_have_either_axis_order_and_any_type(tmp_path, x):
    assert "on 1 given input" in report(tmp_path, IMAGE, "--channels-last", x=x)


def test_a_feed_that_does_not_fit_is_refused(tmp_path):
    message = failure(tmp_path, IMAGE, x=models.random(2, 5, 8, 6))
    assert '"x" is float32[N,3,H,W], but its data are float32[2,5,8,6]' in message
    lookup = models.build("(int32[2] i) => (y) { y = Gather(table, i) }", CONSTANTS)
    assert "but its data are float32[2]" in failure(tmp_path, lookup, i=np.float32([1, 1.5]))
    assert "but its data are int64[2]" in failure(tmp_path, lookup, i=np.int64([1, 2**32]))


def test_a_feed_needs_check_and_is_never_overwritten(tmp_path):
    path, data = kerf.on_disk(IMAGE, tmp_path), tmp_path / "x.npy"
    np.save(data, models.random(1, 3, 4, 4))
    before = data.read_bytes()
    assert kerf.run("convert", path, "-o", tmp_path / "a.tflite", "--feed", data).returncode == 2
    result = kerf.run("convert", path, "-o", data, "--to=litert", "--check", "--feed", data)
    assert result.returncode != 0
    assert data.read_bytes() == before


def test_from_python(tmp_path):
    feed = {"x": models.random(1, 3, 4, 4)}
    assert "1 given input" in package.convert(IMAGE, tmp_path / "a.tflite", check=True, feed=feed)


# ---- Quantization ----

LAYER = models.build(
    "(float[N,64] x) => (y) { [layer] a = MatMul(x, w) y = Relu(a) }", {"w": models.random(64, 64)}
)


def calibrated(folder):
    np.save(folder / "samples.npy", models.random(16, 64))
    return "--quantize=int8", f"--calibration={folder / 'samples.npy'}"


@pytest.mark.parametrize(
    "flags", ["", "--io-type=uint8", "--io-type=int8 --profile=ethos-u --dim=N=1"]
)
def test_calibrated_models_are_checked_on_their_samples(tmp_path, flags):
    text = report(tmp_path, LAYER, *calibrated(tmp_path), *flags.split())
    assert re.search("on 4 calibration samples.*, before quantization", text)
    assert 30 < float(re.search(r'quantized, "y" has (\S+) dB', text)[1]) < 50
    assert "quantization fails only on a float output below 3 dB" in text


def test_the_loss_is_that_of_rounding_the_weights(tmp_path):
    x, w = models.random(9, 64), models.random(64, 64)
    exact, rounded = (np.maximum(np.float64(x) @ each, 0) for each in (w, np.float16(w)))
    decibels = quantized.snr([rounded], [exact])
    text = report(tmp_path, LAYER, "--quantize=fp16", x=x)
    assert float(re.search(r'"y" has (\S+) dB', text)[1]) == pytest.approx(decibels, abs=0.1)


def test_a_chaotic_model_leaves_quantization_unchecked_and_says_so(tmp_path):
    model = models.build(
        "(float[9,64] x) => (y) { a = Erf(x) b = Mul(a, far) c = Sin(b) y = MatMul(c, w) }",
        {"w": models.random(64, 64), "far": 1e8},
    )
    assert "quantization is measured, but not checked" in report(tmp_path, model, "--quantize=fp16")


def test_a_model_that_quantizes_dynamically(tmp_path):
    model = models.build(
        """(float[4,64] x) => (y) { q, s, z = DynamicQuantizeLinear(x)   a = MatMulInteger(q, w, z)
            b = Cast<to=1>(a)   c = Mul(s, step)   y = Mul(b, c) }""",
        {"w": (30 * models.random(64, 64)).clip(-127, 127).astype(np.int8), "step": 0.01},
    )
    result = run(tmp_path, model)
    assert result.returncode == 0, result.stderr
    assert "only gross faults of that pass" in result.stderr


def test_data_far_outside_the_calibrated_range_fail(tmp_path):
    message = failure(tmp_path, LAYER, *calibrated(tmp_path), x=100 * models.random(4, 64))
    assert re.search('the pass quantize brings it below 3, first at node "(layer|y)"', message)
