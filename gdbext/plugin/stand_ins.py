"""Gives gdb what a slim core carries of system libraries that this machine lacks."""

from __future__ import annotations

import os

from gdbext import _native
from gdbext.model import Report


def with_stand_ins(report: Report, core: str, folder: str) -> Report:
    """Write them below `folder`, and return a report that names them as the modules' files."""
    modules = list(report.modules)
    if not any(module.source and not module.files.executable for module in modules if module.path):
        return report
    for number, image in enumerate(_native.stand_ins(core)):
        module = modules[number]
        if image and not module.files.executable:
            path = os.path.join(folder, f".stand-in-{number}")
            with open(path, "wb") as file:
                file.write(image)
            modules[number] = module._replace(files=module.files._replace(executable=path))
    return report._replace(modules=tuple(modules))
