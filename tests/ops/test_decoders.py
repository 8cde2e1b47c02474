"""The operators that ONNX Runtime GenAI's model builder writes."""

import ml_dtypes
import numpy as np
import pytest

from support import kerf, nodes, oracle
from support.check import assert_refused, check
from support.models import random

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
    """Rows that follow a sequence are unspecified, so there kerf's own are expected."""
    calls = [(2, 4, [2, 2]), (9, 3, [9]), (1, 5, [6, 3, 12]), (4, 5, [11]), (1, 3, [8])]

    def expect(model, feeds):
        want, own = oracle.run(model, feeds), kerf.evaluate(model, feeds)
        room = feeds["x3"].shape[2]
        for sequence, length in enumerate(feeds["x5"] + 1):
            while length > room:
                length -= room - 2
            for cache in 1, 2:
                want[cache][sequence, :, length:] = own[cache][sequence, :, length:]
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


def test_a_quantized_cache_is_refused():
    assert_refused(attention(k_quant_type="PER_TENSOR")[0], "its cache is quantized")


IDS = np.array([[0, 4, -1], [2, -5, 2]]), np.array([[5, 1, -6, 70]])


def lookup(table, scales, zeros, **attributes):
    operands = table, IDS, scales, zeros
    options = {"fed": 0, "domain": "com.microsoft", "block_size": 16}
    return nodes.check_node("GatherBlockQuantized", *operands, **options, **attributes)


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
