"""Quantize a model to int8 with ONNX Runtime's static quantizer, in four ways.

Runs in the corpus environment, since the preprocessing needs SymPy. A way that fails is left out.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization

OP_SETS = {"all ops": None, "layers only": ["Conv", "Gemm", "MatMul"]}
METHODS = ("MinMax", "Percentile")
STRIDE = 4  # otherwise, every activation of every sample is held in memory at once


class Reader:
    def __init__(self, path: Path) -> None:
        self.arrays = dict(np.load(path))
        self.set_range(0, len(self))

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def set_range(self, start_index: int, end_index: int) -> None:
        self.pending = iter(range(start_index, end_index))

    def get_next(self) -> dict[str, Any] | None:
        i = next(self.pending, None)
        return None if i is None else {name: x[i : i + 1] for name, x in self.arrays.items()}


def quantize(model: Path, reader: Reader, ops: list[str] | None, method: str, path: Path) -> None:
    quantization.quantize_static(
        model,
        path,
        reader,
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=ops,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        extra_options={"CalibStridedMinMax": STRIDE},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calibration", "out_dir"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(args.model, prepared)
        for (op_set, ops), method in itertools.product(OP_SETS.items(), METHODS):
            path = args.out_dir / f"{op_set}, {method}.onnx"
            try:
                quantize(prepared, Reader(args.calibration), ops, method, path)
            except Exception as error:
                print(f"ONNX Runtime fails with {path.stem}: {error!r}", file=sys.stderr)


if __name__ == "__main__":
    main()
