"""The options of csrc/cli/arguments.c, for argparse. Python's own commands share some of them."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any, Sequence

from gdbext import _native
from gdbext.errors import Status
from gdbext.noise import load_noise
from gdbext.session import Progress, Session

FOR_OPERANDS: dict[str, Any] = {"optional": "?", "required": None, "many": "*"}
FOR_OPTIONS: dict[str, dict[str, Any]] = {
    "none": {"action": "store_true"},
    "one": {},
    "required": {"required": True},
    "optional": {"nargs": "?"},
    "many": {"action": "append", "default": []},
}


def _add(parser: ArgumentParser, option: _native._Option, **changes: Any) -> None:
    name, letter, takes, value, purpose, choices = option
    details = {"metavar": value, "help": purpose, "choices": choices}
    details = {key: each for key, each in details.items() if each}
    flags = [f"-{letter}"] * bool(letter) + [f"--{name}"]
    parser.add_argument(*flags, **{**FOR_OPTIONS[takes], **details, **changes})


def declare_native(parser: ArgumentParser, syntax: _native._Syntax) -> None:
    parser.description, (name, _, takes, value, purpose, _), options = syntax
    parser.add_argument(name, metavar=value, nargs=FOR_OPERANDS[takes], help=purpose)
    for option in options:
        _add(parser, option)


def _of_report(name: str) -> _native._Option:
    syntax = _native.syntax("report")
    return next(option for option in (syntax[2] if syntax else ()) if option[0] == name)


def add_symbol_options(parser: ArgumentParser) -> None:
    for name in ("symbols", "exe", "sysroot", "offline", "config"):
        _add(parser, _of_report(name), dest="symbols" if name == "exe" else name)


def open_session(
    args: Namespace, extra_symbols: Sequence[str] = (), progress: Progress = None
) -> Session:
    return Session(
        [*args.symbols, *extra_symbols],
        sysroot=args.sysroot,
        offline=args.offline,
        noise=load_noise(getattr(args, "config", None)),
        progress=progress,
    )


def add_output_options(parser: ArgumentParser, formats: Sequence[str]) -> None:
    purpose = "the result's format; default: text"
    _add(parser, _of_report("format"), choices=formats, default="text", help=purpose)
    _add(parser, _of_report("output"))


def add_fail_on(parser: ArgumentParser, default: str) -> None:
    option = _of_report("fail-on")
    choices = str(option[4]).partition(";")[0]

    def checked(text: str) -> str:
        if status_for(text, crash=False, new=False, incomplete=False):
            raise ArgumentTypeError(f"choose {choices}")
        return text

    _add(parser, option, type=checked, default=default, help=f"{choices}; default: {default}")


def status_for(fail_on: str, *, crash: bool, new: bool, incomplete: bool) -> Status:
    return Status(_native.status_for(fail_on, crash, new, incomplete))
