"""What is particular to OpenVINO: its two files, its bounds, and its CPU plugin's arithmetic."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

from support import kerf, oracle, quantized, targets
from support.check import check
from support.models import build, random
from support.nodes import reference

TARGET = "openvino"


@pytest.fixture(scope="module")
def runtime():
    return targets.load(TARGET)


def relu(signature="float[N,3] x"):
    return build(f"({signature}) => (y) {{ y = Relu(x) }}")


def convert(model, folder, *flags):
    return kerf.run("convert", kerf.on_disk(model, folder), "-o", folder / "out.xml", *flags)


# ---- Files and names ----


def test_the_weights_never_replace_a_source(tmp_path):
    model = build("(float[2,64] x) => (y) { y = MatMul(x, w) }", {"w": random(64, 64)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="out.bin")
    before = (tmp_path / "out.bin").read_bytes()
    assert "part of the input" in convert(tmp_path / "m.onnx", tmp_path).stderr
    assert (tmp_path / "out.bin").read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "out.bin"}


@pytest.mark.parametrize("blocked", ["out.xml", "out.bin"])
def test_neither_file_appears_without_the_other(tmp_path, blocked):
    (tmp_path / blocked).mkdir()
    assert convert(relu(), tmp_path).returncode == 1
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", blocked}


@pytest.mark.parametrize("name", ["a,b", 'a"<&>', "tab\tand\nline", " é ", "back\\", "a\\,b"])
def test_names_and_metadata_stay_text(name):
    model = relu()
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    helper.set_model_props(model, {name: name})
    file = check(model, target=TARGET)
    assert file.model.get_rt_info(["framework", name]).astype(str) == name


def test_outputs_that_no_layer_of_their_own_computes():
    text = """(float[2] x, float[2] unused) => (float[2] x, y, z, y, c) {
        y = Relu(x) z = Relu(x) c = Identity(w) }"""
    check(build(text, {"w": random(3)}), target=TARGET)


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_dynamic_input_that_is_passed_on(name):
    model = build(f"(float[N,M] x) => (float[N,M] {name}) {{ y = Identity(x) }}")
    check(model, [{"x": random(n, 50)} for n in (2, 1, 30, 4, 300)], target=TARGET)


# ---- Bounded dimensions ----


@pytest.mark.parametrize(
    ("flag", "declared"),
    [
        ("--dim=N=1..8", "[1..8,3]"),
        ("--dim=N=2..", "[2..,3]"),
        ("--dim=N=..8", "[..8,3]"),
        ("--shape=x=2..4,3", "[2..4,3]"),
    ],
)
def test_bounds_are_declared(flag, declared):
    file = check(relu(), [{"x": random(n, 3)} for n in (2, 4)], [flag], target=TARGET)
    assert str(file.model.input().partial_shape) == declared


def test_sizes_out_of_bounds_are_refused(runtime):
    with pytest.raises(RuntimeError):
        runtime.run(runtime.convert(relu(), "--dim=N=1..8"), {"x": random(9, 3)})
    with pytest.raises(kerf.Refused, match="at most 8"):
        kerf.evaluate(relu(), {"x": random(9, 3)}, "--dim=N=1..8")


@pytest.mark.parametrize("target", [targets.DEFAULT, TARGET])
def test_bounds_are_facts_on_any_target(target):
    model = build("(float[N,3] x) => (y) { y = Slice(x, s, e) }", {"s": [0], "e": [8]})
    file = check(model, [{"x": random(n, 3)} for n in (1, 8)], ["--dim=N=1..8"], target=target)
    assert not [op for op in file.ops if "slice" in op.lower()]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--dim=N=8..1"], "a range must go"),
        (["--dim=N=1..2..3"], "such as 1..8"),
        (["--dim=N=1..4", "--dim=N=5"], '"N" 1..4, but --dim N makes it 5'),
        (["--shape=x=1,1..4"], "axis 1 is static"),
    ],
)
def test_bad_bounds_are_usage_errors(tmp_path, flags, phrase):
    result = convert(relu(), tmp_path, *flags)
    assert result.returncode == 2
    assert phrase in result.stderr


# ---- The plugin's arithmetic ----


def large(*shape, seed=0, bits=31):
    return np.random.default_rng(seed).integers(1 - 2**bits, 2**bits, shape).astype(np.int32)


@pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod=1>"])
@pytest.mark.parametrize("rows", ["32", "N"])
def test_integer_division_is_exact(op, rows):
    divisors = large(32, 50, seed=1) >> np.arange(32, dtype=np.int32)[:, None]
    divisors[divisors == 0] = 3
    model = build(f"(int32[{rows},50] x, int32[{rows},50] d) => (y) {{ y = {op}(x, d) }}")
    check(model, {"x": large(32, 50), "d": divisors}, target=TARGET)


@pytest.mark.parametrize(
    ("op", "bits"), [("ReduceSum", 28), ("ReduceMax", 30), ("ReduceMin", 30), ("ReduceProd", 7)]
)
def test_integer_reductions_are_exact_and_stay_apart_from_what_follows(op, bits):
    text = f"(int32[3,N,5] x) => (y) {{ r = {op}(x, axes) y = Sub(r, one) }}"
    model = build(text, {"axes": [1], "one": np.int32(1)})
    check(model, {"x": large(3, 4, 5, bits=bits)}, target=TARGET)


@pytest.mark.parametrize("to", ["INT8", "UINT8", "INT16", "UINT16"])
def test_narrow_integers_wrap_within_the_model(to):
    text = f"""(int32[40] x) => (y) {{
        n = Cast<to={getattr(onnx.TensorProto, to)}>(x) s = Add(n, n) y = Cast<to=1>(s) }}"""
    check(build(text), {"x": large(40)}, target=TARGET, tolerance=0)


def test_large_integers_stay_out_of_fused_floats():
    text = """(int32[N] a, int32[N] b, float[N] x) => (y, z, w) {
        c = Less(x, zero) y = Where(c, a, b) d = Less(a, b) z = Where(d, x, zero)
        m = Abs(x) i = Cast<to=6>(m) w = Add(i, a) }"""
    a = large(40, bits=30)
    feeds = {"a": a, "b": a + large(40, bits=2), "x": 9 * random(40)}
    check(build(text, {"zero": 0.0}), feeds, target=TARGET)


@pytest.mark.parametrize("seeds", [("", ""), ("<seed=1.0>", "<seed=2.0>")])
@pytest.mark.parametrize("size", ["4000", "N"])
def test_random_numbers_are_fresh_in_each_node_and_run(runtime, size, seeds):
    text = "(float[{}] x) => (y, z) {{ y = RandomNormalLike{}(x) z = RandomNormalLike{}(x) }}"
    file = runtime.convert(build(text.format(size, *seeds)))
    draws = np.array([y for _ in range(2) for y in runtime.run(file, {"x": random(4000)})])
    np.testing.assert_allclose(np.cov(draws), np.eye(4), atol=0.15)
    np.testing.assert_allclose(draws.mean(1), 0, atol=0.1)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [("Cast<to=11>(x)", 'the output "y" is float64'), ("Add(x, c)", 'node "y" (Add)')],
)
def test_inspect_and_convert_refuse_what_the_plugin_would_narrow(tmp_path, node, phrase):
    model = build(f"(int64[2] x) => (y) {{ y = {node} }}", {"c": 10_000_000_000})
    path = kerf.on_disk(model, tmp_path)
    for result in (kerf.run("inspect", path, "--to", TARGET), convert(path, tmp_path)):
        assert result.returncode == 1
        assert phrase in result.stdout + result.stderr
    assert not (tmp_path / "out.xml").exists()


def test_a_window_of_only_padding():
    text = "(float[2,1,2,3] x) => (y) { y = Conv<pads=[1,3,1,5]>(x, w, b) }"
    check(build(text, {"w": random(1, 1, 4, 4), "b": random(1)}), target=TARGET)


@pytest.mark.parametrize("dtype", ["float32", "bool", "int8", "int32"])
@pytest.mark.parametrize("rows", ["2", "N"])
def test_padding_with_a_computed_value(dtype, rows):
    name = dtype.replace("float32", "float")
    text = f"({name}[{rows},3] x, {name} v) => (y) {{ y = Pad(x, pads, v) }}"
    feeds = {"x": np.eye(2, 3, dtype=dtype), "v": np.array(7).astype(dtype)}
    check(build(text, {"pads": [1, 0, 2, 1]}), feeds, target=TARGET)


@pytest.mark.parametrize("node", ["Unsqueeze(x, one)", "Flatten<axis=1>(x)"])
def test_reshaping_what_is_empty_only_at_run_time(node):
    model = build(f"(float[A,B,C] x) => (y) {{ y = {node} }}", {"one": [1]})
    check(model, [{"x": random(2, 3, size)} for size in (4, 0)], target=TARGET)


def test_reflecting_what_is_empty_only_at_run_time():
    model = build('(float[N,5] x) => (y) { y = Pad<mode="reflect">(x, p) }', {"p": [0, 3, 0, 1]})
    check(model, [{"x": random(rows, 5)} for rows in (2, 0)], target=TARGET)


@pytest.mark.parametrize(("width", "pad"), [(1, 1), (2, 1), (3, 0), (4, 0)])
def test_striding_over_one_channel_to_a_width_of_one(width, pad):
    text = (
        f"(float[2,1,8,{width}] x) => (y) {{ y = Conv<strides=[1,2], pads={[0, pad] * 2}>(x, w) }}"
    )
    check(build(text, {"w": random(5, 1, 3, 3)}), target=TARGET)


@pytest.mark.parametrize("padding", ["pads=[2,0,3,2]", 'auto_pad="SAME_UPPER"'])
def test_striding_over_one_channel_of_any_width(padding):
    text = f"(float[N,1,12,W] x) => (y) {{ y = Conv<strides=[1,3], {padding}>(x, w) }}"
    feeds = [{"x": random(3, 1, 12, width)} for width in (9, 4, 2)]
    check(build(text, {"w": random(8, 1, 4, 4)}), feeds, target=TARGET)


@pytest.mark.parametrize("total", ["Add(h, z)", "Sub(z, h)"])
@pytest.mark.parametrize(
    ("data", "addend", "frames"),
    [
        ("3,8,9", "A,B,C", [((3, 8, 9), (1, 1, 7))]),
        ("N,8,W", "3,2,7", [((1, 8, 3), (3, 2, 7))]),
        ("N,8,9", "A,2,C", [((3, 8, 9), z) for z in ((3, 2, 7), (1, 2, 1), (3, 2, 7))]),
        ("N,8,9", "1,2,7", [((n, 8, 9), (1, 2, 7)) for n in (1, 3, 1)]),
    ],
)
def test_adding_to_a_convolution_what_is_broadcast_at_run_time(total, data, addend, frames):
    text = f"(float[{data}] x, float[{addend}] z) => (y) {{ h = Conv(x, w, b) y = {total} }}"
    feeds = [{"x": random(*x), "z": random(*z)} for x, z in frames]
    model = build(text, {"w": random(2, 8, 3), "b": random(2)})
    check(model, feeds, target=TARGET)
    file = check(model, feeds, ["--dim=N=1.."] * ("N" in data), target=TARGET)
    assert [layer for layer, _ in file.kernels()].count("Eltwise") <= 1


def test_a_recurrence_over_as_many_frames_as_the_data_says():
    """Speech models repeat each token for its duration by a product with a mask."""
    text = """(float[1,8,T] x, float[T] durations) => (y) {
        whole = Cast<to=7>(durations) ends = CumSum(whole, zero) starts = Sub(ends, whole)
        frames = Gather(ends, last) times = Range(zero, frames, one)
        from = Unsqueeze(starts, second) to = Unsqueeze(ends, second)
        begun = LessOrEqual(from, times) lasts = Less(times, to) is_on = And(begun, lasts)
        on = Cast<to=1>(is_on) spread = MatMul(x, on) steps = Transpose<perm=[2,0,1]>(spread)
        y = LSTM<hidden_size=4>(steps, w, r) }"""
    constants = {"zero": 0, "one": 1, "last": -1, "second": [1]}
    model = build(text, constants | {"w": random(1, 16, 8), "r": random(1, 16, 4)})
    feeds = [{"durations": np.float32(each)} for each in ([2, 1, 3], [1, 4])]
    check(model, feeds, target=TARGET)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Concat<axis=0>(n, three, one) y = Expand(x, s)",
        "s = Concat<axis=0>(n, one, one) y = Tile(x, s)",
        "s = Concat<axis=0>(n, zeros) y = Pad(x, s)",
        "r = Range(first, count, step) f = Cast<to=1>(r) m = Mul(f, x) y = Unsqueeze(m, one)",
    ],
)
def test_static_sizes_stay_known_beside_one_that_depends_on_data(nodes):
    text = f"(float[1,3,1] x, int64[1] n) => (y) {{ count = Squeeze(n) {nodes} }}"
    constants = {"one": [1], "three": [3], "zeros": [0] * 5, "first": 0, "step": 1}
    file = check(build(text, constants), [{"n": np.array([n])} for n in (2, 5)], target=TARGET)
    inferred = [
        dim.get_length() if dim.is_static else -1 for dim in file.model.output().partial_shape
    ]
    assert tuple(inferred) == file.outputs[0].shape
    assert 3 in inferred


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float"])
@pytest.mark.parametrize("shape", ["N", "N,2,1,3,2,M,2"])
def test_a_barrier_is_a_layer_that_every_plugin_has(dtype, shape):
    """The GPU's CumSum takes floats, int32 and int64 up to rank 6, and the NPU's is tested on
    floats and int32 of ranks 2 to 4."""
    model = build(f"({dtype}[{shape}] x) => (y) {{ y = Identity(x) }}")
    file = check(model, target=TARGET)
    [barrier] = [op for op in file.model.get_ops() if op.get_type_name() == "CumSum"]
    assert barrier.get_output_element_type(0).get_type_name() in ("f32", "i32")
    assert len(barrier.get_output_partial_shape(0)) == 2


def test_dynamic_broadcasting_on_seven_axes():
    text = "(float[A,B,C,D,E,F,G] x, float[G] s) => (y) { y = Mul(x, s) }"
    check(build(text), {"x": random(1, 1, 3, 2, 8, 11, 36), "s": random(36)}, target=TARGET)


def test_a_dynamic_resize_on_seven_axes():
    text = '(float[A,3,1,B,5,C,1] x, int64[7] s) => (y) { y = Resize<mode="linear">(x, "", "", s) }'
    feeds = {"x": random(3, 3, 1, 3, 5, 10, 1), "s": np.array([3, 3, 1, 3, 15, 10, 1])}
    check(build(text), feeds, expect=reference, target=TARGET)


def test_a_loop_of_any_number_of_trips():
    text = """(int64 n, float[N] x) => (float[?] y) {
        y = Loop(n, "", x) <body = trip (int64 i, bool go, float[?] v) => (bool on, float[?] w) {
            on = Identity(go) w = Concat<axis=0>(v, x) }> }"""
    feeds = [{"n": np.array(trips), "x": random(2)} for trips in (0, 3, 1, 0)]
    assert check(build(text), feeds, target=TARGET).ops["Loop"] == 1


def test_native_layers():
    text = """(float[N,4,H,W] x) => (y) {
        r = Resize<mode="linear">(x, "", scales) g = Sigmoid(r) s = Mul(r, g)
        n = InstanceNormalization(s, gain, gain) t = Tile(n, repeats) y = Gelu(t) }"""
    constants = {"scales": [1.0, 1, 2, 2], "gain": random(4), "repeats": [1, 2, 1, 1]}
    ops = check(build(text, constants, opset=20), target=TARGET).ops
    assert [ops[name] for name in ("Interpolate", "Swish", "MVN", "Tile", "Gelu")] == [1] * 5
    assert not ops["Transpose"]


@pytest.mark.parametrize("mode", ["CRD", "DCR"])
@pytest.mark.parametrize("shape", ["1,12,3,5", "N,8,H,W"])
def test_a_pixel_shuffle_is_one_layer(mode, shape):
    text = f'(float[{shape}] x) => (y) {{ y = DepthToSpace<blocksize=2, mode="{mode}">(x) }}'
    assert check(build(text), target=TARGET).ops == {"DepthToSpace": 1}


def test_another_shuffle_of_the_same_shapes():
    text = """(float[1,12,3,5] x) => (y) {
        r = Reshape(x, a) t = Transpose<perm=[0,3,2,4,1]>(r) y = Reshape(t, b) }"""
    model = build(text, {"a": [3, 2, 2, 3, 5], "b": [1, 3, 6, 10]})
    assert not check(model, target=TARGET).ops["DepthToSpace"]


# ---- Quantization ----

LAYERS = ("Convolution", "FullyConnected")


def network():
    text = """(float[1,16,12,12] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b) r = Relu(a)
        d = Conv<pads=[1,1,1,1], group=32>(r, w2, b) h = HardSwish(d)
        p = Conv(h, w3, b) s = Add(p, r) m = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)
        f = Flatten(m) g = Gemm<transB=1>(f, w4) t = Relu(g) y = MatMul(t, w5) }"""
    shapes = [(32, 16, 3, 3), (32, 1, 3, 3), (32, 32, 1, 1), (64, 1152), (64, 64)]
    weights = {
        f"w{i + 1}": random(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)
        for i, shape in enumerate(shapes)
    }
    return build(text, weights | {"b": random(32)})


SAMPLES = [{"x": random(1, 16, 12, 12, seed=seed)} for seed in range(16)]


def real_snr(runtime, file, model):
    """On other inputs than the samples, as the printed ratio is."""
    inputs = [{"x": random(1, 16, 12, 12, seed=seed)} for seed in range(16, 32)]
    actual = [runtime.run(file, feeds) for feeds in inputs]
    return quantized.snrs(actual, [oracle.run(model, feeds) for feeds in inputs])[0]


def precisions(file):
    return [precision for layer, precision in file.kernels() if layer in LAYERS]


@pytest.mark.parametrize(
    ("scheme", "stored", "share", "least_db"),
    [
        ("fp16", "f16", 0.51, 60),
        ("dynamic", "i8", 0.28, 35),
        ("int4", "i4", 0.18, 15),
        ("int8", "i8", 0.28, 25),
    ],
)
def test_schemes(runtime, tmp_path, scheme, stored, share, least_db):
    model, flags = network(), quantized.calibration_flags(SAMPLES, tmp_path)
    report = convert(model, tmp_path, "--quantize", scheme, *flags).stdout
    file = runtime.File(tmp_path / "out.xml")
    assert file.xml.findall(f"layers/layer/data[@element_type='{stored}']")
    assert (tmp_path / "out.bin").stat().st_size < share * model.ByteSize()
    real = real_snr(runtime, file, model)
    assert real > least_db
    printed = float(re.search(r"^snr +y +(\S+) dB", report, re.MULTILINE)[1])
    # The ratio for coded weights allows for a plugin that also rounds their inputs.
    assert -1.5 < real - printed < (4 if scheme == "dynamic" else 1.5)
    if scheme == "int8":
        assert [precision in ("i8", "u8") for precision in precisions(file)] == [True] * 5


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_an_integer_interface(runtime, tmp_path, io_type):
    flags = ["--quantize=int8", f"--io-type={io_type}"]
    flags += quantized.calibration_flags(SAMPLES, tmp_path)
    file = runtime.convert(network(), *flags)
    assert [port.dtype for port in file.inputs + file.outputs] == [np.dtype(io_type)] * 2
    assert set(precisions(file)) <= {"i8", "u8"}


@pytest.mark.parametrize("greatest", [63, 127])
def test_an_imported_model_runs_in_integers(runtime, greatest):
    text = """(float[1,16,12,12] x) => (y) {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        w = DequantizeLinear<axis=0>(codes, scales) c = Conv(d, w)
        r = QuantizeLinear(c, t, z) y = DequantizeLinear(r, t, z) }"""
    codes = np.random.default_rng(0).integers(-greatest, greatest + 1, (8, 16, 3, 3), np.int8)
    scales = np.linspace(0.05, 0.1, 8, dtype=np.float32) / greatest
    constants = {"s": 0.03, "t": 0.02, "z": np.uint8(128), "codes": codes, "scales": scales}
    model = build(text, constants)
    file = runtime.convert(model)
    assert set(precisions(file)) <= {"u8", "i8"}
    assert len(precisions(file)) == (1 if greatest == 63 else 2)
    assert real_snr(runtime, file, model) > 45


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
def test_adding_to_an_integer_convolution_what_is_broadcast_at_run_time(activation):
    text = f"""(float[N,8,9] x, float[A,B,C] a) => (y) {{
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) w = DequantizeLinear(codes, t)
        c = Conv(d, w) h = {activation}(c) y = Add(h, a) }}"""
    codes = np.random.default_rng(0).integers(-60, 60, (2, 8, 3), np.int8)
    model = build(text, {"s": 0.03, "t": 0.005, "z": np.uint8(128), "codes": codes})
    for flags in ([], ["--dim=N=1.."]):
        file = check(model, {"x": random(3, 8, 9), "a": random(1, 1, 7)}, flags, target=TARGET)
        assert precisions(file) in (["u8"], ["i8"])


def test_only_a_hybrid_layer_may_have_its_data_rounded(runtime):
    text = "(uint8[3,256] x) => (y) { y = MatMulInteger(x, w) }"
    codes = np.random.default_rng(0).integers(0, 256, (7, 256), np.uint8)
    exact = check(build(text, {"w": codes[3:].T}), {"x": codes[:3]}, target=TARGET)
    layer = build("(float[3,256] x) => (y) { y = MatMul(x, w) }", {"w": random(256, 64)})
    hybrid = runtime.convert(layer, "--quantize", "dynamic")
    assert exact.compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE") == 0
    assert hybrid.compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE") > 0


def test_sixteen_bit_activations_are_refused(tmp_path):
    flags = quantized.calibration_flags(SAMPLES, tmp_path)
    result = convert(network(), tmp_path, "--quantize=int16x8", *flags)
    assert "no layers for 16-bit integers" in result.stderr
