"""Checks graphs in another process, since a runtime may abort or hang."""

from dataclasses import replace

from support import kerf, oracle, profiles, targets
from support.check import check, range_flags
from support.isolation import Worker

from . import quantizing
from .flattening import flatten_interface
from .generate import generate

NOT_COUNTED = "ONNX Runtime refuses the graph, or kerf its mode, run-time sizes or wide integers"
WIDE_INTEGERS = "choose a target that has 64-bit integers"
DYNAMIC_SIZE = "or choose a target that has dynamic shapes"


class Refusal(str):
    """A documented reason why a device cannot run a graph. Being no failure, it is false."""

    def __bool__(self):
        return False


def _promises(model, feeds):
    session, names = oracle.session(model), [output.name for output in model.graph.output]
    return range_flags(
        [run | dict(zip(names, session.run(None, run), strict=True)) for run in feeds]
    )


def _fault(case, target, promises=None):
    model, feeds = case.model(), case.feeds()
    if case.greatest_angle() > getattr(targets.load(target), "MAX_ANGLE", float("inf")):
        return NOT_COUNTED
    if narrow := getattr(targets.load(target), "narrow", None):
        feeds = [{name: narrow(array) for name, array in run.items()} for run in feeds]
    try:
        session = oracle.session(model)
        if max_rank := getattr(targets.load(target), "MAX_RANK", None):
            flatten_interface(model, feeds, session.run(None, feeds[0]), max_rank, case.flags)
            session = oracle.session(model)
        expected = iter([session.run(None, run) for run in feeds])
    except Exception:
        return NOT_COUNTED
    original, case = case, replace(case, flags=(*case.flags, *(promises or ())))
    try:
        if case.mode:
            device = profiles.load(target) if target in profiles.NAMES else None
            is_taken = quantizing.check(case, model, feeds, list(expected), device)
            return None if is_taken else NOT_COUNTED
        check(model, feeds, case.flags, expect=lambda *_: next(expected), target=target)
    except Exception as error:
        if WIDE_INTEGERS in str(error) and promises is None:
            return _fault(original, target, _promises(model, feeds))
        if DYNAMIC_SIZE in str(error) or WIDE_INTEGERS in str(error):
            return NOT_COUNTED
        if isinstance(error, kerf.Refused) and target in profiles.NAMES:
            causes = profiles.undocumented(target, error)
            return f"an undocumented refusal: {causes[0]}" if causes else Refusal(error)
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
        if found and found != NOT_COUNTED:
            return _shrink(worker, target, simpler, found)
    return case, fault


def run(seeds, quantize=False, target=targets.DEFAULT, flags=()):
    """Yields, for each graph that the oracle takes, None, a Refusal or the report of a failure."""
    runtime = targets.load(target)
    modes = getattr(runtime, "QUANTIZED_MODES", None)
    with Worker() as worker:
        for seed in seeds:
            try:
                case = worker.call(generate, seed)
            except AssertionError:  # a crash, and only ONNX Runtime has run so far
                continue
            case = replace(case, flags=(*case.flags, *flags))
            if quantize or modes:
                case = quantizing.with_mode(case, seed, modes or quantizing.modes_for(runtime))
            fault = _judge(worker, target, case)
            if not fault:
                yield fault
            elif fault != NOT_COUNTED:
                case, fault = _shrink(worker, target, case, fault)
                yield f"seed {seed}: {fault}\n{case}\n"
