"""From what the user typed to a store."""

from __future__ import annotations

import os
import re
from typing import Callable
from urllib.parse import unquote

from gdbext.errors import UsageError
from gdbext.paths import expanded
from gdbext.store.base import Store
from gdbext.store.folder import FolderStore


def folder_of(location: str) -> str | None:
    """The folder that a path or a file:// URL names; None for an HTTP URL."""
    scheme = re.match(r"([a-z][a-z0-9+.-]*)://", location, re.IGNORECASE)
    if not location:
        raise UsageError("the store's name is empty; give a folder or an http(s):// URL")
    if not scheme:
        return expanded(location)
    if scheme[1].lower() in ("http", "https"):
        return None
    local = re.fullmatch(r"file://(?:localhost)?(/.*)", location, re.IGNORECASE)
    if not local:
        raise UsageError(
            f"this {scheme[0]} URL is not a store; give a folder, file:///FOLDER or http(s)://HOST"
        )
    return unquote(local[1], errors="surrogateescape")


def open_for_writing(location: str) -> Store:
    folder = folder_of(location)
    if folder is not None:
        return FolderStore(folder)
    from gdbext.store.remote import RemoteStore

    return RemoteStore(location, token=os.environ.get("GDBEXT_TOKEN", "").strip())


def open_for_reading(location: str, token_for: Callable[[str], str | None]) -> Store:
    folder = folder_of(location)
    if folder is not None:
        return FolderStore(folder)
    from gdbext.store.remote import RemoteStore

    return RemoteStore(location, token_for=token_for)
