"""--nms fixed: ONNX Runtime's rows, then rows of zeros, and a count."""

import numpy as np
import onnx
import pytest

from support import kerf, models, oracle, targets

FIXED = "--nms=fixed"
QUICK = ["litert", "onnx"]
EVERY_TARGET = QUICK + [
    pytest.param(name, marks=pytest.mark.slow) for name in targets.OTHERS if name not in QUICK
]
DYNAMIC_TARGETS = QUICK + [
    pytest.param(name, marks=pytest.mark.slow) for name in ("openvino", "saved_model")
]


def nms(shape=(2, 3, 20), most=4, overlap=0.3, least=0.2, centred=0):
    """A setting of None is left out, and one that is a type is fed."""
    images, classes, boxes = shape
    settings = {"most": most, "overlap": overlap, "least": least}
    fed = "".join(f", {v}[1] {k}" for k, v in settings.items() if isinstance(v, str))
    operands = ", ".join('""' if v is None else k for k, v in settings.items())
    return models.build(
        f"""(float[{images},{boxes},4] boxes, float[{images},{classes},{boxes}] scores{fed})
        => (int64[?,3] picks) {{
            picks = NonMaxSuppression<center_point_box={centred}>(boxes, scores, {operands})
        }}""",
        {k: [v] for k, v in settings.items() if isinstance(v, int | float)},
    )


def detections(shape=(2, 3, 20), seed=0):
    """On a coarse grid, so that scores tie, boxes lack area, and overlaps equal the threshold."""
    generator = np.random.default_rng(seed)
    return {
        "boxes": generator.integers(0, 5, (shape[0], shape[2], 4)).astype(np.float32),
        "scores": generator.integers(-4, 8, shape).astype(np.float32) / 8,
    }


def padded(picks, rows):
    return [np.pad(picks, [(0, rows - len(picks)), (0, 0)]), np.array(len(picks), np.int32)]


def check_outputs(model, cases, expect, target="litert"):
    runtime = targets.load(target)
    file = runtime.convert(model, FIXED)
    for feeds in cases:
        results = [runtime.run(file, feeds, runner) for runner in targets.runners(runtime, file)]
        if target == "litert":
            results.append(kerf.evaluate(model, feeds, FIXED))
        for actual in results:
            for got, want in zip(actual, expect(feeds), strict=True):
                np.testing.assert_array_equal(got, want, strict=True)
    return file


def check_rows(model, cases, rows, target="litert"):
    return check_outputs(model, cases, lambda x: padded(*oracle.run(model, x), rows), target)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_rows_and_count(target):
    nothing = detections() | {"scores": np.zeros((2, 3, 20), np.float32)}
    file = check_rows(nms(), [detections(seed=1), detections(seed=2), nothing], 24, target)
    assert [(port.name, port.shape) for port in file.outputs] == [
        ("picks", (24, 3)),
        ("picks_count", ()),
    ]


@pytest.mark.parametrize("target", EVERY_TARGET)
@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"most": 2**63 - 1, "overlap": 0.5}, 120),
        ({"most": 20, "overlap": 1.0, "least": None}, 120),
        ({"most": 1}, 6),
        ({"most": 9, "overlap": None, "least": None}, 54),
        ({"most": 9, "centred": 1}, 54),
    ],
)
def test_settings(settings, rows, target):
    cases = [detections(seed=seed) for seed in range(3)]
    cases[0]["scores"][:, :, 3] = -np.inf
    check_rows(nms(**settings), cases, rows, target)


@pytest.mark.parametrize("most", [None, 0])
def test_no_boxes_are_asked_for(most):
    check_rows(nms(most=most), [detections()], 0)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_a_computed_maximum_has_room_for_every_box(target):
    thresholds = {"overlap": np.float32([0.25]), "least": np.float32([0.5])}
    cases = [detections() | thresholds | {"most": np.int64([most])} for most in (0, 3, 1000)]
    check_rows(nms(most="int64", overlap="float", least="float"), cases, 120, target)


def test_dynamic_inputs_decide_the_size():
    model = nms(("B", 3, "N"))

    def expect(feeds):
        images, classes, boxes = feeds["scores"].shape
        return padded(*oracle.run(model, feeds), images * classes * min(boxes, 4))

    check_outputs(model, [detections(), detections((1, 3, 2)), detections((2, 3, 0))], expect)


def test_no_shape_inside_depends_on_data(tmp_path):
    path = tmp_path / "fixed.onnx"
    kerf.output("convert", kerf.on_disk(nms(), tmp_path), "-o", path, FIXED)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    assert not {"NonMaxSuppression", "NonZero"} & {node.op_type for node in graph.node}
    # StableHLO takes nothing else.
    kerf.output("inspect", tmp_path / "model.onnx", "--to=stablehlo", FIXED)
    with pytest.raises(kerf.Refused, match="add --nms fixed"):
        kerf.output("convert", tmp_path / "model.onnx", "-o", tmp_path / "dynamic.mlir")


def test_each_node_has_a_count(tmp_path):
    model = models.build(
        """(float[1,20,4] boxes, float[1,2,20] scores) => (kept, a_count) {
            a = NonMaxSuppression(boxes, scores, many, overlap)
            a_count = NonMaxSuppression(boxes, scores, few, overlap)
            rows = Gather<axis=1>(a, column)
            kept = Gather<axis=1>(boxes, rows)
        }""",
        {"many": [20], "few": [2], "overlap": [0.1], "column": 2},
    )

    def expect(feeds):
        kept, second = oracle.run(model, feeds)
        count = kept.shape[1]
        assert count < 40
        filler = np.repeat(feeds["boxes"][:, :1], 40 - count, axis=1)
        second, second_count = padded(second, 4)
        return [np.concatenate([kept, filler], 1), second, np.array(count, np.int32), second_count]

    file = check_outputs(model, [detections((1, 2, 20))], expect)
    assert [port.name for port in file.outputs[2:]] == ["a_count_2", "a_count_count"]
    assert not kerf.run("inspect", kerf.on_disk(model, tmp_path), FIXED).stderr


def test_a_branch_that_shapes_settle():
    model = models.build(
        """(float[1,N,4] boxes, float[1,1,N] scores) => (int64[?,3] picks) {
            size = Size(scores)
            empty = Equal(size, zero)
            picks = If(empty) <
                then_branch = t () => (int64[0,3] e) { e = Identity(none) },
                else_branch = f () => (int64[?,3] p) { p = NonMaxSuppression(boxes, scores, most) }>
        }""",
        {"zero": 0, "none": np.zeros((0, 3), np.int64), "most": [5]},
    )
    feeds = detections((1, 1, 20))
    actual = kerf.evaluate(model, feeds, FIXED, "--dim=N=20")
    for got, want in zip(actual, padded(*oracle.run(model, feeds), 5), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


# ---- What real exports do with the rows ----

CONSTANTS = {
    "zero": 0, "two": 2, "first": [0], "second": [1], "both": [0, 1], "few": [4], "many": [12],
    "huge": [2**63 - 1], "overlap": [0.3], "least": 0.45, "yes": True, "all": [-1],
    "no_rows": np.zeros(0, np.int64), "no_picks": np.zeros((0, 3), np.int64),
    "w": models.random(4, 2),
}  # fmt: skip
CANDIDATES = """
    score = ReduceMax<keepdims=0>(scores, both)
    mask = Greater(score, least)
    box = Squeeze(boxes, first)
    b = Compress<axis=0>(box, mask)
    s = Compress<axis=0>(score, mask)
"""
SUPPRESS = """
    b3 = Unsqueeze(b, first)
    s3 = Unsqueeze(s, both)
    picks = NonMaxSuppression(b3, s3, huge, overlap)
    rows = Gather<axis=1>(picks, two)
"""
KEEP = """
    keep = Slice(kept, first, many)
    y = Gather(b, keep)
    z = Gather(s, keep)
"""
PICKS = """
    picks = NonMaxSuppression(boxes, scores, few, overlap, least)
    rows = Gather<axis=1>(picks, two)
    box = Squeeze(boxes, first)
    chosen = Gather(box, rows)
"""


def detector(outputs, body):
    return models.build(
        f"(float[1,20,4] boxes, float[1,2,20] scores) => ({outputs}) {{ {body} }}", CONSTANTS
    )


def frames():
    """With some detections, with none, with fewer, and with some again."""
    cases = [detections((1, 2, 20), seed) for seed in range(4)]
    cases[1]["scores"][:] = 0
    cases[2]["scores"][:, :, 2:] = 0
    cases[2]["scores"][0, 0, 1] = 0.9
    return cases


def check_detections(model, shapes, target="litert", cases=None):
    """Each output starts with the source's, whose length its count gives."""
    runtime = targets.load(target)
    file = runtime.convert(model, FIXED)
    assert {port.name: port.shape for port in file.outputs} == shapes
    source = type(model)()
    source.CopyFrom(model)
    counted = [name.removesuffix("_count") for name in shapes][len(model.graph.output) :]
    source.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, counted))
    for feeds in cases or frames():
        expected = oracle.run(source, feeds)
        results = [runtime.run(file, feeds, runner) for runner in targets.runners(runtime, file)]
        for actual in results + (
            [kerf.evaluate(model, feeds, FIXED)] if target == "litert" else []
        ):
            for name, got, want in zip(shapes, actual, expected, strict=True):
                if name.endswith("_count"):
                    assert got == len(want), name
                else:
                    oracle.assert_close(got[tuple(map(slice, want.shape))], want, name)
    return file


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
def test_ultralytics_pads_the_rows_itself(target):
    body = f"""{CANDIDATES} {SUPPRESS} kept = Identity(rows) {KEEP}
        column = Unsqueeze(z, second)
        found = Concat<axis=1>(y, column)
        count = Shape<end=1>(found)
        rest = Sub(many, count)
        amounts = Concat<axis=0>(first, first, rest, first)
        output = Pad(found, amounts)
    """
    model = detector("float[12,5] output", body)
    check_detections(model, {"output": (12, 5), "picks_count": ()}, target)


@pytest.mark.parametrize("target", DYNAMIC_TARGETS)
def test_torchvision_suppresses_in_a_branch(target):
    body = f"""{CANDIDATES}
        size = Size(b)
        is_empty = Equal(size, zero)
        kept = If(is_empty) <then_branch = t () => (none) {{ none = Identity(no_rows) }},
                             else_branch = f () => (rows) {{ {SUPPRESS} }}>
        {KEEP}
    """
    model = detector("float[?,4] y, float[?] z", body)
    check_detections(model, {"y": (12, 4), "z": (12,), "y_count": ()}, target)


def test_a_branch_gives_the_rows():
    body = """
        total = ReduceSum<keepdims=0>(scores)
        any = Greater(total, least)
        y = If(any) <
            then_branch = t () => (p) { p = NonMaxSuppression(boxes, scores, few, overlap, least) },
            else_branch = f () => (none) { none = Identity(no_picks) }>
    """
    model = detector("int64[?,3] y", body)
    check_detections(model, {"y": (8, 3), "y_count": ()})
    with pytest.raises(kerf.Refused, match="within a branch or a loop") as refusal:
        targets.write(model, "static.mlir", FIXED)
    assert "add --nms fixed" not in str(refusal.value)


def class_by_class(trips):
    body = f"""
        y = Loop({trips}, yes, no_picks) <body = g (int64 i, bool go, int64[?,3] before)
                                              => (bool again, int64[?,3] after) {{
            own = Gather<axis=1>(scores, i)
            s3 = Unsqueeze(own, first)
            picks = NonMaxSuppression(boxes, s3, few, overlap, least)
            after = Concat<axis=0>(before, picks)
            best = ReduceMax<keepdims=0>(own)
            is_first = Equal(i, zero)
            has_more = Greater(best, least)
            again = And(is_first, has_more)
        }}>
    """
    return detector("int64[?,3] y", body)


def test_a_loop_gathers_the_rows():
    check_detections(class_by_class("two"), {"y": (8, 3), "y_count": ()})
    with pytest.raises(kerf.Refused, match='"y" cannot be padded, since nothing bounds'):
        kerf.convert(class_by_class('""'), FIXED)


@pytest.mark.parametrize(
    ("nodes", "shape", "has_count"),
    [
        ("y = ReduceSum(chosen, first)", (1, 4), False),
        ("y = Softmax<axis=0>(chosen)", (8, 4), False),
        ("y = CumSum<reverse=1>(chosen, zero)", (8, 4), False),
        ("y = Slice(chosen, second, huge)", (7, 4), True),
        ("y = Concat<axis=0>(chosen, box)", (28, 4), True),
        ("t = Transpose(chosen) y = Reshape(t, all)", (32,), True),
        ("t = Transpose(chosen) y = MatMul(t, chosen)", (4, 4), False),
        ("k = Shape<end=1>(rows) y, i = TopK<axis=0, largest=0>(chosen, k)", (8, 4), False),
    ],
)
def test_nodes_that_mix_rows_see_no_padding(nodes, shape, has_count):
    model = detector("y", PICKS + nodes)
    shapes = {"y": shape, "picks_count": ()} | ({"y_count": ()} if has_count else {})
    check_detections(model, shapes)
    with pytest.raises(kerf.Refused, match="rows of padding would change"):
        targets.write(model, "static.mlir", FIXED)


@pytest.mark.parametrize(
    ("nodes", "shape", "has_count"),
    [
        ("m = MatMul(chosen, w) y = Softmax<axis=1>(m)", (8, 2), False),
        (
            "s = GatherND(scores, picks) c = Unsqueeze(s, second) y = Concat<axis=1>(chosen, c)",
            (8, 5),
            False,
        ),
        ("i = Unsqueeze(rows, second) y = GatherElements<axis=0>(box, i)", (8, 1), False),
        ("t = Transpose(chosen) y = ReduceMax(t, first)", (1, 8), False),
        ("y = Slice(chosen, first, few)", (4, 4), True),
    ],
)
def test_nodes_that_work_by_rows_stay_static(nodes, shape, has_count):
    model = detector("y", PICKS + nodes)
    shapes = {"y": shape, "picks_count": ()} | ({"y_count": ()} if has_count else {})
    file = check_detections(model, shapes)
    assert not any(-1 in tensor.shape for tensors in file.tensors for tensor in tensors)
    targets.write(model, "static.mlir", FIXED)


def test_the_model_reads_the_true_size():
    check_detections(detector("y", PICKS + "y = Shape(chosen)"), {"y": (2,), "picks_count": ()})


def test_rows_that_are_joined_with_as_many_others():
    body = """
        greatest = ReduceMax<keepdims=0>(boxes)
        computed = Cast<to=7>(greatest)
        also_few = Max(computed, few)
        others = NonMaxSuppression(boxes, scores, few, overlap, least)
        again = NonMaxSuppression(boxes, scores, also_few, overlap, least)
        y = Concat<axis=1>(others, again)
    """
    model = detector("y", body)
    check_detections(model, {"y": (8, 6), "others_count": (), "again_count": ()})


def test_values_of_the_flag(tmp_path):
    assert kerf.convert(nms(), "--nms=Dynamic") == kerf.convert(nms())
    result = kerf.run("inspect", kerf.on_disk(nms(), tmp_path), "--nms=static")
    assert result.returncode == 2
    assert "fixed or dynamic" in result.stderr
