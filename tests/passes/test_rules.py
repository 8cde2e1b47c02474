"""Rules have names, by which they are listed, counted and switched off."""

import functools
import re
from collections import Counter

import onnx
import pytest

from random_graphs import campaign
from support import kerf, tflite

SCALED_LAYER = """
    <ir_version: 8, opset_import: ["": 18]>
    g (float[2,3] x) => (float[2,2] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}, float[2] s = {2, 3}> {
        p = MatMul(x, w)
        y = Mul(p, s)
    }"""


@functools.cache
def listed():
    """Each rule's kind, by its name."""
    return dict(re.findall(r"^ +rule (\S+) +(\w+)", kerf.output("passes", "--verbose"), re.M))


def rules_in(path):
    rows = re.findall(r"\b(?:KR_RULE|KR_LOWERING|LOWER\w*)\([^;{}]*?(\w+)\)[,\n]", path.read_text())
    return {name.removeprefix("kr_").replace("_", "-") for name in rows} - {"apply"}


def test_every_rule_is_listed_under_a_name_of_its_own():
    homes = Counter(name for path in (kerf.ROOT / "src").rglob("*.c") for name in rules_in(path))
    assert set(homes) == set(listed())
    assert [name for name, count in homes.items() if count > 1] == []
    assert set(listed().values()) == {"optional", "workaround", "required"}


def test_only_verbose_lists_rules():
    assert "fold-scale" not in kerf.output("passes")


def test_a_rule_is_counted_unless_it_is_skipped(tmp_path):
    model = onnx.parser.parse_model(SCALED_LAYER)
    convert = ("convert", kerf.on_disk(model, tmp_path), "-o", tmp_path / "m.tflite", "--verbose")
    assert "rule    fold-scale, in simplify: 1\n" in kerf.output(*convert)
    assert "fold-scale" not in kerf.output(*convert, "--skip-rule", "fold-scale")
    assert "MUL" not in tflite.describe(kerf.convert(model)).ops
    assert "MUL" in tflite.describe(kerf.convert(model, "--skip-rule", "fold-scale")).ops


def test_each_rule_can_be_skipped_unless_it_is_required(tmp_path):
    path = kerf.on_disk(onnx.parser.parse_model(SCALED_LAYER), tmp_path)
    for name, kind in listed().items():
        result = kerf.run("inspect", path, "--skip-rule", name)
        assert result.returncode == (2 if kind == "required" else 0), name
        assert ("is required" in result.stderr) == (kind == "required")


def test_a_misspelt_rule_gets_the_nearest_name():
    result = kerf.run("inspect", "model.onnx", "--skip-rule", "fold_scale")
    assert result.returncode == 2
    assert "fold-scale" in result.stderr


@pytest.mark.parametrize("target", ["litert", "onnx"])
def test_results_stay_right_without_any_optional_rule(target):
    skips = [f"--skip-rule={name}" for name, kind in listed().items() if kind == "optional"]
    reports = list(campaign.run(range(60), target=target, flags=skips))
    assert len(reports) > 50
    assert [report for report in reports if report] == []
