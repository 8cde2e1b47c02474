"""The source keeps to docs/architecture.md."""

import re

from support.kerf import ROOT

SOURCES = sorted((ROOT / "src").rglob("*.[ch]"))
SYSTEM_HEADERS = r"#include <(sys/\w+|dirent|fcntl|pthread|sched|signal|spawn|time|unistd)\.h>"


def folder_of(path):
    return path.relative_to(ROOT / "src").parts[0]


def test_a_folder_depends_only_on_those_above_it():
    order = re.findall(r"^\| `src/(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert sorted(order) == sorted({folder_of(path) for path in SOURCES})
    for path in SOURCES:
        own = folder_of(path)
        allowed = {"kerf", *([] if own == "cli" else order[: order.index(own) + 1])}
        assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= allowed, path


def test_the_library_calls_the_system_only_from_its_base():
    callers = {folder_of(path) for path in SOURCES if re.search(SYSTEM_HEADERS, path.read_text())}
    assert callers == {"base", "cli"}


def files_with(pattern):
    found = (path for path in SOURCES if re.search(pattern, path.read_text()))
    return {path.relative_to(ROOT / "src").as_posix() for path in found}


def test_nothing_branches_on_a_reason():
    """A node's or a builder's reason may be set, copied or passed on, and that is all."""
    mention = r"\b(?!lowering|order)\w+(\]|\))?(->|\.)reason\b"
    assert files_with(mention)
    assert files_with(rf"{mention}\s*(==|!=|\?|&&|\|\||\[)") == set()
    assert files_with(rf"(==|!=|!|&&|\|\||\bif \(|cmp\()\s*[\w>.\[\]-]*{mention}") == set()


def test_only_names_and_messages_depend_on_an_origin():
    """Testing whether there is one comes before reading it, so this looks for comparisons."""
    compares = r"origin(->\w+)?\s*[=!]=|[=!]=\s*[\w>.\[\]-]*origin\b|cmp\([^;]*origin->"
    assert files_with(compares) == {
        "ir/problem.c",
        "report/outcomes.c",  # which entry a constant is of  # one problem for each source node
        "passes/quantize/imported.c",  # which reason to give for a float
        "passes/quantize/quantize.c",  # --keep-float names nodes
        "passes/static_shapes/static_shapes.c",  # which advice to give
        "targets/onnx/translate/names.c",  # which op keeps the node's name
    }


def test_no_importer_knows_the_target():
    """Those that run or define a pass can reach the type through its header, so uses count too."""
    knowing = files_with(r'#include "(passes/target\.h|targets/)|\bkr_target\b|(->|\.)target\b')
    assert "api/compile.c" in knowing
    assert {path for path in knowing if path.startswith(("import/", "formulas/"))} == set()


def test_the_onnx_reader_keeps_its_headers_to_itself_and_onnx2tf():
    header = '#include "import/onnx/'
    folders = {"/".join(path.split("/")[:2]) for path in files_with(header)}
    assert folders == {"import/onnx", "compat/onnx2tf"}
    tools = {path.name: path.read_text() for path in (ROOT / "tools").glob("*.[ch]")}
    assert tools
    assert [name for name, text in tools.items() if header in text] == []
