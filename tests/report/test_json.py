"""--json: one object, whatever happens, with the facts of the file that was written."""

import json
from collections import Counter

import numpy as np
import pytest

import kerf as package
from support import kerf, litert, models, oracle, quantized, reported, tflite
from support.reported import HOSTILE


def refuse_constant(word):
    raise AssertionError(f"{word} is not JSON")


def answer(*args, status=0):
    result = kerf.run(*args)
    assert result.returncode == status, result.stderr
    assert result.stdout.isascii()
    found = json.loads(result.stdout, parse_constant=refuse_constant)
    assert (found["status"] == "ok") == (found["error"] is None) == (status == 0)
    return found


@pytest.fixture
def model(tmp_path):
    return reported.save(reported.network(), tmp_path)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.tflite"


def test_convert_describes_the_file(model, output):
    found = answer("convert", model, "-o", output, "--json", "--verbose", "--time-passes")
    file = tflite.describe(output.read_bytes())
    assert (found["model"], found["target"]) == (str(model), "litert")
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [1, 4, 5, 5]}]
    assert found["outputs"] == [{"name": "y", "dtype": "float32", "shape": [1, 5]}]
    written = found["written"]
    assert (written["path"], written["bytes"]) == (str(output), output.stat().st_size)
    assert (written["ops"], written["transposes"]) == (file.ops.total(), file.ops["TRANSPOSE"])
    assert Counter(op["op"] for node in found["nodes"] for op in node["became"]) == file.ops
    nodes = {node["node"]: node for node in found["nodes"]}
    assert (nodes["relu"]["became"], nodes["relu"]["merged_into"]) == ([], "stem")
    assert sum(node["weight_bytes"] for node in found["nodes"]) == reported.constant_bytes(file)
    assert found["passes"][0]["name"] == "simplify"


def test_convert_gives_the_quantized_interface_and_its_accuracy(model, output, tmp_path):
    flags = ["--quantize", "int8", "--io-type", "int8", "--keep-float", "tanh"]
    found = answer(
        "convert", model, "-o", output, "--json", *flags, *reported.calibration(tmp_path)
    )
    file = tflite.describe(output.read_bytes())
    for port, tensor in zip(
        found["inputs"] + found["outputs"], file.inputs + file.outputs, strict=True
    ):
        assert port["dtype"] == tensor.dtype == "int8"
        assert (np.float32(port["scale"]), port["zero_point"]) == (*tensor.scales, *tensor.zeros)

    samples = [{"x": sample[None]} for sample in np.load(tmp_path / "samples.npy")]
    expected = [oracle.run(reported.network(), feeds) for feeds in samples]
    actual = [litert.run_on_reals(file, feeds) for feeds in samples]
    quantization = found["quantization"]
    assert quantization["scheme"] == "int8"
    assert quantization["outputs"] == [
        {"name": "y", "snr_db": pytest.approx(quantized.snr([actual], [expected]), abs=1)}
    ]
    assert [node["node"] for node in quantization["float_nodes"]] == ["tanh"]


def test_inspect_gives_the_cost(model):
    found = answer("inspect", model, "--json")
    assert found["source"] == {
        "format": "ONNX",
        "opset": 18,
        "producer": "",
        "ops": {"Conv": 1, "Relu": 1, "Flatten": 1, "MatMul": 2, "Tanh": 1},
        "parameters": sum(weights.size for weights in reported.WEIGHTS.values()),
        "parameter_bytes": sum(weights.nbytes for weights in reported.WEIGHTS.values()),
        "macs": 32 * 3 * 3 * 4 * 3 * 3 + 288 * 32 + 32 * 5,
    }
    assert found["problems"] == []
    assert "written" not in found
    assert "tanh" in answer("inspect", model, "--json", "--verbose")["graph"]


@pytest.mark.parametrize("command", ["convert", "inspect"])
def test_every_problem_is_listed(command, output, tmp_path):
    model = models.build("(float[N] x) => (float[N] y) { a = Odd(x) \n y = Strange(a) }")
    path = reported.save(reported.named(model, ["first", "second"]), tmp_path)
    flags = ["-o", output] if command == "convert" else []
    found = answer(command, path, *flags, "--json", status=1)
    assert found["status"] == "unsupported"
    assert [(p["node"], p["op"]) for p in found["problems"]] == [
        ("first", "Odd"),
        ("second", "Strange"),
    ]
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["N"]}]
    assert found["outputs"] == [{"name": "y"}]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("absent.onnx -o OUT --json", "file-error", "absent.onnx"),
        ("MODEL -o OUT/within.tflite --json", "file-error", "within.tflite"),
        (f"{__file__} -o OUT --json", "invalid-model", "test_json.py"),
        ("MODEL --json", "bad-usage", "needs -o"),
        ("MODEL --json -o", "bad-usage", "-o needs a value"),
        ("MODEL -o OUT --quantize int3 --json", "bad-usage", "int3"),
        ("MODEL -o OUT --dim absent=1 --json", "bad-usage", "absent"),
        ('MODEL -o OUT --né"\x1b\udcff --json', "bad-usage", '--né"\\x1b\\xff'),
    ],
    ids=range(8),
)
def test_a_failure_is_an_object_too(words, status, cause, model, output):
    words = [w.replace("MODEL", str(model)).replace("OUT", str(output)) for w in words.split(" ")]
    found = answer("convert", *words, status=2 if status == "bad-usage" else 1)
    assert found["status"] == status
    assert cause in found["error"]
    assert "written" not in found


def test_a_value_that_reads_like_the_flag_is_not_the_flag(model):
    result = kerf.run("inspect", model, "--output", "--json")
    assert (result.returncode, result.stdout) == (2, "")


def test_a_check_passes_or_fails_in_the_one_object(model, output, tmp_path):
    flags = reported.clipped_int8(tmp_path)
    found = answer("convert", model, "-o", output, "--json", *flags, status=1)
    assert found["status"] == "check-failed"
    assert 'the output "y"' in found["error"]
    assert not output.exists()
    found = answer("convert", model, "-o", output, "--json", "--check")
    assert found["remarks"][0].startswith("check   passed")


def test_names_come_back_as_they_are(output, tmp_path):
    names = [name.replace("@@", "\\xe9\\xff") for name in HOSTILE]
    model = reported.save(reported.hostile(), tmp_path)
    page = tmp_path / "report.html"
    found = answer("convert", model, "-o", output, "--json", "--verbose", "--report", page)
    assert [node["node"] for node in found["nodes"]] == names
    assert [tensor["name"] for tensor in found["comparison"]["tensors"]] == names
    assert found["outputs"] == [{"name": names[-1], "dtype": "float32", "shape": [names[0], 32]}]
    assert found["source"]["producer"] == names[2]

    model = reported.save(reported.hostile(last_op=HOSTILE[-1]), tmp_path)
    found = answer("inspect", model, "--json", status=1)
    assert [(p["node"], p["op"]) for p in found["problems"]] == [(names[-1], names[-1])]
    assert found["source"]["ops"][names[-1]] == 1


def test_python_gets_the_object_as_its_report(output):
    found = json.loads(package.convert(reported.network(), output, json=True))
    assert found["written"]["bytes"] == output.stat().st_size
    with pytest.raises(package.UsageError, match="int3"):
        package.convert(reported.network(), output, json=True, quantize="int3")
