"""LiteRT, with XNNPACK and without."""

from .. import kerf, litert, tflite

RUNNERS = ("builtin", "xnnpack")
HAS_DYNAMIC_SHAPES = True
run = litert.run


def convert(model, *flags):
    file = tflite.describe(kerf.convert(model, *flags))
    file.assert_true_signature()
    return file
