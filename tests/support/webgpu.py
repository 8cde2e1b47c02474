"""Run a .tflite file on the WebGPU accelerator that ships in ai-edge-litert, in float32.

It needs a Vulkan driver, for which Mesa's lavapipe will do. Name one in $VK_DRIVER_FILES.
"""

import math
import os

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import GpuOptions, Options

HAS_DRIVER = "VK_DRIVER_FILES" in os.environ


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
