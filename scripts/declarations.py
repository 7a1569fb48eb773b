"""The commands' declarations, in the form that the man page and docs/commands.md need."""

from __future__ import annotations

import argparse
import re
from typing import Iterator

from gdbext.commands import COMMANDS
from gdbext.commands.parser import parser_for

DESCRIPTION = """\
gdbext finds a crash's debug symbols by build ID, shows every thread's stack trace, and says why the
process died and which bug it is. Results go to standard output, and messages go to standard error.
A command takes the same options in gdb as in the shell."""
ENVIRONMENT = {
    "DEBUGINFOD_URLS": "The symbol servers to ask. The other `DEBUGINFOD_` variables have the same "
    "meaning as in gdb.",
    "GDBEXT_GDB": "The gdb to run, if it is not the one on PATH.",
    "GDBEXT_READ_TOKENS": "The tokens for symbol servers, as `URL_PREFIX=TOKEN` pairs.",
    "GDBEXT_TOKEN": "The token for the URL that you give to `symbols publish`, `symbols strip` or "
    "`upload`.",
    "XDG_CACHE_HOME": "The folder for the caches. The default is `~/.cache`.",
}
STATUSES = {
    "0": "The command succeeded.",
    "1": "The command failed, and printed the cause.",
    "2": "The command line is wrong.",
    "3": "The result is incomplete, and `--fail-on` makes that a failure. For `upload`, the "
    "collector is unreachable or busy.",
    "4": "There is a crash or a new bug, and `--fail-on` makes that a failure.",
}


def whole_parser() -> argparse.ArgumentParser:
    """Every command under one parser, which `gdbext` itself never takes the time to build."""
    parser = argparse.ArgumentParser(prog="gdbext", description=DESCRIPTION)
    parser.add_argument("--version", action="version", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
        commands.choices[name] = parser_for(name, f"gdbext {name}")
    return parser


def family(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from family(child)


def usage_words(parser: argparse.ArgumentParser) -> list[str]:
    """The usage after the command's name. `[-o FILE]` counts as one word."""
    usage = " ".join(parser.format_usage().partition(parser.prog)[2].split())
    return re.findall(r"\[(?:[^][]|\[[^]]*\])*\]|\S+", usage)


def arguments(parser: argparse.ArgumentParser) -> dict[str, str]:
    """Each argument and option as it is typed, with its help."""
    formatter = parser._get_formatter()

    def typed(action: argparse.Action) -> str:
        # argparse's own form of `-o, --output FILE` differs between Pythons.
        if not action.option_strings or action.nargs == 0:
            return formatter._format_action_invocation(action)
        value = formatter._format_args(action, action.dest.upper())
        return f"{', '.join(action.option_strings)} {value}"

    return {
        typed(action): formatter._expand_help(action) if action.help else ""
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        and not isinstance(action, (argparse._HelpAction, argparse._SubParsersAction))
    }
