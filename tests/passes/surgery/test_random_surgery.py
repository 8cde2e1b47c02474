"""Surgery on random graphs. The oracle is `kerf run` without it, which test_random_graphs.py
compares with ONNX Runtime: shuffled data may be ill-conditioned, so rounding must be the same."""

import re

import numpy as np
import pytest

from random_graphs.generate import generate
from support import kerf, models
from support.surgery import assert_all_close, inspect, joined

SEEDS = pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 3000), marks=pytest.mark.slow)], ids=str
)


def evaluate_or_reason(model, feeds, *flags):
    try:
        return kerf.evaluate(model, feeds, *flags)
    except kerf.Refused as refusal:
        return str(refusal)


def samples_of(case, seed):
    """The inputs that have a static batch, with their data shuffled for three runs."""
    feeds = case.feeds()[0]
    shapes = {x.name: models.declared_shape(x) for x in models.inputs(case.model())}
    leader = max(shapes.values(), key=len, default=[])
    if not leader or not leader[0] or any(isinstance(s[0], str) for s in shapes.values() if s):
        return None
    steering = {value.name for value in case.graph.values if value.steers}
    generator = np.random.default_rng(seed)

    def shuffled(name):
        x = feeds[name]
        return x if name in steering else generator.permutation(x.ravel()).reshape(x.shape)

    stacked = [name for name in feeds if shapes[name][:1] == leader[:1]]
    return [{name: shuffled(name) for name in stacked} for _ in range(3)]


def check_batch(seed):
    case = generate(seed)
    model, samples = case.model(), samples_of(case, seed)
    if not samples:
        return False
    runs = [evaluate_or_reason(model, case.feeds()[0] | sample) for sample in samples]
    if any(isinstance(run, str) for run in runs):
        return False
    stacked = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    size = len(next(iter(stacked.values())))
    batch = "batch" if size == 3 and seed % 2 else size
    actual = evaluate_or_reason(model, case.feeds()[0] | stacked, f"--batch={batch}")
    if isinstance(actual, str):
        assert re.search("cannot run on a batch|repeated for each|10 axes", actual), f"seed {seed}"
        return False
    assert_all_close(actual, joined(runs), f"seed {seed}")
    return True


def check_cut(seed):
    case = generate(seed)
    model, feeds = case.model(), case.feeds()[0]
    computed = {name for node in model.graph.node for name in node.output}
    names = [value.name for value in case.usable if value.name in computed]
    whole = evaluate_or_reason(model, feeds)
    if not names or isinstance(whole, str):
        return False
    name = names[seed % len(names)]

    def run(available, *flags):
        inputs = re.findall(r"^input +(\S+)", inspect(model, *flags).stdout, re.MULTILINE)
        return kerf.evaluate(model, {name: available[name] for name in inputs}, *flags)

    (middle,) = run(feeds, f"--output={name}")
    assert_all_close(run(feeds | {name: middle}, f"--input={name}"), whole, f"seed {seed}")
    return True


@SEEDS
def test_a_batch_is_its_samples_joined(seeds):
    assert sum(map(check_batch, seeds)) >= (0.75 if seeds.start else 0.7) * len(seeds)


@SEEDS
def test_two_halves_make_the_whole(seeds):
    assert sum(map(check_cut, seeds)) >= 0.99 * len(seeds)
