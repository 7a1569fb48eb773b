"""Logs whose frames have names: of gdb, systemd, Android, the JVM, the sanitizers and runtimes."""

import html
import json
import random
import sys

import jsonschema
import pytest

import gdbext as api
from gdbext.errors import Error, NotADump
from support import cores, logs, pythons, wrappers
from support.go import build_go
from support.sample_logs import (
    CEPH_ASSERTION,
    COREDUMPCTL,
    FAULTHANDLER,
    GDB,
    GDB_AT_TRAP,
    GDB_IN_HANDLER,
    GO,
    HS_ERR,
    RUST,
    SAMPLES,
    TOMBSTONE,
)
from support.tools import PROGRAMS, ROOT, SCHEMA, functions, gdbext, report, run

SOURCES = PROGRAMS / "logs"
# systemd-coredump gets its text from this function, and needs a journal only to store it.
SYSTEMD_TEXT = """
import ctypes, glob, os, sys
library = ctypes.CDLL(glob.glob("/usr/lib/*/systemd/libsystemd-shared-*.so")[0])
text = ctypes.c_char_p()
library.parse_elf_object(os.open(sys.argv[1], 0), sys.argv[2].encode(), 0, ctypes.byref(text), None)
print(text.value.decode())
"""


@pytest.fixture
def shop(tmp_path_factory):
    return logs.build(tmp_path_factory.getbasetemp(), "plain")


@pytest.fixture
def crashes(tmp_path):
    def read(text, *symbols):
        (tmp_path / "read.log").write_bytes(text.encode())
        try:
            return api.report_all(tmp_path / "read.log", symbols)
        except NotADump:
            return []

    return read


def titles(reports):
    return [each.fingerprint.title for each in reports]


def output_of(*argv, **options):
    return run(
        "sh", "-c", 'ulimit -c 0; exec "$@" 2>&1', "sh", *argv, status=None, **options
    ).stdout


def session(program, how, *commands):
    script = [word for command in commands for word in ("-ex", command)]
    return output_of("gdb", "-nx", "-batch", *script, "--args", program, how)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_layout_reads_the_same_however_it_was_kept(name, crashes):
    text, title = SAMPLES[name]
    found = report("-", input=text)
    jsonschema.validate(found, SCHEMA)
    assert found["fingerprint"]["title"] == title
    assert report("-", input=json.dumps(found)) == found
    (first,) = crashes(text)
    assert api.fingerprint(first).id == first.fingerprint.id
    forms = [logs.dress(text, prefix, "\r\n") for prefix in logs.PREFIXES]
    forms += [wrappers.wrap(text, wrapper) for wrapper in wrappers.WRAPPERS]
    forms += [f"\ufeff{text}", f"It fails:\n```\n{text}```\n"]
    forms += ["".join(f"> {line}\n" for line in text.splitlines())]
    forms += [f"```{text.rstrip()}```", text.replace("  ", " \xa0")]
    forms += [f"<testcase><system-err>{html.escape(text.rstrip(), False)}</system-err></testcase>"]
    for form in forms:
        assert [(each.fingerprint.id, len(each.threads)) for each in crashes(form)] == [
            (first.fingerprint.id, len(first.threads))
        ], form


def test_a_log_of_every_layout_gives_each_crash_in_order(crashes):
    # Without gdb's line for the signal, a stack would continue the session before it.
    headed = [each for each in SAMPLES.values() if each[0] != GDB_IN_HANDLER]
    chosen = random.Random(1).choices(headed, k=60)
    log = "".join(
        text.replace("4112", str(5000 + n)).replace("4119", str(6000 + n)) + "ready\n" * 120
        for n, (text, _) in enumerate(chosen)
    )
    assert titles(crashes(log)) == [title for _, title in chosen]


@pytest.mark.parametrize(
    "names",
    [("rust", "ceph"), ("tombstone", "ubsan"), ("rust", "play-console"), ("clickhouse",) * 2],
)
def test_crashes_with_no_line_between_them(names, crashes):
    (first, title), (second, other_title) = (SAMPLES[name] for name in names)
    second = second.replace("4112", "5000").replace("4119", "5001")
    assert titles(crashes(first + second)) == [title, other_title]


def test_a_cut_or_shuffled_log_is_read_or_refused(crashes):
    dice, lines = random.Random(2), "".join(text for text, _ in SAMPLES.values()).splitlines()
    outcomes = set()
    for _ in range(150):
        start = dice.randrange(len(lines))
        kept = [line[: dice.choice([999, 999, 999, 30])] for line in lines[start : start + 25]]
        try:
            outcomes.add(bool(crashes("\n".join(dice.sample(kept, len(kept) // 8) + kept))))
        except Error as error:
            assert "mentions a crash" in str(error)
    assert outcomes == {False, True}


@pytest.mark.parametrize("how", ["null", "assert", "throw", "overflow"])
def test_gdb_gives_the_id_of_the_core_without_any_file(shop, how, tmp_path, crashes):
    core = api.report(cores.crash(tmp_path, shop, how))
    (found,) = crashes(session(shop, how, "run", "bt 2", "thread apply all bt 100", "bt full 3"))
    assert found.fingerprint.id == core.fingerprint.id
    assert found.crash.signal == core.crash.signal
    assert not any("--exe" in warning for warning in found.warnings)


def test_gdbs_wrapped_lines_and_variables(crashes):
    (found,) = crashes(GDB)
    assert [(each.tid, each.name) for each in found.threads] == [(4119, "worker"), (4112, "shop")]
    assert [(each.line, each.inlined, each.module) for each in found.threads[0].frames] == [
        (13, True, None),
        (20, False, None),
        (591, False, None),
        (None, False, "libstdc++.so.6"),
    ]


def test_an_old_gdbs_threads(crashes):
    stop = "Program terminated with signal 11, Segmentation fault.\n#0  price () at shop.c:3\n"
    waiting = "Thread 2 (Thread 42):\n#0  idle () at pool.c:3\n#1  0x55d0 in work () at pool.c:9\n"
    (found,) = crashes(f"{stop}{waiting}Thread 1 (Thread 41):\n#0  price () at shop.c:3\n")
    assert [(each.tid, each.frames[0].function) for each in found.threads] == [
        (41, "price"),
        (42, "idle"),
    ]


def test_gdb_as_people_shorten_and_repeat_it(crashes):
    shortened = GDB.replace("#2 ", "...\n#20").replace("#3 ", "#21").replace("fault.", "fault")
    (found,) = crashes(shortened)
    assert [each.after_gap for each in found.threads[0].frames] == [False, False, True, False]
    (both,) = crashes(COREDUMPCTL.replace("8 (FPE)", "11 (SEGV)") + GDB + GDB)
    assert (both.process.pid, both.fingerprint.id) == (4112, found.fingerprint.id)


def test_gdb_on_a_stripped_program(shop, crashes):
    log = session(logs.stripped(shop), "assert", "run", "bt")
    assert titles(crashes(log, shop)) == ["assertion `sku > 100` in shop::price"]
    assert " => shop::price" in logs.symbolize(log, "--exe", shop).stdout


def test_a_debugging_session_is_no_crash(shop, crashes, tmp_path):
    log = session(shop, "null", "break shop::price", "run", "bt")
    assert "#1 " in log
    assert crashes(log) == []
    found = report("-", "--fail-on=crash", input=log)
    assert (found["crash"]["kind"], found["crash"]["signal"]) == ("snapshot", None)
    assert crashes(GDB.replace("SIGSEGV, Segmentation fault", "SIGINT, Interrupt")) == []
    handled = GDB[: GDB.index("(gdb)")] + "(gdb) c\nContinuing.\n"
    assert crashes(handled + "[Inferior 1 (process 4112) exited normally]\n") == []
    assert (
        len(crashes(handled + "Program terminated with signal SIGSEGV, Segmentation fault.")) == 1
    )


def test_a_pasted_stack_that_aborts_needs_no_heading(shop, crashes):
    log = session(shop, "assert", "run", "bt", "bt")
    assert titles(crashes(log[log.index("#0") :])) == ["assertion in shop::price"]


def test_systemd_with_the_other_lines_of_the_journal(shop, tmp_path, crashes):
    core = cores.crash(tmp_path, shop, "null")
    expected = api.report(core)
    pid, text = expected.process.pid, run(sys.executable, "-c", SYSTEMD_TEXT, core, shop).stdout
    message = f"host systemd-coredump[9]: Process {pid} (shop) of user 0 dumped core.\n\n{text}"
    (alone,) = crashes(message, shop)
    assert (alone.fingerprint.id, alone.crash.signal) == (expected.fingerprint.id, None)
    assert any("does not name the signal" in warning for warning in alone.warnings)
    kernel = f"host kernel: shop[{pid}]: segfault at 8 ip 1281 sp 7ff0 error 4 in shop[1000+1000]\n"
    (both,) = crashes(kernel + "host systemd[1]: Started Process Core Dump.\n" * 3 + message, shop)
    assert (both.crash.signal, both.fingerprint[:2]) == ("SIGSEGV", expected.fingerprint[:2])
    assert " => shop::price" in logs.symbolize(message, "--exe", shop).stdout


def test_systemd_without_a_stack_is_not_passed_over():
    log = "host systemd-coredump[9]: Process 41 (shop) of user 0 dumped core.\n"
    assert "mentions a crash" in gdbext("report", "-", input=log, status=1).stderr


def test_a_watchdogs_abort_is_no_call_of_abort(crashes):
    (found,) = crashes(COREDUMPCTL.replace("8 (FPE)", "6 (ABRT)"))
    assert (found.crash.kind, found.process.executable) == ("killed", "/opt/shop/bin/shop")


def test_a_tombstone_is_named_by_build_id(shop, tmp_path, crashes):
    core = api.report(cores.crash(tmp_path, shop, "null"))
    ids = {module.name: module.build_id for module in core.modules}
    physical = [
        frame
        for frame in core.threads[0].frames
        if frame.trust != "tail-call" and not frame.inlined
    ]
    lines = ["ABI: 'x86_64'", "signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x8"] + [
        f"  #{n:02} pc {int(each.offset, 16) - bool(n):016x}  /data/{each.module} "
        f"(BuildId: {ids[each.module]})"
        for n, each in enumerate(physical)
    ]
    log = "".join(f"01-04 10:00:00.000  4200  4200 F DEBUG   : {line}\n" for line in lines)
    (found,) = crashes(log, shop.parent)
    assert found.fingerprint[:3] == core.fingerprint[:3]
    assert " => shop::price" in logs.symbolize(log, "--symbols", shop.parent).stdout


def test_a_tombstones_threads_have_no_invented_addresses():
    found = report("-", input=TOMBSTONE)
    assert [(each["tid"], each["name"]) for each in found["threads"]] == [
        (4119, "worker"),
        (4112, "example.shop"),
    ]
    own = found["threads"][0]["frames"][4]
    assert (own["pc"], own["module"], own["offset"]) == ("0x0", "libshop.so", "0x1a30")
    assert found["process"] == {"pid": 4112, "executable": "com.example.shop", "arch": "aarch64"}


def test_the_jvms_file_and_its_summary_are_one_crash(tmp_path, crashes):
    options = ("-Xint", "-XX:+UseSerialGC", "-XX:-CreateCoredumpOnCrash", "-XX:ErrorFile=hs.log")
    summary = output_of("java", *options, SOURCES / "Shop.java", cwd=tmp_path)
    (found,) = crashes(summary + (tmp_path / "hs.log").read_text())
    assert (found.crash.kind, found.crash.address) == ("null-dereference", "0x8")
    assert found.threads[0].name == "main"
    assert "Shop.restock" in [frame.function for frame in found.threads[0].frames]
    assert [each.complete for each in crashes(summary)] == [False]


def sanitized(folder, compiler, how, *flags, **options):
    run(compiler, "-g", "-O0", *flags, SOURCES / "findings.cc", "-o", folder / "findings")
    settings = " ".join(f"{name}={value}" for name, value in options.items())
    env = {f"{tool}SAN_OPTIONS": settings for tool in ("A", "T", "M", "UB")}
    return output_of("setarch", "-R", folder / "findings", how, env=env)


@pytest.mark.parametrize(
    ("compiler", "tool", "how", "symbolize", "where"),
    [
        ("g++", "thread", "race", 1, ["count"]),
        ("clang++", "thread", "race", 0, ["count"]),
        ("clang++", "thread", "held", 1, ["drop_held_lock"]),
        ("clang++", "memory", "unset", 0, ["use_unset"]),
        ("g++", "address", "leak", 1, ["lose_order", "lose_cart"]),
        ("g++", "undefined", "add", 0, ["add_tax"]),
        ("clang++", "undefined", "add", 1, ["add_tax"]),
    ],
)
def test_sanitizers(compiler, tool, how, symbolize, where, tmp_path, crashes):
    flags = (f"-fsanitize={tool}", "-fno-sanitize-recover=all")
    log = sanitized(tmp_path, compiler, how, *flags, symbolize=symbolize, print_stacktrace=1)
    found = crashes(log, *([] if symbolize else [tmp_path / "findings"]))
    assert titles(found) == [f"abort in {function}" for function in where]
    assert found[0].crash.check == ("add overflow" if tool == "undefined" else None)


def test_libfuzzer(tmp_path, crashes):
    flags = ("-g", "-fsanitize=fuzzer,undefined", "-fno-sanitize-recover=all")
    run("clang", *flags, SOURCES / "fuzzed.c", "-o", tmp_path / "fuzzed")

    def fuzz(how, symbolize=1):
        (tmp_path / "input").write_text(how)
        env = {"UBSAN_OPTIONS": f"symbolize={symbolize}"}
        return output_of("./fuzzed", "-seed_inputs=input", "-runs=9", cwd=tmp_path, env=env)

    assert titles(crashes(fuzz("assert"))) == ["assertion `sku > 100` in price"]
    assert titles(crashes(fuzz("exit", 0), tmp_path)) == ["abort in leave"]
    assert titles(crashes(fuzz("overflow"))) == ["abort in code at fuzzed.c:19"]
    (trap,) = crashes(fuzz("trap", 0), tmp_path)
    assert (trap.fingerprint.title, trap.crash.signal) == ("abort in stop", None)
    assert any("assumes an abort" in warning for warning in trap.warnings)


CAUGHT_ABORT = """\
==4112==ERROR: AddressSanitizer: ABRT on unknown address 0x1010 (pc 0x5b2061 bp 0x10 sp 0x7f00 T0)
    #0 0x5b2061 in raise (/out/shop+0x5b2061)
SUMMARY: AddressSanitizer: ABRT
"""


@pytest.mark.parametrize("text", [GO, RUST], ids=["go", "rust"])
def test_the_abort_that_ends_a_panic_is_no_second_crash(text, crashes):
    assert titles(crashes(text + CAUGHT_ABORT)) == titles(crashes(text))


def test_cephs_assertion_and_its_abort_are_one_crash(crashes):
    frames = CEPH_ASSERTION[CEPH_ASSERTION.index(" ceph version") :]
    abort = f"*** Caught signal (Aborted) **\n in thread 7f0000004112 thread_name:osd\n{frames}"
    assert titles(crashes((CEPH_ASSERTION + abort) * 2)) == [SAMPLES["ceph"][1]]


def test_a_panics_message_may_be_long(crashes):
    log = "panic: no stock\n" + "of this item\n" * 60 + GO[GO.index("goroutine 7") :]
    assert [each.crash.kind for each in crashes(log)] == ["panic"]


@pytest.mark.parametrize("wrapper", [None, *wrappers.WRAPPERS])
@pytest.mark.parametrize("more", ["\nof this item" * 2000, "x" * 9000, "x" * 70_000], ids=len)
def test_a_panics_message_may_be_longer_than_the_look_back(crashes, more, wrapper):
    log = f"panic: no stock{more}\n\n" + GO[GO.index("goroutine 7") :]
    (found,) = crashes(wrappers.wrap(log, wrapper) if wrapper else log)
    assert (found.crash.kind, found.crash.message[:8]) == ("panic", "no stock")


def test_a_long_panic_counts_once_and_only_if_it_is_fatal(crashes):
    stack, lines = GO[GO.index("goroutine 7") :], "of this item\n" * 2000
    assert len(crashes(f"panic: {'x' * (3 << 20)}\n\n{stack}{lines}{stack}")) == 1
    quoted = "".join(f"{' ' * depth}panic: inner\n" for depth in range(1, 20))
    (found,) = crashes(f"panic: outer\n{quoted}{lines}\n{stack}")
    assert found.crash.message == "outer"
    assert len(crashes("panic: a\n\tb [recovered, repanicked]\n\n" + RECOVERED.format("f.g"))) == 1
    assert not crashes(f"panic: no stock\n{lines}" + RECOVERED.format("runtime/debug.Stack"))
    assert not crashes(f"http: panic: no stock\n{lines}{stack}")


@pytest.mark.parametrize(
    ("exception", "signal"),
    [("access-violation", "SEGV"), ("int-divide-by-zero", "FPE"), ("illegal-instruction", "ILL")],
)
def test_a_sanitizers_windows_exception_is_read_as_its_signal(exception, signal, crashes):
    log = (
        "==41==ERROR: AddressSanitizer: {} on unknown address 0x000000000008 (pc 0x7ff612341234 "
        "bp 0x0 sp 0x00aff000 T0)\n    #0 0x7ff612341234 in price C:\\src\\shop.c:3\n"
        "    #1 0x7ff612341299 in main C:\\src\\shop.c:9\n"
    )
    (found,), (expected,) = (crashes(log.format(each)) for each in (exception, signal))
    assert (found.crash, found.fingerprint) == (expected.crash, expected.fingerprint)
    assert found.crash.kind != "abort"


OVERFLOW = "thread 'main' has overflowed its stack\nfatal runtime error: stack overflow\n"
NO_MEMORY = "#\n# There is insufficient memory for the Java Runtime Environment to continue.\n"


@pytest.mark.parametrize(
    ("text", "retold"),
    [(OVERFLOW, COREDUMPCTL), ("memory allocation of 64 bytes failed\n", GDB), (NO_MEMORY, HS_ERR)],
    ids=["rust-stack", "rust-memory", "jvm"],
)
def test_a_crash_without_a_stack_is_not_passed_over(text, retold, crashes):
    with pytest.raises(Error, match="mentions a crash"):
        crashes(text)
    for other, is_lost in ((FAULTHANDLER, True), (retold, False)):
        (found,) = crashes(text + "ready\n" * 20 + other)
        assert any("only 1 could be read" in each for each in found.warnings) == is_lost


def test_undefined_behaviour_that_the_program_survives_is_no_crash(tmp_path, crashes):
    log = sanitized(tmp_path, "g++", "add", "-fsanitize=undefined", print_stacktrace=1)
    line = log.splitlines()[0] + "\n"
    assert " runtime error: " in line
    assert crashes(log) == crashes(line) == crashes(line * 2 + "ok\n") == []
    assert titles(crashes(line + "Aborted\n")) == ["abort in code at findings.cc:16"]


@pytest.mark.parametrize("build", [pythons.DEBIAN, "3.14"])
def test_faulthandler(build, tmp_path, crashes):
    script = tmp_path / "shop.py"
    script.write_text("import ctypes\ndef price(): ctypes.string_at(0)\nprice()\n")
    command = (pythons.interpreter(build), "-X", "faulthandler", script)
    (found,) = crashes(output_of(*command))
    assert found.fingerprint.id == api.report(cores.crash(tmp_path, *command)).fingerprint.id
    assert [each.function for each in found.threads[0].python.frames] == [
        "string_at",
        "price",
        "<module>",
    ]
    assert bool(found.threads[0].frames) == (build == "3.14")


@pytest.mark.parametrize("trampoline", ["__kernel_rt_sigreturn", "__kernel_sigreturn"])
def test_a_handler_in_the_journal_is_not_the_bug(trampoline, crashes):
    """On i386, a handler without SA_SIGINFO returns to the second."""
    (found,) = crashes(
        "Process 41 (shop) of user 1000 dumped core.\n\nStack trace of thread 41:\n"
        "#0  0x00000000f7c8a2e7 abort (libc.so.6 + 0x8a2e7)\n"
        "#1  0x00000000565561f0 on_crash (shop + 0x11f0)\n"
        f"#2  0x00000000f7f1c570 {trampoline} (linux-gate.so.1 + 0x570)\n"
        "#3  0x0000000056556210 price (shop + 0x1210)\n"
    )
    assert found.fingerprint.title == "bad-access in price"


def test_rust(tmp_path, crashes):
    program, tests = tmp_path / "panics", tmp_path / "tests"
    run("rustc", "-g", "-C", "panic=abort", SOURCES / "panics.rs", "-o", program)
    core = api.report(cores.crash(tmp_path, program))
    for detail in ("1", "full"):
        (found,) = crashes(output_of(program, env={"RUST_BACKTRACE": detail}))
        assert (found.fingerprint.id, found.crash.message) == (
            core.fingerprint.id,
            core.crash.message,
        )
    (bare,) = crashes(output_of(program, env={"RUST_BACKTRACE": "0"}))
    assert (bare.fingerprint.title, bare.complete) == ("panic in code at panics.rs:3", False)
    in_thread = output_of(program, "thread", env={"RUST_BACKTRACE": "1"})
    assert crashes(in_thread) == []
    assert titles(crashes(in_thread + "Aborted (core dumped)\n")) == [core.fingerprint.title]
    run("rustc", "-g", SOURCES / "panics.rs", "-o", program)
    joined = output_of(program, "thread", "join", env={"RUST_BACKTRACE": "1"})
    assert titles(crashes(joined)) == [core.fingerprint.title]
    run("rustc", "--test", SOURCES / "panics.rs", "-o", tests)
    for options in ((), ("--nocapture",), ("--nocapture", "--test-threads=1")):
        log = output_of(tests, *options, env={"RUST_BACKTRACE": "1"})
        assert "panicked at" in log
        assert crashes(log) == []


@pytest.mark.parametrize("toolchain", ["debian", "newest"])
def test_go_gives_the_id_of_the_core(toolchain, tmp_path, crashes):
    program = build_go(toolchain, "plain", tmp_path / "shop")
    for how in ("nil", "library", "again", "unlock"):
        (folder := tmp_path / how).mkdir()
        core = api.report(cores.crash(folder, program, how, env={"GOTRACEBACK": "crash"}))
        for log in (output_of(program, how), (folder / "output.txt").read_text()):
            (found,) = crashes(log)
            assert (found.fingerprint.id, found.crash.kind) == (
                core.fingerprint.id,
                core.crash.kind,
            )


def test_goroutines_are_tasks():
    found = report("-", input=GO)
    assert [
        (t["name"], t["state"], t.get("waits_on"), functions(t)[-1]) for t in found["tasks"]
    ] == [
        ("goroutine 7", "syscall", None, "main.serve"),
        ("goroutine 1", "waiting", "chan receive", "main.main"),
    ]
    assert found["tasks"][0]["created_by"]["line"] == 20


RECOVERED = (
    "goroutine 1 [running]:\n{}()\n\t/src/a.go:3 +0x1\npanic({{0x1}})\n\t/go/panic.go:8 +0x2\n"
)
ORDINARY = [
    "panic: no stock\n\n" + RECOVERED.format("runtime/debug.Stack"),
    "panic: no stock\n\n" + RECOVERED.format("main.serve.func1"),
    "http: panic serving 10.0.0.1:5: no stock\n" + RECOVERED.format("net/http.(*conn).serve.func1"),
    GO[GO.index("goroutine 7") :],
    FAULTHANDLER.replace("Fatal Python error: Bus error", "Timeout (0:00:05)!"),
    'Traceback (most recent call last):\n  File "a.py", line 3, in price\nKeyError: 7\n',
    RUST.replace("'main'", "'worker'"),
    GDB_IN_HANDLER.replace("entry=7", "entry=15"),
    GDB_AT_TRAP.replace("price", "_start"),
    "It prints ERROR: libFuzzer: deadly signal, or memory allocation of N bytes failed\n",
    "#0 building with default (driver=docker)\n#1 0.12 fetch (retry=1)\n#0 {main}\n",
    "".join(f"{text.splitlines()[0]}\nprose\n" for text in (FAULTHANDLER, GDB, GO, TOMBSTONE)),
    "printf(\"Process %d (%s) of user %d dumped core.\");\n// thread 'main' panicked at x\n",
]


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_is_no_crash(text, crashes):
    assert crashes(text) == []


def test_the_readers_own_source_holds_no_crash(crashes):
    sources = (ROOT / "csrc" / "log").iterdir()
    assert [each.name for each in sources if crashes(each.read_text())] == []
