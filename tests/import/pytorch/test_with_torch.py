"""What needs PyTorch itself: modules from Python, `kerf verify`, and real architectures."""

import subprocess
import sys
import sysconfig

import numpy as np
import pytest

from support import corpus, kerf, oracle, pytorch, quantized, targets
from support.conditioning import MARGIN_DB

pytestmark = corpus.MARKS
SAMPLE = corpus.CORPUS / "sample"


def run_with_torch(folder, script):
    """In the corpus's environment, which borrows kerf and the runtimes from this one."""
    package = next(path for path in sys.path if path.endswith("python"))
    borrowed = [str(kerf.ROOT / package), sysconfig.get_path("purelib")]
    start = f"import sys; sys.path += {borrowed!r}; import kerf, torch; from torch import nn\n"
    python = kerf.ROOT / ".corpus-env/bin/python"
    done = subprocess.run(
        [python, "-c", start + script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_module_and_a_program_convert_and_verify_from_python(tmp_path):
    script = """
model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(True)).eval(), torch.randn(2, 3, 8, 8)
export = {"args": (x,), "dynamic_shapes": [{0: torch.export.Dim("batch")}]}
kerf.convert(model, "module.tflite", **export)
kerf.convert(program := torch.export.export(model, **export), "program.tflite")
assert open("module.tflite", "rb").read() == open("program.tflite", "rb").read()
torch.testing.assert_close(torch.from_dlpack(kerf.load(program)(kerf.Tensor(x))), model(x).detach())
found = kerf.verify(model, "module.tflite", **export)
assert found and "PyTorch" in str(found), found
model[0].bias.data[2] += 0.1
found = kerf.verify(model, "module.tflite", **export)
assert not found and found.suspects[0].startswith("aten.conv2d"), found
"""
    run_with_torch(tmp_path, script)


def test_verify_runs_states_cuts_control_flow_and_views(tmp_path):
    cases = {
        "buffers_that_change": {},
        "inputs_that_change.core": {},
        "branches": {},
        "loops": {},
        "complex_numbers": {},
        "named_outputs": {},
        "stored_weights": {},
        "writes_through_dynamic_slices": {},
        "missing_operators": {"output": "relu"},
        "quantized_network": {"input": "flatten"},
    }
    for name in cases:
        (tmp_path / f"{name}.pt2").write_bytes(pytorch.load(name).archive)
    script = f"""
for name, options in {cases!r}.items():
    kerf.convert(name + ".pt2", "model.tflite", **options)
    assert (found := kerf.verify(name + ".pt2", "model.tflite", **options)), (name, str(found))
"""
    run_with_torch(tmp_path, script)


def test_every_core_operator_for_inference_is_known(tmp_path):
    listing = subprocess.check_output(
        [kerf.PROGRAM.with_name("list_operators"), "pytorch"], text=True
    )
    script = f"""
known = {[line.split()[0] for line in listing.splitlines()]!r}
names = [n[6:] for n in torch._C._dispatch_get_all_op_names() if n.startswith("aten::")]
forms = [(*name.split("."), "default")[:2] for name in names]
core = [n for n, form in forms if torch.Tag.core in getattr(getattr(torch.ops.aten, n), form).tags]
missing = [n for n in core if n.removesuffix("_") not in known and "backward" not in n]
assert len(core) > 180 and not missing, missing
"""
    run_with_torch(tmp_path, script)


def results(path, target_name, runs):
    target = targets.load(target_name)
    file = target.convert(path)
    names = [port.name for port in file.inputs]
    return [
        target.run(file, dict(zip(names, run, strict=True)), target.RUNNERS[-1]) for run in runs
    ]


@pytest.mark.parametrize("target", ["litert", "onnx"])
@pytest.mark.parametrize("name", corpus.CONVOLUTIONAL + corpus.OTHERS)
def test_the_corpus(name, target, request):
    corpus.may_round_too_much(request, name)
    feeds = corpus.recorded_feeds(corpus.CORPUS / f"{name}.onnx")
    with np.load(corpus.CORPUS / f"{name}.npz") as recorded:
        expected = [array for key, array in recorded.items() if key not in feeds]
    (actual,) = results(corpus.CORPUS / f"{name}.pt2", target, [feeds.values()])
    for got, want in zip(actual, expected, strict=True):
        oracle.assert_close(got, want)


@pytest.mark.parametrize("name", ["bert_mini", "regnet_y_400mf"])
def test_the_corpus_at_other_sizes(name, tmp_path):
    script = f"""
for file in ("model.tflite", "model.onnx"):
    kerf.convert(source := {str(corpus.CORPUS / name)!r} + ".pt2", file)
    assert (found := kerf.verify(source, file)), str(found)
    assert len({{str(shapes) for shapes in found.runs}}) > 1
"""
    run_with_torch(tmp_path, script)


def recorded_runs(path, role):
    with np.load(path.with_suffix(".npz")) as arrays:
        runs = sorted({key.split()[0] for key in arrays})
        return [[x for key, x in arrays.items() if key.startswith(f"{n} {role} ")] for n in runs]


@pytest.mark.parametrize("path", sorted(SAMPLE.glob("*.pt2")), ids=lambda path: path.stem)
def test_a_sample_of_architectures(path):
    """Random weights may magnify rounding. Then kerf must be about as near float64 as PyTorch."""
    actual = results(path, "litert", recorded_runs(path, "in"))
    expected, exact = recorded_runs(path, "out"), recorded_runs(path, "exact")
    try:
        for run in zip(actual, expected, strict=True):
            for got, want in zip(*run, strict=True):
                oracle.assert_close(got, want)
    except AssertionError:
        if not all(exact):
            raise
        ours, theirs = (np.array(quantized.snrs(side, exact)) for side in (actual, expected))
        print(f"against float64: {ours.round(1)} dB, and PyTorch {theirs.round(1)}")
        if min(theirs) < 60:
            pytest.skip("PyTorch does not agree with itself, so nothing can be judged")
        if not all(ours >= theirs - MARGIN_DB):
            raise
