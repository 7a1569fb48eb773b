"""Print where an installed file is."""

from argparse import ArgumentParser, Namespace

from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.paths import INSTALLED


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("name", choices=list(INSTALLED))


def run(args: Namespace, host: Host) -> Status:
    host.write(INSTALLED[args.name] + "\n")
    return Status.DONE
