"""Each device that flags describe, behind one interface. A module here has:

FLAGS                   that ask for the device
assert_accepted(file)   fails unless the device takes all of this tflite description
REFUSALS                why kerf may refuse a random graph: from words of docs/devices.md to a
                        pattern for the cause

It may have MAX_RANK, to which the inputs and outputs of random graphs are then flattened;
and, in place of LiteRT's (see targets/):

RUNNERS, run(file, feeds, runner), HAS_DYNAMIC_SHAPES, narrow(array)
HAS_INT64               false if int64 inputs and outputs become int32
MAX_ANGLE               beyond which XNNPACK's sines are wrong, where no rank can hide them from it
SCHEMES                 those of --quantize that it takes

and, if it has no floats:

QUANTIZED_MODES         what may follow --quantize; random graphs get one each

A profile serves as a target: `check(model, target="gpu")`.
"""

import importlib
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ..targets import litert

NAMES = sorted(path.stem.replace("_", "-") for path in Path(__file__).parent.glob("[a-z]*.py"))


def narrow_int64(array):
    """Such an input becomes int32."""
    array, limits = np.asarray(array), np.iinfo(np.int32)
    return array.clip(limits.min, limits.max) if array.dtype == np.int64 else array


def undocumented(name, refusal):
    """The causes in this message that are none of the device's REFUSALS."""
    lines = str(refusal).partition("kerf: error: ")[2].splitlines()
    causes = [line.strip() for line in lines if not re.match(r" +try: |\d+ nodes will not", line)]
    assert causes, f"it gives no cause: {refusal}"
    patterns = load(name).REFUSALS.values()
    return [cause for cause in causes if not any(re.search(each, cause) for each in patterns)]


def load(name):
    device = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")

    def convert(model, *flags):
        file = litert.convert(model, *device.FLAGS, *flags)
        device.assert_accepted(file)
        return file

    return SimpleNamespace(**vars(litert) | vars(device) | {"convert": convert})
