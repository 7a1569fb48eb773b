"""Run a program, and all that it starts, with the crash handler preloaded.

A crash prints its stack and a report with files and lines to standard error. The program takes
this process's place, so its exit status, or the signal that kills it, passes through.

  gdbext run --dump-dir cores -- ctest
  gdbext triage cores
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import struct
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from typing import NoReturn

from gdbext.commands.host import Host
from gdbext.commands.numbers import whole_number
from gdbext.errors import Error, UsageError
from gdbext.paths import INSTALLED
from gdbext.trace.record import start_trace

LONGEST_REPORT_S = 3600
MOST_REPEATS = 1000


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument("--dump-dir", metavar="DIR", help="save a slim core of each crash here")
    parser.add_argument(
        "--trace",
        metavar="FILE",
        help="record the calls of code built with -finstrument-functions, for `gdbext calls FILE`",
    )
    parser.add_argument(
        "--dump-repeats",
        type=whole_number(0, MOST_REPEATS),
        metavar="N",
        help="how many dumps of one crash the folder keeps (default 10; 0 for all)",
    )
    parser.add_argument("--sigterm", action="store_true", help="report SIGTERM too")
    parser.add_argument(
        "--report-timeout",
        type=whole_number(0, LONGEST_REPORT_S),
        metavar="SECONDS",
        help="time allowed for the report with files and lines (default 10; 0 for no report)",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="with its arguments")


def run(args: Namespace, host: Host) -> NoReturn:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise UsageError("name a program, as in `gdbext run -- ./app`")
    program = shutil.which(command[0])
    if program and is_static(program):
        host.say(
            f"gdbext run: {command[0]} is linked statically, so nothing can be preloaded into it; "
            "link it with libgdbext-handler.a"
        )

    environment = callers_environment()
    environment.update(handler_variables(args))
    preload(INSTALLED["handler"], environment)
    if args.trace is not None:
        preload(INSTALLED["tracer"], environment)
        environment.update(start_trace(args.trace))

    # Python ignores these, and the program would inherit that. csrc/cli/main.c saw how they were.
    ignored = environment.pop("_GDBEXT_IGNORED", "").split()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if number.name in ignored else signal.SIG_DFL)
    try:
        if program and is_bare_script(program):
            os.execve("/bin/sh", ["sh", program, *command[1:]], environment)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}; check its path and mode") from None


def is_bare_script(program: str) -> bool:
    """Whether it is text without `#!`, which a shell or `env` would hand to sh."""
    with contextlib.suppress(OSError), open(program, "rb") as file:
        start = file.read(128)
        return not start.startswith(b"#!") and b"\0" not in start
    return False


def callers_environment() -> dict[str, str]:
    """The environment without the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
        environment.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition("=") for entry in entries):
            if name == "LC_CTYPE":
                environment[name] = value
    return environment


def handler_variables(args: Namespace) -> dict[str, str]:
    # gcc's AddressSanitizer otherwise refuses to start behind a preloaded library.
    asan = ["verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")]
    variables = {"ASAN_OPTIONS": ":".join(filter(None, asan))}
    folder = args.dump_dir or os.environ.get("GDBEXT_DUMP_DIR")
    if folder:
        variables["GDBEXT_DUMP_DIR"] = make_dump_folder(folder)
    if args.dump_repeats is not None:
        variables["GDBEXT_DUMP_REPEATS"] = str(args.dump_repeats)
    if args.sigterm:
        variables["GDBEXT_SIGTERM"] = "1"
    if args.report_timeout is not None:
        variables["GDBEXT_REPORT_TIMEOUT"] = str(args.report_timeout)
    # This is .gdbext-python, which the executable beside it has started.
    reporter = os.path.join(os.path.dirname(os.path.realpath(sys.argv[0])), "gdbext")
    if os.path.isfile(reporter) and "GDBEXT_REPORTER" not in os.environ:
        variables["GDBEXT_REPORTER"] = reporter
    return variables


def make_dump_folder(folder: str) -> str:
    """Return its absolute path, which holds for children that run elsewhere."""
    try:
        # Workers that leave root must get through to their subfolders; see user_folders.h.
        os.makedirs(folder, 0o711 if os.geteuid() == 0 else 0o700, exist_ok=True)
    except OSError as error:
        raise Error(
            f"cannot make the folder {folder}: {error.strerror}; name another with --dump-dir"
        ) from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Error(f"cannot write in {folder}; name another folder with --dump-dir")
    return os.path.realpath(folder)


def preload(library: str, environment: dict[str, str]) -> None:
    """Add a library after those already preloaded, some of which must come first."""
    if ":" in library:
        raise Error(f"the loader cannot take the colon in {library}; install gdbext elsewhere")
    if " " in library:  # which separates names in LD_PRELOAD, but not in LD_LIBRARY_PATH
        folder, library = os.path.split(library)
        append_once(environment, "LD_LIBRARY_PATH", folder)
    append_once(environment, "LD_PRELOAD", library)


def append_once(environment: dict[str, str], name: str, entry: str) -> None:
    old = environment.get(name)
    if entry not in (old or "").split(":"):
        environment[name] = f"{old}:{entry}" if old else entry


def is_static(program: str) -> bool:
    """Whether it is a 64-bit ELF file that names no loader."""
    pt_interp = 3
    with contextlib.suppress(OSError, struct.error), open(program, "rb") as file:
        start = file.read(4096)
        magic, table, entry_size, count = struct.unpack_from("<5s27xQ14xHH", start)
        types = (struct.unpack_from("<I", start, table + i * entry_size)[0] for i in range(count))
        return bool(magic == b"\x7fELF\x02") and pt_interp not in types
    return False
