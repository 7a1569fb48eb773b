"""A crash log as a DUMP, beside the core of the same crash."""

import gzip
import json
import random

import jsonschema
import pytest

import gdbext as api
from gdbext.errors import Error, NotADump
from gdbext.model import Site
from gdbext.reports.saved import from_json
from gdbext.triage.sites import compare
from support import cores, logs
from support.logs import assert_same_bug, log_of, stripped
from support.tools import SCHEMA, functions, gdb, gdbext, report, run


@pytest.fixture
def built(tmp_path_factory):
    return lambda variant: logs.build(tmp_path_factory.getbasetemp(), variant)


def both_reports(folder, program, *arguments, run_stripped=False, env=None):
    """The crash is run twice, since gdb may be what writes the core, before any handler runs."""
    argv = (stripped(program) if run_stripped else program, *arguments)
    core = cores.crash(folder, *argv, env=env)
    (folder / "crash.log").write_text(log_of(*argv, env=env))
    from_log = report(folder / "crash.log", "--exe", program)
    jsonschema.validate(from_log, SCHEMA)
    return from_log, report(core, "--exe", program)


@pytest.mark.parametrize("how", ["null", "assert", "throw", "divide", "overflow", "call", "twice"])
def test_handler_log_is_as_good_as_the_core(built, tmp_path, how):
    environment = logs.handler_environment()
    from_log, from_core = both_reports(tmp_path, built("plain"), how, env=environment)
    assert_same_bug(from_log, from_core)
    assert from_log["crash"]["kind"] == from_core["crash"]["kind"]
    assert (from_log["complete"], from_log["warnings"]) == (True, [])
    if how != "overflow":  # which ends wherever the stack does
        sites = [from_json(Site, each["fingerprint"].pop("site")) for each in (from_core, from_log)]
        assert sites[0].at == sites[1].at
        assert compare(*sites).matches
        assert from_log["fingerprint"] == from_core["fingerprint"]
        assert from_log["crash"]["message"] == from_core["crash"]["message"]
        # Where it ends in a jump, only the core's GOT shows that __assert_fail was called.
        logged, dumped = (
            [name for name in functions(each["threads"][0]) if name != "__assert_fail"]
            for each in (from_log, from_core)
        )
        assert logged == dumped


@pytest.mark.parametrize("variant", ["glog", "glog-0.7"])
@pytest.mark.parametrize("how", ["null", "check", "assert", "throw", "divide", "twice"])
def test_glog_log_of_a_stripped_program(built, tmp_path, variant, how):
    from_log, from_core = both_reports(tmp_path, built(variant), how, run_stripped=True)
    assert_same_bug(from_log, from_core)
    assert not from_log["fingerprint"]["weak"]


@pytest.mark.parametrize(
    ("variant", "arguments"),
    [("abseil", ["null"]), ("own", []), ("own", ["markup"]), ("own-exported", [])],
)
def test_other_formats(built, tmp_path, variant, arguments):
    assert_same_bug(*both_reports(tmp_path, built(variant), *arguments))


@pytest.mark.parametrize("variant", ["gcc-asan", "clang-asan"])
@pytest.mark.parametrize("how", ["null", "overflow"])
def test_sanitizer_log_symbolized_or_not(built, tmp_path, variant, how):
    raw = report("-", input=log_of(built(variant), how))
    named = report("-", input=log_of(built(variant), how, env={"ASAN_OPTIONS": ""}))
    assert raw["fingerprint"]["id"] == named["fingerprint"]["id"]
    assert raw["crash"]["kind"] == {"null": "null-dereference", "overflow": "stack-overflow"}[how]
    if how == "null":
        own = [
            [f["line"] for f in r["threads"][0]["frames"] if f["role"] == "user"]
            for r in (raw, named)
        ]
        assert own[0] == own[1]
    else:
        assert_same_bug(raw, report(cores.crash(tmp_path, built("plain"), how)))


def test_sanitizer_finding_leaves_out_the_other_stacks(built):
    found = report("-", input=log_of(built("clang-asan"), "freed"))
    assert "heap-use-after-free" in found["crash"]["message"]
    assert functions(found["threads"][0]).count("main") == 1


def test_kernel_line_without_any_file():
    found = report(
        "-",
        input=(
            "Jan 02 kernel: traps: shop[77] trap divide error ip:55c02aac138d "
            "sp:7ffce47211a8 error:0 "
            "in shop[138d,55c02aac1000+1000]\n"
        ),
    )
    assert (found["crash"]["kind"], found["crash"]["thread"]) == ("division-by-zero", 77)
    assert (found["complete"], found["fingerprint"]["weak"]) == (False, True)


def test_how_the_log_was_saved_makes_no_difference(built, tmp_path):
    program = built("glog")
    for how in ("assert", "throw", "check"):
        log = "starting\n" * 30_000 + log_of(program, how)
        expected = report("-", "--exe", program, input=log)
        texts = [logs.dress(log, prefix, "\r\n") for prefix in logs.PREFIXES]
        texts += [log.replace("\n", "\r"), logs.dress(log, "journald", "\r")]
        for text in [*texts, logs.symbolize(log, "--exe", program).stdout]:
            (tmp_path / "log").write_bytes(gzip.compress(text.encode(), 1))
            found = api.report(tmp_path / "log", [program])
            assert found.fingerprint.id == expected["fingerprint"]["id"]
            assert found.crash.message == expected["crash"]["message"]


def test_lines_that_end_in_a_lone_carriage_return(built):
    program = built("abseil")
    trace = log_of(program, "null")
    answered = logs.symbolize(trace, "--exe", program).stdout
    assert "(inlined by)" in answered
    # The engine reads 128 KiB at a time. Each kind of line break gets to straddle two reads.
    for ending in ("\r", "\r\n"):
        before = ["x" * ((128 << 10) - 1 - trace.replace("\n", ending).index(ending, 100) - 1)]
        before += ["x" * ((128 << 10) - 1), ""]
        for text in before:
            log, expected = (
                (text + "\r" + each.replace("\n", ending)).encode() for each in (trace, answered)
            )
            (program.parent / "log").write_bytes(log)
            done = gdbext("symbolize", program.parent / "log", "--exe", program, input=b"")
            assert done.stdout == expected


def test_without_the_program_the_logs_names_give_a_weak_fingerprint(built):
    found = report("-", input=log_of(built("glog"), "check"))
    assert found["fingerprint"]["title"] == "assertion `sku > 100` in shop::price"
    assert found["fingerprint"]["weak"]
    assert any("--exe" in warning for warning in found["warnings"])


def test_a_folder_serves_only_if_one_build_fits(built, tmp_path):
    program = built("glog")
    log = log_of(stripped(program), "null")
    for variant in ("glog", "glog-0.7", "plain"):
        run("cp", built(variant), tmp_path / variant)
    assert report("-", "--symbols", tmp_path, input=log)["process"]["executable"].endswith("/glog")
    same_code = program.read_bytes().replace(bytes.fromhex(api.build_id(program)), b"\1" * 20)
    (tmp_path / "twin").write_bytes(same_code)
    assert report("-", "--symbols", tmp_path, input=log)["fingerprint"]["weak"]


def test_later_crashes_are_not_hidden(built):
    program = built("glog")
    told_twice = log_of(program, "null", env=logs.handler_environment())
    assert "gdbext/1[" in told_twice
    assert report("-", "--exe", program, input=told_twice)["complete"]
    found = report("-", "--exe", program, input=told_twice + log_of(program, "check"))
    assert (found["crash"]["signal"], found["complete"]) == ("SIGSEGV", False)
    assert any("2 crashes" in warning for warning in found["warnings"])


def test_each_crash_of_a_log_is_given(built, tmp_path):
    program, path = built("glog"), tmp_path / "service.log"
    null = log_of(program, "null")
    path.write_text(null + log_of(program, "check") + null)
    kinds = ["null-dereference", "assertion", "null-dereference"]
    reports = api.report_all(path, [program])
    assert [(each.crash.kind, each.complete, *each.log) for each in reports] == [
        (kind, True, number, 3) for number, kind in enumerate(kinds, 1)
    ]
    assert [
        each["crash"]["kind"] for each in report(path, "--exe", program, "--crash=all")
    ] == kinds
    assert report(path, "--exe", program, "--crash=2")["crash"]["kind"] == "assertion"
    assert report(path, "--exe", program, "--crash=last")["log"] == {"crash": 3, "crashes": 3}
    assert "has 3 crashes" in gdbext("report", path, "--crash=4", status=2).stderr
    options = ("--format=json", "--fail-on=none", "--exe", program)
    found = json.loads(gdbext("triage", path, *options).stdout)
    assert ([group["count"] for group in found["groups"]], found["failed"]) == ([2, 1], [])


def test_triage_groups_a_log_with_its_core_and_passes_over_other_text(built, tmp_path):
    cores.crash(tmp_path, built("plain"), "assert")
    (tmp_path / "crash.log").write_text(log_of(built("glog"), "assert"))
    options = ("--format=json", "--fail-on=none", "--exe", built("glog"))
    found = json.loads(gdbext("triage", tmp_path, *options).stdout)
    assert ([group["count"] for group in found["groups"]], found["failed"]) == ([2], [])
    assert "memory" in gdbext("calls", tmp_path / "crash.log", status=1).stderr


def test_in_gdb(built, tmp_path):
    (tmp_path / "crash.log").write_text(log_of(built("glog"), "throw"))
    output = gdb(f"crash-report crash.log --exe {built('glog')}", cwd=tmp_path).stdout
    assert "std::out_of_range: no price" in output
    assert "shop.cc:" in output


def test_files_without_a_crash_are_no_dumps(built, tmp_path):
    for content, words in (
        (b"SIGSEGV handler installed @ 0x7f0000001000\nsee frame #1 0x12\n" * 1000, "not a core"),
        (random.Random(1).getrandbits(80_000).to_bytes(10_000, "little"), "not a core"),
        (log_of(built("plain"), "backtrace").encode(), "none of a crash"),
    ):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(NotADump, match=words):
            api.report(tmp_path / "file")
    assert "core" in gdbext("debug", tmp_path / "file", status=1).stderr


def test_damaged_logs_give_a_report_or_one_message(built, tmp_path):
    chance = random.Random(13)
    samples = [
        log_of(built("plain"), "overflow", env=logs.handler_environment()),
        log_of(built("glog-0.7"), "throw"),
        log_of(built("clang-asan"), "null"),
        log_of(built("own"), "markup"),
    ]
    reported = 0
    with api.Session([built("glog-0.7")]) as session:
        for _ in range(300):
            content = bytearray(chance.choice(samples).encode())
            for _ in range(chance.randrange(20)):
                content[chance.randrange(len(content))] = chance.choice(b"0f9x+()[]#@: \n")
            (tmp_path / "log").write_bytes(content[: chance.randrange(1, 2 * len(content))])
            try:
                reported += bool(session.report(tmp_path / "log").threads[0].frames)
            except Error:
                continue
    assert reported > 150
