"""Gives gdb what a slim core carries of system libraries that this machine lacks."""

from __future__ import annotations

import os

from gdbext import _native
from gdbext.model import Report


def with_stand_ins(report: Report, core: str, folder: str) -> Report:
    """Write them below `folder`, and return a report that names them as the modules' files."""
    modules = list(report.modules)
    # Reading the core once more is worth it only for a module without a file or without a path.
    if all(m.name == "[vdso]" or (m.path and m.files.executable) for m in modules):
        return report
    for number, (image, found_path) in enumerate(_native.stand_ins(core)):
        files = modules[number].files
        if image and not files.executable:
            path = os.path.join(folder, f".stand-in-{number}")
            with open(path, "wb") as file:
                file.write(image)
            files = files._replace(executable=path)
        loader_path = modules[number].loader_path or found_path
        modules[number] = modules[number]._replace(files=files, loader_path=loader_path)
    return report._replace(modules=tuple(modules))
