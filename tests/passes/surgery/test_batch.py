"""--batch: the result is that of ONNX Runtime on each sample, joined along axis 0."""

import numpy as np
import pytest

from support import corpus, kerf, models, oracle, targets
from support.kerf import ROOT
from support.models import random
from support.surgery import (
    EVERY_TARGET,
    assert_all_close,
    assert_computes,
    assert_fails,
    inspect,
    joined,
    per_sample,
    samples_for,
    tensors_of,
)


def check_batch(model, batch="3", target=targets.DEFAULT, samples=None):
    feeds, expected = per_sample(model, samples or samples_for(models.load(model), 3))
    return assert_computes(model, [f"--batch={batch}"], feeds, expected, target)


def transformer(batch="1"):
    """Patches, a class token and attention, with the batch baked into every constant."""
    return models.build(
        f"""(float[{batch},3,8,8] x) => (float[1,8] y) {{
            c = Conv<strides=[4,4]>(x, w)
            flat = Reshape(c, flat_shape)
            patches = Transpose<perm=[0,2,1]>(flat)
            first = Expand(token, token_shape)
            all = Concat<axis=1>(first, patches)
            projected = MatMul(all, qkv)
            heads = Reshape(projected, head_shape)
            parts = Transpose<perm=[2,0,3,1,4]>(heads)
            q = Gather(parts, zero)
            k = Gather(parts, one)
            keys = Transpose<perm=[0,1,3,2]>(k)
            scores = MatMul(q, keys)
            shares = Softmax(scores)
            mixed = MatMul(shares, k)
            back = Transpose<perm=[0,2,1,3]>(mixed)
            tokens = Reshape(back, out_shape)
            y = Gather<axis=1>(tokens, zero)
        }}""",
        {
            "w": random(8, 3, 4, 4) / 8,
            "token": random(1, 1, 8),
            "qkv": random(8, 16) / 3,
            "flat_shape": [1, 8, -1],
            "token_shape": [1, 1, 8],
            "head_shape": [1, 5, 2, 2, 4],
            "out_shape": [1, 5, 8],
            "zero": 0,
            "one": 1,
        },
    )


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_a_baked_batch_grows(target):
    check_batch(transformer(), "3", target)


@pytest.mark.parametrize("target", ["litert", "onnx", "openvino"])
def test_a_baked_batch_becomes_dynamic(target):
    assert check_batch(transformer(), "N", target).outputs[0].shape == (-1, 8)


@pytest.mark.parametrize("batch", ["3", "N"])
def test_a_batch_that_is_only_declared_dynamic(batch):
    model = models.build(
        "(float[N,6] x) => (y) { r = Reshape(x, sizes) y = Softmax(r) }", {"sizes": [1, 2, 3]}
    )
    check_batch(model, batch, samples=[{"x": random(1, 6, seed=seed)} for seed in range(3)])


def test_the_batch_goes_with_cuts_and_preprocessing():
    model = transformer()
    samples = samples_for(model, 3)
    expected = joined([tensors_of(model, {"x": (s["x"] - 1) / 2}, "tokens") for s in samples])
    x = np.concatenate([np.moveaxis(sample["x"], 1, -1) for sample in samples])
    flags = ["--batch=3", "--output=tokens", "--mean=1", "--scale=2", "--layout=x=nchw:nhwc"]
    assert_computes(model, flags, {"x": np.ascontiguousarray(x)}, expected)


def test_convolutions_cost_no_more_ops():
    model = models.build(
        """(float[1,3,8,8] x) => (y) {
            c = Conv(x, w) r = Relu(c) p = GlobalAveragePool(r) f = Reshape(p, sizes) y = Gemm(f, m)
        }""",
        {"w": random(4, 3, 3, 3), "sizes": [1, -1], "m": random(4, 2)},
    )
    assert check_batch(model).ops == targets.load("litert").convert(model).ops


CONSTANTS = {
    "zero": 0,
    "two": 2,
    "axis0": [0],
    "pads": [1, 0, 2, 0],
    "repeats": [2, 1],
    "table": random(10, 4),
    "w": random(1, 8, 4),
    "r": random(1, 8, 2),
    "yes": True,
}
BODIES = {
    "mean_of_all": "y = ReduceMean<keepdims=0>(x)",
    "softmax_on_axis_0": "y = Softmax<axis=0>(x)",
    "concat_on_axis_0": "y = Concat<axis=0>(x, table, x)",
    "pad_and_tile": "p = Pad(x, pads) y = Tile(p, repeats)",
    "gram_matrix": "t = Transpose(x) y = MatMul(t, x)",
    "embedding": "y = Gather(table, i)",
    "both_gathered": "a = Add(table, x) y = Gather(a, i)",
    "gather_nd": "t = Transpose(i) a = Add(table, x) y = GatherND(a, t)",
    "scatter_nd": "k = ReduceMax(i) y = ScatterND(table, k, x)",
    "lstm": "a = Add(table, x) t = Unsqueeze(a, axis0) s = Transpose<perm=[1,0,2]>(t)"
    " all, y = LSTM<hidden_size=2>(s, w, r)",
    "loop": """y = Loop(many, yes, table) <body = trip (int64 n, bool go, float[10,4] h)
        => (bool on, float[10,4] next) { on = Identity(go) s = Add(h, x) next = Tanh(s) }>""",
    "scan_outputs": """last, y = Loop(many, yes, x) <body = trip (int64 n, bool go, float[1,4] h)
        => (bool on, float[1,4] next, float[1,4] seen)
        { on = Identity(go) s = Add(h, x) next = Tanh(s) seen = Neg(s) }>""",
    "growing_loop": """y = Loop(many, yes, table) <body = trip (int64 n, bool go, float[?,4] h)
        => (bool on, float[?,4] next) { on = Identity(go) next = Concat<axis=0>(h, x) }>""",
}


def small(body, inputs="float[1,4] x, int64[1,3] i"):
    return models.build(f"({inputs}) => (y) {{ {body} }}", CONSTANTS | {"many": 40})


@pytest.mark.parametrize("batch", ["3", "N"])
@pytest.mark.parametrize("name", BODIES)
def test_samples_never_mix(name, batch):
    check_batch(small(BODIES[name]), batch)


def test_a_target_gets_its_composites_spelled_out():
    check_batch(small(BODIES["lstm"]), "3", "onnx")


IF = """y = If({}) <then_branch = a () => (float[?,4] s) {{ s = Concat<axis=0>(x, x) }},
    else_branch = b () => (float[?,4] t) {{ t = Identity(table) }}>"""


@pytest.mark.parametrize("flag", [False, True])
def test_a_scalar_input_is_shared_and_may_steer(flag):
    model = small(IF.format("flag"), "float[1,4] x, bool flag")
    samples = [{"x": random(1, 4, seed=seed)} for seed in range(3)]
    assert_computes(model, ["--batch=3"], *per_sample(model, samples, {"flag": np.array(flag)}))


def test_other_sizes_stay_dynamic_and_other_inputs_are_shared():
    model = small("y = Mul(x, gains)", "float[1,S,4] x, float[4] gains")
    samples = [{"x": random(1, 5, 4, seed=seed)} for seed in range(3)]
    file = assert_computes(model, ["--batch=3"], *per_sample(model, samples, {"gains": random(4)}))
    assert file.inputs[0].shape == (3, -1, 4)
    assert 'leaves the input "gains"' in inspect(model, "--batch=3").stderr
    assert_fails(model, ["--batch=S"], 2, "another size of that name")


def test_a_computed_filter_is_applied_to_each_sample():
    model = small("y = Conv(x, k)", "float[1,2,8] x, float[1,2,3] k")
    check_batch(model)
    assert_fails(model, ["--batch=N"], 1, "(Conv)", "give --batch a number")


def test_each_sample_draws_its_own_numbers():
    model = small("n = RandomUniformLike(x) y = Add(x, n)", "float[1,4] x")
    (y,) = kerf.evaluate(model, {"x": np.zeros((3, 4), np.float32)}, "--batch=3")
    assert len(np.unique(y)) == 12


def test_a_larger_static_batch_runs_in_groups():
    model = small("y = Softmax<axis=0>(x)", "float[2,4] x")
    check_batch(model, "6")
    assert_fails(model, ["--batch=3"], 1, "fixed at 2")


def test_a_dynamic_batch_is_fixed_or_renamed():
    model = small("y = Add(x, z)", "float[N,S] x, float[?,S] z")
    feeds = {"x": random(3, 4), "z": random(3, 4, seed=1)}
    file = assert_computes(model, ["--batch=3"], feeds, oracle.run(model, feeds))
    assert [port.shape for port in file.inputs] == [(3, -1)] * 2
    assert inspect(model, "--batch=B").stdout.count("float32[B,S]") == 3
    assert inspect(model, "--batch=B", "--dim=B=2").stdout.count("float32[2,S]") == 3


def test_dim_bounds_the_new_symbol():
    with pytest.raises(kerf.Refused, match="at most 2"):
        kerf.evaluate(transformer(), {"x": random(3, 3, 8, 8)}, "--batch=B", "--dim=B=1..2")


@pytest.mark.parametrize(
    ("body", "phrases"),
    [
        ("y = NonZero(x)", ["(NonZero)", "depends on each sample"]),
        ("n = ReduceMax<keepdims=0>(i) y = Range(zero, n, two)", ["(Range)", "a size"]),
        ("n = ReduceMax(i) c = Less(n, two) " + IF.format("c"), ["(If)", "its condition"]),
    ],
)
def test_refusals_name_the_node_and_the_reason(body, phrases):
    assert_fails(small(body), ["--batch=3"], 1, *phrases)


@pytest.mark.parametrize("value", ["0", "-2", "1.5", "", "2,3", "4294967296"])
def test_bad_batches(value):
    assert_fails(transformer(), [f"--batch={value}"], 2, "must be a size")


def test_scalars_have_no_batch():
    assert_fails(small("y = Neg(x)", "float x"), ["--batch=2"], 2, "no input has an axis 0")


@pytest.mark.corpus
@pytest.mark.parametrize("path", sorted(ROOT.glob(".corpus/*.onnx")), ids=lambda path: path.stem)
def test_corpus(path, request):
    if path.stem == corpus.DATA_DEPENDENT:
        with pytest.raises(kerf.Refused, match="depends on each sample's values"):
            kerf.convert(path, "--batch=2")
        return
    corpus.may_round_too_much(request, path.stem)
    first = {name: x[:1] for name, x in corpus.recorded_feeds(path).items()}
    second = {name: np.ascontiguousarray(x[..., ::-1]) for name, x in first.items()}
    feeds, expected = per_sample(path, [first, second])
    litert = targets.load("litert")
    file = litert.convert(path, "--batch=2")
    assert_all_close(litert.run(file, feeds, litert.RUNNERS[0]), expected, path.stem)


# ---- With a layout ----


def time_major(batch):
    return models.build(
        f"""(float[5,{batch},3] x, float[{batch},4] start) => (states, last) {{
            h = Unsqueeze(start, first)
            s, l = GRU<hidden_size=4>(x, w, r, , , h)
            states = Squeeze(s, second)  last = Squeeze(l, first) }}""",
        {"w": random(1, 12, 3), "r": random(1, 12, 4), "first": [0], "second": [1]},
    )


@pytest.mark.parametrize("batch", ["3", "B"])
@pytest.mark.parametrize("source", ["1", "N"])
@pytest.mark.parametrize("turned", [False, True])
def test_the_batch_is_the_n_of_a_layout(source, batch, turned):
    feeds = {"x": random(5, 3, 3), "start": random(3, 4)}
    states, last = oracle.run(time_major("N"), feeds)
    if turned:
        feeds["x"], states = feeds["x"].swapaxes(0, 1), states.swapaxes(0, 1)
    layout = "tnc:ntc" if turned else "tnc"
    flags = [f"--batch={batch}", f"--layout=x={layout}", f"--layout=states={layout}"]
    assert_computes(time_major(source), flags, feeds, [states, last])


def test_an_output_without_a_label_gets_a_notice():
    result = inspect(time_major("1"), "--batch=3", "--layout=x=tnc")
    assert 'axis 0 of the output "states" is not the batch' in result.stderr
    assert "--layout" in result.stderr


def test_a_label_does_not_hide_an_unknown_operator():
    model = time_major("1")
    model.graph.node[-2].op_type = "Mystery"
    result = inspect(model, "--batch=3", "--layout=x=tnc", "--layout=states=tnc")
    assert result.returncode == 1
    assert "Mystery" in result.stdout
