"""--profile gpu: each file passes the checker, and matches ONNX Runtime on a CPU."""

import numpy as np
import pytest
from onnx import numpy_helper

from support import kerf, litert, models, oracle, quantized, targets, tflite, webgpu
from support.check import check, shape_flags
from support.corpus import may_round_too_much, recorded_feeds
from support.kerf import ROOT
from support.models import build, random
from support.profiles import gpu

CONSTANTS = {
    "vector": random(4),
    "rows": random(3, 4),
    "cube": random(2, 3, 4),
    "batched": random(2, 1, 3, 4),
    "slopes": random(3, 1),
    "weights": random(5, 4),
    "filter": random(2, 2, 3, 3),
    "mask": random(3, 4, dtype=bool),
    "zero": [0],
    "two": [2],
    "five": [5],
    "back": [-1],
    "start": [-9],
    "picks": [[2, 0], [1, 1]],
    "axis": 1,
    "full": [2, 3, 4],
    "pads": [1, 1, 0, 0, 1, 2],
    "tiny": 1e-7,
    "one": 1.0,
}

# Forms that the delegate would refuse, fail on or misread as they are spelled for a CPU.
FORMS = [
    ("float[4] x", "y = Add(x, vector)"),
    ("float[3,4] x", "y = Sub(rows, x)"),
    ("float[1,4] x", "y = Add(x, rows)"),
    ("float[2,3,4] x", "y = Max(x, cube)"),
    ("float[2,5,3,4] x", "y = Mul(x, batched)"),
    ("float[1,3,1] x, float[1,3,4] z", "y = Add(x, z)"),
    ("float[1,3,1] x, float[2,1,4] z", "y = Add(x, z)"),
    ("float[2,3,4] x, float[1,3,4] z", "y = Add(x, z)"),
    ("float[3,4] x", "y = Div(x, x)"),
    ("float[3,4] x", "s = ReduceSum<keepdims=0>(x) t = Tanh(s) u = Mul(t, s) y = Add(x, u)"),
    ("float[3,4] x", 'y = Gelu<approximate="tanh">(x)'),
    ("float[3,4] x", "y = LeakyRelu<alpha=2.0>(x)"),
    ("float[3,4] x", "y = LeakyRelu<alpha=-0.5>(x)"),
    ("float[4] x", "y = PRelu(x, vector)"),
    ("float[2,3,4] x", "y = PRelu(x, slopes)"),
    ("float[2,3,4] x", "y = PRelu(x, cube)"),
    ("float[3,4] x", "y = Less(x, rows)"),
    ("float[3,4] x", "c = Less(x, one) t = Cast<to=1>(c) y = Where(c, x, t)"),
    ("float[3,4] x", "c = Less(x, one) y = Cast<to=6>(c)"),
    ("bool[3,4] c, bool[4] d", "n = Not(c) a = And(n, d) o = Or(a, mask) y = Xor(o, d)"),
    ("bool[2,3,1] c, float[2,3,4] x", "y = Where(c, x, one)"),
    ("bool[3,4] c, float[4] x", "y = Where(c, rows, x)"),
    ("float[3,4] x", "y = Where(mask, x, one)"),
    ("uint8[3,4] x", "t = Transpose(x) y = Cast<to=1>(t)"),
    ("float[5] x", "y = Softmax(x)"),
    ("float[2,5] x", "y = LogSoftmax(x)"),
    ("float[2,5] x", "y = CumSum<reverse=1, exclusive=1>(x, axis)"),
    ("float[3] x", "y = MatMul(x, rows)"),
    ("float[4,5] x", "y = MatMul(rows, x)"),
    ("float[2,5,3] x", "y = MatMul(x, cube)"),
    ("float[3,4] x, float[4,5] z", "y = MatMul(x, z)"),
    ("float[2,1,3,4] x, float[3,4,5] z", "y = MatMul(x, z)"),
    ("float[2,3,4] x", "t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)"),
    ("float[3,4] x, float[5] b", "y = Gemm<transB=1>(x, weights, b)"),
    ("float[1,2,5,5] x, float[2] b", "y = Conv(x, filter, b)"),
    ("float[1,2,5,5] x, float[3,2,3,3] w", "y = Conv(x, w)"),
    ("float[1,2,5,4] x", "y = ConvTranspose<strides=[2,2], pads=[0,0,1,1]>(x, filter)"),
    ("float[1,2,4,4] x", "t = ConvTranspose(x, filter) y = Relu(t)"),
    ("float[1,2,6,6] x", "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)"),
    ("float[3,4] x", "y = Concat<axis=0>(x, rows)"),
    ("float[5] x", "y = Slice(x, zero, two)"),
    ("float[5,4,3] x", "y = Slice(x, zero, five, zero, two)"),
    ("float[5,4] x", "y = Slice(x, back, start, zero, back)"),
    ("float[2,3,4] x", "y = Pad(x, pads)"),
    ("float[2,3,4] x", "y = Pad(x, pads, tiny)"),
    ("float[2,3,4] x", 'y = Pad<mode="reflect">(x, pads)'),
    ("float[2,3,4] x", "y = Gather<axis=1>(x, picks)"),
    ("float[3,4] x", "y = Gather(x, axis)"),
    ("float[3,1] x", "y = Expand(x, full)"),
    ("float[3,4] x", "y = Identity(x)"),
    ("float[3,4] x", "y = Identity(rows)"),
]


def model_of(inputs, nodes):
    used = {name: value for name, value in CONSTANTS.items() if name in nodes}
    return build(f"({inputs}) => (y) {{ {nodes} }}", used, opset=20)


@pytest.mark.parametrize(("inputs", "nodes"), FORMS)
def test_respells(inputs, nodes):
    check(model_of(inputs, nodes), target="gpu")


# For each rule of gpu-forms, a form that needs it.
NEEDS = {
    "lay-vector-along-channels": ("float[5] x", "y = Softmax(x)"),
    "move-slopes-to-channels": ("float[2,3,4] x", "y = PRelu(x, slopes)"),
    "multiply-plain-batches": ("float[3,4] x, float[4,5] z", "y = MatMul(x, z)"),
    "repeat-matmul-batches": ("float[2,1,3,4] x, float[3,4,5] z", "y = MatMul(x, z)"),
    "crop-transposed-convolution": (
        "float[1,2,5,4] x",
        "y = ConvTranspose<strides=[2,2], pads=[0,0,1,1]>(x, filter)",
    ),
    "join-constants-at-rank-4": ("float[3,4] x", "y = Concat<axis=0>(x, rows)"),
    "slice-at-rank-4": ("float[5] x", "y = Slice(x, zero, two)"),
    "pad-at-rank-4": ("float[2,3,4] x", "y = Pad(x, pads)"),
    "concatenate-margins": ("float[2,3,4] x", "y = Pad(x, pads, tiny)"),
    "gather-along-height": ("float[2,3,4] x", "y = Gather<axis=1>(x, picks)"),
    "compute-constant-data": ("float[2,5,3] x", "y = MatMul(x, cube)"),
    "merge-batch-into-height": ("float[2,5,3,4] x", "y = Mul(x, batched)"),
    "add-to-full-operand": ("float[1,3,1] x, float[2,1,4] z", "y = Add(x, z)"),
    "read-truths-by-selecting": ("float[3,4] x", "y = Less(x, rows)"),
    "select-among-full-operands": ("bool[3,4] c, float[4] x", "y = Where(c, rows, x)"),
    "read-comparison-once": (
        "float[2,3,4] x",
        "c = Less(x, one) t = Where(c, x, tiny) u = Exp(t) y = Where(c, one, u)",
    ),
    "copy-repeated-operand": ("float[3,4] x", "y = Div(x, x)"),
}


def faults_without(rule, model, *flags):
    """What the checker finds, or else kerf's own audit."""
    try:
        content = kerf.convert(model, *gpu.FLAGS, *flags, "--skip-rule", rule)
    except kerf.Refused as refusal:
        return [line for line in str(refusal).splitlines() if "delegate cannot run this" in line]
    return gpu.faults(tflite.describe(content))


@pytest.mark.parametrize("rule", NEEDS)
def test_a_rule_is_needed(rule):
    model = model_of(*NEEDS[rule])
    check(model, target="gpu")
    assert faults_without(rule, model)


def test_a_hybrid_dense_layer_needs_its_rule():
    [fault] = faults_without("convolve-hybrid-rows", small_network(), "--quantize", "dynamic")
    assert "FULLY_CONNECTED" in fault


@pytest.mark.parametrize("op", ["Floor", "Ceil"])
def test_rounds_without_a_kernel(op):
    x = np.float32([-2, -1.5, -0.25, 0, 0.25, 3, 2**23 - 0.5, -3e9, 3e9])
    check(model_of("float[9] x", f"y = {op}(x)"), {"x": x}, tolerance=0, target="gpu")


def test_a_cpu_does_not_overwrite_a_reshaped_tensor():
    """The idle reader that prevents this elsewhere would be a stray output here."""
    model = build(
        """(float[3,4] x, float[1,12] z) => (y, w) {
            a = Add(x, x)  b = Reshape(a, row)  y = Mul(b, z)
            c = Reshape(y, matrix)  w = Sub(c, a) }""",
        {"row": [1, 12], "matrix": [3, 4]},
    )
    check(model, target="gpu")


def test_attention_transposes_its_keys_once():
    model = model_of(
        "float[1,2,5,4] q, float[1,5,2,4] k", "t = Transpose<perm=[0,2,3,1]>(k) y = MatMul(q, t)"
    )
    assert check(model, target="gpu").ops == {"TRANSPOSE": 1, "BATCH_MATMUL": 1}


def test_unrolls_a_long_recurrence():
    model = build(
        "(float[20,1,3] x) => (y) { s, y = RNN<hidden_size=4>(x, w, r) }",
        {"w": random(1, 4, 3), "r": random(1, 4, 4) / 2},
    )
    assert check(model, target="gpu").ops["TANH"] == 20


def test_unrolls_a_long_scan_and_joins_its_rows_once():
    model = build(
        """(float[2] h, float[40,2] x) => (last, ys) {
            last, ys = Scan<num_scan_inputs=1, body = g (float[2] s, float[2] e) => (next, y) {
                a = Add(s, e)  next = Tanh(a)  y = Neg(next) }>(h, x) }"""
    )
    ops = check(model, target="gpu").ops
    assert ops["TANH"] == 40
    assert ops["CONCATENATION"] < 10


def test_unrolls_a_loop_whose_state_grows():
    model = build(
        """(float[1,2] x) => (y) {
            y = Loop<body = g (int64 i, bool c, float[?,2] s) => (bool again, float[?,2] next) {
                again = Identity(c)  t = Tanh(s)  next = Concat<axis=0>(x, t) }>(trips, "", x) }""",
        {"trips": 20},
    )
    assert check(model, target="gpu").ops["TANH"] == 20


def test_rank_5_between_reshapes():
    model = build(
        """(float[1,8,16,32] x, float[1,16,32] m) => (y) {
            a = Reshape(x, split)  b = Div(a, scale)  mask = Unsqueeze(m, axes)
            c = Add(b, mask)  y = Reshape(c, joined) }""",
        {"split": [1, 2, 4, 16, 32], "scale": 3.0, "axes": [0, 1], "joined": [1, 8, 16, 32]},
    )
    assert max(len(tensor.shape) for tensor in check(model, target="gpu").tensors[0]) <= 4


def test_rank_5_with_a_constant_mask():
    model = build(
        """(float[1,8,16,32] x) => (y) {
            a = Reshape(x, split)  b = Div(a, scale)  c = Add(b, mask)  y = Reshape(c, joined) }""",
        {
            "split": [1, 2, 4, 16, 32],
            "scale": 3.0,
            "mask": random(1, 1, 1, 16, 32),
            "joined": [1, 8, 16, 32],
        },
    )
    assert max(len(tensor.shape) for tensor in check(model, target="gpu").tensors[0]) <= 4


def test_expand_before_add_is_a_broadcast():
    model = build(
        "(float[1,4,1,64] x, float[1,4,8,64] z) => (y) { e = Expand(x, shape)  y = Add(e, z) }",
        {"shape": [1, 4, 8, 64]},
    )
    assert check(model, target="gpu").ops == {"ADD": 1}


REFUSALS = [
    ("float[N,4] x", "y = Relu(x)", "--dim N=SIZE"),
    ("float[1,2,3,4,5] x", "y = Relu(x)", 'the input "x" is float32[1,2,3,4,5]'),
    ("float x", "y = Relu(x)", "from 1 to 4 axes"),
    ("float x, float[3] z", "t = Add(x, one) y = Mul(t, z)", "from 1 to 4 axes"),
    ("float[0,4] x", "y = Relu(x)", "has no elements"),
    ("int64[2] x", "y = Mul(x, x)", "holds int64 in 32 bits"),
    ("int32[2] x", "y = Mul(x, x)", "only with floats, not with int32"),
    ("float[3,4] x", "y = Round(x)", "has no round"),
    ("float[1,4,5,5] x, float[4,2,3,3] w", "y = Conv<group=2>(x, w)", "filter is not constant"),
]


@pytest.mark.parametrize(("inputs", "nodes", "reason"), REFUSALS)
def test_refuses_with_the_reason(inputs, nodes, reason):
    with pytest.raises(kerf.Refused) as refusal:
        kerf.convert(model_of(inputs, nodes), *gpu.FLAGS)
    assert reason in str(refusal.value)


def test_a_refusal_names_each_node_and_says_what_to_do():
    with pytest.raises(kerf.Refused) as refusal:
        kerf.convert(model_of("float[3,4] x", "r = Round(x) y = Atan(r)"), *gpu.FLAGS)
    lines = str(refusal.value).splitlines()
    assert '"r" (Round)' in lines[1]
    assert '"y" (Atan)' in lines[3]
    assert all("--input or --output" in line for line in lines[2::2])


# ---- Quantization ----


def small_network():
    return build(
        """(float[1,16,9,9] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, plain)  r = Relu(a)
            d = Conv<group=32, strides=[2,2]>(r, depthwise)
            p = MaxPool<kernel_shape=[2,2], pads=[1,1,0,0]>(d)
            f = Reshape(p, tokens)  m = MatMul(f, dense)  s = Add(m, places)
            t = Transpose<perm=[0,2,1]>(s)  y = MatMul(s, t) }""",
        {
            "plain": random(32, 16, 3, 3) / 12,
            "depthwise": random(32, 1, 7, 7) / 7,
            "tokens": [2, 2, 32],
            "dense": random(32, 512) / 6,
            "places": random(2, 1, 512),
        },
    )


@pytest.mark.parametrize(
    ("flags", "stored", "least_snr"),
    [
        (["--quantize", "fp16"], "float16", 55),
        (["--quantize", "dynamic"], "int8", 30),
        (["--quantize", "int8"], "int8", 25),
        (["--quantize", "int8", "--io-type", "uint8"], "int8", 25),
    ],
    ids=str,
)
def test_quantizes(flags, stored, least_snr):
    model = small_network()
    samples = [models.random_feeds(model, seed) for seed in range(8)]
    file, _ = quantized.convert(model, [*gpu.FLAGS, *flags], samples)
    gpu.assert_accepted(file)
    large = [x for x in file.tensors[0] if x.is_constant and np.prod(x.shape) > 4000]
    assert [x.dtype.name for x in large] == [stored] * 2
    expected = [oracle.run(model, feeds) for feeds in samples]
    for kernels in litert.KERNELS:
        actual = [litert.run_on_reals(file, feeds, kernels) for feeds in samples]
        assert quantized.snrs(actual, expected)[0] > least_snr


def test_keeps_a_quantized_model_in_integers():
    model = build(
        """(float[1,2,5,5] x) => (y) {
            q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)
            w = DequantizeLinear<axis=0>(codes, scales, zeros)  c = Conv<pads=[2,1,0,1]>(d, w)
            r = QuantizeLinear(c, scale, zero)  y = DequantizeLinear(r, scale, zero) }""",
        {
            "scale": 1.0,  # whole numbers, so that nothing rounds
            "zero": np.int8(3),
            "codes": random(3, 2, 3, 3, dtype=np.int8),
            "scales": np.float32([1, 2, 1]),
            "zeros": np.zeros(3, np.int8),
        },
    )
    (conv,) = (op for op in check(model, target="gpu").operators if op.name == "CONV_2D")
    assert conv.outputs[0].dtype == np.int8


@pytest.mark.parametrize("scheme", ["int4", "int16x8"])
def test_refuses_other_schemes(scheme, tmp_path):
    model = kerf.on_disk(small_network(), tmp_path)
    flags = quantized.calibration_flags([models.random_feeds(model)], tmp_path)
    result = kerf.run(
        "convert", model, "-o", tmp_path / "m.tflite", *gpu.FLAGS, "--quantize", scheme, *flags
    )
    assert result.returncode == 2
    assert "use --quantize fp16, dynamic or int8" in result.stderr


# ---- The corpus ----

CORPUS = ROOT / ".corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason="run `make corpus` first")
REFUSED = {
    "r2plus1d_18": "no tensor above rank 4",
    "raft_small": "from where float16 rounds them",
    "ssdlite_nms": "add --nms fixed",
    "unet3d": "no tensor above rank 4",
}
ACCEPTED = [path for path in sorted(CORPUS.glob("*.onnx")) if path.stem not in REFUSED]


@pytest.mark.corpus
@pytest.mark.parametrize("path", ACCEPTED, ids=lambda path: path.stem)
def test_corpus(path):
    check(path, recorded_feeds(path), target="gpu")


@pytest.mark.corpus
@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int8"])
@pytest.mark.parametrize("path", ACCEPTED, ids=lambda path: path.stem)
def test_quantized_corpus_passes_the_checker(path, scheme):
    feeds = recorded_feeds(path)
    flags = [*gpu.FLAGS, *shape_flags(feeds), "--quantize", scheme]
    gpu.assert_accepted(quantized.convert(path, flags, [feeds] if scheme == "int8" else [])[0])


@pytest.mark.corpus
@needs_corpus
@pytest.mark.parametrize("name", REFUSED)
def test_the_other_corpus_models_are_refused(name):
    with pytest.raises(kerf.Refused, match=REFUSED[name]):
        kerf.convert(CORPUS / f"{name}.onnx", *gpu.FLAGS)


@pytest.mark.corpus
@needs_corpus
def test_gpt2_after_its_embedding():
    path = CORPUS / "gpt2_4layer.onnx"
    feeds, constants = recorded_feeds(path), models.load(path).graph.initializer
    (table,) = (numpy_helper.to_array(c) for c in constants if c.name == "model.lm_head.weight")
    file = targets.load("gpu").convert(path, "--input", "embedding")
    (actual,) = litert.run(file, {"embedding": table[feeds["input_ids"]]})
    oracle.assert_close(actual, oracle.run(path, feeds)[0], "the logits", oracle.TOLERANCE)


# ---- On the delegate's successor ----


def check_on_webgpu(model, feeds):
    file = targets.load("gpu").convert(model, *shape_flags(feeds))
    actual = webgpu.run(file, feeds, enforces_float32=True)
    for got, want in zip(actual, oracle.run(model, feeds), strict=True):
        oracle.assert_close(got, want, "an output from WebGPU", oracle.TOLERANCE)


@webgpu.needs_driver
@pytest.mark.parametrize(("inputs", "nodes"), webgpu.sample(FORMS, 6))
def test_respelled_on_webgpu(inputs, nodes):
    model = model_of(inputs, nodes)
    check_on_webgpu(model, models.random_feeds(model))


@webgpu.needs_driver
@pytest.mark.corpus
@pytest.mark.parametrize("path", ACCEPTED, ids=lambda path: path.stem)
def test_corpus_on_webgpu(path):
    if path.stem == "gpt2_4layer":
        pytest.skip("its embedding is larger than lavapipe's buffers")
    check_on_webgpu(path, recorded_feeds(path))


@webgpu.needs_driver
@pytest.mark.corpus
@pytest.mark.parametrize("path", ACCEPTED, ids=lambda path: path.stem)
def test_corpus_in_float16_on_webgpu(path, request):
    feeds = recorded_feeds(path)
    actual = webgpu.run(targets.load("gpu").convert(path, *shape_flags(feeds)), feeds)
    assert all(np.isfinite(y).all() for y in actual)
    snrs = quantized.snrs([actual], [oracle.run(path, feeds)])
    print(path.stem, snrs)
    may_round_too_much(request, path.stem)
    assert min(snrs) > 20  # untrained networks magnify rounding
