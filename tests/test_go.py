"""Go programs, mostly stripped, against their runtime's own traceback of the same crash."""

import functools
import json
import random
import re
import shutil
import struct

import pytest

import gdbext as api
from gdbext.noise import NO_NOISE
from gdbext.reports.evidence import refingerprint
from support.cores import collect, crash, start, wait_for_output, wait_until_asleep
from support.go import build_go, printed_goroutines, reported_goroutines
from support.tools import functions, gdbext, report, run

TOOLCHAINS = ("debian", "newest")
STRIP = "-ldflags=-s -w"
CRASH = {"GOTRACEBACK": "crash", "GOMAXPROCS": "4"}
TABLE = b"\xf0\xff\xff\xff\0\0\1\10"  # how .gopclntab starts in Debian's version
ASLEEP = "fatal error: all goroutines are asleep - deadlock!"
NIL = "runtime error: invalid memory address or nil pointer dereference"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(toolchain, *options, program="plain", **environment):
        output = tmp_path_factory.mktemp("go") / "shop"
        return build_go(toolchain, program, output, *options, **environment)

    return build


@pytest.fixture(scope="module")
def core(built, tmp_path_factory):
    return crash(tmp_path_factory.mktemp("core"), built("debian", STRIP), "nil", env=CRASH)


def own_functions(stack):
    return [frame["function"] for frame in stack["frames"] if frame["role"] == "user"]


def task_in(found, function):
    (task,) = [task for task in found["tasks"] if function in functions(task)]
    return task


def check_against_traceback(found, folder):
    printed = printed_goroutines((folder / "output.txt").read_text())
    reported = reported_goroutines(found)
    # The runtime's own goroutines may go on after it has printed them.
    own = {n: each for n, each in printed.items() if n and "main." in str(each[1])}
    assert len(own) > 50
    assert set(printed) - {0} == set(reported)
    for number, (state, frames, creator) in own.items():
        ours = reported[number]
        assert ours[2] == creator
        if state in ("running", "syscall"):  # its thread has gone deeper since
            first = next(at for at, frame in enumerate(frames) if frame[0].startswith("main."))
            assert ours[1][first - len(frames) :] == frames[first:]
        else:
            assert ours[:2] == (state, frames)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("how", "title", "message"),
    [
        ("nil", "panic in main.cart.name", NIL),
        ("again", "panic in main.cart.name", NIL),
        ("index", "panic in main.pick", "runtime error: index out of range [3] with length 0"),
        ("error", "panic in main.serve", "out of stock"),
        ("number", "panic in main.serve", "main.code(-7)"),
        ("library", "panic in main.serve", "strings: negative Repeat count"),
        ("unlock", "abort in main.serve", "fatal error: sync: unlock of unlocked mutex"),
        ("must", "panic in main.must < main.serve", "out of stock"),
        ("deadlock", "deadlock in main.main, main.nest, main.park.func1", ASLEEP),
    ],
)
def test_a_stripped_programs_death(built, tmp_path, toolchain, how, title, message):
    found = report(crash(tmp_path, built(toolchain, STRIP), how, env=CRASH))
    assert (found["fingerprint"]["title"], found["crash"]["message"]) == (title, message)
    assert (found["complete"], found["warnings"], found["fingerprint"]["weak"]) == (True, [], False)
    assert {thread["stop"] for thread in found["threads"]} == {"outermost"}
    culprit = found["tasks"][0]
    assert culprit["crashed"]
    assert culprit.get("thread") == (None if how == "deadlock" else found["crash"]["thread"])
    check_against_traceback(found, tmp_path)
    assert report(tmp_path / "output.txt")["fingerprint"]["id"] == found["fingerprint"]["id"]


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_stack_overflow_and_a_fatal_signal(built, tmp_path, toolchain):
    found = report(crash(tmp_path, built(toolchain, STRIP), "overflow", env=CRASH))
    assert found["fingerprint"]["title"] == "stack-overflow in main.descend"
    assert own_functions(found["threads"][0])[-2:] != ["main.descend"] * 2
    # In Debian's version, another thread ends the process.
    found = report(crash(tmp_path, built(toolchain, STRIP), "abort", env=CRASH))
    assert found["fingerprint"]["title"] == "abort in main.serve"
    assert found["tasks"][0]["thread"] == found["crash"]["thread"]


@pytest.mark.parametrize(
    ("toolchain", "sent"), [("debian", "SIGQUIT"), ("newest", "SIGQUIT"), ("newest", "SIGABRT")]
)
def test_a_hung_program_that_gets_a_signal(built, tmp_path, toolchain, sent):
    process = start(tmp_path, built(toolchain, STRIP), "wait", env=CRASH)
    pid = wait_for_output(tmp_path, process, r"ready (\d+)\n")[1]
    wait_until_asleep(pid)  # the goroutine that said so has yet to end
    run("kill", f"-{sent}", pid)
    found = report(collect(tmp_path, process))
    assert (found["crash"]["kind"], found["crash"]["signal"]) == ("killed", sent)
    # Those that wait for a lock count, but not the idle workers.
    assert found["fingerprint"]["title"] == "killed in main.main, main.restock"
    assert [own_functions(task)[0] for task in found["tasks"] if task.get("blamed")] == [
        "main.main",
        "main.restock",
    ]
    assert report(tmp_path / "output.txt")["fingerprint"]["id"] == found["fingerprint"]["id"]
    assert not any(task.get("crashed") for task in found["tasks"])
    jobs, stock = re.search(
        r"jobs (\S+) stock (\S+)", (tmp_path / "output.txt").read_text()
    ).groups()
    workers, restockers = task_in(found, "main.worker"), task_in(found, "main.restock")
    assert (workers["count"], workers["state"], workers["waits_on"]) == (
        50,
        "waiting",
        "chan receive",
    )
    assert (workers["address"], restockers["address"], restockers["count"]) == (jobs, stock, 2)
    assert task_in(found, "runtime.bgsweep")["internal"]


@pytest.mark.parametrize(
    ("toolchain", "options"),
    [
        ("debian", ()),
        ("debian", ("-buildmode=pie", STRIP)),
        ("newest", ()),
    ],
)
def test_every_build_gives_the_same_id(built, core, tmp_path, toolchain, options):
    found = report(crash(tmp_path, built(toolchain, *options), "nil", env=CRASH))
    assert found["fingerprint"]["id"] == report(core)["fingerprint"]["id"]
    frame = next(frame for frame in found["threads"][0]["frames"] if frame["role"] == "user")
    assert (frame["inlined"], frame["language"], frame["trust"]) == (True, "go", "cfi")
    check_against_traceback(found, tmp_path)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(("how", "function"), [("nil", "main.cart.name"), ("unlock", "main.serve")])
def test_aarch64(built, tmp_path, toolchain, how, function):
    program = built(toolchain, STRIP, GOARCH="arm64")
    found = report(
        crash(tmp_path, program, how, env=CRASH, emulator=["qemu-aarch64"]),
        "--symbols",
        program.parent,
    )
    assert found["fingerprint"]["title"].endswith(f" in {function}")
    assert found["crash"]["message"] in (NIL, "fatal error: sync: unlock of unlocked mutex")
    assert task_in(found, "main.worker")["address"] in (tmp_path / "output.txt").read_text()
    check_against_traceback(found, tmp_path)


@pytest.mark.parametrize(
    ("toolchain", "options"), [("debian", ()), ("debian", ("-buildmode=pie",)), ("newest", ())]
)
def test_c_frames_are_in_order_among_gos(built, tmp_path, toolchain, options):
    program = built(toolchain, *options, program="mixed")
    found = report(crash(tmp_path, program, "fault", env=CRASH))
    assert found["fingerprint"]["title"] == "null-dereference in fault"
    assert (found["crash"]["signal"], found["complete"]) == ("SIGSEGV", True)
    twice = ["main.back", "relay", "enter"] * 2
    assert own_functions(found["threads"][0]) == ["fault", *twice, "main.main"]
    sleeper = task_in(found, "main.sleeper")
    assert own_functions(sleeper) == [*twice, "main.sleeper"]
    assert sleeper["waits_on"] == "select (no cases)"
    languages = {frame["function"]: frame.get("language") for frame in sleeper["frames"]}
    assert (languages["main.back"], languages["relay"]) == ("go", None)

    # A panic abandons the frames of C.
    found = report(crash(tmp_path, program, "panic", env=CRASH))
    assert own_functions(found["threads"][0]) == ["main.back", "main.back", "main.main"]
    assert sum(frame.get("after_gap", False) for frame in found["threads"][0]["frames"]) == 2


def test_a_stripped_pie_from_an_external_linker(built, core, tmp_path):
    options = ("-buildmode=pie", "-ldflags=-s -w -linkmode=external")
    found = report(crash(tmp_path, built("debian", *options, CGO_ENABLED=1), "nil", env=CRASH))
    assert (found["fingerprint"]["id"], found["warnings"]) == (
        report(core)["fingerprint"]["id"],
        [],
    )
    check_against_traceback(found, tmp_path)


def test_the_text_folds_goroutines(core):
    text = gdbext("report", core).stdout
    assert re.search(r"\nGoroutine \d+ \(crashed\): running on thread \d+\n", text)
    assert re.search(
        r"\n50 goroutines with the same stack \([-\d, .]+\): waiting, chan receive on 0x\w+\n"
        r"  #2 +runtime.chanrecv1 .*\n  #3 +main.worker .*\n(.*main.park.*\n)?"
        r" +created by main.park at .*main.go:\d+\n",
        text,
    )
    assert text.rindex("\nThread ") < text.index("\nGoroutine ")
    assert re.search(r"\n\d+ goroutines of the runtime \(--all shows them\)\n", text)
    assert re.search(r"\n\d+ threads in Go's runtime \(--all shows them\)\n", text)
    assert "runtime.sysmon" not in text
    assert "runtime.bgsweep" not in text
    assert "runtime.bgsweep" in gdbext("report", "--all", core).stdout


def test_goroutines_survive_slim_and_saving(core, tmp_path):
    whole = report(core)
    gdbext("slim", core, "-o", tmp_path / "slim")
    gdbext("slim", tmp_path / "slim", "-o", tmp_path / "twice")
    run("zstd", "-q", core, "-o", tmp_path / "packed")
    (tmp_path / "saved").write_text(json.dumps(whole))
    for name in ("slim", "twice", "packed", "saved"):
        found = report(tmp_path / name)
        for part in ("tasks", "threads", "crash", "fingerprint", "warnings"):
            assert found[part] == whole[part], (name, part)
    assert (tmp_path / "slim").stat().st_size < 20_000


def test_triage_keeps_a_deadlocks_id(built, tmp_path):
    core = crash(tmp_path, built("debian", STRIP), "deadlock", env=CRASH)
    saved = report(core)
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    text = gdbext("triage", core, tmp_path / "saved.json", status=None).stdout
    assert set(re.findall(r"\b[0-9a-f]{16}\b", text)) == {saved["fingerprint"]["id"]}
    assert "sync.(*WaitGroup).Wait" in text


def test_a_stripped_program_finds_its_twin_by_gos_build_id(built, tmp_path):
    whole, program = built("debian"), tmp_path / "shop"
    assert "GNU" not in run("readelf", "-n", whole).stdout
    run("strip", whole, "-o", program)
    core = crash(tmp_path, program, "nil", env=CRASH)
    shutil.copy(built("debian", STRIP), program)  # the same source, but another build

    found = report(core)
    assert (found["modules"][0]["matched_by"], found["complete"]) == (None, False)
    assert "tasks" not in found
    assert not any(frame["function"] for frame in found["threads"][0]["frames"])

    gdbext("symbols", "publish", whole, "--to", tmp_path / "store")
    found = report(core, "--symbols", tmp_path / "store")
    module = found["modules"][0]
    assert (module["matched_by"], module["symbols"]) == ("build-id", "dwarf")
    assert (tmp_path / "store" / "buildid" / module["build_id"]).is_dir()
    assert found["fingerprint"]["title"] == "panic in main.cart.name"


def test_a_gnu_build_id_comes_first(built, tmp_path):
    program = shutil.copy(built("debian", f"-ldflags=-B=0x{'5a' * 20}"), tmp_path)
    gdbext("symbols", "strip", program, "--to", tmp_path / "store")
    found = report(crash(tmp_path, program, "nil", env=CRASH), "--symbols", tmp_path / "store")
    assert found["modules"][0]["build_id"] == "5a" * 20
    assert found["fingerprint"]["title"] == "panic in main.cart.name"


def test_an_id_that_many_programs_share_is_none(built, tmp_path):
    program = built("debian", "-ldflags=-s -w -buildid=redacted")
    module = report(crash(tmp_path, program, "nil", env=CRASH))["modules"][0]
    assert (module["build_id"], module["matched_by"]) == (None, "first-page")


def test_an_unknown_version_gives_the_threads_and_a_warning(built, tmp_path):
    program = tmp_path / "shop"
    original = built("debian", STRIP)
    program.write_bytes(re.sub(rb"go1\.\d\d", b"go1.99", original.read_bytes()))
    program.chmod(0o755)
    found = report(crash(tmp_path, program, "index", env=CRASH))
    assert "tasks" not in found
    assert "was built by go1.99" in found["warnings"][0]
    assert found["fingerprint"]["title"] == "panic in main.pick"


def test_an_unknown_table_leaves_the_threads_to_dwarf(built, tmp_path):
    program = tmp_path / "shop"
    shutil.copy(built("debian"), program)
    core = crash(tmp_path, program, "nil", env=CRASH)
    program.write_bytes(program.read_bytes().replace(TABLE, b"\xe0" + TABLE[1:]))
    found = report(core)
    assert "tasks" not in found
    assert "in an unknown format" in found["warnings"][0]
    assert found["fingerprint"]["title"] == "panic in main.cart.name"


def test_damage_invents_no_goroutine(built, core, tmp_path):
    """Words of the memory that a report reads, and of the table of functions, are overwritten."""
    count = len(reported_goroutines(report(core)))
    gdbext("slim", core, "-o", tmp_path / "slim")
    memory = run("zstd", "-dc", tmp_path / "slim", input=b"").stdout
    notes, notes_size = struct.unpack_from("<Q16xQ", memory, 72)
    words = range((notes + notes_size) // 8 * 8 + 8, len(memory) - 8, 8)
    used = [at for at in words if any(memory[at : at + 8])]
    path = built("debian", STRIP)
    program, copy = path.read_bytes(), tmp_path / "root" / path.relative_to("/")
    copy.parent.mkdir(parents=True)
    table = range(program.index(TABLE), len(program) - 8, 8)
    rng, counts = random.Random(1), set()
    for turn in range(30):
        damaged, file = bytearray(memory), bytearray(program)
        target, places = (
            (file, rng.sample(table, 400)) if turn % 2 else (damaged, rng.sample(used, 60))
        )
        for at in places:
            target[at : at + 8] = rng.choice(
                [rng.randbytes(8), bytes(8), memory[rng.choice(used) :][:8]]
            )
        (tmp_path / "damaged").write_bytes(damaged)
        copy.write_bytes(file)
        tasks = report("--sysroot", tmp_path / "root", tmp_path / "damaged").get("tasks", [])
        counts.add(sum(task["count"] for task in tasks))
    assert min(counts) < max(counts) == count


def test_a_logged_recursion_through_an_inlined_function(tmp_path):
    """Its first frame has the same line as the others, but nothing inlined."""
    pong, ping = "main.pong(0x1)\n\t/shop/main.go:9 +0x1d\n", "main.ping(...)\n\t/shop/main.go:5\n"
    heading = "fatal error: stack overflow\n\ngoroutine 1 [running]:\n"
    (tmp_path / "log").write_text(heading + (pong + ping) * 49 + pong)
    title = report(tmp_path / "log")["fingerprint"]["title"]
    assert title == "stack-overflow in main.ping, main.pong"


def test_panics_without_the_program_can_never_count_as_known(built, tmp_path):
    shutil.copy(built("debian", STRIP), tmp_path / "shop")
    core = crash(tmp_path, tmp_path / "shop", "nil", env=CRASH)
    with api.Session(recorded_paths=False) as session:
        found = session.report(core)
    assert found.fingerprint.generic
    assert refingerprint(found, NO_NOISE).fingerprint == found.fingerprint
