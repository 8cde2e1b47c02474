"""Ship a model with its pre- and post-processing: a photo of any size in, its three likeliest
digits out, as one file.

    python examples/whole_pipeline.py reader.tflite
"""

import sys
from pathlib import Path

import numpy as np

import kerf

classify = kerf.load(Path(__file__).with_name("digits.onnx"))  # [batch, 1, 8, 8], ink is 1
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
MEAN, SCALE = 255, -255  # white paper becomes 0, and black ink 1


def read_digit(photo: kerf.Tensor) -> dict[str, kerf.Tensor]:
    grey = kerf.cast(photo, kerf.float32) @ LUMINANCE
    small = kerf.resize(grey[None, None], "linear", output_shape=(1, 1, 8, 8))
    probabilities = classify((small - MEAN) / SCALE)
    odds, digits = kerf.topk(probabilities[0], 3)
    return {"digits": digits, "odds": odds}


def main() -> None:
    photo = kerf.InputInfo([("height", 8, 4096), ("width", 8, 4096), 3], kerf.uint8)
    reader = kerf.compile(read_digit, args=[photo])
    print(reader.trace())
    print(reader.save(sys.argv[1]), end="")


if __name__ == "__main__":
    main()
