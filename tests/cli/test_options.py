"""One table of options serves the command, Python, `kerf verify` and the manual."""

import json
import os
import re
from dataclasses import fields

import numpy as np
import pytest

import kerf
from kerf._library import library
from kerf._options import options_of
from kerf.conversion import new_job
from kerf.verification import command
from kerf.verification.settings import Settings
from support import kerf as program
from support.models import build, random

COMMANDS = ["convert", "inspect", "run", "verify", "passes"]
OPTIONS = {name: option for each in COMMANDS for name, option in options_of(each).items()}
SHARED = options_of("verify")
ANY = (0, 2**31 - 1)


def spelling(name):
    option = OPTIONS[name]
    form = "[={}]" if option.is_value_optional else " {}"
    return f"--{name}{form.format(option.value.decode()) if option.value else ''}"


def test_the_manual_has_each_option_with_its_value_and_commands():
    manual = (program.ROOT / "docs" / "command.md").read_text()
    listed = [
        (flag, commands)
        for flags, commands in re.findall(r"^\| (`--.*?) \| (.*?) \|", manual, re.M)
        for flag in re.findall(r"`(.*?)`", flags)
    ]
    wanted = [(spelling(name), option.commands.decode()) for name, option in OPTIONS.items()]
    assert sorted(listed) == sorted(wanted)


def test_the_help_has_each_option():
    lines = program.output("--help").splitlines()
    flags = [line.split("  ")[1] for line in lines if line.startswith("  --")]
    assert len(flags) == len(OPTIONS)
    assert [name for name in OPTIONS if not any(f.startswith(spelling(name)) for f in flags)] == []
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("each", ["convert", "inspect", "run", "passes"])
def test_a_command_takes_just_its_own_options(each):
    refused = {
        name
        for name in OPTIONS
        if f"{each} does not take --{name}\n" in program.run(each, f"--{name}", "1").stderr
    }
    assert refused == OPTIONS.keys() - options_of(each).keys()


def test_verify_takes_and_shows_the_shared_options():
    taken = {field.name.replace("_", "-") for field in fields(Settings)}
    assert taken & OPTIONS.keys() == SHARED.keys()
    assert taken <= set(re.findall(r"--([\w-]+)", command.HELP))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("k.npy", np.float32([2, 3]))
    for name in ("x.npy", "a=b.npy", os.fsdecode(b"\xff.npy")):
        np.save(name, np.ones((1, 3, 4, 2), np.float32))
    np.save("two.npy", np.ones(2, np.float32))
    source = build(
        "(float[N,3,H,2] x, float[2] k) => (y) { c = Conv(x, w) y = Min(c, k) }",
        {"w": random(3, 3, 1, 1)},
    )
    return program.on_disk(source, tmp_path)


FIXED = {"x": [(1, 1), (3, 3), (4, 4), (2, 2)]}
TURNED = {"x": [[*"nchw"], [*"nhwc"]]}
PIXELS = np.ones((1, 3, 4, 2))
# By option: what verify is to hold, and the ways to write that.
SPELLINGS = {
    "shape": [
        (FIXED, "x=1,3,4,2", "x=1x3x4x2", "x=[1, 3, 4, 2]", "x=(1,3,4,2,)", "x= 1 ,3,4, 2 "),
        ({"x": [ANY, (3, 3), (2, 8), ANY]}, "x=?,3,2..8,-1", "x=?x3x2..8x?"),
    ],
    "dim": [
        ({"H": (4, 4)}, "H=4", "H= 4 "),
        ({"H": (0, 8)}, "H=..8"),
        ({"H": (2, ANY[1])}, "H=2.."),
    ],
    "freeze": [
        ({"k": np.array([2, 3])}, "k=[2,3]", "k=2,3", "k=(2, 3)", "k=[2. 3.]", "k=k.npy"),
        ({"k": np.array(0.1)}, "k=0.1", "k=1e-1"),
        ({"k": np.array(1)}, "k=true", "k=True", "k=1"),
        ({"k": np.array([np.inf, -1])}, "k=[inf,-1]"),
    ],
    "mean": [({"x": np.array([1, 2.5, 3])}, "x=1,2.5,3", "x=[1, 2.5, 3]", "x=( 1  2.5 3e0 )")],
    "scale": [({"x": np.array([255])}, "x=255", "x=[255.]")],
    "layout": [
        (TURNED, "x=nchw:nhwc", "x=NCHW->NHWC", "x(nchw->nhwc)", "x=[n,c,h,w]:[n,h,w,c]\r"),
        ({"x": [["n", "c", "..."], [*"n??c"]]}, "x=nc...:n??c"),
        ({"x": [[*"nchw"]], "y": TURNED["x"]}, "x(nchw), y(nchw->nhwc)"),
    ],
    "range": [({"x": (-1.5, 2000)}, "x=-1.5..2000", "x=-1.5 .. 2e3")],
    "channels-last": [([""], None), (["x", "y"], "x,y")],
    "reverse-channels": [([""], None), (["x"], "x")],
    "input": [(["c"], "c")],
    "output": [(["c"], "c")],
    "entry": [({"only": ""}, "only")],
    "state": [],  # only a streaming model has one
    "signature": [],  # only a .tflite source has one
    "batch": [("2", "2", " 2\r"), ("batch", "?", "-1", "batch")],
    "feed": [({"x": PIXELS}, "x=x.npy", "x=a=b.npy", os.fsdecode(b"x=\xff.npy"))],
    "quantize": [("fp16", "fp16", "FP16", " fp16 ")],
    "profile": [("cpu", "cpu", " cpu\r")],
    "assume-float32": [(True, None)],
    "min-snr": [(10, "10", "10dB", "1e1 db"), (0, "0")],
}
ONLY_FOR_CONVERT = {
    "feed": ["--check"],
    "min-snr": ["--quantize=dynamic", "--calibration=x=x.npy", "--calibration=k=two.npy"],
}
MISSPELLINGS = {
    "shape": ["1,3,4,2", "x=1;3", "x=1,three", "x=8..2", "x=1 3 4 2"],
    "dim": ["H=1.5", "H=?", "4"],
    "freeze": ["k=[1,[2]]", "k=yes", "k=[1,2", "k=", "k=1e999"],
    "mean": ["x=", "x=nan", "x=1;2"],
    "scale": ["x=0"],
    "range": ["x=5", "x=5..1", "x=..5", "0..5"],
    "layout": ["x=nchw:nhwd", "x=nnhw", "x=nchw-", "x(nchw"],
    "channels-last": ["x,,y", ""],
    "reverse-channels": [","],
    "input": [""],
    "output": [""],
    "entry": ["", "=a.onnx", "a="],
    "state": ["k", "k=", "=y"],
    "signature": [""],
    "batch": ["0", "2.5"],
    "feed": ["=x.npy"],
    "quantize": ["int3"],
    "profile": ["tpu"],
    "assume-float32": [],
    "min-snr": ["-3", "loud"],
}


def test_each_shared_option_has_spellings():
    assert SPELLINGS.keys() == MISSPELLINGS.keys() == SHARED.keys()


@pytest.mark.parametrize(
    ("name", "text", "meaning"),
    [
        (name, text, meaning)
        for name, groups in SPELLINGS.items()
        for meaning, *texts in groups
        for text in texts
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_a_spelling_means_the_same_to_convert_and_verify(model, name, text, meaning):
    flag = f"--{name}" if text is None else f"--{name}={text}"
    program.output("convert", model, "-o", "out.tflite", flag, *ONLY_FOR_CONVERT.get(name, []))
    source, converted, settings = command.parse([str(model), "out.tflite", flag])
    np.testing.assert_equal(getattr(settings, name.replace("-", "_")), meaning)
    found = command.compare(source, converted, settings)
    assert found, found


@pytest.mark.parametrize(
    "flag", [f"--{name}={text}" for name, texts in MISSPELLINGS.items() for text in texts]
)
def test_a_misspelling_gets_the_same_error_from_both(model, flag):
    result = program.run("convert", model, "-o", "out.tflite", flag)
    with pytest.raises(kerf.UsageError) as raised:
        command.parse([str(model), "out.tflite", flag])
    assert (result.returncode, result.stderr) == (2, f"kerf: error: {raised.value}\n")


def test_the_programs_share_a_shape(model):
    program.output("convert", model, "-o", "out.tflite", "--shape", "x=1x3x8x2")
    found = program.output("verify", model, "out.tflite", "--shape", "x=1x3x8x2", "--json")
    assert json.loads(found)["runs"][0]["x"] == [1, 3, 8, 2]


def test_names_and_numbers_are_read_back_exactly():
    name = 'a"b\\c\n\x1bé='
    settings = Settings.from_keywords({"freeze": {name: [[2**63 - 1], [-(2**63)]], "r": 0.1 + 0.2}})
    assert settings.freeze[name].tolist() == [[2**63 - 1], [-(2**63)]]
    assert settings.freeze["r"] == 0.1 + 0.2


def test_only_shared_options_are_read_back():
    with new_job() as job:
        assert library.kr_read_option(job, b"max-rank", b"4") != 0
        assert library.kr_job_error(job) == b"verify does not take --max-rank\n"
