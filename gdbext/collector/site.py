"""One collector's state: its folder, its database and its symbol store."""

from __future__ import annotations

import functools
import os

from gdbext.collector.database import Database, Transaction
from gdbext.collector.settings import Settings
from gdbext.errors import Error
from gdbext.store.folder import FolderStore

_decode = functools.lru_cache(maxsize=1)(Settings.decode)


class Site:
    def __init__(self, folder: str, database_url: str | None) -> None:
        self.folder = os.path.abspath(folder)
        self.scratch, self.cache = self.path("tmp"), self.path("cache")
        self.store = FolderStore(self.path("symbols"))
        try:
            for each in (self.folder, self.scratch, self.cache, self.store.folder):
                os.makedirs(each, 0o700, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot create {each}: {error.strerror}; correct --data") from None
        self.database = Database(self.folder, database_url)
        self.database.migrate()

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)


def shared(db: Transaction, name: str) -> str:
    return str(db.value("SELECT value FROM shared WHERE name = ?", name))


def share(db: Transaction, name: str, value: str) -> None:
    db.run("UPDATE shared SET value = ? WHERE name = ?", value, name)


def settings_in(db: Transaction) -> Settings:
    text = shared(db, "settings")
    return _decode(text) if text else Settings()
