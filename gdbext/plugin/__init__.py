"""gdbext inside gdb. This file runs at every start of gdb, so it only registers stubs."""

import gdb

from gdbext.commands import COMMANDS


class Stub(gdb.Command):
    def __init__(self, name: str, gdb_name: str, summary: str) -> None:
        self.__doc__ = f"{summary}\nUsage and options: {gdb_name} --help"
        super().__init__(gdb_name, gdb.COMMAND_STACK)
        self.name, self.gdb_name = name, gdb_name

    def invoke(self, argument: str, from_tty: bool) -> None:
        from gdbext.plugin.invoke import invoke

        self.dont_repeat()
        invoke(self.name, self.gdb_name, argument)

    def complete(self, text: str, word: "str | None") -> object:
        from gdbext.plugin.invoke import complete

        return complete(self.name, text, word)


def register() -> None:
    # In the C locale, as on many CI machines, gdb could not hand over a path that is not ASCII.
    if gdb.host_charset() == "ANSI_X3.4-1968":
        gdb.execute("set host-charset UTF-8")
    for name, (gdb_name, summary) in COMMANDS.items():
        if gdb_name:
            Stub(name, gdb_name, summary)
