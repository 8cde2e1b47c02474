"""Run a .tflite file on the WebGPU accelerator that ships in ai-edge-litert.

It needs a Vulkan driver. Importing this module names the one of `make lavapipe` in
$VK_DRIVER_FILES, for child processes too, unless that names another.
"""

import os
import random

import numpy as np
import pytest

from kerf.verification.runtimes.compiled_model import CompiledModel

from .kerf import ROOT

for _driver in ROOT.glob(".lavapipe/share/vulkan/icd.d/lvp_icd.*.json"):
    os.environ.setdefault("VK_DRIVER_FILES", str(_driver))

HAS_DRIVER = "VK_DRIVER_FILES" in os.environ
needs_driver = pytest.mark.skipif(not HAS_DRIVER, reason="run `make lavapipe` first")


def sample(cases, count):
    """The cases as pytest's parameters, all slow but for so many. Each compiles its shaders."""
    quick = random.Random(0).sample(range(len(cases)), count)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[] if index in quick else [pytest.mark.slow],
        )
        for index, case in enumerate(cases)
    ]


def load(file, enforces_float32=False):
    """Fails unless the accelerator takes every operator."""
    model = CompiledModel(file.content, "gpu", enforces_float32)
    assert model.is_fully_accelerated()
    return model


def run(file, feeds, enforces_float32=False):
    """The outputs, in order."""
    return load(file, enforces_float32).run([np.asarray(feeds[x.name]) for x in file.inputs])
