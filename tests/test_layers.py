"""Dependencies run one way, as docs/architecture.md says."""

import ast
import re
import sys

import graphlib

from support.tools import ROOT, run

PAGE = (ROOT / "docs/architecture.md").read_text()
ORDER = re.findall(r"^\| `csrc/(\w+)` \|", PAGE, re.MULTILINE)
PACKAGE_ROWS = re.findall(
    r"^\| (`.*?) \|", PAGE.partition("## The package")[2].partition("\n## ")[0], re.MULTILINE
)
ROW_OF = {part: row for row, cell in enumerate(PACKAGE_ROWS) for part in re.findall(r"\w+", cell)}
MODULES = sorted((ROOT / "gdbext").rglob("*.py"))

C_FILES = sorted((ROOT / "csrc").rglob("*.[ch]"))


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


def code_of(file):
    """C without its comments."""
    return re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.DOTALL)


def unit_of(file):
    """x.c and x.h are one unit."""
    return str(file.relative_to(ROOT / "csrc").with_suffix(""))


def program_of(unit):
    return unit.rpartition("/")[0] if unit.startswith(("preload/", "fetcher/")) else "engine"


def c_dependencies():
    """A unit depends on what it includes, and on whichever defines a function that it names."""
    definition = re.compile(r"^(?!static|typedef)\w[^;{}=()]*?\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
    homes = {
        (program_of(unit_of(file)), name): unit_of(file)
        for file in C_FILES
        for name in definition.findall(code_of(file))
    }
    graph = {unit_of(file): set() for file in C_FILES}
    for file in C_FILES:
        unit, code = unit_of(file), code_of(file)
        own = set(re.findall(r"^static [^;{}=()]*?\b(\w+)\(", code, re.MULTILINE))
        named = set(re.findall(r"(?<![\w.>])(\w+)\(", code)) - own
        graph[unit] |= {homes.get((program_of(unit), name), unit) for name in named}
        graph[unit] |= set(re.findall(r'#include "(.*)\.h"', code))
        graph[unit].discard(unit)
    return graph


def python_dependencies():
    """A name in `from package import name` counts as its module if it is one."""
    names = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in MODULES
    }
    known = {*names, "gdbext._native"}
    return {
        module: {name if name in known else name.rpartition(".")[0] for name in imports_of(file)}
        - {module}
        for module, file in names.items()
    }


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " uses ".join(reversed(error.args[1]))
    return None


def test_no_circles_between_c_files():
    graph = c_dependencies()
    assert "base/arena" in graph["unwind/cfi"]  # a call, through a header that another includes
    assert not circle_in(graph)


def test_no_circles_between_python_modules():
    graph = python_dependencies()
    assert "gdbext.errors" in graph["gdbext.plugin.target"]
    assert not circle_in(graph)


def test_only_arch_knows_the_processors():
    """The runtime libraries are compiled for one host, as is the vector code that scans logs."""
    for_the_host = {"preload/handler/arch", "preload/tracer/machine", "log/marks"}
    names = r"(?i:x86|i[36]86|amd64|aarch64|arm64)"
    elf_constants = r"\b(EM_[A-Z0-9]|R_386|NT_(386|ARM)_)"
    # A file's machine may be compared with the dump's, but not with a number.
    stand_ins = r"machine [!=]= \d|arch->link *[<>!=]|same_text\([\w>.-]*arch->name"
    pattern = re.compile(f"{names}|{elf_constants}|{stand_ins}")
    assert not [
        (unit_of(file), found.group())
        for file in C_FILES
        if file.parent.name != "arch" and unit_of(file) not in for_the_host
        for found in pattern.finditer(code_of(file))
    ]
    assert [file.name for file in MODULES if re.search(names, file.read_text())] == [
        "processors.py"
    ]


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
        assert (tmp_path / name).read_text() == (ROOT / "gdbext" / name).read_text(), (
            "make generate"
        )
