"""docs/operators.md says what the code does, and leaves out no operator of ONNX."""

import re

import onnx.defs

from support import kerf, operator_page, targets

PAGE = kerf.ROOT / "docs" / "operators.md"


def test_page_is_current():
    assert PAGE.read_text() == operator_page.page(), "`make operators` rewrites it"


def test_page_has_a_column_for_each_target():
    assert set(operator_page.TITLES) == {targets.DEFAULT, *targets.OTHERS}


def test_page_names_every_operator():
    named = set(re.findall(r"^\| (\w+) \|", PAGE.read_text(), re.MULTILINE))
    assert {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} <= named
