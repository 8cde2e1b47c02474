"""Convert the corpus's PyTorch models with litert-torch, for `make bench` to compare against.

Runs in that peer's own environment. A model that it cannot convert is left out.
"""

import argparse
import sys
from pathlib import Path

import litert_torch
import torch

from corpus.export import enliven
from corpus.table import MODELS


def convert(name: str, path: Path) -> None:
    spec = MODELS[name]
    torch.manual_seed(0)  # the same weights as in the ONNX file
    model = spec.build()
    with torch.no_grad():
        enliven(model, spec)
    litert_torch.convert(model, tuple(spec.sample().values())).export(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    folder: Path = parser.parse_args().out_dir
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        try:
            convert(name, folder / f"{name}.tflite")
        except Exception as error:
            print(f"litert-torch cannot convert {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
