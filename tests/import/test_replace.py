"""--replace: an edited model equals the one that was written that way, or what NumPy gives."""

import json

import numpy as np
import onnx
import pytest

from support import kerf, models, oracle, targets
from support.models import build, random

QUICK = ["litert", "onnx"]
EVERY_TARGET = QUICK + [
    pytest.param(name, marks=pytest.mark.slow) for name in targets.OTHERS if name not in QUICK
]
PRE, POST = "pre_process_transpose_perm", "post_process_transpose_perm"


def entry(node, target, name=None, **keys):
    return {"op_name": node, "param_target": target} | ({"param_name": name} if name else {}) | keys


def attribute(node, name, values):
    return entry(node, "attributes", name, values=values)


def operand(node, name, values):
    return entry(node, "inputs", name, values=values)


def document(*entries):
    return json.dumps({"format_version": 1, "operations": entries}, indent=2)


@pytest.fixture
def flag(tmp_path):
    """Saves entries, or the bytes of a whole file."""

    def save(*entries):
        path = tmp_path / "replace.json"
        whole = entries and isinstance(entries[0], bytes)
        path.write_bytes(entries[0] if whole else document(*entries).encode())
        return f"--replace={path}"

    return save


def check(model, option, expect, target="litert"):
    """`expect` is a model, or a function of the inputs. Nodes go by their first outputs' names."""
    feeds = models.random_feeds(model)
    expected = expect(*feeds.values()) if callable(expect) else oracle.run(expect, feeds)
    runtime = targets.load(target)
    file = runtime.convert(model, option)
    results = [runtime.run(file, feeds, runner) for runner in runtime.RUNNERS]
    if target == "litert":
        results.append(kerf.evaluate(model, feeds, option))
    for actual in results:
        for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
            oracle.assert_close(got, np.asarray(want), f"output {index}", oracle.TOLERANCE)


def assert_refused(model, option, *phrases):
    with pytest.raises(kerf.Refused) as refusal:
        kerf.convert(model, option)
    for phrase in phrases:
        assert phrase in str(refusal.value)


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_attributes(flag, target):
    def model(conv, leaky, resize, to):
        return build(
            f"""(float[1,2,6,6] x) => (y) {{
                c = Conv<{conv}>(x, w)
                l = LeakyRelu{leaky}(c)
                r = Resize<mode="{resize}">(l, "", scales)
                y = Cast<to={to}>(r)
            }}""",
            {"w": random(3, 2, 3, 3), "scales": [1.0, 1.0, 2.0, 2.0]},
        )

    option = flag(
        attribute("c", "strides", [2, 1]),
        attribute("c", "pads", [1, 0, 1, 2.0]),
        attribute("l", "alpha", 2),
        attribute("r", "mode", "linear"),
        attribute("y", "to", "1"),
    )
    edited = model("strides=[2,1], pads=[1,0,1,2]", "<alpha=2.0>", "linear", 1)
    check(model("strides=[1,1]", "", "nearest", 6), option, edited, target)


def test_a_tensor_attribute_keeps_its_type(flag):
    model = build("(int32[2] x) => (y) { c = Constant<value=int32[1] {1}>() y = Add(x, c) }")
    check(model, flag(attribute("c", "value", [[3], [4]])), lambda x: [x + np.int32([[3], [4]])])


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_values_change_one_reader_before_folding(flag, target):
    model = build(
        """(float[2,6] x) => (a, b, c) {
            k = Add(one, one)
            a = Mul(x, k)
            b = Sub(x, k)
            s = Shape(x)
            c = Reshape(x, s)
        }""",
        {"one": 1.0},
    )
    option = flag(operand("a", "k", [[2], [-3.5]]), operand("c", "s", [3, -1]))
    check(model, option, lambda x: [x * np.float32([[2], [-3.5]]), x - 2, x.reshape(3, 4)], target)


def test_large_integers_are_exact(flag):
    model = build("(int64[2] x) => (y) { y = Add(x, k) }", {"k": 1})
    values = [2**62 + 1, str(2**53 + 1)]
    check(model, flag(operand("y", "k", values)), lambda x: [x + np.int64([*map(int, values)])])


def test_the_extremes_of_a_type_fit(flag):
    model = build(
        "(float[4] x) => (y) { c = Clip(x, low, high) y = Slice(c, start, end) }",
        {"low": 0.0, "high": 0.0, "start": [1], "end": [1]},
    )
    option = flag(
        operand("c", "low", "-inf"),
        operand("c", "high", 3.4028235e38),
        operand("y", "end", [2**63 - 1]),
    )
    check(model, option, lambda x: [x[1:]])


@pytest.mark.parametrize("target", ["inputs", "attributes"])
@pytest.mark.parametrize(
    ("opset", "split", "axes"),
    [(11, "<split=[3,3]>(x)", "<axes=[0]>(a)"), (18, "<num_outputs=2>(x)", "(a, zero)")],
)
def test_parameters_that_became_inputs(flag, target, opset, split, axes):
    text = f"(float[6,4] x) => (y, b) {{ a, b = Split{split} y = ReduceMax{axes} }}"
    option = flag(
        entry("a", target, "split", values=[2, 4]), entry("y", target, "axes", values=[1])
    )
    check(build(text, {"zero": [0]}, opset), option, lambda x: [x[:2].max(1)[:, None], x[2:]])


@pytest.mark.parametrize(
    ("operands", "old", "new", "whole"),
    [
        ('"", "", k', [1, 2, 8, 8], [6, 10], [1, 2, 6, 10]),
        ('"", "", k', [1, 2, 8, 8], [1, 2, 6, 10], [1, 2, 6, 10]),
        ('"", k', [1.0, 1.0, 2.0, 2.0], [3, 1.5], [1.0, 1.0, 3.0, 1.5]),
    ],
)
def test_resize_takes_only_height_and_width(flag, operands, old, new, whole):
    text = f'(float[1,2,4,4] x) => (y) {{ y = Resize<mode="linear">(x, {operands}) }}'
    check(build(text, {"k": old}), flag(operand("y", "k", new)), build(text, {"k": whole}))


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_transposes(flag, target):
    model = build(
        "(float[2,3,4] x) => (y, z) { y = Mul(x, w) z = Concat<axis=0>(y, y) }", {"w": 1.0}
    )
    w = random(2, 4)
    option = flag(
        entry("y", "outputs", "y", **{POST: [1, 0, 2]}),
        entry("y", "inputs", "x", **{PRE: [1, 2, 0]}),
        entry("y", "inputs", "w", values=w.tolist(), **{PRE: [1, 0]}),
        entry("z", "inputs", "y", **{PRE: [0, -1, 1]}),
    )

    def expect(x):
        y = (x.transpose(1, 2, 0) * w.T).transpose(1, 0, 2)
        return [y, np.concatenate([y.transpose(0, 2, 1)] * 2)]

    check(model, option, expect, target)


def test_a_vector_is_reordered_after_a_node(flag):
    model = build("(float[2,3,4] x) => (y) { s = Shape(x) y = Reshape(x, s) }")
    check(
        model, flag(entry("s", "outputs", "s", **{POST: [2, 0, 1]})), lambda x: [x.reshape(4, 2, 3)]
    )


def test_unsqueeze_takes_a_new_shape(flag):
    model = build("(float[N,6] x) => (y) { y = Unsqueeze(x, k) }", {"k": [0]})
    check(
        model, flag(entry("y", "op", new_shape=[-1, 2, 1, 3])), lambda x: [x.reshape(-1, 2, 1, 3)]
    )


def test_nodes_in_branches_and_functions(flag):
    model = build(
        """(float[2,2] x, bool c) => (float[2,2] y, float[2,2] z) {
            y = If(c) <then_branch = t () => (float[2,2] a) { a = Neg(x) },
                       else_branch = f () => (float[2,2] b) { b = Neg(x) }>
            z = Identity(x)
        }"""
    )
    model.graph.node[1].CopyFrom(onnx.helper.make_node("Leak", ["x"], ["z"], domain="own", k=0.5))
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    function = """<domain: "own", opset_import: ["": 18]>
        Leak<k>(p) => (q) { q = LeakyRelu<alpha: float = @k>(p) }"""
    model.functions.append(onnx.parser.parse_function(function))
    flips = [entry(node, "inputs", name, **{PRE: [1, 0]}) for node, name in ("ax", "bx", "qp")]
    option = flag(*flips, attribute("z", "k", 3))
    check(model, option, lambda x, _: [-x.T, np.where(x < 0, 3 * x, x).T])
    assert_refused(model, flag(attribute("z", "kk", 3)), 'nearest name, "k"')
    assert_refused(model, flag(entry("a", "inputs", "x", **{PRE: [0, 2, 1]})), "has 3 axes")


def test_cuts_and_the_batch_apply_to_the_edited_model(flag):
    model = build(
        "(float[1,6] x) => (z) { a = Neg(x) b = Reshape(a, k) y = Abs(b) z = Exp(y) }",
        {"k": [1, 6]},
    )
    option = flag(operand("b", "k", [1, 2, 3]), entry("y", "outputs", "y", **{POST: [0, 2, 1]}))
    a = random(1, 6)
    (y,) = kerf.evaluate(model, {"a": a}, option, "--input=a", "--output=y")
    np.testing.assert_array_equal(y, np.abs(a).reshape(1, 2, 3).transpose(0, 2, 1))
    x = random(4, 6)
    (y,) = kerf.evaluate(model, {"x": x}, option, "--batch=4", "--output=y")
    np.testing.assert_array_equal(y, np.abs(x).reshape(4, 2, 3).transpose(0, 2, 1))


# ---- Strided slices ----

MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
SHAPE = (4, 3, 5)


def random_slice(generator):
    count = generator.integers(1, 6)
    keys = {
        "begin": generator.integers(-6, 7, count).tolist(),
        "end": generator.integers(-6, 7, count).tolist(),
        "strides": generator.choice([1, 1, 2, 3, -1, -2], count).tolist(),
    }
    for mask, odds in zip(MASKS, [0.5, 0.5, 0, 0.2, 0.25], strict=True):
        keys[mask] = sum(1 << i for i in range(count + 1) if generator.random() < odds)
    keys["ellipsis_mask"] = 1 << int(generator.integers(count)) if generator.random() < 0.4 else 0
    return keys


def numpy_index(keys):
    def index(i, begin, end, stride):
        no_begin, no_end, ellipsis, new, shrink = (keys[mask] >> i & 1 for mask in MASKS)
        if ellipsis or new:
            return ... if ellipsis else None
        if shrink and stride < 0:
            raise IndexError("TensorFlow refuses this")
        return (
            begin if shrink else slice(None if no_begin else begin, None if no_end else end, stride)
        )

    lists = zip(keys["begin"], keys["end"], keys["strides"], strict=True)
    return tuple(index(i, *bounds) for i, bounds in enumerate(lists))


def random_slices(seed, count):
    """Those that NumPy takes, and those that it refuses."""
    generator, good, bad = np.random.default_rng(seed), [], []
    while len(good) < count:
        keys = random_slice(generator)
        try:
            np.empty(SHAPE)[numpy_index(keys)]
            good.append(keys)
        except IndexError:
            bad.append(keys)
    return good, bad


def slices_model(count, shape="4,3,5"):
    names = [f"y{i}" for i in range(count)]
    nodes = " ".join(f"{name} = Slice(x, k, k)" for name in names)
    return build(f"(float[{shape}] x) => ({', '.join(names)}) {{ {nodes} }}", {"k": [1]})


def slice_entries(cases):
    return [entry(f"y{i}", "op", **keys) for i, keys in enumerate(cases)]


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_random_strided_slices(flag, target):
    cases, _ = random_slices(1, 150 if target in QUICK else 40)
    option = flag(*slice_entries(cases))
    check(slices_model(len(cases)), option, lambda x: [x[numpy_index(k)] for k in cases], target)


def test_strided_slices_of_dynamic_axes(flag):
    cases, _ = random_slices(2, 60)
    x = random(*SHAPE)
    actual = kerf.evaluate(slices_model(60, "A,B,C"), {"x": x}, flag(*slice_entries(cases)))
    for got, keys in zip(actual, cases, strict=True):
        np.testing.assert_array_equal(got, x[numpy_index(keys)], str(keys), strict=True)


def test_slices_that_numpy_refuses(flag):
    for keys in random_slices(3, 15)[1]:
        assert_refused(slices_model(1), flag(*slice_entries([keys])), "replace.json, entry 1")


@pytest.mark.slow
def test_the_oracle_for_masks_is_tensorflows():
    tf = pytest.importorskip("tensorflow")
    x = random(*SHAPE)
    good, bad = random_slices(1, 150)
    for keys in good:
        np.testing.assert_array_equal(
            tf.strided_slice(x, **keys), x[numpy_index(keys)], strict=True
        )
    for keys in bad:
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.strided_slice(x, **keys)


def test_a_slice_follows_its_transpose_and_the_last_stands(flag):
    option = flag(
        entry("y0", "op", begin=[0], end=[1]),
        entry("y0", "op", begin=[0, 1, -(2**63)], end=[0, 0, 2**63 - 1], end_mask=3),
        entry("y0", "inputs", "x", **{PRE: [2, 0, 1]}),
    )
    check(slices_model(1), option, lambda x: [x.transpose(2, 0, 1)[:, 1:]])


# ---- Names, and bad input ----


def named(*nodes):
    model = build(
        '(float[2,3] x) => (y) { a = Add(x, "/k:0") b = Softmax(a) y = Cast<to=6>(b) }',
        {"/k:0": 1.0},
    )
    for node, name in zip(model.graph.node, nodes, strict=False):
        node.name = name
    return model


@pytest.mark.parametrize("node", ["/n/Add:1", "wa/n/Add:1", "/n/Add_1", "wa/n/Add__1"])
@pytest.mark.parametrize("tensor", ["/k:0", "wa/k__0"])
def test_spellings(flag, node, tensor):
    model = named("/n/Add:1")
    expected = kerf.convert(model, flag(operand("/n/Add:1", "/k:0", [1, 2, 3])))
    assert kerf.convert(model, flag(operand(node, tensor, [1, 2, 3]))) == expected
    assert expected != kerf.convert(model)


def test_ambiguous_names(flag):
    assert_refused(named("/a:1", "/a_1"), flag(operand("wa/a_1", "x", 1)), '"/a:1" or "/a_1"')
    assert_refused(named("a", "a"), flag(operand("a", "x", 1)), "several nodes")
    kerf.convert(named("/a:1", "/a_1"), flag(attribute("/a_1", "axis", 0)))


def test_the_first_of_two_entries_stands(flag, tmp_path):
    model = build("(float[3] x) => (y) { y = Add(x, k) }", {"k": 1.0})
    option = flag(operand("y", "k", 5), operand("y", "k", 7))
    check(model, option, lambda x: [x + 5])
    result = kerf.run("inspect", kerf.on_disk(model, tmp_path), option)
    assert result.returncode == 0
    assert "entry 2 is left out" in result.stderr


@pytest.mark.parametrize(
    ("bad", "phrases"),
    [
        (operand("Ad", "x", 1), ['no node "Ad"', 'nearest name, "Add"']),
        (operand("Add", "/k:1", 1), ['no input "/k:1"', 'nearest name, "/k:0"']),
        (entry("Add", "outputs", "aa", **{POST: [1, 0]}), ['no output "aa"', 'name, "a"']),
        (attribute("b", "axes", 0), ['no attribute "axes"', 'nearest name, "axis"']),
        (attribute("b", "axis", 0.5), ["must be an integer"]),
        (attribute("b", "axis", [0, 1]), ["must be an integer"]),
        (entry("Add", "inputs", "x", value=1), ['no key "value"', 'nearest name, "values"']),
        (entry("Add", "inputs", "x", **{POST: [1, 0]}), [f'nearest name, "{PRE}"']),
        (entry("Add", "input", "x", values=1), ['nearest name, "inputs"']),
        (entry("Add", "inputs", "x"), ["does not say what to change"]),
        (entry("Add", "inputs", values=1), ['"param_name" is missing']),
        (entry("Add", "inputs", "x", **{PRE: [0, 0]}), ["each of 0 to 1 once"]),
        (entry("Add", "inputs", "x", **{PRE: [0, 2, 1]}), ["has 3 axes, but the tensor has 2"]),
        (operand("Add", "x", [[1, 2], [3]]), ["unequal lengths"]),
        (operand("Add", "x", [1, None]), ["numbers or strings"]),
        (operand("Add", "x", "1,5"), ["do not fit float32"]),
        (operand("Add", "x", 1e39), ["do not fit float32"]),
        (entry("Add", "op", begin=[0], end=[1]), ['for Slice, not node "Add"']),
        (entry("Add", "op", begin=[0], end=[1, 2]), ['as long as "begin"']),
        (entry("Add", "op", begin=[0], end=[1], strides=[0]), ["must not hold 0"]),
        (entry("Add", "op", begin=[0], end=[1], end_mask=[1]), ["one whole number"]),
        (entry("Add", "op", begin=[0], end=[1], ellipsis_mask=3), ["at most one bit"]),
        (entry("Add", "op", begin=[0], end=[1], shrink_axes_mask=1), ['name, "shrink_axis_mask"']),
        ([], ["must be an object"]),
    ],
)
def test_bad_entries(flag, bad, phrases):
    option = flag(attribute("y", "to", 7), bad)
    assert_refused(named("Add"), option, "replace.json, entry 2: ", *phrases)


@pytest.mark.parametrize("value", [1.5, 256, -1])
def test_integers_do_not_round_or_wrap(flag, value):
    model = build("(uint8[2] x) => (y) { y = Add(x, x) }")
    assert_refused(model, flag(operand("y", "x", value)), "do not fit uint8")


def test_a_model_cannot_use_the_operators_of_replacements(flag):
    model = named()
    model.graph.node[0].op_type = "kerf.Permute"
    assert_refused(model, flag(attribute("b", "axis", 0)), "does not know this operator")


def test_conv_transpose_in_tensorflows_terms_is_refused(flag):
    model = build(
        "(float[1,1,2,2] x) => (y) { y = ConvTranspose(x, w) }", {"w": random(1, 1, 2, 2)}
    )
    option = flag(entry("y", "op", output_shape=[1, 3, 3, 1], strides=[1, 1], padding="VALID"))
    assert_refused(model, option, "no meaning in the source's axis order", "the attributes")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (b"", "line 1"),
        (b'{\n"operations": [\n{"op_name": "a",},\n]}', "line 3"),
        (b'{"operations": [], # none\n}', "no comments"),
        (b'{"operations": [],\n"operations": []}', "line 2"),
        (b'{"operation": []}', 'nearest name, "operations"'),
        (b"[]", 'no list of "operations"'),
        (document().encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files(flag, text, phrase):
    assert_refused(named(), flag(text), "replace.json", phrase)


def test_files_as_editors_save_them(flag):
    change = attribute("b", "axis", 0)
    expected = kerf.convert(named(), flag(change))
    text = document(change | {"_comment": "über"}).replace("\n", "\r\n")
    assert kerf.convert(named(), flag(text.encode("utf-8-sig"))) == expected


def test_the_file_must_exist_and_is_not_overwritten(flag, tmp_path):
    assert_refused(named(), f"--replace={tmp_path / 'none.json'}", "cannot read", "none.json")
    option, path = flag(attribute("b", "axis", 0)), tmp_path / "replace.json"
    before = path.read_bytes()
    result = kerf.run("convert", kerf.on_disk(named(), tmp_path), "--to=litert", "-o", path, option)
    assert result.returncode != 0
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("cut", "idle"),
    [([], [3]), (["--output=a"], [2, 3]), (["--input=a"], [1, 3]), (["--output=dead"], [1, 2])],
)
def test_a_notice_for_each_entry_that_reaches_no_output(cut, idle, flag, tmp_path):
    model = build("(float[3] x) => (y) { a = Elu(x) y = Elu(a) dead = Elu(x) }")
    option = flag(*(attribute(node, "alpha", 2) for node in ("a", "y", "dead")))
    result = kerf.run("inspect", kerf.on_disk(model, tmp_path), option, *cut)
    assert result.returncode == 0
    assert [n for n in (1, 2, 3) if f"entry {n} has no effect" in result.stderr] == idle


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_says_how_to_save_a_wide_file(encoding, flag, tmp_path):
    path = kerf.on_disk(build("(float[3] x) => (y) { y = Elu(x) }"), tmp_path)
    option = flag(document(attribute("y", "alpha", 2)).encode(encoding))
    assert "save it as UTF-8" in kerf.run("inspect", path, option).stderr
