"""LiteRT: its Interpreter, with XNNPACK and without, and CompiledModel."""

from .. import kerf, litert, tflite

RUNNERS = ("builtin", "xnnpack")
HAS_DYNAMIC_SHAPES = True
HAS_APP_TYPES = True
run = litert.run


def convert(model, *flags):
    file = tflite.describe(kerf.convert(model, *flags))
    file.assert_true_signature()
    return file


def more_runners(file):
    """CompiledModel needs to know every size beforehand. It runs twice, on one loaded model."""
    is_static = all(-1 not in port.shape for port in file.inputs + file.outputs)
    return ("compiled", "compiled") if is_static else ()
