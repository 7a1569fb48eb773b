"""Loads a core into this gdb, and takes it out again."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import warnings
from argparse import Namespace
from typing import Any, ClassVar, Iterator

import gdb

from gdbext import _native
from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Error, Status, UsageError
from gdbext.model import Module, Report
from gdbext.plugin import last_report, settings
from gdbext.plugin.crossings import CrossingUnwinder, unwinder_for
from gdbext.plugin.frames import matching_frames, threads_by_tid
from gdbext.plugin.settings import BAZEL_FOLDER, quietly
from gdbext.plugin.stand_ins import with_stand_ins
from gdbext.plugin.workspace import Workspace
from gdbext.processors import PROCESSORS
from gdbext.reports.debugger import Unpacked, quote, symbols_for, unpack_core
from gdbext.reports.evidence import deciding_threads
from gdbext.session import Progress, Session
from gdbext.text_file import as_text

GCC_PRINTERS = "/usr/share/gcc/python"


@contextlib.contextmanager
def _in_folder(folder: str) -> Iterator[None]:
    before = os.getcwd()
    quietly(f"cd {folder}")
    try:
        yield
    finally:
        os.chdir(before)
        quietly(f"cd {before if before.isprintable() else '/proc/self/cwd'}")


class LoadedCore:
    """The core of one inferior."""

    by_inferior: ClassVar[dict[int, LoadedCore]] = {}

    def __init__(self, workspace: Workspace) -> None:
        # gdb opens the path again when it needs to, so the descriptors stay open.
        self.core: Unpacked | None = None
        self.workspace = workspace
        self.connection: int | None = None
        self.builds: dict[str, str | None] = {}
        self._inferior = gdb.selected_inferior().num
        self._unwinder: CrossingUnwinder | None = None
        self._debuginfod = "off"
        self.by_inferior[self._inferior] = self

    @classmethod
    def selected(cls) -> LoadedCore | None:
        return cls.by_inferior.get(gdb.selected_inferior().num)

    def _set(self, name: str, value: str) -> None:
        settings.change(self, name, value)

    def _restore_settings(self) -> None:
        if self._unwinder:
            self._unwinder.unregister()
        self._unwinder = None
        settings.withdraw(self)

    def _on_connection_removed(self, event: Any) -> None:
        if event.connection.num == self.connection:
            self.connection = None
            self._restore_settings()

    def _on_inferior_deleted(self, event: Any) -> None:
        if event.inferior.num == self._inferior:
            self.close()

    def _on_exiting(self, event: object) -> None:
        settings.abandon()

    def load_program(self) -> None:
        workspace = self.workspace
        self._set("sysroot", workspace.root)
        self._set("solib-search-path", "")
        self._set("debug-file-directory", workspace.debug_folder)
        # The servers have been asked for all but the sources of other functions.
        with contextlib.suppress(RuntimeError):  # not every gdb is built with it
            self._debuginfod = settings.users_value("debuginfod enabled")
            self._set("debuginfod enabled", "off")
        # The libstdc++ script looks for its printers relative to the library.
        if os.path.isdir(GCC_PRINTERS) and GCC_PRINTERS not in sys.path:
            sys.path.append(GCC_PRINTERS)
        if workspace.executable and not workspace.unplaced:
            with _in_folder(workspace.program_folder):
                quietly(f"file {quote(workspace.executable)}")

    def load_core(self, core: Unpacked, report: Report, ask_servers: bool) -> None:
        workspace = self.workspace
        self.builds = {module.name: module.build_id for module in report.modules}
        self._set("directories", " ".join(map(quote, workspace.source_folders)))
        if any((f.file or "").startswith(BAZEL_FOLDER) for t in report.threads for f in t.frames):
            self._set(settings.BAZEL_RULE, quote(workspace.source_folders[0] + BAZEL_FOLDER))
        self._unwinder = unwinder_for(report, core.path_for_engine)
        if self._unwinder:
            self._unwinder.register()
        with _in_folder(workspace.program_folder):
            quietly(f"core-file {core.path}")
            if workspace.unplaced:  # else gdb reads zeros where the core leaves their code out
                self._set("trust-readonly-sections", "on")
            for file, start in workspace.unplaced:
                quietly(f"add-symbol-file {quote(file)} -o {start}")
        self.connection = gdb.selected_inferior().connection_num
        gdb.events.connection_removed.connect(self._on_connection_removed)
        gdb.events.inferior_deleted.connect(self._on_inferior_deleted)
        gdb.events.gdb_exiting.connect(self._on_exiting)
        if ask_servers and self._debuginfod != "off":
            with contextlib.suppress(RuntimeError):
                self._set("debuginfod enabled", "on")
        _register_cxx_printers()
        _select_guilty_frame(report)

    def close(self) -> None:
        del self.by_inferior[self._inferior]
        with contextlib.suppress(SystemError, ValueError):
            gdb.events.connection_removed.disconnect(self._on_connection_removed)
            gdb.events.inferior_deleted.disconnect(self._on_inferior_deleted)
            gdb.events.gdb_exiting.disconnect(self._on_exiting)
        self._restore_settings()
        self.workspace.remove()
        if self.core:
            self.core.close()


def _register_cxx_printers() -> None:
    """gdb does that itself only for a libstdc++ at its usual path."""
    objfiles = gdb.objfiles()
    registered = [
        *gdb.pretty_printers,
        *(p for objfile in objfiles for p in objfile.pretty_printers),
    ]
    if objfiles and not any(
        getattr(printer, "name", "") == "libstdc++-v6" for printer in registered
    ):
        with contextlib.suppress(ImportError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are older than some gdbs' Python
            importlib.import_module("libstdcxx.v6.printers").register_libstdcxx_printers(
                objfiles[0]
            )


def _select_guilty_frame(report: Report) -> None:
    thread = deciding_threads(report)[0]
    if in_gdb := threads_by_tid().get(thread.tid):
        in_gdb.switch()
        guilty = _native.guilty_index(thread)
        for index, frame in matching_frames(thread.frames, guilty + 1):
            if index == guilty:
                frame.select()


def _is_live() -> bool:
    inferior = gdb.selected_inferior()
    return bool(inferior.pid and inferior.connection and inferior.connection.type != "core")


def _clear_gdb() -> None:
    if _is_live():
        quietly("detach" if gdb.selected_inferior().was_attached else "kill")
    quietly("core-file")
    # A plain `add-inferior` shares the core's connection, with which gdb 12 and 13 crash on `set
    # sysroot`. They drop it only on the way to opening another core.
    connection = gdb.selected_inferior().connection
    if connection and connection.type == "core":
        with contextlib.suppress(gdb.error):
            quietly(f"core-file {os.devnull}")
    quietly("file")
    if loaded := LoadedCore.selected():
        loaded.close()


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    confirm = settings.current("confirm")
    quietly("set confirm off")
    try:
        yield
    except gdb.error as error:
        _clear_gdb()
        raise Error(
            f"gdb cannot load this core ({error}); crash-report may still read it"
        ) from None
    finally:
        quietly(f"set confirm {confirm}")


def _unload() -> None:
    with _loading():
        _clear_gdb()


def _with_program(workspace: Workspace, core: Unpacked | None = None) -> LoadedCore:
    """Has gdb read the workspace's program, unless it has already."""
    loaded = LoadedCore.selected()
    if loaded and loaded.workspace is workspace:
        loaded.core = core
        return loaded
    _clear_gdb()
    loaded = LoadedCore(workspace)
    loaded.core = core
    loaded.load_program()
    return loaded


def load_core(
    core: Unpacked, report: Report, workspace: Workspace, ask_servers: bool = False
) -> None:
    """Takes over the core and the workspace."""
    with _loading():
        _with_program(workspace, core).load_core(core, report, ask_servers)


def _check_architecture(report: Report) -> None:
    if PROCESSORS[report.process.arch].gdb_name not in gdb.architecture_names():
        raise Error(f"this gdb cannot read {report.process.arch} cores; use gdb-multiarch")


def _confirm_leaving_process() -> None:
    if not _is_live() or not gdb.parameter("confirm"):
        return
    inferior = gdb.selected_inferior()
    action = "Detach from" if inferior.was_attached else "Kill"
    try:
        answer = input(f"{action} process {inferior.pid} and load the core? (y or n) ")
    except EOFError:
        answer = ""
    if not answer.strip().lower().startswith("y"):
        raise Error("not confirmed; nothing has changed")


def _program_of(report: Report) -> Module | None:
    return next((m for m in report.modules if m.path == report.process.executable), None)


def _same_files(early: Module | None, final: Module | None) -> bool:
    return bool(early and final and (early.path, early.files) == (final.path, final.files))


def _load_program_early(head: int, session: Session, progress: Progress) -> Module | None:
    """From the start of a core. Any error is left for the whole core to give."""
    try:
        report = session.report(f"/proc/self/fd/{head}", all_modules=True, progress=progress)
        _check_architecture(report)
    except Error:
        return None
    program = _program_of(report)
    if (
        not program
        or not program.build_id
        or program.matched_by == "layout"
        or program.files.patched
    ):
        return None
    workspace = Workspace()
    workspace.add_files(report._replace(modules=(program,)))
    with _loading():
        _with_program(workspace)
    return program


def _unpack(
    dump: str, session: Session, progress: Progress, on_failure: contextlib.ExitStack
) -> tuple[Unpacked, Module | None]:
    """Also returns the program, if gdb has read it meanwhile.

    That needs a gdb that has nothing loaded, since a failed command must leave it as it was.
    """
    is_empty = not gdb.objfiles() and not gdb.selected_inferior().connection
    head = _native.unpack_head(dump) if is_empty else None
    if head is None:
        return unpack_core(dump, progress), None
    from gdbext.plugin.unpacking import Unpacking

    on_failure.callback(_unload)
    with open(head, "rb"), Unpacking(dump) as unpacking:
        program = _load_program_early(head, session, progress)
        return unpacking.finish(progress), program


def _warnings_of_other_builds(report: Report) -> Iterator[str]:
    on_stacks = {frame.module for thread in report.threads for frame in thread.frames if frame.file}
    for number, other in LoadedCore.by_inferior.items():
        names = [
            module.name
            for module in report.modules
            if module.name in on_stacks
            and other.builds.get(module.name, module.build_id) != module.build_id
        ]
        if names and other.connection is not None:
            yield (
                f"Inferior {number} has another build of {', '.join(names)}. Inferiors share one "
                "source path, so gdb may show the wrong build's source; use a second gdb for that."
            )


def load_command(args: Namespace, host: Host) -> int:
    last = last_report.recall()
    if not args.dump:
        if not last or not last.dump:
            raise UsageError("name a core, or run crash-report on a core file first")
        args.dump, args.symbols = last.dump, args.symbols + last.symbols
        args.sysroot, args.offline = args.sysroot or last.sysroot, args.offline or last.offline
    args.symbols = symbols_for(args)
    with contextlib.ExitStack() as on_failure:
        with host.progress() as progress, options.open_session(args, (), progress) as session:
            core, early = _unpack(args.dump, session, progress, on_failure)
            on_failure.callback(core.close)
            report = session.report(core.path_for_engine, all_modules=True, progress=progress)
            _check_architecture(report)
            # The stacks may show that the program needs more files, such as split DWARF.
            loaded = LoadedCore.selected() if _same_files(early, _program_of(report)) else None
            workspace = loaded.workspace if loaded else Workspace()
            on_failure.callback(workspace.remove)
            workspace.add_files(with_stand_ins(report, core.path_for_engine, workspace.root))
            report = workspace.add_sources(report, session, progress)
        _confirm_leaving_process()
        on_failure.pop_all()
    served = any("://" in (module.source or "") for module in report.modules)
    load_core(core, report, workspace, ask_servers=served)
    report = report._replace(warnings=(*report.warnings, *_warnings_of_other_builds(report)))
    host.write(_native.report_text(report, host.colour(), only_summary=True))
    for command in ["frame", *args.ex, *["quit"] * args.batch]:
        gdb.execute(as_text(command))
    return Status.DONE
