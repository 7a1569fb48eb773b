"""argparse: for the commands that are written in Python, and for every command's help."""

from __future__ import annotations

import argparse
import importlib
from typing import Any, NoReturn, Sequence

from gdbext import _native
from gdbext.commands.host import Host
from gdbext.errors import Status, UsageError


class HelpRequested(Exception):
    """Carries the help text."""


class HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # Asking for the terminal's width would import shutil on every run.
        super().__init__(prog, width=96, max_help_position=28)


class Parser(argparse.ArgumentParser):
    """Raises where argparse would print and exit, which inside gdb would end the session."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=HelpFormatter, allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Options may stand among a list of paths. argparse allows that only with no subparsers."""
        parsed, rest = super().parse_known_args(args, namespace)
        lists = [a for a in self._actions if a.nargs in ("*", "+") and not a.option_strings]
        end = rest.index("--") if "--" in rest else len(rest)
        if rest and lists and all(word == "-" or not word.startswith("-") for word in rest[:end]):
            given = getattr(parsed, lists[0].dest)
            given = [] if given is lists[0].default else given
            setattr(parsed, lists[0].dest, given + rest[:end] + rest[end + 1 :])
            rest = []
        return parsed, rest

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def print_help(self, file: object = None) -> NoReturn:
        raise HelpRequested(self.format_help())


def parser_for(name: str, called_as: str) -> Parser:
    parser = Parser(prog=called_as)
    if syntax := _native.syntax(name):
        from gdbext.commands.options import declare_native

        declare_native(parser, syntax)
    else:
        module = importlib.import_module(f"gdbext.commands.{name}")
        parser.description = module.__doc__
        parser.set_defaults(run=module.run)
        module.declare(parser)
    return parser


def _protect_inputs(args: argparse.Namespace) -> None:
    given = {name: value for name, value in vars(args).items() if name != "format"}
    outputs = [
        given.pop("output", None),
        *(file for option, file in given.pop("outputs", ()) if option == "output"),
    ]
    lists = (value if isinstance(value, list) else [value] for value in given.values())
    words = [word for each in lists for word in each if isinstance(word, str)]
    for output in filter(None, outputs):
        _native.check_output([*words, output])


def parse_and_run(name: str, called_as: str, arguments: Sequence[str], host: Host) -> int:
    try:
        args = parser_for(name, called_as).parse_args(arguments)
    except HelpRequested as request:
        host.write(str(request))
        return Status.DONE
    _protect_inputs(args)
    return int(args.run(args, host))
