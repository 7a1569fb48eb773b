"""Projects, sites, the workflow, releases and filters, on SQLite and PostgreSQL."""

import contextlib
import random
import time

import pytest

from gdbext import build_id
from gdbext.collector import crash_lists, crashes
from gdbext.collector.crash_context import Attachment, CrashContext
from gdbext.collector.database import Database
from support.collector import Collector, postgresql, system_libc
from support.inbox import open_inbox
from support.oncall import Orders, Team, audit, told
from support.shop import triage
from support.tools import gdbext

DAY_S = 24 * 3600


@pytest.fixture(scope="module")
def inbox():
    with open_inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    return Orders(folder / "1"), Orders(folder / "2", shift=30), Orders(folder / "3", "billing")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def collector(request, tmp_path_factory, builds, inbox):
    data = tmp_path_factory.mktemp("site") / "data"
    (data / "projects" / "red").mkdir(parents=True)
    (data / "projects" / "red" / "CODEOWNERS").write_text("*.cc @red/core\n")
    (data / "projects" / "red" / "gdbext.ini").write_text("[noise]\nfunctions = shop::give_up\n")
    routes = (f"*={inbox.url}/any", f"{inbox.url}/default", f"red:@red/core={inbox.url}/red")
    options = ("--jobs", 1, "--keep", 2, *(word for to in routes for word in ("--webhook", to)))
    inbox.posts.clear()
    server = postgresql() if request.param == "postgresql" else contextlib.nullcontext()
    with server as database, Collector(data, *options, database=database) as collector:
        collector.publish(*(each.program for each in builds), system_libc(), "--sources")
        yield collector
        audit(collector)


@pytest.fixture
def team(collector, request):
    return Team(collector, request.node.originalname[5:60])


def test_projects_share_nothing(collector, builds, inbox, tmp_path):
    red, blue = Team(collector, "red"), Team(collector, "blue")
    dump = builds[0].core("refund")
    ours, theirs, plain = red.send(dump, "r-1.0"), blue.send(dump), collector.upload(dump)
    for field in ("id", "bug"):
        assert len({each[field] for each in (ours, theirs, plain)}) == 3
    assert (red.bug(ours["bug"])["owners"], blue.bug(theirs["bug"])["owners"]) == (
        ["@red/core"],
        [],
    )
    assert red.bug(ours["bug"])["title"] == "abort in shop::refund"
    assert blue.bug(theirs["bug"])["title"] == "abort in shop::give_up"
    for crash, place in ((ours, "/red"), (theirs, "/any"), (plain, "/default")):
        assert told(collector, inbox, crash["project"]) == [("new", crash["bug"], place)]

    secret = Orders(tmp_path / "secret", "secret")
    red.send(secret.core("ship"))
    failed = red.send(b"\x7fELF\2\1\1" + bytes(9) + b"\4\0")
    assert failed["error"] in red.get(f"/crashes/{failed['id']}").text
    private = (ours["id"], ours["bug"], failed["id"], build_id(secret.program), "r-1.0", "@red")
    lists = ("/", "/crashes", "/releases", "/symbols", "/failed", "/api/groups", "/api/bugs")
    lists += ("/api/crashes", "/api/releases", "/api/symbols", "/api/failed", "/metrics")
    seen = "".join(red.get(path).text for path in lists)
    assert all(text in seen for text in private)
    seen = "".join(blue.get(path).text for path in lists)
    assert not any(text in seen for text in private)
    assert 'gdbext_crashes{state="grouped"} 1.0' in seen and "gdbext_uploads" not in seen
    assert [each["name"] for each in blue.get("/api/projects").json["projects"]] == ["blue"]
    assert {blue.ask(f"{path}?project=red").status for path in lists} == {403}

    red.publish(secret)
    symbols = f"/buildid/{build_id(secret.program)}/debuginfo"
    for path in (
        *(f"{start}/{ours['bug']}" for start in ("/bugs", "/api/bugs")),
        *(f"{start}/{ours['id']}" for start in ("/crashes", "/api/crashes", "/dumps")),
        *(f"/crashes?bug={ours['bug']}", f"/crashes?after={ours['id']}", symbols),
    ):
        assert (red.ask(path).status, blue.ask(path).status) == (200, 404), path
        collector.get(path)
    assert blue.ask(symbols, "PUT", secret.shipped.read_bytes()).status == 403
    assert blue.ask(symbols).status == 404
    assert blue.ask(symbols, "PUT", secret.program.read_bytes()).status == 201
    assert blue.ask(symbols).status == 200
    blue.act(ours["bug"], "resolve", status=404)
    blue.act(theirs["bug"], "merge", into=ours["bug"], status=400)
    collector.form(f"/bugs/{ours['bug']}/comment", "text=for+an+untied+token")
    assert [bug["id"] for bug in collector.groups("project=blue")] == [theirs["bug"]]

    (tmp_path / "groups.json").write_bytes(blue.get("/api/groups").body)
    assert [bug["id"] for bug in triage(tmp_path / "groups.json")["groups"]] == [plain["bug"]]


def test_a_crash_is_not_read_with_another_projects_symbols(collector, team, tmp_path):
    owner, secret = Team(collector, "owner"), Orders(tmp_path, shift=5)
    early = team.send(secret.core("account"))
    owner.publish(secret, "--release", "secret-1.0", "--commit", "5ec4e75")
    assert owner.send(secret.core("account"))["release"] == "secret-1.0"
    late = team.send(secret.core("account"))
    pages = ("/api/groups", "/api/releases", "/api/crashes", f"/bugs/{late['bug']}")
    seen = "".join(team.get(path).text for path in pages)
    for text in ("credit_left", "orders.cc", "secret-1.0", "5ec4e75", str(collector.data)):
        assert text not in seen
    assert early["bug"] == late["bug"] and "Publish that build" in seen
    (lack,) = team.get("/api/symbols").json["builds"]
    assert (lack["build_id"], lack["crashes"]) == (build_id(secret.program), 2)

    team.publish(secret)  # which shows that it has the file too
    team.settle()
    assert "credit_left" in team.bug(late["bug"])["title"]


def test_a_new_site_of_a_resolved_bug_is_a_new_bug(team, builds, inbox):
    old, new, other = builds
    bug = team.send(old.core("account"), "1.0")["bug"]
    team.act(bug, "resolve")
    second = team.send(new.core("coupon"), "2.0")["bug"]
    assert team.send(old.core("coupon"), "1.0")["bug"] == second != bug
    assert team.send(other.core("account"), "9.0")["bug"] != bug
    assert team.bug(bug)["state"] == "resolved"
    assert team.send(new.core("account"), "2.0")["bug"] == bug
    assert team.story(bug) == [("Ana", "resolved", ""), (None, "regressed", "2.0")]
    events = [("new", bug, "/any"), ("new", second, "/any"), ("regressed", bug, "/any")]
    assert told(team.collector, inbox, team.project) == sorted(events)


def test_versions_are_compared_within_one_program(team, builds):
    orders, _, billing = builds
    bug = team.send(orders.core("account"), "1.0")["bug"]
    assert team.send(billing.core("account"), "9.0")["bug"] == bug
    team.act(bug, "resolve", release="1.2")
    for build, version in ((billing, "9.0"), (billing, "8.0"), (orders, "1.1")):
        team.send(build.core("account"), version)
    assert (team.bug(bug)["state"], team.bug(bug)["fixed_in"]) == ("resolved", "1.2")
    team.send(orders.core("account"), "1.2")
    assert team.found("state=regressed") == [bug]

    team.act(bug, "resolve", release="c0ffee1")  # a name without an order
    team.send(orders.core("account"), "1.2")
    assert team.bug(bug)["state"] == "resolved"
    team.send(orders.core("account"), "c0ffee1")
    assert team.bug(bug)["state"] == "regressed"


def test_a_bug_is_ignored_for_good_or_until_it_grows(team, builds, inbox):
    quiet, growing = (team.send(builds[0].core(name))["bug"] for name in ("ship", "account"))
    team.act(quiet, "ignore")
    team.act(growing, "ignore", crashes=2)
    for name in ("ship", "ship", "account"):
        team.send(builds[1].core(name), "2.0")
    assert (team.found("state=unresolved"), len(team.found("state=ignored"))) == ([], 2)
    team.send(builds[1].core("account"))
    assert team.found("state=unresolved") == [growing]
    assert ("grown", growing, "/any") in told(team.collector, inbox, team.project)
    for action, fields in (("ignore", {"crashes": "-1"}), ("resolve", {"relaese": "1"})):
        team.act(quiet, action, status=400, **fields)
    assert team.bug(quiet)["state"] == "ignored"


def test_a_repeat_is_judged_once_its_bug_is_resolved(team, builds):
    bug, *_ = (team.send(builds[0].core("ship"), "1.0")["bug"] for _ in range(2))
    team.act(bug, "resolve", release="1.1")
    states = []
    for version in ("1.0", "1.0", "1.1", "1.0"):
        assert team.send(builds[0].core("ship"), version)["bug"] == bug
        states.append(team.bug(bug)["state"])
    assert states == ["resolved", "resolved", "regressed", "regressed"]
    assert team.bug(bug)["count"] == 6


def test_a_bug_leads_with_its_frequent_site(team, builds):
    for name in ("coupon", *["account"] * 4):
        bug = team.bug(team.send(builds[0].core(name))["bug"])
    assert bug["sites"][0]["site"]["at"] == f"orders.cc:{bug['frame']['line']}"


def test_merged_crashes_are_no_growth(team, builds):
    core = builds[0].core
    quiet, *_, other = (team.send(core(name))["bug"] for name in ("ship", "account", "account"))
    team.act(quiet, "ignore", crashes=2)
    team.act(other, "merge", into=quiet)
    team.send(core("ship"))
    assert team.found("state=ignored") == [quiet]
    team.act(quiet, "unmerge", bug=other)
    team.send(core("ship"))
    assert team.found("state=open&function=ship") == [quiet]


def test_merging_undoing_and_splitting(team, builds):
    core = builds[0].core
    first, second = (team.send(core(name), machine="a")["bug"] for name in ("account", "ship"))
    team.act(second, "assign", owners="@bo")
    team.act(second, "comment", text="Two\r\nlines")
    team.act(first, "ticket", ticket="SHOP-7")
    assert team.act(second, "merge", into=f"https://example.com/bugs/{first}") == first
    team.act(first, "merge", into=second, status=400)
    assert team.ask(f"/bugs/{second}").headers["Location"] == f"/bugs/{first}"
    late = team.send(core("refund"), machine="b")
    merged = team.bug(first)
    assert (late["bug"], merged["count"], merged["machines"]) == (first, 3, 2)
    assert (merged["ticket"], merged["merged"], team.found()) == ("SHOP-7", [second], [first])
    assert ("Ana", "commented", "Two\nlines") in team.story(first)

    assert team.act(first, "unmerge", bug=second) == second
    again = team.bug(second)
    assert (again["count"], again["machines"], again["owners"]) == (2, 2, ["@bo"])
    assert (team.bug(first)["count"], team.found("function=refund")) == (1, [second])

    team.act(first, "split", site=merged["sites"][-1]["id"], status=400)
    coupon = team.send(core("coupon"))
    assert coupon["bug"] == first
    split = team.act(first, "split", site=coupon["site"])
    assert [team.send(core(name))["bug"] for name in ("coupon", "preview")] == [split, first]
    shown = team.bug(split)
    (line,) = (each for each in shown["source"] if each["line"] == shown["frame"]["line"])
    assert (shown["count"], line["text"].strip()) == (2, "int discount = order->coupon->percent;")


def test_counts_stay_exact_through_any_actions(team, builds):
    chance = random.Random(3)
    for _ in range(40):
        ids, step = team.found("sort=new"), chance.random()
        if len(ids) < 2 or step < 0.3:
            dump = chance.choice(builds).core(chance.choice(("account", "coupon", "ship")))
            tag = f"region={chance.randrange(3)}"
            team.send(dump, f"1.{chance.randrange(4)}", machine=chance.randrange(4), tag=tag)
            continue
        bug, other = map(team.bug, chance.sample(ids, 2))
        if step < 0.45:
            team.act(bug["id"], "merge", into=other["id"])
        elif step < 0.6 and bug["merged"]:
            merges = (each for each in bug["history"] if each["event"] == "merged")
            team.act(next(e["bug"] for e in merges if e["bug"] in bug["merged"]), "unmerge")
        elif step < 0.85 and len(bug["sites"]) > 1 and not bug["merged"]:
            sites = sorted(bug["sites"], key=lambda each: (each["program"], each["site"]["at"]))
            team.act(bug["id"], "split", site=chance.choice(sites)["id"])
        else:
            team.act(bug["id"], "resolve")
        team.get(f"/bugs/{bug['id']}" if bug["id"] in team.found() else "/")
        audit(team.collector)


def test_releases_come_from_published_builds(team, tmp_path):
    first, second = Orders(tmp_path / "1", shift=1), Orders(tmp_path / "2", shift=2)
    team.publish(first)
    stays, stops = (team.send(first.core(name)) for name in ("account", "ship"))
    assert stays["release"] is None
    team.publish(first, "--release", "1.9", "--commit", "abc1234")
    team.publish(second, "--release", "1.10", "--commit", "def5678")
    team.act(stays["bug"], "resolve")
    team.send(second.core("account"))
    team.act(stays["bug"], "resolve")
    new = team.send(second.core("coupon"))
    assert (new["release"], new["commit"]) == ("1.10", "def5678")
    fields = ("name", "commit", "crashes", "new", "stopped")
    assert [[each[f] for f in fields] for each in team.get("/api/releases").json["releases"]] == [
        ["1.10", "def5678", 2, 1, 1],
        ["1.9", "abc1234", 2, 2, 0],
    ]
    assert team.found("first_release=1.10") == [new["bug"]]
    assert team.found("last_release=1.9&program=orders") == [stops["bug"]]


def test_a_release_without_crashes_shows_what_stopped(team, builds, tmp_path):
    team.send(builds[0].core("account"), "1.0")
    team.send(builds[2].core("ship"), "7.0")
    team.publish(Orders(tmp_path, shift=6), "--release", "1.1")
    found = team.get("/api/releases").json["releases"]
    assert [(each["program"], each["name"], each["stopped"]) for each in found] == [
        ("billing", "7.0", 0),
        ("orders", "1.1", 1),
        ("orders", "1.0", 0),
    ]


def test_a_fix_named_by_its_commit_is_judged_when_the_release_comes(team, builds, inbox, tmp_path):
    bug, fixed = team.send(builds[0].core("account"), "1.0")["bug"], Orders(tmp_path, shift=7)
    team.act(bug, "resolve", release="c0ffee1")
    assert "No release has that name" in team.get(f"/bugs/{bug}").text
    team.publish(fixed)
    team.send(fixed.core("account"))
    assert team.found("state=resolved") == [bug]
    team.publish(fixed, "--release", "orders@1.1", "--commit", "c0ffee1234")
    assert team.found("state=regressed") == [bug]
    assert ("regressed", bug, "/any") in told(team.collector, inbox, team.project)
    assert any("back in `orders@1.1`" in post["text"] for post in inbox.posts)


def test_crashes_are_found_by_their_context(team, builds, monkeypatch):
    sent = [
        team.send(builds[0].core(name), version, tag=tags.split(), machine=version, crashed=1e9 + n)
        for n, (name, version, tags) in enumerate(
            (
                ("account", "1.0", "region=eu user=u7"),
                ("coupon", "1.1", "region=eu environment=live"),
                ("ship", "1.1", "region=eu user=u7"),
                ("account", "1.1", "region=us"),
                ("ship", "1.0", "region=us"),
            )
        )
    ]
    ids, bug = [each["id"] for each in sent], sent[0]["bug"]
    for query, numbers in (
        ("user=u7", [2, 0]),
        ("tag=environment=live", [1]),
        ("release=1.1&tag=region=eu", [2, 1]),
        (f"bug={bug}&tag=region=eu", [1, 0]),
        (f"site={sent[0]['site']}", [3, 0]),
        (f"machine={sent[0]['machine']}&since=1000000001", [4]),
        (f"release=1.1&after={ids[3]}&limit=1", [2]),
        ("user=u7&tag=region=us", []),
    ):
        assert team.crashes(query) == [ids[number] for number in numbers], query
    assert team.get("/api/crashes?user=u7&limit=1").json["next"] == ids[2]
    assert team.get("/api/crashes?user=u7&limit=2").json["next"] is None
    assert team.ask("/api/crashes?tag=region").status == 400

    monkeypatch.setattr(crash_lists, "LOOKED_AT_MAX", 0)  # so each step looks at one crash
    wanted = crash_lists.Wanted([team.project], bug, [("tag:region", "eu"), ("version", "1.0")])
    found, steps = [], 0
    with team.collector.database.reading() as db:
        while wanted.after:
            some, last = crash_lists.newest(db, wanted, 10)
            found, wanted, steps = found + some, wanted._replace(after=last), steps + 1
    assert [each.id for each in found] == ids[:1] and steps > 1


def test_the_same_log_counts_once_for_each_machine(team):
    log = b"panic: no price\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:5 +0x25\n"
    sent = [team.send(log, machine=machine) for machine in "aba"]
    bug = team.bug(sent[0]["bug"])
    assert (bug["count"], bug["machines"], sent[0]["id"]) == (2, 2, sent[2]["id"])


def test_filters(team, builds):
    core, now = builds[0].core, time.time()
    context = {"tag": ["region=eu", "environment=live", "user=u7"], "machine": "kiosk-12"}
    early = team.send(core("account"), "1.0", crashed=now - 3 * DAY_S, **context)
    old = early["bug"]
    latest = team.send(core("preview"), "1.1")
    new = team.send(core("ship"), "1.1", tag="region=us", crashed=now - 7200)["bug"]
    day = time.strftime("%Y-%m-%d", time.gmtime(now - 2 * DAY_S))
    for queries, wanted in (
        (f"since=yesterday since=24h since={day} since={day}T00:00Z since={now - DAY_S}", [new]),
        ("function=shop::ship function=give_up(bool) tag=region:us q=SHIP", [new]),
        ("seen_since=1h release=1.0 version=1.0 tag=region=eu environment=live user=u7", [old]),
        ("tag=environment=live tag=user=u7 tag=release=1.0", [old]),
        (f"machine={early['machine']} function=Dispatcher::preview q=previ", [old]),
        ("tag=region release=1.1 function=main since=1w program=orders", [old, new]),
        ("function=previ tag=region=e tag=region=eu&tag=region=us since=1h q=%25", []),
    ):
        for query in queries.split():
            assert team.found(query) == wanted, query
    assert "kiosk" not in early["machine"] and early["crashed"] == pytest.approx(now - 3 * DAY_S)
    for path in ("/", "/api/groups", "/api/bugs", "/api/crashes", "/api/releases", "/releases"):
        for query in ("relase=1.0", "since=soon", "since=1d&since=2d"):
            assert team.ask(f"{path}?{query}").status == 400, (path, query)
    assert team.collector.ask("GET", "/api/groups?project=absent").status == 400

    def listed(query):
        return [each["id"] for each in team.get(f"/api/crashes?bug={old}&{query}").json["crashes"]]

    assert listed("limit=1") == listed("since=1d") == [latest["id"]]
    assert listed(f"after={latest['id']}") == [early["id"]]
    assert team.ask(f"/?q={early['id']}").headers["Location"] == f"/crashes/{early['id']}"


def test_a_bug_keeps_its_identity_when_symbols_arrive(collector, team, inbox, tmp_path):
    late = Orders(tmp_path, shift=3)
    collector.form(f"/bugs/{team.send(late.core('account'))['bug']}/assign", "owners=@ana")
    sent = [team.send(late.core("account"), machine=n % 2) for n in range(4)]
    old, stray = sent[0]["bug"], team.send(late.core("ship"))["bug"]
    team.act(old, "comment", text="seen in the kiosks")
    team.act(old, "ticket", ticket="SHOP-9")
    team.act(stray, "merge", into=old)
    with collector.database.ledger() as db:  # as after 15 minutes without symbols
        db.run("UPDATE notices SET due = 0")
    before = told(collector, inbox, team.project)
    assert ("new", old, "/any") in before
    team.act(old, "ignore")

    team.publish(late)
    team.settle()
    (new,) = team.found()
    for link in (f"/bugs/{old}", f"/bugs/{stray}", f"/?q={old}"):
        assert team.ask(link).headers["Location"] == f"/bugs/{new}"
    assert team.found(f"q={old}") == [new]
    bug = team.bug(new)
    assert "credit_left" in bug["title"] and len(bug["merged"]) == 1
    kept = [bug[name] for name in ("count", "machines", "state", "owners", "ticket")]
    assert kept == [6, 2, "ignored", ["@ana"], "SHOP-9"]
    assert ("Ana", "commented", "seen in the kiosks") in team.story(new)
    assert [each["bug"] for each in bug["history"] if each["event"] == "ignored"] == [old]
    assert told(collector, inbox, team.project) == before


@pytest.mark.parametrize("order", [("account", "coupon"), ("coupon", "account")])
def test_symbols_do_not_join_bugs_of_different_states(collector, inbox, tmp_path, order):
    team, late = Team(collector, f"{order[0]}-first"), Orders(tmp_path, shift=4)
    ignored, wanted = (team.send(late.core(name))["bug"] for name in order)
    team.act(ignored, "ignore")
    assert collector.get(f"/metrics?project={team.project}").text.count("unsent_notices 1.0")
    team.publish(late)
    team.settle()
    ignored, wanted = team.bug(ignored), team.bug(wanted)
    assert ignored["fingerprint"] == wanted["fingerprint"]
    assert (ignored["state"], wanted["state"]) == ("ignored", "open")
    assert told(collector, inbox, team.project) == [("new", wanted["id"], "/any")]


def test_stacks_that_only_look_alike_without_symbols_are_each_read_again(team, tmp_path):
    late = Orders(tmp_path, shift=8, flags=["-fomit-frame-pointer"])
    sent = [team.send(late.core(name)) for name in ["ship"] * 4 + ["refund"] * 3]
    assert len(team.bug(sent[0]["bug"])["call_paths"]) == 1
    team.publish(late)
    team.settle()
    (bug,) = team.collector.groups(f"project={team.project}")
    assert [path["dumps"] for path in bug["call_paths"]] == [4, 3]
    assert len(bug["dumps"]) <= 3


def test_the_oldest_attachments_make_room(tmp_path):
    database = Database(str(tmp_path), None)
    database.migrate()
    context = CrashContext(attachments=(Attachment("log", 1000, bytes(1000)),))
    with database.ledger() as db:
        for number in range(5):
            crashes.add(db, {f"{number}": context}, time.time() + number)
        for limit, kept in ((6000, "01234"), (2500, "34"), (2500, "34"), (0, "")):
            crashes.evict_extras(db, limit)
            assert "".join(db.column("SELECT crash FROM attachments ORDER BY 1")) == kept
        assert db.value("SELECT COUNT(*) FROM crashes") == 5


def test_tokens_name_their_project(tmp_path):
    token = ("collector", "token", "--data", tmp_path)
    gdbext(*token, "--role", "read", "--project", "Shop", "--name", "Ana")
    gdbext(*token, "--role", "read", "--name", "Bo")
    listed = gdbext(*token, "--list", "--project", "shop").stdout.splitlines()
    assert [line.split()[-2:] for line in listed[1:]] == [["shop", "Ana"]]
    assert "letters" in gdbext(*token, "--role", "read", "--project", "a/b", status=2).stderr
