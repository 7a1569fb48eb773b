"""Shrink a dump to a compressed core that holds only what a report needs.

Run it on the machine that crashed: the result carries what the report uses of that machine's system
libraries. It holds the threads' stacks, and of the heap only what the report shows.
"""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from argparse import ArgumentParser, Namespace
from typing import Iterator

from gdbext import _native
from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Error, Status, UsageError


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("dump", metavar="DUMP", help="a core or a minidump; - for standard input")
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="- for standard output"
    )
    parser.add_argument("--env", action="store_true", help="keep the environment and command line")
    options.add_symbol_options(parser)
    parser.set_defaults(is_earlier_result=_is_slim)


def _is_slim(path: str) -> bool:
    try:
        return _native.is_slim(path)
    except Error:
        return False


@contextlib.contextmanager
def _open_output(path: str) -> Iterator[int]:
    """A file is private, and appears only once it is whole."""
    if path == "-":
        if os.isatty(1):
            raise UsageError("a core is not for a terminal; name a file with -o")
        yield 1
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device.fileno()
            return
        target = os.path.realpath(path)
        descriptor, partial = tempfile.mkstemp(prefix=".partial.", dir=os.path.dirname(target))
        try:
            yield descriptor
            os.replace(partial, target)
        except BaseException:
            os.unlink(partial)
            raise
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; name another with -o") from None


def run(args: Namespace, host: Host) -> Status:
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(options.open_session(args))
        output = stack.enter_context(_open_output(args.output))
        progress = stack.enter_context(host.progress())
        whole = session.slim(args.dump, output, env=args.env, progress=progress)
        if args.output != "-" and args.dump != "-" and stat.S_ISREG(os.fstat(output).st_mode):
            # A program that is newer than its dump is not trusted without a build ID.
            dumped = os.stat(args.dump)
            os.utime(output, ns=(dumped.st_atime_ns, dumped.st_mtime_ns))
    if not whole:
        host.say(f"gdbext slim: {args.dump} is cut short; the slim core has what could be read")
    return Status.DONE
