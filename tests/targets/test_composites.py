"""Which operators each target keeps whole, and that what it keeps and what it does not is right."""

import numpy as np
import pytest
from onnx import numpy_helper

from support import kerf, targets
from support.check import check
from support.models import build, random
from support.nodes import build_node, reference, shapes

TARGETS = [name for name in ("onnx", "openvino") if name in targets.OTHERS]
HIDDEN = 4
STEPS = shapes((5, 2, 3), (200, 1, 3))
IMAGE, GRID = random(2, 4, 5, 6), (random(2, 3, 4, 2),)
ROIS = (np.float32([[0, 1, 4, 3], [1.5, 0.5, 5, 4]]),), np.int64([1, 0])
PICKS = (np.int64([[0, -1], [2, 1]]),)
CORNERS = np.float32([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6]]])


def cell(op, *rest, x=STEPS, directions=1, **options):
    width = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * HIDDEN
    sizes = (width, 3), (width, HIDDEN), (2 * width,)
    weights = [random(directions, *size, seed=i) * 0.3 for i, size in enumerate(sizes)]
    if directions == 2:
        options["direction"] = "bidirectional"
    outputs = 3 if op == "LSTM" else 2
    return build_node(op, x, *weights, *rest, hidden_size=HIDDEN, outputs=outputs, **options)


# A model and its feeds; then the op that ONNX keeps, and the one that OpenVINO does.
CASES = {
    "lstm": (cell("LSTM", directions=2), "LSTM", "LSTMSequence"),
    "gru": (cell("GRU", linear_before_reset=1, directions=2), "GRU", "GRUSequence"),
    "rnn": (cell("RNN", direction="reverse"), "RNN", "RNNSequence"),
    "lengths": (cell("GRU", (np.int32([5, 2]), np.int32([9]))), "GRU", None),
    "peepholes": (cell("LSTM", None, None, None, random(1, 3 * HIDDEN)), "LSTM", None),
    "hard_gates": (cell("GRU", activations=["HardSigmoid", "Tanh"]), "GRU", None),
    "grid": (build_node("GridSample", IMAGE, GRID, opset=16), "GridSample", "GridSample"),
    "cubic_grid": (
        build_node("GridSample", IMAGE, GRID, mode="bicubic", opset=16),
        "GridSample",
        "GridSample",
    ),
    "regions": (build_node("RoiAlign", IMAGE, *ROIS, opset=10), "RoiAlign", "ROIAlign"),
    "greatest": (build_node("RoiAlign", IMAGE, *ROIS, mode="max", opset=16), "RoiAlign", None),
    "dft": (build_node("DFT", random(2, 3, 8, 1), axis=2, opset=17), "DFT", None),
    "picks": (
        build_node("GatherElements", random(2, 3), PICKS, axis=-1),
        "GatherElements",
        "GatherElements",
    ),
    "unique": (build_node("Unique", np.int64([2, 1, 2]), outputs=4), "Unique", None),
    "atan": (build_node("Atan", IMAGE), "Atan", "Atan"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_what_is_kept(name, target):
    (model, feeds), *kept = CASES[name]
    ops = check(model, feeds, ["--range=x0=1..2"] * (name == "unique"), target=target).ops
    op = kept[TARGETS.index(target)]
    whole = [found for found in ops.elements() if found.lower().startswith(kept[0].lower())]
    assert whole == ([op] if op else [])


def test_suppression_is_one_op():
    case = build_node("NonMaxSuppression", CORNERS, (random(1, 2, 3),), np.int64([2]), [0.5])
    assert check(*case, target="onnx").ops == {"NonMaxSuppression": 1}


def test_a_form_that_the_runtime_lacks_is_spelled_out():
    model, feeds = cell("LSTM", x=random(2, 5, 3), layout=1)
    assert "LSTM" not in check(model, feeds, expect=reference, target="onnx").ops


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_last_state_is_used(target):
    model, feeds = cell("LSTM")
    del model.graph.output[:2]
    ops = check(model, feeds, target=target).ops
    assert ops["LSTM"] + ops["LSTMSequence"] == 1


def test_constants_fold():
    model, _ = build_node("Mish", IMAGE)
    model.graph.initializer.append(numpy_helper.from_array(IMAGE, "x0"))
    del model.graph.input[:]
    assert set(check(model, target="onnx").ops) <= {"Identity"}


@pytest.mark.parametrize("target", TARGETS)
def test_a_kept_node_is_still_checked(target):
    model, _ = build_node("GridSample", IMAGE, (random(2, 3, 4, 3),))
    with pytest.raises(kerf.Refused, match="the number of coordinates"):
        targets.load(target).convert(model)


HALVES = "a, b = Split<axis=3, num_outputs=2>(x)"
BY_HALVES = f"""{HALVES} n = Neg(b) t = Concat<axis=3>(n, a)
    p = Mul(c, x) q = Mul(t, s) y = Add(q, p)"""
OF_PAIRS = f"""{HALVES} ac = Mul(a, c) bs = Mul(s, b) as = Mul(a, s) bc = Mul(b, c)
    r = Sub(ac, bs) i = Add(bc, as) y = Concat<axis=3>(r, i, x)"""


@pytest.mark.parametrize(
    ("text", "table", "is_rotary"),
    [
        (BY_HALVES, (2, 1, 5, 12), True),
        (BY_HALVES, (1, 3, 1, 12), True),
        (BY_HALVES, (2, 1, 5, 1), False),
        (BY_HALVES.replace("Neg(b)", "Neg(a)").replace("(n, a)", "(n, b)"), (2, 1, 5, 12), False),
        (OF_PAIRS, (1, 1, 5, 6), True),
        (OF_PAIRS.replace("Mul(b, c)", "Mul(b, s)"), (1, 1, 5, 6), False),
    ],
)
def test_a_rotary_embedding_is_one_kernel_on_openvino(text, table, is_rotary):
    sizes = ",".join("n" if size == 5 else str(size) for size in table)
    model = build(f"(float[2,3,n,12] x, float[{sizes}] c, float[{sizes}] s) => (y) {{ {text} }}")
    feeds = {"x": random(2, 3, 5, 12), "c": random(*table, seed=1), "s": random(*table, seed=2)}
    file = check(model, feeds, target="openvino")
    assert any(kind == "RoPE" for kind, _ in file.kernels()) == is_rotary
