"""The operators that ONNX Runtime's optimizer leaves in a model."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

from support import kerf, litert, models, nodes, oracle, tflite
from support.check import check
from support.models import random
from support.nodes import shapes
from support.quantized import snr

build_node = partial(nodes.build_node, domain="com.microsoft")
check_node = partial(nodes.check_node, domain="com.microsoft")

TOKENS = shapes((2, 5, 8), (1, 3, 8))


def ids(*rest):
    return shapes((2, 5, *rest), (1, 3, *rest), dtype=np.int32)


def int32(*runs):
    return tuple(np.array(run, np.int32) for run in runs)


@pytest.mark.parametrize(
    ("op", "operands"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelu(op, operands):
    check_node(op, TOKENS, *[random(8)] * operands)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "Relu"},
        {"activation": "HardSwish"},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.1, 0.3]},
    ],
)
def test_fused_conv(options):
    operands = random(1, 4, 5, 6), random(6, 2, 3, 3), random(6), shapes((1, 6, 5, 6))
    check_node("FusedConv", *operands, group=2, pads=[1] * 4, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "Tanh"},
        {"activation": "Elu", "activation_alpha": 0.5},
        {"activation": "Selu", "activation_alpha": 0.5, "activation_gamma": 3.0},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
    ],
)
def test_fused_gemm(options):
    check_node("FusedGemm", random(3, 4), random(5, 4), random(5), transB=1, beta=2.0, **options)


@pytest.mark.parametrize(
    "flags",
    ["transA", "transB", "transBatchA", "transA transBatchA", "transB transBatchA transBatchB"],
)
def test_fused_matmul(flags):
    factors = random(3, 3, 3, 3), random(3, 3, 3, 3, seed=1)
    check_node("FusedMatMul", *factors, fed=2, alpha=0.5, **dict.fromkeys(flags.split(), 1))


@pytest.mark.parametrize(
    ("op", "vectors"),
    [
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
        ("SkipSimplifiedLayerNormalization", 2),
    ],
)
def test_skip_norm_and_its_sum(op, vectors):
    operands = TOKENS, shapes((5, 8), (3, 8)), *(random(8, seed=i) for i in range(vectors))
    model, feeds = build_node(op, *operands, outputs=4, epsilon=0.1)
    model.graph.node[0].output[1:3] = "", ""
    del model.graph.output[1:3]
    check(model, feeds)


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_norms_that_it_puts_in_the_default_domain(op):
    nodes.check_node(op, TOKENS, random(8), outputs=2, opset=11, epsilon=0.1)


@pytest.mark.parametrize("full", [False, True])
def test_embed_norm(full):
    words, positions, segments = (random(10, 8, seed=i) for i in range(3))
    mask = int32([[1, 1, 1, 0, 0], [1] * 5], [[1, 0, 0]])
    operands = [ids(), None, words, positions, None, random(8), random(8, seed=1)]
    if full:
        operands[1], operands[4] = ids(), segments
        operands += [mask, shapes((1, 5), (1, 3), dtype=np.int32)]
    check_node("EmbedLayerNormalization", *operands, outputs=3)


MASKS = {
    "none": None,
    "ends": int32([5, 2], [1]),
    "keys": int32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]], [[1, 1, 0]]),
    "pairs": tuple(np.sign(mask) for mask in shapes((2, 5, 5), (1, 3, 3), dtype=np.int32)),
}


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask, unidirectional):
    operands = TOKENS, random(8, 14) / 3, random(14), MASKS[mask]
    options = {"qkv_hidden_sizes": [4, 4, 6], "mask_filter_value": -3.0}
    check_node("Attention", *operands, num_heads=2, unidirectional=unidirectional, **options)


def test_attention_with_a_cache_and_left_padding():
    past, bias = shapes((2, 2, 2, 3, 4)), shapes((2, 1, 5, 8))
    operands = TOKENS[0], random(8, 24) / 3, random(24), int32([8, 7, 0, 2]), past
    check_node("Attention", *operands, outputs=2, num_heads=2, unidirectional=1, scale=0.3)
    check_node("Attention", *operands[:3], None, None, (bias[0][..., :5],), num_heads=2)


@pytest.mark.parametrize("mask", MASKS)
def test_multi_head_attention_masks(mask):
    value, bias = shapes((2, 5, 6), (1, 3, 6)), shapes((1, 2, 5, 5), (1, 2, 3, 3))
    operands = TOKENS, TOKENS, value, random(22), MASKS[mask], bias
    check_node("MultiHeadAttention", *operands, num_heads=2)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_cache(unidirectional):
    past = shapes((2, 2, 4, 4), (1, 2, 6, 4))
    options = {"num_heads": 2, "unidirectional": unidirectional}
    growing = TOKENS, TOKENS, TOKENS, None, None, None, past, past
    check_node("MultiHeadAttention", *growing, outputs=3, **options)
    check_node("MultiHeadAttention", TOKENS, past, past, random(24), **options)


@pytest.mark.parametrize(
    ("x", "positions", "options"),
    [
        (TOKENS, (np.array([2]),), {}),
        (TOKENS, shapes((2, 5), (1, 3), dtype=np.int64), {"interleaved": 1}),
        (shapes((2, 3, 5, 6)), np.array([1]), {"num_heads": 3, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(x, positions, options):
    check_node("RotaryEmbedding", x, positions, random(10, 2), random(10, 2, seed=1), **options)


def test_refuses_a_cache_that_is_updated_in_place():
    operands = TOKENS, random(8, 24), random(24)
    model, _ = build_node("Attention", *operands, num_heads=2, past_present_share_buffer=1)
    with pytest.raises(kerf.Refused, match="past_present_share_buffer"):
        kerf.convert(model)


def norm(x, y):
    return f"""
        {y}_mean = ReduceMean<axes=[-1]>({x})   {y}_centred = Sub({x}, {y}_mean)
        {y}_square = Pow({y}_centred, two)      {y}_variance = ReduceMean<axes=[-1]>({y}_square)
        {y}_safe = Add({y}_variance, epsilon)   {y}_deviation = Sqrt({y}_safe)
        {y}_unit = Div({y}_centred, {y}_deviation)
        {y}_scaled = Mul({y}_unit, gamma)       {y} = Add({y}_scaled, beta)"""


def dense(x, y):
    return f" {y}_product = MatMul({x}, {y}_weights)  {y} = Add({y}_product, {y}_bias) "


def heads(x, perm):
    return f" {x}_split = Reshape({x}, split)  {x}_heads = Transpose<perm={perm}>({x}_split) "


def encoder():
    """A layer of BERT, spelled as PyTorch exports it."""
    text = f"""(int64[N,T] ids, int64[N,T] segments, int64[N,T] mask) => (float[N,T,8] y) {{
        size = Shape(ids)  length = Gather(size, second_axis)  count = Cast<to=7>(length)
        steps = Range(zero, count, step)  row = Unsqueeze<axes=[0]>(steps)
        whole = Shape(ids)  positions = Expand(row, whole)
        w = Gather(words, ids)  p = Gather(places, positions)  s = Gather(kinds, segments)
        wp = Add(w, p)  wps = Add(wp, s)  {norm("wps", "x")}
        m3 = Unsqueeze<axes=[1]>(mask)  m4 = Unsqueeze<axes=[2]>(m3)  kept = Cast<to=1>(m4)
        dropped = Sub(one, kept)  penalty = Mul(dropped, low)
        {dense("x", "q")} {heads("q", [0, 2, 1, 3])}
        {dense("x", "k")} {heads("k", [0, 2, 3, 1])}
        {dense("x", "v")} {heads("v", [0, 2, 1, 3])}
        scores = MatMul(q_heads, k_heads)  scaled = Div(scores, two)  masked = Add(scaled, penalty)
        weights = Softmax<axis=3>(masked)  mixed = MatMul(weights, v_heads)
        back = Transpose<perm=[0,2,1,3]>(mixed)  joined = Reshape(back, join)
        {dense("joined", "o")}  first = Add(o, x)  {norm("first", "h")}  {dense("h", "up")}
        u = Div(up, root)  e = Erf(u)  gate = Add(e, one)  g = Mul(up, gate)  gelu = Mul(g, half)
        {dense("gelu", "down")}  second = Add(down, h)  {norm("second", "y")}
    }}"""
    constants = {"half": 0.5, "one": 1.0, "root": 2**0.5, "two": 2.0, "low": -1e4, "epsilon": 1e-5}
    constants |= {"split": [0, 0, 2, 4], "join": [0, 0, 8], "zero": 0, "step": 1, "second_axis": 1}
    constants |= {"words": random(10, 8), "places": random(5, 8), "kinds": random(11, 8)}
    constants |= {"gamma": random(8), "beta": random(8, seed=9)}
    for seed, name in enumerate(["q", "k", "v", "o", "up", "down"], 1):
        constants[f"{name}_weights"] = random(8, 8, seed=seed) / 3
        constants[f"{name}_bias"] = random(8, seed=seed)
    return models.build(text, constants, opset=12)


def test_a_transformer_after_the_optimizer(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(encoder().SerializeToString(), options)
    optimized = onnx.load(options.optimized_model_filepath)
    fused = {node.op_type for node in optimized.graph.node if node.domain == "com.microsoft"}
    assert fused >= {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}
    check(optimized, [{"mask": np.array(mask)} for mask in ([[1, 1, 0, 0], [1] * 4], [[1, 1]])])


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_statistics_of_a_skip_norm(op):
    check_node(op, TOKENS, shapes((2, 5, 8), (1, 3, 8), seed=1), random(8), outputs=4)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("CDist", (random(3, 4), random(5, 4)), {"metric": "euclidean"}),
        ("CDist", (random(3, 4), random(5, 4)), {"metric": "sqeuclidean"}),
        ("ExpandDims", (random(3, 4), np.int32(-2)), {}),
        ("GatherND", (random(3, 4), [[2, 1], [0, -1]]), {}),
        ("GridSample", (random(1, 2, 3, 4), random(1, 2, 2, 2)), {"mode": "bilinear"}),
        ("Range", (np.int32(2), np.int32(6)), {}),
        ("TransposeMatMul", (random(3, 4), random(3, 2)), {"transA": 1}),
        ("Trilu", (random(3, 4),), {"upper": 0}),
    ],
)
def test_small_operators(op, operands, attributes):
    check_node(op, *operands, **attributes)


def bytes_of(*shape, dtype=np.uint8):
    """int8 has seven bits: ONNX Runtime's products with uint8 saturate on some processors."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4(quant_type):
    operands = random(2, 3, 23), bytes_of(58), abs(random(8))
    check_node("MatMulBnb4", *operands, K=23, N=5, block_size=16, quant_type=quant_type)


@pytest.mark.parametrize("zeros", [None, bytes_of(6, 2)])
def test_packed_weights_that_are_inputs(zeros):
    operands = random(2, 40), bytes_of(6, 3, 8), random(6, 3), zeros
    check_node("MatMulNBits", *operands, K=40, N=6, block_size=16, fed=4)


def test_quantized_attention():
    x, weights = bytes_of(2, 5, 8), bytes_of(8, 24, dtype=np.int8)
    zeros = np.uint8(120), np.zeros(24, np.int8)
    operands = x, weights, random(24), 0.01, abs(random(24)) / 99, np.int32([5, 3]), *zeros
    check_node("QAttention", *operands, num_heads=2)


def test_quantized_embeddings():
    tables = bytes_of(10, 8), bytes_of(5, 8), bytes_of(11, 8), bytes_of(8), bytes_of(9)[1:]
    scales, zeros = np.float32([1, 2, 3, 4, 5]) / 100, np.uint8([100, 110, 120, 130, 140])
    check_node("QEmbedLayerNormalization", ids(), ids(), *tables, ids(), *scales, *zeros, outputs=2)


@pytest.mark.parametrize(("columns", "dtype"), [((), np.uint8), ((24,), np.int8)])
def test_quantized_lstm(columns, dtype):
    """The oracle is ONNX Runtime's LSTM on the real weights; its quantized one is further off."""
    x, bias = random(4, 2, 5), random(2, 48)
    codes = bytes_of(2, 5, 24, dtype=dtype), bytes_of(2, 6, 24, dtype=dtype)
    scales = [abs(random(2, *columns, seed=seed)) / 300 + 0.001 for seed in (1, 2)]
    zero = np.full((2, *columns), 125 if dtype == np.uint8 else 0, dtype)
    options = {"outputs": 3, "hidden_size": 6, "direction": "bidirectional"}
    operands = x, *codes, bias, None, None, None, None, scales[0], zero, scales[1], zero
    model, (feeds,) = build_node("DynamicQuantizeLSTM", *operands, **options)

    weights = [
        ((np.float32(c) - zero.reshape(2, 1, -1)) * scale.reshape(2, 1, -1)).transpose(0, 2, 1)
        for c, scale in zip(codes, scales, strict=True)
    ]
    exact = oracle.run(nodes.build_node("LSTM", x, *weights, bias, **options)[0], feeds)
    check(model, feeds, target="onnx", expect=lambda *_: exact)
    file = tflite.describe(kerf.convert(model))
    assert snr(litert.run(file, feeds), exact) > snr(oracle.run(model, feeds), exact) > 35
