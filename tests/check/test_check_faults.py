"""--check catches a wrong pass, and names it and the node. tests/unit/test_check.c has faults that
come later than a registered pass can run."""

import itertools

import numpy as np
import pytest

import kerf
from kerf.tensor import apply
from support import faults, models
from support.kerf import on_disk

NETWORK = models.build(
    """(float[N,3,6,6] x) => (y) {
        [stem] a = Conv<pads=[1,1,1,1]>(x, w)   [squash] b = Tanh(a)   [gate] c = Sigmoid(a)
        [mix] d = Mul(b, c)   [turn] e = Transpose<perm=[0,1,3,2]>(d)   [less] f = Sub(e, b)
        [head] y = Softmax<axis=1>(f) }""",
    {"w": models.random(4, 3, 3, 3) / 4},
)
FAULTS = {
    "a wrong constant": (
        "stem",
        "conv",
        lambda x, w, *_: apply("conv", x, w + 0.01, None, 1, [[1, 1]] * 2),
    ),
    "a flipped filter": (
        "stem",
        "conv",
        lambda x, w, *_: apply("conv", x, kerf.flip(w, 3), None, 1, [[1, 1]] * 2),
    ),
    "a swapped op": ("gate", "sigmoid", kerf.tanh),
    "swapped operands": ("less", "sub", lambda a, b: b - a),
    "a lost transpose": ("turn", "transpose", lambda x: x),
    "a wrong axis": ("head", "softmax", lambda x: kerf.softmax(x, 2)),
    "a small error": ("mix", "mul", lambda a, b: a * b * 1.0003),
    "a new NaN": ("squash", "tanh", lambda x: kerf.tanh(kerf.sqrt(x) * kerf.sqrt(x))),
}


def assert_caught(folder, model, node, op, wrong, **options):
    output = folder / "out"
    rewrite = faults.replacing(node, op, wrong)
    with pytest.raises(kerf.CheckError, match=f'the pass planted is at fault, at node "{node}"'):
        faults.convert(
            on_disk(model, folder), output, rewrite, check=True, **{"to": "litert"} | options
        )
    assert not output.exists()


@pytest.mark.parametrize("before", ["widen-floats", "decompose"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_pass_and_the_node_are_named(tmp_path, fault, before):
    assert_caught(tmp_path, NETWORK, *FAULTS[fault], before=before)


@pytest.mark.parametrize(
    "options",
    [
        *({"to": to, "dim": "N=2"} for to in ("onnx", "openvino", "saved-model", "stablehlo")),
        {"profile": "gpu", "dim": "N=1"},
        {"channels_last": True, "mean": 128, "scale": 64, "input_type": "uint8"},
        {"channels_last": True, "mean": 0.5, "before": "preprocess"},
        {"feed": models.random(1, 3, 6, 6)},
        {"quantize": "fp16"},
        {"quantize": "int8", "calibration": models.random(4, 3, 6, 6), "io_type": "int8"},
    ],
    ids=lambda options: "-".join(map(str, [*options, options.get("to", "")])),
)
def test_other_options_do_not_hide_a_small_error(tmp_path, options):
    assert_caught(tmp_path, NETWORK, *FAULTS["a small error"], **options)


def test_a_failure_leaves_an_older_file(tmp_path):
    output = tmp_path / "model.tflite"
    output.write_bytes(b"older")
    path, rewrite = on_disk(NETWORK, tmp_path), faults.replacing(*FAULTS["a swapped op"])
    with pytest.raises(kerf.CheckError, match="mend that pass"):
        faults.convert(path, output, rewrite, check=True)
    assert output.read_bytes() == b"older"
    assert sorted(tmp_path.iterdir()) == [path, output]


def test_a_right_pass_passes(tmp_path):
    rewrite = faults.replacing("squash", "tanh", lambda x: 2 * kerf.sigmoid(2 * x) - 1)
    report = faults.convert(on_disk(NETWORK, tmp_path), tmp_path / "a.tflite", rewrite, check=True)
    assert "check   passed" in report


def test_a_fault_in_a_loop(tmp_path):
    model = models.build("""(float[3] x, int64 n) => (float[3] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[3] s) => (bool on, float[3] t) {
            on = Identity(go)   [wave] u = Sin(s)   [step] t = Add(u, x) }> }""")
    assert_caught(tmp_path, model, "wave", "sin", kerf.cos)


@pytest.mark.parametrize(("node", "op"), [("up", "exp"), ("down", "sin")])
def test_a_fault_in_either_branch(tmp_path, node, op):
    model = models.build("""(float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] a) { [up] a = Exp(x) },
                   else_branch = e () => (float[3] b) { [down] b = Sin(x) }> }""")
    assert_caught(tmp_path, model, node, op, kerf.cos)


def test_an_index_that_is_off_by_one(tmp_path):
    model = models.build(
        "(int32[N] ids) => (y) { [shift] i = Sub(ids, one) y = Gather(table, i) }",
        {"one": np.int32(1), "table": models.random(50, 4)},
    )
    assert_caught(tmp_path, model, "shift", "sub", lambda ids, _: ids, before="simplify")


def test_a_fault_that_only_negative_indices_meet(tmp_path):
    model = models.build(
        "(int32[9] ids) => (y) { [pick] y = Gather(table, ids) }", {"table": models.random(50, 4)}
    )
    assert_caught(tmp_path, model, "pick", "add", lambda ids, size: ids + size - 1)


def test_an_index_that_leaves_its_table(tmp_path):
    model = models.build(
        "(int32[N] ids) => (y) { [fold] i = Abs(ids) y = Gather(table, i) }",
        {"table": models.random(50, 4)},
    )
    assert_caught(tmp_path, model, "fold", "abs", lambda ids: ids + 1000)


def test_an_integer_too_great_for_a_double(tmp_path):
    model = models.build("(int64[4] x) => (y) { [lift] y = Add(x, far) }", {"far": [2**60]})
    assert_caught(tmp_path, model, "lift", "add", lambda x, far: x + far + 1)


@pytest.mark.parametrize(
    "tail", ["y = ArgMax(a)", "b = Mul(a, tiny) y = Add(b, x)", "b = Log(a) y = Floor(b)"]
)
def test_a_fault_that_the_output_hides(tmp_path, tail):
    model = models.build(f"(float[8] x) => (y) {{ [bend] a = Tanh(x) {tail} }}", {"tiny": 1e-4})
    assert_caught(tmp_path, model, "bend", "tanh", lambda x: kerf.tanh(x) * 1.001)


def test_a_fault_beside_random_numbers(tmp_path):
    model = models.build(
        "(float[8] x) => (y) { r = RandomNormalLike(x) a = Add(x, r) [bend] y = Tanh(a) }"
    )
    assert_caught(tmp_path, model, "bend", "tanh", kerf.sigmoid)


def test_the_first_of_two_faults_is_named(tmp_path):
    first, second = (faults.replacing(*FAULTS[name]) for name in ("a small error", "a wrong axis"))

    def both(*node):
        return (first if node[0] == "mix" else second)(*node)

    with pytest.raises(kerf.CheckError, match='at node "mix"'):
        faults.convert(on_disk(NETWORK, tmp_path), tmp_path / "a.tflite", both, check=True)


def test_a_pass_that_is_wrong_only_once(tmp_path):
    calls = itertools.count()
    rewrite = faults.replacing("gate", "sigmoid", lambda x: None if next(calls) else kerf.tanh(x))
    with pytest.raises(kerf.CheckError, match="not when the passes run again"):
        faults.convert(on_disk(NETWORK, tmp_path), tmp_path / "a.tflite", rewrite, check=True)
