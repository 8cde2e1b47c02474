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
        results = [runtime.run(file, feeds, runner) for runner in runtime.RUNNERS]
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


def test_each_node_has_a_count_and_readers_see_the_padding(tmp_path):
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
    notices = kerf.run("inspect", kerf.on_disk(model, tmp_path), FIXED).stderr
    assert 'nodes that read "a" ' in notices
    assert "a_count" not in notices


def test_a_branch_must_be_settled():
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
    with pytest.raises(kerf.Refused, match="in a branch or a loop"):
        kerf.convert(model, FIXED)
    feeds = detections((1, 1, 20))
    actual = kerf.evaluate(model, feeds, FIXED, "--dim=N=20")
    for got, want in zip(actual, padded(*oracle.run(model, feeds), 5), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_values_of_the_flag(tmp_path):
    assert kerf.convert(nms(), "--nms=Dynamic") == kerf.convert(nms())
    result = kerf.run("inspect", kerf.on_disk(nms(), tmp_path), "--nms=static")
    assert result.returncode == 2
    assert "fixed or dynamic" in result.stderr
