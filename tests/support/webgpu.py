"""Run a .tflite file on the WebGPU accelerator that ships in ai-edge-litert.

It needs a Vulkan driver. Importing this module names the one of `make lavapipe` in
$VK_DRIVER_FILES, for child processes too, unless that names another.
"""

import math
import os
import random

import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import GpuOptions, Options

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


def run(file, feeds):
    """The outputs, in order. Fails unless the accelerator takes every operator."""
    options = Options(
        hardware_accelerators=HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True)
    )
    key = file.signatures[0].key
    with CompiledModel.from_buffer(file.content, options=options) as model:
        assert model.is_fully_accelerated()
        inputs = {x.name: model.create_input_buffer_by_name(key, x.name) for x in file.inputs}
        outputs = {y.name: model.create_output_buffer_by_name(key, y.name) for y in file.outputs}
        for x in file.inputs:
            inputs[x.name].write(np.asarray(feeds[x.name], x.dtype, order="C"))
        model.run_by_name(key, inputs, outputs)
        return [
            outputs[y.name].read(math.prod(y.shape), y.dtype.type).reshape(y.shape)
            for y in file.outputs
        ]
