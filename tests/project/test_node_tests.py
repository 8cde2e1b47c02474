"""ONNX's own node tests: each is right in every runner, or refused as tests/node_tests/ lists."""

import os
import zlib

import pytest

from support import targets
from support.isolation import Worker
from support.node_cases import cases
from support.node_survey import attempt, modes_of, read_list, share_right

FLOORS = {("litert", "constant"): 0.97, ("litert", "shipped"): 0.80, ("stablehlo", "constant"): 0.9}
USUAL_FLOOR = 0.95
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
    assert causes.count(None) > len(names) / 2


@pytest.mark.parametrize(("target", "mode"), SURVEYS)
def test_floor(target, mode):
    right, total = share_right(target, REFUSED[target, mode])
    assert total > 1250
    assert right / total >= FLOORS.get((target, mode), USUAL_FLOOR)


@pytest.mark.parametrize(("target", "mode"), SURVEYS)
def test_lists_name_real_cases(target, mode):
    listed = REFUSED[target, mode] | read_list("inexact", target) | read_list("follow_onnx_runtime")
    assert listed.keys() <= cases().keys()


def test_a_crash_fails_only_its_call():
    with Worker() as worker:
        with pytest.raises(AssertionError, match="crashed"):
            worker.call(os._exit, 1)
        assert worker.call(abs, -1) == 1
