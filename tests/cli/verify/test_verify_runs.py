"""Faults that an application meets on a later run, on an empty one, or through another API."""

import os
import resource
import signal
from functools import partial
from unittest import mock

import numpy as np
import pytest
from verifying import alter_mark, convert, network, verify_against

import kerf
from kerf import verification
from kerf.verification import isolation
from kerf.verification.runtimes.compiled_model import CompiledModel
from kerf.verification.runtimes.litert import LiteRT
from kerf.verification.source import OnnxSession
from support import webgpu
from support.models import build, random

ROWS = "(float[n,4] x) => (y) { y = Neg(x) }"
DETECTOR = """(float[20,4] x, float[20] score) => (y) {
    found = Greater(score, least)  y = Compress <axis = 0> (x, found)
}"""


@pytest.fixture
def plant(monkeypatch):
    """Has `fault(run, self, arguments)` stand for a class's `run`, in the worker."""

    def planted(kind, fault):
        monkeypatch.setattr(verification, "_compare_here", partial(compare_with, kind, fault))

    return planted


def compare_with(kind, fault, *arguments):
    run = kind.run
    with mock.patch.object(kind, "run", lambda self, given: fault(run, self, given)):
        return verification._compare_here(*arguments)


def is_empty(results):
    return not results[0].size


def unreadable(run, self, arrays):
    if is_empty(results := run(self, arrays)):
        raise ValueError("Invalid tensor size.")
    return results


def garbage_shape(run, self, arrays):
    results = run(self, arrays)
    return [np.empty((0, 744706240), np.float32)] if is_empty(results) else results


def crash(run, self, arrays):
    if is_empty(results := run(self, arrays)):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    return results


def stale(run, self, arrays):
    if not is_empty(results := run(self, arrays)):
        self.last = results
    return self.last


def wrong_afterwards(run, self, arrays):
    results = run(self, arrays)
    was_empty, self.was_empty = getattr(self, "was_empty", False), is_empty(results)
    return [y + was_empty for y in results]


def wrong_the_second_time(run, self, arrays):
    self.count = getattr(self, "count", -1) + 1
    return [y + self.count for y in run(self, arrays)]


@pytest.mark.parametrize(
    ("text", "empty"),
    [(ROWS, "an empty input (x [0,4])"), (DETECTOR, "nothing found (x [20,4]  score [20])")],
    ids=["input", "found"],
)
@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        (unreadable, "Invalid tensor size."),
        (garbage_shape, "it is [0,744706240], and [0,4] in the source"),
        (stale, "and [0,4] in the source"),
        (wrong_afterwards, "values are too far off"),
        pytest.param(crash, "ended the process: Segmentation fault", marks=pytest.mark.slow),
    ],
)
def test_a_fault_of_an_empty_run_is_a_mismatch_there(text, empty, fault, sign, plant, tmp_path):
    files = convert(build(text, {"least": 0.5}), tmp_path)
    found = kerf.verify(*files)
    assert found, found
    assert f"{empty}, and run 1 again" in found.further_runs

    plant(LiteRT, fault)
    found = kerf.verify(*files)
    assert found.verdict == "mismatch"
    assert found.failed_run == "run 1 after " * (fault is wrong_afterwards) + empty
    assert f"fails   {found.failed_run}\n" in str(found)
    assert sign in str(found)


def test_a_crash_is_a_mismatch_and_spares_the_caller(plant, tmp_path):
    plant(LiteRT, crash)
    found = kerf.verify(*convert(build(ROWS), tmp_path))
    assert (found.verdict, found.failed_run) == ("mismatch", "an empty input (x [0,4])")


def test_low_precision_does_not_excuse_a_garbage_shape(plant, tmp_path):
    plant(LiteRT, garbage_shape)
    files = convert(build(DETECTOR, {"least": 0.5}), tmp_path)
    assert kerf.verify(*files, quantize="int8").verdict == "mismatch"


def counting(text, extra, constants=None):
    """The output is how many elements `r` has, but `extra` if it has none."""
    text = text.replace("...", "n = Size(r)  none = Equal(n, zero)  y = Where(none, extra, n)")
    return build(text, {"zero": 0, "extra": extra, **(constants or {})})


@pytest.mark.parametrize(
    ("text", "constants"),
    [
        ("(float[1,2,p] a, float[1,2,q] b) => (y) { r = Add(a, b) ... }", {}),
        ("(float[30] x) => (y) { k = Less(x, t)  r = NonZero(k) ... }", {"t": 0.5}),
        ("(float[30] x) => (y) { k = Greater(x, t)  r = NonZero(k) ... }", {"t": -0.5}),
        ("(bool[30] k) => (y) { r = NonZero(k) ... }", {}),
        ("(float[30] x, float[30] t) => (y) { k = Less(x, t)  r = NonZero(k) ... }", {}),
        ("(int64[30] i) => (y) { m = ReduceMax(i)  r = Slice(i, at, m) ... }", {"at": [0]}),
    ],
)
def test_each_way_of_being_empty_is_found(text, constants, tmp_path):
    source, other = (counting(text, extra, constants) for extra in (0, 1))
    assert kerf.verify(source, convert(source, tmp_path, "model.onnx")[1])
    found = kerf.verify(source, convert(other, tmp_path, "model.onnx")[1])
    assert found.verdict == "mismatch"
    assert found.failed_run.startswith(("an empty input", "nothing found"))


def test_an_input_that_is_shorter_than_a_window(tmp_path):
    text = "(float[1,2,T] x) => (r, y) { r = MaxPool <kernel_shape = [6]> (x) ... }"
    source, other = (counting(text, extra) for extra in (0, 1))
    found = kerf.verify(source, convert(other, tmp_path, "model.onnx")[1])
    assert (found.verdict, found.failed_run) == ("mismatch", "a short input (x [1,2,5])")


def test_rounding_does_not_excuse_nan(tmp_path):
    source = build("(float[m,4] x) => (y) { y = ReduceMean <axes = [0]> (x) }", opset=17)
    text = """(float[m,4] x) => (y) {
        sum = ReduceSum(x, zero)  size = Shape <end = 1> (x)  count = Cast <to = 1> (size)
        share = Reciprocal(count)  y = Mul(sum, share)
    }"""
    found = kerf.verify(source, convert(build(text, {"zero": [0]}), tmp_path, "model.onnx")[1])
    assert (found.verdict, found.outputs[0].unlike) == ("mismatch", 4)


def test_given_data_are_emptied_too_but_bounds_are_kept(tmp_path):
    source, other = (counting("(float[m,4] r) => (y) { ... }", extra) for extra in (0, 1))
    converted = convert(other, tmp_path, "model.onnx")[1]
    assert not kerf.verify(source, converted, feed=random(3, 4))
    assert kerf.verify(source, converted, dim={"m": "1..9"})
    assert kerf.verify(source, convert(other, tmp_path, "model.xml", dim={"m": "1..9"})[1])


def test_a_mask_shrinks_with_the_cache_that_it_covers(tmp_path):
    text = """(float[1,past] cache, float[1,new] x, float[1,total] mask) => (y) {
        all = Concat <axis = 1> (cache, x)  y = Mul(all, mask)
    }"""
    model = build(text)
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + new"
    found = kerf.verify(*convert(model, tmp_path, "model.onnx"))
    assert "(cache [1,0]  x [1,35]  mask [1,35])" in str(found)


def source_crashes(run, self, feeds):
    return run(self, feeds) if feeds["x"].size else os.kill(os.getpid(), signal.SIGKILL)


def test_an_empty_input_on_which_the_source_crashes_is_left_out(plant, tmp_path):
    plant(OnnxSession, source_crashes)
    found = kerf.verify(*convert(build(ROWS), tmp_path))
    assert (found.verdict, found.further_runs) == ("match", ["run 1 again"])


@pytest.mark.parametrize(
    ("kind", "run"), [(LiteRT, "run 1 again"), (CompiledModel, "run 1 again in CompiledModel")]
)
def test_a_static_file_is_run_twice_through_each_api(kind, run, plant, tmp_path):
    files = convert(network(), tmp_path)
    assert kerf.verify(*files, runs=1).further_runs == ["run 1 again", "all those in CompiledModel"]
    plant(kind, wrong_the_second_time)
    found = kerf.verify(*files, runs=1)
    assert (found.verdict, found.failed_run) == ("mismatch", run)


def counts_one_at_least(run, self, arrays):
    rows, count = run(self, arrays)
    return [rows, np.maximum(count, 1)]


def test_compiled_model_gets_the_empty_runs_too(plant, tmp_path):
    files = convert(build(DETECTOR, {"least": 0.5}), tmp_path, pad_outputs=True)
    assert kerf.verify(*files)
    plant(CompiledModel, counts_one_at_least)
    found = kerf.verify(*files)
    assert found.failed_run == "nothing found (x [20,4]  score [20]) in CompiledModel"


@webgpu.needs_driver
def test_a_file_that_the_gpu_does_not_take(tmp_path):
    files = convert(build(DETECTOR, {"least": 0.5}), tmp_path)
    with pytest.raises(kerf.UnsupportedError, match="try: convert with --profile gpu"):
        kerf.verify(*files, profile="gpu")


@webgpu.needs_driver
def test_the_gpu_is_judged_as_float16(tmp_path):
    files = convert(network(), tmp_path, profile="gpu")
    found = kerf.verify(*files, profile="gpu")
    assert found, found
    assert (found.precision, "GPU" in found.runtime) == ("fp16", True)
    assert not kerf.verify(*files, profile="gpu", quantize="float32")
    alter_mark(files[1], 2)
    assert kerf.verify(*files, profile="gpu").verdict == "mismatch"


@webgpu.needs_driver
def test_an_overflow_of_float16_is_a_mismatch(tmp_path):
    model = build("(float[1,64] x) => (y) { a = Mul(x, x)  y = Sqrt(a) }")
    files = convert(model, tmp_path)
    assert kerf.verify(*files, values="300..400")
    assert kerf.verify(*files, values="300..400", profile="gpu").verdict == "mismatch"


def peak_of_forks(_):
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10


GROWING = """(float[16] x) => (y) {
    a = Abs(x)  most = ReduceMax(a)  power = Pow(most, exponent)  size = Mul(power, k)
    whole = Cast <to = 7> (size)  bounded = Clip(whole, few, many)
    ones = ConstantOfShape <value = float[1] {1}> (bounded)  y = ReduceMax(ones)
}"""


@pytest.mark.parametrize("least", [5, pytest.param(40 << 20, marks=pytest.mark.slow)])
def test_generated_values_do_not_ask_for_gigabytes(least, tmp_path):
    """Normal values ask for 2 GiB, and those below 1 for the least."""
    limits = {"few": least, "many": 1 << 29}
    model = build(GROWING, {"exponent": 20.0, "k": 1000.0, **limits})
    found = kerf.verify(*convert(model, tmp_path, "model.onnx"), runs=1)
    assert found, found
    assert 0 < isolation.in_worker(peak_of_forks, print) < 1.5 * 2**30


def test_a_size_that_is_random_is_not_compared(tmp_path):
    text = """(float[1] x) => (y) {
        r = RandomUniformLike <high = 9999.0> (x)  n = Cast <to = 7> (r)  y = Expand(x, n)
    }"""
    assert kerf.verify(*convert(build(text), tmp_path)).verdict == "not compared"


def test_a_list_of_lengths_does_not_make_the_batch_long(tmp_path):
    model = build("(float[B,T] x, float[B] lengths) => (y, z) { y = Neg(x)  z = Neg(lengths) }")
    found = kerf.verify(*convert(model, tmp_path, "model.onnx"))
    assert max(run["lengths"][0] for run in found.runs) <= 3


def test_a_source_that_never_fits_asks_for_data(tmp_path):
    model = build(GROWING, {"exponent": 1.0, "k": 1.0, "few": 1 << 36, "many": 1 << 37})
    with pytest.raises(kerf.UnsupportedError, match=r"needs more than .* GiB\n  try: --feed"):
        verify_against(model, build("(float[16] x) => (y) { y = ReduceMax(x) }"), tmp_path)
