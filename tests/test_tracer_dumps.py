"""The rings, read from real cores and from gdb's process."""

import json
import random

import pytest

from gdbext.trace.record import start_trace
from support import cores
from support.tools import functions, gdb, gdbext, report, run
from support.tracing import PRELOAD, SOURCES, STATIC_LIBRARY, builder, calls, line_of, record

RECORD = [("parse_record", 4), *[("parse_field", 5), ("tick", 6)] * 3]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="module")
def core(build, tmp_path_factory):
    return cores.crash(tmp_path_factory.mktemp("core"), build("crash.c"), "null", env=PRELOAD)


def last_calls(thread):
    return [(call["function"], call["depth"]) for call in thread["last_calls"]]


def open_calls(thread):
    return [call["function"] for call in thread["last_calls"] if call["open"]]


def check_rings(dump, *options, ring=1024, **keywords):
    crashed, idle = calls(dump, *options, **keywords)["threads"]
    ticks = [("tick", 3)] * (ring - 9)
    assert last_calls(crashed) == [
        *[("main", 1), ("serve", 2), *ticks, ("handle", 3), *RECORD, ("store", 4)]
    ]
    assert [call["before_ring"] for call in crashed["last_calls"][:3]] == [True, True, False]
    assert (crashed["crashed"], crashed["calls"]) == (True, 5011)
    assert open_calls(crashed) == ["main", "serve", "handle", "store"]
    assert crashed["last_calls"][-1]["line"] == line_of("crash.c", "store")
    assert last_calls(idle) == [("idler", 1), ("tick", 2), ("wait_for_work", 2)]


def test_every_threads_last_calls(core):
    check_rings(core)
    packed = run("zstd", "-c", input=core.read_bytes()).stdout
    check_rings("-", input=packed)


def test_the_text_folds_repeats(core):
    text = gdbext("calls", core).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[2].endswith("(crashed): the last 1,024 of 5,011 calls, now at depth 4")
    assert f"parse_field from crash.c:{line_of('crash.c', 'field')} x3" in lines
    assert sum(line.endswith("x1,015") for line in lines) == 1
    assert "\n  >       store  " in text
    short = gdbext("calls", core, "--top", 1).stdout
    assert "> main" in short
    assert "tick" not in short


def test_filters_and_formats_apply_to_rings(core):
    crashed, idle = calls(core, "--function", "parse_record", "--exclude", "tick")["threads"]
    assert last_calls(crashed) == [call for call in RECORD if call[0] != "tick"]
    assert last_calls(idle) == []
    folded = gdbext("calls", core, "--format", "folded").stdout
    assert "main;serve;handle;parse_record;parse_field;tick 3\n" in folded
    events = json.loads(gdbext("calls", core, "--format", "chrome").stdout)["traceEvents"]
    assert [event["dur"] for event in events if event["name"] == "parse_record"] == [7]
    assert "1,019 calls" in gdbext("calls", core, "--format", "dot").stdout
    gdbext("calls", core, "--fail-on", "crash", status=4)


def test_a_stripped_static_program_and_a_ring_of_another_size(tmp_path):
    (tmp_path / "symbols").mkdir()
    flags = ("-O2", "-g", "-static", "-finstrument-functions", "-Wl,--gc-sections")
    run("gcc", *flags, SOURCES / "crash.c", STATIC_LIBRARY, "-o", tmp_path / "symbols/crash")
    run("strip", tmp_path / "symbols/crash", "-o", tmp_path / "crash")
    core = cores.crash(tmp_path, "./crash", "null", env={"GDBEXT_RING_CALLS": "50"})
    check_rings(core, "--symbols", tmp_path / "symbols", ring=64)
    assert "--symbols" in calls(core)["warnings"][0]


def test_in_gdb(build, core):
    assert ">       store" in gdb(f"crash-calls {core}").stdout
    start = (f"set environment LD_PRELOAD {PRELOAD['LD_PRELOAD']}", "set startup-with-shell off")
    live = gdb(*start, "run null", "crash-calls", arguments=[build("crash.c")])
    assert "the last 1,024 of 5,011 calls" in live.stdout
    assert ">       store" in live.stdout


def test_a_report_has_the_last_few_calls(core, tmp_path):
    crashed, idle = report(core)["threads"]
    assert last_calls(crashed) == [*[("tick", 3)] * 3, ("handle", 3), *RECORD, ("store", 4)]
    assert "last_calls" not in idle
    gdbext("report", core, "--format", "json", "-o", tmp_path / "saved.json")
    assert "\n  >   store  " in gdbext("report", tmp_path / "saved.json").stdout


@pytest.mark.parametrize(
    "compiler", ["gcc -O0", "gcc -O2", "gcc -O2 -fstack-protector-all", "clang -O2"]
)
@pytest.mark.parametrize("traced", [False, True])
def test_the_shadow_stack_stands_in_for_a_smashed_one(build, tmp_path, compiler, traced):
    trace = start_trace(str(tmp_path / "run.trace")) if traced else {}
    core = cores.crash(tmp_path, build("crash.c", compiler), "smash", env={**PRELOAD, **trace})
    found = report(core)
    own = [frame for frame in found["threads"][0]["frames"] if frame["role"] == "user"]
    assert [frame["function"] for frame in own if frame["module"]] == [
        *("copy_name", "handle", "serve", "main")
    ]
    assert [(frame["line"], frame["trust"]) for frame in own[-3:]] == [
        (line_of("crash.c", label), "shadow-stack") for label in ("smash", "handle", "serve")
    ]
    assert found["crash"]["kind"] == "stack-smashed"
    assert found["complete"]


def test_the_tracer_does_not_change_a_bugs_fingerprint(build, tmp_path):
    reports = []
    for name, variables in (("with", PRELOAD), ("without", {})):
        (tmp_path / name).mkdir()
        core = cores.crash(
            tmp_path / name, build("crash.c"), "overflow", env=variables, stack_kib=1024
        )
        reports.append(report(core))
    assert reports[0]["fingerprint"]["id"] == reports[1]["fingerprint"]["id"]
    assert "descend" in functions(reports[0]["threads"][0])
    crashed = calls(tmp_path / "with/core")["threads"][0]
    assert crashed["depth"] > 10000
    assert open_calls(crashed) == [None] + ["descend"] * 4096


@pytest.mark.parametrize("rounds", [1, 40])
def test_calls_into_unloaded_libraries_keep_their_names_or_get_none(build, tmp_path, rounds):
    plugins = [build("plugin.c", f"gcc -shared -fPIC -DNAME={n}") for n in ("alpha", "gamma")]
    arguments = ("plugins", *plugins * rounds, "abort")
    core = cores.crash(tmp_path, build("hazards.c"), *arguments, env=PRELOAD)
    names = [name for name, depth in last_calls(calls(core)["threads"][0]) if depth == 4]
    assert names == [None] * (2 * rounds - 64) + ["alpha", "gamma"] * min(rounds, 32)


def test_a_forked_childs_ring_is_its_own(build, tmp_path):
    core = cores.crash(tmp_path, build("hazards.c"), "child_aborts", env=PRELOAD)
    (thread,) = calls(core)["threads"]
    assert thread["crashed"]
    assert [name for name, _ in last_calls(thread)] == ["main", "child_aborts", "in_child", "leaf"]


def test_inputs_without_calls_say_what_to_do(build, tmp_path):
    core = cores.crash(tmp_path, build("crash.c"), "null")
    assert "gdbext path tracer" in gdbext("calls", core, status=1).stderr
    trace, _ = record(tmp_path, build("known.c"), "fib", 5)
    assert "gdbext calls" in gdbext("report", trace, status=1).stderr
    run("zstd", trace)
    assert calls(f"{trace}.zst")["calls"] == 16


def test_rings_that_the_program_has_scribbled_on(core, tmp_path):
    whole, rng = core.read_bytes(), random.Random(2)
    tid = calls(core)["threads"][0]["tid"]
    thread = whole.index((1024).to_bytes(4, "little") + tid.to_bytes(4, "little")) - 24
    root = whole.index(b"gbxtring\x01\0\0\0")
    spots = [*range(thread, thread + 56), *range(root + 12, root + 48)]
    for _ in range(12):
        data = bytearray(whole)
        for at in (*rng.sample(spots, 2), *rng.sample(range(thread + 512, thread + 50000), 3000)):
            data[at] = rng.randrange(256)
        (tmp_path / "core").write_bytes(data)
        done = gdbext("calls", tmp_path / "core", status=None)
        assert done.returncode == 0 or (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert functions(report(tmp_path / "core")["threads"][0])[0] == "store"
