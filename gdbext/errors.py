"""What can go wrong, and the exit status that says so."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    INCOMPLETE = 3
    CRASH = 4


class Error(Exception):
    """A failure that the user can act on. The message names the cause, then the next step."""

    status = Status.ERROR


class UsageError(Error):
    """The command line is wrong."""

    status = Status.USAGE


class NotADump(Error):
    """The file is readable, but of no format that gdbext knows."""


class MachineError(Error):
    """Memory, a disk or a server failed. It says nothing of the input, so a later try may work."""
