"""What a build takes along, besides its ELF files, when one store is published to another."""

from __future__ import annotations

import os
import stat
from typing import NoReturn

from gdbext.paths import exists
from gdbext.store import labels
from gdbext.store.base import Store, key
from gdbext.store.folder import FolderStore


def copy_labels(entry: str, store: Store, build_id: str) -> bool:
    """Returns whether there were any. A folder keeps their dates, so builds age alike in both."""
    origin = FolderStore(os.path.dirname(os.path.dirname(entry)))
    dates = labels.dates_in(entry)
    for label, date in dates.items():
        place = key(build_id, f"labels/{labels.file_name(label)}")
        if (store.modified(place) or 0) < int(date):
            store.write_record(place, name=origin.read_record(place).get("name", ""))
            if isinstance(store, FolderStore):
                os.utime(store.path(place), (date, date))
    return bool(dates)


def _raise(error: OSError) -> NoReturn:
    raise error


def copy_sources(entry: str, store: Store, build_id: str) -> bool:
    """Returns whether any was missing. Links are left out: they could lead to any file."""

    def copy(path: str) -> bool:
        place = key(build_id, os.path.relpath(path, entry))
        if store.modified(place) is not None or not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            store.write(place, file.read())
        return True

    top, record = os.path.join(entry, "source"), os.path.join(entry, "sources.json")
    if not exists(top) or os.path.islink(top):
        return False
    copied = [
        copy(os.path.join(folder, name))
        for folder, _, names in os.walk(top, onerror=_raise)
        for name in names
    ]
    if exists(record):
        store.settle()  # or the record could outlast the files
        copy(record)
    return any(copied)
