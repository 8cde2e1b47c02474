"""Random graphs agree with ONNX Runtime. To see one again, pass its seed to `random_graphs`."""

import pytest

from random_graphs import campaign, rewriting
from support import profiles, quantized, targets

BATCH = 250
QUICK_SEEDS = 1250
ALL_SEEDS = 20_500  # enough for 20,000 graphs that the oracle takes
QUICK_QUANTIZED_SEEDS = 250
ALL_QUANTIZED_SEEDS = 5000


def batches(quick, total):
    for first in range(0, total, BATCH):
        yield pytest.param(first, marks=[pytest.mark.slow] if first >= quick else [])


@pytest.mark.parametrize("first", list(batches(QUICK_SEEDS, ALL_SEEDS)))
def test_random_graphs(first):
    reports = list(campaign.run(range(first, first + BATCH)))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    assert len(reports) >= 0.98 * BATCH, "the oracle refuses too many graphs"


@pytest.mark.parametrize("first", list(batches(QUICK_QUANTIZED_SEEDS, ALL_QUANTIZED_SEEDS)))
def test_quantized_random_graphs(first):
    reports = list(campaign.run(range(first, first + BATCH), quantize=True))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    assert len(reports) >= 0.6 * BATCH, "too many graphs have no integer form"


@pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.slow)], ids=str
)
def test_no_rewrite_harms_what_is_quantized_later(target, seeds):
    reports = list(rewriting.run(seeds, target))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)


@pytest.mark.parametrize("target", targets.OTHERS)
@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 2000), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs_on_other_targets(target, seeds):
    reports = list(campaign.run(seeds, target=target))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    # About one graph in eight has a size that only running reveals.
    share = 0.9 if targets.load(target).HAS_DYNAMIC_SHAPES else 0.8
    assert len(reports) >= share * len(seeds), "too many graphs are not counted"


@pytest.mark.parametrize("profile", profiles.NAMES)
@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs_on_devices(profile, seeds):
    reports = list(campaign.run(seeds, target=profile))
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    assert len(reports) >= 0.75 * len(seeds), "too many graphs are not counted"
    refusals = [report for report in reports if report is not None]
    assert len(refusals) <= profiles.load(profile).REFUSED_SHARE * len(reports), refusals
