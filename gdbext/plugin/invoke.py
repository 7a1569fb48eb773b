"""Runs and completes a command at gdb's prompt."""

from __future__ import annotations

import os
import re

import gdb

from gdbext.commands.dispatch import dispatch
from gdbext.errors import Status
from gdbext.plugin.batch import record_status
from gdbext.plugin.host import GdbHost


def invoke(name: str, gdb_name: str, argument: str) -> None:
    host = GdbHost()
    status: int = Status.ERROR
    try:
        # gdb's charset need not be the one that its Python uses for file names.
        words = (word.encode(gdb.host_charset()) for word in gdb.string_to_argv(argument))
        arguments = [os.path.expanduser(os.fsdecode(word)) for word in words]
        status = dispatch(name, gdb_name, arguments, host)
    finally:
        # Also after Ctrl-C or SIGTERM, which gdb would otherwise count as success.
        record_status(status)
    if host.failure:
        raise gdb.GdbError(host.failure)


def _files_starting(text: str) -> list[str]:
    import glob

    start = os.path.expanduser(text)
    found = [
        text + path[len(start) :] + "/" * os.path.isdir(path)
        for path in glob.glob(glob.escape(start) + "*")
    ]
    # After a lone match gdb would type a space, so a folder comes with what it holds.
    if len(found) == 1 and found[0].endswith("/") and not text.endswith("/"):
        found += _files_starting(found[0])
    return found


def complete(name: str, text: str, word: str | None) -> object:
    from gdbext.commands.parser import parser_for

    *before, last = text.split(" ")
    actions = parser_for(name, name)._option_string_actions
    previous = actions.get(before[-1]) if before else None
    if last.startswith("-"):
        candidates = list(actions)
    elif previous and previous.choices:
        candidates = list(previous.choices)
    elif before and word is not None and int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0]) < 16:
        candidates = _files_starting(last)  # these gdbs take all arguments for one file name
    else:
        return gdb.COMPLETE_FILENAME
    # gdb may take a dash for the start of a new word, and wants only that word completed.
    skip = len(last) - len(word or "") if last.endswith(word or "") else 0
    return [candidate[skip:] for candidate in candidates if candidate.startswith(last)]
