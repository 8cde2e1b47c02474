"""--litert-version writes what that release runs, whatever its operators' versions promise."""

import functools
import re

import numpy as np
import pytest

from support import integer_cases, kerf, litert, models, old_runtimes, oracle, quantized, tflite
from support.check import check
from support.old_runtimes import cases

LAYERED = dict(cases.layered())


def convert(model, flags, version):
    """The file, and feeds that it was calibrated on."""
    samples = [models.random_feeds(model, seed) for seed in range(4)]
    flags = [*flags.split(), "--litert-version", version]
    if {"int8", "int16x8"} & set(flags):
        return quantized.convert(model, [*flags, *quantized.NO_FLOOR], samples)[0], samples[0]
    return tflite.describe(kerf.convert(model, *flags)), samples[0]


# ---- The forms, and the first release that has each ----


def typed(name, dtype, operand=0):
    return lambda op: op.name == name and op.inputs[operand].dtype == dtype


def widens(op):
    return op.name == "QUANTIZE" and (op.inputs[0].dtype, op.outputs[0].dtype) == ("int8", "int16")


def is_tall_dense(op):
    return typed("FULLY_CONNECTED", "int16")(op) and len(op.outputs[0].shape) > 2


def is_deep_softmax(op):
    return typed("SOFTMAX", "int16")(op) and len(op.outputs[0].shape) > 4


def pads_between_strides(op):
    return op.name == "CONV_2D" and op.options.strideH > 1 and op.options.padding == 0


INT16 = "--quantize int16x8"
LATE_FORMS = [
    ("embedding", "--quantize fp16", typed("GATHER", "float16"), "1.4", "2.20"),
    ("TILE", INT16, typed("TILE", "int16"), "2.22", "2.23"),
    ("SUM", INT16, typed("SUM", "int16"), "1.4", "2.20"),
    ("dense of rank 3", INT16, is_tall_dense, "1.4", "2.20"),
    ("softmax of rank 5", f"{INT16} --integer-only", is_deep_softmax, "2.22", "2.23"),
    ("ADD", "--quantize int8 --io-type int16", widens, "2.22", "2.23"),
    ("transposed", "--quantize dynamic", typed("TRANSPOSE_CONV", "int8", 1), "2.16", "2.17"),
    ("stride past the window", "--quantize int8", pads_between_strides, "2.22", "2.23"),
    (
        "aliases",
        "",
        lambda op: op.name == "RESHAPE" and op.outputs[0].shape == (1, 64),
        "2.11",
        "2.12",
    ),
    ("TANH", INT16, typed("TANH", "int16"), "2.6", "2.7"),
]


@pytest.mark.parametrize(("name", "flags", "is_late", "before", "first"), LATE_FORMS)
def test_a_form_waits_for_its_release(name, flags, is_late, before, first):
    assert any(map(is_late, convert(LAYERED[name], flags, first)[0].operators))
    file, feeds = convert(LAYERED[name], flags, before)
    assert not any(map(is_late, file.operators))
    [snr] = quantized.snrs([litert.run_on_reals(file, feeds)], [oracle.run(LAYERED[name], feeds)])
    assert snr > integer_cases.least_snr(7)


@pytest.mark.parametrize(("version", "is_kept"), [("2.22", False), ("2.23", True)])
def test_a_broadcast_that_may_be_empty_waits_for_its_release(version, is_kept):
    model = models.build("(float[1,3] x, float[N,3] z) => (y) { s = Shape(z) y = Expand(x, s) }")
    assert ("BROADCAST_TO" in check(model, flags=["--litert-version", version]).ops) == is_kept


def test_plain_int16_is_tiled_in_another_type():
    model = models.build("(int16[2,3] x) => (y) { y = Tile(x, repeats) }", {"repeats": [2, 2]})
    file = check(model, flags=["--litert-version", "2.14"])
    assert not any(map(typed("TILE", "int16"), file.operators))


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("GELU", INT16, "it has no integer kernel"),
        ("ADD", "--quantize int8 --io-type int16", "only by way of floats"),
    ],
)
def test_a_late_integer_kernel_is_refused_if_there_may_be_no_floats(name, flags, cause):
    convert(LAYERED[name], f"{flags} --integer-only", "2.23")
    with pytest.raises(kerf.Refused, match=cause):
        convert(LAYERED[name], f"{flags} --integer-only", "2.14")


def safe_attention():
    """As PyTorch exports it, with feeds that mask a whole row."""
    text = """(float[4,8] x, bool[4,4] keep) => (y) {
        q = MatMul(x, w) k = Transpose(q) s = MatMul(q, k) mask = Where(keep, zero, never)
        m = Add(s, mask) p = Softmax(m) is_nan = IsNaN(p) y = Where(is_nan, zero, p) }"""
    model = models.build(text, {"w": models.random(8, 8) / 4, "zero": 0.0, "never": -np.inf})
    return model, {"x": models.random(4, 8), "keep": np.tri(4, k=-1, dtype=bool)}


def test_a_test_for_nan_needs_2_13_unless_it_guards_attention():
    check(*safe_attention(), ["--litert-version", "2.12"])
    model = models.build("(float[4] x) => (y) { q = Div(x, x) y = IsNaN(q) }")
    kerf.convert(model, "--litert-version", "2.13")
    with pytest.raises(kerf.Refused, match=r"raise --litert-version to 2\.13"):
        kerf.convert(model, "--litert-version", "2.12")


# ---- On the releases themselves ----

# The least ratio of signal to noise between two runtimes. Each rounds in its own way.
SCHEMES = {"": 80, "--quantize fp16": 80, "--quantize dynamic": 24, "--quantize int4": 24}
SCHEMES |= {f"--quantize int8 {more}": 24 for more in ("", "--integer-only", "--per-tensor")}
SCHEMES |= {f"{INT16} {more}": 50 for more in ("", "--integer-only", "--per-tensor")}
SCHEMES |= {"--quantize int8 --io-type int16": 24, f"{INT16} --io-type uint8": 24}

needs_old_runtimes = pytest.mark.skipif(
    not old_runtimes.FOLDER.exists(), reason="run `make old-runtimes` first"
)


@pytest.fixture(params=old_runtimes.NAMES, scope="module")
def runtime(request):
    runtime = old_runtimes.OldRuntime(request.param)
    yield runtime
    runtime.close()


def faults(runtime, file, feeds, least_db):
    """Where the runtime fails, or differs from today's builtin kernels."""
    expected = litert.run_on_reals(file, feeds, "builtin")
    for kernels in litert.KERNELS:
        try:
            actual = litert.run_on_reals(file, feeds, kernels, runtime.run)
        except old_runtimes.Failure as failure:
            yield f"{kernels}: {failure}"
            continue
        if [y.shape for y in actual] != [y.shape for y in expected]:
            yield f"{kernels}: the shapes differ"
        elif (snr := min(quantized.snrs([actual], [expected]))) < least_db:
            yield f"{kernels}: {snr:.1f} dB"


def assert_all_run(runtime, conversions, least_db, least_share):
    found, converted = [], 0
    for name, conversion in conversions.items():
        try:
            file, feeds = conversion()
        except kerf.Refused as refusal:
            found += [f"{name}: {refusal}"] if "bug in kerf" in str(refusal) else []
            continue
        converted += 1
        found += [f"{name} on {fault}" for fault in faults(runtime, file, feeds, least_db)]
    assert not found, "\n".join(found)
    assert converted >= least_share * len(conversions)


@pytest.mark.slow
@needs_old_runtimes
def test_each_operator_in_each_type(runtime):
    def conversion(model, feeds):
        return tflite.describe(kerf.convert(model, "--litert-version", runtime.version)), feeds

    conversions = {name: functools.partial(conversion, *case) for name, *case in cases.plain()}
    assert_all_run(runtime, conversions, 60, 0.75)


@pytest.mark.slow
@needs_old_runtimes
@pytest.mark.parametrize("flags", SCHEMES, ids=lambda flags: re.sub("--|quantize ", "", flags))
def test_each_layer_in_each_scheme(runtime, flags):
    conversions = {
        name: functools.partial(convert, model, flags, runtime.version)
        for name, model in LAYERED.items()
    }
    assert_all_run(runtime, conversions, SCHEMES[flags], 0.6)


@pytest.mark.slow
@needs_old_runtimes
@pytest.mark.parametrize(
    ("rule", "name", "flags"),
    [
        ("flatten-16-bit-dense", "dense of rank 3", INT16),
        ("widen-codes-as-floats", "ADD", "--quantize int8 --io-type int16"),
    ],
)
def test_a_workaround_is_needed(rule, name, flags):
    runtime = old_runtimes.OldRuntime("tflite-runtime==2.14.0")
    assert list(faults(runtime, *convert(LAYERED[name], f"{flags} --skip-rule {rule}", "2.14"), 24))
    runtime.close()


@pytest.mark.slow
@needs_old_runtimes
def test_a_nan_is_lost_to_old_xnnpack():
    runtime = old_runtimes.OldRuntime("tflite-runtime==2.10.0")
    model = models.build("(float[4] x) => (y) { q = Div(x, x) y = IsNaN(q) }")
    file = tflite.describe(
        kerf.convert(model, "--litert-version=2.10", "--skip-rule=refuse-clamped-nan")
    )
    assert not runtime.run(file, {"x": np.zeros(4, np.float32)}, "xnnpack")[0].any()
    model, feeds = safe_attention()
    file = tflite.describe(kerf.convert(model, "--litert-version=2.10"))
    assert not list(faults(runtime, file, feeds, 80))
    runtime.close()
