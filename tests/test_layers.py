"""Dependencies run one way, as docs/architecture.md says."""

import ast
import re
import sys

from support.tools import ROOT, run

PAGE = (ROOT / "docs/architecture.md").read_text()
ORDER = re.findall(r"^\| `csrc/(\w+)` \|", PAGE, re.MULTILINE)
PACKAGE_ROWS = re.findall(
    r"^\| (`.*?) \|", PAGE.partition("## The package")[2].partition("\n## ")[0], re.MULTILINE
)
ROW_OF = {part: row for row, cell in enumerate(PACKAGE_ROWS) for part in re.findall(r"\w+", cell)}
MODULES = sorted((ROOT / "gdbext").rglob("*.py"))


def part_of(file):
    return file.relative_to(ROOT / "gdbext").parts[0].partition(".")[0]


def imports_of(file):
    """Dotted names, also of imports inside functions."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_is_documented():
    assert sorted(ORDER) == sorted(folder.name for folder in (ROOT / "csrc").iterdir())
    assert set(map(part_of, MODULES)) - set(ROW_OF) == {"__init__", "__main__"}


def test_c_includes_only_from_folders_above():
    for file in (ROOT / "csrc").rglob("*.[ch]"):
        folder, text = file.relative_to(ROOT / "csrc").parts[0], file.read_text()
        included = set(re.findall(r'#include "(\w+)/', text)) - {"gdbext"}  # the public headers
        assert included <= set(ORDER[: ORDER.index(folder) + 1]), file
        assert folder == "binding" or "<Python.h>" not in text, file


def test_python_imports_only_from_rows_above():
    upward = [
        (str(file), name)
        for file in MODULES
        for name in imports_of(file)
        if name.startswith("gdbext.") and part_of(file) in ROW_OF
        if ROW_OF.get(name.split(".")[1], 0) > ROW_OF[part_of(file)]
    ]
    assert not upward


def test_only_the_plugin_imports_gdb():
    importers = {
        part_of(file) for file in MODULES for name in imports_of(file) if re.match(r"gdb\b", name)
    }
    assert importers == {"plugin"}


def test_generated_files_follow_the_table_of_fields(tmp_path):
    run(sys.executable, ROOT / "scripts/generate_model.py", tmp_path)
    for name in ("model.py", "report.schema.json"):
        assert (tmp_path / name).read_text() == (ROOT / "gdbext" / name).read_text(), "make install"
