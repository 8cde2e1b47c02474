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
