"""Models that keep a state from one run to the next."""

from functools import partial

import numpy as np

from ..tflite_builder import Graph, Type, table
from .making import RELU, RELU6, STATEFUL, TANH, case, model, reals, x
from .nested import counted_loop


def state(*shape):
    return Type(shape=shape, fields={"isVariable": True})


def lstm_weights(inputs=3, cells=4, outputs=4, coupled=False, peepholes=False):
    def gates(*shape):
        return [None if coupled else reals(*shape), *(reals(*shape) for _ in range(3))]

    projection = [reals(outputs, cells), reals(outputs)] if outputs != cells else [None] * 2
    looks = gates(cells)[:3] if peepholes else [None] * 3
    return [*gates(cells, inputs), *gates(cells, outputs), *looks, *gates(cells), *projection]


def rnn_inputs():
    return reals(4, 3), reals(4, 4), reals(4), state(2, 4)


recurrent = partial(case, cases=STATEFUL, fusedActivationFunction=TANH)
sequence_lstm = partial(
    recurrent, "UNIDIRECTIONAL_SEQUENCE_LSTM", kind="UnidirectionalSequenceLSTM"
)
sequence_lstm(x(2, 5, 3), *lstm_weights(), state(2, 4), state(2, 4))
sequence_lstm(
    x(20, 2, 3), *lstm_weights(coupled=True), state(2, 4), state(2, 4), timeMajor=True, cellClip=0.5
)
recurrent(
    "LSTM",
    x(2, 3),
    *lstm_weights(outputs=5, peepholes=True),
    state(2, 5),
    state(2, 4),
    *reals(4, 4),
    kind="LSTM",
    projClip=1.5,
)
for merges, clip in [(True, 0), (False, 0.5)]:
    both = [*lstm_weights(), *lstm_weights(), *[state(2, 4)] * 4, *[None] * 9]
    recurrent(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        x(5, 2, 3),
        *both,
        kind="BidirectionalSequenceLSTM",
        mergeOutputs=merges,
        cellClip=clip,
        out=[np.float32] * (2 - merges),
    )
recurrent("RNN", x(2, 3), *rnn_inputs(), kind="RNN", fusedActivationFunction=RELU6)
recurrent(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    x(2, 3, 3),
    *rnn_inputs(),
    kind="SequenceRNN",
    fusedActivationFunction=RELU,
)
recurrent(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    x(3, 2, 3),
    *rnn_inputs(),
    *rnn_inputs(),
    x(3, 2, 3),
    None,
    None,
    kind="BidirectionalSequenceRNN",
    timeMajor=True,
    mergeOutputs=True,
)
recurrent("SVDF", x(2, 3), reals(6, 3), reals(6, 4), reals(3), state(2, 24), kind="SVDF", rank=2)


def handle(g, name="total"):
    return g.op(
        "VAR_HANDLE",
        options=table("VarHandleOptions", sharedName=name, container=""),
        out="RESOURCE",
    )


def initialize(g, **values):
    once = g.subgraph()
    for name, value in values.items():
        once.op("ASSIGN_VARIABLE", handle(once, name), value, out=[])
    g.op("CALL_ONCE", options=table("CallOnceOptions", initSubgraphIndex=once.index), out=[])


def accumulate(g, variable, addend):
    kind = Type(shape=(3,))
    total = g.op("ADD", g.op("READ_VARIABLE", variable, out=kind), addend, out=kind)
    g.op("ASSIGN_VARIABLE", variable, total, out=[])
    return total


@model("ASSIGN_VARIABLE", cases=STATEFUL)
def running_total(first=(0.0, 0.0, 0.0)):
    g = Graph()
    initialize(g, total=first, gain=reals(3))
    gain = g.op("READ_VARIABLE", handle(g, "gain"), out=Type(shape=(3,)))
    return g.give(accumulate(g, handle(g), g.op("MUL", x(3), gain)))


@model("ASSIGN_VARIABLE", (False,), (True,), cases=STATEFUL)
def total_in_a_loop(passes_handle):
    def step(body, addend, *given):
        accumulate(body, given[0] if given else handle(body), addend)
        return addend, *given

    g = Graph()
    initialize(g, total=[0.0, 0.0, 0.0])
    counted_loop(g, 4, [x(3), *[handle(g)] * passes_handle], step)
    return g.give(g.op("READ_VARIABLE", handle(g), out=Type(shape=(3,))))
