"""Small models, their conversions, and faults to plant in those."""

import warnings

import numpy as np
import onnx

import kerf
from support import models, tflite
from support.models import random

MARK = np.float32(0.8137)  # one weight of the network's second layer, to be found in any file


def network(shape="1,3,8,8"):
    second = random(8, 8, 1, 1, seed=1) / 3
    second[2, 5] = MARK
    weights = {"w1": random(8, 3, 3, 3) / 5, "w2": second, "w3": random(4, 8, 1, 1) / 3}
    model = models.build(
        f"""(float[{shape}] x) => (early, y) {{
            c1 = Conv <pads = [1, 1, 1, 1]> (x, w1)
            t1 = Tanh(c1)
            early = Neg(t1)
            c2 = Conv(t1, w2)
            r2 = Relu(c2)
            y = Conv(r2, w3)
        }}""",
        weights,
    )
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def renamed(model, **names):
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def convert(model, folder, name="model.tflite", **options):
    """The paths of the source and of its conversion."""
    source, converted = folder / "source.onnx", folder / name
    onnx.save(model, source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kerf.Notice)
        kerf.convert(source, converted, **options)
    return source, converted


def verify_against(source, other, folder, **options):
    """As if the converter had made `other` of the source."""
    return kerf.verify(source, convert(other, folder)[1], **options)


def alter_mark(converted, factor):
    """In whichever file holds it, as bytes or in hexadecimal."""
    old, new = MARK.tobytes(), np.float32(MARK * factor).tobytes()
    files = converted.rglob("*") if converted.is_dir() else converted.parent.glob("model.*")
    count = 0
    for path in (path for path in files if path.is_file()):
        content = path.read_bytes()
        for spell in (bytes, lambda data: data.hex().upper().encode()):
            count += content.count(spell(old))
            content = content.replace(spell(old), spell(new))
        path.write_bytes(content)
    assert count == 1


def weights_of(content, layer):
    """Those of a LiteRT file's convolution or dense layer, as a view of the bytearray."""
    file = tflite.describe(content)
    layers = [op for op in file.operators if op.name in ("CONV_2D", "FULLY_CONNECTED")]
    tensor = layers[layer].inputs[1]
    if not tensor.is_constant:  # it is dequantized first
        tensor = next(op.inputs[0] for op in file.operators if tensor in op.outputs)
    model = tflite.schema.Model.GetRootAs(content, 0)
    buffer = model.Buffers(model.Subgraphs(0).Tensors(tensor.index).Buffer())
    data = buffer.DataAsNumpy()
    if buffer.Size():
        data = np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return data.view(tensor.dtype)


def scramble_layer(converted, layer):
    """As a wrong layout would."""
    content = bytearray(converted.read_bytes())
    weights = weights_of(content, layer)
    weights[:] = weights[::-1].copy()
    converted.write_bytes(content)


def verdicts(found):
    return {output.name: output.verdict for output in found.outputs}
