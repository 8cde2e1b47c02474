"""Resize and Upsample."""

import os

import numpy as np
import pytest
from resize_cases import GRIDS, ROUNDINGS, exact_nearest, random_case, resize

from support import kerf, litert, models, oracle, tflite
from support.check import check
from support.nodes import reference

SWEEP_SIZE = int(os.environ.get("KERF_RESIZE_SWEEP", 150))
EPSILON_RULE = ["--resize-size-rule", "epsilon"]
BUILTINS = {"nearest": "RESIZE_NEAREST_NEIGHBOR", "linear": "RESIZE_BILINEAR"}


def images(*shapes):
    return [{"x": models.random(*shape)} for shape in shapes]


def giving(y):
    return lambda model, feeds: [y]


def results(model, feeds, *flags):
    """The output from `kerf run` and from each kind of LiteRT kernel."""
    file = tflite.describe(kerf.convert(model, *flags))
    return kerf.evaluate(model, feeds) + [litert.run(file, feeds, k)[0] for k in litert.KERNELS]


@pytest.mark.parametrize("seed", range(SWEEP_SIZE))
def test_random(seed):
    for attempt in range(100):
        case = random_case(f"{seed} {attempt}")
        if (expected := case.expected()) is not None:
            break
    print(case)
    check(case.model(), case.feeds(), expect=giving(expected))


@pytest.mark.parametrize("grid", ["pytorch_half_pixel", "half_pixel"])
def test_to_length_one(grid):
    check(resize([1, 2, 4, 4], mode="linear", grid=grid, sizes=[1, 2, 7, 1], opset=13))


def test_to_length_one_at_run_time():
    model = resize(
        [1, 2, 4, 4],
        mode="linear",
        grid="pytorch_half_pixel",
        axes=[2, 3],
        sizes=[0, 0],
        fed=["sizes"],
    )
    file = check(model, [{"sizes": np.array(sizes)} for sizes in ([7, 1], [1, 1], [3, 9])])
    assert file.ops["RESIZE_BILINEAR"] == 1


def test_ties_are_exact():
    model = resize([1, 1, 1, 20], nearest_mode="round_prefer_ceil", sizes=[1, 1, 1, 6], opset=13)
    x = np.arange(20, dtype=np.float32).reshape(1, 1, 1, 20)
    check(model, {"x": x}, expect=giving(x[..., [1, 5, 8, 11, 15, 18]]))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("grid", [grid for grid in GRIDS if grid != "tf_crop_and_resize"])
def test_ties_are_exact_at_any_size(grid, rounding):
    model = resize(["n"], grid=grid, nearest_mode=rounding, sizes=[0], fed=["sizes"])
    pairs = [(14, 18), (26, 22), (44, 6), (6, 82), (1000, 1230)]
    check(
        model,
        [{"x": np.arange(n, dtype=np.float32), "sizes": np.array([size])} for n, size in pairs],
        expect=lambda _, feeds: [
            exact_nearest(feeds["x"], feeds["sizes"].tolist(), grid, rounding)
        ],
    )


@pytest.mark.parametrize(
    ("shape", "scale", "mode", "count"),
    [
        ([1, 2, 3, 4, 4], 2, "nearest", 2),
        ([1, 2, 3, 4, 4], 2, "linear", 2),
        ([1, 4, 10], 2.5, "linear", 1),
    ],
)
def test_other_ranks_use_the_builtins(shape, scale, mode, count):
    file = check(resize(shape, mode=mode, scales=[1, 1] + [scale] * (len(shape) - 2), opset=13))
    assert file.ops[BUILTINS[mode]] == count


def test_sizes_from_a_dynamic_shape():
    model = models.build(
        """(float[N,8,H,W] x) => (y) {
            shape = Shape(x)
            head = Slice(shape, zero, two)
            sizes = Concat<axis=0>(head, tail)
            y = Resize<mode="linear">(x, "", "", sizes)
        }""",
        {"zero": [0], "two": [2], "tail": [25, 12]},
        opset=13,
    )
    feeds = images((1, 8, 5, 7), (2, 8, 40, 12), (3, 8, 1, 30))
    check(model, feeds)
    file = check(model, feeds, ["--shape=x=1..,8,1..,1.."])
    assert file.ops == {"TRANSPOSE": 2, "RESIZE_BILINEAR": 1}


@pytest.mark.parametrize("shape", [[1, 1, 6, 9], [1, 1, "H", "W"]])
def test_antialias_keeping_the_aspect(shape):
    model = resize(
        shape,
        mode="linear",
        antialias=1,
        axes=[2, 3],
        sizes=[4, 4],
        keep_aspect_ratio_policy="not_larger",
        opset=18,
    )
    check(model, images((1, 1, 6, 9)))


@pytest.mark.parametrize("length", [100, "n"])
def test_size_is_the_float32_product(length):
    for y in results(resize([length], scales=[0.7]), {"x": models.random(100)}):
        assert y.shape == (70,)


@pytest.mark.parametrize("known", ["all", "scale", "size"])
@pytest.mark.parametrize(
    ("length", "scale", "size"),
    [(10, 0.7, 7), (100, 0.7, 69), (41, 1 / 41, 1), (75, 1.64, 122), (1001, 0.999, 999)],
)
def test_size_by_the_epsilon_rule(length, scale, size, known):
    fed = {"scales": np.float32([scale])} if known == "size" else {}
    model = resize(["n" if known == "scale" else length], scales=[scale], fed=list(fed))
    file = tflite.describe(kerf.convert(model, *EPSILON_RULE))
    for kernels in litert.KERNELS:
        assert litert.run(file, {"x": models.random(length)} | fed, kernels)[0].shape == (size,)


@pytest.mark.parametrize("flags", [[], EPSILON_RULE])
@pytest.mark.parametrize(("length", "differ"), [(100, True), (10, False)])
def test_notice_when_the_size_rules_differ(tmp_path, length, differ, flags):
    source = kerf.on_disk(resize([length], scales=[0.7]), tmp_path)
    result = kerf.run("convert", source, "-o", tmp_path / "model.tflite", *flags)
    assert result.returncode == 0
    assert ("--resize-size-rule" in result.stdout + result.stderr) == differ


@pytest.mark.parametrize("size", [6, "n"])
@pytest.mark.parametrize(
    ("mode", "grid", "rounding", "scale", "builtin"),
    [
        ("nearest", "asymmetric", "floor", 2, True),
        ("nearest", "half_pixel", "round_prefer_floor", 3, True),
        ("nearest", "asymmetric", "ceil", 2, False),
        ("linear", "half_pixel", "floor", 2, True),
        ("linear", "pytorch_half_pixel", "floor", 2, True),
        ("linear", "asymmetric", "floor", 4, True),
        ("linear", "align_corners", "floor", 1.75, True),
        ("linear", "half_pixel", "floor", 1.75, False),
    ],
)
def test_builtins_only_where_they_sample_alike(mode, grid, rounding, scale, builtin, size):
    model = resize(
        [1, 3, size, size], mode=mode, grid=grid, nearest_mode=rounding, scales=[1, 1, scale, scale]
    )
    sizes = [6] if size == 6 else [1, 6, 37]
    file = check(model, images(*[(1, 3, n, n) for n in sizes]), ["--channels-last"])
    assert file.ops[BUILTINS[mode]] == builtin
    assert not (builtin and file.ops["TRANSPOSE"])


@pytest.mark.parametrize("scales", [[1, 1, 2, 2], [1, 1, 2, 1], [1, 1, 1, 2]])
@pytest.mark.parametrize("mode", BUILTINS)
def test_no_transposes_between_convolutions(mode, scales):
    model = models.build(
        f"""(float[1,3,8,6] x) => (y) {{
            a = Conv(x, w)
            b = Resize<mode="{mode}">(a, "", scales)
            y = Conv(b, w)
        }}""",
        {"w": models.random(3, 3, 3, 3), "scales": np.float32(scales)},
    )
    assert check(model, flags=["--channels-last"]).ops == {"CONV_2D": 2, BUILTINS[mode]: 1}


def test_bicubic_is_two_products():
    file = check(resize([1, 3, 32, 24], mode="cubic", scales=[1, 1, 4, 4]))
    assert set(file.ops) <= {"FULLY_CONNECTED", "BATCH_MATMUL", "RESHAPE"}


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("length", [48000, "n"])
def test_long_axes(mode, length):
    model = resize(
        [1, 1, length], mode=mode, grid="asymmetric", nearest_mode="floor", scales=[1, 1, 3]
    )
    x = np.sin(np.arange(48000, dtype=np.float32) / 100).reshape(1, 1, -1)
    check(model, {"x": x})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("shape", [[4, 4], ["H", "W"]])
@pytest.mark.parametrize(
    "given",
    [
        {"scales": [1.2, 1.2]},
        {"scales": [2, 1.2]},
        {"sizes": [4, 6], "grid": "tf_crop_and_resize", "roi": [0.2, 0.2, 0.7, 0.7]},
    ],
)
def test_unchanged_sizes_as_in_onnx_runtime(mode, shape, given):
    check(resize(shape, mode=mode, **given), images((4, 4)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "int64", "float16"])
@pytest.mark.parametrize("sizes", [[1, 2, 6, 8], [1, 2, 2, 7]])
def test_nearest_copies_any_type(dtype, sizes):
    x = models.random(1, 2, 3, 4, dtype=dtype)
    expected = exact_nearest(x, sizes, "half_pixel", "round_prefer_floor")
    check(resize(x.shape, dtype, sizes=sizes), {"x": x}, expect=giving(expected))


def pixels(dtype, *shape):
    low = 0 if dtype == "uint8" else -128
    return np.random.default_rng(0).integers(low, low + 256, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_linear_integers_truncate(dtype):
    x = pixels(dtype, 1, 2, 5, 6)
    check(resize(x.shape, dtype, mode="linear", scales=[1, 1, 2, 4]), {"x": x})


def test_flat_integers_stay_flat():
    model = resize([1, 256, 3, 5], "uint8", mode="linear", sizes=[1, 256, 7, 11])
    levels = np.arange(256, dtype=np.uint8).reshape(1, 256, 1, 1)
    check(model, {"x": np.tile(levels, (3, 5))}, expect=giving(np.tile(levels, (7, 11))))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiased_bytes_round_after_each_axis(mode):
    x = pixels("uint8", 1, 8, 12, 3)
    check(resize(x.shape, "uint8", mode=mode, antialias=1, sizes=[1, 4, 6, 3]), {"x": x})


def test_channels_last_bytes_are_within_one_of_fixed_point():
    x = pixels("uint8", 1, 5, 6, 3)
    model = resize(x.shape, "uint8", mode="linear", sizes=[1, 9, 13, 3])
    (expected,) = oracle.run(model, {"x": x})
    for y in results(model, {"x": x}):
        assert np.abs(y.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [("uint8", "cubic"), ("int8", "cubic"), ("int16", "linear"), ("int64", "linear")],
)
def test_integers_that_onnx_runtime_refuses_round_and_saturate(dtype, mode):
    x = pixels(dtype, 1, 2, 5, 6)
    check(resize(x.shape, dtype, mode=mode, scales=[1, 1, 2, 2]), {"x": x}, expect=reference)


def test_channels_last_cubic_copies_an_axis_that_keeps_its_size():
    check(resize([1, 4, 4, 2], mode="cubic", scales=[1, 2, 1.2, 1]))


@pytest.mark.parametrize(
    ("shape", "dtype", "given"),
    [
        (
            [6, 9],
            "float32",
            {"axes": [-2, -1], "sizes": [4, 4], "keep_aspect_ratio_policy": "not_larger"},
        ),
        ([8, 8], "int8", {"antialias": 1, "sizes": [8, 5]}),
        (
            [1, 3, 3, 2],
            "float32",
            {
                "antialias": 1,
                "grid": "tf_crop_and_resize",
                "sizes": [1, 4, 5, 2],
                "roi": [0, -0.2, 0.1, 0, 1, 0.9, 1.2, 1],
            },
        ),
        (
            [8, 8],
            "float32",
            {
                "antialias": 1,
                "grid": "tf_crop_and_resize",
                "scales": [1.1, 0.25],
                "roi": [-0.2, 0.1, 1.1, 0.7],
            },
        ),
    ],
    ids=["negative axes ignored", "negative bytes clipped", "fill misplaced", "copied and filled"],
)
def test_faults_of_onnx_runtime_are_not_copied(shape, dtype, given):
    x = pixels(dtype, *shape)
    check(resize(shape, dtype, mode="linear", **given), {"x": x}, expect=reference)


def test_float64():
    check(resize([2, 5], "float64", mode="cubic", sizes=[3, 8]), expect=reference)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample_with_an_attribute(mode):
    text = (
        f'(float[1,2,3,4] x) => (y) {{ y = Upsample<mode="{mode}", scales=[1.0,1.0,2.0,1.7]>(x) }}'
    )
    check(models.build(text, opset=7))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "exactly one of scales and sizes"),
        ({"scales": [1, 2], "sizes": [2, 6]}, "exactly one of scales and sizes"),
        ({"scales": [2]}, "scales must have 2 elements"),
        ({"scales": [1, 0]}, "positive and finite"),
        ({"scales": [1, np.nan]}, "positive and finite"),
        ({"scales": [1, 1e30]}, "too long"),
        ({"sizes": [2, -3]}, "negative"),
        ({"sizes": [2, 3], "axes": [1, -1]}, "axis"),
        ({"sizes": [2, 4], "grid": "tf_crop_and_resize", "roi": [0, 1]}, "roi must have 4"),
        ({"sizes": [2, 4], "mode": "area"}, "area"),
    ],
)
def test_malformed(given, cause):
    with pytest.raises(kerf.Refused, match=cause):
        kerf.convert(resize([2, 3], **given))
