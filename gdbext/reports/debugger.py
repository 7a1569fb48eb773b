"""Starting gdb, and handing it cores."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from argparse import Namespace
from typing import NamedTuple, NoReturn

from gdbext import _native, paths
from gdbext.archives import archive_of
from gdbext.errors import Error, NotADump, UsageError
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
    original: int | None = None  # the compressed data, if it is damaged or cut short

    @property
    def path(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"

    @property
    def path_for_engine(self) -> str:
        """The copy does not show what was wrong with the original, such as its checksum."""
        return self.path if self.original is None else f"/proc/self/fd/{self.original}"

    def close(self) -> None:
        os.close(self.descriptor)
        if self.original is not None:
            os.close(self.original)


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


def _core_for_gdb(path: str, progress: Progress) -> int:
    """crash-load unpacks a large core while gdb reads symbols. Any other file is unpacked first, so
    that gdb does not start if it is no core."""
    head = _native.unpack_head(path)
    if head is not None:
        os.close(head)
        return os.open(path, os.O_RDONLY)
    core = unpack_core(path, progress)
    return core.descriptor if core.original is None else core.original


def become_gdb(args: Namespace, progress: Progress) -> NoReturn:
    if not args.dump:
        raise UsageError("name a core")
    gdb = find_gdb()
    core = _core_for_gdb(args.dump, progress)
    os.set_inheritable(core, True)
    if args.dump == "-":
        with contextlib.suppress(OSError):
            os.dup2(os.open("/dev/tty", os.O_RDONLY), 0)
    words = [f"/proc/self/fd/{core}", *(f"--symbols={place}" for place in symbols_for(args))]
    words += [f"--sysroot={args.sysroot}"] * bool(args.sysroot) + ["--offline"] * args.offline
    commands = [f"crash-load {' '.join(map(quote, words))}", *args.ex]
    script = [word for command in commands for word in ("-ex", command)]
    os.execv(gdb, [gdb, "-batch" if args.batch else "-quiet", "-x", paths.LOADER, *script])
