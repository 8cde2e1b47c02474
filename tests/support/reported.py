"""Models for the tests of --report and --json."""

import numpy as np
import onnx

from . import models, quantized, tflite

HOSTILE = [
    "<script>document.title='owned'</script>",
    '"><img src=x onerror=alert(1)>',
    "</title></svg></td></table><h1>&amp;&lt;<!--",
    "' onload='x' \\\"}] %s %n",
    "tab\tline\nescape\x1b[31m\x7f\x85",
    "gnp.\u202eexe zero\u200bwidth",
    "naïve 層 🙂",
    "latin@@",  # whose @@ `save` turns into bytes that are not UTF-8
]
NOT_UTF8 = b"\xe9\xff"


def named(model, names):
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


def save(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString().replace(b"latin@@", b"latin" + NOT_UTF8))
    return path


WEIGHTS = {
    "filter": models.random(32, 4, 3, 3) / 4,
    "matrix": models.random(288, 32) / 16,
    "last": models.random(32, 5) / 4,
}


def network():
    text = """(float[1,4,5,5] x) => (y) {
        c = Conv(x, filter)
        r = Relu(c)
        f = Flatten(r)
        m = MatMul(f, matrix)
        t = Tanh(m)
        y = MatMul(t, last)
    }"""
    return named(models.build(text, WEIGHTS), ["stem", "relu", "flat", "big", "tanh", "head"])


def calibration(folder):
    np.save(folder / "samples.npy", np.stack(quantized.all_measured(models.random(16, 4, 5, 5))))
    return ["--calibration", folder / "samples.npy"]


def feed(folder, array):
    np.save(folder / "feed.npy", array)
    return ["--feed", folder / "feed.npy"]


def clipped_int8(folder):
    """Flags with which `network` fails its check: the input is far beyond the calibrated range."""
    data = feed(folder, 1000 * np.sign(models.random(1, 4, 5, 5)) + 3000)
    return ["--quantize", "int8", *calibration(folder), *data, "--min-snr", "25", "--check"]


def hostile(last_op="Erf"):
    """A chain whose nodes and tensors have the hostile names, as do its symbol and its producer."""
    tensors = [f"{HOSTILE[1]} in", *HOSTILE]
    ops = [*(["MatMul", "Tanh"] * len(HOSTILE))[: len(HOSTILE) - 1], last_op]
    nodes = [
        onnx.helper.make_node(op, [tensors[i], "w"][: 1 + (op == "MatMul")], [name], name)
        for i, (op, name) in enumerate(zip(ops, HOSTILE, strict=True))
    ]
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [HOSTILE[0], 32])]
        for name in (tensors[0], tensors[-1])
    ]
    weights = [onnx.numpy_helper.from_array(models.random(32, 32) / 6, "w")]
    return onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "hostile", *ends, weights),
        producer_name=HOSTILE[2],
        opset_imports=[onnx.helper.make_opsetid("", 18)],
    )


def constant_bytes(file):
    """Of a .tflite file, given as its `tflite.describe`."""
    model = tflite.schema.ModelT.InitFromPackedBuf(file.content)
    used = {tensor.buffer for graph in model.subgraphs for tensor in graph.tensors} - {0}
    return sum(len(model.buffers[index].data) for index in used)
