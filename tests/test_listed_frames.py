"""The lists of frames that libraries and servers print, as dumps and through the filter."""

import functools
import random
import re
import shutil

import pytest

from support import cores, layouts, logs
from support.layouts import LAYOUTS, lay_out
from support.logs import assert_same_bug, log_of, marks, symbolize
from support.tools import conda_prefix, functions, gdbext, report, run
from support.wrappers import wrap

CALLERS = ["total", "checkout", "main"]
VARIANTS = ["listed", "listed-exported", "listed-fixed"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return lambda variant: logs.build(tmp_path_factory.getbasetemp(), variant)


@pytest.fixture(scope="module")
def crashed(built, tmp_path_factory):
    """What the handler printed, and the report on the core of the same crash."""

    @functools.lru_cache(maxsize=None)
    def crash(variant, how):
        core = cores.crash(tmp_path_factory.mktemp("core"), built(variant), how)
        return log_of(built(variant), how), report(core)

    return crash


def report_on(log, *options):
    return report("-", *options, input=log)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_layout_gives_the_cores_bug(built, crashed, layout, variant):
    # Boost has no address for a frame with a name. ClickHouse's log lacks standard error.
    ways = {("boost", "listed-exported"): ["assert"], ("clickhouse", variant): ["null"]}
    for how in ways.get((layout, variant), ["null", "assert"]):
        output, from_core = crashed(variant, how)
        from_log = report_on(lay_out(layouts.parse(output), layout), "--exe", built(variant))
        assert_same_bug(from_log, from_core)
        assert not [each for each in from_log["warnings"] if re.search("fit|crashes", each)]
        if how == "assert":
            assert from_log["crash"]["message"] == from_core["crash"]["message"]


def test_a_message_without_the_prefix_of_the_frames_keeps_its_place(built, crashed):
    output, _ = crashed("listed", "assert")
    frames = "\n".join(layouts.envoy(layouts.parse(output)))
    for length in range(45, 75):
        message = f"shop: {'s' * length}.cc:46: int price(): Assertion `sku > 100' failed."
        found = report_on(f"{message}\n{frames}\n", "--exe", built("listed"))
        assert found["crash"]["message"] == message


@pytest.mark.parametrize("layout", ["folly", "envoy", "clickhouse"])
def test_the_faults_address_is_read(built, crashed, layout):
    output, from_core = crashed("listed", "null")
    crash = report_on(lay_out(layouts.parse(output), layout), "--exe", built("listed"))["crash"]
    assert (crash["kind"], crash["address"]) == ("null-dereference", from_core["crash"]["address"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_symbolize_adds_lines(built, crashed, layout):
    for variant in ("listed", "listed-fixed"):
        log = lay_out(layouts.parse(crashed(variant, "null")[0]), layout)
        done = symbolize(log, "--exe", built(variant))
        assert (marks(done.stdout)[-3:], done.stderr) == (CALLERS, "")
        assert marks(done.stdout)[0] in ("read", "price")
        assert symbolize(done.stdout, "--exe", built(variant)).stdout == done.stdout


@pytest.mark.parametrize("layout", LAYOUTS)
def test_another_build_gives_no_names(built, crashed, layout):
    for variant, other in (("listed", "unoptimised"), ("listed-fixed", "glog-fixed")):
        crash = layouts.parse(crashed(variant, "null")[0])
        log = lay_out(crash, layout).replace(str(built(variant)), "/gone/shop")
        done = symbolize(log, "--exe", built(other))
        assert (marks(done.stdout), "not fit" in done.stderr) == ([], True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_addresses_get_no_names(built, crashed, layout):
    chance = random.Random(7)
    crash = layouts.parse(crashed("listed", "null")[0])
    log = ""
    for _ in range(60):
        frames = [
            frame._replace(address=frame.bias + chance.randrange(0x1000, 0x2000), path="/gone/shop")
            if frame.path == crash.frames[0].path
            else frame
            for frame in crash.frames
        ]
        log += lay_out(crash._replace(frames=frames), layout)
    assert marks(symbolize(log, "--exe", built("listed")).stdout) == []


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS) - {"seastar", "seastar-row"}))
def test_names_in_the_log_need_no_files(built, crashed, layout):
    output, _ = crashed("listed-exported", "null")
    log = lay_out(layouts.parse(output), layout).replace("/lib/", "/gone/")
    found = report_on(log.replace(str(built("listed-exported")), "/gone/shop"), "--sysroot", "/dev")
    assert functions(found["threads"][0])[0].startswith("shop::price(")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_prefixes_and_records_make_no_difference(built, crashed, layout):
    output, from_core = crashed("listed", "null")
    log = lay_out(layouts.parse(output), layout)
    dressed = [logs.dress(log, prefix, "\r\n") for prefix in logs.PREFIXES]
    for text in (*dressed, wrap(log, "journal"), wrap(log, "rsyslog")):
        assert_same_bug(report_on(text, "--exe", built("listed")), from_core)


@pytest.mark.parametrize("variant", ["backward", "backward-dw"])
@pytest.mark.parametrize("how", ["null", "assert", "divide"])
def test_backward_cpp(built, crashed, variant, how):
    log, from_core = crashed(variant, how)
    from_log = report_on(log, "--exe", built(variant))
    assert_same_bug(from_log, from_core)
    assert from_log["crash"]["kind"] == from_core["crash"]["kind"]
    if variant == "backward":
        assert marks(symbolize(log, "--exe", built(variant)).stdout)[:3] == CALLERS[::-1]
    else:
        alone = report_on(log.replace(str(built(variant)), "/gone/shop"))
        assert functions(alone["threads"][0]).count("checkout") == 1


@pytest.mark.parametrize("options", [[], ["-fno-integrated-cc1"]])
def test_clangs_stack_dump_with_and_without_its_symbolizer(tmp_path, options):
    (tmp_path / "crash.c").write_text("#pragma clang __debug crash\n")
    command = ["clang", "-fno-crash-diagnostics", *options, "-fsyntax-only", tmp_path / "crash.c"]
    named, bare = (
        report_on(log_of(*command, env=settings), "--exe", shutil.which("clang"))
        for settings in ({}, {"LLVM_DISABLE_SYMBOLIZATION": "1"})
    )
    assert_same_bug(named, bare)
    assert named["crash"]["signal"] in ("SIGILL", "SIGTRAP")
    assert functions(named["threads"][0])[1].startswith(
        "clang::Preprocessor::HandlePragmaDirective"
    )


def test_clangs_fatal_error_is_blamed_on_its_caller(tmp_path):
    (tmp_path / "fatal.c").write_text("#pragma clang __debug llvm_fatal_error\n")
    log = log_of("clang", "-fno-crash-diagnostics", "-fsyntax-only", tmp_path / "fatal.c")
    found = report_on(log)
    assert found["crash"]["message"].startswith("error in backend: ")
    # Between them is the pragma's handler, which has no exported name.
    reporter, _, caller = functions(found["threads"][0])[:3]
    assert reporter.startswith("llvm::report_fatal_error")
    assert "HandlePragmaDirective" in caller


def test_node_out_of_memory():
    script = "for (const kept = []; ; ) kept.push(new Array(1e5).fill(1))"
    node = conda_prefix("node22", "nodejs=22") / "bin" / "node"
    found = report_on(log_of(node, "--max-old-space-size=16", "-e", script))
    assert (found["crash"]["kind"], found["log"]["crashes"]) == ("abort", 1)
    assert found["crash"]["message"].endswith("JavaScript heap out of memory")
    assert any("ReportOOMFailure" in (name or "") for name in functions(found["threads"][0]))


def crash_redis(folder, how):
    """One executable is the server and its checkers, and goes by its name."""
    server = folder / "redis-server"
    shutil.copy(shutil.which("redis-check-rdb"), server)
    options = ["--port", "0", "--unixsocket", "socket", "--enable-debug-command", "yes"]
    process = cores.start(folder, server, *options, "--crash-memcheck-enabled", "no")
    cores.wait_for_output(folder, process, "(?i)ready to accept")
    run("redis-cli", "-s", "socket", "debug", how, cwd=folder, status=None)
    return cores.collect(folder, process), server


def test_redis_fault(tmp_path):
    core, server = crash_redis(tmp_path, "segfault")
    from_log = report(tmp_path / "output.txt", "--exe", server)
    assert functions(from_log["threads"][0])[:2] == ["debugCommand", "call"]
    assert_same_bug(from_log, report(core, "--exe", server))


def test_redis_assertion(tmp_path):
    crash_redis(tmp_path, "assert")
    found = report(tmp_path / "output.txt")
    assert found["crash"]["kind"] == "assertion"
    assert found["crash"]["message"].endswith("'1 == 2' is not true")
    assert "detail 1==2" in found["fingerprint"]["inputs"]
    assert "debugCommand" in functions(found["threads"][0])[:2]


def test_redis_marks_the_crashed_one_of_its_threads():
    thread = report_on(layouts.REDIS_THREADS)["threads"][0]
    assert (thread["tid"], functions(thread)) == (41, ["saddCommand", "call"])


def test_a_stack_without_the_interrupted_function_says_so(built, crashed):
    crash = layouts.parse(crashed("listed", "null")[0])
    del crash.frames[layouts.INTERRUPTED]
    found = report_on(lay_out(crash, "envoy"), "--exe", built("listed"))
    assert functions(found["threads"][0])[0].startswith("shop::total")
    assert any("frame pointers" in warning for warning in found["warnings"])


def test_a_banner_without_frames_is_not_passed_over(crashed):
    banner = lay_out(layouts.parse(crashed("listed", "null")[0])._replace(frames=[]), "folly")
    done = gdbext("report", "-", input=banner + "(error retrieving stack trace)\n", status=1)
    assert "mentions a crash" in done.stderr


FRAMES = "./app(work+0x12)[0x55d0c0a01152]\n./app(main+0x21)[0x55d0c0a01183]\n"
FILLER = "one\ntwo\nthree\nfour\n"


@pytest.mark.parametrize(
    "log",
    [
        f"child 7 received signal 11\n{FILLER}{FRAMES}",
        f"caught signal 11 in the plugin\n{FILLER}{FRAMES}",  # and no handler's frames
        f"mariadbd got signal 15 ;\n{FILLER}{FRAMES}",
        f"--- WATCHDOG TIMER EXPIRED ---\n------ STACK TRACE ------\nBacktrace:\n{FRAMES}",
        "Reactor stalled for 33 ms on shard 0. Backtrace: 0x1189 0x11a0 libc.so.6+0x3c04f\n",
        "It prints SIGSEGV, and then\nBacktrace:\nwith nothing more.\n",
        "On signal 11:\n1. 0x8048000 is the base\n2. 0x8049000 is the end\n",
        "Stack dump:\n0.\tProgram arguments: clang -c a.c\n",
    ],
)
def test_what_is_no_crash(tmp_path, log):
    (tmp_path / "app.log").write_text(log)
    assert "app.log" not in gdbext("triage", tmp_path).stdout
