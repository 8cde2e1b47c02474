"""Quantize a model to int8 with NNCF, for OpenVINO. Runs in that peer's own environment.

Besides its default, a convolutional network gets its two more accurate settings, and a transformer
the one that it has for those.
"""

import argparse
from pathlib import Path
from typing import Any

import nncf
import numpy as np
import openvino

MIXED = {"preset": nncf.QuantizationPreset.MIXED}
CONVOLUTIONAL: dict[str, dict[str, Any]] = {
    "mixed": MIXED,
    "mixed, slow bias correction": MIXED | {"fast_bias_correction": False},
}
TRANSFORMER: dict[str, dict[str, Any]] = {"transformer": {"model_type": nncf.ModelType.TRANSFORMER}}

# NNCF 3.4 fails on a lookup whose indices are constant, as BERT's token types are.
TABLES = nncf.IgnoredScope(types=["Gather"], validate=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calibration", "out_dir"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    arrays = dict(np.load(args.calibration))
    count = len(next(iter(arrays.values())))
    samples = [{name: x[i : i + 1] for name, x in arrays.items()} for i in range(count)]
    model = openvino.convert_model(args.model)
    attends = sum(op.get_type_name() == "Convolution" for op in model.get_ops()) <= 1
    for name, settings in {"default": {}, **(TRANSFORMER if attends else CONVOLUTIONAL)}.items():
        quantized = nncf.quantize(
            model, nncf.Dataset(samples), subset_size=count, ignored_scope=TABLES, **settings
        )
        openvino.save_model(quantized, args.out_dir / f"{name}.xml", compress_to_fp16=False)


if __name__ == "__main__":
    main()
