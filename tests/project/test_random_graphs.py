"""Random graphs agree with ONNX Runtime. To see one again, pass its seed to `random_graphs`."""

import pytest

from random_graphs import campaign, extremes, priced, rewriting
from support import kerf, models, profiles, quantized, targets

BATCH = 250
QUICK_SEEDS = 1250
ALL_SEEDS = 20_500  # enough for 20,000 graphs that the oracle takes
QUICK_QUANTIZED_SEEDS = 250
ALL_QUANTIZED_SEEDS = 5000

# The share of the ordinary seeds that must convert, in the quick range and in the long one. A
# documented reason for refusing could be given wrongly too.
CONVERTED = {
    "ethos-u": (0.29, 0.34),
    "few-operators": (0.98, 0.995),
    "gpu": (0.39, 0.465),
    "micro": (0.62, 0.665),
    "old-runtime": (0.85, 0.92),
    "rank-4": (0.95, 0.935),
}


def passing(reports):
    reports = list(reports)
    if any(reports):
        pytest.fail("\n".join(filter(None, reports)), pytrace=False)
    return reports


def run_on(target, seeds):
    return passing(campaign.run(seeds, target=target))


def batches(quick, total):
    for first in range(0, total, BATCH):
        yield pytest.param(first, marks=[pytest.mark.slow] if first >= quick else [])


@pytest.mark.parametrize("first", list(batches(QUICK_SEEDS, ALL_SEEDS)))
def test_random_graphs(first):
    reports = passing(campaign.run(range(first, first + BATCH)))
    assert len(reports) >= 0.98 * BATCH, "the oracle refuses too many graphs"


@pytest.mark.parametrize("first", list(batches(QUICK_QUANTIZED_SEEDS, ALL_QUANTIZED_SEEDS)))
def test_quantized_random_graphs(first):
    reports = passing(campaign.run(range(first, first + BATCH), quantize=True))
    assert len(reports) >= 0.74 * BATCH, "too many graphs have no integer form"


@pytest.mark.parametrize(
    "seeds", [range(50), pytest.param(range(50, 400), marks=pytest.mark.slow)], ids=str
)
def test_forms_that_are_chosen_by_cost(seeds):
    reports = passing(campaign.run(priced.FIRST_SEED + seed for seed in seeds))
    assert len(reports) >= 0.95 * len(seeds), "the oracle refuses too many graphs"


@pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.slow)], ids=str
)
def test_no_rewrite_harms_what_is_quantized_later(target, seeds):
    passing(rewriting.run(seeds, target))


@pytest.mark.parametrize("target", targets.OTHERS)
@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 2000), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs_on_other_targets(target, seeds):
    reports = run_on(target, seeds)
    # About one graph in six has a size that only running reveals.
    share = 0.99 if targets.load(target).HAS_DYNAMIC_SHAPES else 0.82
    assert len(reports) >= share * len(seeds), "too many graphs are not counted"


@pytest.mark.parametrize("profile", profiles.NAMES)
@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs_on_devices(profile, seeds):
    least = CONVERTED[profile][seeds.start > 0]
    run_on(profile, [seed for seed in seeds if extremes.are_in(seed)])
    seeds = [seed for seed in seeds if not extremes.are_in(seed)]
    assert run_on(profile, seeds).count(None) >= least * len(seeds), "too few graphs convert"


@pytest.mark.parametrize("profile", profiles.NAMES)
def test_a_device_refuses_only_for_reasons_in_the_manual(profile):
    manual = " ".join((kerf.ROOT / "docs" / "devices.md").read_text().split())
    assert [words for words in profiles.load(profile).REFUSALS if words not in manual] == []


def test_each_cause_of_a_refusal_must_be_documented():
    known, other = 'node "a" (Relu): a tensor is empty', 'node "b" (Relu): it has no relu'
    refusal = f"kerf: error: 2 nodes will not convert:\n  {known}\n    try: this\n  {other}"
    assert profiles.undocumented("micro", refusal) == [other]


COMPUTED_STEP = models.build(
    """(int64[1] step, float[5,7,7,7] x) => (y) {
        rows = Slice(table, start, end, "", step) y = Add(rows, x) }""",
    {"table": models.random(6, 7, 7, 7), "start": [-5], "end": [2**31 - 1]},
)
RESIZED_BYTES = models.build(
    """(int8[1,8,6] x, int8[2,16,1] z) => (y) {
        r = Resize<axes=[2,0,1], coordinate_transformation_mode="asymmetric", nearest_mode="ceil",
                   keep_aspect_ratio_policy="not_smaller">(x, "", "", sizes)
        y = GreaterOrEqual(r, z) }""",
    {"sizes": [12, 2, 10]},
    opset=19,
)


@pytest.mark.parametrize(
    ("profile", "model"), [("gpu", COMPUTED_STEP), ("micro", COMPUTED_STEP), ("gpu", RESIZED_BYTES)]
)
def test_rare_refusals_are_in_the_manual(profile, model):
    with pytest.raises(kerf.Refused) as refusal:
        profiles.load(profile).convert(model)
    assert profiles.undocumented(profile, refusal.value) == []
