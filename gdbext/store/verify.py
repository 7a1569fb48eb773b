"""The release gate: every ELF file is stripped, and its debug information can be had."""

from __future__ import annotations

import os
from typing import Callable, Sequence

from gdbext.errors import Status, UsageError
from gdbext.store import inventory
from gdbext.store.audit import Auditor
from gdbext.store.base import Store
from gdbext.store.findings import NO_BUILD_ID, Finding, for_each
from gdbext.store.folder import FolderStore
from gdbext.store.inventory import ElfFile

IS_DEBUG_FILE = "is a separate debug file; leave it out of the release"


def auditor_for(stores: Sequence[Store]) -> Auditor:
    """As for `gdbext report`, a folder that is no store may hold unstripped files by any name."""
    folders = [store.folder for store in stores if isinstance(store, FolderStore)]
    for folder in folders:
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a folder; name the store that was published to")
    plain = [folder for folder in folders if not os.path.isdir(os.path.join(folder, "buildid"))]
    return Auditor(stores, inventory.find(plain))


def own_fault(file: ElfFile) -> str | None:
    """What is wrong with shipping the file, whatever the stores hold."""
    if file.defect:
        return file.defect
    if file.content in (inventory.DEBUG, inventory.SPLIT):
        return IS_DEBUG_FILE
    if file.content == inventory.OBJECT:
        return (
            None
            if file.is_stripped
            else "is an object file with debug information; run `strip -g` on it"
        )
    if not file.build_id:
        return NO_BUILD_ID
    return None if file.is_stripped else "is not stripped; run `gdbext symbols strip`"


def verify(
    files: Sequence[ElfFile], auditor: Auditor, tick: Callable[[int, int], None]
) -> list[Finding]:
    findings = []
    builds: dict[object, list[ElfFile]] = {}
    for file in files:
        fault = own_fault(file)
        if fault:
            findings.append(Finding(file.name, fault))
        if file.has_code and file.build_id:
            builds.setdefault((file.build_id, file.text), []).append(file)

    def audit(copies: list[ElfFile]) -> list[Finding]:
        fault = auditor.fault(copies[0])
        return [Finding(file.name, fault) for file in copies if fault]

    missing = for_each(list(builds.values()), audit, lambda copies: copies[0].name, tick)
    status = Status.ERROR if missing else Status.DONE
    advice = "is stored without its code, so reports may lose callers; publish this file too"
    findings += [
        Finding("", f"{file.name}: {advice}", Status.DONE) for file in auditor.without_code
    ]
    return [*findings, *missing, *(Finding("", text, status) for text in auditor.failures.values())]
