"""Checks graphs in another process, since a runtime may abort or hang."""

from support import oracle, targets
from support.check import check
from support.isolation import Worker

from . import quantizing
from .generate import generate

NOT_COUNTED = "ONNX Runtime refuses the graph, or kerf its mode or its run-time sizes"
DYNAMIC_SIZE = "or choose a target that has dynamic shapes"


def _fault(case, target):
    model, feeds = case.model(), case.feeds()
    if narrow := getattr(targets.load(target), "narrow", None):
        feeds = [{name: narrow(array) for name, array in run.items()} for run in feeds]
    try:
        session = oracle.session(model)
        expected = iter([session.run(None, run) for run in feeds])
    except Exception:
        return NOT_COUNTED
    try:
        if case.mode:
            return None if quantizing.check(case, model, feeds, list(expected)) else NOT_COUNTED
        check(model, feeds, case.flags, expect=lambda *_: next(expected), target=target)
    except Exception as error:
        if DYNAMIC_SIZE in str(error):
            return NOT_COUNTED
        return f"{type(error).__name__}: {error}"
    return None


def _judge(worker, target, case):
    try:
        return worker.call(_fault, case, target)
    except AssertionError as death:
        return str(death)


def _shrink(worker, target, case, fault):
    for simpler in case.simplifications():
        found = _judge(worker, target, simpler)
        if found not in (None, NOT_COUNTED):
            return _shrink(worker, target, simpler, found)
    return case, fault


def run(seeds, quantize=False, target=targets.DEFAULT):
    """Yields, for each graph that the oracle takes, None or the report of a failure."""
    with Worker() as worker:
        for seed in seeds:
            try:
                case = worker.call(generate, seed)
            except AssertionError:  # a crash, and only ONNX Runtime has run so far
                continue
            case = quantizing.with_mode(case, seed) if quantize else case
            fault = _judge(worker, target, case)
            if fault is None:
                yield None
            elif fault != NOT_COUNTED:
                case, fault = _shrink(worker, target, case, fault)
                yield f"seed {seed}: {fault}\n{case}\n"
