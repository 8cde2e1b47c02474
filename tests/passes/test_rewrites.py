"""Each rewrite keeps the values with fewer or cheaper ops, and leaves near misses alone."""

import numpy as np
import pytest

from support import models
from support.check import check

random = models.random
NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "zero": 0,
    "root2": np.sqrt(2),
    "root_half": np.sqrt(0.5),
    "k": np.sqrt(2 / np.pi),
    "c": 0.044715,
    "wrong": 1.3,
    "eps": 1e-5,
    "lowest": np.finfo(np.float32).min,
    "minus_inf": -np.inf,
}


def convert(inputs, body, outputs="y", feeds=None, flags=(), **constants):
    """Lists among the constants are int64; the usual numbers are there by name."""
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    values = {name: np.float32(value) for name, value in NUMBERS.items() if name in words}
    values |= {name: np.asarray(value) for name, value in constants.items()}
    model = models.build(f"({inputs}) => ({outputs}) {{ {body} }}", values, opset=18)
    return check(model, feeds, flags)


def kinds(file):
    return dict(file.ops)


WIDE = {"x": 4 * random(2, 40)}


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ("a = Div(x, root2) e = Erf(a) p = Add(e, one) m = Mul(x, p) y = Mul(m, half)", "GELU"),
        ("a = Mul(root_half, x) e = Erf(a) p = Add(one, e) h = Mul(x, half) y = Mul(p, h)", "GELU"),
        ("a = Div(x, root2) e = Erf(a) p = Add(e, one) h = Mul(half, p) y = Mul(x, h)", "GELU"),
        (
            "q = Pow(x, three) r = Mul(q, c) s = Add(x, r) a = Mul(s, k) t = Tanh(a)"
            " p = Add(t, one) h = Mul(x, half) y = Mul(h, p)",
            "GELU",
        ),
        (
            "q = Mul(x, x) r = Mul(q, c) s = Add(r, one) u = Mul(x, k) a = Mul(u, s) t = Tanh(a)"
            " p = Add(t, one) m = Mul(x, p) y = Div(m, two)",
            "GELU",
        ),
        ("a = Add(x, three) g = Clip(a, zero, six) m = Mul(x, g) y = Div(m, six)", "HARD_SWISH"),
        ("a = Add(x, three) g = Clip(a, zero, six) d = Div(g, six) y = Mul(d, x)", "HARD_SWISH"),
        ("g = HardSigmoid<alpha=0.16666667, beta=0.5>(x) y = Mul(x, g)", "HARD_SWISH"),
        ("n = Neg(x) e = Exp(n) p = Add(e, one) y = Div(one, p)", "LOGISTIC"),
    ],
)
def test_a_spelled_out_activation_is_one_op(body, op):
    assert kinds(convert("float[2,40] x", body, feeds=WIDE)) == {op: 1}


@pytest.mark.parametrize(
    "body",
    [
        "a = Div(x, wrong) e = Erf(a) p = Add(e, one) m = Mul(x, p) y = Mul(m, half)",
        "a = Div(x, root2) e = Erf(a) p = Add(e, wrong) m = Mul(x, p) y = Mul(m, half)",
        "a = Div(x, root2) e = Erf(a) p = Add(e, one) s = Add(x, one) y = Mul(s, p)",
        "a = Mul(x, k) t = Tanh(a) p = Add(t, one) y = Mul(x, p)",
        "g = HardSigmoid(x) y = Mul(x, g)",
        "a = Add(x, three) g = Clip(a, one, six) y = Mul(x, g)",
    ],
)
def test_a_near_miss_is_not_taken_for_an_activation(body):
    file = convert("float[2,40] x", body, feeds=WIDE)
    assert file.ops["GELU"] == file.ops["HARD_SWISH"] == 0


def test_spelled_out_silu_is_a_sigmoid_and_a_product():
    file = convert(
        "float[2,40] x", "n = Neg(x) e = Exp(n) p = Add(one, e) y = Div(x, p)", feeds=WIDE
    )
    assert kinds(file) == {"LOGISTIC": 1, "MUL": 1}


def test_spelled_out_layer_norm_is_the_same_as_the_operator():
    spelled = convert(
        "float[2,5,16] x",
        "m = ReduceMean(x, last) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, last)"
        " e = Add(v, eps) r = Sqrt(e) n = Div(d, r) y = Mul(n, g)",
        last=[-1],
        g=random(16),
    )
    whole = convert("float[2,5,16] x", "y = LayerNormalization(x, g)", g=random(16))
    assert kinds(spelled) == kinds(whole)


@pytest.mark.parametrize(
    ("ending", "op"), [("y = Div(e, t)", "SOFTMAX"), ("l = Log(t) y = Sub(s, l)", "LOG_SOFTMAX")]
)
@pytest.mark.parametrize(("summed", "count"), [([-1], 1), ([0], 0)])
def test_a_spelled_out_softmax_is_one_op_if_its_axes_agree(ending, op, summed, count):
    file = convert(
        "float[4,4] x",
        f"m = ReduceMax(x, last) s = Sub(x, m) e = Exp(s) t = ReduceSum(e, summed) {ending}",
        last=[-1],
        summed=summed,
    )
    assert file.ops[op] == count


def test_a_group_norm_of_one_group_takes_any_layout():
    file = convert(
        "float[N,6,5,4] x",
        "l = Conv(x, w) r = Reshape(l, flat) n = InstanceNormalization(r, gain, shift)"
        " s = Shape(l) y = Reshape(n, s)",
        flags=["--channels-last"],
        w=random(6, 6, 1, 1),
        flat=[0, 1, -1],
        gain=np.float32([1]),
        shift=np.float32([0]),
    )
    assert file.ops["TRANSPOSE"] == 0


def test_rms_norm_divides_nothing():
    file = convert(
        "float[2,5,16] x",
        "s = Pow(x, two) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e) y = Div(x, r)",
        last=[-1],
    )
    assert file.ops["DIV"] == file.ops["POW"] == 0


def batch_norm(channels):
    names = ("scale", "shift", "mean", "variance")
    return {name: 0.5 + abs(random(channels, seed=i)) for i, name in enumerate(names)}


@pytest.mark.parametrize(
    ("layer", "filter_shape", "op"),
    [
        ("Conv<pads=[1,1,1,1]>", (6, 4, 3, 3), "CONV_2D"),
        ("Conv<group=4>", (8, 1, 3, 3), "DEPTHWISE_CONV_2D"),
        ("ConvTranspose<strides=[2,2]>", (4, 6, 2, 2), "TRANSPOSE_CONV"),
    ],
)
def test_batch_norm_bias_and_relu_fold_into_a_convolution(layer, filter_shape, op):
    channels = filter_shape[1] if "Transpose" in layer else filter_shape[0]
    file = convert(
        "float[1,4,7,7] x",
        f"l = {layer}(x, w) n = BatchNormalization(l, scale, shift, mean, variance)"
        " a = Add(n, bias) y = Relu(a)",
        flags=["--channels-last"],
        w=random(*filter_shape),
        bias=random(channels, 1, 1),
        **batch_norm(channels),
    )
    assert kinds(file) == {op: 1}


def test_batch_norm_folds_into_a_grouped_transposed_convolution():
    file = convert(
        "float[1,4,5,5] x",
        "l = ConvTranspose<group=2>(x, w) y = BatchNormalization(l, scale, shift, mean, variance)",
        w=random(4, 3, 2, 2),
        **batch_norm(6),
    )
    assert file.ops["MUL"] == file.ops["ADD"] == 0


def test_a_layer_with_a_second_user_keeps_its_weights():
    file = convert(
        "float[3,8] x",
        "l = MatMul(x, w) y = Mul(l, s) z = Tanh(l)",
        "y, z",
        w=random(8, 5),
        s=random(5),
    )
    assert kinds(file) == {"FULLY_CONNECTED": 1, "MUL": 1, "TANH": 1}


def test_a_pad_that_amounts_to_same_joins_the_convolution():
    file = convert(
        "float[1,3,8,8] x",
        "p = Pad(x, pads) y = Conv<strides=[2,2]>(p, w)",
        flags=["--channels-last"],
        pads=[0, 0, 0, 0, 0, 0, 1, 1],
        w=random(4, 3, 3, 3),
    )
    assert kinds(file) == {"CONV_2D": 1}


def test_flatten_before_gemm_permutes_the_weights_instead_of_the_data():
    file = convert(
        "float[2,3,6,5] x",
        "l = Conv(x, f) r = Relu(l) v = Flatten(r) y = Gemm<transB=1>(v, w)",
        flags=["--channels-last"],
        f=random(4, 3, 3, 3),
        w=random(7, 48),
    )
    assert kinds(file) == {"CONV_2D": 1, "RESHAPE": 1, "FULLY_CONNECTED": 1}


def test_window_partition_is_one_transpose_of_rank_four():
    file = convert("float[1,2,2,7,7,384] x", "y = Transpose<perm=[0,1,3,2,4,5]>(x)")
    (transpose,) = (op for op in file.operators if op.name == "TRANSPOSE")
    assert len(transpose.inputs[0].shape) == 4


def test_a_chain_of_reshapes_and_transposes_is_one_transpose():
    file = convert(
        "float[4,6,10] x",
        "a = Transpose<perm=[2,0,1]>(x) b = Reshape(a, first) d = Transpose<perm=[2,0,1]>(b)"
        " e = Reshape(d, second) y = Transpose<perm=[1,0,2]>(e)",
        first=[2, 5, 24],
        second=[8, 3, 10],
    )
    assert file.ops["TRANSPOSE"] == 1


ATTENTION = """
    l = MatMul(x, w) f = Add(l, bias) r = Reshape(f, heads) t = Transpose<perm=[2,0,3,1,4]>(r)
    q, key, v = Split<axis=0, num_outputs=3>(t)
    qs = Mul(q, half) kt = Transpose<perm=[0,1,2,4,3]>(key) s = MatMul(qs, kt) d = Div(s, three)
    {mask}
    p = Softmax(m) n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)
"""
PROJECTION = {"w": random(16, 48) / 4, "bias": random(48), "heads": [1, 5, 3, 2, 8]}


@pytest.mark.parametrize("mask", ["m = Add(d, causal)", "m = Where(seen, d, lowest)"])
def test_attention_keeps_only_its_products_mask_and_softmax(mask):
    seen = np.tril(np.ones((5, 5), bool))
    constants = {"seen": seen, "causal": np.where(seen, 0, -np.inf).astype(np.float32)}
    constants = {name: value for name, value in constants.items() if name in mask}
    file = convert("float[1,5,16] x", ATTENTION.format(mask=mask), **PROJECTION, **constants)
    del file.ops["RESHAPE"]
    assert kinds(file) == {
        "FULLY_CONNECTED": 3,
        "TRANSPOSE": 3,
        "BATCH_MATMUL": 2,
        "ADD": 1,
        "SOFTMAX": 1,
    }


def test_the_nan_guard_still_clears_a_row_that_is_all_masked():
    seen = np.tril(np.ones((5, 5), bool), -1)
    convert(
        "float[1,5,16] x, bool[5,5] seen",
        ATTENTION.format(mask="m = Where(seen, d, minus_inf)"),
        feeds={"seen": seen},
        **PROJECTION,
    )


def test_equal_nodes_and_equal_weights_are_written_once():
    weights = random(256, 256)
    file = convert(
        "float[1,256] x",
        "a = Tanh(x) b = Tanh(x) s = Add(a, b) l = MatMul(s, w1) r = Relu(l) y = MatMul(r, w2) "
        "dead = Exp(x)",
        w1=weights,
        w2=weights.copy(),
    )
    assert kinds(file) == {"TANH": 1, "ADD": 1, "FULLY_CONNECTED": 2}
    assert len(file.content) < 1.1 * weights.nbytes


def test_a_norm_leaves_its_scale_and_shift_in_the_layers_after_it():
    plain, fused = (
        convert(
            "float[2,5,16] x",
            f"n = LayerNormalization(x, g, shift) a = MatMul(n, w1) y = {second}",
            "a, y",
            g=random(16),
            shift=random(16, seed=1),
            w1=random(16, 8),
            w2=random(16, 4),
        )
        for second in ("Tanh(n)", "MatMul(n, w2)")
    )
    assert (fused.ops["MUL"], fused.ops["ADD"]) == (plain.ops["MUL"] - 1, plain.ops["ADD"] - 1)


def filter_shapes(file):
    return [op.inputs[1].shape for op in file.operators if op.name.endswith("CONV_2D")]


def test_taps_that_meet_only_padding_are_dropped():
    file = convert(
        "float[1,3,5,9] x", "y = Conv<dilations=[6,6], pads=[6,6,6,6]>(x, w)", w=random(4, 3, 3, 3)
    )
    assert filter_shapes(file) == [(4, 1, 3, 3)]


@pytest.mark.parametrize("strides", ["[1,1]", "[2,3]"])
def test_a_convolution_that_is_mostly_padding_goes_tap_by_tap(strides):
    file = convert(
        "float[N,64,7,9] x",
        f"y = Conv<dilations=[5,6], pads=[5,6,5,6], strides={strides}>(x, w, bias)",
        w=random(64, 64, 3, 3),
        bias=random(64),
    )
    assert set(filter_shapes(file)) == {(64, 1, 1, 64)}


@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ("9,8", (7, 7), "pads=[3,3,3,3]"),
        ("2,3", (7, 7), "pads=[3,3,3,3]"),
        ("H,W", (7, 7), "pads=[3,3,3,3], strides=[2,2]"),
        ("20,33", (6, 5), "pads=[0,1,2,0], strides=[3,2], dilations=[2,1]"),
        ("6,40", (2, 31), "pads=[0,15,0,15]"),
        ("40", (31,), "pads=[30,0]"),
    ],
)
def test_a_large_depthwise_filter_is_applied_in_bands(image, kernel, attributes):
    file = convert(
        f"float[1,4,{image}] x",
        f"y = Conv<group=4, {attributes}>(x, w, bias)",
        w=random(4, 1, *kernel),
        bias=random(4),
    )
    assert max(height * width for _, height, width, _ in filter_shapes(file)) <= 25


PHASES = """
    p00 = Slice(x, at00, ends, axes, steps) p01 = Slice(x, at01, ends, axes, steps)
    p10 = Slice(x, at10, ends, axes, steps) p11 = Slice(x, at11, ends, axes, steps)
"""
PHASE_BOUNDS = {f"at{i}{j}": [i, j] for i in (0, 1) for j in (0, 1)} | {
    "ends": [99, 99],
    "steps": [2, 2],
}


@pytest.mark.parametrize("order", ["p00, p10, p01, p11", "p11, p00, p01, p10"])
def test_a_focus_stem_is_one_convolution(order):
    file = convert(
        "float[1,3,12,10] x",
        PHASES + f"j = Concat<axis=1>({order}) y = Conv<pads=[1,1,1,1]>(j, w)",
        flags=["--channels-last"],
        w=random(8, 12, 3, 3),
        axes=[2, 3],
        **PHASE_BOUNDS,
    )
    assert kinds(file) == {"CONV_2D": 1}


@pytest.mark.parametrize("order", ["p00, p10, p01, p11", "p00, p01, p10, p11"])
@pytest.mark.parametrize(("axes", "joined"), [([1, 2], 3), ([2, 3], 1), ([1, 3], 2)])
def test_patch_merging_is_one_transpose(order, axes, joined):
    file = convert(
        "float[2,4,6,8] x",
        PHASES + f"y = Concat<axis={joined}>({order})",
        axes=axes,
        **PHASE_BOUNDS,
    )
    assert set(file.ops) <= {"RESHAPE", "TRANSPOSE"}
    assert file.ops["TRANSPOSE"] == 1


def shuffle_unit(n):
    return f"""
        keep{n}, work{n} = Split<axis=1, num_outputs=2>(s{n}) l{n} = Conv(work{n}, w{n})
        j{n} = Concat<axis=1>(keep{n}, l{n}) g{n} = Reshape(j{n}, groups)
        t{n} = Transpose<perm=[0,2,1,3,4]>(g{n}) s{n + 1} = Reshape(t{n}, whole)
    """


@pytest.mark.parametrize(("outputs", "transposes"), [("y", 0), ("y, s3", 3)])
def test_channel_shuffles_fold_into_filters_unless_one_is_seen(outputs, transposes):
    file = convert(
        "float[1,12,4,5] s0",
        "".join(map(shuffle_unit, range(3)))
        + "d = Conv<group=12, pads=[1,1,1,1]>(s3, depthwise, bias) r = Relu(d) y = Conv(r, last)",
        outputs,
        flags=["--channels-last"],
        groups=[1, 2, 6, 4, 5],
        whole=[1, 12, 4, 5],
        depthwise=random(12, 1, 3, 3),
        bias=random(12),
        last=random(7, 12, 1, 1),
        **{f"w{n}": random(6, 6, 1, 1, seed=n) for n in range(3)},
    )
    assert file.ops["TRANSPOSE"] == transposes


def test_pieces_that_are_joined_again_are_not_cut():
    file = convert(
        "float[2,8] x",
        "p, q = Split<axis=1, num_outputs=2>(x) t = Tanh(q) y = Concat<axis=1>(p, q, t)",
    )
    assert kinds(file) == {"SLICE": 1, "TANH": 1, "CONCATENATION": 1}


@pytest.mark.parametrize(("widths", "layers"), [((4, 4, 8), 1), ((8, 8, 8), 2), ((24, 24, 4), 3)])
@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_sibling_layers_merge_only_when_narrow(op, widths, layers):
    shapes = [(10, n) if op == "MatMul" else (n, 3, 3, 3) for n in widths]
    file = convert(
        "float[2,3,5,10] x",
        f"a = {op}(x, w0) l = {op}(x, w1) b = Mul(l, three) y = {op}(x, w2)",
        "a, b, y",
        **{f"w{i}": random(*shape, seed=i) for i, shape in enumerate(shapes)},
    )
    assert file.ops["FULLY_CONNECTED"] + file.ops["CONV_2D"] == layers


def test_an_embedding_and_its_transposed_copy_are_written_once():
    table = random(2000, 160)
    file = convert(
        "int64[4] ids",
        "e = Gather(table, ids) y = MatMul(e, head)",
        feeds={"ids": np.array([3, 1999, 0, 7])},
        table=table,
        head=table.T.copy(),
    )
    assert len(file.content) < 1.1 * table.nbytes


BLOCK = """
    n = LayerNormalization(x, g) q = MatMul(n, wq) r = Reshape(q, heads)
    t = Transpose<perm=[0,2,1,3]>(r) kt = Transpose<perm=[0,2,3,1]>(keys) s = MatMul(t, kt)
    p = Softmax(s) v = Transpose<perm=[0,2,1,3]>(keys) a = MatMul(p, v)
    u = Transpose<perm=[0,2,1,3]>(a) o = Reshape(u, whole) h = Add(x, o)
    l = MatMul(h, w) e = Tanh(l) z = Add(h, e) y = Gather<axis=1>(z, token)
"""


@pytest.mark.parametrize(("outputs", "rows"), [("y", [1, 1]), ("y, h", [6, 1])])
def test_only_the_token_that_is_read_is_computed(outputs, rows):
    file = convert(
        "float[N,6,8] x, float[N,6,2,4] keys",
        BLOCK,
        outputs,
        g=random(8),
        wq=random(8, 8),
        w=random(8, 8, seed=1),
        heads=[-1, 6, 2, 4],
        whole=[-1, 6, 8],
        token=2,
    )
    layers = [op for op in file.operators if op.name == "FULLY_CONNECTED"]
    assert [op.inputs[0].shape[1] for op in layers] == rows


@pytest.mark.parametrize(("length", "softmaxes"), [(900, 3), (100, 1)])
def test_large_attention_goes_head_by_head(length, softmaxes):
    file = convert(
        f"float[1,3,{length},4] q, float[1,1,4,{length}] keys, float[1,3,{length},2] v,"
        f" float[{length}] mask",
        "s = MatMul(q, keys) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)",
    )
    assert file.ops["SOFTMAX"] == softmaxes


@pytest.mark.parametrize(("last_pads", "steps_left"), [(0, 0), (1, 2)])
def test_sibling_layers_all_take_a_norms_steps_or_none_does(last_pads, steps_left):
    """Otherwise the pool between them would run once for those that did, and again for the rest."""
    pads = ",".join([str(last_pads)] * 4)
    inputs = "float[1,24,8,8] x"
    norm = "n = InstanceNormalization(x, gain, shift) p = AveragePool<kernel_shape=[2,2]>(n) "
    layers = f"a = Conv(p, u) b = Conv(p, v) y = Conv<pads=[{pads}]>(p, w)"
    weights = {name: random(24, 24, 1, 1, seed=seed) for seed, name in enumerate("uvw")}
    file = convert(
        inputs, norm + layers, "a, b, y", gain=random(24), shift=random(24, seed=1), **weights
    )
    bare = convert(
        inputs,
        norm + layers,
        "a, b, y",
        gain=np.ones(24, np.float32),
        shift=np.zeros(24, np.float32),
        **weights,
    )
    assert file.ops["AVERAGE_POOL_2D"] == 1
    assert file.ops.total() - bare.ops.total() == steps_left
