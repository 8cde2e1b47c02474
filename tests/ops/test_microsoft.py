"""The operators that ONNX Runtime's optimizer leaves in a model."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

from support import kerf, models, nodes
from support.check import check
from support.models import random
from support.nodes import shapes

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
