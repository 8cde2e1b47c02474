"""--mean, --scale, --reverse-channels and --input-type, against NumPy and then ONNX Runtime."""

import numpy as np
import pytest
from PIL import Image

from support import kerf, litert, models, oracle, prepared, quantized, targets
from support.models import random

MEAN, SCALE = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 30])
NORMALIZE = ["--mean", "123.675,116.28,103.53", "--scale", "x=[58.395, 57.12, 30]"]
ALL = [*NORMALIZE, "--reverse-channels"]
WEIGHTS = {"w": random(8, 3, 3, 3) / 5, "b": random(8), "v": random(4, 8, 1, 1)}
PADDED = "y = Conv<pads=[1,1,1,1]>(x, w, b)"


def image_model(body, shape="1,3,8,8", **more):
    return models.build(f"(float[{shape}] x) => (y) {{ {body} }}", WEIGHTS | more)


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def normalized(x, axis=1):
    """What the source model is to get, with ALL."""
    return np.moveaxis((np.moveaxis(np.float32(x), axis, -1)[..., ::-1] - MEAN) / SCALE, -1, axis)


def check_all(model, x, axis=1, flags=(), target="litert"):
    expected = oracle.run(model, {"x": normalized(x, axis)})
    return prepared.check(model, [*ALL, *flags], {"x": x}, expected, target)


def steps_left(file):
    return {op: n for op, n in file.ops.items() if op in ("SUB", "MUL", "REVERSE_V2")}


PADS = np.int64([0, 0, 1, 1, 0, 0, 1, 1])
FOLDS = {
    "no padding": ("y = Conv(x, w, b)", {}, []),
    "padding": (PADDED, {}, ["SUB"]),
    "padding on one side": ("y = Conv<pads=[0,0,0,1]>(x, w, b)", {}, ["SUB"]),
    "a pad of zeros": ("p = Pad(x, s) y = Conv(p, w, b)", {"s": PADS}, ["SUB"]),
    "a reflected pad": ('p = Pad<mode="reflect">(x, s) y = Conv(p, w, b)', {"s": PADS}, []),
    "a pad of ones": (
        "p = Pad(x, s, k) y = Conv(p, w, b)",
        {"s": PADS, "k": 1.0},
        ["MUL", "SUB"],
    ),
    "a pool": ("p = AveragePool<kernel_shape=[2,2]>(x) y = Conv(p, w, b)", {}, []),
    "a resize": (
        'p = Resize<mode="linear">(x, , s) y = Conv(p, w, b)',
        {"s": [1.0, 1.0, 2.0, 2.0]},
        [],
    ),
    "two layers": (
        "p = Conv(x, w, b) q = Conv(x, u) y = Mul(p, q)",
        {"u": random(8, 3, 3, 3)},
        ["MUL"],
    ),
    "a transposed layer": ("y = ConvTranspose(x, u)", {"u": random(3, 2, 2, 2)}, ["SUB"]),
    "groups": (
        "y = Conv<group=3>(x, u)",
        {"u": random(3, 1, 3, 3)},
        ["MUL", "REVERSE_V2", "SUB"],
    ),
    "a shortcut": (
        "p = Conv(x, u) y = Add(p, x)",
        {"u": random(3, 3, 1, 1)},
        ["MUL", "REVERSE_V2", "SUB"],
    ),
    "arithmetic of its own": (
        "p = Add(x, k) q = Tanh(p) y = Conv(q, w, b)",
        {"k": random(1, 3, 1, 1)},
        ["MUL", "SUB"],
    ),
}


@pytest.mark.parametrize("case", FOLDS)
def test_steps_fold_into_weights_only_where_that_is_exact(case):
    body, constants, left = FOLDS[case]
    file = check_all(image_model(body, **constants), np.float32(pixels(1, 3, 8, 8)))
    assert steps_left(file) == dict.fromkeys(left, 1)


@pytest.mark.parametrize(
    "target",
    [
        *prepared.TARGETS,
        *(pytest.param(t, marks=pytest.mark.slow) for t in ("saved_model", "stablehlo")),
    ],
)
@pytest.mark.parametrize("body", [PADDED, "y = Conv(x, w, b)"])
def test_each_target_takes_bytes_with_the_channels_last(body, target):
    model, x = image_model(body), pixels(1, 8, 8, 3)
    expected = oracle.run(model, {"x": normalized(x.transpose(0, 3, 1, 2))})
    flags = [*ALL, "--input-type", "uint8", "--layout", "x=nchw:nhwc"]
    prepared.check(model, flags, {"x": x}, expected, target)


BETWEEN = [
    "Transpose<perm=[0,1,3,2]>({})",
    "Pad({}, pads)",
    "Pad({}, pads, k)",
    'Pad<mode="edge">({}, pads)',
    "AveragePool<kernel_shape=[2,2], pads=[1,1,0,0]>({})",
    "AveragePool<kernel_shape=[2,2], pads=[1,1,0,0], count_include_pad=1>({})",
    "MaxPool<kernel_shape=[2,2]>({})",
    'Resize<mode="cubic">({}, , scales)',
    "Reshape({}, across)",
    "Slice({}, one, end, axis)",
    "Pad({}, rotation)",
    "Mul({}, each)",
    "Div({}, each)",
    "Sub(each, {})",
    "Relu({})",
    "Softmax<axis=1>({})",
]


@pytest.mark.parametrize("seed", range(40))
def test_steps_stay_right_behind_any_ops(seed):
    generator = np.random.default_rng(seed)
    ops = generator.choice(BETWEEN, generator.integers(1, 4))
    names = ["x", *(f"t{i}" for i in range(len(ops)))]
    body = " ".join(
        f"{y} = {op.format(x)}" for op, x, y in zip(ops, names, names[1:], strict=False)
    )
    constants = {
        "pads": PADS,
        "k": 2.0,
        "scales": [1.0, 1.0, 1.5, 1.5],
        "across": [1, 3, 1, -1] if seed % 2 else [1, 3, -1, 1],
        "one": [0],
        "end": [5],
        "axis": [2],
        "rotation": [0, 1, 0, 0, 0, -1, 0, 0],
        "each": np.float32([2, -3, 0.5]).reshape(3, 1, 1),
        "u": random(4, 3, 1, 1),
    }
    model = image_model(f"{body} y = Conv({names[-1]}, u)", **constants)
    check_all(model, pixels(1, 3, 8, 8), flags=["--input-type=uint8", "--layout=nchw"])


def test_channels_are_found_through_a_transpose_and_sizes_stay_dynamic():
    model = image_model("t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w, b)", "N,H,3,3")
    file = check_all(
        model, pixels(2, 5, 3, 3), axis=3, flags=["--input-type=x=UINT8", "--dim=N=1.."]
    )
    assert not steps_left(file)
    assert file.inputs[0].shape == (-1, -1, 3, 3)


def test_a_label_gives_the_channels_of_many_features():
    model = models.build("(float[2,6] x) => (y) { y = MatMul(x, w) }", {"w": random(6, 4)})
    x, numbers = random(2, 6), np.arange(1, 7, dtype=np.float32)
    flags = ["--mean=1,2,3,4,5,6", "--scale=-2", "--layout=nc"]
    file = prepared.check(model, flags, {"x": x}, oracle.run(model, {"x": (x - numbers) / -2}))
    assert file.ops == {"FULLY_CONNECTED": 1}


def test_single_numbers_need_no_channels_and_fold_through_a_flatten():
    model = image_model("f = Flatten(x) y = MatMul(f, u)", "1,3,2,2", u=random(12, 4))
    x = np.float32(pixels(1, 3, 2, 2))
    expected = oracle.run(model, {"x": (x - 127.5) / 127.5})
    assert not steps_left(
        prepared.check(model, ["--mean=127.5", "--scale=127.5"], {"x": x}, expected)
    )


def test_a_mean_that_dwarfs_the_scale_is_subtracted_first():
    model, x = image_model("y = Conv(x, w, b)"), 101325 + random(1, 3, 8, 8)
    file = prepared.check(model, ["--mean=101325"], {"x": x}, oracle.run(model, {"x": x - 101325}))
    assert steps_left(file) == {"SUB": 1}


def test_reversal_passes_a_cast_and_spares_other_inputs():
    model = models.build(
        "(uint8[1,3,8,8] x, float[1,1,6,6] m) => (y)"
        "{ f = Cast<to=1>(x) d = Div(f, k) c = Conv(d, w) y = Add(c, m) }",
        WEIGHTS | {"k": 255.0},
    )
    x, m = pixels(1, 3, 8, 8), random(1, 1, 6, 6)
    expected = oracle.run(model, {"x": x[:, ::-1].copy(), "m": m})
    file = prepared.check(model, ["--reverse-channels"], {"x": x, "m": m}, expected)
    assert not steps_left(file)
    assert "DIV" not in file.ops


@pytest.mark.parametrize("target", prepared.TARGETS)
def test_int32_serves_for_all_int64_inputs(target):
    model = models.build(
        "(int64[1,T] ids, int64[1,T] kinds) => (y)"
        "{ a = Gather(w, ids) b = Gather(w, kinds) y = Add(a, b) }",
        {"w": random(10, 4)},
    )
    feeds = {"ids": np.int64([[9, 0, -1, 3]]), "kinds": np.int64([[0, 0, 1, 1]])}
    narrow = {name: np.int32(x) for name, x in feeds.items()}
    file = prepared.check(model, ["--input-type=int32"], narrow, oracle.run(model, feeds), target)
    if target == "litert":
        assert all(tensor.dtype != np.int64 for tensor in file.tensors[0])


def test_comparisons_and_casts_of_narrowed_integers_keep_their_values():
    model = models.build(
        "(int64[3] x) => (a, b, c, d)"
        "{ a = Less(x, big) b = Equal(x, k) c = Cast<to=1>(x) d = Add(x, big) }",
        {"big": 2**32 - 1, "k": -(2**31)},
    )
    x = np.int32([-(2**31), 0, 2**31 - 1])
    prepared.check(model, ["--input-type=int32"], {"x": x}, oracle.run(model, {"x": np.int64(x)}))


def test_a_float16_model_takes_float32_beyond_its_range():
    model, x = models.build("(float16[4] x) => (y) { y = Neg(x) }"), np.float32([1e5, 2e5, 0, 8])
    expected = [-np.float16((x - 1000) / 8)]
    flags = ["--input-type=float32", "--mean=1000", "--scale=8"]
    prepared.check(model, [*flags, "--keep-io-types"], {"x": x}, expected, tolerance=1e-3)


PLAIN = models.build("(float[1,3,3,8] x) => (y) { y = Relu(x) }")
PAIR = models.build("(float[2] a, float[2] b, int32[2] i) => (y) { y = Add(a, b) }")
MIXED = models.build("(float[2] a, int32[2] i) => (y) { y = Gather(a, i) }")
BOTH_WAYS = image_model(
    "t = Transpose<perm=[0,3,1,2]>(x) p = Conv(t, w) q = Conv(x, w) y = Add(p, q)", "1,3,3,3"
)


@pytest.mark.parametrize(
    ("model", "flags", "phrase"),
    [
        (PLAIN, "--mean 1,2,3", "--layout x=nc..."),
        (PLAIN, "--reverse-channels", "which axis has its channels"),
        (BOTH_WAYS, "--scale 1,2,3", "which axis has its channels"),
        (PLAIN, "--layout x=nhwc --mean 1,2,3", "with 8 on axis 3"),
        (PLAIN, "--layout x=nhwc --reverse-channels=x", "is for 3 channels"),
        (PLAIN, "--mean 1 --mean x=2", "given twice"),
        (PLAIN, "--mean one", "must be a number"),
        (PLAIN, "--mean=", "must be a number"),
        (PLAIN, "--mean nan", "must be a number"),
        (PLAIN, "--scale 1,0,1", "cannot be 0"),
        (PLAIN, "--scale 1e-60", "out of range"),
        (PLAIN, "--scale y=2", 'no input is named "y"'),
        (PLAIN, "--reverse-channels=x,", "a name is empty"),
        (PLAIN, "--input-type byte", "uint8"),
        (PLAIN, "--input-type uint8 --input-type x=int8", "given twice"),
        (PAIR, "--mean 1", "the inputs are: a, b, i"),
        (PAIR, "--input-type uint8", "which input"),
        (MIXED, "--input-type int32", "which input"),
        (PAIR, "--mean i=1", "input of floats"),
        (PAIR, "--input-type i=int64", "cannot hold every int64"),
        (PAIR, "--input-type i=float32", "cannot hold every float32"),
        (PAIR, "--reverse-channels", "no input has 3 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_is_explained(model, flags, phrase):
    prepared.assert_misuse(model, flags.split(), phrase)


def test_inspect_shows_what_is_left(tmp_path):
    path = kerf.on_disk(image_model(PADDED), tmp_path)
    text = kerf.output("inspect", path, *ALL, "--input-type=uint8", "--verbose")
    assert "uint8[1,3,8,8]" in text
    assert "= sub " in text
    assert "= mul " not in text


# ---- With calibration ----

BYTES = [*ALL, "--input-type=uint8", "--channels-last=x", "--quantize=int8"]


def two_layers(pads):
    return image_model(f"c = Conv<pads={pads}, strides=[2,2]>(x, w, b) r = Relu(c) y = Conv(r, v)")


@pytest.fixture
def photos(tmp_path):
    """Their folder, and the same pixels as arrays for the source's input."""
    images = pixels(16, 8, 8, 3) // np.uint8([1, 2, 4])
    (tmp_path / "photos").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / "photos" / f"{number:02}.png")
    return tmp_path / "photos", images.transpose(0, 3, 1, 2)[:, None]


def ratio(model, run, arrays):
    actual = [run({"x": x.transpose(0, 2, 3, 1).copy()}) for x in arrays]
    return quantized.snrs(actual, [oracle.run(model, {"x": normalized(x)}) for x in arrays])[0]


@pytest.mark.parametrize("kernels", ["builtin", "xnnpack"])
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 1]])
def test_bytes_reach_an_int8_model_with_no_float_op(photos, pads, kernels):
    model, (folder, arrays) = two_layers(pads), photos
    flags = [*BYTES, "--io-type=int8", "--integer-only", "--calibration", folder]
    file, _ = quantized.convert(model, flags)
    assert all(tensor.dtype != np.float32 for tensor in file.tensors[0])
    assert (file.inputs[0].dtype, file.inputs[0].scales, file.inputs[0].zeros) == (
        np.uint8,
        (1,),
        (0,),
    )
    assert steps_left(file) == ({"SUB": 1} if any(pads) else {})
    assert ratio(model, lambda feeds: litert.run_on_reals(file, feeds, kernels), arrays) > 30


@pytest.mark.parametrize(
    ("target", "scheme"), [*((t, "int8") for t in prepared.TARGETS), ("litert", "int16x8")]
)
def test_calibration_arrays_are_what_the_model_is_fed(photos, tmp_path, target, scheme):
    model, arrays, runtime = two_layers([1, 1, 1, 1]), photos[1], targets.load(target)
    np.save(tmp_path / "x.npy", arrays)
    file = runtime.convert(model, *BYTES, "--quantize", scheme, "--calibration", tmp_path / "x.npy")
    assert ratio(model, lambda feeds: runtime.run(file, feeds, runtime.RUNNERS[0]), arrays) > 30


def test_bytes_reach_an_int8_model_on_a_microcontroller(photos):
    model, (folder, arrays), micro = two_layers([1, 1, 1, 1]), photos, targets.load("micro")
    file = micro.convert(model, *BYTES, "--calibration", folder)
    assert ratio(model, lambda feeds: micro.run(file, feeds, micro.RUNNERS[0]), arrays) > 30


def test_a_calibration_scale_comes_before_the_models_own_steps(photos):
    model, (folder, arrays) = two_layers([1, 1, 1, 1]), photos
    flags = [
        f"--{name}={','.join(map(str, x / 255))}" for name, x in [("mean", MEAN), ("scale", SCALE)]
    ]
    flags += ["--reverse-channels", "--channels-last=x", "--quantize=int8"]
    file, _ = quantized.convert(model, [*flags, "--calibration", folder, "--calibration-scale=255"])
    assert (
        ratio(model, lambda feeds: litert.run(file, {"x": feeds["x"] / np.float32(255)}), arrays)
        > 30
    )


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--mean 120 --calibration-mean 110", "would each subtract a mean"),
        ("--scale 255 --calibration-scale 255", "would each divide"),
        ("--input-type uint8 --calibration-scale 255", "only a few whole numbers"),
        ("--input-type float32 --io-type int8", "drop one of the two"),
    ],
)
def test_contradictions_with_calibration_are_refused(photos, flags, phrase):
    flags = [*flags.split(), "--quantize=int8", "--calibration", photos[0]]
    prepared.assert_misuse(image_model(PADDED), flags, phrase)


def test_normalized_arrays_are_refused_for_bytes(tmp_path):
    np.save(tmp_path / "x.npy", random(4, 3, 8, 8))
    result = prepared.attempt(image_model(PADDED), *BYTES, "--calibration", tmp_path / "x.npy")
    assert result.returncode == 1
    assert 'the input "x" is uint8' in result.stderr


def test_notices_about_images_know_the_models_own_steps(photos):
    model, flags = image_model(PADDED), ["--quantize=int8", "--calibration", photos[0]]
    assert prepared.attempt(model, *flags, *NORMALIZE).stderr == ""
    assert "fed images as RGB" in prepared.attempt(model, *flags, *ALL).stderr
    assert "by 255" in prepared.attempt(model, *flags, "--mean=0.5", "--scale=0.2").stderr
