"""Weights that several nodes read are stored once."""

import numpy as np
import pytest

from support import models, oracle, quantized
from support.models import random

ROWS, WIDTH = 1024, 128
TABLE = random(ROWS, WIDTH) / np.float32(WIDTH**0.5)
CONSTANTS = {"table": TABLE, "copy": TABLE.T.copy(), "gain": 1 + random(WIDTH) / 16, "half": 0.5}
CONSTANTS |= {"root": WIDTH**0.5, "bias": random(ROWS) / 8, "rows": [-1, WIDTH]}

LOOKUP, HEAD = "e = Gather(table, ids)", "t = Transpose(table) y = MatMul(h, t)"
FORMS = {
    "transposed": f"{LOOKUP} h = Tanh(e) {HEAD}",
    "exported twice": f"{LOOKUP} h = Tanh(e) p = MatMul(h, copy) y = Add(p, bias)",
    "gemm": f"{LOOKUP} r = Reshape(e, rows) h = Tanh(r) y = Gemm<transB=1>(h, table)",
    "after a gain": f"{LOOKUP} n = Tanh(e) h = Mul(n, gain) {HEAD}",
    "scaled result": f"{LOOKUP} h = Tanh(e) p = MatMul(h, copy) y = Mul(p, half)",
    "scaled matrix": f"{LOOKUP} h = Tanh(e) t = Transpose(table) s = Mul(t, half) y = MatMul(h, s)",
    "divided matrix": f"{LOOKUP} h = Tanh(e) s = Div(copy, root) y = MatMul(h, s)",
    "scaled table": f"s = Mul(table, root) e = Gather(s, ids) h = Tanh(e) {HEAD}",
    "cut result": f"{LOOKUP} h = Tanh(e) p = MatMul(h, copy) a, b = Split<axis=2, num_outputs=2>(p)"
    " y = Add(a, b)",
    "two layers": "h = Tanh(x) a = MatMul(x, copy) b = MatMul(h, copy) y = Add(a, b)",
    "two layers of different ranks": "r = Reshape(x, rows) h = Tanh(r) a = MatMul(x, copy)"
    " b = Gemm<transB=1>(h, table) y = Add(a, b)",
    "two layers, one scaled": "h = Tanh(x) s = Mul(copy, half) a = MatMul(x, copy) b = MatMul(h, s)"
    " y = Add(a, b)",
}
# Bytes for each weight, and the least ratio: a bit less than one layer and one table give.
SCHEMES = {
    "fp16": (2, 60),
    "dynamic": (1, 30),
    "int4": (1, 18),
    "int8": (1, 24),
    "int16x8": (1, 30),
}


def build(form):
    given = f"float[1,8,{WIDTH}] x" if "layers" in form else "int64[1,8] ids"
    used = {name: x for name, x in CONSTANTS.items() if name in FORMS[form]}
    return models.build(f"({given}) => (y) {{ {FORMS[form]} }}", used)


def size_of(file):
    if hasattr(file, "content"):
        return len(file.content)
    return sum(path.stat().st_size for path in file.path.parent.iterdir())


def assert_stored_once(target, form, flags, bytes_each, least):
    model = build(form)
    feeds = [models.random_feeds(model, seed) for seed in range(8)]
    is_calibrated = {"int8", "int16x8"} & set(flags)
    file = quantized.convert_for(target, model, flags, feeds if is_calibrated else [])
    assert size_of(file) < 1.6 * bytes_each * TABLE.size
    expected = [oracle.run(model, run) for run in feeds]
    for runner, actual in quantized.run_everywhere(target, file, feeds).items():
        assert quantized.snrs(actual, expected)[0] > least, runner


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("target", "scheme"),
    [
        (target, scheme)
        for target in quantized.QUANTIZING_TARGETS
        for scheme in SCHEMES
        if scheme != "int16x8" or target == "litert"
    ],
)
def test_quantized(target, scheme, form):
    assert_stored_once(target, form, ["--quantize", scheme], *SCHEMES[scheme])


@pytest.mark.parametrize("form", ["transposed", "exported twice", "two layers of different ranks"])
@pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
def test_float(target, form):
    assert_stored_once(target, form, [], 4, 100)
