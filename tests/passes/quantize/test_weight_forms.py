"""Weights are quantized whatever the form of their layer, or else the user is told."""

import numpy as np
import pytest

from support import kerf, litert, models, oracle, tflite
from support.models import random
from support.quantized import snr

FORMS = {
    "plain": ("float[1,3,256]", "MatMul(x, w)", (256, 256), ["--skip-pass", "simplify"]),
    "on the left": ("float[2,256,3]", "MatMul(w, x)", (320, 256), []),
    "stacked": ("float[3,2,256]", "MatMul(x, w)", (3, 256, 256), []),
    "stacked on the left": ("float[256,2]", "MatMul(w, x)", (2, 256, 256), []),
}


@pytest.mark.parametrize(("scheme", "share", "least"), [("dynamic", 0.28, 35), ("int4", 0.16, 18)])
@pytest.mark.parametrize("form", FORMS)
def test_any_product_with_weights_is_quantized(form, scheme, share, least):
    given, product, shape, flags = FORMS[form]
    model = models.build(f"({given} x) => (y) {{ y = {product} }}", {"w": random(*shape)})
    content, feeds = kerf.convert(model, "--quantize", scheme, *flags), models.random_feeds(model)
    assert len(content) < share * model.ByteSize()
    assert "BATCH_MATMUL" not in tflite.describe(content).ops
    assert snr(litert.run(tflite.describe(content), feeds), oracle.run(model, feeds)) > least


@pytest.mark.parametrize("has_samples", [False, True])
def test_large_weights_that_stay_float_are_listed(tmp_path, has_samples):
    nodes = "[scaling] t = Mul(x, table) y = MatMul(t, w)"
    constants = {"table": random(512, 256), "w": random(256, 32)}
    model = models.build(f"(float[512,256] x) => (y) {{ {nodes} }}", constants)
    flags = ["-o", tmp_path / "m.tflite", "--quantize", "dynamic"]
    if has_samples:
        np.save(tmp_path / "x.npy", random(8, 512, 256))
        flags += ["--calibration", tmp_path / "x.npy"]
    text = kerf.output("convert", kerf.on_disk(model, tmp_path), *flags)
    assert 'float   Mul "scaling": it has many weights' in text
