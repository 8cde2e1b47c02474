"""A small model for each operator that kerf writes, in each type and form that it can have."""

import re

import numpy as np

from .. import integer_cases, models

CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "last": [-1],
    "far": [-99],
    "picks": [1, 0, 1],
    "places": [[1], [0], [1]],
    "half": 0.5,
}

# From x and z, which have one type and rank, to y. z is broadcast if the shapes say so.
NUMERIC = [
    *(f"y = {op}(x)" for op in ("Abs", "Neg", "Sign", "Relu")),
    *(f"y = {op}(x, z)" for op in ("Add", "Sub", "Mul", "Div", "Mod<fmod=1>", "Min", "Max")),
    *(f"y = {op}(x, z)" for op in ("Less", "LessOrEqual")),
    *(f"y = Reduce{kind}(x, last)" for kind in ("Sum", "Prod", "Mean")),
    "t = Sub(x, z) y = Relu(t)",
    "y = ArgMax<axis=-1>(x)",
    "y = ArgMin(x)",
    "y = CumSum<exclusive=1, reverse=1>(x, zero)",
    "y, i = TopK(x, two)",
    *(
        f'u = Gather(z, picks) y = ScatterND<reduction="{kind}">(x, places, u)'
        for kind in ("add", "mul", "min", "max")
    ),
]
ANY_TYPE = [
    "y = Equal(x, z)",
    "t = Equal(x, z) y = Not(t)",
    "y = Where(c, x, z)",
    "y = ReduceMax(x, last)",
    "y = ReduceMin(x, zero)",
    "y = Transpose(x)",
    "y = Flatten(x)",
    "y = Concat<axis=0>(x, z)",
    "y = Gather(x, picks)",
    "y = Gather<axis=-1>(x, i)",
    "y = GatherND(x, places)",
    "s = Shape(x) y = Expand(z, s)",
    "s = Shape(x) y = Tile(z, s)",
    "y = Slice(x, one, two, last)",
    "y = Slice(x, last, far, last, last)",
    "y = Slice(x, last, far, zero, last)",
    "y = Slice(x, one, far, last, last)",
    "p = Concat<axis=0>(one, two) y = Pad(x, p, , last)",
    "p = Concat<axis=0>(one, two) y = Pad(x, p, f, zero)",
    "y = NonZero(x)",
]
REAL = [
    *(f"y = {op}(x)" for op in ("Floor", "Ceil", "Round", "Sqrt", "Exp", "Log", "Sin", "Cos")),
    *(f"y = {op}(x)" for op in ("Atan", "Tanh", "Sigmoid", "Softmax", "LogSoftmax")),
    *(f"y = {op}(x)" for op in ("Gelu", "HardSwish", "Elu", "LeakyRelu")),
    'y = Gelu<approximate="tanh">(x)',
    "t = Add(x, half) r = Sqrt(t) y = Reciprocal(r)",
    "y = Pow(x, z)",
    "y = PRelu(x, z)",
    "y = MatMul(x, z)",
    'y = Einsum<equation="...ji,...kj->...ik">(x, z)',
]
INTEGRAL = ["y = Mod(x, z)", "y = BitwiseXor(x, z)"]
LOGICAL = ["y = And(x, z)", "y = Or(x, z)", "y = Xor(x, z)"]

INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
TYPES = ["float", "bool", *INTEGERS]
RARE_TYPES = ["float16", "double", "uint16", "uint32"]
CODES = {"float": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7}
CODES |= {"bool": 9, "float16": 10, "double": 11, "uint32": 12}

SHAPES = {
    "vector": ("3", "3"),
    "dynamic": ("N,2,2", "N,2,2"),
    "broadcast": ("2,3,2,2", "2,1,2,1"),
    "rank 5": ("2,3,2,2,2", "2,1,2,2,1"),
    "rank 6": ("2,3,2,3,2,2", "2,1,2,1,2,1"),
}


def _build(body, dtype, x, z):
    words = set(re.findall(r"\w+", body))
    inputs = {"x": f"{dtype}[{x}]", "z": f"{dtype}[{z}]", "f": dtype}
    inputs |= {"c": f"bool[{z}]", "i": "int64[2]"}
    declared = ", ".join(f"{kind} {name}" for name, kind in inputs.items() if name in words)
    constants = {name: value for name, value in CONSTANTS.items() if name in words}
    model = models.build(f"({declared}) => (y) {{ {body} }}", constants, opset=20)
    feeds = models.random_feeds(model)
    for name, array in feeds.items():
        if array.dtype != bool:  # positive, so that every op is defined
            feeds[name] = np.asarray(np.abs(array) % 2 + (name != "i"), array.dtype)
    return model, feeds


def _typed():
    families = [(NUMERIC, ["float", *INTEGERS]), (ANY_TYPE, TYPES), (REAL, ["float"])]
    families += [(INTEGRAL, INTEGERS), (LOGICAL, ["bool"])]
    for bodies, dtypes in families:
        for body in bodies:
            for dtype in dtypes:
                for form, (x, z) in SHAPES.items():
                    needs_both = re.search("Concat<axis=0>.x|Scatter|MatMul|Einsum", body)
                    if form != "vector" or "Einsum" not in body:
                        yield f"{body}, {dtype}, {form}", (body, dtype, x, x if needs_both else z)
    for body in ANY_TYPE:
        for dtype in RARE_TYPES:
            yield f"{body}, {dtype}", (body, dtype, "2,3", "2,3")
    for source in CODES:
        for result, code in CODES.items():
            yield f"{source} to {result}", (f"y = Cast<to={code}>(x)", source, "2,3", "")


def plain():
    """Names, models and feeds."""
    for name, recipe in _typed():
        yield name, *_build(*recipe)


LAYERS = {
    "embedding": ("int64[2,5] i", "e = Gather(table, i) y = MatMul(e, matrix)"),
    "tied embedding": ("int64[5] i", "e = Gather(table, i) y = Gemm<transB=1>(e, table)"),
    "dense": ("float[3,64] x", "t = Gemm(x, matrix, bias) y = Relu(t)"),
    "dense of rank 3": ("float[N,3,64] x", "y = MatMul(x, matrix)"),
    "attention": (
        "float[2,2,5,64] x",
        """q = MatMul(x, matrix) k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(q, k)
        p = Softmax(s) v = MatMul(p, x) y = MatMul(v, matrix)""",
    ),
    "layer norm": ("float[3,64] x", "t = LayerNormalization(x, bias) y = MatMul(t, matrix)"),
    "pointwise": ("float[N,64,H,5] x", "y = Conv(x, pointwise, bias)"),
    "filter": ("float[2,64,5,5] x", "y = Conv<pads=[1,1,1,1]>(x, filter)"),
    "grouped": ("float[1,128,5,5] x", "y = Conv<group=2>(x, filter)"),
    "depthwise": ("float[1,64,7,7] x", "y = Conv<group=64, dilations=[2,2]>(x, depthwise)"),
    "stride past the window": (
        "float[1,64,6,5] x",
        "y = Conv<strides=[2,1], pads=[0,1,0,1]>(x, row)",
    ),
    "softmax of rank 5": ("float[2,2,2,3,64] x", "t = MatMul(x, matrix) y = Softmax(t)"),
    "aliases": (  # kerf adds an idle reader, to keep `a` from being overwritten
        "float[2,4,8] x, float[64] z",
        "a = Mul(x, x) s = Shape(z) b = Reshape(a, s) c = Mul(b, z) m = ReduceMax(a) y = Add(c, m)",
    ),
    "transposed": ("float[1,16,3,3] x", "y = ConvTranspose<strides=[2,2]>(x, filter, bias)"),
}
WEIGHTS = {
    "table": (100, 64),
    "matrix": (64, 64),
    "bias": (64,),
    "pointwise": (64, 64, 1, 1),
    "filter": (16, 64, 3, 3),
    "row": (16, 64, 1, 3),
    "depthwise": (64, 1, 5, 5),
}


def layered():
    """Names and models, for quantizing."""
    for name, body in integer_cases.OPERATORS.items():
        yield name, integer_cases.between_convolutions(body)
    for name, (source, body) in LAYERS.items():
        words = set(re.findall(r"\w+", body))
        used = {k: models.random(*shape) / 8 for k, shape in WEIGHTS.items() if k in words}
        yield name, models.build(f"({source}) => (y) {{ {body} }}", used)
