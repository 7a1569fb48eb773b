"""A backup that is taken under load restores whole, into SQLite and into PostgreSQL."""

import contextlib
import io
import random
import sqlite3
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import sqlalchemy
import zstandard

from gdbext.collector.database import Database, upgrade
from support import crashpad
from support.collector import Collector, Shop, postgresql, system_libc
from support.servers import wait_until
from support.tools import gdbext


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def taken(tmp_path_factory, shop):
    """A backup, and the ids that were acknowledged before it began."""
    folder, acknowledged, stop = tmp_path_factory.mktemp("backup"), [], threading.Event()
    (folder / "data").mkdir()
    (folder / "data/CODEOWNERS").write_text("* @org/shop\n")
    large = zstandard.decompress(shop.core("pay")) + random.Random(1).randbytes(6 << 20)

    def load(bug):
        while not stop.wait(0.01):
            acknowledged.append(collector.send(shop.core(bug)).json["id"])

    with Collector(folder / "data") as collector, ThreadPoolExecutor(2) as pool:
        collector.publish(shop.program, system_libc(), "--release", "1.0")
        example = collector.upload(large)
        collector.form(f"/bugs/{example['bug']}/assign", "owners=@ana")
        senders = pool.map(load, ("total", "pay"))
        try:
            wait_until(lambda: len(acknowledged) > 20, "uploads")
            before = list(acknowledged)
            gdbext("collector", "backup", "--data", collector.data, "-o", folder / "backup")
            assert len(acknowledged) > len(before)
        finally:
            stop.set()
        list(senders)
    return SimpleNamespace(
        file=folder / "backup", ids=before, tokens=collector.tokens, large=large, example=example
    )


def rows_of(data, url=None):
    database = Database(str(data), url)
    with database.reading_all() as connection:
        names = sqlalchemy.inspect(connection).get_table_names()
        tables = {name: connection.exec_driver_sql(f"SELECT * FROM {name}").all() for name in names}
    database.engine.dispose()
    return {name: sorted(map(tuple, rows)) for name, rows in tables.items()}


def test_a_backup_under_load_moves_to_postgresql_and_back(taken, shop, tmp_path):
    assert taken.file.stat().st_mode & 0o077 == 0
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))
    gdbext("collector", "restore", "--data", first, taken.file)
    with postgresql() as url:
        there = ("--data", second, "--database", url)
        gdbext("collector", "restore", *there, "-", input=taken.file.read_bytes())
        assert rows_of(second, url) == rows_of(first)
        with Collector(second, database=url) as collector:
            collector.tokens = taken.tokens
            groups = collector.groups()
            assert {collector.fate(id)["state"] for id in taken.ids} == {"grouped"}
            with collector.database.reading() as db:
                count = db.value("SELECT COUNT(*) FROM crashes")
            assert sum(group["count"] for group in groups) == collector.crashes("grouped") == count
            assert sorted(group["owners"] for group in groups) == [["@ana"], ["@org/shop"]]
            assert collector.get(f"/{taken.example['dump']}").body == taken.large
            fate = collector.upload(shop.core("pay"))
            assert (fate["bug"], fate["release"]) == (taken.example["bug"], "1.0")
        gdbext("collector", "backup", *there, "-o", tmp_path / "again", "--no-symbols")
        gdbext("collector", "restore", "--data", third, tmp_path / "again")
        ours = {name: rows for name, rows in rows_of(second, url).items() if "huey" not in name}
    assert rows_of(third) == ours and not (third / "symbols").exists()


def test_restore_overwrites_nothing_and_takes_only_a_whole_backup(taken, tmp_path):
    content, restore = (
        taken.file.read_bytes(),
        ("collector", "restore", "--data", tmp_path / "data"),
    )
    middle = len(content) // 2
    plain = zstandard.ZstdDecompressor().stream_reader(content).read()
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        between_members = archive.getmembers()[-2].offset
    for damaged in (
        zstandard.compress(plain[:between_members]),
        content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :],
    ):
        (tmp_path / "damaged").write_bytes(damaged)
        assert (
            "not a complete collector backup"
            in gdbext(*restore, tmp_path / "damaged", status=1).stderr
        )
        assert not (tmp_path / "data/symbols").exists()
    gdbext(*restore, taken.file)
    assert "not empty" in gdbext(*restore, taken.file, status=1).stderr
    absent = ("collector", "backup", "--data", tmp_path, "-o", tmp_path / "out")
    assert "contains no collector" in gdbext(*absent, status=1).stderr


def test_minidumps_of_the_first_schema_are_blanked_at_the_first_start(shop, tmp_path):
    secret = "correct-horse-battery"
    dump = crashpad.crash(tmp_path / "db", shop.shipped, "total", env={"KEY": secret}).read_bytes()
    (tmp_path / "data").mkdir()
    database = Database(str(tmp_path / "data"), None)
    with database.changing_schema() as connection:
        upgrade(connection, "0001")
    with database.writing() as db:
        db.insert("crashes (id, received)", [("ab" * 16, 1)])
        db.insert(
            "dumps (id, received, queued, size, suffix)", [("ab" * 16, 1, 1, len(dump), ".dmp")]
        )
        db.insert("chunks", [("ab" * 16, 0, dump)])
    database.engine.dispose()
    gdbext("collector", "backup", "--data", tmp_path / "data", "-o", tmp_path / "old")
    with contextlib.closing(sqlite3.connect(tmp_path / "data/collector.db")) as db:
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
    gdbext("collector", "restore", "--data", tmp_path / "new", tmp_path / "old")
    with Collector(tmp_path / "new") as collector:
        fate = collector.fate("ab" * 16)
        download = collector.get(f"/{fate['dump']}").body
        assert (fate["state"], len(download)) == ("grouped", len(dump))
    files = [file.read_bytes() for file in (tmp_path / "new").glob("collector.db*")]
    assert secret.encode() in dump and secret.encode() not in b"".join([download, *files])
