"""ONNX's own node tests: each is right in every runner, or refused as tests/node_tests/ lists."""

import os

import pytest

from support.isolation import Worker
from support.node_cases import MODES, cases
from support.node_survey import attempt, read_list, share_right

FLOORS = {"constant": 0.97, "shipped": 0.80}
REFUSED = {mode: read_list(f"refused_{mode}") for mode in MODES}


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for name, case in cases().items()
        for mode in MODES
        if mode == "shipped" or len(case.feeds) > 1  # else the modes are the same
    ],
)
def test_case(name, mode, worker):
    cause = worker.call(attempt, name, mode)
    for same_mode in [mode] if len(cases()[name].feeds) > 1 else MODES:
        assert cause == REFUSED[same_mode].get(name), "`make node-tests` rewrites the lists"


@pytest.mark.parametrize("mode", MODES)
def test_floor(mode):
    right, total = share_right(REFUSED[mode])
    assert total > 1250
    assert right / total >= FLOORS[mode]


@pytest.mark.parametrize(
    "name", ["refused_constant", "refused_shipped", "follow_onnx_runtime", "inexact"]
)
def test_lists_name_real_cases(name):
    assert read_list(name).keys() <= cases().keys()


def test_a_crash_fails_only_its_call():
    with Worker() as worker:
        with pytest.raises(AssertionError, match="crashed"):
            worker.call(os._exit, 1)
        assert worker.call(abs, -1) == 1
