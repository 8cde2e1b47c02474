"""A device that takes no tensor above rank 4."""

FLAGS = ("--max-rank", "4")
REFUSED_SHARE = 0.25  # nearly all for an input or output of higher rank


def assert_accepted(file):
    assert all(len(tensor.shape) <= 4 for tensors in file.tensors for tensor in tensors)
