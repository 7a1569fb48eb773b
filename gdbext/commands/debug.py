"""Open a core in gdb with the executable, libraries, symbols and sources of that exact build.

The frame in your own code nearest to the crash is selected. Without CORE, crash-load opens the
core that crash-report was last given.
"""

from argparse import ArgumentParser, Namespace

from gdbext.commands import options
from gdbext.commands.host import Host


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dump", metavar="CORE", nargs="?", help="plain or compressed, or an apport file"
    )
    options.add_symbol_options(parser)
    parser.add_argument(
        "--ex",
        metavar="COMMAND",
        action="append",
        default=[],
        help="a gdb command to run once the core is loaded; repeatable",
    )
    parser.add_argument("--batch", action="store_true", help="leave gdb after those commands")


def run(args: Namespace, host: Host) -> int:
    return host.debug(args)
