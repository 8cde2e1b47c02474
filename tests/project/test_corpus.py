"""Real architectures, as `make corpus` exports them."""

import numpy as np
import pytest

from support import targets
from support.check import check
from support.conditioning import check_against_float64
from support.corpus import (
    CONVOLUTIONAL,
    CORPUS,
    ILL_CONDITIONED,
    MARKS,
    OTHERS,
    check_recorded_inputs,
    may_round_too_much,
    recorded_feeds,
)

pytestmark = MARKS


def padded_tokens(batch, length):
    generator = np.random.default_rng(length)
    lengths = generator.integers(1, length, size=(batch, 1), endpoint=True)
    return {
        "input_ids": generator.integers(30522, size=(batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


def test_every_exported_model_is_listed():
    assert {path.stem for path in CORPUS.glob("*.onnx")} == {*CONVOLUTIONAL, *OTHERS}


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_converts_without_flags(name, request):
    may_round_too_much(request, name)
    check_recorded_inputs(name)


def test_the_ill_conditioned_model_against_float64():
    path = CORPUS / f"{ILL_CONDITIONED}.onnx"
    x = recorded_feeds(path)["input"]
    check_against_float64(path, [{"input": np.roll(x, 16 * step, -1)} for step in range(8)])


def test_one_bert_file_is_right_at_three_shapes():
    shapes = [(1, 1), (3, 17), (2, 128)]
    file = check(CORPUS / "bert_mini.onnx", [padded_tokens(*shape) for shape in shapes])
    assert file.outputs[0].shape == (-1, -1, 256)


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_channels_last_leaves_no_transpose(name):
    assert check_recorded_inputs(name, "--channels-last").ops["TRANSPOSE"] == 0


@pytest.mark.parametrize("name", OTHERS)
def test_converts_with_channels_last(name, request):
    may_round_too_much(request, name)
    check_recorded_inputs(name, "--channels-last")


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
@pytest.mark.parametrize("target", targets.OTHERS)
def test_converts_for_the_other_targets(target, name):
    check_recorded_inputs(name, target=target)
