"""`resize` against the ONNX Resize that the manual equates it with, as ONNX Runtime computes it."""

import numpy as np
import pytest
from op_running import run_saved

import kerf
from support import models, oracle

FORMS = [("nearest", False), *((m, a) for m in ("linear", "cubic") for a in (False, True))]
SIZES = [((4, 5), (8, 10)), ((7, 9), (3, 4)), ((5, 6), (7, 1)), ((1, 3), (4, 11)), ((6, 6), (6, 9))]
ALLOWED_ERRORS = {"float32": 4e-5, "float16": 2**-9, "int8": 0.501, "uint8": 0.501}


def image(dtype, *sizes):
    x = models.random(2, 3, *sizes)
    if "float" in dtype:
        return x.astype(dtype)
    limits = np.iinfo(dtype)  # some reach them, so that a cubic overshoots
    return (x * 90 + (limits.min + limits.max) / 2).clip(limits.min, limits.max).astype(dtype)


def onnx_resize(x, mode, align_corners, **argument):
    """In float32, since ONNX Runtime truncates integers where kerf rounds them."""
    grid = "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    model = models.build(
        f"""(float[N,C,H,W] x) => (float[N,C,P,Q] y) {{
            y = Resize <mode = "{mode}", coordinate_transformation_mode = "{grid}",
                        nearest_mode = "floor", cubic_coeff_a = -0.75>
                       (x, , {"scales" if "scales" in argument else ", sizes"})
        }}""",
        argument,
    )
    return oracle.run(model, {"x": x.astype(np.float32)})[0]


def assert_resizes(function, x, expected):
    """At once, and saved with a static and a dynamic height and width."""
    results = [function(kerf.Tensor(x)).numpy()]
    for shape in (x.shape, [*x.shape[:2], "height", "width"]):
        compiled = kerf.compile(function, [kerf.InputInfo(shape, x.dtype)])
        results += [y for (y,) in run_saved(compiled, [x]).values()]
    if x.dtype.kind != "f":
        expected = expected.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    for y in results:
        assert (y.dtype, y.shape) == (x.dtype, expected.shape)
        np.testing.assert_allclose(y.astype(float), expected, 0, ALLOWED_ERRORS[x.dtype.name])


@pytest.mark.parametrize("dtype", ALLOWED_ERRORS)
@pytest.mark.parametrize(("mode", "aligned"), FORMS)
def test_sizes(mode, aligned, dtype):
    for old, new in SIZES:
        x, shape = image(dtype, *old), [2, 3, *new]
        assert_resizes(
            lambda x, shape=shape: kerf.resize(x, mode, shape, align_corners=aligned),
            x,
            onnx_resize(x, mode, aligned, sizes=shape),
        )


@pytest.mark.parametrize("dtype", ALLOWED_ERRORS)
@pytest.mark.parametrize(("mode", "aligned"), FORMS)
def test_scales_give_only_the_sizes(mode, aligned, dtype):
    x, scales = image(dtype, 5, 7), [1.0, 1.0, 1.5, 0.6]
    assert_resizes(
        lambda x: kerf.resize(x, mode, scales=scales, align_corners=aligned),
        x,
        onnx_resize(x, mode, aligned, sizes=[2, 3, 7, 4]),
    )


# In float64, or with an epsilon, some of these products fall on the other side of a whole number.
@pytest.mark.parametrize("scale", [0.7, 0.9, 1 / 3, 0.58, 1.1, 13 / 11, 2.3, 1 / 41])
def test_scales_become_sizes_in_float32(scale):
    def resize(x):
        return kerf.resize(x, "nearest", scales=[1, 1, 1, scale])

    dynamic = kerf.compile(resize, [kerf.InputInfo([1, 1, 1, "width"])])
    for width in (41, 50, 55, 60, 82, 90, 100, 110):
        x = models.random(1, 1, 1, width)
        shape = onnx_resize(x, "nearest", False, scales=[1.0, 1.0, 1.0, scale]).shape
        assert resize(x).shape == dynamic(x).numpy().shape == shape
        assert {y.shape for (y,) in run_saved(dynamic, [x]).values()} == {shape}


@pytest.mark.parametrize(("mode", "aligned"), FORMS)
def test_sizes_computed_from_the_input(mode, aligned):
    def resize(x):
        batch, channels, height, width = x.shape
        shape = [batch, channels, height * 3 // 2, width - 2]
        return kerf.resize(x, mode, shape, align_corners=aligned)

    x = image("float32", 5, 7)
    assert_resizes(resize, x, onnx_resize(x, mode, aligned, sizes=[2, 3, 7, 5]))
