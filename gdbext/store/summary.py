"""Keeps the output of publishing short for an archive: a base image has hundreds of ELF files."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from gdbext.store.findings import NO_BUILD_ID, NO_DEBUG_INFORMATION, Finding
from gdbext.store.inventory import ElfFile
from gdbext.store.publish import Build

LISTED_MAX = 5
SYSTEM_FILE = re.compile(r"/(usr/(?!local/)|s?bin/|lib\w*/|etc/)")
SUMMARIES = {
    NO_DEBUG_INFORMATION: "builds have no debug information, such as {}; they are stored, so "
    "stacks unwind through them, and their debug packages would add names and lines",
    NO_BUILD_ID: "files have no build ID and were left out, such as {}; for those, give reports "
    "this archive as --sysroot",
}


def of_builds(added: Sequence[Build]) -> Iterator[str]:
    """A line for each build, or one for all the builds of an archive that has many."""
    by_archive: dict[str | None, list[Build]] = {}
    for build in added:
        packed = build.files[0].packed
        by_archive.setdefault(packed.archive if packed else None, []).append(build)
    for archive, builds in by_archive.items():
        if archive and len(builds) > LISTED_MAX:
            yield f"{len(builds):,} builds from {archive}"
        else:
            yield from (f"{build.id}  {build.path}" for build in builds)


def of_findings(findings: Sequence[Finding], files: Sequence[ElfFile]) -> list[Finding]:
    """Joins the findings that are usual for a distribution's files. Their status stays."""
    archives = {file.name: file.packed.archive for file in files if file.packed}
    kept = []
    usual: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        kind = next(filter(finding.message.startswith, SUMMARIES), None)
        if kind and finding.path in archives:
            usual.setdefault((archives[finding.path], kind), []).append(finding)
        else:
            kept.append(finding)
    for (archive, kind), alike in usual.items():
        if len(alike) <= LISTED_MAX:
            kept += alike
            continue
        # The user's own program, as in /app/shop, is the one to hear about.
        names = [finding.path[len(archive.rstrip("/")) :] for finding in alike]
        example = min(names, key=lambda name: (bool(SYSTEM_FILE.match(name)), name))
        kept.append(Finding(archive, f"{len(alike):,} {SUMMARIES[kind].format(example)}"))
    return kept
