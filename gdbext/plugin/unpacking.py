"""Unpacks a core on another thread, so that gdb can read the program's symbols meanwhile."""

from __future__ import annotations

import contextlib
import os
import signal
import threading

from gdbext.reports.debugger import Unpacked, unpack_core
from gdbext.session import Progress

WAIT_S = 0.1


class Unpacking:
    """Leaving the `with` block stops it, and closes a result that was not taken."""

    def __init__(self, path: str) -> None:
        self._outcome: Unpacked | Exception | None = None
        self._state = ("Reading the dump", 0, 0)
        self._is_wanted = True
        # The current directory changes while gdb loads the program.
        self._thread = threading.Thread(target=self._run, args=(os.path.abspath(path),))

    def _update(self, activity: str, done: int, total: int) -> None:
        self._state = (activity, done, total)
        if not self._is_wanted:
            raise InterruptedError

    def _run(self, path: str) -> None:
        try:
            self._outcome = unpack_core(path, self._update)
        except Exception as error:
            self._outcome = error

    def __enter__(self) -> Unpacking:
        # gdb expects signals on its main thread. A fault with its signal blocked is fatal.
        blocked = signal.valid_signals() - {signal.SIGBUS, signal.SIGSEGV}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
        try:
            self._thread.start()
        except RuntimeError:
            raise MemoryError from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return self

    def finish(self, progress: Progress) -> Unpacked:
        self._thread.join(WAIT_S)
        while self._thread.is_alive():
            if progress:
                progress(*self._state)
            self._thread.join(WAIT_S)
        outcome, self._outcome = self._outcome, None
        if not isinstance(outcome, Unpacked):
            raise outcome or MemoryError
        return outcome

    def __exit__(self, *exception: object) -> None:
        self._is_wanted = False
        if self._thread.is_alive() or self._outcome:
            with contextlib.suppress(Exception):
                self.finish(None).close()
