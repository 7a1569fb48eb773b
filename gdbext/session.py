"""The engine, with its symbol files and downloads kept from one dump to the next."""

from __future__ import annotations

import _thread
import os
from typing import Any, Callable, Iterable, Optional, Union

from gdbext import _native, paths
from gdbext.errors import MachineError
from gdbext.model import Report
from gdbext.noise import NO_NOISE, Noise
from gdbext.reports.live import LiveProcess

Path = Union[str, "os.PathLike[str]"]
Progress = Optional[Callable[[str, int, int], None]]


class Session:
    """Use one for many dumps: each build's symbols are then found and parsed once.

    With `recorded_paths` off, no file is opened because a dump names it. `servers` takes the place
    of DEBUGINFOD_URLS, as pairs of a URL and its token. `progress` follows the unpacking of those
    places that are archives. The builds in `withheld` are found in no store and on no server.
    With `local_sources` off, source files come only from stores and servers.
    """

    def __init__(
        self,
        symbols: Iterable[Path] = (),
        *,
        sysroot: Path | None = None,
        offline: bool = False,
        noise: Noise = NO_NOISE,
        recorded_paths: bool = True,
        system_debug: str | None = None,
        servers: list[tuple[str, str | None]] | None = None,
        progress: Progress = None,
        withheld: Iterable[str] = (),
        local_sources: bool = True,
    ) -> None:
        if isinstance(symbols, (str, os.PathLike)):
            symbols = [symbols]
        self.symbols = [os.fspath(folder) for folder in symbols]
        self.noise = noise
        self._options: dict[str, Any] = {
            "sysroot": sysroot,
            "offline": offline,
            "recorded_paths": recorded_paths,
            "system_debug": system_debug,
            "servers": servers,
            "withheld": list(withheld),
            "local_sources": local_sources,
        }
        # The engine works without the GIL, and a session is for one thread at a time.
        self.lock = _thread.allocate_lock()
        self.native = _native.open_session(
            symbols=self.symbols,
            sysroot=sysroot,
            offline=offline,
            system_debug=system_debug,
            use_recorded_paths=recorded_paths,
            fetcher=paths.FETCHER,
            servers=servers or [],
            noise=noise,
            progress=progress,
            withheld=self._options["withheld"],
            local_sources=local_sources,
        )

    def including(self, place: Path, progress: Progress = None) -> Session:
        """A new session that also has the symbols in `place`."""
        return Session([*self.symbols, place], noise=self.noise, progress=progress, **self._options)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self.lock:
            _native.close_session(self.native)

    def read(
        self,
        dump: Path | LiveProcess,
        *,
        env: bool = False,
        all_modules: bool = False,
        full: bool = False,
        progress: Progress = None,
    ) -> Report | bytes:
        """Like `report`, but a file of saved JSON comes back as it is."""
        with self.lock:
            return _native.report(self.native, dump, env, all_modules, full, progress)

    def report(
        self,
        dump: Path | LiveProcess,
        *,
        env: bool = False,
        all_modules: bool = False,
        full: bool = False,
        progress: Progress = None,
    ) -> Report:
        """`all_modules` downloads the files of modules that are on no stack too.

        `full` adds the variables of Python frames.
        """
        report = self.read(dump, env=env, all_modules=all_modules, full=full, progress=progress)
        if not isinstance(report, bytes):
            return report
        from gdbext.reports.saved import load_report

        return load_report(report, str(dump), env=env)

    def read_all(
        self, dump: Path, *, env: bool = False, progress: Progress = None
    ) -> list[Report] | bytes:
        """Like `report_all`, but a file of saved JSON comes back as it is."""
        with self.lock:
            return _native.report_all(self.native, dump, env, progress)

    def read_standard_input(
        self, *, env: bool = False, progress: Progress = None
    ) -> list[Report] | bytes | int:
        """Like `read_all`, but an archive comes back as a file's descriptor, to be closed."""
        with self.lock:
            return _native.report_all(self.native, None, env, progress)

    def report_all(
        self, dump: Path, *, env: bool = False, progress: Progress = None
    ) -> list[Report]:
        """A report for each crash in a log, in the log's order. Any other dump has one."""
        reports = self.read_all(dump, env=env, progress=progress)
        if not isinstance(reports, bytes):
            return reports
        from gdbext.reports.saved import load_report

        return [load_report(reports, str(dump), env=env)]

    def slim(
        self, dump: Path, output: int, *, env: bool = False, progress: Progress = None
    ) -> bool:
        """Write a slim core to a descriptor. Return False if the dump's file was cut short."""
        with self.lock:
            return _native.slim(self.native, dump, output, env, progress)

    def slim_or_excerpts(self, dump: Path, output: int, *, env: bool = False) -> bool | list[bytes]:
        """Like `slim`, but for a crash log it writes nothing, and returns each crash's lines."""
        with self.lock:
            return _native.slim_or_excerpts(self.native, dump, output, env, None)

    def fetch(
        self, build_id: str, what: str = "debuginfo", progress: Progress = None
    ) -> str | None:
        """The local path of a build's "debuginfo" or "executable", checked by its build ID.

        None if the file is absent. Raises MachineError if that cannot be told.
        """
        if what not in ("debuginfo", "executable"):
            raise ValueError(f"choose 'debuginfo' or 'executable', not {what!r}")
        with self.lock:
            path, failure = _native.fetch(self.native, build_id, what, progress)
        if failure and not path:
            raise MachineError(
                f"cannot get the {what} of {build_id}: {failure}; correct that, then try again"
            )
        return path


def probe_server(url: str, token: str | None) -> str | None:
    """Ask one of `servers()` for a build that does not exist, the way a report would ask.

    Return None if it says that it has none, or else "URL (what went wrong)".
    """
    with Session(servers=[(url, token)]) as session:
        return _native.fetch(session.native, "0" * 40, "debuginfo", None)[1]
