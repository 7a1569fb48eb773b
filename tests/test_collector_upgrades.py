"""Bugs keep their identity through a new gdbext.ini, and through the schema of gdbext 0.2.0."""

import contextlib
import json

import pytest
from alembic import command, config

from gdbext.collector.database import MIGRATIONS, Database
from gdbext.collector.releases import version_order
from support.collector import Collector, postgresql, system_libc
from support.inbox import open_inbox
from support.oncall import Orders, Team, audit, told
from support.shop import triage

WRAPPER = "[noise]\nfunctions = shop::give_up\n"


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return Orders(tmp_path_factory.mktemp("orders"))


def restart(collector, rules):
    collector.kill()
    (collector.data / "gdbext.ini").write_text(rules)
    collector.start()
    audit(collector)


def test_new_rules_divide_a_bug_and_join_it_again(orders, tmp_path):
    with contextlib.ExitStack() as stack:
        inbox = stack.enter_context(open_inbox())
        options = ("--jobs", 1, "--keep", 1, "--webhook", inbox.url)
        collector = stack.enter_context(Collector(tmp_path / "data", *options))
        collector.publish(orders.program, system_libc(), "--sources")
        team = Team(collector, "default")
        (old,) = {team.send(orders.core(name), "1.0")["bug"] for name in ("ship", "refund", "ship")}
        other = team.send(orders.core("account"))["bug"]
        team.act(old, "assign", owners="@bo")
        team.act(old, "comment", text="fixed twice")
        team.act(old, "resolve")
        before = told(collector, inbox, "default")

        restart(collector, WRAPPER)
        (ship,), (refund,) = team.found("function=ship"), team.found("function=refund")
        assert sorted(team.found()) == sorted([ship, refund, other])
        assert team.ask(f"/bugs/{old}").headers["Location"] == f"/bugs/{ship}"
        assert team.send(orders.core("refund"), "1.0")["bug"] == refund
        for id in (ship, refund):
            bug = team.bug(id)
            assert (bug["count"], bug["state"], bug["owners"]) == (2, "resolved", ["@bo"])
            assert ("Ana", "commented", "fixed twice") in team.story(id)

        team.act(refund, "reopen")
        restart(collector, "")
        assert team.bug(ship) == team.bug(refund) == team.bug(old)
        assert (team.bug(old)["count"], team.bug(old)["state"]) == (4, "open")
        assert told(collector, inbox, "default") == before


def store_as_of_0_2(database, group):
    """A resolved bug with two call paths in five crashes, of which no dump is held."""
    settings = config.Config()
    settings.set_main_option("script_location", MIGRATIONS)
    with database.changing_schema() as connection:
        settings.attributes["connection"] = connection
        command.upgrade(settings, "0001")
    id, example, moment = group["id"], group["example"], 1_700_000_000
    example["fingerprint"].update(version=2, site=None)
    shown = group["call_paths"][0]["functions"]
    other = [name.replace("ship", "refund") for name in shown]
    versions = ["1.9", "1.9", "1.9", "1.10", ""]
    counts = [("day", "2023-11-14", 5), *(("version", v, versions.count(v)) for v in set(versions))]
    paths = [("path", json.dumps(shown), 2), ("path", json.dumps(other), 3)]
    columns = "id, title, program, state, owners, assigned, search, count, quality, example, "
    columns += "newest_version, first_seen, last_seen, resolved"
    bug = (id, group["title"], "orders", "resolved", "@bo", 1, "orders.cc", 5, 3, f"{0:032x}")
    bug += (version_order("1.10"), moment, moment + 4, moment + 9)
    with database.writing() as db:
        rows = [(f"{n:032x}", moment + n, version, id) for n, version in enumerate(versions)]
        db.insert("crashes (id, received, version, bug)", rows)
        db.insert(f"bugs ({columns})", [bug])
        documents = (["1-0", True, "0", shown], group["sample"], example, [])
        db.insert("examples", [(id, *map(json.dumps, documents))])
        db.insert("tallies", [(id, *row) for row in counts + paths])
        db.insert("tallies", [("", *row) for row in counts])
    database.engine.dispose()


@pytest.mark.parametrize("server", [contextlib.nullcontext, postgresql])
def test_a_database_of_0_2_becomes_the_default_project(orders, tmp_path, server):
    (tmp_path / "data").mkdir()
    (tmp_path / "core").write_bytes(orders.core("ship"))
    (group,) = triage(tmp_path / "core", "--symbols", orders.program.parent)["groups"]
    old = group["id"]
    with server() as url:
        store_as_of_0_2(Database(str(tmp_path / "data"), url), group)
        with Collector(tmp_path / "data", "--jobs", 1, database=url) as collector:
            audit(collector)
            collector.publish(orders.program, system_libc())
            team = Team(collector, "default")
            (found,) = collector.groups("function=refund&first_release=1.9&q=orders.cc")
            assert (found["id"], found["known"], found["owners"]) == (old, True, ["@bo"])
            assert found["versions"] == {"1.9": 3, "1.10": 1, "": 1}
            assert [path["dumps"] for path in found["call_paths"]] == [3, 2]
            assert collector.crashes("grouped") == 5
            assert team.crashes("release=1.10") == [f"{3:032x}"]
            assert "before sites were recorded" in team.get(f"/bugs/{old}").text
            # Which crash had which call path is not known, so none is shown.
            assert "Cause and stack" not in team.get(f"/crashes/{1:032x}").text
            assert [each["crashes"] for each in team.get("/api/releases").json["releases"]] == [
                1,
                3,
            ]
            assert team.send(orders.core("ship"), "1.9")["bug"] == old
            assert team.bug(old)["state"] == "resolved"

            restart(collector, WRAPPER)
            ship, refund = (
                team.send(orders.core(name), "1.9")["bug"] for name in ("ship", "refund")
            )
            assert sorted(team.found()) == sorted([ship, refund])
            for id in (ship, refund):
                bug = team.bug(id)
                assert (bug["count"], bug["state"], bug["owners"]) == (4, "resolved", ["@bo"])
            assert team.bug(old)["id"] in (ship, refund)
            audit(collector)
