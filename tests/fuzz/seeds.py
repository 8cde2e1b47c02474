"""What the fuzzers start from, but for those of ONNX files, and the models that they use."""

import io
import json

import numpy as np
import onnx

from support.models import build, random
from support.tflite_cases import CASES, STATEFUL
from support.tflite_cases.arithmetic import transposed_with_bias
from support.tflite_cases.whole_file import described

NETWORK = """(float[N,3,H,4] image, int64[N,2] ids, float gain) => (labels, scores, halves, kept) {
    [conv] c = Conv<pads=[1,1,1,1], strides=[1,1]>(image, w)
    [leaky] r = LeakyRelu<alpha=0.1>(c)
    [resize] big = Resize<mode="linear">(r, "", scales)
    [argmax] labels = ArgMax<axis=1>(big)
    [slice] part = Slice(r, starts, ends, axes)
    [reduce] mean = ReduceMean<keepdims=0>(part, axes)
    [gather] words = Gather(table, ids)
    [unsqueeze] column = Unsqueeze(mean, last)
    [product] mixed = MatMul(words, column)
    [scale] scaled = Mul(mixed, gain)
    [softmax] scores = Softmax<axis=1>(scaled)
    [split] left, right = Split<axis=1>(mean, sizes)
    [cast] halves = Cast<to=6>(right)
    [turn] row = Transpose<perm=[0,2,1]>(column)
    [nms] kept = NonMaxSuppression(row, best, most)
}"""
NETWORK_WEIGHTS = {
    "w": random(4, 3, 3, 3),
    "scales": [1.0, 1.0, 2.0, 2.0],
    "starts": [0, 1],
    "ends": [3, 4],
    "axes": [2, 3],
    "table": random(10, 4),
    "last": [-1],
    "sizes": [2, 2],
    "best": random(1, 1, 1),
    "most": [2],
}

OPTIONS = """
shape=image=1,3,?,4 dim=N=1 dim=H=1..8 to=openvino
shape=image=[2,3,4,4] batch=5 to=stablehlo output=scores
dim=N=1 dim=H=4 batch=b to=onnx output=labels fused-argmax=0.5
input=r output=mean shape=r=1,4,4,4 profile=gpu
dim=N=1 dim=H=4 output=big profile=micro avoid=PAD,GROUPED_CONV litert-version=2.14
freeze=gain=0.5 freeze=ids=[[1,2]] nms=fixed max-rank=4 tile-form=single-axis
channels-last=image layout=scores=nwc:ncw resize-size-rule=epsilon
mean=image=1,2,3 scale=image=255 reverse-channels=image input-type=image=uint8 input-type=ids=int32
quantize=int8 calibration=image.npy output=big io-type=uint8 per-tensor min-snr=20 keep-float=conv
quantize=int16x8 calibration=image=image.npy output=r calibration-mean=1,2,3 calibration-scale=2
dim=N=1 dim=H=4 quantize=int8 calibration=image.npy output=r profile=ethos-u io-type=int8
quantize=dynamic skip-pass=winograd print-after=simplify time-passes verbose integer-only
to=saved-model layout=image=nchw:nhwc feed=image=image.npy
dim=N=1 output=scores check json report=page.html
-ois image:1,3,4,4 ids:1,2 -kat ids -onimc scores big -o out -osd
-b 1 -k image -inimc r -onimc mean -odrqt -v info -coton
-onimc r -oiqt -cind image pixels.npy [[[[0.5,0.5,0.5]]]] [[[[2,2,2]]]] -iqd uint8 -qt per-tensor
--not_use_onnxsim -sh image:1,3,4,4 -rtpo Erf -fasr 0.5 -oafaiif -onwdt -cotof -cotoa 1e-3
"""

REPLACEMENTS = [
    ("resize", "attributes", "mode", {"values": "nearest"}),
    ("leaky", "attributes", "alpha", {"values": "inf", "comment": "a remark"}),
    ("conv", "attributes", "strides", {"values": [2, 1]}),
    ("cast", "attributes", "to", {"values": 7}),
    ("turn", "attributes", "perm", {"values": [0, 2, 1]}),
    ("split", "attributes", "split", {"values": [1, 3]}),
    ("reduce", "inputs", "axes", {"values": [-1, -2]}),
    ("resize", "inputs", "scales", {"values": [1.5, 3]}),
    ("resize", "inputs", "sizes", {"values": [5, 7]}),
    ("scale", "inputs", "gain", {"values": [[[0.5], [2]]]}),
    ("leaky", "inputs", "c", {"pre_process_transpose_perm": [0, 1, 3, 2]}),
    ("resize", "outputs", "big", {"post_process_transpose_perm": [0, 2, 3, 1]}),
    ("unsqueeze", "op", None, {"new_shape": [0, 4, 1]}),
    ("slice", "op", None, {"begin": [0, 1], "end": [0, 0], "end_mask": 3, "ellipsis_mask": 1}),
    (
        "slice",
        "op",
        None,
        {"begin": [0, 0, 0, -1, 1], "end": [0] * 5, "strides": [1, 1, 1, -2, 1], "begin_mask": 3}
        | {"end_mask": 15, "new_axis_mask": 4, "shrink_axis_mask": 16},
    ),
]


def write_fixtures(folder):
    onnx.save(build(NETWORK, NETWORK_WEIGHTS), folder / "network.onnx")
    rows = build("(float[N,3] x) => (y) { y = MatMul(x, w) }", {"w": random(3, 2)})
    onnx.save(rows, folder / "rows.onnx")
    np.save(folder / "image.npy", random(2, 3, 4, 4))
    np.save(folder / "pixels.npy", random(2, 4, 4, 3))


def _npy(array, version):
    content = io.BytesIO()
    np.lib.format.write_array(content, array, version)
    return content.getvalue()


def litert_models():
    for make in (
        *(CASES | STATEFUL).values(),
        transposed_with_bias,
    ):
        yield make().content()
    yield described()


def arrays():
    for dtype in ("<f4", ">f4", "<f2", "<f8", "<i8", ">u2", "i1", "?", "<c8", "<U2", "i4,f4"):
        yield _npy(np.ones((2, 3), dtype), (1, 0))
    for version, shape in [((2, 0), (2, 1, 3)), ((3, 0), (3,)), ((1, 0), ()), ((1, 0), (0, 3))]:
        yield _npy(np.asarray(random(*shape), order="F"), version)


def replacements():
    for node, target, name, rest in REPLACEMENTS:
        entry = {"op_name": node, "param_target": target} | ({"param_name": name} if name else {})
        yield json.dumps({"format_version": 1, "operations": [entry | rest]}).encode()


def options():
    for line in OPTIONS.strip().splitlines():
        yield line.replace(" ", "\n").encode()
