"""Run a command, and turn its failures into one message and a status."""

from __future__ import annotations

from gdbext import _native
from gdbext.commands.host import Host
from gdbext.commands.native import run_native
from gdbext.errors import Error, Status
from gdbext.explain import explain


def dispatch(name: str, called_as: str, arguments: list[str], host: Host) -> int:
    try:
        if _native.syntax(name):
            status = run_native(name, [called_as, *arguments], host)
            if status is not None:
                return status
            arguments = ["--help"]
        from gdbext.commands.parser import parse_and_run

        return parse_and_run(name, called_as, arguments, host)
    except Error as error:
        host.fail(f"{called_as}: {error}")
        return error.status
    except MemoryError:
        host.fail(f"{called_as}: out of memory; free some or raise the limit, then try again")
        return Status.ERROR
    except BrokenPipeError:
        return Status.ERROR
    except OSError as error:
        host.fail(f"{called_as}: {explain(error)}")
        return Status.ERROR
