"""Python frames, threads and the GIL, checked against what each interpreter says of itself."""

import functools
import itertools
import json
import os
import random
import re
import struct
import subprocess
from pathlib import Path

import jsonschema
import pytest

import gdbext as api
from gdbext._native import report_text
from gdbext.model import PythonFrame
from gdbext.python_frames import merged_frames
from support.cores import crash
from support.elfcore import Core
from support.pythons import (
    BUILDS,
    CONDA_MINORS,
    DEBIAN,
    SCRIPTS,
    as_truth,
    command,
    crash_script,
    interpreter,
    truth_of,
)
from support.servers import wait_until
from support.stores import nginx
from support.tools import ROOT, SCHEMA, gdb, gdbext, report, run

# One of each way to place Python frames among native ones.
FAMILIES = ("3.9", "3.10", DEBIAN, "3.14")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The environment in which `import shop` works, on any build that has a GIL."""
    folder = tmp_path_factory.mktemp("shop")
    includes = run("/usr/bin/python3-config", "--includes").stdout.split()
    options = ("-g", "-O1", "-shared", "-fPIC", "-DPy_LIMITED_API=0x03080000", *includes)
    run("gcc", *options, SCRIPTS / "shop.c", "-o", folder / "shop.abi3.so")
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def core_of(tmp_path_factory, shop):
    cores = []

    @functools.lru_cache(maxsize=None)
    def make(build, script, *arguments):
        folder = tmp_path_factory.mktemp("python")
        cores.append(crash_script(folder, build, script, *arguments, env=shop, stack_kib=1024))
        return cores[-1]

    yield make
    for core in cores:
        core.unlink()


def named(result, name):
    return next(t for t in result.threads if t.python and t.python.name == name)


def own_functions(thread):
    return [frame.function for frame in merged_frames(thread) if frame.role == "user"]


def listed(text):
    """The functions of the first stack in a text report, without the C library's."""
    lines = text.split("\n\n")[1].splitlines()
    rows = [re.match(r"  (?:py|#\d+) +(\S+)", line) for line in lines if "libc.so" not in line]
    return [row[1] for row in rows if row]


def test_the_table_of_offsets_is_what_the_headers_give():
    table = run(ROOT / "scripts/cpython_layouts.py", *map(interpreter, CONDA_MINORS)).stdout
    assert table == (ROOT / "csrc/languages/cpython/layout_table.h").read_text()


@pytest.mark.parametrize("build", BUILDS)
def test_every_thread_and_frame(core_of, build):
    core = core_of(build, "everything.py")
    result = report(core)
    assert as_truth(result) == truth_of(core)["threads"]
    assert result["complete"]
    assert result["python"]["version"] == run(interpreter(build), "-V").stdout.split()[1]
    assert result["python"]["free_threaded"] == build.endswith("t")
    crashed = result["threads"][0]
    holders = [thread["tid"] for thread in result["threads"] if thread["python"]["holds_gil"]]
    assert holders == ([] if build.endswith("t") else [crashed["tid"]])
    assert not any(thread["python"]["waits_for_gil"] for thread in result["threads"])
    assert not result["python"]["interpreters"][0]["collecting"]
    assert crashed["python"]["handling"] == {"type": "KeyError", "message": "port"}
    assert "raising" not in crashed["python"]
    assert [frame["function"] for frame in crashed["python"]["frames"]] == [
        *("crash", "Parser.Field.__init__", "Parser.parse.<locals>.field", "Parser.parse"),
        *("traced.<locals>.wrapper", "<lambda>", "sort.<locals>.<lambda>", "sort", "<module>"),
    ]
    for thread in result["threads"]:
        places = [frame["native"] for frame in thread["python"]["frames"]]
        assert {thread["frames"][i]["function"] for i in places} == {"_PyEval_EvalFrameDefault"}
    assert result["fingerprint"]["inputs"][-1] == "frame everything.py:crash"
    assert not result["fingerprint"]["weak"]


def test_the_json_fits_the_schema(core_of):
    jsonschema.validate(report("--full", core_of(DEBIAN, "bugs.py", "collect")), SCHEMA)


@pytest.mark.parametrize("build", BUILDS)
def test_random_lines_and_values(core_of, build):
    core = core_of(build, "random_code.py")
    truth = truth_of(core)
    with api.Session() as session:
        result = session.report(core, full=True)
    for thread in result.threads:
        frames = [[frame.file, frame.line] for frame in thread.python.frames]
        assert frames == [frame[1:3] for frame in truth["threads"][str(thread.tid)][1]]
        assert not thread.python.holds_gil
    for name, values in truth["values"].items():
        inner, hold = named(result, name).python.frames[:2]
        assert {each.name: each.value for each in hold.variables if each.argument} == values
        assert [each[:2] for each in hold.variables if not each.argument] == [("inner", "function")]
        assert [(each.name, each.value) for each in inner.variables] == [
            ("shared", values["shared"])
        ]
    much = {each.name: each.value for each in named(result, "much").python.frames[0].variables}
    assert much == {
        "long": repr("x" * 200) + "... (1000000 in all)",
        "wide": str(list(range(16)))[:-1] + ", ... (100000 in all)]",
        "huge": "<int of 100001 bits>",
        "loop": "[[[[... (1 in all)]]]]",
    }
    module = {each.name: each.value for each in result.threads[0].python.frames[0].variables}
    assert module["index"] == "59"
    assert not module.keys() & {"ctypes", "hold", "__name__"}


def test_values_appear_only_on_request(core_of, tmp_path):
    core = core_of(DEBIAN, "bugs.py", "overflow", "3")
    assert "variables" not in gdbext("report", "--format", "json", core).stdout
    saved = tmp_path / "saved.json"
    gdbext("report", "--full", "--format", "json", "-o", saved, core_of(DEBIAN, "everything.py"))
    assert "n = 0\n" in gdbext("report", "--full", saved).stdout
    assert "variables" not in gdbext("report", "--format", "json", saved).stdout


@pytest.mark.parametrize(
    ("build", "gil"), [*((build, "shared") for build in BUILDS), ("3.12", "own"), ("3.15", "own")]
)
def test_sub_interpreter_in_another_thread(core_of, build, gil):
    core = core_of(build, "guest.py", gil)
    result = report(core)
    assert as_truth(result) == truth_of(core)["threads"]
    main, guest = result["python"]["interpreters"]
    assert (main["id"], guest["id"]) == (0, 1)
    assert (main["gil"] == guest["gil"]) == (gil == "shared")
    if not build.endswith("t"):
        assert guest["gil_holder"] == result["crash"]["thread"]
        assert main["gil_holder"] == (guest["gil_holder"] if gil == "shared" else None)
    assert None not in [frame["native"] for frame in result["threads"][0]["python"]["frames"]]


@pytest.mark.parametrize("build", FAMILIES)
def test_the_text_has_one_stack_in_order(core_of, build):
    core = core_of(build, "bugs.py", "visit_checkout")
    text = gdbext("report", core).stdout
    order = ["price", "checkout", "visit", "visit_checkout", "<module>"]
    assert listed(text) == order
    assert '(crashed) "MainThread", holding the GIL' in text
    everything = listed(gdbext("report", "--all", core).stdout)
    assert [name for name in everything if name in order] == order
    assert everything[everything.index("checkout") + 1] == "_PyEval_EvalFrameDefault"


def test_a_crash_inside_the_interpreter_shows_where(core_of):
    result = api.report(core_of(DEBIAN, "bugs.py", "misuse"))
    # python3.11-dbg, where it is installed, adds what is inlined at the top.
    assert listed(report_text(result))[-4:] == ["PyObject_Repr", "misuse", "misuse", "<module>"]
    assert result.fingerprint.inputs[-1] == "frame shop.c:misuse"


def test_the_interpreters_symbols_matter_only_to_a_crash_inside_it(core_of, tmp_path, monkeypatch):
    inside, outside = (core_of(DEBIAN, "bugs.py", how) for how in ("misuse", "visit_checkout"))
    with nginx(tmp_path / "nginx", tmp_path, "return 403;") as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        with api.Session(system_debug=tmp_path) as session:
            assert not session.report(inside).complete
            assert session.report(outside).complete


@pytest.mark.parametrize("build", FAMILIES)
def test_the_text_folds_groups_and_escapes(core_of, build):
    text = gdbext("report", core_of(build, "everything.py")).stdout
    deep = next(part for part in text.split("\n\n") if '"deep"' in part)
    assert "the last 10 frames repeat 60 times" in deep
    assert deep.count("  py ") == 1 + 10 + 3
    assert re.search(r'4 threads with the same stack \(.*\) "worker \d", "worker \d"', text)
    assert "handling KeyError: port" in text
    assert "données/模块 🐍\\xff\\x1b[2J.py:4" in text


def test_folding_loses_no_frame(core_of):
    result = api.report(core_of(DEBIAN, "bugs.py", "collect"))
    thread = result.threads[0]
    numbers = random.Random(3)
    for _ in range(300):
        names = []
        for _ in range(numbers.randrange(1, 4)):
            part = numbers.choices("abc", k=numbers.randrange(1, 4)) * numbers.randrange(1, 20)
            names = (names + part) * numbers.choice([1, 1, 4])
        frames = tuple(PythonFrame(name, "f.py", 1, 0, "user", None) for name in names)
        alone = thread._replace(frames=(), python=thread.python._replace(frames=frames))
        text = report_text(result._replace(threads=(alone,)))
        unfolded = []
        for name, *counts in re.findall(
            r"(?m)^  py +(\w)|the last ([\d,]*) ?frames? repeats? ([\d,]+) times", text
        ):
            length, turns = (int(count.replace(",", "") or 1) for count in counts)
            unfolded += [name] if name else unfolded[-length:] * (turns - 1)
        assert unfolded == names or "more frames" in text
        assert "more frames" not in text or len(names) > 256


@pytest.mark.parametrize("build", ["3.8", "3.10", DEBIAN, "3.12", "3.13", "3.14", "3.15"])
def test_collector_and_exceptions(core_of, build):
    result = api.report(core_of(build, "bugs.py", "collect"))
    python = result.threads[0].python
    assert result.python.interpreters[0].collecting
    assert python.raising == ("ValueError", "no such sku")
    assert python.handling == ("UnicodeDecodeError", "invalid start byte")
    text = report_text(result)
    assert "the garbage collector was running" in text
    assert "raising ValueError: no such sku" in text


def wait_for_two_sleepers(pid):
    def are_blocked():
        tasks = list(Path(f"/proc/{pid}/task").iterdir())
        return len(tasks) == 2 and all("futex" in (task / "wchan").read_text() for task in tasks)

    wait_until(are_blocked, "both threads to block")


@pytest.fixture
def deadlocked(tmp_path, shop):
    """Gives a process that is deadlocked, with cores off."""
    processes = []

    def make(build, function):
        argv = command(build, "bugs.py", "deadlock", function)
        processes.append(subprocess.Popen(argv, cwd=tmp_path, env=shop))
        wait_for_two_sleepers(processes[-1].pid)
        return processes[-1].pid

    yield make
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("build", "function"),
    [("3.8", "lock_ledger"), (DEBIAN, "join_auditor"), ("3.15", "lock_ledger")],
)
def test_deadlock_on_the_gil_live_and_in_a_core(deadlocked, tmp_path, build, function):
    pid = deadlocked(build, function)
    live, core = tmp_path / "live.json", tmp_path / "core"
    gdb(f"attach {pid}", f"crash-report --format json -o {live}", f"gcore {core}")
    for result in api.report(live), api.report(core):
        main, auditor = result.threads
        assert result.crash.kind == "deadlock"
        assert (main.python.holds_gil, main.waits_for.owner) == (True, auditor.tid)
        assert (auditor.python.waits_for_gil, auditor.waits_for.owner) == (True, pid)
        assert own_functions(main) == [function, "deadlock", "<module>"]
        assert result.fingerprint.title == f"deadlock in audit, {function}"
        assert api.fingerprint(result) == result.fingerprint
        text = report_text(result)
        assert f"waiting for the GIL, which thread {pid} holds" in text
        assert f"holding the GIL, waiting for {'mutex' if 'lock' in function else 'thread'}" in text
    core.unlink()


def test_fingerprints_split_callers_and_join_an_extensions_bug(core_of, tmp_path):
    bugs = [
        ["checkout", "refund", "visit_checkout"],
        ["read_header"],
        ["read_footer"],
        ["give_up", "reached_otherwise"],
        ["give_in"],
    ]
    ids = []
    for ways in bugs:
        found = set()
        for build, way in itertools.product((DEBIAN, "3.9"), ways):
            saved = tmp_path / "saved.json"
            gdbext("report", "--format", "json", "-o", saved, core_of(build, "bugs.py", way))
            result = api.report(saved)
            assert api.fingerprint(result) == result.fingerprint
            found.add(result.fingerprint.id)
        assert len(found) == 1, ways
        ids += found
    assert len(set(ids)) == len(bugs)


def test_owners_of_python_files(core_of, tmp_path):
    (tmp_path / "CODEOWNERS").write_text("*.py @scripts\n*.c @native\n")
    cores = [core_of(DEBIAN, "bugs.py", way) for way in ("give_up", "checkout", "refund")]
    options = ("--format", "json", "--fail-on", "none", "--owners", tmp_path / "CODEOWNERS")
    groups = json.loads(gdbext("triage", *options, *cores).stdout)["groups"]
    assert sorted((each["count"], *each["owners"]) for each in groups) == [
        (1, "@scripts"),
        (2, "@native"),
    ]


def test_runaway_recursion_through_an_extension(core_of):
    cores = [
        core_of(DEBIAN, "bugs.py", "overflow", "3"),
        core_of("3.9", "bugs.py", "overflow", "0"),
    ]
    for result in map(api.report, cores):
        assert result.crash.kind == "stack-overflow"
        assert result.fingerprint.inputs[2:] == ("frame bugs.py:walk", "frame shop.c:visit")
        assert api.fingerprint(result) == result.fingerprint
        text = report_text(result)
        assert len(listed(text)) < 20
        assert re.search(r"the last 2 frames repeat [\d,]{3,} times", text)


@pytest.mark.parametrize("linking", ["shared", "static", "static without lines", "stripped"])
def test_embedded_in_a_cxx_program(tmp_path, linking):
    config = functools.partial(run, "/usr/bin/python3-config", "--embed")
    libraries = config("--ldflags").stdout.split()
    if linking != "shared":
        archive = next(Path(config("--configdir").stdout.strip()).glob("libpython3.*[0-9].a"))
        libraries = ["-no-pie", archive, "-lm", "-lz", "-lexpat"]
        libraries.append("-Wl,--warn-unresolved-symbols")  # Debian 13's archive lacks its SHA-2
    option = {"static without lines": "-g0", "stripped": "-s"}.get(linking, "-g")
    includes = config("--includes").stdout.split()
    run("g++", option, "-O1", *includes, SCRIPTS / "embed.cc", "-o", tmp_path / "game", *libraries)

    result = api.report(crash(tmp_path, "./game", "spawn()"))
    frames = result.threads[0].python.frames
    assert [(frame.function, frame.line) for frame in frames] == [("on_tick", 3), ("<module>", 4)]
    assert None not in [frame.native for frame in frames]
    assert api.fingerprint(result) == result.fingerprint
    names = [name.partition("(")[0] for name in listed(report_text(result))]
    assert names[names.index("on_tick") + 1] == "<module>"
    if linking in ("shared", "static"):
        assert names[:5] == ["game::spawn", "on_tick", "<module>", "game::run_script", "main"]
    if linking != "stripped":
        assert "on_tick" not in str(result.fingerprint.inputs)
    (tmp_path / "core").unlink()
    aborted = api.report(crash(tmp_path, "./game", "os.abort()"))
    assert "frame <string>:on_tick" in aborted.fingerprint.inputs
    assert api.fingerprint(aborted) == aborted.fingerprint


def test_after_crash_load(core_of):
    core = core_of(DEBIAN, "bugs.py", "visit_checkout")
    text = gdb(f"crash-load {core}", "echo REPORT\\n", "crash-report --full").stdout
    assert listed(text.partition("REPORT\n")[2])[:3] == ["price", "checkout", "visit"]


def test_a_live_crash_with_variables(shop):
    argv = command("3.12", "bugs.py", "collect")
    text = gdb(
        "run", "echo REPORT\\n", "crash-report --full", arguments=("--args", *argv), env=shop
    )
    text = text.stdout.partition("REPORT\n")[2]
    assert listed(text)[0] == "refuse"
    assert listed(text)[-2:] == ["collect", "<module>"]
    assert "_ = 'a'" in text


def test_a_large_heap_from_a_stream_with_and_without_room(core_of, tmp_path):
    core = core_of(DEBIAN, "bugs.py", "crowded")
    expected = report(core)["threads"]
    assert len([thread for thread in expected if thread["python"]["name"]]) == 9
    run("zstd", "-q1", core, "-o", tmp_path / "core.zst")
    for room in tmp_path, tmp_path / "absent":
        assert report(tmp_path / "core.zst", env={"TMPDIR": room})["threads"] == expected
    with api.Session() as session:  # the blocks in `heap` are not among the pages that are kept
        plain, packed = (session.report(each, full=True) for each in (core, tmp_path / "core.zst"))
    assert plain.threads == packed.threads
    assert "(7340032 in all)" in plain.threads[0].python.frames[1].variables[0].value
    limited = f"ulimit -f 20000; gdbext report --format json {tmp_path}/core.zst"
    assert json.loads(run("sh", "-c", limited).stdout)["threads"] == expected
    (tmp_path / "core.zst").unlink()


@pytest.mark.parametrize("build", ["3.9", DEBIAN, "3.14"])
def test_without_the_interpreters_file(core_of, tmp_path, build):
    core = core_of(build, "everything.py")
    with api.Session(recorded_paths=False, offline=True) as session:
        result = session.report(core)
    assert not any(module.files.executable for module in result.modules if "python" in module.name)
    truth = truth_of(core)["threads"]
    for thread in result.threads:
        name, frames = truth[str(thread.tid)]
        assert thread.python.name == name
        assert [[f.file, f.line] for f in thread.python.frames] == [f[1:3] for f in frames]
    assert "  py " in report_text(result)


def test_an_unknown_version_gives_native_stacks_and_a_warning(core_of, tmp_path):
    image = core_of("3.14", "bugs.py", "give_up").read_bytes()
    image, count = re.subn(rb"(?s)(xdebugpy..)\x0e\x03", lambda m: m[1] + b"\x63\x03", image)
    assert count
    (tmp_path / "core").write_bytes(image)
    result = api.report(tmp_path / "core")
    assert (result.python, result.threads[0].python, result.complete) == (None, None, False)
    assert any("CPython 3.99" in warning for warning in result.warnings)
    assert "_PyEval_EvalFrameDefault" in report_text(result)


def test_a_core_without_its_heap_gives_a_warning(core_of, tmp_path):
    core = Core(core_of(DEBIAN, "bugs.py", "give_up"))
    for load in core.loads:
        if len(load.data) > 4096 and not 0 <= core.stack_pointer - load.address < load.size:
            load.data = b""
    core.write(tmp_path / "core")
    result = api.report(tmp_path / "core")
    assert (result.threads[0].python, result.complete) == (None, False)
    assert any("Python frames" in warning for warning in result.warnings)


@pytest.mark.parametrize("build", ["3.9", DEBIAN, "3.14"])
def test_damage_never_invents_frames(core_of, tmp_path, build):
    """Wipes pages and bends pointers back on themselves."""
    original = core_of(build, "bugs.py", "visit_checkout")
    truth = {frame[:2] for frame in api.report(original).threads[0].python.frames}
    core, numbers = Core(original), random.Random(5)
    core.write(tmp_path / "core")
    image = (tmp_path / "core").read_bytes()
    heaps = [load for load in core.loads if load.flags & 2 and len(load.data) > 8192]
    offset = len(image) - sum(len(load.data) for load in core.loads)
    pages = []
    for load in core.loads:
        if load in heaps and not 0 <= core.stack_pointer - load.address < load.size:
            pages += [(offset + at, load.address + at) for at in range(0, len(load.data), 4096)]
        offset += len(load.data)
    whole = 0
    with api.Session() as session, open(tmp_path / "core", "r+b", buffering=0) as file:
        for _ in range(40):
            hit = numbers.sample(pages, len(pages) // 16)
            for at, address in hit:
                fill = numbers.choice([0, address, 2**64 - 8, numbers.getrandbits(64)])
                os.pwrite(file.fileno(), struct.pack("<Q", fill) * 512, at)
            result = session.report(tmp_path / "core", full=True)
            report_text(result)
            python = result.threads[0].python
            assert {frame[:2] for frame in python.frames} <= truth if python else True
            whole += bool(python) and len(python.frames) == len(truth)
            for at, _ in hit:
                os.pwrite(file.fileno(), image[at : at + 4096], at)
    assert 0 < whole < 40


@pytest.mark.parametrize("build", ["3.9", DEBIAN, "3.14"])
@pytest.mark.parametrize("tail", [b"\0" * 8, b"A" * 8, b"\xa6\xc3\xf8\xee\xf9\xa6\xc3\0"])
@pytest.mark.parametrize("name", [b"/bugs.py\0", b"visit_checkout\0"])
def test_a_name_whose_end_was_overwritten_is_not_shown(core_of, tmp_path, build, name, tail):
    original = core_of(build, "bugs.py", "visit_checkout")
    truth = {frame[:3] for frame in api.report(original).threads[0].python.frames}
    core = Core(original)
    for load in core.loads:
        if load.flags & 2:
            load.data = bytes(load.data).replace(name, name[: -len(tail)] + tail)
    core.write(tmp_path / "core")
    python = api.report(tmp_path / "core").threads[0].python
    assert {frame[:3] for frame in (python.frames if python else ())} < truth
