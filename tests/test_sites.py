"""Sites: a known list passes only the bugs that it has seen, whatever form their dumps have."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from gdbext import Session
from support import planted
from support.cores import crash
from support.handler import only_dump, preloaded
from support.minidump import by_lldb
from support.shop import triage
from support.tools import PROGRAMS, gdbext, report, run

SOURCE = (PROGRAMS / "triage" / "sites.c").read_text()
BUGS = ("prices", "coupon", "a", "b", "1", "2")
KNOWN = ("--known", "known.txt")


def release(folder, text=SOURCE, compiler="gcc", bugs=BUGS):
    """Leaves app, and a core named after each bug."""
    (folder / "cart.c").write_text(text)
    run(compiler, "-g", "cart.c", "-o", "app", cwd=folder)
    for bug in bugs:
        crash(folder, folder / "app", bug).rename(folder / bug)
    return folder


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return release(tmp_path_factory.mktemp("first"))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn(*dumps):
    return gdbext("triage", *dumps, *KNOWN, "--update-known")


def sites_listed():
    return re.findall(r"^ +site (.*)$", Path("known.txt").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("known", "new"), [("prices", "coupon"), ("a", "b"), ("1", "2")])
def test_a_known_bug_hides_no_other_of_its_id(first, known, new):
    learn(first / known)
    (group,) = triage(first / known, first / new, *KNOWN)["groups"]
    assert (group["known"], group["new_site"]) == (False, True)
    states = {each["dump"]: group["sites"][each["site"]]["known"] for each in group["members"]}
    assert states == {str(first / known): True, str(first / new): False}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("with_source", [True, False])
def test_the_next_release(first, tmp_path, compiler, with_source):
    learn(first / "prices", first / "a", first / "1")
    edited = SOURCE.replace("    int sum = cart->prices[0];", "\n\n\tint sum=cart->prices[0]; // $")
    release(tmp_path, "\n\n" + edited, compiler)
    if not with_source:
        Path("cart.c").unlink()
    groups = triage("prices", "a", "1", *KNOWN, status=0)["groups"]
    lacks = {tuple(site["lacks"]) for group in groups for site in group["sites"]}
    assert lacks == {() if with_source else ("source",)}
    for bug in ("coupon", "2", "b") if with_source else ("coupon", "2"):
        triage(bug, *KNOWN)


def test_one_crash_is_known_in_every_form(first, tmp_path):
    def forms(bug):
        folder = tmp_path / bug
        (folder / "dumps").mkdir(parents=True)
        done = preloaded(first / "app", bug, dies_of=11, env={"GDBEXT_DUMP_DIR": folder / "dumps"})
        (folder / "run.log").write_text(done.stderr)
        gdbext("slim", first / bug, "-o", folder / "slim")
        saved = report(first / bug)
        (folder / "saved.json").write_text(json.dumps(saved))
        del saved["fingerprint"]["site"], saved["crash"]["pointer"], saved["crash"]["access"]
        (folder / "older.json").write_text(json.dumps(saved))
        files = (folder / name for name in ("run.log", "slim", "saved.json", "older.json"))
        return [
            first / bug,
            only_dump(folder / "dumps"),
            by_lldb(folder, first / "app", bug),
            *files,
        ]

    same, other = forms("prices"), forms("coupon")
    for listed in same:
        Path("known.txt").unlink(missing_ok=True)
        learn(listed)
        (group,) = triage(*same, *other, *KNOWN)["groups"]
        passed = {
            each["dump"] for each in group["members"] if group["sites"][each["site"]]["known"]
        }
        assert passed == set(map(str, same)), listed
    Path("known.txt").unlink()
    learn(*same)
    assert len(sites_listed()) == 1
    said = gdbext("triage", tmp_path / "prices/run.log", *KNOWN).stdout
    assert re.search(r"matched +on id, at, fault; a dump lacks pointer", said)


@pytest.mark.parametrize("form", ["text", "json", "junit", "markdown", "html"])
def test_each_format_shows_new_sites_and_unseen_entries(first, form):
    learn(first / "prices", first / "a")
    id, gone = (report(first / bug)["fingerprint"]["id"] for bug in ("prices", "a"))
    Path("known.txt").write_text(Path("known.txt").read_text().replace(id, f"{id}  SHOP-7"))
    said = gdbext("triage", first / "prices", first / "coupon", *KNOWN, "--format", form, status=4)
    assert "pointer cart->coupon, not cart->prices" in said.stdout.replace("&gt;", ">")
    if form == "json":
        assert json.loads(said.stdout)["unseen"] == [
            {"id": gone, "title": "abort in cart_total", "note": None}
        ]
    else:
        assert f"new site of known bug {id}, SHOP-7" in said.stdout
        assert f"{gone}  abort in cart_total" in said.stdout


@pytest.mark.parametrize("feed", ["\n", "\r\n"])
def test_an_entry_without_sites_passes_its_id_until_it_is_tightened(first, feed):
    id = report(first / "prices")["fingerprint"]["id"]
    head, tail = f"\ufeff# ours{feed}{id.upper()}  SHOP-7{feed}", f"{feed}0123456789abcdef"
    Path("known.txt").write_bytes((head + tail).encode())
    said = gdbext("triage", first / "coupon", *KNOWN).stderr
    assert "Entries without sites in known.txt: 2" in said
    assert "--tighten-known" in said
    learn(first / "prices")
    assert not sites_listed()
    done = gdbext("triage", first / "prices", first / "a", *KNOWN, "--tighten-known", status=4)
    assert "Added 0 bugs to known.txt, and 1 site" in done.stderr
    (site,) = sites_listed()
    assert Path("known.txt").read_bytes().decode() == f"{head}    site {site}{feed}{tail}{feed}"
    assert triage(first / "prices", *KNOWN, status=0)["entries_without_sites"] == 1
    triage(first / "coupon", *KNOWN)


def test_an_entry_whose_id_has_changed_is_tightened_under_the_new_one(first):
    learn(first / "prices")
    id, former = report(first / "prices")["fingerprint"]["id"], "0123456789abcdef"
    Path("known.txt").write_text(Path("known.txt").read_text().replace(id, f"{former}  SHOP-7"))
    assert triage(first / "coupon", *KNOWN, status=0)["entries_without_sites"] == 1
    result = triage(first / "prices", *KNOWN, "--tighten-known", status=0)
    assert ([each["id"] for each in result["unseen"]], result["groups"][0]["note"]) == (
        [former],
        "SHOP-7",
    )
    triage(first / "coupon", *KNOWN)


def test_overlapping_runs_keep_every_site(first):
    learn(first / BUGS[0])
    command = ["gdbext", "triage", *KNOWN, "--update-known", "-o", "/dev/null"]
    runs = [subprocess.Popen([*command, first / bug]) for bug in BUGS]
    assert [each.wait() for each in runs] == [0] * len(BUGS)
    assert len(sites_listed()) == len(BUGS)
    assert triage(*(first / bug for bug in BUGS), *KNOWN, status=0)["unseen"] == []


@pytest.mark.parametrize("site", ['{"sorce": "1"}', "cart.c:10", '{"at": 7}', "{} {}", "[]"])
def test_a_damaged_site_is_an_error(first, site):
    Path("known.txt").write_text(f"0123456789abcdef\n  site {site}\n")
    assert "known.txt:2: " in gdbext("triage", first / "a", *KNOWN, status=1).stderr


def test_shards_keep_every_site(first):
    learn(first / "prices", first / "b")
    dumps = [first / bug for bug in BUGS]
    for number in range(2):
        gdbext("triage", *dumps[number::2], *KNOWN, "-o", f"{number}.json", status=4)
    assert triage("1.json", "0.json", *KNOWN) == triage(*dumps, *KNOWN)


def test_an_older_result_matches_by_the_site_of_its_example(first):
    learn(first / "prices")
    for bug, status in (("prices", 0), ("coupon", 4)):
        result = triage(first / bug)
        (group,) = result["groups"]
        del group["sites"], group["members"][0]["site"], group["example"]["fingerprint"]["site"]
        Path("older.json").write_text(json.dumps(result))
        triage("older.json", *KNOWN, status=status)


def test_an_exception_that_was_thrown_again_goes_by_its_words(tmp_path):
    Path("job.cc").write_text(
        "#include <stdexcept>\nint main(int, char **words) {\n"
        "try { throw std::runtime_error(words[1]); }\ncatch (...) { throw; } }\n"
    )
    run("g++", "-g", "job.cc", "-o", "app")
    texts = ('no user "ann" in row 7', 'no user "bo b" in row 12', "the disk is full")
    for number, text in enumerate(texts):
        crash(tmp_path, tmp_path / "app", text).rename(f"dump{number}")
    learn("dump0")
    assert "user" not in Path("known.txt").read_text()
    triage("dump1", *KNOWN, status=0)
    triage("dump2", *KNOWN)


@pytest.mark.parametrize(("file", "status"), [("library.h", 4), ("own.cc", 0)])
def test_only_a_library_s_exception_goes_by_its_words(tmp_path, file, status):
    Path(file).write_text("void load(char *text) { throw std::runtime_error(text); }\n")
    Path("job.cc").write_text(
        f'#include <stdexcept>\n#include "{file}"\n'
        "int main(int, char **words) { load(words[1]); }\n"
    )
    run("g++", "-g", "job.cc", "-o", "app")
    learn(crash(tmp_path, tmp_path / "app", "not an array").rename("listed"))
    triage(crash(tmp_path, tmp_path / "app", "not a number"), *KNOWN, status=status)


def test_a_write_to_a_constant_address_fails_for_its_caller(tmp_path):
    Path("stop.c").write_text(
        "void stop(void) { *(volatile char *)-1 = 0; }\nint one(void) { stop(); return 1; }\n"
        "int main(int count) { if (count > 1) return one(); stop(); return 0; }\n"
    )
    run("gcc", "-w", "-g", "-O1", "-fno-inline", "stop.c", "-o", "app")
    learn(crash(tmp_path, tmp_path / "app").rename("direct"))
    triage(crash(tmp_path, tmp_path / "app", "one"), *KNOWN)


@pytest.mark.parametrize(("old", "new"), [("", "_Noreturn"), ("_Noreturn", "")])
def test_an_entry_survives_a_build_that_declares_otherwise(tmp_path, old, new):
    Path("stop.c").write_text(
        "DECLARED void stop(void) { __builtin_abort(); }\nvoid one(void) { stop(); }\n"
        "int main(int count) { if (count > 1) one(); stop(); return 0; }\n"
    )
    run("gcc", "-w", "-g", f"-DDECLARED={old}", "stop.c", "-o", "app")
    learn(crash(tmp_path, tmp_path / "app").rename("listed"))
    run("gcc", "-w", "-g", f"-DDECLARED={new}", "stop.c", "-o", "app")
    crash(tmp_path, tmp_path / "app").rename("same")
    crash(tmp_path, tmp_path / "app", "one").rename("other")
    result = triage("same", *KNOWN, status=0)
    assert result["groups"][0]["id"] not in Path("known.txt").read_text()
    assert result["unseen"] == []
    triage("other", *KNOWN)
    triage("same", "other", *KNOWN)


def test_the_caller_of_a_helper_may_only_report_an_error(tmp_path):
    Path("stop.c").write_text(
        "void die(void) { __builtin_abort(); }\nvoid report_error(void) { die(); }\n"
        "int main(void) { report_error(); }\n"
    )
    run("gcc", "-g", "stop.c", "-o", "app")
    title = report(crash(tmp_path, tmp_path / "app"))["fingerprint"]["title"]
    assert title == "abort in die < report_error < main"


@pytest.mark.parametrize(("known", "new"), [("prices", "coupon"), ("coupon", "prices")])
def test_the_example_is_at_the_new_site(first, known, new):
    learn(first / known)
    (group,) = triage(first / known, first / new, *KNOWN, "--jobs", "1")["groups"]
    assert group["members"][0]["dump"] == str(first / new)
    assert group["example"]["crash"]["pointer"]["expression"] == f"cart->{new}"
    assert group["example"]["threads"][0]["frames"][0]["function"] == "cart_total"


def test_without_sources_the_distance_tells_aborts_apart(tmp_path):
    for name, shift in (("old", 0), ("new", 3)):
        gaps = ("\n" * (1 + shift), "\n" * 30)
        text = "int main(int count) {%sif (count > 1) __builtin_abort();%s__builtin_abort(); }"
        Path("stop.c").write_text("\n" * 20 * shift + text % gaps)
        run("gcc", "-w", "-g", "stop.c", "-o", name)
    Path("stop.c").unlink()
    Path("old").rename("app")
    learn(crash(tmp_path, tmp_path / "app", "early").rename("listed"))
    Path("new").rename("app")
    triage(crash(tmp_path, tmp_path / "app", "early").rename("same"), *KNOWN, status=0)
    (group,) = triage(crash(tmp_path, tmp_path / "app"), *KNOWN)["groups"]
    assert group["sites"][0]["differs"] == ["34 lines into its function, not about 1"]


def test_a_panic_has_its_column(tmp_path):
    line = "    let _ = std::env::args().nth(1).unwrap();"
    Path("job.rs").write_text(f"fn main() {{\n{line}\n}}\n")
    run("rustc", "-g", "-Cpanic=abort", "job.rs", "-o", "app")
    site = report(crash(tmp_path, tmp_path / "app"))["fingerprint"]["site"]
    # Older compilers point to the start of the expression.
    assert site["column"] - 1 in (line.index("unwrap"), line.index("std"))


def test_planted_bugs(tmp_path):
    def build(folder, release):
        return planted.build_stb(folder, release, "-O0")

    first, later = planted.crashes(tmp_path, build, 60, planted.RELEASES[:2]).values()
    score = planted.score(first, later, planted.RULES["id and site, with sources"])
    assert len(later) >= 50
    by_id = planted.score(first, later, planted.RULES["The id alone"])
    assert score.passed_if_distinct <= 0.2 < by_id.passed_if_distinct
    assert score.failed <= by_id.failed + 0.04


def app_of(text, *flags):
    Path("job.c").write_text(text)
    run("gcc", "-w", "-g", *flags, "job.c", "-o", "app")
    return Path("app").resolve()


def test_a_new_abort_does_not_take_the_place_of_a_known_one(tmp_path):
    text = "int main(int count) {\n%s if (count == 2) {\n  abort();\n }\n%s}\n"
    other = " if (count == %d) {\n  abort();\n }\n"
    learn(crash(tmp_path, app_of(text % ("", other % 3)), "a").rename("listed"))
    app = app_of(text % (other % 1, other % 3))
    triage(crash(tmp_path, app, "a").rename("same"), *KNOWN, status=0)
    triage(crash(tmp_path, app), *KNOWN)


@pytest.mark.parametrize(
    ("check", "status"), [("if (!ok) abort()", 4), ("assert(ok)", 4), ("assert(ok > 0)", 0)]
)
def test_a_bare_check_at_the_start_of_a_function_fails_for_its_caller(tmp_path, check, status):
    app = app_of(
        f"#include <assert.h>\nvoid must(int ok) {{ {check}; }}\nvoid pay(void) {{ must(0); }}\n"
        "int main(int count) { if (count > 1) pay(); must(0); }\n"
    )
    learn(crash(tmp_path, app).rename("listed"))
    triage(crash(tmp_path, app, "pay"), *KNOWN, status=status)


def test_two_panics_of_one_line(tmp_path):
    Path("job.rs").write_text(
        "fn main() {\n let rows = vec![None::<u8>];\n"
        " rows[std::env::args().count() - 1].unwrap();\n}\n"
    )
    run("rustc", "-g", "-Cpanic=abort", "job.rs", "-o", "app")
    learn(crash(tmp_path, tmp_path / "app").rename("listed"))
    triage(crash(tmp_path, tmp_path / "app", "beyond"), *KNOWN)


SANITIZED = """#include <stdlib.h>
int main(int count, char **words) {
    char *block = malloc(64), *none = 0;
    if (count == 1) return none[0];
    if (count == 2) return none[1];
    if (count == 3) free(block);
    if (count < 5) free(count == 3 ? block : block + 8);
    ((void (*)(void))words)();
}
"""


def sanitized_logs(text, with_source):
    """One for each bug. The program is gone."""
    app = app_of(text, "-fsanitize=address")
    for count in range(5):
        Path(f"{count}.log").write_text(run(app, *"x" * count, status=1).stderr)
    app.unlink()
    if not with_source:
        Path("job.c").unlink()
    return [f"{count}.log" for count in range(5)]


@pytest.mark.parametrize("with_source", [True, False])
def test_the_logs_of_a_sanitizer(with_source):
    logs = sanitized_logs(SANITIZED, with_source)
    learn(logs[0], logs[2])
    triage(logs[0], logs[2], *KNOWN, status=0)
    triage(logs[1], *KNOWN)
    assert triage(logs[3], *KNOWN)["groups"][0]["sites"][0]["differs"] == [
        "finding free, not double-free"
    ]
    assert report(logs[4])["fingerprint"]["generic"]  # its one frame is on the stack
    shifted = sanitized_logs("\n\n" + SANITIZED, with_source)
    triage(shifted[0], *KNOWN, status=0 if with_source else 4)


def test_the_collectors_session_reads_no_source_that_a_sender_names(first):
    for dump in (first / "a", sanitized_logs(SANITIZED, True)[0]):
        for local_sources in (True, False):
            with Session([first], local_sources=local_sources) as session:
                site = session.report(dump).fingerprint.site
            assert bool(site.source) == local_sources, dump


def test_dumps_that_pass_without_their_source_are_counted(first, tmp_path):
    learn(first / "a")
    assert "source" not in gdbext("triage", first / "a", *KNOWN).stderr
    release(tmp_path, "\n" + SOURCE, bugs=["a"])
    Path("cart.c").unlink()
    assert "without a look at the source: 1 dump." in gdbext("triage", "a", *KNOWN).stderr


def test_an_id_alone_does_not_open_its_entry(first):
    learn(first / "prices")
    with Path("known.txt").open("a") as known:
        known.write(report(first / "prices")["fingerprint"]["id"])
    triage(first / "coupon", *KNOWN)
