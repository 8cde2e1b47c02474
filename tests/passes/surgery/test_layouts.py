"""--layout, against ONNX Runtime and NumPy's transpose."""

import pytest

from support import models, oracle, prepared
from support.models import random

MODEL = models.build(
    "(float[N,3,H,5] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }", {"w": random(6, 3, 3, 3)}
)
SAME, LAST = (0, 1, 2, 3), (0, 2, 3, 1)


def check_turns(flags, of_input, of_output, target="litert"):
    x = random(2, 3, 4, 5)
    expected = [oracle.run(MODEL, {"x": x})[0].transpose(of_output)]
    return prepared.check(MODEL, flags, {"x": x.transpose(of_input).copy()}, expected, target)


@pytest.mark.parametrize(
    ("flags", "of_input", "of_output"),
    [
        (["--layout", "x=nchw->nhwc"], LAST, SAME),
        (["--layout", "NCHW:NHWC"], LAST, SAME),
        (["--layout", "y=[n, c, h, w] -> [w, h, n, c]"], SAME, (3, 2, 0, 1)),
        (["--layout", "x(nchw->nhwc), y(?c??->c???)"], LAST, (1, 0, 2, 3)),
        (["--layout", "(nc...->n...c)"], LAST, SAME),
        (["--layout", "x=...hw:w...h"], (3, 0, 1, 2), SAME),
        (["--layout", "x=nchw"], SAME, SAME),
        (["--channels-last", "--layout", "y=nchw:nchw"], LAST, SAME),
        (["--channels-last", "--layout", "y=??c?"], LAST, (0, 1, 3, 2)),
    ],
)
def test_each_spelling_moves_the_axes(flags, of_input, of_output):
    check_turns(flags, of_input, of_output)


@pytest.mark.parametrize("target", prepared.TARGETS)
def test_each_target_keeps_the_dynamic_axes(target):
    file = check_turns(["--layout=x=nchw:hnwc", "--layout=y=nchw:nhwc"], (2, 0, 3, 1), LAST, target)
    assert file.inputs[0].shape == (-1, -1, 5, 3)


def test_it_leaves_no_transpose_for_litert():
    flags = ["--layout=x(nchw:nhwc),y(nchw:nhwc)", "--dim=N=1.."]
    assert check_turns(flags, LAST, LAST).ops == {"CONV_2D": 1}


def test_a_label_that_the_graph_contradicts_gets_a_notice():
    assert "the source's layout comes first" in prepared.attempt(MODEL, "--layout=x=nhwc").stderr
    assert prepared.attempt(MODEL, "--layout=x=nchw").stderr == ""


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--layout x=nchw-", "the shell took >"),
        ("--layout x=", "a letter or ?"),
        ("--layout x=nchw:", "a letter or ?"),
        ("--layout x=0,2,3,1", "a letter or ?"),
        ("--layout x=nchw:nhwc:nchw", "a letter or ?"),
        ("--layout x=nchh", "only once"),
        ("--layout x=...c...", "only once"),
        ("--layout x=nchw:nhwd", "the same letters"),
        ("--layout x=chw", "has 3 axes"),
        ("--layout x=nc??:n???c", "has 5 axes"),
        ("--layout y=ncdhw...", "at least 5 axes"),
        ("--layout x(nchw", "do not pair up"),
        ("--layout z=nchw", "name one of x, y"),
        ("--layout nchw --layout x=nchw", "given twice"),
        ("--layout x=nchw:nwhc --channels-last=x", "both --layout and --channels-last"),
    ],
)
def test_misuse_is_explained(flags, phrase):
    prepared.assert_misuse(MODEL, flags.split(), phrase)
