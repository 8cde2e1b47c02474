"""OpenVINO's CPU plugin, on one thread and in float32."""

import collections
import functools
import re
from xml.etree import ElementTree

import numpy as np
import openvino as ov

from kerf.verification.runtimes.openvino import OpenVINO, core, dtype_of

from . import Port, write

RUNNERS = ("cpu",)
HAS_DYNAMIC_SHAPES = True


def _port(output, declared):
    """The runtime infers shapes anew, and may know less than the file says; but nothing else."""
    shape = tuple(int(dim.text) for dim in declared)
    assert output.partial_shape.compatible(ov.PartialShape(list(shape)))
    (name,) = output.names
    return Port(name, dtype_of(output.element_type), shape)


class File:
    def __init__(self, path, folder=None):
        self.path, self.folder = path, folder
        self.model = core().read_model(path)
        # Python's parser takes fewer characters than OpenVINO's.
        self.xml = ElementTree.fromstring(re.sub(rb"&#\d+;|[\x80-\xff]", b"?", path.read_bytes()))
        inputs = self.xml.findall("layers/layer[@type='Parameter']/output/port")
        outputs = self.xml.findall("layers/layer[@type='Result']/input/port")
        self.inputs = [_port(*pair) for pair in zip(self.model.inputs, inputs, strict=True)]
        self.outputs = [_port(*pair) for pair in zip(self.model.outputs, outputs, strict=True)]
        types = (layer.get("type") for layer in self.xml.iter("layer"))
        self.ops = collections.Counter(
            name for name in types if name not in ("Parameter", "Const", "Result")
        )

    @functools.cached_property
    def runtime(self):
        return OpenVINO(self.model)

    @property
    def compiled(self):
        return self.runtime.compiled

    def kernels(self):
        """The type and the precision of each layer that the plugin runs."""
        infos = (op.get_rt_info() for op in self.compiled.get_runtime_model().get_ordered_ops())
        return [(i["layerType"].astype(str), i["runtimePrecision"].astype(str)) for i in infos]


def convert(model, *flags):
    return File(*write(model, "model.xml", *flags))


def run(file, feeds, runner="cpu"):
    return file.runtime.run([np.asarray(feeds[port.name]) for port in file.inputs])
