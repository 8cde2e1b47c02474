"""Language models that come in blocks of a few bits stay as small as they are."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

from support import kerf, models, oracle, targets
from support.models import random
from support.quantized import snr

WORDS, WIDTH, BLOCK = 1024, 256, 32
BLOCKS = WIDTH // BLOCK
FEEDS = {"ids": np.array([[3, 1023, 0, -2, 500]])}

PROJECT = "MatMulNBits<K=256, N=1024, block_size=32, bits={bits}>"


def blocks(bits, has_zeros, dtype=np.float32):
    """As ONNX Runtime's quantizer writes them, with scales of either sign."""
    rng = np.random.default_rng(0)
    weights = {
        "w": rng.integers(0, 256, (WORDS, BLOCKS, BLOCK * bits // 8), np.uint8),
        "s": (random(WORDS, BLOCKS) / 2**bits).astype(dtype),
    }
    if has_zeros:
        weights["z"] = rng.integers(0, 256, (WORDS, BLOCKS * bits // 8), np.uint8)
    return weights


def build(nodes, constants, dtype="float"):
    results = f"{dtype}[1,N,256] rows, {dtype}[1,N,1024] y"
    graph = parser.parse_graph(f"test (int64[1,N] ids) => ({results}) {{ {nodes} }}")
    graph.initializer.extend(numpy_helper.from_array(np.array(x), k) for k, x in constants.items())
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def counted(model, folder):
    source = json.loads(kerf.output("inspect", kerf.on_disk(model, folder), "--json"))["source"]
    return source["parameters"], source["parameter_bytes"]


def assert_small_and_right(model, name, growth):
    """Returns the file."""
    target, expected = targets.load(name), oracle.run(model, FEEDS)
    file = target.convert(model, "--check")
    for runner in targets.runners(target, file):
        rows, y = target.run(file, FEEDS, runner)
        assert snr([rows], expected[:1]) > 60, runner
        assert snr([y], expected[1:]) > 35, runner
    size = len(file.content) if name == "litert" else file.path.with_suffix(".bin").stat().st_size
    assert size < growth * model.ByteSize()
    return file


@pytest.mark.parametrize("name", ["litert", "openvino"])
@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, False), (8, True)])
def test_a_table_that_a_layer_shares_is_stored_once(name, bits, has_zeros):
    rest = "s, z" if has_zeros else "s"
    nodes = f"""table = Reshape(w, shape)
        rows = com.microsoft.GatherBlockQuantized<block_size=32, bits={bits}>(table, ids, {rest})
        y = com.microsoft.{PROJECT.format(bits=bits)}(rows, w, {rest})"""
    model = build(nodes, {**blocks(bits, has_zeros), "shape": [WORDS, -1]})
    file = assert_small_and_right(model, name, 1.15 if bits == 4 else 1.2)
    if name == "litert":
        layers = [op.inputs[1] for op in file.operators if op.name == "FULLY_CONNECTED"]
        assert sum(weights.is_packed for weights in layers) == bits // 4
    else:
        assert {("Gather", f"{sign}{bits}") for sign in "iu"} & set(file.kernels())


@pytest.mark.parametrize("name", ["litert", "openvino"])
def test_float16_beside_blocks_stays_float16(name):
    nodes = f"rows = Gather(table, ids) y = com.microsoft.{PROJECT.format(bits=4)}(rows, w, s)"
    table = random(WORDS, WIDTH, dtype=np.float16)
    model = build(nodes, {**blocks(4, False, np.float16), "table": table}, "float16")
    assert_small_and_right(model, name, 1.05)


def test_nothing_is_rounded_to_float16_between_layers():
    layer = "com.microsoft.MatMulNBits<K=256, N=256, block_size=32>"
    nodes = f"""rows = Gather(table, ids) a = {layer}(rows, w, s) b = Tanh(a)
        c = {layer}(b, w, s) y = Concat<axis=2>(c, c, c, c)"""
    weights = {name: array[:WIDTH] for name, array in blocks(4, False, np.float16).items()}
    model = build(nodes, {**weights, "table": random(WORDS, WIDTH, dtype=np.float16)}, "float16")
    casts = [op for op in targets.load("litert").convert(model).operators if op.name == "CAST"]
    assert all(op.outputs[0].dtype != np.float16 for op in casts)


@pytest.mark.parametrize("name", ["litert", "openvino"])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_nibbles_of_onnx_stay_packed(name, dtype):
    rng, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)

    def codes(*shape):
        return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    nodes = """rows = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, steps)
        matrix = DequantizeLinear<axis=0, block_size=32>(w, s, z)
        y = MatMul(rows, matrix)"""
    constants = {
        "table": codes(WORDS, WIDTH),
        "steps": random(WORDS, BLOCKS),
        "w": codes(WIDTH, WORDS),
        "s": random(BLOCKS, WORDS) / 16,
        "z": codes(BLOCKS, WORDS),
    }
    assert_small_and_right(build(nodes, constants), name, 1.1)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_inspect_counts_packed_weights_and_not_their_scales(tmp_path, bits):
    nodes = f"""table = Reshape(w, shape)
        rows = com.microsoft.GatherBlockQuantized<block_size=32, bits={bits}>(table, ids, s, z)
        y = com.microsoft.{PROJECT.format(bits=bits)}(rows, w, s, z)"""
    weights = blocks(bits, True)
    size = sum(array.nbytes for array in weights.values())
    assert counted(build(nodes, {**weights, "shape": [WORDS, -1]}), tmp_path) == (
        WORDS * WIDTH,
        size,
    )


@pytest.mark.parametrize(("scheme", "bits"), [("dynamic", 8), ("int4", 4)])
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_inspect_counts_the_same_after_quantizing(tmp_path, scheme, bits, suffix):
    weights = {"w": random(WIDTH, 64), "b": random(64)}
    model = models.build("(float[1,256] x) => (y) { p = MatMul(x, w) y = Add(p, b) }", weights, 21)
    path, _folder = targets.write(model, f"model.{suffix}", "--quantize", scheme)
    count, size = counted(path, tmp_path)
    assert count == WIDTH * 64 + 64
    assert WIDTH * 64 * bits / 8 < size < WIDTH * 64 * (bits + 2) / 8
