"""kerf.convert, which must write the bytes that the command does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import kerf
from kerf._library import library
from kerf.conversion import run_job
from support import kerf as command
from support.installs import BUILD, DIGITS, assert_is_digits, call
from support.models import build, random

IMAGE = build(
    "(float[N,3,H,W] x) => (y) { c = Conv(x, w) r = Relu(c) y = Neg(r) }", {"w": random(4, 3, 1, 1)}
)
PAIR = build("(float[N,3] a, float[N,3] b) => (y) { y = Mul(a, b) }")
A, B = random(12, 3), random(12, 3) * 5 + 1


@pytest.fixture
def convert(tmp_path):
    def converted(model, **options):
        kerf.convert(model, tmp_path / "out.tflite", **options)
        return (tmp_path / "out.tflite").read_bytes()

    return converted


@pytest.mark.parametrize(
    "model",
    [DIGITS, str(DIGITS), DIGITS.read_bytes(), memoryview(DIGITS.read_bytes()), onnx.load(DIGITS)],
    ids=lambda model: type(model).__name__,
)
def test_each_form_of_model(tmp_path, model):
    report = kerf.convert(model, tmp_path / "digits.tflite")
    assert "output  probabilities  float32[batch,10]\n" in report
    assert_is_digits(tmp_path / "digits.tflite")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"shape": {"x": (1, 3, None, "4..8")}}, "--shape x=1,3,?,4..8"),
        ({"shape": "x=2,3,4,4"}, "--shape x=2,3,4,4"),
        ({"dim": {"H": 4, "W": np.int64(6)}, "batch": 1}, "--dim H=4 --dim W=6 --batch 1"),
        ({"channels_last": True}, "--channels-last"),
        ({"channels_last": ["y"]}, "--channels-last=y"),
        ({"channels_last": False, "quantize": None, "calibration": False, "input": []}, ""),
        ({"output": ["c", "r"]}, "--output c --output r"),
        ({"mean": [1, 2.5, 3], "scale": 2}, "--mean 1,2.5,3 --scale 2"),
        ({"mean": {"x": np.float32([1, 2, 3])}}, "--mean x=1,2,3"),
        ({"input_type": np.uint8}, "--input-type uint8"),
        ({"input_type": {"x": np.dtype("uint8")}}, "--input-type uint8"),
        ({"freeze": {"w": np.ones((4, 3, 1, 1))}}, "--freeze w=" + "[[[1]],[[1]],[[1]]]," * 4),
    ],
)
def test_options_in_their_python_forms(convert, options, flags):
    assert convert(IMAGE, **options) == command.convert(IMAGE, *flags.split())


@pytest.mark.parametrize(
    "form",
    [lambda x: x, list, iter, lambda x: {"image": x}, lambda x: ({"image": s} for s in x)],
    ids=["array", "list", "iterator", "dict", "dicts"],
)
def test_calibration_data_for_one_input(convert, tmp_path, form):
    images = np.abs(random(12, 1, 8, 8))
    np.save(tmp_path / "x.npy", images)
    expected = command.convert(DIGITS, "--quantize=int8", "--calibration", tmp_path / "x.npy")
    assert convert(DIGITS, quantize="int8", calibration=form(images)) == expected


def test_calibration_data_for_two_inputs(convert, tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)
    flags = [f"--calibration={name}={tmp_path / name}.npy" for name in "ab"]
    expected = command.convert(PAIR, "--quantize=int8", *flags)
    for data in (
        {"b": B, "a": A},
        {"a": tmp_path / "a.npy", "b": iter(B)},
        [{"a": a, "b": b} for a, b in zip(A, B, strict=True)],
    ):
        assert convert(PAIR, quantize="int8", calibration=data) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "no samples"),
        (3, "not int"),
        ([{"a": A[0], "b": B[0]}, {"a": A[1]}], "sample 1 must name the same inputs"),
        ({"a": np.array(["one"]), "b": B}, "must be numbers"),
        ({"a": A, "c": B}, "the inputs are: a, b"),
        ({"a": A, "b": None}, "not NoneType"),
    ],
)
def test_bad_calibration_data(convert, data, cause):
    with pytest.raises(kerf.UsageError, match=cause):
        convert(PAIR, quantize="int8", calibration=data)


UNKNOWN = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 18, "own": 1]> g (float x) => (float y) { y = own.Op(x) }'
)


@pytest.mark.parametrize(
    ("model", "options", "error", "builtin", "cause"),
    [
        ("absent.onnx", {}, kerf.FileError, OSError, "absent.onnx"),
        (b"\xff\xff", {}, kerf.InvalidModelError, ValueError, "ONNX"),
        (UNKNOWN, {}, kerf.UnsupportedError, NotImplementedError, "does not know this operator"),
        (PAIR, {"quantise": "int8"}, kerf.UsageError, ValueError, "no option --quantise"),
        (PAIR, {"quantize": True}, kerf.UsageError, ValueError, "needs a value"),
        (f"{DIGITS}\0.bak", {}, kerf.UsageError, ValueError, "null character"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_errors_are_ordinary_exceptions(tmp_path, model, options, error, builtin, cause):
    with pytest.raises(error, match=cause) as caught:
        kerf.convert(model, tmp_path / "out.tflite", **options)
    assert isinstance(caught.value, kerf.Error)
    assert isinstance(caught.value, builtin)
    assert not list(tmp_path.iterdir())


def test_another_kind_of_model_is_a_type_error(convert):
    with pytest.raises(TypeError, match="not int"):
        convert(3)


def test_notices_are_warnings_at_the_callers_line(convert):
    with pytest.warns(kerf.Notice, match="leaves 2 of the 12 samples") as warnings:
        convert(PAIR, dim={"N": 5}, quantize="int8", calibration={"a": A, "b": B})
    assert {warning.filename for warning in warnings} == {__file__}


def test_other_threads_run_during_a_conversion(tmp_path):
    np.save(tmp_path / "x.npy", random(2000, 1, 8, 8))
    started, returned = threading.Event(), threading.Event()

    def start(pointer):
        started.set()
        status = library.kr_convert(pointer, bytes(DIGITS), bytes(tmp_path / "a.tflite"))
        returned.set()
        return status

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that the GIL changes hands only where it is released
    try:
        with ThreadPoolExecutor() as pool:
            result = pool.submit(
                run_job, start, {"quantize": "int8", "calibration": tmp_path / "x.npy"}
            )
            started.wait()
            overlapped = not returned.is_set()
    finally:
        sys.setswitchinterval(interval)
    assert "wrote" in result.result()
    assert overlapped


def test_a_decimal_comma_in_the_hosts_locale_changes_nothing(tmp_path):
    call("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de")
    path = command.on_disk(
        build("(float[1,3,5,5] x) => (y) { y = Clip(x, a) }", {"a": 0.25}), tmp_path
    )
    script = f"""if True:
        import kerf, locale
        locale.setlocale(locale.LC_ALL, "de")
        kerf.convert("{path}", "german.xml", layout="nchw", mean=[1, 2, 3], scale=0.5)
        assert locale.str(0.5) == "0,5"
    """
    call(sys.executable, "-c", script, cwd=tmp_path, LOCPATH=tmp_path, PYTHONPATH=BUILD / "python")
    flags = ["--layout=nchw", "--mean=1,2,3", "--scale=0.5"]
    command.output("convert", path, "-o", tmp_path / "plain.xml", *flags)
    for suffix in ("xml", "bin"):
        german, plain = (tmp_path / f"{name}.{suffix}" for name in ("german", "plain"))
        assert german.read_bytes() == plain.read_bytes()
