"""Crash reports from core dumps, in gdb and in the shell."""

__version__ = "0.3.0"
__all__ = ["Error", "Report", "Session", "build_id", "fetch", "fingerprint", "report", "report_all"]

# gdb imports this package at every start, so the rest, `typing` included, waits until it is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gdbext.api import Error, Report, Session, build_id, fetch, fingerprint, report, report_all
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gdbext' has no attribute {name!r}")
        from gdbext import api

        return getattr(api, name)
