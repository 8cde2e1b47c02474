"""Emitters only translate: each node of the graph that --check evaluates becomes one op, or one of
the spellings that are listed here."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
from written_ops import departures

from random_graphs.generate import generate
from support import calibrated, kerf, quantized
from support.check import shape_flags
from support.node_cases import cases


@dataclass(frozen=True)
class Spellings:
    glue: str  # ops that a format wants around any other: casts, reshapes, fused clamps
    absorbed: str  # core ops that may become nothing, or an attribute of a neighbour
    several: dict  # the ops of a core op that takes more than one, or of a purpose

    def allow(self, core, written):
        if written is None:
            return core in self.absorbed.split()
        return written in self.several.get(core, "").split()


def each_of(names, ops):
    return dict.fromkeys(names.split(), ops)


SPELLINGS = {
    "litert": Spellings(
        "RESHAPE",
        "dims barrier quantize dequantize",
        {
            "sizes": "SHAPE SLICE ADD MUL FLOOR_DIV MINIMUM MAXIMUM EQUAL SELECT_V2 CONCATENATION "
            "RANGE STRIDED_SLICE REDUCE_PROD",
            "constants": "DEQUANTIZE",
            "outputs": "SLICE BROADCAST_TO CAST BITCAST",
            **each_of("if while", "IF WHILE RANGE"),
        },
    ),
    "onnx": Spellings(
        "Cast Reshape Squeeze Unsqueeze Identity DequantizeLinear Relu Clip",
        "dims cast reshape transpose slice pad add less select arg_min arg_max reduce_sum "
        "reduce_mean reduce_prod reduce_min reduce_max",
        {
            "sizes": "Shape Add Sub Mul Div Mod Min Max Equal Where Concat",
            "not_equal": "Equal Not",
            "dense": "MatMul Add",
            **each_of("matmul nonzero", "MatMul NonZero Transpose"),
            **each_of("random_uniform", "ConstantOfShape RandomUniformLike"),
            **each_of("random_normal", "ConstantOfShape RandomNormalLike"),
            "nms": "Mul Min NonMaxSuppression Gather Size Sub Concat Pad",
        },
    ),
    "openvino": Spellings(
        "Convert Reshape Squeeze Unsqueeze ReLU Clamp",
        "dims barrier quantize",
        {
            "sizes": "ShapeOf Gather Add Subtract Multiply Divide Minimum Maximum Equal Select "
            "Concat",
            **each_of("constants dequantize", "Subtract Multiply"),
            "dense": "MatMul Add",
            "conv": "Convolution GroupConvolution Add",
            "conv_transpose": "ConvolutionBackpropData GroupConvolutionBackpropData Add",
            **each_of("rnn gru lstm", "RNNSequence GRUSequence LSTMSequence Broadcast Transpose"),
            "nonzero": "NonZero Transpose",
            "nms": "NonMaxSuppression Gather Slice Pad",
            "while": "If Loop",
            "barrier": "CumSum ShapeOf Slice",
            "attention": "ScaledDotProductAttention Broadcast",
            "rotary": "Slice Multiply Concat Add",
            "window_mask": "Add Greater BitwiseAnd Broadcast Select Slice",
        },
    ),
    "saved-model": Spellings(
        "Reshape Cast",
        "dims barrier broadcast",
        {
            "sizes": "Shape StridedSlice AddV2 Mul FloorDiv Minimum Maximum Equal SelectV2 Pack",
            "dense": "MatMul BiasAdd",
            "conv": "Conv2D Conv3D DepthwiseConv2dNative BiasAdd AddV2",
            "conv_transpose": "Conv2DBackpropInput BiasAdd AddV2",
            "gelu": "Mul Erf AddV2",
            "hard_swish": "AddV2 Relu6 Mul",
            "nms": "Mul Minimum Maximum NonMaxSuppressionV4",
        },
    ),
    "stablehlo": Spellings(
        "convert reshape broadcast_in_dim",
        "dims",
        {
            "sizes": "add subtract multiply divide minimum maximum compare select concatenate",
            **each_of("conv conv_transpose", "convolution reverse add"),
            **each_of(
                "reduce_sum reduce_prod reduce_min reduce_max max_pool scatter_nd",
                "reduce reduce_window scatter add multiply minimum maximum and or",
            ),
            "average_pool": "reduce_window add divide",
            **each_of("top_k arg_min arg_max", "iota sort reduce compare and or select slice"),
        },
    ),
}

WAYS = [
    *((target,) for target in SPELLINGS),
    *(("litert", f"--profile={name}") for name in ("gpu", "micro")),
]


def unlisted(model, folder, target, *flags):
    """None if the model is refused."""
    listed = SPELLINGS[target]
    path = kerf.on_disk(model, folder)
    found = departures(path, folder, f"--to={target}", *flags, glue=set(listed.glue.split()))
    return found if found is None else {pair for pair in found if not listed.allow(*pair)}


def assert_all_listed(models, folder, way):
    found = {name: unlisted(model, folder, *way, *flags) for name, model, flags in models}
    assert sum(pairs is not None for pairs in found.values()) > len(found) / 5
    examples = {pair: name for name, pairs in found.items() for pair in pairs or ()}
    assert not examples, f"not listed: {list(examples.items())}"


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
@pytest.mark.parametrize("count", [250, pytest.param(None, marks=pytest.mark.slow)])
def test_node_tests(way, count, tmp_path):
    names = random.Random(0).sample(sorted(cases()), count or len(cases()))
    assert_all_listed(((x, cases()[x].posed("constant")[0], ()) for x in names), tmp_path, way)


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
@pytest.mark.parametrize("count", [60, pytest.param(600, marks=pytest.mark.slow)])
def test_random_graphs(way, count, tmp_path):
    def posed(seed):
        case = generate(seed)
        is_static = way == ("stablehlo",) or len(way) > 1
        return seed, case.model(), shape_flags(case.feeds()[0]) if is_static else ()

    assert_all_listed(map(posed, range(count)), tmp_path, way)


@pytest.mark.parametrize("target", quantized.QUANTIZING_TARGETS)
@pytest.mark.parametrize("scheme", ["fp16", "dynamic", "int4", "int8"])
def test_quantized(target, scheme, tmp_path):
    model = calibrated.chain(3)
    flags = [f"--quantize={scheme}"]
    if scheme == "int8":
        np.save(tmp_path / "x.npy", np.stack([feeds["a0"] for feeds in calibrated.draw(model)]))
        flags.append(f"--calibration={tmp_path / 'x.npy'}")
    assert unlisted(model, tmp_path, target, *flags) == set()
