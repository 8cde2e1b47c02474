"""The floor of accuracy: met by sparing layers, or else refused."""

import re

import numpy as np
import pytest

from random_graphs import networks
from support import kerf, models, oracle, quantized, targets
from support.calibrated import (
    INT8,
    SOUND,
    chain,
    chain_with_a_cancelling_layer,
    detector,
    draw,
    quantize,
    weights,
)
from support.quantized import NO_FLOOR

FLOOR = 20
CHANCE = 1  # by which other inputs may fall short of what the samples showed


def fresh(model):
    return draw(model, first=100)


def ruined():
    return chain_with_a_cancelling_layer(offset=200)


# ---- Meeting it ----


def test_without_the_floor_that_model_is_ruined():
    assert quantize(ruined(), *INT8, *NO_FLOOR).ratios[0] < FLOOR - 6


@pytest.mark.parametrize("flags", [(), ("--integer-only",), ("--io-type", "int8")])
def test_it_holds_by_default(flags):
    result = quantize(ruined(), *INT8, *flags, inputs=fresh(ruined()))
    assert result.ratios[0] > FLOOR - CHANCE
    assert result.printed == pytest.approx(result.ratios[0], abs=2)
    assert result.lines("spared")[0].startswith("spared  2 of 5 layers, to reach 20 dB: ")
    assert [kind == "int8" for kind in result.dtypes("FULLY_CONNECTED")] == [1, 0, 0, 1, 1]


@pytest.mark.parametrize("target", [*quantized.QUANTIZING_TARGETS, "micro"])
def test_it_holds_on_each_target(target, tmp_path):
    model = ruined()
    file = targets.load(target).convert(
        model, *INT8, *quantized.calibration_flags(draw(model), tmp_path)
    )
    expected = [oracle.run(model, feeds) for feeds in fresh(model)]
    for runner, actual in quantized.run_everywhere(target, file, fresh(model)).items():
        assert quantized.snrs(actual, expected)[0] > FLOOR - CHANCE, runner


def test_integer_only_spares_in_16_bits():
    result = quantize(ruined(), *INT8, "--integer-only")
    assert result.dtypes("FULLY_CONNECTED") == ["int8", "int16", "int16", "int8", "int8"]


@pytest.mark.parametrize(
    ("scheme", "floor"),
    [("int8", 40), ("int8", 60), ("int16x8", 60), ("dynamic", 45), ("int4", 25)],
)
def test_a_higher_one_is_met(scheme, floor):
    model = chain(6)
    assert quantize(model, "--quantize", scheme).ratios[0] < floor - 2
    result = quantize(model, "--quantize", scheme, "--min-snr", floor, inputs=fresh(model))
    assert result.ratios[0] > floor - CHANCE


def test_one_that_is_met_changes_nothing():
    files = [quantize(chain(3), *INT8, *flags).file for flags in ((), NO_FLOOR, ("--min-snr=10",))]
    assert len({file.content for file in files}) == 1


def test_of_two_equal_harms_the_cheaper_layers_are_spared():
    """The branches are equally noisy, and one has 16 times the other's multiplications."""

    def branch(name, width):
        centred = weights(64, width, seed=2)
        constants = {
            f"{name}1": weights(width, 64),
            f"{name}2": centred - centred.mean(1, keepdims=True),
            f"{name}3": np.full(width, 70, np.float32),
        }
        text = f"""{name}a = Gemm<transB=1>(x, {name}1, {name}3) {name}r = Relu({name}a)
            {name}b = Gemm<transB=1>({name}r, {name}2) {name}c = Tanh({name}b)"""
        return text, constants

    (small, few), (large, many) = branch("s", 64), branch("l", 1024)
    text = f"(float[256,64] x) => (y) {{ {large} {small} y = Concat<axis=1>(lc, sc) }}"
    model = models.build(text, few | many)
    floor = quantize(model, *INT8, *NO_FLOOR).ratios[0] + 1.5
    result = quantize(model, *INT8, "--min-snr", f"{floor:.1f}")
    layers = [op for op in result.file.operators if op.name == "FULLY_CONNECTED"]
    kinds = {(max(op.inputs[1].shape), op.inputs[0].dtype.name) for op in layers}
    assert kinds == {(1024, "int8"), (64, "float32")}
    assert result.ratios[0] > floor - CHANCE


def test_it_holds_inside_a_loop():
    text = """(float[32,64] x) => (y) { y = Loop(n, "", x) <
        body = b (int64 i, bool c, float[32,64] h) => (bool d, float[32,64] g) {
            d = Identity(c) a = Gemm<transB=1>(h, w1, b1) r = Relu(a)
            z = Gemm<transB=1>(r, w2) g = Tanh(z) }> }"""
    centred = weights(64, 64, seed=2)
    constants = {"n": 3, "w1": weights(64, 64) / 2, "b1": np.full(64, 200, np.float32)}
    model = models.build(text, constants | {"w2": centred - centred.mean(1, keepdims=True)})
    assert quantize(model, *INT8, *NO_FLOOR).ratios[0] < FLOOR - 6
    assert quantize(model, inputs=fresh(model)).ratios[0] > FLOOR - CHANCE


# ---- What it is measured on ----


def test_the_printed_ratio_is_not_flattered_by_few_samples():
    """From so few rows, weights can be rounded to suit them alone."""
    model = models.build("(float[4,256] x) => (y) { y = MatMul(x, w) }", {"w": weights(256, 256)})
    result = quantize(model, "--quantize", "int4", samples=draw(model, 8), inputs=fresh(model))
    assert result.printed == pytest.approx(result.ratios[0], abs=0.5)
    assert "measured on 2 of 8 samples, held out" in result.report


def test_each_output_has_it():
    text = """(float[32,64] x) => (loud, quiet) { loud = MatMul(x, great)
        a = Gemm<transB=1>(x, w1, b1) r = Relu(a) quiet = Gemm<transB=1>(r, w2) }"""
    centred = weights(64, 64, seed=2) / 100
    constants = {"great": weights(64, 64) * 100, "w1": weights(64, 64, seed=1)}
    constants |= {
        "b1": np.full(64, 200, np.float32),
        "w2": centred - centred.mean(1, keepdims=True),
    }
    model = models.build(text, constants)
    assert min(quantize(model, inputs=fresh(model)).ratios) > FLOOR - CHANCE


def test_each_result_of_a_regression_has_it():
    sizes = np.float32([1000, 1, 30, 0.01])
    text = "(float[64,64] x) => (y) { a = MatMul(x, w1) r = Relu(a) y = MatMul(r, w2) }"
    model = models.build(text, {"w1": weights(64, 64), "w2": weights(4, 64).T * sizes})
    result = quantize(model, inputs=fresh(model))
    assert min(result.ratio_of(np.s_[:, i]) for i in range(4)) > FLOOR - CHANCE


@pytest.mark.parametrize("tail", ["y = ArgMax<axis=1>(z4)", "v, y = TopK(z4, k)"])
def test_what_decides_an_index_has_it(tail):
    model = chain_with_a_cancelling_layer(offset=200, tail=tail, k=[1])
    plain, result = (
        quantize(model, *INT8, *flags, inputs=fresh(model)) for flags in (NO_FLOOR, ())
    )
    assert np.mean(np.equal(plain.got, plain.wanted)) < 0.75
    assert np.mean(np.equal(result.got, result.wanted)) > 0.85
    assert re.search(r'dB in what \w+ "\w+" decides by', result.report)


# ---- Refusing ----


def attempt(model, folder, *flags):
    command = ["convert", kerf.on_disk(model, folder), "-o", folder / "y.tflite", *INT8]
    np.save(folder / "x.npy", np.stack([x for feeds in draw(model) for x in feeds.values()]))
    return kerf.run(*command, "--calibration", folder / "x.npy", *flags)


def test_a_refusal_writes_nothing_and_names_the_flag_that_accepts(tmp_path):
    (tmp_path / "y.tflite").write_text("older")
    refused = attempt(chain(2), tmp_path, "--io-type", "int8", "--min-snr", "80")
    assert (refused.returncode, (tmp_path / "y.tflite").read_text()) == (1, "older")
    pattern = r'80 dB is out of reach.*"z1".* ratio of (\S+) dB\n.*--min-snr (\d+) accepts that'
    reached, accepted = re.search(pattern, refused.stderr).groups()
    assert SOUND < int(accepted) <= float(reached)
    assert attempt(chain(2), tmp_path, "--io-type", "int8", "--min-snr", accepted).returncode == 0


@pytest.mark.parametrize("seed", [0, 3, 69, 116])
def test_the_named_flag_accepts_though_wider_ranges_would_miss_it(seed):
    network = networks.generate(seed)
    model = network.model(network.steps, network.outputs)
    samples = [{"x": x} for x in network.values["x"]]
    flags = [*INT8, "--integer-only", "--io-type=int8", "--min-snr"]
    with pytest.raises(kerf.Refused, match="out of reach") as refusal:
        quantized.convert(model, [*flags, "30"], samples)
    named = re.search(r"--min-snr (\d+) accepts", str(refusal.value))[1]
    assert min(quantized.convert(model, [*flags, named], samples)[1].values()) >= int(named)


def test_integer_only_is_refused_where_16_bits_are_too_few(tmp_path):
    refused = attempt(chain_with_a_cancelling_layer(offset=30_000), tmp_path, "--integer-only")
    assert (refused.returncode, (tmp_path / "y.tflite").exists()) == (1, False)
    assert "20 dB is out of reach" in refused.stderr
    assert "leave out --integer-only" in refused.stderr


def test_an_8_bit_output_that_loses_its_scores_beside_its_boxes_is_refused(tmp_path):
    refused = attempt(detector(), tmp_path, "--io-type", "int8")
    assert refused.returncode == 1
    assert 'the part of "y" that reaches 0.9' in refused.stderr
    assert "--io-type int16" in refused.stderr


# ---- The costly lines ----


def test_the_costliest_layers_are_named_with_what_each_costs():
    model = ruined()
    lines = quantize(model).lines("costly")
    assert {line.split('"')[1] for line in lines[:2]} == {"L1", "L2"}
    assert [line.endswith("it is spared") for line in lines] == [True, True, False]
    for line in lines:
        name, said = re.search(r'"(\w+)": (\S+) dB', line).groups()
        others = [f"--keep-float=L{i}" for i in range(5) if name != f"L{i}"]
        alone = quantize(model, *INT8, *NO_FLOOR, *others)
        assert float(said) == pytest.approx(alone.ratios[0], abs=2)


# ---- On the runtime ----


def ratios_around_a_float_layer(op, target, *flags):
    """Its great weights meet only zeros, and would leave the others no codes."""
    window = (1, 1) if op == "Conv" else ()
    first, middle, last = (weights(32, 32, *window, seed=seed) for seed in range(3))
    first[0], middle[:, 0] = 0, 100
    text = f"""(float{[64, 32, *window]} x) => (y) {{
        a = {op}(x, w1) r = Relu(a) [middle] b = {op}(r, w2) s = Relu(b) y = {op}(s, w3) }}"""
    model = models.build(text, {"w1": first, "w2": middle, "w3": last})
    file = quantized.convert_for(target, model, [*INT8, "--keep-float=middle", *flags], draw(model))
    expected = [oracle.run(model, feeds) for feeds in fresh(model)]
    runs = quantized.run_everywhere(target, file, fresh(model))
    return {runner: quantized.snrs(actual, expected)[0] for runner, actual in runs.items()}


@pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
@pytest.mark.parametrize("op", ["Conv", "Gemm<transB=1>"])
def test_a_float_layer_between_integer_ones_keeps_its_weights(op, target):
    assert min(ratios_around_a_float_layer(op, target).values()) > SOUND


def test_onnx_runtime_still_rounds_such_a_layer():
    """When this fails, the workaround can go."""
    ratios = ratios_around_a_float_layer("Conv", "onnx", "--skip-rule=keep-float-weights")
    assert ratios["optimized"] < SOUND < ratios["as written"]
