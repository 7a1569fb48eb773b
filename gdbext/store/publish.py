"""Puts builds into a store, with everything that their debug information refers to."""

from __future__ import annotations

import functools
import os
import tempfile
import threading
from typing import Callable, NamedTuple, Sequence

from gdbext import _native
from gdbext.errors import Error, MachineError, Status
from gdbext.render.terminal import plural
from gdbext.store import decay, inventory, labels, pieces, releases, transfer
from gdbext.store.base import Store, StoreFailure, key
from gdbext.store.companions import Companions
from gdbext.store.findings import NO_BUILD_ID, NO_DEBUG_INFORMATION, Finding, for_each
from gdbext.store.folder import INCOMING, SET_ASIDE, FolderStore
from gdbext.store.inventory import ElfFile, Unit
from gdbext.store.sources import SourceRules, detours, is_under, own_sources, plain

RACES_OUTLASTED = 4
CUTTERS = 4


class Options(NamedTuple):
    labels: Sequence[str] = ()
    look_in: Sequence[str] = ()
    sources: SourceRules | None = None
    # Read back what is stored, because the original is about to go.
    compare: bool = False
    repair: bool = False  # also read back the split units
    release: releases.Release | None = None
    with_pieces: bool = True


class Build(NamedTuple):
    """The files that share a build ID, fullest first."""

    id: str
    files: list[ElfFile]

    @property
    def path(self) -> str:
        return self.files[0].name


def outside_of(store: Store, files: list[ElfFile]) -> list[ElfFile]:
    """Leave out the store's own files: it may lie inside the tree."""
    if not isinstance(store, FolderStore):
        return files
    top = os.path.realpath(store.folder)
    own = [os.path.join(top, name) for name in ("buildid", INCOMING, SET_ASIDE)]

    @functools.lru_cache(None)
    def is_own(folder: str) -> bool:
        return any(is_under(os.path.realpath(folder), part) for part in own)

    return [file for file in files if not is_own(os.path.dirname(file.path))]


def group(files: Sequence[ElfFile]) -> tuple[list[Build], list[Finding]]:
    """Sort files into builds, and name those that cannot be part of one."""
    builds: dict[str, Build] = {}
    findings = []
    seen = set()
    for file in sorted(files, key=lambda file: (-file.richness, file.is_link)):
        if file.defect:
            unreadable = file.content == inventory.UNREADABLE
            findings.append(
                Finding(file.name, file.defect, Status.ERROR if unreadable else Status.INCOMPLETE)
            )
        elif file.content in (inventory.OBJECT, inventory.SPLIT):
            continue
        elif file.build_id:
            builds.setdefault(file.build_id, Build(file.build_id, [])).files.append(file)
        elif not (file.is_link and file.inode in seen):
            also = "" if file.has_dwarf else f". It also {NO_DEBUG_INFORMATION}"
            findings.append(Finding(file.name, NO_BUILD_ID + also))
        seen.add(file.inode)
    return list(builds.values()), findings


def same_id_other_code(other: str) -> Error:
    return Error(
        f"has the build ID of {other}, but different code; link it with -Wl,--build-id=sha1"
    )


class Publisher:
    def __init__(self, store: Store, files: Sequence[ElfFile], options: Options) -> None:
        self.store = store
        self.options = options
        self.builds, self._findings = group(files)
        self.added: dict[str, Build] = {}
        self._companions = Companions(files, options.look_in)
        self._dwz_lock = threading.Lock()
        self._dwz_stored: set[str | None] = set()
        self._noted = decay.noted_as_damaged()
        self._written: set[str] = set()
        # Making pieces takes a core, and memory for all of a file's DWARF.
        self._cutters = threading.Semaphore(min(os.cpu_count() or 1, CUTTERS))

    def run(self, tick: Callable[[int, int], None]) -> list[Finding]:
        # A dwz file goes in with the programs that use it, and lives as long as they do.
        shared = {file.dwz_id for build in self.builds for file in build.files}
        self.builds = [build for build in self.builds if build.id not in shared]
        try:
            return self._findings + for_each(self.builds, self._publish, lambda b: b.path, tick)
        finally:
            self.store.settle()

    def _publish(self, build: Build) -> list[Finding]:
        best = build.files[0]
        for file in build.files:
            if file.text != best.text:
                raise same_id_other_code(file.name)
        # The label goes first and the companions last, which is what lets a prune that runs at
        # the same time see that they are in use.
        entries = set(filter(None, (file.entry for file in build.files)))
        copied = [transfer.copy_labels(entry, self.store, build.id) for entry in entries]
        for label in self.options.labels or ([] if any(copied) else [labels.UNLABELLED]):
            labels.mark(self.store, build.id, label, os.path.basename(best.name))
        # Before the symbols, whose arrival makes a collector analyse the build's crashes again.
        tied = [release for entry in entries for release in transfer.releases_in(entry)]
        tied += filter(None, [self.options.release])
        if tied:
            with self.store.exclusively():
                releases.add(self.store, build.id, tied)
        for entry in entries:
            if transfer.copy_sources(entry, self.store, build.id):
                self.added[build.id] = build

        debug = best if best.has_dwarf else None
        if not debug and not self._holds(build.id):
            debug = self._companions.debug_file(best)
        code = next((file for file in build.files if file.has_code), None)
        if debug:
            slots = ["debuginfo", "executable"] if code is debug else ["debuginfo"]
            self._put(build, debug, slots)
        if code and code is not debug:
            self._put(build, code, ["executable"])
        if debug:
            return self._add_companions(build, debug) + self._add_pieces(build, debug)
        if self._holds(build.id):
            return self._complete_stored(build) + self._add_pieces(build, None)
        return [Finding(build.path, NO_DEBUG_INFORMATION)]

    def _add_pieces(self, build: Build, debug: ElfFile | None) -> list[Finding]:
        """`debug` is None if only the store has it."""
        file_id = (debug and debug.build_id) or build.id
        if debug and debug.size < pieces.LEAST_SIZE:
            return []
        # Pieces must never outlive the file that they were made from.
        if not self.options.with_pieces and not (
            file_id in self._written and pieces.exist(self.store, file_id)
        ):
            return []
        at_hand = [*build.files, *filter(None, [debug])]
        check = self.options.repair or file_id in self._noted
        try:
            with self._cutters:
                if pieces.add(self.store, file_id, at_hand, file_id in self._written, check):
                    self.added[build.id] = build
        except (MachineError, StoreFailure):
            raise
        except Error as error:
            message = f"has no pieces, so reports will read all of its debug file: {error}"
            return [Finding(build.path, message, Status.DONE)]
        if file_id in self._noted:
            decay.note_repaired(file_id)
        return []

    def _holds(self, build_id: str) -> bool:
        """Whether the store has the debug information of a build, a dwz file or a split unit."""
        there = self.store.peek(key(build_id, "debuginfo"))
        return there is not None and there.build_id == build_id and there.holds_debug_information

    def _put(self, build: Build, file: ElfFile, slots: list[str]) -> None:
        keys = [key(file.build_id or build.id, slot) for slot in slots]

        def replaces(there: ElfFile) -> bool:
            if (
                there.defect
                or there.content == inventory.NOT_ELF
                or there.build_id != file.build_id
            ):
                return True
            if there.text != file.text:
                raise same_id_other_code(f"another file in {self.store.name}")
            return file.richness > there.richness

        kept = []

        def replaces_or_keeps(there: ElfFile) -> bool:
            kept.append(not replaces(there))
            return not kept[-1]

        written = self.store.put(keys, file.path, replaces_or_keeps)
        if any(kept) and (
            self.options.compare or file.build_id in self._noted or self.store.was_altered(keys[0])
        ):
            written |= self._repair(keys, file)
        if not written:
            return
        self.added[build.id] = build
        self._written.add(file.build_id or "")
        if self.store.puts_atomically:
            return
        # A server that ignores conditions lets a job with a poorer copy write just after this one.
        for _ in range(RACES_OUTLASTED):
            if all(there and not replaces(there) for there in map(self.store.peek, keys)):
                return
            self.store.put(keys, file.path, replaces)
        raise Error(f"is not in {self.store.name} after being sent; check the store")

    def _repair(self, keys: list[str], file: ElfFile) -> bool:
        """Replaces the stored files that only their whole content shows to be worse."""
        sizes = {}
        for place in keys:
            with self.store.fetch(place) as path:
                if path and decay.is_better(file, stored := inventory.inspect(path).readable()):
                    sizes[place] = stored.size
        # Unless another job has stored something else meanwhile.
        if not self.store.put(list(sizes), file.path, lambda there: there.size in sizes.values()):
            return False
        decay.note_repaired(file.build_id or "")
        return True

    def _complete_stored(self, build: Build) -> list[Finding]:
        """A stripped program may come with the .dwp that its first publication lacked."""
        package = self._companions.package(build.files)
        ids = self.store.recorded_units(build.id) if package else None
        units = [Unit(None, None, None, int(dwo_id, 16), []) for dwo_id in ids or ()]
        return self._add_split_units(build, build.files[0], ids or [], lambda: units)

    def _add_companions(self, build: Build, debug: ElfFile) -> list[Finding]:
        findings = []
        dwz = self._companions.dwz_file(debug)
        if dwz:
            findings += self._add_dwz(build, dwz)
        elif debug.dwz_id and not self._holds(debug.dwz_id):
            message = f"its dwz file {debug.dwz_path} was not found; name its folder with --look-in"
            findings.append(Finding(build.path, message))

        @functools.lru_cache(None)
        def units() -> list[Unit]:
            return inventory.units_of(debug, dwz, sources=self.options.sources is not None)

        if debug.may_be_split:
            ids = self.store.recorded_units(build.id)
            if ids is None:
                ids = inventory.split_ids(units())
                self.store.write_record(key(build.id, "units.json"), dwo_ids=ids)
            findings += self._add_split_units(build, debug, ids, units)
        if self.options.sources and debug.text != (0, 0):
            findings += self._add_sources(build, self.options.sources, units)
        return findings

    def _add_dwz(self, build: Build, dwz: ElfFile) -> list[Finding]:
        with self._dwz_lock:
            if dwz.build_id in self._dwz_stored:
                return []
            self._put(build, dwz, ["debuginfo"])
            self._dwz_stored.add(dwz.build_id)
        return self._add_pieces(build, dwz)

    def _is_unit_in_doubt(self, dwo_id: str) -> bool:
        return self.options.repair or self.store.was_altered(key(dwo_id, "debuginfo"))

    def _add_split_units(
        self, build: Build, file: ElfFile, ids: list[str], units: Callable[[], list[Unit]]
    ) -> list[Finding]:
        package = self._companions.package(build.files) if ids else None
        lacking = {dwo_id for dwo_id in ids if not self._holds(dwo_id)}
        by_file: dict[str | None, list[Unit]] = {}
        wanted = lacking.union(filter(self._is_unit_in_doubt, ids))
        for unit in units() if wanted else ():
            dwo_id = inventory.dwo_key(unit.dwo_id)
            path = self._companions.split_file(file, unit, package) if dwo_id in wanted else None
            if path or dwo_id in lacking:
                by_file.setdefault(path, []).append(unit)
        for path, held in by_file.items():
            if path:
                self._export(build, path, held)
        if (
            package
            and self.store.modified(key(build.id, "dwp")) is None
            # One left over from an earlier build would stand in the right one's way.
            and set(ids) <= self._companions.ids_in(package.path)
        ):
            self._put(build, package, ["dwp"])
        if None not in by_file:
            return []
        lost = by_file[None]
        message = (
            f"the split DWARF of {plural(len(lost), 'unit')} was not found, such as "
            f"{lost[0].dwo_name or inventory.dwo_key(lost[0].dwo_id)}; "
            "name the folder of its .dwo or .dwp files with --look-in"
        )
        return [Finding(build.path, message)]

    def _export(self, build: Build, path: str, units: list[Unit]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            _native.export_split_units(path, [unit.dwo_id for unit in units], folder)
            for name in os.listdir(folder):
                unit = inventory.inspect(os.path.join(folder, name)).readable()
                self._put(build, unit, ["debuginfo"])

    def _add_sources(
        self, build: Build, rules: SourceRules, units: Callable[[], list[Unit]]
    ) -> list[Finding]:
        record = key(build.id, "sources.json")
        choice = {"roots": rules.roots, "prefix_maps": list(map(list, rules.prefix_maps))}
        if self.store.read_record(record).get("chosen_by") == choice:
            return []
        sources = own_sources(build.path, units(), rules)
        if not sources:
            advice = "name their folder with --source-root, or a moved one with --prefix-map"
            message = f"none of its own source files were found; {advice}"
            return [Finding(build.path, message, Status.DONE)]
        for name, path in sources.items():
            place = key(build.id, "source" + plain(name))
            if self.store.modified(place) is None:
                with open(path, "rb") as source:
                    self.store.write(place, source.read())
                self.added[build.id] = build
        for folder in detours(sources):
            self.store.write(key(build.id, f"source{folder.rstrip('/')}/.keep"), b"")
        self.store.settle()  # or the record could outlast the files
        self.store.write_record(record, chosen_by=choice)
        return []
