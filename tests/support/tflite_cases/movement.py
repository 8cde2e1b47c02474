"""Operators that rearrange, resize, pick or generate elements."""

import numpy as np
from flatbuffers import flexbuffers

from ..tflite_builder import Fed, Graph, Weight
from .making import case, codes, ints, model, reals, x

# ---- Rearranging ----

case("RESHAPE", Fed(reals(2, 3, 4), dynamic=(0,)), [-1, 6])
case("RESHAPE", x(2, 3, 4), Fed([4, -1, 2]))
case("RESHAPE", x(2, 6), kind="Reshape", newShape=[3, -1])
case("RESHAPE", x(1, 1), kind="Reshape", newShape=[0])
case("SQUEEZE", x(1, 3, 1, 2), kind="Squeeze")
case("SQUEEZE", x(1, 3, 1, 2), kind="Squeeze", squeezeDims=[-2])
case("EXPAND_DIMS", x(3, 2), -1)
case("TRANSPOSE", x(2, 3, 4), [-1, 0, 1])
case("REVERSE_V2", x(2, 3, 4), [1, 2])
case("REVERSE_SEQUENCE", x(2, 4, 3), Fed([4, 1, 3]), kind="ReverseSequence", seqDim=1, batchDim=2)
case("REVERSE_SEQUENCE", x(3, 2, 4), Fed([4, 1, 3]), kind="ReverseSequence", seqDim=2, batchDim=0)
case("BROADCAST_TO", x(3, 1), [2, 3, 4])
case("BROADCAST_ARGS", [2, 1, 4], [3, 1])
case("TILE", x(2, 3), Fed([2, 3]))
case("SHAPE", Fed(reals(2, 3), dynamic=(1,)), kind="Shape", outType=4, out=np.int64)
case("RANK", x(2, 3), out=np.int32)
case("SLICE", x(4, 5), [1, 2], [-1, 2])
case("SLICE", x(4, 5), Fed([1, 2]), Fed([2, -1]))
for start, end, step, masks in [
    ([1, -1, -9], [9, 0, 3], [2, -2, 1], {}),
    ([0, -9], [3, -20], [1, -1], {}),
    ([1, 1, 1], [2, 2, 2], [-1, 1, -2], {"beginMask": 5, "endMask": 6}),
    (
        [-1, 0, 0, 1],
        [0, 0, 0, 4],
        [1] * 4,
        {"shrinkAxisMask": 1, "ellipsisMask": 2, "newAxisMask": 4},
    ),
    ([1, 2, 0], [2, 3, 4], [1, 1, 1], {"offset": True}),
]:
    case("STRIDED_SLICE", x(4, 5, 6), start, end, step, kind="StridedSlice", **masks)
case("STRIDED_SLICE", x(4, 5), Fed([3, 1]), Fed([0, 9]), Fed([-2, 1]), kind="StridedSlice")
case("DYNAMIC_UPDATE_SLICE", x(3, 5, 4), x(1, 2, 4), Fed([1, 4, -2]))
case("CONCATENATION", x(2, 3), x(2, 1), reals(2, 2), kind="Concatenation", axis=-1)
case("PACK", x(2, 3), x(2, 3), kind="Pack", valuesCount=2, axis=-1)
case("UNPACK", x(2, 3), kind="Unpack", num=3, axis=1, out=[np.float32] * 3)
case("SPLIT", -1, x(2, 6), kind="Split", numSplits=3, out=[np.float32] * 3)
case("SPLIT_V", x(7, 2), [2, -1, 1], 0, kind="SplitV", numSplits=3, out=[np.float32] * 3)
case("PAD", x(2, 3), Fed([[1, 0], [2, 3]]))
case("PADV2", x(2, 3), np.int64([[1, 0], [2, 3]]), 2.5)
for mode in (0, 1):
    case("MIRROR_PAD", x(3, 4), [[2, 0], [1, 3]], kind="MirrorPad", mode=mode)

# ---- Images ----

for corners, centres in [(False, False), (True, False), (False, True)]:
    grid = {"alignCorners": corners, "halfPixelCenters": centres}
    case("RESIZE_BILINEAR", x(1, 4, 7, 2), [9, 3], kind="ResizeBilinear", **grid)
    # At 14 to 46, and at 26 to 22, the kernel's rounded ratio decides a tie.
    for image, size in [(x(1, 14, 26, 1), [46, 22]), (x(1, 3, 4, 2), Fed([7, 3]))]:
        case("RESIZE_NEAREST_NEIGHBOR", image, size, kind="ResizeNearestNeighbor", **grid)
case("DEPTH_TO_SPACE", x(1, 2, 3, 8), kind="DepthToSpace", blockSize=2)
case("SPACE_TO_DEPTH", x(1, 4, 6, 2), kind="SpaceToDepth", blockSize=2)
case("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), [2, 3], [[1, 0], [0, 2]])
case("BATCH_TO_SPACE_ND", x(12, 2, 2, 2), [2, 3], [[1, 0], [0, 2]])

# ---- Indexing and generating ----

case("GATHER", x(3, 4, 2), Fed([[3, 0]]), kind="Gather", axis=-2)
case("GATHER", x(2, 3, 4, 2), Fed(ints(2, 5, 2, low=0, high=4)), kind="Gather", axis=2, batchDims=1)
for order in ([0, 3, 1, 4, 2, 5], [0, 3, 1, 4, 5, 2]):
    case("GATHER", x(2, 6, 2), order, kind="Gather", axis=1)
case("GATHER_ND", x(3, 4, 2), Fed(np.int64([[2, 3], [0, 1]])))
case("EMBEDDING_LOOKUP", Fed([2, 0, 2]), reals(3, 4), out=np.float32)
case("EMBEDDING_LOOKUP", Fed([2, 0]), Weight(codes(3, 4), [0.1, 0.2, 0.3]), out=np.float32)
case("WHERE", Fed(ints(3, 4, low=0, high=2)), out=np.int64)
case("SCATTER_ND", Fed([[1], [3], [1]]), x(3, 2), [4, 2], out=np.float32)
case("SPARSE_TO_DENSE", Fed([[0, 1], [2, 0]]), [3, 2], x(2), 7.0, out=np.float32)
case("SPARSE_TO_DENSE", Fed([1, 3]), [5], 2.0, 0.0, out=np.float32)
case("SEGMENT_SUM", x(4, 2), Fed([0, 0, 1, 2]))
for name in ("MAX", "MIN", "PROD", "SUM"):
    case(f"UNSORTED_SEGMENT_{name}", Fed(ints(2, 2, 3)), Fed([[2, -1], [0, 2]]), [3])
case("UNSORTED_SEGMENT_MAX", x(2), Fed([0, 0]), [2])
case("MATRIX_DIAG", x(2, 3))
case("MATRIX_SET_DIAG", x(2, 3, 3), x(2, 3))
case("FILL", Fed([2, 3]), Fed(1.5), out=np.float32)
case("RANGE", Fed(9), Fed(-2), Fed(-4))
case("RANGE", Fed(0.5), Fed(2.1), 0.25)
case("ONE_HOT", Fed([[0, 2], [-1, 5]]), 3, 4.0, -1.0, kind="OneHot", axis=1, out=np.float32)


@model("RFFT2D", ("REAL",), ("IMAG",), ("COMPLEX_ABS",))
def spectrum(part):
    g = Graph()
    transformed = g.op("RFFT2D", x(2, 3, 9), [4, 8], out=np.complex64)
    return g.give(g.op(part, g.op("RESHAPE", transformed, [8, 5]), out=np.float32))


# ---- Detection ----

CORNERS = reals(12, 2, low=0, high=1)
BOXES = Fed(np.hstack([CORNERS, CORNERS + reals(12, 2, low=0.5, high=1)]))
for least in (0.3, -1.0):
    case("NON_MAX_SUPPRESSION_V4", BOXES, x(12), 9, 0.3, least, out=[np.int32, np.int32])
case(
    "NON_MAX_SUPPRESSION_V5",
    BOXES,
    x(12),
    9,
    0.3,
    Fed(0.1),
    0.0,
    out=[np.int32, np.float32, np.int32],
)
for regular, most, least in [(False, 3, 0.2), (True, 4, 0.2), (True, 20, 0.7)]:
    options = {"max_detections": most, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"use_regular_nms": regular, "detections_per_class": 2}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.3}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = np.hstack([CORNERS, reals(12, 2, low=0.4, high=0.8)])
    case(
        "TFLite_Detection_PostProcess",
        x(1, 12, 4),
        x(1, 12, 4, low=0, high=1),
        anchors,
        kind=bytes(flexbuffers.Dumps(options)),
        out=[np.float32] * 4,
    )
