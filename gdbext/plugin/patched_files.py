"""Lets gdb use a published file for a module that patchelf has changed since.

gdb compares a file's program headers and dynamic section with the core's. If they differ, it loads
the symbols at wrong addresses and finds no libraries. If the file has none, it goes by the core.
"""

from __future__ import annotations

import mmap
import os
import shutil
import struct
from typing import Iterable, Iterator

from gdbext.model import Module

SHT_DYNAMIC = 6
SHT_PROGBITS = 1


def _hide_layout(image: mmap.mmap) -> None:
    is_64_bit = image[4] == 2
    (sections,) = struct.unpack_from("<Q" if is_64_bit else "<I", image, 40 if is_64_bit else 32)
    counts = 56 if is_64_bit else 44
    _, entry_size, count = struct.unpack_from("<HHH", image, counts)
    struct.pack_into("<H", image, counts, 0)
    for entry in range(sections, sections + entry_size * count, entry_size):
        name, kind = struct.unpack_from("<II", image, entry)
        if kind == SHT_DYNAMIC:  # ".dynamic" becomes "dynamic"
            struct.pack_into("<II", image, entry, name + 1, SHT_PROGBITS)


def with_patched_files(modules: Iterable[Module], folder: str) -> Iterator[Module]:
    """Write the copies below `folder`, and yield the modules with those as their files."""
    for number, module in enumerate(modules):
        if not module.files.patched or not module.files.executable:
            yield module
            continue
        copy = os.path.join(folder, f".patched-{number}")
        shutil.copyfile(module.files.executable, copy)
        with open(copy, "r+b") as file, mmap.mmap(file.fileno(), 0) as image:
            _hide_layout(image)
        yield module._replace(files=module.files._replace(executable=copy))
