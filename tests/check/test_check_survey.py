"""How often --check errs, on random graphs and the corpus. `pytest -s` prints the counts."""

import operator
import random
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest

import kerf
from random_graphs.generate import generate
from support import faults, oracle
from support.kerf import ROOT, on_disk

pytestmark = pytest.mark.filterwarnings("ignore::kerf.Notice")

CORPUS = sorted((ROOT / ".corpus").glob("*.onnx"))

# An ellipsis stands for the shapes or the data of the graph's own inputs.
SETTINGS = [
    {},
    {"to": "onnx"},
    {"to": "openvino"},
    {"to": "saved-model"},
    {"to": "stablehlo", "shape": ...},
    {"profile": "gpu", "shape": ...},
    {"profile": "micro", "shape": ...},
    {"max_rank": 4, "litert_version": "2.4"},
    {"quantize": "int4"},
    {"quantize": "int8", "calibration": ...},
    {"quantize": "int8", "calibration": ..., "shape": ..., "profile": "ethos-u", "io_type": "int8"},
]

# On made-up masks, a softmax hides whole rows and gives NaN, for which only a later softmax's
# result is tested. The GPU's form has no such NaN (docs/accuracy.md).
TRUE_ALARMS = [(175, {"profile": "gpu", "shape": ...})]


def outcome(convert, **options):
    """In a word, and the message of a failure."""
    try:
        convert(check=True, **options)
    except kerf.CheckError as error:
        if "the pass quantize brings it below" in str(error):
            return "collapses", str(error)
        return "needs a feed" if "nothing could be compared" in str(error) else "fails", str(error)
    return "passes", ""


def right_conversions(folder, seed):
    case = generate(seed)
    path, feeds = on_disk(case.model(), folder), case.feeds()[0]
    own = {"shape": {name: list(x.shape) for name, x in feeds.items()}, "calibration": feeds}
    for index, settings in enumerate(SETTINGS):
        options = {"to": "litert", "channels_last": bool(case.flags)} | settings
        options |= {name: own[name] for name in own if name in settings}

        def convert(output=folder / f"out{index}", options=options, **more):
            kerf.convert(path, output, **options, **more)

        try:
            convert()
        except kerf.Error:
            continue
        word, message = outcome(convert)
        yield word, f"seed {seed} with {settings}: {message}"


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(400), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_right_conversions_raise_no_alarm(tmp_path, seeds):
    found = [each for seed in seeds for each in right_conversions(tmp_path, seed)]
    counts = Counter(word for word, _ in found)
    print(dict(counts))
    alarms = [message.partition(": the check")[0] for word, message in found if word == "fails"]
    assert alarms == [f"seed {seed} with {how}" for seed, how in TRUE_ALARMS if seed in seeds]
    # Quantizing does ruin a few, such as seed 100, whose product has 0 dB on LiteRT as well.
    assert counts["collapses"] <= 0.001 * len(found)
    assert counts["passes"] >= 0.975 * len(found) > 7.5 * len(seeds)


@pytest.mark.corpus
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_the_corpus_passes(tmp_path, path):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        report = kerf.convert(path, tmp_path / "a.tflite", check=True, channels_last=True)
    assert "outputs are " in report
    assert not [notice for notice in notices if "--feed" in str(notice.message)]


# ---- Planted faults ----

OPS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(kerf, name) for name in ("abs", "exp", "sqrt", "tanh", "sigmoid", "floor")},
    "min": kerf.minimum,
    "max": kerf.maximum,
}
ERRORS = {
    "small": lambda y: y * 1.001 if "float" in y.dtype else y + 1,
    "sign": lambda y: -y,
    "layout": lambda y: kerf.flip(y, -1),
}


def changes_results(converted, runs):
    """By ONNX Runtime, on the inputs that came with the graph."""
    try:
        session = oracle.session(onnx.load(converted))
        for feeds, expected in runs:
            for got, want in zip(session.run(None, feeds), expected, strict=True):
                oracle.assert_close(got, np.asarray(want))
    except Exception:
        return True
    return False


def planted_faults(folder, seed):
    case = generate(seed)
    model, output, sites = case.model(), folder / "out.onnx", []
    path = on_disk(model, folder)
    faults.convert(path, output, lambda name, op, _: sites.append((name, op)), "simplify")
    sites = [site for site in sites if site[1] in OPS]
    try:
        source = oracle.session(model)
        runs = [(feeds, source.run(None, feeds)) for feeds in case.feeds()]
    except Exception:  # the oracle takes each step, but not always the whole
        return
    if not sites or changes_results(output, runs):
        return
    for kind, spoil in ERRORS.items():
        name, op = random.Random(f"{seed} {kind}").choice(sites)
        rewrite = faults.replacing(name, op, lambda *x, op=op, spoil=spoil: spoil(OPS[op](*x)))

        def convert(rewrite=rewrite, **options):
            faults.convert(path, output, rewrite, "simplify", **options)

        try:
            convert()
        except kerf.Error:  # the tensor API has no such op for this type or rank
            continue
        if changes_results(output, runs):
            word, message = outcome(convert)
            is_named = f'the pass planted is at fault, at node "{name}"' in message
            yield "named" if is_named else word, f"seed {seed}, {kind}, {name} {op}: {message}"


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(500), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_planted_faults_are_caught(tmp_path, seeds):
    found = [each for seed in seeds for each in planted_faults(tmp_path, seed)]
    counts = Counter(word for word, _ in found)
    print(dict(counts), *(text for word, text in found if word in ("passes", "fails")), sep="\n")
    assert len(found) > 1.7 * len(seeds)
    assert counts["passes"] <= 0.015 * len(found)  # the rate in docs/checking.md
    assert counts["named"] >= 0.94 * len(found)
