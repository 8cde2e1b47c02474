"""Redo the README's picture of --report: report_picture.py OUT.png"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from . import kerf
from .browser import Browser

MODEL = kerf.ROOT / ".corpus" / "mobilenet_v3_large.onnx"
WINDOW = (1100, 1266)


def main(path):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "sample.npy", np.load(MODEL.with_suffix(".npz"))["input"])
        kerf.output(
            *("convert", MODEL, "-o", folder / "int8.tflite", "--report", folder / "report.html"),
            *("--quantize", "int8", "--io-type", "int8", "--calibration", folder / "sample.npy"),
        )
        with Browser(folder / "profile") as browser:
            browser.open(folder / "report.html", size=WINDOW)
            picture = Image.open(io.BytesIO(browser.screenshot()))
    picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=4).save(
        path, optimize=True
    )


if __name__ == "__main__":
    main(sys.argv[1])
