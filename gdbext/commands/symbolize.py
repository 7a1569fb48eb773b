"""Add functions, files, lines and inlined frames to the stack traces in a log.

  gdbext symbolize [LOG]                      a filter; other lines pass through unchanged
  gdbext symbolize --exe FILE ADDRESS...      addresses as the ELF file has them, like addr2line
  gdbext symbolize --build-id ID OFFSET...    offsets from the module's start, as in a report

It reads the lines of gdbext's handler, glog, Abseil, backtrace_symbols, the sanitizers, LLVM's
symbolizer markup and the kernel. Addresses may also come in LOG or on standard input, one a line.
"""

from __future__ import annotations

import contextlib
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import IO, Iterator, Sequence

from gdbext import _native
from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Error, Status, UsageError
from gdbext.model import SCHEMA
from gdbext.session import Session
from gdbext.text_file import without_bom

ADDRESS = re.compile(r"(0x)?[0-9a-f]{1,16}", re.IGNORECASE)


def _build_id(text: str) -> str:
    if not re.fullmatch(r"([0-9a-fA-F]{2}){1,64}", text):
        raise ArgumentTypeError("a build ID is an even number of hex digits")
    return text


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="LOG | ADDRESS",
        nargs="*",
        default=["-"],
        help="a log, plain or compressed (default: standard input), or hexadecimal addresses",
    )
    parser.add_argument("--build-id", metavar="ID", type=_build_id, help="the offsets' module")
    options.add_symbol_options(parser)
    options.add_output_options(parser)
    options.add_fail_on(parser, "none")


def _checked_addresses(words: Sequence[str]) -> Sequence[str]:
    for word in words:
        if not ADDRESS.fullmatch(word):
            raise UsageError(f"{word[:80]} is not a hexadecimal address; give those, or one log")
    return words


def _named_files(session: Session) -> list[str]:
    files = [path for path in session.symbols if os.path.isfile(path)]
    for path in files:
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF":
                raise Error(f"{path} is not an ELF file; name the program or its debug file")
    return files


@contextlib.contextmanager
def _open_input(log: str, addresses: Sequence[str]) -> Iterator[IO[bytes]]:
    if addresses:
        import tempfile

        with tempfile.TemporaryFile() as listing:
            listing.write("\n".join([*addresses, ""]).encode())
            listing.seek(0)
            yield listing
        return
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(0 if log == "-" else log, "rb", closefd=log != "-"))
        except OSError as error:
            name = "standard input" if log == "-" else log
            raise Error(f"cannot read {name}: {error.strerror}; name a log file") from None
        yield file


def _open_output(output: str | None) -> IO[bytes]:
    try:
        return open(1, "wb", closefd=False) if output in (None, "-") else open(output or "", "wb")
    except OSError as error:
        place = output or "the result"
        raise Error(f"cannot write {place}: {error.strerror}; name another place with -o") from None


def _write_json(
    session: Session, args: Namespace, host: Host, executable: str | None, words: Sequence[str]
) -> bool:
    from gdbext._native import to_json

    addresses = [int(word, 16) for word in _checked_addresses(words)]
    with host.progress() as progress:
        found = _native.locate(session.native, executable, args.build_id, addresses, progress)
    answers = [
        {
            "address": hex(address),
            "frames": [
                {
                    "function": function,
                    "file": file,
                    "line": line or None,
                    "inlined": i < len(frames),
                }
                for i, (function, file, line) in enumerate(frames, 1)
            ],
        }
        for address, frames in zip(addresses, found)
    ]
    host.deliver(to_json({"schema": SCHEMA, "addresses": answers}), args.output)
    return all(frames[0][0] or frames[0][1] for frames in found)


def run(args: Namespace, host: Host) -> Status:
    words = args.inputs
    is_log = len(words) == 1 and (not ADDRESS.fullmatch(words[0]) or os.path.exists(words[0]))
    log, addresses = (words[0], []) if is_log else ("-", _checked_addresses(words))
    with options.open_session(args) as session, _open_input(log, addresses) as source:
        files = _named_files(session)
        executable = files[0] if len(files) == 1 else None
        if (addresses or args.format == "json") and not (executable or args.build_id):
            raise UsageError(
                "addresses need one --exe FILE or a --build-id ID"
                if addresses
                else "--format json is for addresses; for a crash log, use `gdbext report`"
            )
        if args.format == "json":
            listed = without_bom(source.read().decode("utf-8", "backslashreplace")).split()
            complete = _write_json(session, args, host, executable, listed)
        else:
            folder = None if log == "-" else os.path.dirname(os.path.abspath(log))
            with _open_output(args.output) as output:
                complete = _native.symbolize(
                    session.native,
                    source.fileno(),
                    output.fileno(),
                    folder,
                    executable,
                    args.build_id,
                    bool(addresses),
                    host.say,
                )
    return options.status_for(args.fail_on, crash=False, new=False, incomplete=not complete)
