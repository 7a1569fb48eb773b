"""generate_help.py FOLDER: write the man page and the shells' completions there.

The build runs this, with FOLDER beside the extension. Both come from the commands' declarations.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import textwrap
import time
from pathlib import Path
from typing import Iterator

import shtab

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import gdbext

gdbext.__path__.insert(0, str(Path(sys.argv[1]).parent))  # for _native, which has the options

from declarations import (
    DESCRIPTION,
    ENVIRONMENT,
    STATUSES,
    arguments,
    family,
    usage_words,
    whole_parser,
)

from gdbext import __version__
from gdbext.commands import COMMANDS

FOLDER_VALUES = {"DIR", "STORE"}
FILE_VALUES = {"FILE", "PATH", "DUMP", "CORE", "LOG", "CODEOWNERS"}
PROGRAM = {
    "bash": "_gdbext_programs_and_files",
    "zsh": "_gdbext_program",
    "fish": "(__fish_complete_subcommand --fcs-skip=2)",
}
PREAMBLES = {
    "bash": '_gdbext_programs_and_files() { compgen -cf -- "$1"; }',
    "zsh": "_gdbext_program() { [[ $words[1] = -- ]] && shift words && (( CURRENT-- )); _normal }",
}


def completion(shell: str) -> str:
    parser = whole_parser()
    for action in (action for each in family(parser) for action in each._actions):
        value = re.split("[_ ]", str(action.metavar))[0]
        if action.nargs == argparse.REMAINDER:
            action.complete = PROGRAM
        elif value in FOLDER_VALUES | FILE_VALUES:
            action.complete = shtab.DIRECTORY if value in FOLDER_VALUES else shtab.FILE
    script = shtab.complete(parser, shell, preamble=PREAMBLES.get(shell, ""))
    # As shtab writes a list of paths for zsh, only the first is completed.
    return re.sub(r'"\(\*\)::?', '"*:', script) if shell == "zsh" else script


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", text.replace("`", r"\(ga"), flags=re.MULTILINE)


def prose(text: str) -> str:
    """As roff, with `code` in bold."""
    return re.sub(r"\\\(ga(.*?)\\\(ga", r"\\fB\1\\fR", escape(text), flags=re.DOTALL)


def paragraphs(text: str) -> Iterator[str]:
    for paragraph in text.strip().split("\n\n"):
        if paragraph.startswith(" "):  # an example or a table
            yield f".IP\n.nf\n{escape(textwrap.dedent(paragraph))}\n.fi"
        else:
            yield f".PP\n{prose(paragraph)}"


def definitions(meanings: dict[str, str]) -> Iterator[str]:
    for term, meaning in meanings.items():
        yield f".TP\n\\fB{escape(term)}\\fR\n{prose(meaning)}".rstrip()


def describe(parser: argparse.ArgumentParser) -> Iterator[str]:
    # A line may break between two options, but not within one.
    synopsis = " ".join(escape(word).replace(" ", r"\ ") for word in usage_words(parser))
    yield f'.SS "{parser.prog}"\n\\fB{parser.prog}\\fR {synopsis}'
    yield from paragraphs(parser.description or "")
    yield from definitions(arguments(parser))


def man_page() -> Iterator[str]:
    built = time.gmtime(float(os.environ.get("SOURCE_DATE_EPOCH") or time.time()))
    yield f'.TH GDBEXT 1 {time.strftime("%Y-%m-%d", built)} "gdbext {__version__}"\n.nh\n.ad l'
    yield ".SH NAME\ngdbext \\- crash reports from core dumps, in gdb and in the shell"
    yield ".SH SYNOPSIS\n.B gdbext\nCOMMAND [\\-\\-help] ...\n.br\n.B gdbext \\-\\-version"
    yield f".SH DESCRIPTION\n{prose(DESCRIPTION)}"
    yield from definitions(
        {
            name: summary + (f" In gdb: `{gdb_name}`." if gdb_name else "")
            for name, (gdb_name, summary) in COMMANDS.items()
        }
    )
    yield ".SH COMMANDS"
    _, *commands = family(whole_parser())
    for parser in commands:
        yield from describe(parser)
    yield ".SH ENVIRONMENT"
    yield from definitions(ENVIRONMENT)
    yield '.SH "EXIT STATUS"'
    yield from definitions(STATUSES)
    yield '.SH "SEE ALSO"\n.BR gdb (1),\n.BR core (5),\n.BR debuginfod (8)'
    yield ".PP\nThe manual is in the docs folder of the source."


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gdbext.1").write_text("\n".join(man_page()) + "\n")
    for shell, name in (("bash", "gdbext.bash"), ("zsh", "_gdbext"), ("fish", "gdbext.fish")):
        if shell in shtab.SUPPORTED_SHELLS:  # its last release for Python 3.8 lacks fish
            (folder / name).write_text(completion(shell))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
