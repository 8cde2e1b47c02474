"""A device that takes no tensor above rank 4."""

FLAGS = ("--max-rank", "4")
MAX_RANK = 4
MAX_ANGLE = 1e6
REFUSALS = {
    "an input or output of higher rank is refused": "the (in|out)put .* no tensor above rank 4",
}


def assert_accepted(file):
    assert all(len(tensor.shape) <= MAX_RANK for tensors in file.tensors for tensor in tensors)
