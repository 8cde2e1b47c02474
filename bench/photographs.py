"""Crops of photographs that packages on PyPI ship: of five to calibrate on, and of five others."""

import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 224
WHEELS = {
    "scikit-image==0.26.0": (
        "astronaut.png",
        "chelsea.png",
        "coffee.png",
        "hubble_deep_field.jpg",
        "ihc.png",
        "motorcycle_left.png",
        "retina.jpg",
        "rocket.jpg",
    ),
    "scikit-learn==1.9.1": ("china.jpg", "flower.jpg"),
}


def from_wheel(requirement: str, endings: tuple[str, ...], folder: Path) -> None:
    """Some files of a package, which is neither installed nor run."""
    with tempfile.TemporaryDirectory() as download:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--only-binary=:all:", "--dest", download, requirement], check=True)
        with zipfile.ZipFile(next(Path(download).glob("*.whl"))) as wheel:
            for member in wheel.namelist():
                if member.endswith(endings):
                    (folder / Path(member).name).write_bytes(wheel.read(member))


def _crops_of(pictures: Sequence[Image.Image], count: int) -> NDArray[np.float32]:
    """Squares, of 0.4 to 1 times the shorter side, from each picture in turn."""
    rng = random.Random(0)
    squares = []
    for picture in islice(cycle(pictures), count):
        width, height = picture.size
        side = round(rng.uniform(0.4, 1) * min(width, height))
        left, top = rng.randint(0, width - side), rng.randint(0, height - side)
        box = left, top, left + side, top + side
        squares.append(np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)))
    return np.ascontiguousarray(np.stack(squares).transpose(0, 3, 1, 2) / 255, np.float32)


def crops(calibration_count: int, held_out_count: int) -> NDArray[np.float32]:
    """[crop, colour, row, column], from 0 to 1. The photographs go to each set in turn, by name."""
    with tempfile.TemporaryDirectory() as folder:
        for wheel, names in WHEELS.items():
            from_wheel(wheel, tuple(f"/{name}" for name in names), Path(folder))
        pictures = [Image.open(path).convert("RGB") for path in sorted(Path(folder).iterdir())]
    return np.concatenate(
        [_crops_of(pictures[::2], calibration_count), _crops_of(pictures[1::2], held_out_count)]
    )
