"""Check gdb, its Python, the init file, core settings, caches and symbol servers.

It prints the fix for each problem. The exit status is 1 if a problem stops gdbext from working.
"""

from argparse import ArgumentParser, Namespace

from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.render.terminal import Palette, printable
from gdbext.setup.doctor import Verdict, examine


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="do not contact the symbol servers")


def run(args: Namespace, host: Host) -> Status:
    paint = Palette(host.colour())
    status = Status.DONE
    for finding in examine(args.offline):
        label = f"{finding.verdict.value:<8}"
        label = paint.faint(label) if finding.verdict is Verdict.FINE else paint.alarm(label)
        host.write(label + printable(finding.fact) + "\n")
        if finding.remedy:
            host.write(" " * 8 + printable(finding.remedy) + "\n")
        if finding.verdict is Verdict.BROKEN:
            status = Status.ERROR
    return status
