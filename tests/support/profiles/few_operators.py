"""A device without the operators that accelerators most often lack."""

AVOIDED = [
    "ABS", "NEG", "SIGN", "POW", "PRELU", "LEAKY_RELU", "HARD_SWISH", "GELU", "GATHER_ND", "TILE",
    "BROADCAST_TO", "BATCH_MATMUL", "RELU", "RELU6", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR",
    "REDUCE_ALL", "MEAN",
]  # fmt: skip
FLAGS = ("--avoid", ",".join([*AVOIDED, "GROUPED_CONV"]))
REFUSALS = {}


def assert_accepted(file):
    assert not set(file.ops) & set(AVOIDED)
    for op in file.operators:
        assert op.name != "CONV_2D" or op.inputs[0].shape[3] in (op.inputs[1].shape[3], -1)
