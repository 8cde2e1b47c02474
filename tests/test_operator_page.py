"""docs/operators.md says what the code does, and leaves out no operator of ONNX."""

import re
import subprocess

import onnx.defs

from support import kerf

PAGE = kerf.ROOT / "docs" / "operators.md"


def test_page_is_current():
    generator = kerf.PROGRAM.with_name("list_operators")
    current = subprocess.check_output([generator], text=True)
    assert PAGE.read_text() == current, "`make operators` rewrites it"


def test_page_names_every_operator():
    named = set(re.findall(r"(?:^|^\| |, )(\w+)(?=,|$| \|)", PAGE.read_text(), re.MULTILINE))
    assert {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} <= named
