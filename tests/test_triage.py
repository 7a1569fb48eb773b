"""crash-triage: inputs, exit status, workers, known lists and shards."""

import json
import os
import pty
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from gdbext import build_id
from gdbext.triage.workers import Lost, run_each
from support.cores import crash
from support.servers import http_server, wait_until
from support.shop import NIGHT, build_shop, by_function, leave_cores, triage
from support.tools import gdb, gdbext, report, run, shell


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return build_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def night(shop, tmp_path_factory):
    return leave_cores(shop, tmp_path_factory.mktemp("night") / "cores")


@pytest.fixture
def cores(night, tmp_path, monkeypatch):
    """A copy of the night's cores in the current folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(night, "cores", copy_function=os.link)
    return Path("cores")


def counts(result):
    return {name: group["count"] for name, group in by_function(result).items()}


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_groups_by_bug_with_the_ids_of_reports(cores):
    result = triage(cores)
    assert counts(result) == {"cart_total": 4, "cart_add": 2, "complain": 2}
    assert (result["schema"], result["failed"]) == (1, [])
    first = result["groups"][0]
    assert first["dumps"] == [f"cores/core.{n}.{bug}" for n, bug in enumerate(NIGHT[:4])]
    assert first["id"] == report(first["dumps"][2])["fingerprint"]["id"]
    assert (first["known"], first["owners"]) == (False, [])
    assert first["call_paths"] == [
        {"functions": ["cart_total", "main"], "dumps": 3},
        {"functions": ["cart_total", "preview", "main"], "dumps": 1},
    ]
    text = gdbext("triage", cores, status=4).stdout
    assert text.startswith("8 dumps, 3 bugs: 3 new, 0 known.\n")
    assert "1 x cart_total < preview < main" in text


def test_dumps_are_found_by_content_and_the_rest_is_passed_over(cores, shop):
    shell(
        f"""mkdir -p a/b; zstd -q core.0.total -o a/b/packed; gzip -c core.1.total >'a/x: y.bin'
        gdbext report --format json core.4.add -o a/saved.json
        gdbext modules --format json core.4.add -o a/modules.json
        cp {shop} a; echo 'int x;' >a/core.c; echo hello >a/notes; : >a/empty.log; mkfifo a/pipe
        echo '{{"modules": []}}' >a/other.json; ln -s .. a/loop""",
        cores,
    )
    result = triage(cores, cores / "a", "./cores//core.0.total", cores.resolve() / "a/notes")
    assert counts(result) == {"cart_total": 6, "cart_add": 3, "complain": 2}
    assert result["failed"] == []


def test_standard_input_is_a_dump(cores):
    assert counts(triage("-", input=(cores / "core.4.add").read_bytes())) == {"cart_add": 1}


def test_a_crash_never_turns_into_a_green_job(cores):
    gdbext("triage", cores, "--known", "known", "--update-known")
    gdbext("triage", cores, "--format", "json", "-o", "whole.json", status=4)
    shell(
        """: >core; echo junk >core.77; echo junk >x.dmp; ln -s nowhere core.78; mkfifo core.79
        head -c 300 core.0.total >cut; head -c 900 ../whole.json >shard.json; : >../empty.json
        sed 's/"call_path": 0/"call_path": 9/' ../whole.json >odd.json
        sed 's/"schema": 1/"schema": 2/' ../whole.json >later.json
        echo '{"schema": 1, "exited": {"signal": "SIGKILL"}}' >gone.json""",
        cores,
    )
    result = triage(cores, "empty.json", "--known", "known", status=3)
    errors = {Path(each["path"]).name: each["error"] for each in result["failed"]}
    causes = {
        "core": "is empty",
        "core.77": "is not a core",
        "x.dmp": "is not a core",
        "core.78": "cannot be read",
        "core.79": "is not a regular file",
        "cut": "is truncated",
        "shard.json": "is not valid JSON",
        "empty.json": "is empty",
        "odd.json": "is not a result",
        "later.json": "has schema 2",
        "gone.json": "reports a SIGKILL",
    }
    assert {name: error[: len(causes[name])] for name, error in errors.items()} == causes
    assert sum(counts(result).values()) == len(NIGHT)
    triage(cores, status=4)


def test_exit_status(cores):
    os.mkdir("none")
    assert gdbext("triage", "none").stdout == "No dumps.\n"
    assert "absent does not exist" in gdbext("triage", cores, "absent", status=1).stderr
    assert "--update-known" in gdbext("triage", cores, "--known", "absent", status=1).stderr
    gdbext("triage", cores, "--update-known", status=2)
    gdbext("triage", cores, "--jobs", "0", status=2)
    gdbext("triage", cores, "--fail-on", "none")
    gdbext("triage", cores, "--known", "known", "--update-known")
    gdbext("triage", cores, "--known", "known")
    gdbext("triage", cores, "--known", "known", "--fail-on", "crash", status=4)


def test_a_known_bug_without_symbols_is_incomplete(tmp_path):
    cores = leave_cores(build_shop(tmp_path, "-s"), tmp_path / "cores", ["total"])
    known = ("--known", tmp_path / "known")
    text = gdbext("triage", cores, *known, "--update-known", status=3).stdout
    assert "1 known. 1 incomplete report." in text
    assert "No symbols for shop" in text


def test_in_gdb_with_a_live_process(cores, shop):
    commands = ("break main", "run none", "crash-triage cores -o out.json", "continue")
    done = gdb(*commands, arguments=[shop], status=4)
    assert "exited normally" in done.stdout
    assert json.loads(Path("out.json").read_text()) == triage(cores)
    once = gdb("python import sys; sys.executable = ''", "crash-triage cores", status=4).stdout
    assert once == gdbext("triage", cores, status=4).stdout


def test_private_data_only_when_asked(cores):
    assert "hunter2" not in json.dumps(triage(cores))
    gdbext("triage", cores / "core.0.total", "--env", "--full", "-o", "all.json", status=4)
    for result in (json.loads(Path("all.json").read_text()), triage("all.json", "--env", "--full")):
        example = result["groups"][0]["example"]
        assert "SECRET=hunter2" in example["process"]["environment"]
        variables = example["threads"][0]["frames"][0]["variables"]
        assert {each["name"]: each["value"] for each in variables} == {"items": "2", "total": "14"}
    assert triage("all.json") == triage(cores / "core.0.total")


def test_symbols_are_fetched_once(tmp_path):
    program = build_shop(tmp_path)
    cores = leave_cores(program, tmp_path / "cores")
    served = tmp_path / "served" / "buildid" / build_id(program)
    served.mkdir(parents=True)
    shutil.copy(program, served / "debuginfo")
    program.rename(served / "executable")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "served")

        def log_request(self, *_):
            asked.append(self.path)

    with http_server(Handler) as url:
        cold, warm = (triage(cores, "-j", "4", env={"DEBUGINFOD_URLS": url}) for _ in range(2))
    assert counts(cold) == {"cart_total": 4, "cart_add": 2, "complain": 2}
    assert cold == warm
    ours = Counter(path.rpartition("/")[2] for path in asked if served.name in path)
    assert ours.pop(".gdbext-releases") <= 4  # a few bytes, which each worker may ask for
    assert ours == {"executable": 1}


def test_progress_shows_on_a_terminal_only(cores):
    assert gdbext("triage", cores, status=4).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        ["gdbext", "triage", cores], stdout=subprocess.DEVNULL, stderr=theirs, check=False
    )
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"Read 8 of 8 files" in shown
    assert shown.endswith(b"\r\x1b[K")


# Workers


def test_a_job_that_dies_hangs_or_raises_costs_only_itself():
    def job(name, heartbeat):
        if name == "dies":
            os.kill(os.getpid(), signal.SIGSEGV)
        if name == "stops":
            os.kill(os.getpid(), signal.SIGSTOP)
        while name == "spins":
            heartbeat("Reading", 5, 10)
        return name * 100_000 if name != "raises" else 1 // 0

    before = children_of(os.getpid())
    results = dict(run_each(job, ["a", "dies", "b", "stops", "spins", "raises", "c"], 3, 1.0))
    lost = {name: each.reason for name, each in results.items() if isinstance(each, Lost)}
    assert [results[name] for name in "abc"] == [name * 100_000 for name in "abc"]
    assert "Segmentation fault" in lost["dies"]
    assert "ZeroDivisionError" in lost["raises"]
    assert lost["stops"] == lost["spins"] == "made no progress for 1 s; raise --timeout"
    assert children_of(os.getpid()) == before


def test_a_dump_that_never_comes_is_given_up(cores):
    os.mkfifo("a-pipe")
    with open("a-pipe", "r+b", buffering=0):
        result = triage("a-pipe", cores, "--timeout", "1", "-j", "2")
    assert [each["path"] for each in result["failed"]] == ["a-pipe"]
    assert sum(counts(result).values()) == len(NIGHT)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -9)])
def test_workers_end_with_their_parent(number, status):
    argv = ["gdbext", "triage", "-"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        wait_until(lambda: children_of(parent.pid), "a worker")
        (worker,) = children_of(parent.pid)
        wait_until(lambda: os.readlink(f"/proc/{worker}/fd/1") == os.devnull, "its start")
        parent.send_signal(number)
        assert parent.wait() == status
        wait_until(lambda: is_gone(worker), "the worker's end")


# Known lists


def test_update_known_keeps_what_users_wrote(cores):
    known = Path("known.txt")
    gdbext("triage", "cores/core.0.total", "--known", known, "--update-known")
    id = by_function(triage(cores))["cart_total"]["id"]
    written = "# ours \udcff\n" + known.read_text().replace(id, f"{id}  SHOP-7 #12") + "# the end"
    known.write_bytes(written.replace("\n", "\r\n").encode(errors="surrogateescape"))
    before = known.read_bytes()
    groups = by_function(triage(cores, "--known", known))
    assert {name: (group["known"], group["note"]) for name, group in groups.items()} == {
        "cart_total": (True, "SHOP-7 #12"),
        "cart_add": (False, None),
        "complain": (False, None),
    }
    assert "Added 2 bugs" in gdbext("triage", cores, "--known", known, "--update-known").stderr
    after = known.read_bytes()
    assert after.startswith(before + b"\r\n")
    assert after.count(b"\n") == after.count(b"\r\n")
    gdbext("triage", cores, "--known", known, "--update-known")
    assert known.read_bytes() == after


def test_a_known_bug_stays_known_in_another_build(cores, tmp_path):
    gdbext("triage", cores, "--known", "known", "--update-known")
    later = leave_cores(build_shop(tmp_path / "later", "-O2"), tmp_path / "more", ["total", "add"])
    assert len(triage(later, "--known", "known", status=0)["groups"]) == 2


def test_typed_ids(cores):
    first, second, third = (group["id"] for group in triage(cores)["groups"])
    Path("known").write_text(f"\ufeff{first.upper()}: flaky\n\n  {second}\t# old\nbug {third}")
    groups = triage(cores, "--known", "known", status=0)["groups"]
    assert [group["note"] for group in groups] == ["flaky", "old", None]


def test_entries_of_another_version_are_matched_by_their_frames(cores):
    known = Path("known")
    gdbext("triage", cores, "--known", known, "--update-known")
    older = re.sub(r"(?m)^[0-9a-f]{16}", lambda id: id[0][::-1] + " kept", known.read_text())
    known.write_text(re.sub(r"rules \d+", "rules 0", older))
    assert {group["note"] for group in triage(cores, "--known", known, status=0)["groups"]} == {
        "kept"
    }


def test_new_noise_rules_keep_the_listed_bug_and_show_the_one_it_hid(cores):
    gdbext("triage", cores, "--known", "known", "--update-known")
    gdbext("triage", cores, "-o", "before.json", status=4)
    gdbext("report", "cores/core.7.ship", "--format", "json", "-o", "ship.json")
    Path("gdbext.ini").write_text("[noise]\nfunctions = complain\n")
    groups = by_function(triage(cores, "ship.json", "--known", "known"))
    assert (groups["pay"]["known"], groups["ship"]["known"]) == (True, False)
    assert groups["ship"]["dumps"] == ["cores/core.7.ship", "ship.json"]
    assert "another gdbext.ini" in gdbext("triage", "before.json", status=4).stderr


def test_an_id_of_machinery_alone_is_never_known(cores):
    Path("gdbext.ini").write_text("[noise]\nmodules = shop\n")
    (group,) = triage("cores/core.6.pay", "--known", "known", "--update-known")["groups"]
    assert group["id"] not in Path("known").read_text()
    Path("known").write_text(group["id"])
    triage("cores/core.6.pay", "--known", "known", status=4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format 2\n", "update gdbext"),
        ("# a\n<<<<<<< HEAD\n", "known:2: '<<<<<<< HEAD' is neither"),
        ("0123456789abcde note\n", "known:1:"),
        ("0123456789abcdef\n frame {\n", "known:2:"),
        ("0123456789abcdef\n kind abort\n kind trap\n", "the id above it is missing"),
        ('0123456789abcdef\n kind abort\n frame {"function": "f\\u0000"}\n', "known:1:"),
    ],
)
def test_a_faulty_known_list_is_refused_and_left_alone(text, cause, tmp_path):
    (tmp_path / "known").write_text(text)
    done = gdbext("triage", ".", "--known", "known", "--update-known", cwd=tmp_path, status=1)
    assert cause in done.stderr
    assert (tmp_path / "known").read_text() == text


# Shards

ENDINGS = ("json", "xml", "md", "html", "txt")


def every_format(name, *arguments):
    outputs = [word for ending in ENDINGS for word in ("-o", f"{name}.{ending}")]
    gdbext("triage", *arguments, "--known", "known", "--owners", "CODEOWNERS", *outputs, status=4)
    return [Path(f"{name}.{ending}").read_bytes() for ending in ENDINGS]


def test_any_order_jobs_and_shards_give_the_result_of_one_run(cores):
    (cores / "core.empty").touch()
    whole = (cores / "core.0.total").read_bytes()
    (cores / "core.0.cut").write_bytes(whole[: len(whole) - 8192])
    Path("CODEOWNERS").write_text("cart/ @shop/cart\n")
    gdbext("triage", "cores/core.4.add", "--known", "known", "--update-known")
    expected = every_format("one", cores, "-j", "1")
    files = list(cores.iterdir())
    rng = random.Random(1)
    for jobs in (2, 3, 16):
        rng.shuffle(files)
        assert every_format("again", *files, "-j", jobs) == expected
        first, second = sorted(rng.sample(range(1, len(files)), 2))
        gdbext("triage", *files[:first], "-o", "a.json", "--fail-on", "none")
        gdbext("triage", "a.json", *files[first:second], "-o", "b.json", "--fail-on", "none")
        # Shards may overlap, and be mixed with dumps.
        assert every_format("merged", "b.json", "a.json", *files[second - 1 :]) == expected


def test_shards_of_gnu_parallel(cores):
    os.mkdir("shards")
    command = "gdbext triage --fail-on none -o shards/{#}.json {}"
    run(
        "parallel", "--will-cite", "-N3", command, ":::", *cores.iterdir(), env={"HOME": Path.cwd()}
    )
    assert triage("shards") == triage(cores)
    for name in ("direct", "merged"):
        source = cores if name == "direct" else "shards"
        gdbext("triage", source, "--known", name, "--update-known")
    assert Path("direct").read_text() == Path("merged").read_text()


def test_saved_reports_group_like_their_dumps(cores):
    expected = triage(cores)
    for core in list(cores.iterdir()):
        saved = gdbext("report", "--format", "json", core).stdout
        core.unlink()
        core.write_text(saved)
    assert triage(cores) == expected


def test_two_machines_may_use_one_path(shop, tmp_path):
    for machine in ("a", "b"):
        crash(tmp_path, shop, "total")
        gdbext("triage", "core", "-o", f"{machine}.json", cwd=tmp_path, status=4)
    assert triage("a.json", "b.json", cwd=tmp_path)["groups"][0]["dumps"] == ["core", "core"]


def test_an_earlier_output_among_the_dumps_is_not_read(cores):
    gdbext("triage", cores, "-o", "cores/out.json", status=4)
    for core in cores.glob("core.*"):
        core.unlink()
    gdbext("triage", cores, "-o", "cores/out.json")
