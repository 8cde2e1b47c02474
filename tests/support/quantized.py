"""Convert with calibration data, and measure how much noise that leaves."""

import re
import tempfile
from pathlib import Path

import numpy as np

from kerf.verification.measures import snr_db

from . import kerf, targets, tflite

QUANTIZING_TARGETS = ("litert", "openvino", "onnx")

# For tests of the integers themselves: kerf then keeps what a calibrated scheme first gives.
NO_FLOOR = ("--min-snr", "0")


def calibration_flags(samples, folder):
    """Saves the feeds in the folder."""
    flags = []
    for index, name in enumerate(samples[0] if samples else []):
        arrays = folder / f"input{index}"
        arrays.mkdir()
        for number, feeds in enumerate(samples):
            np.save(arrays / f"{number:04}.npy", np.asarray(feeds[name], order="C"))
        flags += ["--calibration", f"{name}={arrays}"]
    return flags


def all_measured(samples):
    """kerf holds out one sample of every four, so this has each both fitted and measured."""
    return [feeds for feeds in samples for _ in range(4)]


def convert_and_report(model, flags, samples=()):
    """The file's description, and what kerf printed. `samples` are feeds to calibrate on."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        flags = [*flags, *calibration_flags(samples, folder)]
        converted = folder / "model.tflite"
        source = kerf.on_disk(model, folder)
        report = kerf.output("convert", source, "-o", converted, "--verify-passes", *flags)
        file = tflite.describe(converted.read_bytes())
        file.assert_true_signature()
        return file, report


def convert(model, flags, samples=()):
    """The file's description, and the ratio that kerf printed for each float output."""
    file, report = convert_and_report(model, flags, samples)
    ratios = re.findall(r"^snr +(.+?) +(\S+) dB", report, re.MULTILINE)
    return file, {name: float(db) for name, db in ratios}


def convert_for(target, model, flags, samples=()):
    """The file for a target or a profile, with no layer spared to reach a floor of accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        data = [*calibration_flags(samples, Path(folder)), *NO_FLOOR] if samples else []
        return targets.load(target).convert(model, *flags, *data)


def run_everywhere(target, file, feeds):
    """For each of the target's runners, the outputs of each of the feeds."""
    runtime = targets.load(target)
    return {name: [runtime.run(file, run, name) for run in feeds] for name in runtime.RUNNERS}


def snr(actual, expected):
    """In decibels, of one output over several runs. What should not be finite is left out."""
    actual, expected = (
        np.concatenate([np.ravel(run) for run in runs]).astype(np.float64)
        for runs in (actual, expected)
    )
    finite = np.isfinite(expected)
    return snr_db(np.where(np.isnan(actual), np.inf, actual)[finite], expected[finite])


def snrs(actual, expected):
    """Of each output, given the outputs of each run."""
    by_output = (zip(*runs, strict=True) for runs in (actual, expected))
    return [snr(*pair) for pair in zip(*by_output, strict=True)]
