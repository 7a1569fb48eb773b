"""Options that several commands share."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import AbstractSet, Sequence

from gdbext.errors import Status
from gdbext.model import Report
from gdbext.noise import load_noise
from gdbext.session import Session

FAILURES = ("crash", "new", "incomplete")


def add_dump(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dump",
        metavar="DUMP",
        nargs="?",
        help="a core (plain, zstd, lz4, xz or gzip), an apport file, a minidump, a crash log "
        "or a saved JSON report; - for standard input; in gdb, leave it out for the loaded core "
        "or stopped process",
    )


def add_symbol_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--symbols",
        metavar="DIR",
        action="append",
        default=[],
        help="a symbol store, a .build-id tree or any folder of unstripped files; repeatable",
    )
    parser.add_argument(
        "--exe",
        metavar="FILE",
        action="append",
        dest="symbols",
        help="the program or a library, for a log that has no build IDs; repeatable",
    )
    parser.add_argument("--sysroot", metavar="DIR", help="a copy of the crashed machine's files")
    parser.add_argument("--offline", action="store_true", help="ask no debuginfod server")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="your own noise rules for fingerprints; default: the nearest gdbext.ini",
    )


def open_session(args: Namespace, extra_symbols: Sequence[str] = ()) -> Session:
    return Session(
        [*args.symbols, *extra_symbols],
        sysroot=args.sysroot,
        offline=args.offline,
        noise=load_noise(getattr(args, "config", None)),
    )


def add_output_options(parser: ArgumentParser, formats: Sequence[str] = ("text", "json")) -> None:
    parser.add_argument("--format", choices=formats, default="text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the result to this file")


def _failures(text: str) -> frozenset[str]:
    words = frozenset(text.split(","))
    if words != {"none"} and not words <= set(FAILURES):
        raise ArgumentTypeError(f"choose none, or some of {','.join(FAILURES)}")
    return words


def add_fail_on(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--fail-on",
        metavar="WHAT",
        type=_failures,
        default=default,
        help="crash or new (exit status 4), incomplete (3), several of them with commas, or none; "
        "default: %(default)s",
    )


def status_for(fail_on: AbstractSet[str], *, crash: bool, new: bool, incomplete: bool) -> Status:
    if (crash and "crash" in fail_on) or (new and "new" in fail_on):
        return Status.CRASH
    return Status.INCOMPLETE if incomplete and "incomplete" in fail_on else Status.DONE


def status_of_report(fail_on: AbstractSet[str], report: Report) -> Status:
    crashed = report.crash.kind != "snapshot"
    return status_for(fail_on, crash=crashed, new=crashed, incomplete=not report.complete)
