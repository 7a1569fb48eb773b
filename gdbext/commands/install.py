"""Make gdb load gdbext at start-up, by a marked block in your gdb init file."""

from argparse import ArgumentParser, Namespace

from gdbext import gdbinit
from gdbext.commands.host import Host
from gdbext.errors import Status


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--uninstall", action="store_true", help="take it out again")


def run(args: Namespace, host: Host) -> Status:
    if args.uninstall:
        changed = [path for path in gdbinit.candidates() if gdbinit.uninstall(path)]
        host.write(
            f"Removed gdbext from {', '.join(changed)}.\n"
            if changed
            else "gdbext was not installed.\n"
        )
    else:
        path = gdbinit.in_use()
        verb = "now loads" if gdbinit.install(path) else "already loads"
        host.write(f"{path} {verb} gdbext. In gdb, try `help crash-report`.\n")
    return Status.DONE
