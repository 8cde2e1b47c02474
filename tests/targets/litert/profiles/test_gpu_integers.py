"""--profile gpu on models with labels, tokens and masks, whose integers it holds in floats."""

import numpy as np
import pytest

from support import kerf, oracle, quantized, targets, webgpu
from support.check import check
from support.models import build, random
from support.profiles import gpu

FLT_MAX = np.finfo(np.float32).max
CONSTANTS = {
    "palette": random(8, 3),
    "classes": np.arange(8) * 100 - 300,
    "three": 3,
    "count": [3],
    "first": [1],
    "twice": np.float32([1, 1, 2, 2]),
    "rows": [1, 8, 30],
}

HEADS = [
    "y = ArgMax<axis=1>(x)",
    "y = ArgMin<axis=3, keepdims=0>(x)",
    "y = ArgMax<axis=1, select_last_index=1>(x)",
    "y = Hardmax<axis=1>(x)",
    "a = ArgMax<axis=1, keepdims=0>(x) y = Cast<to=2>(a)",
    "a = ArgMax<axis=1>(x) y = Equal(a, three)",
    "a = ArgMax<axis=1>(x) b = Cast<to=6>(a) y = Resize(b, , twice)",
    "a = ArgMax<axis=1, keepdims=0>(x) y = Gather(palette, a)",
    "a = ArgMax<axis=1>(x) y = Gather(classes, a)",
    "v, y = TopK<axis=1>(x, count)",
    "r = Reshape(x, rows) v, i = TopK(r, count) y = GatherElements<axis=2>(r, i)",
]


def head(nodes):
    used = {name: value for name, value in CONSTANTS.items() if name in nodes}
    return build(f"(float[1,8,5,6] x) => (y) {{ {nodes} }}", used, opset=20)


def with_ties():
    return {"x": np.round(random(1, 8, 5, 6) * 2)}


@pytest.mark.parametrize("nodes", HEADS)
def test_heads(nodes):
    check(head(nodes), with_ties(), tolerance=0, target="gpu")


@pytest.mark.parametrize("axis", range(4))
def test_labels_need_no_constant_as_large_as_the_image(axis):
    model = build(f"(float[2,21,64,64] x) => (y) {{ y = ArgMax<axis={axis}>(x) }}")
    assert len(check(model, target="gpu").content) < 10_000


@pytest.mark.parametrize(("op", "sign"), [("ArgMax", -1), ("ArgMin", 1)])
def test_masked_rows(op, sign):
    x = sign * np.float32([[np.inf] * 3, [np.inf, FLT_MAX, np.inf], [FLT_MAX, np.inf, 0]])
    check(build(f"(float[3,3] x) => (y) {{ y = {op}<axis=1>(x) }}"), {"x": x}, target="gpu")


MASKS = [
    "u = Unsqueeze(mask, first) m = Cast<to=9>(u) s = Where(m, scores, low)",
    "m = Equal(mask, one) u = Unsqueeze(m, first) s = Where(u, scores, low)",
    """u = Unsqueeze(mask, first) i = Sub(one, u) c = Cast<to=1>(i)
       m = Mul(c, low) s = Add(scores, m)""",
]


def attention(dtype, masking, words=3000):
    constants = {"first": [1], "low": -1e4, "one": np.dtype(dtype).type(1)}
    model = build(
        f"""({dtype}[1,6] tokens, {dtype}[1,6] mask) => (y) {{
            e = Gather(table, tokens)  t = Transpose<perm=[0,2,1]>(e)  scores = MatMul(e, t)
            {masking}  p = Softmax(s)  y = MatMul(p, e) }}""",
        {"table": random(words, 4)} | {k: x for k, x in constants.items() if k in masking},
    )
    tokens = np.array([[0, words - 1, -1, words - 3, 17, -words]], dtype)
    return model, {"tokens": tokens, "mask": np.array([[1, 1, 1, 1, 0, 0]], dtype)}


@pytest.mark.parametrize("masking", MASKS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_tokens_and_a_mask(dtype, masking):
    check(*attention(dtype, masking), target="gpu")


def int32_ops(file):
    return [op.name for op in file.operators if op.outputs[0].dtype == np.int32]


def test_tokens_stay_int32_only_if_float16_would_change_them():
    few, many = (attention("int32", MASKS[0], words) for words in (1000, 2050))
    assert int32_ops(check(*few, target="gpu")) == ["CAST"]
    assert "CAST" not in int32_ops(check(*many, target="gpu"))
    assert int32_ops(check(*many, ["--assume-float32"], target="gpu")) == ["CAST"]


TOKENS = np.array([[50256, 50255, 50257, 2049, 0, 30521]])
TOKEN_CONSTANTS = {"table": random(50300, 2), "end": 50256, "start": [2], "stop": [5], "axes": [1]}
ON_TOKENS = [
    "y = Gather(table, x)",
    "s = Slice(x, start, stop, axes) y = Gather(table, s)",
    "a = Add(x, start) y = Gather(table, a)",
    "y = Equal(x, end)",
    "y = Greater(x, end)",
    "y = LessOrEqual(x, end)",
    "m = Min(x, end) p = Max(m, start) d = Sub(p, end) y = Cast<to=9>(d)",
]


def on_tokens(nodes):
    used = {name: value for name, value in TOKEN_CONSTANTS.items() if name in nodes}
    return build(f"(int64[1,6] x) => (y) {{ {nodes} }}", used), {"x": TOKENS}


@pytest.mark.parametrize("nodes", ON_TOKENS)
def test_tokens_are_exact(nodes):
    check(*on_tokens(nodes), tolerance=0, target="gpu")


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ArgMax<axis=1>(x)",
        "a = ArgMax<axis=1>(x) y = Gather<axis=1>(x, a)",
        "i = Cast<to=6>(x) j = Transpose(i) y = Gather<axis=1>(x, j)",
    ],
)
def test_refuses_what_float16_would_round(nodes):
    model = build(f"(float[1,3000] x) => (y) {{ {nodes} }}")
    with pytest.raises(kerf.Refused, match=r"(?s)may reach 2048.*--assume-float32"):
        kerf.convert(model, *gpu.FLAGS)
    check(model, {"x": np.float32([np.arange(3000) % 2999])}, ["--assume-float32"], target="gpu")


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Transpose(x)",
        "y = Equal(x, z)",
        "t = Neg(x) d = Sub(t, z) y = Cast<to=1>(d)",
        "t = Transpose(x) y = Less(t, big)",
        "b = Cast<to=3>(x) y = Cast<to=1>(b)",
    ],
)
def test_refuses_what_floats_would_round(nodes):
    big = {"big": np.int32(2**24 + 1)} if "big" in nodes else {}
    with pytest.raises(kerf.Refused):
        kerf.convert(build(f"(int32[2,3] x, int32[2,3] z) => (y) {{ {nodes} }}", big), *gpu.FLAGS)


def test_a_comparison_with_a_small_number_holds_for_any_integer():
    model = build("(int32[5] x) => (y) { y = Less(x, k) }", {"k": np.int32(2**24 - 1)})
    x = np.int32([-(2**31), 2**24 - 2, 2**24 - 1, 2**24 + 1, 2**31 - 1])
    check(model, {"x": x}, target="gpu")


def test_float16_weights_do_not_round_labels():
    model = build("(float[1,3000] x) => (y) { y = ArgMax<axis=1>(x) }")
    check(model, {"x": np.float32([np.arange(3000) == 2999])}, ["--assume-float32"], target="gpu")
    with pytest.raises(kerf.Refused, match="arg_max"):
        kerf.convert(model, *gpu.FLAGS, "--assume-float32", "--quantize", "fp16")


@pytest.mark.parametrize("profile", ["gpu", "micro"])
def test_byte_labels_from_an_integer_model(profile):
    """Each class wins by far, so rounding changes no label."""
    model = build(
        "(float[200,200] x) => (y) { m = MatMul(x, w) a = ArgMax<axis=1>(m) y = Cast<to=2>(a) }",
        {"w": np.eye(200, dtype=np.float32)[::-1] + random(200, 200) / 100},
    )
    feeds = {"x": np.eye(200, dtype=np.float32)}
    device = targets.load(profile)
    file, _ = quantized.convert(model, [*device.FLAGS, "--quantize", "int8"], [feeds])
    device.assert_accepted(file)
    for runner in device.RUNNERS:
        np.testing.assert_array_equal(device.run(file, feeds, runner), oracle.run(model, feeds))


ON_WEBGPU = (
    [(head(nodes), with_ties()) for nodes in HEADS]
    + [attention("int32", masking) for masking in MASKS]
    + [on_tokens(nodes) for nodes in ON_TOKENS]
)


@webgpu.needs_driver
@pytest.mark.parametrize(("model", "feeds"), webgpu.sample(ON_WEBGPU, 3))
def test_in_float16_on_webgpu(model, feeds):
    (actual,) = webgpu.run(targets.load("gpu").convert(model), feeds)
    np.testing.assert_allclose(actual, oracle.run(model, feeds)[0], atol=0.01)
