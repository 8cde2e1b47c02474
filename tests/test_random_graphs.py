"""Random graphs agree with ONNX Runtime. To see one again, pass its seed to `random_graphs`."""

import pytest

from random_graphs import campaign

BATCH = 250
QUICK_SEEDS = 1250
ALL_SEEDS = 20_500  # enough for 20,000 graphs that the oracle takes


def batches():
    for first in range(0, ALL_SEEDS, BATCH):
        yield pytest.param(first, marks=[pytest.mark.slow] if first >= QUICK_SEEDS else [])


@pytest.mark.parametrize("first", list(batches()))
def test_random_graphs(first):
    reports = list(campaign.run(range(first, first + BATCH)))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    assert len(reports) >= 0.98 * BATCH, "the oracle refuses too many graphs"
