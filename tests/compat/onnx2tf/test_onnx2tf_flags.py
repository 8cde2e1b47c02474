"""How `kerf onnx2tf` reads flags, and those that change operators."""

import json
import re

import numpy as np
import pytest
from scripted import assert_computes, attempt, convert, last, segmenter

from support import kerf, litert, oracle
from support.models import build, random

WORKAROUNDS = "-coion -nuo -nuonag -nlt -dsm -dsft -dsfs -agj -agje -doem -oemd x -fdaco -fdcoa A,B"
NEEDLESS = "-qnm [0] -qns [1] -snms v5 -roc -cgdc -asms 1GB -tsmb 9 -tstb 9 -ecm raw -rtpo Erf"


def test_workarounds_change_nothing(tmp_path):
    plain = convert(segmenter(), tmp_path).file().content
    result = convert(segmenter(), tmp_path, *WORKAROUNDS.split())
    assert (result.file().content, result.stderr) == (plain, "")
    result = convert(segmenter(), tmp_path, *NEEDLESS.split())
    assert result.file().content == plain
    assert re.findall(r"notice: (-\w+)", result.stderr) == re.findall(r"-\w+", NEEDLESS)


@pytest.mark.parametrize(
    ("flags", "status", "phrase"),
    [
        *((flag, 1, "does not write Keras") for flag in ("-oh5", "-okv3", "-ow")),
        *((f, 1, "does not write PyTorch") for f in ("-fdopt", "-fdots", "-fdodo", "-fdoep")),
        ("-it a.tflite", 1, "reads only ONNX"),
        ("-easm", 1, "does not split"),
        ("-i absent.onnx", 1, "cannot read absent.onnx"),
        ("-prf absent.json", 1, "cannot read absent.json"),
        ("-cotoff", 2, "the nearest, -cotof"),
        ("--output_integer", 2, "needs samples"),
        ("--output", 2, "could be any of"),
        ("-qt per-row", 2, "one of per-channel per-tensor"),
        ("-b two", 2, "a whole number"),
        ("-b 0", 2, "from 1"),
        ("-ois", 2, "needs a value"),
        ("-ois 1,3,10,6", 2, "a name and a colon"),
        ("-nuo=1", 2, "takes no value"),
        ("-rari64 -raff32", 2, "does not go with -rari64"),
        ("-nuo stray", 2, '"stray"'),
        ("-ewo -ett integer_quant", 2, "add -odrqt or -oiqt"),
    ],
)
def test_refusals(tmp_path, flags, status, phrase):
    result = attempt(segmenter(), tmp_path, *flags.split())
    assert (result.status, result.folder.exists()) == (status, False)
    assert phrase in result.stderr


@pytest.mark.parametrize(
    "flags", ["-b 2", "-b=2", "-b2", "--batch_size=2", "--batch 2", "-b 3 -b 2"]
)
def test_flags_are_read_as_argparse_does(tmp_path, flags):
    file = convert(segmenter("N,3,10,6"), tmp_path, *flags.split()).file()
    assert file.inputs[0].shape == (2, 10, 6, 3)


@pytest.mark.parametrize("ending", [["images\r"], ["images", "\r"], ["images", "-nuo\r"]])
def test_a_script_saved_on_windows(tmp_path, ending):
    result = convert(segmenter(), tmp_path, "-kat", *ending)
    assert (result.file().inputs[0].shape, result.stderr) == ((1, 3, 10, 6), "")


def test_a_mistyped_flag_that_argparse_would_take_gets_a_notice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "read as -o iqy" in convert(segmenter(), tmp_path, "-oiqy").stderr
    assert (tmp_path / "iqy" / "net_float32.tflite").exists()


@pytest.mark.parametrize(
    ("flags", "reports", "warns"),
    [("", True, True), ("-v warn", False, True), ("-v error", False, False), ("-n", False, False)],
)
def test_verbosity(tmp_path, flags, reports, warns):
    result = convert(segmenter(), tmp_path, "-roc", *flags.split())
    assert (bool(result.stdout), bool(result.stderr)) == (reports, warns)


def test_the_manual_has_every_flag():
    flags = re.findall(r"^  (-\w+) +--", kerf.output("onnx2tf", "-h"), re.MULTILINE)
    manual = (kerf.ROOT / "docs" / "migrating.md").read_text()
    assert len(flags) == 91  # onnx2tf's, and -msnr
    assert [flag for flag in flags if not re.search(f"`{flag}[` ]", manual)] == []


# ---- Operators ----


@pytest.mark.parametrize(
    ("flags", "body", "builtin"),
    [
        ("-rtpo HardSwish", "y = HardSwish(x)", "HARD_SWISH"),
        ("-rtpo leakyrelu Erf", "y = LeakyRelu(x)", "LEAKY_RELU"),
        ("-rtpo Abs", "y = Abs(x)", "ABS"),
        ("-rtpo Neg", "y = Neg(x)", "NEG"),
        ("-ebu", "y = MatMul(x, x)", "BATCH_MATMUL"),
        ("-rari64", "r = Round(x) y = ArgMax<axis=1>(r)", "ARG_MAX"),
    ],
)
def test_an_operator_is_spelled_out(tmp_path, flags, body, builtin):
    model = build(f"(float[2,3,4,4] x) => (y) {{ {body} }}")
    assert builtin in convert(model, tmp_path, "-kat", "x").file().ops
    file = convert(model, tmp_path, "-kat", "x", *flags.split()).file()
    assert builtin not in file.ops
    assert_computes(file, model)


def test_products_are_unfolded_only_for_static_inputs(tmp_path):
    model = build("(float[N,4,4] x) => (y) { y = MatMul(x, x) }")
    result = convert(model, tmp_path, "-ebu", "-kat", "x")
    assert "-ebu has no effect" in result.stderr
    assert "BATCH_MATMUL" in result.file().ops
    file = convert(model, tmp_path, "-ebu", "-kat", "x", "-b", "3").file()
    assert file.ops["FULLY_CONNECTED"] == 3
    assert_computes(file, model)


def test_groups_become_convolutions_of_their_own(tmp_path):
    model = build(
        "(float[1,4,5,3] x) => (y) { y = Conv<group=2>(x, w) }", {"w": random(6, 2, 1, 1)}
    )
    file = convert(model, tmp_path, "-dgc").file()
    assert file.ops["CONV_2D"] == 2
    assert_computes(file, model, ["x", "y"])


@pytest.mark.parametrize(
    ("flag", "body", "builtin"),
    [
        ("-nodaftc", "y = Transpose<perm=[4,3,2,1,0]>(x)", "TRANSPOSE"),
        ("-nodafsc", "y = Slice(x, ones, ends, axes, steps)", "STRIDED_SLICE"),
    ],
)
@pytest.mark.parametrize(("asked", "rank"), [(4, 4), (2, 3)])
def test_ranks_are_limited(tmp_path, flag, body, builtin, asked, rank):
    bounds = {"ones": [1] * 5, "ends": [9] * 5, "axes": [*range(5)], "steps": [2] * 5}
    model = build(f"(float[4,5,4,5,4] x) => (y) {{ {body} }}", bounds)
    file = convert(model, tmp_path, "-kat", "x", flag, asked).file()
    assert max(len(op.inputs[0].shape) for op in file.operators if op.name == builtin) <= rank
    assert_computes(file, model)


def test_a_long_recurrence_is_unrolled(tmp_path):
    model = build(
        "(float[130,1,2] x) => (y) { y = RNN<hidden_size=2>(x, w, r) }",
        {"w": random(1, 2, 2), "r": random(1, 2, 2) / 4},
    )
    assert "WHILE" in convert(model, tmp_path).file().ops
    file = convert(model, tmp_path, "-eru").file()
    assert "WHILE" not in file.ops
    assert_computes(file, model)


def test_float16_sums_are_allowed_by_metadata(tmp_path):
    assert b"reduced_precision_support" not in convert(segmenter(), tmp_path).file().content
    file = convert(segmenter(), tmp_path, "-eatfp16").file("float16")
    assert b"reduced_precision_support" in file.content
    assert_computes(file, segmenter(), ["images", "output1"], tolerance=1e-2)


def test_the_gpu_flag_is_the_gpu_profile_where_that_works(tmp_path):
    model = build("(float[1,8] x) => (y) { y = Gather<axis=1>(x, i) }", {"i": [2, 3, 7]})
    assert convert(model, tmp_path, "-ofgd").file().content == kerf.convert(model, "--profile=gpu")
    model = build("(float[8] x) => (y) { y = NonZero(x) }")
    result = convert(model, tmp_path, "-ofgd")
    assert "will not run whole on a GPU" in result.stderr
    assert_computes(result.file(), model)


def test_epsilon_joins_the_variance(tmp_path):
    model = build("(float[3,5] x) => (y) { y = MeanVarianceNormalization<axes=[1]>(x) }")
    x = random(3, 5)
    (actual,) = litert.run(convert(model, tmp_path, "-me", "0.5").file(), {"x": x})
    oracle.assert_close(actual, (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 0.5))


@pytest.mark.parametrize(("flag", "dtype"), [("-rafi64", np.int64), ("-raff32", np.float32)])
def test_fused_argmax(tmp_path, flag, dtype):
    model = build(
        "(float[1,5,2,3] x) => (y) { r = Resize(x, , s) y = ArgMax<axis=1, keepdims=0>(r) }",
        {"s": [1.0, 1.0, 4.0, 4.0]},
    )
    x = random(1, 5, 2, 3)
    (actual,) = litert.run(convert(model, tmp_path, flag, "-fasr", "0.25").file(), {"x": last(x)})
    rows, columns = (np.floor(np.linspace(0, n - 1, 4 * n) + 0.5).astype(int) for n in (2, 3))
    oracle.assert_close(actual, x.argmax(1)[:, rows][:, :, columns].astype(dtype))
    assert "none is fused" in convert(segmenter(), tmp_path, flag).stderr


def detector():
    model = build(
        "(float[1,6,4] boxes, float[1,2,6] scores) => (y) "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }",
        {"most": [4], "overlap": [0.5], "least": [0.45]},
    )
    boxes = np.float32([[[0, left, 1, left + 1] for left in (0, 0.1, 2, 2.1, 4, 6)]])
    scores = np.float32([[[0.9, 0.1, 0.2, 0.6, 0.1, 0.3], [0.2, 0.8, 0.7, 0.1, 0.5, 0.1]]])
    return model, {"boxes": boxes, "scores": scores}


@pytest.mark.parametrize(
    ("flags", "is_padded"),
    [("", False), ("-tb tf_converter", True), ("-tb tf_converter -onwdt", False)],
)
def test_the_older_backend_pads_suppression(tmp_path, flags, is_padded):
    model, feeds = detector()
    (actual,) = litert.run(convert(model, tmp_path, *flags.split(), "-kat", *feeds).file(), feeds)
    (rows,) = oracle.run(model, feeds)
    oracle.assert_close(actual, np.pad(rows, [(0, 8 - len(rows)), (0, 0)]) if is_padded else rows)


def test_suppression_of_the_best_class(tmp_path):
    model, feeds = detector()
    (actual,) = litert.run(convert(model, tmp_path, "-onwa", "-kat", *feeds).file(), feeds)
    assert actual.tolist() == [[0, 0, 0], [0, 1, 2], [0, 1, 4]]


# ---- Replacement files ----


def upsampler(mode="nearest", sizes=(8, 6), to=6):
    return build(
        f"""(float[1,3,4,3] x) => (y, z) {{
            ["/up"] r = Resize<mode="{mode}">(x, , , sizes)
            ["join"] y = Concat<axis=1>(r, r)
            n = Flatten(x)
            ["cast"] z = Cast<to={to}>(n)
        }}""",
        {"sizes": [1, 3, *sizes]},
    )


def replacement(folder, *entries):
    keys = ("op_name", "param_target", "param_name")
    operations = [dict(zip(keys, entry[:3], strict=True)) | entry[3] for entry in entries]
    path = folder / "replace.json"
    path.write_text(json.dumps({"format_version": 1, "operations": operations}))
    return "-prf", path


def test_entries_that_mean_the_same_in_any_layout_are_applied(tmp_path):
    flags = replacement(
        tmp_path,
        ("wa/up", "attributes", "mode", {"values": "linear"}),
        ("/up", "inputs", "sizes", {"values": [12, 9]}),
        ("cast", "attributes", "to", {"values": 7}),
    )
    result = convert(upsampler(), tmp_path, *flags)
    assert result.stderr == ""
    assert_computes(result.file(), upsampler("linear", (12, 9), 7), ["x", "y"])


def test_other_entries_are_skipped_by_name(tmp_path):
    entries = [
        ("join", "attributes", "axis", {"values": 3}),
        ("join", "outputs", "y", {"post_process_transpose_perm": [0, 2, 3, 1]}),
        ("/up", "inputs", "x", {"pre_process_transpose_perm": [0, 3, 1, 2]}),
        ("/up", "inputs", "sizes", {"values": [1, 8, 6, 3]}),
        ("sng_Slice_2", "op", "", {"begin": [0, 0, 1, 0], "end": [0, 0, 0, 0], "end_mask": 15}),
        ("sng_Transpose_1", "attributes", "perm", {"values": [0, 1, 2, 3]}),
        ("cast", "attributes", "shape", {"values": [1, 36]}),
    ]
    result = convert(upsampler(), tmp_path, *replacement(tmp_path, *entries))
    assert_computes(result.file(), upsampler(), ["x", "y"])
    notices = result.stderr.splitlines()
    for number, (entry, notice) in enumerate(zip(entries, notices, strict=True), 1):
        assert all(part in notice for part in (f"entry {number}", entry[0], "skipped", "--replace"))


def test_the_source_asks_only_for_flags_that_exist():
    """The layer looks flags up by their short names, and a mistyped one would never be found."""
    sources = "".join(path.read_text() for path in (kerf.ROOT / "src/compat/onnx2tf").iterdir())
    known = re.findall(r"^  (-\w+) ", kerf.output("onnx2tf", "--help"), re.M)
    assert set(re.findall(r'"(-[A-Za-z]\w*)"', sources)) == set(known)


@pytest.mark.parametrize("ratio", ["0", "1.5"])
def test_the_ratio_of_a_fused_argmax_is_a_share(tmp_path, ratio):
    result = attempt(segmenter(), tmp_path, "-rafi64", "-fasr", ratio)
    assert result.status == 2
    assert "-fasr (--fused_argmax_scale_ratio) must be above 0" in result.stderr
