"""StableHLO's operators, composites and control flow."""

import numpy as np

from ..tflite_builder import Fed, Graph, Type, table
from .making import case, model, reals, x

# ---- StableHLO ----


def combiner(g, name, dtype=np.float32):
    body = g.subgraph()
    first, second = body.parameter(Type(dtype)), body.parameter(Type(dtype))
    return body.give(body.op(name, first, second) if name else second).index


case("DILATE", x(2, 3), [2, 3], 5.0)
case(
    "STABLEHLO_PAD",
    x(3, 4),
    5.0,
    kind="StablehloPad",
    edgePaddingLow=[1, -2],
    edgePaddingHigh=[-1, 2],
    interiorPadding=[0, 1],
)
case(
    "REDUCE_WINDOW",
    x(5, 6),
    1.0,
    *np.int64([[2, 3], [1, 2], [2, 1]]),
    kind="ReduceWindow",
    reduceFunction=1,
)
case(
    "STABLEHLO_GATHER",
    x(3, 4, 2),
    Fed([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]]),
    kind="StablehloGather",
    offsetDims=[2, 3],
    collapsedSliceDims=[0],
    startIndexMap=[1, 0],
    indexVectorDim=2,
    sliceSizes=[1, 2, 2],
    out=Type(shape=(2, 3, 2, 2)),
)


@model("STABLEHLO_REDUCE_WINDOW", ("STABLEHLO_MAXIMUM", -np.inf), ("STABLEHLO_ADD", 0.5))
def reduced_windows(name, initial):
    g = Graph()
    options = table("StablehloReduceWindowOptions", bodySubgraphIndex=combiner(g, name))
    options.windowDimensions, options.windowStrides = [1, 1, 2, 3], [1, 1, 2, 1]
    options.baseDilations, options.windowDilations = [1, 1, 1, 1], [1, 1, 1, 2]
    options.padding = [0, 0, 0, 0, 1, 0, 1, 1]
    return g.give(g.op("STABLEHLO_REDUCE_WINDOW", x(1, 2, 5, 6), initial, options=options))


@model("STABLEHLO_SCATTER", ("STABLEHLO_ADD",), (None,))
def scattered(name):
    g = Graph()
    options = table("StablehloScatterOptions", updateComputationSubgraphIndex=combiner(g, name))
    options.updateWindowDims, options.insertedWindowDims = [1, 2], [0]
    options.scatterDimsToOperandDims, options.indexVectorDim = [1, 0], 1
    operands = x(3, 4, 2), Fed([[0, 2], [2, 1], [0, 9]]), x(3, 2, 2)
    return g.give(g.op("STABLEHLO_SCATTER", *operands, options=options))


# ---- Subgraphs ----


def function(g, name, kind):
    body = g.subgraph()
    return body.give(body.op(name, body.parameter(kind), out=kind)).index


@model("STABLEHLO_COMPOSITE")
def composite():
    g, kind = Graph(), Type(shape=(2, 3))
    options = table("StableHLOCompositeOptions", name="odml.anything", compositeAttributes=[0])
    options.decompositionSubgraphIndex = function(g, "TANH", kind)
    return g.give(g.op("STABLEHLO_COMPOSITE", x(2, 3), options=options, out=kind))


@model("IF", (Fed([True]),), (Fed([False]),), (False,))
def branches(condition):
    g, kind = Graph(), Type(shape=(3,))
    options = table("IfOptions", thenSubgraphIndex=function(g, "NEG", kind))
    options.elseSubgraphIndex = function(g, "EXP", kind)
    return g.give(g.op("IF", condition, x(3), options=options, out=kind))


@model("STABLEHLO_CASE", (1,), (-1,))
def switch(index):
    g, kind = Graph(), Type(shape=(3,))
    branches = [function(g, name, kind) for name in ("NEG", "EXP", "SIN")]
    options = table("StablehloCaseOptions", branchSubgraphIndices=branches)
    return g.give(g.op("STABLEHLO_CASE", Fed(index), x(3), options=options, out=kind))


def counted_loop(g, trips, carried, step):
    """`step(body, *parameters)` returns the next values. So does this, for the last."""
    carried = [g.tensor(operand) for operand in (0, *carried)]
    kinds = [Type(tensor.type.dtype, tensor.type.shape) for tensor in carried]
    test, body = g.subgraph(), g.subgraph()
    count, *_ = (test.parameter(kind) for kind in kinds)
    test.give(test.op("LESS", count, trips, out=bool))
    count, *parameters = (body.parameter(kind) for kind in kinds)
    body.give(body.op("ADD", count, 1), *step(body, *parameters))
    options = table("WhileOptions", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    return g.op("WHILE", *carried, options=options, out=kinds)[1:]


@model("WHILE")
def growing_loop():
    def step(body, rows, factor):
        scaled = body.op("MUL", rows, factor)
        return body.op("CONCATENATION", rows, scaled, options=table("ConcatenationOptions")), factor

    g = Graph()
    return g.give(*counted_loop(g, 3, [x(1, 2), reals(2)], step))


@model("CONCATENATION", (1,), (2,))
def row_replaced(gap=1):
    """With a gap of 1, as TensorFlow sets an item of a list."""
    g = Graph()
    rows, index = g.tensor(x(5, 2)), g.tensor(Fed(2))

    def sizes(first, other):
        return g.op("CONCATENATION", g.op("RESHAPE", first, [1]), [other])

    head = g.op("SLICE", rows, [0, 0], sizes(index, -1))
    tail = g.op("SLICE", rows, sizes(g.op("ADD", index, gap), 0), [-1, -1])
    return g.give(g.op("CONCATENATION", head, x(1, 2), tail))
