"""The operators that ONNX Runtime GenAI's model builder writes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from support import kerf, litert, nodes, oracle, tflite
from support.check import assert_refused, check
from support.models import random
from support.quantized import snr

WIDTH = 32

# Each call has its count of new tokens, the size of the cache, and each sequence's length after it.
CALLS = [
    (5, 0, [5, 2, 4]),  # prompts, with padding
    (1, 5, [6, 3, 5]),
    (3, 4, [7]),
    (2, 7, [2]),  # a prompt into a cache with room
    (1, 9, [3, 8]),
]


def attention(calls=CALLS, packed=False, pairs=0, extra=(), dtype=np.float32, **attributes):
    """`extra` has operands from position_ids on; a function makes one for each call."""

    def each(make):
        return tuple(make(len(ends), count, room, max(ends)) for count, room, ends in calls)

    def tokens(heads, seed):
        return each(lambda n, count, *_: random(n, count, heads * WIDTH, seed=seed).astype(dtype))

    def cache(seed):
        return each(lambda n, _, room, __: random(n, 2, room, WIDTH, seed=seed).astype(dtype))

    angles = 3 * random(20, pairs).astype(dtype)
    return nodes.build_node(
        "GroupQueryAttention",
        *([tokens(8, 1), None, None] if packed else [tokens(4, 1), tokens(2, 2), tokens(2, 3)]),
        cache(4),
        cache(5),
        tuple(np.int32(ends) - 1 for *_, ends in calls),
        each(lambda *sizes: np.int32(sizes[-1])),
        *([np.cos(angles), np.sin(angles)] if pairs else [None, None]),
        *(each(operand) if callable(operand) else operand for operand in extra),
        outputs=3,
        domain="com.microsoft",
        num_heads=4,
        kv_num_heads=2,
        do_rotary=int(pairs > 0),
        **attributes,
    )


def position_ids(batch, count, *_):
    return np.random.default_rng(0).integers(0, 12, (batch, count))


def bias(batch, count, _, total):
    scores = random(batch, 1, count, total)
    return np.where(scores < -0.6, -np.inf, scores)


@pytest.mark.parametrize(
    "options",
    [
        {"packed": True, "pairs": 16},
        {"pairs": 8, "rotary_interleaved": 1, "scale": 0.4, "softcap": 1.5},
        {"local_window_size": 2},
        {"causal": 0},
        {"pairs": 16, "extra": [position_ids, bias]},
        {"smooth_softmax": 1},
        {"extra": [None, bias, random(4)], "softcap": 2.0},
    ],
    ids=lambda options: "-".join(options),
)
def test_group_query_attention(options):
    check(*attention(**options))


def test_a_cache_that_holds_only_a_window():
    """ONNX Runtime leaves the rows after a sequence uninitialized. Here they are zeros."""
    calls = [(2, 4, [2, 2]), (9, 3, [9]), (1, 5, [6, 3, 12]), (4, 5, [11]), (1, 3, [8])]

    def expect(model, feeds):
        want = oracle.run(model, feeds)
        room = feeds["x3"].shape[2]
        for sequence, length in enumerate(feeds["x5"] + 1):
            while length > room:
                length -= room - 2
            for cache in 1, 2:
                want[cache][sequence, :, length:] = 0
        return want

    check(*attention(calls, pairs=16, local_window_size=3, sliding_window_cache=1), expect=expect)


def test_chunks_with_padding():
    """Only the outputs for real tokens are defined."""
    model, [feeds] = attention([(3, 8, [4, 3])], pairs=16, extra=[None] * 7 + [np.int32([2, 3])])
    got, want = kerf.evaluate(model, feeds), oracle.run(model, feeds)
    want[0][0, 2] = got[0][0, 2]
    check(model, feeds, expect=lambda *_: want)


def test_what_lies_beyond_a_sequence_is_never_read():
    model, runs = attention([(1, 6, [3, 5])])
    for cache in "x3", "x4":
        runs[0][cache][:, :, 4:] = np.nan
    check(model, runs)


def test_norms_of_queries_and_keys():
    """ONNX Runtime's CPU kernel lacks them, so it is given heads that are normalized already."""
    gains = {"x0": random(WIDTH, seed=6), "x1": random(WIDTH, seed=7)}

    def expect(_, feeds):
        feeds = dict(feeds)
        for name, gain in gains.items():
            heads = feeds[name].reshape(-1, WIDTH)
            heads = heads * gain / np.sqrt(np.mean(heads**2, 1, keepdims=True) + 0.25)
            feeds[name] = heads.reshape(feeds[name].shape)
        return oracle.run(attention(pairs=16)[0], feeds)

    extra = [None] * 5 + list(gains.values())
    check(*attention(pairs=16, extra=extra, qk_norm_epsilon=0.25), expect=expect)


def test_tables_that_are_chosen_by_the_length():
    """As LongRoPE does. No IF is left to copy them."""
    model, runs = attention(pairs=16)

    def branch(rows):
        tables = [numpy_helper.from_array(random(rows, 16, seed=i), f"t{rows}{i}") for i in (0, 1)]
        results = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tables]
        constants = [helper.make_node("Constant", [], [t.name], value=t) for t in tables]
        return helper.make_graph(constants, "tables", [], results)

    del model.graph.initializer[:]
    model.graph.initializer.append(numpy_helper.from_array(np.int32(6), "short"))
    choice = helper.make_node(
        "If", ["long"], ["x7", "x8"], then_branch=branch(20), else_branch=branch(6)
    )
    model.graph.node.insert(0, choice)
    model.graph.node.insert(0, helper.make_node("Greater", ["x6", "short"], ["long"]))
    assert "IF" not in check(model, runs).ops


def test_a_quantized_cache_is_refused():
    assert_refused(attention(k_quant_type="PER_TENSOR")[0], "its cache is quantized")


def check_node(op, *operands, **options):
    return nodes.check_node(op, *operands, domain="com.microsoft", **options)


@pytest.mark.parametrize("has_masks", [False, True])
def test_multi_head_attention_into_a_cache_with_room(has_masks):
    fresh = [nodes.shapes((2, 2, 8), (2, 1, 8), seed=seed) for seed in range(3)]
    mask = (np.int32([[1, 0, 1, 1, 1]] * 2), np.int32([[1, 1], [0, 1]]))
    masks = [mask, nodes.shapes((2, 2, 2, 5), (2, 2, 1, 2))] if has_masks else [None, None]
    caches = [(random(2, 2, 6, 4, seed=seed),) * 2 for seed in (3, 4)]
    operands = *fresh, None, *masks, *caches, (np.int32([3]), np.int32([1]))
    file = check_node("MultiHeadAttention", *operands, outputs=3, num_heads=2, unidirectional=1)
    assert file.ops["DYNAMIC_UPDATE_SLICE"] == 2


def test_tensor_scatter_of_one_sequence_updates_a_slice():
    operands = random(1, 2, 6, 4), random(1, 2, 2, 4), (np.array([0]), np.array([3]), np.array([4]))
    file = nodes.check_node("TensorScatter", *operands, fed=2, opset=24)
    assert file.ops["DYNAMIC_UPDATE_SLICE"] == 1
    assert "GATHER" not in file.ops


@pytest.mark.parametrize("layout", [0, 1])
def test_multimodal_rotary_embedding(layout):
    operands = (
        random(2, 5, 32),
        random(3, 2, 5, dtype=np.int64),
        random(10, 8),
        random(10, 8, seed=1),
    )
    options = {"mrope_section": [4, 3, 1], "mrope_layout": layout, "num_heads": 2}
    check_node("MRotaryEmbedding", *operands, fed=2, **options)


def test_the_layers_of_linear_transformers():
    x, y, z = (random(2, 3, 8, seed=seed) for seed in range(3))
    check_node(
        "CausalConvWithState", x, random(3, 1, 4), None, (random(2, 3, 3),), outputs=2, ndim=1
    )
    check_node("LinearAttentionGate", x, random(8), -abs(random(8)), (y,), outputs=2)
    check_node("GatedAdd", x, y, random(2, 3, 1), fed=3)
    for activation in "silu", "sigmoid":
        check_node("GatedRMSNorm", x / 200, random(4), (y,), activation=activation)
    gates = -abs(random(2, 3, 2)), abs(random(2, 3, 2)) / 3
    operands = x, y, z, random(2, 2, 4, 4), *gates
    check_node("LinearAttention", *operands, fed=6, outputs=2, q_num_heads=2, kv_num_heads=2)


SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.5}
SWIGLU |= {"activation_alpha": 1.702, "activation_beta": 1.0}


@pytest.mark.parametrize(
    "options",
    [
        {"activation_type": "relu"},
        {"activation_type": "gelu", "normalize_routing_weights": 1},
        {"activation_type": "silu"},
        SWIGLU,
    ],
    ids=lambda options: options["activation_type"],
)
def test_mixture_of_experts(options):
    rows = 12 if options is SWIGLU else 6
    layers = random(4, rows, 8), random(4, rows), random(4, 8, 6), random(4, 8)
    check_node("MoE", random(2, 3, 8), random(6, 4), *layers, fed=2, k=2, **options)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "normalizes"),
    [(4, 0, False, 1), (4, 32, True, 0), (8, 0, True, 1), (8, 32, False, 1)],
)
def test_mixture_of_quantized_experts(bits, block, has_zeros, normalizes):
    rng = np.random.default_rng(0)

    def packed(*shape):
        return rng.integers(0, 256, (*shape[:-1], -(-shape[-1] * bits // 8)), np.uint8)

    operands, zeros = [random(6, 64), random(6, 4)], []
    for rows, columns in (128, 64), (64, 64):
        grid = (4, rows, columns // block) if block else (4, rows)
        operands += [packed(4, rows, columns), abs(random(*grid)) / 2**bits, random(4, rows)]
        zeros.append(packed(*grid) if has_zeros else None)
    options = {**SWIGLU, "expert_weight_bits": bits, "normalize_routing_weights": normalizes}
    options |= {"block_size": block} if block else {}
    model, [feeds] = nodes.build_node(
        "QMoE", *operands, *[None] * 3, *zeros, fed=2, domain="com.microsoft", k=2, **options
    )
    expected = oracle.run(model, feeds)
    assert snr(kerf.evaluate(model, feeds), expected) > 35  # ONNX Runtime may round the data
    assert snr(litert.run(tflite.describe(kerf.convert(model)), feeds), expected) > 28


IDS = np.array([[0, 4, -1], [2, -5, 2]]), np.array([[5, 1, -6, 70]])


def lookup(table, scales, zeros, **attributes):
    operands = table, IDS, scales, zeros
    return check_node("GatherBlockQuantized", *operands, fed=0, block_size=16, **attributes)


@pytest.mark.parametrize(("bits", "has_zeros"), [(2, True), (4, False), (4, True), (8, True)])
def test_lookup_in_packed_bytes(bits, has_zeros):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 256, (5, 48 * bits // 8), np.uint8)
    zeros = rng.integers(0, 256, (5, (3 * bits + 7) // 8), np.uint8) if has_zeros else None
    lookup(table, random(5, 3), zeros, bits=bits)


@pytest.mark.parametrize(
    ("dtype", "shape", "gathered", "quantized"),
    [
        (ml_dtypes.int4, (5, 32), 0, 1),
        (ml_dtypes.uint4, (5, 21), 0, 1),
        (ml_dtypes.int4, (32, 5, 2), 1, 0),
    ],
)
def test_lookup_in_nibbles(dtype, shape, gathered, quantized):
    rng, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    blocks = [-(-size // 16) if axis == quantized else size for axis, size in enumerate(shape)]
    table, zeros = (
        rng.integers(limits.min, limits.max + 1, sizes).astype(dtype) for sizes in (shape, blocks)
    )
    lookup(table, random(*blocks), zeros, gather_axis=gathered, quantize_axis=quantized)
