"""The flag sets, spelled out for one model, and what ONNX Runtime computes for each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from kerf.verification.runtimes import ort
from runner import Array, channels_last

CUT_AFTER = ("Add", "Concat", "Conv", "LayerNormalization", "Mul", "Relu", "Softmax")
CALIBRATION_SAMPLES = 2


@dataclass(frozen=True)
class Case:
    model: Path
    flags: list[str]
    inputs: dict[str, Array]  # in ONNX's layout
    cuts: list[str] = field(default_factory=list)
    files: dict[str, Array] = field(default_factory=dict)  # the .npy files that the flags name

    def write_files(self, folder: Path) -> None:
        for name, array in self.files.items():
            np.save(folder / name, array)

    def expected_outputs(self, rounds_weights: bool = False) -> list[Array]:
        """With the declared shapes left out, so that the inputs may have any that work."""
        model = onnx.load(self.model)
        graph = model.graph
        for tensor in graph.initializer if rounds_weights else []:
            if tensor.data_type == onnx.TensorProto.FLOAT:
                halves = numpy_helper.to_array(tensor).astype(np.float16)
                tensor.CopyFrom(numpy_helper.from_array(halves.astype(np.float32), tensor.name))
        names = self.cuts or [output.name for output in graph.output]
        del graph.value_info[:], graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        for value in graph.input:
            value.type.tensor_type.ClearField("shape")
        session = ort.start(model.SerializeToString(), optimized=False)
        return list(session.run(None, self.inputs))


def sample_inputs(model: Path) -> dict[str, Array]:
    arrays = np.load(model.with_suffix(".npz"))
    return {value.name: arrays[value.name] for value in onnx.load(model).graph.input}


def plain(model: Path) -> Case:
    return Case(model, [], sample_inputs(model))


def with_shapes(model: Path, inputs: dict[str, Array]) -> Case:
    shapes = [f"{name}:{','.join(map(str, array.shape))}" for name, array in inputs.items()]
    return Case(model, ["-ois", *shapes], inputs)


def reshaped(model: Path) -> Case:
    """Half as wide, unless the model has its sizes built in."""
    inputs = sample_inputs(model)
    halves = {name: array[..., : array.shape[-1] // 2] for name, array in inputs.items()}
    narrow = with_shapes(model, halves)
    try:
        narrow.expected_outputs()
    except Exception:  # ONNX Runtime's errors share no narrower class
        return with_shapes(model, inputs)
    return narrow


def kept(model: Path) -> Case:
    inputs = sample_inputs(model)
    return Case(model, ["-kat", *inputs], inputs)


def calibrated(model: Path) -> Case:
    inputs = sample_inputs(model)
    flags, files = ["-oiqt"], {}
    for name, array in inputs.items():
        flags += ["-cind", name, f"{name}.npy", "[0]", "[1]"]
        files[f"{name}.npy"] = channels_last(array[:1]).repeat(CALIBRATION_SAMPLES, axis=0)
    return Case(model, flags, inputs, files=files)


def cut(model: Path) -> Case:
    """At a third and a half of the way, among the tensors that depend on the inputs' values."""
    inputs = sample_inputs(model)
    varying, places = set(inputs), list[str]()
    for node in onnx.load(model).graph.node:
        if node.op_type != "Shape" and varying.intersection(node.input):
            varying.update(node.output)
            places += node.output[:1] if node.op_type in CUT_AFTER else []
    cuts = [places[len(places) // 3], places[len(places) // 2]]
    # onnx2tf finds a name with a leading slash only in its own spelling.
    spelt = [f"wa{name}" if name.startswith("/") else name for name in cuts]
    return Case(model, ["-onimc", *spelt], inputs, cuts=cuts)


FLAG_SETS: dict[str, Callable[[Path], Case]] = {
    "none": plain,
    "ois": reshaped,
    "kat": kept,
    "oiqt": calibrated,
    "onimc": cut,
}
