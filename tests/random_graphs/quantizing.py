"""Checks a graph under --quantize: it must keep its interface, run, and be about as noisy as kerf
says. kerf measures that by its own arithmetic, so a kernel that is silently wrong shows up."""

import random
from dataclasses import replace

import numpy as np

from support import kerf, litert, quantized, targets
from support.check import shape_flags
from support.interface import Interface

# Few random graphs have layers, so most integer kernels are met only with one of the extra flags.
MODES = [
    *["fp16", "dynamic", "int4", "int8", "int8 --per-tensor", "int16x8"],
    *[f"{scheme} --integer-only" for scheme in ("int8", "int16x8")] * 4,
    *[f"int8 --io-type {dtype}" for dtype in ("int8", "int8", "uint8", "int16")],
    *[f"int16x8 --io-type {dtype}" for dtype in ("int16", "int16", "uint8")],
    "int8 --integer-only --io-type int8",
    *[f"int8 {more} --min-snr 45" for more in ("", "--integer-only", "--io-type int16")],
]
FAIR_REFUSALS = (
    "ranges come from finite values",
    "leave out --integer-only",
    "leave out --io-type",
    "45 dB is out of reach",
)

# A kernel may round one step further than exact arithmetic does, which quadruples the noise.
MARGIN_DB = 6
# Where exact arithmetic happens to lose nothing, that step still costs what its width does.
CEILING_DB = {"fp16": 66, "dynamic": 36, "int4": 36, "int8": 36, "int16x8": 60}
# With fewer values than this, the noise is too much a matter of luck.
LEAST_VALUES = 24
# After these, or any op from floats to integers, one step can make any difference.
JUMPS = {"Floor", "Ceil", "Round", "Sign", "Mod", "Hardmax", "ThresholdedRelu", "Shrink", "TopK"}


def modes_for(runtime):
    schemes = getattr(runtime, "SCHEMES", None)
    return [mode for mode in MODES if not schemes or mode.split()[0] in schemes]


def with_mode(case, seed, modes):
    mode = random.Random(seed).choice(modes)
    return replace(case, mode=("--quantize", *mode.split()))


def _after_jumps(case):
    found = {value for value in case.graph.values if value.steers and value.dtype.kind == "f"}
    found = {value for value in found if not value.constant}  # such as the scales of a resize
    for value in case.graph.values:
        if value.node and value not in case.cuts:
            decides = value.dtype.kind != "f" and value.node.op_type not in ("Shape", "Size")
            reads_floats = any(x.dtype.kind == "f" for x in value.operands)
            jumps = value.node.op_type in JUMPS or (decides and reads_floats)
            if jumps or found.intersection(value.operands):
                found.add(value)
    return found


def _ceiling(mode):
    has_bytes = "int8" in mode or "uint8" in mode
    return CEILING_DB["int8" if has_bytes else mode[1]]


def check(case, model, feeds, expected, device=None):
    """Returns whether kerf took the graph. `device` is a profile that must take it too."""
    if not feeds[0]:  # there is nothing to calibrate on
        return False
    flags = case.flags + case.mode
    if device:
        flags += tuple(device.FLAGS)
    if device and not device.HAS_DYNAMIC_SHAPES:
        feeds, expected = feeds[:1], expected[:1]
        fixed = Interface(model, flags).shapes
        flags += tuple(shape_flags({k: x for k, x in feeds[0].items() if k not in fixed}))
    floor = () if "--min-snr" in flags else quantized.NO_FLOOR
    try:
        file, printed = quantized.convert(model, flags + floor, quantized.all_measured(feeds))
    except kerf.Refused as refusal:
        if any(advice in str(refusal) for advice in FAIR_REFUSALS):
            return False
        raise
    interface = Interface.on(device, model, flags)
    interface.assert_kept_by(file)
    if device:
        device.assert_accepted(file)

    feeds = [{name: interface.arrange(name, x) for name, x in run.items()} for run in feeds]
    unsteady = _after_jumps(case)
    runtime = device or targets.load(targets.DEFAULT)
    for kernels in targets.runners(runtime, file):
        actual = [litert.run_on_reals(file, run, kernels, runtime.run) for run in feeds]
        for index, output in enumerate(case.outputs):
            if output in unsteady:
                continue
            label = f"{output.name} from {kernels}"
            got = [run[index] for run in actual]
            want = [interface.arrange(output.name, run[index]) for run in expected]
            assert [x.shape for x in got] == [x.shape for x in want], f"{label} changed its shape"
            if output.dtype.kind != "f":
                assert all(map(np.array_equal, got, want)), f"{label} is wrong"
            elif len(np.unique(np.concatenate(want, axis=None))) >= LEAST_VALUES:
                found, said = quantized.snr(got, want), printed[output.name]
                least = min(said, _ceiling(case.mode)) - MARGIN_DB
                assert found >= least, f"{label} has {found:.1f} dB, not {said}"
    return True
