"""Sessions of ONNX Runtime, which runs both the source and a converted ONNX file."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from kerf.verification.settings import Array

VERSION = f"ONNX Runtime {onnxruntime.__version__}"


def start(
    model: str | Path | bytes,
    *,
    optimized: bool,
    threads: int = 1,
    config: Mapping[str, str] | None = None,
    saved_as: Path | None = None,
) -> Any:
    """Unless it is optimized, the session computes each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors come as exceptions too
    options.intra_op_num_threads = threads
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if saved_as:
        options.optimized_model_filepath = str(saved_as)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session: Any, feeds: Mapping[str, Array]) -> list[Array]:
    """Tensors pass as bytes, since ONNX Runtime knows no NumPy type for bfloat16."""
    arrays = {name: np.array(array, order="C") for name, array in feeds.items()}
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    values = {name: wrap(x, helper.np_dtype_to_tensor_dtype(x.dtype)) for name, x in arrays.items()}
    results = []
    for value in session.run_with_ort_values(None, values):
        dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
        if dtype.hasobject:
            raise TypeError("an output holds strings")
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        results.append(np.frombuffer(data, dtype).reshape(value.shape()))
    return results
