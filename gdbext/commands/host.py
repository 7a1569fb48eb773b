"""Where a command runs: the shell here, gdb in the plugin's subclass."""

from __future__ import annotations

import contextlib
import os
import sys

from gdbext import _native
from gdbext.errors import Error, UsageError

TYPE_CHECKING = False  # see native.py
if TYPE_CHECKING:
    from argparse import Namespace
    from types import SimpleNamespace
    from typing import Iterator

    from gdbext.model import Report
    from gdbext.reports.live import LiveProcess
    from gdbext.session import Progress


class ProcessExited(Error):
    """gdb's process has ended, so there is nothing to look at."""

    def __init__(self, exit_status: int | None, signal: str | None) -> None:
        self.exit_status, self.signal = exit_status, signal
        super().__init__(
            f"The program was killed by {signal} and is gone; report before it continues."
            if signal
            else f"The program exited by itself with status {exit_status}; it did not crash."
        )


class Host:
    has_target = False  # a core or process of its own, for a command without a dump

    def target(self, dump: str | None) -> tuple[str | LiveProcess, list[str]]:
        """What to read for the DUMP argument, and more places where its symbols may be."""
        if dump is None:
            raise UsageError("name a dump, or - for standard input")
        return dump, []

    def reported(self, args: SimpleNamespace) -> None:
        """Called after a report on args.dump, while that can still be opened."""

    def add_variables(self, report: Report) -> Report:
        """Add variables to a report on the host's own target."""
        return report

    def debug(self, args: Namespace) -> int:
        """Leave the user in a gdb that has the core args.dump loaded."""
        from gdbext.reports.debugger import become_gdb

        with self.progress() as progress:
            become_gdb(args, progress)

    def fail(self, message: str) -> None:
        """Say why the command failed."""
        self.say(message)

    def write(self, text: str) -> None:
        """Write a result to standard output."""
        if sys.stdout is None:
            raise Error("standard output is closed; name a file with -o")
        sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()

    def say(self, message: str) -> None:
        """Write one line that is not a result to standard error."""
        print(_native.printable(message), file=sys.stderr, flush=True)

    def colour(self, output: str | None = None) -> bool:
        """Whether a result bound for `output` may be coloured."""
        return output in (None, "-") and _native.wants_colour()

    def width(self) -> int:
        """The columns of standard output, or 0 for the usual number."""
        return _native.output_width()

    def deliver(self, text: str, output: str | None) -> None:
        """Write a result to the file that `-o` named, or else to standard output."""
        if output is None or output == "-":
            self.write(text)
            return
        try:
            with open(output, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
        except OSError as error:
            raise Error(f"cannot write {output}: {error.strerror}; name another with -o") from None

    @contextlib.contextmanager
    def progress(self) -> Iterator[Progress]:
        """Yield show(activity, done, total), which keeps one line on a terminal; else None."""
        try:
            yield _native.show_progress if os.isatty(2) else None
        finally:
            _native.show_progress("", 0, 0)
