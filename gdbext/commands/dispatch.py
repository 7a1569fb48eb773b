"""Parse a command's arguments, run it, and turn its failures into one message and a status."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
from typing import Any, NoReturn, Sequence

from gdbext.commands.host import Host
from gdbext.errors import Error, Status, UsageError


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
    module = importlib.import_module(f"gdbext.commands.{name}")
    parser = Parser(prog=called_as, description=module.__doc__)
    parser.set_defaults(run=module.run)
    module.declare(parser)
    return parser


def _may_be_dump(path: str) -> bool:
    with contextlib.suppress(PermissionError), open(path, "rb") as file:
        head = file.read(4096)
        return b"\0" in head or head.startswith(b"ProblemType:")
    return False


def _protect_inputs(args: argparse.Namespace) -> None:
    """No result replaces a file that another argument names, nor a dump, as after `-o core.*`."""
    given = {name: value for name, value in vars(args).items() if name != "format"}
    outputs = [
        given.pop("output", None),
        *(file for option, file in given.pop("outputs", ()) if option == "output"),
    ]
    words = [
        word for value in given.values() for word in (value if isinstance(value, list) else [value])
    ]
    for output in outputs:
        if not output or not os.path.isfile(output):
            continue
        for word in words:
            path = "/dev/stdin" if word == "-" else word
            if isinstance(path, str) and os.path.isfile(path) and os.path.samefile(path, output):
                raise UsageError(
                    f"{output} is an input too, and would be lost; name another with -o"
                )
        is_earlier_result = given.get("is_earlier_result")  # set where results are not text
        if _may_be_dump(output) and not (is_earlier_result and is_earlier_result(output)):
            raise UsageError(f"{output} may be a dump; remove it first, or name another with -o")


def dispatch(name: str, called_as: str, arguments: Sequence[str], host: Host) -> int:
    try:
        try:
            args = parser_for(name, called_as).parse_args(arguments)
        except HelpRequested as request:
            host.write(str(request))
            return Status.DONE
        _protect_inputs(args)
        return int(args.run(args, host))
    except Error as error:
        host.fail(f"{called_as}: {error}")
        return error.status
    except MemoryError:
        host.fail(f"{called_as}: out of memory; free some or raise the limit, then try again")
        return Status.ERROR
    except BrokenPipeError:
        return Status.ERROR
    except OSError as error:
        from gdbext.explain import explain

        host.fail(f"{called_as}: {explain(error)}")
        return Status.ERROR
