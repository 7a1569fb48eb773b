"""Starting gdb, and handing it cores."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from argparse import Namespace
from typing import Callable, NamedTuple, NoReturn

from gdbext import _native, paths
from gdbext.archives import archive_of
from gdbext.errors import Error, NotADump, UsageError
from gdbext.model import Report
from gdbext.session import Progress


def find_gdb() -> str:
    name = os.environ.get("GDBEXT_GDB") or "gdb"
    path = shutil.which(name)
    if not path:
        raise Error(f"{name} was not found; install gdb 12 or later, or name one in GDBEXT_GDB")
    return path


def quote(word: str) -> str:
    """One argument of a gdb command that splits its arguments as a shell does."""
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


class Unpacked(NamedTuple):
    """A plain core, which is all that gdb can read."""

    descriptor: int
    damage: str | None

    @property
    def path(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"

    def with_damage(self, report: Report) -> Report:
        """A report on the copy knows nothing of a wrong checksum in the original."""
        if not self.damage:
            return report
        return report._replace(complete=False, warnings=(self.damage, *report.warnings))


def unpack_core(path: str, progress: Progress = None) -> Unpacked:
    try:
        return Unpacked(*_native.unpack(path, progress))
    except NotADump as error:
        cause = str(error).rpartition("; ")[0]
        raise NotADump(
            f"{cause}; only cores can be loaded, crash-report takes other dumps"
        ) from None


def symbols_for(args: Namespace) -> list[str]:
    """Those of --symbols, and the archive that the core is unpacked from."""
    return [*args.symbols, *filter(None, [archive_of(args.dump)])]


def _core_for_gdb(path: str, progress: Progress, say: Callable[[str], None]) -> int:
    """crash-load unpacks a large core while gdb reads symbols. Any other file is unpacked first, so
    that gdb does not start if it is no core."""
    head = _native.unpack_head(path)
    if head is not None:
        os.close(head)
        return os.open(path, os.O_RDONLY)
    core = unpack_core(path, progress)
    if core.damage:
        say(core.damage)
    return core.descriptor


def become_gdb(args: Namespace, progress: Progress, say: Callable[[str], None]) -> NoReturn:
    if not args.dump:
        raise UsageError("name a core")
    gdb = find_gdb()
    core = _core_for_gdb(args.dump, progress, say)
    os.set_inheritable(core, True)
    if args.dump == "-":
        with contextlib.suppress(OSError):
            os.dup2(os.open("/dev/tty", os.O_RDONLY), 0)
    words = [f"/proc/self/fd/{core}", *(f"--symbols={place}" for place in symbols_for(args))]
    words += [f"--sysroot={args.sysroot}"] * bool(args.sysroot) + ["--offline"] * args.offline
    commands = [f"crash-load {' '.join(map(quote, words))}", *args.ex]
    script = [word for command in commands for word in ("-ex", command)]
    os.execv(gdb, [gdb, "-batch" if args.batch else "-quiet", "-x", paths.LOADER, *script])
