"""Keeps the output of publishing short for an archive: a base image has hundreds of ELF files."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from gdbext.render.terminal import plural
from gdbext.store.findings import NO_BUILD_ID, NO_DEBUG_INFORMATION, Finding
from gdbext.store.inventory import ElfFile
from gdbext.store.publish import Build

LISTED_MAX = 5
# After the name of an inner archive, or of one of several images.
SYSTEM_FILE = re.compile(r"(.*(\]|\.tar[.\w]*|\.tgz))?/(usr/(?!local/)|s?bin/|lib\w*/|etc/)")
SUMMARIES = {
    NO_DEBUG_INFORMATION: "no debug information in {files}, such as {example}. Such files are "
    "stored for unwinding. For names and lines, also publish their debug packages.",
    NO_BUILD_ID: "no build ID in {files}, such as {example}. Such files are not stored. To use "
    "them in a report, pass this archive as --sysroot.",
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
        # Only the user's own files, such as /app/shop, can be built again as a finding advises.
        by_name = {finding.path[len(archive.rstrip("/")) :]: finding for finding in alike}
        own = sorted(name for name in by_name if not SYSTEM_FILE.match(name))
        if len(own) <= LISTED_MAX:
            kept += map(by_name.pop, own)
            own = []
        if by_name:
            count, example = plural(len(by_name), "file"), min(own or by_name)
            kept.append(Finding(archive, SUMMARIES[kind].format(files=count, example=example)))
    return kept
