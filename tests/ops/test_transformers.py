"""What ONNX's node tests leave out: dynamic sizes, long sequences and ONNX Runtime's reading."""

import numpy as np
import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, reference, shapes

# The batch, the new tokens and the cached ones, for each run of one file.
RUNS = [(2, 3, 5), (1, 1, 0), (3, 4, 1)]


def each(shape, **options):
    return shapes(*(shape(*run) for run in RUNS), **options)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask_type", [bool, np.float32])
def test_grouped_attention_with_a_growing_cache(causal, mask_type):
    check_node(
        "Attention",
        each(lambda b, n, _: (b, n, 24)),
        each(lambda b, n, _: (b, n, 8)),
        each(lambda b, n, _: (b, n, 6)),
        each(lambda b, n, past: (b, 1, n, past + n), dtype=mask_type),
        each(lambda b, _, past: (b, 2, past, 4)),
        each(lambda b, _, past: (b, 2, past, 3)),
        outputs=3,
        opset=23,
        q_num_heads=6,
        kv_num_heads=2,
        is_causal=causal,
        softcap=2.0,
    )


def test_hidden_scores_are_minus_infinity():
    """As ONNX defines them. ONNX Runtime gives the least finite float."""
    operands = *(random(1, 2, 3, 4, seed=seed) for seed in range(3)), np.tri(3, k=-1, dtype=bool)
    options = {"outputs": 4, "opset": 23, "qk_matmul_output_mode": 2, "softcap": 2.0}
    check_node("Attention", *operands, fed=4, expect=reference, **options)


def test_attention_in_a_window_of_a_padded_cache():
    lengths = np.array([7, 2]), np.array([1]), np.array([4, 8, 0])
    query, cache = each(lambda b, n, _: (b, 2, n, 4)), each(lambda b, *_: (b, 1, 8, 4))
    operands = query, cache, cache, None, None, None, lengths
    check_node("Attention", *operands, opset=25, is_causal=1, left_window_size=2, expect=reference)


@pytest.mark.parametrize("low", [-np.inf, np.finfo(np.float32).min, -1e4])
def test_attention_with_a_row_that_is_all_masked(low):
    mask = np.where([[1, 0, 1], [0, 0, 0]], 0, low).astype(np.float32)
    query, key = random(1, 2, 2, 4) / 1e3, random(1, 2, 3, 4)
    check_node("Attention", query, key, key, mask, fed=4, opset=24)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    x, positions = each(lambda b, n, _: (b, n, 16)), each(lambda b, n, _: (b, n), dtype=np.int64)
    options = {"num_heads": 2, "rotary_embedding_dim": 6, "interleaved": interleaved}
    cos, sin = random(10, 3), random(10, 3, seed=1)
    check_node("RotaryEmbedding", x, cos, sin, positions, opset=23, **options)


@pytest.mark.parametrize("mode", ["linear", "circular"])
@pytest.mark.parametrize("starts", [None, each(lambda b, *_: (b,), dtype=np.int64)])
def test_tensor_scatter(mode, starts):
    room = 14 if mode == "linear" else 5
    cache, update = each(lambda b, *_: (b, 2, room, 3)), each(lambda b, n, _: (b, 2, n, 3))
    check_node("TensorScatter", cache, update, starts, opset=24, mode=mode)


@pytest.mark.parametrize("rows", [[1], [9], [1, 9]])
def test_grouped_matmul(rows):
    x, groups = shapes(*((n, 5) for n in rows)), shapes(*((n, 2) for n in rows), dtype=np.int64)
    operands = x, random(10, 3, 5), groups, random(10, 3)
    check_node("GroupedMatMul", *operands, opset=29, transB=1, expect=reference)


@pytest.mark.parametrize("past", [None, each(lambda b, *_: (b, 4, 4))])
def test_causal_conv(past):
    operands = each(lambda b, n, _: (b, 4, n)), random(4, 1, 3), random(4), past
    options = {"dilation": 2, "activation": "silu"}
    check_node("CausalConvWithState", *operands, outputs=2, opset=29, expect=reference, **options)


@pytest.mark.parametrize("tokens", [[(2, 40)], [(2, 3), (1, 1), (3, 6)]])
@pytest.mark.parametrize(("queries", "values", "outputs"), [(4, 0, 2), (2, 4, 3)])
def test_linear_attention_in_a_loop(tokens, queries, values, outputs):
    def operand(width, function=lambda x: x / 2):
        return tuple(map(function, shapes(*((*run, width) for run in tokens))))

    heads = values or 2
    check_node(
        "LinearAttention",
        operand(queries * 3),
        operand(2 * 3),
        operand(heads * 5),
        None,
        operand(heads * 3, lambda x: -abs(x)),
        operand(heads, lambda x: abs(np.tanh(x))),
        outputs=outputs,
        opset=29,
        expect=reference,
        q_num_heads=queries,
        kv_num_heads=2,
        v_num_heads=values,
    )


@pytest.mark.parametrize(
    ("query", "mask", "message"),
    [
        ((1, 3, 2, 4), (2, 5), "multiple of the key heads"),
        ((1, 2, 2, 4), (2, 6), "longer than the keys"),
        ((1, 2, 2, 4), (3, 1, 2, 5), "does not broadcast"),
    ],
)
def test_attention_refuses_operands_that_do_not_fit(query, mask, message):
    key = random(1, 2, 5, 4)
    model, _ = build_node("Attention", random(*query), key, key, random(*mask), opset=23)
    with pytest.raises(kerf.Refused, match=message):
        kerf.convert(model)


def test_positions_after_a_growing_cache_take_no_op_for_each_token():
    x, past = random(1, 2, 48, 4), shapes((1, 2, 3, 4), (1, 2, 7, 4))
    file = check_node("Attention", x, x, x, None, past, past, outputs=3, opset=23, is_causal=1)
    assert file.ops.total() < 30
