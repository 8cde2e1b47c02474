"""--report: the page, in Chromium, against the file that was written and ONNX Runtime."""

import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import kerf as package
from support import kerf, litert, models, oracle, quantized, reported, tflite
from support.browser import Browser
from support.reported import HOSTILE, WEIGHTS

NUMBER, NODE, OPERATOR, BECAME, OPS, RATIO = range(6)
SIZE = 4
X = models.random(1, 4, 5, 5, seed=1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def show(browser, page, tmp_path):
    """Converts and opens the page, which must then neither complain nor fetch."""

    def convert(model, *flags, name="out.tflite", status=0):
        source = reported.save(model, tmp_path)
        result = kerf.run("convert", source, "-o", tmp_path / name, "--report", page, *flags)
        assert result.returncode == status, result.stderr
        assert str(tmp_path) not in page.read_text("utf-8")
        browser.open(page)
        return tmp_path / name

    yield convert
    assert browser.complaints == []
    assert browser.requests == [page.as_uri()]


def rows(browser, table):
    return browser.each(f"#{table} tbody tr", "Array.from(e.cells, cell => cell.textContent)")


def column(browser, table, index, expression="e.textContent"):
    return browser.each(f"#{table} td:nth-child({index + 1})", expression)


def numbers(browser, table, index):
    return [float(n) for n in column(browser, table, index, "e.dataset.n ?? 'nan'")]


def by_node(browser, table, index):
    return dict(zip(column(browser, table, NODE), numbers(browser, table, index), strict=True))


def sort(browser, table, index):
    browser.click(f"#{table} th:nth-child({index + 1})")


def test_an_int8_page_has_the_facts_of_the_file(show, browser, tmp_path):
    flags = ["--quantize", "int8", "--io-type", "int8", *reported.calibration(tmp_path)]
    path = show(reported.network(), *flags, *reported.feed(tmp_path, X))
    file = tflite.describe(path.read_bytes())

    ports = rows(browser, "interface")
    assert [row[:3] for row in ports] == [
        ["input", "x", "int8[1,4,5,5]"],
        ["output", "y", "int8[1,5]"],
    ]
    for row, tensor in zip(ports, file.inputs + file.outputs, strict=True):
        scale, zero = re.fullmatch(r"scale (.*), zero point (.*)", row[3]).groups()
        assert (np.float32(scale), int(zero)) == (*tensor.scales, *tensor.zeros)

    assert f"{path.stat().st_size} bytes" in browser.each("#figures dd")
    assert Counter(browser.each("#nodes .items b")) == file.ops
    nodes = {row[NODE]: row for row in rows(browser, "nodes")}
    assert nodes["head"][OPERATOR:RATIO] == ["MatMul", "FULLY_CONNECTED int8[1,5]", "1"]
    assert nodes["relu"][BECAME] == "merged into stem"

    assert sum(numbers(browser, "weights", SIZE)) == reported.constant_bytes(file)

    expected = oracle.run(reported.network(), {"x": X})
    ratio = quantized.snr(litert.run_on_reals(file, {"x": X}), [expected])
    assert numbers(browser, "outputs", 2) == [pytest.approx(ratio, abs=1)]


def test_the_plot_has_the_error_of_each_tensor(show, browser, tmp_path):
    path = show(reported.network(), "--quantize", "fp16", *reported.feed(tmp_path, X))
    (tensors,) = tflite.describe(path.read_bytes()).tensors
    halved = [np.prod(tensor.shape) for tensor in tensors if tensor.dtype == np.float16]
    exact, rounded = reported.network(), reported.network()
    for weights in rounded.graph.initializer:
        if np.prod(weights.dims) in halved:
            halves = WEIGHTS[weights.name].astype(np.float16).astype(np.float32)
            weights.CopyFrom(onnx.numpy_helper.from_array(halves, weights.name))
    names = column(browser, "tensors", 1)
    assert {"r", "m", "t", "y"} <= set(names)
    for model in (exact, rounded):
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    pairs = list(zip(oracle.run(exact, {"x": X}), oracle.run(rounded, {"x": X}), strict=True))
    ratios = [quantized.snr([got], [want]) for want, got in pairs]
    assert numbers(browser, "tensors", 2) == pytest.approx(ratios, abs=0.1)
    assert numbers(browser, "tensors", 4) == pytest.approx(
        [abs(a - b).max() for a, b in pairs], rel=0.02
    )

    # Read the points off the axis, as a person would.
    levels = [float(text[:-3]) for text in browser.each("#plot text") if text.endswith(" dB")]
    heights = browser.each("#plot .grid", "e.getBBox().y")
    points = browser.each("#plot circle", "e.cy.baseVal.value")
    assert np.interp(points, heights[::-1], levels[::-1]) == pytest.approx(ratios, abs=0.2)
    assert f" at {names[np.argmin(ratios)]} " in browser.each("figcaption")[0]

    point = f"#plot circle:nth-of-type({names.index('m') + 1})"
    browser.point_at(point)
    assert " at m (MatMul)" in browser.each("figcaption")[0]
    browser.click(point)
    assert browser.each("tr:target .name") == ["big"]


def ops_in(path):
    """Counted without kerf, and without a runtime, which is slow to load."""
    if path.suffix == ".tflite":
        return tflite.describe(path.read_bytes()).ops
    if path.suffix == ".onnx":
        return Counter(node.op_type for node in onnx.load(path).graph.node)
    if path.suffix == ".xml":
        kinds = [layer.get("type") for layer in ElementTree.parse(path).iter("layer")]
    elif path.suffix == ".mlir":
        kinds = re.findall(r'= "?stablehlo\.(\w+)', path.read_text())
    else:  # the op of a NodeDef is its field 2, and follows its name
        content = (path / "saved_model.pb").read_bytes()
        kinds = re.findall(rb"(?s)/(\w+?)(?:_\d+)?\x12.\1", content)
        kinds = [kind.decode() for kind in kinds]
    return Counter(k for k in kinds if k not in ("Parameter", "Result", "Const", "constant"))


@pytest.mark.parametrize(
    ("name", "scheme", "stored", "bits"),
    [
        ("out.tflite", None, "float32", 32),
        ("out.tflite", "fp16", "float16", 16),
        ("out.tflite", "int4", "int4", 4),
        ("out.xml", None, "float32", 32),
        ("out.xml", "int8", "int8", 8),
        ("out.onnx", None, "float32", 32),
        ("out.onnx", "dynamic", "int8", 8),
        ("out.mlir", None, "float32", 32),
        ("saved_model", None, "float32", 32),
    ],
)
def test_every_target_has_its_ops_and_weights(name, scheme, stored, bits, show, browser, tmp_path):
    flags = ["--quantize", scheme, *reported.calibration(tmp_path)] if scheme else []
    path = show(reported.network(), *flags, name=name)
    assert Counter(browser.each("#nodes .items b")) == ops_in(path)
    assert column(browser, "weights", NODE)[0] == "big"
    assert stored in browser.each("#weights tbody tr:first-child b")
    extras = by_node(browser, "weights", SIZE)["big"] - 288 * 32 * bits / 8
    assert 0 <= extras < 1000  # a bias, scales and shapes
    assert len(browser.each("#plot circle")) >= 4
    (ratio,) = numbers(browser, "outputs", 2)
    assert 10 < ratio < 90 if scheme else ratio > 100


def test_passes_tell_what_they_removed(show, browser):
    text = "(float[2,32] x) => (y) { a = MatMul(x, w) \n b = Add(a, bias) \n y = Relu(b) }"
    model = models.build(text, {"w": WEIGHTS["last"], "bias": models.random(5)})
    assert tflite.describe(show(model).read_bytes()).ops == {"FULLY_CONNECTED": 1}
    names = browser.each("#passes b")
    changes = {
        name: [c.strip() for c in row[2:]]
        for name, row in zip(names, rows(browser, "passes"), strict=True)
    }
    assert changes["simplify"] == ["1 add 1 matmul", "1 dense", "2"]
    assert changes["fuse-activations"] == ["1 clamp", "", "1"]
    assert changes["legalize"][:2] == ["", ""]


def test_a_heading_sorts_its_column(show, browser):
    show(reported.network(), "--quantize", "fp16")
    before = rows(browser, "nodes")
    sort(browser, "nodes", NODE)
    assert rows(browser, "nodes") == sorted(before, key=lambda row: row[NODE])
    sort(browser, "nodes", NODE)
    assert rows(browser, "nodes") == sorted(before, key=lambda row: row[NODE], reverse=True)
    assert browser.each("#nodes th[aria-sort]", "[e.textContent, e.ariaSort]") == [
        ["Node", "descending"]
    ]

    for sign in (1, -1):  # blanks come last both ways
        sort(browser, "nodes", RATIO)
        ratios = sign * np.array(numbers(browser, "nodes", RATIO))
        assert np.isnan(ratios[-1])
        np.testing.assert_array_equal(ratios, np.sort(ratios))

    sort(browser, "weights", SIZE)  # by bytes, though "18.6 kB" comes before "2.4 kB" as text
    assert column(browser, "weights", NODE)[-3:] == ["head", "stem", "big"]


def test_names_stay_text(show, browser, page):
    show(
        reported.hostile(), "--quantize", "dynamic", "--print-after", "simplify", name="<i>.tflite"
    )
    names = [
        *HOSTILE[:4],
        r"tab\x09line\x0aescape\x1b[31m\x7f\u0085",
        r"gnp.\u202eexe zero\u200bwidth",
        HOSTILE[6],
        r"latin\xe9\xff",
    ]
    assert column(browser, "nodes", NODE) == column(browser, "tensors", 1) == names
    assert column(browser, "weights", NODE)[0] == names[0]
    assert column(browser, "interface", 1) == [f"{names[1]} in", names[-1]]
    assert all(names[0] in text for text in column(browser, "interface", 2))
    for name, title in zip(names, browser.each("#plot title"), strict=True):
        assert f" at {name} (" in title
    assert names[2] in browser.each("#subtitle")[0]
    assert names[0] in browser.each("#remarks")[0]
    assert browser.each("h1") == ["model.onnx → <i>.tflite"]
    assert browser.each("script, img, [onload]", "e.tagName") == ["SCRIPT"]
    assert browser.evaluate("document.title") == "model.onnx: kerf report"


def test_thousands_of_nodes_can_be_searched(show, browser):
    count = 2000
    steps = (f"t{i + 1} = {('Sin', 'Tanh')[i % 2]}(t{i})" for i in range(count))
    show(models.build(f"(float[4] t0) => (t{count}) {{ {' '.join(steps)} }}"))

    def visible():
        return browser.each("#nodes .name", "e.checkVisibility()").count(True)

    assert len(browser.each("#plot circle", "0")) == count
    assert visible() == 500
    sort(browser, "nodes", NODE)
    sort(browser, "nodes", NODE)
    assert column(browser, "nodes", NODE)[:2] == ["t2000", "t1999"]
    browser.type("section:has(#nodes) input", "SIN t199")
    assert column(browser, "nodes", NODE) == ["t1999", "t1997", "t1995", "t1993", "t1991", "t199"]
    browser.click("#plot circle:nth-of-type(100)")  # whose row is filtered out, and far down
    (top,) = browser.each("tr:target", "e.getBoundingClientRect().top")
    assert 0 < top < browser.evaluate("innerHeight")
    assert visible() == 501
    browser.click("section:has(#nodes) .tools button")
    assert visible() == count


def test_the_page_needs_no_script(show, browser, page):
    show(reported.network())
    with_script = rows(browser, "nodes")
    browser.open(page, scripts=False)
    assert browser.each("button") == []
    assert rows(browser, "nodes") == with_script


def test_a_failed_check_leaves_a_page_and_no_model(show, browser, tmp_path):
    assert not show(reported.network(), *reported.clipped_int8(tmp_path), status=1).exists()
    assert "the check failed" in browser.each("#error")[0]
    assert browser.each("h1") == ["model.onnx → nothing written"]
    assert by_node(browser, "nodes", RATIO)["relu"] < 3


def test_indices_are_counted_not_measured(show, browser, tmp_path):
    text = "(float[500,288] x) => (y) { m = MatMul(x, w) \n y = ArgMax<axis=1>(m) }"
    model, x = models.build(text, {"w": WEIGHTS["matrix"]}), models.random(500, 288)
    path = show(model, "--quantize", "dynamic", *reported.feed(tmp_path, x), name="out.onnx")
    share = np.mean(oracle.run(model, {"x": x})[0] == oracle.run(onnx.load(path), {"x": x})[0])
    assert column(browser, "outputs", 2) == [f"{share:.1%} equal"]


def test_a_model_that_cannot_be_compared_still_converts(show, browser):
    text = "(float[4] x) => (y) { e = Exp(x) \n n = Neg(e) \n y = Sqrt(n) }"
    assert show(models.build(text)).exists()
    assert "all NaN" in browser.each("#not-compared")[0]
    assert browser.each("#plot") == []
    assert len(rows(browser, "nodes")) == 3


def test_a_traced_function_has_a_page(browser, page, tmp_path):
    function = package.compile(package.tanh, args=[package.InputInfo([3], package.float32)])
    function.save(tmp_path / "out.tflite", report=page)
    browser.open(page)
    assert browser.each("h1") == ["traced function → out.tflite"]
    assert browser.each("#nodes .items b") == ["TANH"]
    assert column(browser, "outputs", 2) == ["exact"]


def test_python_writes_the_same_page_and_the_model_is_unchanged(page, tmp_path):
    source, output = reported.save(reported.network(), tmp_path), tmp_path / "out.tflite"
    kerf.output("convert", source, "-o", output, "--report", page)
    assert output.read_bytes() == kerf.convert(source)
    package.convert(source, output, report=tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == page.read_bytes()


def test_the_page_may_go_in_the_saved_model(tmp_path):
    folder = tmp_path / "saved_model"
    package.convert(reported.network(), folder, report=folder / "report.html")
    assert {"report.html", "saved_model.pb"} <= {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model.onnx -o out.tflite --report model.onnx", "must end in .html"),
        ("model.onnx -o out.tflite --report link.html", "is part of the input"),
        ("model.onnx -o old.html --to litert --report ./old.html", "is also the output"),
        ("model.onnx -o new.html --to litert --report ./new.html", "is also the output"),
        ("model.onnx -o out.tflite --report old.html/page.html", "cannot create"),
        ("model.onnx -o out.tflite --report old.html --feed absent.npy", "absent.npy"),
        ("absent.onnx -o out.tflite --report new/page.html", "absent.onnx"),
    ],
)
def test_a_mistake_changes_no_file(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.html").symlink_to(reported.save(reported.network(), tmp_path))
    (tmp_path / "old.html").write_text("older")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = kerf.run("convert", *words.split())
    assert result.returncode in (1, 2)
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
