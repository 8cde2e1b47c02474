"""ONNX's own node tests: each is right in every runner, or refused as tests/node_tests/ lists."""

import os
import zlib

import numpy as np
import pytest

from support import targets
from support.isolation import Worker
from support.node_cases import cases
from support.node_survey import Inexact, attempt, modes_of, read_list, share_right

# The share of the counted cases that is right, on each target.
FLOORS = {
    "litert": 0.991,
    "onnx": 0.99,
    "openvino": 0.988,
    "saved_model": 0.992,
    "stablehlo": 0.963,
}
# The share that converts of those with several inputs, when none is made constant.
SHIPPED_FLOORS = {"onnx": 0.994, "openvino": 0.942, "saved_model": 0.994, "stablehlo": 0.784}
SAMPLED = 12  # on the other targets, one case in this many is tried on every change
SURVEYS = [
    (target, mode) for target in (targets.DEFAULT, *targets.OTHERS) for mode in modes_of(target)
]
REFUSED = {(target, mode): read_list(f"refused_{mode}", target) for target, mode in SURVEYS}


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def attempts():
    for target, mode in SURVEYS:
        for name, case in cases().items():
            is_quick = target == targets.DEFAULT or zlib.crc32(name.encode()) % SAMPLED == 0
            if mode == "constant" or len(case.feeds) > 1:  # else the modes are the same
                yield pytest.param(target, name, mode, marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(("target", "name", "mode"), list(attempts()))
def test_case(target, name, mode, worker):
    cause = worker.call(attempt, target, name, mode)
    for same_mode in [mode] if len(cases()[name].feeds) > 1 else modes_of(target):
        assert cause == REFUSED[target, same_mode].get(name), "`make node-tests` rewrites the lists"


@pytest.mark.slow
@pytest.mark.parametrize("target", targets.OTHERS)
def test_cases_as_shipped_are_right_or_refused(target, worker):
    names = [name for name, case in cases().items() if len(case.feeds) > 1]
    causes = [worker.call(attempt, target, name, "shipped") for name in names]
    assert causes.count(None) / len(names) >= SHIPPED_FLOORS[target]


@pytest.mark.parametrize(("target", "mode"), SURVEYS)
def test_floor(target, mode):
    right, total = share_right(target, REFUSED[target, mode])
    assert total > 1625
    assert right / total >= FLOORS[target]


@pytest.mark.parametrize(("target", "mode"), SURVEYS)
def test_lists_name_real_cases(target, mode):
    listed = REFUSED[target, mode] | read_list("inexact", target) | read_list("follow_onnx_runtime")
    assert listed.keys() <= cases().keys()


@pytest.mark.parametrize(
    ("bound", "covered"),
    [("within 2e-7", [True, False, False, False]), ("gives -inf", [False, False, True, False])],
)
def test_an_inexact_case_is_held_to_its_bound(bound, covered):
    got = np.float32([1e-7, 3e-7, -np.inf, np.nan])
    assert Inexact.parse(f"{bound}: why").covers(got, np.zeros_like(got)).tolist() == covered


def test_a_crash_fails_only_its_call():
    with Worker() as worker:
        with pytest.raises(AssertionError, match="crashed"):
            worker.call(os._exit, 1)
        assert worker.call(abs, -1) == 1
