"""The commands inside real gdbs."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pexpect
import pytest

from gdbext.paths import LOADER
from support import cores
from support.corpus import Case, wait_for_rest
from support.elfcore import Core, Load
from support.tools import functions, gdb, gdbext, report, run, shell


def test_batch_prints_the_report_and_nothing_else(corpus, any_gdb):
    core = corpus("odd-path").zst
    for form in ("text", "json"):
        done = gdb(f"crash-report --format {form} {core}", program=any_gdb)
        assert done.stdout == gdbext("report", "--format", form, core).stdout
        assert not done.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("{whole}", 0),
        ("{partial}", 0),
        ("/nonexistent", 1),
        ("--no-such-option", 2),
        ("", 2),
        ("--fail-on incomplete {whole}", 0),
        ("--fail-on incomplete {partial}", 3),
        ("--fail-on crash,incomplete {partial}", 4),
    ],
)
def test_exit_status(corpus, any_gdb, arguments, status):
    arguments = arguments.format(whole=corpus("plain-o0").zst, partial=corpus("binary-gone").zst)
    gdbext("report", *arguments.split(), status=status)
    gdb(f"crash-report {arguments}", program=any_gdb, status=status)
    assert (
        "$1 = 2"
        in gdb(f"crash-report {arguments}", "print 1 + 1", program=any_gdb, status=status).stdout
    )


def test_own_quit_status_and_interactive_sessions_are_left_alone(any_gdb):
    gdb("crash-report /nonexistent", "quit 7", program=any_gdb, status=7)
    run(any_gdb, "-nx", "-q", "-x", LOADER, input="crash-report /nonexistent\nquit\n")


def test_help_and_completion(any_gdb, tmp_path):
    (tmp_path / "core.zst").touch()
    lines = ["crash-rep", "crash-report --sym", "crash-report --format j", "crash-load co"]
    commands = [
        "help crash-modules",
        "crash-report --help",
        *(f"complete {line}" for line in lines),
    ]
    text = gdb(*commands, program=any_gdb, cwd=tmp_path).stdout
    assert "Show each module's build ID" in text
    assert "--fail-on WHAT" in text
    completed = [
        "crash-report",
        "crash-report --symbols",
        "crash-report --format json",
        "crash-load core.zst",
    ]
    assert [line.strip() for line in text.splitlines()[-4:]] == completed


def test_python_functions_work_and_start_up_loads_nothing(corpus, any_gdb):
    loaded = "python import sys; print(sorted(name for name in sys.modules if 'gdbext' in name))"
    found = f"gdbext.report('{corpus('inline-o2').zst}')"
    call = f"python import gdbext; print({found}.threads[0].frames[0].function)"
    lines = gdb(loaded, call, program=any_gdb).stdout.splitlines()
    assert lines == ["['gdbext', 'gdbext.commands', 'gdbext.plugin']", "t_remember"]


def test_colour_on_a_terminal(corpus):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(["gdbext", "report", corpus("plain-o0").zst], stdout=theirs, env=env, check=True)
    assert b"\x1b[1;33mt_remember\x1b[0m" in os.read(ours, 4096)


def test_threads_with_one_stack_are_grouped(tmp_path):
    source = """#include <pthread.h>
        #include <unistd.h>
        pthread_mutex_t lock;
        void *idle(void *p) { pthread_mutex_lock(&lock); return p; }
        int main() { pthread_t t; pthread_mutex_lock(&lock);
            for (int i = 0; i < 5; i++) pthread_create(&t, 0, idle, 0);
            write(1, "ready", 5); pause(); }"""
    run("gcc", "-g", "-pthread", "-xc", "-", "-o", tmp_path / "app", input=source)
    process = cores.start(tmp_path, "./app")
    os.kill(wait_for_rest(tmp_path, process), 6)
    text = gdbext("report", cores.collect(tmp_path, process)).stdout
    assert re.search(r"5 threads with the same stack \([-\d, ]+\), waiting for mutex", text)
    assert text.count(" idle ") == 1


def test_run_then_report(corpus, any_gdb, tmp_path):
    case = corpus("uncaught-exception")
    command = f"crash-report --full --fail-on crash --format json -o {tmp_path}/out"
    gdb("run", "up 2", command, program=any_gdb, arguments=[case.folder / "app"], status=4)
    found = json.loads((tmp_path / "out").read_text())
    case.check_stacks(found)
    case.check_cause(found)
    assert found["fingerprint"] == case.report()["fingerprint"]
    assert any(frame.get("variables") for frame in found["threads"][0]["frames"])


def test_a_breakpoint_is_no_crash_and_the_selection_stays(corpus, any_gdb):
    commands = ["break t_total", "run", "up", "crash-report --fail-on crash", "frame"]
    text = gdb(*commands, program=any_gdb, arguments=[corpus("plain-o0").folder / "app"]).stdout
    assert "was still alive: snapshot" in text
    assert "in t_invoice" in text.splitlines()[-2]


@pytest.mark.parametrize(("program", "status"), [("/bin/true", 0), ("/bin/false", 1)])
def test_a_program_that_exits_by_itself(any_gdb, program, status):
    done = gdb(
        "run", "crash-report --fail-on crash", program=any_gdb, arguments=[program], status=status
    )
    assert f"exited by itself with status {status}" in done.stdout


def test_a_signal_that_does_not_kill_is_no_crash(tmp_path, any_gdb):
    source = "#include <signal.h>\nint main() { signal(SIGPIPE, SIG_IGN); raise(SIGPIPE); }"
    run("gcc", "-xc", "-", "-o", tmp_path / "app", input=source)
    done = gdb(
        "run",
        "crash-report --fail-on crash",
        program=any_gdb,
        arguments=[tmp_path / "app"],
        status=1,
    )
    assert "handle SIGPIPE nostop" in done.stderr


def test_live_report_after_main_has_exited_in_the_c_locale(tmp_path, any_gdb):
    source = """#include <pthread.h>
        void *late(void *first) { pthread_join((pthread_t)first, 0); return *(void **)8; }
        int main() { pthread_t t; pthread_create(&t, 0, late, (void *)pthread_self());
            pthread_exit(0); }"""
    run("gcc", "-g", "-pthread", "-xc", "-", "-o", tmp_path / "prög", input=source)
    commands = ("run", f"crash-report --fail-on crash -o {tmp_path}/bericht-ü")
    gdb(*commands, program=any_gdb, arguments=[tmp_path / "prög"], env={"LC_ALL": "C"}, status=4)
    assert "null-dereference in late" in (tmp_path / "bericht-ü").read_text("utf-8")


def test_a_report_that_cannot_be_written_fails_the_job(corpus, any_gdb):
    command = f"{any_gdb} -nx -batch -x {LOADER} -ex 'crash-report core.zst' > /dev/full"
    assert "cannot write" in shell(command, corpus("plain-o0").folder, status=1).stderr


def test_attached_hung_process_is_reported_and_lives_on(corpus, tmp_path):
    # Lets gdb attach even where only parents may.
    allow = """#include <sys/prctl.h>
        __attribute__((constructor)) void allow() { prctl(PR_SET_PTRACER, -1L); }"""
    run("gcc", "-shared", "-xc", "-", "-o", tmp_path / "allow.so", input=allow)
    with open(tmp_path / "output.txt", "w") as log:
        process = subprocess.Popen(
            [corpus("deadlock").folder / "app"],
            stderr=log,
            env={"LD_PRELOAD": tmp_path / "allow.so"},
        )
    try:
        pid = wait_for_rest(tmp_path, process)
        text = gdb("crash-report --fail-on crash", arguments=["-p", pid], status=4).stdout
        assert "was still alive: deadlock" in text
        assert wait_for_rest(tmp_path, process) == pid
    finally:
        process.kill()
        process.wait()


def test_core_that_gdb_has_loaded(corpus, any_gdb):
    case = corpus("stripped")
    text = gdb(
        "crash-report", program=any_gdb, arguments=[case.folder / "symbols/app", case.core]
    ).stdout
    assert "null-dereference in t_copy_header" in text


SHOP = """#include <string>
#include <vector>
thread_local int order_number = 41;
void check(const std::vector<std::string> &basket);
int main() { order_number++; std::vector<std::string> basket{"tea", "jam"}; check(basket); }
"""
CHECK = """#include <cassert>
#include <string>
#include <vector>
void check(const std::vector<std::string> &basket) {
    int limit = 1;
    std::string *wild = (std::string *)8, &broken = *wild;
    assert(basket.size() <= limit); // the guilty line
}
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A crash whose files are only in `store`. Another build has taken the library's place."""
    folder = tmp_path_factory.mktemp("shop") / "my shop"
    folder.mkdir()
    (folder / "main.cc").write_text(SHOP)
    (folder / "check.cc").write_text(CHECK)
    library = "g++ -g -fPIC -shared check.cc -o libcheck.so"
    shell(
        f"{library}; g++ -g main.cc -o app -L. -lcheck;"
        "mkdir store; cp app libcheck.so store; strip app libcheck.so",
        folder,
    )
    cores.crash(folder, "./app", env={"LD_LIBRARY_PATH": "."})
    shell(
        'id=$(readelf -n libcheck.so | sed -n "s/.*Build ID: //p");'
        'install -D check.cc "store/buildid/$id/source$PWD/check.cc";'
        f"sed -i s/check/impostor/ check.cc; {library}; rm app check.cc; zstd -q --rm core",
        folder,
    )
    return folder


def test_load(shop, any_gdb):
    commands = ["info locals", "print basket", "print order_number", "list", "bt", "info threads"]
    text = gdb("crash-load --symbols store core.zst", *commands, program=any_gdb, cwd=shop).stdout
    assert "limit = 1" in text
    assert '{"tea", "jam"}' in text
    assert "$2 = 42" in text
    assert "the guilty line" in text
    assert re.search(r"in main \(\) at main.cc:5", text)
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/loaded/*"))


def enlarged(core, folder):
    """A copy that is large enough to be unpacked while gdb reads the program."""
    parts = Core(core)
    parts.loads.append(Load(1 << 46 | 1 << 45, 130 << 20, 6, bytes(130 << 20)))
    run("zstd", "-q1", "--rm", parts.write(folder / "large"))
    return folder / "large.zst"


@pytest.fixture(scope="module")
def large(shop):
    run("zstd", "-qd", "core.zst", "-o", "plain", cwd=shop)
    return enlarged(shop / "plain", shop)


def test_load_reads_the_program_while_it_unpacks(shop, large, any_gdb):
    watch = (
        "python gdb.events.new_objfile.connect("
        "lambda e: loads.append((e.new_objfile.filename, "
        "'gdbext.plugin.unpacking' in sys.modules)))"
    )
    commands = ["info locals", "print basket", "list", "bt", "crash-report"]
    show = "python print('read', [early for name, early in loads if name.endswith('/app')])"
    text = gdb(
        *("python import sys; loads = []", watch),
        *(f"crash-load --symbols store {large.name}", *commands, show),
        program=any_gdb,
        cwd=shop,
    ).stdout
    assert "read [True]" in text
    assert '{"tea", "jam"}' in text
    assert "the guilty line" in text
    assert re.search(r"in main \(\) at main.cc:5", text)
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/loaded/*"))


def test_large_core_from_the_shell(shop, large):
    done = gdbext("debug", "--symbols", shop / "store", large, "--batch", "--ex", "print limit")
    assert "$1 = 1" in done.stdout


def test_program_is_read_again_if_the_stacks_need_more_files(tmp_path):
    case = Case("split-dwarf", tmp_path / "case")
    shell("mkdir symbols; mv main.dwo app symbols", case.folder)
    load = f"crash-load --symbols {case.folder}/symbols {enlarged(case.core, tmp_path)}"
    assert re.search(r"t_fetch \(\w+=", gdb(load, "bt").stdout)
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/loaded/*"))


def test_failed_load_takes_the_program_out_again(shop, large):
    state = "python print('state', gdb.objfiles(), gdb.parameter('sysroot'))"
    limit = "python import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (64 << 20, 64 << 20))"
    ignore = "python import signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)"
    load = f"crash-load --symbols store {large.name}"
    done = gdb(limit, ignore, state, load, state, cwd=shop, status=1)
    assert "cannot write a temporary file" in done.stderr
    before, after = re.findall("state .*", done.stdout)
    assert before == after
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("gdbext/loaded/*"))


def test_load_never_uses_another_build(shop, any_gdb):
    text = gdb(
        "crash-load core.zst", "bt", "info functions impostor", program=any_gdb, cwd=shop
    ).stdout
    assert "No symbols for libcheck.so" in text
    assert "impostor(" not in text


def test_second_load_leaves_nothing_and_settings_come_back(shop, corpus, any_gdb):
    names = ["sysroot", "solib-search-path", "debug-file-directory", "directories", "confirm"]
    settings = f"python import os; print('settings', *map(gdb.parameter, {names}), os.getcwd())"
    done = gdb(
        *("set sysroot /opt/mine", "directory store", settings),
        "crash-report --symbols store core.zst -o /dev/null",
        settings,
        *("crash-load", "print limit"),
        f"crash-load {corpus('plain-o0').zst}",
        *("info sharedlibrary", "core-file", settings),
        program=any_gdb,
        cwd=shop,
    )
    assert "$1 = 1" in done.stdout
    assert "libcheck" not in done.stdout.partition("t_remember")[2]
    first, *later = re.findall(r"settings .*", done.stdout)
    assert later == [first, first]


@pytest.mark.parametrize("add", ["add-inferior", "add-inferior -no-connection"])
def test_each_inferior_keeps_its_core(shop, corpus, any_gdb, add):
    names = ["sysroot", "debug-file-directory", "directories"]
    settings = f"python print('settings', *map(gdb.parameter, {names}))"
    done = gdb(
        *(settings, "crash-load --symbols store core.zst"),
        *(add, "inferior 2", f"crash-load {corpus('plain-o0').zst}"),
        *("echo FIRST\\n", "inferior 1", "bt", "list check.cc:7"),
        *("crash-report --fail-on incomplete", "core-file"),
        *("echo SECOND\\n", "inferior 2", "remove-inferiors 1", "bt", "crash-report"),
        "python import glob, os; print(glob.glob(os.environ['XDG_CACHE_HOME'] + '/*/loaded/*'))",
        *("core-file", settings),
        program=any_gdb,
        cwd=shop,
    )
    loading, first, second = re.split("FIRST|SECOND", done.stdout)
    assert "Inferior 1 has another build of app." in loading
    assert re.search(r"in main \(\) at main.cc:5", first)
    assert "the guilty line" in first
    assert re.search(r"#0 .*t_remember \(", second)
    assert second.splitlines()[-2].count("/loaded/") == 1
    assert "reopening" not in done.stderr
    before, after = re.findall(r"settings .*", done.stdout)
    assert before == after


def test_load_asks_before_killing_a_process(corpus, any_gdb):
    case = corpus("plain-o0")
    command = ["-nx", "-q", "-x", LOADER, "-ex", "run", str(case.folder / "app")]
    with pexpect.spawn(any_gdb, command, env={**os.environ, "TERM": "dumb"}, timeout=20) as session:
        for answer, connection in (("n", "(native)"), ("y", "(core)")):
            for prompt, line in (
                ("(gdb) ", f"crash-load {case.zst}"),
                ("(y or n) ", answer),
                ("(gdb) ", "info inferiors"),
            ):
                session.expect_exact(prompt)
                session.sendline(line)
            assert session.expect_exact([connection, "(gdb) "]) == 0


def test_load_finds_split_dwarf_that_has_moved(tmp_path, any_gdb):
    case = Case("split-dwarf", tmp_path / "case")
    shell("mkdir symbols; mv main.dwo app symbols", case.folder)
    report("--symbols", case.folder / "symbols", case.zst)  # so that the cache has the answers
    assert (
        "t_fetch"
        in gdb(
            f"crash-load --symbols {case.folder}/symbols {case.zst}", "bt", program=any_gdb
        ).stdout
    )


def test_debug_from_the_shell(shop, corpus, tmp_path):
    done = gdbext("debug", "--symbols", shop / "store", shop / "core.zst", input="print limit\n")
    assert "$1 = 1" in done.stdout
    gdbext("report", "--format", "json", "-o", tmp_path / "saved", corpus("plain-o0").zst)
    assert "only cores can be loaded" in gdbext("debug", tmp_path / "saved", status=1).stderr


def test_full(shop):
    arguments = ("--symbols", shop / "store", shop / "core.zst")
    assert "jam" not in gdbext("report", *arguments).stdout
    thread = report("--full", *arguments)["threads"][0]
    frame = thread["frames"][[(name or "")[:6] for name in functions(thread)].index("check(")]
    values = {variable["name"]: variable for variable in frame["variables"]}
    assert values["basket"]["argument"]
    assert '{"tea", "jam"}' in values["basket"]["value"]
    assert values["limit"]["value"] == "1"
    assert "broken" in values
    text = gdb("crash-report --full --symbols store core.zst", "info files", cwd=shop).stdout
    assert "limit = 1" in text
    assert "core dump file" not in text
