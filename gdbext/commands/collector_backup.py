"""What `gdbext collector backup` and `restore` do."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from argparse import Namespace
from typing import IO, Iterator

from gdbext.collector import backup as backups
from gdbext.collector.database import Database
from gdbext.commands.host import Host
from gdbext.errors import Error, UsageError
from gdbext.files import flush
from gdbext.paths import exists
from gdbext.render.terminal import plural


@contextlib.contextmanager
def _output(path: str) -> Iterator[IO[bytes]]:
    """An earlier backup of that name stays until this one is whole."""
    if path == "-":
        if sys.stdout.isatty():
            raise UsageError("cannot write a backup to a terminal; name a file with -o")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
    else:
        folder, name = os.path.split(os.path.realpath(path))
        if not os.path.isdir(folder):
            raise Error(f"{folder} does not exist; correct -o")
        with tempfile.TemporaryDirectory(prefix=f".{name[:100]}.", dir=folder) as staging:
            with open(os.path.join(staging, name), "wb") as file:
                yield file
            flush(file.name)
            os.replace(file.name, os.path.join(folder, name))
        flush(folder)


def _summary(totals: backups.Totals) -> str:
    return (
        f"{totals.crashes:,} crash{'es' * (totals.crashes != 1)} and {plural(totals.files, 'file')}"
    )


def backup(args: Namespace, host: Host) -> None:
    database, file = Database(args.data, args.database), os.path.join(args.data, "collector.db")
    if not exists(args.data if database.url else file):
        raise Error(
            f"{args.data} contains no collector data; give the --data and --database of `serve`"
        )
    if os.path.realpath(args.output).startswith(os.path.realpath(file)):
        raise UsageError("-o names the database itself; choose another file")
    with _output(args.output) as output:
        totals = backups.write(database, args.data, output, with_symbols=not args.no_symbols)
    host.say(f"Backed up {_summary(totals)}.")


def restore(args: Namespace, host: Host) -> None:
    database = Database(args.data, args.database)
    with contextlib.ExitStack() as stack:
        is_piped = args.backup == "-"
        source = sys.stdin.buffer if is_piped else stack.enter_context(open(args.backup, "rb"))
        os.makedirs(args.data, 0o700, exist_ok=True)
        totals = backups.restore(database, args.data, source)
    database.engine.dispose()  # SQLite moves its log into the database, and flushes that
    host.say(f"Restored {_summary(totals)}. Start `gdbext collector serve` with this --data.")
