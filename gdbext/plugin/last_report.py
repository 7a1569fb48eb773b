"""The dump that crash-report was last given, for a bare crash-load."""

from __future__ import annotations

import os
from types import SimpleNamespace

from gdbext._native import archive_part

_last: SimpleNamespace | None = None


def remember(args: SimpleNamespace) -> None:
    global _last  # noqa: PLW0603
    if _last and _last.descriptor is not None:
        os.close(_last.descriptor)
    # What --latest found may have no name, so it is kept open.
    descriptor = os.open(args.dump, os.O_RDONLY) if args.latest is not None else None
    dump: str | None
    if descriptor is not None:
        dump = f"/proc/self/fd/{descriptor}"
    else:
        is_file = args.dump != "-" and os.path.isfile(archive_part(args.dump) or args.dump)
        dump = os.path.abspath(args.dump) if is_file else None
    _last = SimpleNamespace(
        dump=dump,
        descriptor=descriptor,
        symbols=[os.path.abspath(folder) for folder in args.symbols],
        sysroot=args.sysroot and os.path.abspath(args.sysroot),
        offline=args.offline,
    )


def recall() -> SimpleNamespace | None:
    return _last
