"""The output of `gdbext report` and `gdbext modules` is that in tests/snapshots.

`corpus/` has the reports on fresh cores, masked. `saved/` has saved reports and, exact to the byte,
what each command prints for them.
"""

import json

import pytest

from support.corpus import NAMES
from support.snapshots import SNAPSHOTS, Masks, changed_lines, check_snapshot
from support.tools import gdbext, on_terminal

SAVED = sorted(file.stem for file in (SNAPSHOTS / "saved").glob("*.json"))
# In a saved report, a line that holds `{n}` stands for this many, so that long stacks fit in git.
COPIES = 260
# The source that saved reports with this build ID show, in a symbol store.
SOURCE_PATH = f"buildid/{'5' * 40}/source/srv/shop/src/main.c"
SOURCE = (
    b"\xef\xbb\xbfint\tcount;\t/* caf\xc3\xa9\t\xff */\r\n"
    b"\r\n"
    b'\tcrash("\x1b[2J\xe2\x80\xae");  \r\n'
    b"/* " + "\u00e9".encode() * 210 + b" */\r\n"
    b"\x07 last"
)


@pytest.mark.parametrize("name", NAMES)
def test_corpus(corpus, name):
    case = corpus(name)
    wide = {"COLUMNS": 1000}  # or what is folded would depend on the system's frames
    as_text = gdbext("report", *case.symbols, case.core, env=wide).stdout
    as_json = gdbext("report", "--format", "json", *case.symbols, case.core).stdout
    masks = Masks(case, json.loads(as_json))
    check_snapshot(f"corpus/{name}.txt", f"{masks.text(as_text)}\n{masks.json(as_json)}")


def expanded(line):
    return "".join(line.replace("{n}", str(n)) for n in range(COPIES)) if "{n}" in line else line


@pytest.mark.parametrize("name", SAVED)
def test_saved(name, tmp_path, monkeypatch):
    template = (SNAPSHOTS / "saved" / f"{name}.json").read_text("utf-8")
    saved = "".join(map(expanded, template.splitlines(keepends=True)))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved.json").write_text(saved, "utf-8")
    source = tmp_path / "store" / SOURCE_PATH
    source.parent.mkdir(parents=True)
    source.write_bytes(SOURCE)
    target = ("--symbols", "store", "saved.json")

    def output(command):
        done = gdbext(*command.split(), *target, input=b"")
        assert not done.stderr
        return done.stdout.decode()

    plain = output("report")
    sections = {"report": plain}
    for command, base_name, base in (
        ("report --all", "report", plain),
        ("report --env --full", "report", plain),
        ("report --format json", "the saved file", saved),
        ("report --format json --env --full", "the saved file", saved),
    ):
        sections[f"{command}, as changes to {base_name}"] = changed_lines(base, output(command))
    if saved == template:
        sections["report --env --full, on a terminal"] = on_terminal(
            "report", "--env", "--full", *target
        )
    sections["modules"] = output("modules")
    sections["modules --format json"] = output("modules --format json")
    check_snapshot(
        f"saved/{name}.txt", "".join(f"==== {title}\n{text}" for title, text in sections.items())
    )
