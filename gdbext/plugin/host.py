"""Commands' view of gdb."""

from __future__ import annotations

import os

import gdb

from gdbext import _native
from gdbext._native import printable
from gdbext.commands.host import Host
from gdbext.errors import Error
from gdbext.plugin import last_report

TYPE_CHECKING = False  # see gdbext.commands.native
if TYPE_CHECKING:
    from argparse import Namespace
    from types import SimpleNamespace

    from gdbext.model import Report
    from gdbext.reports.live import LiveProcess


class GdbHost(Host):
    has_target = True
    failure: str | None = None

    def write(self, text: str) -> None:
        gdb.write(text.encode("utf-8", "backslashreplace").decode())
        gdb.flush()
        if _native.take_stdout_error():
            raise Error("cannot write to standard output; check the disk, or name a file with -o")

    def say(self, message: str) -> None:
        gdb.write(printable(message) + "\n", gdb.STDERR)

    def fail(self, message: str) -> None:
        self.failure = printable(message)

    def colour(self, output: str | None = None) -> bool:
        return bool(gdb.parameter("style enabled")) and super().colour(output)

    def width(self) -> int:
        # Not by COLUMNS, which gdb overwrites.
        columns = gdb.parameter("width")  # None if unlimited, as in -batch
        if isinstance(columns, int) and columns:
            return columns
        return os.get_terminal_size(1).columns if os.isatty(1) else 0

    def target(self, dump: str | None) -> tuple[str | LiveProcess, list[str]]:
        if dump is not None:
            return dump, []
        from gdbext.plugin.target import current_target

        return current_target()

    def reported(self, args: SimpleNamespace) -> None:
        if args.dump:
            last_report.remember(args)

    def add_variables(self, report: Report) -> Report:
        from gdbext.plugin.variables import add_variables

        return add_variables(report)

    def debug(self, args: Namespace) -> int:
        from gdbext.plugin.load import load_command

        return load_command(args, self)
