"""Print where an installed file is, such as the loader for gdb or the crash handler."""

from argparse import ArgumentParser, Namespace

from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.paths import INSTALLED


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", choices=list(INSTALLED), help=f"one of {', '.join(INSTALLED)}"
    )


def run(args: Namespace, host: Host) -> Status:
    host.write(INSTALLED[args.name] + "\n")
    return Status.DONE
