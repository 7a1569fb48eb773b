"""`gdbext symbols prune`."""

import os
import random
import time

from gdbext.store.folder import FolderStore
from gdbext.store.prune import Entry, Pruner, Rule, make_plan
from support.stores import build_id, contents, entry, shop, symbols, tiny
from support.tools import shell


def publish(store, program, *labels, days_ago=0):
    symbols("publish", program, "--to", store, *(f"--label={label}" for label in labels))
    then = time.time() - days_ago * 86400
    for path in entry(store, program).rglob("*") if days_ago else ():
        os.utime(path, (then, then))
    return build_id(program)


def remaining(store):
    return set(os.listdir(store / "buildid"))


def test_by_label_shows_first_and_spares_what_another_label_has(tmp_path):
    store = tmp_path / "store"
    nightly = publish(store, tiny(tmp_path / "a"), "nightly")
    both = publish(store, tiny(tmp_path / "b"), "nightly", "release/1.0")
    plain = publish(store, tiny(tmp_path / "c"))
    before = contents(store)
    shown = symbols("prune", store, "--label", "nightly").stdout.splitlines()
    assert [line.split()[:2] for line in shown[:-1]] == [["remove", nightly], ["keep", both]]
    assert contents(store) == before

    assert nightly in symbols("prune", store, "--label", "nightly", "--yes").stdout
    assert remaining(store) == {both, plain}
    symbols("prune", store, "--label", "*", "--keep-label", "release/*", "--yes")
    assert remaining(store) == {both, plain}
    symbols("prune", store, "--label", "unlabelled", "--yes")
    assert remaining(store) == {both}
    symbols("prune", store, "--label", "release/*", "--yes")
    assert not remaining(store)


def test_age_counts_from_the_last_publication_and_spares_labels(tmp_path):
    store = tmp_path / "store"
    old = publish(store, tiny(tmp_path / "old"), days_ago=40)
    young = publish(store, tiny(tmp_path / "young"), days_ago=20)
    release = publish(store, tiny(tmp_path / "release"), "release", days_ago=400)
    again = publish(store, tiny(tmp_path / "again"), days_ago=40)
    publish(store, tmp_path / "again")
    assert "--label" in symbols("prune", store, "--older-than", "30d", "--yes").stderr
    symbols("prune", store, "--label", "un*", "--older-than", "30d", "--yes")
    assert remaining(store) == {old, young, release, again}
    symbols("prune", store, "--label", "unlabelled", "--older-than", "30d", "--yes")
    assert remaining(store) == {young, release, again}


def test_shared_parts_go_with_the_last_build_that_needs_them(tmp_path):
    store, first = tmp_path / "store", shop(tmp_path, "-g -O2 -gsplit-dwarf")
    shell("gcc ../obj/*.o -Wl,-z,now -o second", first.parent)
    third = shop(tmp_path / "whole")
    shell("gcc ../obj/*.o -Wl,-z,now -o fourth; dwz -m ../common -r shop fourth", third.parent)
    kept = [first.with_name("second"), third.with_name("fourth")]
    symbols("publish", first, third, tmp_path / "whole/shop/common", "--to", store, "--label=old")
    symbols("strip", *kept, "--to", store, "--label=new")
    assert len(remaining(store)) == 8

    symbols("prune", store, "--label", "old", "--label", "unlabelled", "--yes")
    assert len(remaining(store)) == 6
    symbols("verify", *kept, "--symbols", store)
    symbols("prune", store, "--label", "new", "--yes")
    assert not remaining(store)


def test_a_build_that_is_released_during_the_prune_survives(tmp_path):
    store, program = tmp_path / "store", shop(tmp_path, "-g -gsplit-dwarf")
    publish(store, program, "nightly")
    pruner = Pruner(FolderStore(str(store)), Rule(["nightly"], [], time.time()))
    plan = pruner.plan()
    assert len(plan.doomed) == 4
    symbols("strip", program, "--to", store, "--label", "release")
    assert pruner.carry_out(plan) == []
    symbols("verify", program, "--symbols", store)


def test_what_a_killed_prune_set_aside_comes_back(tmp_path):
    store, program = tmp_path / "store", tiny(tmp_path / "app")
    symbols("strip", program, "--to", store, "--label", "release")
    (store / ".pruning").mkdir()
    (store / "buildid").rename(store / ".pruning" / "buildid")
    publish(store, program, "nightly")
    symbols("prune", store, "--label", "nightly", "--yes")
    symbols("verify", program, "--symbols", store)
    assert ".debug_info" in shell("readelf -S executable", entry(store, program)).stdout


def test_no_plan_removes_what_a_kept_label_has():
    chance = random.Random(5)
    for _ in range(300):
        parts = [Entry(f"part{number}", {}, 0, []) for number in range(4)]
        builds = [
            Entry(
                f"build{number}",
                {
                    label: chance.randrange(10)
                    for label in chance.sample("abc", chance.randint(1, 3))
                },
                0,
                [part.id for part in chance.sample(parts, 2)],
            )
            for number in range(6)
        ]
        expiring, before = chance.sample("abc", 2), chance.randrange(12)
        doomed = {
            entry.id for entry in make_plan(builds + parts, Rule(expiring, [], before)).doomed
        }
        for build in builds:
            expired = set(build.dates) <= set(expiring) and max(build.dates.values()) < before
            assert (build.id in doomed) == expired
            assert expired or doomed.isdisjoint(build.needs)
