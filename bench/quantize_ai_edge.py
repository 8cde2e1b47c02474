"""Quantize a float .tflite to int8 with ai-edge-quantizer. Runs in that peer's own environment.

Its static recipe takes every op that it can. Since that is hard on transformers, a second file has
only the layers with weights quantized.
"""

import argparse
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import Quantizer, qtyping, recipe

Op = qtyping.TFLOperationName


def with_recipe(model: Path, layers_only: bool) -> Quantizer:
    """The interface stays float32, like that of the other files in the comparison."""
    quantizer = Quantizer(str(model), None if layers_only else recipe.static_wi8_ai8())
    if layers_only:
        for op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED):
            quantizer.add_static_config(".*", op, activation_num_bits=8, weight_num_bits=8)
    else:
        for op in (Op.INPUT, Op.OUTPUT):
            quantizer.update_quantization_recipe(".*", op, algorithm_key="no_quantize")
    return quantizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calibration", "out_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--dynamic", action="store_true", help="a file by its dynamic recipe too")
    args = parser.parse_args()
    if args.dynamic:
        dynamic = Quantizer(str(args.model), recipe.dynamic_wi8_afp32()).quantize()
        dynamic.export_model(str(args.out_dir / "dynamic.tflite"))
    interpreter = Interpreter(str(args.model))
    (signature,) = interpreter.get_signature_list()
    ports = interpreter.get_signature_runner(signature).get_input_details()
    arrays = {}
    for index, (name, x) in enumerate(np.load(args.calibration).items()):
        port = name if name in ports else f"args_{index}"  # litert-torch numbers its inputs
        arrays[port] = x.astype(ports[port]["dtype"])
    count = len(next(iter(arrays.values())))
    samples = [{name: x[i : i + 1] for name, x in arrays.items()} for i in range(count)]
    for name, layers_only in (("all ops", False), ("layers only", True)):
        quantizer = with_recipe(args.model, layers_only)
        ranges = quantizer.calibrate({signature: samples}, num_threads=1)
        quantizer.quantize(ranges).export_model(str(args.out_dir / f"{name}.tflite"))


if __name__ == "__main__":
    main()
