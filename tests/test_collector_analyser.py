"""The collector's analyser gives each dump its own outcome, though it is handed many at once."""

import contextlib

import pytest
import zstandard

from gdbext.collector.analyser import SLOTS, Analyser, Analysis, Unreadable
from gdbext.collector.likeness import Likenesses
from gdbext.collector.settings import DEFAULT_PROJECT, Settings
from gdbext.collector.site import Site
from support.collector import Shop, system_libc
from support.tools import gdbext


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def site(shop, tmp_path_factory):
    site = Site(str(tmp_path_factory.mktemp("data")), None)
    gdbext("symbols", "publish", shop.program, system_libc(), "--to", site.store.folder)
    return site


@pytest.fixture
def settled():
    return Likenesses()


@pytest.fixture
def analyser(site, settled, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", "")
    with contextlib.closing(Analyser(site, DEFAULT_PROJECT, settled)) as analyser:
        yield analyser


def test_dumps_that_are_handed_over_together_are_not_mixed_up(analyser, shop):
    kinds = {bug: shop.core(bug) for bug in ("total", "pay")}
    kinds["cut"] = zstandard.decompress(kinds["pay"])[:70]

    def read(key, content, upcoming=(), symbols=""):
        (found,) = analyser.analyse(key, content, Settings(), symbols, upcoming)
        return found.group.id if isinstance(found, Analysis) else type(found)

    alone = {kind: read(kind, [content]) for kind, content in kinds.items()}
    assert (alone["cut"], len(set(alone.values()))) == (Unreadable, 3)
    order = list(kinds) * SLOTS
    dumps = [(str(number), [kinds[kind]]) for number, kind in enumerate(order)]
    for number, kind in enumerate(order):
        if number % 7 != 3:  # as if another worker had taken those
            symbols = str(number > 40)  # new ones restart the process
            assert read(*dumps[number], dumps[number + 1 :], symbols) == alone[kind]


def test_only_a_settled_likeness_is_shortened(analyser, settled, shop):
    def read(bug):
        return analyser.analyse(bug, [shop.core(bug)], Settings(), "")[0]

    first = read("total")
    repeat = first.as_repeat(DEFAULT_PROJECT)
    assert first.as_repeat("other").likeness != repeat.likeness
    settled.add(repeat.likeness)
    assert (read("total"), type(read("pay"))) == (repeat, Analysis)
    settled.discard(repeat.likeness)
    assert read("total") == first
