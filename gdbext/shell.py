"""Python's half of the `gdbext` command: what csrc/cli/main.c hands over, or `python -m gdbext`."""

from __future__ import annotations

import gc
import os
import sys

from gdbext import __version__
from gdbext.commands import COMMANDS
from gdbext.errors import Error, Status

# Many commands take milliseconds, so collecting garbage during start-up would show.
OBJECTS_BETWEEN_COLLECTIONS = 200_000


def overview() -> str:
    lines = [f"  {name:<10} {summary}\n" for name, (_, summary) in COMMANDS.items()]
    return f"usage: gdbext COMMAND [--help] ...\n\n{''.join(lines)}"


def main() -> int:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    from gdbext.commands.dispatch import dispatch
    from gdbext.commands.host import Host

    host = Host()
    name, *arguments = sys.argv[1:] or [""]
    if name in ("-h", "--help", "--version"):
        try:
            host.write(f"gdbext {__version__}\n" if name == "--version" else overview())
        except (Error, OSError) as error:
            from gdbext.explain import explain

            host.say(f"gdbext: {explain(error)}")
            return Status.ERROR
        return Status.DONE
    if name not in COMMANDS:
        if name:
            host.say(f"gdbext: there is no command {name!r}")
        print(overview(), end="", file=sys.stderr, flush=True)
        return Status.USAGE
    try:
        status = dispatch(name, f"gdbext {name}", arguments, host)
    except KeyboardInterrupt:
        host.say(f"gdbext {name}: interrupted")
        status = Status.ERROR
    return status


def run_and_exit() -> None:
    """All output is flushed as it is written, so Python's own shutdown would only cost time, and
    after a failed write would try again and print a second error."""
    os._exit(main())
