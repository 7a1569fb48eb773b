"""Where a command runs: the shell here, gdb in the plugin's subclass."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Callable, Iterator

from gdbext.errors import Error
from gdbext.render.terminal import printable

ProgressCallback = Callable[[str, int, int], None]


class Host:
    def write(self, text: str) -> None:
        """Write a result to standard output."""
        sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()

    def say(self, message: str) -> None:
        """Write one line that is not a result to standard error."""
        print(printable(message), file=sys.stderr, flush=True)

    def colour(self, output: str | None = None) -> bool:
        """Whether a result bound for `output` may be coloured."""
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return wanted and output in (None, "-") and os.isatty(1)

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
    def progress(self) -> Iterator[ProgressCallback | None]:
        """Yield show(activity, done, total), which keeps one line on a terminal; else None."""
        if not os.isatty(2):
            yield None
            return
        shown = False

        def show(activity: str, done: int, total: int) -> None:
            nonlocal shown
            shown = True
            line = printable(activity) + (f" {100 * done // total}%" if total else "...")
            width = os.get_terminal_size(2).columns or 80
            os.write(2, f"\r\x1b[K{line[: width - 1]}".encode("utf-8", "backslashreplace"))

        try:
            yield show
        finally:
            if shown:
                os.write(2, b"\r\x1b[K")
