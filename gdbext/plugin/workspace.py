"""A private folder of links to a core's matched files, under the names that gdb will look for.

With it as the sysroot, gdb can find no file of another build.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import re
import shutil
import tempfile

import gdbext
from gdbext import _native
from gdbext._native import caches
from gdbext.model import Module, Report
from gdbext.plugin.patched_files import with_patched_files
from gdbext.session import Progress, Session

SOURCES_FETCHED = 16
ET_DYN = b"\3\0"
# The program's own folder lies this deep, for libraries that it loaded as ../../lib/x.so.
PROGRAM_FOLDER = "/.gdbext/" + "d/" * 8
UNPACKED_ARCHIVE = re.compile(r"/gdbext[/-]archives[^/]*/[^/]+$")


def _remove_abandoned(parent: str) -> None:
    """A gdb that was killed leaves its folder, but not its lock on it."""
    for name in os.listdir(parent):
        with contextlib.suppress(OSError), open(os.path.join(parent, name, ".lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(os.path.join(parent, name))


def _new_folder() -> str:
    parent = os.path.join(caches()[0], "loaded")
    try:
        os.makedirs(parent, 0o700, exist_ok=True)
        _remove_abandoned(parent)
        return tempfile.mkdtemp(dir=parent)
    except OSError:
        return tempfile.mkdtemp(prefix="gdbext-")


def _plain_name(module: Module) -> str:
    """One that may go into a gdb command."""
    return re.sub(r"[^\w.+-]", "_", module.name, flags=re.ASCII)


def _is_position_independent(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(18)[16:] == ET_DYN


class Workspace:
    def __init__(self) -> None:
        self.root = os.path.abspath(_new_folder())
        lock = os.open(f"{self.root}/.locking", os.O_WRONLY | os.O_CREAT, 0o600)
        self._held = {self.root: lock}
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.rename(f"{self.root}/.locking", f"{self.root}/.lock")
        atexit.register(self.remove)
        self.program_folder = self.root + PROGRAM_FOLDER
        self.debug_folder = self.root + "/.gdbext/debug"
        self.source_folders = [self.root + "/.gdbext/source"]
        self.executable: str | None = None
        self.unplaced: list[tuple[str, str]] = []  # files that gdb must be told the address of
        self._folders: set[str] = set()
        os.makedirs(self.program_folder)
        os.makedirs(self.debug_folder)

    def remove(self) -> None:
        atexit.unregister(self.remove)
        while self._held:
            os.close(self._held.popitem()[1])
        shutil.rmtree(self.root, ignore_errors=True)

    def _hold(self, folder: str) -> None:
        """Keeps an archive's files in the cache while gdb has them; see csrc/archive/cache.h."""
        if folder not in self._held and UNPACKED_ARCHIVE.search(folder):
            self._held[folder] = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._held[folder], fcntl.LOCK_SH)

    def _link(self, folder: str, name: str, target: str | None) -> str | None:
        """`name` comes from the dump or its symbols, and may not lead out of the folder."""
        if not target:
            return None
        place = folder
        with contextlib.suppress(OSError):
            # Step by step, since gdb will follow the name as it is, through any "..".
            for part in name.split("/"):
                if place not in self._folders:
                    os.makedirs(place, exist_ok=True)
                    self._folders.add(place)
                place = os.path.normpath(f"{place}/{part}")
                if not f"{place}/".startswith(self.root + "/"):
                    return None
            os.symlink(os.path.abspath(target), place)
            self._hold(os.path.dirname(target))
        return place

    def _link_by_id(self, path: str | None) -> None:
        build_id = path and gdbext.build_id(path)
        if build_id:
            self._link(self.debug_folder, f".build-id/{build_id[:2]}/{build_id[2:]}.debug", path)

    def _add_module(self, module: Module, is_program: bool) -> None:
        files = module.files
        names = [name for name in (module.path, module.loader_path) if name]
        if is_program:
            names.append(PROGRAM_FOLDER + "bin/" + _plain_name(module))
        for name in names:
            folder = self.root if name.startswith("/") else self.program_folder
            link = self._link(folder, name, files.executable)
            if is_program:
                self.executable = link
            if files.debug and not module.build_id:  # for a debuglink
                beside = f"{os.path.dirname(name)}/.debug/{os.path.basename(files.debug)}"
                self._link(folder, beside, files.debug)
        if files.debug != files.executable:
            self._link_by_id(files.debug)
        self._link_by_id(files.shared_debug)
        for unit in files.split_debug:
            is_package = unit.path.endswith("dwp")
            for name in (
                [f"{os.path.basename(name)}.dwp" for name in names] if is_package else [unit.name]
            ):
                self._link(self.debug_folder, name, unit.path)

    def add_files(self, report: Report) -> None:
        modules = list(with_patched_files(report.modules, self.root))
        for module in modules:
            self._add_module(module, module.path == report.process.executable)
        # In a core without ELF headers, as qemu's own, gdb finds neither a PIE nor its libraries.
        program = next((m for m in modules if m.path == report.process.executable), None)
        file = program and program.matched_by == "layout" and program.files.executable
        if file and _is_position_independent(file):
            for index, module in enumerate(modules):
                name = f"{PROGRAM_FOLDER}{index}/{_plain_name(module)}"
                if link := self._link(self.root, name, module.files.executable):
                    self.unplaced.append((link, module.start))

    def add_sources(self, report: Report, session: Session, progress: Progress) -> Report:
        """Returns the report, with a warning for each download that failed."""
        for store in map(os.path.abspath, session.symbols):
            folders = (f"{store}/buildid/{module.build_id}/source" for module in report.modules)
            self.source_folders += filter(os.path.isdir, folders)
        found, failures = _native.find_sources(session.native, report, SOURCES_FETCHED, progress)
        for file, source in found:
            self._link(self.source_folders[0], file, source)
        warnings = report.warnings + failures
        return report._replace(complete=False, warnings=warnings) if failures else report
