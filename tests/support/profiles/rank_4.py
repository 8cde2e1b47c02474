"""A device that takes no tensor above rank 4."""

FLAGS = ("--max-rank", "4")
MAX_RANK = 4
REFUSED_SHARE = 0.2  # nearly all for a dynamic input of higher rank


def assert_accepted(file):
    assert all(len(tensor.shape) <= MAX_RANK for tensors in file.tensors for tensor in tensors)
