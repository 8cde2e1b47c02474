import numpy as np
import pytest

from support import kerf
from support.models import random
from support.nodes import build_node, check_node, reference, shapes

INPUTS, HIDDEN = 3, 4
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SEQUENCES = {
    "unrolled": random(5, 2, INPUTS),
    "long": random(130, 2, INPUTS),
    "dynamic": shapes((5, 2, INPUTS), (7, 2, INPUTS)),
}


def weights(op, directions=1):
    width = GATES[op] * HIDDEN
    sizes = (width, INPUTS), (width, HIDDEN), (2 * width,)
    return [random(directions, *size, seed=1) * 0.4 for size in sizes]


def states(op, *shape):
    return [random(*shape, HIDDEN, seed=seed) for seed in range(2 if op == "LSTM" else 1)]


def check_cell(op, *operands, **options):
    check_node(op, *operands, hidden_size=HIDDEN, outputs=3 if op == "LSTM" else 2, **options)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("length", SEQUENCES)
def test_directions(op, direction, length):
    count = 2 if direction == "bidirectional" else 1
    operands = SEQUENCES[length], *weights(op, count), None, *states(op, count, 2)
    check_cell(op, *operands, direction=direction)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("length", ["unrolled", "dynamic"])
def test_sequence_lengths(op, length):
    lengths = np.int32([5, 2]), np.int32([0, 3])
    operands = SEQUENCES[length], *weights(op, 2), lengths, *states(op, 2, 2)
    check_cell(op, *operands, direction="bidirectional")


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("steps", [(4, 4), (1, 6)])
def test_dynamic_batch_without_bias(op, steps):
    check_cell(op, shapes((steps[0], 1, INPUTS), (steps[1], 3, INPUTS)), *weights(op)[:2])


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    check_cell(op, random(2, 5, INPUTS), *weights(op), layout=1, expect=reference)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.4}),
        ("GRU", {"clip": 0.4}),
        ("LSTM", {"clip": 0.4}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Softplus"]}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
        ("GRU", {"activations": ["Sigmoid", "LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Elu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.8, 1.5],
                "activation_beta": [0.4, 0.7],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    check_cell(op, SEQUENCES["unrolled"], *weights(op), **attributes)


@pytest.mark.parametrize("fed", [1, 8])
def test_peepholes(fed):
    operands = *weights("LSTM"), None, *states("LSTM", 1, 2), random(1, 3 * HIDDEN)
    check_cell("LSTM", SEQUENCES["unrolled"], *operands, fed=fed)


def test_weights_of_the_wrong_shape():
    with pytest.raises(kerf.Refused, match="W must have the shape"):
        kerf.convert(build_node("LSTM", SEQUENCES["unrolled"], *weights("GRU"))[0])
