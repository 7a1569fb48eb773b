"""Labels: one small file for each build and label, dated when the build was last published.

No job rewrites what another label's job wrote, so a store without locks loses no label.
"""

from __future__ import annotations

import os
import time
from urllib.parse import quote, unquote

from gdbext.errors import UsageError
from gdbext.store.base import Store, key
from gdbext.store.folder import FolderStore

UNLABELLED = "unlabelled"
MAX_LENGTH = 200
# Ages are whole hours at the finest, so a younger date is not worth a write.
FRESH_S = 600


def file_name(label: str) -> str:
    return quote(os.fsencode(label), safe="") + ".json"


def key_of(build_id: str, label: str) -> str:
    return key(build_id, f"labels/{file_name(label)}")


def checked(label: str) -> str:
    if not label or not label.isprintable() or len(file_name(label)) > MAX_LENGTH + len(".json"):
        raise UsageError(f"a label is 1 to {MAX_LENGTH} printable characters, such as nightly")
    return label


def mark(store: Store, build_id: str, label: str, name: str) -> None:
    place = key_of(build_id, label)
    if time.time() - (store.modified(place) or 0) > FRESH_S:
        store.write_record(place, name=name)


def dates_in(entry: str) -> dict[str, float]:
    """The labels of the build in the folder `entry`, each with its date."""
    try:
        with os.scandir(os.path.join(entry, "labels")) as files:
            return {
                unquote(file.name[: -len(".json")]): file.stat().st_mtime
                for file in files
                if file.name.endswith(".json")
            }
    except FileNotFoundError:
        return {}


def file_names(store: FolderStore, build_id: str) -> set[str]:
    """What the build's file was called when it was published."""
    labels = dates_in(store.path(key(build_id, "")))
    records = (store.read_record(key_of(build_id, each)) for each in labels)
    return {record["name"] for record in records if isinstance(record.get("name"), str)}
