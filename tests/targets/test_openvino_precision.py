"""OpenVINO at its default precision: bfloat16 on x86 processors that have it, float16 elsewhere.

Only bfloat16 can be run here. For float16's range, the tests read which layers the file marks.
"""

import numpy as np
import pytest

from kerf.verification.runtimes.openvino import core
from support import models, oracle, quantized
from support.check import check
from support.models import build, random
from support.targets import openvino

needs_bfloat16 = pytest.mark.skipif(
    "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
    reason="the processor has no bfloat16",
)

LEAST = np.finfo(np.float32).min
CONSTANTS = {
    "w": random(16, 16) / 4,
    "huge": random(16, 16) * 1e3,
    "frequencies": np.float32(0.7 ** np.arange(16))[None],
    "table": random(4000, 16),
    "last": [-1],
    "zero": 0.0,
    "one": 1.0,
    "half": 0.5,
    "million": 1e6,
    "epsilon": 1e-9,
    "least": LEAST,
}
POSITIONS = np.arange(8).reshape(8, 1) * 333 + 1001
KEPT = np.tri(8, 16, -1, dtype=bool)  # of the first row, nothing


def between_layers(nodes, **feeds):
    """The plugin leaves the end of a model in float32 anyway. The nodes make b of a."""
    nodes = f"a = MatMul(x, w) {nodes} y = MatMul(b, w)"
    feeds = {"x": random(8, 16)} | feeds
    types = {"float32": "float", "bool": "bool", "int64": "int64"}
    inputs = ", ".join(f"{types[x.dtype.name]}{list(x.shape)} {k}" for k, x in feeds.items())
    words = set(nodes.translate(str.maketrans("(),", "   ")).split())
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    return build(f"({inputs}) => (y) {{ {nodes} }}", used), feeds


FRAGILE = {
    "rotary positions": between_layers(
        "f = Cast<to=1>(p) g = MatMul(f, frequencies) s = Sin(g) b = Mul(a, s)", p=POSITIONS
    ),
    "time step": between_layers(
        "g = Mul(t, frequencies) c = Concat<axis=0>(g, g) s = Cos(c) d = Concat<axis=0>(a, a) "
        "b = Add(d, s)",
        t=np.float32(POSITIONS),
    ),
    "computed index": between_layers(
        "h = Mul(t, half) m = ReduceMax<keepdims=0>(h, last) i = Cast<to=7>(m) "
        "e = Gather(table, i) b = Add(a, e)",
        t=np.float32(POSITIONS),
    ),
    "distances": between_layers(
        "f = Cast<to=1>(p) r = ReduceMin(f) d = Sub(f, r) b = Mul(a, d)", p=POSITIONS % 7 + 5001
    ),
    "fed mask": between_layers(
        "s = Add(a, m) b = Softmax(s)", m=np.float32(np.where([KEPT, KEPT], 0, LEAST))
    ),
    "mask times 0": between_layers(
        """p = Where(m, zero, least) e = Equal(p, least) f = Cast<to=1>(e) k = ReduceMin(f, last)
           o = Sub(one, k) q = Mul(p, o) s = Add(a, q) b = Softmax(s)""",
        m=KEPT,
    ),
}


def snr_by_default(model, feeds, *flags):
    file = openvino.convert(model, *flags)
    compiled = core().compile_model(file.model, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return quantized.snrs([list(compiled(feeds).values())], [oracle.run(model, feeds)])[0]


@needs_bfloat16
@pytest.mark.parametrize("name", FRAGILE)
def test_right_in_bfloat16(name):
    assert snr_by_default(*FRAGILE[name]) > 40
    assert not snr_by_default(*FRAGILE[name], "--assume-float32") > 30


def marked(model, *flags):
    layers = openvino.convert(model, *flags).xml.iter("layer")
    return [x.get("type") for x in layers if x.find("rt_info/*[@name='precise']") is not None]


@pytest.mark.parametrize(
    ("nodes", "layers"),
    [
        ("r = Relu(a) b = Softmax(r)", []),
        ("n = ReduceL2(a, last) b = Div(a, n)", ["Multiply", "ReduceSum", "Sqrt", "Divide"]),
        ("r = Abs(a) p = Add(r, epsilon) b = Log(p)", ["Add", "Log"]),
        ("t = Tanh(a) d = Div(t, million) b = Tanh(d)", ["Divide"]),
    ],
)
def test_marks_only_what_float16_cannot_hold(nodes, layers):
    assert marked(between_layers(nodes)[0]) == layers


def test_marks_what_overflows_on_the_samples(tmp_path):
    model, _ = between_layers("h = MatMul(a, huge) r = Relu(h) g = MatMul(r, huge) b = Softsign(g)")
    flags = quantized.calibration_flags([models.random_feeds(model)], tmp_path)
    assert marked(model) == []
    assert marked(model, *flags) == ["MatMul", "Abs", "Add", "Divide"]
    check(model, flags=flags, target="openvino")
