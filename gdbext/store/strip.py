"""Strips files whose debug information has been read back from the store.

A file is never rewritten: a stripped copy takes its names, one rename at a time. The copy is named
after the original's inode and gives up that name last, so a second run finds it and goes on.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
from typing import Callable, Sequence

from gdbext import _native
from gdbext.errors import Error, Status
from gdbext.files import flush, remove_if_there
from gdbext.store import inventory, sections
from gdbext.store.audit import Auditor
from gdbext.store.base import Store, StoreFailure, key
from gdbext.store.findings import Finding, for_each
from gdbext.store.inventory import ElfFile
from gdbext.store.verify import IS_DEBUG_FILE

SCRATCH_PREFIX = ".gdbext-strip-"


def require_eu_strip() -> None:
    if not shutil.which("eu-strip"):
        raise Error("eu-strip is not on PATH; install the package elfutils")


def is_scratch(file: ElfFile) -> bool:
    return os.path.basename(file.path).startswith(SCRATCH_PREFIX)


def is_in_a_store(file: ElfFile) -> bool:
    return os.path.dirname(os.path.realpath(file.path)).endswith(f"/buildid/{file.build_id}")


def is_stripped_form(copy: ElfFile, original: ElfFile) -> bool:
    same = (copy.content, copy.build_id, copy.text)
    return copy.is_stripped and same == (original.content, original.build_id, original.text)


def could_not_strip(cause: str) -> Error:
    return Error(f"is published but could not be stripped ({cause}); strip it another way")


def write_stripped(original: ElfFile, copy: str, spare: str, lock: int) -> None:
    how = f"--keep-section=!({sections.REMOVED})"
    if original.content == inventory.MODULE:
        how = "--strip-debug"

    def eu_strip(source: str) -> ElfFile:
        # The child shares the lock, so that it cannot outlive a kill and meet the second run.
        command = ["eu-strip", how, "-o", spare, "--", source]
        done = subprocess.run(command, capture_output=True, pass_fds=[lock], check=False)
        if done.returncode:
            raise could_not_strip(done.stderr.decode(errors="replace").strip())
        os.replace(spare, copy)
        os.chmod(copy, 0o600)  # only root may change a read-only file, or its attributes
        try:
            _native.restore_loaded_bytes(original.path, copy)
        except Error as error:
            raise could_not_strip(str(error)) from None
        return inventory.inspect(copy)

    result = eu_strip(original.path)
    if result.has_symtab and not result.is_stripped:
        _native.clear_symtab_links(copy)
        result = eu_strip(copy)
    if not is_stripped_form(result, original):
        raise could_not_strip("eu-strip left symbols in it, or moved its code")
    before, now = os.fstat(lock), os.stat(copy)
    if (before.st_uid, before.st_gid) != (now.st_uid, now.st_gid):
        os.chown(copy, before.st_uid, before.st_gid)
    # After the owner, whose change clears setuid bits and file capabilities.
    shutil.copystat(original.path, copy)
    flush(copy)


def replace_with_stripped(names: list[ElfFile]) -> None:
    """`names` are the hard links of one file."""
    *others, last = paths = sorted({os.path.realpath(file.path) for file in names})
    copy = os.path.join(os.path.dirname(last), f"{SCRATCH_PREFIX}{names[0].inode[1]}")
    spare = copy + ".spare"
    with open(last, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        original = inventory.inspect(last)
        if all(is_stripped_form(inventory.inspect(path), names[0]) for path in paths):
            return  # Another run held the lock.
        if original[1:] != names[0]._replace(is_link=False)[1:]:
            raise Error(
                "changed while it was being published; run again when the build has finished"
            )
        remove_if_there(spare)
        try:
            # A copy that has a second name was finished.
            if not (os.path.exists(copy) and os.stat(copy).st_nlink > 1):
                write_stripped(original, copy, spare, lock.fileno())
            for path in others:
                os.link(copy, spare)
                os.replace(spare, path)
            os.replace(copy, last)
        finally:
            remove_if_there(spare)
            if os.path.exists(copy) and os.stat(copy).st_nlink == 1:
                os.unlink(copy)


class Stripper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._auditor = Auditor([store])
        self.stripped: list[str] = []

    def run(
        self, files: Sequence[ElfFile], published: list[Finding], tick: Callable[[int, int], None]
    ) -> list[Finding]:
        """`published` is what publishing found; a build that it faults is left as it is."""
        faulted = {finding.path for finding in published if finding.status != Status.DONE}
        faulted_builds = {file.build_id for file in files if file.path in faulted}
        findings = []
        links: dict[tuple[int, int], list[ElfFile]] = {}
        for file in files:
            if is_in_a_store(file):
                continue
            if file.content in (inventory.DEBUG, inventory.SPLIT):
                findings.append(Finding(file.path, IS_DEBUG_FILE, Status.DONE))
            elif file.has_code and not file.is_stripped and file.build_id not in faulted_builds:
                links.setdefault(file.inode, []).append(file)
        groups = list(links.values())
        return findings + for_each(groups, self._strip, lambda names: names[0].path, tick)

    def _not_stored(self, file: ElfFile) -> set[str]:
        """The sections that stripping would lose."""
        lacking = sections.removable(file.path)
        for slot in ("debuginfo", "executable"):
            if lacking:
                with self._store.fetch(key(file.build_id or "", slot)) as stored:
                    lacking = sections.lacking_in(stored, lacking) if stored else lacking
        return set(lacking)

    def _strip(self, names: list[ElfFile]) -> list[Finding]:
        fault = self._auditor.fault(names[0])
        for failure in self._auditor.failures.values():
            raise StoreFailure(failure)
        if fault:
            raise Error(f"was not stripped, because {fault}")
        if names[0].has_trailer:
            message = "has data appended, which stripping would lose; strip it before appending"
            return [Finding(names[0].path, message)]
        if lacking := self._not_stored(names[0]):
            message = (
                f"was not stripped, because {self._store.name} holds another form of this build, "
                f"without its {', '.join(sorted(lacking))}; publish a file that has everything"
            )
            return [Finding(names[0].path, message)]
        replace_with_stripped(names)
        self.stripped += [file.path for file in names]
        return []
