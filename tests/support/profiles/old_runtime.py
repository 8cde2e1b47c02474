"""TensorFlow Lite 2.4, from December 2020."""

from ai_edge_litert.schema_py_generated import BuiltinOperator

FLAGS = ("--litert-version", "2.4")
REFUSALS = {
    "on 2.4, casts of int8": "no cast for int8|CAST: .* needs TensorFlow Lite 2.8",
    "other sums and products of int64": "has no (add|sub|mul) for int64",
    "test for a NaN": "the model tests for a NaN",
    "the scatters that need a later operator": "has no scatter_nd",
}

LAST_OPERATOR = "CUMSUM"
# The versions that it registers, for the operators that have gained one since.
NEWEST = {
    "ABS": 2, "ADD": 3, "CAST": 1, "CONCATENATION": 3, "CONV_2D": 5, "DEQUANTIZE": 4, "EXP": 1,
    "FULLY_CONNECTED": 9, "GATHER": 4, "GATHER_ND": 2, "LOG": 1, "MUL": 4, "PAD": 3, "PADV2": 3,
    "REDUCE_MAX": 2, "REDUCE_MIN": 2, "RELU": 2, "RELU6": 2, "RESIZE_BILINEAR": 3,
    "REVERSE_V2": 2, "RSQRT": 1, "SLICE": 4, "SQRT": 1, "STRIDED_SLICE": 4, "TILE": 2,
    "TRANSPOSE": 5, "TRANSPOSE_CONV": 3,
}  # fmt: skip


def assert_accepted(file):
    for op in file.operators:
        assert getattr(BuiltinOperator, op.name) <= getattr(BuiltinOperator, LAST_OPERATOR), op
        assert op.version <= NEWEST.get(op.name, op.version), op
