"""Dependencies run one way, as docs/architecture.md says."""

import re

from support.tools import ROOT

ORDER = re.findall(
    r"^\| `csrc/(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
)


def test_every_folder_is_documented():
    assert sorted(ORDER) == sorted(folder.name for folder in (ROOT / "csrc").iterdir())


def test_c_includes_only_from_folders_above():
    for file in (ROOT / "csrc").rglob("*.[ch]"):
        folder, text = file.relative_to(ROOT / "csrc").parts[0], file.read_text()
        included = set(re.findall(r'#include "(\w+)/', text)) - {"gdbext"}  # the public headers
        assert included <= set(ORDER[: ORDER.index(folder) + 1]), file
        assert folder == "binding" or "<Python.h>" not in text, file


def test_only_the_plugin_imports_gdb():
    importers = [
        file.parent.name
        for file in (ROOT / "gdbext").rglob("*.py")
        if re.search(r"^\s*(import|from) gdb\b", file.read_text(), re.MULTILINE)
    ]
    assert set(importers) == {"plugin"}
