"""--state: streaming models on the real runtimes, against ONNX Runtime fed by hand."""

import re

import numpy as np
import onnxruntime
import pytest

from kerf import verify
from kerf.errors import InvalidModelError
from kerf.verification import runtimes
from kerf.verification.runtimes.compiled_model import CompiledModel
from kerf.verification.runtimes.litert import TYPES, LiteRT
from support import kerf, models, oracle
from support.models import build, random


def lstm(batch=1):
    text = f"""(float[1,{batch},8] h, float[1,{batch},6] x, float[1,{batch},8] c) => (hn, y, cn) {{
        all, hn, cn = LSTM<hidden_size=8>(x, w, r, , , h, c)
        y = MatMul(hn, v)
    }}"""
    weights = {"w": random(1, 32, 6) / 2, "r": random(1, 32, 8) / 2, "v": random(8, 5)}
    return build(text, weights), {"h": "hn", "c": "cn"}


def gru():
    text = """(float[3,1,6] x, float[1,1,8] h) => (y, hn) {
        y, hn = GRU<hidden_size=8, linear_before_reset=1>(x, w, r, , , h)
    }"""
    return build(text, {"w": random(1, 24, 6) / 2, "r": random(1, 24, 8) / 2}), {"h": "hn"}


def causal_convolution():
    text = """(float[1,4,2] x, float[1,4,4] ring) => (y, next) {
        all = Concat<axis=2>(ring, x)
        next = Slice(all, two, six, two)
        y = Conv<dilations=[2]>(all, w)
    }"""
    return build(text, {"w": random(5, 4, 3), "two": [2], "six": [6]}), {"ring": "next"}


def delay_line():
    """States that only take an input, or each other's values, and one that is also shown."""
    text = """(float[3] x, float[3] a, float[3] b, int32[1] n) => (y, shown, a2, b2, n2) {
        a2 = Identity(x)
        b2 = Identity(a)
        one = Constant<value=int32[1] {1}>()
        n2 = Add(n, one)
        count = Cast<to=1>(n2)
        y = Mul(b, count)
        shown = Identity(n2)
    }"""
    return build(text), {"a": "a2", "b": "b2", "n": "n2"}


def flag():
    """One state tells whether a frame has come yet, and nothing that is shown reads two others."""
    text = """(float[3] x, float[1] begun, float[3] a, float[3] b) => (y, yes, a2, b2) {
        y = Add(x, begun)
        yes = Constant<value=float[1] {1}>()
        a2 = Neg(x)
        b2 = Sin(a)
    }"""
    return build(text), {"begun": "yes", "a": "a2", "b": "b2"}


def other_types():
    text = """(float[3] x, bool odd, int64 n, float16[3] h, uint8[3] u) => (y, odd2, n2, h2, u2) {
        odd2 = Not(odd)
        one = Constant<value=int64 {1}>()
        n2 = Add(n, one)
        whole = Round(x)
        h2 = Cast<to=10>(whole)
        size = Abs(x)
        u2 = Cast<to=2>(size)
        count = Cast<to=1>(n)
        last = Cast<to=1>(h)
        bytes = Cast<to=1>(u)
        either = Where(odd, last, bytes)
        y = Add(either, count)
    }"""
    return build(text), {"odd": "odd2", "n": "n2", "h": "h2", "u": "u2"}


def growing():
    text = """(float[N,P,4] past, float[N,T,4] x) => (y, present) {
        present = Concat<axis=1>(past, x)
        y = ReduceSum(present, one)
    }"""
    return build(text, {"one": [1]}), {"past": "present"}


STREAMS = [lstm, gru, causal_convolution, delay_line, flag, other_types]


def flags(states):
    pairs = [f"--state={name}={output}" for name, output in states.items()]
    return pairs + ["--range=n=0..1000"] * ("n" in states)  # a count, which must fit 32 bits


def by_hand(model, states, frames, **sizes):
    """For each frame, the outputs that are no states."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    held = {k: np.zeros_like(v) for k, v in models.random_feeds(model, **sizes).items()}
    for x in frames:
        results = dict(zip(names, session.run(None, held | {"x": x}), strict=True))
        held |= {name: results.pop(output) for name, output in states.items()}
        yield list(results.values())


def frames_for(model, count=40, **sizes):
    return [models.random_feeds(model, seed, **sizes)["x"] for seed in range(count)]


def converted(model, path, *options):
    kerf.output(
        "convert", kerf.on_disk(model, path.parent), "-o", path, "--verify-passes", *options
    )
    return path


def assert_streams(runtime, model, states, frames=None, **sizes):
    frames = frames or frames_for(model, **sizes)
    for x, expected in zip(frames, by_hand(model, states, frames, **sizes), strict=True):
        for found, wanted in zip(runtime.run([x]), expected, strict=True):
            oracle.assert_close(found, wanted)


@pytest.mark.parametrize("stream", STREAMS)
def test_litert_holds_the_state(stream):
    model, states = stream()
    content = kerf.convert(model, *flags(states), "--check")
    for runtime in LiteRT(content), LiteRT(content, xnnpack=False), CompiledModel(content):
        assert_streams(runtime, model, states)


@pytest.mark.parametrize("stream", STREAMS)
def test_micro_holds_and_resets_the_state(stream, tmp_path):
    model, states = stream()
    micro = runtimes.load(converted(model, tmp_path / "model.h", *flags(states)), None)
    assert_streams(micro, model, states)
    micro._interpreter.reset()
    assert_streams(micro, model, states)


@pytest.mark.parametrize("stream", STREAMS)
def test_openvino_holds_and_resets_the_state(stream, tmp_path):
    model, states = stream()
    runtime = runtimes.load(converted(model, tmp_path / "model.xml", *flags(states)), None)
    assert {state.name for state in runtime.request.query_state()} <= set(states)
    assert_streams(runtime, model, states)
    runtime.request.reset_state()
    assert_streams(runtime, model, states)


@pytest.mark.parametrize(
    ("model", "states", "sizes"), [(*lstm("N"), {}), (*growing(), {"P": 0, "T": 2})]
)
def test_openvino_takes_a_states_first_sizes_from_the_inputs(model, states, sizes, tmp_path):
    path = converted(model, tmp_path / "model.xml", *flags(states), "--check")
    runtime = runtimes.load(path, None)
    for batch in 3, 1:
        assert_streams(runtime, model, states, N=batch, **sizes)
        runtime.request.reset_state()


@pytest.mark.parametrize(
    ("stream", "sizes", "rule", "fault"),
    [
        (delay_line, {}, "copy-input-to-state", AssertionError),
        (flag, {}, "hide-constant-state", AssertionError),
        (growing, {"P": 0}, "keep-state-from-concat", InvalidModelError),
    ],
)
def test_openvino_still_needs_the_workaround(stream, sizes, rule, fault, tmp_path):
    model, states = stream()
    path = converted(model, tmp_path / "model.xml", *flags(states), f"--skip-rule={rule}")
    with pytest.raises(fault):
        assert_streams(runtimes.load(path, None), model, states, **sizes)


@pytest.mark.parametrize(
    ("model", "states", "name"), [(*lstm("N"), "model.xml"), (*gru(), "model.tflite")], ids=["", ""]
)
def test_verify_follows_a_stream(model, states, name, tmp_path):
    path = converted(model, tmp_path / name, *flags(states))
    found = verify(model, path, state=states)
    assert found, found
    assert "a stream of 32 frames" in found.further_runs


def test_verify_sees_a_state_that_is_a_frame_early(tmp_path):
    model, states = delay_line()
    path = converted(model, tmp_path / "a.xml", *flags(states), "--skip-rule=copy-input-to-state")
    assert verify(model, path, state=states).failed_run == "a stream of 32 frames"


def average():
    """It moves by a 500th of the way on each frame, which is less than half a step of 8 bits."""
    text = """(float[1,16] x, float[1,16] mean) => (y, next) {
        features = MatMul(x, w)
        kept = Mul(mean, most)
        added = Mul(features, rest)
        next = Add(kept, added)
        y = MatMul(next, v)
    }"""
    weights = {"w": random(16, 16), "v": random(16, 8), "most": 0.998, "rest": 0.002}
    return build(text, weights), {"mean": "next"}


def quantized(model, states, tmp_path, *options, offset=0, name="model.tflite"):
    """The runtime, and its signal-to-noise ratio on other frames than it was calibrated on."""
    frames = [x + offset for x in frames_for(model, 800, N=1)]
    np.save(tmp_path / "frames.npy", np.concatenate(frames[:400]))
    options = [*flags(states), "--quantize=int8", f"--calibration={tmp_path}/frames.npy", *options]
    runtime = runtimes.load(converted(model, tmp_path / name, *options), None)
    (port,), (result,) = runtime.inputs, runtime.outputs
    coded = (port.encoding.encode(x, port.dtype) if port.encoding else x for x in frames[400:])
    found = np.array([runtime.run([x])[0] for x in coded])
    found = result.encoding.decode(found) if result.encoding else found
    wanted = np.array([y for (y,) in by_hand(model, states, frames[400:], N=1)])
    return runtime, 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))


@pytest.mark.parametrize("options", ["", "--io-type=int8 --check"])
def test_a_slow_state_stays_float(options, tmp_path):
    assert quantized(*average(), tmp_path, *options.split(), offset=1)[1] > 25


def test_the_floor_holds_along_the_stream(tmp_path):
    """Frame by frame from the float model's states, 8 bits would seem enough."""
    assert quantized(*average(), tmp_path, "--integer-only", offset=1)[1] > 20
    assert quantized(*average(), tmp_path, "--integer-only", "--min-snr=0", offset=1)[1] < 3


@pytest.mark.parametrize("stream", [lstm, causal_convolution])
@pytest.mark.parametrize("name", ["model.tflite", "model.h"])
def test_an_integer_model_holds_codes(stream, name, tmp_path):
    options = ["--integer-only", "--io-type=int8", "--check"]
    runtime, ratio = quantized(*stream(), tmp_path, *options, offset=0.5, name=name)
    assert ratio > 20
    assert "float32" not in {TYPES[tensor.Type()] for tensor in runtime.tensors}


def test_openvino_calibrates_a_state_of_a_dynamic_size(tmp_path):
    assert quantized(*lstm("N"), tmp_path, name="model.xml")[1] > 20


def test_openvino_still_holds_no_int16(tmp_path):
    model = build(
        "(float[N] x, int16[N] s) => (y, next) { next = Cast<to=5>(x) y = Cast<to=1>(s) }"
    )
    states, path = {"s": "next"}, tmp_path / "model.xml"
    frames = [np.float32([n, -n]) for n in range(4)]
    assert_streams(
        runtimes.load(converted(model, path, "--state=s=next", "--check"), None),
        model,
        states,
        frames,
        N=2,
    )
    with pytest.raises(InvalidModelError):
        runtimes.load(converted(model, path, "--state=s=next", "--skip-rule=retype-states"), None)


def test_options_without_a_name_pass_the_state_by():
    model, states = causal_convolution()
    runtime = LiteRT(kerf.convert(model, *flags(states), "--channels-last", "--mean=3"))
    frames = frames_for(model)
    for x, (y,) in zip(frames, by_hand(model, states, frames), strict=True):
        oracle.assert_close(runtime.run([x.swapaxes(1, 2) + 3])[0].swapaxes(1, 2), y)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (gru()[0], "--state=h=hn --to=onnx", "writes no state for ONNX"),
        (gru()[0], "--state=h=hn --profile=gpu", "writes no state for"),
        (gru()[0], "--state=h=hn --litert-version=2.5", "writes no state for"),
        (gru()[0], "--state=hn=h", 'no input is named "hn"'),
        (gru()[0], "--state=h=y", r"the input is float32\[1,1,8\], but"),
        (gru()[0], "--state=h=hn --state=x=hn", 'names the output "hn" twice'),
        (gru()[0], "--state=h=hn --output=hn", "would give nothing"),
        (gru()[0], "--state=h=hn --mean=h=1", "no layout or preprocessing"),
        (growing()[0], "--state=past=present", "needs a fixed size"),
        (growing()[0], "--state=past=present --dim=P=1..", "nothing tells its first size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, options, message, tmp_path):
    result = kerf.run("inspect", kerf.on_disk(model, tmp_path), *options.split())
    assert result.returncode
    assert re.search(message, result.stderr + result.stdout)
